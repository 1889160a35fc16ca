"""Replicas that are still at work when their chief has succeeded."""

import os

import pytest

from support.jobs import job, listed, replicas, submit
from support.muster import sh

AWAIT_WORD = sh('cat "$TEST_FOLDER/word"')


@pytest.mark.parametrize(
    "kind, chief, other, policy, time",
    [
        ("TFJob", "Chief", "Evaluator", {"cleanPodPolicy": "None"}, "10m"),
        ("PyTorchJob", "Master", "Worker", {}, "10m"),
        ("PyTorchJob", "Master", "Worker", {"cleanPodPolicy": "Running"}, "30s"),
    ],
)
def test_muster_says_who_is_waited_for_and_for_how_long(local, kind, chief, other, policy, time):
    os.mkfifo(local.folder / "word")
    run = submit(local, job(kind, {chief: replicas(["true"]), other: replicas(AWAIT_WORD)}, runPolicy=policy), "-f")
    run.says(f"waits up to {time} for {other.lower()}-0 to end, which --finish-within changes")
    (local.folder / "word").write_text("final score\n")
    assert run.exits(0).lines(f"{other.lower()}-0") == ["final score"]
    assert local.status()["code"] == "finished"


def test_a_late_failure_says_why_it_is_not_restarted(local):
    os.mkfifo(local.folder / "word")
    late = replicas(sh('cat "$TEST_FOLDER/word"; exit 3'), restart="OnFailure")
    run = submit(local, job("PyTorchJob", {"Master": replicas(["true"]), "Worker": late}), "-f")
    run.says("waits up to")
    (local.folder / "word").write_text("late\n")
    run.exits(0, "worker-0 exited with status 3", "nothing is restarted once the chief")


def test_a_replica_that_had_to_be_stopped_shows_in_the_status(local):
    roles = {"Master": replicas(["true"]), "Worker": replicas(["sleep", "300"])}
    submit(local, job("PyTorchJob", roles), "-f", "--finish-within=2s").exits(
        0, "worker-0 has not ended 2s after master"
    )
    status = listed(local)["demo"]
    assert (status["phase"], status["code"]) == ("Succeeded", "finished_with_failures")
    for view in (["list"], ["get", "demo"]):
        assert "worker-0 has not ended 2s after master" in local(*view).exits(0).out
