"""Many clients of one server, and logs that are whole wherever they are kept."""

import contextlib
import io
import json
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from support.cluster import IMAGE
from support.detached import await_nothing_but_the_record, claim
from support.jobs import ENGINES, on_each_rank
from support.kinds import batch_job, core, mounting
from support.muster import BINARY, PATIENCE, python, role, sh
from support.server import serve

pytestmark = pytest.mark.own_cluster

TWO_LINES = sh("echo one; echo two; exec sleep 300")


def streams_in(gateway):
    return sum(
        any(word in each.target for word in ("watch=true", "follow=true", "/exec?")) for each in gateway.requests
    )


@pytest.mark.parametrize("job", [on_each_rank(TWO_LINES, 1), batch_job(TWO_LINES, 2)], ids=["detached", "operator"])
def test_100_clients_open_no_more_streams_than_one(kube, gateway, job):
    path = f"/v1/jobs/{kube.namespace.name}/demo"
    with serve(kube) as api, contextlib.ExitStack() as clients:

        def join(user):
            log = clients.enter_context(api.as_user(user).open("GET", path + "/logs?follow=true"))
            lines = sorted(json.loads(log.readline())["line"] for _ in range(4))
            events = clients.enter_context(api.as_user(user).open("GET", "/v1/events"))
            return lines, [each["name"] for each in json.loads(events.readline())["jobs"]]

        api("POST", "/v1/jobs", job)
        api("POST", "/v1/jobs?storage=none", {"meta": {"name": "mine"}, "environment": {"image": "absent:1"}})
        api.await_job("demo", "Running")
        assert join("owner") == (["one", "one", "two", "two"], ["demo", "mine"])
        for_one = streams_in(gateway)
        for _ in range(99):
            assert join("peer") == (["one", "one", "two", "two"], ["demo"])
        # The first client's last watches may have opened late, and a watch is renewed now and then.
        assert streams_in(gateway) - for_one < 40
        api.as_user("stranger")("GET", path + "/logs?follow=true", status=403)
        assert api.first(path + "/logs?follow=true&tail=1", lambda _: True)["line"] == "two"
        for name in ("demo", "mine"):
            api("DELETE", f"/v1/jobs/{kube.namespace.name}/{name}")


def test_a_follower_that_comes_before_the_coordinators_pod_gets_the_jobs_lines(kube, gateway):
    path = f"/v1/jobs/{kube.namespace.name}/demo"
    is_asked_for, is_watched = threading.Event(), threading.Event()

    def hold_the_pod_back(request):
        if "/pods?watch=true" in request.target and "anchor" in request.target:
            is_watched.set()
        if request.creates("pods") and not is_watched.is_set():
            is_asked_for.set()
            request.refuse(429)

    gateway.intercept = hold_the_pod_back
    with serve(kube) as api, ThreadPoolExecutor() as threads:
        submitted = threads.submit(api, "POST", "/v1/jobs", {"name": "demo", "roles": {"w": role(TWO_LINES)}})
        assert is_asked_for.wait(PATIENCE)
        first = api.first(path + "/logs?follow=true", lambda _: True)
        assert (first["source"], first["line"]) == ("w-0", "one")
        submitted.result()
        api("DELETE", path)


def test_a_log_and_results_on_a_claim(kube):
    noise = "import os\nfor n in range(100000): print(n, os.urandom(12).hex())\nopen('model', 'w').write('weights')"
    session = {
        "name": "demo",
        "roles": {"w": role(python(noise), workdir="{{workspace}}", collect=["model"])},
        "until": "w",
    }
    path = f"/v1/jobs/{kube.namespace.name}/demo"
    (kube.folder / "tmp").mkdir()
    kube.env["TMPDIR"] = str(kube.folder / "tmp")
    with claim(kube), serve(kube) as api:
        api("POST", "/v1/jobs?store=store", session)
        await_nothing_but_the_record(kube)
        assert [line.split()[1] for line in api("GET", path + "/logs.txt").splitlines()] == list(
            map(str, range(100000))
        )
        with api.open("GET", path + "/results") as reply, tarfile.open(fileobj=io.BytesIO(reply.read())) as results:
            assert results.extractfile("results/w-0/model").read() == b"weights"
    assert list((kube.folder / "tmp").iterdir()) == []


