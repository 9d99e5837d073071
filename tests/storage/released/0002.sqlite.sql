BEGIN TRANSACTION;
CREATE TABLE queuety_alarms (
    kind text not null,
    subject text not null,
    due_at real not null, from_id integer not null default 0,
    primary key (kind, subject)
) without rowid;
CREATE TABLE queuety_aliases (id integer primary key, job_id integer not null);
CREATE TABLE queuety_charges (
    gate text not null,
    units integer not null,
    expires_at real not null
);
CREATE TABLE queuety_claims (worker_id integer not null, job_ids text not null);
INSERT INTO "queuety_claims" VALUES(4327830811524164,'[1,2,3]');
INSERT INTO "queuety_claims" VALUES(4327830811524164,'[4]');
INSERT INTO "queuety_claims" VALUES(4327830811524164,'[3]');
INSERT INTO "queuety_claims" VALUES(1,'[6]');
CREATE TABLE queuety_deaths (
    worker_id integer primary key,
    host text not null,
    pid integer not null,
    seen_at real not null,
    jobs integer not null,
    schedules text not null
);
CREATE TABLE queuety_failures (
    job_id integer not null,
    slot integer not null,
    attempt integer not null,
    at real not null,
    type text not null,
    message text not null,
    traceback text not null,
    primary key (job_id, slot)
);
INSERT INTO "queuety_failures" VALUES(2,1,1,1800000000.1102696,'Bury','negative','Traceback (most recent call last):
  File "queuety_async/worker/runner.py", line 92, in _run
    value = await definition.handle(attempt)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "tests/storage/released/sample.py", line 41, in echo
    raise Bury("negative")
queuety_async.definitions.control.Bury: negative
');
CREATE TABLE queuety_fan_outs (
    job_id integer primary key,
    done real not null,
    total real,
    message text
);
CREATE TABLE queuety_figures (
    minute integer not null,
    queue text not null,
    handler text not null,
    data text not null,
    primary key (minute, queue, handler)
);
INSERT INTO "queuety_figures" VALUES(0,'default','sample.echo','{"outcomes":{"completed":2,"buried":1},"run":{"seconds":0.0482218279994413,"buckets":{"-29":1,"-18":1,"-30":1}},"wait":{"seconds":0.10620260238647461,"buckets":{"-17":2,"-32":1}}}');
INSERT INTO "queuety_figures" VALUES(0,'default','sample.approval','{"outcomes":{"deferred":2},"run":{"seconds":0.004622791000656434,"buckets":{"-34":1,"-35":1}},"wait":{"seconds":0.054139137268066406,"buckets":{"-17":1,"-33":1}}}');
INSERT INTO "queuety_figures" VALUES(30000000,'default','sample.echo','{"outcomes":{"completed":2,"buried":1},"run":{"seconds":0.0482218279994413,"buckets":{"-29":1,"-18":1,"-30":1}},"wait":{"seconds":0.10620260238647461,"buckets":{"-17":2,"-32":1}}}');
INSERT INTO "queuety_figures" VALUES(30000000,'default','sample.approval','{"outcomes":{"deferred":2},"run":{"seconds":0.004622791000656434,"buckets":{"-34":1,"-35":1}},"wait":{"seconds":0.054139137268066406,"buckets":{"-17":1,"-33":1}}}');
CREATE TABLE queuety_gates (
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
CREATE TABLE queuety_history (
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
, fair_key text, order_key text);
INSERT INTO "queuety_history" VALUES(1,'completed','default','sample.echo',0,5555141556687348574,1800000000.0048051,1800000000.0048051,1800000000.0581577,1800000000.1058774,NULL,3,1,0,NULL,NULL,'{"tenant":"a"}','1','{"n":1}',NULL,NULL);
INSERT INTO "queuety_history" VALUES(2,'buried','default','sample.echo',0,-94136723445498609,1800000000.0048051,1800000000.0048051,1800000000.0581577,1800000000.1108534,NULL,3,1,0,'Bury: negative',NULL,NULL,NULL,'{"n":-1}',NULL,NULL);
INSERT INTO "queuety_history" VALUES(4,'completed','default','sample.echo',0,8967786568999575745,1800000000.1027687,1800000000.1027687,1800000000.1064489,1800000000.1154749,3,3,1,0,NULL,'{"budgets":[3],"step":true,"estimate":1}',NULL,'2','{"n":2}',NULL,NULL);
INSERT INTO "queuety_history" VALUES(5,'cancelled','default','sample.echo',0,5684551686621856732,1800000000.1320705,1800000000.1320705,NULL,1800000000.1340389,NULL,3,0,0,NULL,NULL,NULL,NULL,'{"n":3}',NULL,NULL);
CREATE TABLE queuety_jobs (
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
, holds text, fair_key text, order_key text, expires_at real);
INSERT INTO "queuety_jobs" VALUES(3,'pending','waiting','default','sample.approval',0,NULL,NULL,8121509651114817868,1,1800000000.0048051,1800000000.1142149,1800000000.1175656,NULL,NULL,3,0,0,0,0,0,0,NULL,NULL,'{"workflow":true}',NULL,'{}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(6,'processing','ready','default','sample.echo',0,1,1,-2958609536954474357,1,1800000000.1353023,1800000000.1353023,1800000000.1376307,NULL,NULL,3,1,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"n":4}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(7,'pending','ready','paused','sample.echo',0,NULL,NULL,-91467375804684371,1,1800000000.1395035,1800000000.1395035,NULL,NULL,NULL,3,0,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"n":5}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(8,'pending','scheduled','default','sample.echo',0,NULL,NULL,6080509980339411058,1,1800000000.1406272,1800000600.1406272,NULL,NULL,NULL,3,0,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"n":6}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(9,'pending','ready','default','sample.echo',0,NULL,NULL,658340353960246747,0,1800000000.1422515,1800000000.1422515,NULL,NULL,NULL,3,0,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"n":7}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(10,'pending','ready','default','sample.echo',0,NULL,NULL,2378001732894216041,0,1800000000.1436384,1800000000.1436384,NULL,NULL,NULL,3,0,0,0,0,0,1,NULL,NULL,NULL,NULL,'{"n":8}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(11,'pending','waiting','default','sample.echo',0,NULL,NULL,-4380713898499808372,0,1800000000.1436384,1800000000.1436384,NULL,NULL,NULL,3,0,0,0,1,0,0,NULL,NULL,NULL,NULL,'{"n":9}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(12,'pending','ready','default','sample.echo',0,NULL,NULL,-8140146980310583031,0,1800000000.1452153,1800000000.1452153,NULL,1800000000.1452153,NULL,3,0,0,0,0,1,0,'group:one','1/1','{"concurrency_group":"one","concurrency_limit":1}',NULL,'{"n":10}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(13,'pending','parked','default','sample.echo',0,NULL,NULL,1269149733558839995,0,1800000000.1452153,1800000000.1452153,NULL,1800000000.1452153,NULL,3,0,0,0,0,1,0,'group:one','1/1','{"concurrency_group":"one","concurrency_limit":1}',NULL,'{"n":11}',NULL,NULL,NULL,NULL);
INSERT INTO "queuety_jobs" VALUES(14,'pending','parked','default','sample.echo',0,NULL,NULL,-1361701786538903787,0,1800000000.1452153,1800000000.1452153,NULL,1800000000.1452153,NULL,3,0,0,0,0,1,0,'group:one','1/1','{"concurrency_group":"one","concurrency_limit":1}',NULL,'{"n":12}',NULL,NULL,NULL,NULL);
CREATE TABLE queuety_keys (
    fingerprint integer primary key,
    job_id integer not null,
    first_at real not null,
    last_at real not null,
    items integer not null,
    size integer not null
);
CREATE TABLE queuety_line_tallies (
    gate text not null,
    jobs integer not null,
    capacity integer not null
);
INSERT INTO "queuety_line_tallies" VALUES('group:one',2,1);
CREATE TABLE queuety_links (
    job_id integer not null,
    needs_id integer not null,
    broken integer not null,
    primary key (job_id, needs_id)
) without rowid;
INSERT INTO "queuety_links" VALUES(11,10,0);
CREATE TABLE queuety_migrations (
    version integer primary key,
    applied_at text not null default current_timestamp
, oldest_supported integer);
INSERT INTO "queuety_migrations" VALUES(1,'2027-01-10 11:32:48',NULL);
INSERT INTO "queuety_migrations" VALUES(2,'2027-01-10 11:32:48',2);
CREATE TABLE queuety_notices (
    id integer primary key,
    kind text not null,
    job_id integer not null,
    handler text not null,
    worker_id integer not null,
    tries integer not null
);
CREATE TABLE queuety_order_keys (name text not null primary key, job_id integer) without rowid;
CREATE TABLE queuety_outputs (
    stream_id integer not null,
    last_number integer not null,
    job_id integer not null,
    attempt integer not null,
    items text not null,
    step integer not null,
    primary key (stream_id, last_number)
);
CREATE TABLE queuety_parts (
    job_id integer not null,
    number integer not null,
    items text not null,
    primary key (job_id, number)
);
CREATE TABLE queuety_pauses (queue text not null primary key) without rowid;
INSERT INTO "queuety_pauses" VALUES('paused');
CREATE TABLE queuety_payloads (job_id integer primary key, text text not null);
CREATE TABLE queuety_progress (
    job_id integer primary key,
    done real not null,
    total real,
    message text
);
INSERT INTO "queuety_progress" VALUES(1,1.0,1.0,NULL);
INSERT INTO "queuety_progress" VALUES(2,1.0,1.0,NULL);
INSERT INTO "queuety_progress" VALUES(4,1.0,1.0,NULL);
CREATE TABLE queuety_releases (gate text not null primary key, at real not null) without rowid;
CREATE TABLE queuety_rounds (
    queue text not null,
    priority integer not null,
    last_key text not null,
    primary key (queue, priority)
) without rowid;
CREATE TABLE queuety_saved_schedules (
    name text not null primary key,
    spec text not null,
    job text not null,
    due_at real not null,
    ticked_at real not null,
    last_tick real,
    last_job_id integer
);
CREATE TABLE queuety_schedules (
    name text not null primary key,
    spec text not null,
    ticked_until real not null,
    last_tick real,
    last_job_id integer
, declared_at real not null default 0, removed integer not null default 0);
CREATE TABLE queuety_signals (
    workflow_id integer not null,
    number integer not null,
    name text not null,
    payload text not null,
    primary key (workflow_id, number)
);
CREATE TABLE queuety_spends (
    job_id integer not null,
    key text not null,
    claimed_at real not null,
    units integer not null,
    increases text not null,
    primary key (job_id, key)
) without rowid;
CREATE TABLE queuety_state (clock_shift real not null, indexed_until integer not null);
INSERT INTO "queuety_state" VALUES(419231.26414489746,8);
CREATE TABLE queuety_steps (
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
    note text, entry text, tolerant integer not null default 0, began_at real,
    primary key (workflow_id, number, slot)
) without rowid;
INSERT INTO "queuety_steps" VALUES(3,0,0,'run','sample.echo',8967786568999575745,4,NULL,'completed','2',NULL,NULL,0,1800000000.1001935);
INSERT INTO "queuety_steps" VALUES(3,1,0,'signal','approve',0,NULL,NULL,NULL,NULL,NULL,NULL,0,1800000000.1215198);
CREATE TABLE queuety_streams (
    name text not null primary key,
    last_number integer not null,
    size integer not null,
    writer integer not null,
    batch integer not null,
    step integer not null,
    attempt integer not null
) without rowid;
CREATE TABLE queuety_superseded_steps (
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
CREATE TABLE queuety_tallies (
    queue text not null,
    handler text not null,
    pending integer not null default 0,
    processing integer not null default 0,
    completed integer not null default 0,
    buried integer not null default 0,
    cancelled integer not null default 0
);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',0,1,1,1,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.approval',1,0,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',0,-1,1,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.approval',-1,1,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.approval',1,-1,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',1,0,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',-1,0,0,0,1);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',1,0,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',-1,1,0,0,0);
INSERT INTO "queuety_tallies" VALUES('paused','sample.echo',1,0,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',1,0,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',1,0,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',2,0,0,0,0);
INSERT INTO "queuety_tallies" VALUES('default','sample.echo',3,0,0,0,0);
CREATE TABLE queuety_workers (
    id integer primary key,
    epoch integer not null,
    host text not null,
    pid integer not null,
    started_at real not null,
    seen_at real not null,
    expires_at real not null,
    manifest text not null
, schema_version integer not null default 1, trouble text);
INSERT INTO "queuety_workers" VALUES(1,0,'gone',1,0.0,0.0,1800000030.0,'{}',2,NULL);
CREATE TABLE queuety_workflows (
    id integer primary key,
    budget integer,
    spent integer not null,
    steps integer not null,
    fan_out integer not null,
    failed_step integer,
    rewinds integer not null
, cancel_at integer, asked_in real);
INSERT INTO "queuety_workflows" VALUES(3,5,1,2,0,NULL,0,NULL,1800000000.1175656);
CREATE INDEX queuety_jobs_scheduled on queuety_jobs (due_at) where stage = 'scheduled';
CREATE INDEX queuety_jobs_children on queuety_jobs (parent_id) where parent_id is not null;
CREATE INDEX queuety_jobs_labelled on queuety_jobs (id) where meta is not null;
CREATE INDEX queuety_jobs_twins on queuety_jobs (fingerprint) where twin_indexed;
CREATE INDEX queuety_history_unhappy on queuety_history (status) where status <> 'completed';
CREATE INDEX queuety_history_children on queuety_history (parent_id) where parent_id is not null;
CREATE INDEX queuety_history_labelled on queuety_history (id) where meta is not null;
CREATE INDEX queuety_links_needed on queuety_links (needs_id, broken);
CREATE INDEX queuety_alarms_due on queuety_alarms (due_at);
CREATE INDEX queuety_notices_by_worker on queuety_notices (worker_id, handler);
CREATE INDEX queuety_notices_by_job on queuety_notices (job_id);
CREATE INDEX queuety_steps_by_job on queuety_steps (job_id) where job_id is not null;
CREATE TRIGGER queuety_workers_are_current before insert on queuety_workers
when new.schema_version < 2
begin select raise(abort, 'upgrade queuety-async to run a worker on this database'); end;
CREATE INDEX queuety_gates_freeing on queuety_gates (frees_at) where frees_at is not null;
CREATE INDEX queuety_gates_to_review on queuety_gates (review_at) where review_at is not null;
CREATE INDEX queuety_charges_by_gate on queuety_charges (gate, expires_at);
CREATE INDEX queuety_aliases_by_job on queuety_aliases (job_id);
CREATE INDEX queuety_superseded_steps_by_job on queuety_superseded_steps (job_id)
    where job_id is not null;
CREATE INDEX queuety_jobs_ready on queuety_jobs (queue, priority desc)
    where stage = 'ready' and fair_key is null;
CREATE INDEX queuety_jobs_fair on queuety_jobs (queue, priority desc, fair_key)
    where fair_key is not null and stage = 'ready';
CREATE INDEX queuety_jobs_in_line on queuety_jobs (gate, queue, priority desc, fair_key desc)
    where gate is not null;
CREATE INDEX queuety_jobs_promoted on queuety_jobs (gate, queue)
    where fair_key is not null and stage = 'ready' and promoted_at > due_at;
CREATE INDEX queuety_jobs_ordered on queuety_jobs (order_key)
    where order_key is not null and stage in ('ordered', 'unresolved');
CREATE INDEX queuety_jobs_expiring on queuety_jobs (expires_at) where expires_at is not null;
CREATE INDEX queuety_keys_by_job on queuety_keys (job_id);
CREATE INDEX queuety_saved_schedules_due on queuety_saved_schedules (due_at);
CREATE INDEX queuety_saved_schedules_ticked on queuety_saved_schedules (ticked_at);
CREATE VIEW queuety_dispatch (handler, payload, queue, priority, delay, meta) as
select null, null, null, null, null, null where 0;
CREATE TRIGGER queuety_dispatch_inserts instead of insert on queuety_dispatch
begin
    select raise(abort, 'cannot dispatch: handler must be a name of 1 to 200 characters, with no control character')
    where typeof(new.handler) <> 'text' or trim(new.handler) = '' or length(new.handler) > 200
        or instr(cast(new.handler as blob), x'00') or new.handler glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*';
    select raise(abort, 'cannot dispatch: queue must be a name of 1 to 200 characters that is not *, has no comma or control character, and does not start or end in a space')
    where new.queue is not null and (typeof(new.queue) <> 'text' or trim(new.queue) = '' or length(new.queue) > 200
        or instr(cast(new.queue as blob), x'00') or new.queue glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*'
        or new.queue = '*' or instr(new.queue, ',') or new.queue <> trim(new.queue));
    select raise(abort, 'cannot dispatch: payload may have 16 MiB at most')
    where length(cast(new.payload as blob)) > 16 * 1024 * 1024;
    select raise(abort, 'cannot dispatch: payload must be a JSON object')
    where new.payload is not null and not iif(
        typeof(new.payload) = 'text' and json_valid(new.payload), json_type(new.payload) = 'object', 0
    );
    select raise(abort, 'cannot dispatch: priority must be from 0 to 3')
    where new.priority not in (0, 1, 2, 3, '0', '1', '2', '3');
    select raise(abort, 'cannot dispatch: delay must be from 0 seconds to 100 years')
    where new.delay not between 0 and 100 * 366 * 86400;
    select raise(abort, 'cannot dispatch: meta must be a JSON object')
    where new.meta is not null and not iif(
        typeof(new.meta) = 'text' and json_valid(new.meta), json_type(new.meta) = 'object', 0
    );
    select raise(abort, 'cannot dispatch: meta may have 65,536 characters at most')
    where length(new.meta) > 65536;
    select raise(abort, 'cannot dispatch: meta must have names as its keys, and strings of up to 4,096 characters or whole numbers as its values')
    from json_each(new.meta)
    where type not in ('text', 'integer') or length(value) > 4096
        or typeof(key) <> 'text' or trim(key) = '' or length(key) > 200
        or instr(cast(key as blob), x'00') or key glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*';

    insert into queuety_jobs (
        handler, queue, priority, payload, meta, fingerprint, max_attempts, stage, due_at, created_at
    )
    select new.handler, coalesce(new.queue, 'default'), coalesce(new.priority, 0),
        coalesce(new.payload, '{}'),
        (select nullif(json_group_object(key, '' || value), '{}') from json_each(new.meta)),
        0, 3, iif(new.delay > 0, 'scheduled', 'ready'), now + coalesce(new.delay, 0), now
    from (select (julianday('now') - 2440587.5) * 86400 + clock_shift as now from queuety_state);
    insert into queuety_tallies (queue, handler, pending)
    values (coalesce(new.queue, 'default'), new.handler, 1);
end;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('queuety_jobs',14);
COMMIT;
