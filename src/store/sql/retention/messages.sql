-- Deletes up to $1 messages that are older than $2, and not pending, held or parked. Their ids begin with the time of
-- arrival, so the primary key finds the old ones.
delete from inbox where id = any(array(
    select id from inbox
    where id < rpad(lpad(to_hex(greatest(0, extract(epoch from now() - $2::interval) * 1000)::bigint), 12, '0'), 32, '0')::uuid
      and received_at < now() - $2 and status not in ('pending', 'held', 'parked')
    order by id limit $1 for update skip locked))
returning 1
