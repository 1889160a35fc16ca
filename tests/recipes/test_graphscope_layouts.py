"""What each era's arguments turn into, and what is refused."""

import json

import pytest
import yaml

from support.graphscope import config, wrapped
from support.muster import BINARY

VOLUMES = {
    "edges": {
        "type": "hostPath",
        "field": {"path": "/srv", "type": "Directory"},
        "mounts": [{"mountPath": "/a", "readOnly": True}, {"mountPath": "/b"}],
    }
}

# Every flag, as the 0.13 client sends it.
CLIENT_FLAGS = {
    "cluster_type": "k8s",
    "port": 59001,
    "num_workers": 2,
    "preemptive": True,
    "instance_id": "abc",
    "log_level": "DEBUG",
    "k8s_namespace": "graphs",
    "k8s_service_type": "NodePort",
    "k8s_gs_image": "gs:1",
    "k8s_etcd_image": "etcd:1",
    "k8s_dataset_image": "dataset:1",
    "k8s_image_pull_policy": "Always",
    "k8s_image_pull_secrets": "",
    "k8s_coordinator_name": "coordinator-abc",
    "k8s_coordinator_service_name": "coordinator-service-abc",
    "k8s_etcd_num_pods": 3,
    "k8s_etcd_cpu": 1.0,
    "k8s_etcd_mem": "512Mi",
    "k8s_vineyard_daemonset": "none",
    "k8s_vineyard_cpu": 0.2,
    "k8s_vineyard_mem": "512Mi",
    "vineyard_shared_mem": "4Gi",
    "k8s_engine_cpu": 0.1,
    "k8s_engine_mem": "2Gi",
    "k8s_mars_worker_cpu": 0.2,
    "k8s_mars_worker_mem": "4Mi",
    "k8s_mars_scheduler_cpu": 0.2,
    "k8s_mars_scheduler_mem": "2Mi",
    "k8s_with_mars": True,
    "k8s_volumes": json.dumps(VOLUMES),
    "mount_dataset": "/data",
    "timeout_seconds": 600,
    "dangling_timeout_seconds": -1,
    "waiting_for_delete": False,
    "k8s_delete_namespace": False,
}


def flags(**changes):
    return [word for name, value in {**CLIENT_FLAGS, **changes}.items() for word in (f"--{name}", str(value))]


def dry_run(muster, arguments):
    return muster.spawn([BINARY, "graphscope", *arguments, "--dry-run", "--graphscope-home=/opt/graphscope"])


def objects(run):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(run.exits(0).out)}


def containers(pod):
    return {each["name"]: each for each in pod["spec"]["containers"]}


def test_the_layout_of_0_13(local):
    run = dry_run(local, flags())
    made = objects(run)
    members = [f"gs-etcd-abc-{index}" for index in range(3)]
    assert {name for kind, name in made if kind == "Pod"} == {
        *members,
        "gs-engine-abc-0",
        "gs-engine-abc-1",
        "marsscheduler-abc-0",
    }
    assert {name for kind, name in made if kind == "Service"} == {
        *members,
        "gs-abc",
        "gs-etcd-service-abc",
        "gs-vineyard-service-abc",
        "mars-abc",
    }
    assert [port["port"] for port in made["Service", "mars-abc"]["spec"]["ports"]] == [7103, 7104]
    assert len(made["Service", "gs-vineyard-service-abc"]["metadata"]["annotations"]) == 5

    pod = made["Pod", "gs-engine-abc-1"]
    labels = {
        key.removeprefix("app.kubernetes.io/"): value
        for key, value in pod["metadata"]["labels"].items()
        if key.startswith("app.")
    }
    assert labels == {"name": "graphscope", "instance": "abc", "version": "0.13.0", "component": "engine"}
    assert pod["metadata"]["namespace"] == "graphs"
    assert "imagePullSecrets" not in pod["spec"]
    assert list(containers(pod)) == ["engine", "vineyard", "mars", "dataset"]
    engine = containers(pod)["engine"]
    env = {each["name"]: each.get("value") or each["valueFrom"]["fieldRef"]["fieldPath"] for each in engine["env"]}
    assert (
        env.items()
        >= {
            "GLOG_v": "10",
            "WITH_VINEYARD": "ON",
            "MY_HOST_NAME": "status.podIP",
            "VINEYARD_IPC_SOCKET": "/tmp/vineyard_workspace/vineyard.sock",
        }.items()
    )
    assert "PATH" not in env
    assert {each["mountPath"] for each in engine["volumeMounts"]} == {
        "/tmp/vineyard_workspace",
        "/dev/shm",
        "/a",
        "/b",
        "/data",
        "/muster",
        "/muster-agent",
        "/muster-run",
    }
    assert engine["resources"] == {
        "requests": {"cpu": "0.1", "memory": "1Gi"},
        "limits": {"cpu": "0.1", "memory": "2Gi"},
    }
    assert containers(pod)["mars"]["resources"]["requests"]["memory"] == "4Mi"
    assert containers(pod)["dataset"]["securityContext"] == {"privileged": True}
    assert "command" not in containers(pod)["dataset"]
    assert "--vineyard_shared_mem 4Gi is above" in run.err


