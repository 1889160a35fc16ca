"""The Python client, doing the work of programs/watcher.cpp."""

import signal
import sys

from kubernetes import client, config, watch

config.load_kube_config()
list_pods = client.CoreV1Api().list_namespaced_pod
listing = list_pods(sys.argv[1])
pods = {pod.metadata.name: pod for pod in listing.items}
version = listing.metadata.resource_version
del listing
print("listed", len(pods), flush=True)
removed = 0
for event in watch.Watch().stream(list_pods, sys.argv[1], resource_version=version):
    name = event["object"].metadata.name
    pods[name] = event["object"]
    if event["type"] == "DELETED":
        del pods[name]
        removed += 1
    if not pods:
        break
print("removed", removed, flush=True)
signal.pause()
