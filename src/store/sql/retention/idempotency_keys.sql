-- Deletes up to $1 keys that are older than $2. An event with `match` needs its own until it has reached every case.
delete from idempotency_keys where key = any(array(
    select key from idempotency_keys
    where created_at < now() - $2::interval and (select true from broadcasts where message = request) is null
    order by created_at limit $1 for update skip locked))
returning 1
