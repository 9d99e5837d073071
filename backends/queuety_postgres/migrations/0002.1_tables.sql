-- Workers of schema version 1 know nothing of gates, so none may run beside this one. Those whose
-- leases have expired are given new ids, which makes them drop their jobs if they come back.
lock table queuety.workers;
do $$ begin
    if exists (select from queuety.workers, queuety.clock where expires_at > now) then
        raise 'workers of queuety-async 0.1 are running: stop them before this migration';
    end if;
end $$;
update queuety.jobs set worker_id = -worker_id where worker_id is not null;
update queuety.notices set worker_id = -worker_id;
update queuety.workers set id = -id;
alter table queuety.workers add column schema_version integer not null default 1,
    add column trouble text;
alter table queuety.workers
    add constraint upgrade_queuety_async_to_run_a_worker check (schema_version >= 2) not valid;

-- The oldest schema version whose code can still use the database after this migration.
alter table queuety.migrations add column oldest_supported integer;

create table queuety.gates (
    name text collate "C" primary key,
    used bigint not null default 0,
    capacity bigint not null default 0,
    parked bigint not null default 0,
    has_line integer not null default 0,
    has_lapsed integer not null default 0,
    frees_at float8,
    review_at float8,
    kept_for bigint,
    kept_need text,
    override bigint,
    last_keys text
) with (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create index gates_freeing on queuety.gates (frees_at) where frees_at is not null;
create index gates_to_review on queuety.gates (review_at) where review_at is not null;

create table queuety.charges (
    gate text collate "C" not null,
    units bigint not null,
    expires_at float8 not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create index charges_by_gate on queuety.charges (gate, expires_at);

create table queuety.line_tallies (
    gate text collate "C" not null,
    jobs bigint not null,
    capacity bigint not null
);

-- What each exchange claimed. An index on the jobs themselves would slow every claim.
create table queuety.claims (worker_id bigint not null, job_ids bigint[] not null)
    with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create index claims_by_worker on queuety.claims (worker_id);

create table queuety.aliases (id bigint primary key, job_id bigint not null);
create index aliases_by_job on queuety.aliases (job_id);

alter table queuety.jobs add column holds text, drop column unique_until;

-- Large payloads are compressed, and the default method is several times slower than LZ4.
do $$ begin
    execute 'alter table queuety.jobs alter column payload set compression lz4';
    execute 'alter table queuety.history alter column payload set compression lz4';
exception when feature_not_supported or syntax_error then  -- built without it, or older than 14
end $$;

update queuety.jobs set holds = held.units from (
    select job_id, json_object_agg(gate, units)::text as units from queuety.holds
    where job_id is not null group by job_id
) as held where id = job_id;
insert into queuety.charges
select gate, units, expires_at from queuety.holds where expires_at is not null;
insert into queuety.gates (name, used, capacity, parked, has_line, frees_at, review_at)
select gate, sum(units), coalesce(min(capacity), 0), sum(parked), max(in_line), min(expires_at),
    case when max(in_line) = 1 then 1 end
from (
    select gate, units, capacity, 0 as parked, 0 as in_line, expires_at from queuety.holds
    union all
    select gate, 0, substring(need from '/(\d{1,10})$')::bigint, (stage = 'parked')::integer, 1, null
    from queuety.jobs where gate is not null and stage <> 'unserved'
) as uses group by gate;
drop table queuety.holds;
delete from queuety.alarms where kind = 'gate';
insert into queuety.claims
select worker_id, array_agg(id) from queuety.jobs where worker_id is not null group by worker_id;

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
    entry text,
    primary key (workflow_id, rewind, number, slot)
);
create index superseded_steps_by_job on queuety.superseded_steps (job_id) where job_id is not null;

create table queuety.deaths (
    worker_id bigint primary key,
    host text not null,
    pid integer not null,
    seen_at float8 not null,
    jobs integer not null,
    schedules text not null
);

-- A workflow's child now says so in its options.
update queuety.jobs set options = '{"step":true' || coalesce(',' || nullif(substr(options, 2), '}'), '}')
where id in (select job_id from queuety.steps);
update queuety.history set options = '{"step":true' || coalesce(',' || nullif(substr(options, 2), '}'), '}')
where status <> 'completed' and id in (select job_id from queuety.steps);

-- In a publication, a table with no primary key can be changed only if it has a replica identity.
alter table queuety.clock_shift replica identity full;
alter table queuety.tallies replica identity full;
alter table queuety.charges replica identity full;
alter table queuety.claims replica identity full;
alter table queuety.line_tallies replica identity full;

drop function queuety.exchange, queuety.twins;
