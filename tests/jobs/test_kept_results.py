"""The results and whole logs of detached jobs, in the coordinator's pod and on a claim."""

import random
import shutil

import pytest

from support.adoption import kill_coordinator
from support.cluster import kubelet_of
from support.detached import await_nothing_but_the_record, claim
from support.jobs import PYTHON, TRAIN, assert_trained, listed
from support.muster import role, sh

pytestmark = pytest.mark.own_cluster
MAKER = {"w": role(sh("echo made; echo 42 >answer"), collect=[{"from": "answer", "to": "results"}])}
LINES = 30_000  # A record holds far fewer.


def answers(folder):
    return [file.read_text() for file in folder.rglob("answer")]


@pytest.mark.disruptive
@pytest.mark.parametrize("flags", [[], pytest.param(["--store=store"], marks=pytest.mark.long)], ids=["pod", "claim"])
def test_a_pytorch_job_with_a_large_folder_outlives_its_client_and_needs_no_image_of_ours(kube, flags):
    project = kube.folder / "project"
    project.mkdir()
    for number in range(20):
        (project / f"{number}.bin").write_bytes(random.Random(number).randbytes(10_000_000))
    ending = f"""
import glob, os
here = os.path.dirname(__file__)
for line in range({LINES}): print("line", line, "of a log that is far longer than a job's record")
torch.save({{"slope": slope, "read": sum(map(os.path.getsize, glob.glob(here + "/*.bin")))}}, "model.pt")
"""
    (project / "train.py").write_text(TRAIN.read_text() + ending)
    arguments = ["project", "--main=train.py", "--name=demo", "--workers=2", "--image=host:local", f"--python={PYTHON}"]
    with claim(kube):
        client = kube("run", *arguments, "--collect=model.pt", "--detach", *flags)
        client.says("runs detached")
        client.process.kill()
        client.wait()
        shutil.rmtree(project)
        shutil.rmtree(kube.state, ignore_errors=True)

        kube("logs", "demo", "-f").exits(0)
        if flags:
            await_nothing_but_the_record(kube)
        logs = kube("logs", "demo", env=kube.elsewhere()).exits(0)
        assert_trained(logs, 2)
        for source in ("master-0", "worker-0"):
            assert [int(line.split()[1]) for line in logs.lines(source) if line.startswith("line")] == [*range(LINES)]
        kube("fetch", "demo", "--to=fetched").exits(0)
        await_nothing_but_the_record(kube)
    models = list((kube.folder / "fetched").rglob("model.pt"))
    check = "import sys, torch; model = torch.load(sys.argv[1]); print(round(model['slope']), model['read'])"
    assert len(models) == 2 and kube.spawn([PYTHON, "-c", check, models[0]]).exits(0).out == "3 200000000\n"
    assert kube("logs", "demo").exits(0).out.count("far longer") == 2 * LINES
    assert listed(kube)["demo"]["phase"] == "Succeeded"


def test_waiting_results_are_listed_and_keep_the_name_until_they_are_fetched(detached):
    detached.up("--detach", roles=MAKER, until="w").exits(0, "wait for 1d")
    detached("logs", "demo", "-f").exits(0)
    assert [pod["metadata"]["name"] for pod in detached.namespace.get("pods")["items"]] == ["demo-muster-0"]
    job = listed(detached)["demo"]
    assert (job["phase"], job["results"]["state"]) == ("Succeeded", "waiting")
    assert f"results are waiting until {job['results']['until'][:16]}" in detached("list").exits(0).out
    for flags in (["--detach"], ["--take-over"]):
        detached.up(*flags, roles=MAKER).exits(125, "muster fetch demo", "muster delete demo")

    (detached.folder / "blocked").write_text("not a folder")
    detached("fetch", "demo", "--to=blocked/below").exits(1, "blocked")
    detached("fetch", "demo").exits(0, "the results are in results")
    assert answers(detached.folder / "results") == ["42\n"]
    await_nothing_but_the_record(detached)
    job = listed(detached)["demo"]
    assert (job["phase"], job["results"]["state"]) == ("Succeeded", "fetched")
    detached("fetch", "demo").exits(1, "have been fetched")


def test_results_that_nobody_fetches_expire(detached):
    detached.up("--detach", "--keep-results=1s", roles=MAKER, until="w").exits(0)
    await_nothing_but_the_record(detached)
    job = listed(detached)["demo"]
    assert (job["phase"], job["results"]["state"]) == ("Succeeded", "expired")
    detached("fetch", "demo").exits(1, "expired")


def test_delete_gives_waiting_results_up(detached):
    detached.up("--detach", "--keep-results=1h", roles={"w": role(["true"])}, until="w").exits(0)
    detached("logs", "demo", "-f").exits(0)
    detached("delete", "demo").exits(0, "had not been fetched")
    await_nothing_but_the_record(detached)
    assert listed(detached) == {}


def test_the_cause_of_a_failure_is_not_hidden_by_its_results(detached):
    detached.up("--detach", roles={"w": role(sh("exit 3"), collect=["absent"])}).exits(0, "discards its results")
    detached("logs", "demo", "-f").exits(3)
    row = detached("list").exits(0).out
    assert "exited with status 3; results are waiting" in row and f"fetch demo -n {detached.namespace.name}`" in row
    detached("fetch", "demo").exits(0, "did not succeed: w-0 exited with status 3", "has made nothing")


@pytest.mark.parametrize("how", ["evicted", "killed", "replaced"])
def test_results_that_are_lost_with_their_pod_are_no_success(detached, how):
    detached.up("--detach", "--lease=10s", roles=MAKER, until="w").exits(0)
    detached("logs", "demo", "-f").exits(0)
    if how == "replaced":
        # It gets no last word, so it is its successor that has to end the session.
        assert kill_coordinator(detached, whole_container=True)
    detached.namespace.kubectl("delete", "pod", "demo-muster-0", *(["--force"] if how != "evicted" else []))
    detached("fetch", "demo").exits(1, "lost")
    await_nothing_but_the_record(detached)
    job = listed(detached)["demo"]
    assert (job["phase"], job["code"], job["results"]["state"]) == ("Failed", "results_lost", "lost")
    assert detached("logs", "demo", "-f").exits(125, "lost").lines("w-0") == ["made"]


@pytest.mark.parametrize(
    "script, code", [("head -c 3000000 /dev/urandom >answer", "results_lost"), ("seq 500000; touch answer", "log_lost")]
)
def test_a_full_claim_is_no_success(detached, script, code):
    disk = f"/var/lib/{detached.namespace.name}-store"
    node = ["nsenter", "--mount", f"--target={kubelet_of(1)}"]
    detached.spawn([*node, *sh('mkdir "$1" && mount -t tmpfs -o size=1m tmpfs "$1"', disk)]).exits(0)
    with claim(detached):
        roles = {"w": {**MAKER["w"], "command": sh(script)}}
        detached.up("--detach", "--store=store", roles=roles, until="w").exits(0)
        await_nothing_but_the_record(detached)
    detached.spawn([*node, "umount", disk]).exits(0)
    job = listed(detached)["demo"]
    assert (job["phase"], job["code"]) == ("Failed", code) and "No space left" in job["reason"]


@pytest.mark.long
def test_a_claim_that_does_not_exist_is_named(detached):
    detached.up("--detach", "--store=absent", roles=MAKER, until="w").exits(125, '"absent" not found')
    await_nothing_but_the_record(detached)
