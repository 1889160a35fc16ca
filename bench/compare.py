"""Runs the workloads, or those that are named, and writes their rows in docs/performance.md and its chart.

bench/run sets up what this needs.
A workload is repeated, and its rounds are pooled, while the interval of one of its ratios spans the target.
"""

import argparse
import os
import tempfile
from pathlib import Path

from harness import MUSTER, Figure
from page import publish, row
from workloads import at_scale, daily_loop, files, graphscope, in_pods, launchers, on_this_machine, recovery, serving

WORKLOADS = {
    "start": in_pods.start,
    "start32": in_pods.start32,
    "graphscope": graphscope.start,
    "error": in_pods.error,
    "lines": on_this_machine.lines,
    "fewer-lines": on_this_machine.fewer_lines,
    "dry-run": on_this_machine.dry_run,
    "follow": in_pods.follow,
    "exec": in_pods.exec_,
    "task": in_pods.task,
    "mpi": launchers.mpi,
    "ray": launchers.ray,
    "copy": files.copy,
    "collect": files.collect,
    "recopy": files.recopy,
    "idle": in_pods.idle,
    "rerun": daily_loop.rerun,
    "watch": daily_loop.watch,
    "sweep": daily_loop.sweep,
    "restart": recovery.restart,
    "torch": recovery.torch,
    "coordinator": recovery.coordinator,
    "stacks": recovery.stacks,
    "team": serving.team,
    "page": serving.page,
    "tasks": on_this_machine.tasks,
    "watchers": at_scale.watchers,
    "hundreds": at_scale.hundreds,
    "thousands": at_scale.thousands,
}


def measure(name: str, passes: int) -> list[Figure]:
    pooled: list[Figure] = []
    for _ in range(passes):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["MUSTER_STATE_DIR"] = f"{folder}/state"
            figures = list(WORKLOADS[name](Path(folder)))
        for figure, earlier in zip(figures, pooled, strict=False):
            figure.ours, figure.theirs = earlier.ours + figure.ours, earlier.theirs + figure.theirs
        pooled = figures
        if all(figure.is_decided for figure in pooled):
            break
    return pooled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=WORKLOADS)
    parser.add_argument("--passes", type=int, default=4, help="how often a workload may run; 4 unless given")
    arguments = parser.parse_args()
    os.environ["MUSTER_BINARY"] = str(MUSTER)
    for name in arguments.names or WORKLOADS:
        figures = measure(name, arguments.passes)
        print(*map(row, figures), sep="", end="", flush=True)
        publish(figures)


if __name__ == "__main__":
    main()
