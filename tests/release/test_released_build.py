"""The release itself, built from this project's history, beside this commit."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

from support.cluster import ROOT
from support.jobs import ENGINES, listed, on_each_rank
from support.muster import BUILD, role, sh

pytestmark = [pytest.mark.long, pytest.mark.disruptive]

RELEASE = "59d5c72"
SOURCE = ROOT / "build/released"
FAILING = {"name": "demo", "roles": {"w": role(sh("echo out; exit 3"))}, "until": "w"}


@pytest.fixture(scope="module")
def released():
    if not (SOURCE / "CMakePresets.json").exists():
        SOURCE.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", SOURCE], input=archive, check=True)
    # Optimisation would only take time.
    subprocess.run(["cmake", "--preset=release", "-DCMAKE_CXX_FLAGS_RELEASE=-O0"], cwd=SOURCE, check=True)
    subprocess.run(["cmake", "--build", "--preset=release", "--target=muster"], cwd=SOURCE, check=True)
    return lambda muster, command, *arguments: muster.spawn(
        [SOURCE / "build/release/muster", command, *muster.place, *arguments]
    )


def written(muster, document):
    (muster.folder / "file.yaml").write_text(yaml.safe_dump(document))
    return "file.yaml"


def assert_shown_alike(released, muster, *lines):
    old, new = (
        json.loads(run.exits(0).out)
        for run in (released(muster, "get", "demo", "-ojson"), muster("get", "demo", "-ojson"))
    )
    for key in ("name", "type", "phase", "reason", "started", "ended"):
        assert new[key] == old[key], key
    assert [each["state"] for each in new["members"]] == [each["state"] for each in old["members"]]
    logs = muster("logs", "demo").exits(0).out
    assert logs == released(muster, "logs", "demo").exits(0).out
    assert sorted(logs.splitlines()) == list(lines)


def test_its_saved_run_opens(released, local):
    released(local, "up", written(local, FAILING)).exits(3)
    assert_shown_alike(released, local, "[w-0] out")


def test_its_record_opens_on_another_machine(released, kube):
    released(kube, "submit", written(kube, on_each_rank(sh("echo rank $RANK"), 1)), "--via=session", "-f").exits(0)
    shutil.rmtree(kube.state)
    assert_shown_alike(released, kube, "[master-0] rank 0", "[worker-0] rank 1")
    kube("delete", "demo").exits(0)
    assert listed(kube) == {}


def test_its_live_session_is_listed_and_deleted(released, muster):
    session = {"name": "demo", "roles": {"w": role(sh("echo up; exec sleep 300"), replicas=2)}}
    run = released(muster, "up", written(muster, session)).ready()
    run.prints("up$", 2)
    assert listed(muster)["demo"]["phase"] == "Running"
    muster("delete", "demo").exits(0)
    assert run.wait() != 0 and "delete" in run.err, run


def test_its_python_package_passes_its_own_tests_with_this_binary(released, local):
    link = SOURCE / "build/dev"
    link.unlink(missing_ok=True)
    link.symlink_to(BUILD)
    run = local.spawn([sys.executable, "-B", "-m", "pytest", "tests/python/test_client.py"], cwd=SOURCE).exits(0)
    assert " passed" in run.out


@pytest.mark.parametrize(
    "words, line",
    [
        (["up", "hello.yaml"], "worker 2 got 200 from the store"),
        (["up", "mpi.yaml"], "rank 3"),
        (["submit", "pytorch-job.yaml", "-f"], "the ranks add up to 3"),
        (["run", "train.py", "--workers=3"], "weight"),
    ],
    ids=lambda value: value[1] if isinstance(value, list) else "",
)
def test_its_examples_run(released, local, words, line):
    shutil.copytree(SOURCE / "examples", local.folder / "examples")
    path = local.env["PATH"] if "mpi.yaml" in words else f"{ENGINES}/bin:{local.env['PATH']}"
    assert line in local(*words, cwd=local.folder / "examples", env={"PATH": path}).exits(0).out
