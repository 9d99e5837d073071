create table queuety_migrations (
    version integer primary key,
    applied_at text not null default current_timestamp
);

-- One row. Instants are seconds since the epoch; tests move the clock by changing the shift.
create table queuety_state (clock_shift real not null, indexed_until integer not null);
insert into queuety_state values (0, 0);

-- Unfinished jobs.
create table queuety_jobs (
    id integer primary key autoincrement,
    status text not null default 'pending',
    stage text not null,
    queue text not null,
    handler text not null,
    priority integer not null,
    worker_id integer,
    token integer,
    fingerprint integer not null,
    twin_indexed integer not null default 0,
    created_at real not null,
    due_at real not null,
    started_at real,
    promoted_at real,
    parent_id integer,
    max_attempts integer not null,
    attempts integer not null default 0,
    crashes integer not null default 0,
    snoozes integer not null default 0,
    blockers integer not null default 0,
    gated integer not null default 0,
    watched integer not null default 0,
    gate text,
    need text,
    options text,
    meta text,
    payload text not null
);
create index queuety_jobs_ready on queuety_jobs (queue, priority desc) where stage = 'ready';
create index queuety_jobs_scheduled on queuety_jobs (due_at) where stage = 'scheduled';
create index queuety_jobs_in_line on queuety_jobs (gate, queue, priority desc)
    where gate is not null;
create index queuety_jobs_children on queuety_jobs (parent_id) where parent_id is not null;
create index queuety_jobs_labelled on queuety_jobs (id) where meta is not null;
-- Fingerprints are random, so each entry costs a page write to add and another to remove. A job
-- enters this index only if it is still unfinished when a unique dispatch comes looking.
create index queuety_jobs_twins on queuety_jobs (fingerprint) where twin_indexed;

create table queuety_history (
    id integer primary key,
    status text not null,
    queue text not null,
    handler text not null,
    priority integer not null,
    fingerprint integer not null,
    created_at real not null,
    due_at real not null,
    started_at real,
    finished_at real not null,
    parent_id integer,
    max_attempts integer not null,
    attempts integer not null,
    crashes integer not null,
    note text,
    options text,
    meta text,
    result text,
    payload text not null
);
create index queuety_history_unhappy on queuety_history (status) where status <> 'completed';
create index queuety_history_children on queuety_history (parent_id) where parent_id is not null;
create index queuety_history_labelled on queuety_history (id) where meta is not null;

create table queuety_tallies (
    queue text not null,
    handler text not null,
    pending integer not null default 0,
    processing integer not null default 0,
    completed integer not null default 0,
    buried integer not null default 0,
    cancelled integer not null default 0
);

create table queuety_failures (
    job_id integer not null,
    slot integer not null,
    attempt integer not null,
    at real not null,
    type text not null,
    message text not null,
    traceback text not null,
    primary key (job_id, slot)
);

create table queuety_progress (
    job_id integer primary key,
    done real not null,
    total real,
    message text
);

create table queuety_links (
    job_id integer not null,
    needs_id integer not null,
    broken integer not null,
    primary key (job_id, needs_id)
) without rowid;
create index queuety_links_needed on queuety_links (needs_id, broken);

create table queuety_holds (
    gate text not null,
    units integer not null,
    capacity integer not null,
    job_id integer,
    expires_at real
);
create index queuety_holds_by_gate on queuety_holds (gate);
create index queuety_holds_by_job on queuety_holds (job_id) where job_id is not null;
create index queuety_holds_expiring on queuety_holds (expires_at) where expires_at is not null;

create table queuety_alarms (
    kind text not null,
    subject text not null,
    due_at real not null,
    primary key (kind, subject)
) without rowid;
create index queuety_alarms_due on queuety_alarms (due_at);

create table queuety_notices (
    id integer primary key,
    kind text not null,
    job_id integer not null,
    handler text not null,
    worker_id integer not null,
    tries integer not null
);
create index queuety_notices_by_worker on queuety_notices (worker_id, handler);
create index queuety_notices_by_job on queuety_notices (job_id);

create table queuety_pauses (queue text not null primary key) without rowid;

create table queuety_workers (
    id integer primary key,
    epoch integer not null,
    host text not null,
    pid integer not null,
    started_at real not null,
    seen_at real not null,
    expires_at real not null,
    manifest text not null
);

create table queuety_schedules (
    name text not null primary key,
    spec text not null,
    ticked_until real not null,
    last_tick real,
    last_job_id integer
);

create table queuety_figures (
    minute integer not null,
    queue text not null,
    handler text not null,
    data text not null,
    primary key (minute, queue, handler)
);

create table queuety_workflows (
    id integer primary key,
    budget integer,
    spent integer not null,
    steps integer not null,
    fan_out integer not null,
    failed_step integer,
    rewinds integer not null
);

create table queuety_steps (
    workflow_id integer not null,
    number integer not null,
    slot integer not null,
    kind text not null,
    name text not null,
    fingerprint integer not null,
    job_id integer,
    until real,
    status text,
    value text,
    note text,
    primary key (workflow_id, number, slot)
) without rowid;
create index queuety_steps_by_job on queuety_steps (job_id) where job_id is not null;

create table queuety_signals (
    workflow_id integer not null,
    number integer not null,
    name text not null,
    payload text not null,
    primary key (workflow_id, number)
);

insert into queuety_migrations (version) values (1);
