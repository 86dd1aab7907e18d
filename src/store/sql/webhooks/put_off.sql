-- Makes the lines of the webhook $1 and the cases $2 wait for $4. Where there is an error $5, the message at the
-- position $3 has failed a try.
with found as (
    select m.ctid as address, line.pause, case when m.position = line.position then line.error end as error
    from unnest($2::uuid[], $3::bigint[], $4::interval[], $5::text[]) as line(case_id, position, pause, error),
         lateral (select ctid, position from webhook_messages
                  where case_id = line.case_id and webhook = $1 and position >= line.position offset 0) m
)
update webhook_messages m
set due_at = now() + found.pause, tries = tries + (found.error is not null)::int, last_error = coalesce(found.error, last_error)
from found where m.ctid = found.address and m.ctid = any(array(select address from found))
