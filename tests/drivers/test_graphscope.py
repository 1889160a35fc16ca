"""GraphScope 0.29: the stock client, through the stock coordinator, on the real engines."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from support.cluster import cluster_tool, kubectl
from support.graphscope import HOME, PYTHON, ask, config, load_images, wrapped
from support.muster import BINARY, sh

pytestmark = pytest.mark.disruptive

CLIENT = Path(__file__).with_name("stock_client.py")
LONG = 600


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def client(muster, *steps, stdin=subprocess.DEVNULL, **options):
    return muster.spawn([PYTHON, CLIENT, json.dumps(options), *steps], stdin=stdin)


def passes(run):
    assert run.wait(LONG) == 0, run
    return run


def with_coordinator(muster, *flags, engines="gae,gie,gle"):
    """Starts muster with the coordinator beside it, and returns the run and the coordinator's address."""
    port = free_port()
    settings = config(engines, coordinator={"service_port": port, "http_port": free_port()})
    run = muster("graphscope", *flags, PYTHON, "-m", "gscoordinator", "--config", wrapped(settings))
    run.prints("Coordinator server listen")
    return run, f"127.0.0.1:{port}"


def engines_only(muster, **sections):
    return muster("graphscope", f"--graphscope-home={HOME}", "--config", wrapped(config(**sections)))


def in_a_pod(kube, *steps, **options):
    """The stock client makes the coordinator's Deployment and its Role, as ever. Only the image differs."""
    load_images()
    images = {
        "k8s_image_registry": "",
        "k8s_image_repository": "gs",
        "k8s_image_tag": "test",
        "k8s_vineyard_image": "gs/vineyard:test",
    }
    options = {"num_workers": 2, "k8s_namespace": kube.namespace.name, "enabled_engines": "gae", **images, **options}
    return client(kube, *steps, stdin=subprocess.PIPE, **options)


def engine_pods(kube):
    return kube.namespace.get("pods", "-l", "app.kubernetes.io/component=engine")["items"]


def await_all_gone(kube):
    kube.namespace.await_removal("pods,services,deployments", "--all")
    kube.namespace.await_removal("configmaps", "-l", "muster/session")


def test_on_this_machine(local):
    run, address = with_coordinator(local)
    first = passes(client(local, "pagerank", "gremlin", "learning", addr=address))
    assert "Query time" in first.out, "the engine's lines reach the client"
    # A new process, since a second graphlearn() in one has been seen to hang.
    passes(client(local, "learning", addr=address))
    assert ask(local, "info")["instances"] == []
    ask(local, "stop")
    run.exits(0)
    assert not (local.folder / "gs/one").exists()


def test_a_coordinator_that_cannot_start_fails_the_session(local):
    with socket.create_server(("", 0)) as taken:
        settings = config(coordinator={"service_port": taken.getsockname()[1]})
        run = local("graphscope", PYTHON, "-m", "gscoordinator", "--config", wrapped(settings))
        run.exits(1, "coordinator exited with status 1", "Failed to bind")


def test_chosen_ports_are_used_on_this_machine(local):
    port = free_port()
    engines_only(local, vineyard={"rpc_port": port}).ready().stop().says(f"vineyard.vineyard is at 127.0.0.1:{port}")


def test_the_python_module_stands_in_for_gscoordinator(local):
    port = free_port()
    file = local.folder / "config.json"
    file.write_text(
        json.dumps(
            config(
                launcher_type="hosts",
                session={"dangling_timeout_seconds": 10},
                coordinator={"service_port": port, "http_port": free_port()},
            )
        )
    )
    run = local.spawn([PYTHON, "-m", "muster.graphscope", "--config-file", file], env={"MUSTER_BINARY": str(BINARY)})
    run.exits(0, "analytical is ready", "the client has fallen silent")


def test_with_the_coordinator_in_a_pod_and_engines_on_both_nodes(kube):
    # Two engines that each ask for over half a node cannot share one.
    cores = int(json.loads(kubectl("get", "node/node-1", "-o", "json"))["status"]["capacity"]["cpu"])
    run = in_a_pod(
        kube,
        "pagerank",
        "pause",
        "pagerank",
        preemptive=False,
        k8s_engine_cpu=cores / 2 + 0.05,
        k8s_engine_mem="256Mi",
        k8s_waiting_for_delete=True,
    )
    run.prints("^paused")
    pods = engine_pods(kube)
    assert {pod["spec"]["nodeName"] for pod in pods} == {"node-1", "node-2"}
    first, second = pods
    resolved = kube.namespace.kubectl(
        "exec", first["metadata"]["name"], "--", "getent", "hosts", second["metadata"]["name"]
    )
    assert resolved.split()[0] == second["status"]["podIP"]
    # The engines hold the graph, so the second PageRank shows that they have lived through this.
    cluster_tool("stop-api")
    cluster_tool("start-api")
    with run.process.stdin as resume:
        resume.write(b"\n")
    passes(run)
    await_all_gone(kube)