def test_external_etcd_and_guaranteed_requests(local):
    made = objects(dry_run(local, flags(etcd_addrs="a:1,,https://b:2", preemptive=False, k8s_image_pull_secrets="x,y")))
    assert not any("etcd" in name for _, name in made)
    pod = made["Pod", "gs-engine-abc-0"]
    vineyard = containers(pod)["vineyard"]
    assert "--etcd_endpoint=http://a:1;https://b:2" in vineyard["command"]
    assert vineyard["resources"]["requests"] == vineyard["resources"]["limits"]
    assert pod["spec"]["imagePullSecrets"] == [{"name": "x"}, {"name": "y"}]


EVERYTHING = config(
    "gae-java,gie,gle",
    log_level="warning",
    kubernetes_launcher={
        "service_type": "LoadBalancer",
        "volumes": wrapped(VOLUMES),
        "dataset": {"enable": True, "proxy": wrapped({"https_proxy": "p"})},
    },
)


def test_the_layout_of_0_29(local):
    (local.folder / "config.yaml").write_text(yaml.safe_dump(EVERYTHING))
    made = objects(dry_run(local, ["--config-file", "config.yaml"]))
    assert made == objects(dry_run(local, ["--config", wrapped(EVERYTHING), "--config-file", "absent"]))
    pod = made["Pod", "gs-engine-one-0"]
    assert {name: each["image"] for name, each in containers(pod).items()} == {
        "engine": "gs/analytical-java:test",
        "vineyard": "gs/vineyard:test",
        "executor": "gs/interactive-executor:test",
        "graphlearn": "gs/graphlearn:test",
        "dataset": "gs/dataset:test",
    }
    assert pod["metadata"]["labels"]["app.kubernetes.io/engine_selector"] == "gs-engine-one"
    assert "resources" not in containers(pod)["engine"]
    assert {"name": "GLOG_v", "value": "0"} in containers(pod)["engine"]["env"]
    assert {"name": "https_proxy", "value": "p"} in containers(pod)["dataset"]["env"]
    assert made["Service", "gs-engine-one-one-vineyard-rpc"]["spec"]["type"] == "LoadBalancer"
    assert list(containers(made["Pod", "gs-interactive-frontend-one-0"])) == ["frontend"]


@pytest.mark.own_cluster
@pytest.mark.parametrize("era", ["0.13", "0.29", "0.29 with a shared vineyard"])
def test_the_api_server_accepts_it(kube, era):
    shared = config(vineyard={"deployment_name": "store"})
    arguments = flags() if era == "0.13" else ["--config", wrapped(EVERYTHING if era == "0.29" else shared)]
    text = dry_run(kube, [*arguments, *kube.place]).exits(0).out
    kube.namespace.kubectl("wait", "--for=create", "serviceaccount/default")
    assert "pod/gs-engine-" in kube.namespace.kubectl("create", "--dry-run=server", "-f", "-", stdin=text)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"num_worker": 2}, 'did you mean "--num_workers"?'),
        ({"instance_id": "A_b"}, "--instance_id"),
        ({"instance_id": "a" * 50}, "63 characters"),
        ({"num_workers": "0"}, "--num_workers"),
        ({"log_level": "loud"}, "--log_level"),
        ({"preemptive": "maybe"}, "--preemptive"),
        ({"k8s_engine_mem": "1GB"}, "--k8s_engine_mem"),
        ({"k8s_service_type": "nodeport"}, 'did you mean "NodePort"?'),
        ({"etcd_addrs": "host"}, "--etcd_addrs"),
        ({"hosts": "localhost,far"}, 'cannot start anything on "far"'),
        ({"vineyard_socket": "/s"}, "--vineyard_socket"),
        ({"cluster_type": "hosts"}, "--mount_dataset"),
        ({"k8s_volumes": "["}, "--k8s_volumes"),
        ({"k8s_volumes": json.dumps({"dataset": VOLUMES["edges"]})}, "taken by a built-in volume"),
        (
            {"k8s_volumes": json.dumps({"v": {"type": "emptyDir"}})},
            "--k8s_volumes.v: a volume needs type, field and mounts",
        ),
        ({"mount_dataset": "/a"}, 'the mountPath "/a"'),
    ],
)
def test_a_flag_is_refused_by_name(local, changes, phrase):
    dry_run(local, flags(**changes)).exits(2, phrase)


@pytest.mark.parametrize(
    ("sections", "phrase"),
    [
        ({"session": {"instance_id": None}}, "session.instance_id"),
        ({"session": {"num_worker": 1}}, 'session.num_worker: unknown key "num_worker"; did you mean'),
        ({"launcher_type": "operator"}, "launcher_type"),
        ({"engines": "gae,glt"}, "enabled_engines: graphlearn-torch"),
        ({"kubernetes_launcher": {"deployment_mode": "lazy"}}, "kubernetes_launcher.deployment_mode"),
        ({"kubernetes_launcher": {"mars": {"enable": True}}}, "kubernetes_launcher.mars.enable"),
        ({"kubernetes_launcher": {"volumes": "{}"}}, "kubernetes_launcher.volumes: expected base64"),
        ({"hosts_launcher": {"hosts": ["far"]}}, "hosts_launcher.hosts"),
    ],
)
def test_a_setting_is_refused_by_name(local, sections, phrase):
    dry_run(local, ["--config", wrapped(config(**sections))]).exits(2, phrase)
