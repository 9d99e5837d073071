-- Workers of schema version 1 know nothing of gates, so none may run beside this one. Those whose
-- leases have expired are given new ids, which makes them drop their jobs if they come back.
create temporary table queuety_check (
    live integer constraint stop_the_workers_of_queuety_async_0_1_first check (live = 0)
);
insert into queuety_check select count(*) from queuety_workers, queuety_state
where expires_at > (julianday('now') - 2440587.5) * 86400 + clock_shift;
drop table queuety_check;
update queuety_jobs set worker_id = -worker_id where worker_id is not null;
update queuety_notices set worker_id = -worker_id;
update queuety_workers set id = -id;
alter table queuety_workers add column schema_version integer not null default 1;
alter table queuety_workers add column trouble text;
create trigger queuety_workers_are_current before insert on queuety_workers
when new.schema_version < 2
begin select raise(abort, 'upgrade queuety-async to run a worker on this database'); end;

-- The oldest schema version whose code can still use the database after this migration.
alter table queuety_migrations add column oldest_supported integer;

create table queuety_gates (
    name text not null primary key,
    used integer not null default 0,
    capacity integer not null default 0,
    parked integer not null default 0,
    has_line integer not null default 0,
    has_lapsed integer not null default 0,
    frees_at real,
    review_at real,
    kept_for integer,
    kept_need text,
    override integer,
    last_keys text
) without rowid;
create index queuety_gates_freeing on queuety_gates (frees_at) where frees_at is not null;
create index queuety_gates_to_review on queuety_gates (review_at) where review_at is not null;

create table queuety_charges (
    gate text not null,
    units integer not null,
    expires_at real not null
);
create index queuety_charges_by_gate on queuety_charges (gate, expires_at);

create table queuety_line_tallies (
    gate text not null,
    jobs integer not null,
    capacity integer not null
);

-- What each exchange claimed. An index on the jobs themselves would slow every claim.
create table queuety_claims (worker_id integer not null, job_ids text not null);

-- Large payloads, which outlast their jobs' moves to history and back.
create table queuety_payloads (job_id integer primary key, text text not null);

create table queuety_aliases (id integer primary key, job_id integer not null);
create index queuety_aliases_by_job on queuety_aliases (job_id);

alter table queuety_jobs add column holds text;

update queuety_jobs
set holds = (select json_group_object(gate, units) from queuety_holds where job_id = id)
where id in (select job_id from queuety_holds);
insert into queuety_charges
select gate, units, expires_at from queuety_holds where expires_at is not null;
insert into queuety_gates (name, used, capacity, parked, has_line, frees_at, review_at)
select gate, sum(units), coalesce(min(capacity), 0), sum(parked), max(in_line), min(expires_at),
    case when max(in_line) = 1 then 1 end
from (
    select gate, units, capacity, 0 as parked, 0 as in_line, expires_at from queuety_holds
    union all
    select gate, 0, cast(substr(need, instr(need, '/') + 1) as integer), stage = 'parked', 1, null
    from queuety_jobs where gate is not null and stage <> 'unserved'
) group by gate;
drop table queuety_holds;
delete from queuety_alarms where kind = 'gate';
insert into queuety_claims
select worker_id, json_group_array(id) from queuety_jobs where worker_id is not null
group by worker_id;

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
    entry text,
    primary key (workflow_id, rewind, number, slot)
) without rowid;
create index queuety_superseded_steps_by_job on queuety_superseded_steps (job_id)
    where job_id is not null;

create table queuety_deaths (
    worker_id integer primary key,
    host text not null,
    pid integer not null,
    seen_at real not null,
    jobs integer not null,
    schedules text not null
);

-- A workflow's child now says so in its options.
update queuety_jobs set options = '{"step":true' || coalesce(',' || nullif(substr(options, 2), '}'), '}')
where id in (select job_id from queuety_steps);
update queuety_history set options = '{"step":true' || coalesce(',' || nullif(substr(options, 2), '}'), '}')
where status <> 'completed' and id in (select job_id from queuety_steps);
