"""Runs the workloads, or those that are named, and writes the table in docs/performance.md and its chart.

bench/run sets up what this needs. The figures of workloads that are not named stay as their last run left them.
"""

import argparse
import dataclasses
import json
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from matplotlib import pyplot

from harness import ROOT, Figure
from workloads import at_scale, daily_loop, files, in_pods, on_this_machine, recovery, serving

WORKLOADS = {
    "start": in_pods.start,
    "error": in_pods.error,
    "lines": on_this_machine.lines,
    "follow": in_pods.follow,
    "exec": in_pods.exec_,
    "task": in_pods.task,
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
    "scale": at_scale.scale,
}
SAMPLES = ROOT / "build/bench.json"
PAGE = ROOT / "docs/performance.md"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def cell(samples: list[float], unit: str) -> str:
    spread = f" ({number(min(samples))} to {number(max(samples))})" if len(samples) > 1 else ""
    return f"{number(statistics.median(samples))} {unit}".strip() + spread


def row(figure: Figure) -> str:
    peer = [figure.peer, cell(figure.theirs, figure.unit), number(figure.measure)] if figure.peer else [""] * 3
    target = ""
    if figure.limit is not None:
        target = f"{number(figure.limit)} {'' if figure.peer else figure.unit}".strip()
        target += "" if figure.holds else ", **missed**"
    return "| " + " | ".join([figure.work, cell(figure.ours, figure.unit), *peer, target]) + " |\n"


def draw(figures: list[Figure]) -> None:
    compared = [figure for figure in figures if figure.peer and figure.limit != 10][::-1]
    chart, axes = pyplot.subplots(figsize=(11, 1 + 0.3 * len(compared)), layout="constrained")
    names = [f"{figure.work} / {figure.peer}".replace("`", "") for figure in compared]
    colours = ["#2b7a9b" if figure.holds else "#c8552b" for figure in compared]
    axes.barh(names, [figure.measure - 1 for figure in compared], left=1, color=colours)
    axes.scatter([figure.limit for figure in compared], names, marker="|", s=200, color="black", label="target")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xscale="log", xlabel="muster's cost over the peer's; left of 1, muster leads")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="upper left")
    chart.savefig(PAGE.with_suffix(".png"), dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=WORKLOADS)
    samples = json.loads(SAMPLES.read_text()) if SAMPLES.exists() else {}
    for name in parser.parse_args().names or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["MUSTER_STATE_DIR"] = f"{folder}/state"
            samples[name] = []
            for figure in WORKLOADS[name](Path(folder)):
                print(row(figure), end="", flush=True)
                samples[name].append(dataclasses.asdict(figure))
        SAMPLES.write_text(json.dumps(samples))
    if missing := WORKLOADS.keys() - samples.keys():
        print("the page stays as it is until these have run too:", *sorted(missing), file=sys.stderr)
        return
    figures = [Figure(**fields) for name in WORKLOADS for fields in samples[name]]
    table = "| Work | muster | Beside | Its figure | Ratio | At most |\n|---|---|---|---|---|---|\n"
    table += "".join(map(row, figures))
    PAGE.write_text(re.sub(r"^\| Work \|.*\n(\|.*\n)*", table, PAGE.read_text(), count=1, flags=re.M))
    draw(figures)


if __name__ == "__main__":
    main()
