"""Each cause of failure, produced on the real cluster."""

import json
import re

import pytest

from support.cluster import EVICTED_SOON, SERVER, cluster_tool, kubectl
from support.muster import python, role, sh

UP = sh("echo up; exec sleep 300")


@pytest.mark.own_cluster
def test_report_17_an_image_that_cannot_be_pulled(kube):
    kube.up(roles={"w": role(image="absent.invalid/typo:1")}).exits(
        125, "w-0 cannot pull the image absent.invalid/typo:1", "what to try"
    )


def test_report_17_a_crash_loop(kube):
    crashing = role(
        sh("echo bad flag; exit 64"), ready={"log": "never"}, restart={"policy": "always", "backoff": "100ms"}
    )
    kube.up(roles={"w": crashing}).exits(64, "w-0 exited with status 64, after 3 restarts", "| bad flag")


def test_report_17_a_crash_loop_that_the_kubelet_runs(kube):
    helper = {
        "name": "helper",
        "image": role()["image"],
        "restartPolicy": "Always",
        "command": sh("echo broken; exit 9"),
        "startupProbe": {"exec": {"command": ["false"]}},
    }
    kube.up(roles={"w": role(pod={"initContainers": [helper]})}).exits(9, "w-0/helper exited with status 9", "| broken")


def test_out_of_memory(kube):
    hog = role(python("print('growing'); b'x' * 500_000_000"), resources={"memory": "48Mi"})
    kube.up(roles={"w": hog}).exits(137, "w-0 ran out of memory", "limit of 48Mi", "| growing")


@pytest.mark.parametrize(("key", "kind"), [("secret", "secret"), ("config_map", "configmap")])
def test_a_missing_value(kube, key, kind):
    run = kube.up(roles={"w": role(env={"X": {key: "absent", "key": "k"}})})
    run.says(f'w-0 is starting: cannot be configured.*{kind} "absent" not found')
    run.stop()


@pytest.mark.parametrize(
    ("key", "kind"), [("secret", "secret"), ("config_map", "configmap"), ("claim", "persistentvolumeclaim")]
)
def test_a_failed_mount(kube, key, kind):
    run = kube.up(roles={"w": role(volumes={"v": {"path": "/v", key: "absent"}})})
    run.says(f'w-0 is starting: cannot .*{kind} "absent" not found')
    run.stop()


def test_quota(kube):
    kube.namespace.create("ResourceQuota", "small", spec={"hard": {"pods": "1"}})
    kube.namespace.kubectl("wait", "resourcequota/small", "--for=jsonpath={.status.used.pods}=0")
    kube.up(roles={"w": role(replicas=2)}).exits(125, "exceeded quota: small", "what to try")


def test_admission(kube):
    kubectl("label", "namespace", kube.namespace.name, "pod-security.kubernetes.io/enforce=baseline")
    volumes = {"v": {"path": "/v", "host_path": "/tmp"}}
    kube.up(roles={"w": role(volumes=volumes)}).exits(
        125, "w-0 could not be created", "violates PodSecurity", "hostPath"
    )


@pytest.mark.own_cluster
def test_rbac(kube):
    rules = [
        {"apiGroups": ["", "batch"], "resources": ["jobs", "services"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]},
    ]
    kube.use_kubeconfig(SERVER, {"token": kube.namespace.account(rules)})
    kube.up(roles={"w": role()}).exits(125, 'cannot create resource "pods"', "muster doctor")
    report = kube("doctor").exits(1).out
    assert re.search(r"problem +pods +may not create, delete", report)
    assert "kind: Role" in report


def test_a_missing_namespace(kube):
    kube.place = ["-n", "muster-test-absent"]
    kube.up(roles={"w": role()}).exits(125, '"muster-test-absent" not found', "create the namespace")


def test_an_unschedulable_pod_fails_only_at_the_timeout(kube):
    run = kube.up("--timeout=8s", roles={"w": role(resources={"cpu": "900"})})
    run.exits(125, "w-0 was not ready within the timeout of 8s: cannot be scheduled yet", "Insufficient cpu")
    assert "what to try: `muster doctor`" in run.err


@pytest.mark.own_cluster
def test_a_pod_waits_for_a_node_that_comes_later(kube):
    label = kube.namespace.name
    run = kube.up(roles={"w": role(["true"], node_selector={label: "yes"})}, until="w")
    run.says("cannot be scheduled yet")
    kubectl("label", "node", "node-1", f"{label}=yes")
    run.exits(0)


def test_a_failing_probe_shows_its_output(muster):
    run = muster.up(roles={"w": role(UP, ready={"exec": sh("echo the disk is full; exit 1")})})
    run.says("w-0 is running: .*probe.*the disk is full")
    run.stop()


@pytest.mark.own_cluster
def test_an_image_without_a_shell(kube):
    kube.up(roles={"w": role(sh("true"), image="bare:local")}).exits(127, "the image bare:local has no shell")
    task = {"each": "w", "command": ["/sleep", "0"]}
    kube.up(roles={"w": role(image="bare:local")}, tasks={"t": task}, until="t").exits(0)


def evict(kube, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    kubectl(
        "create",
        "--raw",
        f"/api/v1/namespaces/{kube.namespace.name}/pods/{pod}/eviction",
        "-f",
        "-",
        stdin=json.dumps(eviction),
    )


def test_eviction_ends_a_session_that_allows_no_restarts(kube):
    run = kube.up(roles={"w": role(UP)}).ready()
    evict(kube, "demo-w-0")
    run.exits(125, "w-0 was evicted (EvictionByEvictionAPI)")


def test_a_task_follows_its_evicted_replica(kube):
    no_budget = {"policy": "on-failure", "limit": 0}
    run = kube.up(roles={"w": role(restart=no_budget)}, tasks={"t": {"each": "w", "command": UP, "restart": no_budget}})
    run.prints("up$")
    evict(kube, "demo-w-0")
    run.prints("up$", 2)
    run.stop()


@pytest.mark.disruptive
def test_draining_a_node_moves_its_replica_without_using_a_restart(kube):
    run = kube.up(roles={"w": role(UP, restart={"policy": "on-failure", "limit": 0})}).ready()
    node = kube.status()["members"][0]["node"]
    try:
        kubectl("drain", node, "--force", "--delete-emptydir-data", "--pod-selector=muster/session")
        run.says("w-0 is ready", 2)
    finally:
        kubectl("uncordon", node)
    assert kube.status()["members"][0]["node"] != node
    assert run.stop().lines("w-0") == ["up", "up"]


@pytest.mark.disruptive
def test_a_lost_node(kube):
    run = kube.up(roles={"w": role(UP, exclude_nodes=["node-1"], tolerations=[EVICTED_SOON])}).ready()
    cluster_tool("cut", "2")
    try:
        run.exits(125, "w-0 was lost with its node node-2")
    finally:
        cluster_tool("mend", "2")
        kubectl("wait", "node/node-2", "--for=condition=Ready", "--timeout=120s")
