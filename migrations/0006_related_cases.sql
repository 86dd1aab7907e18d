-- Also part of format 2: cases that belong together.

select set_config('casework.format', '2', true);

-- The attempts and links of a case that has many, so that a commit writes only those that it changes.
create table case_parts (
    case_id  uuid not null,
    id       uuid not null,
    position bigint not null,
    -- JSON, which only casework reads.
    part     text not null,
    primary key (case_id, id)
);

alter table inbox
    -- For a message between cases: the one that sent it. Its status is `pending` until it is delivered.
    add from_case uuid,
    -- For an event with `match`: what has become of the cases that it has found.
    add counts json;
create index inbox_by_sender on inbox (from_case) where from_case is not null;

-- The events with `match` that have not reached all of their cases yet.
create table broadcasts (
    message  uuid primary key,
    -- A digest of the tenant and the values to match. The events of a line go one after the other.
    line     uuid not null,
    -- When a worker may go on, or when its lease ends.
    due_at   timestamptz not null default now(),
    -- Counts the claims. A worker whose number is not the latest can save nothing.
    lease    integer not null default 0,
    progress json not null default '{}'
);
create index broadcasts_by_due_at on broadcasts (due_at);
create index broadcasts_by_line on broadcasts (line, message);
