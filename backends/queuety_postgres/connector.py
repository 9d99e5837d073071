"""Opening a connection: to the first host that will do, and whatever the database's defaults."""

import asyncio
import errno
import ssl

import asyncpg

from queuety_async.errors import ConfigurationError, StorageDown, StorageUnavailable
from queuety_async.settings import Settings
from queuety_postgres.address import parse_address
from queuety_postgres.session import DRIVER_ERRORS, Row, Session

# SQL_ASCII stores any bytes as they come.
_ENCODINGS = ("UTF8", "SQL_ASCII")
_UNDO_DEFAULTS = """
set default_transaction_isolation = 'read committed';
select set_config(name, '0', false) from pg_settings where name = 'idle_session_timeout'"""
_IS_READ_COMMITTED = "select where current_setting('transaction_isolation') = 'read committed'"
_BAD_OPTIONS = (
    ValueError,
    OverflowError,
    asyncpg.UndefinedObjectError,
    asyncpg.InvalidParameterValueError,
)
_HANGING_UP = 0.25


class NoConnectionLeft(StorageUnavailable):
    """The server, the database or the role has reached its limit of connections."""


class Connector:
    def __init__(self, settings: Settings) -> None:
        self.behind_pooler = False
        self._address = parse_address(settings.database_url or "")
        self._schema = settings.schema
        self._patience = self._address.connect_timeout or settings.database_deadline
        self._first_host = 0

    async def connect(self, *, for_handler: bool = False) -> Session:
        """A handler's connection keeps the defaults, which its statements may rely on."""
        errors: list[Exception] = []
        dsns, first = self._address.dsns, self._first_host
        for host in [*range(first, len(dsns)), *range(first)]:
            self._first_host = (host + 1) % len(dsns)  # in case our caller gives up on this one
            try:
                async with asyncio.timeout(self._patience):
                    session = await self._open(dsns[host], for_handler)
            except ConfigurationError:
                raise
            except ssl.SSLError as error:  # some are also a ValueError
                errors.append(error)
            except _BAD_OPTIONS as error:
                cause = self._address.redact(str(error))
                raise ConfigurationError(f"database_url is not usable: {cause}") from None
            except DRIVER_ERRORS as error:
                errors.append(error)
            else:
                self._first_host = host
                return session

        causes = self._address.redact("; ".join(str(e) or "no answer in time" for e in errors))
        kind = StorageDown if all(map(_shows_it_down, errors)) else StorageUnavailable
        if any(isinstance(error, asyncpg.TooManyConnectionsError) for error in errors):
            kind = NoConnectionLeft
        raise kind(f"cannot connect to Postgres: {causes}")

    async def _open(self, dsn: str, for_handler: bool) -> Session:
        is_cached = not self.behind_pooler
        connection = await self._dial(dsn, is_cached)
        try:
            # A pooler makes up the process id. Prepared statements do not survive behind it.
            probe = f"select where pg_backend_pid() = {connection.get_server_pid()}"
            if is_cached and await connection.execute(probe) != "SELECT 1":
                self.behind_pooler = True
                connection.terminate()
                return await self._open(dsn, for_handler)
            if (encoding := connection.get_settings().server_encoding) not in _ENCODINGS:
                raise ConfigurationError(
                    f"the database's encoding is {encoding}, which cannot store every payload and "
                    "result: put the queue in a database that was created with ENCODING 'UTF8'"
                )
            session = Session(connection, self._schema)
            if not is_cached:  # nor do settings
                session.must_begin = await connection.execute(_IS_READ_COMMITTED) != "SELECT 1"
            elif not for_handler:
                await connection.execute(_UNDO_DEFAULTS)
        except BaseException:
            connection.terminate()
            raise
        return session

    async def _dial(self, dsn: str, is_cached: bool) -> asyncpg.Connection[Row]:
        # Cancelled in its TLS negotiation, asyncpg leaves a failed future for the loop to report.
        dialling = asyncio.create_task(
            asyncpg.connect(
                dsn,
                ssl=self._address.tls(),
                statement_cache_size=200 if is_cached else 0,
                timeout=self._patience,
            )
        )
        try:
            return await asyncio.shield(dialling)
        except asyncio.CancelledError:
            dialling.add_done_callback(_hang_up)
            await asyncio.wait([dialling], timeout=_HANGING_UP)
            raise


def _shows_it_down(error: Exception) -> bool:
    """Return whether the server is stopped or starting, so that no other client has it either."""
    # For a name with several addresses, asyncio gives one error whose text holds the others.
    is_refused = isinstance(error, OSError) and f"[Errno {errno.ECONNREFUSED}]" in str(error)
    return is_refused or isinstance(error, FileNotFoundError | asyncpg.CannotConnectNowError)


def _hang_up(dialling: asyncio.Task[asyncpg.Connection[Row]]) -> None:
    if not dialling.cancelled() and dialling.exception() is None:
        dialling.result().terminate()
