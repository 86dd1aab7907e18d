-- As `purge_outbox`, for the facts that wait for a webhook.
with found as (
    select m.ctid as address, octet_length(m.body) as bytes from erasures e, lateral (
        select ctid, body, created_at, scrubbed from webhook_messages where case_id = e.case_id offset 0) m
    where e.case_id = any($1) and m.created_at < e.erased_at and not m.scrubbed
    limit 500
), purged as (
    update webhook_messages set body = jsonb_set(body::jsonb, '{data}', '{}')::text, scrubbed = true
    where ctid = any(array(
        select address
        from (select *, sum(bytes) over (rows unbounded preceding) - bytes as bytes_before from found) counted
        where bytes_before < $2))
)
select count(*) from found
