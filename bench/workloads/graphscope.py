"""GraphScope's start: four workers with their vineyard sidecars and one etcd member, all running the real programs."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from harness import MUSTER, Figure, Running, Word, check, in_turns, namespace, output_of
from workloads.in_pods import break_step, plain_watch, until_ready, without_agent

HOME = "/opt/graphscope-0.29/lib/python3.10/site-packages/graphscope.runtime"


def command(place: str) -> list[Word]:
    return [
        *(MUSTER, "graphscope", f"--namespace={place}", f"--graphscope-home={HOME}", "--instance_id=bench"),
        *("--num_workers=4", "--k8s_etcd_num_pods=1", "--k8s_gs_image=host:local", "--k8s_etcd_image=host:local"),
        *("--k8s_image_pull_secrets=", "--k8s_engine_mem=1Gi", "--vineyard_shared_mem=256Mi"),
    ]


def by_muster() -> float:
    break_step()
    with namespace() as place, Running(*command(place), "-o", "json") as session:
        seconds = session.sees('^{"type":"ready"') - session.started
        check(session.stop() == 143, session.output)
    return seconds


def by_kubectl() -> float:
    """The same pods and Services without agents, until the pods are ready. No engine is started in them."""
    break_step()
    with namespace() as place, plain_watch(place) as watch:
        described = yaml.safe_load_all(output_of(*command(place), "--dry-run"))
        objects = [each for each in described if each["kind"] in ("Pod", "Service")]
        pods = [each for each in objects if each["kind"] == "Pod"]
        for each in objects:
            del each["metadata"]["ownerReferences"]
        for pod in pods:
            without_agent(pod["spec"])
        began = time.monotonic()
        output_of(
            "kubectl", "-n", place, "create", "--validate=false", "-f", "-", stdin="\n".join(map(json.dumps, objects))
        )
        ready = max(until_ready(watch, pod["metadata"]["name"]) for pod in pods)
        output_of("kubectl", "-n", place, "delete", "pods,services", "--all", "--grace-period=1")
    return ready - began


def start(_folder: Path) -> Iterator[Figure]:
    ours, theirs = in_turns(7, by_muster, by_kubectl)
    yield Figure("GraphScope, until its engine answers", "s", ours, "Its pods' start alone", theirs, 1.25)
