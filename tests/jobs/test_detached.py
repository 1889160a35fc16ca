"""Sessions whose coordinator is a pod."""

import pytest
import yaml

from support.cluster import IMAGE, RESET_AGENTS_PORT
from support.detached import await_nothing_but_the_record, finish_mpi_without_the_client
from support.images import muster_image
from support.jobs import listed, on_each_rank, submit
from support.muster import processes_with, python, role, sh

pytestmark = pytest.mark.own_cluster


@pytest.fixture
def detached(kube):
    kube.env["MUSTER_COORDINATOR_IMAGE"] = muster_image()
    return kube


def test_mpi_finishes_without_its_client(detached):
    finish_mpi_without_the_client(detached)


def test_submit_returns_without_an_operator_and_a_failure_stays_readable(detached):
    submit(detached, on_each_rank(sh("echo rank $RANK; [ $RANK = 1 ] && exit 7; exec sleep 300"))).exits(0, "detached")
    assert "[worker-0] rank 1" in detached("logs", "demo", "-f").exits(7).out
    await_nothing_but_the_record(detached)
    job = listed(detached)["demo"]
    assert (job["phase"], job["type"]) == ("Failed", "pytorchjob") and "status 7" in job["reason"]


def test_it_has_only_the_rights_that_it_needs_and_delete_removes_them(detached):
    detached.namespace.kubectl(
        "label", "namespace", detached.namespace.name, "pod-security.kubernetes.io/enforce=restricted"
    )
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


def test_the_image_comes_from_the_settings(kube):
    kube.up("--detach", roles={"w": role()}).exits(2, "--coordinator-image")
    (kube.folder / ".config/muster").mkdir(parents=True)
    (kube.folder / ".config/muster/settings.yaml").write_text("coordinator_image: team/muster:1\n")
    out = kube.up("--detach", "--dry-run", roles={"w": role()}).exits(0).out
    assert list(yaml.safe_load_all(out))[-1]["spec"]["containers"][0]["image"] == "team/muster:1"


def test_what_cannot_be_detached_is_refused(detached):
    detached.up("--detach", roles={"w": role(collect=["out"])}).exits(2, "nowhere to collect")
    (detached.folder / "big").write_bytes(bytes(2 << 20))
    detached.up("--detach", roles={"w": role(files=["big"])}).exits(2, "holds 1 MB")
    detached.up("--detach", "--local", roles={"w": role()}).exits(2, "needs a cluster")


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
