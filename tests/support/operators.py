"""Custom resources in the test cluster, and the real training-operator beside it."""

import contextlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from support.cluster import IMAGE, KUBECONFIG, issue_certificate, kubectl
from support.jobs import ENGINES, UPSTREAM
from support.muster import Run

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
RUN_POLICY = {**ANYTHING, "properties": {"backoffLimit": {"type": "integer"}}}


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
    training = [definition(kind, spec=spec) for kind in ("TFJob", "PyTorchJob")]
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


@contextlib.contextmanager
def training_operator():
    """It needs the definitions of TFJob and PyTorchJob."""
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
        flags = ["--enable-scheme=tfjob", "--enable-scheme=pytorchjob", "--metrics-bind-address=0"]
        flags += ["--health-probe-bind-address=0", f"--pytorch-init-container-template-file={folder}/init.yaml"]
        env = {"KUBECONFIG": KUBECONFIG, "MY_POD_NAMESPACE": home}
        operator = Run([ENGINES / "bin/training-operator.v1", *flags], env=env, stdout=subprocess.DEVNULL)
        undo.callback(operator.process.wait)
        undo.callback(operator.process.kill)
        operator.says(r"Starting workers.*(tfjob|pytorchjob)", 2)
        yield
