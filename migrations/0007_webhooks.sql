-- Also part of format 2: webhooks.

select set_config('casework.format', '2', true);

-- The facts that an endpoint has not accepted yet. Those of one case and one webhook are a line, and leave in order.
create table webhook_messages (
    case_id        uuid not null,
    webhook        text collate "C" not null,
    -- The fact's `casesequence`.
    position       bigint not null,
    id             uuid not null,
    created_at     timestamptz not null default now(),
    -- When its line is looked at next.
    due_at         timestamptz not null default now(),
    tries          integer not null default 0,
    -- Erasure has removed its data.
    scrubbed       boolean not null default false,
    tenant         text collate "C" not null,
    correlation_id text collate "C" not null,
    type           text not null,
    last_error     text,
    body           text not null,
    primary key (case_id, webhook, position)
) with (
    -- As for the outbox.
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000, vacuum_truncate = false,
    autovacuum_vacuum_cost_delay = 0
);
create index webhook_messages_by_due_at on webhook_messages (webhook, due_at);
create index webhook_messages_in_trouble on webhook_messages (webhook, created_at) where tries > 0;

-- One instance at a time delivers to an endpoint, which keeps its lines in order and bounds its load.
create table webhook_leases (
    webhook text collate "C" primary key,
    holder  uuid not null,
    ends_at timestamptz not null
);
