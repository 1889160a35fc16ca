"""No result is lost without a word, and deliveries stay what they were."""

import os
import signal

import pytest

from support.control import call
from support.muster import role, sh


def results(muster, replica="w-0"):
    top = muster.folder / "results" / replica
    return {str(path.relative_to(top)): path.read_text() for path in top.rglob("*") if path.is_file()}


def test_results_with_the_same_name_keep_the_folders_that_tell_them_apart(muster):
    write = sh("mkdir train eval out; for d in train eval; do echo $d >$d/metrics.json; done; echo m >out/model")
    worker = role(write, workdir="{{workspace}}", collect=["train/metrics.json", "eval/metrics.json", "out/model"])
    muster.up(roles={"w": worker}, until="w").exits(0)
    assert results(muster) == {"train/metrics.json": "train\n", "eval/metrics.json": "eval\n", "model": "m\n"}


def test_files_with_the_same_name_do_too(muster):
    for part in ("train", "eval"):
        (muster.folder / part).mkdir()
        (muster.folder / part / "config").write_text(part + "\n")
    worker = role(["cat", "train/config", "eval/config"], files=["train/config", "eval/config"])
    assert muster.up(roles={"w": worker}, until="w").exits(0).lines("w-0") == ["train", "eval"]


def test_collect_takes_patterns(muster):
    write = sh("mkdir -p run/1 run/2; for f in a.pt 'b c.pt' d.txt run/1/log run/2/log; do echo $f >\"$f\"; done")
    worker = role(write, workdir="{{workspace}}", collect=["*.pt", "run/*/log", "*.onnx"])
    muster.up(roles={"w": worker}, until="w").exits(0, "nothing matches")
    assert sorted(results(muster)) == ["1/log", "2/log", "a.pt", "b c.pt"]


def test_links_within_the_workspace_are_followed_and_the_others_are_named(muster):
    write = """mkdir -p step-10 out; echo weights >step-10/model; ln -s step-10 latest
               ln -s ../step-10/model out/best; ln -s gone out/broken; ln -s /etc outside"""
    worker = role(sh(write), workdir="{{workspace}}", collect=["latest", "out", "outside"])
    run = muster.up(roles={"w": worker}, until="w").exits(0, "outside, a link that leads outside")
    assert "out/broken" in run.err
    assert results(muster) == {"latest/model": "weights\n", "out/best": "weights\n"}


def test_a_delivered_link_that_will_lead_nowhere_is_named(local):
    (local.folder / "data").mkdir()
    for name in ("outside", "data/inside"):
        (local.folder / name).touch()
    (local.folder / "data/loose").symlink_to("../outside")
    (local.folder / "data/sound").symlink_to("inside")
    run = local.up(roles={"w": role(["cat", "data/sound"], files=["data"])}, until="w").exits(0, "data/loose is a link")
    assert "data/sound" not in run.err


def test_a_replica_that_waits_to_restart_has_given_its_results(muster):
    restart = {"policy": "on-failure", "backoff": "1h"}
    worker = role(sh("echo step 9 >state; exit 1"), workdir="{{workspace}}", collect=["state"], restart=restart)
    run = muster.up(roles={"w": worker})
    run.says("again in")
    run.stop()
    assert results(muster) == {"state": "step 9\n"}


def test_a_replica_that_scaling_removes_gives_its_results(muster):
    write = sh("echo $MUSTER_INDEX >part; echo written; exec sleep 300")
    worker = role(write, replicas=2, workdir="{{workspace}}", collect=["part"], ready={"log": "written"})
    run = muster.up(roles={"w": worker}).ready()
    muster("scale", "demo/w", "1").exits(0)
    run.stop()
    assert (results(muster, "w-0"), results(muster, "w-1")) == ({"part": "0\n"}, {"part": "1\n"})


def collecting_slowly(muster):
    """Starts a session whose collection has begun, and that goes on once the file `go` exists."""
    (muster.folder / "bin").mkdir()
    (muster.folder / "bin/tar").write_text(
        '#!/bin/sh\ncase $1 in *c*) until [ -e "$WORK/go" ]; do sleep 0.1; done;; esac\nexec /usr/bin/tar "$@"\n'
    )
    (muster.folder / "bin/tar").chmod(0o755)
    env = {"PATH": "{{workspace}}/bin:/usr/bin:/bin", "WORK": "{{workspace}}"}
    worker = role(sh("echo weights >model; echo written; exec sleep 300"), env=env, files=["bin"], collect=["model"])
    run = muster.up(roles={"w": {**worker, "ready": {"log": "written"}}}).ready()
    run.process.send_signal(signal.SIGINT)
    run.says("collecting")
    return run


def test_a_second_interrupt_lets_the_collection_finish(local):
    run = collecting_slowly(local)
    run.process.send_signal(signal.SIGINT)
    run.says("still being collected")
    (next(local.state.glob("work/**/model")).parent / "go").touch()
    run.exits(130)
    assert results(local) == {"model": "weights\n"}


def test_results_that_a_third_interrupt_gives_up_are_an_error(local):
    run = collecting_slowly(local)
    run.process.send_signal(signal.SIGINT)
    run.says("still being collected")
    run.process.send_signal(signal.SIGINT)
    run.exits(125, "the results of w-0 could not be collected")


def test_results_that_a_deleted_anchor_takes_along_are_named(kube):
    worker = role(sh("echo weights >model; echo written; exec sleep 300"), collect=["model"], ready={"log": "written"})
    run = kube.up(roles={"w": {**worker, "workdir": "{{workspace}}"}}).ready()
    kube.namespace.kubectl("delete", "job/demo", "--cascade=orphan", "--wait=false")
    run.exits(125, "the results of w-0 could not be collected")


def test_a_restart_gets_a_file_as_it_was_at_the_start(muster):
    (muster.folder / "train.sh").write_text("echo first version; until [ -e stop ]; do sleep 0.1; done; exit 1\n")
    restart = {"policy": "on-failure", "backoff": "10ms"}
    run = muster.up(roles={"w": role(["sh", "train.sh"], files=["train.sh"], restart=restart)}).ready()
    with open(muster.folder / "train.sh", "r+") as file:
        file.write("echo other")
    muster("exec", "demo", "--", "touch", "stop").wait()
    run.prints("first version", 2)
    run.stop()


@pytest.mark.parametrize("same_place", [True, False])
def test_deliveries_keep_no_descriptors_and_reach_a_later_replica(local, same_place):
    run = local.up(roles={"w": role(workdir="{{workspace}}")}).ready()
    socket = local.status()["socket"]

    def deliver(number):
        (local.folder / "note").write_text(f"version {number}\n")
        to = "note" if same_place else f"note-{number}"
        assert call(socket, "POST", "/v1/files", {"role": "w", "from": str(local.folder / "note"), "to": to})[0] == 200
        return len(os.listdir(f"/proc/{run.process.pid}/fd"))

    descriptors = [deliver(number) for number in range(30)]
    assert descriptors[-1] < descriptors[0] + 10
    local("scale", "demo/w", "2").exits(0)
    last = local("exec", "demo/w-1", "--", "cat", "note" if same_place else "note-29").exits(0)
    assert last.out == "version 29\n"
    run.stop()
