"""The real PyTorch, TensorFlow, JAX, XGBoost, MPI and Spark, on a cluster with no operator and on this machine."""

import os
import re
import shutil
import subprocess

import pytest

from support.cluster import IMAGE, ROOT
from support.jobs import DDP, JAX_PYTHON, PYTHON, SPARK_HOME, TRAIN, assert_trained, job, replicas, spark, submit
from support.muster import BUILD, sh

pytestmark = pytest.mark.own_cluster
# These need both cores.
heavy = pytest.mark.disruptive

TENSORFLOW = """
import json, os, tensorflow as tf
config = json.loads(os.environ["TF_CONFIG"])
kind, index = config["task"]["type"], config["task"]["index"]
server = tf.distribute.Server(tf.train.ClusterSpec(config["cluster"]), job_name=kind, task_index=index)
if kind == "ps":
    server.join()
v1 = tf.compat.v1
with tf.Graph().as_default(), tf.device("/job:ps/task:0"):
    parts = v1.FIFOQueue(2, tf.int32, shared_name="parts")
    only_the_server = v1.ConfigProto(device_filters=["/job:ps", f"/job:worker/task:{index}"])
    with v1.Session(server.target, config=only_the_server) as session:
        session.run(parts.enqueue(tf.reduce_sum(tf.range(50 * index + 1, 50 * index + 51))))
        if index == 0:
            print("sum", session.run(parts.dequeue()) + session.run(parts.dequeue()))
"""

JAX = """
import os, jax
from jax.experimental.multihost_utils import process_allgather
rank, size = int(os.environ["PROCESS_ID"]), int(os.environ["NUM_PROCESSES"])
jax.distributed.initialize(os.environ["COORDINATOR_ADDRESS"] + ":" + os.environ["COORDINATOR_PORT"], size, rank)
print("sum", process_allgather(jax.numpy.arange(50 * rank + 1, 50 * rank + 51).sum()).sum())
"""

# Each rank has one of the three labels, so a model that knows them all was trained together.
XGBOOST = """
import os, socket, numpy, xgboost, xgboost.tracker
rank, size, port = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
host = socket.gethostbyname(os.environ["MASTER_ADDR"])
if rank == 0:
    tracker = xgboost.tracker.RabitTracker(size, host, port, sortby="task")
    tracker.start()
with xgboost.collective.CommunicatorContext(dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=str(rank)):
    part = xgboost.DMatrix(numpy.full((50, 1), rank), label=numpy.full(50, 10 * rank))
    model = xgboost.train({"eta": 1, "lambda": 0, "nthread": 1}, part, 3)
print("predicts", *model.predict(xgboost.DMatrix(numpy.arange(size).reshape(-1, 1))).round().astype(int))
if rank == 0:
    tracker.wait_for()
"""

PI = """
import os, random, time
from pyspark import SparkContext
context = SparkContext()
def count(seed):
    points = random.Random(seed)
    inside = sum(points.random() ** 2 + points.random() ** 2 < 1 for _ in range(200000))
    return inside, os.environ["MUSTER_ROLE"] + "-" + os.environ["MUSTER_INDEX"]
parts = context.parallelize(range(8), 8).map(count).collect()
print("pi", 4 * sum(inside for inside, _ in parts) / 1600000, "on", *sorted({place for _, place in parts}))
context.stop()
"""


@heavy
def test_a_pytorch_job_trains_on_three_ranks(muster):
    run = submit(muster, DDP, "-f").exits(0)
    assert_trained(run, 3)
    assert not muster.namespace or "does not serve PyTorchJob (kubeflow.org/v1), so demo runs as a session" in run.err


@heavy
def test_the_example_job(local):
    path = f"{PYTHON.rpartition('/')[0]}:{local.env['PATH']}"
    run = local("submit", ROOT / "examples/pytorch-job.yaml", "-f", env={"PATH": path}).exits(0)
    assert run.out.count("the ranks add up to 3") == 3


@heavy
def test_run_trains_from_a_folder_that_the_image_lacks(muster):
    project = muster.folder / "My Project"
    (project / "model").mkdir(parents=True)
    shutil.copy(TRAIN, project / "model/fit.py")
    (project / "go.py").write_text(
        "import glob, sys, model.fit\n"
        "open('out.txt', 'w').write(repr(sys.argv[1:]))\n"
        # A thread of gloo's that is still there may abort the process while Python exits.
        "assert not any('gloo' in open(name).read() for name in glob.glob('/proc/self/task/*/comm'))\n"
    )
    flags = ["--workers=2", f"--image={IMAGE}", f"--python={PYTHON}", "--shm=64Mi", "--collect=out.txt"]
    run = muster("run", project, "--main=go.py", *flags, "--", "$(RANK) $$", "[a,b]").exits(0, "my-project ended")
    assert_trained(run, 2)
    assert (muster.folder / "results/worker-0/out.txt").read_text() == "['$(RANK) $$', '[a,b]']"


@heavy
def test_run_puts_several_ranks_in_a_worker_under_torchrun(kube):
    assert_trained(kube("run", TRAIN, "--workers=2", "--procs=2", f"--image={IMAGE}", f"--python={PYTHON}").exits(0), 4)


