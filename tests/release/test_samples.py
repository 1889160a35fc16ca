"""What the release has written still opens whole, and the orders that it has written still run."""

import base64
import json
import re
import shutil
from pathlib import Path

import pytest

from support.cluster import IMAGE
from support.detached import await_nothing_but_the_record
from support.images import muster_image
from support.jobs import listed
from support.muster import BINARY, role

SAMPLES = Path(__file__).parent / "samples"


def read(file, changes=None):
    """Reads a JSON sample, with each old text in `changes` replaced by the new one."""
    text = file.read_text()
    for old, new in (changes or {}).items():
        text = text.replace(old, new)
    return json.loads(text)


def assert_holds(found, released, unstable=(), at="."):
    """Checks that every released key is there with its value. Of an `unstable` key, only the type must be the same."""
    assert type(found) is type(released), f"{at} is {found!r}, but was {released!r}"
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in found, f"{at}{key} is missing"
            if key in unstable:
                assert type(found[key]) is type(value), f"{at}{key} is {found[key]!r}, but was {value!r}"
            else:
                assert_holds(found[key], value, unstable, f"{at}{key}.")
    elif isinstance(released, list):
        assert len(found) == len(released), f"{at} is {found!r}, but was {released!r}"
        for index, value in enumerate(released):
            assert_holds(found[index], value, unstable, f"{at}{index}.")
    else:
        assert found == released, f"{at} is {found!r}, but was {released!r}"


def assert_opens(muster, sample, changes=None, unstable=(), arrange=list):
    """Compares each view with what the release showed, and returns the name."""
    released = read(sample / "get.json", changes)
    name = released["name"]
    assert_holds(json.loads(muster("get", name, "-o", "json").exits(0).out), released, unstable)
    assert_holds(listed(muster, "--ended")[name], read(sample / "list.json", changes), unstable)
    assert re.search(rf"^{name} +{released['phase']} ", muster("list", "--ended").exits(0).out, re.M)

    shown = muster("get", name).exits(0).out
    outcome = released.get("outcome", {})
    for text in (released["phase"], outcome.get("reason", ""), *outcome.get("last_lines", [])):
        assert text in shown
    for member in released["members"]:
        assert re.search(rf"^{member['name']} +{member['state']}\b", shown, re.M), shown

    lines = muster("logs", name).exits(0).out.splitlines()
    assert arrange(lines) == arrange((sample / "logs.txt").read_text().splitlines())
    return name


def forget_what_the_cluster_added(item):
    item.pop("status", None)
    for key in ("uid", "resourceVersion", "creationTimestamp", "generation"):
        item["metadata"].pop(key, None)
    if item["kind"] == "Job":
        del item["spec"]["selector"], item["spec"]["template"]["metadata"]
    if item["kind"] == "Pod":
        del item["spec"]["nodeName"]


