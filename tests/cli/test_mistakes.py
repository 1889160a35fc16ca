"""A mistake at the command line leads to the right command."""

import json
import re

import pytest
import yaml

from support.cluster import IMAGE
from support.jobs import on_each_rank, submit
from support.muster import BINARY, python, role

GREEDY = "x = b'x' * 300_000_000"


@pytest.mark.parametrize("word", ["ls", "ps"])
def test_other_tools_words_for_list_work(local, word):
    local.up(roles={"w": role(["true"])}, until="w").exits(0)
    assert [each["name"] for each in json.loads(local(word, "--ended", "-o", "json").exits(0).out)] == ["demo"]


def test_status_is_get_and_stop_names_delete(local):
    local.up(roles={"w": role(["false"])}).exits(1)
    assert "Exit status 1: w-0 exited" in local("status", "demo").exits(0).out
    local("stop", "demo").exits(2, "`muster delete NAME`")


def test_help_of_a_command_is_grouped_with_the_everyday_flags_first(local):
    text = local.spawn([BINARY, "help", "run"]).exits(0).out
    assert text == local.spawn([BINARY, "run", "--help"]).exits(0).out
    assert len(re.findall(r"^\w[^\n]*:$", text, re.M)) >= 6
    flags = re.findall(r"^ +(?:-\w, ?)?(--[\w-]+)", text, re.M)
    assert {"--workers", "--gpus", "--image"} <= set(flags[:8])


def test_a_flag_that_is_nearly_right_is_named(local):
    assert "--cpu" not in local("run", "train.py", "--gpu", "1").exits(2, 'did you mean "--gpus"').err


def test_a_scripts_own_flag_belongs_after_two_dashes(local):
    assert "--workers" not in local("run", "train.py", "--epochs", "3").exits(2, "after --", "-- --epochs").err


def test_up_and_submit_name_each_other(local):
    (local.folder / "job.yaml").write_text(yaml.safe_dump(on_each_rank(["true"])))
    (local.folder / "session.yaml").write_text(yaml.safe_dump({"name": "demo", "roles": {"w": role(["true"])}}))
    local("up", "job.yaml").exits(2, "`muster submit job.yaml -f --local`")
    local("submit", "session.yaml").exits(2, "`muster up session.yaml --local`")
    local("run", "job.yaml").exits(2, "`muster submit job.yaml -f --local`", "`muster up job.yaml --local`")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("up train.py", "muster run train.py --local"),
        ("submit train.py", "muster run train.py"),
        ("run python train.py", "without `python`"),
        ("logs demo/worker-1", "--only"),
    ],
)
def test_other_mix_ups(local, words, advice):
    (local.folder / "train.py").write_text("print('training')\n")
    local(*words.split()).exits(2, advice)


def test_list_says_that_a_namespace_does_not_exist(kube):
    run = kube.spawn([BINARY, "list", "-n", "no-such-namespace"])
    run.wait()
    assert "the namespace no-such-namespace does not exist" in run.err


@pytest.mark.parametrize(
    "words", [("cp", "demo:model", "model"), ("exec", "demo", "--", "true"), ("forward", "demo", "80")]
)
def test_a_job_that_has_ended_is_not_called_unknown(muster, words):
    submit(muster, on_each_rank(["true"], 0), "-f", "--via=session").exits(0)
    run = muster(*words)
    assert run.wait() != 0 and '"demo" has ended (Succeeded)' in run.err, run


@pytest.mark.own_cluster
def test_out_of_memory_names_the_setting_as_the_user_gave_it(kube):
    (kube.folder / "greedy.py").write_text(GREEDY)
    kube("run", "greedy.py", f"--image={IMAGE}", "--memory=32Mi").exits(137, "raise --memory")
    manifest = on_each_rank(python(GREEDY), 0, resources={"limits": {"memory": "32Mi"}})
    submit(kube, manifest, "-f", "--via=session").exits(137, "resources.limits.memory")
