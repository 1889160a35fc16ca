"""The agent for the other architecture, under qemu."""

import os
import platform
import re
import shutil

import pytest

from support.muster import BUILD

OTHER = {"x86_64": "aarch64", "aarch64": "x86_64"}.get(platform.machine())
AGENT = BUILD / f"src/muster_agent_{OTHER}"
QEMU = shutil.which(f"qemu-{OTHER}-static")

pytestmark = pytest.mark.skipif(
    not (QEMU and AGENT.exists()), reason="qemu and the cross libraries (tools/setup installs them if it can)"
)


def test_it_passes_the_tests_of_the_protocol(local):
    command = [BUILD / "tests/unit_tests", "--test-case=the agent: *"]
    run = local.spawn(command, env={"MUSTER_TEST_AGENT": f"{QEMU} {AGENT}"}).exits(0)
    assert int(re.search(r"test cases: +(\d+) \| +\1 passed", run.out)[1]) >= 8


def test_its_loader_unpacks_it(local):
    # The loader goes on to execute what it has unpacked, which this machine cannot.
    root = local.folder / "root"
    (root / "muster-run").mkdir(parents=True)
    shutil.copy(QEMU, root / "qemu")
    shutil.copy(BUILD / f"src/muster_loader_{OTHER}", root / "loader")
    # Root needs no user namespace, and cannot make one inside a chroot.
    as_root = ["--map-root-user"] if os.geteuid() else []
    local.spawn(["unshare", *as_root, "--root", root, "/qemu", "/loader"]).wait()
    assert (root / "muster-run/unpacked").read_bytes() == AGENT.read_bytes()
