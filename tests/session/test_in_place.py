"""Restarts that keep the replica."""

import pytest

from support.cluster import IMAGE
from support.jobs import job, on_each_rank, replicas, submit
from support.muster import WEB_SERVER, python, role, sh

IN_PLACE = {"in_place": True, "group": "all", "limit": 9}
# It counts its starts in its workspace, and says where it is.
COUNT = 'cd "$MUSTER_WORKSPACE"; echo >>starts; echo "run $MUSTER_RESTARTS start $(wc -l <starts)"; '


def uids(kube):
    return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in kube.namespace.get("pods")["items"]}


def test_a_group_restarts_in_its_workspaces_and_no_process_of_the_earlier_run_is_left(muster):
    (muster.folder / "given").write_text("as delivered\n")
    script = (
        COUNT
        + """echo "file $(cat given) after {{restarts}}"; echo changed >given
    [ ! -e stray ] || ! kill -0 "$(cat stray)" 2>/dev/null || echo "a stray is left"
    setsid sh -c 'trap "" TERM; echo $$ >stray; exec sleep 300' &
    until [ -s stray ]; do sleep 0.01; done; echo waiting
    [ $MUSTER_RESTARTS = 1 ] && exit; until [ -e crash ]; do sleep 0.02; done; exit 3"""
    )
    worker = role(sh(script), replicas=2, restart=IN_PLACE, files=["given"], stop={"grace": "1s"})
    run = muster.up(roles={"w": worker}, until="w")
    run.prints("waiting", 2)
    muster("exec", "demo/w-1", "--", *sh('touch "$MUSTER_WORKSPACE/crash"')).wait()
    run.exits(0, "w-1 is restarting: exited with status 3")
    for name in ("w-0", "w-1"):
        first = ["run 0 start 1", "file as delivered after 0", "waiting"]
        assert [line for line in run.lines(name) if line != "Terminated"] == [
            *first,
            "run 1 start 2",
            "file changed after 1",
            "waiting",
        ]
    assert "empty workspace" not in run.err


def test_one_that_keeps_failing_is_made_anew(muster):
    run = muster.up(roles={"w": role(sh(COUNT + "[ $MUSTER_RESTARTS = 4 ]"), restart=IN_PLACE)}, until="w")
    run.exits(0, "w-0 has failed 4 times in a row")
    assert run.lines("w-0") == [f"run {n} start {n % 4 + 1}" for n in range(5)]


def test_without_it_the_loss_of_the_workspace_is_told(local):
    (local.folder / "train.py").write_text("""import os, pathlib
print("resumes" if pathlib.Path("checkpoint").exists() else "begins")
pathlib.Path("checkpoint").touch()
raise SystemExit(os.environ["MUSTER_RESTARTS"] == "0")""")
    anew = local("run", "train.py", "--restarts=1").exits(0, "is thrown away", "--in-place")
    assert anew.out.count("begins") == 2
    kept = local("run", "train.py", "--restarts=1", "--in-place").exits(0)
    assert "resumes" in kept.out and "thrown away" not in kept.err
    local("run", "train.py", "--in-place").exits(1, "--in-place changes nothing", "add --restarts")


def test_a_probe_is_asked_again_and_tasks_come_back_with_their_replica(muster):
    server = {**WEB_SERVER, "restart": {"in_place": True}}
    server["command"] = sh('echo $$ >"$MUSTER_WORKSPACE/pid"; sleep 0.3; exec "$@"', *WEB_SERVER["command"])
    fetch = """import os, urllib.request
print(os.environ["MUSTER_RESTARTS"], urllib.request.urlopen("http://localhost:{{w.port.http}}").status)"""
    task = {"each": "w", "command": sh('"$@" && exec sleep 300', *python(fetch)), "restart": {"in_place": True}}
    run = muster.up(roles={"w": server}, tasks={"ask": task})
    run.prints(r"^\[ask-0\] 0 200$")
    muster("exec", "demo", "--", *sh('kill -9 $(cat "$MUSTER_WORKSPACE/pid")')).wait()
    run.prints(r"^\[ask-0\] 1 200$")
    assert len(run.stop().lines("ask-0")) == 2


