-- Removes the messages of the webhook $1 at the cases $2 and positions $3.
delete from webhook_messages where ctid = any(array(
    -- By row address: as a join, the planner would scan a table that it believes empty.
    select (select ctid from webhook_messages where case_id = m.case_id and webhook = $1 and position = m.position)
    from unnest($2::uuid[], $3::bigint[]) as m(case_id, position)))
