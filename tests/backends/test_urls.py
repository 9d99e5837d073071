from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuety_async import ConfigurationError, Queuety
from queuety_postgres.address import parse_address
from queuety_sqlite.location import parse_location

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
text = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=20)


@seeded
@given(text)
def test_an_encoded_password_reaches_the_driver_and_no_message(password):
    address = parse_address(f"postgres://user:{quote(password, safe='')}@db:5432/name")
    assert unquote(urlsplit(address.dsn).password) == password
    assert repr(address) == "Address(connect_timeout=None)"
    assert address.redact(password) in ("***", "*" * 9)


@seeded
@given(st.text("@/?#:[]%& x1", min_size=1, max_size=5))
def test_a_raw_password_is_understood_or_refused_without_being_quoted(middle):
    password = f"SECRET{middle}HIDDEN"
    try:
        parts = urlsplit(parse_address(f"postgres://user:{password}@db/name").dsn)
    except ConfigurationError as error:
        assert "SECRET" not in str(error) and "HIDDEN" not in str(error)
    else:
        assert (parts.password, parts.hostname, parts.path) == (password, "db", "/name")


@seeded
@given(text)
def test_any_sqlite_url_is_a_place_or_a_clear_error(rest):
    try:
        location = parse_location(f"sqlite://{rest}")
    except ConfigurationError as error:
        assert "sqlite:///" in str(error)
    else:
        assert location.path is None or location.path.is_absolute()


def test_options_meant_for_other_clients_are_translated_or_dropped():
    address = parse_address(
        "postgresql+asyncpg://u@h/d?ssl=true&channel_binding=require&connect_timeout=7&pgbouncer=true"
    )
    assert parse_qs(urlsplit(address.dsn).query) == {
        "sslmode": ["require"],
        "application_name": ["queuety"],
    }
    assert address.connect_timeout == 7


@pytest.mark.parametrize(
    "url", ["postgres:///name?host=/var/run/postgresql", "postgres://[::1]:5432,b:5433/name"]
)
def test_sockets_and_lists_of_hosts_are_accepted(url):
    assert urlsplit(parse_address(url).dsn).netloc == urlsplit(url).netloc


async def test_a_sqlite_file_may_have_spaces_and_accents_in_its_path(tmp_path):
    file = tmp_path / "my jöbs #1.db"
    async with Queuety(f"sqlite+aiosqlite:///{file}") as app:
        await app.dispatch("anything")
    assert file.exists()
