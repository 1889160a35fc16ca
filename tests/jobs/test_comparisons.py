"""The same manifest through its real operator and as a session. docs/operators.md explains each difference here."""

import contextlib
import fnmatch
import json
import re

import pytest

from support import kinds
from support.compared import COMPARED, IDLE
from support.jobs import listed, submit

pytestmark = [pytest.mark.long, pytest.mark.disruptive]

LOOK = """
import json, os, socket
mounts = {line.split()[1] for line in open("/proc/mounts")}
seen = {f"mount {path}": "" for path in mounts if not path.startswith(("/proc", "/sys"))}
seen |= {f"variable {name}": value for name, value in os.environ.items()}
seen |= {f"file {path}": open(path).read() for path in ["/etc/mpi/hostfile"] if os.path.exists(path)}
print("sees", json.dumps({**seen, "host name": socket.gethostname(), "folder": os.getcwd()}), flush=True)
"""

RANDOM_NAMES = ["host name", "variable HOSTNAME"]
WITHOUT_SSH = ["mount /root/.ssh*", "variable OMPI_MCA_plm_rsh_args", "variable PATH"]
# What a session leaves out or gives another value, by the beginning of the kind's name.
DIFFERENCES = {
    "": [
        "variable *_SERVICE_*",
        "variable *_PORT_*_TCP*",
        "variable DEMO_*_PORT",
        "variable _",
        "annotation muster/creation",
        "variable SHLVL",
        "label *controller-uid",
        "* jobset.sigs.k8s.io/jobset-uid",
    ],
    "LeaderWorkerSet": ["label *revision-hash"],
    "Dask": [*RANDOM_NAMES, "variable DASK_WORKER_NAME", "label pod-template-hash", "annotation kopf.*"],
    "Ray": [
        *RANDOM_NAMES,
        "variable RAY_CLOUD_INSTANCE_ID",
        "variable RAY_AUTH_TOKEN",
        "variable RAY_USAGE_STATS_[KE]*",
        "variable RAY_enable_autoscaler_v2",
        "label app.kubernetes.io/created-by",
        "annotation ray.io/*",
    ],
    "Spark": [
        *RANDOM_NAMES,
        "variable SPARK_APPLICATION_ID",
        "variable SPARK_DRIVER_URL",
        "variable SPARK_EXECUTOR_POD_NAME",
        "label spark-app-selector",
        "label sparkoperator.k8s.io/launched-by-spark-operator",
        "label sparkoperator.k8s.io/submission-id",
        "mount */opt/spark/*",
        "mount /var/data/spark-*",
        *(f"variable SPARK_{name}" for name in ("CONF_DIR", "LOCAL_DIRS", "JAVA_OPT_*", "USER")),
        *(f"variable {name}" for name in ("MASTER", "PYTHONPATH", "PYSPARK_GATEWAY_*", "PYTHON_WORKER_FACTORY_SECRET")),
    ],
    "MPIJob": WITHOUT_SSH,
    "TrainJob for MPI": WITHOUT_SSH,
}
# The script of the program that decides, its restarts, the job's status, and how often the script runs.
OUTCOMES = {
    "success": ("true", 0, 0, 1),
    "failure": ("exit 3", 0, 3, 1),
    "restart": ("! mkdir /shared/once 2>/dev/null", 1, 0, 2),
}


@pytest.fixture(scope="module")
def operators():
    """It keeps one running for as long as the tests ask for that one."""
    running = None

    def choose(operator):
        nonlocal running
        if operator is not running:
            stack.close()
            running = None
            stack.enter_context(operator())
            running = operator

    with contextlib.ExitStack() as stack:
        yield choose


def plain(value):
    """Without what differs between any two runs: addresses, and the random end of a RayJob's names."""
    value = re.sub(r"\b10\.78\.\d+\.\d+", "ADDRESS", " ".join(value.split()))
    return re.sub(r"\bdemo-(?!small)[a-z0-9]{5}\b", "demo", value)


