"""Custom resources in the test cluster."""

import contextlib
import json

import yaml

from support.cluster import kubectl
from support.jobs import UPSTREAM

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
RUN_POLICY = {**ANYTHING, "properties": {"backoffLimit": {"type": "integer"}}}
TRAINING_KINDS = ("TFJob", "PyTorchJob", "JAXJob", "XGBoostJob")


def definition(kind, group="kubeflow.org", version="v1", spec=ANYTHING):
    plural = kind.lower() + "s"
    schema = {"type": "object", "properties": {"spec": spec, "status": ANYTHING}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{**served, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def own_definitions(mpi="v1"):
    spec = {**ANYTHING, "properties": {"runPolicy": RUN_POLICY}}
    training = [definition(kind, spec=spec) for kind in TRAINING_KINDS]
    return [
        *training,
        definition("MPIJob", version=mpi),
        definition("SparkApplication", "sparkoperator.k8s.io", "v1beta2"),
    ]


def upstream_definitions(*names):
    return [yaml.load((UPSTREAM / f"crds/{name}.yaml").read_text(), yaml.CSafeLoader) for name in names]


@contextlib.contextmanager
def serving(definitions):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": definitions})
    names = [f"crd/{each['metadata']['name']}" for each in definitions]
    try:
        kubectl("create", "-f", "-", stdin=text)
        # It fails on a definition that has no conditions yet.
        kubectl("wait", "--for=jsonpath={.status.acceptedNames.plural}", *names)
        kubectl("wait", "--for=condition=established", *names)
        yield
    finally:
        kubectl("delete", "--ignore-not-found", *names)
