"""What each of a worker's reports does to its job."""

from collections.abc import Sequence

from msgspec import Struct

from queuety_async.errors import InvalidJob
from queuety_async.jobs.outcome import OutcomeKind
from queuety_async.ledger.ledger import NOBODY, Ledger
from queuety_async.ledger.manifest import Manifest, live_manifests
from queuety_async.ledger.outcomes import (
    Application,
    Completed,
    Declined,
    ErrorText,
    Failed,
    Report,
    Snoozed,
    StepRequest,
    Suspended,
)
from queuety_async.ledger.steps import note_failed_steps, open_steps
from queuety_async.limits import demands
from queuety_async.storage.jobs import JobState, JobStatus, Line, Stage


class Findings(Struct):
    """What the worker should know afterwards."""

    left_for_others: set[str] = set()  # handlers
    unfit: set[str] = set()  # the gates at which it has left jobs that it does not fit
    outdated: list[Line] = []  # parked under a limit that the code no longer has


async def apply_reports(ledger: Ledger, worker_id: int, reports: Sequence[Report]) -> Findings:
    findings = Findings()
    jobs = await ledger.load([report.job_id for report in reports])
    others: dict[int, Manifest] = {}
    if any(isinstance(report, Declined) for report in reports):
        others = await live_manifests(ledger.tx, ledger.now)
        others.pop(worker_id, None)
    suspended: list[tuple[JobState, StepRequest]] = []
    failed_steps: dict[int, int] = {}

    for report in reports:
        job = jobs.get(report.job_id)
        if job is None or (job.worker_id, job.token) != (worker_id, report.token):
            continue
        match report:
            case Completed() if job.status != JobStatus.CANCELLED:
                ledger.end(job, JobStatus.COMPLETED, report.result, report.note)
            case _ if job.status in (JobStatus.COMPLETED, JobStatus.CANCELLED):
                ledger.end(job, job.status)
            case Application():
                _apply(ledger, job, report, findings)
            case Failed():
                _fail(ledger, job, report, worker_id)
                if job.id in ledger.endings and report.failed_step is not None:
                    failed_steps[job.id] = report.failed_step
            case Snoozed():
                ledger.refund(job)
                job.snoozes += 1
                ledger.requeue(job, Stage.SCHEDULED, ledger.now + report.duration)
                if report.key is not None:
                    ledger.charge(demands.snooze(report.key, report.duration))
            case Suspended():
                ledger.refund(job)
                suspended.append((job, report.step))
            case Declined():
                _decline(ledger, job, report, others, findings)
            case _:
                release(ledger, job)
    await open_steps(ledger, suspended)
    await note_failed_steps(ledger, failed_steps)
    return findings


def release(ledger: Ledger, job: JobState) -> None:
    if job.status in (JobStatus.COMPLETED, JobStatus.CANCELLED):
        ledger.end(job, job.status)
    else:
        ledger.refund(job)
        ledger.requeue(job, Stage.READY)


def _apply(ledger: Ledger, job: JobState, application: Application, findings: Findings) -> None:
    if job.status == JobStatus.PROCESSING:  # it was admitted, and the answer was lost
        ledger.admitted[job.id] = job
    elif reason := demands.never_fits(application.demands):
        _bury_unstarted(ledger, job, reason)
    else:
        needs = [(demand.gate, demand.need) for demand in application.demands]
        if job.gate is not None and (job.gate, job.need) not in needs:
            findings.outdated.append(Line(job.gate, job.handler, job.need, 1, job.id))
        ledger.leave_line(job)
        ledger.applicants[job.id] = (application.demands, application.max_attempts)


def _fail(ledger: Ledger, job: JobState, failure: Failed, worker_id: int) -> None:
    job.max_attempts = failure.max_attempts
    ledger.record_failure(job, failure.error, job.attempts)
    for demand in failure.charges:
        ledger.charge(demand)
    if failure.retry_in is None:
        ledger.bury(job, failure.error, has_hook=failure.has_hook, worker_id=worker_id)
    else:
        ledger.leave_line(job)
        ledger.requeue(job, Stage.SCHEDULED, ledger.now + failure.retry_in)


def _decline(
    ledger: Ledger, job: JobState, report: Declined, others: dict[int, Manifest], findings: Findings
) -> None:
    # A manifest lists handlers and a budget, but not the fields or steps that the code knows.
    manifests_tell = report.wanted is None or report.cost is not None
    able = (other.can_run(job.queue, job.handler, report.cost or 1) for other in others.values())
    if manifests_tell and any(able):
        release(ledger, job)
        findings.left_for_others.add(job.handler)
        return
    ledger.refund(job)
    ledger.leave_line(job)
    ledger.requeue(job, Stage.UNSERVED)
    job.gate, job.need = demands.handler_gate(job.handler), ""
    if report.wanted is not None:
        job.gate = demands.unfit_gate(job.handler, report.wanted)
        findings.unfit.add(job.gate)


def _bury_unstarted(ledger: Ledger, job: JobState, reason: str) -> None:
    error = ErrorText(InvalidJob.__name__, reason)
    ledger.record_failure(job, error, job.attempts + 1)
    ledger.bury(job, error, has_hook=True, worker_id=NOBODY)
    ledger.meter(job, OutcomeKind.BURIED)
