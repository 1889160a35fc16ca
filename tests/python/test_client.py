import sys
import urllib.request

import pytest

import muster as client
from support.cluster import ROOT
from support.muster import BINARY, WEB_SERVER, role, sh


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
