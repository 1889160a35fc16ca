"""Checks of detached sessions, for any image."""

import contextlib
import shutil

import yaml

from support.cluster import IMAGE, ROOT
from support.muster import sh
from support.notebooks import volume_for

PARTS = "pods,services,secrets,roles,rolebindings,replicasets"


def await_nothing_but_the_record(kube):
    kube.namespace.await_removal(PARTS + ",jobs,serviceaccounts", "-l", "muster/session")
    assert kube.namespace.get(PARTS)["items"] == []


@contextlib.contextmanager
def claim(kube):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    with volume_for(kube.namespace, "store"):
        kube.namespace.create("PersistentVolumeClaim", "store", spec=spec)
        yield


def await_spare(kube, pod):
    kube.namespace.kubectl("wait", "--for=create", f"pod/{pod}")
    kube.namespace.kubectl("wait", "--for=condition=ready", "--timeout=100s", f"pod/{pod}")
    kube.namespace.kubectl("exec", pod, "--", *sh("until [ -e /muster-run/kit/order.json ]; do sleep 0.1; done"))


def finish_mpi_without_the_client(kube, *flags):
    shutil.copy(ROOT / "examples/allreduce.c", kube.folder)
    session = yaml.safe_load((ROOT / "examples/mpi.yaml").read_text())
    session["roles"]["worker"]["image"] = IMAGE
    # It cannot finish before the test says so.
    session["tasks"]["gate"] = {"each": "worker", "command": sh("until [ -e /tmp/go ]; do sleep 0.2; done")}
    session["tasks"]["solve"]["after"].append("gate")
    client = kube.up("--detach", *flags, roles=session["roles"], tasks=session["tasks"], until="solve")
    client.says("runs detached")
    client.process.kill()
    client.wait()

    shutil.rmtree(kube.state, ignore_errors=True)
    follower = kube("logs", "demo", "-f")
    for pod in (f"pod/demo-worker-{index}" for index in range(4)):
        kube.namespace.kubectl("wait", "--for=create", pod)
        kube.namespace.kubectl("wait", "--for=condition=ready", "--timeout=100s", pod)
        kube.namespace.kubectl("exec", pod, "--", "touch", "/tmp/go")
    assert follower.exits(0).out.count("sum 10") == 4
    await_nothing_but_the_record(kube)
    assert kube.status()["outcome"]["reason"] == "solve exited with status 0"
    assert kube("logs", "demo").exits(0).out.count("sum 10") == 4
