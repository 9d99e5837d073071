"""A Postgres URL, read as libpq reads it, and turned into what asyncpg accepts.

An option that asyncpg lacks is dropped only if the connection is no weaker without it.
"""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode, urlsplit

from queuety_async.errors import ConfigurationError

# Meant for other clients. asyncpg would pass them to the server, which refuses them.
_HARMLESS = re.compile(
    "client_encoding|connection_limit|fallback_application_name|keepalives.*|load_balance_hosts"
    "|(max|min)_protocol_version|pgbouncer|pool_timeout|(prepared_)?statement_cache_size|schema"
    "|sslcompression|supa|tcp_user_timeout"
)
# Each option that asyncpg lacks, with the values that ask for nothing.
_UNSUPPORTED = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "replication": ("0", "false", "no", "off"),
    "requiressl": ("0",),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    **dict.fromkeys(("hostaddr", "require_auth", "requirepeer", "sslcrldir", "sslkeylogfile"), ()),
    **dict.fromkeys(("oauth_client_id", "oauth_client_secret", "oauth_issuer", "oauth_scope"), ()),
    **dict.fromkeys(("scram_client_key", "scram_server_key"), ()),
}
_FILES = ("sslrootcert", "sslcrl", "sslcert", "sslkey")
# libpq also reads these from the environment, as PGCHANNELBINDING and so on.
_IN_ENVIRONMENT = (*_UNSUPPORTED, *_FILES, "sslmode", "target_session_attrs")
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
_HOST = r"(\[[^\]]+\]|[^:,\[\]]*)(?::(\d{0,5}))?"

Options = dict[str, str]


@dataclass(frozen=True)
class Address:
    dsns: tuple[str, ...] = field(repr=False)  # one for each host
    options: Mapping[str, str] = field(repr=False)
    passwords: tuple[str, ...] = field(repr=False)
    connect_timeout: float | None

    def redact(self, message: str) -> str:
        for password in self.passwords:
            message = message.replace(password, "***")
        return message

    def tls(self) -> ssl.SSLContext | None:
        """Return a context if asyncpg cannot make the right one from the URL."""
        options = self.options
        for name in _FILES:
            if options.get(name, "system") != "system" and not os.path.exists(options[name]):
                raise ConfigurationError(f"the {name} of database_url, {options[name]}, is missing")
        if options.get("sslrootcert") != "system":
            return None
        context = ssl.create_default_context()
        if certificate := options.get("sslcert"):
            context.load_cert_chain(
                certificate, options.get("sslkey"), options.get("sslpassword", "")
            )
        return context


def parse_address(url: str) -> Address:
    # No message here quotes the URL: when it is malformed, any part may be the password.
    try:
        parts = urlsplit(url)
        credentials, _, authority = parts.netloc.rpartition("@")
        options = _read_options(parts.query)
        if "@" in credentials + parts.path + "".join(options) or "#" in url:
            raise ValueError
        hosts = _take_hosts(authority, options)
        timeout = float(options.pop("connect_timeout", 0))
    except ValueError:
        raise ConfigurationError(
            "database_url is not of the form postgresql://user:password@host:5432/name; "
            "percent-encode any @ / ? # [ or ] in the user or password"
        ) from None

    user, _, password = credentials.partition(":")
    given = {"user": user, "password": password, "dbname": parts.path[1:]}
    options = {name: unquote(value) for name, value in given.items() if value} | options
    options = _supported(options)
    if len(hosts) > 1:
        options.setdefault("target_session_attrs", "read-write")
    options.setdefault("application_name", "queuety")

    secrets = (password, unquote(password), options.get("password"), options.get("sslpassword"))
    return Address(
        dsns=tuple(f"postgresql://?{urlencode(options | host)}" for host in hosts),
        options=options,
        passwords=tuple(secret for secret in secrets if secret),
        connect_timeout=timeout if timeout > 0 else None,
    )


def _read_options(query: str) -> Options:
    options: Options = {}
    for name, value in (pair.split("=", 1) for pair in query.split("&") if pair):
        # A plus is a plus, as in a password, except among the words of a command line.
        value = unquote(value.replace("+", " ") if name == "options" else value)
        is_listed = name in ("host", "port") and name in options  # as SQLAlchemy lists them
        options[unquote(name)] = f"{options[name]},{value}" if is_listed else value
    return {name: value for name, value in options.items() if value}


def _take_hosts(authority: str, options: Options) -> list[Options]:
    """The options `host` and `port` overrule those before the slash."""
    hosts, ports = _split_hosts(authority)
    hosts = [unquote(host) for host in hosts]
    if "host" not in options and not any(hosts) and "hostaddr" in options:
        options["host"] = options.pop("hostaddr")
    if "host" in options:
        hosts, own_ports = _split_hosts(options.pop("host"))
        ports = own_ports if any(own_ports) else ports
    if "port" in options:
        ports = [port and str(int(port)) for port in options.pop("port").split(",")]
    pairs = zip(hosts, ports * len(hosts) if len(ports) == 1 else ports, strict=True)
    return [{"host": host, "port": port} for host, port in pairs]


def _split_hosts(listed: str) -> tuple[list[str], list[str]]:
    hosts, ports = [], []
    for entry in listed.split(","):
        if entry.startswith("/"):  # a socket's folder, which may have colons in its name
            hosts.append(entry)
            ports.append("")
            continue
        is_bare_ipv6 = re.fullmatch(r"[0-9a-fA-F.]*(:[0-9a-fA-F.]*){2,}", entry)
        if not (found := re.fullmatch(_HOST, f"[{entry}]" if is_bare_ipv6 else entry)):
            raise ValueError
        hosts.append(found[1])
        ports.append(found[2] or "")
    return hosts, ports


def _supported(given: Options) -> Options:
    options = {name: value for name, value in given.items() if not _HARMLESS.fullmatch(name)}
    if mode := options.pop("ssl", "").lower():
        options.setdefault("sslmode", _SSL_MODES.get(mode, mode))
    sources = {name: f"{name} in database_url" for name in options}
    for name in _IN_ENVIRONMENT:
        variable = f"PG{name.replace('_', '').upper()}"
        if name not in options and (value := os.environ.get(variable)):
            options[name], sources[name] = value, f"{variable}, the default of {name},"

    for name in sorted(options.keys() & _UNSUPPORTED.keys()):
        if options.pop(name).lower() not in _UNSUPPORTED[name]:
            raise ConfigurationError(
                f"{sources[name]} asks for something that asyncpg cannot do: remove it. "
                "To be sure of the server, use sslmode=verify-full, with sslrootcert=system "
                "if a public authority signed its certificate"
            )
    if options.get("target_session_attrs") in ("read-only", "standby", "prefer-standby"):
        raise ConfigurationError(
            f"{sources['target_session_attrs']} asks for a standby, but the queue must write"
        )
    if options.get("sslrootcert") == "system":
        if options.setdefault("sslmode", "verify-full") != "verify-full":
            raise ConfigurationError("sslrootcert=system needs sslmode=verify-full, or no sslmode")
        for name in options.keys() & {
            "sslcrl",
            *(f"ssl_{end}_protocol_version" for end in ("min", "max")),
        }:
            raise ConfigurationError(f"{name} needs a file as its sslrootcert, and not 'system'")
    return options
