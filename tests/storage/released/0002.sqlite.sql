BEGIN TRANSACTION;
CREATE TABLE queuety_alarms (
    kind text not null,
    subject text not null,
    due_at real not null,
    primary key (kind, subject)
) without rowid;
CREATE TABLE queuety_aliases (id integer primary key, job_id integer not null);
CREATE TABLE queuety_charges (
    gate text not null,
    units integer not null,
    expires_at real not null
);
CREATE TABLE queuety_claims (worker_id integer not null, job_ids text not null);
INSERT INTO "queuety_claims" VALUES(3099489605819957,'[1,2,3]');
INSERT INTO "queuety_claims" VALUES(3099489605819957,'[4]');
INSERT INTO "queuety_claims" VALUES(3099489605819957,'[3]');
INSERT INTO "queuety_claims" VALUES(1,'[6]');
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
INSERT INTO "queuety_failures" VALUES(2,1,1,1800000000.0888548,'Bury','negative','Traceback (most recent call last):
  File "queuety_async/worker/runner.py", line 85, in _run
    value = await definition.handle(attempt)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "tests/storage/released/sample.py", line 41, in echo
    raise Bury("negative")
queuety_async.definitions.control.Bury: negative
');
CREATE TABLE queuety_figures (
    minute integer not null,
    queue text not null,
    handler text not null,
    data text not null,
    primary key (minute, queue, handler)
);
INSERT INTO "queuety_figures" VALUES(0,'default','sample.echo','{"outcomes":{"completed":2,"buried":1},"run":{"seconds":0.03670437200003107,"buckets":{"-31":1,"-20":1,"-35":1}},"wait":{"seconds":0.09852099418640137,"buckets":{"-17":2,"-34":1}}}');
INSERT INTO "queuety_figures" VALUES(0,'default','sample.approval','{"outcomes":{"deferred":2},"run":{"seconds":0.004714564999858339,"buckets":{"-32":1,"-38":1}},"wait":{"seconds":0.05079197883605957,"buckets":{"-17":1,"-33":1}}}');
INSERT INTO "queuety_figures" VALUES(30000000,'default','sample.echo','{"outcomes":{"completed":2,"buried":1},"run":{"seconds":0.03670437200003107,"buckets":{"-31":1,"-20":1,"-35":1}},"wait":{"seconds":0.09852099418640137,"buckets":{"-17":2,"-34":1}}}');
INSERT INTO "queuety_figures" VALUES(30000000,'default','sample.approval','{"outcomes":{"deferred":2},"run":{"seconds":0.004714564999858339,"buckets":{"-32":1,"-38":1}},"wait":{"seconds":0.05079197883605957,"buckets":{"-17":1,"-33":1}}}');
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
    kept_need text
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
);
INSERT INTO "queuety_history" VALUES(1,'completed','default','sample.echo',0,5555141556687348574,1800000000.0033412,1800000000.0033412,1800000000.0529075,1800000000.0869212,NULL,3,1,0,NULL,NULL,'{"tenant":"a"}','1','{"n":1}');
INSERT INTO "queuety_history" VALUES(2,'buried','default','sample.echo',0,-94136723445498609,1800000000.0033412,1800000000.0033412,1800000000.0529075,1800000000.0903583,NULL,3,1,0,'Bury: negative',NULL,NULL,NULL,'{"n":-1}');
INSERT INTO "queuety_history" VALUES(4,'completed','default','sample.echo',0,8967786568999575745,1800000000.0899701,1800000000.0899701,1800000000.0928438,1800000000.0981698,3,3,1,0,NULL,'{"budgets":[3],"step":true}',NULL,'2','{"n":2}');
INSERT INTO "queuety_history" VALUES(5,'cancelled','default','sample.echo',0,5684551686621856732,1800000000.1095572,1800000000.1095572,NULL,1800000000.1107137,NULL,3,0,0,NULL,NULL,NULL,NULL,'{"n":3}');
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
, holds text);
INSERT INTO "queuety_jobs" VALUES(3,'pending','waiting','default','sample.approval',0,NULL,NULL,8121509651114817868,1,1800000000.0033412,1800000000.0968208,1800000000.0999053,NULL,NULL,3,0,0,0,0,0,0,NULL,NULL,'{"workflow":true}',NULL,'{}',NULL);
INSERT INTO "queuety_jobs" VALUES(6,'processing','ready','default','sample.echo',0,1,1,-2958609536954474357,1,1800000000.1115084,1800000000.1115084,1800000000.1130974,NULL,NULL,3,1,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"n":4}',NULL);
INSERT INTO "queuety_jobs" VALUES(7,'pending','ready','paused','sample.echo',0,NULL,NULL,-91467375804684371,1,1800000000.1146526,1800000000.1146526,NULL,NULL,NULL,3,0,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"n":5}',NULL);
INSERT INTO "queuety_jobs" VALUES(8,'pending','scheduled','default','sample.echo',0,NULL,NULL,6080509980339411058,1,1800000000.1155086,1800000600.1155086,NULL,NULL,NULL,3,0,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"n":6}',NULL);
INSERT INTO "queuety_jobs" VALUES(9,'pending','ready','default','sample.echo',0,NULL,NULL,658340353960246747,0,1800000000.1166685,1800000000.1166685,NULL,NULL,NULL,3,0,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"n":7}',NULL);
INSERT INTO "queuety_jobs" VALUES(10,'pending','ready','default','sample.echo',0,NULL,NULL,2378001732894216041,0,1800000000.1177766,1800000000.1177766,NULL,NULL,NULL,3,0,0,0,0,0,1,NULL,NULL,NULL,NULL,'{"n":8}',NULL);
INSERT INTO "queuety_jobs" VALUES(11,'pending','waiting','default','sample.echo',0,NULL,NULL,-4380713898499808372,0,1800000000.1177766,1800000000.1177766,NULL,NULL,NULL,3,0,0,0,1,0,0,NULL,NULL,NULL,NULL,'{"n":9}',NULL);
INSERT INTO "queuety_jobs" VALUES(12,'pending','ready','default','sample.echo',0,NULL,NULL,-8140146980310583031,0,1800000000.1192124,1800000000.1192124,NULL,1800000000.1192124,NULL,3,0,0,0,0,1,0,'group:one','1/1','{"concurrency_group":"one","concurrency_limit":1}',NULL,'{"n":10}',NULL);
INSERT INTO "queuety_jobs" VALUES(13,'pending','parked','default','sample.echo',0,NULL,NULL,1269149733558839995,0,1800000000.1192124,1800000000.1192124,NULL,1800000000.1192124,NULL,3,0,0,0,0,1,0,'group:one','1/1','{"concurrency_group":"one","concurrency_limit":1}',NULL,'{"n":11}',NULL);
INSERT INTO "queuety_jobs" VALUES(14,'pending','parked','default','sample.echo',0,NULL,NULL,-1361701786538903787,0,1800000000.1192124,1800000000.1192124,NULL,1800000000.1192124,NULL,3,0,0,0,0,1,0,'group:one','1/1','{"concurrency_group":"one","concurrency_limit":1}',NULL,'{"n":12}',NULL);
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
INSERT INTO "queuety_migrations" VALUES(1,'2027-01-08 14:59:55',NULL);
INSERT INTO "queuety_migrations" VALUES(2,'2027-01-08 14:59:55',2);
CREATE TABLE queuety_notices (
    id integer primary key,
    kind text not null,
    job_id integer not null,
    handler text not null,
    worker_id integer not null,
    tries integer not null
);
CREATE TABLE queuety_pauses (queue text not null primary key) without rowid;
INSERT INTO "queuety_pauses" VALUES('paused');
CREATE TABLE queuety_progress (
    job_id integer primary key,
    done real not null,
    total real,
    message text
);
INSERT INTO "queuety_progress" VALUES(1,1.0,1.0,NULL);
INSERT INTO "queuety_progress" VALUES(2,1.0,1.0,NULL);
INSERT INTO "queuety_progress" VALUES(4,1.0,1.0,NULL);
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
CREATE TABLE queuety_state (clock_shift real not null, indexed_until integer not null);
INSERT INTO "queuety_state" VALUES(579604.33242464066,8);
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
    note text,
    primary key (workflow_id, number, slot)
) without rowid;
INSERT INTO "queuety_steps" VALUES(3,0,0,'run','sample.echo',8967786568999575745,4,NULL,'completed','2',NULL);
INSERT INTO "queuety_steps" VALUES(3,1,0,'signal','approve',0,NULL,NULL,NULL,NULL,NULL);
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
);
INSERT INTO "queuety_workflows" VALUES(3,5,1,2,0,NULL,0);
CREATE INDEX queuety_jobs_ready on queuety_jobs (queue, priority desc) where stage = 'ready';
CREATE INDEX queuety_jobs_scheduled on queuety_jobs (due_at) where stage = 'scheduled';
CREATE INDEX queuety_jobs_in_line on queuety_jobs (gate, queue, priority desc)
    where gate is not null;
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('queuety_jobs',14);
COMMIT;
