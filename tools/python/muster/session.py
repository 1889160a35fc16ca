"""A session as a `with` block."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import signal
import subprocess
import tempfile
import threading
import traceback
from collections.abc import Mapping, Sequence
from typing import IO, Any, Callable

from muster.control import Control, GoneError, InputError, MusterError, is_failure
from muster.control import SessionError as SessionError
from muster.flags import flags_from

# A coordinator that was killed stops answering a moment before its exit is seen. This many seconds cover that moment.
_EXIT_PATIENCE = 5.0


def find_binary() -> str:
    """The command in MUSTER_BINARY, or else the one that came with this package, or else the one on the PATH."""
    if "MUSTER_BINARY" in os.environ:
        return os.environ["MUSTER_BINARY"]
    for package in importlib.metadata.distributions(name="muster"):
        for file in package.files or []:
            if file.name == "muster" and os.path.isfile(str(file.locate())):
                return os.path.normpath(str(file.locate()))
    return "muster"


def print_line(source: str, line: str) -> None:
    print(f"[{source}] {line}", flush=True)


class Session(Control):
    """Runs `muster ARGUMENTS…`, for any command that runs a session.

    Entering waits until it is ready. Leaving stops it and waits until it is gone. If the session had failed, leaving
    raises that failure, unless `wait` or `wait_for` has raised it already. The session also stops when this process
    dies. `on_line` gets each line with its source, and `on_event` every other event, on another thread.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        on_line: Callable[[str, str], None] = print_line,
        stdin: str = "",
        on_event: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self._arguments = list(arguments)
        self._on_line = on_line
        self._on_event = on_event
        self._stdin = stdin
        # It is reentrant, because a signal handler may call `stop` on a thread that is in `stop` already.
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._reader: threading.Thread | None = None
        # It holds the open descriptor, if any. Taking that out of a list is atomic, so only one thread can close it.
        self._lifeline: list[int] = []
        self._reset()

    def _reset(self) -> None:
        self.endpoints: dict[str, str] = {}
        self.forwarded: dict[str, str] = {}
        self.outcome: dict[str, Any] | None = None
        self._ending: dict[str, Any] | None = None
        self._ready = False
        self._has_socket = False
        self._stop_asked = False
        self._socket_settled = threading.Event()
        self._start_settled = threading.Event()
        self._gone = threading.Event()
        self._failure: MusterError | None = None
        self._failure_raised = False
        # The threads in which `wait_for` has raised the session's failure.
        self._informed: set[threading.Thread] = set()

    def start(self) -> None:
        """Starts it without waiting. `stop` must follow."""
        with self._lock:
            if self.running:
                raise MusterError("the session is running already")
            self._process = None
            self._reset()
            self._launch()

    def _launch(self) -> None:
        with contextlib.ExitStack() as undo:
            messages = undo.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            theirs, ours = os.pipe()
            undo.callback(os.close, ours)
            # What follows -- is a program's own.
            end = [*self._arguments, "--"].index("--")
            own = ["--output=json", f"--lifeline={theirs}"]
            command = [find_binary(), *self._arguments[:end], *own, *self._arguments[end:]]
            try:
                with tempfile.TemporaryFile("w+") as stdin:
                    stdin.write(self._stdin)
                    stdin.seek(0)
                    # In a session of its own, so that Ctrl-C reaches it once, from here.
                    process = subprocess.Popen(
                        command,
                        stdin=stdin,
                        stdout=subprocess.PIPE,
                        stderr=messages,
                        pass_fds=[theirs],
                        start_new_session=True,
                    )
            except OSError as error:
                raise MusterError(
                    f"cannot run {command[0]}: {error.strerror}; put it on the PATH, or set MUSTER_BINARY"
                ) from error
            finally:
                os.close(theirs)
            undo.pop_all()
        self._lifeline.append(ours)
        self._reader = threading.Thread(target=self._read, args=(process, messages), daemon=True)
        self._process = process
        self._reader.start()

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def running(self) -> bool:
        return self._process is not None and not self._gone.is_set()

    def __enter__(self) -> Session:
        self.start()
        try:
            self._start_settled.wait()
            if not self._ready:
                self.wait()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if kind is None and threading.current_thread() not in self._informed:
            self._raise_failure()

    def wait(self) -> dict[str, Any] | None:
        """Waits until the session has ended by itself. Returns its outcome, or raises if it has failed."""
        self._started()
        if self._in_handler():
            raise RuntimeError("on_line and on_event cannot wait for the session, since it waits for them")
        self._gone.wait()
        self._raise_failure()
        return self.outcome

    def wait_for(self, name: str) -> dict[str, str]:
        try:
            return super().wait_for(name)
        except MusterError as error:
            if isinstance(error, SessionError) or (self._failure and error.args == self._failure.args):
                self._informed.add(threading.current_thread())
            raise

    def stop(self) -> None:
        """Stops it, and waits until it is gone. It may be called at any time, more than once and from any thread.

        In `on_line` and `on_event` it does not wait, because the session cannot end before they return.
        """
        with self._lock:
            if self._process is None:
                return
            gone = self._gone
            if not self._stop_asked:  # A second signal would skip the grace periods.
                self._stop_asked = True
                self._process.terminate()  # Closing the lifeline would not do: a forked child may hold it too.
            self._close_lifeline()
        if self._in_handler():
            return
        try:
            gone.wait()
        except KeyboardInterrupt:
            if self._has_socket:
                with contextlib.suppress(ConnectionError):
                    self._send("POST", "/v1/stop", {"hurry": True})
            raise

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise MusterError("the session has not been started")
        return self._process

    def _in_handler(self) -> bool:
        return threading.current_thread() is self._reader

    def _close_lifeline(self) -> None:
        with contextlib.suppress(IndexError):
            os.close(self._lifeline.pop())

    def _raise_failure(self) -> None:
        if self._failure and not self._failure_raised:
            self._failure_raised = True
            raise self._failure

    def _send(self, method: str, route: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        self._started()
        if not self._in_handler():
            self._socket_settled.wait()
        if not self._has_socket:
            raise GoneError("the session has no control socket")
        return super()._send(method, route, body)

    def _saved_outcome(self) -> Mapping[str, Any] | None:
        # The record comes before `ending`, since a slow handler can keep the events far behind the session.
        saved = self.outcome or (super()._saved_outcome() if self._has_socket else None) or self._ending
        if not saved and not self._in_handler():
            self._gone.wait(_EXIT_PATIENCE)
        return saved or self.outcome or self._ending

    def _explain(self, error: GoneError) -> MusterError:
        explained = super()._explain(error)
        if explained is not error or not self._failure:
            return explained
        # muster has ended without an outcome: it refused its input, or it was killed.
        return (InputError if isinstance(self._failure, InputError) else GoneError)(*self._failure.args)

    def _take(self, event: dict[str, Any]) -> None:
        kind = event["type"]
        if kind == "log":
            self._on_line(event["source"], event["line"])
            return
        if kind == "forward":
            self.forwarded[event["name"]] = event["address"]
        elif kind == "control":
            self.path = event["socket"]
            self._has_socket = True
        elif kind == "ready":
            self.endpoints = event["endpoints"]
            self._ready = True
        elif kind == "ending":
            self._ending = event
        elif kind == "end":
            self.outcome = event
        if kind in ("control", "ready", "end"):
            self._socket_settled.set()
        try:
            if self._on_event:
                self._on_event(event)
        finally:
            if kind == "ready":
                self._start_settled.set()

    def _read(self, process: subprocess.Popen[bytes], messages: IO[str]) -> None:
        settled = (self._socket_settled, self._start_settled, self._gone)
        try:
            with process, messages:
                for line in process.stdout or ():
                    try:
                        self._take(json.loads(line))
                    except Exception:  # A handler's fault must not stop the reading, or muster would be held up.
                        traceback.print_exc()
                status = process.wait()
                messages.seek(0)
                self._failure = self._failure_after(status, messages)
        finally:
            self._close_lifeline()
            for event in settled:
                event.set()

    def _failure_after(self, status: int, messages: IO[str]) -> MusterError | None:
        if self.outcome:
            return SessionError(self.outcome) if is_failure(self.outcome) else None
        if self._ending and is_failure(self._ending):
            return SessionError(self._ending)
        if self._stop_asked and status in (-signal.SIGTERM, 128 + signal.SIGTERM):
            return None  # It was stopped before the session began.
        said = messages.read().strip()
        if status < 0:
            said = f"{said}\nmuster was killed by signal {-status}".strip()
        return (InputError if status == 2 else MusterError)(said or f"muster ended with status {status}")


def up(
    session: str | os.PathLike[str] | Mapping[str, Any],
    *flags: str,
    local: bool = False,
    on_line: Callable[[str, str], None] = print_line,
    **options: Any,
) -> Session:
    """`muster up`, for a session file or for a mapping with the same keys. The options are more flags."""
    flags += (*flags_from(options), *(["--local"] if local else []))
    if isinstance(session, Mapping):
        return Session(["up", "-", *flags], on_line=on_line, stdin=json.dumps(session))
    return Session(["up", os.path.abspath(session), *flags], on_line=on_line)
