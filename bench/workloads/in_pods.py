"""Work on the cluster's real nodes."""

import contextlib
import hashlib
import json
import os
import random
import resource
import signal
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from harness import (
    MUSTER,
    PEERS,
    PROGRAMS,
    Figure,
    Running,
    Word,
    check,
    in_turns,
    namespace,
    output_of,
    requests_in,
    session_file,
    timed,
)

READY = "bench is ready after"


def plain_watch(place: str) -> Running:
    return Running("kubectl", "get", "--raw", f"/api/v1/namespaces/{place}/pods?watch=true")


def break_step() -> None:
    """A kubelet looks at its pods once a second. Work in step with that would take whole seconds."""
    time.sleep(random.random())


def by_muster(file: Path) -> tuple[float, float]:
    break_step()
    with namespace() as place, Running(PROGRAMS / "bench_embedder", place, file) as session:
        start = session.sees("^ready") - session.started
        break_step()
        removal = timed(session.stop)
        check(session.process.returncode == 0, session.output)
    return start, removal


def by_kubectl(spec: Any, replicas: int) -> tuple[float, float]:
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"w-{n}"}, "spec": spec} for n in range(replicas)]
    break_step()
    with namespace() as place, plain_watch(place) as watch:
        began = time.monotonic()
        output_of(
            "kubectl", "-n", place, "create", "--validate=false", "-f", "-", stdin="\n".join(map(json.dumps, pods))
        )
        ready = max(watch.sees(f'"name":"w-{n}".*"type":"Ready"[^}}]*"status":"True"') for n in range(replicas))
        break_step()
        stopped = time.monotonic()
        output_of("kubectl", "-n", place, "delete", "pods", "--all", "--wait=false")
        return ready - began, watch.sees('^{"type":"DELETED"', replicas) - stopped


def pod_specs(file: Path) -> tuple[Any, Any]:
    """A replica's pod as muster makes it on a sound container runtime, and as it makes it on this cluster's."""
    objects = yaml.safe_load_all(output_of(MUSTER, "up", file, "--dry-run"))
    plain = next(each["spec"] for each in objects if each["kind"] == "Pod")
    with namespace() as place, Running(MUSTER, "up", file, "-n", place) as session:
        session.sees(READY)
        (made,) = json.loads(output_of("kubectl", "-n", place, "get", "pod/bench-w-0", "-o", "json"))["spec"][
            "containers"
        ]
    added = {key: made[key] for key in ("command", "lifecycle") if key in made}
    return plain, {**plain, "containers": [{**plain["containers"][0], **added}]}


def start(folder: Path) -> Iterator[Figure]:
    specs = pod_specs(session_file(folder, 1))
    for replicas, rounds in ((4, 11), (32, 7)):
        sides = [partial(by_kubectl, spec, replicas) for spec in specs]
        results = in_turns(rounds, partial(by_muster, session_file(folder, replicas)), *sides)
        starts, removals = ([[each[step] for each in side] for side in results] for step in range(2))
        work = f"of {replicas} replicas"
        yield Figure(f"Start {work}", "s", starts[0], "Bare pods, by kubectl", starts[1], 1.1)
        yield Figure(f"Removal {work}", "s", removals[0], "Bare pods, by kubectl", removals[1], 1.1)
        yield Figure(f"Removal {work}", "s", removals[0], "Those with muster's hook", removals[2], 1.1)


def error(folder: Path) -> Iterator[Figure]:
    file = session_file(folder, 1, image="mistyped:1")
    delays = []
    for _ in range(5):
        with namespace() as place, plain_watch(place) as watch, Running(MUSTER, "up", file, "-n", place) as session:
            delays.append(1000 * (session.sees("error: w-0 cannot pull the image") - watch.sees("ErrImagePull")))
            check(session.process.wait() == 125, session.output)
    yield Figure("A bad image is on screen, after a plain watch has seen it", "ms", delays, limit=100)


