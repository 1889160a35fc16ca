"""The policies of Jobs, JobSets and LeaderWorkerSets in a session, and Jobs under Kubernetes' own controller."""

import json

import pytest

from support.jobs import listed, submit
from support.kinds import batch_job, from_field, job_set, leader_worker_set, replicated
from support.muster import sh

WAIT = "exec sleep 300"
AS_SESSION = ("-f", "--via=session")
ATTEMPT = {"env": [from_field("ATTEMPT", "metadata.annotations['jobset.sigs.k8s.io/restart-attempt']")]}


def printed(run):
    return [line.split("] ", 1)[1] for line in run.out.splitlines()]


def on_codes(action, *values):
    return {"action": action, "onExitCodes": {"operator": "In", "values": list(values)}}


def test_no_more_indexes_run_at_once_than_the_parallelism(muster):
    manifest = batch_job(["echo", "index $(JOB_COMPLETION_INDEX)"], 3, parallelism=1)
    run = submit(muster, manifest, *AS_SESSION, "-o", "json").exits(0)
    changes = [(each["name"], each["state"]) for each in run.events("member") if each["state"] in ("starting", "done")]
    assert list(dict.fromkeys(changes)) == [
        (f"worker-{index}", state) for index in range(3) for state in ("starting", "done")
    ]
    assert all(f"index {index}" in run.out for index in range(3))


def test_the_backoff_limit_is_the_whole_jobs(local):
    run = submit(local, batch_job(sh("exit 3"), 2, backoffLimit=3), "-f").exits(3)
    assert run.err.count("is restarting") == 3


def test_other_indexes_finish_when_one_has_used_up_its_own_limit(local):
    command = sh('echo "try $JOB_COMPLETION_INDEX"; [ $JOB_COMPLETION_INDEX != 0 ] || exit 4')
    run = submit(local, batch_job(command, 3, parallelism=1, backoffLimitPerIndex=1), "-f")
    assert printed(run.exits(4, "worker-0 exited with status 4")) == ["try 0", "try 0", "try 1", "try 2"]


@pytest.mark.parametrize("action, status, tries", [("FailJob", 42, 1), ("Count", 42, 2), ("Ignore", 0, 3)])
def test_a_pod_failure_policy(local, action, status, tries):
    command = sh("echo try; [ $MUSTER_RESTARTS = 2 ] || exit 42")
    policy = {"rules": [on_codes(action, 42), on_codes("FailJob", 42, 43)]}
    assert (
        printed(submit(local, batch_job(command, backoffLimit=1, podFailurePolicy=policy), "-f").exits(status))
        == ["try"] * tries
    )


def test_a_success_policy_ends_a_job_early(local):
    policy = {"rules": [{"succeededIndexes": "1-2", "succeededCount": 1}]}
    manifest = batch_job(sh(f"[ $JOB_COMPLETION_INDEX = 2 ] || {WAIT}"), 3, successPolicy=policy)
    assert submit(local, manifest, "-f", "-o", "json").exits(0).events("end")[0]["source"] == "worker-2"


def test_plain_jobs_of_others_show_only_when_asked_for(kube):
    theirs = {**batch_job(["echo", "theirs"]), "metadata": {"name": "theirs"}}
    kube.namespace.kubectl("create", "-f", "-", stdin=json.dumps(theirs))
    run = submit(kube, batch_job(sh("echo ours; exit 3"), backoffLimit=0), "-f").exits(
        3, "goes through its own controller"
    )
    assert run.lines("worker-0") == ["ours"]
    session = submit(kube, batch_job(sh(WAIT)), *AS_SESSION, "--name=session").ready()
    assert {name: job["via"] for name, job in listed(kube).items()} == {"demo": "operator", "session": "session"}
    assert set(listed(kube, "-T", "job")) == {"demo", "session", "theirs"}
    assert kube("logs", "theirs", "-T", "job", "-f").exits(0).out == "[worker-0] theirs\n"
    kube("delete", "theirs").exits(1)
    session.stop()
    kube("delete", "demo").exits(0)
    assert "job.batch/theirs" in kube.namespace.kubectl("get", "jobs", "-o", "name")


def test_an_update_lets_a_suspended_job_start(kube):
    submit(kube, batch_job(["echo", "started"], suspend=True)).exits(0)
    assert listed(kube)["demo"]["phase"] == "Suspended"
    assert submit(kube, batch_job(["echo", "started"]), "--update", "-f").exits(0).lines("worker-0") == ["started"]
    kube("delete", "demo").exits(0)


