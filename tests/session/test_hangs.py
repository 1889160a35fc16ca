"""Silence, stacks, stalls, and what replicas use."""

import json
import re

import pytest

from support.cluster import IMAGE
from support.muster import python, role, sh

# Rank 2 holds the interpreter's lock inside C, where no handler that is written in Python could run. The others
# call no function that is written in Python, so that their innermost frame is always the same.
RANKS = """import ctypes, os, sys, time
def in_step():
    while not os.access("go", os.F_OK): time.sleep(0.02)
def astray():
    lock = ctypes.create_string_buffer(64)
    ctypes.PyDLL(None).pthread_mutex_lock(lock)
    ctypes.PyDLL(None).pthread_mutex_lock(lock)
print("up", getattr(sys, "own_hook", "without"), os.path.dirname(sys.modules["sitecustomize"].__file__)[-3:])
astray() if os.environ["MUSTER_INDEX"] == "2" else in_step()
print("went on")
time.sleep(300)
"""


def ranks(muster):
    (muster.folder / "own").mkdir()
    (muster.folder / "own/sitecustomize.py").write_text("import sys\nsys.own_hook = 'with'\n")
    (muster.folder / "ranks.py").write_text(RANKS)
    return role(["python3", "ranks.py"], replicas=3, files=["ranks.py", "own"], env={"PYTHONPATH": "{{workspace}}/own"})


def test_stacks_put_the_odd_rank_first_and_leave_the_programs_and_their_own_hook_alone(muster):
    run = muster.up(roles={"w": ranks(muster), "other": role(sh("echo up; exec sleep 300"))})
    run.prints(r"\] up", 4)
    assert run.lines("w-0") == ["up with own"]
    for env in [{}, muster.elsewhere()] if muster.namespace else [{}]:
        odd, alike, other = muster("stacks", "demo", env=env).exits(0).out.split("\n\n")
        assert re.match(r"1 process: w-2\n  File .*ranks.py., line [5-7] in astray", odd)
        assert re.match(r"2 processes: w-0, w-1\n  File .*ranks.py., line 3 in in_step", alike)
        assert re.match(r"1 process: other-0\n  sleep 300\n  sleeping", other)
    muster("exec", "demo/w-0", "--", "touch", "go").exits(0)
    run.prints(r"^\[w-0\] went on")
    assert "in <module>" in json.loads(muster("stacks", "demo", "-o", "json").exits(0).out)[0]["frames"][-1]
    run.stop()
    muster("stacks", "demo").exits(1, "has ended")


def test_a_forked_child_and_a_task_have_stacks_of_their_own(muster):
    fork = "import os, time\ndef child(): print('up'); time.sleep(300)\nos.wait() if os.fork() else child()"
    run = muster.up(
        roles={"w": role()}, tasks={"in": {"each": "w", "command": python(fork)}, "beside": {"command": python(fork)}}
    )
    run.prints("up$", 2)
    groups = json.loads(muster("stacks", "demo", "-o", "json").exits(0).out)
    assert [
        (group["frames"][0].split()[-1], sorted(name.split()[0] for name in group["processes"])) for group in groups
    ] == [("child", ["beside", "in-0"]), ("<module>", ["beside", "in-0"])]
    run.stop()


def test_stacks_that_are_too_long_keep_the_main_thread_and_mark_the_cut(local):
    program = """import threading, time
deep = threading.Barrier(61)
def NAME(depth): NAME(depth - 1) if depth else (deep.wait(), time.sleep(300))
for _ in range(60): threading.Thread(target=NAME, args=[80], daemon=True).start()
def lead(): print("up"); time.sleep(300)
deep.wait()
lead()""".replace("NAME", "descend" * 10)
    run = local.up(roles={"w": role(python(program))})
    run.prints("up$")
    (group,) = json.loads(local("stacks", "demo", "-o", "json").exits(0).out)
    assert group["frames"][0].endswith("in lead")
    (marker,), *whole = group["other_threads"]
    assert "more threads are left out" in marker
    assert 10 < len(whole) < 60 and all(len(frames) > 80 for frames in whole)
    run.stop()


def test_a_stall_prints_the_stacks_and_restarts_and_then_fails(muster):
    hang = python("import time\nprint('up')\ntime.sleep(300)")
    worker = role(hang, replicas=2, restart={"in_place": True, "group": True, "limit": 1})
    run = muster.up("--stall=2s", roles={"w": worker}).exits(124, "error: no program has written anything for 2s")
    assert run.out.count("up") == 4 and run.err.count("2 processes: w-0, w-1\n") == 2
    assert muster.status()["code"] == "stalled"


