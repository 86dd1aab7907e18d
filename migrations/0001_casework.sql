-- Nothing refers to `cases` by a foreign key: a case and its rows are written by one statement, and each key would
-- cost that statement a lookup and a lock for every row.
-- Documents are `json`, not `jsonb`, which would reorder keys and rewrite numbers.

create table case_types (
    name      text collate "C" not null,
    version   integer not null,
    source    text not null,
    stored_at timestamptz not null default now(),
    primary key (name, version)
);

-- The highest number handed out for each prefix. Instances take blocks of them.
create table case_numbers (
    prefix text collate "C" primary key,
    taken  bigint not null
);

create table cases (
    id              uuid primary key,
    created_at      timestamptz not null,
    updated_at      timestamptz not null,
    -- The earliest timer, or the end of the lease of the instance that is firing it.
    wake_at         timestamptz,
    -- The earliest of its running deadlines and open tasks.
    due_at          timestamptz,
    revision        bigint not null,
    version         bigint not null,
    type_version    integer not null,
    closed          boolean not null,
    needs_attention boolean not null,
    tenant          text collate "C" not null,
    type            text collate "C" not null,
    state           text collate "C" not null,
    number          text collate "C" not null,
    reference       text collate "C",
    created_by      text collate "C" not null,
    assignee        text collate "C",
    progress        json not null,
    data            json not null
);
-- With `due_at`, so that a filter on it need not read the rows.
create index cases_by_state on cases (tenant, type, state, created_at, id, due_at);
create index cases_by_creator on cases (tenant, created_by, created_at, id);
create index cases_by_change on cases (tenant, type, state, updated_at, created_at, id);
create index cases_by_due_at on cases (tenant, type, state, due_at, created_at, id) where due_at is not null;
create index cases_by_assignee on cases (tenant, assignee, type, state, created_at, id) where assignee is not null;
create index cases_needing_attention on cases (tenant, created_at, id) where needs_attention;
create index cases_open on cases (id) where not closed;
create index cases_by_wake_at on cases (wake_at) where wake_at is not null;

-- How many cases there are of each kind: the sum of `cases` over the rows that agree in the rest. Commits only add
-- rows, so they never wait for each other, and upkeep folds them into one.
create table case_tallies (
    cases           bigint not null,
    closed          boolean not null,
    needs_attention boolean not null,
    tenant          text collate "C" not null,
    type            text collate "C" not null,
    state           text collate "C" not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0);
create index case_tallies_by_state on case_tallies (tenant, type, state);

-- Numbers (`PER-1`) and references (`permit/abc`). A row without a case stands for events that are
-- held for that name. Holding one and creating the case both raise `revision`, so they are serial.
create table case_names (
    tenant   text collate "C" not null,
    name     text collate "C" not null,
    revision integer not null,
    case_id  uuid,
    primary key (tenant, name)
);

create index case_names_without_case on case_names (tenant, name) where case_id is null;

-- What lists find a case by: the values and words of its `search` fields, and the roles of its open tasks.
create table case_terms (
    case_id    uuid not null,
    created_at timestamptz not null,
    tenant     text collate "C" not null,
    field      text collate "C" not null,
    key        text collate "C" not null
);
create index case_terms_by_key on case_terms (tenant, field, key, created_at, case_id);
create index case_terms_by_case on case_terms (case_id, field, key);

create table history (
    case_id  uuid not null,
    sequence bigint not null,
    is_note  boolean not null,
    entry    json not null,
    primary key (case_id, sequence)
);
create index history_notes on history (case_id, sequence) where is_note;

create table idempotency_keys (
    -- A digest of the tenant, the caller and the key.
    key        uuid primary key,
    request    uuid not null,
    -- The case or the job.
    subject    uuid not null,
    created_at timestamptz not null default now(),
    degraded   json
);
create index idempotency_keys_by_age on idempotency_keys (created_at);

