store_parts as (
    insert into case_parts (case_id, id, position, part)
    select case_id, id, position, part from won_parts where part is not null
    on conflict (case_id, id) do update set part = excluded.part),
delete_parts as (
    delete from case_parts where ctid = any(array(
        select (select ctid from case_parts where case_id = w.case_id and id = w.id) from won_parts w where part is null)))
