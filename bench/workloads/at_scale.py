"""Thousands of replicas, on the real API server with simulated nodes and agents."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import (
    MUSTER,
    PEERS,
    PROGRAMS,
    READY,
    ROOT,
    Figure,
    Running,
    Word,
    check,
    in_turns,
    namespace,
    output_of,
    requests_in,
    session_file,
)

API_HOST = "10.77.0.1"
POD_ADDRESSES = "10.80.0.0/16"
MOST = 5000
WATCHERS: dict[str, list[Word]] = {
    "muster": [PROGRAMS / "bench_watcher"],
    "A client-go informer": [PEERS / "bin/informer"],
    "The Python client": [PEERS / "bin/python", ROOT / "bench/peers/python_watcher.py"],
}
COSTS = (("CPU", "s"), ("memory", "MiB"), ("requests", ""))


@contextlib.contextmanager
def simulated_nodes() -> Iterator[None]:
    output_of("ip", "route", "replace", "local", POD_ADDRESSES, "dev", "lo")
    try:
        with Running(PEERS / "bin/nodes", API_HOST, PROGRAMS / "bench_agents") as nodes:
            nodes.sees("^ready")
            yield
    finally:
        output_of("ip", "route", "delete", "local", POD_ADDRESSES, "dev", "lo")


@contextlib.contextmanager
def session_of(replicas: int, folder: Path, costs: list[float], agents: bool = True) -> Iterator[str]:
    """Gives the namespace once each replica has printed its line. `costs` gets the CPU time, memory and requests."""
    keys: dict[str, Any] = {"pod": {"schedulerName": "simulated"}, **({} if agents else {"args": []})}
    file = session_file(folder, replicas, **keys)
    with namespace() as place, Running(MUSTER, "up", file, "-n", place, "-v") as session:
        session.sees(READY)
        session.sees(r"^\[w-\d+\] started$", replicas)
        if not agents:
            # A log that has gone quiet is resumed once. A small session would otherwise end before that, and save it.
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
        check(("/log?" in session.output) != agents, "the lines have come another way")
        costs += (cpu, peak, len(requests_in(session.output)))


def costs_of(replicas: int, folder: Path, agents: bool = True) -> list[float]:
    costs: list[float] = []
    with session_of(replicas, folder, costs, agents):
        pass
    return costs


def growth(folder: Path, fewer: int, rounds: int, limit: float) -> Iterator[Figure]:
    with simulated_nodes():
        small, large = in_turns(rounds, *(partial(costs_of, replicas, folder) for replicas in (fewer, 10 * fewer)))
    for column, (name, unit) in enumerate(COSTS):
        ours, theirs = ([each[column] for each in side] for side in (large, small))
        work = f"Start and removal of {10 * fewer:,} replicas: {name}"
        yield Figure(work, unit, ours, f"{fewer} replicas", theirs, limit)
    if 10 * fewer == MOST:
        yield Figure(f"The coordinator's memory at {MOST:,} replicas", "MiB", [each[1] for each in large], limit=200)


def hundreds(folder: Path) -> Iterator[Figure]:
    yield from growth(folder, 50, 6, 10)
    with simulated_nodes():
        memory = costs_of(500, folder, agents=False)[1]
    yield Figure("The coordinator's memory at 500 replicas without agents", "MiB", [memory])


def thousands(folder: Path) -> Iterator[Figure]:
    return growth(folder, MOST // 10, 2, 11)


def watchers(folder: Path) -> Iterator[Figure]:
    with simulated_nodes(), contextlib.ExitStack() as stack:
        with session_of(MOST, folder, []) as place:
            # The Python client would take minutes for as many copies as the others.
            running = {
                name: [stack.enter_context(Running(*command, place)) for _ in range(1 if "Python" in name else 6)]
                for name, command in WATCHERS.items()
            }
            for watcher in itertools.chain(*running.values()):
                watcher.sees(f"^listed {MOST}$")
        for watcher in itertools.chain(*running.values()):
            watcher.sees(f"^removed {MOST}$")
        cpu = {name: [each.cpu() for each in copies] for name, copies in running.items()}
        memory = {name: [each.memory() for each in copies] for name, copies in running.items()}

    work = f"List {MOST:,} pods, and watch them go"
    for peer in list(WATCHERS)[1:]:
        yield Figure(f"{work}: CPU", "s", cpu["muster"][: len(cpu[peer])], peer, cpu[peer], 1)
        yield Figure(f"{work}: memory", "MiB", memory["muster"][: len(cpu[peer])], peer, memory[peer], 0.5)
