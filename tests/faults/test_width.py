"""Ten times the usual size. bench/growth.py has the times, and the churn."""

import pytest

from support.muster import role, sh

pytestmark = [pytest.mark.long, pytest.mark.disruptive]


def test_20_sessions_at_once_in_one_place(muster):
    program = sh("seq -f $MUSTER_SESSION-%g 1000")
    runs = [muster.up(f"--name=s{n}", roles={"w": role(program, replicas=2)}, until="w") for n in range(20)]
    for n, run in enumerate(runs):
        assert run.exits(0).lines("w-0") == run.lines("w-1") == [f"s{n}-{line}" for line in range(1, 1001)]


def test_300_replicas_and_10_million_lines(local):
    run = local.up(roles={"w": role(["seq", "33334"], replicas=300)}, until="w").exits(0)
    last = {}
    for line in run.out.splitlines():
        source, number = line.split()
        assert int(number) == last.get(source, 0) + 1
        last[source] = int(number)
    assert list(last.values()) == [33334] * 300