def follow_together(folder: Path) -> list[tuple[float, float]]:
    """The CPU time and memory of muster, stern and kubectl, over the same lines as they are written."""
    script = "echo attached; until [ -e /muster/go ]; do sleep 0.1; done; seq -f %079g 70000; exec sleep 3600"
    with namespace() as place, contextlib.ExitStack() as stack:
        # First, because this cluster answers a watch without a version only once a pod changes.
        stern = stack.enter_context(Running(PEERS / "bin/stern", "-n", place, "."))
        session = stack.enter_context(Running(MUSTER, "up", session_file(folder, 4, "sh", "-c", script), "-n", place))
        session.sees(READY)
        followers = [
            session,
            stern,
            stack.enter_context(Running("kubectl", "-n", place, "logs", "-f", "-l", "muster/role=w", "--prefix")),
        ]
        for follower in followers:
            follower.sees("attached$", 4)
        for index in range(4):
            output_of(MUSTER, "exec", "-n", place, f"bench/w-{index}", "--", "touch", "/muster/go")
        for follower in followers:
            follower.sees("70000$", 4)
            check(follower.output.count(" " + "0" * 74) == 280_000, f"{follower.process.args!r} lost or repeated lines")
        return [(follower.cpu(), follower.memory()) for follower in followers]


def follow(folder: Path) -> Iterator[Figure]:
    rounds = [follow_together(folder) for _ in range(3)]
    cpu, memory = ([[each[side][column] for each in rounds] for side in range(3)] for column in range(2))
    work = "Following 280,000 lines from 4 pods"
    yield Figure(f"{work}: CPU", "s", cpu[0], "stern", cpu[1], 1 / 3)
    yield Figure(f"{work}: CPU", "s", cpu[0], "`kubectl logs`", cpu[2], 1)
    yield Figure(f"{work}: memory", "MiB", memory[0], "stern", memory[1], 0.5)


def round_trip(*command: Word) -> tuple[float, float]:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = cpu()
    seconds = timed(lambda: check(output_of(*command, "--", "echo", "there") == "there\n", "no echo"))
    return 1000 * seconds, 1000 * (cpu() - before)


def exec_(folder: Path) -> Iterator[Figure]:
    with namespace() as place, Running(MUSTER, "up", session_file(folder, 1), "-n", place) as session:
        session.sees(READY)
        ours, theirs = in_turns(
            21,
            partial(round_trip, MUSTER, "exec", "-n", place, "bench/w-0"),
            partial(round_trip, "kubectl", "exec", "-n", place, "bench-w-0"),
        )
    for column, (work, limit) in enumerate((("One exec round trip", 1), ("One exec round trip: CPU", 0.25))):
        yield Figure(
            work, "ms", [each[column] for each in ours], "`kubectl exec`", [each[column] for each in theirs], limit
        )


def copy(folder: Path) -> Iterator[Figure]:
    file = folder / "payload"
    file.write_bytes(os.urandom(50_000_000))
    checksum = hashlib.sha256(file.read_bytes()).hexdigest()
    with namespace() as place, Running(PROGRAMS / "bench_embedder", place, session_file(folder, 16), file) as session:
        session.sees("^ready")

        def deliver() -> None:
            done = session.output.count("delivered")
            session.process.send_signal(signal.SIGUSR1)
            session.sees("^delivered", done + 1)

        def in_turn() -> None:
            for index in range(16):
                output_of("kubectl", "-n", place, "cp", file, f"bench-w-{index}:/muster/payload")

        def checked(seconds: float) -> float:
            for index in range(16):
                script = "openssl sha256 /muster/payload && rm /muster/payload"
                check(
                    checksum in output_of(MUSTER, "exec", "-n", place, f"bench/w-{index}", "--", "sh", "-c", script),
                    "a copy differs",
                )
            return seconds

        ours, theirs = in_turns(3, lambda: checked(timed(deliver)), lambda: checked(timed(in_turn)))
    yield Figure("A 50 MB file to 16 pods", "s", ours, "`kubectl cp` to each", theirs, 0.5)


def idle(folder: Path) -> Iterator[Figure]:
    with namespace() as place, Running(MUSTER, "up", session_file(folder, 32), "-n", place, "-v") as session:
        session.sees(READY)
        session.sees(r"/log\?.*: 200$", 32)
        time.sleep(2)
        before, cpu = len(requests_in(session.output)), session.cpu()
        time.sleep(60)
        made = requests_in(session.output)[before:]
        work = "An idle session of 32 replicas"
        yield Figure(f"{work}: memory", "MiB", [session.memory("VmRSS")], limit=25)
        yield Figure(f"{work}: CPU in a minute", "ms", [1000 * (session.cpu() - cpu)])
        polls = [request for request in made if not request.endswith("/jobs/bench") and "watch=true" not in request]
        yield Figure(
            f"{work}: requests in a minute, other than to renew the lease and watches", "", [len(polls)], limit=0
        )
