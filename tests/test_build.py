"""The C++ unit tests, the embedding example, and the build's own promises."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from support.cluster import IMAGE, KUBECONFIG, ROOT
from support.muster import BINARY, BUILD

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


@pytest.mark.skipif(not shutil.which("g++-12"), reason="g++-12 (tools/setup installs it where apt offers it)")
def test_gcc_12_is_refused_with_the_reason(local):
    run = local.spawn(["cmake", "-S", ROOT, "-B", "build", "-G", "Ninja", "-DCMAKE_CXX_COMPILER=g++-12"])
    run.exits(1, "miscompiles coroutines", "clang")


# These stand in for dpkg and apt. The file `installed` names what is installed. The file `lists` names what apt offers,
# and is empty until `apt-get update` fills it. Packages that tools/setup never chooses between count as installed.
PACKAGE_TOOLS = {
    "sudo": 'exec "$@"',
    "dpkg-query": """case $4 in
        *'*'*) sed 's/^/installed /' installed ;;
        libboost*|*clang*|llvm*|g++-12|chromium*) grep -qxF "$4" installed && echo installed ;;
        *) echo installed ;;
    esac""",
    "apt-cache": """case $1 in
        policy) if grep -qxF "$2" lists; then echo '  Candidate: 1.0'; else echo '  Candidate: (none)'; fi ;;
        depends) grep -m 1 libboost lists | sed 's/^/  Depends: /' ;;
        pkgnames) grep libboost lists | tac ;;
    esac""",
    "apt-get": """echo "$1" >>calls
    case $1 in
        update) cp offered lists ;;
        install) printf '%s\\n' "$@" | grep -vE '^(-|install$)' >>installed ;;
    esac""",
}
OPTIONAL = ["g++-12", "chromium", "chromium-driver"]


def boost(version):
    return [f"libboost{part}{version}-dev" for part in ("", "-json", "-url")]


def clang(version):
    return [f"clang-{version}", f"libclang-rt-{version}-dev", f"llvm-{version}"]


# For each case: what is installed, what apt offers with the default Boost first, and what tools/setup must add.
SETUPS = {
    "the default Boost is too old": (
        ["libboost1.74-dev"],
        ["libboost1.74-dev", *boost("1.81"), *boost("1.88"), *clang(19), *OPTIONAL],
        [*boost("1.81"), *clang(19), *OPTIONAL],
    ),
    "the default Boost will do": (
        [],
        [*boost("1.83"), *boost("1.81"), *boost("1.88"), *clang(19), *clang(20), *OPTIONAL],
        [*boost("1.83"), *clang(19), *OPTIONAL],
    ),
    "installed versions are kept": (
        ["libboost1.88-dev", "clang-20"],
        [*boost("1.83"), *boost("1.88"), *clang(19), *clang(20), *OPTIONAL],
        [*boost("1.88")[1:], *clang(20)[1:], *OPTIONAL],
    ),
    "clang 19 and the optional packages are not offered": (
        [],
        [*boost("1.83"), *clang(20)],
        [*boost("1.83"), *clang(20)],
    ),
}


@pytest.mark.parametrize("case", SETUPS)
def test_setup_chooses_by_what_apt_offers_and_then_leaves_apt_alone(local, case):
    installed, offered, added = SETUPS[case]
    for name, lines in {"installed": installed, "offered": offered, "lists": []}.items():
        (local.folder / name).write_text("".join(f"{line}\n" for line in lines))
    for name, script in PACKAGE_TOOLS.items():
        (local.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (local.folder / name).chmod(0o755)

    for _ in range(2):
        run = local.spawn([ROOT / "tools/setup", "build", "test"], env={"PATH": f"{local.folder}:/usr/bin:/bin"})
        assert ("does not offer g++-12" in run.exits(0).err) == ("g++-12" not in offered)
        assert sorted((local.folder / "installed").read_text().split()) == sorted(installed + added)
        assert (local.folder / "calls").read_text().split() == ["update", "install"]


def test_every_package_has_the_commands_version(local):
    version = local.spawn([BINARY, "--version"]).exits(0).out.split()[1]
    chart = yaml.safe_load((ROOT / "charts/muster/Chart.yaml").read_text())
    python = tomllib.loads((ROOT / "tools/python/pyproject.toml").read_text())
    assert {chart["version"], chart["appVersion"], python["project"]["version"]} == {version}


def test_the_last_line_of_a_run_says_what_was_left_out_and_why(local):
    env = {
        "MUSTER_TEST_TALLY": str(local.folder / "tally"),
        "MUSTER_TEST_LENGTH": "short",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    tests = ["test_build.py::test_embedding_example", "packages/test_packages.py::test_find_package"]
    pytest_run = [sys.executable, "-m", "pytest", "-n2", f"--basetemp={local.folder}/tmp", *tests]
    env |= {"MUSTER_TEST_OBSTACLE": "needs root", "MUSTER_TEST_BUILD": BUILD.name}
    local.spawn(pytest_run, env=env, cwd=ROOT / "tests").exits(0)
    tally = [sys.executable, ROOT / "tests/support/tally.py", "tally"]
    line = local.spawn(tally).exits(0).out
    assert line.startswith("1 passed, 0 failed. 2 were left out: 1 for want of time (run tools/test with --long); ")
    assert "1 for want of a cluster (tools/cluster needs root" in line
    local.spawn(tally, env={"CI": "true"}).exits(1)
