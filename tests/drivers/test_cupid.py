"""Cupid cannot be had. Its manifests are held against what its deployer wrote, and the waiting and the rolling back are
tested on the real cluster, behind a gateway that takes the dialect out."""

import base64
import json
import re

import pytest
import yaml

from support.cluster import IMAGE
from support.gateway import Gateway
from support.graphscope import wrapped
from support.muster import BINARY

GIB = 1 << 30
# As the PyODPS client sends them.
KEYS = {
    "image": "mars",
    "image_registry": "registry.example",
    "namespace": "ignored",
    **{"scheduler_num": 1, "scheduler_cpu": 4, "scheduler_mem": 16 * GIB},
    **{"worker_num": 2, "worker_cpu": 8, "worker_mem": 32 * GIB, "min_worker_num": None, "worker_cache_mem": "15G"},
    **{"worker_disk_num": 2, "worker_disk_size": int(1.5 * GIB), "worker_spill_paths": ["/spill"]},
    **{"web_num": 1, "web_cpu": 1, "web_mem": 2 * GIB},
    **{
        "with_notebook": True,
        "notebook_cpu": 1,
        "notebook_mem": 2 * GIB,
        "notebook_extra_env": {"JUPYTER_TOKEN": "hunter2"},
    },
    **{"with_graphscope": True, "coordinator_cpu": 1, "coordinator_mem": 2 * GIB},
    "extra_env": {"SHARED": "yes"},
    "extra_modules": ["odps.mars_extension"],
    "pre_stop_command": ["rm", "-rf", "/tmp/mars"],
    "node_blacklist": ["node-1"],
    "instance_idle_timeout": 600,
    "timeout": None,
}
NAMES = ["marsscheduler", "marsworker", "marsweb", "gscoordinator", "marsnotebook"]
FIELDS = {"MARS_K8S_POD_NAME", "MARS_K8S_POD_NAMESPACE", "MARS_K8S_POD_IP", "MARS_CONTAINER_IP"}


@pytest.mark.parametrize("hyper", [False, True])
def test_the_manifests(local, hyper):
    env = {"KUBE_API_ADDRESS": '"http://127.0.0.1:9"', "KUBE_NAMESPACE": '"instance"'}
    command = [
        BINARY,
        "mars",
        "--cupid",
        "--dry-run",
        "--log-level",
        "DEBUG",
        "--log-format",
        "%(message)s",
        wrapped(KEYS),
    ]
    run = local.spawn(command, env={**env, "VM_ENGINE_TYPE": "hyper" if hyper else "runc"}).exits(0)
    role, binding, *controllers = yaml.safe_load_all(run.out)
    assert role["rules"][0]["resources"] == ["pods", "replicationcontrollers/scale"]
    assert role["rules"][0]["verbs"] == ["get", "watch", "list", "patch"]
    assert (binding["roleRef"]["name"], binding["subjects"][0]["name"]) == ("mars-pod-operator", "default")
    assert [each["metadata"]["name"] for each in controllers] == NAMES

    statistics = {} if hyper else {"MARS_MEM_USE_CGROUP_STAT": "1", "MARS_CPU_USE_PROCESS_STAT": "1"}
    others = {} if hyper else {"MARS_USE_CGROUP_STAT": "1"}
    modules = {"MARS_LOAD_MODULES": "odps.mars_extension"}

    def served(port, variable, **more):
        return {"MARS_K8S_SERVICE_PORT": port, variable: port, **more} if hyper else {}

    own = {
        "marsscheduler": {"MARS_DISABLE_FAILOVER": "1", "MARS_INSTANCE_IDLE_TIMEOUT": "600", **statistics, **modules},
        "marsworker": {
            **{"MARS_LOCK_FREE_FILEIO": "1", "MARS_DISABLE_PROC_RECOVER": "1", "MARS_PLASMA_LIMIT": "95%"},
            **{"MARS_MIN_CACHE_MEM_SIZE": "10%", "MARS_CACHE_MEM_SIZE": str(15 * GIB), **statistics, **modules},
            **{"MARS_SPILL_DIRS": "/diskdriver0:/diskdriver1:/mnt/hostpath0"},
            **({} if hyper else {"MARS_K8S_REMOUNT_SHM": "1"}),
        },
        "marsweb": {**served("50002", "MARS_UI_PORT"), **others, **modules},
        "marsnotebook": {**served("50003", "MARS_NOTEBOOK_PORT"), **others, "JUPYTER_TOKEN": "hunter2"},
        "gscoordinator": {**served("64800", "GS_COORDINATOR_GATEWAY_PORT", GS_COORDINATOR_PORT="63800"), **others},
    }
    for controller in controllers:
        name, template = controller["metadata"]["name"], controller["spec"]["template"]
        module = name.removeprefix("mars")
        part = module.removeprefix("gs")
        pod, (container,) = template["spec"], template["spec"]["containers"]
        assert (controller["kind"], controller["metadata"]["namespace"]) == ("ReplicationController", "instance")
        assert template["metadata"]["labels"] == {"mars/service-type": name} and container["name"] == name
        assert container["image"] == "registry.example/mars:v0.6.11"
        assert container["command"][:2] == ["/srv/entrypoint.sh", f"odps.mars_extension.legacy.deploy.{module}"]
        assert module == "gscoordinator" or container["command"][2:] == (
            ["-p", "50002"] if hyper and part == "web" else []
        )
        assert container["enableChannel"] is container["enableNativeLib"] is True and "readinessProbe" not in container
        assert container["lifecycle"]["preStop"]["exec"]["command"] == KEYS["pre_stop_command"]
        assert pod["restartPolicy"] == "Never" and pod.get("hostNetwork", False) is not hyper
        assert hyper or pod["dnsPolicy"] == "ClusterFirstWithHostNet"
        assert '"NotIn", "values": ["node-1"]' in json.dumps(pod["affinity"])
        cpu, memory = str(KEYS[f"{part}_cpu"]), str(KEYS[f"{part}_mem"])
        amounts = {"cpu": cpu, "memory": memory}
        assert container["resources"] == {"requests": amounts, **({"limits": amounts} if part == "worker" else {})}
        assert {each["name"] for each in container["env"] if "valueFrom" in each} == FIELDS
        assert {each["name"]: each["value"] for each in container["env"] if "value" in each} == {
            **{"MARS_POD_ROLE": module, "MARS_CPU_TOTAL": cpu, "MKL_NUM_THREADS": cpu, "MARS_MEMORY_TOTAL": memory},
            **{"KUBE_API_ADDRESS": "http://127.0.0.1:9", "KUBE_NAMESPACE": "instance", "SHARED": "yes", **own[name]},
        }
    disk = {"deviceSize": "2g", "timeout": 120, "renewInterval": 3}
    volumes = controllers[1]["spec"]["template"]["spec"]["volumes"]
    assert volumes[1] == {"name": "diskdriver-volume1", "diskDriverEphemeralDevice": disk}


