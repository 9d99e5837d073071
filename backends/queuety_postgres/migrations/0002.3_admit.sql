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
            and (expires_at is null or expires_at > (select now from queuety.clock))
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
                select used + sum(units)::bigint + (max(units) = 0)::integer
                        > least(limits[i], override)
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
