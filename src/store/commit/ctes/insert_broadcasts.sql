insert_broadcasts as (insert into broadcasts (message, line) select message, line from won_new_broadcasts)
