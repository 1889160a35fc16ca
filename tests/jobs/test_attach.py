"""`muster attach`: a session goes on under a new coordinator."""

import json
import signal

import pytest

from support.adoption import COUNT, GAP, assert_each_line_once, counter, end_counters, kill, numbers
from support.cluster import IMAGE
from support.jobs import job, replicas, submit
from support.muster import role, sh

WAIT = "until [ -e /tmp/end ]; do sleep 0.05; done"


def test_it_goes_on_with_the_lines_restarts_tasks_and_results(kube):
    crash_once = f"echo made >result; [ $MUSTER_RESTARTS = 0 ] && exit 9; {COUNT}"
    worker = role(
        sh(crash_once, "7"), restart={"in_place": True, "limit": 1}, collect=[{"from": "result", "to": "out"}]
    )
    side = role(sh(f"{WAIT}; exec sleep 300"), sidecars={"car": {"command": sh(COUNT)}})
    first = kube.up(roles={"w": worker, "side": side}, until="w").ready()
    task = json.dumps({"each": "side", "command": sh(COUNT)})
    kube("control", "demo", "PUT", "/v1/tasks/added", task).exits(0)
    first.prints(r"^\[added-0\] out 5$")
    kill(first)
    (kube.folder / "another").mkdir()
    second = kube("attach", "demo", cwd=kube.folder / "another")
    second.prints(r"^\[w-0\] out", 5)
    assert numbers(second.out, "w-0", "out")[0] > 4
    end_counters(kube, "demo-side-0")
    second.prints(r"^\[added-0\] last")
    end_counters(kube, "demo-w-0")
    second.exits(7, "demo has been adopted", "after 1 restart")
    assert (kube.folder / "out/w-0/result").read_text() == "made\n"
    assert_each_line_once(kube("logs", "demo").exits(0).out, "w-0", "added-0")
    car = numbers(kube("logs", "demo").exits(0).out, "side-0/car", "out")
    assert car == list(range(1, len(car) + 1))
    assert len(list(kube.state.glob("runs/*"))) == 1


def test_from_another_machine_it_shows_what_has_happened_meanwhile_and_keeps_the_record(kube):
    first = submit(kube, job("TFJob", {"Worker": replicas(sh(COUNT, "3"))}), "-f")
    first.prints("out 20$")
    advice = f"`muster logs demo -n {kube.namespace.name} -f`"
    kube("attach", "demo", env=kube.elsewhere()).exits(125, "which is alive", advice, "--force")
    kill(first)
    end_counters(kube, "demo-worker-0")
    second = kube("attach", "demo", env=kube.elsewhere()).exits(3, "worker-0 exited with status 3")
    (last,) = numbers(second.out, "worker-0", "last")
    assert set(numbers(first.out + second.out, "worker-0", "out")) == set(range(1, last + 1))
    assert 1 not in numbers(second.out, "worker-0", "out") and GAP not in second.out
    assert GAP in kube("logs", "demo", env=kube.elsewhere()).exits(0).out
    assert "status 3" in kube("list").exits(0).out
    kube("attach", "demo").exits(125, "no session named")


def test_of_two_at_once_one_holds_it_and_a_frozen_one_changes_nothing(kube):
    frozen = kube.up(roles={"w": counter(replicas=2)}, until="w").ready()
    frozen.process.send_signal(signal.SIGSTOP)
    rivals = [kube("attach", "demo", env={"MUSTER_STATE_DIR": str(kube.folder / name)}) for name in "ab"]
    said = [rival.says("has been adopted|taken over by|which is alive") for rival in rivals]
    assert said.count("has been adopted") == 1
    holder = rivals.pop(said.index("has been adopted"))
    rivals[0].exits(125)
    frozen.process.send_signal(signal.SIGTERM)
    frozen.process.send_signal(signal.SIGCONT)
    assert frozen.wait() in (125, 143)
    holder.prints(r"^\[w-1\] out", len(numbers(holder.out, "w-1", "out")) + 20)
    end_counters(kube, "demo-w-0", "demo-w-1")
    assert "restarting" not in holder.exits(0).err


def test_force_takes_it_from_a_living_one_and_no_task_is_harmed(kube):
    first = kube.up(roles={"w": role()}, tasks={"count": {"each": "w", "command": sh(COUNT)}}, until="count")
    first.prints("out 5$")
    second = kube("attach", "demo", "--force")
    first.exits(125, "taken over")
    second.prints("out", 5)
    end_counters(kube, "demo-w-0")
    second.exits(0)
    saved = kube("logs", "demo").exits(0).out
    assert numbers(saved, "count-0", "out") == list(range(1, numbers(saved, "count-0", "last")[0] + 1))


