"""Servers that run beside a test, and the proxies among them."""

import asyncio
import base64
import contextlib
import socket
import threading


async def pour(reader, writer):
    while piece := await reader.read(65536):
        writer.write(piece)
        await writer.drain()


async def until_one_ends(*coroutines):
    tasks = [asyncio.ensure_future(each) for each in coroutines]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Server:
    """Calls `serve` for each connection, on a thread of its own."""

    def __init__(self, host="127.0.0.1", tls=None):
        self.host = host
        self._tls = tls
        self._connections = {}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._accept, self.host, 0, ssl=self._tls))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _accept(self, reader, writer):
        self._connections[asyncio.current_task()] = writer
        try:
            with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
                await self.serve(reader, writer)
        finally:
            del self._connections[asyncio.current_task()]
            writer.close()

    def cut(self):
        """Drops every open connection."""

        async def drop():
            tasks = list(self._connections)
            for task, writer in list(self._connections.items()):
                writer.transport.abort()
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(drop(), self._loop).result()


class Proxy(Server):
    """HTTP CONNECT or SOCKS5, for the user `ann` with the password `secret`, to one target only."""

    def __init__(self, target, **options):
        super().__init__(**options)
        self.target = target
        self.asked_for = []

    async def serve(self, reader, writer):
        first = await reader.readexactly(1)
        if not await (self._socks if first == b"\5" else self._connect)(reader, writer):
            return
        far_reader, far_writer = await asyncio.open_connection(*self.target)
        with contextlib.closing(far_writer):
            await until_one_ends(pour(reader, far_writer), pour(far_reader, writer))

    async def _connect(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.asked_for.append(head.split()[1].decode())
        allowed = base64.b64encode(b"ann:secret") in head
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" if allowed else b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
        return allowed

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await counted()
        writer.write(b"\5\2")
        await reader.readexactly(1)
        allowed = (await counted(), await counted()) == (b"ann", b"secret")
        writer.write(b"\1\0" if allowed else b"\1\1")
        by_name = (await reader.readexactly(4))[3] == 3
        host = (await counted()).decode() if by_name else socket.inet_ntoa(await reader.readexactly(4))
        self.asked_for.append(f"{host}:{int.from_bytes(await reader.readexactly(2), 'big')}")
        writer.write(b"\5\0\0\1" + bytes(6))
        return allowed
