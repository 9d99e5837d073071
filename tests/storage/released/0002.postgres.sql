

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA released_sample;

CREATE FUNCTION released_sample.add_job(handler text, queue text, priority integer, max_attempts integer, payload text, fingerprint bigint, meta text, delay double precision, channel text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
declare
    job_id bigint;
begin
    with tallied as (insert into "released_sample".tallies (queue, handler, pending) values (queue, handler, 1))
    insert into "released_sample".jobs (
        handler, queue, priority, max_attempts, payload, fingerprint, meta, stage, due_at, created_at
    )
    select handler, queue, priority, max_attempts, payload, fingerprint, meta,
        case when delay > 0 then 'scheduled' else 'ready' end, now + delay, now
    from (select (select now from "released_sample".clock) offset 0) as clock
    returning id into job_id;
    if channel is not null then
        perform "released_sample".wake(channel, case when delay > 0 then ',' else queue end);
    end if;
    return job_id;
end $$;

CREATE FUNCTION released_sample.admit(worker bigint, archived bigint[], start_ids bigint[], tries integer[], start_holds text[], names text[], limits bigint[], windows double precision[], newcomers boolean[], bring_lines boolean[], use_jobs bigint[], use_gates integer[], use_units bigint[], OUT started bigint[], OUT to_review text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment float8;
    present bigint[];
    gate_rows tid[];
begin
    started := array(
        select id from "released_sample".jobs
        where id = any(start_ids) and worker_id = worker and status = 'pending'
            and (expires_at is null or expires_at > (select now from "released_sample".clock))
        for no key update skip locked
    );
    -- While an old snapshot is open, a gate's index entries pile up, with the live one last. So they
    -- are read backwards, which takes a range where an equality would do, and then only by address.
    while cardinality(names) > coalesce(cardinality(gate_rows), 0) loop
        if exists (
            select from unnest(names) as wanted where (
                select true from "released_sample".gates where name between wanted and wanted
                order by name desc limit 1
            ) is null
        ) then
            insert into "released_sample".gates (name) select unnest(names)
            on conflict (name) do update set used = 0 where false;
        end if;
        gate_rows := array(
            select gate.ctid from unnest(names) as wanted, lateral (
                select ctid from "released_sample".gates where name between wanted and wanted
                order by name desc limit 1 for no key update
            ) as gate
        );
    end loop;
    select now into moment from "released_sample".clock;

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
                from "released_sample".gates where ctid = gate_rows[i]
            )
        ), refused as materialized (
            select array(
                select job from uses where units >= 0 and i = any(array(select i from closed))
            ) as jobs
        ), changes as (
            select i, sum(units)::bigint as change, min(units) < 0 as releases, max(units) >= 0 as starts
            from uses, refused where job <> all(jobs) group by i
        ), charged as (
            insert into "released_sample".charges (gate, units, expires_at)
            select names[i], change, moment + windows[i] from changes
            where change > 0 and windows[i] is not null
        ), changed as (
            update "released_sample".gates set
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
            update "released_sample".jobs set
                status = 'processing', attempts = attempts + 1, started_at = moment,
                gate = null, need = null, promoted_at = null,
                (max_attempts, holds) = (
                    select tries[i], start_holds[i] from array_position(start_ids, id) as i
                )
            where id = any(started)
            returning queue, handler
        )
        insert into "released_sample".tallies (queue, handler, pending, processing)
        select queue, handler, -count(*), count(*) from begun group by queue, handler;
    end if;
end $$;

CREATE FUNCTION released_sample.checkpoint(batch json) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '100ms'
    AS $$
declare
    given record;
    has_failed boolean;
    recorded bigint[] := '{}';
begin
    for given in select * from json_to_recordset(batch) as step (
        workflow_id bigint, worker_id bigint, token bigint, budget bigint,
        number integer, kind text, name text, status text, value text, note text, began_at float8
    ) order by workflow_id loop
        select attempts > 1 or crashes > 0 into has_failed from "released_sample".jobs
        where id = given.workflow_id and worker_id = given.worker_id and token = given.token
            and status = 'processing'
        for no key update;
        continue when not found;
        insert into "released_sample".steps (
            workflow_id, number, slot, kind, name, fingerprint, status, value, note, began_at
        ) values (
            given.workflow_id, given.number, 0, given.kind, given.name, 0, given.status,
            given.value, given.note, given.began_at
        ) on conflict do nothing;
        continue when not found;
        insert into "released_sample".workflows (id, budget, spent, steps, fan_out, rewinds)
        values (given.workflow_id, given.budget, 0, given.number + 1, 0, 0)
        on conflict (id) do update set budget = excluded.budget, steps = excluded.steps, fan_out = 0;
        if has_failed then
            update "released_sample".jobs set attempts = 1, crashes = 0 where id = given.workflow_id;
        end if;
        recorded := recorded || given.workflow_id;
    end loop;
    return recorded;
end $$;

