"""Sessions under the real Kueue, and under Volcano's real scheduler."""

import json

import pytest
import yaml

from support import queues
from support.chaos import Chaos
from support.cluster import IMAGE, SERVER
from support.jobs import listed, on_each_rank, submit
from support.muster import role, sh
from support.operators import definition, serving

pytestmark = [pytest.mark.long, pytest.mark.disruptive]

# Two pods of this size fill the queue.
HALF = {"requests": {"cpu": "400m"}}
UNTIL_TOLD = sh("echo up $MUSTER_RESTARTS; until [ -e /tmp/go ]; do sleep 0.1; done; exit $(cat /tmp/go)")
LEFT = {"kueue": "workloads", "volcano": "podgroups"}


@pytest.fixture(scope="module", params=["kueue", "volcano"])
def system(request):
    urgent = queues.named("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000)
    with getattr(queues, request.param)(), queues.existing(urgent):
        yield request.param


def only_for(name):
    return pytest.mark.parametrize("system", [name], indirect=True)


@pytest.fixture
def queued(system, kube):
    with queues.kueue_queue(kube.namespace, "team", "1") if system == "kueue" else queues.volcano_queue("team", "1"):
        yield kube
        kube.namespace.await_removal(f"pods,{LEFT[system]}", "--all")


def start(kube, name, *flags, **keys):
    """The second role waits for the first, and the queue admits neither before both have their pods."""
    roles = {"a": role(UNTIL_TOLD, resources=HALF, **keys), "b": role(UNTIL_TOLD, resources=HALF, hosts=["a"], **keys)}
    return kube.up(f"--name={name}", "--queue=team", *flags, roles=roles, until="a")


def tell(kube, pod, status=0):
    kube.namespace.kubectl("exec", pod, "--", *sh(f"echo {status} >/tmp/to-go; mv /tmp/to-go /tmp/go"), check=False)


def test_jobs_that_do_not_fit_together_run_one_after_the_other(system, queued):
    first = start(queued, "first").ready()
    second = start(queued, "second", "--timeout=15s")
    second.says("second waits in the queue team: .*" + ("number 1 in line; .*quota" if system == "kueue" else "gang"))
    status = listed(queued)["second"]
    assert (status["phase"], status["code"], status["queue"]) == ("Queued", "queued", "team")
    assert not any(
        pod["spec"].get("nodeName") for pod in queued.namespace.get("pods", "-lmuster/session=second")["items"]
    )
    # It stays in the queue for longer than its timeout.
    queued.up("--name=clock", tasks={"t": {"command": ["sleep", "16"]}}, until="t").exits(0)
    tell(queued, "first-a-0")
    first.exits(0)
    second.ready()
    tell(queued, "second-a-0")
    second.exits(0, "second has been admitted by the queue team")


def test_a_preempted_job_starts_again_without_a_restart_policy(queued):
    low = start(queued, "low").ready()
    high = start(queued, "high", pod={"priorityClassName": "urgent"}).ready()
    low.says("low was preempted .*goes back into its queue")
    tell(queued, "high-a-0")
    high.exits(0)
    low.says("is ready after", 2)
    tell(queued, "low-a-0")
    assert low.exits(0).lines("b-0") == ["up 0", "up 1"]


def test_a_killed_muster_leaves_nothing_whether_it_was_queued_or_running(queued):
    running = start(queued, "running", "--lease=6s").ready()
    waiting = start(queued, "waiting", "--lease=6s")
    waiting.says("waiting waits in the queue team: ")
    for run, name in ((waiting, "waiting"), (running, "running")):
        run.process.kill()
        run.wait()
        queued.namespace.await_removal("jobs,pods,services,configmaps", f"-lmuster/session={name}")


def test_one_pod_and_then_a_whole_group_are_replaced(queued):
    alone = {"replicas": 2, "resources": HALF, "restart": "on-failure"}
    run = queued.up("--queue=team", roles={"w": role(UNTIL_TOLD, **alone)}).ready()
    tell(queued, "demo-w-1", 3)
    run.prints(r"\[w-1\] up 1")
    assert run.stop().lines("w-0") == ["up 0"]

    run = start(queued, "demo", restart={"policy": "on-failure", "group": "all"}).ready()
    tell(queued, "demo-b-0", 3)
    run.prints(r"\[b-0\] up 1")
    assert run.stop().lines("a-0") == ["up 0", "up 1"]


IN_A_QUEUE = ["preempt", "delete_pod", "kill_agent", "kill_program", "terminate", "freeze"]


@pytest.mark.parametrize("seed", range(6))
def test_chaos(queued, seed):
    Chaos(queued, seed, first=IN_A_QUEUE[seed], choices=IN_A_QUEUE, flags=["--queue=team"], resources=HALF).play()


def test_a_detached_job_is_queued_by_a_coordinator_that_replaces_another(queued, detached):
    first = start(queued, "first").ready()
    start(queued, "demo", "--detach").exits(0)
    queued.namespace.kubectl("wait", "--for=create", "pod/demo-b-0")
    queued.namespace.kubectl("delete", "pod/demo-muster-0")
    follower = queued("logs", "demo", "-f")
    first.stop()
    follower.prints(r"\[b-0\] up 0")
    tell(queued, "demo-a-0")
    follower.exits(0)
    queued.namespace.await_removal("job/demo")


def test_idle_pods_hold_quota_and_serve_the_next_run(queued):
    (queued.folder / "job.py").write_text("print('hello')")
    flags = ["job.py", f"--image={IMAGE}", "--cpu=300m", "--queue=team", "--keep=5m"]

    def pods_after(*more):
        queued("run", *flags, *more).exits(0)
        return {pod["metadata"]["uid"] for pod in queued.namespace.get("pods")["items"]}

    first = pods_after("--workers=2")
    assert "they hold quota of the queue team" in listed(queued)["job"]["reason"]
    assert pods_after("--workers=2") == first
    assert len(pods_after("--workers=3") - first) == 3
    queued("delete", "job").exits(0)


def test_a_queue_that_does_not_exist_is_refused_at_once(queued):
    queued.up("--queue=teem", roles={"w": role()}).exits(125, 'no queue "teem"; did you mean "team"')
    assert "team" in next(row for row in queued("doctor").exits(0).out.splitlines() if " queues " in row)


def test_a_manifest_names_its_queue_and_has_an_entrypoint_wait_its_turn(system, queued):
    manifest = on_each_rank(sh("echo rank $RANK"), 1, resources=HALF)
    worker = manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    worker["args"] = worker.pop("command")
    if system == "kueue":
        manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
        manifest["spec"]["runPolicy"] = {"suspend": True}
    else:
        manifest["spec"]["runPolicy"] = {"schedulingPolicy": {"queue": "team", "minAvailable": 2}}
    assert submit(queued, manifest, "-f").exits(0, "has been admitted").lines("worker-0") == ["rank 1"]


@only_for("kueue")
def test_the_lease_works_where_kueue_suspends_every_job(system, kube):
    with queues.kueue_queue(kube.namespace, "default", "1"):
        run = kube.up("--lease=6s", roles={"w": role(UNTIL_TOLD, replicas=2, resources=HALF)}).ready()
        assert "has been admitted by the queue default" in run.err
        kube.up("--name=clock", tasks={"t": {"command": ["sleep", "12"]}}, until="t").exits(0)
        assert kube.status()["phase"] == "Running" and "lease is off" not in run.err
        run.process.kill()
        run.wait()
        kube.namespace.await_removal("jobs,pods,services,workloads", "--all")


@only_for("kueue")
def test_a_deactivated_workload_ends_its_session(queued):
    runs = {"running": start(queued, "running").ready(), "waiting": start(queued, "waiting")}
    runs["waiting"].says("waits in the queue team: .*quota")
    for name in reversed(runs):
        (workload,) = [each for each in queued.namespace.kubectl("get", "workloads", "-oname").split() if name in each]
        queued.namespace.kubectl("patch", workload, "--type=merge", "-p", json.dumps({"spec": {"active": False}}))
        runs[name].exits(125, "was taken out of its queue (Deactivated")


@only_for("kueue")
def test_the_last_pod_of_a_group_is_replaced_beside_those_that_scaling_has_added(queued):
    run = queued.up("--queue=team", roles={"w": role(UNTIL_TOLD, resources=HALF, restart="on-failure")}).ready()
    queued("scale", "demo/w", "2").exits(0)
    tell(queued, "demo-w-0", 3)
    run.prints(r"\[w-0\] up 1")
    assert run.stop().lines("w-1") == ["up 0"]


def test_an_operators_job_is_handed_over_with_its_queue(system, queued):
    """No operator runs here, so the job stays as Kueue's webhook would leave it."""
    with serving([definition("PyTorchJob")]):
        run = submit(queued, on_each_rank(["true"], spec={"runPolicy": {"suspend": True}}), "--queue=team").exits(0)
        status = listed(queued)["demo"]
        assert (status["via"], status["queue"]) == ("operator", "team"), run
        assert (status["phase"] == "Queued") == (system == "kueue")


@only_for("kueue")
def test_a_job_that_can_never_fit_gives_up(queued):
    run = queued.up("--queue=team", roles={"w": role(replicas=3, resources=HALF)})
    run.exits(125, "demo can never be admitted by the queue team", "maximum capacity")


@only_for("kueue")
def test_the_smallest_role_is_enough_for_a_queue(queued):
    rules = yaml.safe_load(queued("doctor", "--role").exits(0).out)["rules"]
    queued.use_kubeconfig(SERVER, {"token": queued.namespace.account(rules)})
    run = queued.up("--queue=team", roles={"w": role(UNTIL_TOLD, replicas=2, resources=HALF, restart="on-failure")})
    run.ready()
    tell(queued, "demo-w-1", 3)
    run.says("without the right to patch pods")
    run.says("is ready after", 2)
    run.stop()
