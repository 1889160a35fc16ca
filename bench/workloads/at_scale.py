"""Thousands of replicas, on the real API server with simulated nodes."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harness import MUSTER, PEERS, PROGRAMS, ROOT, Figure, Running, Word, check, namespace, requests_in, session_file

API_HOST = "10.77.0.1"
MOST = 5000
WATCHERS: dict[str, list[Word]] = {
    "muster": [PROGRAMS / "bench_watcher"],
    "A client-go informer": [PEERS / "bin/informer"],
    "The Python client": [PEERS / "bin/python", ROOT / "bench/peers/python_watcher.py"],
}
# Each runs this many times at once.
COPIES = {"muster": 3, "A client-go informer": 3, "The Python client": 1}


@contextlib.contextmanager
def session_of(replicas: int, folder: Path, costs: list[tuple[float, ...]]) -> Iterator[str]:
    """Gives the namespace once each replica has printed its line. Adds the CPU time, memory and requests to `costs`."""
    # Simulated nodes run no agents, so the role runs its image's entrypoint, whose lines come from the kubelet.
    file = session_file(folder, replicas, args=[], pod={"schedulerName": "simulated"})
    with namespace() as place, Running(MUSTER, "up", file, "-n", place, "-v") as session:
        session.sees("bench is ready after")
        session.sees(r"^\[w-\d+\] started$", replicas)
        # A log that has gone quiet is resumed once. Small sessions would otherwise end before that, and save it.
        session.sees(r"/log\?.*sinceTime.*: 200$", replicas)
        yield place
        session.process.terminate()
        peak = 0.0
        # An exited process no longer shows its memory, but until it is reaped it shows its time.
        with contextlib.suppress(IndexError):
            while True:
                peak = session.memory()
                time.sleep(0.02)
        os.waitid(os.P_PID, session.process.pid, os.WEXITED | os.WNOWAIT)
        cpu = session.cpu()
        session.sees("bench ended with status 143")
        check(session.output.count("] started\n") == replicas and "may be missing" not in session.output, "wrong lines")
        costs.append((cpu, peak, len(requests_in(session.output))))


def scale(folder: Path) -> Iterator[Figure]:
    costs: dict[int, list[tuple[float, ...]]] = {50: [], 500: [], MOST: []}
    with Running(PEERS / "bin/nodes", API_HOST) as nodes, contextlib.ExitStack() as stack:
        nodes.sees("^ready")
        for replicas in (50, 500) * 3:
            with session_of(replicas, folder, costs[replicas]):
                pass
        with session_of(MOST, folder, costs[MOST]) as place:
            watchers = {
                name: [stack.enter_context(Running(*command, place)) for _ in range(COPIES[name])]
                for name, command in WATCHERS.items()
            }
            for watcher in itertools.chain(*watchers.values()):
                watcher.sees(f"^listed {MOST}$")
        for watcher in itertools.chain(*watchers.values()):
            watcher.sees(f"^removed {MOST}$")
        cpu = {name: [each.cpu() for each in copies] for name, copies in watchers.items()}
        memory = {name: [each.memory() for each in copies] for name, copies in watchers.items()}

    work = f"List {MOST:,} pods, and watch them go"
    for peer in list(WATCHERS)[1:]:
        yield Figure(f"{work}: CPU", "s", cpu["muster"], peer, cpu[peer], 1)
        yield Figure(f"{work}: memory", "MiB", memory["muster"], peer, memory[peer], 0.5)
    for fewer, more in itertools.pairwise(costs):
        for column, (name, unit) in enumerate((("CPU", "s"), ("memory", "MiB"), ("requests", ""))):
            small, large = ([each[column] for each in costs[size]] for size in (fewer, more))
            yield Figure(f"Start and removal of {more:,} replicas: {name}", unit, large, f"{fewer} replicas", small, 10)
