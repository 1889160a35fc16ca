"""Jobs in namespaces with policies, ranges of users, limits and quotas."""

import json
import re
import shutil

import pytest
import yaml

from support.cluster import IMAGE, ROOT
from support.detached import await_nothing_but_the_record
from support.jobs import PYTHON, SPARK_HOME, TRAIN, assert_trained, listed, spark, submit
from support.muster import BINARY, role, sh
from support.strict import FIRST_USER, LABELS, policy, quota, strict

pytestmark = pytest.mark.own_cluster

SMALL = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}}
FITTING = {"labels": LABELS, "resources": SMALL}
RUN = [f"--image={IMAGE}", "--label=team=vision", "--cpu=500m"]


@pytest.fixture
def ruled(kube):
    with strict(kube.namespace):
        yield kube


def test_mpi(ruled):
    shutil.copy(ROOT / "examples/allreduce.c", ruled.folder)
    session = yaml.safe_load((ROOT / "examples/mpi.yaml").read_text())
    session["roles"]["worker"] |= {"image": IMAGE, "replicas": 2, **FITTING}
    run = ruled.up(roles=session["roles"], tasks=session["tasks"], until="solve")
    assert run.exits(0, f"pods run as user {FIRST_USER}", "sidecar.istio.io/inject=false").out.count("sum 3") == 2
    assert "anchor is a ConfigMap" not in run.err


@pytest.mark.long
@pytest.mark.disruptive
def test_pytorch(ruled):
    assert_trained(ruled("run", TRAIN, *RUN, "--memory=1Gi", "--workers=2", f"--python={PYTHON}").exits(0), 2)
    assert listed(ruled, "--ended", env=ruled.elsewhere())["train"]["phase"] == "Succeeded"


@pytest.mark.long
@pytest.mark.disruptive
def test_spark(ruled):
    code = "from pyspark import SparkContext; print('sum', SparkContext().parallelize(range(101), 2).sum())"
    ruled.namespace.create("ConfigMap", "app", data={"app.py": code})
    side = {"labels": LABELS, "coreLimit": "1", "configMaps": [{"name": "app", "path": "/app"}]}
    side["envVars"] = {"SPARK_HOME": str(SPARK_HOME), "PYSPARK_PYTHON": PYTHON}
    manifest = spark(mainApplicationFile="local:///app/app.py", driver=side, executor={**side, "instances": 1})
    run = submit(ruled, manifest, "-f")
    assert run.wait(300) == 0 and "sum 5050" in run.out, run


@pytest.mark.parametrize("image", ["named", pytest.param("own", marks=pytest.mark.long)])
def test_a_detached_job(ruled, image, request):
    if image == "named":
        request.getfixturevalue("detached")
    roles = {"w": role(sh("id -u >user"), collect=["user"], **FITTING)}
    ruled.up("--detach", roles=roles, until="w").exits(0)
    assert ruled.namespace.get("replicasets")["items"]
    ruled("logs", "demo", "-f").exits(0)
    ruled("fetch", "demo").exits(0)
    assert (ruled.folder / "results/w-0/user").read_text() == f"{FIRST_USER}\n"
    await_nothing_but_the_record(ruled)
    assert ruled.status(env=ruled.elsewhere())["phase"] == "Succeeded"


@pytest.mark.long
def test_a_notebook(ruled):
    limits = {"limits": {"cpu": "1", "memory": "512Mi"}, "requests": {"cpu": "100m", "memory": "512Mi"}}
    pod = {"spec": {"containers": [{"name": "demo", "image": IMAGE, "resources": limits}]}}
    manifest = {"apiVersion": "kubeflow.org/v1", "kind": "Notebook", "metadata": {"name": "demo", "labels": LABELS}}
    manifest["spec"] = {"template": pod}
    submit(ruled, manifest, "-f", "--storage=none", f"--python={PYTHON}").exits(0, "demo is at /notebook/")
    assert ruled.namespace.kubectl("exec", "demo-0", "--", "id", "-u") == f"{FIRST_USER}\n"
    ruled.spawn([BINARY, "notebook", "delete", *ruled.place, "demo"]).exits(0)


def findings(kube, *arguments, status):
    found = json.loads(kube("doctor", "-o", "json", *arguments).exits(status).out)
    return [f"{each['level']} {each['subject']}: {each['text']}" for each in found]


def test_doctor_tells_every_refusal_together_and_creates_nothing(ruled):
    roles = {
        "foreign": role(image="example/solver:1", **FITTING),
        "nameless": role(resources=SMALL),
        "many": role(replicas=20, env={"KEY": {"secret": "absent", "key": "k"}}, **FITTING),
        "huge": role(labels=LABELS, resources={"cpu": "900", "memory": "1Gi"}),
    }
    file = ruled.folder / "session.yaml"
    file.write_text(yaml.safe_dump({"name": "demo", "roles": roles}, sort_keys=False))
    report = "\n".join(findings(ruled, file, status=1))
    for expected in (
        "problem Pod demo-foreign-0: .*only images of this cluster; what to try",
        "problem Pod demo-nameless-0: .*every pod needs a team",
        "ok Pod demo-many-0: it is accepted, and stands for 20",
        "problem Pod demo-many-0: secrets/absent does not exist",
        "problem quota counts: the job needs count/pods=23, but only 8 of 8 can be had",
        "problem nodes: none could ever fit Pod demo-huge-0.* where the pod asks for 900",
        "note mesh: Istio",
    ):
        assert re.search(expected, report), report
    assert ruled.namespace.get("pods,jobs,services")["items"] == []


def test_doctor_takes_the_flags_of_run(ruled):
    good = findings(ruled, *RUN, "--memory=256Mi", "--workers=3", "--detach", "--", "true", status=0)
    assert any("stands for 2" in row for row in good) and any("-muster-0: it is accepted" in row for row in good)
    bad = findings(ruled, *RUN, "--memory=256Mi", "--node-selector=disk=ssd", "--queue=team", status=1)
    assert (
        len([row for row in bad if re.match("problem (queue: .*neither Kueue|nodes: .*no label disk=ssd)", row)]) == 2
    )


@pytest.mark.parametrize("reason", ["Invalid", "Forbidden"])
def test_a_policy_that_refuses_the_anchor_is_shown_and_a_config_map_stands_in(kube, reason):
    with policy(kube.namespace, ["jobs"], {"no idle Jobs": "object.spec.parallelism > 0"}, reason):
        kube.up(roles={"w": role(["true"])}, until="w").exits(
            0, "no idle Jobs), so the session's anchor is a ConfigMap"
        )


def test_the_oldest_record_makes_room_in_a_full_quota(kube):
    quota(kube.namespace, **{"count/jobs.batch": "3"})
    (kube.folder / "job.py").write_text("")
    runs = [kube("run", "job.py", f"--image={IMAGE}", f"--name={name}").exits(0) for name in ("one", "two", "three")]
    assert "its oldest record, that of one, is removed" in runs[-1].err
    assert sorted(listed(kube, "--ended", env=kube.elsewhere())) == ["three", "two"]

    kube.namespace.kubectl(
        "patch", "resourcequota/counts", "-p", json.dumps({"spec": {"hard": {"count/jobs.batch": 0}}})
    )
    kube.namespace.kubectl("wait", "resourcequota/counts", r"--for=jsonpath={.status.hard.count/jobs\.batch}=0")
    assert "oldest record" not in kube("run", "job.py", f"--image={IMAGE}").exits(125, "exceeded quota").err
