"""Work on the cluster's real nodes."""

import contextlib
import json
import random
import shutil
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
    READY,
    Figure,
    Running,
    Word,
    check,
    cpu_of,
    cpu_of_children,
    in_turns,
    namespace,
    output_of,
    requests_in,
    session_file,
    timed,
)


def plain_watch(place: str) -> Running:
    return Running("kubectl", "get", "--raw", f"/api/v1/namespaces/{place}/pods?watch=true")


def until_ready(watch: Running, pod: str) -> float:
    return watch.sees(f'"name":"{pod}".*"type":"Ready"[^}}]*"status":"True"')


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


def create_bare(place: str, spec: Any, replicas: int) -> None:
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"w-{n}", "labels": {"bare": ""}}, "spec": spec}
        for n in range(replicas)
    ]
    output_of("kubectl", "-n", place, "create", "--validate=false", "-f", "-", stdin="\n".join(map(json.dumps, pods)))


def by_kubectl(spec: Any, replicas: int) -> tuple[float, float]:
    break_step()
    with namespace() as place, plain_watch(place) as watch:
        began = time.monotonic()
        create_bare(place, spec, replicas)
        ready = max(until_ready(watch, f"w-{n}") for n in range(replicas))
        break_step()
        stopped = time.monotonic()
        output_of("kubectl", "-n", place, "delete", "pods", "--all", "--wait=false")
        return ready - began, watch.sees('^{"type":"DELETED"', replicas) - stopped


def without_agent(spec: Any) -> Any:
    for container in spec["containers"]:
        if (command := container.get("command", [""]))[0] == "/muster-agent/agent":
            container["command"] = command[command.index("--") + 1 :] or ["sleep", "3600"]
    for holder, key in (*((each, "volumeMounts") for each in spec["containers"]), (spec, "volumes")):
        holder[key] = [each for each in holder[key] if each["name"] not in ("muster-agent", "muster-run")]
    return spec


def bare_spec(file: Path) -> Any:
    """A replica's pod as muster makes it, without the agent and its volumes."""
    objects = yaml.safe_load_all(output_of(MUSTER, "up", file, "--dry-run"))
    return without_agent(next(each["spec"] for each in objects if each["kind"] == "Pod"))


def start_and_removal(folder: Path, replicas: int, rounds: int, limit: float) -> Iterator[Figure]:
    spec = bare_spec(session_file(folder, 1))
    results = in_turns(rounds, partial(by_muster, session_file(folder, replicas)), partial(by_kubectl, spec, replicas))
    for step, work in enumerate(("Start", "Removal")):
        ours, theirs = ([each[step] for each in side] for side in results)
        yield Figure(f"{work} of {replicas} replicas", "s", ours, "Bare pods, by kubectl", theirs, limit)


def start(folder: Path) -> Iterator[Figure]:
    return start_and_removal(folder, 4, 11, 1.1)


def start32(folder: Path) -> Iterator[Figure]:
    return start_and_removal(folder, 32, 6, 1.05)


def error(folder: Path) -> Iterator[Figure]:
    file = session_file(folder, 1, image="mistyped:1")
    delays = []
    for _ in range(5):
        with namespace() as place, plain_watch(place) as watch, Running(MUSTER, "up", file, "-n", place) as session:
            delays.append(1000 * (session.sees("error: w-0 cannot pull the image") - watch.sees("ErrImagePull")))
            check(session.process.wait() == 125, session.output)
    yield Figure("A bad image is on screen, after a plain watch has seen it", "ms", delays, limit=100)


def follow_with(folder: Path, *peer: Word) -> tuple[float, float]:
    """The CPU time of a follower, the API server and any agents while the lines pass, and the follower's memory."""
    gate = folder / "gate"
    gate.mkdir()
    script = "echo attached; until [ -e /gate/go ]; do sleep 0.1; done; seq -f %079g 70000; exec sleep 3600"
    file = session_file(folder, 4, "sh", "-c", script, volumes={"gate": {"path": "/gate", "host_path": str(gate)}})
    with namespace() as place, contextlib.ExitStack() as stack:
        if peer:
            stack.callback(output_of, "kubectl", "-n", place, "delete", "pods", "--all", "--grace-period=1")
            create_bare(place, bare_spec(file), 4)
            output_of("kubectl", "-n", place, "wait", "--for=condition=ready", "pods", "--all")
        follower = stack.enter_context(Running(*(peer or (MUSTER, "up", file)), "-n", place))
        # This cluster answers a watch without a version, such as stern's, only once a pod changes.
        while peer and "attached" not in follower.output:
            output_of("kubectl", "-n", place, "label", "pods", "--all", "--overwrite", f"at={time.time_ns()}")
        follower.sees("attached$", 4)
        counted = [follower.process.pid, int(output_of("pgrep", "-x", "kube-apiserver"))]
        counted += [int(agent.name) for agent in agents()]
        check(len(counted) == (2 if peer else 6), "there are other agents")
        before = sum(map(cpu_of, counted))
        (gate / "go").touch()
        follower.sees("70000$", 4)
        costs = sum(map(cpu_of, counted)) - before, follower.memory()
        check(follower.output.count(" " + "0" * 74) == 280_000, f"{follower.process.args!r} lost or repeated lines")
    shutil.rmtree(gate)
    return costs


