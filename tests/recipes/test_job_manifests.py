"""Manifests and Submarine's specs, as `--dry-run` converts them."""

import json
import socket

import pytest
import yaml

from support.cluster import ROOT, kubectl
from support.jobs import UPSTREAM, convert, job, on_each_rank, pods_of, replicas, spark, submit
from support.muster import BINARY
from support.operators import definition, own_definitions, serving, upstream_definitions


def experiment(**role):
    meta = {"name": "demo", "framework": "tensorflow", "cmd": "python train.py"}
    return {"meta": meta, "environment": {"image": "example/train"}, "spec": {"Worker": role}}


@pytest.mark.disruptive
@pytest.mark.parametrize("mpi", ["v1", "v2beta1"])
def test_the_api_server_accepts_every_example_both_ways(kube, mpi):
    files = [ROOT / "examples/pytorch-job.yaml"]
    own = [
        spark(),
        experiment(resources="cpu=1"),
        job("MPIJob", {"Launcher": replicas(), "Worker": replicas()}, version=mpi),
    ]
    for number, manifest in enumerate(own):
        files.append(kube.folder / f"{number}.json")
        files[-1].write_text(json.dumps(manifest))
    definitions = own_definitions(mpi)
    if UPSTREAM.exists():
        kinds = [f"kubeflow.org_{name}" for name in ("tfjobs", "pytorchjobs", f"mpijobs.{mpi}")]
        definitions = upstream_definitions(*kinds, "sparkoperator.k8s.io_sparkapplications")
        definitions += [definition("JAXJob"), definition("XGBoostJob")]
        for pattern in (
            "tfjob-*",
            "pytorchjob-*",
            "jaxjob-*",
            "xgboostjob-*",
            f"mpijob-{mpi}-*",
            "spark*",
            "submarine-experiment-*",
        ):
            files += UPSTREAM.glob(f"examples/{pattern}")
    kube.namespace.create("ServiceAccount", "spark-operator-spark")
    with serving(definitions):
        for file in files:
            for way, kind in [
                ("operator", "kind: (TFJob|PyTorchJob|JAXJob|XGBoostJob|MPIJob|SparkApplication)"),
                ("session", "kind: Pod"),
            ]:
                run = kube("submit", file, "--dry-run", f"--via={way}").exits(0)
                run.prints(kind)
                kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=run.out)


