"""What a long job loses to a crash, a lost coordinator and a look at its stacks."""

import contextlib
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import MUSTER, READY, Figure, Running, check, in_turns, namespace, output_of, session_file, timed
from workloads.in_pods import bare_spec, break_step, by_kubectl, round_trip

PYTHON = "/opt/muster-engines/bin/python3"
# Each rank's process has this variable, by which the benchmark finds it from the node.
RANK = 'export VICTIM=$MUSTER_INDEX; echo "runs $MUSTER_RESTARTS"; exec sleep 3600'
TRAINING = """import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
model(torch.ones(4)).sum().backward()
print("first step")
os.execve("/bin/sleep", ["sleep", "3600"], {"VICTIM": os.environ["MUSTER_INDEX"]})
"""
TICKING = "import time\nwhile True: print('tick', time.monotonic()); time.sleep(0.01)"


def kill_process(is_it: Callable[[Path], bool]) -> float:
    """Waits for such a process on any node, and returns when it was killed."""
    while True:
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if is_it(process):
                    os.kill(int(process.name), signal.SIGKILL)
                    return time.monotonic()


def crash_rank_1() -> float:
    break_step()
    return kill_process(lambda process: b"VICTIM=1" in (process / "environ").read_bytes().split(b"\0"))


def after_a_crash(file: Path, line: str, replicas: int) -> float:
    with namespace() as place, Running(MUSTER, "up", file, "-n", place) as session:
        session.sees(line, replicas)
        crashed = crash_rank_1()
        return session.sees(line, 2 * replicas) - crashed


def restart(folder: Path) -> Iterator[Figure]:
    for replicas, rounds in ((4, 7), (16, 3)):
        files = [
            session_file(folder, replicas, "sh", "-c", RANK, restart=policy)
            for policy in ({"group": True, "in_place": True}, {"group": True, "policy": "on-failure", "backoff": 0})
        ]
        ours, theirs = in_turns(rounds, *(partial(after_a_crash, file, r"\] runs \d$", replicas) for file in files))
        yield Figure(f"From a crash until {replicas} ranks run again, in place", "s", ours, "New pods", theirs, 0.1)


def torch(folder: Path) -> Iterator[Figure]:
    meeting = {"MASTER_ADDR": "{{w.host}}", "MASTER_PORT": "29500", "WORLD_SIZE": "2", "RANK": "{{index}}"}
    in_place = session_file(folder, 2, PYTHON, "-c", TRAINING, env=meeting, restart={"group": True, "in_place": True})
    launcher = (PYTHON, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=3", "--rdzv-backend=c10d")
    by_torchrun = session_file(
        folder,
        2,
        *(*launcher, "--rdzv-endpoint={{w.host}}:29500", "--no-python", PYTHON, "-c", TRAINING),
        # With the store that torchrun shares by default, restarted ranks read the addresses of their predecessors.
        env={"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"},
    )
    ours, theirs = in_turns(5, *(partial(after_a_crash, file, "first step", 2) for file in (in_place, by_torchrun)))
    work = "From a crash until PyTorch's first step, on 2 ranks"
    yield Figure(work, "s", ours, "`torchrun --max-restarts`", theirs, 1)


def kill_coordinator(_: str) -> float:
    def is_it(process: Path) -> bool:
        is_first = re.search(r"^NSpid:.*\s1$", (process / "status").read_text(), re.M)
        return b"\0coordinate\0" in (process / "cmdline").read_bytes() and not is_first

    return kill_process(is_it)


def delete_coordinator(place: str) -> float:
    output_of("kubectl", "-n", place, "delete", "pod", "bench-muster-0", "--wait=false")
    return time.monotonic()


def until_lines_flow(file: Path, blow: Callable[[str], float]) -> float:
    with namespace() as place:
        output_of(MUSTER, "up", file, "-n", place, "--detach")
        with Running(MUSTER, "logs", "bench", "-f", "-n", place) as follower:
            follower.sees("tick")
            spare = "until [ -e /muster-run/kit/order.json ]; do sleep 0.1; done"
            output_of("kubectl", "-n", place, "exec", "bench-w-0", "--", "sh", "-c", spare)
            break_step()
            struck = blow(place)
            follower.sees("has been adopted")
            before = follower.output.split("has been adopted")[0].count("tick")
            seconds = follower.sees("tick", before + 1) - struck
        output_of(MUSTER, "delete", "bench", "-n", place)
    return seconds


def coordinator(folder: Path) -> Iterator[Figure]:
    file = session_file(folder, 1, "python3", "-c", TICKING)
    spec = bare_spec(session_file(folder, 1))
    blows = (partial(until_lines_flow, file, blow) for blow in (kill_coordinator, delete_coordinator))
    *ours, theirs = in_turns(7, *blows, lambda: by_kubectl(spec, 1)[0])
    for what, samples in zip(("a killed detached coordinator", "the deletion of its pod"), ours, strict=True):
        yield Figure(f"From {what} until lines flow again", "s", samples, "The start of a bare pod", theirs, 1.5)


def stacks(folder: Path) -> Iterator[Figure]:
    file = session_file(folder, 16, "python3", "-c", "import time; print('sleeps'); time.sleep(3600)")
    with namespace() as place, Running(MUSTER, "up", file, "-n", place) as session:
        session.sees(READY)
        session.sees("sleeps$", 16)

        def look() -> None:
            said = output_of(MUSTER, "stacks", "bench", "-n", place)
            check(said.startswith("16 processes") and "in <module>" in said, said)

        ours, theirs = in_turns(
            21, lambda: 1000 * timed(look), lambda: round_trip("kubectl", "exec", "-n", place, "bench-w-0")[0]
        )
    yield Figure("Stacks of 16 ranks", "ms", ours, "One `kubectl exec`", theirs, 2)
