"""Runs the workloads, or those that are named, and writes the table in docs/performance.md and its chart.

bench/run sets up what this needs. The figures of workloads that are not named stay as their last run left them.
A workload is repeated, and its rounds are pooled, while the interval of one of its ratios spans the target.
"""

import argparse
import dataclasses
import json
import math
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from matplotlib import pyplot

from harness import MUSTER, ROOT, Figure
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
SAMPLES = ROOT / "build/bench.json"
PAGE = ROOT / "docs/performance.md"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def cell(samples: list[float], unit: str) -> str:
    spread = f" ({number(min(samples))} to {number(max(samples))})" if len(samples) > 1 else ""
    return f"{number(statistics.median(samples))} {unit}".strip() + spread


def row(figure: Figure) -> str:
    ratio = number(figure.measure) + (" ({} to {})".format(*map(number, figure.interval)) if figure.interval else "")
    peer = [figure.peer, cell(figure.theirs, figure.unit), ratio] if figure.peer else [""] * 3
    target = ""
    if figure.limit is not None:
        target = f"{number(figure.limit)} {'' if figure.peer else figure.unit}".strip()
        target += ("" if figure.holds else ", **missed**") + ("" if figure.is_decided else ", undecided")
    cells = [figure.work, cell(figure.ours, figure.unit), *peer, target, str(len(figure.ours))]
    return "| " + " | ".join(cells) + " |\n"


def draw(figures: list[Figure]) -> None:
    compared = [figure for figure in figures if figure.peer and not figure.peer.endswith(" replicas")][::-1]
    chart, axes = pyplot.subplots(figsize=(11, 1 + 0.3 * len(compared)), layout="constrained")
    names = [f"{figure.work} / {figure.peer}".replace("`", "") for figure in compared]
    colours = ["#2b7a9b" if figure.holds else "#c8552b" for figure in compared]
    axes.barh(names, [figure.measure - 1 for figure in compared], left=1, color=colours)
    axes.scatter(
        [figure.limit or math.nan for figure in compared], names, marker="|", s=200, color="black", label="target"
    )
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xscale="log", xlabel="muster's cost over the peer's; left of 1, muster leads")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="upper left")
    chart.savefig(PAGE.with_suffix(".png"), dpi=80)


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
    samples = json.loads(SAMPLES.read_text()) if SAMPLES.exists() else {}
    for name in arguments.names or WORKLOADS:
        figures = measure(name, arguments.passes)
        print(*map(row, figures), sep="", end="", flush=True)
        samples[name] = [dataclasses.asdict(figure) for figure in figures]
        SAMPLES.write_text(json.dumps(samples))
    if missing := WORKLOADS.keys() - samples.keys():
        print("the page stays as it is until these have run too:", *sorted(missing), file=sys.stderr)
        return
    figures = [Figure(**fields) for name in WORKLOADS for fields in samples[name]]
    table = "| Work | muster | Beside | Its figure | Ratio | At most | Rounds |\n|---|---|---|---|---|---|---|\n"
    table += "".join(map(row, figures))
    PAGE.write_text(
        re.sub(
            r"^\| Work \| muster \| Beside \| Its figure \|.*\n(\|.*\n)*", table, PAGE.read_text(), count=1, flags=re.M
        )
    )
    draw(figures)


if __name__ == "__main__":
    main()
