-- Wake workers from an application's transaction. Commits that notify take turns, so of those that
-- dispatch to one queue at about the same time, only one does. Workers then look a few more times.
create function queuety.wake(channel text, topic text) returns boolean
language plpgsql
as $$
begin
    if pg_try_advisory_xact_lock(
        hashtext(channel || ' ' || topic),
        (date_part('epoch', clock_timestamp()) * 20)::bigint::bit(4)::integer
    ) then
        perform pg_notify(channel, '? ' || topic);
    end if;
    return true;
end $$;

-- Store one plain job. A function keeps its plans, even for a driver that prepares no statement.
create function queuety.add_job(
    handler text, queue text, priority integer, max_attempts integer, payload text,
    fingerprint bigint, meta text, delay float8, channel text
) returns bigint
language plpgsql
as $$
declare
    job_id bigint;
begin
    with tallied as (insert into queuety.tallies (queue, handler, pending) values (queue, handler, 1))
    insert into queuety.jobs (
        handler, queue, priority, max_attempts, payload, fingerprint, meta, stage, due_at, created_at
    )
    select handler, queue, priority, max_attempts, payload, fingerprint, meta,
        case when delay > 0 then 'scheduled' else 'ready' end, now + delay, now
    from (select (select now from queuety.clock) offset 0) as clock
    returning id into job_id;
    if channel is not null then
        perform queuety.wake(channel, case when delay > 0 then ',' else queue end);
    end if;
    return job_id;
end $$;

-- The documented way to dispatch from SQL. The payload may be json, jsonb or text.
create function queuety.dispatch(
    handler text,
    payload anycompatible default '{}'::text,
    queue text default null,
    priority integer default null,
    delay float8 default null,
    meta jsonb default null
) returns bigint
language plpgsql
as $$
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
    return queuety.add_job(
        handler, queue, coalesce(priority, 0), 3, body, 0, labels, coalesce(delay, 0),
        trim('"' from '"queuety"')
    );
end $$;
