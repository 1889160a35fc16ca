"""The tables in docs/performance.md, which are the only store of the figures, and the chart that is drawn from them."""

import math
import re
import statistics

from matplotlib import pyplot

from harness import ROOT, Figure

PAGE = ROOT / "docs/performance.md"
TABLES = re.compile(r"^\| Work \| muster \| Beside \| Its figure \|.*\n.*\n((?:\|.*\n)*)", re.M)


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


def rows_in(text: str) -> list[str]:
    return "".join(TABLES.findall(text)).splitlines(keepends=True)


def cells_of(line: str) -> list[str]:
    return [text.strip() for text in line.split("|")[1:-1]]


def draw(rows: list[str]) -> None:
    # The rows that compare two sizes of one work say nothing about who leads.
    compared = [cells for cells in map(cells_of, rows) if cells[2] and not cells[2].endswith(" replicas")][::-1]
    names = [f"{work} / {peer}".replace("`", "") for work, _, peer, *_ in compared]
    ratios, limits = ([float(re.split("[ ,]", cells[at])[0] or math.nan) for cells in compared] for at in (4, 5))
    colours = ["#c8552b" if "missed" in cells[5] else "#2b7a9b" for cells in compared]
    chart, axes = pyplot.subplots(figsize=(13, 1 + 0.3 * len(compared)), layout="constrained")
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.scatter(limits, names, marker="|", s=200, color="black", label="target")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xscale="log", xlabel="muster's cost over the peer's; left of 1, muster leads")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="upper left")
    chart.savefig(PAGE.with_suffix(".png"), dpi=80)


def key_of(line: str) -> list[str]:
    """A row's work and its peer."""
    return cells_of(line)[0:3:2]


def publish(figures: list[Figure]) -> None:
    """Each takes the place of the row for the same work and peer, or else comes last."""
    text = PAGE.read_text()
    for new in map(row, figures):
        rows = rows_in(text)
        old = next((line for line in rows if key_of(line) == key_of(new)), None)
        text = text.replace(old, new) if old else text.replace(rows[-1], rows[-1] + new)
    PAGE.write_text(text)
    draw(rows_in(text))
