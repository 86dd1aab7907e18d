-- The cases with the ids $1. One that weighs more than $2 comes without its JSON.
select id, tenant, type, type_version, number, reference, state, closed, closed_at, revision, version, assignee,
       created_by, created_at, updated_at, format, stamp, known.weight,
       case when known.weight <= $2 then progress end as progress,
       case when known.weight <= $2 then data end as data,
       case when known.weight <= $2 then array(select part from case_parts where case_id = c.id order by position) end as parts
from case_snapshots c,
     lateral (select case_weight(c.weight, progress, data) as weight offset 0) known
where id = any($1)
