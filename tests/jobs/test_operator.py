"""Jobs that go through an operator: a stand-in, and in the long tests the real one."""

import json
import re

import pytest

from support import controllers
from support.cluster import IMAGE
from support.jobs import DDP, assert_trained, job, listed, on_each_rank, replicas, submit
from support.muster import sh
from support.operators import own_definitions, serving
from support.stand_in_operator import stand_in_operator

pytestmark = pytest.mark.disruptive

WAIT = ["sleep", "300"]


@pytest.fixture(scope="module", autouse=True, params=["stand-in", pytest.param("real", marks=pytest.mark.long)])
def operator(request):
    if request.param == "real":
        with controllers.training():
            yield
    else:
        with serving(own_definitions()), stand_in_operator():
            yield


def test_a_pytorch_job_trains_on_three_ranks(kube):
    assert_trained(submit(kube, DDP, "-f").exits(0, "so demo goes through its operator"), 3)
    status = kube.status()
    assert (status["phase"], status["via"], status["chief"]) == ("Succeeded", "operator", "master-0")
    assert status["node"].startswith("node-") and status["events"]
    assert kube("logs", "demo", "--chief", "--grep=weights").exits(0).out.startswith("[master-0] rank 0 of 3")
    kube("delete", "demo").exits(0)
    assert kube.namespace.get("pytorchjobs,pods,jobs")["items"] == []


ELASTIC = {"minReplicas": 1, "maxReplicas": 2, "maxRestarts": 5, "rdzvConf": [{"key": "timeout", "value": "60"}]}


@pytest.mark.parametrize("operator", [pytest.param("real", marks=pytest.mark.long)], indirect=True)
@pytest.mark.parametrize(
    "manifest",
    [
        on_each_rank(WAIT, spec={"nprocPerNode": "2"}),
        job("PyTorchJob", {"Worker": replicas(WAIT, 2)}, elasticPolicy=ELASTIC),
        job("TFJob", {"Chief": replicas(WAIT), "PS": replicas(WAIT), "Worker": replicas(WAIT, 2)}),
        job("TFJob", {"Worker": replicas(WAIT)}),
        job("JAXJob", {"Worker": replicas(WAIT, 2)}),
        job("XGBoostJob", {"Master": replicas(WAIT), "Worker": replicas(WAIT, 2)}),
        job("XGBoostJob", {"Master": replicas(WAIT)}),
    ],
    ids=["pytorch", "elastic", "tensorflow", "tensorflow alone", "jax", "xgboost", "xgboost alone"],
)
def test_a_session_gives_the_variables_that_the_operator_does(kube, manifest):
    def injected(pod):
        env = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0].get("env", [])}
        return {name: value for name, value in env.items() if not name.startswith(("MUSTER_", "PYTHONUNBUFFERED"))}

    run = submit(kube, manifest, "-f").ready()
    theirs = {pod["metadata"]["name"]: injected(pod) for pod in kube.namespace.get("pods")["items"]}
    kube("delete", "demo").exits(0)
    run.exits(125, "deleted")

    run = submit(kube, manifest, "-f", "--via=session").ready()
    ours = {pod["metadata"]["name"]: injected(pod) for pod in kube.namespace.get("pods")["items"]}
    run.stop()
    assert ours == theirs
    assert len(ours) == 1 or all(ours.values())


def test_a_failing_job_shows_as_failed_with_its_reason(kube):
    manifest = on_each_rank(sh('[ "$RANK" = 1 ] && echo no data && exit 3; exec sleep 300'), 1)
    submit(kube, manifest, "-f").exits(3, "worker-0 exited with status 3", "| no data")
    assert re.search(r"^demo +Failed .* worker-0 exited with status 3", kube("list").exits(0).out, re.M)
    assert kube("logs", "demo", "-f", "--role=worker-0", "--grep=data").exits(3).out == "[worker-0] no data\n"


def test_following_has_each_run_of_a_restarted_container_once(kube):
    count = 'echo >>/count/runs; runs=$(wc -l </count/runs); seq -f "run $runs line %g" 3; [ $runs = 3 ]'
    volume = {"volumes": [{"name": "count", "emptyDir": {}}]}
    mounts = [{"name": "count", "mountPath": "/count"}]
    manifest = on_each_rank(sh(count.replace("$(", "$$(")), 0, restart="OnFailure", pod=volume, volumeMounts=mounts)
    run = submit(kube, manifest, "-f").exits(0, "is restarting")
    assert sorted(run.lines("master-0")) == [f"run {run} line {line}" for run in (1, 2, 3) for line in (1, 2, 3)]


