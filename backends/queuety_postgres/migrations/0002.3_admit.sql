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
    gate_rows tid[];
begin
    started := array(
        select id from queuety.jobs
        where id = any(start_ids) and worker_id = worker and status = 'pending'
            and (expires_at is null or expires_at > (select now from queuety.clock))
        for no key update skip locked
    );
    -- While an old snapshot is open, a gate's index entries pile up, with the live one last. So they
    -- are read backwards, which takes a range where an equality would do, and then only by address.
    while cardinality(names) > coalesce(cardinality(gate_rows), 0) loop
        if exists (
            select from unnest(names) as wanted where (
                select true from queuety.gates where name between wanted and wanted
                order by name desc limit 1
            ) is null
        ) then
            insert into queuety.gates (name) select unnest(names)
            on conflict (name) do update set used = 0 where false;
        end if;
        gate_rows := array(
            select gate.ctid from unnest(names) as wanted, lateral (
                select ctid from queuety.gates where name between wanted and wanted
                order by name desc limit 1 for no key update
            ) as gate
        );
    end loop;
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
                from queuety.gates where ctid = gate_rows[i]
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
            update queuety.gates set
                used = used + change,
                capacity = case when starts then limits[i] else capacity end,
                has_line = has_line | (starts and bring_lines[i])::integer,
                frees_at = least(frees_at, case when change > 0 then moment + windows[i] end),
                review_at = least(review_at, case
                    when releases and has_line = 1 or starts and bring_lines[i] then moment + 1
                end)
            from changes
            where gates.ctid = gate_rows[i] and (change <> 0 or releases or bring_lines[i])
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
