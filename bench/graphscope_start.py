"""Times GraphScope's start and removal: by muster, and with the same pods created by hand.

Run it on a cluster that has nothing else to do:

    tools/run --version && tools/install-graphscope && tools/cluster up
    tools/cluster run /usr/bin/python3 bench/graphscope_start.py
"""

import argparse
import json
import secrets
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

MUSTER = Path(__file__).resolve().parents[1] / "build/release/muster"
HOME = "/opt/graphscope-0.29/lib/python3.10/site-packages/graphscope.runtime"
WORKERS = 4
PODS = WORKERS + 1

Times = dict[str, float]


def kubectl(namespace: str, *arguments: str, stdin: str | None = None) -> None:
    subprocess.run(["kubectl", "-n", namespace, *arguments], input=stdin, text=True, check=True, capture_output=True)


def muster_command(namespace: str) -> list[str]:
    return [
        *(str(MUSTER), "graphscope", f"--namespace={namespace}", f"--graphscope-home={HOME}", "--instance_id=bench"),
        *(
            f"--num_workers={WORKERS}",
            "--k8s_etcd_num_pods=1",
            "--k8s_gs_image=host:local",
            "--k8s_etcd_image=host:local",
        ),
        *("--k8s_image_pull_secrets=", "--k8s_engine_mem=1Gi", "--vineyard_shared_mem=256Mi"),
    ]


def by_muster(namespace: str) -> Times:
    times: Times = {}
    ready = set()
    start = time.monotonic()
    with subprocess.Popen(
        [*muster_command(namespace), "-o", "json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        for event in map(json.loads, run.stdout or ()):
            if event["type"] == "member" and event["replica"] and event["state"] == "ready":
                ready.add(event["name"])
                if len(ready) == PODS:
                    times["pods ready"] = time.monotonic() - start
            elif event["type"] == "ready":
                times["engine answers"] = time.monotonic() - start
                start = time.monotonic()
                run.terminate()
    if run.returncode != 143:
        raise RuntimeError(f"muster ended with status {run.returncode}")
    return {**times, "removed": time.monotonic() - start}


def manifests(namespace: str) -> list[dict[str, Any]]:
    """What muster would create, without its anchor."""
    text = subprocess.check_output([*muster_command(namespace), "--dry-run"], stderr=subprocess.DEVNULL)
    objects = [each for each in yaml.safe_load_all(text) if each["kind"] != "Job"]
    for each in objects:
        del each["metadata"]["ownerReferences"]
    return objects


def create_and_delete(namespace: str, objects: list[dict[str, Any]]) -> Times:
    # One watch, since `kubectl wait` takes the pods one after another.
    columns = r'jsonpath={.metadata.name} {.status.conditions[?(@.type=="Ready")].status}{"\n"}'
    with subprocess.Popen(
        ["kubectl", "-n", namespace, "get", "pods", "-w", "-o", columns], stdout=subprocess.PIPE, text=True
    ) as watch:
        start = time.monotonic()
        kubectl(namespace, "create", "--validate=false", "-f", "-", stdin=yaml.safe_dump_all(objects))
        ready = set()
        for line in watch.stdout or ():
            if line.endswith("True\n"):
                ready.add(line)
            if len(ready) == PODS:
                break
        middle = time.monotonic()
        watch.terminate()
    kubectl(namespace, "delete", "pods,services", "--all")
    return {"pods ready": middle - start, "removed": time.monotonic() - middle}


def by_hand(namespace: str) -> Times:
    return create_and_delete(namespace, manifests(namespace))


def idle_by_hand(namespace: str) -> Times:
    """The floor: pods of the same shape that run nothing, and have no probe."""
    pods = [each for each in manifests(namespace) if each["kind"] == "Pod"]
    for container in (container for pod in pods for container in pod["spec"]["containers"]):
        container["command"] = ["sleep", "300"]
        container.pop("startupProbe", None)
    return create_and_delete(namespace, pods)


def in_new_namespace(way: Callable[[str], Times]) -> Times:
    namespace = f"muster-bench-{secrets.token_hex(4)}"
    kubectl(namespace, "create", "namespace", namespace)
    try:
        kubectl(namespace, "wait", "--for=create", "serviceaccount/default", "configmap/kube-root-ca.crt")
        return way(namespace)
    finally:
        kubectl(namespace, "delete", "namespace", namespace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    ways = {"muster": by_muster, "by hand": by_hand, "idle pods by hand": idle_by_hand}
    results: dict[str, list[Times]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            results[name].append(in_new_namespace(way))
    for name, runs in results.items():
        for step in runs[0]:
            seconds = [run[step] for run in runs]
            spread = f"from {min(seconds):.1f} to {max(seconds):.1f}"
            print(f"{name:18} {step:15} median {statistics.median(seconds):5.1f} s, {spread}")


if __name__ == "__main__":
    main()
