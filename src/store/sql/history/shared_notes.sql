-- As `notes`, but only the shared ones, after the one with the number $2.
select case when sum(weight) over (order by sequence rows unbounded preceding) - weight < $4 then entry end as entry,
       sequence <= coalesce((select erased_sequence from erasures where case_id = $1), 0) as is_erased
from (
    select sequence, entry, coalesce(weight, estimated_weight(entry)) as weight from history
    where case_id = $1 and is_note and (entry->'shared'->>'number')::bigint > $2 order by sequence limit $3
) page
order by sequence
