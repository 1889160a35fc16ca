"""Version 1 of what muster stores in a cluster. Every later release must read these as they are."""

import json

from support.jobs import listed
from support.muster import BINARY, role

SUMMARY = {"name": "demo", "type": "pytorchjob", "phase": "Failed", "reason": "w-0 exited with status 3"}
SUMMARY |= {"started": "2026-01-01T00:00:00Z", "ended": "2026-01-01T00:00:05Z", "ready": 0, "replicas": 1}
RECORD = {
    "status": json.dumps({**SUMMARY, "members": [], "outcome": {"cause": "failed", "status": 3}}),
    "spec": "kind: PyTorchJob\n",
    "log": "muster-log 1\n@ 1767225601000000000 m w-0 4\none\n",
}
ANCHOR = {
    "muster/holder": "laptop/12/abcdef",
    "muster/epoch": "1",
    "muster/identity": "",
    "muster/expires": "2099-01-01T00:00:00Z",
    "muster/status": '{"phase":"Running","ready":2,"replicas":2,"type":"session","chief":"w-0","gpus_requested":0}',
}
ENVIRONMENT = {
    "name": "demo",
    "dockerImage": "team/image:1",
    "description": "",
    "kernelSpec": {"name": "", "channels": [], "condaDependencies": [], "pipDependencies": ["pillow"]},
}


def podless_job(kube, name, labels, annotations):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "never-run", "image": "none"}]}}
    metadata = {"name": name, "labels": labels, "annotations": {"muster/version": "1", **annotations}}
    kube.namespace.create("Job", name, "batch/v1", metadata=metadata, spec={"parallelism": 0, "template": template})


def make_newer(kube, name):
    kube.namespace.kubectl("annotate", "--overwrite", "job", name, "muster/version=99")


def test_an_anchor(kube):
    podless_job(kube, "demo", {"muster/kind": "anchor", "muster/session": "demo"}, ANCHOR)
    assert listed(kube)["demo"].items() >= {"phase": "Running", "ready": 2, "replicas": 2}.items()
    kube.up(roles={"w": role()}).exits(125, "held by laptop/12/abcdef")
    make_newer(kube, "demo")
    kube.up("--take-over", roles={"w": role()}).exits(125, "version 99", "newer muster")
    assert "version 99" in listed(kube)["demo"]["problem"]
    kube.namespace.kubectl("delete", "job", "demo")


def test_a_record(kube):
    name = "demo-record-abcdef"
    podless_job(kube, name, {"muster/record": "demo"}, {"muster/status": json.dumps(SUMMARY)})
    # As a kill between its two objects leaves it.
    assert kube.status().items() >= SUMMARY.items()
    kube.namespace.create("ConfigMap", name, data=RECORD)
    assert kube.status()["outcome"]["status"] == 3 and kube.status()["spec"] == RECORD["spec"]
    assert kube("logs", "demo").exits(0).out == "[w-0] one\n"
    make_newer(kube, name)
    kube("logs", "demo").exits(1, "version 99", "newer muster")


def test_an_environment(kube):
    metadata = {"name": "muster-environment-demo", "labels": {"muster/environment": "demo"}}
    kube.namespace.create("ConfigMap", "", metadata=metadata, data={"version": "1", "spec": json.dumps(ENVIRONMENT)})
    get = [BINARY, "environment", "get", "demo", "-o", "json", *kube.place]
    assert json.loads(kube.spawn(get).exits(0).out) == ENVIRONMENT
    kube.namespace.kubectl("patch", "configmap", metadata["name"], "-p", '{"data": {"version": "99"}}')
    kube.spawn(get).exits(1, "version 99", "newer muster")