def test_scheduler_priority_and_queue_reach_the_pods(local):
    policy = {"cleanPodPolicy": "None", "schedulingPolicy": {"queue": "research", "priorityClass": "high"}}
    manifest = on_each_rank(["true"], 1, pod={"schedulerName": "volcano"}, spec={"runPolicy": policy})
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    batch = spark(batchScheduler="volcano", batchSchedulerOptions={"queue": "research", "priorityClassName": "high"})
    batch["metadata"] = manifest["metadata"]
    for each, count in [(manifest, 2), (batch, 3)]:
        run = convert(local, each).exits(0, "runs as a session")
        assert len(pods_of(run)) == count == run.out.count("kueue.x-k8s.io/queue-name")
        for pod in pods_of(run).values():
            assert (pod["spec"]["schedulerName"], pod["spec"]["priorityClassName"]) == ("volcano", "high")
            assert pod["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] == "research"


def test_an_mpi_launcher_that_runs_no_rank_sees_no_gpu(local):
    for is_worker in (False, True):
        manifest = job(
            "MPIJob", {"Launcher": replicas(["mpirun"]), "Worker": replicas()}, runLauncherAsWorker=is_worker
        )
        env = pods_of(convert(local, manifest))["demo-launcher"]["spec"]["containers"][0]["env"]
        assert ({"name": "NVIDIA_VISIBLE_DEVICES", "value": ""} in env) != is_worker


def test_sparks_memory_is_in_the_jvms_units_with_its_overhead(local):
    pods = pods_of(convert(local, spark(driver={"memory": "4g"}, executor={"memoryOverhead": "100"})))
    limits = {name: pod["spec"]["containers"][0]["resources"]["limits"]["memory"] for name, pod in pods.items()}
    assert limits == {"demo-driver": "5734Mi", "demo-executor-0": "612Mi", "demo-executor-1": "612Mi"}


def test_what_kubectl_get_adds_is_left_out_and_numbers_stay_text(local):
    manifest = on_each_rank(["train", 5], env=[{"name": "STEPS", "value": 10}])
    manifest["metadata"] |= {"uid": "1", "resourceVersion": "2", "managedFields": [{"manager": "kubectl"}]}
    sent = yaml.safe_load(convert(local, {**manifest, "status": {"conditions": []}}, "--via=operator").exits(0).out)
    assert sent["metadata"] == {"name": "demo"} and "status" not in sent
    container = sent["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    assert (container["command"], container["env"][0]["value"]) == (["train", "5"], "10")


def test_yaml_is_read_as_kubectl_reads_it(local):
    volumes = {"volumes": [{"name": "key", "secret": {"defaultMode": "MODE"}}], "hostNetwork": "FLAG"}
    text = yaml.safe_dump(on_each_rank(["FLAG", "MODE"], 0, pod=volumes)).replace("MODE", "0400").replace("FLAG", "yes")
    spec = pods_of(convert(local, text))["demo-master-0"]["spec"]
    (secret,) = [volume["secret"] for volume in spec["volumes"] if "secret" in volume]
    assert spec["hostNetwork"] is True and secret["defaultMode"] == 0o400
    assert spec["containers"][0]["command"][-3:] == ["--", "yes", "0400"]


def test_an_mpi_workers_probes_go_with_its_sshd(local):
    worker = replicas(["/usr/sbin/sshd", "-De"], readinessProbe={"tcpSocket": {"port": 22}})
    run = convert(local, job("MPIJob", {"Launcher": replicas(["mpirun"]), "Worker": worker}))
    assert "demo-worker-0" in pods_of(run) and "readinessProbe" not in run.out


def test_a_submarine_spec_comes_from_stdin(local):
    writer, spec = socket.socketpair()  # As Node.js gives its children.
    spec.setblocking(False)
    with spec:
        run = local.spawn([BINARY, "submit", "-", "--dry-run", "--via=operator"], stdin=spec)
    with writer:
        # Much padding through a small buffer, so that muster finds it empty before the end.
        writer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
        text = json.dumps(experiment(replicas=2, resources="cpu=4, memory=2048M,gpu=1"))
        writer.sendall(text.ljust(500_000).encode())
    run.exits(0)
    container = yaml.safe_load(run.out)["spec"]["tfReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    assert container["resources"] == {"limits": {"cpu": "4", "memory": "2048M", "nvidia.com/gpu": "1"}}


@pytest.mark.parametrize(
    "manifest, words",
    [
        ({**spark(), "kind": "SparkAplication"}, 'did you mean "SparkApplication"?'),
        ({**spark(), "apiVersion": "sparkoperator.k8s.io/v1beta1"}, "is sparkoperator.k8s.io/v1beta2"),
        (on_each_rank(["true"], name="1st"), "starting with a letter"),
        (on_each_rank(["true"], -1), "Worker.replicas: it must be at least 0"),
        (on_each_rank(["true"], comand=["x"]), 'did you mean "command"?'),
        (on_each_rank(["true"], restart="Sometimes"), "Master.restartPolicy"),
        (job("PyTorchJob", {"Master": replicas(count=2)}), "at most 1"),
        (job("PyTorchJob", {"Workers": replicas()}), 'did you mean "Worker"?'),
        (job("PyTorchJob", {"Worker": replicas(name="main")}), 'a container named "pytorch"'),
        (job("TFJob", {"PS": replicas()}), "add a Worker"),
        (job("MPIJob", {"Worker": replicas()}), "needs a Launcher"),
        (job("TFJob", {"Worker": replicas()}, enableDynamicWorker=True), "spec.enableDynamicWorker: a session cannot"),
        (spark(driverPodDisruptionBudget=True), "driverPodDisruptionBudget: a session cannot"),
        (spark(dynamicAllocation={"enabled": True}), "dynamicAllocation.enabled: a session cannot"),
        (spark(sparkConf={"spark.kubernetes.driver.podTemplateFile": "a"}), "podTemplateFile: a session cannot"),
        (spark(driver={"memory": "1Gi"}), "such as 512m"),
        (experiment(resources="cpu=1,memroy=1G"), 'did you mean "memory"?'),
        (experiment(resources="memory=512m"), "write 512Mi"),
        (experiment(cmd="cd /code; python train.py"), "sh -c"),
        (experiment(cmd="python 'train.py"), "is not closed"),
        (experiment(cmd="cd /code && python train.py"), "sh -c"),
    ],
)
def test_refusals_name_the_field(local, manifest, words):
    run = convert(local, manifest, "--via=session").exits(2, words, "job.yaml:")
    assert run.out == ""


def test_this_machine_has_no_entrypoint(local):
    submit(local, on_each_rank(None), "-f").exits(2, "no image to supply the command")


@pytest.mark.parametrize(
    "flags, words",
    [
        (["absent.py"], "absent.py does not exist"),
        (["."], "name the file to run with --main"),
        (["a.py", "--ps=1"], "--ps needs --framework tensorflow"),
        (["a.py", "--memory=1GB"], "write 1Gi"),
        (["a.py", "--env=A"], "NAME=VALUE"),
        (["a.py", "--volume=data"], "CLAIM:/PATH"),
    ],
)
def test_run_refuses_bad_flags(local, flags, words):
    (local.folder / "a.py").touch()
    local("run", *flags).exits(2, words)


def test_runs_flags_reach_the_pods(local):
    (local.folder / "a.py").touch()
    flags = ["--framework=tensorflow", "--workers=2", "--ps=1", "--cpu=2", "--memory=1Gi", "--gpus=1", "--shm=2Gi"]
    flags += ["--resources=ps:gpu=0", "-e", "A=$b", "--volume=data:/data:ro", "--image=example/tf", "--dry-run"]
    pods = pods_of(local.spawn([BINARY, "run", "a.py", *flags]))
    assert set(pods) == {"a-ps-0", "a-worker-0", "a-worker-1"}
    spec = pods["a-worker-1"]["spec"]
    (container,) = spec["containers"]
    assert container["resources"]["limits"] == {"cpu": "2", "memory": "1Gi", "nvidia.com/gpu": "1"}
    assert pods["a-ps-0"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "0"
    assert {"name": "A", "value": "$$b"} in container["env"]
    assert {"name": "data", "mountPath": "/data", "readOnly": True} in container["volumeMounts"]
    assert {"name": "shared-memory", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}} in spec["volumes"]


def variables_of(run):
    def own(pod):
        env = {each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]}
        return {name: value for name, value in env.items() if not name.startswith("MUSTER_")}

    return {name: own(pod) for name, pod in pods_of(run).items()}


def test_a_jax_jobs_variables(local):
    run = convert(local, job("JAXJob", {"Worker": replicas(["true"], 2)})).exits(0)
    shared = {"COORDINATOR_ADDRESS": "demo-worker-0", "COORDINATOR_PORT": "6666", "NUM_PROCESSES": "2"}
    assert variables_of(run) == {
        f"demo-worker-{index}": {**shared, "PROCESS_ID": str(index), "PYTHONUNBUFFERED": "1"} for index in (0, 1)
    }


def test_an_xgboost_jobs_variables(local):
    port = [{"name": "xgboostjob-port", "containerPort": 9991}]
    roles = {"Master": replicas(["true"]), "Worker": replicas(["true"], 2, ports=port)}
    master = {"MASTER_ADDR": "demo-master-0", "MASTER_PORT": "9999", "PYTHONUNBUFFERED": "1"}
    shared = {**master, "WORLD_SIZE": "3", "WORKER_PORT": "9991", "WORKER_ADDRS": "demo-worker-0,demo-worker-1"}
    assert variables_of(convert(local, job("XGBoostJob", roles)).exits(0)) == {
        f"demo-{name}": {**shared, "RANK": str(rank)} for rank, name in enumerate(["master-0", "worker-0", "worker-1"])
    }
    alone = convert(local, job("XGBoostJob", {"Master": replicas(["true"])})).exits(0)
    assert variables_of(alone) == {"demo-master-0": {**master, "WORLD_SIZE": "1", "RANK": "0"}}
    convert(local, job("XGBoostJob", {"Worker": replicas(["true"])})).exits(2, "needs a Master")


def test_sparks_settings_shape_its_pods(local):
    settings = {
        "driver.annotation.team": "blue",
        "executor.label.tier": "spot",
        "node.selector.disk": "ssd",
        "executor.node.selector.disk": "nvme",
        "driverEnv.MODE": "full",
        "executor.secretKeyRef.TOKEN": "keys:token",
        "executor.limit.cores": "2",
        "executor.volumes.persistentVolumeClaim.data.mount.path": "/data",
        "executor.volumes.persistentVolumeClaim.data.mount.readOnly": "true",
        "executor.volumes.persistentVolumeClaim.data.options.claimName": "lake",
        "container.image.pullSecrets": "first,second",
        "file.upload.path": "/tmp/uploads",
        "submission.waitAppCompletion": "false",
    }
    run = convert(local, spark(sparkConf={f"spark.kubernetes.{key}": value for key, value in settings.items()}))
    driver, executor = (pods_of(run)[name] for name in ("demo-driver", "demo-executor-0"))
    assert driver["metadata"]["annotations"]["team"] == "blue" and "team" not in executor["metadata"]["annotations"]
    assert executor["metadata"]["labels"]["tier"] == "spot" and "tier" not in driver["metadata"]["labels"]
    assert [pod["spec"]["nodeSelector"] for pod in (driver, executor)] == [{"disk": "ssd"}, {"disk": "nvme"}]
    assert driver["spec"]["imagePullSecrets"] == [{"name": "first"}, {"name": "second"}]
    assert {"name": "MODE", "value": "full"} in driver["spec"]["containers"][0]["env"]
    (container,) = executor["spec"]["containers"]
    assert {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}} in container["env"]
    assert container["resources"]["limits"]["cpu"] == "2" and "workingDir" not in container
    assert {"name": "data", "mountPath": "/data", "readOnly": True} in container["volumeMounts"]
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "lake"}} in executor["spec"]["volumes"]
    assert "spark.kubernetes" not in run.out


