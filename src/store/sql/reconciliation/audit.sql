-- The cases $1 beside what their other rows say, all as of one moment. The history is read only if $2 is true.
select c.*, c.wake_at is not null as has_wake_up, h.*,
       array(select position from outbox where line = c.id and not awaited order by position) as waiting,
       array(select position from outbox where line = c.id and awaited) as resent,
       array(select part from case_parts where case_id = c.id order by position) as parts
from case_snapshots c, lateral (
    select count(*) as entries, coalesce(max(sequence), 0) as last_sequence, coalesce(sum(facts), 0) as facts,
           (array_agg("to" order by sequence desc) filter (where "to" is not null))[1] as last_state,
           min(sequence) filter (where "to" is not null and "from" <> previous_to) as broken_move
    from (
        select sequence, "from", "to", json_array_length(content->'facts') as facts,
               lag("to") over (partition by "to" is null order by sequence) as previous_to
        from history, json_to_record(entry) as fields("from" text, "to" text, content json)
        where case_id = c.id and $2
    ) entries
) h
where c.id = any($1) order by c.id
