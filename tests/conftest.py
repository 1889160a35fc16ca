import os

import pytest

from support.cluster import KUBECONFIG, OWN_CLUSTER, Namespace
from support.gateway import Gateway
from support.muster import Muster


def pytest_runtest_setup(item):
    if not OWN_CLUSTER and any(item.get_closest_marker(name) for name in ("own_cluster", "disruptive")):
        pytest.skip("needs the cluster from tools/cluster")


def pytest_terminal_summary(terminalreporter):
    """Adds this run's counts to the file from which tools/test prints the total."""
    is_worker = hasattr(terminalreporter.config, "workerinput")
    if (tally := os.environ.get("MUSTER_TEST_TALLY")) and not is_worker:
        passed, failed, errors, skipped = (
            len(terminalreporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
        )
        with open(tally, "a") as file:
            print(passed, failed + errors, skipped, file=file)


@pytest.fixture
def namespace():
    if not KUBECONFIG:
        pytest.skip("needs Kubernetes: see the top of tools/test")
    with Namespace() as made:
        yield made


@pytest.fixture
def local(tmp_path):
    with Muster(tmp_path) as muster:
        yield muster


@pytest.fixture
def kube(tmp_path, namespace):
    with Muster(tmp_path, namespace) as muster:
        yield muster


@pytest.fixture(params=["local", "kube"])
def muster(request):
    """Runs a test once in each place."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def gateway(kube):
    """Puts a gateway between `kube` and the API server."""
    if not OWN_CLUSTER:
        pytest.skip("needs the cluster from tools/cluster")
    with Gateway() as made:
        kube.use_kubeconfig(cluster=made.cluster(), user={"token": "gateway"})
        yield made
