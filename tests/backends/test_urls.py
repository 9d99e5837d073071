from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuety_async import ConfigurationError, Queuety
from queuety_postgres.address import parse_address
from queuety_sqlite.location import parse_location

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
text = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=20)


def options_of(dsn):
    return dict(parse_qsl(urlsplit(dsn).query))


@seeded
@given(text)
def test_an_encoded_password_reaches_the_driver_and_no_message(password):
    address = parse_address(f"postgres://user:{quote(password, safe='')}@db:5432/name")
    assert options_of(address.dsns[0])["password"] == password
    assert repr(address) == "Address(connect_timeout=None)"
    assert address.redact(password) in ("***", "*" * 9)


@seeded
@given(st.text("@/?#:[]%& x1", min_size=1, max_size=5))
def test_a_raw_password_is_understood_or_refused_without_being_quoted(middle):
    password = f"SECRET{middle}HIDDEN"
    try:
        given = options_of(parse_address(f"postgres://user:{password}@db/name").dsns[0])
    except ConfigurationError as error:
        assert "SECRET" not in str(error) and "HIDDEN" not in str(error)
    else:
        assert (given["host"], given["dbname"]) == ("db", "name")
        assert given["password"] == unquote(password)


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
    others = "channel_binding=prefer&keepalives_idle=30&pgbouncer=true"
    address = parse_address(f"postgresql+asyncpg://h?ssl=true&connect_timeout=7&{others}")
    expected = {"host": "h", "sslmode": "require", "application_name": "queuety"}
    assert (options_of(*address.dsns), address.connect_timeout) == (expected, 7)


@pytest.mark.parametrize(
    "option",
    [
        "channel_binding=require",
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "requirepeer=postgres",
        "target_session_attrs=standby",
        "sslrootcert=system&sslmode=require",
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(option):
    with pytest.raises(ConfigurationError, match=option.partition("=")[0]):
        parse_address(f"postgresql://h/d?{option}")


def test_a_security_option_in_the_environment_is_refused_too(monkeypatch):
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    with pytest.raises(ConfigurationError, match="PGCHANNELBINDING"):
        parse_address("postgresql://h/d")


@pytest.mark.parametrize(
    ("rest", "hosts"),
    [
        ("/d?host=/var/run/postgresql", [("/var/run/postgresql", None)]),
        ("localhost:5433/d?host=/socket", [("/socket", "5433")]),
        ("/d?host=/cloudsql/shop:europe:main", [("/cloudsql/shop:europe:main", None)]),
        ("[::1]:5432,b:5433/d", [("[::1]", "5432"), ("b", "5433")]),
        ("/d?host=a:5432&host=b:5433", [("a", "5432"), ("b", "5433")]),
        ("/d?host=a,b&port=6000", [("a", "6000"), ("b", "6000")]),
    ],
)
def test_sockets_and_lists_of_hosts_are_read_as_libpq_reads_them(rest, hosts):
    found = map(options_of, parse_address(f"postgres://{rest}").dsns)
    assert [(options["host"], options.get("port")) for options in found] == hosts


async def test_a_sqlite_file_may_have_spaces_and_accents_in_its_path(tmp_path):
    file = tmp_path / "my jöbs #1.db"
    async with Queuety(f"sqlite+aiosqlite:///{file}") as app:
        await app.dispatch("anything")
    assert file.exists()
