"""Shows whether muster grows with time, or faster than its work. It fails if it does.

tools/run --version && tools/setup bench
python3 bench/growth.py size
python3 bench/growth.py churn --minutes 30 --local
tools/cluster up && tools/cluster run python3 bench/growth.py churn --minutes 30
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MUSTER = str(ROOT / "build/release/muster")
sys.path.insert(0, str(ROOT / "tools/python"))

import muster  # noqa: E402


def size_of(pid: int) -> tuple[float, int]:
    """Resident MiB, and open descriptors."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20, len(os.listdir(f"/proc/{pid}/fd"))


def cost_of(replicas: int) -> tuple[float, float]:
    """Seconds, and MiB at the peak."""
    session = {"name": "size", "roles": {"w": {"replicas": replicas, "command": ["seq", "33334"]}}, "until": "w"}
    with tempfile.NamedTemporaryFile("w") as file, tempfile.TemporaryFile() as output:
        json.dump(session, file)
        file.flush()
        # A child of Python would start with Python's own peak of memory.
        command = ["/usr/bin/time", "-f", "%e %M", MUSTER, "up", "--local", file.name]
        run = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, check=True)
        output.seek(0)
        lines = sum(1 for _ in output)
    if lines != replicas * 33334:
        raise RuntimeError(f"muster gave {lines} lines")
    seconds, kibibytes = run.stderr.split()[-2:]
    return float(seconds), int(kibibytes) / 1024


def size() -> bool:
    print("| Replicas | Lines | Time, median of 7 | Peak memory |\n|---|---|---|---|")
    results = []
    for replicas in (30, 300):
        seconds, memory = map(statistics.median, zip(*(cost_of(replicas) for _ in range(7)), strict=True))
        results.append((seconds, memory))
        print(f"| {replicas} | {replicas * 33334:,} | {seconds:.2f} s | {memory:.0f} MiB |")
    return all(large <= 12 * small for small, large in zip(*results, strict=True))


def churn(minutes: float, local: bool) -> bool:
    """Replicas that keep ending, a role that grows and shrinks, and tasks that come and go."""
    restart = {"policy": "always", "limit": 1000000, "backoff": "0s"}
    brief = {"image": "host:local", "replicas": 2, "command": ["sh", "-c", "seq 1000; sleep 2"], "restart": restart}
    idle = {"image": "host:local"}
    lines = rounds = 0

    def count(_source: str, _line: str) -> None:
        nonlocal lines
        lines += 1

    plan: dict[str, Any] = {"name": "churn", "roles": {"brief": brief, "idle": idle, "elastic": idle}}
    samples = []
    with muster.up(plan, "--no-save", local=local, on_line=count) as session:
        end = time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            rounds += 1
            session.scale("elastic", 1 + rounds % 2)
            session.add_task(f"task{rounds}", each="idle", command=["sh", "-c", "seq 1000; sleep 1"])
            session.wait_for(f"task{rounds}")
            session.remove_task(f"task{rounds}")
            samples.append(size_of(session.pid))
        restarts = sum(member["restarts"] for member in session.status()["members"])
    if lines < 1000 * (rounds + restarts):
        raise RuntimeError(f"only {lines} lines came")
    tenth = len(samples) // 10
    early, late = (
        [sorted(column)[tenth // 2] for column in zip(*part, strict=True)]
        for part in (samples[tenth : 2 * tenth], samples[-tenth:])
    )
    print(f"{restarts} restarts, {rounds} tasks, {lines:,} lines. Medians of the second and the last tenth:")
    print(f"{early[0]:.1f} and {late[0]:.1f} MiB; {early[1]} and {late[1]} descriptors")
    return bool(late[0] <= early[0] + 2 and late[1] <= early[1] + 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["size", "churn"])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--local", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as state:
        os.environ.update(MUSTER_BINARY=MUSTER, MUSTER_STATE_DIR=state)
        sys.exit(
            0 if (size() if arguments.what == "size" else churn(arguments.minutes, arguments.local)) else "it grows"
        )


if __name__ == "__main__":
    main()