@pytest.mark.long
def test_what_a_node_may_have_forgotten_is_marked(kube):
    third_run = 'echo >>/count/runs; [ "$$(wc -l </count/runs)" = 3 ] || exit 1; sleep 33; echo late'
    volume = mounting("count", "/count", emptyDir={})
    pod = {"restartPolicy": "OnFailure", **volume.pop("pod")}
    path = f"/v1/jobs/{kube.namespace.name}/demo"
    with serve(kube) as api:
        api("POST", "/v1/jobs", batch_job(sh(third_run + "; sleep 3"), pod=pod, container=volume))
        api.await_job("demo", "Succeeded")
        runs, rotation, last = api("GET", path + "/logs.txt").splitlines()
        assert (
            "only the last 2 of its 3 runs" in runs and "nothing of its first 3" in rotation and last.endswith("] late")
        )
        api("DELETE", path)


def test_each_kind_has_an_example_without_mistakes(kube):
    kinds = kube.spawn([BINARY, "submit", "--help"]).exits(0).out.split("The kinds are")[1].split("\n\n")[0]
    with serve(kube) as api:
        examples = {each["kind"]: each["text"] for each in api("GET", "/v1/examples")}
        assert examples.keys() == {*kinds.replace(",", " ").split(), "Session"}
        for kind, text in examples.items():
            assert api("POST", "/v1/checks", text)["mistakes"] == [], kind
        assert kube.namespace.get("pods,jobs,statefulsets,secrets")["items"] == []


@pytest.mark.long
def test_torchrun_leaves_a_script_as_it_was_typed(kube):
    env = [f"PATH={ENGINES}/bin:/usr/bin"]
    form = {"name": "demo", "image": IMAGE, "procs": 2, "env": env, "script": 'print("$$ ${local_rank}\\n", end="")'}
    with serve(kube) as api:
        api("POST", "/v1/jobs?via=session", api("POST", "/v1/manifests", form)["manifest"])
        assert kube("logs", "demo", "-f").exits(0).lines("master-0").count("$$ ${local_rank}") == 2
        await_nothing_but_the_record(kube)


def test_a_check_places_each_mistake(kube):
    job = batch_job(["true"])
    service = core("Service", "mine", spec={"externalIPs": ["192.0.2.1"]})
    with serve(kube) as api:

        def mistakes(text):
            return [(each.get("line"), each["message"]) for each in api("POST", "/v1/checks", text)["mistakes"]]

        assert mistakes(yaml.safe_dump_all([core("ConfigMap", "settings"), job])) == []
        for text, line, words in [
            ("name: a\nroles: [\n", 3, ""),
            (f"name: a\nroles:\n  w:\n    image: {IMAGE}\n    env: {{TOKEN: (hidden)}}", 5, "in place of a secret"),
            (json.dumps(job) + "\n---\n" + json.dumps(service), 3, "no Service with externalIPs"),
            (json.dumps(job) + "\n---\n" + json.dumps(job | {"metadata": {"name": "b"}}), 3, "one at a time"),
        ]:
            ((found, message),) = mistakes(text)
            assert found == line and words in message
        assert [line for line, _ in mistakes("a: (hidden)\nb: c\nd: (hidden)")] == [1, 3]
        greedy = {"name": "a", "roles": {"w": role(resources={"cpu": 1000})}}
        assert "none could ever fit" in api("POST", "/v1/checks", greedy)["warnings"][0]
        assert (
            "over 100 kB"
            in api("POST", "/v1/manifests", {"name": "a", "image": "b", "script": "#" * 100001}, 400)["error"]
        )
