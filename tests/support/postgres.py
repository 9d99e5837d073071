"""A Postgres server that lives for one test run or benchmark, built from the installed programs."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

StopMode = Literal["smart", "fast", "immediate"]

HOST = "127.0.0.1"
SUPERUSER = "postgres"


def find_programs() -> Path | None:
    """The folder that holds `initdb` and `pg_ctl`, or None if no server is installed."""
    if chosen := os.environ.get("QUEUETY_TEST_POSTGRES_BIN"):
        # Falling back would test another version than the one that was asked for.
        return Path(chosen).resolve() if _holds_programs(Path(chosen)) else None
    candidates = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=_version, reverse=True)
    if on_path := shutil.which("initdb"):
        candidates.insert(0, Path(on_path).resolve().parent)
    return next(filter(_holds_programs, candidates), None)


def free_port() -> int:
    """A loopback port that nothing listens on right now."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


class ThrowawayPostgres:
    """A new cluster on a free loopback port; leaving the block removes every trace of it.

    `settings` are lines of postgresql.conf, such as `{"fsync": False}`. The port and the data
    survive `stop` and `start`, so clients can ride out an outage.
    """

    def __init__(self, settings: Mapping[str, object] | None = None) -> None:
        programs = find_programs()
        if programs is None:
            raise RuntimeError(
                "initdb and pg_ctl were not found: install the PostgreSQL server, "
                "or set QUEUETY_TEST_POSTGRES_BIN to the folder that holds them"
            )
        self.port = free_port()
        self.url = f"postgresql://{SUPERUSER}@{HOST}:{self.port}/postgres"
        self._programs = programs
        self._settings = dict(settings or {})
        self._owner = _unprivileged_user() if os.geteuid() == 0 else None

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="queuety-postgres-"))
        self._data = self._folder / "data"
        self._log = self._folder / "server.log"
        try:
            self._create_cluster()
            self.start()
        except BaseException:
            self._remove()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._remove()

    def start(self) -> None:
        """Returns once the server accepts connections. Does nothing if it already runs."""
        if not self._is_running():
            self._run("pg_ctl", "start", "--wait", f"--log={self._log}")

    def stop(self, mode: StopMode = "fast") -> None:
        """Returns once the server is gone. The mode `immediate` stands in for a crash."""
        if self._is_running():
            self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def restart(self, mode: StopMode = "fast") -> None:
        self.stop(mode)
        self.start()

    def write(self, name: str, text: str) -> None:
        """Put a file in the data folder, such as pg_hba.conf. It counts from the next start."""
        (path := self._data / name).write_text(text)
        path.chmod(0o600)
        if self._owner:
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def _create_cluster(self) -> None:
        if self._owner:
            os.chown(self._folder, self._owner.pw_uid, self._owner.pw_gid)
        self._run(
            "initdb",
            f"--username={SUPERUSER}",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",  # Spares only initdb's own flush: the server still syncs its commits.
        )
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            # The default socket folder may be missing, or belong to the system's own server.
            "unix_socket_directories": "",
            **self._settings,
        }
        with (self._data / "postgresql.conf").open("a") as conf:
            for name, value in settings.items():
                escaped = str(value).replace("\\", "\\\\").replace("'", "''")
                conf.write(f"{name} = '{escaped}'\n")

    def _remove(self) -> None:
        try:
            self.stop("immediate")
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _is_running(self) -> bool:
        return self._run("pg_ctl", "status", check=False) == 0

    def _run(self, program: str, *arguments: str, check: bool = True) -> int:
        done = subprocess.run(
            [self._programs / program, *arguments, f"--pgdata={self._data}"],
            # The unprivileged user may not be allowed into the caller's folder.
            cwd=self._folder,
            # A developer's PGOPTIONS or PGPORT are meant for some other server.
            env={name: value for name, value in os.environ.items() if not name.startswith("PG")},
            user=self._owner.pw_uid if self._owner else None,
            group=self._owner.pw_gid if self._owner else None,
            extra_groups=[] if self._owner else None,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if check and done.returncode != 0:
            log = self._log.read_text(errors="replace")[-2000:] if self._log.exists() else ""
            raise RuntimeError(f"{program} {' '.join(arguments)} failed:\n{done.stdout}{log}")
        return done.returncode


def _holds_programs(folder: Path) -> bool:
    return all(os.access(folder / program, os.X_OK) for program in ("initdb", "pg_ctl"))


def _version(folder: Path) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", folder.parent.name)]


def _unprivileged_user() -> pwd.struct_passwd:
    # Postgres refuses to run as root.
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")
