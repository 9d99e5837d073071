-- For each fingerprint, an unfinished job that has it.
create function queuety.twins(
    fingerprints bigint[], until text, unresolved_too boolean, is_callers boolean, besides bigint[]
) returns table (fingerprint bigint, id bigint)
language plpgsql
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
set plan_cache_mode = force_generic_plan
as $$
#variable_conflict use_column
declare
    isolation text := current_setting('transaction_isolation');
    -- An old snapshot may show a job that has ended, and a pending one may start before the commit.
    only_own boolean := is_callers and (until = 'started' or isolation <> 'read committed');
begin
    -- Even a read could make the application's transaction fail to serialise.
    if is_callers and isolation = 'serializable' then return; end if;
    return query select twin.* from unnest(fingerprints) as sought, lateral (
        select fingerprint, id from queuety.jobs
        where fingerprint = sought and id <> all(besides)
            and status in ('pending', 'processing')
            and (until <> 'started' or status = 'pending'
                and (select true from queuety.workflows where id = jobs.id) is null)
            and (stage <> 'unresolved' or unresolved_too and starts_with(need, until))
            and (stage = 'unresolved' or not (is_callers and until = 'purged'))
            and (not only_own or xmin = pg_current_xact_id()::xid)
        limit 1
    ) as twin;
end $$;

-- Extend a lease. It gives up only on a lock of the whole table, which stops everyone else too.
create function queuety.renew(worker bigint, duration float8, news text) returns boolean
language plpgsql
as $$
begin
    perform set_config('lock_timeout', ceil(least(duration / 12, 1) * 1000)::text, true);
    lock table queuety.workers in row exclusive mode;
    perform set_config('lock_timeout', '0', true);
    update queuety.workers set seen_at = now, expires_at = now + duration, trouble = news
    from queuety.clock where id = worker;
    return found;
end $$;

insert into queuety.migrations (version, oldest_supported) values (2, 2);
