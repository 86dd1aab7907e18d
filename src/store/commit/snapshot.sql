-- Generated: the commit statement with every part. A real one has only the parts that its writes need.
with opened(n, id, created_at, updated_at, wake_at, due_at, closed_at, version, type_version, closed, needs_attention, tenant, type, state, number, reference, created_by, assignee, progress, data, format, stamp, weight) as (
    select unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9), unnest($10), unnest($11), unnest($12), unnest($13), unnest($14), unnest($15), unnest($16), unnest($17), unnest($18), unnest($19), unnest($20), unnest($21), unnest($22), unnest($23)),
changed(n, id, updated_at, wake_at, due_at, closed_at, revision, version, type_version, closed, needs_attention, state, assignee, has_reference, created_at, created_by, progress, data, format, stamp, replaced_stamp, weight) as (
    select unnest($24), unnest($25), unnest($26), unnest($27), unnest($28), unnest($29), unnest($30), unnest($31), unnest($32), unnest($33), unnest($34), unnest($35), unnest($36), unnest($37), unnest($38), unnest($39), unnest($40), unnest($41), unnest($42), unnest($43), unnest($44), unnest($45)),
parts(n, case_id, id, position, part) as (
    select unnest($46), unnest($47), unnest($48), unnest($49), unnest($50)),
names(n, tenant, name, seen, case_id) as (
    select unnest($51), unnest($52), unnest($53), unnest($54), unnest($55)),
deferred_names(n, tenant, name, case_id) as (
    select unnest($56), unnest($57), unnest($58), unnest($59)),
keys(n, key, request, subject, degraded) as (
    select unnest($60), unnest($61), unnest($62), unnest($63), unnest($64)),
messages(n, id, identity, case_id, tenant, status, reason, source, event_id, type, correlation_id, envelope, raw, format) as (
    select unnest($65), unnest($66), unnest($67), unnest($68), unnest($69), unnest($70), unnest($71), unnest($72), unnest($73), unnest($74), unnest($75), unnest($76), unnest($77), unnest($78)),
unused_messages(n, id, identity, case_id, tenant, status, reason, source, event_id, type, correlation_id, envelope, raw, format, unattributed, awaited_name, waits_for, event, retry_after, mentions) as (
    select unnest($79), unnest($80), unnest($81), unnest($82), unnest($83), unnest($84), unnest($85), unnest($86), unnest($87), unnest($88), unnest($89), unnest($90), unnest($91), unnest($92), unnest($93), unnest($94), unnest($95), unnest($96), unnest($97), unnest($98)),
settlements(n, id, identity, case_id, tenant, unattributed, status, reason, awaited_name, waits_for, event, retry_after, seen, handled) as (
    select unnest($99), unnest($100), unnest($101), unnest($102), unnest($103), unnest($104), unnest($105), unnest($106), unnest($107), unnest($108), unnest($109), unnest($110), unnest($111), unnest($112)),
case_messages(n, id, case_id, from_case, tenant, source, type, correlation_id, format, envelope, raw) as (
    select unnest($113), unnest($114), unnest($115), unnest($116), unnest($117), unnest($118), unnest($119), unnest($120), unnest($121), unnest($122), unnest($123)),
new_broadcasts(n, message, line) as (
    select unnest($124), unnest($125), unnest($126)),
entries(n, case_id, sequence, is_note, happened_at, entered, starts_over, entry, weight) as (
    select unnest($127), unnest($128), unnest($129), unnest($130), unnest($131), unnest($132), unnest($133), unnest($134), unnest($135)),
outgoing(n, line, position, id, case_id, expires_at, awaited, tenant, unattributed, correlation_id, exchange, queue, type, body, lease) as (
    select unnest($136), unnest($137), unnest($138), unnest($139), unnest($140), unnest($141), unnest($142), unnest($143), unnest($144), unnest($145), unnest($146), unnest($147), unnest($148), unnest($149), unnest($150)),
for_webhooks(n, case_id, webhook, position, id, tenant, correlation_id, type, body) as (
    select unnest($151), unnest($152), unnest($153), unnest($154), unnest($155), unnest($156), unnest($157), unnest($158), unnest($159)),
counts(n, tenant, type, state, closed, needs_attention, change) as (
    select unnest($160), unnest($161), unnest($162), unnest($163), unnest($164), unnest($165), unnest($166)),
reindexed(n, case_id) as (
    select unnest($167), unnest($168)),
terms(n, case_id, created_at, tenant, field, key) as (
    select unnest($169), unnest($170), unnest($171), unnest($172), unnest($173), unnest($174)),
adopted(n, id) as (
    select unnest($175), unnest($176)),
erased(n, case_id, sequence, tenant, number, reference_key) as (
    select unnest($177), unnest($178), unnest($179), unnest($180), unnest($181), unnest($182)),