def test_the_record_has_the_lines_of_pods_that_are_gone(kube):
    submit(kube, on_each_rank(["echo", "result"], 0), "-f").exits(0)
    kube.namespace.kubectl("delete", "pods", "--all")
    assert kube("logs", "demo").exits(0).out == "[master-0] result\n"
    kube.namespace.kubectl("delete", "pytorchjob", "demo")
    assert (kube.status()["phase"], kube.status()["via"]) == ("Succeeded", "operator")


def test_a_bad_image_is_said_at_once(kube):
    submit(kube, on_each_rank(["true"], 0, image="absent:1"), "-f").exits(125, "cannot pull the image absent:1")
    assert "master-0: cannot pull" in listed(kube, "--status=pending")["demo"]["reason"]


def test_create_update_and_the_servers_own_words(kube):
    manifest = on_each_rank(WAIT, 0, spec={"runPolicy": {"backoffLimit": "many"}})
    submit(kube, manifest).exits(2, "spec.runPolicy.backoffLimit", "must be of type integer")
    manifest["spec"]["runPolicy"] = {"suspend": True, "backoffLimit": 1}
    submit(kube, manifest, "--update").exits(125, 'no PyTorchJob named "demo"')
    assert "no operator" not in submit(kube, manifest).exits(0, "created the PyTorchJob demo").err
    submit(kube, manifest).exits(125, "already exists")
    follow = kube("logs", "demo", "-f")
    follow.says("demo is Suspended")

    manifest["spec"]["runPolicy"] = {"activeDeadlineSeconds": 2}
    submit(kube, manifest, "--update").exits(0, "updated")
    stored = kube.namespace.get("pytorchjob/demo")["spec"]["runPolicy"]
    assert not stored.pop("suspend", False) and stored == {"activeDeadlineSeconds": 2}
    follow.exits(124)


@pytest.mark.parametrize("whole_folder", [False, True])
def test_run_through_the_operator_leaves_only_a_record(kube, whole_folder):
    script = kube.folder / "code/main.py"
    script.parent.mkdir()
    script.write_text("import os\nprint(os.environ['RANK'], os.listdir())\n")
    flags = ["--name=demo", "--workers=2", f"--image={IMAGE}", "--via=operator"]
    assert kube("run", script.parent if whole_folder else script, *flags).exits(0).lines("master-0") == [
        "0 ['main.py']"
    ]
    assert kube.namespace.get("pytorchjobs,pods")["items"] == []
    kube.namespace.await_removal("configmap/demo-code")
    assert listed(kube)["demo"]["phase"] == "Succeeded"


def test_top_counts_the_gpus_of_running_and_pending_jobs(kube):
    def offer(count):
        patch = json.dumps({"status": {part: {"nvidia.com/gpu": count} for part in ("capacity", "allocatable")}})
        kube.namespace.kubectl("patch", "node", "node-1", "--subresource=status", "-p", patch)

    def training(name, gpus):
        return on_each_rank(WAIT, 1, name, resources={"limits": {"nvidia.com/gpu": gpus}})

    offer("5")
    try:
        by_operator = submit(kube, training("first", 1), "-f").ready()
        as_session = submit(kube, training("second", 1), "-f", "--via=session").ready()
        waiting = submit(kube, training("third", 2), "-f")
        waiting.says("Insufficient nvidia.com/gpu")
        jobs = listed(kube, command="top")
        assert {name: (job["gpus_requested"], job["gpus_allocated"]) for name, job in jobs.items()} == {
            "first": (2, 2),
            "second": (2, 2),
            "third": (4, 0),
        }
        assert (jobs["first"]["phase"], jobs["third"]["phase"]) == ("Running", "Pending")
        assert "Insufficient nvidia.com/gpu" in kube("get", "third").exits(0).out
        assert re.search(r"^third +Pending +pytorchjob +\S+ +4 +0", kube("top").exits(0, "4 of 8").out, re.M)
        assert re.search(r"^node-1 .* 5 +4$", kube("top", "node").exits(0).out, re.M)
        for run in (by_operator, as_session, waiting):
            run.stop()
        kube("delete", "third", "first").exits(0)
    finally:
        offer(None)


def test_exec_reaches_an_operators_pod(kube):
    run = submit(kube, on_each_rank(WAIT, 1), "-f").ready()
    assert kube("exec", "demo/worker", "--", "printenv", "RANK").exits(0).out == "1\n"
    assert f"`muster delete demo -n {kube.namespace.name}` removes the job" in run.stop().err
    assert listed(kube)["demo"]["phase"] == "Running"
