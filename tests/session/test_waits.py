"""Every wait has a reason and an end."""

import signal

import pytest

from support.control import call
from support.muster import role, sh

TWO_OF_THREE = role(
    sh('[ "$MUSTER_INDEX" = 2 ] || echo up; exec sleep 300'), replicas=3, min_ready=2, ready={"log": "up"}
)


def test_a_task_for_a_replica_that_never_gets_ready_fails_at_the_timeout(local):
    run = local.up(
        "--timeout=3s", roles={"w": TWO_OF_THREE}, tasks={"t": {"each": "w", "command": ["true"]}}, until="t"
    )
    run.exits(125, "t-2 could not start, since w-2 was not ready within the timeout of 3s", 'waiting for "up"')


def test_a_delivery_to_a_replica_that_never_gets_ready_ends_at_the_timeout(local):
    run = local.up("--timeout=3s", roles={"w": {**TWO_OF_THREE, "workdir": "{{workspace}}"}}).ready()
    (local.folder / "note").write_text("delivered\n")
    status, reply = call(
        local.status()["socket"], "POST", "/v1/files", {"role": "w", "from": str(local.folder / "note")}
    )
    assert status >= 400 and "w-2 was not ready within the timeout of 3s" in reply["error"]
    assert local("exec", "demo/w-1", "--", "cat", "note").exits(0).out == "delivered\n"
    run.stop()


@pytest.fixture
def blinded(kube, gateway):
    """Starts a session, and then takes away the named verbs on pods, as a changed Role does."""

    def start(*verbs):
        def refuse(request):
            path = request.target.split("?")[0]
            asks_for_all, asks_for_one = path.endswith("/pods"), path.endswith("/pods/demo-w-0")
            if request.method == "GET" and (asks_for_all or (asks_for_one and "get" in verbs)):
                request.refuse(403, "Forbidden", message='pods is forbidden: User "user" cannot list resource "pods"')

        worker = role(sh("echo up; until [ -e /tmp/go ]; do sleep 0.1; done; exit 3"), ready={"log": "up"})
        run = kube.up(roles={"w": worker}, until="w").ready()
        gateway.intercept = refuse
        gateway.cut()
        return run

    return start


def test_a_job_ends_with_its_own_status_after_the_rights_to_watch_pods_are_gone(kube, blinded):
    run = blinded("list", "watch")
    kube.namespace.kubectl("exec", "demo-w-0", "--", "touch", "/tmp/go")
    run.exits(3, "w-0 exited with status 3")


def test_sigterm_ends_a_session_that_may_not_watch_pods(blinded):
    run = blinded("list", "watch")
    run.says("can no longer be watched")
    run.process.send_signal(signal.SIGTERM)
    run.exits(143)


@pytest.mark.long
def test_a_session_that_cannot_see_its_pods_at_all_ends_and_says_why(blinded):
    blinded("list", "watch", "get").exits(125, "muster may no longer see the session's pods", "muster doctor")
