"""What a session does in an operator's place."""

import json
import os
import re
import subprocess

import pytest
import yaml

from support.cluster import API_HOST, IMAGE
from support.jobs import job, listed, on_each_rank, replicas, submit
from support.muster import python, sh

WAIT = "exec sleep 300"


def test_a_failing_job_gives_its_status_and_stays_readable(muster):
    env = [{"name": "DB_PASSWORD", "value": "hunter2"}, {"name": "STEPS", "value": 7}]
    manifest = on_each_rank(
        sh(f'[ "$RANK" != 2 ] || {{ HF_TOKEN="a hunter2"; echo "no data for $STEPS steps"; exit 3; }}; {WAIT}'), env=env
    )
    submit(muster, manifest, "-f").exits(3, "worker-1 exited with status 3", "| no data for 7 steps")

    for env in [{}, muster.elsewhere()] if muster.namespace else [{}]:
        row = muster("list", "--status=failed", "-T", "pytorch", env=env).exits(0).out
        assert re.search(r"^demo +Failed +- +pytorchjob .* worker-1 exited with status 3$", row, re.M)
        assert "Exit status 3: worker-1 exited" in muster("get", "demo", env=env).exits(0).out
        assert muster("logs", "demo", "-f", env=env).exits(3).out == "[worker-1] no data for 7 steps\n"
    assert listed(muster, "--status=running") == listed(muster, "-T", "tfjob") == {}
    assert list(listed(muster, "--ended")) == ["demo"]
    if muster.namespace:
        (record,) = muster.namespace.get("configmaps", "-l", "muster/record=demo")["items"]
        (holder,) = muster.namespace.get("jobs", "-l", "muster/record=demo")["items"]
        assert record["metadata"]["ownerReferences"][0]["uid"] == holder["metadata"]["uid"]
        assert yaml.safe_load(muster.status()["spec"])["kind"] == "PyTorchJob"
        assert "hunter2" not in json.dumps([record, holder])
    muster("delete", "demo").exits(0)
    assert listed(muster) == {}
    muster("get", "demo").exits(1)


def test_a_record_expires_and_a_rerun_replaces_it(kube):
    submit(kube, on_each_rank(["false"], 0), "-f").exits(1)
    submit(kube, on_each_rank(["true"], 0, spec={"runPolicy": {"ttlSecondsAfterFinished": 8}}), "-f").exits(0)
    assert listed(kube)["demo"]["phase"] == "Succeeded"
    kube.namespace.await_removal("jobs,configmaps", "-l", "muster/record")
    assert listed(kube) == {}


def test_a_deleted_job_leaves_no_record(muster):
    run = submit(muster, on_each_rank(sh(WAIT), 1), "-f").ready()
    muster("delete", "demo").exits(0)
    run.exits(143)
    assert listed(muster, "--ended") == {}


def test_the_workers_may_finish_after_the_master(muster):
    roles = {"Master": replicas(["true"]), "Worker": replicas(sh("echo last words; exit 5"), restart="OnFailure")}
    run = submit(muster, job("PyTorchJob", roles), "-f").exits(0, "master had already succeeded")
    assert "last words" in run.lines("worker-0")


def test_nothing_undoes_a_success(local):
    after_the_chief = sh('cd "$TEST_FOLDER"; cat chief >/dev/null; cat later; exit 7')
    for fifo in ("chief", "later"):
        os.mkfifo(local.folder / fifo)
    roles = {
        "Chief": replicas(["tee", "chief"]),
        "PS": replicas(after_the_chief),
        "Evaluator": replicas(["cat", "never"]),
    }
    os.mkfifo(local.folder / "never")
    run = submit(local, job("TFJob", roles), "-f")
    run.says("chief-0 is done")
    (local.folder / "later").write_text("")
    run.says("ps-0 exited with status 7; chief had already succeeded")
    (local.folder / "never").write_text("")
    run.exits(0)


def test_ranks_restart_together_and_find_the_new_master(muster):
    rendezvous = """
import os, signal, socket
place = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    print("listening")
    with socket.create_server(("", place[1])) as server:
        peer = server.accept()[0]
        peer.recv(1)
        signal.pause()
while socket.socket().connect_ex(place):
    pass
print("met")
exit(4)
"""
    manifest = on_each_rank(python(rendezvous), 1, restart="OnFailure", spec={"runPolicy": {"backoffLimit": 2}})
    run = submit(muster, manifest, "-f").exits(4, "master-0 is restarting: with worker-0", "after 2 restarts")
    assert (run.lines("master-0"), run.lines("worker-0")) == (["listening"] * 3, ["met"] * 3)


def test_backoff_limit_counts_all_replicas_together(local):
    roles = {"PS": replicas(sh(WAIT)), "Worker": replicas(sh("echo try; exit 1"), 2, "OnFailure")}
    run = submit(local, job("TFJob", roles, runPolicy={"backoffLimit": 2}), "-f").exits(1)
    assert run.err.count("is restarting") == 2


@pytest.mark.parametrize("status, runs", [(1, 1), (137, 2)])
def test_exit_code_restarts_only_after_a_signal(local, status, runs):
    manifest = on_each_rank(
        sh(f"echo run; exit {status}"), 0, restart="ExitCode", spec={"runPolicy": {"backoffLimit": 1}}
    )
    assert len(submit(local, manifest, "-f").exits(status).lines("master-0")) == runs


