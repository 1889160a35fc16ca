"""Manifests of the kinds that are not the training operator's."""

import functools

from support.cluster import IMAGE
from support.images import load_image

RAY_TOOLS = "/opt/muster-ray/bin"  # It has Dask too.
# tools/install-engines has turned Ray's detection of clouds off.
QUIET_RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_DOCKER_CPU_WARNING": "1"}
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
TRAINER = "trainer.kubeflow.org/v1alpha1"


def manifest(api, kind, spec, name="demo"):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def variables(values):
    return [{"name": name, "value": value} for name, value in values.items()]


def from_field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def template(command=None, pod=None, **container):
    container = {"name": "main", "image": IMAGE, **({"command": command} if command else {}), **container}
    # In an operator's pod the program is PID 1, which ignores TERM.
    return {"spec": {"terminationGracePeriodSeconds": 1, "containers": [container], **(pod or {})}}


def job_spec(command, size=1, pod=None, container=None, **keys):
    pods = template(command, {"restartPolicy": "Never", **(pod or {})}, **(container or {}))
    return {"completionMode": "Indexed", "parallelism": size, "completions": size, "template": pods, **keys}


def batch_job(*arguments, **keys):
    return manifest("batch/v1", "Job", job_spec(*arguments, **keys))


def headless(name, selector):
    return core("Service", name, spec={"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector})


def replicated(name, command, size=1, replicas=1, depends=None, **keys):
    order = {"dependsOn": [{"name": other, "status": status} for other, status in depends.items()]} if depends else {}
    spec = job_spec(command, size, **{"backoffLimit": 0, **keys})
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, **order}


def job_set(*jobs, **spec):
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": list(jobs), **spec})


def train_job(command, runtime="torch-distributed", kind="ClusterTrainingRuntime", spec=None, **trainer):
    trainer = {"image": IMAGE, "numNodes": 2, "command": command, **trainer}
    return manifest(
        TRAINER, "TrainJob", {"runtimeRef": {"name": runtime, "kind": kind}, "trainer": trainer, **(spec or {})}
    )


def runtime(policy, pod=None, container=None, kind="TrainingRuntime", **job):
    """It is named `own`. With a policy for MPI it has a launcher, and nodes that ask for sshd."""

    def part(name, command, trains):
        labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"} if trains else {}
        pods = template(command, pod, **{**(container or {}), "name": "node"})
        return {"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": pods, **job}}}

    spec = {"replicatedJobs": [part("node", None, True)]}
    if "mpi" in policy:
        spec = {"replicatedJobs": [part("node", ["/usr/sbin/sshd", "-De"], False), part("launcher", None, True)]}
        spec["successPolicy"] = {"operator": "All", "targetReplicatedJobs": ["launcher"]}
    return manifest(TRAINER, kind, {"mlPolicy": {"numNodes": 1, **policy}, "template": {"spec": spec}}, "own")


def leader_worker_set(command, size=2, groups=1, policy="RecreateGroupOnPodRestart", spec=None, **keys):
    group = {"size": size, "restartPolicy": policy, "workerTemplate": template(command, **keys)}
    return manifest(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        {"replicas": groups, "leaderWorkerTemplate": group, **(spec or {})},
    )


@functools.cache
def ray_image():
    """Ray and Dask are on its PATH."""
    load_image(["ray:test"], f"{RAY_TOOLS}:/usr/bin")
    return "ray:test"


def ray_cluster_spec(image=IMAGE, workers=2, **keys):
    def group(**params):
        pods = template(image=image, env=variables(QUIET_RAY), **keys)
        return {"rayStartParams": {"object-store-memory": "80000000", **params}, "template": pods}

    small = {"groupName": "small", "replicas": workers, "maxReplicas": 5, **group(**{"num-cpus": "1"})}
    return {
        "rayVersion": "2.61.0",
        "headGroupSpec": group(**{"num-cpus": "0"}),
        "workerGroupSpecs": [small],
        "authOptions": {"mode": "token"},
    }


def ray_cluster(*arguments, **keys):
    return manifest("ray.io/v1", "RayCluster", ray_cluster_spec(*arguments, **keys))


def ray_job(entrypoint, cluster=None, **spec):
    spec = {
        "entrypoint": entrypoint,
        "rayClusterSpec": cluster or ray_cluster_spec(),
        "shutdownAfterJobFinishes": True,
        **spec,
    }
    return manifest("ray.io/v1", "RayJob", spec)


def dask_cluster_spec(workers=2, scheduler=None, worker=None, **keys):
    ports = [{"name": "tcp-comm", "containerPort": 8786}]
    selector = {"dask.org/cluster-name": "demo", "dask.org/component": "scheduler"}
    service = {
        "type": "ClusterIP",
        "selector": selector,
        "ports": [{"name": "tcp-comm", "port": 8786, "targetPort": "tcp-comm"}],
    }
    worker = worker or [f"{RAY_TOOLS}/dask", "worker", "--name", "$(DASK_WORKER_NAME)", "--nthreads=1", "--no-nanny"]
    return {
        "scheduler": {
            **template(scheduler or [f"{RAY_TOOLS}/dask", "scheduler"], ports=ports, **keys),
            "service": service,
        },
        "worker": {**template(worker, **keys), "replicas": workers},
    }


def dask_cluster(*arguments, **keys):
    return manifest("kubernetes.dask.org/v1", "DaskCluster", dask_cluster_spec(*arguments, **keys))


def dask_job(command, cluster=None, restart="Never", pod=None, **keys):
    runner = template(command, {"restartPolicy": restart, **(pod or {})}, **keys)
    return manifest(
        "kubernetes.dask.org/v1", "DaskJob", {"job": runner, "cluster": {"spec": cluster or dask_cluster_spec()}}
    )


def mounting(name, path, **source):
    """The arguments of `template` for one volume."""
    return {"pod": {"volumes": [{"name": name, **source}]}, "volumeMounts": [{"name": name, "mountPath": path}]}
