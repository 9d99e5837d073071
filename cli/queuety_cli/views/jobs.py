"""Jobs, in a list and one at a time."""

import json
from collections.abc import Sequence

from queuety_async import (
    Dependencies,
    JobList,
    JobRecord,
    Progress,
    StepRecord,
    WorkflowRecord,
    to_plain,
)
from queuety_cli.text import moment
from queuety_cli.views.screen import facts, quote, say, table

_LONGEST_VALUE = 4000
_LONGEST_ERROR = 60


def show_jobs(jobs: JobList, *, page_is_full: bool) -> None:
    """A row for each job."""
    if jobs.stopped_at is not None:
        say(
            f"Looked back to job {jobs.stopped_at}. To go on, add --before {jobs.stopped_at}.",
            "yellow",
        )
    if not jobs:
        return say("No job matches.")
    table(
        [">id", "handler", "queue", "status", ">attempts", "created", "last error"],
        (
            [
                job.id,
                job.handler,
                job.queue,
                job.status,
                _attempts(job, "/"),
                f"{job.created_at.astimezone():%b %d %H:%M}",
                _last_error(job),
            ]
            for job in jobs
        ),
    )
    if page_is_full:
        say(f"For older jobs, add --before {jobs[-1].id}.", "dim")


def show_job(
    job: JobRecord, explanation: str, dependencies: Dependencies, workflow: WorkflowRecord | None
) -> None:
    """All that is known of it."""
    say(explanation, "bold")
    say()
    facts(
        {
            "handler": job.handler,
            "queue": job.queue,
            "priority": job.priority.name.lower(),
            "status": job.status,
            "attempts": _attempts(job, " of "),
            "created": job.created_at,
            "due": job.available_at,
            "started": job.started_at,
            "finished": job.finished_at,
            "progress": job.progress and _progress(job.progress),
            "parent": job.parent_id,
            "waits for": _listed(dependencies.waits_for),
            "needed by": _listed(dependencies.dependants),
            "meta": _listed([f"{key}={value}" for key, value in job.meta.items()]),
            "payload": _as_json(job.payload),
            "result": None if job.result is None else _as_json(job.result),
            "note": job.note,
        }
    )
    if workflow is not None:
        _show_workflow(workflow)
    for error in job.errors:
        say()
        say(f"Attempt {error.attempt} failed at {moment(error.at)}", "red")
        quote(error.traceback or f"{error.type}: {error.message}")


def _attempts(job: JobRecord, of: str) -> str:
    """A retry by hand gives one more run than the job was allowed."""
    return f"{job.attempts}{f'{of}{job.max_attempts}' if job.attempts <= job.max_attempts else ''}"


def _show_workflow(workflow: WorkflowRecord) -> None:
    say()
    table(
        [">step", "kind", "name", "status", "jobs", "until", "note"],
        (
            [s.number, s.kind, s.name or None, s.status, _children(s), s.until, _note(s)]
            for s in workflow.steps
        ),
    )
    if workflow.max_cost_units is not None:
        say(f"Budget: {workflow.cost_units_used:,} of {workflow.max_cost_units:,} cost units used.")
    if workflow.unread_signals:
        say(f"Signals not yet read: {_listed(workflow.unread_signals)}.")


def _note(step: StepRecord) -> str | None:
    return "; ".join(filter(None, [step.winner and f"{step.winner} won", step.note])) or None


def _children(step: StepRecord) -> str | None:
    if step.size > 1 and step.kind != "race":
        return f"{step.completed:,} of {step.size:,} completed, {step.failed:,} failed"
    return _listed(step.job_ids) or None


def _progress(progress: Progress) -> str:
    total = "" if progress.total is None else f" of {progress.total:,}"
    return f"{progress.done:,}{total}" + (f": {progress.message}" if progress.message else "")


def _last_error(job: JobRecord) -> str | None:
    if not job.errors:
        return None
    text = f"{job.errors[-1].type}: {job.errors[-1].message}"
    return text if len(text) <= _LONGEST_ERROR else f"{text[: _LONGEST_ERROR - 3]}..."


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


def _as_json(value: object) -> str:
    text = json.dumps(to_plain(value), ensure_ascii=False)
    if (surplus := len(text) - _LONGEST_VALUE) > 0:
        return f"{text[:_LONGEST_VALUE]}... (--format json has the other {surplus:,} characters)"
    return text
