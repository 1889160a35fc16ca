import os

import pytest

from support import tally
from support.cluster import KUBECONFIG, OWN_CLUSTER, Namespace
from support.gateway import Gateway
from support.images import muster_image
from support.muster import Muster


def skip_without_own_cluster():
    if OWN_CLUSTER:
        return
    if KUBECONFIG:
        pytest.skip("a cluster that they may break (unset MUSTER_TEST_KUBECONFIG, and tools/cluster starts one)")
    obstacle = os.environ.get("MUSTER_TEST_OBSTACLE", "is started by tools/test")
    pytest.skip(f"a cluster (tools/cluster {obstacle}; many of them also run on one in MUSTER_TEST_KUBECONFIG)")


def want_of(item):
    """What this run would need in order to take the test up, if it does not."""
    length = "long" if item.get_closest_marker("long") else "short"
    if os.environ.get("MUSTER_TEST_LENGTH", length) != length:
        return f"time (run tools/test {'with' if length == 'long' else 'without'} --long)"
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """It sees only what the arguments have selected. Each worker collects all tests, so only the first one counts."""
    if os.environ.get("PYTEST_XDIST_WORKER", "gw0") == "gw0":
        for reason in filter(None, map(want_of, items)):
            tally.count("deselected", reason)
    items[:] = [item for item in items if not want_of(item)]


def pytest_runtest_setup(item):
    if any(item.get_closest_marker(name) for name in ("own_cluster", "disruptive")):
        skip_without_own_cluster()


def pytest_terminal_summary(terminalreporter):
    if hasattr(terminalreporter.config, "workerinput"):
        return
    for kind, outcome in {"passed": "passed", "failed": "failed", "error": "failed", "skipped": "skipped"}.items():
        for report in terminalreporter.stats.get(kind, []):
            tally.count(outcome, report.longrepr[2].removeprefix("Skipped: ") if kind == "skipped" else "")


@pytest.fixture
def namespace():
    if not KUBECONFIG:
        skip_without_own_cluster()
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


@pytest.fixture
def detached(kube):
    """It names a coordinator image, which spares each test from sending the large binary under test."""
    skip_without_own_cluster()
    kube.env["MUSTER_COORDINATOR_IMAGE"] = muster_image()
    return kube


@pytest.fixture(params=["local", "kube"])
def muster(request):
    """Runs a test once in each place."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def gateway(kube):
    """Puts a gateway between `kube` and the API server."""
    skip_without_own_cluster()
    with Gateway() as made:
        kube.use_kubeconfig(cluster=made.cluster(), user={"token": "gateway"})
        yield made
