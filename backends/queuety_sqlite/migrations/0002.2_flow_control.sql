alter table queuety_jobs add column fair_key text;
alter table queuety_jobs add column order_key text;
alter table queuety_jobs add column expires_at real;
alter table queuety_history add column fair_key text;
alter table queuety_history add column order_key text;

drop index queuety_jobs_ready;
drop index queuety_jobs_in_line;
create index queuety_jobs_ready on queuety_jobs (queue, priority desc)
    where stage = 'ready' and fair_key is null;
create index queuety_jobs_fair on queuety_jobs (queue, priority desc, fair_key)
    where fair_key is not null and stage = 'ready';
create index queuety_jobs_in_line on queuety_jobs (gate, queue, priority desc, fair_key desc)
    where gate is not null;
create index queuety_jobs_promoted on queuety_jobs (gate, queue)
    where fair_key is not null and stage = 'ready' and promoted_at > due_at;
create index queuety_jobs_ordered on queuety_jobs (order_key)
    where order_key is not null and stage in ('ordered', 'unresolved');
create index queuety_jobs_expiring on queuety_jobs (expires_at) where expires_at is not null;

-- The fair key that was claimed last. The round goes on from there, whichever worker comes next.
create table queuety_rounds (
    queue text not null,
    priority integer not null,
    last_key text not null,
    primary key (queue, priority)
) without rowid;

create table queuety_keys (
    fingerprint integer primary key,
    job_id integer not null,
    first_at real not null,
    last_at real not null,
    items integer not null,
    size integer not null
);
create index queuety_keys_by_job on queuety_keys (job_id);

create table queuety_parts (
    job_id integer not null,
    number integer not null,
    items text not null,
    primary key (job_id, number)
);

create table queuety_order_keys (name text not null primary key, job_id integer) without rowid;

create table queuety_spends (
    job_id integer not null,
    key text not null,
    claimed_at real not null,
    units integer not null,
    increases text not null,
    primary key (job_id, key)
) without rowid;

create table queuety_releases (gate text not null primary key, at real not null) without rowid;

create table queuety_saved_schedules (
    name text not null primary key,
    spec text not null,
    job text not null,
    due_at real not null,
    ticked_at real not null,
    last_tick real,
    last_job_id integer
);
create index queuety_saved_schedules_due on queuety_saved_schedules (due_at);
create index queuety_saved_schedules_ticked on queuety_saved_schedules (ticked_at);
