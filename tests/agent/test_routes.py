"""The routes from a coordinator to its agents, and what is left of a session when they fail."""

import asyncio
import os
import signal

import pytest

from support.cluster import cluster_tool, node_firewall
from support.control import call
from support.gateway import client_frames
from support.muster import python, role, sh

pytestmark = pytest.mark.own_cluster

COUNT = python("import itertools, time\nfor n in itertools.count(): print(n); time.sleep(0.01)")
ON_BOTH_NODES = {
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"muster/role": "w"}},
        }
    ]
}


def await_more(run, sources):
    for source in sources:
        run.prints(rf"^\[{source}\] {len(run.lines(source)) + 50}$")


def assert_each_line_once(run, sources):
    for source in sources:
        lines = run.lines(source)
        assert lines == [str(number) for number in range(len(lines))], source


def counting_session(kube, replicas, **keys):
    """Returns the run, and the names of the replicas and of the task's copies."""
    run = kube.up(roles={"w": role(COUNT, replicas=replicas, **keys)}, tasks={"t": {"each": "w", "command": COUNT}})
    sources = [f"{unit}-{index}" for unit in "wt" for index in range(replicas)]
    await_more(run, sources)
    return run, sources


def pods_with_an_exec(gateway):
    return [request.target.split("/")[6] for request in gateway.requests if request.is_exec]


def count_uploads(gateway):
    """Returns a list whose sum is the number of bytes that have gone into execs."""
    sizes = []

    async def measure(reader, writer):
        while piece := await reader.read(65536):
            sizes.append(len(piece))
            writer.write(piece)
            await writer.drain()

    gateway.intercept = lambda request: request.is_exec and setattr(request, "upload", measure)
    return sizes


def test_tasks_outlive_their_connections(kube, gateway):
    run, sources = counting_session(kube, 2)
    for _ in range(4):
        gateway.cut()
        await_more(run, sources)
    assert_each_line_once(run.stop(), sources)


def test_a_frozen_coordinator_gets_every_line(kube):
    # These are 39 MB, where the kubelet keeps 10 MiB in a file.
    flood = sh(
        "echo up; until [ -e /muster/go ]; do sleep 0.02; done; seq -f %099g 390000; touch /muster/over; exec sleep 300"
    )
    run = kube.up(roles={"w": role(flood)})
    run.prints("up$")
    run.process.send_signal(signal.SIGSTOP)
    try:
        wait = "touch /muster/go; until [ -e /muster/over ]; do sleep 0.1; done"
        kube.namespace.kubectl("exec", "demo-w-0", "--", *sh(wait))
    finally:
        run.process.send_signal(signal.SIGCONT)
    assert [int(line) for line in run.stop().lines("w-0")[1:]] == list(range(1, 390001))


def test_a_gateway_that_drops_sockets_with_only_pings_leaves_a_silent_task_alone(kube, gateway):
    async def drop_after_only_pings(reader, writer):
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(20) as limit:
            async for opcode, whole in client_frames(reader):
                writer.write(whole)
                if opcode <= 2:
                    limit.reschedule(loop.time() + 20)

    gateway.intercept = lambda request: request.is_exec and setattr(request, "upload", drop_after_only_pings)
    task = {"each": "w", "command": sh("sleep 23; echo awake")}
    assert kube.up(roles={"w": role()}, tasks={"t": task}, until="t").exits(0).lines("t-0") == ["awake"]
    assert pods_with_an_exec(gateway) == ["demo-w-0"]


def test_the_others_lose_no_line_with_the_pod_that_relays(kube, gateway):
    restart = {"policy": "on-failure", "backoff": "1ms"}
    run = kube.up(roles={"w": role(COUNT, replicas=4, restart=restart)}).ready()
    sources = [f"w-{index}" for index in range(4)]
    await_more(run, sources)
    relays = set(pods_with_an_exec(gateway))
    assert len(relays) < 4
    kube.namespace.kubectl("delete", "pod", "--force", *relays)
    others = [source for source in sources if f"demo-{source}" not in relays]
    run.says("is ready$", 4 + len(relays))
    await_more(run, others)
    assert_each_line_once(run.stop(), others)


