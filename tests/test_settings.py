import logging
import socket
import traceback
from dataclasses import asdict
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from queuety_async import ConfigurationError, InvalidState, Queuety, QueuetyError


def test_the_defaults_are_the_documented_ones():
    assert asdict(Queuety().settings) == {
        "database_url": None,
        "schema": "queuety",
        "pool_size": 10,
        "retry_backoff": "exponential",
        "max_execution_time": 300,
        "stale_timeout": 30,
        "shutdown_grace": 25,
        "poll_interval": 1,
        "retention_days": 7,
        "max_payload_bytes": 16 * 2**20,
        "queue_cost_budgets": {},
        "group_cost_budgets": {},
        "auto_migrate": True,
    }


def test_a_keyword_beats_the_environment_even_when_it_is_zero_or_false(monkeypatch):
    monkeypatch.setenv("QUEUETY_SHUTDOWN_GRACE", "9")
    monkeypatch.setenv("QUEUETY_AUTO_MIGRATE", "nonsense")
    monkeypatch.setenv("QUEUETY_POOL_SIZE", "4")
    settings = Queuety(shutdown_grace=0, auto_migrate=False, pool_size=None).settings
    assert (settings.shutdown_grace, settings.auto_migrate, settings.pool_size) == (0, False, 4)


@pytest.mark.parametrize(
    ("setting", "typed", "meant"),
    [
        ("database_url", " sqlite:///jobs.db\n", "sqlite:///jobs.db"),
        ("database_url", "postgresql+psycopg_async:///x", "postgresql+psycopg_async:///x"),
        ("poll_interval", ".5", 0.5),
        ("poll_interval", " 2 \r", 2),
        ("poll_interval", "", 1),
        ("pool_size", "05", 5),
        ("max_payload_bytes", "1_000_000", 1_000_000),
        ("retention_days", "0.5", 0.5),
        ("retry_backoff", "Linear", "linear"),
        ("retry_backoff", "10", (10,)),
        ("retry_backoff", "10, 30,60,", (10, 30, 60)),
        ("retry_backoff", "[1, .5]", (1, 0.5)),
        ("retry_backoff", "1 2", (1, 2)),
        ("queue_cost_budgets", "llm=40, media = 8,", {"llm": 40, "media": 8}),
        ("group_cost_budgets", '{"tenant:7": 3}', {"tenant:7": 3}),
        ("group_cost_budgets", "tenant=7=3", {"tenant=7": 3}),
        ("auto_migrate", "False", False),
        ("auto_migrate", "0", False),
        ("auto_migrate", "OFF", False),
        ("auto_migrate", "yes", True),
    ],
)
def test_the_environment_is_read_as_people_type_it(monkeypatch, setting, typed, meant):
    monkeypatch.setenv(f"QUEUETY_{setting.upper()}", typed)
    assert getattr(Queuety().settings, setting) == meant


@pytest.mark.parametrize(
    ("variable", "typed"),
    [
        ("QUEUETY_STALE_TIMEOUT", "30s"),
        ("QUEUETY_STALE_TIMEOUT", "nan"),
        ("QUEUETY_POLL_INTERVAL", "inf"),
        ("QUEUETY_POLL_INTERVAL", "1,5"),
        ("QUEUETY_POOL_SIZE", "2.5"),
        ("QUEUETY_MAX_PAYLOAD_BYTES", "16MB"),
        ("QUEUETY_RETENTION_DAYS", "-1"),
        ("QUEUETY_RETRY_BACKOFF", "exponental"),
        ("QUEUETY_RETRY_BACKOFF", "10s,1m"),
        ("QUEUETY_QUEUE_COST_BUDGETS", "llm:40"),
        ("QUEUETY_QUEUE_COST_BUDGETS", "llm=40,llm=4"),
        ("QUEUETY_QUEUE_COST_BUDGETS", "{'llm': 40}"),
        ("QUEUETY_AUTO_MIGRATE", "maybe"),
        ("QUEUETY_SCHEMA", "jobs; drop"),
    ],
)
def test_a_variable_that_cannot_be_read_is_refused_by_name(monkeypatch, variable, typed):
    monkeypatch.setenv(variable, typed)
    with pytest.raises(ConfigurationError, match=variable) as refusal:
        Queuety()
    assert typed in str(refusal.value)


