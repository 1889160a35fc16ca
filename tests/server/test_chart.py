"""The Helm chart, and Submarine's routes on the server that it installs."""

import contextlib
import json

import pytest
import yaml

from support import controllers
from support.cluster import IMAGE, ROOT
from support.graphscope import HOME, PYTHON, config, load_images
from support.images import muster_image
from support.jobs import ENGINES, UPSTREAM
from support.muster import BINARY
from support.server import TOKENS, Api, experiment, users_of

pytestmark = pytest.mark.own_cluster

SDK = """
import json, sys
from submarine.client.api.experiment_client import ExperimentClient
from submarine.client.api.notebook_client import NotebookClient
host, token, spec, notebook = *sys.argv[1:3], *map(json.loads, sys.argv[3:])
experiments, notebooks = ExperimentClient(host), NotebookClient(host)
for client in (experiments.experiment_api, notebooks.notebook_api):
    client.api_client.set_default_header("Authorization", "Bearer " + token)
made = experiments.create_experiment(spec)["experimentId"]
assert [each["experimentId"] for each in experiments.list_experiments()] == [made]
spec["meta"]["cmd"] = "echo patched"
assert experiments.patch_experiment(made, spec)["spec"]["meta"]["cmd"] == "echo patched"
experiments.wait_for_finish(made, 0.5)
assert experiments.get_experiment(made)["status"] == "Succeeded"
experiments.get_log(made)
assert experiments.delete_experiment(made)["status"] == "Deleted"
made = notebooks.create_notebook(notebook)["notebookId"]
assert [each["notebookId"] for each in notebooks.list_notebooks("owner")] == [made]
assert notebooks.get_notebook(made)["name"] == notebook["meta"]["name"]
assert notebooks.delete_notebook(made)["status"] == "terminating"
"""


def helm(kube, *arguments):
    return kube.spawn(["/opt/muster-helm/bin/helm", *arguments, "-n", kube.namespace.name])


@contextlib.contextmanager
def installed(kube, **values):
    (kube.folder / "values.yaml").write_text(yaml.safe_dump(values))
    helm(kube, "install", "team", ROOT / "charts/muster", "-f", "values.yaml", "--wait").exits(0)
    try:
        yield
    finally:
        helm(kube, "uninstall", "team", "--wait").exits(0)


def address_of(kube, component):
    kube.namespace.kubectl("rollout", "status", f"deployment/team-{component}")
    (pod,) = kube.namespace.get("pods", "-l", f"app.kubernetes.io/component={component}")["items"]
    return pod["status"]["podIP"]


@contextlib.contextmanager
def server(kube):
    flags = ["--storage=none", f"--python={ENGINES}/bin/python3"]
    place = kube.namespace.name
    values = {"users": users_of(place), "args": flags, "namespaces": [place], "shareNamespace": True}
    with installed(kube, image=muster_image(), server=values):
        yield Api(f"http://{address_of(kube, 'server')}:8080")


def bodies(kube, cmd):
    """Upstream's own where they are at hand, with an image, a command and sizes that this cluster has."""
    place = kube.namespace.name
    job = experiment(place, cmd)
    notebook = {"meta": {"name": "nb"}, "environment": {"name": "my-submarine-env"}, "spec": {"envVars": {"A": "b"}}}
    if UPSTREAM.exists():
        job, notebook = (
            json.loads((UPSTREAM / f"examples/submarine-{name}.json").read_text().replace("cpu=1", "cpu=0.2"))
            for name in ("experiment-pytorch", "notebook")
        )
    job["meta"] |= {"namespace": place, "cmd": cmd}
    job["environment"]["image"] = IMAGE
    notebook["meta"] |= {"namespace": place, "ownerId": "owner"}
    return job, notebook


def await_line(api, job, line):
    api.first("/v1/jobs/{namespace}/{name}/logs?follow=true".format(**job["meta"]), lambda event: event["line"] == line)


