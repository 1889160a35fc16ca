"""A detached coordinator that is killed or evicted is replaced."""

import pytest

from support.adoption import (
    COUNT,
    GAP,
    assert_each_line_once,
    counter,
    delete_coordinator,
    end_counters,
    kill_coordinator,
    numbers,
)
from support.detached import await_nothing_but_the_record, await_spare, claim
from support.muster import role, sh

pytestmark = pytest.mark.own_cluster


def goes_on(follower, adoptions):
    follower.says("has been adopted", adoptions)
    follower.prints(r"^\[w-0\] out", len(numbers(follower.out, "w-0", "out")) + 10)


def test_with_a_claim_no_line_is_lost_however_it_dies(detached):
    worker = role(sh(f"echo made >result; {COUNT}", "6"), collect=[{"from": "result", "to": "out"}])
    with claim(detached):
        detached.up("--detach", "--store=store", roles={"w": worker}, until="w").exits(0)
        follower = detached("logs", "demo", "-f")
        follower.prints("out 5$")
        blows = [kill_coordinator, lambda kube: kill_coordinator(kube, whole_container=True), delete_coordinator]
        for adoptions, blow in enumerate(blows, 1):
            blow(detached)
            goes_on(follower, adoptions)
        assert [member["name"] for member in detached.status()["members"]] == ["muster-0", "w-0"]
        end_counters(detached, "demo-w-0")
        assert_each_line_once(follower.exits(6).out, "w-0")
        await_nothing_but_the_record(detached)
        detached("fetch", "demo").exits(0)
        assert (detached.folder / "out/w-0/result").read_text() == "made\n"
        assert_each_line_once(detached("logs", "demo").exits(0).out, "w-0")


def test_a_coordinator_that_is_replaced_while_it_lives_writes_nothing_more_to_the_claim(detached):
    with claim(detached):
        detached.up("--detach", "--store=store", roles={"w": counter()}, until="w").exits(0)
        follower = detached("logs", "demo", "-f")
        follower.prints("out 5$")
        # Its ReplicaSet makes another as soon as the label is gone.
        detached.namespace.kubectl("label", "pod/demo-muster-0", "muster/coordinator-")
        goes_on(follower, 1)
        end_counters(detached, "demo-w-0")
        assert_each_line_once(follower.exits(0).out, "w-0")
        assert "taken over" not in follower.err
        await_nothing_but_the_record(detached)


def test_a_replacement_gets_muster_from_a_replica_and_marks_what_the_lost_pod_held(kube):
    kube.up("--detach", roles={"w": counter()}, until="w").exits(0)
    follower = kube("logs", "demo", "-f")
    follower.prints("out 5$")
    await_spare(kube, "demo-w-0")
    delete_coordinator(kube, "--force")
    goes_on(follower, 1)
    late = kube("logs", "demo").exits(0).out
    assert f"[w-0] {GAP}" in late and 1 not in numbers(late, "w-0", "out")
    end_counters(kube, "demo-w-0")
    seen = numbers(follower.exits(0).out, "w-0", "out")
    assert seen == sorted(set(seen)) and seen[-1] == numbers(follower.out, "w-0", "last")[0]
    await_nothing_but_the_record(kube)


def test_a_spare_that_its_replica_has_changed_is_not_run(detached):
    (detached.folder / "big").write_bytes(bytes(2 << 20))
    detached.up("--detach", roles={"w": counter(files=["big"])}, until="w").exits(0)
    await_spare(detached, "demo-w-0")
    tamper = "cd /muster-run/kit && cp order.json .. && echo >>order.json"
    detached.namespace.kubectl("exec", "demo-w-0", "--", *sh(tamper))
    delete_coordinator(detached)
    logs = "kubectl -n $1 logs -l muster/coordinator -c muster-receive"
    watch = f'until {logs} 2>&1 | grep "has been changed"; do sleep 0.2; done'
    detached.spawn(sh(watch, detached.namespace.name)).exits(0)
    detached.namespace.kubectl("exec", "demo-w-0", "--", "cp", "/muster-run/order.json", "/muster-run/kit")
    follower = detached("logs", "demo", "-f")
    goes_on(follower, 1)
    end_counters(detached, "demo-w-0")
    follower.exits(0)
    await_nothing_but_the_record(detached)


def test_attach_takes_a_detached_session_only_by_force_and_keeps_it(detached):
    worker = role(sh(f"echo made >result; {COUNT}"), collect=[{"from": "result", "to": "out"}])
    detached.up("--detach", roles={"w": worker}, until="w").exits(0)
    follower = detached("logs", "demo", "-f")
    follower.prints("out 5$")
    detached("attach", "demo").exits(125, "which is alive")
    attached = detached("attach", "demo", "--force")
    attached.says("no longer detached")
    detached.namespace.await_removal("pods", "-l", "muster/coordinator")
    end_counters(detached, "demo-w-0")
    attached.exits(0)
    follower.wait()
    assert (detached.folder / "out/w-0/result").read_text() == "made\n"
    await_nothing_but_the_record(detached)