@pytest.mark.parametrize(
    "keyword",
    [
        {"pool_size": 0},
        {"pool_size": True},
        {"pool_size": 10**5000},
        {"poll_interval": 0},
        {"poll_interval": "1"},
        {"stale_timeout": 0.001},
        {"max_execution_time": timedelta(seconds=-1)},
        {"max_payload_bytes": 2**29},
        {"retry_backoff": []},
        {"queue_cost_budgets": {"llm": 0}},
        {"auto_migrate": "false"},
    ],
    ids=lambda keyword: next(iter(keyword)),
)
def test_a_bad_keyword_is_refused_by_name(keyword):
    with pytest.raises(ConfigurationError, match=next(iter(keyword))):
        Queuety(**keyword)


def test_a_misspelt_keyword_gets_the_right_spelling():
    with pytest.raises(ConfigurationError, match="did you mean 'stale_timeout'"):
        Queuety(stale_timout=5)


def test_durations_may_be_timedeltas():
    minute = timedelta(minutes=1)
    settings = Queuety(stale_timeout=minute, retry_backoff=[minute, 5]).settings
    assert (settings.stale_timeout, settings.retry_backoff) == (60, (60, 5))


async def test_configure_keeps_the_other_settings_and_is_refused_once_open():
    app = Queuety(pool_size=3, retry_backoff=[1, 2])
    app.configure("sqlite:///:memory:", stale_timeout=5)
    settings = app.settings
    assert (settings.pool_size, settings.retry_backoff, settings.stale_timeout) == (3, (1, 2), 5)
    async with app:
        with pytest.raises(InvalidState):
            app.configure(pool_size=4)


SECRET = "hunter2"


async def all_that_is_said_about(url, caplog):
    caplog.set_level(logging.DEBUG)
    said = []
    with pytest.raises(QueuetyError) as refusal:
        app = Queuety(url)
        said += [repr(app), repr(app.settings), repr(app.worker())]
        await app.__aenter__()
    said += [repr(refusal.value), *traceback.format_exception(refusal.value), caplog.text]
    return "\n".join(said)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:{secret}@{host}/db",
        "postgresql://me:a@{secret}@{host}/db",
        "postgresql://me:{secret}/a@{host}/db",
        "postgresql://me:{secret}#a@{host}/db",
        "postgresql://me:{secret}?a@{host}/db",
        "postgresql://me:[{secret}@{host}/db",
        "postgresql://me:{secret}@{host}/db?sslmode=perhaps",
        "postgresql://me@{host}/db?password={secret}",
        "postgresql://me@{host}/db?password={secret}&broken",
        "postgresql:/me:{secret}@{host}/db",
        "mysql://me:{secret}@{host}/db",
        "sqlite://me:{secret}@{host}/db",
        "me:{secret}@{host}/db",
        '"postgresql://me:{secret}@{host}/db"',
        "host=127.0.0.1 password={secret}",
    ],
)
async def test_no_error_log_or_repr_shows_the_password(url, closed_port, caplog):
    url = url.format(secret=SECRET, host=f"127.0.0.1:{closed_port}")
    assert SECRET not in await all_that_is_said_about(url, caplog)


async def test_nor_does_a_refusal_by_a_live_server(postgres_url, caplog):
    parts = urlsplit(postgres_url)
    stranger = f"nobody_by_this_name:{SECRET}@{parts.netloc.rpartition('@')[2]}"
    said = await all_that_is_said_about(parts._replace(netloc=stranger).geturl(), caplog)
    assert "nobody_by_this_name" in said
    assert SECRET not in said


def test_a_url_of_an_unknown_type_is_refused():
    with pytest.raises(ConfigurationError, match=r"must be a string, not a bytes$"):
        Queuety(b"sqlite:///jobs.db")