def test_a_file_crosses_the_api_server_once_and_only_what_is_lacking_again(kube, gateway):
    (kube.folder / "data").mkdir()
    for name in "ab":
        (kube.folder / "data" / name).write_bytes(os.urandom(2_000_000))
    (kube.folder / "data/text").write_text("compressible\n" * 300_000)
    sizes = count_uploads(gateway)
    roles = {name: role(replicas=2, files=["data"]) for name in ("v", "w")}
    run = kube.up(roles=roles).ready()
    assert 4_000_000 < sum(sizes) < 4_400_000
    sizes.clear()
    (kube.folder / "data/b").write_bytes(os.urandom(2_000_000))
    kube("cp", "data", "demo:/muster/").exits(0)
    assert 2_000_000 < sum(sizes) < 2_200_000
    expected = kube.spawn(sh("cat data/* | sha256sum")).exits(0).out
    for replica in ("v-0", "v-1", "w-0", "w-1"):
        assert kube("exec", f"demo/{replica}", "--", *sh("cat data/* | sha256sum")).exits(0).out == expected
    run.stop()


def test_copies_that_their_programs_have_removed_do_not_keep_a_file_from_being_passed_on(kube, gateway):
    (kube.folder / "data").write_bytes(os.urandom(2_000_000))
    sizes = count_uploads(gateway)
    run = kube.up(roles={"w": role(replicas=5, files=["data"])}).ready()
    for index in range(5):
        kube("exec", f"demo/w-{index}", "--", "rm", "/muster/data").exits(0)
    sizes.clear()
    delivery = {"role": "w", "from": str(kube.folder / "data"), "to": "data"}
    assert call(kube.status()["socket"], "POST", "/v1/files", delivery)[0] == 200
    assert 2_000_000 < sum(sizes) < 2_200_000
    run.stop()


@pytest.mark.parametrize("refusal", [None, 400, 503])
def test_agents_are_reached_over_v4_unless_a_gateway_refuses_that(kube, gateway, refusal):
    passed = []

    def watch_offers(request):
        offer = request.headers["sec-websocket-protocol"] if request.is_exec else ""
        if refusal and offer == "v4.channel.k8s.io":
            request.refuse(refusal)
        elif offer:
            passed.append(offer[:2])

    gateway.intercept = watch_offers
    assert kube.up(roles={"w": role(["echo", "hello"])}, until="w").exits(0).lines("w-0") == ["hello"]
    assert set(passed) == {"v5" if refusal else "v4"}


def test_a_delivery_goes_on_where_its_connection_was_cut(kube, gateway):
    async def cut_after_a_megabyte(reader, writer):
        passed = 0
        while passed < 1_000_000 and (piece := await reader.read(65536)):
            passed += len(piece)
            writer.write(piece)
            await writer.drain()

    (kube.folder / "big").write_bytes(os.urandom(4_000_000))
    gateway.intercept = lambda request: request.is_exec and setattr(request, "upload", cut_after_a_megabyte)
    run = kube.up(roles={"w": role(["sha256sum", "big"], files=["big"])}, until="w").exits(0)
    assert run.lines("w-0") == kube.spawn(["sha256sum", "big"]).exits(0).out.splitlines()
    assert len(pods_with_an_exec(gateway)) >= 4


@pytest.mark.disruptive
def test_many_replicas_share_a_few_connections(kube, gateway):
    task = {"each": "w", "command": sh("echo up; exec sleep 300")}
    run = kube.up(roles={"w": role(replicas=12)}, tasks={"t": task})
    run.prints("up$", 12)
    assert len(pods_with_an_exec(gateway)) <= 4
    assert not [request for request in gateway.requests if "/log?" in request.target]
    run.stop()


@pytest.mark.disruptive
def test_where_pods_cannot_reach_each_other_each_gets_an_exec(kube, gateway):
    (kube.folder / "input").write_bytes(os.urandom(1_000_000))
    with node_firewall("forward", "ip saddr 10.78.0.0/16 ip daddr 10.78.0.0/16 drop"):
        run, sources = counting_session(kube, 3, files=["input"], pod=ON_BOTH_NODES)
        assert set(pods_with_an_exec(gateway)) == {f"demo-w-{index}" for index in range(3)}
        assert_each_line_once(run.stop(), sources)
    assert "get an exec connection each" in run.err


@pytest.mark.disruptive
def test_a_node_that_does_not_yet_serve_exec_is_waited_for(kube):
    task = {"each": "w", "command": sh("echo ran {{restarts}}")}
    with node_firewall("input", "tcp dport 10250 reject with tcp reset"):
        run = kube.up(roles={"w": role()}, tasks={"t": task}, until="t")
        cause = run.says("w-0 is starting: connecting to its agent: (.*)")
    assert "connection refused" in cause and "command=" not in cause
    assert run.exits(0).lines("t-0") == ["ran 0"]


@pytest.mark.disruptive
def test_tasks_outlive_the_kubelets(kube):
    run, sources = counting_session(kube, 2, pod=ON_BOTH_NODES)
    for node in "12":
        cluster_tool("kill-kubelet", node)
        await_more(run, sources)
    assert_each_line_once(run.stop(), sources)