def restore(kube, file, changes=None):
    """Creates a sample's objects in the test's namespace. Returns the texts that had to change, old and new."""
    changes = {"sample-namespace": kube.namespace.name, '"host:local"': json.dumps(IMAGE), **(changes or {})}
    # The first object owns the others, which know it by a UID that the cluster chooses anew.
    owner = read(file, changes)[0]
    uid = owner["metadata"]["uid"]
    if expiry := owner["metadata"].get("annotations", {}).get("muster/expires"):
        changes[expiry] = owner["metadata"]["annotations"]["muster/expires"] = "2199-01-01T00:00:00Z"
    forget_what_the_cluster_added(owner)
    changes[uid] = kube.namespace.kubectl("create", "-f-", "-o=jsonpath={.metadata.uid}", stdin=json.dumps(owner))

    owned = read(file, changes)[1:]
    for item in owned:
        forget_what_the_cluster_added(item)
        if item["kind"] == "Secret":
            order = base64.b64decode(item["data"]["order.json"]).replace(uid.encode(), changes[uid].encode())
            item["data"]["order.json"] = base64.b64encode(order).decode()
    if owned:
        kube.namespace.kubectl("create", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": owned}))
    return changes


def restore_run(local, kind):
    (run,) = (path for path in (SAMPLES / "runs" / kind).iterdir() if path.is_dir())
    local.state.mkdir(mode=0o700)
    return shutil.copytree(run, local.state / "runs" / run.name)


def test_the_saved_run_of_a_failed_session(local):
    folder = restore_run(local, "session")
    name = assert_opens(local, SAMPLES / "runs/session")
    lines = local("logs", name, "-o", "json", "--role", "solve").exits(0).events("log")
    assert [(line["stream"], line["line"]) for line in lines] == [
        ("stdout", "step 1: größer"),
        ("stderr", "no solution"),
    ]
    assert lines[0]["time"].startswith("2026-12-27T11:12:41.6")
    # Only `gc` removes the saved run of a session that is no job.
    local("delete", name).exits(1)
    assert folder.exists()
    local.spawn([BINARY, "gc", "--older-than=0"]).exits(0)
    assert not folder.exists()


def test_the_saved_run_of_a_job(local):
    folder = restore_run(local, "job")
    name = assert_opens(local, SAMPLES / "runs/job")
    assert list(listed(local, "--type=pytorchjob")) == [name]
    local("delete", name).exits(0)
    assert not folder.exists()


def test_an_anchor_with_its_pods(kube):
    sample = SAMPLES / "cluster/anchor"
    kube.namespace.kubectl("wait", "--for=create", "serviceaccount/default")
    changes = restore(kube, sample / "objects.json")
    kube.namespace.kubectl("wait", "--for=condition=ready", "--timeout=100s", "pods", "--all")
    follower = kube("logs", "standing", "-f")
    follower.prints("is up", 2)

    # The pods really run again, so these keys tell of this run. `reason` is made anew from the members.
    unstable = {"started", "duration", "host", "node", "timeline", "events", "reason"}
    name = assert_opens(kube, sample, changes, unstable, arrange=sorted)
    assert kube("exec", f"{name}/store-1", "--", "printenv", "MUSTER_INDEX").exits(0).out == "1\n"
    kube.up("--name", name, roles={"w": role()}).exits(125, read(sample / "get.json")["holder"])
    kube("delete", name).exits(0)
    follower.wait()
    assert kube.namespace.session_objects() == []


def test_the_record_of_a_job(kube):
    sample = SAMPLES / "cluster/record"
    name = assert_opens(kube, sample, restore(kube, sample / "objects.json"))
    kube("logs", name, "-f").exits(7)
    kube("delete", name).exits(0)
    assert kube.namespace.get("jobs", "-l", "muster/record")["items"] == []
    kube.namespace.await_removal("configmaps", "-l", "muster/record")


def test_a_stored_environment(kube):
    sample = SAMPLES / "cluster/environment"
    restore(kube, sample / "objects.json")

    def environment(*words):
        return kube.spawn([BINARY, "environment", *words, *kube.place]).exits(0).out

    assert_holds(json.loads(environment("get", "vision", "-o", "json")), read(sample / "get.json"))
    assert_holds(json.loads(environment("list", "-o", "json")), [read(sample / "get.json")])
    assert "pillow==10.0" in environment("get", "vision")
    environment("delete", "vision")
    assert kube.namespace.get("configmaps", "-l", "muster/environment")["items"] == []


def run_order(kube, kind):
    """Lets the binary under test take over from the release, with the rights that the release has given it."""
    restore(kube, SAMPLES / f"order/{kind}.objects.json", {"example/muster:released": muster_image()})
    kube("logs", "ordered", "-f").exits(0)
    await_nothing_but_the_record(kube)
    status = json.loads(kube("get", "ordered", "-o", "json").exits(0).out)
    assert (status["type"], status["phase"], status["outcome"]["status"]) == (kind, "Succeeded", 0)
    return kube("logs", "ordered").exits(0)


@pytest.mark.own_cluster
def test_the_order_of_a_session_runs_with_its_files(kube):
    log = run_order(kube, "session")
    for index in range(2):
        assert log.lines(f"greet-{index}") == [f"hello from worker-{index}"]
        assert log.lines(f"read-{index}") == [f"ordered/{index} read 1 2 3"]


@pytest.mark.own_cluster
def test_the_order_of_a_pytorch_job_runs_with_its_ranks(kube):
    log = run_order(kube, "pytorchjob")
    assert (log.lines("master-0"), log.lines("worker-0")) == (["rank 0 of 2"], ["rank 1 of 2"])


@pytest.mark.own_cluster
def test_the_order_of_a_tensorflow_job_runs_with_its_config(kube):
    (config,) = map(json.loads, run_order(kube, "tfjob").lines("worker-0"))
    assert config["task"] == {"type": "worker", "index": 0}
    for part in ("ps", "worker"):
        (address,) = config["cluster"][part]
        assert address.endswith(":2222")
