alter table queuety.workflows add column cancel_at integer, add column asked_in float8;
update queuety.workflows set asked_in = coalesce(
    (select started_at from queuety.jobs as job where job.id = workflows.id),
    (select started_at from queuety.history as job where job.id = workflows.id)
);
alter table queuety.steps add column entry text, add column tolerant integer not null default 0,
    add column began_at float8;
alter table queuety.alarms add column from_id bigint not null default 0;

-- Progress through a fan-out is kept apart from what the workflow itself reports.
create table queuety.fan_outs (like queuety.progress including all);
with moved as (
    delete from queuety.progress
    where message is null and job_id in (select workflow_id from queuety.steps where kind = 'run_all')
    returning *
) insert into queuety.fan_outs select * from moved;

create table queuety.streams (
    name text collate "C" primary key,
    last_number bigint not null default 0,
    size bigint not null default 0,
    writer bigint not null default 0,
    batch bigint not null default 0,
    step integer not null default 0,
    attempt integer not null default 0
) with (fillfactor = 50);

create table queuety.outputs (
    stream_id bigint,
    last_number bigint,
    job_id bigint not null,
    attempt integer not null,
    items text not null,
    step integer not null,
    primary key (stream_id, last_number)
);

-- Record steps that workers have taken themselves. Return the workflows whose steps were recorded.
create function queuety.checkpoint(batch json) returns bigint[]
language plpgsql
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
set plan_cache_mode = force_generic_plan
set lock_timeout = '100ms'
as $$
declare
    given record;
    has_failed boolean;
    recorded bigint[] := '{}';
begin
    for given in select * from json_to_recordset(batch) as step (
        workflow_id bigint, worker_id bigint, token bigint, budget bigint,
        number integer, kind text, name text, status text, value text, note text, began_at float8
    ) order by workflow_id loop
        select attempts > 1 or crashes > 0 into has_failed from queuety.jobs
        where id = given.workflow_id and worker_id = given.worker_id and token = given.token
            and status = 'processing'
        for no key update;
        continue when not found;
        insert into queuety.steps (
            workflow_id, number, slot, kind, name, fingerprint, status, value, note, began_at
        ) values (
            given.workflow_id, given.number, 0, given.kind, given.name, 0, given.status,
            given.value, given.note, given.began_at
        ) on conflict do nothing;
        continue when not found;
        insert into queuety.workflows (id, budget, spent, steps, fan_out, rewinds)
        values (given.workflow_id, given.budget, 0, given.number + 1, 0, 0)
        on conflict (id) do update set budget = excluded.budget, steps = excluded.steps, fan_out = 0;
        if has_failed then
            update queuety.jobs set attempts = 1, crashes = 0 where id = given.workflow_id;
        end if;
        recorded := recorded || given.workflow_id;
    end loop;
    return recorded;
end $$;
