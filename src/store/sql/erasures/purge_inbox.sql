-- Wipes about $2 bytes of the messages that are about the cases $1, or that mention one of their names.
-- Returns how many messages it found.
with mentioning as (
    select m.message from erasures e, unnest(e.names) as mentioned(name),
        lateral (select message from inbox_mentions where tenant = e.tenant and name = mentioned.name offset 0) m
    where e.case_id = any($1)
), found as (
    select id, octet_length(raw) as bytes from inbox where case_id = any($1) and envelope is not null and status <> 'pending'
    union all
    select i.* from mentioning,
        lateral (select id, octet_length(raw) from inbox where id = message and envelope is not null and status <> 'pending' limit 1) i
    limit 500
), batch as (
    select id
    from (select *, sum(bytes) over (rows unbounded preceding) - bytes as bytes_before from found) counted
    where bytes_before < $2
), unlinked as (
    -- A reference that looks like a number is mentioned as it is.
    delete from inbox_mentions where message = any(array(select id from batch))
), wiped as (
    update inbox
    set raw = '', envelope = null, event = null, reason = null, waits_for = null, awaited_name = null, retry_at = null,
        status = case when status in ('parked', 'held') then 'discarded' else status end, revision = revision + 1
    where id = any(array(select id from batch))
)
select count(*) from found