withdrawn(n, case_id, sequence, document, note) as (
    select unnest($183), unnest($184), unnest($185), unnest($186), unnest($187)),
repeated as (select '{}'::int[]
    || array(select n from keys w where (select true from idempotency_keys where key = w.key))
    || array(select n from messages w where (select true from inbox where identity = w.identity))
    || array(select n from unused_messages w where (select true from inbox where identity = w.identity))
    || array(select n from settlements w where seen is not null and (select id <> w.id from inbox where identity = w.identity)) as writes),
barred as (select writes
    || array(select n from names w where seen <> coalesce((select case when case_id is null then revision else -1 end from case_names where tenant = w.tenant and name = w.name), 0))
    || array(select n from settlements w where seen <> coalesce((select revision from inbox where id = w.id), 0))
    || array(select n from adopted w where (select true from readable_blobs where id = w.id) is null) as writes from repeated),
updated as (
    update case_snapshots c
    set updated_at = w.updated_at, wake_at = w.wake_at, due_at = w.due_at, revision = w.revision, version = w.version,
        type_version = w.type_version, closed = w.closed, needs_attention = w.needs_attention, state = w.state,
        created_at = w.created_at, created_by = w.created_by,
        closed_at = w.closed_at, assignee = w.assignee, progress = w.progress::json, data = coalesce(w.data::json, c.data),
        reference = case when w.has_reference then c.reference end, format = w.format, stamp = w.stamp, weight = w.weight
    from changed w
    -- The revision check. PostgreSQL makes it again after waiting for a row's lock.
    where c.id = w.id and c.revision = w.revision - 1 and c.stamp = w.replaced_stamp
      and w.n <> all((select writes from barred)::int[])
    returning w.n),
lost as (select writes || array(select n from changed where n <> all(array(select n from updated))) as writes from barred),
won_opened as not materialized (select * from opened where n <> all((select writes from lost)::int[])),
won_changed as not materialized (select * from changed where n <> all((select writes from lost)::int[])),
won_parts as not materialized (select * from parts where n <> all((select writes from lost)::int[])),
won_names as not materialized (select * from names where n <> all((select writes from lost)::int[])),
won_deferred_names as not materialized (select * from deferred_names where n <> all((select writes from lost)::int[])),
won_keys as not materialized (select * from keys where n <> all((select writes from lost)::int[])),
won_messages as not materialized (select * from messages where n <> all((select writes from lost)::int[])),
won_unused_messages as not materialized (select * from unused_messages where n <> all((select writes from lost)::int[])),
won_settlements as not materialized (select * from settlements where n <> all((select writes from lost)::int[])),
won_case_messages as not materialized (select * from case_messages where n <> all((select writes from lost)::int[])),
won_new_broadcasts as not materialized (select * from new_broadcasts where n <> all((select writes from lost)::int[])),
won_entries as not materialized (select * from entries where n <> all((select writes from lost)::int[])),
won_outgoing as not materialized (select * from outgoing where n <> all((select writes from lost)::int[])),
won_for_webhooks as not materialized (select * from for_webhooks where n <> all((select writes from lost)::int[])),
won_counts as not materialized (select * from counts where n <> all((select writes from lost)::int[])),
won_reindexed as not materialized (select * from reindexed where n <> all((select writes from lost)::int[])),
won_terms as not materialized (select * from terms where n <> all((select writes from lost)::int[])),
won_adopted as not materialized (select * from adopted where n <> all((select writes from lost)::int[])),
won_erased as not materialized (select * from erased where n <> all((select writes from lost)::int[])),
won_withdrawn as not materialized (select * from withdrawn where n <> all((select writes from lost)::int[])),
insert_cases as (
    insert into case_snapshots (id, created_at, updated_at, wake_at, due_at, revision, version, type_version, closed, closed_at,
                                needs_attention, tenant, type, state, number, reference, created_by, assignee,
                                progress, data, format, stamp, weight)
    select id, created_at, updated_at, wake_at, due_at, 1, version, type_version, closed, closed_at,
           needs_attention, tenant, type, state, number, reference, created_by, assignee,
           progress::json, data::json, format, stamp, weight
    from won_opened),
store_parts as (
    insert into case_parts (case_id, id, position, part)
    select case_id, id, position, part from won_parts where part is not null
    on conflict (case_id, id) do update set part = excluded.part),
delete_parts as (
    delete from case_parts where ctid = any(array(
        select (select ctid from case_parts where case_id = w.case_id and id = w.id) from won_parts w where part is null))),
claim_names as (
    insert into case_names as stored (tenant, name, revision, case_id)
    select tenant, name, seen + 1, case_id from won_names
    on conflict (tenant, name) do update
    -- Zero breaks `case_names_lost_race`.
    set revision = case when stored.case_id is null and stored.revision = excluded.revision - 1 then excluded.revision else 0 end,
        case_id = excluded.case_id),
