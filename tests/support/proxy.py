"""A proxy on loopback, between a test's workers and its own Postgres, that fails on request."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from tests.support.postgres import HOST


@dataclass(eq=False)
class _Link:
    writers: tuple
    silent: bool = False


class Proxy:
    def __init__(self, server_port):
        self._server_port = server_port
        self._links = set()
        self._tasks = set()
        self._marker = None
        self._silences_new_links = False
        self.reply_lost = asyncio.Event()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, HOST, 0)
        port = self._listener.sockets[0].getsockname()[1]
        self.url = f"postgresql://postgres@{HOST}:{port}/postgres"
        return self

    async def __aexit__(self, *exception):
        self._listener.close()
        for link in self._links:
            _cut(link)
        await asyncio.gather(*self._tasks)

    def silence(self, *, new_links_too=False):
        """Stop forwarding on the open connections, and tell neither end."""
        self._silences_new_links = new_links_too
        for link in self._links:
            link.silent = True

    def accept_new_links(self):
        self._silences_new_links = False

    def lose_reply_with(self, marker):
        """Cut the next connection on which the server sends these bytes, in place of sending."""
        self._marker = marker
        self.reply_lost.clear()

    async def _serve(self, from_client, to_client):
        self._tasks.add(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection(HOST, self._server_port)
        link = _Link((to_client, to_server), self._silences_new_links)
        self._links.add(link)
        if not self._listener.is_serving():
            _cut(link)
        await asyncio.gather(
            self._forward(link, from_client, to_server, is_reply=False),
            self._forward(link, from_server, to_client, is_reply=True),
        )

    async def _forward(self, link, reader, writer, *, is_reply):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                if is_reply and self._marker is not None and self._marker in data:
                    self._marker = None
                    self.reply_lost.set()
                    break
                if not link.silent:
                    writer.write(data)
        if not link.silent:
            _cut(link)


def _cut(link):
    for writer in link.writers:
        writer.transport.abort()
