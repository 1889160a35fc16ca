"""MPIJobs that were written for ssh."""

import pytest

from support.jobs import job, replicas, submit
from support.muster import sh

pytestmark = pytest.mark.own_cluster

LAUNCHERS = "/opt/muster-launchers/bin"
WORKERS = ["demo-worker-0", "demo-worker-1"]


def mpi_job(launcher, worker=None, version="v2beta1", limit=0, **spec):
    roles = {"Launcher": replicas(sh(launcher)), "Worker": replicas(worker, 2)}
    return job("MPIJob", roles, version=version, runPolicy={"backoffLimit": limit}, **spec)


@pytest.mark.parametrize("start", ["/usr/sbin/sshd -D -p 2222", "exec sshd -De", "service ssh start && sleep 300"])
def test_a_workers_set_up_runs_before_the_launcher(kube, start):
    worker = sh(f"sleep 2; echo prepared >/tmp/state; mkdir -p /run/sshd; {start}")
    run = submit(kube, mpi_job("mpirun --allow-run-as-root -np 2 cat /tmp/state", worker), "-f")
    assert run.exits(0, "its sshd is left out").lines("launcher-0") == ["prepared"] * 2


def test_the_launchers_ssh_reaches_the_workers(kube):
    script = """for host in $(/etc/mpi/discover_hosts.sh); do
            ssh -q -o ConnectTimeout=2 -p 2222 root@$host hostname
        done
        echo "[$(echo input | /usr/bin/ssh demo-worker-1 'cat; echo aside >&2' 2>/dev/null)]"
        ssh demo-worker-0 -n 'exit 9'; echo "status $?"
        getent hosts demo-launcher demo-launcher-0 | wc -l; hostname"""
    lines = submit(kube, mpi_job(script), "-f").exits(0).lines("launcher-0")
    assert lines == [*WORKERS, "[input]", "status 9", "2", "demo-launcher"]


def test_this_machine_has_the_host_list_too(local):
    run = submit(local, mpi_job("cat /etc/mpi/hostfile; /etc/mpi/discover_hosts.sh"), "-f").exits(0)
    assert run.lines("launcher-0") == ["localhost slots=2", "localhost"]


@pytest.mark.parametrize("version, attempts", [("v1", 1), ("v2beta1", 3)])
def test_a_job_runs_the_second_versions_launcher_again(local, version, attempts):
    run = submit(local, mpi_job("echo attempt; exit 1", version=version, limit=2), "-f").exits(1)
    assert run.lines("launcher-0") == ["attempt"] * attempts


SUM = "import socket, torch; {}; print('sum', int(total), 'on', socket.gethostname())"
HOROVOD = SUM.format(
    "import horovod.torch as hvd; hvd.init(); total = hvd.allreduce(torch.tensor(hvd.rank() + 1), op=hvd.Sum)"
)
GLOO = SUM.format(
    "import torch.distributed as d; d.init_process_group('gloo'); "
    "total = torch.tensor(d.get_rank() + 1); d.all_reduce(total)"
)


@pytest.mark.long
@pytest.mark.disruptive
@pytest.mark.parametrize(
    "command",
    [
        f'horovodrun -np 2 --hostfile /etc/mpi/hostfile python -c "{HOROVOD}"',
        f"deepspeed --hostfile /etc/mpi/hostfile --no_local_rank --no_python {LAUNCHERS}/python /tmp/sum.py",
        "pdsh -w demo-worker-[0-1] 'echo sum 3 on $(hostname)'",
    ],
    ids=["horovodrun", "deepspeed", "pdsh"],
)
def test_launchers_that_call_ssh(kube, command):
    worker = sh(f'echo "{GLOO}" >/tmp/sum.py; /usr/sbin/sshd -D')
    run = submit(kube, mpi_job(f"export PATH={LAUNCHERS}:$PATH DS_ACCELERATOR=cpu; {command}", worker), "-f").exits(0)
    assert all(f"sum 3 on {worker}" in run.out for worker in WORKERS), run
