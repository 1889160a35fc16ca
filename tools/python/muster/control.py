"""Requests to a running session's control socket."""

from __future__ import annotations

import http.client
import json
import os
import socket
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote


class MusterError(Exception):
    """A failure, in muster's own words."""


class InputError(MusterError):
    """Bad input, which has changed nothing."""


class _Connection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("muster")
        self._path = path

    def connect(self) -> None:
        # Through its folder, since the whole path may be too long for a socket's address.
        folder = os.open(os.path.dirname(self._path) or ".", os.O_PATH)
        try:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.connect(f"/proc/self/fd/{folder}/{os.path.basename(self._path)}")
        finally:
            os.close(folder)


class Control:
    """Safe to use from several threads. Without a path it takes `MUSTER_SOCKET`, which tasks beside muster get."""

    def __init__(self, path: str | None = None) -> None:
        self.path = path or os.environ["MUSTER_SOCKET"]

    def request(self, method: str, route: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Raises `ConnectionError` if the session is gone."""
        connection = _Connection(self.path)
        try:
            connection.request(method, route, None if body is None else json.dumps(body))
            reply = connection.getresponse()
            answer: dict[str, Any] = json.load(reply)
        except (OSError, http.client.HTTPException) as error:
            raise ConnectionError(f"the session no longer answers: {error}") from error
        finally:
            connection.close()
        if reply.status != 200:
            raise (InputError if reply.status == 400 else MusterError)(answer["error"])
        return answer

    def status(self) -> dict[str, Any]:
        return self.request("GET", "/v1/status")

    def add_task(self, name: str, **task: Any) -> None:
        """Takes the keys of a task in the session file."""
        self.request("PUT", "/v1/tasks/" + quote(name, safe=""), task)

    def remove_task(self, name: str) -> None:
        self.request("DELETE", "/v1/tasks/" + quote(name, safe=""))

    def scale(self, role: str, replicas: int) -> None:
        """Waits until the new replicas are ready, or the last ones are gone."""
        self.request("PUT", "/v1/roles/" + quote(role, safe=""), {"replicas": replicas})

    def wait_for(self, name: str) -> dict[str, str]:
        """Waits until a role or task is ready, and returns its endpoints."""
        answer = self.request("GET", "/v1/ready/" + quote(name, safe=""))
        if not answer["ready"]:
            raise MusterError(answer.get("failure", {}).get("reason", f"{name} was stopped before it was ready"))
        return dict(answer["endpoints"])

    def deliver(self, role: str, source: str | os.PathLike[str], target: str = "") -> None:
        self.request("POST", "/v1/files", {"role": role, "from": os.path.abspath(source), "to": target})
