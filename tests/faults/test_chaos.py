"""Seeded faults in running sessions. `tools/test --long -k 'test_in_pods and seed-57-'` replays one."""

import os
import signal

import pytest

from support.chaos import ANYWHERE, CLUSTER_WIDE, IN_A_NAMESPACE, Chaos
from support.muster import sh
from support.succession_chaos import SuccessionChaos
from support.warm_chaos import BETWEEN, DURING, WarmChaos


def seeds(faults, count, quick):
    """Each fault takes its turn at being the first."""
    chosen = [(seed, faults[seed % len(faults)]) for seed in range(count)]
    cases = [
        pytest.param(*case, id="seed-{}-{}".format(*case), marks=() if case[0] < quick else pytest.mark.long)
        for case in chosen
    ]
    return pytest.mark.parametrize("seed, first", cases)


@seeds(ANYWHERE, 210, quick=7)
def test_on_this_machine(local, seed, first):
    Chaos(local, seed, first=first).play()


@seeds(IN_A_NAMESPACE + ANYWHERE, 150, quick=8)
def test_in_pods(kube, gateway, seed, first):
    Chaos(kube, seed, gateway, first).play()


@pytest.mark.disruptive
@seeds(CLUSTER_WIDE, 12, quick=0)
def test_with_the_cluster_broken(kube, gateway, seed, first):
    Chaos(kube, seed, gateway, first).play()


@pytest.mark.own_cluster
@seeds(["attached", "detached", "attached"], 45, quick=2)
def test_with_coordinators_killed(detached, seed, first):
    getattr(SuccessionChaos(detached, seed), f"play_{first}")()


@pytest.mark.own_cluster
@seeds(BETWEEN + DURING, 24, quick=1)
def test_in_warm_pods(kube, gateway, seed, first):
    WarmChaos(kube, gateway, seed, first).play()


def edited(expression):
    return ["bash", "-o", "pipefail", "-c", f'"$@" | sed -u "{expression}"', "bash"]


# Each stands between muster and the test, and breaks one promise for it.
BREAKS = {
    "a line is lost": (edited("/^.w-1. 0 9 /d"), "line 10 is out of place"),
    "the last lines are lost": (edited("/^.w-1. 0 [0-9][0-9]/d"), "lines are lost without a marker"),
    "a line is doubled": (edited("/^.w-0. 0 9 /p"), "line 9 is out of place, or came twice"),
    "a line is torn": (edited("/^.w-0. 0 9 /s/0$//"), "a torn line"),
    "a gap is claimed": (edited("/^.w-0. 0 9 /a [w-0] [muster: lines may be missing here: no]"), "a needless gap"),
    "the status is wrong": (sh('"$@"; exit 1'), "the status 1 is not true"),
    "a program is left": (sh('CHAOS=$TEST_FOLDER/ledger sleep 300 >&- 2>&- & exec "$@"'), "programs are left"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_promise_is_noticed(local, name):
    through, complaint = BREAKS[name]
    chaos = Chaos(local, 0, first="stalled_stdout", choices=["stalled_stdout"] * 2, through=through)
    with pytest.raises(AssertionError, match=complaint):
        chaos.play()
    for pid, _ in chaos.programs():
        os.kill(pid, signal.SIGKILL)
    local.await_no_processes()


def test_harm_to_bystanders_and_objects_that_are_left_are_noticed(kube):
    chaos = Chaos(kube, 0)
    with pytest.raises(AssertionError, match="a bystander's pod is gone"), chaos.bystanders():
        kube.namespace.kubectl("delete", "pods", "--selector=muster/session=demo")
    with pytest.raises(AssertionError, match="a bystander's process has ended"), chaos.bystanders():
        chaos.bystander.kill()
        chaos.bystander.wait()
    with pytest.raises(AssertionError, match="demo-w-2"):
        kube.assert_nothing_left()
    kube.namespace.kubectl("delete", "pod/demo-w-2")
