"""The released command in roots that have little or nothing else."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from support.cluster import ADMIN, API_HOST, API_PORT, PKI, ROOT, kubeconfig
from support.muster import role, sh

pytestmark = [pytest.mark.long, pytest.mark.disruptive]
SESSION = {"name": "demo", "roles": {"w": role(sh("echo hello; echo oh >&2"), replicas=2)}, "until": "w"}


@pytest.fixture
def root(tmp_path):
    subprocess.run([ROOT / "tools/run", "--version"], check=True)
    (tmp_path / "root").mkdir()
    shutil.copy(ROOT / "build/release/muster", tmp_path / "root")
    (tmp_path / "root/demo.json").write_text(json.dumps(SESSION))
    return tmp_path / "root"


def put(root, path, text):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(text)


def test_a_dry_run_needs_no_other_file(local, root):
    assert (
        local.spawn(["chroot", root, "/muster", "up", "/demo.json", "--dry-run"]).exits(0).out.count("kind: Pod") == 2
    )


def test_a_local_session_needs_only_the_program_that_it_runs(local, root):
    (root / "bin").mkdir()
    shutil.copy("/bin/busybox", root / "bin/sh")
    run = local.spawn(["chroot", root, "/muster", "up", "/demo.json", "--local"], env={"PATH": "/bin:/usr/sbin"}).exits(
        0
    )
    assert sorted(run.out.splitlines()) == ["[w-0] hello", "[w-0] oh", "[w-1] hello", "[w-1] oh"]


@pytest.mark.parametrize("authorities", ["etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt"])
@pytest.mark.parametrize("lookup", ["hosts", "dns"])
def test_it_looks_names_up_and_trusts_the_systems_authorities(kube, root, authorities, lookup):
    if lookup == "hosts":
        put(root, "etc/hosts", f"{API_HOST} kubernetes.default.svc\n")
    else:
        put(root, "etc/resolv.conf", f"nameserver {API_HOST}\nsearch cluster.local\noptions ndots:5\n")
    for name, path in ADMIN.items():
        put(root, name, Path(path).read_text())
    server = {"server": f"https://kubernetes.default.svc:{API_PORT if lookup == 'hosts' else 443}"}
    put(root, "kubeconfig", json.dumps(kubeconfig(server, {name: f"/{name}" for name in ADMIN})))
    command = ["chroot", root, "/muster", "list", "--kubeconfig=/kubeconfig", *kube.place]
    kube.spawn(command).exits(1, "certificate")
    put(root, authorities, (PKI / "ca.crt").read_text())
    kube.spawn(command).exits(0)
