"""The real Mars and Xorbits as sessions."""

import base64
import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from support.cluster import IMAGE
from support.graphscope import wrapped
from support.muster import BINARY, python, sh

PYTHONS = {engine: f"/opt/muster-{engine}/bin/python3" for engine in ("mars", "xorbits")}
SMALL = {"image": IMAGE, "python": PYTHONS["mars"], "worker_num": 2, "worker_cpu": 0.5, "worker_mem": 2 << 30}

GROUP_BY = """
import importlib, sys, numpy, pandas
package, endpoint = sys.argv[1:]
mars, frames = importlib.import_module(package), importlib.import_module(package + ".dataframe")
session = mars.new_session(endpoint)
random = numpy.random.default_rng(1)
table = pandas.DataFrame({"key": random.integers(0, 9, 4000), "value": random.random(4000)})
spread = frames.DataFrame(table, chunk_size=500).execute(show_progress=False)
result = spread.groupby("key").sum().execute(show_progress=False).fetch()
pandas.testing.assert_frame_equal(result.sort_index(), table.groupby("key").sum())
print("chunks on", len({bands[0][0] for bands in spread.fetch_infos(["bands"])["bands"]}), "workers")
"""

COUNT_WORKERS = """
import asyncio, sys
from mars.services.cluster import NodeRole, WebClusterAPI
print(len(asyncio.run(WebClusterAPI(sys.argv[1]).get_nodes_info(role=NodeRole.WORKER))))
"""


@pytest.fixture
def short_home():
    """Xorbits keeps Unix sockets there, whose paths have a limit."""
    with tempfile.TemporaryDirectory() as folder:
        yield folder


def start(muster, *flags, **keys):
    run = muster("mars", wrapped({**SMALL, **keys}), *flags).ready()
    return run, "http://" + run.says(r"scheduler\.web is at (\S+)")


@pytest.mark.disruptive
@pytest.mark.parametrize(
    "muster, engine, package",
    [
        ("kube", "mars", "mars"),
        ("local", "xorbits", "xorbits._mars"),
        pytest.param("local", "mars", "mars", marks=pytest.mark.long),
        pytest.param("kube", "xorbits", "xorbits._mars", marks=pytest.mark.long),
    ],
    indirect=["muster"],
)
def test_a_group_by_on_two_workers_matches_pandas(muster, engine, package, short_home):
    shared_memory = set(Path("/dev/shm").iterdir())
    env = {"extra_env": {"EVERYWHERE": "1", "HOME": short_home}, "worker_extra_env": {"ONLY_HERE": "$(EVERYWHERE)"}}
    keys = {"engine": engine, "python": PYTHONS[engine], "node_blacklist": ["node-1"], "worker_disk_num": 1, **env}
    run, endpoint = start(muster, "--log-level", "info", worker_disk_size="1.5G", **keys)
    assert muster.spawn([PYTHONS[engine], "-c", GROUP_BY, package, endpoint]).exits(0).out == "chunks on 2 workers\n"

    def variables(replica):
        return muster("exec", f"mars/{replica}", "--", "sh", "-c", 'echo "$EVERYWHERE $ONLY_HERE"').exits(0).out

    assert (variables("worker-1"), variables("scheduler")) == ("1 $(EVERYWHERE)\n", "1 \n")
    if muster.namespace:
        assert {pod["spec"]["nodeName"] for pod in muster.namespace.get("pods")["items"]} == {"node-2"}
    run.stop()
    assert set(Path("/dev/shm").iterdir()) <= shared_memory


@pytest.mark.disruptive
@pytest.mark.long
def test_scaling_changes_the_count_that_mars_reports(muster):
    # Pods see this folder under the same path, so each replica can leave its name there before it is stopped.
    signs = muster.folder / "signs"
    signs.mkdir()
    volume = {"name": "signs", "mount_path": str(signs), "host_path": str(signs), "local": str(signs)}
    leave_sign = sh('touch "$1/$MUSTER_ROLE-$MUSTER_INDEX"', str(signs))
    run, endpoint = start(muster, worker_num=1, scheduler_num=2, extra_volumes=[volume], pre_stop_command=leave_sign)

    def workers():
        return int(muster.spawn([PYTHONS["mars"], "-c", COUNT_WORKERS, endpoint]).exits(0).out)

    assert workers() == 1
    muster("scale", "mars/worker", "2").exits(0)
    assert workers() == 2
    muster("scale", "mars/worker", "1").exits(0)
    assert workers() == 1
    assert [sign.name for sign in signs.iterdir()] == ["worker-1"]
    assert re.search(r"^mars +Running +3/3 +mars", muster("list").exits(0).out, re.M)
    run.stop()


@pytest.mark.disruptive
@pytest.mark.long
def test_a_worker_that_cannot_start_ends_the_session(local, short_home):
    # Only the main process fails, which it does once its subprocesses run.
    fail = """import asyncio, multiprocessing
start_server = asyncio.start_server
async def refuse(*arguments, **options):
    if multiprocessing.parent_process():
        return await start_server(*arguments, **options)
    raise OSError("no address")
asyncio.start_server = refuse
"""
    (local.folder / "sitecustomize.py").write_text(fail)
    keys = {"engine": "xorbits", "python": PYTHONS["xorbits"], "worker_extra_env": {"PYTHONPATH": str(local.folder)}}
    local("mars", wrapped({**SMALL, **keys, "extra_env": {"HOME": short_home}})).exits(1, "OSError: no address")


