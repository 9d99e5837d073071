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

insert into queuety.migrations (version) values (2);
