"""The real operators beside the test cluster, as tools/install-operators leaves them."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import yaml

from support.cluster import API_HOST, API_PORT, IMAGE, KUBECONFIG, SERVER, Namespace, issue_certificate, kubeconfig
from support.jobs import SPARK_HOME
from support.operators import serving
from support.queues import existing, hook_at, named, running

PREFIX = Path("/opt/muster-operators")
CERTIFICATES = "tmp/k8s-webhook-server/serving-certs"
UNSERVED = {
    "health": {"healthProbeBindAddress": "0"},
    "metrics": {"bindAddress": "0"},
    "leaderElection": {"leaderElect": False},
}

# The training operator's own step with this cluster's image, whose nslookup would not use the search path.
AWAIT_MASTER = f"""
- name: init-pytorch
  image: {IMAGE}
  command: [sh, -c, "until getent hosts {{{{.MasterAddr}}}}; do sleep 2; done"]
"""


def documents(file):
    return [each for each in yaml.load_all((PREFIX / file).read_text(), yaml.CSafeLoader) if each]


@contextlib.contextmanager
def in_own_root(name, program, *flags, files=None, **env):
    """Most insist on one folder for their certificates, so each gets a root folder of its own."""
    with tempfile.TemporaryDirectory() as folder, serving(documents(f"{name}/definitions.yaml")):
        root = Path(folder)
        (root / CERTIFICATES).mkdir(parents=True)
        issue_certificate(root / CERTIFICATES / "tls", f"/CN={name}", f"IP:{API_HOST}")
        shutil.copy(PREFIX / name / program, root / "program")
        shutil.copy(KUBECONFIG, root / "kubeconfig")
        for file, text in (files or {}).items():
            (root / file).write_text(text)
        with running(
            [shutil.which("chroot"), root, "/program", *flags], env={"KUBECONFIG": "/kubeconfig", "HOME": "/", **env}
        ) as run:
            yield run


@contextlib.contextmanager
def with_webhooks(name, program, port, config):
    config = {**config, **UNSERVED, "kind": "Configuration", "webhook": {"host": API_HOST, "port": port}}
    configurations = documents(f"{name}/webhooks.yaml")
    for configuration in configurations:
        configuration["metadata"]["name"] = f"{name}-{configuration['metadata']['name']}"
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = hook_at(f"https://{API_HOST}:{port}{hook['clientConfig']['service']['path']}")
    with in_own_root(name, program, "--config=/config.yaml", files={"config.yaml": yaml.safe_dump(config)}) as run:
        run.says("Serving webhook server")
        run.says("Starting workers")
        with existing(*configurations):
            yield


def jobset():
    config = {"apiVersion": "config.jobset.x-k8s.io/v1alpha1", "internalCertManagement": {"enable": False}}
    return with_webhooks("jobset", "jobset", 9444, config)


def lws():
    config = {"apiVersion": "config.lws.x-k8s.io/v1alpha1", "internalCertManagement": {"enable": False}}
    return with_webhooks("lws", "cmd", 9445, config)


@contextlib.contextmanager
def trainer():
    config = {"apiVersion": "config.trainer.kubeflow.org/v1alpha1", "certManagement": {"enable": False}}
    with (
        jobset(),
        with_webhooks("trainer", "trainer-controller-manager", 9446, config),
        existing(*documents("trainer/runtimes.yaml")),
    ):
        yield


@contextlib.contextmanager
def training():
    flags = [
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
        "--pytorch-init-container-template-file=/init.yaml",
    ]
    with Namespace() as home:
        home.create("Secret", "training-operator-webhook-cert")
        with in_own_root(
            "training", "training-operator.v1", *flags, files={"init.yaml": AWAIT_MASTER}, MY_POD_NAMESPACE=home.name
        ) as run:
            run.says("Starting workers", 6)
            yield


@contextlib.contextmanager
def mpi():
    with Namespace() as home, in_own_root("mpi", "mpi-operator", f"--lock-namespace={home.name}") as run:
        run.says("Started workers")
        yield


@contextlib.contextmanager
def kuberay():
    flags = [
        "--enable-leader-election=false",
        "--metrics-addr=0",
        "--health-probe-bind-address=0",
        "--use-kubernetes-proxy",
    ]
    with in_own_root("kuberay", "ray-operator", *flags, "--log-stdout-encoder=console") as run:
        run.says("Starting workers", 3)
        yield


@contextlib.contextmanager
def dask():
    (folder,) = PREFIX.glob("dask/lib/python3.11/site-packages/dask_kubernetes/operator/deployment/helm/*/crds")
    command = [
        PREFIX / "dask/bin/kopf",
        "run",
        "--standalone",
        "--all-namespaces",
        "-m",
        "dask_kubernetes.operator.controller",
    ]
    definitions = [each for file in folder.iterdir() for each in documents(file)]
    with serving(definitions), running(command, env={"KUBECONFIG": KUBECONFIG, "PATH": os.environ["PATH"]}) as run:
        run.says("Initial authentication has finished")
        yield


@contextlib.contextmanager
def spark():
    """It runs spark-submit, which looks for the API server where a pod would."""
    env = {"PATH": os.environ["PATH"], "SPARK_HOME": str(SPARK_HOME)}
    env |= {"KUBERNETES_SERVICE_HOST": API_HOST, "KUBERNETES_SERVICE_PORT": str(API_PORT)}
    command = [PREFIX / "spark/operator", "controller", "start", "--namespaces=", "--health-probe-bind-address=0"]
    with Namespace() as home, tempfile.NamedTemporaryFile("w") as file, serving(documents("spark/definitions.yaml")):
        # Spark's client cannot read the key of the administrator's certificate.
        token = home.account([])
        subject = {"kind": "ServiceAccount", "name": "user", "namespace": home.name}
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
        binding = named(
            "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", home.name, subjects=[subject], roleRef=role
        )
        Path(file.name).write_text(yaml.safe_dump(kubeconfig(SERVER, {"token": token})))
        with existing(binding), running(command, env={**env, "KUBECONFIG": file.name}) as run:
            run.says("Starting workers")
            yield
