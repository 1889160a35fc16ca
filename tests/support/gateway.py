"""A gateway in front of the real API server, through which a test sees requests and injects faults."""

import asyncio
import contextlib
import json
import ssl
from dataclasses import dataclass

from support.cluster import API_HOST, API_PORT, PKI
from support.relays import Server, pour, until_one_ends


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    # A test's `intercept` may change the above, and set these.
    answer: tuple | None = None  # (status, JSON), given without asking the API server
    upload: object = pour
    download: object = pour

    def creates(self, plural):
        return self.method == "POST" and self.target.split("?")[0].endswith(f"/{plural}")

    @property
    def is_exec(self):
        return "/exec?" in self.target

    def refuse(self, code, reason="", **more):
        self.answer = (code, {"kind": "Status", "status": "Failure", "code": code, "reason": reason, **more})


async def lose_reply(reader, _writer):
    await reader.read(1)


async def websocket_frames(reader, writer):
    """Passes on the server's handshake, and then yields the payload of each frame."""
    writer.write(await reader.readuntil(b"\r\n\r\n"))
    while True:
        first, size = await reader.readexactly(2)
        if size >= 126:
            size = int.from_bytes(await reader.readexactly(2 if size == 126 else 8), "big")
        yield first, await reader.readexactly(size)


async def client_frames(reader):
    """Yields the opcode and the bytes of each frame that a client sends."""
    while True:
        head = await reader.readexactly(2)
        size = head[1] & 127
        if size >= 126:
            head += await reader.readexactly(2 if size == 126 else 8)
            size = int.from_bytes(head[2:], "big")
        yield head[0] & 15, head + await reader.readexactly(4 + size)


def frame(first, payload):
    size = len(payload)
    return bytes([first]) + (bytes([size]) if size < 126 else b"\x7e" + size.to_bytes(2, "big")) + payload


class Gateway(Server):
    """It acts as the cluster's administrator, whoever asks."""

    def __init__(self, host="127.0.0.1", certificate=(PKI / "api.crt", PKI / "api.key"), secure=True):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*certificate)
        super().__init__(host, tls if secure else None)
        self._upstream = ssl.create_default_context(cafile=PKI / "ca.crt")
        self._upstream.load_cert_chain(PKI / "admin.crt", PKI / "admin.key")
        self.requests = []
        self.intercept = lambda request: None

    def cluster(self, path=""):
        host = f"[{self.host}]" if ":" in self.host else self.host
        return {"server": f"https://{host}:{self.port}{path}", "certificate-authority": str(PKI / "ca.crt")}

    async def serve(self, reader, writer):
        first, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (field.split(": ", 1) for field in fields)}
        request = Request(*first.split()[:2], headers, await reader.readexactly(int(headers.get("content-length", 0))))
        self.requests.append(request)
        self.intercept(request)
        if request.answer:
            body = json.dumps(request.answer[1])
            head = f"HTTP/1.1 {request.answer[0]} X\r\nConnection: close\r\nContent-Type: application/json\r\n"
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            return

        # One request a connection, so that each is seen.
        headers = {**request.headers, "connection": "Upgrade" if "upgrade" in request.headers else "close"}
        headers.pop("authorization", None)
        lines = [f"{request.method} {request.target} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        far_reader, far_writer = await asyncio.open_connection(API_HOST, API_PORT, ssl=self._upstream)
        with contextlib.closing(far_writer):
            far_writer.write("\r\n".join(lines).encode() + request.body)
            await until_one_ends(request.upload(reader, far_writer), request.download(far_reader, writer))
