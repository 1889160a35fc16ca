"""All of a session's pods are made at once, and what is in them waits for its turn."""

import json

import pytest

from support.cluster import IMAGE, kubectl
from support.muster import role, sh

pytestmark = pytest.mark.own_cluster

# It is ready once the test says so.
GATE = role(sh("until [ -e /muster/open ]; do sleep 0.02; done; echo opened; exec sleep 300"), ready={"log": "opened"})


def open_gate(kube):
    kube("exec", "demo/gate", "--", "touch", "/muster/open").exits(0)


def await_running(kube, pod, statuses="containerStatuses"):
    kube.namespace.kubectl("wait", "--for=create", "--timeout=100s", f"pod/{pod}")
    kube.namespace.kubectl(
        "wait", f"--for=jsonpath={{.status.{statuses}[0].state.running}}", "--timeout=100s", f"pod/{pod}"
    )
    return kube.namespace.get(f"pod/{pod}")


def test_a_program_is_held_in_its_pod_and_gets_the_values_of_its_turn(kube):
    kube.namespace.create("Secret", "login", stringData={"word": "hunter2"})
    env = {"READY": "{{gate.ready.count}}", "WORD": {"secret": "login", "key": "word"}}
    late = role(sh('echo "$READY $1"', "{{gate.host}} {{env.WORD}}"), after=["gate"], env=env)
    run = kube.up(roles={"gate": GATE, "late": late}, until="late")
    early = await_running(kube, "demo-late-0")
    gate = await_running(kube, "demo-gate-0")
    assert kube.namespace.kubectl("logs", "demo-late-0") == ""
    members = {member["name"]: member for member in kube.status(env=kube.elsewhere())["members"]}
    assert members["late-0"]["state"] == "waiting"
    open_gate(kube)
    assert run.exits(0).lines("late-0") == [f"1 {gate['status']['podIP']} hunter2"]
    assert "late-0 is starting: creating its pod" not in run.err and "initContainers" not in early["spec"]


def test_init_steps_sidecars_and_an_entrypoint_wait_too_and_hosts_need_no_dns(kube):
    kubectl("label", "namespace", kube.namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    look_up = "getent hosts demo-gate-0"
    late = {
        "image": IMAGE,
        "args": ["sh", "-c", f"{look_up}; exec sleep 300"],
        "hosts": ["gate"],
        "init": {"step": {"command": sh(look_up)}},
        "sidecars": {"side": {"command": sh(f"{look_up}; exec sleep 300")}},
        "pod": {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}},
    }
    run = kube.up(roles={"gate": GATE, "late": late})
    early = await_running(kube, "demo-late-0", "initContainerStatuses")
    address = await_running(kube, "demo-gate-0")["status"]["podIP"]
    statuses = early["status"]["initContainerStatuses"] + early["status"]["containerStatuses"]
    assert [status["name"] for status in statuses if "waiting" not in status["state"]] == ["muster-hold"]
    open_gate(kube)
    for source in ("late-0/step", "late-0/side", "late-0"):
        assert run.prints(rf"^\[{source}\] (\S+)") == address
    assert kube.namespace.get("pod/demo-late-0")["metadata"]["uid"] == early["metadata"]["uid"]
    run.stop()


def test_a_pod_that_fails_before_its_turn_is_made_again_then(kube):
    late = role(sh("echo $WORD {{restarts}}"), after=["gate"], env={"WORD": {"secret": "later", "key": "word"}})
    run = kube.up(roles={"gate": GATE, "late": late}, until="late")
    await_running(kube, "demo-gate-0")
    reason = "--for=jsonpath={.status.containerStatuses[0].state.waiting.reason}=CreateContainerConfigError"
    kube.namespace.kubectl("wait", reason, "--timeout=100s", "pod/demo-late-0")
    kube.namespace.create("Secret", "later", stringData={"word": "made"})
    open_gate(kube)
    assert run.exits(0).lines("late-0") == ["made 0"]


def test_a_session_that_ends_early_takes_its_held_pods_with_it(kube):
    run = kube.up(roles={"gate": GATE, "late": role(["echo", "ran"], after=["gate"], replicas=2)})
    await_running(kube, "demo-late-1")
    assert run.stop().lines("late-1") == []


@pytest.mark.disruptive
@pytest.mark.long
def test_a_held_pod_gives_its_room_to_one_whose_turn_has_come(kube):
    cores = int(json.loads(kubectl("get", "node/node-1", "-o", "json"))["status"]["capacity"]["cpu"])
    large = {
        "resources": {"requests": {"cpu": cores / 2 + 0.05}},
        "node_selector": {"kubernetes.io/hostname": "node-1"},
    }
    first = role(["echo", "first"], pod={"schedulingGates": [{"name": "test"}]}, ready={"log": "first"}, **large)
    run = kube.up(roles={"a": first, "b": role(["echo", "second"], after=["a"], **large)}, until="b")
    await_running(kube, "demo-b-0")
    kube.namespace.kubectl(
        "patch", "pod/demo-a-0", "--type=json", "-p", '[{"op":"remove","path":"/spec/schedulingGates"}]'
    )
    assert run.exits(0, "Insufficient cpu").lines("b-0") == ["second"]
