"""The real PyTorch, MPI, JAX, Ray and Dask under the kinds that are not the training operator's, and under `run`."""

import re

import pytest

from support import kinds
from support.cluster import IMAGE
from support.jobs import ENGINES, JAX_PYTHON, PYTHON, TRAIN, assert_trained, submit
from support.kinds import QUIET_RAY, RAY_TOOLS, core, mounting, ray_image, variables
from support.programs import DASK_SUM, RAY_TASKS

# They need both cores, and Ray must stay within the test cluster's network.
pytestmark = pytest.mark.disruptive
AS_SESSION = ("-f", "--via=session")
LONG = pytest.mark.long
EVERYWHERE_BUT_LONG_HERE = pytest.mark.parametrize("muster", ["kube", pytest.param("local", marks=LONG)], indirect=True)


@pytest.fixture
def place(muster):
    muster.env |= {"PATH": f"{RAY_TOOLS}:{muster.env['PATH']}", **QUIET_RAY}
    return muster


def ranks(host, size):
    rank = kinds.from_field("RANK", f"metadata.annotations['{kinds.COMPLETION_INDEX}']")
    return {"env": [*variables({"MASTER_ADDR": host, "MASTER_PORT": "23419", "WORLD_SIZE": str(size)}), rank]}


def test_an_indexed_jobs_ranks_meet_through_the_service_in_its_file(muster):
    job = kinds.batch_job([PYTHON, "-c", TRAIN.read_text()], 2, {"subdomain": "ranks"}, ranks("demo-0.ranks", 2))
    assert_trained(submit(muster, [kinds.headless("ranks", {"job-name": "demo"}), job], *AS_SESSION).exits(0), 2)


@LONG
def test_a_jobset_trains(muster):
    job = kinds.replicated("ranks", [PYTHON, "-c", TRAIN.read_text()], 2, container=ranks("demo-ranks-0-0.demo", 2))
    assert_trained(submit(muster, kinds.job_set(job), *AS_SESSION).exits(0), 2)


@EVERYWHERE_BUT_LONG_HERE
def test_a_trainjob_runs_torchrun_on_the_built_in_runtime(muster):
    command = [str(ENGINES / "bin/torchrun"), "--no-python", PYTHON, "-c", TRAIN.read_text()]
    assert_trained(submit(muster, kinds.train_job(command), *AS_SESSION).exits(0, "muster's own equivalent"), 2)


@pytest.mark.parametrize("is_node", [False, True])
def test_a_trainjob_runs_mpi_on_the_runtime_in_its_file(muster, is_node):
    command = [
        "mpirun",
        "--allow-run-as-root",
        "--bind-to",
        "none",
        "sh",
        "-c",
        'echo "$OMPI_COMM_WORLD_SIZE $(hostname)"',
    ]
    own = kinds.runtime({"mpi": {"numProcPerNode": 2, "runLauncherAsNode": is_node}})
    lines = (
        submit(muster, [own, kinds.train_job(command, "own", "TrainingRuntime")], *AS_SESSION)
        .exits(0)
        .lines("launcher-0")
    )
    assert [line.split()[0] for line in lines] == ["4"] * 4
    if muster.namespace:
        assert {line.split()[1] for line in lines} == {
            "demo-node-0-0",
            "demo-launcher-0-0" if is_node else "demo-node-0-1",
        }


@LONG
def test_a_leader_and_its_worker_train(muster):
    env = {
        "MASTER_ADDR": "$(LWS_LEADER_ADDRESS)",
        "MASTER_PORT": "23419",
        "RANK": "$(LWS_WORKER_INDEX)",
        "WORLD_SIZE": "$(LWS_GROUP_SIZE)",
    }
    command = ["sh", "-c", '"$0" -c "$1" && exec sleep 300', PYTHON, TRAIN.read_text()]
    run = submit(muster, kinds.leader_worker_set(command, env=variables(env)), *AS_SESSION)
    run.prints("weights", 2)
    assert_trained(run.stop(), 2)


@EVERYWHERE_BUT_LONG_HERE
def test_a_rayjobs_tasks_run_on_both_workers_and_its_outcome_is_rays(place):
    cluster = kinds.ray_cluster_spec(ray_image(), **mounting("code", "/code", configMap={"name": "code"}))
    job = kinds.ray_job("python /code/tasks.py 'two words'", cluster, runtimeEnvYAML="env_vars:\n  STATUS: '3'\n")
    run = submit(place, [job, core("ConfigMap", "code", data={"tasks.py": RAY_TASKS})], *AS_SESSION)
    assert "['two words'] ran on 2 nodes" in run.exits(3, "submitter-0 exited with status 3").lines("submitter-0")


@LONG
def test_a_raycluster_takes_a_client_and_more_workers(place):
    run = submit(place, kinds.ray_cluster(ray_image(), 1), *AS_SESSION).ready()
    place("scale", "demo/small", "2").exits(0)
    run.says("small-1 is ready")
    assert "ran on 2 nodes" in place("exec", "demo/head", "--", "python", "-c", RAY_TASKS).exits(0).out
    run.stop()


@EVERYWHERE_BUT_LONG_HERE
def test_a_daskjob_sums_on_both_workers(muster):
    run = submit(muster, kinds.dask_job([f"{RAY_TOOLS}/python", "-c", DASK_SUM, "2"]), *AS_SESSION).exits(0)
    assert "sum 5050 from 2 workers" in run.lines("runner-0")


@LONG
def test_a_daskcluster_scales(muster):
    run = submit(muster, kinds.dask_cluster(1), *AS_SESSION).ready()
    muster("scale", "demo/worker", "3").exits(0)
    client = muster("exec", "demo/worker-0", "--", f"{RAY_TOOLS}/python", "-c", DASK_SUM, "3")
    assert client.exits(0).out == "sum 5050 from 3 workers\n"
    run.stop()


JAX = """
import os, jax
from jax.experimental.multihost_utils import process_allgather
address = os.environ["COORDINATOR_ADDRESS"] + ":" + os.environ["COORDINATOR_PORT"]
jax.distributed.initialize(address, int(os.environ["NUM_PROCESSES"]), int(os.environ["PROCESS_ID"]))
print("ranks add up to", process_allgather(jax.numpy.array(jax.process_index() + 1)).sum())
"""


@LONG
@pytest.mark.parametrize(
    "framework, python, code, expected",
    [
        ("jax", JAX_PYTHON, JAX, "ranks add up to 3"),
        ("ray", f"{RAY_TOOLS}/python", RAY_TASKS, "['2', '$HOME $(RANK)'] ran on 2 nodes"),
        ("dask", f"{RAY_TOOLS}/python", DASK_SUM, "sum 5050 from 2 workers"),
    ],
    ids=["jax", "ray", "dask"],
)
def test_run_has_the_framework(muster, framework, python, code, expected):
    (muster.folder / "main.py").write_text(code)
    flags = [f"--framework={framework}", "--workers=2", f"--image={IMAGE}", f"--python={python}"]
    flags += [f"--env={name}={value}" for name, value in QUIET_RAY.items()]
    run = muster(
        "run", "main.py", *flags, *(["--shm=1Gi"] if framework == "ray" else []), "--", "2", "$HOME $(RANK)"
    ).exits(0)
    assert re.search(rf"\] {re.escape(expected)}$", run.out, re.M), run
    assert "CommClosedError" not in run.out
