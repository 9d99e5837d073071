"""Completing a request with what its app and its parent job add."""

from queuety_async import codec
from queuety_async.definitions.options import DEFAULT_QUEUE, NO_OPTIONS, debounce_key
from queuety_async.dispatch import flow_control
from queuety_async.errors import InvalidJob
from queuety_async.inserts.draft import Draft
from queuety_async.inserts.request import JobRequest
from queuety_async.limits.demands import never_fits
from queuety_async.runtime import Runtime
from queuety_async.runtime.context import JobContext
from queuety_async.storage.jobs import NewJob, Stage

MAX_META_BYTES = 64 * 1024


def draft(runtime: Runtime, request: JobRequest, parent: JobContext | None) -> Draft:
    if len(request.payload) > runtime.settings.max_payload_bytes:
        codec.check_size("the payload", request.payload, runtime.settings.max_payload_bytes)
    if parent is not None:
        _inherit(request, parent)
    if request.definition is not None and request.definition.is_workflow:
        request.stored_options().workflow = True
    declared, tries = runtime.declared(request.definition, request.instance)
    has_keys = declared.fair_key or declared.order_key or declared.expires_after
    if has_flow_control := request.has_flow_control or has_keys or parent:
        flow_control.complete(request, declared, parent, runtime.settings.max_payload_bytes)
    asked = request.asked or NO_OPTIONS
    queue = request.queue or declared.queue or DEFAULT_QUEUE
    policy = runtime.policy(request.handler, request.definition, queue, asked, declared, tries)
    job = NewJob(
        request.handler,
        queue,
        (declared.priority or 0) if request.priority is None else request.priority,
        request.payload.decode(),
        request.fingerprint,
        policy.max_attempts,
    )
    drafted = Draft(
        job, policy.cost, None, request.rule, asked.after, request.follows, asked.budgets
    )
    if policy.demands:
        if reason := never_fits(policy.demands):
            raise InvalidJob(f"{request.handler}: {reason}")
        drafted.demand = policy.demands[0]
    if request.asked is not None:
        if asked.budgets:
            asked.estimate = policy.cost
        job.options = codec.encode(asked).decode()
        job.gated = bool(asked.rate_limit or asked.concurrency_group or debounce_key(job.options))
    if request.meta:
        job.meta = codec.encode(request.meta).decode()
        if len(job.meta) > MAX_META_BYTES:
            raise InvalidJob(f"a job's meta may have {MAX_META_BYTES:,} characters in all")
    if parent is not None:
        job.parent_id = parent.id or parent.caller_id
    job.watched = request.watched
    if request.delay or request.at is not None or request.follows or asked.after:
        # The stager checks a scheduled job's dependencies. One that only follows a watched job of
        # its own chain needs no check, and waits at once.
        is_timed = request.delay or request.at is not None
        waits = request.follows_watched and not (is_timed or asked.after)
        job.stage = Stage.WAITING.value if waits else Stage.SCHEDULED.value
        job.delay = request.delay
        job.at = None if request.at is None else max(request.at, 1.0)
        job.blockers = len(asked.after) + request.follows
    if has_flow_control:
        job.fair_key, job.order_key = request.fair_key, request.order_key
        job.expires_in = request.expires_after
        job.stage = job.stage if job.order_key is None else Stage.ORDERED.value
    return drafted


def _inherit(request: JobRequest, parent: JobContext) -> None:
    if parent.row.meta is not None:
        request.meta = parent.meta | (request.meta or {})
    if budgets := parent.budgets:
        request.stored_options().budgets = budgets
