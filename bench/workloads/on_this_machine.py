"""Work that needs no cluster."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import (
    MUSTER,
    PEERS,
    PROGRAMS,
    ROOT,
    Figure,
    Running,
    Word,
    check,
    in_turns,
    output_of,
    session_file,
    timed,
)

LINES = 5_000_000
# For the peers that would take minutes over all of them.
FEWER_LINES = 64_000


def tasks(_folder: Path) -> Iterator[Figure]:
    def spawn(runtime: str) -> None:
        check(output_of(PROGRAMS / "bench_tasks", runtime, "100000") == "100000\n", "not all were cancelled")

    ours, theirs = in_turns(9, *(partial(timed, partial(spawn, runtime)) for runtime in ("muster", "asio")))
    yield Figure("Spawn, cancel and join 100,000 tasks", "s", ours, "Asio's `co_spawn`", theirs, 1.5)


def pass_on(command: str, lines: int, folder: Path) -> float:
    def count() -> None:
        came = int(output_of("bash", "-o", "pipefail", "-c", f"{command} | wc -l"))
        check(came == lines, f"{came} lines came from {command}")

    seconds = timed(count)
    shutil.rmtree(folder / "state", ignore_errors=True)
    return seconds


def with_honcho(children: int, folder: Path) -> float:
    # It stops all children when the first one ends, so they stay until the last line has come.
    (folder / "Procfile").write_text(f"w: cat {folder}/text; exec sleep 3600")
    with Running(PEERS / "bin/honcho", "-d", folder, "start", "-c", f"w={children}") as honcho:
        return honcho.sees("0{79}$", FEWER_LINES) - honcho.started


def each_width(folder: Path) -> Iterator[tuple[int, str, str]]:
    """Gives the number of children, words for them, and a command in which each prints the file `text`."""
    for children in (1, 64):
        file = session_file(folder, children, "cat", str(folder / "text"), until=True)
        source = "from 1 child" if children == 1 else f"from {children} children"
        yield children, source, shlex.join([str(MUSTER), "up", "--local", str(file)])


def lines(folder: Path) -> Iterator[Figure]:
    text = folder / "text"
    for children, source, up in each_width(folder):
        text.write_bytes(b"%079d\n" % 0 * (LINES // children))
        cat = f"(for _ in {{1..{children}}}; do cat {text} & done) | cat"
        sides = (partial(pass_on, command, LINES, folder) for command in (f"{up} --no-save", up, cat))
        unsaved, saved, by_cat = in_turns(11, *sides)
        yield Figure(f"5 million lines {source}", "s", unsaved, "`cat`", by_cat, 2)
        yield Figure(f"5 million lines {source}, saved", "s", saved, "`cat`", by_cat, 2 if children == 1 else 3)


def fewer_lines(folder: Path) -> Iterator[Figure]:
    text = folder / "text"
    for children, source, up in each_width(folder):
        text.write_bytes(b"%079d\n" % 0 * (FEWER_LINES // children))
        threads = f"{sys.executable} {ROOT}/bench/peers/pipe_threads.py {children} cat {text}"
        ours, by_honcho, by_threads = in_turns(
            6,
            partial(pass_on, up, FEWER_LINES, folder),
            partial(with_honcho, children, folder),
            partial(pass_on, threads, FEWER_LINES, folder),
        )
        yield Figure(f"{FEWER_LINES:,} lines {source}, saved", "s", ours, "honcho", by_honcho, 1)
        yield Figure(f"{FEWER_LINES:,} lines {source}, saved", "s", ours, "A Python thread a pipe", by_threads, 1)


def dry_run(folder: Path) -> Iterator[Figure]:
    command = (MUSTER, "up", session_file(folder, 3000, "echo", "{{w.hosts}}"), "--dry-run")

    def write(name: str, *words: Word) -> float:
        (folder / name).unlink(missing_ok=True)
        with (folder / name).open("wb") as file:
            return timed(lambda: subprocess.run(words, stdout=file, check=True))

    def stop() -> float:
        with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
            check(run.stdout and run.stdout.read(1 << 20), "nothing was printed")
            run.terminate()
            seconds = timed(run.communicate)
        check(run.returncode == 143, "it was not stopped")
        return 1000 * seconds

    write("output", *command)
    check((folder / "output").read_bytes().count(b"bench-w-2999.") == 3000, "hosts are missing")
    ours, theirs, stops = in_turns(
        9, partial(write, "ours", *command), partial(write, "copy", "cat", folder / "output"), stop
    )
    yield Figure("`--dry-run` of 3,000 replicas that use `{{w.hosts}}`", "s", ours, "`cat` of its output", theirs, 20)
    yield Figure("From SIGTERM until that dry run has ended", "ms", stops, limit=100)