def test_a_deadline_fails_the_job(muster):
    manifest = on_each_rank(sh(WAIT), 1, spec={"runPolicy": {"activeDeadlineSeconds": 2}})
    submit(muster, manifest, "-f").exits(124, "the deadline of 2s has passed")
    assert listed(muster)["demo"]["phase"] == "Failed"


@pytest.mark.parametrize(
    "roles, policy, decider",
    [(["Chief", "Worker"], "", "chief"), (["Worker"], "", "worker-0"), (["Worker"], "AllWorkers", "worker")],
)
def test_tensorflows_success_rules(local, roles, policy, decider):
    specs = {role: replicas(["true"], 2 if role == "Worker" else 1) for role in roles}
    manifest = job("TFJob", {**specs, "Ps": replicas(sh(WAIT))}, successPolicy=policy)
    assert submit(local, manifest, "-f", "-o", "json").exits(0).events("end")[0]["source"] == decider


def test_variables_expand_as_in_kubernetes(muster):
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "A_PATH", "value": "/out/$(POD)"},
    ]
    words = ["$(RANK)", "$(A_PATH)", "$$(RANK)", "$(UNKNOWN)", "$HOME", "{{index}}"]
    run = submit(muster, on_each_rank(["echo"], 1, args=words, env=env), "-f").exits(0)
    assert run.lines("worker-0") == ["1 /out/demo-worker-0 $(RANK) $(UNKNOWN) $HOME {{index}}"]


def test_the_images_entrypoint_sidecars_and_mounts(kube):
    shared = [{"name": "shared", "mountPath": "/shared"}]
    helper = {"image": IMAGE, "volumeMounts": shared}
    pod = {
        "volumes": [{"name": "shared", "emptyDir": {}}],
        "initContainers": [
            {**helper, "name": "fetch", "command": sh("echo fetched >/shared/data")},
            {**helper, "name": "proxy", "command": ["sleep", "300"], "restartPolicy": "Always"},
        ],
    }
    manifest = on_each_rank(None, 0, args=["cat", "/shared/data"], volumeMounts=shared, pod=pod)
    assert submit(kube, manifest, "-f").exits(0).lines("master-0") == ["fetched"]


def test_a_stand_in_takes_a_claims_place(local):
    (local.folder / "sample").mkdir()
    (local.folder / "sample/in.txt").write_text("rows\n")
    pod = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    mounts = [{"name": "data", "mountPath": "/data"}]
    manifest = on_each_rank(sh("cat /data/in.txt; echo /database"), 0, volumeMounts=mounts, pod=pod)
    submit(local, manifest, "-f").exits(2, "--stand-in data=FOLDER")
    assert submit(local, manifest, "-f", "--stand-in=data=sample").exits(0).lines("master-0") == ["rows", "/database"]


def test_via_operator_without_the_kind(kube):
    submit(kube, on_each_rank(["true"]), "--via=operator").exits(125, "does not serve PyTorchJob")


@pytest.mark.own_cluster
def test_a_submarine_spec_runs_code_from_git(muster):
    repository = muster.folder / "served/code"
    repository.mkdir(parents=True)
    (repository / "main.py").write_text("import os, sys\nprint(sys.argv[1:], os.environ['A'], os.environ['B'])\n")
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@test", "commit", "-m", "Add"],
    ):
        subprocess.run(["git", "-C", repository, *words], check=True, capture_output=True)
    subprocess.run(["git", "-C", repository, "update-server-info"], check=True)
    server = muster.spawn(["python3", "-u", "-m", "http.server", "0", "--bind", API_HOST, "-d", repository / ".git"])
    spec = {
        "meta": {
            "name": "Demo",
            "framework": "PyTorch",
            "cmd": """python3 /code/current/main.py 'two words' --text="it's" a\\ b""",
            "envVars": {"A": "shared", "B": "shared"},
        },
        "environment": {"image": IMAGE},
        "spec": {
            "master": {"resources": "cpu=100m, memory=256M"},
            "Worker": {"replicas": 1, "envVars": {"B": "own"}},
        },
        "code": {"syncMode": "git", "url": f"http://{API_HOST}:{server.prints(r'port ([0-9]+)')}/"},
    }
    run = submit(muster, spec, "-f", f"--git-image={IMAGE}")
    run.wait()
    server.process.kill()
    server.wait()
    words = """['two words', "--text=it's", 'a b']"""
    assert run.exits(0).lines("master-0") == [f"{words} shared shared"]
    assert run.lines("worker-0") == [f"{words} shared own"]


def test_list_watches(muster):
    watch = muster("list", "-w")
    watch.prints("^NAME")
    run = submit(muster, on_each_rank(sh(WAIT), 1), "-f")
    watch.prints(r"^demo +Running +2/2 +pytorchjob")
    run.stop()
    watch.prints(r"^demo +Stopped")
    muster("prune", "--older-than=1h").exits(0, "removed 0 finished jobs")
    assert muster("prune", "--older-than=0").exits(0).out == "demo\n"
    watch.prints(r"^demo +Gone")
    watch.stop()


def test_an_elastic_job_without_a_master_succeeds_with_its_first_worker(local):
    first_ends = sh('[ "$MUSTER_INDEX" = 0 ] || { until [ -e "$TEST_FOLDER/end" ]; do sleep 0.1; done; exit 3; }')
    manifest = job("PyTorchJob", {"Worker": replicas(first_ends, 2)}, elasticPolicy={"minReplicas": 1})
    run = submit(local, manifest, "-f")
    run.says("worker-0 is done")
    (local.folder / "end").touch()
    run.exits(0, "worker had already succeeded")
