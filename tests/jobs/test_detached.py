"""Sessions whose coordinator is a pod."""

import hashlib
import json
import os
import platform
import random

import pytest
import yaml

from support.cluster import IMAGE, RESET_AGENTS_PORT, ROOT
from support.detached import await_nothing_but_the_record, finish_mpi_without_the_client
from support.jobs import listed, on_each_rank, submit
from support.muster import processes_with, python, role, sh

pytestmark = pytest.mark.own_cluster


def enforce_restricted(kube):
    kube.namespace.kubectl("label", "namespace", kube.namespace.name, "pod-security.kubernetes.io/enforce=restricted")


def test_mpi_finishes_without_its_client(detached):
    finish_mpi_without_the_client(detached)


def test_submit_returns_without_an_operator_and_a_failure_stays_readable(detached):
    submit(detached, on_each_rank(sh("echo rank $RANK; [ $RANK = 1 ] && exit 7; exec sleep 300"))).exits(0, "detached")
    assert "[worker-0] rank 1" in detached("logs", "demo", "-f").exits(7).out
    await_nothing_but_the_record(detached)
    job = listed(detached)["demo"]
    assert (job["phase"], job["type"]) == ("Failed", "pytorchjob") and "status 7" in job["reason"]


def test_it_has_only_the_rights_that_it_needs_and_delete_removes_them(detached):
    enforce_restricted(detached)
    detached.up("--detach", roles={"w": role(sh("echo $0; exec sleep 300"))}).exits(0)
    (rights,) = detached.namespace.get("roles")["items"]
    resources = {name for rule in rights["rules"] for name in rule["resources"]}
    assert resources == {"jobs", "pods", "pods/log", "services", "events", "configmaps"}
    detached.up("--detach", roles={"w": role()}).exits(125, "already running")
    follower = detached("logs", "demo", "-f")
    follower.prints(r"^\[w-0\] sh$")
    assert detached("exec", "demo", "--", "printenv", "MUSTER_ROLE").exits(0).out == "w\n"
    detached("delete", "demo").exits(0)
    follower.wait()
    await_nothing_but_the_record(detached)
    assert listed(detached) == {}


def test_it_reaches_its_agents_directly_and_loses_no_line_when_that_is_cut(detached):
    count = python("import itertools, time\nfor n in itertools.count(): print(n); time.sleep(0.01)")
    detached.up("--detach", roles={"w": role(count, env={"CUT": detached.namespace.name})}).exits(0)
    follower = detached("logs", "demo", "-f")
    follower.prints(r"^\[w-0\] 10$")
    pid = min(processes_with(f"CUT={detached.namespace.name}"))
    nft = ["nsenter", "--net", f"--target={pid}", "nft"]
    detached.spawn([*nft, RESET_AGENTS_PORT]).exits(0)
    # The agent's own packets go out as before, so the reset comes with the coordinator's first answer.
    detached.spawn(sh('until "$@" list ruleset | grep -q "packets [1-9]"; do sleep 0.05; done', *nft)).exits(0)
    detached.spawn([*nft, "flush ruleset"]).exits(0)
    follower.prints(rf"^\[w-0\] {len(follower.lines('w-0')) + 200}$")
    detached("delete", "demo").exits(0)
    follower.wait()
    assert follower.lines("w-0") == [str(number) for number in range(len(follower.lines("w-0")))]
    await_nothing_but_the_record(detached)


def test_the_lease_removes_a_session_whose_coordinator_is_cut_off(detached):
    detached.up("--detach", "--lease=10s", roles={"w": role()}).exits(0)
    detached.namespace.kubectl("wait", "--for=create", "pod/demo-w-0")
    detached.namespace.kubectl("delete", "rolebinding", "demo-muster-0")
    await_nothing_but_the_record(detached)


@pytest.mark.parametrize(
    "image, words", [("absent:1", "cannot pull the image absent:1"), (IMAGE, "entrypoint must be muster")]
)
def test_a_coordinator_that_cannot_start_leaves_nothing(kube, image, words):
    kube.up("--detach", f"--coordinator-image={image}", roles={"w": role()}).exits(125, words)
    await_nothing_but_the_record(kube)


def coordinator_in_dry_run(kube, *flags, **keys):
    out = kube.up("--detach", "--dry-run", *flags, roles={"w": role(**keys)}).exits(0).out
    return list(yaml.safe_load_all(out))[-1]["spec"]


def test_the_image_is_the_jobs_own_unless_the_settings_name_one(kube):
    own = coordinator_in_dry_run(kube, image="team/job:1", pull_secrets=["registry"])
    assert (own["containers"][0]["image"], own["imagePullSecrets"]) == ("team/job:1", [{"name": "registry"}])
    (kube.folder / ".config/muster").mkdir(parents=True)
    (kube.folder / ".config/muster/settings.yaml").write_text("coordinator_image: team/muster:1\n")
    assert coordinator_in_dry_run(kube)["containers"][0]["image"] == "team/muster:1"


def test_what_cannot_be_detached_is_refused(kube):
    other = "arm64" if platform.machine() == "x86_64" else "amd64"
    foreign = role(node_selector={"kubernetes.io/arch": other})
    kube.up("--detach", roles={"w": foreign}).exits(2, f"the job's pods ask for {other}", "--coordinator-image")
    kube.up("--detach", tasks={"t": {"command": ["true"]}}).exits(2, "without roles", "--coordinator-image")
    kube.up("--detach", "--keep-results=0", roles={"w": role(collect=["out"])}).exits(2, "could never be fetched")
    kube.up("--detach", "--store=a b", roles={"w": role()}).exits(2, "not a claim's name")
    kube.up("--keep-results=1h", roles={"w": role()}).exits(2, "add --detach")
    kube.up("--detach", roles={"w": role(files=["absent"])}).exits(2, "absent")
    assert kube.namespace.get("serviceaccounts,roles", "-l", "muster/session")["items"] == []


