"""A session as a `with` block."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
import threading
import traceback
from collections.abc import Mapping, Sequence
from typing import Any, Callable

from muster.control import Control, InputError, MusterError


def find_binary() -> str:
    return os.environ.get("MUSTER_BINARY", "muster")


def _print_line(source: str, line: str) -> None:
    print(f"[{source}] {line}", flush=True)


class SessionError(MusterError):
    """A session has failed. `outcome` is its `end` event."""

    def __init__(self, outcome: Mapping[str, Any]) -> None:
        super().__init__(
            "\n".join([outcome["reason"], *(f"  | {line}" for line in outcome["last_lines"]), outcome["hint"]]).strip()
        )
        self.outcome = outcome


class Session(Control):
    """Runs `muster ARGUMENTS…`, for any command that runs a session.

    Entering waits until it is ready. Leaving stops it, waits until it is gone, and raises if it had failed. The session
    also stops when this process dies. `on_line` gets each line with its source, and `on_event` every
    other event, on another thread.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        on_line: Callable[[str, str], None] = _print_line,
        stdin: str = "",
        on_event: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self.endpoints: dict[str, str] = {}
        self.outcome: dict[str, Any] | None = None
        self._arguments = list(arguments)
        self._on_line = on_line
        self._on_event = on_event
        self._stdin = stdin
        self._ready = False
        self._settled = threading.Event()
        self._failure: MusterError | None = None

    def start(self) -> None:
        """Starts it without waiting. `stop` must follow."""
        theirs, self._lifeline = os.pipe()
        self._messages = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (it lasts until `stop`)
        # What follows -- is a program's own.
        end = [*self._arguments, "--"].index("--")
        own = ["--output=json", f"--lifeline={theirs}"]
        command = [find_binary(), *self._arguments[:end], *own, *self._arguments[end:]]
        try:
            with tempfile.TemporaryFile("w+") as stdin:
                stdin.write(self._stdin)
                stdin.seek(0)
                # In a session of its own, so that Ctrl-C reaches it once, from here.
                self._process = subprocess.Popen(
                    command,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=self._messages,
                    pass_fds=[theirs],
                    start_new_session=True,
                )
        except OSError as error:
            os.close(self._lifeline)
            self._messages.close()
            raise MusterError(
                f"cannot run {command[0]}: {error.strerror}; put it on the PATH, or set MUSTER_BINARY"
            ) from error
        finally:
            os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._reader.is_alive()

    def __enter__(self) -> Session:
        self.start()
        try:
            self._settled.wait()
            if not self._ready:
                self.wait()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if kind is None:
            self._raise_failure()

    def wait(self) -> dict[str, Any] | None:
        """Waits until the session has ended by itself. Returns its outcome, or raises if it has failed."""
        self._reader.join()
        self._raise_failure()
        return self.outcome

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def stop(self) -> None:
        """Stops it, and waits until it is gone."""
        self._process.terminate()  # Closing the lifeline would not do: a forked child may hold it too.
        os.close(self._lifeline)
        try:
            self._reader.join()
        except KeyboardInterrupt:
            with contextlib.suppress(ConnectionError, AttributeError):
                self.request("POST", "/v1/stop", {"hurry": True})
            raise

    def _take(self, event: dict[str, Any]) -> None:
        if event["type"] == "log":
            self._on_line(event["source"], event["line"])
            return
        if self._on_event:
            self._on_event(event)
        if event["type"] == "control":
            self.path = event["socket"]
        elif event["type"] == "ready":
            self.endpoints = event["endpoints"]
            self._ready = True
            self._settled.set()
        elif event["type"] == "end":
            self.outcome = event

    def _read(self) -> None:
        with self._process, self._messages:
            for line in self._process.stdout or ():
                try:
                    self._take(json.loads(line))
                except Exception:  # A handler's fault must not stop the reading, or muster would be held up.
                    traceback.print_exc()
            status = self._process.wait()
            if self.outcome is None:
                self._messages.seek(0)
                said = self._messages.read().strip() or f"muster ended with status {status}"
                self._failure = (InputError if status == 2 else MusterError)(said)
            elif self.outcome["cause"] in ("failed", "error"):
                self._failure = SessionError(self.outcome)
        self._settled.set()


def up(
    session: str | os.PathLike[str] | Mapping[str, Any],
    *flags: str,
    local: bool = False,
    on_line: Callable[[str, str], None] = _print_line,
) -> Session:
    """`muster up`, for a session file or for a mapping with the same keys."""
    flags += ("--local",) if local else ()
    if isinstance(session, Mapping):
        return Session(["up", "-", *flags], on_line=on_line, stdin=json.dumps(session))
    return Session(["up", os.path.abspath(session), *flags], on_line=on_line)