def test_the_others_keep_their_pods_and_learn_the_new_address_when_the_master_is_replaced(kube):
    script = COUNT + 'echo "master at $(getent hosts $MASTER_ADDR | cut -d" " -f1)"; exec sleep 300'
    run = submit(kube, on_each_rank(sh(script), restart="OnFailure"), "-f", "--in-place")
    run.prints("master at", 3)
    before = uids(kube)
    kube.namespace.kubectl("delete", "pod", "demo-master-0", "--wait=false")
    run.prints("master at", 6)
    after = uids(kube)
    assert [name for name in before if before[name] != after[name]] == ["demo-master-0"]
    address = kube.namespace.get("pod/demo-master-0")["status"]["podIP"]
    assert run.lines("worker-1")[2:] == ["run 1 start 2", f"master at {address}"]
    run.stop()


def test_an_images_own_entrypoint_gets_a_new_pod_and_that_is_said(kube):
    entry = {"image": IMAGE, "args": sh(COUNT + "sleep 2; [ $MUSTER_RESTARTS = 1 ]"), "restart": IN_PLACE}
    run = kube.up(roles={"w": entry}, until="w").exits(0, "w-0 cannot restart in place")
    assert run.lines("w-0") == ["run 0 start 1", "run 1 start 1"]


def test_an_mpi_job_restarts_on_the_workers_that_it_had(kube):
    rank = COUNT + "exit 0"
    launch = sh('mpirun --allow-run-as-root -np 2 sh -c "$1"; [ $MUSTER_RESTARTS = 1 ]', rank)
    roles = {"Launcher": replicas(launch, restart="OnFailure"), "Worker": replicas(None, 2)}
    run = submit(kube, job("MPIJob", roles), "-f", "--in-place").exits(0)
    assert (run.out.count("start 1"), run.out.count("start 2")) == (2, 2)


@pytest.mark.parametrize("policy, status", [("on-failure", 0), ("never", 125)])
def test_all_of_a_group_can_save_a_checkpoint_when_one_is_evicted(kube, policy, status):
    # Each waits in its handler until the other is in its own, as a collective would.
    script = """[ $MUSTER_RESTARTS = 1 ] && exit
    meet() { touch /shared/$MUSTER_INDEX; until [ -e /shared/0 -a -e /shared/1 ]; do sleep 0.02; done; }
    trap 'meet; echo saved | tee saved; exit' TERM
    echo up; while :; do sleep 0.05; done"""
    (kube.folder / "shared").mkdir()
    volumes = {"shared": {"path": "/shared", "host_path": str(kube.folder / "shared")}}
    restart = {"policy": policy, "group": True, "backoff": "0s"}
    worker = role(
        sh(script),
        replicas=2,
        volumes=volumes,
        restart=restart,
        stop={"grace": "60s"},
        collect=[{"from": "saved", "to": "out"}],
    )
    run = kube.up(roles={"w": worker}, until="w")
    run.prints("up$", 2)
    eviction = '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "demo-w-0"}}'
    kube.namespace.kubectl(
        "create", "--raw", f"/api/v1/namespaces/{kube.namespace.name}/pods/demo-w-0/eviction", "-f", "-", stdin=eviction
    )
    run.exits(status, "the rest of its group gets the stop signal", "was evicted")
    assert run.lines("w-0") == run.lines("w-1") == ["up", "saved"]
    assert (kube.folder / "out/w-1/saved").read_text() == "saved\n"


def test_no_operator_can_restart_in_place(kube):
    submit(kube, on_each_rank(["true"]), "--in-place", "--via=operator").exits(2, "no operator can honour --in-place")
