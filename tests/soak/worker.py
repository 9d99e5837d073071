"""One of the soak's workers."""

import time

from queuety_async import StorageUnavailable
from tests.soak.jobs import app, journal
from tests.support.processes import serve


def main():
    """A worker does not start during an outage, so this tries again as a supervisor would."""
    for _ in range(100):
        try:
            return serve(app, journal, queues=["critical", "*"])
        except StorageUnavailable:
            time.sleep(0.3)


if __name__ == "__main__":
    main()
