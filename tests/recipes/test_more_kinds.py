"""Jobs, JobSets, TrainJobs, Ray, Dask and LeaderWorkerSets, as `--dry-run` converts them."""

import codecs
import hashlib
import re

import pytest
import yaml

from support import kinds
from support.jobs import UPSTREAM, convert, on_each_rank, pods_of
from support.kinds import batch_job, core, job_set, ray_job, replicated, runtime, train_job
from support.muster import BINARY

RUN = ["python3", "train.py"]
PORTS = [{"name": "web", "containerPort": 8080}]
SAMPLES = {
    "PyTorchJob": on_each_rank(RUN, ports=PORTS),
    "Job": batch_job(RUN, 2, container={"ports": PORTS}),
    "JobSet": job_set(
        replicated("a", RUN, 2, 2, container={"ports": PORTS}), replicated("b", RUN, container={"ports": PORTS})
    ),
    "TrainJob": train_job(RUN, numProcPerNode=2),
    "RayJob": ray_job("python3 train.py", kinds.ray_cluster_spec(ports=PORTS)),
    "RayCluster": kinds.ray_cluster(ports=PORTS),
    "DaskJob": kinds.dask_job(RUN),
    "DaskCluster": kinds.dask_cluster(),
    "LeaderWorkerSet": kinds.leader_worker_set(RUN, 3, 2, ports=PORTS),
}


def session(local, manifest):
    return pods_of(convert(local, manifest, "--via=session"))


def env_of(pod):
    return {each["name"]: each.get("value") for each in pod["spec"]["containers"][0]["env"]}


def with_quoted_numbers(part):
    if isinstance(part, dict):
        return {key: with_quoted_numbers(value) for key, value in part.items()}
    if isinstance(part, list):
        return [with_quoted_numbers(item) for item in part]
    return str(part) if type(part) is int else part


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_file_as_people_save_it_gives_the_same_objects(local, kind):
    def objects(content, way):
        file = local.folder / "job.yaml"
        file.write_bytes(content)
        return list(yaml.safe_load_all(local.spawn([BINARY, "submit", file, "--dry-run", way]).exits(0).out))

    text = yaml.safe_dump(with_quoted_numbers(SAMPLES[kind]))
    text = re.sub("^  name: demo$", "  name: &name demo\n  labels: {app: *name}", text, flags=re.M)
    saved = codecs.BOM_UTF8 + f"# café\n---\n{text}---\n".replace("\n", "\r\n").encode()
    clean = yaml.safe_dump({**SAMPLES[kind], "metadata": {"name": "demo", "labels": {"app": "demo"}}}).encode()
    for way in ("--via=session", "--via=operator"):
        assert objects(saved, way) == objects(clean, way) != []


def test_upstreams_samples_convert(local):
    patterns = ("job-*", "jobset-*", "trainjob-*", "rayjob-*", "leaderworkerset-*")
    files = [file for pattern in patterns for file in UPSTREAM.glob(f"examples/{pattern}")]
    if not files:
        pytest.skip("upstream's samples (name their folder in MUSTER_TEST_UPSTREAM)")
    for file in files:
        assert session(local, file.read_text()), file


def test_a_jobsets_pods_know_their_places(local):
    jobs = [replicated("a", RUN, 2, 2), {**replicated("b", RUN), "groupName": "rest"}]
    pods = session(local, job_set(*jobs, network={"subdomain": "net"}, coordinator={"replicatedJob": "b"}))
    assert list(pods) == ["demo-a-0-0", "demo-a-0-1", "demo-a-1-0", "demo-a-1-1", "demo-b-0-0"]
    pod = pods["demo-b-0-0"]
    expected = {"job-global-index": "2", "global-replicas": "3", "job-group-index": "0", "group-replicas": "1"}
    expected |= {"coordinator": "demo-b-0-0.net", "restart-attempt": "0"}
    expected["job-key"] = hashlib.sha1(b"default/demo-b-0").hexdigest()
    for part in ("labels", "annotations"):
        assert {key: pod["metadata"][part][f"jobset.sigs.k8s.io/{key}"] for key in expected} == expected
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == ("demo-b-0-0", "net")


