-- The documented way to dispatch from SQL: an insert into this view, which has no rows.
create view queuety_dispatch (handler, payload, queue, priority, delay, meta) as
select null, null, null, null, null, null where 0;

create trigger queuety_dispatch_inserts instead of insert on queuety_dispatch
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

insert into queuety_migrations (version, oldest_supported) values (2, 2);
