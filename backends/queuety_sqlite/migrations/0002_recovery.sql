alter table queuety_schedules add column declared_at real not null default 0;
alter table queuety_schedules add column removed integer not null default 0;

create table queuety_superseded_steps (
    workflow_id integer not null,
    rewind integer not null,
    number integer not null,
    slot integer not null,
    kind text not null,
    name text not null,
    job_id integer,
    until real,
    status text,
    note text,
    primary key (workflow_id, rewind, number, slot)
) without rowid;
create index queuety_superseded_steps_by_job on queuety_superseded_steps (job_id)
    where job_id is not null;

-- A workflow's child now says so in its options.
update queuety_jobs set options = '{"step":true' || coalesce(',' || nullif(substr(options, 2), '}'), '}')
where id in (select job_id from queuety_steps);
update queuety_history set options = '{"step":true' || coalesce(',' || nullif(substr(options, 2), '}'), '}')
where status <> 'completed' and id in (select job_id from queuety_steps);

insert into queuety_migrations (version) values (2);
