import json
import re

import pytest
import yaml

from support.muster import role, sh

TALK = role(sh("for n in 1 2 3; do echo $MUSTER_ROLE says $n; done; exec sleep 300"), ready={"log": "says 3"})


@pytest.fixture(params=["local", "kube", "kube from elsewhere"])
def viewer(request):
    """A muster, and the environment from which its sessions are looked at."""
    muster = request.getfixturevalue(request.param.split()[0])
    return muster, muster.elsewhere() if "elsewhere" in request.param else {}


def test_list_get_logs_and_delete(viewer):
    muster, env = viewer
    assert muster("list", env=env).exits(0, "no jobs or sessions").out == ""
    run = muster.up(roles={"a": {**TALK, "replicas": 2}, "b": TALK}).ready()
    if muster.namespace:
        status = r'jsonpath={.metadata.annotations.muster/status}{"\n"}'
        watch = muster.spawn(["kubectl", *muster.place, "get", "job/demo", "-w", "-o", status])
        watch.prints("Running")
        watch.process.kill()
        watch.wait()
    assert re.search(r"^demo +Running +3/3 ", muster("list", env=env).exits(0).out, re.M)
    assert re.search(r"^a-1 +ready", muster("get", "demo", env=env).exits(0).out, re.M)
    assert yaml.safe_load(muster("get", "demo", "-o", "yaml", env=env).exits(0).out)["replicas"] == 3

    def logs(*flags):
        return sorted(muster("logs", "demo", *flags, env=env).exits(0).out.splitlines())

    assert logs("--role=a", "--tail=1") == ["[a-0] a says 3", "[a-1] a says 3"]
    assert logs("--grep=b.*2", "--since=1h") == ["[b-0] b says 2"]
    follow = muster("logs", "demo", "-f", env=env)
    follow.prints("says", 9)
    muster("delete", "demo", env=env).exits(0)
    if muster.namespace:
        assert muster.namespace.session_objects() == []
    run.exits(143, "delete")
    assert follow.exits(0).out.count("\n") == 9
    muster("delete", "demo", env=env).exits(1)


def test_an_ended_session_keeps_its_outcome_and_lines(muster):
    muster.up(roles={"w": role(sh("echo why; exit 3"))}).exits(3)
    assert muster("logs", "demo").exits(0).out == "[w-0] why\n"
    assert muster("logs", "demo", "--since=1ms").exits(0).out == ""
    assert "Exit status 3: w-0 exited" in muster("get", "demo").exits(0).out
    assert [each["phase"] for each in json.loads(muster("list", "--ended", "-o", "json").exits(0).out)] == ["Failed"]
    muster("logs", "other").exits(1, 'no job or session named "other"')
    muster("logs", "a,b=c").exits(2, "not a session's name")


def test_get_explains_a_wait_to_another_machine(kube):
    run = kube.up(roles={"w": role(resources={"cpu": "900"})})
    run.says("Insufficient cpu")
    assert "Insufficient cpu" in kube("get", "demo", env=kube.elsewhere()).exits(0).out
    assert re.search(rf"^{kube.namespace.name} +demo +Starting", kube("list", "-A").exits(0).out, re.M)
    run.stop()


def test_doctor_on_a_healthy_cluster(kube):
    findings = json.loads(kube("doctor", "-o", "json").exits(0).out)
    assert {finding["level"] for finding in findings} == {"ok"}
    assert {"cluster", "pods/exec", "operators"} <= {finding["subject"] for finding in findings}
