"""A Postgres URL as hosts hand it out, turned into one that asyncpg accepts."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from queuety_async.errors import ConfigurationError

# Meant for other clients. asyncpg would pass them to the server, which refuses them.
_FOREIGN_OPTIONS = re.compile(
    "channel_binding|connection_limit|fallback_application_name|gssencmode|keepalives.*|pgbouncer"
    "|pool_timeout|(prepared_)?statement_cache_size|schema|sslcompression|sslsni|supa"
    "|tcp_user_timeout"
)
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
_HOST = r"(\[[^\]]+\]|[^:,\[\]]*)(:\d{0,5})?"


@dataclass(frozen=True)
class Address:
    dsn: str = field(repr=False)
    passwords: tuple[str, ...] = field(repr=False)
    connect_timeout: float | None

    def redact(self, message: str) -> str:
        for password in self.passwords:
            message = message.replace(password, "***")
        return message


def parse_address(url: str) -> Address:
    # No message here quotes the URL: when it is malformed, any part may be the password.
    malformed = ConfigurationError(
        "database_url is not of the form postgresql://user:password@host:5432/name; "
        "percent-encode any @ / ? # [ or ] in the user or password"
    )
    try:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query, keep_blank_values=True, strict_parsing=True))
        timeout = float(options.pop("connect_timeout", 0))
    except ValueError:
        raise malformed from None
    credentials, _, hosts = parts.netloc.rpartition("@")
    stray = "@" in credentials + parts.path + "".join(options) or "#" in url
    if stray or not re.fullmatch(f"{_HOST}(,{_HOST})*", hosts):
        raise malformed

    if ssl := options.pop("ssl", "").lower():
        options.setdefault("sslmode", _SSL_MODES.get(ssl, ssl))
    options.setdefault("application_name", "queuety")
    kept = {name: value for name, value in options.items() if not _FOREIGN_OPTIONS.fullmatch(name)}
    password = credentials.partition(":")[2]
    secrets = (password, unquote(password), options.get("password"), options.get("sslpassword"))
    return Address(
        dsn=f"postgresql://{parts.netloc}{parts.path}?{urlencode(kept)}",
        passwords=tuple(secret for secret in secrets if secret),
        connect_timeout=timeout if timeout > 0 else None,
    )
