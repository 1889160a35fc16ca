"""The layout of GraphScope 0.13, whose wheels are gone from PyPI.

etcd is real, and so are 0.29's engine and vineyard. zetcd, giectl, the learning server and Mars are stand-ins.
"""

import json
import shutil
import socket
from pathlib import Path

import pytest

from support.cluster import SERVER, kubectl
from support.graphscope import HOME, PYTHON, ask
from support.muster import BINARY, BUILD, sh

pytestmark = pytest.mark.disruptive

STAND_INS = Path(__file__).with_name("stand_ins")
SMALL = ["--k8s_engine_cpu=2", "--k8s_engine_mem=1Gi", "--k8s_vineyard_mem=1Gi", "--vineyard_shared_mem=256Mi"]


@pytest.fixture(scope="module")
def home():
    """In the build folder, which pods see."""
    root = BUILD / "graphscope-0.13"
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(STAND_INS, root / "runtime/bin")
    for name in ("bin/grape_engine", "lib", "openmpi"):
        (root / "runtime" / name).symlink_to(HOME / name)
    (root / "vineyard").symlink_to(HOME.parent / "vineyard")
    python = root / "runtime/bin/python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={python.parent} exec {PYTHON} "$@"\n')
    python.chmod(0o755)
    return root / "runtime"


@pytest.fixture
def start(home):
    def start(muster, *flags):
        images = ["--k8s_gs_image=host:local", "--k8s_etcd_image=host:local", "--k8s_image_pull_secrets="]
        paths = [f"--graphscope-home={home}", f"--python={home}/bin/python"]
        return muster(
            "graphscope",
            "--instance_id=one",
            "--num_workers=2",
            "--k8s_etcd_num_pods=1",
            *paths,
            *images,
            *SMALL,
            *flags,
        )

    return start


def test_zetcd_is_ready_only_through_a_three_member_etcd(muster, start):
    run = start(muster, "--k8s_etcd_num_pods=3", "-o", "json").ready()
    endpoints = json.loads(run.prints(r'^{"type":"ready".*}$'))["endpoints"]
    assert {"zetcd.zookeeper", "analytical.rpc"} <= set(endpoints)
    urls = run.prints(r'"line":"endpoints (\S+?)"').split(",")

    def etcdctl(url, *words):
        return muster.spawn(["etcdctl", f"--endpoints={url}", *words]).exits(0).out

    assert etcdctl(urls[0], "member", "list").count("started, gs-etcd-one-") == 3
    etcdctl(urls[0], "put", "key", "value")
    assert etcdctl(urls[2], "get", "key") == "key\nvalue\n"
    keys = etcdctl(urls[1], "get", "--prefix", "--keys-only", "vineyard")
    assert "/instances/i0/hostid" in keys
    # No vineyardd runs a member of this etcd, and one that claims to can crash its peers.
    assert "/member_id" not in keys
    run.stop()


def test_a_vineyardd_that_crashes_while_it_joins_gets_another_try(local, start):
    crash_once = local.folder / "vineyardd"
    real = HOME.parent / "vineyard/bdist/vineyardd"
    # Like the real one, it has its port open by then.
    crash = "import socket, sys; s = socket.create_server(('', int(sys.argv[1]))); s.accept(); sys.exit('crashing')"
    crash_once.write_text(f'#!/bin/sh\nmkdir "$0.done" && exec python3 -c "{crash}" "${{1#*=}}"\nexec {real} "$@"\n')
    crash_once.chmod(0o755)
    local.env["VINEYARD_HOME"] = str(local.folder)
    run = start(local).ready()
    assert run.stop().lines("vineyard-0").count("crashing") == 1


def test_a_zetcd_that_only_listens_is_not_ready(local, start):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        run = start(local, f"--etcd_addrs=127.0.0.1:{dead.getsockname()[1]}", "-o", "json")
        run.prints("zetcd listens, but does not answer through etcd")
        assert "zetcd is ready" not in run.stop().err