@pytest.mark.long
def test_a_silent_client_takes_the_coordinator_with_it(kube):
    run = in_a_pod(kube, "pause", dangling_timeout_seconds=40)
    run.prints("^paused")
    run.process.kill()
    run.wait()
    await_all_gone(kube)


@pytest.mark.long
def test_a_rolling_update_hands_over_once(kube):
    run = in_a_pod(kube, "pause")
    run.prints("^paused")
    run.process.kill()
    run.wait()
    space = kube.namespace
    space.kubectl("rollout", "restart", "deployment")
    space.kubectl("rollout", "status", "deployment", "--timeout=150s")
    (anchor,) = space.get("configmaps", "-l", "muster/kind=anchor")["items"]
    assert anchor["metadata"]["annotations"]["muster/epoch"] == "2"
    space.kubectl("delete", "deployments,services", "-l", "app.kubernetes.io/component=coordinator")
    await_all_gone(kube)


@pytest.mark.long
def test_a_deleted_coordinator_pod_is_taken_over_from_and_a_deleted_deployment_leaves_nothing(kube):
    run = in_a_pod(kube, "pause")
    run.prints("^paused")
    run.process.kill()
    run.wait()
    space = kube.namespace
    before = {pod["metadata"]["uid"] for pod in engine_pods(kube)}
    coordinator = "app.kubernetes.io/component=coordinator"
    # One second is too short for the predecessor to clean up.
    name = space.get("pods", "-l", coordinator)["items"][0]["metadata"]["name"]
    space.kubectl("delete", "pod", name, "--grace-period=1")
    space.kubectl("wait", "pod", "-l", coordinator, "--for=condition=Ready", "--timeout=150s")
    after = {pod["metadata"]["uid"] for pod in engine_pods(kube)}
    assert len(after) == 2 and not after & before
    space.kubectl("delete", "deployments,services", "-l", coordinator)
    await_all_gone(kube)


@pytest.mark.long
@pytest.mark.parametrize("via", ["websocket", "kubectl"])
def test_gremlin_and_learning_in_pods(kube, via):
    load_images()
    run, address = with_coordinator(kube, f"--exec-via={via}")
    standing = kube.namespace.session_objects()
    passes(client(kube, "gremlin", "learning", addr=address))
    passes(client(kube, "learning", addr=address))
    assert kube.namespace.session_objects() == standing
    for replica in ("engine-0", "engine-1", "frontend-0"):
        # The test cluster's sandbox does not reap, so zombies are left out.
        programs = kube("exec", f"gs-one/{replica}", "--", *sh("ps -eo stat,comm | grep -v ^Z")).exits(0).out.split()
        assert not {"java", "gaia_executor", "python3"} & set(programs)
    run.stop()


@pytest.mark.long
def test_an_app_is_compiled_in_a_pod_and_distributed(kube):
    load_images()
    run, address = with_coordinator(kube, engines="gae")
    passes(client(kube, "compile", addr=address))
    run.stop()


def test_a_dead_engine_is_reported_with_its_last_lines(muster):
    load_images()
    run = engines_only(muster).ready()
    assert ask(muster, "engine") == {"state": "ready", "status": None}
    if muster.namespace:
        muster("exec", "gs-one/engine-1", "--", *sh("kill -ABRT $(pidof grape_engine)")).wait()
    else:
        pid = next(
            pid for pid, command in muster.processes().items() if command.split(b"\0")[0].endswith(b"grape_engine")
        )
        subprocess.run(["kill", "-ABRT", str(pid)], check=True)
    run.exits(134, "analytical exited with status 134", "its last lines")
    assert ask(muster, "engine") == {"state": "failed", "status": 134}


def test_a_lost_pod_is_reported(kube):
    load_images()
    run = engines_only(kube).ready()
    kube.namespace.kubectl("delete", "pod", "gs-engine-one-1")
    run.exits(125, "engine-1 was deleted by someone else")


def test_a_failed_start_leaves_nothing(kube):
    load_images()
    engines_only(kube, vineyard={"image": "absent.invalid/vineyard:1"}).exits(
        125, "cannot pull the image absent.invalid/vineyard:1"
    )
    kube("graphscope", "--graphscope-home=/absent", "--config", wrapped(config())).exits(127, "not found")
    engines_only(kube, vineyard={"deployment_name": "absent"}).exits(2, "vineyard.deployment_name")
