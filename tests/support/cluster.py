"""The cluster that tools/test names, and a namespace in it for each test."""

import contextlib
import json
import os
import secrets
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KUBECONFIG = os.environ.get("MUSTER_TEST_KUBECONFIG", "")
OWN_CLUSTER = bool(os.environ.get("MUSTER_TEST_OWN_CLUSTER"))
IMAGE = os.environ.get("MUSTER_TEST_IMAGE", "host:local")

# These hold for the cluster from tools/cluster only.
PKI = Path(KUBECONFIG).parent / "pki"
API_HOST, API_PORT = "10.77.0.1", 6443
SERVER = {"server": f"https://{API_HOST}:{API_PORT}", "certificate-authority": str(PKI / "ca.crt")}
ADMIN = {"client-certificate": str(PKI / "admin.crt"), "client-key": str(PKI / "admin.key")}
# With this toleration, Kubernetes does not wait five minutes for a silent node.
EVICTED_SOON = {
    "key": "node.kubernetes.io/unreachable",
    "operator": "Exists",
    "effect": "NoExecute",
    "tolerationSeconds": 1,
}
# For nft, in a pod's network namespace.
RESET_AGENTS_PORT = """add table inet cut {
  chain only { type filter hook input priority 0; tcp dport 31417 counter reject with tcp reset; }
}"""


def kubectl(*arguments, stdin=None, check=True):
    command = ["kubectl", f"--kubeconfig={KUBECONFIG}", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout


def cluster_tool(*arguments):
    subprocess.run([ROOT / "tools/cluster", *arguments], check=True, timeout=180)


def kubelet_of(node):
    """Its process number on this machine."""
    return int(subprocess.check_output(["pgrep", "-f", f"^kubelet --config {Path(KUBECONFIG).parent}/node-{node}/"]))


@contextlib.contextmanager
def node_firewall(hook, rule):
    """Has both nodes apply one nftables rule."""
    table = f"add table inet test {{ chain only {{ type filter hook {hook} priority -1; {rule}; }}; }}"
    try:
        for node in "12":
            cluster_tool("on", node, "nft", table)
        yield
    finally:
        for node in "12":
            cluster_tool("on", node, "nft", "add table inet test; delete table inet test")


def kubeconfig(cluster, user):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }


def issue_certificate(stem, subject, names=""):
    """A certificate from the cluster's authority. Returns its file and its key's."""
    certificate, key = f"{stem}.crt", f"{stem}.key"
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", subject]
        + ["-CA", PKI / "ca.crt", "-CAkey", PKI / "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        + (["-addext", f"subjectAltName={names}"] if names else [])
        + ["-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return certificate, key


class Namespace:
    def __enter__(self):
        self.name = f"muster-test-{secrets.token_hex(4)}"
        kubectl("create", "namespace", self.name)
        return self

    def __exit__(self, *_):
        kubectl("delete", "namespace", self.name, "--wait=false", "--ignore-not-found")

    def kubectl(self, *arguments, **options):
        return kubectl("-n", self.name, *arguments, **options)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "-o", "json"))

    def create(self, kind, name, api="v1", **fields):
        manifest = {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}
        self.kubectl("create", "-f", "-", stdin=json.dumps(manifest))

    def session_objects(self):
        return self.kubectl("get", "pods,services,jobs,configmaps", "-l", "muster/session", "-o", "name").split()

    def await_removal(self, *what):
        self.kubectl("wait", "--for=delete", "--timeout=120s", *what)

    def account(self, rules):
        """Makes the service account `user` with just these rights, and returns a token for it."""
        self.create("ServiceAccount", "user")
        self.create("Role", "user", "rbac.authorization.k8s.io/v1", rules=rules)
        self.kubectl("create", "rolebinding", "user", "--role=user", f"--serviceaccount={self.name}:user")
        return self.kubectl("create", "token", "user").strip()
