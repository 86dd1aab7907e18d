-- Whether a message to one of the cases $1 is still on its way, or waits for an operator.
select count(*) from (select from inbox where case_id = any($1) and from_case is not null and status in ('pending', 'parked') limit 1) found
