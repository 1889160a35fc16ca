"""Which replica a failed job names, and how it shows the other failures."""

import json

import pytest

from support.cluster import IMAGE
from support.jobs import PYTHON, job, listed, on_each_rank, replicas, submit
from support.muster import python, role, sh

# Rank 1 fails, and its peers then fail on their sockets. Its exit handler ends only after theirs have.
SLOW_TO_EXIT = """
import atexit, contextlib, os, socket, sys, time
rank, host, port = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
if rank == 1:
    server = socket.create_server(("", port))
    peers = [server.accept()[0] for _ in range(2)]
    for peer in peers:
        peer.sendall(b"x")
    def flush_metrics():
        for peer in peers:
            peer.shutdown(socket.SHUT_WR)
        for peer in peers:
            peer.recv(1)
        time.sleep(1)
        os._exit(7)
    if sys.argv[4] == "hard":
        flush_metrics()
    atexit.register(flush_metrics)
    raise ValueError("bad batch")
link = None
while not link:
    with contextlib.suppress(OSError):
        link = socket.create_connection((host, port))
    time.sleep(0.1)
while link.recv(1):
    pass
raise RuntimeError(f"Connection closed by peer [{host}]:{port + rank}")
"""

TORCH = """
import atexit, os, sys, time
import torch, torch.distributed as dist
dist.init_process_group("gloo")
try:
    for step in range(100):
        if step == 5 and dist.get_rank() == 1:
            if sys.argv[1] == "hard":
                os._exit(7)
            atexit.register(time.sleep, 3)
            raise ValueError("bad batch")
        dist.all_reduce(torch.ones(1))
finally:
    dist.destroy_process_group()
"""


@pytest.mark.parametrize("how", ["raising", "hard"])
def test_the_rank_that_failed_first_is_named_though_it_exits_last(muster, how):
    command = python(SLOW_TO_EXIT, "{{index}}", "{{w-1.host}}", "{{w-1.port.peer}}", how)
    run = muster.up(roles={"w": role(command, replicas=3, ports={"peer": 7000})}, until="w")
    run.exits(7, "w-1 exited with status 7")
    outcome = muster.status()["outcome"]
    assert (outcome["source"], outcome["code"]) == ("w-1", "exited")
    assert ("ValueError: bad batch" in outcome["reason"]) == (how == "raising")
    assert [(sorted(other["sources"]), other["code"]) for other in outcome["others"]] == [(["w-0", "w-2"], "peer_lost")]


@pytest.mark.own_cluster
@pytest.mark.disruptive
@pytest.mark.parametrize(("how", "status"), [("raising", 1), pytest.param("hard", 7, marks=pytest.mark.long)])
def test_a_pytorch_rank_is_told_from_the_peers_that_lose_it(muster, how, status):
    (muster.folder / "demo.py").write_text(TORCH)
    run = muster("run", "demo.py", "--workers=2", f"--image={IMAGE}", f"--python={PYTHON}", "--", how)
    run.exits(status, f"worker-0 exited with status {status}")
    assert listed(muster)["demo"]["reason"].startswith(f"worker-0 exited with status {status}")
    assert muster.status()["outcome"]["source"] == "worker-0"


def test_each_distinct_failure_is_shown_once(local):
    # Each waits until all have printed their errors, and only rank 0 then exits.
    script = """
import atexit, os, pathlib, sys, time
def linger():
    pathlib.Path(os.environ["TEST_FOLDER"], "raised-" + sys.argv[1]).touch()
    while sys.argv[1] != "0" or not pathlib.Path(os.environ["TEST_FOLDER"], "go").exists():
        time.sleep(0.05)
atexit.register(linger)
raise [ValueError("bad batch"), KeyError("label"), KeyError("label"), OSError("disk full")][int(sys.argv[1])]
"""
    run = local.up(roles={"w": role(python(script, "{{index}}"), replicas=4)})
    run.prints(r"Error: ", 4)
    (local.folder / "go").touch()
    summary = run.exits(1, "w-0 exited with status 1: ValueError: bad batch", "OSError: disk full").err
    assert "w-1" in summary and "w-2" in summary
    others = local.status()["outcome"]["others"]
    assert [(other["sources"], other["last_lines"][-1]) for other in others] == [
        (["w-1", "w-2"], "KeyError: 'label'"),
        (["w-3"], "OSError: disk full"),
    ]


def test_a_worker_that_fails_after_the_master_has_succeeded_is_part_of_the_outcome(local):
    wait = 'while [ ! -e "$TEST_FOLDER/go" ]; do sleep 0.05; done; exit 4'
    run = submit(local, on_each_rank(sh(f'[ "$RANK" = 0 ] || {{ {wait}; }}'), 1), "-f")
    run.says("master-0 is done")
    (local.folder / "go").touch()
    run.exits(0)
    outcome = local.status()["outcome"]
    assert outcome["code"] == "finished_with_failures" and "worker-0 exited with status 4" in outcome["reason"]


def test_a_kill_by_a_liveness_probe_says_so(kube):
    probe = {"exec": {"command": ["false"]}, "initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": 1}
    manifest = job("PyTorchJob", {"Master": replicas(["sleep", "300"], livenessProbe=probe)})
    submit(kube, manifest, "-f", "--via=session").exits(143, "master-0 was killed because its liveness probe failed")
    assert kube.status(env=kube.elsewhere())["outcome"]["code"] == "killed_by_probe"


def test_events_and_get_give_a_code_for_each_cause(muster):
    roles = {"first": role(["no-such-program"]), "second": role(after=["first"])}
    run = muster.up("-o", "json", roles=roles).exits(127)
    codes = {(event["name"], event["state"]): event["code"] for event in run.events("member")}
    assert codes["second-0", "waiting"] == "waiting_for_unit"
    assert codes["first-0", "failed"] == run.events("end")[0]["code"] == "program_not_found"
    assert muster.status()["outcome"]["code"] == "program_not_found"
    assert json.loads(muster("list", "--ended", "-o", "json").exits(0).out)[0]["code"] == "program_not_found"


def test_a_rank_that_fails_after_the_chief_has_succeeded_fails_a_run(local):
    wait = 'while [ ! -e "$TEST_FOLDER/go" ]; do sleep 0.05; done; exit 4'
    (local.folder / "job.sh").write_text(f'[ "$RANK" = 0 ] || {{ {wait}; }}')
    run = local("run", "--name=demo", "--workers=2", "--", "sh", "job.sh").ready()
    while not any(member["state"] == "done" for member in local.status()["members"]):
        assert run.process.poll() is None, run
    (local.folder / "go").touch()
    run.exits(4, "worker-0 exited with status 4")