defer_held as (
    update inbox i
    set case_id = w.case_id, unattributed = false, awaited_name = null, waits_for = null, event = null,
        reason = 'it came before its case', retry_at = now(), revision = i.revision + 1
    from won_deferred_names w where i.tenant = w.tenant and i.awaited_name = w.name),
insert_keys as (
    insert into idempotency_keys (key, request, subject, degraded)
    select key, request, subject, degraded::json from won_keys),
insert_messages as (
    insert into inbox (id, identity, case_id, tenant, status, reason, source, event_id, type, correlation_id, envelope, raw, format)
    select id, identity, case_id, tenant, status, reason, source, event_id, type, correlation_id, envelope::json, raw, format
    from won_messages),
-- No revision check orders these messages with an erasure, so the statement itself looks for one.
checked_messages as materialized (
    select *, not is_about_erased_case(tenant, case_id, names) as is_kept
    from won_unused_messages, lateral (select array(select json_array_elements_text(mentions::json)) as names) listed),
insert_unused_messages as (
    insert into inbox (id, identity, case_id, tenant, unattributed, source, event_id, type, correlation_id, format,
                       status, reason, awaited_name, waits_for, event, retry_at, envelope, raw)
    select id, identity, case_id, tenant, unattributed, source, event_id, type, correlation_id, format,
           status, reason, awaited_name, waits_for, event::json, now() + retry_after, envelope::json, raw
    from checked_messages where is_kept
    union all
    select id, identity, case_id, tenant, unattributed, source, event_id, type, correlation_id, format,
           case when status in ('parked', 'held') then 'discarded' else status end, null, null, null, null, null, null, ''
    from checked_messages where not is_kept),
insert_mentions as (
    insert into inbox_mentions (message, tenant, name) select id, tenant, unnest(names) from checked_messages where is_kept),
settle_messages as (
    update inbox i
    set identity = w.identity, case_id = w.case_id, tenant = w.tenant, unattributed = w.unattributed, status = w.status,
        reason = w.reason, awaited_name = w.awaited_name, waits_for = w.waits_for, event = w.event::json,
        retry_at = now() + w.retry_after, handled = coalesce(w.handled::json, i.handled),
        -- Zero breaks `inbox_lost_race`.
        revision = case when i.revision = coalesce(w.seen, i.revision) then i.revision + 1 else 0 end
    from won_settlements w where i.id = w.id),
insert_case_messages as (
    insert into inbox (id, event_id, case_id, from_case, tenant, status, source, type, correlation_id, format, retry_at, envelope, raw)
    select id, id::text, case_id, from_case, tenant, 'pending', source, type, correlation_id, format, now(), envelope::json,
           case when (select true from erasures where case_id = w.case_id) then '' else raw end
    from won_case_messages w),
insert_broadcasts as (insert into broadcasts (message, line) select message, line from won_new_broadcasts),
insert_history as (
    insert into history (case_id, sequence, is_note, entry, weight, happened_at, entered, starts_over)
    select case_id, sequence, is_note, entry::json, weight, happened_at, entered, starts_over from won_entries),
insert_outbox as (
    insert into outbox (line, position, id, case_id, expires_at, awaited, tenant, unattributed, correlation_id,
                        exchange, queue, type, body, due_at)
    select line, position, id, case_id, expires_at, awaited, tenant, unattributed, correlation_id,
           exchange, queue, type, body, now() + lease
    -- A message that is sent again may still be there from the last time.
    from won_outgoing on conflict do nothing),
insert_webhook_messages as (
    insert into webhook_messages (case_id, webhook, position, id, tenant, correlation_id, type, body)
    select case_id, webhook, position, id, tenant, correlation_id, type, body
    -- A fact that is replayed may still be there from the first time.
    from won_for_webhooks on conflict do nothing),
insert_counts as (
    insert into case_tallies (tenant, type, state, closed, needs_attention, cases)
    select tenant, type, state, closed, needs_attention, sum(change) from won_counts group by 1, 2, 3, 4, 5),
delete_terms as (delete from case_terms where case_id = any(array(select case_id from won_reindexed))),
insert_terms as (
    insert into case_terms (case_id, created_at, tenant, field, key)
    select case_id, created_at, tenant, field, key from won_terms),
keep_blobs as (update blobs set expires_at = null where id = any(array(select id from won_adopted))),
insert_erasures as (
    insert into erasures (case_id, erased_sequence, tenant, names)
    select case_id, sequence, tenant, array_remove(array[number, reference_key], null) from won_erased),
insert_withdrawals as (
    insert into withdrawals (case_id, sequence, document, note)
    select case_id, sequence, document, note from won_withdrawn)
select repeated.writes as repeated, lost.writes as lost from repeated, lost
