"""Every released route still answers, and every released event still has its keys."""

import contextlib
import http.client
import json
import os
import socket

import pytest

from support.detached import await_nothing_but_the_record
from support.images import muster_image
from support.muster import PATIENCE, role, sh
from support.server import serve

# The scripts and the style sheet of the web page are left out, because only the page itself names them.
SERVED = """
    GET /
    GET /openapi.json
    GET /healthz
    GET /readyz
    GET /metrics
    GET /v1/me
    GET /v1/events
    GET /v1/jobs
    GET /api/v1/experiment/ping
    GET /api/v1/experiment/logs
    GET /api/v1/experiment
    GET /api/v1/notebook/ping
    GET /api/v1/notebook
"""
# These are refused in the test, since they get no body, no cluster, or the name of nothing.
SERVED_WITH_INPUT = """
    POST /v1/jobs
    GET /v1/jobs/team/absent
    DELETE /v1/jobs/team/absent
    GET /v1/jobs/team/absent/logs
    POST /v1/notebooks/team/absent/start
    POST /v1/notebooks/team/absent/stop
    GET /v1/notebooks/team/absent/token
    GET /api/v1/experiment/logs/absent
    POST /api/v1/experiment
    GET /api/v1/experiment/absent
    PATCH /api/v1/experiment/absent
    DELETE /api/v1/experiment/absent
    POST /api/v1/notebook
    GET /api/v1/notebook/absent
    DELETE /api/v1/notebook/absent
    POST /api/v1/environment
    GET /api/v1/environment
    GET /api/v1/environment/absent
    PATCH /api/v1/environment/absent
    DELETE /api/v1/environment/absent
"""
GRAPHSCOPE = """
    GET /v1/graphscope
    GET /v1/graphscope/engine
    POST /v1/graphscope/workspace
    POST /v1/graphscope/files
    POST /v1/graphscope/heartbeat
    PUT /v1/graphscope/gremlin/7
    DELETE /v1/graphscope/gremlin/7
    PUT /v1/graphscope/learning/7
    DELETE /v1/graphscope/learning/7
"""

MEMBER = {"name": str, "unit": str, "state": str, "detail": str, "restarts": int, "host": str, "node": str}
MEMBER |= {"replica": bool}
OUTCOME = {"cause": str, "status": int, "source": str, "reason": str, "hint": str, "last_lines": list}
EVENTS = {
    "log": {"source": str, "line": str, "stream": str},
    "member": MEMBER,
    "ready": {"endpoints": dict},
    "control": {"name": str, "socket": str},
    "notice": {"message": str},
    "ending": OUTCOME,
    "end": OUTCOME,
}
STATUS = {"name": str, "backend": str, "namespace": str, "server": str, "started": str, "endpoints": dict}
STATUS |= {"members": list, "phase": str, "ready": int, "replicas": int, "type": str, "chief": str}
STATUS |= {"gpus_requested": int}


def routes(text):
    return [line.split() for line in text.strip().splitlines()]


def assert_has(found, keys):
    assert {key: type(found.get(key)) for key in keys} == keys, found


