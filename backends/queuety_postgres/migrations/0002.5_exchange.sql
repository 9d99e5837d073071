-- Archive completed jobs, claim more, and admit reserved ones. A last row with no id holds, as its
-- payload, the refused completions, the started jobs and the gates to review.
create function queuety.exchange(
    done_ids bigint[], results text[],
    worker bigint, worker_epoch integer, claim_token bigint, wanted integer,
    queues text[], plain text[], budgeted text[], avoid text[], max_crashes integer,
    mark_queue text, mark_priority integer, mark_id bigint, marks jsonb,
    max_bytes bigint, sweeps boolean,
    start_ids bigint[], tries integer[], start_holds text[],
    names text[], limits bigint[], windows float8[], newcomers boolean[], bring_lines boolean[],
    use_jobs bigint[], use_gates integer[], use_units bigint[]
) returns table (
    id bigint, handler text, queue text, priority smallint, payload text, started boolean,
    attempts integer, due_at float8, waited float8, watched boolean, crashes integer,
    snoozes integer, options text, meta text, gate text, need text, promoted boolean,
    fair_key text, created_at float8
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
    fair_queues text[];
    turns bigint[];
    source text;
    from_rank integer;
    from_id bigint;
begin
    -- Whoever takes this worker's jobs away takes this lock first, so no claim slips past.
    perform pg_advisory_xact_lock_shared(worker);
    select now, array(select queue from queuety.pauses),
        exists (select from queuety.workers where id = worker and epoch = worker_epoch),
        array(
            select name from unnest(queues) as name, lateral (
                select from queuety.jobs where stage = 'ready' and fair_key is not null and queue = name
                order by -priority desc, fair_key desc, id desc limit 1
            ) as job
        )
    into moment, paused, may_claim, fair_queues from queuety.clock;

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

    if wanted > 0 and fair_queues <> '{}' then
        -- Claims take turns too, or two would serve the same keys.
        perform pg_advisory_xact_lock(hashtext('queuety.rounds'), lock)
        from (select hashtext(unnest(fair_queues)) as lock order by 1) as locks;
    end if;

    foreach source in array case when wanted > 0 and may_claim then queues else '{}' end loop
        continue when source = any(paused);
        if source = any(fair_queues) then
            select * into picked, turns from queuety.pick_in_turns(
                source, wanted, avoid, max_crashes,
                case when source = mark_queue then mark_priority end,
                coalesce(marks, jsonb_build_object('', coalesce(mark_id, 0))), picked, turns
            );
            exit when cardinality(picked) = wanted;
            continue;
        end if;
        from_rank := -32768;
        from_id := 0;
        if source = mark_queue then
            -- Step over the running and dead rows before the bookmark, but over no higher priority.
            from_rank := -mark_priority;
            from_id := mark_id;
            picked := picked || array(
                select ctid from queuety.jobs
                where stage = 'ready' and fair_key is null and queue = source and -priority < from_rank
                    and worker_id is null and crashes <= max_crashes and handler <> all(avoid)
                order by -priority, id limit wanted - cardinality(picked)
                for update skip locked
            );
        end if;
        picked := picked || array(
            select ctid from queuety.jobs
            where stage = 'ready' and fair_key is null and queue = source
                and (-priority, id) > (from_rank, from_id)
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

    if turns is not null then
        insert into queuety.rounds
        select distinct on (queue, priority) queue, priority, coalesce(fair_key, '') from queuety.jobs
        where ctid = any(picked) and queue = any(fair_queues)
        order by queue, priority, array_position(turns, id) desc
        on conflict (queue, priority) do update set last_key = excluded.last_key;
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
                            and (expires_at is null or expires_at > moment) as starts
                    ) as verdict
                )
            where ctid = any(picked)
            returning id, handler, queue, priority, payload, status, attempts, due_at, watched,
                crashes, snoozes, options, meta, gate, need, promoted_at > created_at as promoted,
                fair_key, created_at
        ), tallied as (
            insert into queuety.tallies (queue, handler, pending, processing)
            select queue, handler, -count(*), count(*) from claimed
            where status = 'processing' group by queue, handler
        ), recorded as (
            insert into queuety.claims select worker, array_agg(id) from claimed
        )
        select id, handler, queue, priority, payload, status = 'processing', attempts, due_at,
            moment - due_at, watched, crashes, snoozes, options, meta, gate, need, promoted,
            fair_key, created_at
        from claimed
        order by array_position(queues, queue), priority desc, array_position(turns, id), id;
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
