import concurrent.futures
import json
import os
import queue
import signal
import sys
import threading
import urllib.request

import pytest

import muster as client
from support.cluster import ROOT
from support.muster import BINARY, PATIENCE, WEB_SERVER, role, sh

IDLE = {"name": "demo", "roles": {"w": role()}}
CRASH = sh("echo why; exit 3")
CAUSE = r"^crash exited with status 3\n +\| why"
REQUESTS = {
    "status": lambda session: session.status(),
    "request": lambda session: session.request("GET", "/v1/replicas/w-0"),
    "wait_for": lambda session: session.wait_for("crash"),
    "add_task": lambda session: session.add_task("more", command=["true"]),
    "remove_task": lambda session: session.remove_task("crash"),
    "scale": lambda session: session.scale("w", 2),
    "deliver": lambda session: session.deliver("w", __file__),
}


@pytest.fixture(autouse=True)
def environment(local, monkeypatch):
    for name, value in {**local.env, "MUSTER_BINARY": str(BINARY)}.items():
        monkeypatch.setenv(name, value)


def test_a_with_block_starts_controls_and_ends_a_session(local):
    lines = []
    (local.folder / "note").write_text("delivered\n")
    with client.up(
        {"name": "demo", "roles": {"web": WEB_SERVER}}, local=True, on_line=lambda *line: lines.append(line)
    ) as session:
        session.deliver("web", local.folder / "note")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://{session.endpoints['web.http']}/note"
        ) as reply:
            assert reply.read() == b"delivered\n"
        session.add_task("say", each="web", command=["echo", "hi"])
        session.wait_for("say")
        session.remove_task("say")
        with pytest.raises(client.InputError, match="did you mean"):
            session.add_task("bad", comand=["true"])
        assert session.status()["phase"] == "Running"
    assert ("say-0", "hi") in lines
    assert session.outcome["cause"] == "stopped"


def test_failures_are_raised_with_their_reason():
    crash = {"command": sh("echo why; exit 3"), "ready": {"log": "never"}}
    with (
        pytest.raises(client.SessionError, match=r"w-0 exited with status 3\n +\| why"),
        client.up({"name": "demo", "roles": {"w": crash}}, local=True),
    ):
        pytest.fail("it was never ready")
    with pytest.raises(client.InputError, match="no roles and no tasks"), client.up({"name": "demo"}, local=True):
        pytest.fail("it was never ready")
    with (
        client.up({"name": "demo", "tasks": {"t": {"command": ["false"]}}}, local=True) as session,
        pytest.raises(client.SessionError),
    ):
        session.wait()


def test_the_session_ends_when_python_is_killed(local):
    session = {"name": "demo", "roles": {"w": role(["sleep", "300"])}}
    script = f"import muster, signal\nwith muster.up({session}, local=True):\n print('in'); signal.pause()"
    run = local.spawn(
        [sys.executable, "-u", "-c", script],
        env={"PYTHONPATH": str(ROOT / "tools/python"), "MUSTER_BINARY": str(BINARY), "PYTHONDONTWRITEBYTECODE": "1"},
    )
    run.prints("in")
    run.process.kill()
    run.wait()
    local.await_no_processes()
    assert local.status()["phase"] == "Stopped"


def session_of(plan, *flags, **handlers):
    return client.Session(["up", "-", "--local", *flags], stdin=json.dumps(plan), **handlers)


def descriptors():
    return set(os.listdir("/proc/self/fd"))


def test_stop_in_a_with_block_closes_no_descriptor_of_the_program():
    with session_of(IDLE) as session:
        session.stop()
        # These take every number that the session has given back.
        own = [os.open(os.devnull, os.O_RDONLY) for _ in range(20)]
    session.stop()
    for descriptor in own:
        os.close(descriptor)
    assert session.outcome["cause"] == "stopped"


def test_a_session_that_ends_by_itself_keeps_no_descriptor():
    before = descriptors()
    session = session_of({"name": "demo", "tasks": {"t": {"command": ["true"]}}, "until": "t"})
    session.start()
    assert session.wait()["cause"] == "finished"
    assert descriptors() <= before


def test_a_session_that_has_not_started_can_be_stopped_and_says_so_otherwise(monkeypatch):
    session = session_of(IDLE)
    session.stop()
    assert not session.running
    for call in (session.wait, lambda: session.pid, *(lambda ask=ask: ask(session) for ask in REQUESTS.values())):
        with pytest.raises(client.MusterError, match="has not been started"):
            call()
    monkeypatch.setenv("MUSTER_BINARY", "absent")
    with pytest.raises(client.MusterError, match="cannot run absent"):
        session.start()
    session.stop()


def test_stop_straight_after_start_is_no_failure():
    session = session_of(IDLE)
    session.start()
    session.stop()
    session.wait()


def test_a_session_starts_again_only_once_it_is_gone():
    session = session_of(IDLE)
    for _ in range(2):
        with session:
            assert session.status()["phase"] == "Running"
            with pytest.raises(client.MusterError, match="running already"):
                session.start()


