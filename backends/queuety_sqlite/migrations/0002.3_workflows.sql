alter table queuety_workflows add column cancel_at integer;
alter table queuety_workflows add column asked_in real;
update queuety_workflows set asked_in = coalesce(
    (select started_at from queuety_jobs as job where job.id = queuety_workflows.id),
    (select started_at from queuety_history as job where job.id = queuety_workflows.id)
);
alter table queuety_steps add column entry text;
alter table queuety_steps add column tolerant integer not null default 0;
alter table queuety_steps add column began_at real;
alter table queuety_alarms add column from_id integer not null default 0;

-- Progress through a fan-out is kept apart from what the workflow itself reports.
create table queuety_fan_outs (
    job_id integer primary key,
    done real not null,
    total real,
    message text
);
insert into queuety_fan_outs select job_id, done, total, message from queuety_progress
where message is null and job_id in (select workflow_id from queuety_steps where kind = 'run_all');
delete from queuety_progress where job_id in (select job_id from queuety_fan_outs);

create table queuety_streams (
    name text not null primary key,
    last_number integer not null,
    size integer not null,
    writer integer not null,
    batch integer not null,
    step integer not null,
    attempt integer not null
) without rowid;

create table queuety_outputs (
    stream_id integer not null,
    last_number integer not null,
    job_id integer not null,
    attempt integer not null,
    items text not null,
    step integer not null,
    primary key (stream_id, last_number)
);
