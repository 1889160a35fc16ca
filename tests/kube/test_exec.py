import asyncio
import os
import signal

import pytest

from support.gateway import frame, websocket_frames
from support.muster import WEB_SERVER, role, sh


@pytest.fixture
def session(kube, gateway):
    run = kube.up(roles={"w": role()}).ready()
    yield run
    run.stop()


def test_report_9_the_end_of_input_on_v5_and_v4(kube, gateway, session):
    def only_v4(request):
        if request.is_exec and "v4." not in request.headers["sec-websocket-protocol"]:
            request.refuse(403)
        elif request.is_exec:
            request.headers["sec-websocket-protocol"] = "v4.channel.k8s.io"

    five = kube.folder / "five"
    five.write_text("12345")
    with open(five) as stdin:
        assert kube("exec", "-i", "demo", "--", "wc", "-c", stdin=stdin).exits(0).out == "5\n"
        gateway.intercept = only_v4
        kube("exec", "-i", "demo", "--", "wc", "-c", stdin=stdin).exits(125, "needs exec protocol v5")
    kube("cp", five, "demo:/tmp/").exits(0)
    assert kube("exec", "demo", "--", *sh("cat /tmp/five; exit 3")).exits(3).out == "12345"


def test_report_10_a_close_without_a_status_is_no_success(kube, gateway, session):
    async def close_after_output(reader, writer):
        async for first, payload in websocket_frames(reader, writer):
            writer.write(frame(first, payload))
            if b"begun" in payload:
                return writer.write(frame(0x88, (1000).to_bytes(2, "big")))

    gateway.intercept = lambda request: request.is_exec and setattr(request, "download", close_after_output)
    assert kube("exec", "demo", "--", *sh("echo begun; sleep 300")).exits(125, "outcome unknown").out == "begun\n"


def test_report_10_pings_keep_a_silent_command_alive(kube, gateway, session):
    async def cut_when_idle(reader, writer):
        while piece := await asyncio.wait_for(reader.read(65536), 10):
            writer.write(piece)

    gateway.intercept = lambda request: request.is_exec and setattr(request, "upload", cut_when_idle)
    assert kube("exec", "demo", "--", *sh("sleep 14; echo done")).exits(0).out == "done\n"


def test_report_11_a_slow_link_gets_every_byte(kube, gateway, session):
    async def trickle(reader, writer):
        while piece := await reader.read(65536):
            writer.write(piece)
            await asyncio.sleep(len(piece) / 2e6)

    gateway.intercept = lambda request: request.is_exec and setattr(request, "download", trickle)
    numbers = kube("exec", "demo", "--", "seq", "2000000").exits(0).out.split()
    assert (len(numbers), numbers[-1]) == (2000000, "2000000")


@pytest.mark.parametrize("via", ["websocket", "kubectl"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_report_12_a_command_ends_with_its_client(kube, session, via, number):
    hold = ["flock", "/tmp/lock", *sh("trap '' TERM; setsid sleep 300 & echo holding; wait")]
    first = (
        kube("exec", f"--exec-via={via}", "demo", "--", *hold)
        if number == signal.SIGKILL
        else kube("exec", f"--exec-via={via}", "demo", "--", *hold[:2], *sh("echo holding; sleep 300"))
    )
    first.prints("holding")
    os.kill(first.process.pid, number)
    first.wait()
    kube("exec", "demo", "--", "flock", "/tmp/lock", "true").exits(0)


def test_report_12_a_task_that_is_cut_off_keeps_its_port_and_is_not_started_twice(kube, gateway):
    serve = {"each": "w", "command": WEB_SERVER["command"], "ports": {"http": 8000}, "restart": "on-failure"}
    run = kube.up(roles={"w": role()}, tasks={"serve": serve})
    run.prints("Serving HTTP")
    gateway.cut()
    kube("exec", "demo", "--", "curl", "-sf", "http://localhost:8000").exits(0)
    run.prints("GET / HTTP")
    assert run.stop().out.count("Serving HTTP") == 1