def what_programs_see(kube, kind, way):
    """By the name of each member, without the random part that some have."""
    look = f"python3 /look/look.py; {IDLE}"
    keys = kinds.mounting("look", "/look", configMap={"name": "look"})
    keys["pod"]["serviceAccountName"] = "own"
    documents = [kinds.core("ConfigMap", "look", data={"look.py": LOOK}), *COMPARED[kind].manifest(look, look, **keys)]
    run = submit(kube, documents, "-f", f"--via={way}")
    run.prints(r"^\[\S+\] sees ", COMPARED[kind].pods)
    pods = {pod["metadata"]["name"]: pod for pod in kube.namespace.get("pods")["items"]}
    assert list(listed(kube)) == list(listed(kube, command="top")) == ["demo"]
    assert kube("logs", "demo").exits(0).out.count("] sees ") == COMPARED[kind].pods
    found = {}
    for member in kube.status()["members"]:
        (line,) = (line for line in run.lines(member["name"]) if line.startswith("sees "))
        seen, pod = json.loads(line.removeprefix("sees ")), pods[member["pod"]]
        seen |= {f"label {key}": value for key, value in pod["metadata"]["labels"].items()}
        seen |= {f"annotation {key}": value for key, value in pod["metadata"].get("annotations", {}).items()}
        seen["service account"] = pod["spec"]["serviceAccountName"]
        if "subdomain" in pod["spec"]:
            seen["subdomain"] = pod["spec"]["subdomain"]
        found[re.sub("-[a-z0-9]{5}$", "-0", member["name"])] = {what: plain(value) for what, value in seen.items()}
    run.stop()
    kube("delete", "demo").wait()
    return found


def compare_what_programs_see(kube, kind):
    kube.namespace.create("ServiceAccount", "own")
    theirs, ours = (what_programs_see(kube, kind, way) for way in ("operator", "session"))
    known = [
        pattern for beginning, patterns in DIFFERENCES.items() if kind.startswith(beginning) for pattern in patterns
    ]
    if kind == "SparkApplication":
        theirs["executor-0"] = theirs.pop("executor-1")  # Spark counts from 1.
    assert {name.rpartition("-")[0] for name in theirs} == {name.rpartition("-")[0] for name in ours}
    differences = [
        f"{member}: {what} is {ours[member].get(what)!r}, not {value!r}"
        for member, seen in theirs.items()
        for what, value in seen.items()
        if ours[member].get(what) != value and not any(fnmatch.fnmatch(what, pattern) for pattern in known)
    ]
    assert not differences, "\n".join(differences)


def compare_outcomes(kube, kind, script, restarts, status, attempts):
    for way in ("operator", "session"):
        shared = kube.folder / way
        shared.mkdir()
        keys = kinds.mounting("shared", "/shared", hostPath={"path": str(shared)})
        documents = COMPARED[kind].manifest(f"echo >>/shared/attempts; {script}", IDLE, restarts, **keys)
        flags = ["--finish-within=1s"] if way == "session" else []
        submit(kube, documents, "-f", f"--via={way}", *flags).exits(status)
        assert listed(kube)["demo"]["phase"] == ("Failed" if status else "Succeeded")
        assert len((shared / "attempts").read_text()) == attempts
        kube("delete", "demo").exits(0)


@pytest.mark.parametrize(
    "kind, aspect",
    [(kind, aspect) for kind, each in COMPARED.items() for aspect in ["pods", *(OUTCOMES if each.ends else [])]],
)
def test_a_session_is_like_the_operator(kube, operators, kind, aspect):
    operators(COMPARED[kind].operator)
    COMPARED[kind].prepare(kube.namespace)
    if aspect == "pods":
        compare_what_programs_see(kube, kind)
    else:
        compare_outcomes(kube, kind, *OUTCOMES[aspect])