def test_stop_from_several_threads_keeps_the_grace_period(local):
    os.mkfifo(gate := local.folder / "gate")
    script = "trap 'echo leaving; read _ <$1; echo left; exit' TERM; echo up; sleep 300 & wait"
    plan = {"name": "demo", "roles": {"w": role(sh(script, str(gate)), ready={"log": "up"}, stop={"grace": "100s"})}}
    lines = queue.Queue()

    def on_line(_, line):
        if line == "leaving":
            try:
                session.stop()  # In a handler it returns at once, so the gate opens only after this second call.
                assert session.status()["phase"] == "Stopping"
            finally:
                gate.write_text("go\n")
            lines.put("stopped twice")
        lines.put(line)

    with session_of(plan, on_line=on_line) as session, concurrent.futures.ThreadPoolExecutor() as pool:
        for stopping in [pool.submit(session.stop) for _ in range(4)]:
            stopping.result(PATIENCE)
            assert not session.running
    assert {"stopped twice", "left"} <= set(lines.queue)


def test_wait_for_raises_the_failure_and_leaving_does_not_raise_it_again():
    with session_of(IDLE) as session:
        session.add_task("crash", command=CRASH)
        with pytest.raises(client.SessionError, match=CAUSE) as raised:
            session.wait_for("crash")
    assert raised.value.outcome["status"] == 3


def test_a_failure_that_only_another_thread_has_seen_is_raised_on_leaving():
    with (
        pytest.raises(client.SessionError, match=CAUSE),
        session_of(IDLE) as session,
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        session.add_task("crash", command=CRASH)
        seen = pool.submit(session.wait_for, "crash").exception(PATIENCE)
    assert isinstance(seen, client.SessionError)


def test_a_program_that_asks_until_the_connection_is_gone_still_gets_the_failure_on_leaving():
    with pytest.raises(client.SessionError, match=CAUSE), session_of(IDLE) as session:
        session.add_task("crash", command=CRASH)
        with pytest.raises(ConnectionError):
            while True:
                session.status()


def test_every_request_after_a_failure_raises_it_as_a_connection_error_too():
    with session_of(IDLE) as session:
        session.add_task("crash", command=CRASH)
        with pytest.raises(client.SessionError, match=CAUSE):
            session.wait()
        for asker in (session, client.Control(session.path)):
            for ask in REQUESTS.values():
                with pytest.raises(client.SessionError, match=CAUSE) as raised:
                    ask(asker)
                assert isinstance(raised.value, ConnectionError)


def test_a_failed_session_that_is_held_answers_waits_and_changes_with_its_failure():
    with session_of(IDLE, "--keep-on-failure=5m") as session:
        session.add_task("crash", command=CRASH)
        for asker in (session, client.Control(session.path)):
            with pytest.raises(client.SessionError, match=CAUSE):
                asker.wait_for("crash")
            for name in ("add_task", "scale"):
                with pytest.raises(client.SessionError, match=CAUSE) as raised:
                    REQUESTS[name](asker)
                assert isinstance(raised.value, client.InputError)
        assert session.status()["outcome"]["status"] == 3


def test_the_failure_is_known_while_a_slow_handler_holds_the_events_back(local):
    released = threading.Event()
    with session_of(IDLE, on_line=lambda *_: released.wait(PATIENCE)) as session:
        try:
            session.add_task("crash", command=CRASH)
            with pytest.raises(client.SessionError, match=CAUSE):
                session.wait_for("crash")
            local.await_no_processes()
            with pytest.raises(client.SessionError, match=CAUSE):
                session.status()
        finally:
            released.set()


def test_an_optional_task_fails_with_its_last_lines_and_the_session_goes_on():
    with session_of(IDLE) as session:
        session.add_task("crash", command=CRASH, optional=True)
        with pytest.raises(client.MusterError, match=CAUSE) as raised:
            session.wait_for("crash")
        assert not isinstance(raised.value, client.SessionError)
        assert session.status()["phase"] == "Running"


def test_requests_after_a_stop_give_its_reason():
    with session_of(IDLE) as session:
        session.add_task("crash", command=["sleep", "300"])
        session.request("POST", "/v1/stop", {"reason": "enough for today"})
        with pytest.raises(client.MusterError, match="enough for today"):
            session.wait_for("crash")
    for ask in REQUESTS.values():
        with pytest.raises(ConnectionError, match="has ended: enough for today") as raised:
            ask(session)
        assert isinstance(raised.value, client.MusterError) and not isinstance(raised.value, client.SessionError)


def test_a_request_says_that_muster_was_killed(local):
    with session_of(IDLE) as session:
        os.kill(session.pid, signal.SIGKILL)
        with pytest.raises(ConnectionError, match="killed by signal 9"):
            session.wait_for("w")
    local.await_no_processes()
    local.spawn([BINARY, "gc"]).exits(0)


def test_a_request_straight_after_start_waits_for_the_socket_or_the_refusal():
    good, bad = session_of(IDLE), session_of({"name": "demo"})
    try:
        good.start()
        assert good.wait_for("w") == {}
        bad.start()
        with pytest.raises(client.InputError, match="no roles and no tasks"):
            bad.status()
    finally:
        good.stop()
        bad.stop()


def test_a_handler_that_raises_does_not_hide_the_outcome():
    def on_event(event):
        if event["type"] == "end":
            raise ValueError("the handler's own fault")

    session = session_of({"name": "demo", "tasks": {"crash": {"command": CRASH}}}, on_event=on_event)
    session.start()
    with pytest.raises(client.SessionError, match=CAUSE):
        session.wait()
