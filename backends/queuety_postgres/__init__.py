"""The Postgres backend, on asyncpg."""

from queuety_postgres.storage import PostgresStorage

__all__ = ["PostgresStorage"]
