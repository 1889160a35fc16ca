"""Running an edited project again."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import MUSTER, Figure, Running, Word, check, in_turns, namespace, output_of, timed

PYTHON = "/usr/bin/python3"
EDITS = itertools.count()


def command(project: Path, place: str, *flags: str) -> list[Word]:
    return ["env", "-C", project, MUSTER, "run", "-n", place, "--image=host:local", *flags, "--", PYTHON, "main.py"]


def edit(project: Path) -> str:
    """Returns the line that the script now prints."""
    line = f"edit {next(EDITS)}."
    (project / "main.py").write_text(f"print({line!r})\n")
    return line


def new_project(folder: Path, name: str, files: int = 1) -> Path:
    project = folder / name
    project.mkdir()
    edit(project)
    for number in range(1, files):
        file = project / f"package{number // 100}" / f"module{number}.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"NUMBER = {number}\n" * 50)
    for words in (["init", "-q"], ["add", "."]):
        output_of("git", "-C", project, *words)
    return project


def rerun_in(project: Path, place: str) -> float:
    line = edit(project)
    said = []
    seconds = timed(lambda: said.append(output_of(*command(project, place, "--workers=4", "--keep=10m"))))
    check(said[0].count(line) == 4, said[0])
    return 1000 * seconds


def by_kubectl(project: Path, place: str) -> float:
    script = ("kubectl", "-n", place, "exec", f"{project.name}-master-0", "--", PYTHON, "/muster/code/main.py")
    return 1000 * timed(lambda: check("edit" in output_of(*script), "the script has not run"))


@contextlib.contextmanager
def warm(*projects: Path) -> Iterator[str]:
    with namespace() as place:
        for project in projects:
            rerun_in(project, place)
        yield place
        for project in projects * 2:  # The first time removes the pods, and the second the records.
            output_of(MUSTER, "delete", project.name, "-n", place)


def after_a_pause(side: partial[float]) -> float:
    """An edit takes time, in which the cluster finishes what the last run has left it to do."""
    time.sleep(0.5)
    return side()


def rerun(folder: Path) -> Iterator[Figure]:
    small, large = new_project(folder, "small"), new_project(folder, "large", 20_000)
    with warm(small, large) as place:
        sides = partial(rerun_in, small, place), partial(by_kubectl, small, place), partial(rerun_in, large, place)
        ours, theirs, with_many = in_turns(21, *(partial(after_a_pause, side) for side in sides))
    yield Figure("An edited script on 4 warm workers, until its exit", "ms", ours, "One `kubectl exec`", theirs, 3)
    yield Figure("The same in a project of 20,000 files", "ms", with_many, "A project of one file", ours, 2)


def watch(folder: Path) -> Iterator[Figure]:
    project = new_project(folder, "watched")
    with namespace() as place, Running(*command(project, place, "--workers=4", "--watch")) as watching:
        waits = itertools.count(1)
        watching.sees("waiting for a file", next(waits))

        def save() -> float:
            saved = time.monotonic()
            shown = watching.sees(edit(project))
            watching.sees("waiting for a file", next(waits))
            return 1000 * (shown - saved)

        ours, theirs = in_turns(21, save, partial(by_kubectl, project, place))
    yield Figure("From a save until the first line, with `--watch`", "ms", ours, "One `kubectl exec`", theirs, 1)


def sweep(folder: Path) -> Iterator[Figure]:
    project = new_project(folder, "swept")
    (project / "main.py").write_text("import sys, time\ntime.sleep(len(sys.argv) - 1)\n")

    def run(*flags: str, arguments: tuple[str, ...] = ()) -> float:
        with namespace() as place:
            return timed(lambda: output_of(*command(project, place, "--record-ttl=0", *flags), *arguments))

    runs = partial(run, "--each=n=" + ",".join(map(str, range(20))), "--parallel=2", arguments=("{{n}}",))
    ours, theirs = in_turns(3, runs, lambda: 10 + run())
    yield Figure("20 runs of one second, 2 at a time", "s", ours, "10 s and one cold run", theirs, 1.2)
