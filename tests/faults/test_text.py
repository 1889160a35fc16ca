"""Users' text stays text, and their secrets stay theirs."""

import json
import stat

import pytest

from support.cluster import SERVER
from support.jobs import on_each_rank, submit
from support.muster import python, role, sh

ODD = [
    "$(HOME)",
    "$$(HOME)",
    "$HOME",
    "`touch x`",
    "; touch x",
    "a'b\"c",
    "\\n",
    "*",
    "-n",
    "a b\nc",
    "%s{0}",
    "a&b=c#d?",
    "€",
    "",
]
SHOW = python("import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['ODD']]))", *ODD)
DRIVES_A_TERMINAL = "\x1b]0;title\x07\x1b[2J\x9b31m\r"


def is_harmless(text):
    return not {"\x1b", "\x07", "\x9b", "\r"} & set(text)


def test_commands_and_variables_in_roles_tasks_and_ranks(muster):
    env = {"ODD": " ".join(ODD)}
    shown = {"command": SHOW, "env": env}
    tasks = {"here": shown, "each": {"each": "idle", **shown}, "rank": {"mpi": "idle", **shown}}
    tasks["last"] = {"command": ["true"], "after": ["w", *tasks]}
    roles = {"w": role(**shown, init={"first": shown}, ready={"log": "HOME"}), "idle": role()}
    run = muster.up(roles=roles, tasks=tasks, until="last").exits(0)
    for source in ("w-0", "w-0/first", "here", "each-0", "rank"):
        assert list(map(json.loads, run.lines(source))) == [[ODD, env["ODD"]]], source


def test_file_names(muster):
    names = [word for word in ODD if word]
    for name in names:
        (muster.folder / name).write_text(name)
    (muster.folder / "results").mkdir()
    muster.up(roles={"w": role(["true"], files=names, collect=names)}, until="w").exits(0)
    assert {file.name: file.read_text() for file in (muster.folder / "results/w-0").iterdir()} == {
        name: name for name in names
    }


@pytest.mark.parametrize(
    "text", ["a,muster/session", "../secrets", "a?watch=true", "a\r\nX-More: 1", DRIVES_A_TERMINAL]
)
def test_names_never_reach_a_selector_a_path_or_a_header(kube, gateway, text):
    for arguments in (["get", text], ["delete", text], ["logs", text], ["up", "-", "--name", text]):
        run = kube(*arguments)
        assert run.wait() == 2 and is_harmless(run.err), run
    assert gateway.requests == []
    kube("list", "-n", text).wait()
    assert all(text not in request.target and "x-more" not in request.headers for request in gateway.requests)
    kube.use_kubeconfig(gateway.cluster(), {"token": text, "as": text})
    kube("list").wait()
    assert all("x-more" not in request.headers for request in gateway.requests)


def test_reasons_cannot_drive_the_terminal(muster):
    run = submit(muster, on_each_rank(sh('echo "$1"; exit 3', DRIVES_A_TERMINAL), workers=0), "-f").exits(3, "title")
    missing = muster.up("--name=other", roles={"w": role([DRIVES_A_TERMINAL])}).exits(127, "title")
    assert is_harmless(run.err + missing.err)
    for view in (
        ["get", "demo", "-o", "wide"],
        ["get", "other"],
        ["get", "other", "-o", "yaml"],
        ["get", "other", "-o", "json"],
    ):
        shown = muster(*view).exits(0).out
        assert "title" in shown and is_harmless(shown), view
    assert is_harmless(muster("list", "--ended", "-o", "wide").exits(0).out)


@pytest.mark.own_cluster
def test_secrets_stay_out_of_logs_records_and_annotations_and_files_are_private(kube):
    rights = [{"apiGroups": ["", "batch"], "resources": ["*"], "verbs": ["*"]}]
    token = kube.namespace.account(rights)
    kube.use_kubeconfig(SERVER, {"token": token})
    env = [{"name": "DB_PASSWORD", "value": "hunter2"}, {"name": "SOURCE", "value": "https://me:hunter2@example.test"}]
    job = on_each_rank(sh("exit 1", "--api-key", "hunter2"), workers=0, env=env)
    job["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(job)}
    run = submit(kube, job, "-f", "-v", umask=0).exits(1)
    kept = kube.namespace.kubectl("get", "jobs,configmaps", "-l", "muster/record", "-o", "json")
    assert "DB_PASSWORD" in kept
    saved = [path for path in kube.state.rglob("*") if path.is_file()]
    for text in (run.out, run.err, kept, *(path.read_text() for path in saved)):
        assert "hunter2" not in text and token not in text
    assert saved and all(
        stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in [kube.state, *kube.state.rglob("*")]
    )
