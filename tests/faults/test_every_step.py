"""One fault at one request of a session's life, for each request and each fault. `-k` with a test's id replays it."""

import asyncio
import collections
import json
import random
import signal
import urllib.parse

import pytest

from support.gateway import lose_reply
from support.muster import role, sh

# How often a run makes each request, at least.
STEPS = {
    "POST-jobs": 1,
    "GET-nodes": 1,
    "POST-services": 2,
    "LIST-jobs": 2,
    "WATCH-jobs": 1,
    "LIST-pods": 1,
    "WATCH-pods": 1,
    "GET-jobs": 3,
    "PATCH-jobs": 3,
    "POST-pods": 2,
    "POST-configmaps": 1,
    "GET-exec": 1,
    "DELETE-configmaps": 1,
    "DELETE-pods": 2,
    "DELETE-services": 2,
    "DELETE-jobs": 1,
}
# These come only when something is slow.
OCCASIONAL = {"LIST-events", "WATCH-events", "GET-pods"}
FAULTS = ["refuse", "drop", "429", "500", "stall", "signal"]
CASES = [(step, nth, fault) for step, count in STEPS.items() for nth in range(1, count + 1) for fault in FAULTS]
QUICK = random.Random(1).sample([case for case in CASES if case[2] != "stall"], 9)


def step_of(request):
    url = urllib.parse.urlsplit(request.target)
    path = url.path.split("/")
    below = path[path.index("namespaces") + 2 :] if "namespaces" in path else path[-1:] * 2
    verb = request.method
    if verb == "GET" and len(below) == 1:
        verb = "WATCH" if "watch=true" in url.query else "LIST"
    return f"{verb}-{below[2 if len(below) > 2 else 0]}"


async def never(_reader, _writer):
    await asyncio.Event().wait()


def start(kube):
    (kube.folder / "input").write_text("delivered\n")
    worker = role(sh("seq 20; exec sleep 300"), replicas=2, files=["input"], ports={"p": 80}, expose="ClusterIP")
    return kube.up(roles={"w": worker}, tasks={"t": {"each": "w", "command": ["cat", "input"]}}, until="t")


def test_the_steps_are_all_of_a_runs_requests(kube, gateway):
    start(kube).exits(0)
    made = collections.Counter(map(step_of, gateway.requests))
    assert set(made) - OCCASIONAL == set(STEPS), json.dumps(made)
    assert all(made[step] >= count for step, count in STEPS.items()), json.dumps(made)


@pytest.mark.parametrize(
    "step, nth, fault", [pytest.param(*case, marks=() if case in QUICK else pytest.mark.long) for case in CASES]
)
def test_a_fault_at(kube, gateway, step, nth, fault):
    seen = collections.Counter()

    def intercept(request):
        seen[step_of(request)] += 1
        if (step_of(request), seen[step]) != (step, nth):
            return
        if fault == "signal":
            run.process.send_signal(signal.SIGINT)
        elif fault in ("drop", "stall"):
            request.download = lose_reply if fault == "drop" else never
        else:
            request.refuse(403 if fault == "refuse" else int(fault), message="the gateway says no")

    gateway.intercept = intercept
    run = start(kube)
    status = run.wait()
    assert seen[step] >= nth, run
    # A refusal may be final. All else is mended.
    allowed = {"signal": (0, 130), "refuse": (0, 125)}.get(fault, (0,))
    assert status in allowed, run
    if status == 125:
        assert "the gateway says no" in run.err, run
    numbers = [str(number) for number in range(1, 21)]
    for index in range(2):
        lines = run.lines(f"w-{index}")
        assert lines == (numbers if status == 0 else numbers[: len(lines)]), run
        assert status != 0 or run.lines(f"t-{index}") == ["delivered"]
    if (step, fault) == ("DELETE-jobs", "refuse"):
        assert status == 125
        kube("delete", "demo").exits(0)


def test_a_program_stops_in_good_order_when_the_anchor_cannot_be_written(kube, gateway):
    def refuse(request):
        if step_of(request) in ("PATCH-jobs", "PUT-jobs"):
            request.refuse(403, message="the gateway says no")

    run = kube.up(roles={"w": role(sh("trap 'echo bye; exit' TERM; echo up; sleep 300 & wait"))}).ready()
    run.prints("up$")
    gateway.intercept = refuse
    run.process.send_signal(signal.SIGINT)
    assert run.exits(130, "cannot delete the pod demo-w-0: the gateway says no").lines("w-0") == ["up", "bye"]
