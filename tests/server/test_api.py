"""muster's own routes, and who may use which."""

import re

import pytest

from support.cluster import IMAGE
from support.jobs import listed, on_each_rank
from support.muster import role, sh
from support.server import Api, experiment, serve


def operations(api):
    document = api.as_user("")("GET", "/openapi.json")
    for path, item in document["paths"].items():
        for method, operation in item.items():
            if method != "parameters":
                yield method.upper(), path, operation


@pytest.mark.own_cluster
def test_a_job_outlives_the_server_that_took_it(kube):
    path = f"/v1/jobs/{kube.namespace.name}/demo"
    with serve(kube, names_image=False) as api:
        job = api("POST", "/v1/jobs", on_each_rank(sh("echo rank $RANK; exec sleep 300"), workers=1))
        assert (job["name"], job["type"]) == ("demo", "pytorchjob")
        assert "demo" in api("POST", "/v1/jobs", on_each_rank(["true"]), 409)["error"]
    with serve(kube) as api:
        api.await_job("demo", "Running")
        line = api.first(path + "/logs?follow=true&source=worker", lambda _: True)
        assert (line["source"], line["line"]) == ("worker-0", "rank 1")
        steps = {
            member["name"]: [each["step"] for each in member["timeline"]] for member in api("GET", path)["members"]
        }
        assert steps["worker-0"][-1] == "ready"
        assert api("GET", "/v1/jobs?status=failed") == [] and len(api("GET", "/v1/jobs?type=pytorchjob")) == 1
        assert api("DELETE", path)["phase"] == "Deleted"
        api("GET", path, status=404)
        assert 'seconds_count{route="GET /v1/jobs/{namespace}/{name}",code="404"} 1\n' in api("GET", "/metrics")


@pytest.mark.own_cluster
def test_bad_submissions_create_nothing(kube):
    with serve(kube) as api:
        for body, words in [
            ("roles: [", "the request"),
            ({"name": "demo", "roles": {"w": role(imag="x")}}, 'did you mean "image"'),
            ({"name": "demo", "roles": {"w": role(files=["users.yaml"])}}, "the server's files"),
            ({"apiVersion": "v1", "kind": "Pod"}, "Pod"),
        ]:
            assert words in api("POST", "/v1/jobs", body, 400)["error"]


def test_with_local_it_shows_this_machines_sessions(local):
    session = local.up(roles={"w": role(sh("echo hello; exec sleep 300"))}).ready()
    server = local("serve", "--port=0")
    api = Api(*server.says(r"serving at (http://127\.0\.0\.1:\d+)/#token=(\w+)"))
    api.await_job("demo", "Running")
    assert api.first("/v1/jobs/-/demo/logs?follow=true", lambda _: True)["line"] == "hello"
    assert "only shows" in api("POST", "/v1/jobs", {"name": "other", "roles": {"w": role()}}, 400)["error"]
    api("DELETE", "/v1/jobs/-/demo")
    session.wait()
    server.stop()


@pytest.mark.own_cluster
def test_every_route_refuses_whom_it_should(kube):
    place = kube.namespace.name
    notebook = {"meta": {"name": "demo", "namespace": place}, "environment": {"image": IMAGE}}
    job = experiment(place, "sleep 300", "train")
    with serve(kube, "--storage=none") as api:
        ids = {"notebook": api.submarine("POST", "/notebook", notebook)["notebookId"]}
        ids["experiment"] = api.submarine("POST", "/experiment", job)["experimentId"]
        api.submarine("POST", "/environment", {"name": "demo", "dockerImage": IMAGE})
        bodies = {"notebook": notebook, "experiment": job, "environment": {"name": "demo", "dockerImage": "x"}}

        public, harmless = [], []
        for method, pattern, operation in operations(api):
            kind = next((word for word in bodies if f"/{word}" in pattern), "experiment")
            path = pattern.format(namespace=place, name="demo", id=ids.get(kind)) + f"?namespace={place}"
            body = bodies[kind] if "requestBody" in operation else None
            if operation.get("security") == []:
                public.append(pattern)
                api.as_user("")(method, path)
                continue
            for token in ("", "wrong-0123456789abcdef"):
                api.as_user(token)(method, path, body, 401)
            if pattern == "/v1/events":
                assert api.as_user("peer").first(path, lambda _: True)["jobs"][0]["name"] == "train"
                continue
            with api.as_user("stranger").open(method, path, body) as reply:
                text = reply.read().decode()
            if pattern in ("/v1/examples", "/v1/manifests"):
                continue  # These know nothing of any job.
            assert reply.status in (200, 403, 404) and "train" not in text, (method, path, text)
            harmless += [f"{method} {pattern}"] if reply.status == 200 else []
            if re.match(r"/v1/(jobs|notebooks)/|/api/v1/notebook/{", pattern):
                api.as_user("peer")(method, path, body, 404 if "{id}" in pattern else 403)
        assert public == ["/healthz", "/readyz"]
        lists = [
            f"/api/v1/{rest}"
            for rest in ("experiment/ping", "experiment", "experiment/logs", "notebook/ping", "notebook")
        ]
        assert harmless == [f"GET {path}" for path in ("/metrics", "/v1/me", *lists)]

        assert api.as_user("peer").submarine("GET", "/notebook?id=owner") == []
        assert [each["name"] for each in api.as_user("peer")("GET", "/v1/jobs")] == ["train"]
        api.as_user("peer").submarine("POST", "/notebook", {**notebook, "meta": {"name": "b", "ownerId": "owner"}}, 403)
        token = api("GET", f"/v1/notebooks/{place}/demo/token")["token"]
        assert api.as_user("admin")("GET", f"/v1/notebooks/{place}/demo/token") == {"token": token}
        assert api("POST", f"/v1/notebooks/{place}/demo/stop")["replicas"] == 0
        assert sorted(listed(kube)) == ["demo", "train"]
        api("DELETE", f"/v1/jobs/{place}/train")


@pytest.mark.own_cluster
@pytest.mark.parametrize("examples", [5, pytest.param(100, marks=pytest.mark.long)])
def test_schemathesis_finds_no_server_error(kube, examples):
    with serve(kube, "--timeout=5s") as api:
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        command = ["/opt/muster-clients/bin/schemathesis", "run", api.url + "/openapi.json", "--seed=1"]
        command += ["--checks", checks, f"--max-examples={examples}", "--exclude-path=/v1/events", "--no-color"]
        run = kube.spawn([*command, "--suppress-health-check=all", "-H", f"Authorization: Bearer {api.token}"])
        assert run.wait(1200) == 0 and re.search(r"(\d+) generated, \1 passed", run.out), run.out[-8000:]
        for job in api("GET", "/v1/jobs"):
            api("DELETE", "/v1/jobs/{namespace}/{name}?type={type}".format(**job))
