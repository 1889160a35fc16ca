"""One manifest of each kind whose programs run any script, for comparing a session with the real operator."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

from support import controllers, kinds
from support.images import load_image
from support.jobs import PYTHON, SPARK_HOME, job, replicas, spark
from support.muster import sh

IDLE = "exec sleep 300"


@dataclasses.dataclass
class Compared:
    operator: Callable
    # It takes the script of the program that decides, that of the others, how often the first may restart, and the
    # arguments of `kinds.template` for all pods.
    manifest: Callable
    pods: int
    ends: bool = True
    has_start_order: bool = False
    # What its namespace needs beforehand.
    prepare: Callable = lambda namespace: None


def training(kind, chief, others, version="v1"):
    def make(main, other, restarts=0, **keys):
        policy = "OnFailure" if restarts else "Never"
        if other == IDLE and others == ["Worker"] and kind != "MPIJob":
            other = "true"  # Ranks end, and only servers do not.
        roles = {chief: replicas(sh(main), 1, policy, **keys)} | {
            role: replicas(sh(other), 2, policy, **keys) for role in others
        }
        # The training operator gives up as soon as the restarts have reached the limit.
        return [
            job(
                kind,
                roles,
                version=version,
                runPolicy={"backoffLimit": 2 * restarts} if restarts or version != "v1" else {},
            )
        ]

    return make


def on_first_rank(variable, main, other):
    return sh(f'if [ "${variable}" = 0 ]; then {main}; else {other}; fi')


def jax(main, _, restarts=0, **keys):
    command = on_first_rank("PROCESS_ID", main, main if main.endswith(IDLE) else "true")
    return [job("JAXJob", {"Worker": replicas(command, 3, "OnFailure" if restarts else "Never", **keys)})]


def batch(main, _, restarts=0, pod=None, **container):
    command = on_first_rank("JOB_COMPLETION_INDEX", main, main if main.endswith(IDLE) else "true")
    made = kinds.batch_job(command, 3, {**(pod or {}), "subdomain": "demo"}, container, backoffLimit=restarts)
    return [kinds.headless("demo", {"job-name": "demo"}), made]


def jobset(main, other, restarts=0, pod=None, **container):
    keys = {"pod": pod, "container": container}
    jobs = [
        kinds.replicated("workers", sh(other), replicas=2, **keys),
        kinds.replicated("driver", sh(main), depends={"workers": "Ready"}, **keys),
    ]
    policies = {
        "successPolicy": {"operator": "All", "targetReplicatedJobs": ["driver"]},
        "failurePolicy": {"maxRestarts": restarts},
    }
    return [kinds.job_set(*jobs, coordinator={"replicatedJob": "driver"}, **policies)]


def trainjob(policy):
    def make(main, other, restarts=0, pod=None, **container):
        own = kinds.runtime(policy, {**(pod or {}), "restartPolicy": "Never"}, container, backoffLimit=restarts)
        command = on_first_rank("JOB_COMPLETION_INDEX", main, main if main.endswith(IDLE) else "true")
        if "mpi" in policy:
            own["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]["containers"][
                0
            ]["command"] = sh(other)
        return [own, kinds.train_job(command, "own", "TrainingRuntime", numNodes=2 if "mpi" in policy else 3)]

    return make


def lws(main, _, restarts=0, **keys):
    return [kinds.leader_worker_set(sh(main), 3, spec={"startupPolicy": "LeaderReady"}, **keys)]


def ray_spec(other, **keys):
    # KubeRay joins the words without quotes, and puts `ray start` behind them.
    prepare = other.removesuffix(IDLE).rstrip("; ") or "true"
    return kinds.ray_cluster_spec(kinds.ray_image(), 1, command=[prepare], **keys)


def rayjob(main, other, restarts=0, **keys):
    return [kinds.ray_job(f"sh -c '{main}'", ray_spec(other, **keys), backoffLimit=restarts)]


def raycluster(main, _, restarts=0, **keys):
    return [kinds.manifest("ray.io/v1", "RayCluster", ray_spec(main, **keys))]


def daskjob(main, other, restarts=0, **keys):
    cluster = kinds.dask_cluster_spec(1, sh(other), sh(other), **keys)
    return [kinds.dask_job(sh(main), cluster, "OnFailure" if restarts else "Never", **keys)]


def daskcluster(main, _, restarts=0, **keys):
    return [kinds.dask_cluster(2, sh(main), sh(main), **keys)]


# It does what the entrypoint of Spark's images does.
SPARK_ENTRYPOINT = r"""PATH=$SPARK_HOME/bin:$PATH
[ "$1" = executor ] && exec spark-class org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
    --driver-url "$SPARK_DRIVER_URL" --executor-id "$SPARK_EXECUTOR_ID" --cores "$SPARK_EXECUTOR_CORES" \
    --app-id "$SPARK_APPLICATION_ID" --hostname "$SPARK_EXECUTOR_POD_IP" --podName "$SPARK_EXECUTOR_POD_NAME"
