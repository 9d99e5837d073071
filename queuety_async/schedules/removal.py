"""Telling a schedule that was removed from one whose workers are down. Only that one catches up."""

from queuety_async.definitions.options import DEFAULT_QUEUE
from queuety_async.schedules.schedule import read_spec
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Lease, ScheduleRow, among, at_least
from queuety_async.transitions.worker_info import read_info


async def note_removed(tx: Transaction, worker_id: int) -> None:
    """Mark the schedules that no live worker declares, if this worker has replaced one that did."""
    leases = await tx.find(Lease, at_least("expires_at", await tx.now()))
    declared = {name for lease in leases for name in read_info(lease).schedules}
    for own in (lease for lease in leases if lease.id == worker_id):
        serves = read_info(own).serves
        removed = [
            row
            for row in await tx.find(ScheduleRow, among("removed", [0]))
            if row.name not in declared and row.declared_at < own.started_at
            if (spec := read_spec(row)) and serves(spec.goes_to or spec.queue or DEFAULT_QUEUE)
        ]
        for row in removed:
            row.removed = 1
        await tx.put(removed)
