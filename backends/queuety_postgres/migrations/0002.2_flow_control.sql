alter table queuety.jobs add column fair_key text collate "C", add column order_key text collate "C",
    add column expires_at float8;
alter table queuety.history add column fair_key text collate "C",
    add column order_key text collate "C";

drop index queuety.jobs_ready, queuety.jobs_in_line;
create index jobs_ready on queuety.jobs (queue, (-priority), id)
    where stage = 'ready' and fair_key is null;
create index jobs_fair on queuety.jobs (queue, (-priority), fair_key, id)
    where stage = 'ready' and fair_key is not null;
create index jobs_in_line on queuety.jobs (gate, queue, (-priority), coalesce(fair_key, '') desc, id)
    where gate is not null;
create index jobs_promoted on queuety.jobs (gate, queue, promoted_at)
    where fair_key is not null and stage = 'ready' and promoted_at > due_at;
create index jobs_ordered on queuety.jobs (order_key, id)
    where order_key is not null and stage in ('ordered', 'unresolved');
create index jobs_expiring on queuety.jobs (expires_at) where expires_at is not null;

-- The fair key that was claimed last. The round goes on from there, whichever worker comes next.
create table queuety.rounds (
    queue text collate "C",
    priority smallint,
    last_key text collate "C" not null,
    primary key (queue, priority)
) with (fillfactor = 20);

create table queuety.keys (
    fingerprint bigint primary key,
    job_id bigint not null,
    first_at float8 not null,
    last_at float8 not null,
    items integer not null,
    size integer not null
) with (fillfactor = 80);
create index keys_by_job on queuety.keys (job_id);

create table queuety.parts (
    job_id bigint,
    number integer,
    items text not null,
    primary key (job_id, number)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

create table queuety.order_keys (name text collate "C" primary key, job_id bigint)
    with (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

create table queuety.spends (
    job_id bigint,
    key text,
    claimed_at float8 not null,
    units bigint not null,
    increases text not null,
    primary key (job_id, key)
);

create table queuety.releases (gate text collate "C" primary key, at float8 not null);

create table queuety.saved_schedules (
    name text collate "C" primary key,
    spec text not null,
    job text not null,
    due_at float8 not null,
    ticked_at float8 not null,
    last_tick float8,
    last_job_id bigint
);
create index saved_schedules_due on queuety.saved_schedules (due_at);
create index saved_schedules_ticked on queuety.saved_schedules (ticked_at);
