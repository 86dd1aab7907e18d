-- Saves the progress $3 of the event $1, if it still has the lease $2, and keeps others from it for $4.
with saved as (
    update broadcasts set progress = $3::jsonb::json, due_at = now() + $4::interval where message = $1 and lease = $2 returning message
)
update inbox set counts = ($3::jsonb->'counts')::json where id = (select message from saved) returning id
