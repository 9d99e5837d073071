"""URLs, against servers that check passwords, speak TLS, or cannot write."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from queuety_async import ConfigurationError, Queuety, StorageUnavailable
from tests.support.postgres import ThrowawayPostgres, free_port
from tests.support.queues import Database

PASSWORD = "a+b c"


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)  # for the server's socket
        yield Path(folder)


@pytest.fixture(scope="module")
def secure(server, folder):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out crt -subj /CN=localhost"
    names = ["-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*request.split(), *names], cwd=folder, check=True, capture_output=True)
    with ThrowawayPostgres({"fsync": "off", "unix_socket_directories": folder}) as secure:
        secure.write("server.key", (folder / "key").read_text())
        secure.write("server.crt", (folder / "crt").read_text())
        secure.write("postgresql.auto.conf", "ssl = on\n")
        rules = "local all all trust", "host all postgres all trust", "hostssl all all all md5"
        secure.write("pg_hba.conf", "\n".join(rules))
        secure.restart()
        yield secure


async def dispatch(url):
    async with Queuety(url) as app:
        return await app.dispatch("work")


async def test_the_systems_authorities_are_trusted_and_no_others(secure, folder, monkeypatch):
    url = f"postgresql://postgres@localhost:{secure.port}/postgres?sslrootcert=system"
    with pytest.raises(StorageUnavailable, match="certificate verify failed"):
        await dispatch(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "crt"))
    assert await dispatch(url)
    with pytest.raises(StorageUnavailable, match="mismatch"):
        await dispatch(url.replace("localhost", "127.0.0.1"))


async def test_a_plus_in_a_password_is_a_plus(secure):
    await Database("postgres", secure.url).sql(f"create user shop superuser password '{PASSWORD}'")
    place = f"127.0.0.1:{secure.port}/postgres"
    assert await dispatch(f"postgresql://shop:a+b%20c@{place}")
    assert await dispatch(f"postgresql://{place}?user=shop&password=a+b%20c")
    with pytest.raises(StorageUnavailable, match="password authentication failed"):
        await dispatch(f"postgresql://shop:a%20b%20c@{place}")


async def test_a_socket_overrules_the_host_beside_it(secure, folder):
    assert await dispatch(f"postgresql://postgres@127.0.0.2:{secure.port}/postgres?host={folder}")


async def test_an_option_that_the_server_does_not_know_is_named(server):
    with pytest.raises(ConfigurationError, match="sslmood"):
        await dispatch(f"{server.url}?sslmood=require")


async def test_of_several_hosts_the_writable_one_is_used(server, secure):
    for each in (server, secure):
        await Database("postgres", each.url).sql("create database pair")
    await Database("postgres", server.url).sql(
        "alter database pair set default_transaction_read_only = on"
    )
    hosts = "&".join(f"host=127.0.0.1:{port}" for port in (free_port(), server.port, secure.port))
    job_id = await dispatch(f"postgresql://postgres@/pair?{hosts}")
    writable = Database("postgres", f"postgresql://postgres@127.0.0.1:{secure.port}/pair")
    assert await writable.sql("select id from {jobs}") == [(job_id,)]