CREATE FUNCTION released_sample.dispatch(handler text, payload anycompatible DEFAULT '{}'::text, queue text DEFAULT NULL::text, priority integer DEFAULT NULL::integer, delay double precision DEFAULT NULL::double precision, meta jsonb DEFAULT NULL::jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $_$
declare
    name_pattern constant text := '^(?=.*\S)[^\x01-\x1f\x7f-\x9f]{1,200}$';
    body text := coalesce(payload::text, '{}');
    problem text;
    labels text;
begin
    queue := coalesce(queue, 'default');
    problem := case
        when handler is null or handler !~ name_pattern
            then 'handler must be a name of 1 to 200 characters, with no control character'
        when queue !~ name_pattern or queue ~ '^\*$|,|^\s|\s$'
            then 'queue must be a name of 1 to 200 characters that is not *, has no comma or '
                'control character, and does not start or end in a space'
        when octet_length(body) > 16 * 1024 * 1024 then 'payload may have 16 MiB at most'
        when json_typeof(body::json) <> 'object' then 'payload must be a JSON object'
        when priority not between 0 and 3 then 'priority must be from 0 to 3'
        when delay not between 0 and 100 * 366 * 86400::float8
            then 'delay must be from 0 seconds to 100 years'
        when jsonb_typeof(meta) <> 'object' then 'meta must be a JSON object'
        when length(meta::text) > 65536 then 'meta may have 65,536 characters at most'
    end;
    if problem is null and meta is not null then
        select jsonb_object_agg(key, value #>> '{}')::text, min(
            'meta must have names as its keys, and strings of up to 4,096 characters or whole '
            'numbers as its values'
        ) filter (where key !~ name_pattern or not (
            jsonb_typeof(value) = 'string' and length(value #>> '{}') <= 4096 or value::text ~ '^-?\d+$'
        )) into labels, problem from jsonb_each(meta);
    end if;
    if problem is not null then
        raise invalid_parameter_value using message = 'cannot dispatch: ' || problem;
    end if;
    return "released_sample".add_job(
        handler, queue, coalesce(priority, 0), 3, body, 0, labels, coalesce(delay, 0),
        trim('"' from '"released_sample"')
    );
end $_$;

CREATE FUNCTION released_sample.exchange(done_ids bigint[], results text[], worker bigint, worker_epoch integer, claim_token bigint, wanted integer, queues text[], plain text[], budgeted text[], avoid text[], max_crashes integer, mark_queue text, mark_priority integer, mark_id bigint, marks jsonb, max_bytes bigint, sweeps boolean, start_ids bigint[], tries integer[], start_holds text[], names text[], limits bigint[], windows double precision[], newcomers boolean[], bring_lines boolean[], use_jobs bigint[], use_gates integer[], use_units bigint[]) RETURNS TABLE(id bigint, handler text, queue text, priority smallint, payload text, started boolean, attempts integer, due_at double precision, waited double precision, watched boolean, crashes integer, snoozes integer, options text, meta text, gate text, need text, promoted boolean, fair_key text, created_at double precision)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '100ms'
    AS $$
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
    select now, array(select queue from "released_sample".pauses),
        exists (select from "released_sample".workers where id = worker and epoch = worker_epoch),
        array(
            select name from unnest(queues) as name, lateral (
                select from "released_sample".jobs where stage = 'ready' and fair_key is not null and queue = name
                order by -priority desc, fair_key desc, id desc limit 1
            ) as job
        )
    into moment, paused, may_claim, fair_queues from "released_sample".clock;

    if cardinality(done_ids) > 0 then
        with done as (
            delete from "released_sample".jobs
            where id = any(done_ids) and worker_id = worker and status = 'processing'
                and not watched
            returning id, fingerprint, created_at, due_at, started_at, parent_id, max_attempts,
                attempts, crashes, priority, queue, handler, payload, options, meta
        ), kept as (
            insert into "released_sample".history (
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
            insert into "released_sample".tallies (queue, handler, processing, completed)
            select queue, handler, -count(*), count(*) from done group by queue, handler
        )
        select coalesce(array_agg(id), '{}') into archived from done;
    end if;

    if sweeps then
        delete from "released_sample".claims where ctid = any(array(
            select ctid from "released_sample".claims
            where (worker_id = worker or worker_id <> all(array(select id from "released_sample".workers)))
                and (
                    select true from "released_sample".jobs
                    where id = any(job_ids) and jobs.worker_id = claims.worker_id limit 1
                ) is null
            for update skip locked
        ));
    end if;

    if wanted > 0 and fair_queues <> '{}' then
        -- Claims take turns too, or two would serve the same keys.
        perform pg_advisory_xact_lock(hashtext('"released_sample".rounds'), lock)
        from (select hashtext(unnest(fair_queues)) as lock order by 1) as locks;
    end if;

    foreach source in array case when wanted > 0 and may_claim then queues else '{}' end loop
        continue when source = any(paused);
        if source = any(fair_queues) then
            select * into picked, turns from "released_sample".pick_in_turns(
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
                select ctid from "released_sample".jobs
                where stage = 'ready' and fair_key is null and queue = source and -priority < from_rank
                    and worker_id is null and crashes <= max_crashes and handler <> all(avoid)
                order by -priority, id limit wanted - cardinality(picked)
                for update skip locked
            );
        end if;
        picked := picked || array(
            select ctid from "released_sample".jobs
            where stage = 'ready' and fair_key is null and queue = source
                and (-priority, id) > (from_rank, from_id)
                and worker_id is null and crashes <= max_crashes and handler <> all(avoid)
            order by -priority, id limit wanted - cardinality(picked)
            for update skip locked
        );
        exit when cardinality(picked) = wanted;
    end loop;

    -- The length of a text is in its header, so this reads no payload.
    if (select sum(octet_length(payload)) from "released_sample".jobs where ctid = any(picked)) > max_bytes then
        picked := array(
            select row_id from (
                select ctid as row_id, sum(octet_length(payload)) over (
                    order by array_position(picked, ctid) rows unbounded preceding exclude current row
                ) as before
                from "released_sample".jobs where ctid = any(picked)
            ) as sized where coalesce(before, 0) < max_bytes
        );
    end if;

    if turns is not null then
        insert into "released_sample".rounds
        select distinct on (queue, priority) queue, priority, coalesce(fair_key, '') from "released_sample".jobs
        where ctid = any(picked) and queue = any(fair_queues)
        order by queue, priority, array_position(turns, id) desc
        on conflict (queue, priority) do update set last_key = excluded.last_key;
    end if;

    if cardinality(picked) > 0 then
        return query
        with claimed as (
            update "released_sample".jobs set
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
            insert into "released_sample".tallies (queue, handler, pending, processing)
            select queue, handler, -count(*), count(*) from claimed
            where status = 'processing' group by queue, handler
        ), recorded as (
            insert into "released_sample".claims select worker, array_agg(id) from claimed
        )
        select id, handler, queue, priority, payload, status = 'processing', attempts, due_at,
            moment - due_at, watched, crashes, snoozes, options, meta, gate, need, promoted,
            fair_key, created_at
        from claimed
        order by array_position(queues, queue), priority desc, array_position(turns, id), id;
    end if;

    -- Last, so that the gates are locked for as short a time as possible.
    if names is not null then
        select * into admitted, to_review from "released_sample".admit(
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

CREATE FUNCTION released_sample.pick_in_turns(source text, wanted integer, avoid text[], max_crashes integer, mark_priority integer, marks jsonb, INOUT picked tid[], INOUT turns bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    level integer;
    room integer;
    share integer;
    keys text[];
    from_ids bigint[];
begin
    foreach level in array array(
        select n from generate_series(-3, 0) as n
        where coalesce((
            select true from "released_sample".jobs
            where stage = 'ready' and fair_key is not null and queue = source and -priority = n
                and worker_id is null
            order by -priority desc, fair_key desc, id desc limit 1
        ), (
            select true from "released_sample".jobs
            where stage = 'ready' and fair_key is null and queue = source and -priority = n
                and worker_id is null
            order by -priority desc, id desc limit 1
        ))
    ) loop
        room := wanted - cardinality(picked);
        exit when room = 0;
        -- The round starts after the last key, and ends when a key comes again. '' stands for none.
        with recursive round (key, is_in_round) as (
            select coalesce(
                (select last_key from "released_sample".rounds where queue = source and priority = -level), ''
            ), false
            union
            select coalesce((
                select fair_key from "released_sample".jobs
                where stage = 'ready' and fair_key is not null and queue = source
                    and (-priority, fair_key) < (level + (key = '')::integer, key)
                    and -priority >= level
                    and worker_id is null and crashes <= max_crashes and handler <> all(avoid)
                order by -priority desc, fair_key desc, id desc limit 1
            ), ''), true from round
        )
        select array_agg(key),
            array_agg(coalesce(case when level = -mark_priority then marks -> key end::bigint, 0))
        into keys, from_ids from (select key from round where is_in_round limit room + 1) as next;

        while room > 0 and keys is not null loop
            share := greatest(room / cardinality(keys), 1);
            with taken as (
                select key, i, job.* from unnest(keys, from_ids) with ordinality as sought (key, from_id, i),
                lateral (
                    select *, row_number() over () as nth from (
                        select * from (
                            select ctid as row_id, id from "released_sample".jobs
                            where key = '' and stage = 'ready' and fair_key is null and queue = source
                                and -priority = level and id > from_id and worker_id is null
                                and crashes <= max_crashes and handler <> all(avoid)
                            order by -priority, id limit share for update skip locked
                        ) as unkeyed
                        union all
                        select * from (
                            select ctid, id from "released_sample".jobs
                            where stage = 'ready' and fair_key = key and queue = source
                                and -priority = level and id > from_id and worker_id is null
                                and crashes <= max_crashes and handler <> all(avoid)
                            order by -priority, fair_key, id limit share for update skip locked
                        ) as keyed
                    ) as found
                ) as job
                limit room
            )
            select picked || array_agg(row_id order by nth, i), turns || array_agg(id order by nth, i),
                array_agg(key) filter (where nth = share), array_agg(id) filter (where nth = share)
            into picked, turns, keys, from_ids from taken;
            room := wanted - cardinality(picked);
        end loop;
    end loop;
end $$;

CREATE FUNCTION released_sample.renew(worker bigint, duration double precision, news text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    perform set_config('lock_timeout', ceil(least(duration / 12, 1) * 1000)::text, true);
    lock table "released_sample".workers in row exclusive mode;
    perform set_config('lock_timeout', '0', true);
    update "released_sample".workers set seen_at = now, expires_at = now + duration, trouble = news
    from "released_sample".clock where id = worker;
    return found;
end $$;

CREATE FUNCTION released_sample.twins(fingerprints bigint[], until text, unresolved_too boolean, is_callers boolean, besides bigint[]) RETURNS TABLE(fingerprint bigint, id bigint)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
declare
    isolation text := current_setting('transaction_isolation');
    -- An old snapshot may show a job that has ended, and a pending one may start before the commit.
    only_own boolean := is_callers and (until = 'started' or isolation <> 'read committed');
begin
    -- Even a read could make the application's transaction fail to serialise.
    if is_callers and isolation = 'serializable' then return; end if;
    return query select twin.* from unnest(fingerprints) as sought, lateral (
        select fingerprint, id from "released_sample".jobs
        where fingerprint = sought and id <> all(besides)
            and status in ('pending', 'processing')
            and (until <> 'started' or status = 'pending'
                and (select true from "released_sample".workflows where id = jobs.id) is null)
            and (stage <> 'unresolved' or unresolved_too and starts_with(need, until))
            and (stage = 'unresolved' or not (is_callers and until = 'purged'))
            and (not only_own or xmin = pg_current_xact_id()::xid)
        limit 1
    ) as twin;
end $$;

CREATE FUNCTION released_sample.wake(channel text, topic text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if pg_try_advisory_xact_lock(
        hashtext(channel || ' ' || topic),
        (date_part('epoch', clock_timestamp()) * 20)::bigint::bit(4)::integer
    ) then
        perform pg_notify(channel, '? ' || topic);
    end if;
    return true;
end $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE released_sample.alarms (
    kind text NOT NULL,
    subject text NOT NULL COLLATE pg_catalog."C",
    due_at double precision NOT NULL,
    from_id bigint DEFAULT 0 NOT NULL
);

CREATE TABLE released_sample.aliases (
    id bigint NOT NULL,
    job_id bigint NOT NULL
);

CREATE TABLE released_sample.charges (
    gate text NOT NULL COLLATE pg_catalog."C",
    units bigint NOT NULL,
    expires_at double precision NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');

ALTER TABLE ONLY released_sample.charges REPLICA IDENTITY FULL;

CREATE TABLE released_sample.claims (
    worker_id bigint NOT NULL,
    job_ids bigint[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');

ALTER TABLE ONLY released_sample.claims REPLICA IDENTITY FULL;

CREATE TABLE released_sample.clock_shift (
    seconds double precision NOT NULL
);

ALTER TABLE ONLY released_sample.clock_shift REPLICA IDENTITY FULL;

CREATE VIEW released_sample.clock AS
 SELECT (date_part('epoch'::text, clock_timestamp()) + clock_shift.seconds) AS now
   FROM released_sample.clock_shift;

CREATE TABLE released_sample.deaths (
    worker_id bigint NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    seen_at double precision NOT NULL,
    jobs integer NOT NULL,
    schedules text NOT NULL
);

CREATE TABLE released_sample.failures (
    job_id bigint NOT NULL,
    slot integer NOT NULL,
    attempt integer NOT NULL,
    at double precision NOT NULL,
    type text NOT NULL,
    message text NOT NULL,
    traceback text NOT NULL
);

CREATE TABLE released_sample.fan_outs (
    job_id bigint NOT NULL,
    done double precision NOT NULL,
    total double precision,
    message text
);

CREATE TABLE released_sample.figures (
    minute bigint NOT NULL,
    queue text NOT NULL,
    handler text NOT NULL,
    data text NOT NULL
);

CREATE TABLE released_sample.gates (
    name text NOT NULL COLLATE pg_catalog."C",
    used bigint DEFAULT 0 NOT NULL,
    capacity bigint DEFAULT 0 NOT NULL,
    parked bigint DEFAULT 0 NOT NULL,
    has_line integer DEFAULT 0 NOT NULL,
    has_lapsed integer DEFAULT 0 NOT NULL,
    frees_at double precision,
    review_at double precision,
    kept_for bigint,
    kept_need text,
    override bigint,
    last_keys text
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');

CREATE TABLE released_sample.history (
    id bigint NOT NULL,
    fingerprint bigint NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision NOT NULL,
    started_at double precision,
    finished_at double precision NOT NULL,
    parent_id bigint,
    max_attempts integer NOT NULL,
    attempts integer NOT NULL,
    crashes integer NOT NULL,
    priority smallint NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL COLLATE pg_catalog."C",
    payload text NOT NULL,
    options text,
    meta text,
    result text,
    note text,
    fair_key text COLLATE pg_catalog."C",
    order_key text COLLATE pg_catalog."C"
);
ALTER TABLE ONLY released_sample.history ALTER COLUMN payload SET COMPRESSION lz4;

CREATE TABLE released_sample.jobs (
    id bigint NOT NULL,
    fingerprint bigint NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision NOT NULL,
    started_at double precision,
    promoted_at double precision,
    worker_id bigint,
    token bigint,
    parent_id bigint,
    max_attempts integer NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    snoozes integer DEFAULT 0 NOT NULL,
    blockers integer DEFAULT 0 NOT NULL,
    priority smallint NOT NULL,
    gated boolean DEFAULT false NOT NULL,
    watched boolean DEFAULT false NOT NULL,
    status text DEFAULT 'pending'::text NOT NULL,
    stage text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL COLLATE pg_catalog."C",
    gate text COLLATE pg_catalog."C",
    need text,
    payload text NOT NULL,
    options text,
    meta text,
    holds text,
    fair_key text COLLATE pg_catalog."C",
    order_key text COLLATE pg_catalog."C",
    expires_at double precision
)
WITH (fillfactor='45', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on');
ALTER TABLE ONLY released_sample.jobs ALTER COLUMN payload SET COMPRESSION lz4;

ALTER TABLE released_sample.jobs ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME released_sample.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE released_sample.keys (
    fingerprint bigint NOT NULL,
    job_id bigint NOT NULL,
    first_at double precision NOT NULL,
    last_at double precision NOT NULL,
    items integer NOT NULL,
    size integer NOT NULL
)
WITH (fillfactor='80');

CREATE TABLE released_sample.line_tallies (
    gate text NOT NULL COLLATE pg_catalog."C",
    jobs bigint NOT NULL,
    capacity bigint NOT NULL
);

ALTER TABLE ONLY released_sample.line_tallies REPLICA IDENTITY FULL;

CREATE TABLE released_sample.links (
    job_id bigint NOT NULL,
    needs_id bigint NOT NULL,
    broken integer NOT NULL
);

CREATE TABLE released_sample.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL,
    oldest_supported integer
);

CREATE TABLE released_sample.notices (
    id bigint NOT NULL,
    kind text NOT NULL,
    job_id bigint NOT NULL,
    handler text NOT NULL,
    worker_id bigint NOT NULL,
    tries integer NOT NULL
);

CREATE TABLE released_sample.order_keys (
    name text NOT NULL COLLATE pg_catalog."C",
    job_id bigint
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');

CREATE TABLE released_sample.outputs (
    stream_id bigint NOT NULL,
    last_number bigint NOT NULL,
    job_id bigint NOT NULL,
    attempt integer NOT NULL,
    items text NOT NULL,
    step integer NOT NULL
);

CREATE TABLE released_sample.parts (
    job_id bigint NOT NULL,
    number integer NOT NULL,
    items text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');

CREATE TABLE released_sample.pauses (
    queue text NOT NULL
);

CREATE TABLE released_sample.progress (
    job_id bigint NOT NULL,
    done double precision NOT NULL,
    total double precision,
    message text
);

CREATE TABLE released_sample.releases (
    gate text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL
);

CREATE TABLE released_sample.rounds (
    queue text NOT NULL COLLATE pg_catalog."C",
    priority smallint NOT NULL,
    last_key text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='20');

CREATE TABLE released_sample.saved_schedules (
    name text NOT NULL COLLATE pg_catalog."C",
    spec text NOT NULL,
    job text NOT NULL,
    due_at double precision NOT NULL,
    ticked_at double precision NOT NULL,
    last_tick double precision,
    last_job_id bigint
);

CREATE TABLE released_sample.schedules (
    name text NOT NULL,
    spec text NOT NULL,
    ticked_until double precision NOT NULL,
    last_tick double precision,
    last_job_id bigint,
    declared_at double precision DEFAULT 0 NOT NULL,
    removed integer DEFAULT 0 NOT NULL
);

CREATE TABLE released_sample.signals (
    workflow_id bigint NOT NULL,
    number integer NOT NULL,
    name text NOT NULL,
    payload text NOT NULL
);

CREATE TABLE released_sample.spends (
    job_id bigint NOT NULL,
    key text NOT NULL,
    claimed_at double precision NOT NULL,
    units bigint NOT NULL,
    increases text NOT NULL
);

CREATE TABLE released_sample.steps (
    workflow_id bigint NOT NULL,
    number integer NOT NULL,
    slot integer NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    fingerprint bigint NOT NULL,
    job_id bigint,
    until double precision,
    status text,
    value text,
    note text,
    entry text,
    tolerant integer DEFAULT 0 NOT NULL,
    began_at double precision
)
WITH (fillfactor='60');

CREATE TABLE released_sample.streams (
    name text NOT NULL COLLATE pg_catalog."C",
    last_number bigint DEFAULT 0 NOT NULL,
    size bigint DEFAULT 0 NOT NULL,
    writer bigint DEFAULT 0 NOT NULL,
    batch bigint DEFAULT 0 NOT NULL,
    step integer DEFAULT 0 NOT NULL,
    attempt integer DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');

CREATE TABLE released_sample.superseded_steps (
    workflow_id bigint NOT NULL,
    rewind integer NOT NULL,
    number integer NOT NULL,
    slot integer NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    job_id bigint,
    until double precision,
    status text,
    note text,
    entry text
);

CREATE TABLE released_sample.tallies (
    queue text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL COLLATE pg_catalog."C",
    pending bigint DEFAULT 0 NOT NULL,
    processing bigint DEFAULT 0 NOT NULL,
    completed bigint DEFAULT 0 NOT NULL,
    buried bigint DEFAULT 0 NOT NULL,
    cancelled bigint DEFAULT 0 NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');

ALTER TABLE ONLY released_sample.tallies REPLICA IDENTITY FULL;

CREATE TABLE released_sample.workers (
    id bigint NOT NULL,
    epoch integer NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    started_at double precision NOT NULL,
    seen_at double precision NOT NULL,
    expires_at double precision NOT NULL,
    manifest text NOT NULL,
    schema_version integer DEFAULT 1 NOT NULL,
    trouble text
);

CREATE TABLE released_sample.workflows (
    id bigint NOT NULL,
    budget bigint,
    spent bigint NOT NULL,
    steps integer NOT NULL,
    fan_out integer NOT NULL,
    failed_step integer,
    rewinds integer NOT NULL,
    cancel_at integer,
    asked_in double precision
);

INSERT INTO released_sample.claims VALUES (4134565372746140, '{1,2,3}');
INSERT INTO released_sample.claims VALUES (4134565372746140, '{4}');
INSERT INTO released_sample.claims VALUES (4134565372746140, '{3}');
INSERT INTO released_sample.claims VALUES (1, '{6}');

INSERT INTO released_sample.clock_shift VALUES (419229.60488796234);

INSERT INTO released_sample.failures VALUES (2, 1, 1, 1800000000.1978939, 'Bury', 'negative', 'Traceback (most recent call last):
  File "queuety_async/worker/runner.py", line 92, in _run
    value = await definition.handle(attempt)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "tests/storage/released/sample.py", line 41, in echo
    raise Bury("negative")
queuety_async.definitions.control.Bury: negative
');

INSERT INTO released_sample.figures VALUES (0, 'default', 'sample.approval', '{"outcomes":{"deferred":2},"run":{"seconds":0.05370137699901534,"buckets":{"-17":1,"-32":1}},"wait":{"seconds":0.12607026100158691,"buckets":{"-13":1,"-21":1}}}');
INSERT INTO released_sample.figures VALUES (0, 'default', 'sample.echo', '{"outcomes":{"completed":2,"buried":1},"run":{"seconds":0.08705153599839832,"buckets":{"-18":2,"-33":1}},"wait":{"seconds":0.2144792079925537,"buckets":{"-13":2,"-26":1}}}');
INSERT INTO released_sample.figures VALUES (30000000, 'default', 'sample.approval', '{"outcomes":{"deferred":2},"run":{"seconds":0.05370137699901534,"buckets":{"-17":1,"-32":1}},"wait":{"seconds":0.12607026100158691,"buckets":{"-13":1,"-21":1}}}');
INSERT INTO released_sample.figures VALUES (30000000, 'default', 'sample.echo', '{"outcomes":{"completed":2,"buried":1},"run":{"seconds":0.08705153599839832,"buckets":{"-18":2,"-33":1}},"wait":{"seconds":0.2144792079925537,"buckets":{"-13":2,"-26":1}}}');

INSERT INTO released_sample.history VALUES (1, 5555141556687348574, 1800000000.0400178, 1800000000.0400178, 1800000000.142493, 1800000000.193376, NULL, 3, 1, 0, 0, 'completed', 'default', 'sample.echo', '{"n":1}', NULL, '{"tenant":"a"}', '1', NULL, NULL, NULL);
INSERT INTO released_sample.history VALUES (2, -94136723445498609, 1800000000.0400178, 1800000000.0400178, 1800000000.142493, 1800000000.2050369, NULL, 3, 1, 0, 0, 'buried', 'default', 'sample.echo', '{"n":-1}', NULL, NULL, NULL, 'Bury: negative', NULL, NULL);
INSERT INTO released_sample.history VALUES (4, 8967786568999575745, 1800000000.225048, 1800000000.225048, 1800000000.234577, 1800000000.261124, 3, 3, 1, 0, 0, 'completed', 'default', 'sample.echo', '{"n":2}', '{"budgets":[3],"step":true,"estimate":1}', NULL, '2', NULL, NULL, NULL);
INSERT INTO released_sample.history VALUES (5, 5684551686621856732, 1800000000.2985299, 1800000000.2985299, NULL, 1800000000.30386, NULL, 3, 0, 0, 0, 'cancelled', 'default', 'sample.echo', '{"n":3}', NULL, NULL, NULL, NULL, NULL, NULL);

INSERT INTO released_sample.jobs VALUES (3, 8121509651114817868, 1800000000.0400178, 1800000000.240696, 1800000000.264291, NULL, NULL, NULL, NULL, 3, 0, 0, 0, 0, 0, false, false, 'pending', 'waiting', 'default', 'sample.approval', NULL, NULL, '{}', '{"workflow":true}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (6, -2958609536954474357, 1800000000.30593, 1800000000.30593, 1800000000.309654, NULL, 1, 1, NULL, 3, 1, 0, 0, 0, 0, false, false, 'processing', 'ready', 'default', 'sample.echo', NULL, NULL, '{"n":4}', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (7, -91467375804684371, 1800000000.314569, 1800000000.314569, NULL, NULL, NULL, NULL, NULL, 3, 0, 0, 0, 0, 0, false, false, 'pending', 'ready', 'paused', 'sample.echo', NULL, NULL, '{"n":5}', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (8, 6080509980339411058, 1800000000.316527, 1800000600.316527, NULL, NULL, NULL, NULL, NULL, 3, 0, 0, 0, 0, 0, false, false, 'pending', 'scheduled', 'default', 'sample.echo', NULL, NULL, '{"n":6}', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (9, 658340353960246747, 1800000000.325204, 1800000000.325204, NULL, NULL, NULL, NULL, NULL, 3, 0, 0, 0, 0, 0, false, false, 'pending', 'ready', 'default', 'sample.echo', NULL, NULL, '{"n":7}', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (10, 2378001732894216041, 1800000000.334837, 1800000000.334837, NULL, NULL, NULL, NULL, NULL, 3, 0, 0, 0, 0, 0, false, true, 'pending', 'ready', 'default', 'sample.echo', NULL, NULL, '{"n":8}', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (11, -4380713898499808372, 1800000000.334837, 1800000000.334837, NULL, NULL, NULL, NULL, NULL, 3, 0, 0, 0, 1, 0, false, false, 'pending', 'waiting', 'default', 'sample.echo', NULL, NULL, '{"n":9}', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (12, -8140146980310583031, 1800000000.3399749, 1800000000.3399749, NULL, 1800000000.3399749, NULL, NULL, NULL, 3, 0, 0, 0, 0, 0, true, false, 'pending', 'ready', 'default', 'sample.echo', 'group:one', '1/1', '{"n":10}', '{"concurrency_group":"one","concurrency_limit":1}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (13, 1269149733558839995, 1800000000.3399749, 1800000000.3399749, NULL, 1800000000.3399749, NULL, NULL, NULL, 3, 0, 0, 0, 0, 0, true, false, 'pending', 'parked', 'default', 'sample.echo', 'group:one', '1/1', '{"n":11}', '{"concurrency_group":"one","concurrency_limit":1}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO released_sample.jobs VALUES (14, -1361701786538903787, 1800000000.3399749, 1800000000.3399749, NULL, 1800000000.3399749, NULL, NULL, NULL, 3, 0, 0, 0, 0, 0, true, false, 'pending', 'parked', 'default', 'sample.echo', 'group:one', '1/1', '{"n":12}', '{"concurrency_group":"one","concurrency_limit":1}', NULL, NULL, NULL, NULL, NULL);

INSERT INTO released_sample.line_tallies VALUES ('group:one', 2, 1);

INSERT INTO released_sample.links VALUES (11, 10, 0);

INSERT INTO released_sample.migrations VALUES (1, '2027-01-10 11:32:50.188551+00', NULL);
INSERT INTO released_sample.migrations VALUES (2, '2027-01-10 11:32:50.188551+00', 2);

INSERT INTO released_sample.pauses VALUES ('paused');

INSERT INTO released_sample.progress VALUES (1, 1, 1, NULL);
INSERT INTO released_sample.progress VALUES (2, 1, 1, NULL);
INSERT INTO released_sample.progress VALUES (4, 1, 1, NULL);

INSERT INTO released_sample.steps VALUES (3, 0, 0, 'run', 'sample.echo', 8967786568999575745, 4, NULL, 'completed', '2', NULL, NULL, 0, 1800000000.2022378);
INSERT INTO released_sample.steps VALUES (3, 1, 0, 'signal', 'approve', 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, 1800000000.269729);

INSERT INTO released_sample.tallies VALUES ('default', 'sample.approval', 0, 1, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 0, 0, 1, 1, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 1, 0, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.approval', 1, -1, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', -1, 1, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 0, -1, 1, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.approval', -1, 1, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.approval', 1, -1, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 1, 0, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', -1, 0, 0, 0, 1);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 1, 0, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', -1, 1, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('paused', 'sample.echo', 1, 0, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 1, 0, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 1, 0, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 2, 0, 0, 0, 0);
INSERT INTO released_sample.tallies VALUES ('default', 'sample.echo', 3, 0, 0, 0, 0);

INSERT INTO released_sample.workers VALUES (1, 0, 'gone', 1, 0, 0, 1800000030, '{}', 2, NULL);

INSERT INTO released_sample.workflows VALUES (3, 5, 1, 2, 0, NULL, 0, NULL, 1800000000.264291);

SELECT pg_catalog.setval('released_sample.jobs_id_seq', 14, true);

ALTER TABLE ONLY released_sample.alarms
    ADD CONSTRAINT alarms_pkey PRIMARY KEY (kind, subject);

ALTER TABLE ONLY released_sample.aliases
    ADD CONSTRAINT aliases_pkey PRIMARY KEY (id);

ALTER TABLE ONLY released_sample.deaths
    ADD CONSTRAINT deaths_pkey PRIMARY KEY (worker_id);

ALTER TABLE ONLY released_sample.failures
    ADD CONSTRAINT failures_pkey PRIMARY KEY (job_id, slot);

ALTER TABLE ONLY released_sample.fan_outs
    ADD CONSTRAINT fan_outs_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY released_sample.figures
    ADD CONSTRAINT figures_pkey PRIMARY KEY (minute, queue, handler);

ALTER TABLE ONLY released_sample.gates
    ADD CONSTRAINT gates_pkey PRIMARY KEY (name);

ALTER TABLE ONLY released_sample.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);

ALTER TABLE ONLY released_sample.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);

ALTER TABLE ONLY released_sample.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (fingerprint);

ALTER TABLE ONLY released_sample.links
    ADD CONSTRAINT links_pkey PRIMARY KEY (job_id, needs_id);

ALTER TABLE ONLY released_sample.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY released_sample.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (id);

ALTER TABLE ONLY released_sample.order_keys
    ADD CONSTRAINT order_keys_pkey PRIMARY KEY (name);

ALTER TABLE ONLY released_sample.outputs
    ADD CONSTRAINT outputs_pkey PRIMARY KEY (stream_id, last_number);

ALTER TABLE ONLY released_sample.parts
    ADD CONSTRAINT parts_pkey PRIMARY KEY (job_id, number);

ALTER TABLE ONLY released_sample.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (queue);

ALTER TABLE ONLY released_sample.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY released_sample.releases
    ADD CONSTRAINT releases_pkey PRIMARY KEY (gate);

ALTER TABLE ONLY released_sample.rounds
    ADD CONSTRAINT rounds_pkey PRIMARY KEY (queue, priority);

ALTER TABLE ONLY released_sample.saved_schedules
    ADD CONSTRAINT saved_schedules_pkey PRIMARY KEY (name);

ALTER TABLE ONLY released_sample.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);

ALTER TABLE ONLY released_sample.signals
    ADD CONSTRAINT signals_pkey PRIMARY KEY (workflow_id, number);

ALTER TABLE ONLY released_sample.spends
    ADD CONSTRAINT spends_pkey PRIMARY KEY (job_id, key);

ALTER TABLE ONLY released_sample.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (workflow_id, number, slot);

ALTER TABLE ONLY released_sample.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (name);

ALTER TABLE ONLY released_sample.superseded_steps
    ADD CONSTRAINT superseded_steps_pkey PRIMARY KEY (workflow_id, rewind, number, slot);

ALTER TABLE released_sample.workers
    ADD CONSTRAINT upgrade_queuety_async_to_run_a_worker CHECK ((schema_version >= 2)) NOT VALID;

ALTER TABLE ONLY released_sample.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);

ALTER TABLE ONLY released_sample.workflows
    ADD CONSTRAINT workflows_pkey PRIMARY KEY (id);

CREATE INDEX alarms_due ON released_sample.alarms USING btree (due_at);

CREATE INDEX aliases_by_job ON released_sample.aliases USING btree (job_id);

CREATE INDEX charges_by_gate ON released_sample.charges USING btree (gate, expires_at);

CREATE INDEX claims_by_worker ON released_sample.claims USING btree (worker_id);

CREATE INDEX gates_freeing ON released_sample.gates USING btree (frees_at) WHERE (frees_at IS NOT NULL);

CREATE INDEX gates_to_review ON released_sample.gates USING btree (review_at) WHERE (review_at IS NOT NULL);

CREATE INDEX history_children ON released_sample.history USING btree (parent_id, id) WHERE (parent_id IS NOT NULL);

CREATE INDEX history_labelled ON released_sample.history USING btree (id) WHERE (meta IS NOT NULL);

CREATE INDEX history_unhappy ON released_sample.history USING btree (status, id) WHERE (status <> 'completed'::text);

CREATE INDEX jobs_children ON released_sample.jobs USING btree (parent_id, id) WHERE (parent_id IS NOT NULL);

CREATE INDEX jobs_expiring ON released_sample.jobs USING btree (expires_at) WHERE (expires_at IS NOT NULL);

CREATE INDEX jobs_fair ON released_sample.jobs USING btree (queue, ((- priority)), fair_key, id) WHERE ((stage = 'ready'::text) AND (fair_key IS NOT NULL));

CREATE INDEX jobs_in_line ON released_sample.jobs USING btree (gate, queue, ((- priority)), COALESCE(fair_key, ''::text) DESC, id) WHERE (gate IS NOT NULL);

CREATE INDEX jobs_labelled ON released_sample.jobs USING btree (id) WHERE (meta IS NOT NULL);

CREATE INDEX jobs_ordered ON released_sample.jobs USING btree (order_key, id) WHERE ((order_key IS NOT NULL) AND (stage = ANY (ARRAY['ordered'::text, 'unresolved'::text])));

CREATE INDEX jobs_promoted ON released_sample.jobs USING btree (gate, queue, promoted_at) WHERE ((fair_key IS NOT NULL) AND (stage = 'ready'::text) AND (promoted_at > due_at));

CREATE INDEX jobs_ready ON released_sample.jobs USING btree (queue, ((- priority)), id) WHERE ((stage = 'ready'::text) AND (fair_key IS NULL));

CREATE INDEX jobs_scheduled ON released_sample.jobs USING btree (due_at) WHERE (stage = 'scheduled'::text);

CREATE INDEX jobs_twins ON released_sample.jobs USING btree (fingerprint);

CREATE INDEX keys_by_job ON released_sample.keys USING btree (job_id);

CREATE INDEX links_needed ON released_sample.links USING btree (needs_id, broken);

CREATE INDEX notices_by_job ON released_sample.notices USING btree (job_id);

CREATE INDEX notices_by_worker ON released_sample.notices USING btree (worker_id, handler);

CREATE INDEX saved_schedules_due ON released_sample.saved_schedules USING btree (due_at);

CREATE INDEX saved_schedules_ticked ON released_sample.saved_schedules USING btree (ticked_at);

CREATE INDEX steps_by_job ON released_sample.steps USING btree (job_id) WHERE (job_id IS NOT NULL);

CREATE INDEX superseded_steps_by_job ON released_sample.superseded_steps USING btree (job_id) WHERE (job_id IS NOT NULL);