def test_it_brings_itself_into_a_bare_image_under_restricted_pod_security(kube):
    enforce_restricted(kube)
    (kube.folder / "in.txt").write_text("there and back\n")
    copy = {"image": "bare:local", "command": ["/sleep", "0.1"]}
    copy |= {"files": [{"from": "in.txt", "to": "out/in.txt"}], "collect": [{"from": "out", "to": "results"}]}
    kube.up("--detach", roles={"w": copy}, until="w").exits(0, "runs detached")
    assert kube.namespace.get("pod", "demo-muster-0")["spec"]["containers"][0]["image"] == "bare:local"
    kube("logs", "demo", "-f").exits(0)
    kube("fetch", "demo").exits(0)
    assert [file.read_text() for file in (kube.folder / "results").rglob("in.txt")] == ["there and back\n"]
    await_nothing_but_the_record(kube)


def test_files_past_a_secrets_size_arrive_and_replicas_keep_spares(detached):
    data = random.Random(1).randbytes(3 << 20)
    (detached.folder / "big").write_bytes(data)
    spares = "until [ -e /muster-run/kit/order.json ] && cmp -s big /muster-run/kit/files/0; do sleep 0.1; done"
    worker = role(sh(f"{spares}; sha256sum big"), replicas=2, files=["big"])
    detached.up("--detach", roles={"w": worker}, until="w").exits(0)
    (detached.folder / "big").unlink()
    assert detached("logs", "demo", "-f").exits(0).out.count(hashlib.sha256(data).hexdigest()) == 2
    await_nothing_but_the_record(detached)


def test_a_follower_sees_the_notices_from_the_start_and_the_control_api_works_from_elsewhere(detached):
    detached.up("--detach", roles={"w": role(sh("echo up; exec sleep 300"))}).exits(0)
    far = {"env": detached.elsewhere(), "through": [ROOT / "tools/cluster", "afar"]}
    far["env"]["CLUSTER_DIR"] = os.environ["CLUSTER_DIR"]
    first = detached("logs", "demo", "-f", **far)
    first.says("demo is ready after")
    first.stop()
    detached("scale", "demo/w", "2", **far).exits(0)
    (detached.folder / "note").write_text("delivered\n")
    delivery = json.dumps({"role": "w", "from": str(detached.folder / "note"), "to": "note"})
    detached("control", "demo", "POST", "/v1/files", delivery, **far).exits(0)
    task = json.dumps({"each": "w", "command": ["cat", "{{workspace}}/note"]})
    detached("control", "demo", "PUT", "/v1/tasks/show", task, **far).exits(0)
    detached("control", "demo", "PUT", "/v1/roles/absent", '{"replicas": 1}', **far).exits(2, "absent")

    relay = detached("control", "demo", "--socket=demo.sock", **far)
    relay.says("is at demo.sock")
    status = detached.spawn(["curl", "-sf", "--unix-socket", "demo.sock", "http://muster/v1/status"]).exits(0).out
    assert json.loads(status)["replicas"] == 2
    relay.stop()

    late = detached("logs", "demo", "-f", **far)
    late.prints(r"^\[show-\d\] delivered$", 2)
    detached("control", "demo", "POST", "/v1/stop", '{"status": 3, "reason": "enough"}', **far).exits(0)
    late.exits(3, "w-0 is starting: creating its pod", "w-1 is ready", "enough")
    await_nothing_but_the_record(detached)


def test_a_failure_before_its_first_pod_is_recorded(detached):
    detached.namespace.kubectl("create", "service", "clusterip", "demo", "--tcp=80")
    detached.up("--detach", roles={"w": role()}).exits(0)
    detached("logs", "demo", "-f").exits(125, 'services "demo" already exists')
    detached.namespace.kubectl("delete", "service", "demo")
    await_nothing_but_the_record(detached)


def test_tails_count_for_each_source_and_what_has_no_pod_says_why_it_waits(detached):
    roles = {"quiet": role(sh("seq 3; exec sleep 300"), ready={"log": "3"}), "late": role(after=["loud"])}
    loud = {"each": "quiet", "command": sh("seq 50; until [ -e /tmp/go ]; do sleep 0.1; done; echo 51; exec sleep 300")}
    detached.up("--detach", roles=roles, tasks={"loud": loud}).exits(0)
    first = detached("logs", "demo", "-f")
    first.prints(r"\] 50$")
    first.stop()
    follower = detached("logs", "demo", "-f", "--tail=2")
    follower.prints(r"\] 50$")
    detached("exec", "demo/quiet", "--", "touch", "/tmp/go").exits(0)
    follower.prints(r"\] 51$")
    assert (follower.lines("quiet-0"), follower.lines("loud-0")) == (["2", "3"], ["49", "50", "51"])
    follower.stop()
    members = {member["name"]: member for member in detached.status()["members"]}
    assert members["late-0"]["detail"] == "for loud" and "loud-0" in members
    detached("delete", "demo").exits(0)
    await_nothing_but_the_record(detached)
