"""Keeps a session and a `--watch` busy with restarts, reruns and cuts. It fails if a coordinator or an agent grows."""

import argparse
import collections
import contextlib
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import MUSTER, ROOT, Running, check, namespace
from workloads.daily_loop import command, edit, new_project
from workloads.in_pods import agents, status_field

sys.path.insert(0, str(ROOT / "tools/python"))

import muster  # noqa: E402

LINES = 1000
BRIEF = ["sh", "-c", f"seq {LINES}; sleep 2"]
AGAIN = {"policy": "always", "limit": 1000000, "backoff": "0s"}
# The pods of these stay throughout, so their agents are measured.
LASTING = ("in-place", "idle", "master", "worker")
LASTING_PODS = 5
ROLES: dict[str, dict[str, Any]] = {
    "in-place": {"replicas": 2, "command": BRIEF, "restart": {**AGAIN, "in_place": True}},
    "new-pods": {"command": ["sh", "-c", f"seq {LINES}; sleep 20"], "restart": AGAIN},
    "idle": {},
    "elastic": {},
}


def role_of(process: Path, place: str) -> str:
    """It is empty for a process that is not in one of this namespace's replicas."""
    with contextlib.suppress(OSError):
        if place in (process / "root/etc/resolv.conf").read_text():
            return (process / "root/etc/hostname").read_text().strip().partition("-")[2].rpartition("-")[0]
    return ""


def cut_execs(place: str) -> int:
    count = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(b"/muster-agent/agent\0connect") and role_of(
                process, place
            ):
                os.kill(int(process.name), signal.SIGKILL)
                count += 1
    return count


def size_of(process: Path) -> tuple[float, int]:
    """Resident MiB, and open descriptors."""
    return status_field(process, "VmRSS") / 1024, len(os.listdir(process / "fd"))


def soak(minutes: float, folder: Path, place: str) -> dict[str, list[tuple[float, int]]]:
    plan: dict[str, Any] = {
        "name": "soak",
        "roles": {name: {"image": "host:local", **keys} for name, keys in ROLES.items()},
    }
    project = new_project(folder, "watched")
    samples = collections.defaultdict(list)
    last: dict[str, int] = collections.defaultdict(int)
    strays = []
    sightings: collections.Counter[Path] = collections.Counter()
    lines = rounds = cuts = 0

    def hear(source: str, line: str) -> None:
        nonlocal lines
        lines += 1
        if line != str(last[source] % LINES + 1):
            strays.append(f"{source}: {line}")
        last[source] += 1

    with (
        muster.up(plan, "-n", place, on_line=hear) as session,
        Running(*command(project, place, "--workers=2", "--watch")) as watching,
    ):
        watching.sees("waiting for a file")
        end = time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            rounds += 1
            session.scale("elastic", 1 + rounds // 10 % 2)
            session.add_task(f"task{rounds}", each="idle", command=BRIEF)
            cuts += cut_execs(place) if rounds % 5 == 0 else 0
            watching.sees(edit(project), 2)
            session.wait_for(f"task{rounds}")
            session.remove_task(f"task{rounds}")
            samples["The session's coordinator"].append(size_of(Path(f"/proc/{session.pid}")))
            samples["The coordinator of `--watch`"].append(size_of(Path(f"/proc/{watching.process.pid}")))
            for agent in agents():
                if (role := role_of(agent, place)) in LASTING:
                    with contextlib.suppress(OSError, IndexError):
                        samples[f"The agents of `{role}`"].append(size_of(agent))
                        sightings[agent] += 1
        restarts = sum(member["restarts"] for member in session.status()["members"])
    check(not strays and lines >= LINES * (rounds + restarts), f"{lines} lines came, and these are wrong: {strays[:5]}")
    check(cuts > 0 and len(samples) == 2 + len(LASTING), f"there were {cuts} cuts, and samples of {list(samples)}")
    lasted = sum(count > 0.9 * rounds for count in sightings.values())
    check(lasted == LASTING_PODS, f"only {lasted} agents have lasted throughout")
    print(f"{restarts:,} restarts, {rounds:,} reruns and as many tasks, {cuts:,} cut connections, {lines:,} lines")
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    with tempfile.TemporaryDirectory() as folder, namespace() as place:
        os.environ.update(MUSTER_BINARY=str(MUSTER), MUSTER_STATE_DIR=f"{folder}/state")
        samples = soak(parser.parse_args().minutes, Path(folder), place)
    print("| Medians of the second and the last tenth | Memory | Descriptors |\n|---|---|---|")
    grown = []
    for name, sizes in samples.items():
        tenth = len(sizes) // 10
        early, late = (
            [statistics.median(column) for column in zip(*part, strict=True)]
            for part in (sizes[tenth : 2 * tenth], sizes[-tenth:])
        )
        print(f"| {name} | {early[0]:.1f} and {late[0]:.1f} MiB | {early[1]:g} and {late[1]:g} |")
        if late[0] > 1.1 * early[0] + 0.25 or late[1] > early[1] + 4:
            grown.append(name)
    sys.exit("these have grown: " + "; ".join(grown) if grown else 0)


if __name__ == "__main__":
    main()
