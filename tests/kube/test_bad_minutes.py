"""Trouble that passes: nodes that are silent or new, and objects and networks that come late."""

import json
import subprocess

import pytest

from support.cluster import API_PORT, cluster_tool, kubectl, node_firewall
from support.detached import await_nothing_but_the_record
from support.muster import python, role, sh

COUNT = python("import itertools, time\nfor n in itertools.count(): print(n); time.sleep(0.1)")
NEEDS_SECRET = {
    "variable": role(sh("echo $KEY"), env={"KEY": {"secret": "late", "key": "k"}}),
    "volume": role(sh("cat /v/k; echo"), volumes={"v": {"path": "/v", "secret": "late"}}),
}


def test_a_secret_that_comes_late_is_named_at_once_and_waited_for(kube):
    run = kube.up(roles=NEEDS_SECRET | {"volume": {**NEEDS_SECRET["volume"], "finish_within": "1m"}}, until="variable")
    for name in NEEDS_SECRET:
        run.says(f'{name}-0 is starting: .*secret "late" not found; muster waits')
    kube.namespace.create("Secret", "late", stringData={"k": "here"})
    assert run.exits(0).out.count("here") == 2


@pytest.mark.long
def test_what_never_comes_ends_the_session_after_a_minute(kube):
    roles = {**NEEDS_SECRET, "claim": role(volumes={"v": {"path": "/v", "claim": "late"}})}
    codes = {"variable": "bad_configuration", "volume": "mount_failed", "claim": "claim_missing"}
    runs = {name: kube.up(f"--name={name}", "-o", "json", roles={"w": each}) for name, each in roles.items()}
    for name, run in runs.items():
        assert run.exits(125, '"late" not found', "what to try").events("end")[0]["code"] == codes[name]


@pytest.mark.long
@pytest.mark.disruptive
def test_a_job_survives_a_node_that_is_cut_off_for_a_minute(kube):
    run = kube.up(roles={"w": role(COUNT, replicas=2, spread="node")}).ready()
    far = next(each["name"] for each in kube.status()["members"] if each["node"] == "node-2")
    near = "w-0" if far == "w-1" else "w-1"
    cluster_tool("cut", "2")
    try:
        minute_later = len(run.lines(near)) + 600
        run.says(f"{far}: its node node-2 has stopped reporting")
        assert kube.status(env=kube.elsewhere())["code"] == "node_silent"
        run.prints(rf"^\[{near}\] {minute_later}$")
    finally:
        cluster_tool("mend", "2")
        kubectl("wait", "node/node-2", "--for=condition=Ready", "--timeout=120s")
    run.says(f"{far}: its node node-2 is back")
    run.prints(rf"^\[{far}\] {minute_later + 20}$")
    lines = run.stop().lines(far)
    assert lines == [str(number) for number in range(len(lines))]


@pytest.mark.long
@pytest.mark.disruptive
def test_a_session_that_is_stopped_does_not_wait_for_a_silent_node(kube):
    run = kube.up(roles={"w": role(COUNT, exclude_nodes=["node-1"])}).ready()
    cluster_tool("cut", "2")
    try:
        run.says("has stopped reporting")
        run.stop()
    finally:
        cluster_tool("mend", "2")
        kubectl("wait", "node/node-2", "--for=condition=Ready", "--timeout=120s")


@pytest.mark.long
@pytest.mark.disruptive
def test_a_new_node_that_serves_neither_exec_nor_logs_yet(kube):
    with node_firewall("input", "tcp dport 10250 reject with tcp reset"):
        own = kube.up("--name=own", roles={"w": role(args=["echo", "short"])}, until="w")
        task = {"each": "w", "command": ["echo", "task"], "env": {"PRIVATE": "hunter2"}}
        tasks = kube.up("--name=tasks", roles={"w": role()}, tasks={"t": task}, until="t")
        own.says("does not serve logs yet")
        tasks.says("connecting to its agent: .*refused")
        kube.up("--name=clock", tasks={"t": {"command": ["sleep", "30"]}}, until="t").exits(0)
    assert own.exits(0).lines("w-0") == ["short"]
    assert tasks.exits(0).lines("t-0") == ["task"] and "hunter2" not in tasks.err


@pytest.mark.long
@pytest.mark.disruptive
def test_a_coordinator_waits_for_its_pods_network(detached):
    with node_firewall("forward", f"tcp dport {API_PORT} reject with tcp reset"):
        run = detached.up("--detach", roles={"w": role(["true"])}, until="w")
        detached.namespace.kubectl("wait", "--for=create", "pod/demo-muster-0")
        detached.namespace.kubectl("wait", "--for=condition=ready", "pod/demo-muster-0")
        log = detached.spawn(["kubectl", *detached.place, "logs", "-f", "demo-muster-0"], stderr=subprocess.STDOUT)
        log.prints("cannot reach the API server.*still trying")
    run.exits(0)
    detached("logs", "demo", "-f").exits(0)
    log.wait()
    await_nothing_but_the_record(detached)


def test_a_suspended_anchor_is_told_of_and_its_name_is_free_after_its_lease(kube):
    run = kube.up("--lease=4s", roles={"w": role()}).ready()
    kube.namespace.kubectl("patch", "job/demo", "-p", json.dumps({"spec": {"suspend": True}}))
    run.says("its lease is off")
    run.process.kill()
    run.wait()
    kube.up("--name=clock", tasks={"t": {"command": ["sleep", "5"]}}, until="t").exits(0)
    kube.up(roles={"w": role(["true"])}, until="w").exits(0, "waiting for the earlier session")


def test_an_entrypoint_that_must_be_the_first_process_gets_a_hint(kube):
    first = role(args=sh("[ $$ = 1 ] || { echo 's6-overlay-suexec: fatal: can only run as pid 1'; exit 100; }"))
    kube.up(roles={"w": first}, until="w").exits(100, "shareProcessNamespace: false")
    kube.up(roles={"w": {**first, "pod": {"shareProcessNamespace": False}}}, until="w").exits(0)
