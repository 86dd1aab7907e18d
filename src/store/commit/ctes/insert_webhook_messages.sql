insert_webhook_messages as (
    insert into webhook_messages (case_id, webhook, position, id, tenant, correlation_id, type, body)
    select case_id, webhook, position, id, tenant, correlation_id, type, body
    -- A fact that is replayed may still be there from the first time.
    from won_for_webhooks on conflict do nothing)
