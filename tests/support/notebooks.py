"""A real Traefik beside the test cluster, workspaces, and a client for Jupyter."""

import contextlib
import socket

from support.cluster import KUBECONFIG, kubectl
from support.muster import Run
from support.operators import definition

TRAEFIK_KINDS = ["IngressRoute", "IngressRouteTCP", "IngressRouteUDP", "Middleware", "MiddlewareTCP", "TLSOption"]
TRAEFIK_KINDS += ["TLSStore", "ServersTransport", "ServersTransportTCP", "TraefikService"]

# Arguments: the server's URL, the token, and code. Prints what the code prints, or the status of a refusal.
RUN_CODE = """
import json, sys, requests, websocket
from urllib3.util import Retry
url, token, code = sys.argv[1:]
http = requests.Session()
# Traefik needs a moment to learn of a route or a pod.
retry = Retry(12, status_forcelist=[404, 502, 503], backoff_factor=0.05)
http.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
http.get(url + "api").raise_for_status()
reply = http.post(url + "api/kernels", headers={"Authorization": "token " + token})
if not reply.ok:
    sys.exit(print(reply.status_code))
channels = websocket.create_connection(f"ws{url[4:]}api/kernels/{reply.json()['id']}/channels?token={token}")
header = {"msg_id": "1", "msg_type": "execute_request", "session": "s", "username": "", "version": "5.3"}
content = {"code": code, "silent": False}
request = {"header": header, "parent_header": {}, "metadata": {}, "content": content, "channel": "shell"}
channels.send(json.dumps(request))
while (message := json.loads(channels.recv()))["msg_type"] not in ("stream", "error"):
    pass
print(message["content"].get("text") or message["content"], end="")
"""


def traefik_definitions(group="traefik.io"):
    return [definition(kind, group, "v1alpha1") for kind in TRAEFIK_KINDS]


@contextlib.contextmanager
def traefik(provider):
    """Gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [
        f"--entrypoints.web.address={address}",
        f"--providers.{provider}",
        "--providers.providersThrottleDuration=0",
    ]
    flags += ["--global.checkNewVersion=false", "--log.level=INFO"]
    run = Run(["/opt/muster-traefik/bin/traefik", *flags], env={"KUBECONFIG": KUBECONFIG})
    try:
        run.prints("Starting provider")
        yield address
    finally:
        run.process.kill()
        run.process.wait()


@contextlib.contextmanager
def volume_for(namespace, claim):
    """The test cluster has no provisioner."""
    name = f"{namespace.name}-{claim}"
    spec = {"capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": f"/var/lib/{name}"}}
    node = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-1"]}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}}
    namespace.create("PersistentVolume", name, spec={**spec, "claimRef": {"namespace": namespace.name, "name": claim}})
    try:
        yield
    finally:
        kubectl("delete", "persistentvolume", name, "--wait=false")