def test_gremlin_through_giectl(muster, start):
    run = start(muster, "--k8s_coordinator_name=front").ready()
    workspace = ask(muster, "workspace", "session_a")["workspace"]
    schema = muster.folder / "schema.json"
    schema.write_text("{}")
    muster.spawn([BINARY, "graphscope", "open-gremlin", "13", schema]).exits(
        1, "exited with status 3", "| no such graph"
    )
    muster.spawn([BINARY, "graphscope", "open-gremlin", "7", schema, "--param=a=b;rm"]).exits(2, "giectl cannot take")
    opened = ask(muster, "open-gremlin", "7", schema, "--param=a=1", "--param=b=2")
    assert opened == {"gremlin": "inner:8182", "external_gremlin": "outer:30001"}
    ask(muster, "close-gremlin", "7")
    assert not any(b"3000" in command for command in muster.processes().values())
    ask(muster, "open-gremlin", "8", schema)
    run.stop()

    start_of = f"<{workspace}><7><{schema}>"
    if muster.namespace:
        pods = "<gs-engine-one-0,gs-engine-one-1><engine>"
        assert run.lines("gremlin-7")[0] == f"<create_gremlin_instance_on_k8s>{start_of}{pods}<a:1;b:2><front>"
        assert run.lines("close-gremlin-7")[0] == f"<close_gremlin_instance_on_k8s><{workspace}><7>{pods}"
        assert muster.namespace.get("services")["items"] == []
    else:
        zookeeper = run.says(r"zetcd.zookeeper is at \S+:(\d+)")
        rest = f"<1><{muster.folder}/gs/one/vineyard.sock><{zookeeper}><a:1;b:2>"
        assert run.lines("gremlin-7")[0] == f"<create_gremlin_instance_on_local>{start_of}{rest}"


@pytest.mark.parametrize("kind", ["NodePort", pytest.param("ClusterIP", marks=pytest.mark.long)])
def test_learning_servers_get_their_own_routes_and_give_their_port_back(kube, start, kind):
    run = start(kube, f"--k8s_service_type={kind}").ready()
    for name, content in {"handle": {"blob": "x" * 1_000_000}, "good": {}, "bad": {"fail": True}}.items():
        (kube.folder / name).write_text(json.dumps(content))
    kube.spawn([BINARY, "graphscope", "open-learning", "5", "handle", "bad"]).exits(1, "| no such label")

    def open_and_reach(object_id):
        endpoints = ask(kube, "open-learning", object_id, "handle", "good")["endpoints"]
        # kube-proxy programs a Service a moment after it exists.
        retrying = ["curl", "-s", "--retry", "20", "--retry-all-errors", "--retry-delay", "1", "--connect-timeout", "1"]
        answers = [json.loads(kube.spawn([*retrying, f"telnet://{endpoint}"]).exits(0).out) for endpoint in endpoints]
        assert [(answer["index"], answer["size"]) for answer in answers] == [(0, 1_000_000), (1, 1_000_000)]
        return answers[0]["port"]

    assert [open_and_reach("5"), open_and_reach("6")] == [8000, 8001]
    record = json.loads((kube.folder / "gs/one/resources.json").read_text())
    recorded = {f"{entry['kind'].lower()}/{entry['name']}" for entry in record}
    assert recorded == {name.replace(".batch", "") for name in kube.namespace.session_objects()}
    ask(kube, "close-learning", "5")
    ask(kube, "close-learning", "5")
    assert open_and_reach("5") == 8000
    run.stop()


def test_files_and_what_the_coordinator_asks_about(kube, start):
    run = start(kube, "--node-address=nodes.example").ready()
    library = kube.folder / "lib's.so"
    library.write_text("content")
    ask(kube, "distribute", library)
    assert kube("exec", "gs-one/engine-1", "--", "cat", library).exits(0).out == "content"
    info = ask(kube, "info")
    node_port = kube.namespace.get("service/gs-vineyard-service-one")["spec"]["ports"][0]["nodePort"]
    assert info["engine_config"] == {
        "vineyard_service_name": "gs-vineyard-service-one",
        "vineyard_rpc_endpoint": f"nodes.example:{node_port}",
        "mars_endpoint": None,
    }
    assert info["hosts"] == ["gs-engine-one-0", "gs-engine-one-1"]
    assert info["vineyard_stream_info"] == {
        "deployment": "kubernetes",
        "hosts": [f"{kube.namespace.name}:{host}" for host in info["hosts"]],
    }
    ask(kube, "prestop")
    assert kube.namespace.session_objects() == []
    run.exits(0)
    ask(kube, "prestop")


