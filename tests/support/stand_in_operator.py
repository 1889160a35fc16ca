"""A small controller for PyTorchJobs, which stands in for Kubeflow's training-operator where a test has none.

The API server, the pods and their programs are still real. It shows how muster treats a job that someone else runs,
but it is no evidence of what the real operator does.
"""

import contextlib
import copy
import json
import threading
from datetime import UTC, datetime

from support.cluster import IMAGE, kubectl

LABEL = "training.kubeflow.org/"
PORT = 23456


def replicas_of(job):
    """Yields the name, role, index and spec of each replica, in the order of their ranks."""
    for role in ("Master", "Worker"):
        spec = job["spec"]["pytorchReplicaSpecs"].get(role, {"replicas": 0})
        for index in range(spec.get("replicas", 1)):
            yield f"{job['metadata']['name']}-{role.lower()}-{index}", role.lower(), index, spec


def objects_of(job):
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {key: job["metadata"][key] for key in ("name", "uid")}
    replicas = list(replicas_of(job))
    master = replicas[0][0]
    for rank, (name, role, index, spec) in enumerate(replicas):
        labels = {"job-name": owner["name"], "replica-type": role, "replica-index": str(index)}
        labels = {LABEL + key: value for key, value in labels.items()}
        metadata = {"name": name, "namespace": job["metadata"]["namespace"], "labels": labels}
        metadata["ownerReferences"] = [{**owner, "controller": True, "blockOwnerDeletion": True}]
        pod = copy.deepcopy(spec["template"]["spec"]) | {"restartPolicy": spec.get("restartPolicy", "OnFailure")}
        env = {"MASTER_ADDR": master, "MASTER_PORT": PORT, "WORLD_SIZE": len(replicas), "RANK": rank}
        env["PYTHONUNBUFFERED"] = 1
        pod["containers"][0].setdefault("env", []).extend({"name": key, "value": str(env[key])} for key in env)
        if rank > 0:
            wait = ["sh", "-c", f"until getent hosts {master}; do sleep 0.5; done"]
            pod.setdefault("initContainers", []).append({"name": "init-pytorch", "image": IMAGE, "command": wait})
        service = {"clusterIP": "None", "selector": labels, "publishNotReadyAddresses": True}
        yield {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}


def judge(job, phases, started, now):
    """The job's condition and its message, from the phases of its pods by name."""
    policy = job["spec"].get("runPolicy", {})
    master = next(replicas_of(job))[0]
    if policy.get("suspend"):
        return "Suspended", "It is suspended."
    if (now - started).total_seconds() >= policy.get("activeDeadlineSeconds", float("inf")):
        return "Failed", "It was active longer than specified deadline"
    if "Failed" in phases.values():
        return "Failed", "A replica has failed."
    if phases.get(master) in ("Running", "Succeeded"):
        return phases[master], "Its master says so."
    return "Created", "It is created."


def reconcile(job, pods):
    metadata, status = job["metadata"], job.get("status", {})
    if "completionTime" in status or "deletionTimestamp" in metadata:
        return
    own = [pod for pod in pods if pod["metadata"].get("ownerReferences", [{}])[0].get("uid") == metadata["uid"]]
    now = datetime.now(UTC)
    stamp = now.strftime("%Y-%m-%dT%H:%M:%SZ")
    started = status.get("startTime", stamp)
    phases = {pod["metadata"]["name"]: pod["status"]["phase"] for pod in own}
    state, message = judge(job, phases, datetime.fromisoformat(started), now)
    # A job can be deleted at any moment, so any of these requests can be refused.
    if state == "Created" and not own:
        items = {"apiVersion": "v1", "kind": "List", "items": list(objects_of(job))}
        kubectl("create", "-f", "-", stdin=json.dumps(items), check=False)
    if state == status.get("conditions", [{}])[0].get("type"):
        return
    condition = {"type": state, "status": "True", "reason": "PyTorchJob" + state, "message": message}
    patch = {"conditions": [{**condition, "lastTransitionTime": stamp}]}
    patch["startTime"] = None if state == "Suspended" else started
    if state in ("Succeeded", "Failed"):
        patch["completionTime"] = stamp
    target = ["-n", metadata["namespace"], "pytorchjob", metadata["name"], "--subresource=status", "--type=merge"]
    kubectl("patch", *target, "-p", json.dumps({"status": patch}), check=False)


@contextlib.contextmanager
def stand_in_operator():
    stop = threading.Event()

    def run():
        while not stop.wait(0.2):
            items = json.loads(kubectl("get", "pytorchjobs,pods", "--all-namespaces", "-o", "json"))["items"]
            for job in (item for item in items if item["kind"] == "PyTorchJob"):
                reconcile(job, [item for item in items if item["kind"] == "Pod"])

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
