"""Requests to a running session's control socket."""

from __future__ import annotations

import contextlib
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


class SessionError(MusterError):
    """A session has failed. `outcome` has the fields of its `end` event."""

    def __init__(self, outcome: Mapping[str, Any]) -> None:
        super().__init__(_describe(outcome))
        self.outcome = outcome


class GoneError(MusterError, ConnectionError):
    """A request found no session that could answer it."""


class FailedAndGoneError(SessionError, GoneError):
    """A request got no answer, because the session had failed."""


class FailedAndRefusedError(SessionError, InputError):
    """A request was refused and has changed nothing, because the session had failed and was ending."""


def _describe(outcome: Mapping[str, Any]) -> str:
    last_lines = [f"  | {line}" for line in outcome.get("last_lines", ())]
    return "\n".join([outcome["reason"], *last_lines, outcome.get("hint", "")]).strip()


def is_failure(outcome: Mapping[str, Any]) -> bool:
    return outcome["cause"] in ("failed", "error")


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
        """Raises a `ConnectionError` if the session is gone. That is also a `SessionError` if the session failed."""
        try:
            return self._send(method, route, body)
        except GoneError as error:
            raise self._explain(error) from error.__cause__

    def status(self) -> dict[str, Any]:
        return self.request("GET", "/v1/status")

    def add_task(self, name: str, **task: Any) -> None:
        """Takes the keys of a task in the session file."""
        self._change("PUT", "/v1/tasks/" + quote(name, safe=""), task)

    def remove_task(self, name: str) -> None:
        self._change("DELETE", "/v1/tasks/" + quote(name, safe=""))

    def scale(self, role: str, replicas: int) -> None:
        """Waits until the new replicas are ready, or the last ones are gone."""
        self._change("PUT", "/v1/roles/" + quote(role, safe=""), {"replicas": replicas})

    def wait_for(self, name: str) -> dict[str, str]:
        """Waits until a role or task is ready, and returns its endpoints.

        It raises `SessionError` if the session fails first, and `MusterError` if the wait ends for another reason.
        """
        answer = self.request("GET", "/v1/ready/" + quote(name, safe=""))
        if answer["ready"]:
            return dict(answer["endpoints"])
        if "failure" in answer:  # An optional task has failed, and the session goes on.
            raise MusterError(_describe(answer["failure"]))
        outcome = answer.get("outcome") or self._find_outcome()
        if outcome and is_failure(outcome):
            raise SessionError(outcome)
        raise MusterError(f"{name} was stopped before it was ready" + (f": {outcome['reason']}" if outcome else ""))

    def deliver(self, role: str, source: str | os.PathLike[str], target: str = "") -> None:
        self._change("POST", "/v1/files", {"role": role, "from": os.path.abspath(source), "to": target})

    def _send(self, method: str, route: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        connection = _Connection(self.path)
        try:
            connection.request(method, route, None if body is None else json.dumps(body))
            reply = connection.getresponse()
            answer: dict[str, Any] = json.load(reply)
        except (OSError, http.client.HTTPException) as error:
            raise GoneError(f"the session no longer answers: {error}") from error
        finally:
            connection.close()
        if reply.status != 200:
            raise (InputError if reply.status == 400 else MusterError)(answer["error"])
        return answer

    def _change(self, method: str, route: str, body: Mapping[str, Any] | None = None) -> None:
        """A session that has failed refuses changes or cuts them short, and then its failure is the real cause."""
        try:
            self.request(method, route, body)
        except GoneError:
            raise
        except MusterError as error:
            outcome = self._find_outcome()
            if outcome and is_failure(outcome):
                raise (FailedAndRefusedError if isinstance(error, InputError) else SessionError)(outcome) from error
            raise

    def _find_outcome(self) -> Mapping[str, Any] | None:
        """Returns the outcome of a session that is ending or has ended, if it can be found."""
        try:
            return self._send("GET", "/v1/status").get("outcome")
        except GoneError:
            return self._saved_outcome()

    def _saved_outcome(self) -> Mapping[str, Any] | None:
        """The coordinator writes the outcome to the record beside its socket before it stops answering."""
        path = os.path.join(os.path.dirname(self.path), "record.json")
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            outcome: Mapping[str, Any] | None = json.load(file).get("outcome")
            return outcome
        return None

    def _explain(self, error: GoneError) -> MusterError:
        """Returns the error that says why the session did not answer."""
        outcome = self._saved_outcome()
        if not outcome:
            return error
        if is_failure(outcome):
            return FailedAndGoneError(outcome)
        return GoneError(f"the session has ended: {outcome['reason']}")