@pytest.mark.parametrize(
    "trainer, expected",
    [
        ({}, "1"),
        ({"resourcesPerNode": {"requests": {"cpu": "2500m"}}}, "3"),
        ({"resourcesPerNode": {"limits": {"cpu": 4, "nvidia.com/gpu": 2}}}, "auto"),
        ({"numProcPerNode": 5}, "5"),
    ],
)
def test_how_many_processes_a_trainjobs_node_has(local, trainer, expected):
    env = env_of(session(local, train_job(RUN, **trainer))["demo-node-0-1"])
    assert (env["PET_NPROC_PER_NODE"], env["PET_NODE_RANK"], env["PET_MASTER_ADDR"]) == (
        expected,
        "1",
        "demo-node-0-0.demo",
    )


def test_each_of_trainers_ways_to_change_a_pod(local):
    pod = {"nodeSelector": {"disk": "ssd"}, "containers": [{"name": "node", "env": [{"name": "A", "value": "b"}]}]}
    target = {"targetJobs": [{"name": "node"}]}
    patch = {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": {"spec": pod}}}}]}}
    for spec in (
        {"podSpecOverrides": [{**target, **pod}]},
        {"podTemplateOverrides": [{**target, "spec": pod}]},
        {"runtimePatches": [{"manager": "example.com/me", "trainingRuntimeSpec": {"template": patch}}]},
    ):
        made = session(local, train_job(RUN, spec=spec))["demo-node-0-0"]
        assert made["spec"]["nodeSelector"] == {"disk": "ssd"} and env_of(made)["A"] == "b"


def test_a_runtime_in_the_file_outranks_the_built_in_one(local):
    own = runtime({"jax": {}}, kind="ClusterTrainingRuntime")
    own["metadata"]["name"] = "torch-distributed"
    env = env_of(session(local, [own, train_job(RUN)])["demo-node-0-1"])
    assert env["JAX_COORDINATOR_ADDRESS"] == "demo-node-0-0.demo:29500" and "PET_NNODES" not in env


def test_the_built_in_runtime_for_mpi(local):
    pods = session(local, train_job(RUN, "deepspeed-distributed", numNodes=3, numProcPerNode=2))
    hosts = pods["demo-launcher-0-0"]["metadata"]["annotations"]["files.muster/hostfile"]
    assert hosts.splitlines() == [f"demo-{pod}.demo slots=2" for pod in ("launcher-0-0", "node-0-0", "node-0-1")]


def test_rays_command_and_the_size_of_a_group(local):
    spec = kinds.ray_cluster_spec(
        command=["prepare"], args=["--fast"], resources={"limits": {"cpu": "1500m", "memory": "1Gi"}}
    )
    params = {"include-dashboard": "false", "disable-usage-stats": "true", "verbose": "false"}
    spec["headGroupSpec"]["rayStartParams"] = params
    spec["workerGroupSpecs"][0] |= {"replicas": 9, "maxReplicas": 2, "numOfHosts": 2}
    pods = session(local, kinds.manifest("ray.io/v1", "RayCluster", spec))
    assert list(pods) == ["demo-head-0", *(f"demo-small-worker-{index}" for index in range(4))]
    line = pods["demo-head-0"]["spec"]["containers"][0]["command"][-1]
    assert line.startswith("prepare --fast && ulimit") and "verbose" not in line
    assert {
        "--head",
        "--block",
        "--disable-usage-stats",
        "--include-dashboard=false",
        "--num-cpus=2",
        f"--memory={1 << 30}",
    } <= set(line.split())


def test_rays_token_stays_out_of_its_pods(local):
    pods = session(local, ray_job("true"))
    assert [(env_of(pod)["RAY_AUTH_MODE"], "RAY_AUTH_TOKEN" in env_of(pod)) for pod in pods.values()] == [
        ("token", False)
    ] * 4


def rule(**keys):
    return {"failurePolicy": {"rules": [{"action": "FailJobSet", **keys}]}}


@pytest.mark.parametrize(
    "manifest, words",
    [
        (batch_job(RUN, pod={"restartPolicy": "Always"}), "restartPolicy: unknown value"),
        (batch_job(RUN, 20000), "at most 10000"),
        (batch_job(RUN, managedBy="kueue.x-k8s.io/multikueue"), "managedBy: a session cannot"),
        (batch_job(RUN, 2, successPolicy={"rules": [{"succeededIndexes": "1-2"}]}), "rising indexes below 2"),
        (job_set(replicated("a", RUN, depends={"c": "Ready"})), 'unknown value "c"'),
        (job_set(replicated("a", RUN, replicas=5000)), "at most 1000 Jobs"),
        (
            job_set(replicated("a", RUN), **rule(onJobFailureMessagePatterns=["x"])),
            "onJobFailureMessagePatterns: a session",
        ),
        (job_set(replicated("a", RUN), **rule(action="RestartJob")), "action: a session cannot"),
        (job_set(replicated("a", RUN), volumeClaimPolicies=[{"templates": []}]), "volumeClaimPolicies: a session"),
        (train_job(RUN, "torch"), "the ClusterTrainingRuntime torch is not in this file"),
        (train_job(["tune", "run"]), "the command `tune`"),
        (
            train_job(RUN, spec={"initializer": {"model": {"storageUri": "hf://a/b"}}}),
            "the runtime has no Job for this",
        ),
        (ray_job("true", submissionMode="InteractiveMode"), "submissionMode: a session cannot"),
        (ray_job("true", runtimeEnvYAML="pip: [a"), "runtimeEnvYAML"),
        (
            ray_job("true", {**kinds.ray_cluster_spec(), "enableInTreeAutoscaling": True}),
            "enableInTreeAutoscaling: a session",
        ),
        (
            kinds.manifest("kubernetes.dask.org/v1", "DaskCluster", {**kinds.dask_cluster_spec(), "idleTimeout": 5}),
            "idleTimeout",
        ),
        (kinds.leader_worker_set(RUN, spec={"startupPolicy": "Soon"}), "startupPolicy: unknown value"),
        ([core("ConfigMap", "a", date={}), batch_job(RUN)], 'did you mean "data"?'),
        ([core("Secret", "a"), core("Secret", "a"), batch_job(RUN)], "the Secret a stands twice"),
        ([core("Pod", "a", spec={}), batch_job(RUN)], 'neither runs nor creates the kind "Pod"'),
        (
            [{**core("Secret", "a"), "metadata": {"name": "a", "namespace": "far"}}, batch_job(RUN)],
            "names the namespace far",
        ),
    ],
)
def test_refusals_name_the_field(local, manifest, words):
    assert convert(local, manifest, "--via=session").exits(2, words, "job.yaml:").out == ""


def test_a_bad_value_hides_no_other_mistake(local):
    container = {"comand": ["x"], "resources": {"limits": {"memory": "1GB"}}}
    job = batch_job(RUN, "two", {"restartPolicy": "Always"}, container, completionMode="indexed")
    convert(local, job, "--via=session").exits(2, '"two"', '"Always"', '"comand"', "1GB", '"indexed"')


def test_a_new_name_that_a_service_would_miss_gets_a_warning(local):
    file = [kinds.headless("ranks", {"job-name": "demo"}), batch_job(RUN)]
    convert(local, file, "--name=other").exits(0, "the Service ranks selects job-name=demo, so it will not find")
    assert "warning" not in convert(local, file).exits(0).err


def test_a_file_without_a_job(local):
    convert(local, [core("ConfigMap", "a"), runtime({"torch": {}})]).exits(2, "job.yaml holds no job")
