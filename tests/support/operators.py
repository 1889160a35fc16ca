"""Custom resources in the test cluster, and an operator beside it."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from support.cluster import IMAGE, KUBECONFIG, issue_certificate, kubectl
from support.jobs import UPSTREAM
from support.muster import Run
from support.stand_in_operator import stand_in_operator

# The program `training-operator.v1` of Kubeflow's release 1.9, which no package has.
REAL_OPERATOR = os.environ.get("MUSTER_TEST_OPERATOR", "")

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


# The operator's own step with this cluster's image, whose nslookup would not use the search path.
AWAIT_MASTER = f"""
- name: init-pytorch
  image: {IMAGE}
  command: [sh, -c, "until getent hosts {{{{.MasterAddr}}}}; do sleep 2; done"]
"""


def training_operator():
    """The real one if there is one, and otherwise the stand-in. It needs the definitions of all of TRAINING_KINDS."""
    return real_operator() if REAL_OPERATOR else stand_in_operator()


@contextlib.contextmanager
def real_operator():
    certificates = Path("/tmp/k8s-webhook-server/serving-certs")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as undo:
        home = "muster-test-" + Path(folder).name.replace("_", "x")
        kubectl("create", "namespace", home)
        undo.callback(kubectl, "delete", "namespace", home, "--wait=false")
        kubectl("-n", home, "create", "secret", "generic", "training-operator-webhook-cert")
        certificates.mkdir(parents=True, exist_ok=True)
        undo.callback(shutil.rmtree, certificates.parent)
        issue_certificate(certificates / "tls", "/CN=webhook")
        Path(folder, "init.yaml").write_text(AWAIT_MASTER)
        flags = [*(f"--enable-scheme={kind.lower()}" for kind in TRAINING_KINDS), "--metrics-bind-address=0"]
        flags += ["--health-probe-bind-address=0", f"--pytorch-init-container-template-file={folder}/init.yaml"]
        env = {"KUBECONFIG": KUBECONFIG, "MY_POD_NAMESPACE": home}
        operator = Run([REAL_OPERATOR, *flags], env=env, stdout=subprocess.DEVNULL)
        undo.callback(operator.process.wait)
        undo.callback(operator.process.kill)
        operator.says(r"Starting workers.*(tf|pytorch|jax|xgboost)job", len(TRAINING_KINDS))
        yield
