-- The start of up to $3 lines of the webhook $1 that have a message due, but not those of the cases $2. The lines that
-- have been due longest come first, or with $4 the newest. A line ends at 16 messages, or once it has 256 kB.
with due as (
    (select case_id from webhook_messages
     where not $4::boolean and webhook = $1 and due_at <= now() and case_id <> all($2) order by due_at limit $3 * 2)
    union
    (select case_id from webhook_messages
     where $4 and webhook = $1 and due_at <= now() and case_id <> all($2) order by due_at desc limit $3)
    limit $3
)
select due.case_id, m.position, m.id, m.tries, greatest(0, date_part('epoch', m.due_at - now())) as due_in,
    -- The purge of an erased case may not have reached it yet.
    case when m.created_at < (select erased_at from erasures where case_id = due.case_id)
         then jsonb_set(m.body::jsonb, '{data}', '{}')::text else m.body end as body
from due, lateral (
    select *, sum(octet_length(body)) over (order by position) - octet_length(body) as bytes_before
    from webhook_messages where case_id = due.case_id and webhook = $1 order by position limit 16) m
where m.bytes_before < 262144
order by due.case_id, m.position
