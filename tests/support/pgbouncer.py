"""PgBouncer in transaction mode, on loopback, in front of a test's own Postgres."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from tests.support.postgres import HOST, SUPERUSER, free_port

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(server_port, folder, database="postgres"):
    """Yields its URL. It has fewer server connections than its clients, so they must share."""
    port, config, log = free_port(), folder / "pgbouncer.ini", folder / "pgbouncer.log"
    config.write_text(
        f"[databases]\n{database} = host={HOST} port={server_port} user={SUPERUSER}\n"
        f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n"
    )
    unprivileged = ["--user=nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    with log.open("w") as output:
        process = subprocess.Popen([PGBOUNCER, *unprivileged, config], stdout=output, stderr=output)
    try:
        patience = time.monotonic() + 30
        while not _listens(port):
            assert process.poll() is None and time.monotonic() < patience, log.read_text()
            time.sleep(0.02)
        yield f"postgresql://{SUPERUSER}@{HOST}:{port}/{database}"
    finally:
        process.kill()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
