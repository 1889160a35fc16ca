"""How long muster waits for pods that are slow to go."""

import time

import pytest

from support.muster import role

pytestmark = pytest.mark.long
PODS = [f"demo-w-{index}" for index in range(12)]


def set_finalizers(kube, pod, finalizers):
    kube.namespace.kubectl("patch", "pod", pod, "--type=merge", "-p", f'{{"metadata": {{"finalizers": {finalizers}}}}}')


@pytest.fixture
def hurried(kube):
    """A session that gives its pods 20 seconds to go, while a finalizer holds each of them."""
    run = kube.up(roles={"w": role(replicas=len(PODS))}).ready()
    for pod in PODS:
        set_finalizers(kube, pod, '["example.com/hold"]')
    run.process.terminate()
    run.says("stopped by SIGTERM")
    run.process.terminate()
    return run


def test_the_last_pods_are_waited_for_while_others_still_go(kube, hurried):
    for pod in PODS:
        time.sleep(2.5)  # This is the fault: a cluster that removes one pod at a time.
        set_finalizers(kube, pod, "null")
    assert "did not go in time" not in hurried.exits(143).err


def test_pods_that_stay_are_named_up_to_ten(kube, hurried):
    try:
        hurried.exits(125).says(r"the pods (demo-w-\d+,? ){10}and 2 more did not go in time")
    finally:
        for pod in PODS:
            set_finalizers(kube, pod, "null")
    kube.namespace.await_removal("jobs,pods,services,configmaps", "-l", "muster/session")
