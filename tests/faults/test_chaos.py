"""Seeded faults in running sessions. `tools/test --long -k 'test_in_pods and seed-57-'` replays one."""

import pytest

from support.chaos import ANYWHERE, CLUSTER_WIDE, IN_A_NAMESPACE, Chaos
from support.succession_chaos import SuccessionChaos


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


@seeds(IN_A_NAMESPACE + ANYWHERE, 196, quick=8)
def test_in_pods(kube, gateway, seed, first):
    Chaos(kube, seed, gateway, first).play()


@pytest.mark.disruptive
@seeds(CLUSTER_WIDE, 12, quick=0)
def test_with_the_cluster_broken(kube, gateway, seed, first):
    Chaos(kube, seed, gateway, first).play()


@pytest.mark.own_cluster
@seeds(["attached", "attached", "detached"], 90, quick=3)
def test_with_coordinators_killed(detached, seed, first):
    getattr(SuccessionChaos(detached, seed), f"play_{first}")()
