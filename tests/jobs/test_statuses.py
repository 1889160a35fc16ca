"""Jobs that kubectl has made. No operator runs here, so the tests write the statuses."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from support.cluster import IMAGE, SERVER, Namespace
from support.jobs import job, listed, on_each_rank, replicas, spark, submit
from support.operators import own_definitions, serving

pytestmark = pytest.mark.disruptive


@pytest.fixture(scope="module", autouse=True)
def kinds():
    with serving(own_definitions(mpi="v2beta1")):
        yield


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).strftime("%Y-%m-%dT%H:%M:%SZ")


def put(namespace, manifest, status=None):
    namespace.kubectl("create", "-f", "-", stdin=json.dumps(manifest))
    if status:
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
        namespace.kubectl("patch", manifest["kind"], manifest["metadata"]["name"], *patch)


def pod(namespace, name, labels, runs=True, containers=("main",)):
    command = ["sh", "-c", f"echo $0 of {name} in {namespace.name}; exec sleep 300"]
    spec = {"containers": [{"name": each, "image": IMAGE, "command": [*command, each]} for each in containers]}
    spec |= {"terminationGracePeriodSeconds": 0, **({} if runs else {"nodeSelector": {"absent": "true"}})}
    namespace.create("Pod", name, metadata={"name": name, "labels": labels}, spec=spec)
    if runs:
        namespace.kubectl("wait", "--for=condition=ready", f"pod/{name}", "--timeout=100s")


def conditions(**states):
    return [{"type": kind, "status": str(holds), "message": f"it is {kind}"} for kind, holds in states.items()]


SPARK_STATES = {
    "": "Pending",
    "SUBMITTED": "Pending",
    "RUNNING": "Running",
    "SUCCEEDING": "Succeeding",
    "FAILING": "Failing",
    "COMPLETED": "Succeeded",
    "FAILED": "Failed",
    "SUBMISSION_FAILED": "Failed",
    "PENDING_RERUN": "Pending",
    "INVALIDATING": "Restarting",
    "SUSPENDING": "Suspending",
    "SUSPENDED": "Suspended",
    "RESUMING": "Pending",
    "UNKNOWN": "Unknown",
}


def test_every_spark_state(kube):
    names = {state: "in-" + (state.lower().replace("_", "-") or "new") for state in SPARK_STATES}
    began = ago(minutes=10)
    ended = (datetime.fromisoformat(began) + timedelta(seconds=150)).strftime("%Y-%m-%dT%H:%M:%SZ")
    for state, name in names.items():
        status = {"applicationState": {"state": state, "errorMessage": "why" if "FAIL" in state else ""}}
        status |= {"lastSubmissionAttemptTime": began, "terminationTime": ended}
        put(kube.namespace, spark(name, executor={"gpu": {"name": "nvidia.com/gpu", "quantity": 2}}), state and status)
    jobs = listed(kube)
    assert {state: jobs[name]["phase"] for state, name in names.items()} == SPARK_STATES
    assert {name for name, job in jobs.items() if "ended" in job} == {"in-completed", "in-failed"}
    assert jobs["in-completed"]["duration"] == 150 and jobs["in-new"]["duration"] == 0
    assert 600 <= jobs["in-running"]["duration"] < 720
    assert (jobs["in-submission-failed"]["reason"], jobs["in-new"]["reason"]) == ("why", "no operator has picked it up")
    assert jobs["in-running"]["gpus_requested"] == 4
    assert re.search(r"^in-failed +Failed +- +sparkjob +\d+m?s +2m30s +why$", kube("list").exits(0).out, re.M)


def test_two_spark_jobs_of_one_name_keep_their_own_pods(kube):
    labels = {"sparkoperator.k8s.io/app-name": "demo", "spark-role": "driver"}
    with Namespace() as other:
        put(
            kube.namespace,
            spark(),
            {"applicationState": {"state": "RUNNING"}, "lastSubmissionAttemptTime": ago(hours=1)},
        )
        pod(kube.namespace, "first", labels, containers=("proxy", "spark-kubernetes-driver"))
        pod(kube.namespace, "second", labels, runs=False)
        put(other, spark(), {"applicationState": {"state": "RUNNING"}, "driverInfo": {"podName": "theirs"}})
        pod(other, "theirs", labels)
        jobs = {
            each["namespace"]: each for each in json.loads(kube("list", "-A", "-T", "spark", "-o", "json").exits(0).out)
        }
    ours, theirs = jobs[kube.namespace.name], jobs[other.name]
    assert (ours["chief_pod"], ours["phase"], len(ours["members"])) == ("first", "Pending", 2)
    assert (theirs["chief_pod"], theirs["phase"], len(theirs["members"])) == ("theirs", "Running", 1)
    assert ours["node"].startswith("node-") and ours["duration"] < 600, "the hour in the queue does not count"
    assert ours["started"] == kube.namespace.get("sparkapplication/demo")["metadata"]["creationTimestamp"]

    kube("logs", "demo", "--link").exits(1, "no Service kubernetes-dashboard")
    kube.namespace.kubectl("create", "service", "nodeport", "kubernetes-dashboard", "--tcp=443:8443")
    port = kube.namespace.get("service/kubernetes-dashboard")["spec"]["ports"][0]["nodePort"]
    place = kube.namespace.name
    link = f"https://10.77.0.11:{port}/#!/log/{place}/first/spark-kubernetes-driver?namespace={place}\n"
    assert kube("logs", "demo", "--link").exits(0).out == link


def test_arenas_first_spark_jobs_go_by_their_release(kube):
    manifest = spark("demo-sparkjob")
    labels = manifest["metadata"]["labels"] = {"release": "demo", "app": "sparkjob"}
    put(kube.namespace, manifest, {"applicationState": {"state": "RUNNING"}})
    pod(kube.namespace, "driver", {**labels, "spark-role": "driver"})
    assert list(listed(kube)) == ["demo"]
    assert kube("logs", "demo").exits(0).out.startswith("[driver-0] main of driver")


def test_pods_under_every_generation_of_labels(kube):
    running = {"conditions": conditions(Created=True, Running=True)}
    put(kube.namespace, job("TFJob", {"Worker": replicas(count=3)}), running)
    new = "training.kubeflow.org/"
    pod(kube.namespace, "a", {"tf-job-name": "demo", "tf-replica-type": "worker", "tf-replica-index": "0"})
    pod(
        kube.namespace,
        "b",
        {"group-name": "kubeflow.org", "job-name": "demo", "replica-type": "worker", "replica-index": "1"},
    )
    assert (kube.status()["phase"], kube.status()["reason"]) == ("Pending", "2 of its 3 pods run")
    newest = {f"{new}job-name": "demo", f"{new}replica-type": "worker", f"{new}replica-index": "2"}
    pod(kube.namespace, "c", {**newest, f"{new}operator-name": "tfjob-controller"})
    pod(kube.namespace, "of-a-batch-job", {"job-name": "demo"})
    launcher = {f"{new}job-name": "demo", f"{new}job-role": "launcher", f"{new}operator-name": "mpi-operator"}
    pod(kube.namespace, "demo-launcher-24567", launcher)
    assert kube.status()["phase"] == "Running"

    put(kube.namespace, job("MPIJob", {"Launcher": replicas()}, version="v2beta1"), running)
    kube("logs", "demo").exits(2, "choose with --type")
    lines = sorted(line.split(" in ")[0] for line in kube("logs", "demo", "-T", "tf").exits(0).out.splitlines())
    assert lines == ["[worker-0] main of a", "[worker-1] main of b", "[worker-2] main of c"]
    assert kube("logs", "demo", "-T", "mpi", "--chief").exits(0).out.startswith("[launcher-0] main of demo-launcher")


def test_prune_removes_only_finished_old_jobs(kube):
    for name, states, ended in [
        ("old-failed", conditions(Running=False, Failed=True), ago(days=3)),
        ("old-succeeded", conditions(Running=False, Succeeded=True), ago(days=3)),
        ("recent", conditions(Succeeded=True), ago(hours=1)),
        ("running", conditions(Running=True, Failed=False), None),
    ]:
        status = {"conditions": states, "startTime": ago(days=9), "completionTime": ended}
        put(kube.namespace, on_each_rank(["true"], name=name), status)
    put(kube.namespace, spark("retrying"), {"applicationState": {"state": "SUBMISSION_FAILED"}})
    assert listed(kube)["old-failed"]["phase"] == "Failed"
    assert kube("prune", "-s", "1d", "--dry-run").exits(0).out.split() == ["old-failed", "old-succeeded"]
    assert len(listed(kube)) == 5
    kube("prune", "-s", "1d").exits(0, "removed 2 finished jobs")
    assert set(listed(kube)) == {"recent", "running", "retrying"}


def test_it_is_said_when_no_operator_picks_a_job_up(kube):
    submit(kube, on_each_rank(["true"])).exits(0, "no operator has picked demo up")
    submit(kube, spark("other"), "-f", "--timeout=1s").exits(125, "no operator has picked it up")


def test_a_denied_kind_is_said(kube):
    put(kube.namespace, spark())
    put(kube.namespace, on_each_rank(["true"], name="hidden"))
    rules = [{"apiGroups": ["", "batch", "sparkoperator.k8s.io"], "resources": ["*"], "verbs": ["list"]}]
    kube.use_kubeconfig(cluster=SERVER, user={"token": kube.namespace.account(rules)})
    run = kube("list", "-o", "name").exits(0, "pytorchjobs are left out", "forbidden")
    assert run.out == "demo\n" and run.err.count("mpijobs are left out") == 1