def follow(folder: Path) -> Iterator[Figure]:
    peers: list[list[Word]] = [[], [PEERS / "bin/stern", "."], ["kubectl", "logs", "-f", "-l", "bare", "--prefix"]]
    sides = in_turns(6, *(partial(follow_with, folder, *peer) for peer in peers))
    cpu, memory = ([[each[column] for each in side] for side in sides] for column in range(2))
    work = "Following 280,000 lines from 4 pods"
    yield Figure(f"{work}: CPU, with the API server's and the agents'", "s", cpu[0], "stern", cpu[1], 1 / 3)
    yield Figure(f"{work}: CPU, with the API server's and the agents'", "s", cpu[0], "`kubectl logs`", cpu[2], 1)
    yield Figure(f"{work}: the follower's memory", "MiB", memory[0], "stern", memory[1], 0.5)


def round_trip(*command: Word) -> tuple[float, float]:
    before = cpu_of_children()
    seconds = timed(lambda: check(output_of(*command, "--", "echo", "there") == "there\n", "no echo"))
    return 1000 * seconds, 1000 * (cpu_of_children() - before)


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


def task(folder: Path) -> Iterator[Figure]:
    with namespace() as place, Running(PROGRAMS / "bench_embedder", place, session_file(folder, 1)) as session:
        session.sees("^ready")

        def add_task() -> float:
            done = session.output.count("first line")
            session.process.send_signal(signal.SIGUSR2)
            session.sees("^first line", done + 1)
            return float(session.output.split()[-1])

        ours, theirs = in_turns(21, add_task, lambda: round_trip("kubectl", "exec", "-n", place, "bench-w-0")[0])
    yield Figure("One more task, until its first line", "ms", ours, "`kubectl exec`", theirs, 0.1)


def agents() -> list[Path]:
    parents = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(b"/muster-agent/agent\0run\0"):
                parents[process] = Path(f"/proc/{status_field(process, 'PPid')}")
    # A guard is a fork of its agent, and has the same command line.
    return [process for process, parent in parents.items() if parent not in parents]


def status_field(process: Path, key: str) -> int:
    return int((process / "status").read_text().split(f"\n{key}:")[1].split()[0])


def idle(folder: Path) -> Iterator[Figure]:
    file = session_file(folder, 32)
    tasks = {"t": {"each": "w", "command": ["sh", "-c", "echo started; exec sleep 3600"]}}
    file.write_text(json.dumps({**json.loads(file.read_text()), "tasks": tasks}))
    with namespace() as place, Running(MUSTER, "up", file, "-n", place, "-v") as session:
        session.sees(r"^\[t-\d+\] started$", 32)
        sockets = output_of("ss", "--tcp", "--processes", "--no-header", "state", "established")
        work = "An idle session of 32 replicas, with a task each"
        yield Figure(f"{work}: connections", "", [sockets.count(f"pid={session.process.pid},")], limit=8)
        time.sleep(2)
        check(len(residents := agents()) == 32, f"there are {len(residents)} agents")
        before, cpu = len(requests_in(session.output)), session.cpu()
        sleeps = [status_field(agent, "voluntary_ctxt_switches") for agent in residents]
        time.sleep(60)
        made = requests_in(session.output)[before:]
        yield Figure(f"{work}: memory", "MiB", [session.memory("VmRSS")], limit=25)
        yield Figure(f"{work}: CPU in a minute", "ms", [1000 * (session.cpu() - cpu)])
        polls = [request for request in made if not request.endswith("/jobs/bench") and "watch=true" not in request]
        yield Figure(
            f"{work}: requests in a minute, other than to renew the lease and watches", "", [len(polls)], limit=0
        )
        yield Figure(
            "An idle agent: memory", "MiB", [status_field(each, "VmRSS") / 1024 for each in residents], limit=4
        )
        woken: list[float] = [
            status_field(agent, "voluntary_ctxt_switches") - old for agent, old in zip(residents, sleeps, strict=True)
        ]
        yield Figure("An idle agent: wake-ups in a minute, in which muster pings it 12 times", "", woken)