@pytest.mark.parametrize(
    "spec, expected",
    [
        ({"driver": {"serviceAccount": "reader"}}, "reader"),
        ({"driver": {"serviceAccount": "reader"}, "executor": {"serviceAccount": "own"}}, "own"),
        ({"sparkConf": {"spark.kubernetes.authenticate.driver.serviceAccountName": "reader"}}, "reader"),
    ],
)
def test_executors_have_the_drivers_account_unless_they_name_one(local, spec, expected):
    assert pods_of(convert(local, spark(**spec)))["demo-executor-1"]["spec"]["serviceAccountName"] == expected


def test_a_refusal_lists_all_its_causes(local):
    first = spark(
        monitoring={"exposeDriverMetrics": True}, sparkConf={"spark.master": "yarn"}, driver={"colour": "red"}
    )
    run = convert(local, [first, on_each_rank(["true"], name="other", comand=["x"])], "--via=session")
    run.exits(2, "spec.monitoring:", "spark.master:", "driver.colour:", 'did you mean "command"?')


@pytest.mark.parametrize("most, warns", [({}, True), ({"maxReplicas": 3}, False)])
def test_an_elastic_job_that_leaves_a_pod_out_gets_a_warning(local, most, warns):
    run = convert(local, on_each_rank(["true"], spec={"elasticPolicy": {"rdzvBackend": "c10d", **most}})).exits(0)
    assert ("so 1 pod will be left out; set maxReplicas to 3" in run.err) == warns
