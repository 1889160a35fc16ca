"""Manifests for the tests of jobs, and the engines that tools/install-engines leaves."""

import json
import os
import re
from pathlib import Path

import yaml

from support.cluster import IMAGE, ROOT
from support.muster import BINARY

ENGINES = Path("/opt/muster-engines")
PYTHON = str(ENGINES / "bin/python3")
JAX_PYTHON = "/opt/muster-jax/bin/python3"  # It has XGBoost too.
SPARK_HOME = ENGINES / "lib/python3.11/site-packages/pyspark"
TRAIN = ROOT / "examples/train.py"
# Upstream's own CRDs and examples, which are used too where they are at hand.
UPSTREAM = Path(os.environ.get("MUSTER_TEST_UPSTREAM", ROOT.parent / "shared/data"))

KINDS = {
    "TFJob": ("tfReplicaSpecs", "tensorflow"),
    "PyTorchJob": ("pytorchReplicaSpecs", "pytorch"),
    "JAXJob": ("jaxReplicaSpecs", "jax"),
    "XGBoostJob": ("xgbReplicaSpecs", "xgboost"),
    "MPIJob": ("mpiReplicaSpecs", "mpi"),
}


def replicas(command=None, count=1, restart="Never", pod=None, **container):
    if command:
        container["command"] = command
    # In an operator's pod the program is PID 1, which ignores TERM.
    pod = {"terminationGracePeriodSeconds": 1, **(pod or {})}
    template = {"spec": {"containers": [{"image": IMAGE, **container}], **pod}}
    return {"replicas": count, "restartPolicy": restart, "template": template}


def job(kind, roles, name="demo", version="v1", **spec):
    key, container = KINDS[kind]
    roles = json.loads(json.dumps(roles))
    for role in roles.values():
        role["template"]["spec"]["containers"][0].setdefault("name", container)
    manifest = {"apiVersion": f"kubeflow.org/{version}", "kind": kind, "metadata": {"name": name}}
    return {**manifest, "spec": {key: roles, **spec}}


def on_each_rank(command, workers=2, name="demo", spec=None, **keys):
    roles = {"Master": replicas(command, **keys), "Worker": replicas(command, workers, **keys)}
    return job("PyTorchJob", roles, name, **(spec or {}))


DDP = on_each_rank([PYTHON, "-c", TRAIN.read_text()])


def spark(name="demo", **spec):
    side = {"cores": 1, "coreRequest": "100m", "memory": "512m"}
    base = {"type": "Python", "mode": "cluster", "image": IMAGE, "sparkVersion": "4.3.0"}
    base |= {"mainApplicationFile": "local:///app.py", "driver": side, "executor": {**side, "instances": 2}}
    for key, value in spec.items():
        base[key] = {**base[key], **value} if key in ("driver", "executor") else value
    api = "sparkoperator.k8s.io/v1beta2"
    return {"apiVersion": api, "kind": "SparkApplication", "metadata": {"name": name}, "spec": base}


def saved(muster, manifest):
    """It takes a text, a manifest, or a list of those that stand in one file."""
    file = muster.folder / "job.yaml"
    documents = manifest if isinstance(manifest, list) else [manifest]
    file.write_text(manifest if isinstance(manifest, str) else yaml.safe_dump_all(documents, sort_keys=False))
    return file


def submit(muster, manifest, *flags, **options):
    return muster("submit", saved(muster, manifest), *flags, **options)


def convert(muster, manifest, *flags):
    """A dry run for a cluster that is not there."""
    return muster.spawn([BINARY, "submit", saved(muster, manifest), "--dry-run", *flags])


def pods_of(run):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(run.exits(0).out) if each["kind"] == "Pod"}


def listed(muster, *flags, command="list", **options):
    return {each["name"]: each for each in json.loads(muster(command, "-o", "json", *flags, **options).exits(0).out)}


def assert_trained(run, ranks):
    found = re.findall(rf"rank (\d+) of {ranks}: weights (\S+) (\S+)", run.out)
    assert sorted(int(rank) for rank, *_ in found) == list(range(ranks)), run
    ((slope, offset),) = {tuple(weights) for _, *weights in found}
    assert abs(float(slope) - 3) < 0.05 and abs(float(offset) - 1) < 0.05