@pytest.mark.long
@pytest.mark.disruptive
def test_a_worker_spills_what_its_cache_does_not_hold(kube):
    run, endpoint = start(kube, worker_num=1, worker_cache_mem="32M", worker_disk_size="1G")
    code = "import sys, mars, mars.tensor as t; mars.new_session(sys.argv[1]); "
    code += "held = (t.arange(12_000_000, chunk_size=500_000) + 1).execute(); "
    code += "print(held.sum().execute().fetch(), flush=True); sys.stdin.read()"
    client = kube.spawn([PYTHONS["mars"], "-c", code, endpoint], stdin=subprocess.PIPE)
    client.prints(r"^72000006000000$")
    assert int(kube("exec", "mars/worker", "--", "du", "-sm", "/diskdriver0").exits(0).out.split()[0]) > 50
    client.process.stdin.close()
    client.exits(0)
    run.stop()


@pytest.mark.disruptive
@pytest.mark.long
def test_an_idle_cluster_ends_by_itself(local):
    run = local("mars", wrapped({**SMALL, "worker_num": 1}), "--instance-idle-timeout=3").exits(0)
    assert "idle for 3 s, so the cluster ends" in run.lines("scheduler-0")


@pytest.mark.disruptive
@pytest.mark.long
def test_the_coordinator_gets_exactly_the_ready_workers_and_the_notebook_a_token(kube):
    listen = "import os, signal, socket, sys; print(sys.argv[1]); s = socket.create_server(('', 63800)); signal.pause()"
    # One node is ruled out, and the other has room for one such worker.
    keys = {"worker_cpu": 1.1, "min_worker_num": 1, "node_blacklist": ["node-1"], "coordinator_command": python(listen)}
    run, _ = start(kube, "--with-graphscope", "--with-notebook", **keys)
    given = json.loads(base64.b64decode(run.prints(r"^\[coordinator-0\] (\S+)$")))
    pods = kube.namespace.get("pods", "-l", "muster/role=worker")["items"]
    (running,) = [pod for pod in pods if pod["status"]["phase"] == "Running"]
    assert len(pods) == 2 and given == {
        "port": 63800,
        "gateway_port": 64800,
        "worker_pod_name_list": [running["metadata"]["name"]],
        "worker_pod_ip_list": [running["status"]["podIP"]],
        "num_workers": 1,
    }
    kernels = "http://" + run.says(r"notebook\.http is at (\S+)") + "/api/kernels"
    curl = ["curl", "-s", "--retry", "9", "--retry-all-errors", "-o", "/dev/null", "-w", "%{http_code}"]
    token = run.says(r"token is (\w+)")
    assert token not in kube.namespace.kubectl("get", "pods,jobs,configmaps", "-o", "json")
    assert kube.spawn([*curl, kernels]).exits(0).out == "403"
    assert kube.spawn([*curl, f"{kernels}?token={token}"]).exits(0).out == "200"
    run.stop()


def dry_run(local, *arguments, **options):
    return local.spawn([BINARY, "mars", "--dry-run", *arguments], **options)


def test_a_file_flags_and_the_encoded_argument_agree(local):
    keys = {"worker_num": 3, "worker_mem": "4G", "worker_cache_mem": "25%", "extra_modules": ["a", "b"]}
    keys |= {"worker_spill_paths": ["/spill"], "worker_disk_size": 10 << 30, "worker_extra_env": {"A": "x=y"}}
    keys |= {"extra_volumes": [{"name": "data", "mount_path": "/data", "claim": "data"}], "image": "team/mars"}
    (local.folder / "mars.yaml").write_text(yaml.safe_dump(keys))
    flags = ["--worker-num", "3", "--worker_mem=4Gi", "--worker-cache-mem=1073741824", "--extra-modules=a,b"]
    flags += ["--worker-spill-paths=/spill", "--worker-disk-size=10g", "--worker-extra-env", "A=x=y"]
    flags += ["--extra-volumes", json.dumps(keys["extra_volumes"]), "--image", "team/mars"]
    out = dry_run(local, wrapped(keys)).exits(0).out
    assert out == dry_run(local, "--config-file", "mars.yaml").exits(0).out == dry_run(local, *flags).exits(0).out

    (worker,) = [each["spec"] for each in yaml.safe_load_all(out) if each["metadata"]["name"] == "mars-worker-2"]
    (container,) = worker["containers"]
    env = {each["name"]: each.get("value") for each in container["env"]}
    assert (env["MARS_SPILL_DIRS"], env["MARS_LOAD_MODULES"]) == ("/diskdriver0:/mnt/hostpath0", "a,b")
    assert container["image"] == "team/mars:v0.10.0" and env["MARS_CACHE_MEM_SIZE"] == "1073741824"
    volumes = {each.pop("name"): each for each in worker["volumes"]}
    assert volumes["mars-shared"] == {"emptyDir": {"medium": "Memory", "sizeLimit": "1342177280"}}
    assert volumes["data"] == {"persistentVolumeClaim": {"claimName": "data"}}


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([wrapped({"worker_nums": 2})], 'did you mean "worker_num"?'),
        (["--worker-nums=2"], 'did you mean "worker-num"?'),
        (["cluster.yaml"], "use --config-file"),
        ([wrapped({"worker_num": 2, "min_worker_num": 3})], "between 1 and 2"),
        ([wrapped({"worker_mem": "lots"})], "is not a size"),
        ([wrapped({"worker_cache_mem": "40%"})], "needs worker_mem"),
    ],
)
def test_bad_settings_are_refused(local, arguments, words):
    dry_run(local, *arguments).exits(2, words)
