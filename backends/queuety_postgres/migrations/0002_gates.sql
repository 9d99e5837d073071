-- Workers of schema version 1 know nothing of gates, so none may run beside this one. Those whose
-- leases have expired are given new ids, which makes them drop their jobs if they come back.
lock table queuety.workers;
do $$ begin
    if exists (select from queuety.workers, queuety.clock where expires_at > now) then
        raise 'workers of queuety-async 0.1 are running: stop them before this migration';
    end if;
end $$;
update queuety.jobs set worker_id = -worker_id where worker_id is not null;
update queuety.notices set worker_id = -worker_id;
update queuety.workers set id = -id;
alter table queuety.workers add column schema_version integer not null default 1,
    add column trouble text;
alter table queuety.workers
    add constraint upgrade_queuety_async_to_run_a_worker check (schema_version >= 2) not valid;

-- The oldest schema version whose code can still use the database after this migration.
alter table queuety.migrations add column oldest_supported integer;

create table queuety.gates (
    name text collate "C" primary key,
    used bigint not null default 0,
    capacity bigint not null default 0,
    parked bigint not null default 0,
    has_line integer not null default 0,
    has_lapsed integer not null default 0,
    frees_at float8,
    review_at float8,
    kept_for bigint,
    kept_need text
) with (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create index gates_freeing on queuety.gates (frees_at) where frees_at is not null;
create index gates_to_review on queuety.gates (review_at) where review_at is not null;

create table queuety.charges (
    gate text collate "C" not null,
    units bigint not null,
    expires_at float8 not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create index charges_by_gate on queuety.charges (gate, expires_at);

create table queuety.line_tallies (
    gate text collate "C" not null,
    jobs bigint not null,
    capacity bigint not null
);

-- What each exchange claimed. An index on the jobs themselves would slow every claim.
create table queuety.claims (worker_id bigint not null, job_ids bigint[] not null)
    with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create index claims_by_worker on queuety.claims (worker_id);

create table queuety.aliases (id bigint primary key, job_id bigint not null);
create index aliases_by_job on queuety.aliases (job_id);

alter table queuety.jobs add column holds text, drop column unique_until;

update queuety.jobs set holds = held.units from (
    select job_id, json_object_agg(gate, units)::text as units from queuety.holds
    where job_id is not null group by job_id
) as held where id = job_id;
insert into queuety.charges
select gate, units, expires_at from queuety.holds where expires_at is not null;
insert into queuety.gates (name, used, capacity, parked, has_line, frees_at, review_at)
select gate, sum(units), coalesce(min(capacity), 0), sum(parked), max(in_line), min(expires_at),
    case when max(in_line) = 1 then 1 end
from (
    select gate, units, capacity, 0 as parked, 0 as in_line, expires_at from queuety.holds
    union all
    select gate, 0, substring(need from '/(\d{1,10})$')::bigint, (stage = 'parked')::integer, 1, null
    from queuety.jobs where gate is not null and stage <> 'unserved'
) as uses group by gate;
drop table queuety.holds;
delete from queuety.alarms where kind = 'gate';
insert into queuety.claims
select worker_id, array_agg(id) from queuety.jobs where worker_id is not null group by worker_id;

alter table queuety.schedules
    add column declared_at float8 not null default 0,
    add column removed integer not null default 0;

create table queuety.superseded_steps (
    workflow_id bigint,
    rewind integer,
    number integer,
    slot integer,
    kind text not null,
    name text not null,
    job_id bigint,
    until float8,
    status text,
    note text,
    primary key (workflow_id, rewind, number, slot)
);
create index superseded_steps_by_job on queuety.superseded_steps (job_id) where job_id is not null;

-- A workflow's child now says so in its options.
update queuety.jobs set options = '{"step":true' || coalesce(',' || nullif(substr(options, 2), '}'), '}')
where id in (select job_id from queuety.steps);
update queuety.history set options = '{"step":true' || coalesce(',' || nullif(substr(options, 2), '}'), '}')
where status <> 'completed' and id in (select job_id from queuety.steps);

-- In a publication, a table with no primary key can be changed only if it has a replica identity.
alter table queuety.clock_shift replica identity full;
alter table queuety.tallies replica identity full;
alter table queuety.charges replica identity full;
alter table queuety.claims replica identity full;
alter table queuety.line_tallies replica identity full;

drop function queuety.exchange, queuety.twins;

-- Functions pin their plans. A queue is empty one minute and full the next, so its statistics are
-- always wrong; and a function's settings need no session to live in.

-- Give back the units of archived jobs, and start the reserved jobs whose gates are open. Each use
-- is a job, the position of a gate, and its units, which are negative if they are given back.
create function queuety.admit(
    worker bigint, archived bigint[], start_ids bigint[], tries integer[], start_holds text[],
    names text[], limits bigint[], windows float8[], newcomers boolean[], bring_lines boolean[],
    use_jobs bigint[], use_gates integer[], use_units bigint[],
    out started bigint[], out to_review text[]
)
language plpgsql
as $$
declare
    moment float8;
    present bigint[];
begin
    started := array(
        select id from queuety.jobs
        where id = any(start_ids) and worker_id = worker and status = 'pending'
        for no key update skip locked
    );
    if cardinality(names) > 0 then
        insert into queuety.gates (name) select unnest(names)
        on conflict (name) do update set used = 0 where false;
    end if;
    select now into moment from queuety.clock;

    if cardinality(names) > 0 then
        present := archived || started;
        with uses as (
            select * from unnest(use_jobs, use_gates, use_units) as use (job, i, units)
            where job = any(present)
        ), closed as (
            select i from uses group by i
            having max(units) >= 0 and (
                select used + sum(units)::bigint + (max(units) = 0)::integer > limits[i]
                    or has_line = 1 and newcomers[i] or has_lapsed = 1
                from queuety.gates where name = names[i]
            )
        ), refused as materialized (
            select array(
                select job from uses where units >= 0 and i = any(array(select i from closed))
            ) as jobs
        ), changes as (
            select i, sum(units)::bigint as change, min(units) < 0 as releases, max(units) >= 0 as starts
            from uses, refused where job <> all(jobs) group by i
        ), charged as (
            insert into queuety.charges (gate, units, expires_at)
            select names[i], change, moment + windows[i] from changes
            where change > 0 and windows[i] is not null
        ), changed as (
            -- Every row is there, so this is an update that leaves the planner no join to choose.
            insert into queuety.gates as gate (name, used, capacity, has_line, frees_at, review_at)
            select names[i], change, case when starts then limits[i] else 0 end,
                (starts and bring_lines[i])::integer,
                case when change > 0 then moment + windows[i] end,
                case when releases or starts and bring_lines[i] then moment + 1 end
            from changes where change <> 0 or releases or bring_lines[i]
            on conflict (name) do update set
                used = gate.used + excluded.used,
                capacity = coalesce(nullif(excluded.capacity, 0), gate.capacity),
                has_line = gate.has_line | excluded.has_line,
                frees_at = least(gate.frees_at, excluded.frees_at),
                review_at = least(gate.review_at, case
                    when gate.has_line | excluded.has_line = 1 then excluded.review_at
                end)
            returning name, has_line, review_at
        )
        select array(select job from unnest(started) as job where job <> all(jobs)),
            array(select name from changed where has_line = 1 and review_at <= moment + 1)
        into started, to_review from refused;
    end if;

    if cardinality(started) > 0 then
        with begun as (
            update queuety.jobs set
                status = 'processing', attempts = attempts + 1, started_at = moment,
                gate = null, need = null, promoted_at = null,
                (max_attempts, holds) = (
                    select tries[i], start_holds[i] from array_position(start_ids, id) as i
                )
            where id = any(started)
            returning queue, handler
        )
        insert into queuety.tallies (queue, handler, pending, processing)
        select queue, handler, -count(*), count(*) from begun group by queue, handler;
    end if;
end $$;

-- Archive completed jobs, claim more, and admit reserved ones. A last row with no id holds, as its
-- payload, the refused completions, the started jobs and the gates to review.
create function queuety.exchange(
    done_ids bigint[], results text[],
    worker bigint, worker_epoch integer, claim_token bigint, wanted integer,
    queues text[], plain text[], budgeted text[], avoid text[], max_crashes integer,
    mark_queue text, mark_priority integer, mark_id bigint, max_bytes bigint, sweeps boolean,
    start_ids bigint[], tries integer[], start_holds text[],
    names text[], limits bigint[], windows float8[], newcomers boolean[], bring_lines boolean[],
    use_jobs bigint[], use_gates integer[], use_units bigint[]
) returns table (
    id bigint, handler text, queue text, priority smallint, payload text, started boolean,
    attempts integer, due_at float8, waited float8, watched boolean, crashes integer,
    snoozes integer, options text, meta text, gate text, need text, promoted boolean
)
language plpgsql
set enable_seqscan = off
set enable_bitmapscan = off
set enable_sort = off
set jit = off
set plan_cache_mode = force_generic_plan
set lock_timeout = '100ms'
as $$
#variable_conflict use_column
declare
    moment float8;
    may_claim boolean;
    archived bigint[] := '{}';
    admitted bigint[];
    to_review text[];
    paused text[];
    picked tid[] := '{}';
    source text;
    from_rank integer;
    from_id bigint;
begin
    -- Whoever takes this worker's jobs away takes this lock first, so no claim slips past.
    perform pg_advisory_xact_lock_shared(worker);
    select now, array(select queue from queuety.pauses),
        exists (select from queuety.workers where id = worker and epoch = worker_epoch)
    into moment, paused, may_claim from queuety.clock;

    if cardinality(done_ids) > 0 then
        with done as (
            delete from queuety.jobs
            where id = any(done_ids) and worker_id = worker and status = 'processing'
                and not watched
            returning id, fingerprint, created_at, due_at, started_at, parent_id, max_attempts,
                attempts, crashes, priority, queue, handler, payload, options, meta
        ), kept as (
            insert into queuety.history (
                id, fingerprint, created_at, due_at, started_at, finished_at, parent_id,
                max_attempts, attempts, crashes, priority, status, queue, handler, payload,
                options, meta, result
            )
            select id, fingerprint, created_at, due_at, started_at, moment, parent_id,
                max_attempts, attempts, crashes, priority, 'completed', queue, handler, payload,
                options, meta,
                case when results is not null then results[array_position(done_ids, id)] end
            from done
        ), tallied as (
            insert into queuety.tallies (queue, handler, processing, completed)
            select queue, handler, -count(*), count(*) from done group by queue, handler
        )
        select coalesce(array_agg(id), '{}') into archived from done;
    end if;

    if sweeps then
        delete from queuety.claims where ctid = any(array(
            select ctid from queuety.claims
            where (worker_id = worker or worker_id <> all(array(select id from queuety.workers)))
                and (
                    select true from queuety.jobs
                    where id = any(job_ids) and jobs.worker_id = claims.worker_id limit 1
                ) is null
            for update skip locked
        ));
    end if;

    foreach source in array case when wanted > 0 and may_claim then queues else '{}' end loop
        continue when source = any(paused);
        from_rank := -32768;
        from_id := 0;
        if source = mark_queue then
            -- Step over the running and dead rows before the bookmark, but over no higher priority.
            from_rank := -mark_priority;
            from_id := mark_id;
            picked := picked || array(
                select ctid from queuety.jobs
                where stage = 'ready' and queue = source and -priority < from_rank
                    and worker_id is null and crashes <= max_crashes and handler <> all(avoid)
                order by -priority, id limit wanted - cardinality(picked)
                for update skip locked
            );
        end if;
        picked := picked || array(
            select ctid from queuety.jobs
            where stage = 'ready' and queue = source and (-priority, id) > (from_rank, from_id)
                and worker_id is null and crashes <= max_crashes and handler <> all(avoid)
            order by -priority, id limit wanted - cardinality(picked)
            for update skip locked
        );
        exit when cardinality(picked) = wanted;
    end loop;

    -- The length of a text is in its header, so this reads no payload.
    if (select sum(octet_length(payload)) from queuety.jobs where ctid = any(picked)) > max_bytes then
        picked := array(
            select row_id from (
                select ctid as row_id, sum(octet_length(payload)) over (
                    order by array_position(picked, ctid) rows unbounded preceding exclude current row
                ) as before
                from queuety.jobs where ctid = any(picked)
            ) as sized where coalesce(before, 0) < max_bytes
        );
    end if;

    if cardinality(picked) > 0 then
        return query
        with claimed as (
            update queuety.jobs set
                worker_id = worker,
                token = claim_token,
                (status, attempts, started_at) = (
                    select case when starts then 'processing' else status end,
                        attempts + starts::integer, case when starts then moment else started_at end
                    from (
                        select handler = any(plain) and queue <> all(budgeted) and not gated
                            as starts
                    ) as verdict
                )
            where ctid = any(picked)
            returning id, handler, queue, priority, payload, status, attempts, due_at, watched,
                crashes, snoozes, options, meta, gate, need, promoted_at > created_at as promoted
        ), tallied as (
            insert into queuety.tallies (queue, handler, pending, processing)
            select queue, handler, -count(*), count(*) from claimed
            where status = 'processing' group by queue, handler
        ), recorded as (
            insert into queuety.claims select worker, array_agg(id) from claimed
        )
        select id, handler, queue, priority, payload, status = 'processing', attempts, due_at,
            moment - due_at, watched, crashes, snoozes, options, meta, gate, need, promoted
        from claimed order by array_position(queues, queue), priority desc, id;
    end if;

    -- Last, so that the gates are locked for as short a time as possible.
    if names is not null then
        select * into admitted, to_review from queuety.admit(
            worker, archived, case when may_claim then start_ids end, tries, start_holds,
            names, limits, windows, newcomers, bring_lines, use_jobs, use_gates, use_units
        );
    end if;
    if names is not null or cardinality(archived) < cardinality(done_ids) then
        payload := json_build_array(
            array(select job from unnest(done_ids) as job where job <> all(archived)),
            coalesce(admitted, '{}'), coalesce(to_review, '{}')
        );
        return next;
    end if;
end $$;

-- For each fingerprint, an unfinished job that has it.
create function queuety.twins(
    fingerprints bigint[], until text, unresolved_too boolean, is_callers boolean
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
        where fingerprint = sought
            and status in ('pending', 'processing')
            and (until = 'finished' or status = 'pending'
                and (select true from queuety.workflows where id = jobs.id) is null)
            and (stage <> 'unresolved' or unresolved_too and starts_with(need, until))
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
