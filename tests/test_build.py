"""The C++ unit tests, the embedding example, and the build's own promises."""

import re
import subprocess

import pytest

from support.cluster import IMAGE, KUBECONFIG, ROOT
from support.muster import BUILD

UNIT_TESTS = BUILD / "tests/unit_tests"
LISTING = subprocess.check_output([UNIT_TESTS, "--list-test-cases", "--no-intro"], text=True)
CASES = [line for line in LISTING.splitlines() if not line.startswith(("[doctest]", "="))]


@pytest.mark.parametrize("case", CASES)
def test_unit(case):
    selector = "--test-case=" + case.replace(",", "\\,")
    done = subprocess.run([UNIT_TESTS, selector], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"test cases: +1 \| +1 passed", done.stdout)


def test_embedding_example(muster):
    arguments = []
    if muster.namespace:
        own = muster.folder / "kubeconfig"
        own.write_text(
            subprocess.check_output(["kubectl", "--kubeconfig", KUBECONFIG, "config", "view", "--flatten"], text=True)
        )
        muster.env["KUBECONFIG"] = str(own)
        muster.spawn(["kubectl", "config", "set-context", "--current", "--namespace", muster.namespace.name]).exits(0)
        arguments = ["--kubernetes", IMAGE]
    run = muster.spawn([BUILD / "examples/embed", *arguments]).exits(0)
    assert sorted(run.out.splitlines()) == [
        "every replica has greeted",
        "greet-0: hello from replica 0",
        "greet-1: hello from replica 1",
    ]


def test_gcc_12_is_refused_with_the_reason(local):
    run = local.spawn(["cmake", "-S", ROOT, "-B", "build", "-G", "Ninja", "-DCMAKE_CXX_COMPILER=g++-12"])
    run.exits(1, "miscompiles coroutines", "clang")
