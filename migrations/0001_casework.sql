-- There are no foreign keys: a case and its rows are written by one statement, and each key would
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
create index cases_by_state on cases (tenant, type, state, created_at, id);
create index cases_by_creator on cases (tenant, created_by, created_at, id);
create index cases_by_wake_at on cases (wake_at) where wake_at is not null;

-- Numbers (`PER-1`) and references (`permit/abc`). A row without a case stands for events that are
-- held for that name. Holding one and creating the case both raise `revision`, so they are serial.
create table case_names (
    tenant   text collate "C" not null,
    name     text collate "C" not null,
    revision integer not null,
    case_id  uuid,
    primary key (tenant, name)
);

create table history (
    case_id  uuid not null,
    sequence bigint not null,
    entry    json not null,
    primary key (case_id, sequence)
);

create table idempotency_keys (
    -- A digest of the tenant, the caller and the key.
    key        uuid primary key,
    request    uuid not null,
    case_id    uuid not null,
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
    status         text collate "C" not null,
    tenant         text collate "C" not null,
    source         text,
    event_id       text,
    type           text,
    correlation_id text collate "C" not null,
    reason         text,
    -- While held without a case: the name that it waits for, and the event as it was read.
    waits_for      text collate "C",
    event          json,
    raw            bytea not null
);
create unique index inbox_by_identity on inbox (identity) where identity is not null;
create index inbox_by_awaited_name on inbox (tenant, waits_for) where waits_for is not null;

create table outbox (
    -- The messages of a line leave in order, one at a time.
    line       uuid not null,
    position   bigint not null,
    id         uuid not null,
    case_id    uuid,
    created_at timestamptz not null default now(),
    -- Until then the message is leased to an instance, or waits for its next try.
    due_at     timestamptz not null,
    tries      integer not null default 0,
    awaited    boolean not null,
    exchange   text not null,
    type       text not null,
    last_error text,
    body       text not null,
    primary key (line, position)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000, vacuum_truncate = false);
create index outbox_by_due_at on outbox (due_at);
