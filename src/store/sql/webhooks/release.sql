-- Removes the message of the case $1 and the webhook $2 at the position $3 if $4 is true. Either way, its line is due.
with discarded as (delete from webhook_messages where case_id = $1 and webhook = $2 and position = $3 and $4::boolean)
update webhook_messages set due_at = now()
where case_id = $1 and webhook = $2 and due_at > now() and not ($4 and position = $3)