def test_mars_waits_for_vineyard_and_finds_its_scheduler(muster, start):
    run = start(muster, "--k8s_with_mars", "--k8s_mars_worker_cpu=1500m").ready()
    scheduler = "mars-one:7103" if muster.namespace else run.says(r"scheduler.scheduler is at (\S+)\n")
    assert ask(muster, "info")["engine_config"]["mars_endpoint"] == "http://" + run.says(r"scheduler.web is at (\S+)\n")
    run.prints(rf"^\[engine-1/mars\] --endpoint=\S+ --n-cpu=2 --supervisors={scheduler} --log-level=DEBUG")
    run.prints(r"^\[scheduler-0\] +backends: \[vineyard\]")
    run.stop()


def test_heartbeats_put_off_the_dangling_stop(local, start):
    run = start(local, "--dangling_timeout_seconds=4").ready()
    beats = sh('for _ in 1 2 3 4 5 6 7 8; do sleep 1; "$1" graphscope heartbeat || exit; done', BINARY)
    local.spawn(beats).exits(0)
    run.exits(0, "no heartbeat came for 4s")


def add_deployment(space, **metadata):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "host:local"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": template}
    space.create("Deployment", "front", "apps/v1", spec=spec, metadata={"name": "front", **metadata})


DANGLING = [
    "--dangling_timeout_seconds=0",
    "--k8s_coordinator_name=front",
    "--k8s_coordinator_service_name=absent",
    "--waiting_for_delete",
]


def test_a_dangling_stop_removes_the_deployment_though_its_service_is_gone(kube, start):
    add_deployment(kube.namespace)
    start(kube, *DANGLING).exits(0)
    assert kube.namespace.get("deployments")["items"] == []


@pytest.mark.long
def test_the_wait_for_a_deletion_has_a_deadline(kube, start):
    add_deployment(kube.namespace, finalizers=["example.com/hold"])
    try:
        start(kube, *DANGLING, "--timeout_seconds=25").exits(125, "deployments/front: it is still there after 25s")
    finally:
        kube.namespace.kubectl("patch", "deployment/front", "--type=merge", "-p", '{"metadata": {"finalizers": null}}')


def test_a_dangling_stop_removes_the_namespace_when_told_to(kube, start):
    start(kube, *DANGLING, "--k8s_delete_namespace=True").exits(0)
    assert kubectl("get", "namespace", kube.namespace.name, "--ignore-not-found") == ""


def test_a_vineyard_daemon_set(kube, start):
    space = kube.namespace
    vineyard = HOME.parent / "vineyard/bdist/vineyardd"
    container = {
        "name": "c",
        "image": "host:local",
        "command": [str(vineyard), "--meta=local", "--size=256Mi", "--socket=/ipc/vineyard.sock"],
        "volumeMounts": [{"name": "ipc", "mountPath": "/ipc"}],
    }
    volume = {"name": "ipc", "hostPath": {"path": f"/var/run/vineyard-{space.name}-store", "type": "DirectoryOrCreate"}}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container], "volumes": [volume]}}
    space.create("DaemonSet", "store", "apps/v1", spec={"selector": {"matchLabels": {"a": "b"}}, "template": template})
    space.create("Service", "store-rpc", spec={"selector": {"a": "b"}, "ports": [{"port": 9600}]})
    space.kubectl("rollout", "status", "daemonset/store")
    run = start(kube, "--k8s_vineyard_daemonset=store", "--num_workers=1").ready()
    assert [each["name"] for each in space.get("pod/gs-engine-one-0")["spec"]["containers"]] == ["engine"]
    assert (
        ask(kube, "info")["engine_config"]["vineyard_rpc_endpoint"]
        == space.get("service/store-rpc")["spec"]["clusterIP"] + ":9600"
    )
    run.stop()

    start(kube, "--k8s_vineyard_daemonset=absent", "--dangling_timeout_seconds=0").exits(
        0, "each pod gets a vineyard sidecar"
    )
    kube.use_kubeconfig(SERVER, {"token": space.account([])})
    start(kube, "--k8s_vineyard_daemonset=store").exits(125, 'cannot get resource "daemonsets"')
