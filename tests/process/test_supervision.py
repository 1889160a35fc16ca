import os
import signal
import subprocess

import pytest

from support.muster import BINARY, role, sh

STUBBORN = sh("""setsid sh -c 'trap "" TERM; echo up; exec sleep 300' & sleep 300 & echo $$; wait""")


def test_report_19_no_descendant_outlives_a_killed_parent(local):
    with subprocess.Popen(["sleep", "300"]) as unrelated:
        run = local.up(roles={"w": role(STUBBORN)})
        run.prints("up$")
        os.kill(int(run.prints(r"\] (\d+)$")), signal.SIGKILL)
        run.exits(137, "was killed by signal KILL")
        assert local.processes() == {}
        assert unrelated.poll() is None
        unrelated.kill()


def test_what_ignores_term_is_killed_after_the_grace_period(local):
    run = local.up(roles={"w": role(STUBBORN, stop={"grace": "200ms"})})
    run.prints("up$")
    assert any(b"sleep" in command for command in local.processes().values())
    run.stop()


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_children_go_when_muster_is_killed(local, kill):
    run = local.up(roles={"w": role(STUBBORN, replicas=2)}, start_new_session=True)
    run.prints("up$", 2)
    kill(run.process.pid, signal.SIGKILL)
    run.exits(-signal.SIGKILL)
    local.await_no_processes()
    assert local.status()["phase"] == "Lost"
    local.up(tasks={"again": {"command": ["true"]}}, until="again").exits(0)


@pytest.mark.own_cluster
def test_as_pid_1_it_reaps_orphans_and_stops_on_sigterm(kube):
    session = "{name: inner, roles: {w: {command: [sleep, '300']}}}"
    kube.namespace.create("ConfigMap", "session", data={"s": session})
    container = {
        "name": "c",
        "image": "host:local",
        "command": [str(BINARY), "up", "--local", "/in/s"],
        "volumeMounts": [{"name": "in", "mountPath": "/in"}],
    }
    volume = {"name": "in", "configMap": {"name": "session"}}
    kube.namespace.create("Pod", "p", spec={"restartPolicy": "Never", "containers": [container], "volumes": [volume]})
    kube.namespace.kubectl("wait", "pod/p", "--for=condition=Ready", "--timeout=120s")
    log = kube.spawn(["kubectl", *kube.place, "logs", "-f", "p"])
    log.prints("inner is ready")
    # An orphan's entry in /proc goes only when it has been reaped.
    orphan = sh('pid=$(sleep 0.3 >/dev/null & echo $!); while [ -e "/proc/$pid" ]; do sleep 0.1; done')
    kube.namespace.kubectl("exec", "p", "--", *orphan)
    kube.namespace.kubectl("exec", "p", "--", "kill", "-TERM", "1", check=False)
    kube.namespace.kubectl(
        "wait", "pod/p", "--timeout=120s", "--for=jsonpath={.status.containerStatuses[0].state.terminated.exitCode}=143"
    )
    assert "stopped by SIGTERM" in log.exits(0).out
