-- Add jobs of a queue that has fair keys to `picked`, one from each key in turn. `turns` gets their
-- ids. Keys are found from the greatest down: a key's newest job is live, and its oldest are dead.
create function queuety.pick_in_turns(
    source text, wanted integer, avoid text[], max_crashes integer, mark_priority integer,
    marks jsonb, inout picked tid[], inout turns bigint[]
)
language plpgsql
as $$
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
            select true from queuety.jobs
            where stage = 'ready' and fair_key is not null and queue = source and -priority = n
                and worker_id is null
            order by -priority desc, fair_key desc, id desc limit 1
        ), (
            select true from queuety.jobs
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
                (select last_key from queuety.rounds where queue = source and priority = -level), ''
            ), false
            union
            select coalesce((
                select fair_key from queuety.jobs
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
                            select ctid as row_id, id from queuety.jobs
                            where key = '' and stage = 'ready' and fair_key is null and queue = source
                                and -priority = level and id > from_id and worker_id is null
                                and crashes <= max_crashes and handler <> all(avoid)
                            order by -priority, id limit share for update skip locked
                        ) as unkeyed
                        union all
                        select * from (
                            select ctid, id from queuety.jobs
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
