-- Removes the data from about $2 bytes of the messages that the cases $1 have sent to other cases, or that are still on
-- their way to them. The messages keep their place, so that the receiver is not left waiting. Returns how many it found.
with found as (
    select id, octet_length(raw) as bytes from inbox where from_case = any($1) and octet_length(raw) > 0
    union all
    select id, octet_length(raw) from inbox where case_id = any($1) and status = 'pending' and octet_length(raw) > 0
    limit 500
), purged as (
    update inbox set raw = '', reason = null
    where id = any(array(
        select id from (select *, sum(bytes) over (rows unbounded preceding) - bytes as bytes_before from found) counted
        where bytes_before < $2))
)
select count(*) from found
