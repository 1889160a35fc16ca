"""Where pods go, and sessions that compete for room without a queue."""

import contextlib
import json

import pytest
import yaml

from support.cluster import IMAGE, kubectl
from support.jobs import listed, on_each_rank, submit
from support.muster import role, sh

UP = sh("echo up; exec sleep 300")


@contextlib.contextmanager
def slots(namespace, count):
    """Gives node-1 that many of a resource of its own, and yields the resources of a pod that needs one."""
    resource = f"muster.test/{namespace.name}"

    def offer(amount):
        room = {"status": {side: {resource: amount} for side in ("capacity", "allocatable")}}
        kubectl("patch", "node/node-1", "--subresource=status", "--type=merge", "-p", json.dumps(room))

    offer(str(count))
    try:
        yield {resource: "1"}
    finally:
        offer(None)


@pytest.mark.own_cluster
def test_of_two_sessions_with_half_their_pods_the_younger_gives_way(kube):
    # The second role of each waits for a label, until the first roles of both have taken all the room.
    label = kube.namespace.name
    with slots(kube.namespace, 2) as one:
        roles = {"a": role(UP, resources=one), "b": role(["true"], resources=one, node_selector={label: "yes"})}
        older = kube.up("--name=older", roles=roles, until="b")
        older.prints("up$")
        younger = kube.up("--name=younger", roles=roles, until="b")
        younger.prints("up$")
        kubectl("label", "node", "node-1", f"{label}=yes")
        older.exits(0)
        younger.exits(0, "younger has given its pods back", f"the most is held by {label}/older (1)")
    assert "given its pods back" not in older.err


@pytest.mark.own_cluster
def test_no_program_starts_before_min_available_pods_have_nodes(kube):
    label = kube.namespace.name
    manifest = on_each_rank(sh("echo up"), 1, spec={"runPolicy": {"schedulingPolicy": {"minAvailable": 2}}})
    master, worker = (each["template"]["spec"] for each in manifest["spec"]["pytorchReplicaSpecs"].values())
    master["containers"][0]["args"] = master["containers"][0].pop("command")
    worker["nodeSelector"] = {label: "yes"}
    run = submit(kube, manifest, "-f")
    run.says("waiting until 2 of the session's pods have nodes")
    is_held = "--for=jsonpath={.status.initContainerStatuses[0].started}=true"
    kube.namespace.kubectl("wait", is_held, "pod/demo-master-0")
    assert run.out == ""
    kubectl("label", "node", "node-1", f"{label}=yes")
    assert run.exits(0).out.count("up") == 2


def test_a_suspended_job_starts_when_it_is_resumed(muster):
    run = submit(muster, on_each_rank(sh("echo up"), 1, spec={"runPolicy": {"suspend": True}}), "-f")
    run.says("demo is suspended, and starts with `muster resume demo`")
    assert listed(muster)["demo"]["phase"] == "Suspended" and run.out == ""
    muster("resume", "demo").exits(0)
    assert run.exits(0).out.count("up") == 2


def test_a_queue_needs_kueue_or_volcano_unless_only_a_label_names_it(kube):
    kube.up("--queue=team", roles={"w": role()}).exits(125, "neither Kueue nor Volcano")
    labelled = role(["true"], labels={"kueue.x-k8s.io/queue-name": "team"})
    kube.up(roles={"w": labelled}, until="w").exits(0, "does not have Kueue")


@pytest.mark.own_cluster
def test_pods_stay_together_or_spread(kube):
    run = kube.up(roles={"near": role(replicas=3, together="node"), "far": role(replicas=2, spread="node")}).ready()
    members = kube.status()["members"]
    assert [len({each["node"] for each in members if each["unit"] == name}) for name in ("near", "far")] == [1, 2]
    run.stop()


@pytest.mark.own_cluster
def test_doctor_sees_that_pods_do_not_fit_together(kube):
    cores = json.loads(kubectl("get", "node/node-1", "-o", "json"))["status"]["allocatable"]["cpu"]
    job = ["doctor", f"--image={IMAGE}", "--workers=2", f"--cpu={cores}"]
    kube(*job).exits(0)
    said = kube(*job, "--together=node", "--pull-secret=absent").exits(1).out
    assert "could hold all the pods that must be together" in said and "secrets/absent does not exist" in said


@pytest.mark.parametrize(("together", "spread"), [("zone", "zone"), ("node", "rack"), ("rack", "zone")])
def test_pods_cannot_be_spread_over_what_holds_them_together(local, together, spread):
    local.up(roles={"w": role(together=together, spread=spread)}).exits(2, "roles.w.spread", "cannot be spread too")
    local("run", f"--together={together}", f"--spread={spread}", "--", "true").exits(2, "cannot be spread too")


def test_run_takes_secrets_an_account_and_placement(kube):
    kube.namespace.create("Secret", "keys", stringData={"TOKEN": "hunter2"})
    kube.namespace.create("ServiceAccount", "trainer")
    flags = [f"--image={IMAGE}", "--workers=2", "--secret=keys", "--secret=keys:/keys", "--service-account=trainer"]
    flags += ["--together=node", "--toleration=gpu=yes:NoExecute:30", "--node-selector=kubernetes.io/os=linux"]
    flags += ["--pull-secret=registry", "--annotation=karpenter.sh/do-not-disrupt=false", "--label=team=vision"]
    (kube.folder / "job.py").write_text("import os; print(os.environ['TOKEN'], open('/keys/TOKEN').read())")
    assert kube("run", "job.py", *flags).exits(0).lines("worker-0") == ["hunter2 hunter2"]

    pod = list(yaml.safe_load_all(kube("run", "job.py", *flags, "--dry-run").exits(0).out))[-1]
    spec, notes = pod["spec"], pod["metadata"]["annotations"]
    assert (spec["serviceAccountName"], spec["imagePullSecrets"]) == ("trainer", [{"name": "registry"}])
    assert spec["tolerations"][0]["tolerationSeconds"] == 30 and "podAffinity" in spec["affinity"]
    assert notes["karpenter.sh/do-not-disrupt"] == notes["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"


@pytest.mark.parametrize(
    "flag",
    ["--toleration=a:Never", "--together=room", "--node-selector=disk", "--secret=a:b", "--label=a=b c", "--queue=a,b"],
)
def test_a_mistaken_flag_is_refused(local, flag):
    (local.folder / "job.py").write_text("")
    local.place = ["-n", "team"]
    run = local("run", "job.py", "--image=i", flag, "--dry-run").exits(2)
    assert flag.split("=")[0].strip("-") in run.err
