"""What each of a worker's reports does to its job."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from queuety_async.definitions.outcome import OutcomeKind
from queuety_async.errors import InvalidJob
from queuety_async.limits import demands
from queuety_async.storage.jobs import JobState, JobStatus, Line, Stage
from queuety_async.storage.records import among
from queuety_async.transitions.cancelling import gracefully_cancelled
from queuety_async.transitions.debouncing import renew_payloads
from queuety_async.transitions.locking import Rank
from queuety_async.transitions.reports import (
    Completed,
    Declined,
    ErrorText,
    Failed,
    Report,
    Snoozed,
    StartRequest,
    StepRequest,
    Suspended,
)
from queuety_async.transitions.steps import open_steps
from queuety_async.transitions.unit import EXPIRED, NOBODY, UnitOfWork
from queuety_async.transitions.worker_info import WorkerInfo, live_workers


class Findings(Struct):
    """What the worker should know afterwards."""

    left_for_others: set[str] = set()  # handlers
    unfit: set[str] = set()  # the gates at which it has left jobs that it does not fit
    outdated: list[Line] = []  # parked under a limit that the code no longer has


async def apply_reports(unit: UnitOfWork, worker_id: int, reports: Sequence[Report]) -> Findings:
    findings = Findings()
    own = among("id", [report.job_id for report in reports]), among("worker_id", [worker_id])
    loaded = await unit.tx.load(*own, if_locked=unit.locks.next(Rank.OWN_JOBS))
    jobs = {job.id: job for job in unit.track(loaded)}
    others: dict[int, WorkerInfo] = {}
    if any(isinstance(report, Declined) for report in reports):
        others = await live_workers(unit.tx, unit.now)
        others.pop(worker_id, None)
    suspended: list[tuple[JobState, StepRequest]] = []
    failed_steps: dict[int, int] = {}
    renewed = await renew_payloads(unit.tx, jobs.values())
    ended_workflows = [r.job_id for r in reports if isinstance(r, Completed) and r.is_workflow]
    cancelled = await gracefully_cancelled(unit, ended_workflows)

    for report in reports:
        job = jobs.get(report.job_id)
        if job is None or (job.worker_id, job.token) != (worker_id, report.token):
            continue
        if isinstance(report, Failed | Snoozed | Suspended):
            job.crashes = 0  # it has run without harming its worker
        match report:
            case Completed() if job.id in cancelled:
                unit.end(job, JobStatus.CANCELLED)
            case Completed() if job.status != JobStatus.CANCELLED:
                unit.end(job, JobStatus.COMPLETED, report.result, report.note)
            case _ if job.status in (JobStatus.COMPLETED, JobStatus.CANCELLED):
                release(unit, job)
            case StartRequest() if job.id not in renewed:
                _request_admission(unit, job, report, findings)
            case Failed():
                _fail(unit, job, report, worker_id)
                if job.id in unit.endings and report.failed_step is not None:
                    failed_steps[job.id] = report.failed_step
            case Snoozed():
                _snooze(unit, job, report)
            case Suspended():
                unit.refund(job)
                suspended.append((job, report.step))
            case Declined():
                _decline(unit, job, report, others, findings)
            case _:
                release(unit, job)
    await open_steps(unit, suspended, failed_steps)
    return findings


def release(unit: UnitOfWork, job: JobState) -> None:
    if job.status in (JobStatus.COMPLETED, JobStatus.CANCELLED):
        unit.end(job, job.status)
    else:
        unit.refund(job)
        unit.requeue(job, Stage.READY)


def _request_admission(
    unit: UnitOfWork, job: JobState, request: StartRequest, findings: Findings
) -> None:
    if job.status == JobStatus.PROCESSING:  # it was admitted, and the answer was lost
        unit.admitted[job.id] = job
    elif unit.has_expired(job):
        unit.cancel(job, EXPIRED)
    elif reason := demands.never_fits(request.demands):
        _bury_unstarted(unit, job, reason)
    else:
        needs = [(demand.gate, demand.need) for demand in request.demands]
        if job.gate is not None and (job.gate, job.need) not in needs:
            findings.outdated.append(Line(job.gate, job.handler, job.need, 1, job.id))
        if job.gate is not None and (job.promoted_at or 0) > job.due_at:
            unit.came_from[job.id] = job.gate
        unit.leave_line(job)
        unit.applicants[job.id] = (request.demands, request.max_attempts)


def _fail(unit: UnitOfWork, job: JobState, failure: Failed, worker_id: int) -> None:
    job.max_attempts = failure.max_attempts
    unit.record_failure(job, failure.error, job.attempts)
    unit.charges += failure.charges
    if failure.retry_in is None:
        unit.bury(job, failure.error, has_hook=failure.has_hook, worker_id=worker_id)
    else:
        unit.leave_line(job)
        unit.requeue(job, Stage.SCHEDULED, unit.now + failure.retry_in)


def _snooze(unit: UnitOfWork, job: JobState, report: Snoozed) -> None:
    unit.refund(job)
    job.snoozes += 1
    if report.key is None:
        return unit.requeue(job, Stage.SCHEDULED, unit.now + report.duration)
    # It waits in the snooze's line with the others, so that releasing the snooze frees it too.
    unit.charges.append(snooze := demands.snooze(report.key, report.duration))
    unit.park(job, replace(snooze, units=0))
    job.due_at = unit.now
    unit.parked[snooze.gate] += 1
    unit.snoozed.append(job)


def _decline(
    unit: UnitOfWork,
    job: JobState,
    report: Declined,
    others: dict[int, WorkerInfo],
    findings: Findings,
) -> None:
    # A worker's info lists handlers and a budget, but not the fields or steps that the code knows.
    infos_tell = report.wanted is None or report.cost is not None
    able = (other.can_run(job.queue, job.handler, report.cost or 1) for other in others.values())
    if infos_tell and any(able):
        release(unit, job)
        findings.left_for_others.add(job.handler)
        return
    unit.refund(job)
    unit.leave_line(job)
    unit.requeue(job, Stage.UNSERVED)
    job.gate, job.need = demands.handler_gate(job.handler), ""
    if report.wanted is not None:
        job.gate = demands.unfit_gate(job.handler, report.wanted)
        findings.unfit.add(job.gate)


def _bury_unstarted(unit: UnitOfWork, job: JobState, reason: str) -> None:
    error = ErrorText(InvalidJob.__name__, reason)
    unit.record_failure(job, error, job.attempts + 1)
    unit.bury(job, error, has_hook=True, worker_id=NOBODY)
    unit.meter(job, OutcomeKind.BURIED)
