"""What the agent makes of a pod, and the ways in which it gets there."""

import base64
import datetime
import json
import os
import re
import shutil
import signal

import pytest
import yaml

from support.cluster import IMAGE, kubectl
from support.control import call
from support.muster import BINARY, python, role, sh

pytestmark = pytest.mark.own_cluster

# It ends once the file `end` is in its workspace.
UNTIL_TOLD = "until [ -e $MUSTER_WORKSPACE/end ]; do sleep 0.02; done"


def tell_to_end(muster, who="demo/w"):
    (muster.folder / "end").touch()
    muster("cp", "end", f"{who}:/muster/").wait()  # The container may end before its agent has answered.


def use_account(kube, without=()):
    """Makes `kube` an account with the documented Role."""
    rules = yaml.safe_load(kube.spawn([BINARY, "doctor", "--role"]).exits(0).out)["rules"]
    token = kube.namespace.account([rule for rule in rules if not set(rule["resources"]) & set(without)])
    cluster = json.loads(kubectl("config", "view", "--flatten", "-o", "json"))["clusters"][0]["cluster"]
    kube.use_kubeconfig(cluster, {"token": token})


def containers_of(pod):
    return [each["name"] for each in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]]


def test_an_image_with_nothing_in_it_under_the_tightest_rules(kube):
    kubectl("label", "namespace", kube.namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    use_account(kube)
    shutil.copy("/bin/busybox", kube.folder / "busybox")
    read_only = {"containers": [{"name": "w", "securityContext": {"readOnlyRootFilesystem": True}}]}
    worker = role(image="bare:local", replicas=2, files=["busybox"], collect=["made-*"], pod=read_only)
    task = {"each": "w", "command": ["./busybox", "sh", "-c", "echo $WORD >made-$MUSTER_INDEX; echo ran"]}
    run = kube.up(roles={"w": worker}, tasks={"t": {**task, "env": {"WORD": "word"}}})
    run.prints("ran$", 2)
    assert containers_of(kube.namespace.get("pod/demo-w-0")) == ["w"]
    (kube.folder / "note").write_text("noted\n")
    kube("cp", "note", "demo/w:").exits(0)
    assert kube("exec", "demo/w-1", "--", "./busybox", "cat", "note").exits(0).out == "noted\n"
    kube("cp", "demo/w-1:note", "back").exits(0)
    assert (kube.folder / "back").read_text() == "noted\n"
    assert "pushed" not in run.stop().err
    assert (kube.folder / "results/w-1/made-1").read_text() == "word\n"


def test_the_pod_shows_the_programs_lines_and_status(kube):
    run = kube.up("--keep-on-failure=5m", roles={"w": role(sh("echo out; echo err >&2; exit 3"))})
    kube.namespace.kubectl("wait", "--for=create", "--timeout=100s", "pod/demo-w-0")
    kube.namespace.kubectl("wait", "--for=jsonpath={.status.phase}=Failed", "--timeout=100s", "pod/demo-w-0")
    (status,) = kube.namespace.get("pod/demo-w-0")["status"]["containerStatuses"]
    assert status["state"]["terminated"]["exitCode"] == 3
    assert sorted(kube.namespace.kubectl("logs", "demo-w-0").split()) == ["err", "out"]
    run.process.send_signal(signal.SIGINT)
    run.exits(3)


def test_a_pod_that_is_deleted_by_hand_stops_its_program_in_good_order(kube):
    program = sh("trap 'echo saving; echo saved >state; exit 0' USR1; echo up; while :; do sleep 0.02; done")
    run = kube.up(roles={"w": role(program, stop={"signal": "USR1", "grace": "60s"}, collect=["state"])})
    run.prints("up$")
    kube.namespace.kubectl("delete", "pod/demo-w-0")
    assert run.exits(125, "deleted by someone else").lines("w-0") == ["up", "saving"]


def test_a_progress_bar_is_shown_before_its_line_ends(kube):
    run = kube.up(roles={"w": role(sh(f"printf 'step 1\\rstep 2\\r' >&2; {UNTIL_TOLD}"))}, until="w")
    run.prints(r"^\[w-0\] step 2$")
    tell_to_end(kube)
    run.exits(0)


def test_lines_have_their_stream_and_the_time_at_which_they_were_written(kube):
    program = sh(f"echo up; {UNTIL_TOLD}; echo out; echo err >&2; touch /tmp/written; exec sleep 300")
    run = kube.up("-o", "json", roles={"w": role(program)})
    run.prints('"up"')
    run.process.send_signal(signal.SIGSTOP)
    try:
        kube.namespace.kubectl("exec", "demo-w-0", "--", *sh("touch /muster/end; until ls /tmp/written; do :; done"))
        thawed = datetime.datetime.now(datetime.UTC)
    finally:
        run.process.send_signal(signal.SIGCONT)
    run.prints('"err"')
    lines = {event["line"]: event for event in run.stop().events("log")}
    assert (lines["out"]["stream"], lines["err"]["stream"]) == ("stdout", "stderr")
    assert datetime.datetime.fromisoformat(lines["err"]["time"]) < thawed


def test_a_tasks_variables_travel_in_no_request(kube, gateway):
    task = {"each": "w", "command": sh("echo $TOKEN"), "env": {"TOKEN": "hunter2"}}
    assert kube.up(roles={"w": role()}, tasks={"t": task}, until="t").exits(0).lines("t-0") == ["hunter2"]
    assert not [request for request in gateway.requests if "hunter2" in request.target + request.body.decode()]


def test_a_task_that_is_removed_at_once_does_not_wait_out_its_grace_period(kube):
    run = kube.up(roles={"w": role()}).ready()
    socket = kube.status()["socket"]
    for _ in range(20):
        task = {"each": "w", "command": ["sleep", "3600"], "stop": {"grace": "1h"}}
        assert call(socket, "PUT", "/v1/tasks/t", task)[0] == 200
        assert call(socket, "DELETE", "/v1/tasks/t")[0] == 200
    assert "sleep" not in kube("exec", "demo", "--", *sh("ps -eo args | grep 'sleep 360[0]' || true")).exits(0).out
    run.stop()


def test_a_role_with_its_images_entrypoint_has_tasks_and_results(kube):
    worker = {"image": IMAGE, "args": ["sh", "-c", f"echo up; {UNTIL_TOLD}; echo done >out"], "collect": ["out"]}
    run = kube.up(roles={"w": worker}, tasks={"t": {"each": "w", "command": sh("echo $MUSTER_ROLE")}}, until="w")
    run.prints(r"^\[t-0\] w$")
    assert containers_of(kube.namespace.get("pod/demo-w-0")) == ["w", "muster-keeper"]
    tell_to_end(kube)
    assert run.exits(0).lines("w-0") == ["up"]
    assert (kube.folder / "results/w-0/out").read_text() == "done\n"


def session_with_everything(kube):
    (kube.folder / "input").write_text("delivered\n")
    program = python("import os, time; print(os.environ['odd.name'], open('input').read(), end=''); time.sleep(300)")
    worker = role(program, replicas=2, files=["input"], collect=["out"], env={"odd.name": "kept"})
    run = kube.up(
        roles={"w": worker},
        tasks={"t": {"each": "w", "command": sh("until [ $(pgrep -c python3) = 1 ]; do :; done; cp input out")}},
    )
    run.prints("kept delivered$", 2)
    assert call(kube.status()["socket"], "GET", "/v1/ready/t")[1]["ready"]
    run.stop()
    assert (kube.folder / "results/w-1/out").read_text() == "delivered\n"
    return run


def test_it_is_pushed_in_where_its_config_map_is_refused(kube):
    use_account(kube, without=["configmaps"])
    assert re.search("pushed in through the image's sh.*ConfigMap is refused", session_with_everything(kube).err)


def test_it_is_pushed_in_where_its_file_cannot_start(kube, gateway):
    def spoil(request):
        if request.creates("configmaps"):
            body = json.loads(request.body)
            # The ELF header then names another machine.
            file = bytearray(base64.b64decode(body["binaryData"]["agent"]))
            file[18] = 0x15
            request.body = request.body.replace(body["binaryData"]["agent"].encode(), base64.b64encode(file))

    gateway.intercept = spoil
    run = session_with_everything(kube)
    assert "pushed into w through the image's sh" in run.err and "restarting" not in run.err


def test_a_plain_role_runs_with_neither_a_config_map_nor_a_shell(kube):
    use_account(kube, without=["configmaps"])
    kube.up(roles={"w": role(["/sleep", "0"], image="bare:local")}, until="w").exits(0, "w runs without an agent")
    kube.up(roles={"w": role(image="bare:local")}).exits(125, "cannot run muster's agent", "create ConfigMaps")


def test_a_plain_role_runs_once_where_exec_is_refused(kube):
    use_account(kube, without=["pods/exec"])
    roles = {"idle": role(), "w": role(sh("echo run {{restarts}}"), after=["idle"])}
    assert kube.up(roles=roles, until="w").exits(0, "exec is refused").lines("w-0") == ["run 0"]
    (kube.folder / "input").touch()
    kube.up(roles={"w": role(["true"], files=["input"])}).exits(125, "pods/exec")


def test_cp_and_exec_reach_a_pod_that_has_no_agent_and_leave_nothing_in_it(kube):
    run = kube.up(roles={"w": role(image="busybox:local")}).ready()
    kube.namespace.kubectl("annotate", "pod/demo-w-0", "muster/agent-")
    (kube.folder / "note").write_bytes(content := os.urandom(100_000))
    kube("cp", "note", "demo:/tmp/").exits(0)
    assert kube("exec", "demo", "--", "ls", "-A", "/tmp").exits(0).out == "note\n"
    kube("cp", "demo:/tmp/note", "back").exits(0)
    assert (kube.folder / "back").read_bytes() == content
    run.stop()
