-- Takes or renews the lease on the webhook $1 for the holder $2, until $3 from now. Returns no row if another has it.
insert into webhook_leases as l (webhook, holder, ends_at) values ($1, $2, now() + $3::interval)
on conflict (webhook) do update set holder = excluded.holder, ends_at = excluded.ends_at
where l.holder = excluded.holder or l.ends_at < now()
returning true
