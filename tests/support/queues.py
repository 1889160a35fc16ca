"""The real Kueue and Volcano beside the test cluster, as tools/install-queues leaves them."""

import base64
import contextlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from support.cluster import API_HOST, KUBECONFIG, PKI, issue_certificate, kubectl
from support.muster import Run
from support.operators import serving

PREFIX = Path("/opt/muster-queues")
KUEUE = "kueue.x-k8s.io/v1beta2"
HOOKS = ("mjob.kb.io", "vjob.kb.io", "mpod.kb.io", "vpod.kb.io", "mworkload.kb.io", "mclusterqueue.kb.io")


def documents(name):
    return [each for each in yaml.load_all((PREFIX / name).read_text(), yaml.CSafeLoader) if each]


@contextlib.contextmanager
def existing(*objects):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    try:
        kubectl("create", "-f", "-", stdin=text)
        yield
    finally:
        kubectl("delete", "--ignore-not-found", "-f", "-", stdin=text)


def named(api, kind, name, namespace=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def hook_at(url):
    return {"url": url, "caBundle": base64.b64encode((PKI / "ca.crt").read_bytes()).decode()}


@contextlib.contextmanager
def running(command, **options):
    """All that it prints is what it `says`."""
    run = Run(["/bin/sh", "-c", 'exec "$@" >&2', "sh", *command], stdout=subprocess.DEVNULL, **options)
    try:
        yield run
    finally:
        run.process.kill()
        run.process.wait()


def kueue_webhooks():
    configurations = documents("kueue-webhooks.yaml")
    for configuration in configurations:
        configuration["webhooks"] = [hook for hook in configuration["webhooks"] if hook["name"] in HOOKS]
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = hook_at(f"https://{API_HOST}:9443{hook['clientConfig']['service']['path']}")
    return configurations


def visibility_api():
    """The API that serves positions."""
    place = {"namespace": "default"}
    endpoints = [{"addresses": [{"ip": API_HOST}], "ports": [{"port": 8082}]}]
    spec = {"group": "visibility.kueue.x-k8s.io", "version": "v1beta2", "insecureSkipTLSVerify": True}
    spec |= {"service": {"name": "visibility", **place}, "groupPriorityMinimum": 100, "versionPriority": 100}
    return [
        named("v1", "Service", "visibility", **place, spec={"ports": [{"port": 443, "targetPort": 8082}]}),
        named("v1", "Endpoints", "visibility", **place, subsets=endpoints),
        named("apiregistration.k8s.io/v1", "APIService", "v1beta2.visibility.kueue.x-k8s.io", spec=spec),
    ]


@contextlib.contextmanager
def kueue():
    """It insists on some absolute paths, and so gets a root folder of its own."""
    config = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    config |= {"internalCertManagement": {"enable": False}, "leaderElection": {"leaderElect": False}}
    config |= {"webhook": {"host": API_HOST, "port": 9443, "certDir": "/visibility"}}
    config |= {"health": {"healthProbeBindAddress": "0"}, "metrics": {"bindAddress": "0"}}
    config |= {"integrations": {"frameworks": ["batch/job", "pod"]}, "visibilityServer": {"bindAddress": API_HOST}}
    with tempfile.TemporaryDirectory() as folder, serving(documents("kueue-definitions.yaml")):
        root = Path(folder)
        for certificates in (root / "visibility", root / "etc/kueue/metrics/certs"):
            certificates.mkdir(parents=True)
            issue_certificate(certificates / "tls", "/CN=kueue", f"IP:{API_HOST}")
        shutil.copy(PREFIX / "kueue", root)
        shutil.copy(KUBECONFIG, root / "kubeconfig")
        (root / "config.yaml").write_text(yaml.safe_dump(config))
        with running(["chroot", root, "/kueue", "--config=/config.yaml", "--kubeconfig=/kubeconfig"]) as run:
            run.says("Serving webhook server")
            with existing(*kueue_webhooks(), *visibility_api()):
                kubectl("wait", "--for=condition=available", "apiservice/v1beta2.visibility.kueue.x-k8s.io")
                with existing(named(KUEUE, "ResourceFlavor", "any")):
                    yield


@contextlib.contextmanager
def kueue_queue(namespace, name, cpu):
    flavors = [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": cpu}]}]
    flavors[0]["resources"].append({"name": "memory", "nominalQuota": "8Gi"})
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu", "memory"], "flavors": flavors}]}
    spec["preemption"] = {"withinClusterQueue": "LowerPriority"}
    with existing(
        named(KUEUE, "LocalQueue", name, namespace.name, spec={"clusterQueue": namespace.name}),
        named(KUEUE, "ClusterQueue", namespace.name, spec=spec),
    ):
        namespace.kubectl("wait", "--for=condition=active", f"localqueue/{name}")
        yield


VOLCANO_SETTINGS = """
actions: enqueue, allocate, preempt, backfill
tiers:
  - plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
  - plugins: [{name: predicates}, {name: proportion}, {name: nodeorder}]
"""


@contextlib.contextmanager
def volcano():
    with tempfile.TemporaryDirectory() as folder, serving(documents("volcano-definitions.yaml")):
        Path(folder, "settings.yaml").write_text(VOLCANO_SETTINGS)
        flags = [f"--kubeconfig={KUBECONFIG}", f"--scheduler-conf={folder}/settings.yaml", "--leader-elect=false"]
        with running([PREFIX / "scheduler", *flags, "--cache-dumper=false"]):
            kubectl("wait", "--for=create", "queues.scheduling.volcano.sh/default")
            yield


@contextlib.contextmanager
def volcano_queue(name, cpu):
    spec = {"weight": 1, "capability": {"cpu": cpu}}
    with existing(named("scheduling.volcano.sh/v1beta1", "Queue", name, spec=spec)):
        # Volcano's other controller would do this.
        opened = json.dumps({"status": {"state": "Open"}})
        kubectl("patch", f"queues.scheduling.volcano.sh/{name}", "--subresource=status", "--type=merge", "-p", opened)
        yield