@heavy
def test_a_tf_job_ends_though_its_parameter_server_never_does(muster):
    command = [PYTHON, "-c", TENSORFLOW]
    run = submit(muster, job("TFJob", {"PS": replicas(command), "Worker": replicas(command, 2)}), "-f").exits(0)
    assert "sum 5050" in run.lines("worker-0")
    assert "has not ended" not in run.err


@heavy
def test_a_jax_job_gathers_from_two_processes(muster):
    run = submit(muster, job("JAXJob", {"Worker": replicas([JAX_PYTHON, "-c", JAX], 2)}), "-f").exits(0)
    assert "sum 5050" in run.lines("worker-0") and "sum 5050" in run.lines("worker-1")
    assert muster.status()["type"] == "jaxjob"


@heavy
def test_an_xgboost_job_trains_one_model_on_three_ranks(muster):
    command = [JAX_PYTHON, "-c", XGBOOST]
    run = submit(muster, job("XGBoostJob", {"Master": replicas(command), "Worker": replicas(command, 2)}), "-f").exits(
        0
    )
    for name in ("master-0", "worker-0", "worker-1"):
        assert "predicts 0 10 20" in run.lines(name), run


@pytest.fixture(scope="module")
def allreduce():
    program = BUILD / f"allreduce-{os.getpid()}"  # Pods see the build folder.
    subprocess.run(["mpicc", "-o", program, ROOT / "examples/allreduce.c"], check=True)
    yield program
    program.unlink()


@pytest.mark.parametrize("version", ["v1", "v2beta1"])
def test_an_mpi_job_runs_its_own_mpirun_without_ssh(muster, version, allreduce):
    launch = 'mpirun --allow-run-as-root -np 4 sh -c \'echo "in $(printenv K_MPI_JOB_ROLE)"; exec "$0"\' "$1" | cat'
    roles = {"Launcher": replicas(sh(launch, str(allreduce))), "Worker": replicas(["/usr/sbin/sshd", "-De"], 2)}
    run = submit(muster, job("MPIJob", roles, version=version, slotsPerWorker=2), "-f").exits(0, "without ssh")
    assert len(re.findall(r"sum\D+10$", run.out, re.M)) == 4, run
    assert run.lines("launcher-0").count("in worker" if muster.namespace else "in launcher") == 4


def test_an_mpi_job_with_mpich(kube):
    launcher = replicas(["/opt/muster-mpich/bin/mpirun", "-n", "2", "hostname"])
    manifest = job("MPIJob", {"Launcher": launcher, "Worker": replicas(count=2)}, "demo", "v2beta1")
    manifest["spec"]["mpiImplementation"] = "MPICH"
    assert sorted(submit(kube, manifest, "-f").exits(0).lines("launcher-0")) == ["demo-worker-0", "demo-worker-1"]


def test_an_mpi_job_with_open_mpi_5(kube):
    launcher = replicas(["/opt/muster-openmpi5/bin/mpirun", "--allow-run-as-root", "-n", "2", "hostname"])
    manifest = job("MPIJob", {"Launcher": launcher, "Worker": replicas(count=2)}, "demo", "v2beta1")
    lines = submit(kube, manifest, "-f").exits(0).lines("launcher-0")
    # Open MPI warns if its child has called exec before it could set that child's process group.
    assert sorted(line for line in lines if "setpgid" not in line) == ["demo-worker-0", "demo-worker-1"]


def test_an_mpi_daemon_that_cannot_start_fails_the_job(kube):
    launcher = replicas(["mpirun", "--allow-run-as-root", "-np", "1", "true"])
    roles = {"Launcher": launcher, "Worker": replicas(image="busybox:local")}
    run = submit(kube, job("MPIJob", roles), "-f")
    assert run.wait() not in (0, 125) and "orted: not found" in run.out


def test_run_starts_mpi_ranks_in_the_delivered_folder(muster):
    script = muster.folder / "rank.py"
    script.write_text("import os\nprint('rank %s %s\\n' % (os.environ['OMPI_COMM_WORLD_RANK'], os.listdir()), end='')")
    run = muster("run", script, "--framework=mpi", "--workers=2", f"--image={IMAGE}").exits(0)
    assert sorted(run.lines("launcher-0")) == ["rank 0 ['rank.py']", "rank 1 ['rank.py']"]


@heavy
@pytest.mark.parametrize("muster", [pytest.param("local", marks=pytest.mark.long), "kube"], indirect=True)
def test_spark_computes_pi_on_two_executors(muster):
    script = BUILD / "pi.py"  # Pods see the build folder.
    script.write_text(PI)
    env = {"env": [{"name": "SPARK_HOME", "value": str(SPARK_HOME)}, {"name": "PYSPARK_PYTHON", "value": PYTHON}]}
    settings = {"spark.scheduler.maxRegisteredResourcesWaitingTime": "100s"}
    manifest = spark(mainApplicationFile=f"local://{script}", driver=env, executor=env, sparkConf=settings)
    run = submit(muster, manifest, "-f").exits(0)
    assert abs(float(run.prints(r"^\[driver-0\] pi (\S+) on executor-0 executor-1$")) - 3.14159) < 0.01
