"""What another machine sees of a session, and what it may conclude."""

import json

from support.jobs import listed
from support.muster import role, sh

# It does not end on its stop signal, so it can be seen while muster is removing it.
STUBBORN = 'trap "echo stopping" TERM; echo up; until [ -e /tmp/fail ]; do sleep 0.1; done; exit 3'


def members(kube):
    return {each["name"]: each for each in kube.status(env=kube.elsewhere())["members"]}


def test_replicas_that_muster_restarts_are_not_deleted_by_someone_else(kube):
    restart = {"policy": "on-failure", "group": True}
    worker = role(sh(STUBBORN), replicas=2, ready={"log": "up"}, restart=restart, stop={"grace": "60s"})
    run = kube.up(roles={"w": worker}).ready()
    kube.namespace.kubectl("exec", "demo-w-1", "--", "touch", "/tmp/fail")
    run.prints(r"^\[w-0\] stopping$")
    seen = members(kube)
    assert (seen["w-0"]["state"], seen["w-0"]["detail"]) == ("restarting", "with w-1")
    assert seen["w-1"]["state"] == "restarting" and "exited with status 3" in seen["w-1"]["detail"]
    assert listed(kube, env=kube.elsewhere())["demo"]["reason"].startswith("w-1: exited with status 3")
    kube.namespace.kubectl("exec", "demo-w-0", "--", "touch", "/tmp/fail", check=False)
    run.stop()


def test_replicas_that_muster_stops_are_not_either(kube):
    run = kube.up(roles={"w": role(sh(STUBBORN), replicas=2, ready={"log": "up"}, stop={"grace": "60s"})}).ready()
    kube.namespace.kubectl("exec", "demo-w-1", "--", "touch", "/tmp/fail")
    run.prints(r"^\[w-0\] stopping$")
    seen = members(kube)
    assert "someone else" not in json.dumps(seen)
    assert (seen["w-0"]["state"], seen["w-1"]["detail"]) == ("stopped", "exited with status 3")
    kube.namespace.kubectl("exec", "demo-w-0", "--", "touch", "/tmp/fail", check=False)
    run.exits(3)


def test_delete_from_another_machine_stops_a_job_and_collects_its_results(kube):
    worker = role(sh("echo weights >model; echo up; exec sleep 300"), workdir="{{workspace}}", collect=["model"])
    run = kube.up(roles={"w": {**worker, "ready": {"log": "up"}}}).ready()
    kube("delete", "demo", env=kube.elsewhere()).exits(0)
    run.exits(143, "muster delete")
    assert (kube.status()["phase"], kube.status()["outcome"]["code"]) == ("Stopped", "deleted")
    assert (kube.folder / "results/w-0/model").read_text() == "weights\n"