shift
exec spark-submit --conf "spark.driver.bindAddress=$SPARK_DRIVER_BIND_ADDRESS" --deploy-mode client "$@"
"""
SPARK_PROGRAM = """
import subprocess, sys, threading, pyspark
main, other = sys.argv[1:]
if "sleep" in main:
    task = pyspark.SparkContext().parallelize([other], 1)
    threading.Thread(target=task.foreach, args=[lambda script: subprocess.call(script, shell=True, stdout=2)]).start()
sys.exit(subprocess.call(main, shell=True))
"""


@functools.cache
def spark_image():
    env = ["PATH=/usr/bin", f"SPARK_HOME={SPARK_HOME}", f"PYSPARK_PYTHON={PYTHON}"]
    load_image(
        ["spark:test"], Env=env, Entrypoint=["bash", "-c", SPARK_ENTRYPOINT, "entrypoint"], WorkingDir="/var/tmp"
    )
    return "spark:test"


def let_pods_make_pods(namespace):
    accounts = f"--group=system:serviceaccounts:{namespace.name}"
    namespace.kubectl("create", "rolebinding", "driver", "--clusterrole=cluster-admin", accounts)


def spark_application(main, other, restarts=0, pod=None, **container):
    pod = pod or {}
    pod = {**pod, "volumes": [*pod.get("volumes", []), {"name": "code", "configMap": {"name": "code"}}]}
    mounts = [*container.get("volumeMounts", []), {"name": "code", "mountPath": "/code"}]
    sides = {
        side: {"template": kinds.template(pod=pod, name=f"spark-kubernetes-{side}", volumeMounts=mounts)}
        for side in ("driver", "executor")
    }
    sides["executor"]["instances"] = 1
    policy = (
        {"type": "OnFailure", "onFailureRetries": restarts, "onFailureRetryInterval": 1}
        if restarts
        else {"type": "Never"}
    )
    made = spark(
        image=spark_image(),
        mainApplicationFile="local:///code/main.py",
        arguments=[main, other],
        restartPolicy=policy,
        **sides,
    )
    return [kinds.core("ConfigMap", "code", data={"main.py": SPARK_PROGRAM}), made]


COMPARED = {
    "PyTorchJob": Compared(controllers.training, training("PyTorchJob", "Master", ["Worker"]), 3, has_start_order=True),
    "TFJob": Compared(controllers.training, training("TFJob", "Chief", ["PS"]), 3),
    "XGBoostJob": Compared(controllers.training, training("XGBoostJob", "Master", ["Worker"]), 3),
    "JAXJob": Compared(controllers.training, jax, 3),
    "MPIJob": Compared(controllers.mpi, training("MPIJob", "Launcher", ["Worker"], "v2beta1"), 3),
    "Job": Compared(contextlib.nullcontext, batch, 3),
    "JobSet": Compared(controllers.jobset, jobset, 3, has_start_order=True),
    "TrainJob": Compared(controllers.trainer, trainjob({"torch": {}}), 3),
    "TrainJob for JAX": Compared(controllers.trainer, trainjob({"jax": {}}), 3, ends=False),
    "TrainJob for XGBoost": Compared(controllers.trainer, trainjob({"xgboost": {}}), 3, ends=False),
    "TrainJob for MPI": Compared(controllers.trainer, trainjob({"mpi": {"numProcPerNode": 2}}), 3, ends=False),
    "LeaderWorkerSet": Compared(controllers.lws, lws, 3, ends=False, has_start_order=True),
    "RayJob": Compared(controllers.kuberay, rayjob, 3, has_start_order=True),
    "RayCluster": Compared(controllers.kuberay, raycluster, 2, ends=False, has_start_order=True),
    "SparkApplication": Compared(
        controllers.spark, spark_application, 2, has_start_order=True, prepare=let_pods_make_pods
    ),
    "DaskJob": Compared(controllers.dask, daskjob, 3),
    "DaskCluster": Compared(controllers.dask, daskcluster, 3, ends=False),
}
