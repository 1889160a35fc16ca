import json
import re
import shutil

import pytest
import yaml

from support.cluster import IMAGE, ROOT, cluster_tool
from support.muster import BINARY, WEB_SERVER, python, role, sh

# Pods take turns on the nodes, so that ranks talk across them.
SPREAD = {
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"muster/role": "worker"}},
        }
    ]
}


def example(muster, replicas=4, **options):
    """examples/mpi.yaml with the test image, as arguments for `up`."""
    shutil.copy(ROOT / "examples/allreduce.c", muster.folder)
    session = yaml.safe_load((ROOT / "examples/mpi.yaml").read_text())
    del session["name"]
    session["roles"]["worker"].update(image=IMAGE, replicas=replicas)
    session["tasks"]["solve"]["mpi"] = {"role": "worker", **options}
    return session


def hosts_of_ranks(lines):
    found = sorted(re.fullmatch(r"rank (\d) of 4 on (\S+): sum 10", line).groups() for line in lines if "rank" in line)
    assert [rank for rank, _ in found] == list("0123"), lines
    return [host.split(".")[0] for _, host in found]


def assert_one_rank_a_pod(run):
    assert hosts_of_ranks(run.exits(0).lines("solve")) == [f"demo-worker-{index}" for index in range(4)]


def test_all_reduce_on_this_machine(local):
    assert len(set(hosts_of_ranks(local.up(**example(local)).exits(0).lines("solve")))) == 1


