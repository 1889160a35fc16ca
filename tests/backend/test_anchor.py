import signal

import pytest
import yaml

from support.cluster import SERVER
from support.muster import BINARY, role


def test_the_cluster_removes_the_session_of_a_killed_muster(kube):
    run = kube.up("--lease=5s", roles={"w": role(replicas=2)}).ready()
    run.process.kill()
    run.wait()
    assert len(kube.namespace.session_objects()) == 5
    kube.namespace.await_removal("job/demo", "service/demo", "pod/demo-w-0", "pod/demo-w-1")


def test_a_live_session_outlasts_three_leases(kube):
    run = kube.up("--lease=5s", roles={"w": role()}, tasks={"t": {"each": "w", "command": ["sleep", "17"]}}, until="t")
    run.exits(0)


def test_a_suspended_muster_learns_that_its_lease_ran_out(kube):
    run = kube.up("--lease=5s", roles={"w": role()}).ready()
    run.process.send_signal(signal.SIGSTOP)
    kube.namespace.await_removal("job/demo", "pod/demo-w-0")
    run.process.send_signal(signal.SIGCONT)
    run.exits(125, "lease of 5s ran out")


@pytest.mark.parametrize("flag", ["--take-over", "--identity=same"])
def test_a_thawed_predecessor_does_not_harm_its_successor(kube, flag):
    first = kube.up("--identity=same", roles={"w": role()}).ready()
    advice = [f"`muster {command} demo -n {kube.namespace.name}`" for command in ("delete", "attach")]
    kube.up("--identity=other", roles={"w": role()}).exits(125, "is in use", *advice)
    first.process.send_signal(signal.SIGSTOP)
    second = kube.up(flag, roles={"w": role()}).ready()
    uid = kube.namespace.get("pod/demo-w-0")["metadata"]["uid"]
    first.process.send_signal(signal.SIGCONT)
    first.exits(125, "taken over")
    metadata = kube.namespace.get("pod/demo-w-0")["metadata"]
    assert (metadata["uid"], metadata.get("deletionTimestamp")) == (uid, None)
    assert kube.namespace.get("job/demo")["metadata"]["annotations"]["muster/epoch"] == "2"
    second.stop()


def test_objects_of_others_are_left_alone(kube):
    kube.namespace.create("Service", "demo", spec={"clusterIP": "None"})
    kube.up(roles={"w": role()}).exits(125, 'services "demo" already exists')
    assert "deletionTimestamp" not in kube.namespace.get("service/demo")["metadata"]


@pytest.mark.own_cluster
def test_without_jobs_a_config_map_anchors_the_session(kube):
    rules = yaml.safe_load(kube.spawn([BINARY, "doctor", "--role"]).exits(0).out)["rules"]
    rules[0].update(apiGroups=[""], resources=["configmaps"])
    kube.use_kubeconfig(SERVER, {"token": kube.namespace.account(rules)})
    assert "a ConfigMap will stand in" in kube("doctor").exits(0).out
    kube.up(roles={"w": role(["true"])}, until="w").exits(0, "anchor is a ConfigMap", "will not remove the session")
    run = kube.up(roles={"w": role()}).ready()
    successor = kube.up("--take-over", roles={"w": role()}).ready()
    run.exits(125)
    successor.process.kill()
    successor.wait()
    assert "configmap/demo" in kube.namespace.session_objects()
    kube("delete", "demo").exits(0)
