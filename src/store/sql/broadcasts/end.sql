-- Ends the event $1 with the counts $3, if it still has the lease $2. If it has found cases ($4), its bytes go: they
-- are about all of those, and erasing one would not find them.
with ended as (delete from broadcasts where message = $1 and lease = $2 returning message)
update inbox set status = 'applied', reason = null, counts = $3::jsonb::json, revision = revision + 1,
    raw = case when $4::boolean then '' else raw end, envelope = case when not $4 then envelope end
where id = (select message from ended)
