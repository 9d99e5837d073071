"""What a page has shown. Each action carries it, and is refused if it no longer holds."""

from queuety_async import JobRecord, LimitRecord, WorkflowRecord


def fate(job: JobRecord) -> str:
    """For cancelling and deleting, which mean the same whichever wait the job is in."""
    return f"{job.status} {job.finished_at and job.finished_at.timestamp()}"


def run(job: JobRecord) -> str:
    return f"{fate(job)} {job.attempts} {job.available_at.timestamp()}"


def question(workflow: WorkflowRecord | None) -> str:
    """For a signal: the step that the workflow has come to."""
    if workflow is None or not workflow.steps:
        return "no step"
    return f"{len(workflow.steps)} {workflow.steps[-1].status}"


def override(limit: LimitRecord | None) -> str:
    return str(limit.capacity) if limit is not None and limit.overridden else "none"