create table inbox (
    -- Version 7, so in the order of arrival.
    id             uuid primary key,
    -- A digest of the tenant, `source` and `id`; null if the message does not use up its id.
    identity       uuid,
    case_id        uuid,
    received_at    timestamptz not null default now(),
    -- Counts the changes of its status, so that two operators cannot both retry it.
    revision       integer not null default 1,
    status         text collate "C" not null,
    tenant         text collate "C" not null,
    source         text,
    event_id       text,
    type           text,
    correlation_id text collate "C" not null,
    reason         text,
    -- Who last retried or discarded it, and why.
    handled        json,
    -- While held without a case: the name that it waits for, and the event as it was read.
    waits_for      text collate "C",
    event          json,
    -- All but the body: exchange, routing key, headers and properties.
    envelope       json,
    raw            bytea not null
);
create unique index inbox_by_identity on inbox (identity) where identity is not null;
create index inbox_by_case on inbox (case_id, id) where case_id is not null;
create index inbox_by_correlation on inbox (correlation_id);
create index inbox_by_status on inbox (tenant, status, id) where status <> 'applied';
create index inbox_by_awaited_name on inbox (tenant, waits_for) where waits_for is not null;
create index inbox_without_case on inbox (received_at) where waits_for is not null;

create table outbox (
    -- The messages of a line leave in order, one at a time.
    line           uuid not null,
    position       bigint not null,
    id             uuid not null,
    case_id        uuid,
    created_at     timestamptz not null default now(),
    -- Until then the message is leased to an instance, or waits for its next try. Infinity if it is parked.
    due_at         timestamptz not null,
    expires_at     timestamptz,
    tries          integer not null default 0,
    awaited        boolean not null,
    tenant         text collate "C" not null,
    correlation_id text collate "C" not null,
    exchange       text not null,
    -- For a replay, which goes to this queue and not to the exchange.
    queue          text,
    type           text not null,
    last_error     text,
    body           text not null,
    primary key (line, position)
) with (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000, vacuum_truncate = false,
    -- At its usual pace, autovacuum takes many minutes over what an old transaction has left, and the table grows on.
    autovacuum_vacuum_cost_delay = 0
);
create index outbox_by_due_at on outbox (due_at);
create index outbox_in_trouble on outbox (tenant, line, position) where tries > 0;

-- Documents, and the inputs and results of jobs.
create table blobs (
    id         uuid primary key,
    -- The case that it is erased with.
    case_id    uuid,
    -- Null once a case has taken it as a document, or while a job has it.
    expires_at timestamptz
);
create index blobs_by_case on blobs (case_id) where case_id is not null;
create index blobs_by_expiry on blobs (expires_at) where expires_at is not null;

create table blob_chunks (
    blob     uuid not null references blobs on delete cascade,
    position integer not null,
    -- The cases whose data a job's result holds here: erasing one takes the whole result.
    cases    uuid[],
    bytes    bytea not null,
    primary key (blob, position)
);
alter table blob_chunks alter bytes set storage external;
create index blob_chunks_of_results on blob_chunks (blob) where cases is not null;

-- A job's result is the blob with the job's id.
create table jobs (
    id           uuid primary key,
    input        uuid,
    created_at   timestamptz not null default now(),
    started_at   timestamptz,
    ended_at     timestamptz,
    -- When a worker may take it: at once, or when the lease of the one that has it ends.
    due_at       timestamptz default now(),
    done         bigint not null default 0,
    total        bigint,
    chunks       integer not null default 0,
    -- Counts the claims. A worker whose number is not the latest can save nothing.
    lease        integer not null default 0,
    -- The claims since the last progress.
    tries        integer not null default 0,
    status       text not null default 'queued',
    tenant       text collate "C" not null,
    created_by   text collate "C" not null,
    kind         text not null,
    result_name  text,
    error        text,
    -- Gone once it has ended, since a filter can be personal.
    request      json,
    checkpoint   json not null default 'null',
    summary      json not null default '{}',
    check (status in ('queued', 'processing', 'succeeded', 'failed', 'cancelled')),
    check ((status in ('queued', 'processing')) = (due_at is not null) and (due_at is null) = (ended_at is not null))
);
create index jobs_by_due_at on jobs (due_at) where due_at is not null;
create index jobs_by_creator on jobs (tenant, created_by, created_at);
create index jobs_by_end on jobs (ended_at) where ended_at is not null;

-- How far the reconciliation of open cases has come, and when an instance may go on with it.
create table reconciliation (
    only_row boolean primary key default true check (only_row),
    next_id uuid,
    due_at   timestamptz not null
);
insert into reconciliation (due_at) values (now());