def translate(request):
    if request.creates("replicationcontrollers"):
        controller = json.loads(request.body)
        pod = controller["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        # As on a cluster that knows no node affinity.
        pod.pop("affinity")
        pod |= {"restartPolicy": "Always", "terminationGracePeriodSeconds": 0, "volumes": []}
        command = ["sh", "-c", 'echo "$@"; exec sleep 300', *container["command"]]
        pod["containers"] = [{"name": container["name"], "image": IMAGE, "command": command}]
        request.body = json.dumps(controller).encode()
        request.headers["content-length"] = len(request.body)


def deploy(kube, gateway, **keys):
    env = {"KUBE_API_ADDRESS": f'"http://127.0.0.1:{gateway.port}"', "KUBE_NAMESPACE": f'"{kube.namespace.name}"'}
    return kube.spawn([BINARY, "mars", "--cupid", wrapped({**KEYS, **keys})], env={**env, "VM_ENGINE_TYPE": "hyper"})


def objects(kube):
    return kube.namespace.get("replicationcontrollers,roles,rolebindings,services")["items"]


@pytest.mark.own_cluster
def test_it_waits_for_every_role_and_exits(kube):
    with Gateway(secure=False) as gateway:
        gateway.intercept = translate
        run = deploy(kube, gateway, node_blacklist=["absent"]).exits(0)
    assert re.search(r"web is at 10\.\S+:50002", run.err) and re.search(r"notebook is at 10\.\S+:50003", run.err)
    workers = kube.namespace.get("pods", "-l", "mars/service-type=marsworker")["items"]
    given = json.loads(base64.b64decode(kube("logs", "marsscheduler", "--only=coordinator*").exits(0).out.split()[-1]))
    assert given["worker_pod_name_list"] == [pod["metadata"]["name"] for pod in workers]
    assert given["worker_pod_ip_list"] == [pod["status"]["podIP"] for pod in workers] and given["num_workers"] == 2

    dumps = {file.name: file.read_text() for file in kube.folder.glob("pod_*.json")}
    assert set(dumps) == {f"pod_{name}.json" for name in NAMES}
    assert "JUPYTER_TOKEN" in dumps["pod_marsnotebook.json"] and "hunter2" not in "".join(dumps.values())
    assert re.search(r"^marsscheduler +Running +6/6 +mars", kube("list").exits(0).out, re.M)
    kube("delete", "marsscheduler").exits(0)
    kube.namespace.await_removal("replicationcontrollers,roles,rolebindings,pods", "--all")


@pytest.mark.own_cluster
def test_a_pod_on_a_blacklisted_node_does_not_count(kube):
    with Gateway(secure=False) as gateway:
        gateway.intercept = translate
        run = deploy(kube, gateway, node_blacklist=["node-1", "node-2"], timeout=3)
        run.exits(125, "has landed on the blacklisted node", "within the timeout of 3s: 0 of 2 worker pods")
    assert objects(kube) == []


@pytest.mark.own_cluster
def test_a_refusal_removes_only_what_it_has_made(kube):
    kube.namespace.kubectl("create", "role", "mars-pod-operator", "--verb=get", "--resource=pods")
    with Gateway(secure=False) as gateway:
        deploy(kube, gateway).exits(125, "enableChannel")
    assert [each["kind"] for each in objects(kube)] == ["Role"]
    assert kube.namespace.get("namespace", kube.namespace.name)["status"]["phase"] == "Active"
