"""Creating and deleting through a gateway that loses, delays and refuses."""

import asyncio
import json

from support.gateway import lose_reply
from support.muster import role
from support.relays import pour


def test_report_6_lost_replies_and_a_lagging_watch_make_each_object_once(kube, gateway):
    seen = set()

    async def lag(reader, writer):
        await asyncio.sleep(5)
        await pour(reader, writer)

    def intercept(request):
        if (
            request.method == "POST"
            and (name := (request.target, json.loads(request.body)["metadata"]["name"])) not in seen
        ):
            seen.add(name)
            request.download = lose_reply
        if "/pods?watch" in request.target:
            request.download = lag

    gateway.intercept = intercept
    run = kube.up(roles={"w": role(replicas=3)}).ready()
    assert sum(request.creates("pods") for request in gateway.requests) == 6
    assert len(kube.namespace.session_objects()) == 6
    assert not any(request.method == "DELETE" for request in gateway.requests)
    run.stop()


def test_report_7_a_conflict_on_the_quota_is_tried_again(kube, gateway):
    def intercept(request):
        if request.creates("pods") and not any(each.answer for each in gateway.requests):
            request.refuse(409, "Conflict", details={"kind": "resourcequotas"})

    gateway.intercept = intercept
    assert kube.up(roles={"w": role(["echo", "ran"])}, until="w").exits(0).lines("w-0") == ["ran"]
    assert any(request.answer for request in gateway.requests)


def test_report_8_deletions_carry_policy_and_uid_in_their_body(kube, gateway):
    kube.up(roles={"w": role()}).ready().stop()
    assert kube.namespace.session_objects() == []
    deletions = {r.target.split("/")[-2]: json.loads(r.body) for r in gateway.requests if r.method == "DELETE"}
    assert set(deletions) == {"pods", "services", "configmaps", "jobs"}
    assert all(body["preconditions"]["uid"] for body in deletions.values())
    assert deletions["jobs"]["propagationPolicy"] == "Background"  # By then it owns nothing.


def test_what_muster_may_not_delete_goes_before_the_anchor_does(kube, gateway):
    def intercept(request):
        if request.method == "DELETE" and "/services/" in request.target:
            request.refuse(403, "Forbidden")

    gateway.intercept = intercept
    kube.up(roles={"w": role()}).ready().stop()
    assert kube.namespace.session_objects() == []
    (anchor,) = [json.loads(r.body) for r in gateway.requests if r.method == "DELETE" and "/jobs/" in r.target]
    assert anchor["propagationPolicy"] == "Foreground"


def test_throttling_is_waited_out(kube, gateway):
    gateway.intercept = lambda request: len(gateway.requests) % 2 and request.refuse(429, "TooManyRequests")
    assert kube.up(roles={"w": role(["echo", "ran"])}, until="w").exits(0).lines("w-0") == ["ran"]


def test_one_watch_serves_all_pods(kube, gateway):
    kube.up(roles={"a": role(replicas=2), "b": role(replicas=2)}).ready().stop()
    assert sum("/pods?watch" in request.target for request in gateway.requests) == 1
