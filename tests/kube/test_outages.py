"""A session that prints numbered lines, while its connections and its API server fail."""

import pytest

from support.cluster import cluster_tool
from support.muster import python, role

COUNT = python("import itertools, time\nfor n in itertools.count(): print(n); time.sleep(0.005)")


def await_more(run):
    for source in ("w-0", "w-1"):
        run.prints(rf"^\[{source}\] {len(run.lines(source)) + 150}$")


def assert_each_line_once(run):
    for source in ("w-0", "w-1"):
        lines = run.lines(source)
        assert lines == [str(number) for number in range(len(lines))]


def test_report_14_cut_connections_lose_and_repeat_nothing(kube, gateway):
    run = kube.up(roles={"w": role(COUNT, replicas=2)})
    for _ in range(5):
        await_more(run)
        gateway.cut()
    await_more(run)
    assert_each_line_once(run.stop())


def test_a_session_that_is_cut_off_for_its_lease_ends(kube, gateway):
    run = kube.up("--lease=6s", roles={"w": role(collect=["out"])}).ready()
    gateway.intercept = lambda request: request.refuse(503)
    gateway.cut()
    run.exits(125, "the cluster removes the session in", "lease of 6s ran out")
    kube.namespace.await_removal("job/demo", "pod/demo-w-0", "service/demo")


def test_lines_survive_a_real_rotation(kube):
    # The kubelet looks every 10 s, and rotates at 10 MiB.
    steady = python(
        "import time\nfor n in range(14000): print(n, 'x' * 1000); time.sleep(0.0005)\n"
        "for n in range(14000, 14130): print(n); time.sleep(0.1)"
    )
    lines = kube.up(roles={"w": role(steady)}, until="w").exits(0).lines("w-0")
    assert [int(line.split()[0]) for line in lines] == list(range(14130))


@pytest.mark.disruptive
def test_the_api_server_is_killed_and_comes_back(kube):
    run = kube.up(roles={"w": role(COUNT, replicas=2)})
    await_more(run)
    cluster_tool("stop-api")
    try:
        run.says("cannot reach the API server")
    finally:
        cluster_tool("start-api")
    await_more(run)
    assert_each_line_once(run.stop())
