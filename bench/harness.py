"""What the workloads share: programs that are watched and measured, and the figures that come of it."""

import contextlib
import json
import math
import re
import resource
import secrets
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[1]
MUSTER = ROOT / "build/release/muster"
PROGRAMS = ROOT / "build/release/bench/programs"
PEERS = ROOT / "build/peers"
# The peers that pods must see too.
RIVALS = Path("/opt/muster-rivals/bin")
PATIENCE = 300
READY = "bench is ready after"

Result = TypeVar("Result")
Word = str | Path


@dataclass
class Figure:
    """`limit` is for the median of the rounds' ratios; or, without a peer, for muster's own median."""

    work: str
    unit: str
    ours: list[float]
    peer: str = ""
    theirs: list[float] = field(default_factory=list)
    limit: float | None = None

    @property
    def rounds(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)] if self.peer else self.ours

    @property
    def measure(self) -> float:
        return statistics.median(self.rounds)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of the median, by ranks, which assumes no distribution. It needs six rounds."""
        ranked, count = sorted(self.rounds), len(self.rounds)
        outside = 0
        while 2 * sum(math.comb(count, below) for below in range(outside + 1)) <= 0.05 * 2**count:
            outside += 1
        return (ranked[outside - 1], ranked[-outside]) if outside else None

    @property
    def is_decided(self) -> bool:
        """Whether more rounds are unlikely to move a ratio to the other side of its limit."""
        if self.limit is None or not self.peer:
            return True
        return self.interval is not None and not self.interval[0] <= self.limit < self.interval[1]

    @property
    def holds(self) -> bool:
        return self.limit is None or self.measure <= self.limit


def check(holds: object, problem: str) -> None:
    if not holds:
        raise RuntimeError(f"the work was not done: {problem}")


def in_turns(rounds: int, *sides: Callable[[], Result]) -> list[list[Result]]:
    """Each side's results. The order changes with each round, so that none always follows the same one."""
    results: list[list[Result]] = [[] for _ in sides]
    for first in range(rounds):
        for step in range(len(sides)):
            side = (first + step) % len(sides)
            results[side].append(sides[side]())
    return results


def output_of(*command: Word, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE)
    check(done.returncode == 0, f"{command}: {done.stderr}")
    return done.stdout


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def cpu_of(pid: int) -> float:
    """Seconds so far, in all its threads. The number is the one that clock_getcpuclockid gives."""
    return time.clock_gettime(~pid << 3 | 2)


def cpu_of_children() -> float:
    """Seconds, of all that have ended so far."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Running(contextlib.AbstractContextManager["Running"]):
    """A program whose output, of both streams, is kept with the times at which it came. Leaving stops it."""

    def __init__(self, *command: Word) -> None:
        self.started = time.monotonic()
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
        self._pieces: list[tuple[float, bytes]] = []
        self._ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _read(self) -> None:
        rest = b""
        while self.process.stdout and (piece := self.process.stdout.read(1 << 16)):
            lines, newline, rest = (rest + piece).rpartition(b"\n")
            with self._changed:
                self._pieces.append((time.monotonic(), lines + newline))
                self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    @property
    def output(self) -> str:
        return b"".join(lines for _, lines in self._pieces).decode()

    def sees(self, pattern: str, count: int = 1) -> float:
        """Waits for the count-th match, and returns when it came."""
        done = 0
        while True:
            with self._changed:
                while done == len(self._pieces):
                    if self._ended or not self._changed.wait(PATIENCE):
                        check(
                            False, f"{count} more of {pattern} in {self.output[-2000:]}(status {self.process.poll()})"
                        )
            when, lines = self._pieces[done]
            done += 1
            count -= len(re.findall(pattern.encode(), lines, re.M))
            if count <= 0:
                return when

    def cpu(self) -> float:
        return cpu_of(self.process.pid)

    def memory(self, key: str = "VmHWM") -> float:
        """MiB; at the peak, unless told."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{key}:")[1].split()[0]) / 1024

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(PATIENCE)


@contextlib.contextmanager
def namespace() -> Iterator[str]:
    name = f"bench-{secrets.token_hex(4)}"
    output_of("kubectl", "create", "namespace", name)
    try:
        output_of("kubectl", "-n", name, "wait", "--for=create", "serviceaccount/default", "configmap/kube-root-ca.crt")
        yield name
        check(not output_of("kubectl", "-n", name, "get", "pods,services,jobs", "-o", "name"), "objects are left")
    finally:
        output_of("kubectl", "delete", "namespace", name, "--wait=false")


def session_file(folder: Path, replicas: int, *command: str, until: bool = False, **keys: Any) -> Path:
    """For the session `bench`, with the one role `w`."""
    program = {} if "args" in keys else {"command": command or ["sleep", "3600"]}
    role = {"image": "host:local", "replicas": replicas, **program, **keys}
    file = folder / f"{secrets.token_hex(4)}.json"
    file.write_text(json.dumps({"name": "bench", "roles": {"w": role}, **({"until": "w"} if until else {})}))
    return file


def requests_in(output: str) -> list[str]:
    """From the output of `muster -v`."""
    return re.findall(r"\b((?:GET|POST|PATCH|PUT|DELETE) /\S+): \d+$", output, re.M)
