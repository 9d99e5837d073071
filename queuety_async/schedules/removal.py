"""Telling a schedule that was removed from one whose workers are down. Only that one catches up."""

from queuety_async.jobs.options import DEFAULT_QUEUE
from queuety_async.ledger.manifest import read_manifest
from queuety_async.schedules.schedule import read_spec
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Lease, Timetable, among, at_least


async def note_removed(tx: Transaction, worker_id: int) -> None:
    """Mark the schedules that no live worker declares, if this worker has replaced one that did."""
    leases = await tx.find(Lease, at_least("expires_at", await tx.now()))
    declared = {name for lease in leases for name in read_manifest(lease).schedules}
    for own in (lease for lease in leases if lease.id == worker_id):
        serves = read_manifest(own).serves
        removed = [
            row
            for row in await tx.find(Timetable, among("removed", [0]))
            if row.name not in declared and row.declared_at < own.started_at
            if (spec := read_spec(row)) and serves(spec.goes_to or spec.queue or DEFAULT_QUEUE)
        ]
        for row in removed:
            row.removed = 1
        await tx.put(removed)
