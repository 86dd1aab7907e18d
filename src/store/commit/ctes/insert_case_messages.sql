insert_case_messages as (
    insert into inbox (id, event_id, case_id, from_case, tenant, status, source, type, correlation_id, format, retry_at, envelope, raw)
    select id, id::text, case_id, from_case, tenant, 'pending', source, type, correlation_id, format, now(), envelope::json,
           case when (select true from erasures where case_id = w.case_id) then '' else raw end
    from won_case_messages w)