@contextlib.contextmanager
def sent(path, method, route, body=None):
    """Sends a request to a control socket, and gives the connection on which its reply will come."""
    with contextlib.closing(http.client.HTTPConnection("muster")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(PATIENCE)
        with contextlib.chdir(os.path.dirname(path)):  # The whole path may be too long for a socket's address.
            connection.sock.connect(os.path.basename(path))
        connection.request(method, route, None if body is None else json.dumps(body))
        yield connection


def ask(path, method, route, body=None, status=200):
    with sent(path, method, route, body) as connection, connection.getresponse() as reply:
        answer = json.load(reply)
    assert reply.status == status, f"{method} {route}: {answer}"
    return answer


def control_socket(run):
    return json.loads(run.prints(r'^.*"type": ?"control".*\n'))["socket"]


def test_the_server_has_its_routes(local):
    with serve(local) as api:

        def refusal(method, path):
            with api.open(method, path) as reply:
                return reply.status, reply.read().decode().replace(path, "PATH").replace(method, "METHOD")

        for method, path in routes(SERVED):
            with api.open(method, path) as reply:
                assert reply.status == 200, f"{method} {path}"
        unknown = [refusal("GET", prefix + "/never-released") for prefix in ("/v1", "/api/v1")]
        assert [status for status, _ in unknown] == [404, 404]
        for method, path in routes(SERVED_WITH_INPUT):
            answer = refusal(method, path)
            assert answer not in unknown and answer[0] not in (401, 403, 405, 500), f"{method} {path}: {answer}"


def test_the_control_api_has_its_routes_and_events_have_their_keys(local):
    (local.folder / "note").write_text("delivered\n")
    run = local.up("-o", "json", roles={"w": role(ports={"http": 8000})}).ready()
    path = control_socket(run)
    with sent(path, "GET", "/v1/events") as connection, connection.getresponse() as stream:
        first = json.loads(stream.readline())
        assert first["type"] == "status"
        assert_has(first, STATUS)
        assert_has(ask(path, "GET", "/v1/status"), STATUS)
        assert_has(ask(path, "GET", "/v1/ready/w"), {"ready": bool, "endpoints": dict})
        assert_has(ask(path, "GET", "/v1/replicas/w-0"), {"ports": dict, "env": dict, "workdir": str})
        ask(path, "PUT", "/v1/roles/w", {"replicas": 2})
        ask(path, "POST", "/v1/files", {"role": "w", "from": str(local.folder / "note"), "to": "copy"})
        task = {"each": "w", "command": sh('cat "$MUSTER_WORKSPACE/copy"; exit 3'), "optional": True}
        ask(path, "PUT", "/v1/tasks/read", task)
        failure = ask(path, "GET", "/v1/ready/read")["failure"]
        assert_has(failure, OUTCOME)
        assert failure["last_lines"] == ["delivered"]
        ask(path, "DELETE", "/v1/tasks/read")
        assert_has(ask(path, "PUT", "/v1/tasks/bad", {}, status=400), {"error": str})
        assert_has(ask(path, "GET", "/v1/never-released", status=404), {"error": str})
        ask(path, "POST", "/v1/stop", {"reason": "enough", "status": 9, "hurry": True})
        streamed = [json.loads(line) for line in stream]
    run.exits(9)

    assert {event["type"] for event in streamed} >= {"member", "notice", "ending", "end"}
    for kind, keys in EVENTS.items():
        assert run.events(kind), kind
        for event in run.events(kind) + [event for event in streamed if event["type"] == kind]:
            assert_has(event, {"time": str, **keys})
    assert run.events("end")[0].items() >= {"cause": "stopped", "status": 9, "reason": "enough"}.items()


@pytest.mark.own_cluster
def test_the_event_of_a_submission_has_its_keys(kube):
    flags = ["--detach", f"--coordinator-image={muster_image()}", "--record-ttl=0", "-o", "json"]
    (event,) = kube.up(*flags, tasks={"t": {"command": ["true"]}}, until="t").exits(0).events("submitted")
    assert event.items() >= {"name": "demo", "namespace": kube.namespace.name}.items()
    await_nothing_but_the_record(kube)


def test_graphscope_has_its_routes(local):
    # Everything waits for this etcd, which never gets ready. So GraphScope need not be installed.
    (local.folder / "bin").mkdir()
    (local.folder / "bin/etcd").write_text("#!/bin/sh\nexec sleep 300\n")
    (local.folder / "bin/etcd").chmod(0o755)
    env = {"PATH": f"{local.folder}/bin:{local.env['PATH']}"}
    run = local("graphscope", "--instance_id=one", "--num_workers=1", "--graphscope-home=.", "-o", "json", env=env)
    path = control_socket(run)
    with contextlib.ExitStack() as stack:
        # Some of these wait for the engines, and are answered only once the session is stopped.
        waiting = {
            (method, route): stack.enter_context(sent(path, method, route)) for method, route in routes(GRAPHSCOPE)
        }
        ask(path, "GET", "/v1/graphscope/never-released", status=404)
        ask(path, "POST", "/v1/graphscope/stop")
        for route, connection in waiting.items():
            with connection.getresponse() as reply:
                assert reply.status in (200, 400, 500), route
    run.exits(0)