@pytest.mark.own_cluster
def test_lines_that_cannot_arrive_are_no_stall(kube, gateway):
    run = kube.up(
        "--stall=1s", roles={"w": role(sh("until [ -e /tmp/go ]; do echo on; sleep 0.1; done"))}, until="w"
    ).ready()
    gateway.intercept = lambda request: request.is_exec and request.refuse(503)
    gateway.cut()
    run.says("cannot reach the agent")
    gateway.intercept = lambda request: None
    kube.namespace.kubectl("exec", "demo-w-0", "--", "touch", "/tmp/go")
    run.exits(0)


def test_get_and_list_show_each_programs_silence(muster):
    roles = {
        "quiet": role(sh("echo up; exec sleep 300")),
        "loud": role(sh("n=0; while echo $((n += 1)); do sleep 0.1; done")),
        "idle": role(),
    }
    run = muster.up(roles=roles).ready()
    run.prints(r"^\[loud-0\] ", len(run.lines("loud-0")) + 35)
    for env in [{}, muster.elsewhere()] if muster.namespace else [{}]:
        silent = {member["name"]: member.get("silent") for member in muster.status(env=env)["members"]}
        assert silent["idle-0"] is None and silent["quiet-0"] >= 3 and silent["loud-0"] < silent["quiet-0"]
        assert "SILENT" in muster("get", "demo", env=env).exits(0).out
        assert re.search(r"loud-0=\S+,quiet-0=\d+s", muster("list", "-o", "wide", env=env).exits(0).out)
    run.stop()


def test_top_shows_what_each_replica_uses_and_the_end_gives_the_peaks(muster):
    (muster.folder / "bin").mkdir()
    (muster.folder / "bin/nvidia-smi").write_text("#!/bin/sh\necho '0, 87, 2048, 81920'\n")
    (muster.folder / "bin/nvidia-smi").chmod(0o755)
    path = f"{muster.folder}/bin:/usr/bin:/bin"
    volumes = {"bin": {"path": f"{muster.folder}/bin", "host_path": f"{muster.folder}/bin"}}
    busy = role(
        python("held = b'x' * (100 << 20)\nprint('up')\nwhile True: pass"),
        env={"PATH": path},
        volumes=volumes,
        resources={"memory": "300Mi"},
    )
    run = muster.up(roles={"busy": busy, "calm": role(sh("echo up; exec sleep 300"))}, env={"PATH": path})
    run.prints("up$", 2)
    for env in [{}, muster.elsewhere()] if muster.namespace else [{}]:
        busy, calm = json.loads(muster("top", "demo", "-o", "json", env=env).exits(0).out)
        assert 100 << 20 < busy["memory"] < 150 << 20 and calm["memory"] < 30 << 20
        assert busy["millicores"] > calm["millicores"]
        assert busy.get("memory_limit") == (300 << 20 if muster.namespace else None)
    assert "0: 87% 2.0Gi/80.0Gi" in muster("top", "demo").exits(0).out
    assert 100 <= int(re.search(r"peak memory: busy-0 (\d+)Mi, calm-0 \d+Mi", run.stop().err)[1]) < 150
    assert muster.status()["members"][0]["peak_memory"] > 100 << 20
    muster("top", "absent").exits(1, "no job or session named")


def test_memory_that_is_running_out_is_warned_of(kube):
    grow = python("import time\nheld = b'x' * (86 << 20)\ntime.sleep(300)")
    run = kube.up(roles={"w": role(grow, resources={"memory": "96Mi"})})
    run.says(r"w-0 is about to run out of memory: it uses \d+Mi of its limit of 96Mi")
    run.stop()


def test_an_images_own_entrypoint_shows_what_proc_tells(kube):
    run = kube.up(roles={"w": {"image": IMAGE, "args": sh("echo up; exec sleep 300")}}).ready()
    run.prints("up$")
    assert "1 process: w-0\n  sleep 300\n  sleeping" in kube("stacks", "demo").exits(0).out
    run.stop()


def test_a_stall_that_is_too_short_is_refused(local):
    local.up("--stall=0", roles={"w": role(["true"])}).exits(2, "--stall must be at least 1s")