@pytest.mark.own_cluster
def test_report_18_all_reduce_across_both_nodes_needs_no_dns(kube):
    session = example(kube)
    session["roles"]["worker"]["pod"] = {**SPREAD, "dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}
    run = kube.up(**session)
    assert_one_rank_a_pod(run)
    assert {member["node"] for member in kube.status()["members"] if member["replica"]} == {"node-1", "node-2"}


def test_report_18_a_worker_that_never_comes_up_is_named(kube):
    session = example(kube, replicas=2)
    session["roles"]["worker"]["ready"] = {"exec": sh('[ "$MUSTER_INDEX" = 0 ]')}
    run = kube.up("--timeout=25s", **session).exits(125, "worker-1 was not ready")
    assert run.lines("solve") == []


@pytest.mark.own_cluster
def test_all_reduce_from_a_network_that_reaches_only_the_api_server(kube):
    afar = ["env", f"CLUSTER_DIR={kube.env['KUBECONFIG'].rpartition('/')[0]}", ROOT / "tools/cluster", "afar"]
    session = example(kube)
    session["roles"]["web"] = WEB_SERVER
    cut_off = "import socket, sys; assert socket.socket().connect_ex((sys.argv[1], 8000))"
    session["tasks"]["cut-off"] = {"after": ["web"], "command": python(cut_off, "{{web.host}}")}
    session["tasks"]["solve"]["after"].append("cut-off")
    assert_one_rank_a_pod(kube.up(**session, through=afar))


def test_the_designs_example_session(muster):
    session = example(muster)
    session["roles"]["store"] = WEB_SERVER
    session["roles"]["worker"].update(
        after=["store"],
        env={"STORE": "{{store.address.http}}"},
        restart="never",
        resources={"cpu": "100m", "memory": "256Mi"},
    )
    session["tasks"]["solve"].update(
        mpi="worker",
        command=sh(
            'python3 -c "$1" "http://$STORE/" && exec ./allreduce',
            "import sys, urllib.request as web; web.urlopen(sys.argv[1])",
        ),
    )
    run = muster.up(**session).exits(0)
    hosts_of_ranks(run.lines("solve"))
    assert sum('"GET / HTTP/1.1" 200' in line for line in run.lines("store-0")) == 4


def test_slots_put_several_ranks_in_a_replica(kube):
    run = kube.up(**example(kube, replicas=2, slots=2)).exits(0)
    assert hosts_of_ranks(run.lines("solve")) == ["demo-worker-0"] * 2 + ["demo-worker-1"] * 2


@pytest.mark.own_cluster
def test_mpirun_beside_the_coordinator(kube):
    assert_one_rank_a_pod(kube.up(**example(kube, launcher="coordinator")))


@pytest.mark.own_cluster
def test_mpich(muster):
    session = example(muster, mpirun="/opt/muster-mpich/bin/mpirun")
    session["tasks"]["compile"]["command"][:1] = ["/opt/muster-mpich/bin/mpicc", "-cc=gcc"]
    run = muster.up(**session).exits(0)
    assert len(set(hosts_of_ranks(run.lines("solve")))) == (4 if muster.namespace else 1)


@pytest.mark.own_cluster
def test_open_mpi_5(muster):
    session = example(muster, replicas=2, slots=2, mpirun="/opt/muster-openmpi5/bin/mpirun")
    session["tasks"]["compile"]["command"][:1] = ["env", "OMPI_CC=gcc", "/opt/muster-openmpi5/bin/mpicc"]
    hosts = hosts_of_ranks(muster.up(**session).exits(0).lines("solve"))
    assert hosts == (["demo-worker-0"] * 2 + ["demo-worker-1"] * 2 if muster.namespace else hosts[:1] * 4)


def test_the_remote_shell_for_mpi_carries_stdin_and_the_released_one_does_not(kube):
    calls = "echo word | /muster-rsh/mpi-rsh demo-w-0 'echo with $(cat)'; "
    calls += "echo word | /muster-rsh/rsh demo-w-0 'echo without $(cat); exit 4'"
    roles = {"w": role(), "caller": role(sh(calls), hosts=["w"], remote_shell=True)}
    assert kube.up(roles=roles).exits(4).lines("caller-0") == ["with word", "without"]


ENDLESS_ALL_REDUCE = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, ends = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int round = 0; !ends; ++round) {
    int own[2] = {round, access("end", F_OK) == 0}, sum[2];
    MPI_Allreduce(own, sum, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d %d\n", rank, sum[0]);
    ends = sum[1];
    usleep(20000);
  }
  return MPI_Finalize();
}
"""


@pytest.mark.disruptive
def test_an_all_reduce_goes_on_through_a_restart_of_the_api_server(kube):
    session = example(kube, replicas=2)
    (kube.folder / "allreduce.c").write_text(ENDLESS_ALL_REDUCE)
    session["roles"]["worker"]["pod"] = SPREAD
    run = kube.up(**session)
    run.prints(r"^\[solve\] 1 20$")
    cluster_tool("stop-api")
    try:
        run.says("cannot reach the API server")
    finally:
        cluster_tool("start-api")
    run.prints(rf"^\[solve\] 1 {len(run.lines('solve')) // 2 * 2 + 100}$")
    kube("exec", "demo/worker-0", "--", "touch", "end").exits(0)
    lines = run.exits(0).lines("solve")
    for rank in "01":
        assert [line for line in lines if line[0] == rank] == [f"{rank} {2 * n}" for n in range(len(lines) // 2)]


def test_through_kubectl_past_a_gateway_that_refuses_websockets(kube, gateway):
    gateway.intercept = lambda request: request.headers.get("upgrade") == "websocket" and request.refuse(400)
    kube.up(**example(kube, replicas=1)).exits(125, "--exec-via kubectl")
    assert_one_rank_a_pod(kube.up("--exec-via=kubectl", **example(kube)))


@pytest.mark.own_cluster
def test_as_pid_1_of_a_pod_under_the_documented_role(kube):
    documented = re.search(r"```yaml\n(apiVersion: rbac.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)[1]
    assert documented == kube.spawn([BINARY, "doctor", "--role"]).exits(0).out
    space = kube.namespace
    space.account(yaml.safe_load(documented)["rules"])
    files = {
        "s.json": json.dumps({"name": "demo", **example(kube)}),
        "allreduce.c": (kube.folder / "allreduce.c").read_text(),
    }
    space.create("ConfigMap", "session", data=files)
    container = {
        "name": "c",
        "image": IMAGE,
        "command": [str(BINARY), "up", "/in/s.json"],
        "volumeMounts": [{"name": "in", "mountPath": "/in"}],
    }
    volume = {"name": "in", "configMap": {"name": "session"}}
    space.create(
        "Pod",
        "coordinator",
        spec={"serviceAccountName": "user", "restartPolicy": "Never", "containers": [container], "volumes": [volume]},
    )
    space.kubectl(
        "wait", "pod/coordinator", "--timeout=150s", "--for=jsonpath={.status.containerStatuses[0].state.terminated}"
    )
    log = space.kubectl("logs", "coordinator")
    assert space.get("pod/coordinator")["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 0, log
    assert len(set(hosts_of_ranks(re.findall(r"^\[solve\] (.*)", log, re.M)))) == 4


def test_the_lines_of_ranks_never_mix(muster):
    chatter = python("import os\nfor n in range(3000): print(os.environ['OMPI_COMM_WORLD_RANK'], n, 'x' * 200)")
    lines = (
        muster.up(roles={"w": role(replicas=3)}, tasks={"t": {"mpi": "w", "command": chatter}}, until="t")
        .exits(0)
        .lines("t")
    )
    for rank in "012":
        assert [line for line in lines if line.startswith(rank)] == [f"{rank} {n} {'x' * 200}" for n in range(3000)]


def test_a_failing_rank_ends_the_job_with_its_status(muster):
    work = sh('[ "$OMPI_COMM_WORLD_RANK" = 1 ] || exec sleep 300; echo rank one gives up; exit 7')
    run = muster.up(roles={"w": role(replicas=2)}, tasks={"t": {"mpi": "w", "command": work}}).exits(
        7, "| rank one gives up"
    )
    assert "Terminated" not in run.out


def test_a_missing_mpi_program_gives_127(muster):
    muster.up(roles={"w": role(replicas=2)}, tasks={"t": {"mpi": "w", "command": ["absent"]}}).exits(
        127, "absent: not found"
    )


def test_a_running_job_can_be_stopped(muster):
    run = muster.up(roles={"w": role(replicas=2)}, tasks={"t": {"mpi": "w", "command": sh("echo up; exec sleep 300")}})
    run.prints("up$", 2)
    run.stop()