@pytest.mark.parametrize("restart, status", [("on-failure", 0), ("never", 125)])
def test_a_task_beside_the_dead_coordinator_follows_its_policy(kube, restart, status):
    beside = {"command": sh("echo run $MUSTER_RESTARTS; [ $MUSTER_RESTARTS = 1 ] || sleep 300"), "restart": restart}
    first = kube.up(roles={"w": role()}, tasks={"beside": beside}, until="beside").ready()
    first.prints("run 0")
    kill(first)
    kube.await_no_processes()
    second = kube("attach", "demo").exits(status, "was lost with the session's earlier coordinator")
    assert ("run 1" in second.out) == (status == 0)


@pytest.mark.long
def test_a_pod_that_has_gone_meanwhile_leaves_a_marked_gap_and_its_replacement_gets_its_files(kube):
    (kube.folder / "given").write_text("first\n")
    first = kube.up(
        roles={"w": role(sh(f"cat given; [ $MUSTER_RESTARTS = 1 ] || {WAIT}"), files=["given"], restart="on-failure")},
        until="w",
    ).ready()
    kube("control", "demo", "PUT", "/v1/tasks/saved", '{"each": "w", "command": ["true"], "optional": true}').exits(0)
    kill(first)
    kube.namespace.kubectl("delete", "pod", "demo-w-0")
    (kube.folder / "given").write_text("second\n")
    second = kube("attach", "demo").exits(0, "given has changed since it was delivered", "was deleted by someone else")
    assert GAP in second.out and second.lines("w-0")[-1] == "second"


RANK = f'echo "up $OMPI_COMM_WORLD_RANK$PMI_RANK"; {WAIT}; echo "down $OMPI_COMM_WORLD_RANK$PMI_RANK"'


@pytest.mark.own_cluster
@pytest.mark.parametrize("way", ["open-mpi", "mpich", "mpijob"])
def test_mpi_does_not_notice(kube, way):
    if way == "mpijob":
        launcher = replicas(["mpirun", "--allow-run-as-root", "-np", "2", *sh(RANK)])
        first = submit(kube, job("MPIJob", {"Launcher": launcher, "Worker": replicas(None, 2)}), "-f")
    else:
        mpi = {"role": "worker", "mpirun": "/opt/muster-mpich/bin/mpirun" if way == "mpich" else "mpirun"}
        first = kube.up(
            roles={"worker": role(replicas=2)}, tasks={"solve": {"mpi": mpi, "command": sh(RANK)}}, until="solve"
        )
    first.prints(r"up \d", 2)
    kill(first)
    second = kube("attach", "demo")
    second.says("has been adopted")
    end_counters(kube, "demo-worker-0", "demo-worker-1")
    second.exits(0)
    saved = kube("logs", "demo").exits(0).out
    assert sorted(line.split("] ")[1] for line in saved.splitlines()) == ["down 0", "down 1", "up 0", "up 1"]


@pytest.mark.parametrize("shell", ["ssh", "/muster-rsh/rsh"])
def test_a_command_of_the_remote_shell_goes_on_and_is_not_run_again(kube, shell):
    launcher = replicas([shell, "demo-worker-0", "mkdir /tmp/once || exit 1; set -- 6;", COUNT])
    first = submit(kube, job("MPIJob", {"Launcher": launcher, "Worker": replicas(None)}), "-f")
    first.prints("out 5$")
    kill(first)
    second = kube("attach", "demo")
    second.prints(r"\] out", 5)
    end_counters(kube, "demo-worker-0")
    second.exits(6)
    saved = kube("logs", "demo").exits(0).out
    assert_each_line_once(saved, "launcher-0")
    assert "was lost" not in saved


def test_an_images_own_entrypoint_is_adopted_on_the_machine_that_has_started_it(kube):
    first = kube.up(roles={"w": {"image": IMAGE, "args": sh(COUNT, "4")}}, until="w")
    first.prints("out 5$")
    kill(first)
    kube("attach", "demo", env=kube.elsewhere()).exits(125, "only on the machine that has started it")
    second = kube("attach", "demo")
    end_counters(kube, "demo-w-0")
    second.exits(4)
    saved = kube("logs", "demo").exits(0).out
    assert numbers(saved, "w-0", "out") == list(range(1, numbers(saved, "w-0", "last")[0] + 1))


def test_the_anchor_does_not_show_a_tasks_secrets(kube):
    task = {"each": "w", "command": ["sleep", "300"], "env": {"TOKEN": "swordfish"}}
    run = kube.up(roles={"w": role()}, tasks={"t": task}).ready()
    anchor = kube.namespace.get("job/demo")
    assert anchor["metadata"]["annotations"]["muster/state"] and "swordfish" not in json.dumps(anchor)
    run.stop()


def test_there_is_nothing_to_adopt_on_this_machine(local):
    local("attach", "demo").exits(2, "ends with its coordinator")
