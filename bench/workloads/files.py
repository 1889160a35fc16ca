"""Files on their way into pods, and out of them."""

import hashlib
import os
import shutil
import signal
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import (
    MUSTER,
    PROGRAMS,
    READY,
    RIVALS,
    Figure,
    Running,
    Word,
    check,
    in_turns,
    namespace,
    output_of,
    session_file,
    timed,
)

SMALL_FILES = 20_000
# Each is a script that fills the folder `out` in one of two pods, with the number of bytes that both hold together.
RESULTS = {
    "1 GB": ("head -c 500000000 /dev/urandom >out/model", 10**9),
    f"{SMALL_FILES:,} small files": (
        f"head -c {SMALL_FILES * 500} /dev/urandom | split -a 4 -b 1000 - out/",
        SMALL_FILES * 1000,
    ),
}


def in_pod(place: str, index: int, script: str) -> str:
    return output_of(MUSTER, "exec", "-n", place, f"bench/w-{index}", "--", "sh", "-c", script)


def broadcast(folder: Path, megabytes: int, pods: int, limit: float) -> Figure:
    file = folder / "payload"
    file.write_bytes(os.urandom(megabytes * 1_000_000))
    checksum = hashlib.sha256(file.read_bytes()).hexdigest()
    with namespace() as place, Running(PROGRAMS / "bench_embedder", place, session_file(folder, pods), file) as session:
        session.sees("^ready")

        def deliver() -> None:
            done = session.output.count("delivered")
            session.process.send_signal(signal.SIGUSR1)
            session.sees("^delivered", done + 1)

        def in_turn() -> None:
            for index in range(pods):
                output_of("kubectl", "-n", place, "cp", file, f"bench-w-{index}:/muster/payload")

        def checked(seconds: float) -> float:
            for index in range(pods):
                said = in_pod(place, index, "openssl sha256 /muster/payload && rm /muster/payload")
                check(checksum in said, "a copy differs")
            return seconds

        ours, theirs = in_turns(3, lambda: checked(timed(deliver)), lambda: checked(timed(in_turn)))
    return Figure(f"A {megabytes} MB file to {pods} pods", "s", ours, "`kubectl cp` to each", theirs, limit)


def copy(folder: Path) -> Iterator[Figure]:
    yield broadcast(folder, 40, 8, 0.35)
    yield broadcast(folder, 50, 16, 0.25)


def collect_once(folder: Path, script: str, size: int) -> tuple[float, float]:
    """muster collects before it stops a program, so the programs tell when it has all."""
    program = f"mkdir out; {script}; trap 'echo collected; exit' TERM; echo made; sleep 3600 & wait"
    results = folder / "results"
    file = session_file(folder, 2, "sh", "-c", program, collect=[{"from": "out", "to": str(results)}])

    def checked(seconds: float) -> float:
        check(sum(each.stat().st_size for each in results.rglob("*") if each.is_file()) == size, "results are missing")
        shutil.rmtree(results)
        return seconds

    with namespace() as place, Running(MUSTER, "up", file, "-n", place) as session:

        def in_turn() -> None:
            for index in range(2):
                output_of("kubectl", "-n", place, "cp", f"bench-w-{index}:/muster/out", results / f"w-{index}")

        def stop() -> None:
            session.process.terminate()
            session.sees("collected$", 2)

        session.sees("made$", 2)
        theirs = checked(timed(in_turn))
        ours = checked(timed(stop))
        session.process.wait()
    return ours, theirs


def collect(folder: Path) -> Iterator[Figure]:
    for work, (script, size) in RESULTS.items():
        ours, theirs = zip(*(collect_once(folder, script, size) for _ in range(3)), strict=True)
        yield Figure(f"Collecting {work} from 2 pods", "s", list(ours), "`kubectl cp` from each", list(theirs), 0.7)


def recopy(folder: Path) -> Iterator[Figure]:
    """The older copy differs in every hundredth file."""
    files = [folder / f"tree/{number % 100}/{number}" for number in range(SMALL_FILES)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.urandom(1000))
    # rsync gives its remote shell a host's name first.
    shell = folder / "shell"
    with namespace() as place, Running(MUSTER, "up", session_file(folder, 1), "-n", place) as session:
        session.sees(READY)
        shell.write_text(f'pod=$1; shift; exec kubectl -n {place} exec -i "$pod" -- "$@"')

        def twice(*command: Word) -> tuple[float, float]:
            first = timed(lambda: output_of(*command))
            for file in files[::100]:
                file.write_bytes(os.urandom(1000))
            second = timed(lambda: output_of(*command))
            checksum = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files, key=str))).hexdigest()
            said = in_pod(place, 0, "cd /muster; find tree -type f | LC_ALL=C sort | xargs cat | sha256sum; rm -r tree")
            check(checksum in said, "the copy differs")
            return first, second

        sides = in_turns(
            6,
            partial(twice, MUSTER, "cp", "-n", place, folder / "tree", "bench:/muster/"),
            partial(
                twice,
                RIVALS / "rsync",
                f"--rsync-path={RIVALS}/rsync",
                "-a",
                "--modify-window=-1",
                f"--rsh=sh {shell}",
                folder / "tree",
                "bench-w-0:/muster/",
            ),
        )
    firsts, seconds = ([[each[column] for each in side] for side in sides] for column in range(2))
    work, rsync = f"`muster cp` of {SMALL_FILES:,} files", "rsync, over `kubectl exec`"
    yield Figure(work, "s", firsts[0], rsync, firsts[1])
    yield Figure(f"{work} over an older copy", "s", seconds[0], rsync, seconds[1])
    yield Figure(f"{work} over an older copy", "s", seconds[0], "The first copy", firsts[0], 1)
