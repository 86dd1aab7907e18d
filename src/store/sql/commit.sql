-- Commits a group of writes. Every row carries `n`, the write that it belongs to, and is stored
-- only if that write won. A race that the checks cannot see yet breaks a constraint instead.
with
new_case as (
    select * from unnest(
        $1::int[], $2::uuid[], $3::timestamptz[], $4::timestamptz[], $5::timestamptz[], $6::bigint[], $7::bigint[],
        $8::int[], $9::bool[], $10::bool[], $11::text[], $12::text[], $13::text[], $14::text[], $15::text[],
        $16::text[], $17::text[], $18::text[], $19::text[]
    ) as t(n, id, created_at, updated_at, wake_at, revision, version, type_version, closed, needs_attention,
           tenant, type, state, number, reference, created_by, assignee, progress, data)
),
new_name as (
    select * from unnest($20::int[], $21::text[], $22::text[], $23::int[], $24::uuid[])
        as t(n, tenant, name, revision, case_id)
),
new_key as (
    select * from unnest($25::int[], $26::uuid[], $27::uuid[], $28::uuid[], $29::text[])
        as t(n, key, request, case_id, degraded)
),
new_message as (
    select * from unnest(
        $30::int[], $31::uuid[], $32::uuid[], $33::uuid[], $34::text[], $35::text[], $36::text[], $37::text[],
        $38::text[], $39::text[], $40::text[], $41::text[], $42::text[], $43::bytea[]
    ) as t(n, id, identity, case_id, status, tenant, source, event_id, type, correlation_id, reason, waits_for,
           event, raw)
),
repeated as (
    select array(
        select n from new_key w where (select true from idempotency_keys where key = w.key)
        union all
        select n from new_message w where (select true from inbox where identity = w.identity)
    ) as writes
),
barred as (
    select writes || array(
        select n from new_name w
        where (select case_id is not null or revision <> w.revision - 1
               from case_names where tenant = w.tenant and name = w.name)
    ) as writes from repeated
),
-- The rows come in id order, and so do the locks.
updated as (
    update cases c
    set updated_at = w.updated_at, wake_at = w.wake_at, revision = w.revision, version = w.version,
        type_version = w.type_version, closed = w.closed, needs_attention = w.needs_attention, state = w.state,
        assignee = w.assignee, progress = w.progress::json, data = coalesce(w.data::json, c.data)
    from new_case w
    where c.id = w.id and c.revision = w.revision - 1 and w.revision > 1
      and w.n <> all((select writes from barred)::int[])
    returning w.n
),
lost as (
    select writes || array(select n from new_case where revision > 1 and n <> all(array(select n from updated)))
        as writes from barred
),
insert_cases as (
    insert into cases (id, created_at, updated_at, wake_at, revision, version, type_version, closed, needs_attention,
                       tenant, type, state, number, reference, created_by, assignee, progress, data)
    select id, created_at, updated_at, wake_at, revision, version, type_version, closed, needs_attention,
           tenant, type, state, number, reference, created_by, assignee, progress::json, data::json
    from new_case where revision = 1 and n <> all((select writes from lost)::int[])
),
claim_names as (
    insert into case_names as old (tenant, name, revision, case_id)
    select tenant, name, revision, case_id from new_name where n <> all((select writes from lost)::int[])
    on conflict (tenant, name) do update
    -- Null, and so an error, if another instance got in between.
    set revision = case when old.case_id is null and old.revision = excluded.revision - 1 then excluded.revision end,
        case_id = excluded.case_id
),
insert_keys as (
    insert into idempotency_keys (key, request, case_id, degraded)
    select key, request, case_id, degraded::json from new_key where n <> all((select writes from lost)::int[])
),
insert_messages as (
    insert into inbox (id, identity, case_id, status, tenant, source, event_id, type, correlation_id, reason,
                       waits_for, event, raw)
    select id, identity, case_id, status, tenant, source, event_id, type, correlation_id, reason,
           waits_for, event::json, raw
    from new_message where n <> all((select writes from lost)::int[])
),
settle_messages as (
    update inbox i
    set status = w.status, reason = w.reason, case_id = w.case_id, waits_for = null, event = null,
        identity = case when w.uses_up_id then i.identity end
    from unnest($44::int[], $45::uuid[], $46::uuid[], $47::text[], $48::text[], $49::bool[])
        as w(n, id, case_id, status, reason, uses_up_id)
    where i.id = w.id and w.n <> all((select writes from lost)::int[])
),
insert_history as (
    insert into history (case_id, sequence, entry)
    select case_id, sequence, entry::json
    from unnest($50::int[], $51::uuid[], $52::bigint[], $53::text[]) as w(n, case_id, sequence, entry)
    where n <> all((select writes from lost)::int[])
),
insert_outbox as (
    insert into outbox (line, position, id, case_id, awaited, exchange, type, body, due_at)
    select line, position, id, case_id, awaited, exchange, type, body, now() + $63
    from unnest($54::int[], $55::uuid[], $56::bigint[], $57::uuid[], $58::uuid[], $59::bool[], $60::text[],
                $61::text[], $62::text[]) as w(n, line, position, id, case_id, awaited, exchange, type, body)
    where n <> all((select writes from lost)::int[])
)
select repeated.writes as repeated, lost.writes as lost from repeated, lost
