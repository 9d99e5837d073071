"""A supervised worker process.

Its standard input is a pipe from the supervisor: first the plan, then any requests to stop. The
system closes that pipe however the supervisor dies, so no worker is left an orphan. Unlike a
forwarded signal, a request cannot be mistaken for a second one when the whole group is signalled.
"""

import os
import sys
import threading
from typing import BinaryIO

import click
import msgspec

from queuety_cli.work import process
from queuety_cli.work.plan import Plan
from queuety_cli.work.stopping import Stop, Stopper


def main() -> int:
    """Work as the supervisor says, and give the exit code."""
    orders = _take_standard_input()
    if not (plan := orders.readline()):
        return 0
    stopper = Stopper()
    threading.Thread(target=_obey, args=(orders, stopper), daemon=True).start()
    try:
        process.work(msgspec.json.decode(plan, type=Plan), stopper=stopper)
    except click.exceptions.Exit as failure:
        return failure.exit_code
    return 0


def _take_standard_input() -> BinaryIO:
    """A program that a job starts must not inherit the pipe, and read from it."""
    orders = os.fdopen(os.dup(0), "rb", buffering=0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return orders


def _obey(orders: BinaryIO, stopper: Stopper) -> None:
    for line in orders:
        stopper.request(Stop(line.decode().strip()))
    stopper.request(Stop.GRACEFULLY)


if __name__ == "__main__":
    sys.exit(main())
