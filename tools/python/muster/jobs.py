"""Jobs that this process does not coordinate, by their names."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable

from muster.control import InputError, MusterError, SessionError, is_failure
from muster.flags import flags_from
from muster.results import Line, Outcome, Status
from muster.session import find_binary, print_line


def _place_in(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: options[key] for key in ("local", "namespace", "context", "kubeconfig") if key in options}


def _output_of(arguments: Sequence[str], stdin: str = "", is_failure_of_job: bool = False) -> Iterator[str]:
    """The command's lines as they come. It is stopped if the caller stops reading.

    With `is_failure_of_job`, a status that is not muster's own is no error.
    """
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+", errors="replace") as said:
        given.write(stdin)
        given.seek(0)
        command = [find_binary(), *arguments]
        try:
            process = subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=said, encoding="utf-8")
        except OSError as error:
            raise MusterError(
                f"cannot run {command[0]}: {error.strerror}; put it on the PATH, or set MUSTER_BINARY"
            ) from error
        with process:
            try:
                yield from process.stdout or ()
            except BaseException:
                process.terminate()
                raise
        said.seek(0)
        if process.returncode != 0 and not is_failure_of_job:
            raise (InputError if process.returncode == 2 else MusterError)(said.read().strip())


class Job:
    """A job in a cluster or on this machine. `place` takes `local`, `namespace`, `context` and `kubeconfig`."""

    def __init__(self, name: str, **place: Any) -> None:
        self.name = name
        self._place = place

    def __repr__(self) -> str:
        return f"Job({self.name!r}" + "".join(f", {key}={value!r}" for key, value in self._place.items()) + ")"

    def _arguments(self, command: str, **options: Any) -> list[str]:
        return [command, *flags_from({**self._place, **options}), "--", self.name]

    def status(self) -> Status:
        return Status.of(json.loads("".join(_output_of(self._arguments("get", output="json")))))

    def logs(self, follow: bool = False, **options: Any) -> Iterator[Line]:
        """Takes the flags of `muster logs`, such as `tail=20`."""
        if follow:
            self.status()  # A follower exits with the job's status, so its own failure would not show.
        for text in _output_of(self._arguments("logs", output="json", follow=follow, **options), "", follow):
            event = json.loads(text)
            if event["type"] == "log":
                yield Line(event["source"], event["line"], event["time"])

    def wait(self, on_line: Callable[[str, str], None] = print_line) -> Outcome:
        """Follows it to its end. Raises `SessionError` if it has failed."""
        for line in self.logs(follow=True):
            on_line(line.source, line.text)
        status = self.status()
        if status.outcome is None:
            raise MusterError(f"{self.name} is {status.phase}, and has left no outcome: {status.reason}")
        if is_failure(status.fields["outcome"]):
            raise SessionError(status.fields["outcome"])
        return status.outcome

    def fetch(self, to: str | os.PathLike[str] = ".") -> None:
        list(_output_of(self._arguments("fetch", to=to)))

    def delete(self) -> None:
        list(_output_of(self._arguments("delete")))

    @contextlib.contextmanager
    def forward(self, port: int | str, replica: str = "") -> Iterator[str]:
        """Gives the `host:port` on this machine that leads to a replica's port, for as long as the block lasts."""
        target = f"{self.name}/{replica}" if replica else self.name
        lines = _output_of(["forward", *flags_from(self._place), "--", target, f":{port}"])
        with contextlib.closing(lines):  # type: ignore[type-var]
            yield next(lines).split()[2]


def hand_over(arguments: Sequence[str], options: Mapping[str, Any], stdin: str = "") -> Job:
    """Runs a command that submits one job, and returns at once."""
    (submitted,) = [event for event in map(json.loads, _output_of(arguments, stdin)) if event["type"] == "submitted"]
    return Job(submitted["name"], **{**_place_in(options), "namespace": submitted["namespace"] or None})


def submit(manifest: str | os.PathLike[str] | Mapping[str, Any], **options: Any) -> Job:
    """`muster submit`, for a file or a mapping with one job."""
    flags = flags_from({**options, "output": "json"})
    if isinstance(manifest, Mapping):
        return hand_over(["submit", "-", *flags], options, json.dumps(manifest))
    return hand_over(["submit", os.path.abspath(manifest), *flags], options)


def logs(name: str, follow: bool = False, **options: Any) -> Iterator[Line]:
    """`muster logs`."""
    return Job(name, **_place_in(options)).logs(follow, **options)


def forward(name: str, port: int | str, **place: Any) -> contextlib.AbstractContextManager[str]:
    """`muster forward`, as a `with` block. `name` is `JOB` or `JOB/REPLICA`."""
    job, _, replica = name.partition("/")
    return Job(job, **place).forward(port, replica)
