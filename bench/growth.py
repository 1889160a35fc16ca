"""Gives muster each sort of input at one size and at ten times that. It fails if a cost grows over twelvefold."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import MUSTER, Word, check, cpu_of_children, session_file

POD = {"spec": {"restartPolicy": "Never", "containers": [{"name": "w", "image": "x", "command": ["true"]}]}}
RUN = ("run", "--local", "--no-save")


def submitted(folder: Path, *manifests: tuple[str, str, Any]) -> list[Word]:
    documents = (
        json.dumps({"apiVersion": api, "kind": kind, "metadata": {"name": f"job{number}"}, "spec": spec})
        for number, (api, kind, spec) in enumerate(manifests)
    )
    (folder / "file").write_text("\n---\n".join(documents))
    return ["submit", "file", "--via=session", "--dry-run"]


def replicas(folder: Path, count: int) -> list[Word]:
    return ["up", "--local", session_file(folder, count, "seq", "33334", until=True)]


def project(folder: Path, count: int) -> list[Word]:
    for number in range(count):
        (folder / str(number // 100)).mkdir(exist_ok=True)
        (folder / f"{number // 100}/{number}.py").write_text(f"NUMBER = {number}\n")
    return [*RUN, "--", "true"]


def results(_folder: Path, count: int) -> list[Word]:
    return [*RUN, "--collect=out", "--", "sh", "-c", f"mkdir out; seq {count} | split -a 5 -l 1 - out/"]


def sweep(_folder: Path, count: int) -> list[Word]:
    return [*RUN, "--each=n=" + ",".join(map(str, range(count))), "--", "echo", "{{n}}"]


def requirements(folder: Path, count: int) -> list[Word]:
    (folder / "wanted.txt").write_text("".join(f"package{number}\n" for number in range(count)))
    return ["run", "--image=x", "--requirements=wanted.txt", "--dry-run", "--", "true"]


def jobs(folder: Path, count: int) -> list[Word]:
    return submitted(folder, *[("batch/v1", "Job", {"template": POD})] * count)


def job_set(folder: Path, count: int) -> list[Word]:
    spec = {"replicatedJobs": [{"name": "w", "replicas": count, "template": {"spec": {"template": POD}}}]}
    return submitted(folder, ("jobset.x-k8s.io/v1alpha2", "JobSet", spec))


def groups(folder: Path, count: int) -> list[Word]:
    spec = {"replicas": count, "leaderWorkerTemplate": {"size": 2, "workerTemplate": POD}}
    return submitted(folder, ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec))


# Each makes its input in a folder, and gives muster's arguments. The number is the smaller size.
INPUTS: dict[str, tuple[Callable[[Path, int], list[Word]], int]] = {
    "Local replicas, of 33,334 lines each": (replicas, 30),
    "Files of a project": (project, 2000),
    "Files of results": (results, 2000),
    "Runs of a sweep": (sweep, 20),
    "Requirements, in a dry run": (requirements, 500),
    "Jobs in one file, in a dry run": (jobs, 100),
    "Jobs of a JobSet, in a dry run": (job_set, 100),
    "Groups of a LeaderWorkerSet, in a dry run": (groups, 50),
}


def cost_of(make: Callable[[Path, int], list[Word]], count: int) -> tuple[float, float]:
    """Seconds of CPU, its children's included, and MiB at the peak."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project")).mkdir()
        # A child of Python would start with Python's own peak of memory.
        command: list[Word] = ["/usr/bin/time", "-f", "%M", MUSTER, *make(folder, count)]
        env = {**os.environ, "MUSTER_STATE_DIR": f"{scratch}/state", "KUBECONFIG": os.devnull}
        before = cpu_of_children()
        run = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        check(run.returncode == 0, run.stderr)
        return cpu_of_children() - before, int(run.stderr.split()[-1]) / 1024


def main() -> None:
    print("| Input | Sizes | CPU | Peak memory |\n|---|---|---|---|")
    grown = []
    for name, (make, count) in INPUTS.items():
        small, large = (
            [statistics.median(column) for column in zip(*(cost_of(make, size) for _ in range(5)), strict=True)]
            for size in (count, 10 * count)
        )
        cells = f"{small[0]:.2f} and {large[0]:.2f} s | {small[1]:.0f} and {large[1]:.0f} MiB"
        print(f"| {name} | {count:,} and {10 * count:,} | {cells} |", flush=True)
        grown += [name for less, more in zip(small, large, strict=True) if more > 12 * less]
    sys.exit("these grow faster than their size: " + "; ".join(grown) if grown else 0)


if __name__ == "__main__":
    main()
