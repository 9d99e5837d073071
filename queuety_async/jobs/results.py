"""A stored result, as the type that its job's class promises."""

from typing import Any

from queuety_async.errors import ResultUnavailable
from queuety_async.jobs import codec
from queuety_async.jobs.definition import Definition


def read_result(
    definition: Definition | None, job_id: int, stored: str | None, note: str | None
) -> Any:
    if note is not None:
        raise ResultUnavailable(f"job {job_id} completed, but {note}")
    if stored is None:
        return None
    try:
        return codec.decode(stored) if definition is None else definition.read_result(stored)
    except codec.MISFITS as error:
        raise ResultUnavailable(
            f"job {job_id} completed, but its result does not fit the type that `handle` "
            f"is annotated with: {codec.misfit(error)}"
        ) from None
