"""The statements of a procedure, on one session."""

from queuety_postgres.inserts import Inserts
from queuety_postgres.lines import Lines
from queuety_postgres.queries import Queries
from queuety_postgres.transitions import Transitions


class PostgresTransaction(Inserts, Transitions, Lines, Queries):
    pass