def test_submarines_requests_work_across_the_loss_of_the_servers_pod(kube):
    job, notebook = bodies(kube, "sh -c 'echo first $RANK; exec sleep 300'")
    name = job["meta"]["name"]
    with server(kube) as api:
        api.submarine("POST", "/environment", {"name": "my-submarine-env", "dockerImage": IMAGE})
        made = api.submarine("POST", "/experiment", job)
        path = "/experiment/" + made["experimentId"]
        book = api.submarine("POST", "/notebook", notebook)
        assert (made["name"], made["spec"], book["spec"]) == (name, job, notebook)

        kube.namespace.kubectl("delete", "pods", "-l", "app.kubernetes.io/component=server")
        kube.namespace.kubectl("wait", "--for=condition=ready", "pods", "-l", "app.kubernetes.io/component=server")
        api = Api(f"http://{address_of(kube, 'server')}:8080")
        api.await_job(name, "Running")
        await_line(api, job, "first 1")
        assert [each["uid"] for each in api.submarine("GET", "/experiment?status=RUNNING")] == [made["uid"]]
        logs = {
            pod["podName"]: pod["podLog"]
            for pod in api.submarine("GET", "/experiment/logs/" + made["experimentId"])["logContent"]
        }
        assert logs == {f"{name}-master-0": ["first 0"], f"{name}-worker-0": ["first 1"]}

        job["meta"]["cmd"] = "login --token (hidden)"
        assert "in place of a secret" in api.submarine("PATCH", path, job, 400)
        job["meta"]["cmd"] = "sh -c 'echo second; exec sleep 300'"
        assert api.submarine("PATCH", path, job)["experimentId"] == made["experimentId"]
        await_line(api, job, "second")
        assert api.submarine("GET", path)["spec"] == job
        assert api.submarine("DELETE", path)["status"] == "Deleted"
        assert "no experiment" in api.submarine("GET", path, status=404)

        api.await_job(notebook["meta"]["name"], "Running")
        (found,) = api.submarine("GET", "/notebook?id=owner")
        assert found == api.submarine("GET", "/notebook/" + book["notebookId"]) and found["status"] == "running"
        api.submarine("DELETE", "/notebook/" + book["notebookId"])
        assert api("GET", "/v1/jobs") == []


def test_submarines_sdk(kube):
    job, notebook = bodies(kube, "sleep 300")
    with server(kube) as api:
        api.submarine("POST", "/environment", {"name": "my-submarine-env", "dockerImage": IMAGE})
        arguments = [api.url, TOKENS["owner"], json.dumps(job), json.dumps(notebook)]
        run = kube.spawn(["/opt/muster-clients/bin/python3", "-c", SDK, *arguments]).exits(0)
        assert "patched" in run.out + run.err


@pytest.mark.disruptive
@pytest.mark.long
def test_an_experiment_goes_to_the_operator_where_there_is_one(kube):
    job, _ = bodies(kube, "sh -c 'echo $ENV_1'")
    with controllers.training(), server(kube) as api:
        path = "/experiment/" + api.submarine("POST", "/experiment", job)["experimentId"]
        api.await_job(job["meta"]["name"], "Succeeded")
        assert api.submarine("GET", path)["finishedTime"]
        job["meta"]["envVars"]["MORE"] = "1"
        assert api.submarine("PATCH", path, job)["spec"] == job
        assert len(kube.namespace.get("pytorchjobs")["items"]) == 1
        api.submarine("DELETE", path)
        assert kube.namespace.get("pytorchjobs")["items"] == []


def test_the_chart_meets_the_restricted_level_and_names_what_is_missing(kube):
    kube.namespace.kubectl("label", "namespace", kube.namespace.name, "pod-security.kubernetes.io/warn=restricted")
    chart = ROOT / "charts/muster"
    helm(kube, "template", chart).exits(1, "give `image`")
    values = "image=m,server.usersSecret=u,server.tlsSecret=t,graphscope.enabled=true,graphscope.image=g"
    helm(kube, "template", chart, "--set", values).exits(1, "server.shareNamespace")
    values += f",server.shareNamespace=true,server.namespaces={{{kube.namespace.name}}}"
    out = helm(kube, "template", "team", chart, "--set", values).exits(0).out
    kube.namespace.kubectl("create", "--dry-run=server", "--warnings-as-errors", "-f", "-", stdin=out)
    granted = next(each["rules"] for each in yaml.safe_load_all(out) if each and each["kind"] == "Role")
    for rule in yaml.safe_load(kube.spawn([BINARY, "doctor", "--role"]).exits(0).out)["rules"]:
        assert any(rule["resources"][0] in own["resources"] and {*rule["verbs"]} <= {*own["verbs"]} for own in granted)


@pytest.mark.long
@pytest.mark.disruptive
def test_a_graphscope_coordinator(kube):
    load_images()
    values = {
        "enabled": True,
        "image": "gs/coordinator:test",
        "config": config(),
        "args": [f"--graphscope-home={HOME}"],
    }
    with installed(kube, server={"enabled": False}, graphscope=values):
        options = json.dumps({"addr": address_of(kube, "coordinator") + ":63800"})
        client = kube.spawn([PYTHON, ROOT / "tests/drivers/stock_client.py", options, "pagerank"])
        assert "passed pagerank" in client.exits(0).out
    kube.namespace.await_removal("pods,services,jobs", "--all")
