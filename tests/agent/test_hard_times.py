"""An agent that is killed, whose disk fills, or whose program prints without end: each ends in a true message."""

import os
import re
import signal

import pytest

from support.chaos import AGENT, GAP, parent_of
from support.muster import processes_with, role, sh

pytestmark = pytest.mark.own_cluster

AWAIT_GO = "echo up; until [ -e /muster/go ]; do sleep 0.02; done"


def while_frozen(kube, run, script):
    """Lets the program go on, and runs the script beside it, while the coordinator reads nothing."""
    run.prints("up$")
    run.process.send_signal(signal.SIGSTOP)
    try:
        kube.namespace.kubectl("exec", "demo-w-0", "--", *sh(f"touch /muster/go; {script}"))
    finally:
        run.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    "victim, status, words",
    [
        ("agent", 137, "w-0 was ended from outside: its agent was killed"),
        ("guard", 125, "outcome unknown: its guard process was killed"),
    ],
    ids=["agent", "guard"],
)
def test_a_killed_agent_is_named_and_its_program_is_not_blamed(kube, victim, status, words):
    run = kube.up(roles={"w": role(sh(AWAIT_GO), env={"MINE": str(kube.folder)})}, until="w")
    run.prints("up$")
    both = [
        pid for pid, command in processes_with(f"MINE={kube.folder}").items() if command.startswith(AGENT + b"\0run")
    ]
    (chosen,) = [pid for pid in both if (parent_of(pid) in both) == (victim == "guard")]
    os.kill(chosen, signal.SIGKILL)
    run.exits(status, words)


def test_a_full_disk_costs_only_the_lines_that_are_marked(kube, gateway):
    def shrink(request):
        small = b'"muster-run","emptyDir":{"medium":"Memory","sizeLimit":"8Mi"}'
        request.body = request.body.replace(b'"muster-run","emptyDir":{}', small)
        if request.body:
            request.headers["content-length"] = len(request.body)

    gateway.intercept = shrink
    total = 20_000
    flood = sh(f"{AWAIT_GO}; seq -f %0999g {total}; touch /muster/over; exit 3")
    run = kube.up(roles={"w": role(flood)}, until="w")
    while_frozen(kube, run, "until [ -e /muster/over ]; do sleep 0.1; done")
    lines = run.exits(3, "w-0 exited with status 3").lines("w-0")[1:]
    (marker,) = [line for line in lines if line.startswith(GAP)]
    lost = int(re.fullmatch(r".*: its disk was full, and (\d+) bytes could not be kept\]", marker)[1])
    kept = "".join(lines[: lines.index(marker)])
    assert "".join(f"{n + 1:0999}" for n in range(total)).startswith(kept)
    assert len(kept) + len(kept) // 999 + lost == 1000 * total


@pytest.mark.long
@pytest.mark.disruptive
def test_a_program_that_prints_without_end_waits_for_its_coordinator(kube):
    endless = sh(f"{AWAIT_GO}; exec seq -f %09999.0f inf")
    run = kube.up("--no-save", "--grep=^up|^0*[0-9]*000$|muster", roles={"w": role(endless)})
    written = "sed -n 's/wchar: //p' /proc/$(pgrep -x seq)/io"
    stands_still = f'old=$({written}); sleep 1; [ "$old" -gt 300000000 -a "$old" = "$({written})" ]'
    while_frozen(kube, run, f"until {stands_still}; do :; done; [ $old -lt 340000000 ]")
    run.says("w-0 had to wait, since 320Mi of its output had not been read yet; no line is lost")
    run.prints("040000$")
    # The program is stopped within its last line.
    numbers = [int(line[-20:]) for line in run.stop().lines("w-0")[1:-1]]
    assert numbers == list(range(1000, 1000 * len(numbers) + 1, 1000))
