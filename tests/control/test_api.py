import json
import os
import stat

from support.control import call, request
from support.muster import WEB_SERVER, role, sh


def test_tasks_files_events_and_stop(muster):
    run = muster.up(roles={"w": role(replicas=2)}).ready()
    path = muster.status()["socket"]
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
    events = request(path, "GET", "/v1/events")
    assert json.loads(events.readline())["phase"] == "Running"

    (muster.folder / "note").write_text("delivered\n")
    assert call(path, "POST", "/v1/files", {"role": "w", "from": str(muster.folder / "note")}) == (200, {})
    show = sh('trap "echo stopped; exit" TERM; cat "$1/note"; sleep 300 & wait', "{{workspace}}")
    assert call(path, "PUT", "/v1/tasks/show", {"each": "w", "command": show, "ready": {"log": "delivered"}}) == (
        200,
        {},
    )
    assert call(path, "GET", "/v1/ready/show") == (200, {"ready": True, "endpoints": {}})
    assert call(path, "DELETE", "/v1/tasks/show") == (200, {})
    assert [member["name"] for member in call(path, "GET", "/v1/status")[1]["members"]] == ["w-0", "w-1"]
    assert call(path, "POST", "/v1/stop", {"reason": "all done", "status": 9}) == (200, {})

    heard = [json.loads(line) for line in events]
    assert [event["state"] for event in heard if event.get("name") == "show-1"][-2:] == ["ready", "stopped"]
    assert (heard[-1]["type"], heard[-1]["reason"]) == ("end", "all done")
    assert run.exits(9).lines("show-1") == ["delivered", "stopped"]
    assert not os.path.exists(path)


def test_an_optional_task_can_fail_and_be_exposed(muster):
    run = muster.up(roles={"w": role(replicas=2, sidecars={"side": {"command": ["sleep", "300"]}})}).ready()
    path = muster.status()["socket"]
    call(path, "PUT", "/v1/tasks/t", {"each": "w", "command": sh("echo why; exit 3"), "optional": True})
    failure = call(path, "GET", "/v1/ready/t")[1]["failure"]
    assert (failure["status"], failure["last_lines"]) == (3, ["why"])
    call(path, "DELETE", "/v1/tasks/t")

    server = {key: value for key, value in WEB_SERVER.items() if key != "image"}
    call(path, "PUT", "/v1/tasks/t", {**server, "each": "w", "container": "side", "expose": {"per_replica": True}})
    endpoints = call(path, "GET", "/v1/ready/t")[1]["endpoints"]
    assert endpoints["t-0.http"] != endpoints["t-1.http"]
    if muster.namespace:
        assert muster.namespace.get("service/demo-t-1")["spec"]["selector"]["muster/index"] == "1"
        call(path, "DELETE", "/v1/tasks/t")
        assert "service/demo-t-1" not in muster.namespace.session_objects()
    run.stop()


def test_bad_requests_change_nothing(local):
    run = local.up(roles={"w": role()}).ready()
    path = local.status()["socket"]
    for status, phrase, *arguments in [
        (400, 'did you mean "command"?', "PUT", "/v1/tasks/t", {"comand": ["true"]}),
        (400, "used twice", "PUT", "/v1/tasks/w", {"command": ["true"]}),
        (400, "not a valid name", "PUT", "/v1/tasks/..%2Fx", {"command": ["true"]}),
        (400, "is a role", "DELETE", "/v1/tasks/w"),
        (400, "JSON object", "POST", "/v1/stop", "{"),
        (400, "absolute", "POST", "/v1/files", {"role": "w", "from": "x"}),
        (404, "no such route", "GET", "/v2/status"),
    ]:
        found, body = call(path, *arguments)
        assert (found, phrase in body["error"]) == (status, True), body
    assert [member["state"] for member in local.status()["members"]] == ["ready"]
    run.stop()
