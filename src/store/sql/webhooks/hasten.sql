-- Makes up to $2 of the messages of the webhook $1 that wait for a later try due now, and returns how many.
with hastened as (
    update webhook_messages set due_at = now()
    where ctid = any(array(select ctid from webhook_messages where webhook = $1 and due_at > now() limit $2))
    returning true
)
select count(*) from hastened