def test_a_jobset_starts_in_order_and_ends_with_its_target(muster):
    probe = {"readinessProbe": {"tcpSocket": {"port": 18471}, "periodSeconds": 1}}
    serve = sh("echo preparing; sleep 2; exec python3 -m http.server 18471 >/dev/null 2>&1")
    # In pods the name may come into DNS a moment after the server is ready.
    call = "until getent hosts demo-server-0-0.demo >/dev/null; do sleep 0.1; done; "
    call += ": </dev/tcp/demo-server-0-0.demo/18471 && echo called"
    manifest = job_set(
        replicated("prepare", ["echo", "prepared"]),
        replicated("server", serve, depends={"prepare": "Complete"}, container=probe),
        replicated("client", ["bash", "-c", call], replicas=2, depends={"server": "Ready"}),
        successPolicy={"operator": "All", "targetReplicatedJobs": ["client"]},
    )
    run = submit(muster, manifest, *AS_SESSION).exits(0)
    assert printed(run) == ["prepared", "preparing", "called", "called"] and run.lines("client-1-0") == ["called"]


def test_any_job_can_be_a_jobsets_success(local):
    manifest = job_set(replicated("slow", sh(WAIT)), replicated("quick", ["true"]), successPolicy={"operator": "Any"})
    assert submit(local, manifest, "-f", "-o", "json").exits(0).events("end")[0]["source"] == "quick"


@pytest.mark.parametrize("strategy, runs_here", [("Recreate", "1"), ("InPlaceRestart", "3")])
def test_a_jobset_restarts_as_a_whole(muster, strategy, runs_here):
    count = 'cd "$MUSTER_WORKSPACE"; echo >>runs; echo "attempt $ATTEMPT, run $(wc -l <runs) here"'
    agent = {"name": "agent", "image": "example/in-place-restart-agent", "restartPolicy": "Always"}
    pod = {"initContainers": [agent]} if strategy == "InPlaceRestart" else {}
    manifest = job_set(
        replicated("steady", sh(f"{count}; {WAIT}"), container=ATTEMPT, pod=pod),
        replicated("shaky", sh('[ "$ATTEMPT" = 2 ]'), container={**ATTEMPT}, depends={"steady": "Ready"}),
        failurePolicy={"maxRestarts": 2, "restartStrategy": strategy},
    )
    run = submit(muster, manifest, *AS_SESSION)
    assert run.prints(r"attempt 2, run (\d) here") == runs_here
    run.says("shaky-0 is done")
    assert run.stop().err.count("the whole job begins anew") == 2


@pytest.mark.parametrize(
    "rule, status, attempts",
    [
        (None, 7, 2),
        ({"action": "FailJobSet", "onJobFailureReasons": ["PodFailurePolicy"]}, 7, 1),
        ({"action": "FailJobSet", "onJobFailureReasons": ["BackoffLimitExceeded"]}, 7, 2),
        ({"action": "FailJobSet", "targetReplicatedJobs": ["other"]}, 7, 2),
        ({"action": "RestartJobSetAndIgnoreMaxRestarts"}, 0, 4),
    ],
)
def test_a_jobsets_failure_rules(local, rule, status, attempts):
    policy = {"rules": [on_codes("FailJob", 7)]}
    manifest = job_set(
        replicated(
            "main", sh('echo attempt; [ "$ATTEMPT" = 3 ] || exit 7'), container=ATTEMPT, podFailurePolicy=policy
        ),
        replicated("other", ["true"]),
        failurePolicy={"maxRestarts": 1, "rules": [rule] if rule else []},
    )
    assert printed(submit(local, manifest, "-f").exits(status)) == ["attempt"] * attempts


@pytest.mark.disruptive
def test_each_job_of_a_jobset_gets_a_node_to_itself(kube):
    where = {"env": [from_field("NODE", "spec.nodeName")]}
    manifest = job_set(replicated("a", sh(f'echo "$NODE"; {WAIT}'), 2, 2, container=where))
    manifest["metadata"]["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "kubernetes.io/hostname"}
    run = submit(kube, manifest, *AS_SESSION)
    run.prints("node-", 4)
    run.stop()
    assert sorted(run.lines(f"a-{job}-0") + run.lines(f"a-{job}-1") for job in (0, 1)) == [
        ["node-1"] * 2,
        ["node-2"] * 2,
    ]


def test_a_leaders_group_restarts_together_and_the_other_stays(muster):
    group = {"env": [from_field("GROUP", "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']")]}
    script = 'echo "run $MUSTER_RESTARTS of $LWS_WORKER_INDEX/$LWS_GROUP_SIZE"; '
    script += f"[ $GROUP$LWS_WORKER_INDEX$MUSTER_RESTARTS != 110 ] || exit 1; {WAIT}"
    run = submit(
        muster, leader_worker_set(sh(script), 2, 2, spec={"startupPolicy": "LeaderReady"}, **group), *AS_SESSION
    )
    run.prints("run 1 of", 2)
    run.prints(r"^\[(leader|worker)-0-0\] run 0", 2)
    restarts = {each["name"]: each["restarts"] for each in muster.status()["members"]}
    run.stop()
    assert restarts == {"leader-0-0": 0, "worker-0-0": 0, "leader-1-0": 1, "worker-1-0": 1}
    assert run.lines("worker-0-0") == ["run 0 of 1/2"]
