"""The objects that stand beside a job in its file."""

import base64

import pytest

from support.cluster import ROOT
from support.jobs import submit
from support.kinds import batch_job, core, headless, manifest
from support.muster import sh

CLAIM = core(
    "PersistentVolumeClaim",
    "data",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
)
OTHERS = [
    core("ConfigMap", "settings", data={"epochs": 3, "MODE": "full"}),
    core("Secret", "keys", data={"token": base64.b64encode(b"$(MODE) x").decode()}, stringData={"user": "ada"}),
    headless("demo", {"job-name": "demo"}),
    CLAIM,
    manifest("kueue.x-k8s.io/v1beta2", "LocalQueue", {"clusterQueue": "all"}, "team"),
]


def reader(script='echo "$(cat /settings/epochs) $MY_MODE $TOKEN $(cat /keys/name)"'):
    volumes = [{"name": "settings", "configMap": {"name": "settings"}}]
    volumes.append({"name": "keys", "secret": {"secretName": "keys", "items": [{"key": "user", "path": "name"}]}})
    container = {"volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("settings", "keys")]}
    container["envFrom"] = [{"prefix": "MY_", "configMapRef": {"name": "settings"}}]
    container["env"] = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}}]
    return batch_job(sh(script), pod={"volumes": volumes, "subdomain": "demo"}, container=container, backoffLimit=0)


def left_in(kube):
    names = kube.namespace.kubectl(
        "get", "configmaps,secrets,services,pvc", "-l", "!muster/record", "-o", "name"
    ).split()
    return set(names) - {"configmap/kube-root-ca.crt"}


@pytest.mark.parametrize("way", [["--via=session"], ["--via=session", "--detach"], ["--via=operator"]], ids=" ".join)
def test_they_come_and_go_with_the_job_but_a_claim_stays(detached, way):
    run = submit(detached, [reader(), *OTHERS], "-f", *way).exits(0, "does not create the LocalQueue team")
    assert run.lines("worker-0") == ["3 full $(MODE) x ada"]
    if way != ["--via=session"]:
        detached("delete", "demo").exits(0)
    assert left_in(detached) == {"persistentvolumeclaim/data"}


def test_the_example(local):
    run = local("submit", ROOT / "examples/indexed-job.yaml", "-f").exits(0)
    assert sorted(run.lines("worker-0")) == ["hello from 1", "hello from 2"]


def test_this_machine_uses_the_configmaps_and_secrets(local):
    assert submit(local, [*OTHERS, reader()], "-f").exits(0).lines("worker-0") == ["3 full $(MODE) x ada"]
    submit(local, reader(), "-f").exits(2, "--stand-in settings=FOLDER", "must be in the job's file")
    misspelt = core("Secret", "keys", stringData={"tokens": "x", "user": "ada"})
    submit(local, [OTHERS[0], misspelt, reader()], "-f").exits(2, 'has no key "token"; did you mean "tokens"?')


@pytest.mark.parametrize("way", ["--via=session", "--via=operator"])
def test_what_existed_is_neither_changed_nor_removed(kube, way):
    kube.namespace.create("ConfigMap", "settings", data={"epochs": "9", "MODE": "mine"})
    before = kube.namespace.get("configmap/settings")
    run = submit(kube, [reader(), *OTHERS], "-f", way).exits(0, "the ConfigMap settings exists already")
    assert run.lines("worker-0") == ["9 mine $(MODE) x ada"]
    kube("delete", "demo").exits(0)
    assert kube.namespace.get("configmap/settings") == before


@pytest.mark.parametrize("way", ["--via=session", "--via=operator"])
def test_a_refused_object_leaves_none_of_the_others(kube, way):
    broken = core("Service", "broken", spec={"ports": [{"port": 70000}]})
    submit(kube, [reader(), *OTHERS, broken], "-f", way).exits(2, "70000")
    kube.namespace.await_removal("pvc/data")
    assert left_in(kube) == set()


def test_this_machine_stands_in_for_the_jobs_names_in_dns(local):
    env = [{"name": "JOB", "value": "demo"}, {"name": "HEAD", "value": "$(JOB)-0.demo.default.svc.cluster.local"}]
    words = ["echo", "$(HEAD)", "tcp://demo-1.demo:80", "demo:80", "demo", "demo-2.demo", "example.com"]
    job = batch_job(words, 2, pod={"subdomain": "demo"}, container={"env": env})
    lines = submit(local, [headless("demo", {"job-name": "demo"}), job], "-f").exits(0).lines("worker-1")
    assert lines == ["127.0.0.1 tcp://127.0.0.1:80 127.0.0.1:80 demo demo-2.demo example.com"]
