-- What waits for the webhook $1, counted up to 100,000. The oldest is either the first that is due, or has been tried.
select (select count(*) from (select from webhook_messages where webhook = $1 limit 100000) m) as messages,
    greatest(0, date_part('epoch', now() - least(
        (select created_at from webhook_messages where webhook = $1 order by due_at limit 1),
        (select min(created_at) from webhook_messages where webhook = $1 and tries > 0)))) as oldest_seconds,
    (select last_error from webhook_messages where webhook = $1 and tries > 0 order by created_at desc limit 1) as last_error
