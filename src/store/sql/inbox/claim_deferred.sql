-- Leases for $2 up to $1 messages, of about $4 bytes together and a format up to $3, that wait for a try: the earliest of
-- a case, once that is due, and those behind it. One that is about an erased case comes without its envelope, unless
-- another case has sent it and must be answered.
with heads as (
    select id, case_id from inbox i
    where retry_at <= now() and format <= $3
      and (select true from inbox where case_id = i.case_id and retry_at is not null and id < i.id limit 1) is null
    order by retry_at limit $1::bigint / 4 for update skip locked
), lines as (
    select id, 0 as place from heads
    union all
    select behind.* from heads h, lateral (
        select id, row_number() over (order by id) from inbox
        where case_id = h.case_id and retry_at is not null and id > h.id order by id limit $1) behind
    order by place, id limit $1
), counted as (
    select id, sum(bytes) over (order by place, id) - bytes as bytes_before
    from lines l, lateral (select octet_length(raw) as bytes from inbox where id = l.id limit 1) sized
)
update inbox set retry_at = now() + $2::interval
where id = any(array(select id from counted where bytes_before < $4)) and retry_at is not null
returning id, identity, case_id, received_at, revision, status, tenant, unattributed, format,
    source, event_id, type, correlation_id, reason, handled, waits_for, counts, raw,
    case when from_case is not null
        or not is_about_erased_case(tenant, case_id, array(select name from inbox_mentions where message = inbox.id))
    then envelope end as envelope
