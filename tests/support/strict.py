"""A namespace with the rules that shared clusters have, all at once."""

import base64
import contextlib
import http.server
import json
import ssl
import threading

from support.cluster import API_HOST, IMAGE, PKI, kubectl
from support.queues import existing, hook_at, named

ADMISSION = "admissionregistration.k8s.io/v1"
FIRST_USER = 1000920000
LABELS = {"team": "vision"}
SIDECAR = {
    "name": "istio-proxy",
    "image": IMAGE,
    "command": ["/sleep", "inf"],
    "resources": {"limits": {"cpu": "10m", "memory": "16Mi"}},
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}


def only_in(namespace):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}}}


def creation_of(*resources):
    return [{"apiGroups": ["", "batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources}]


@contextlib.contextmanager
def policy(namespace, resources, rules, reason="Invalid"):
    """`rules` has each message with its expression, in which `variables.pod` is the pod or the template."""
    # The last rule shows when the policy has come into force.
    rules = {**rules, "no probe": "object.metadata.name != 'probe'"}
    spec = {
        "matchConstraints": {"resourceRules": creation_of(*resources, "serviceaccounts"), **only_in(namespace)},
        "matchConditions": [{"name": "meant", "expression": "has(object.spec) || object.metadata.name == 'probe'"}],
        "variables": [{"name": "pod", "expression": "has(object.spec.template) ? object.spec.template : object"}],
        "validations": [{"expression": rule, "message": text, "reason": reason} for text, rule in rules.items()],
    }
    binding = {"policyName": namespace.name, "validationActions": ["Deny"]}
    with existing(
        named(ADMISSION, "ValidatingAdmissionPolicy", namespace.name, spec=spec),
        named(ADMISSION, "ValidatingAdmissionPolicyBinding", namespace.name, spec=binding),
    ):
        while namespace.kubectl("create", "serviceaccount", "probe", "--dry-run=server", check=False):
            pass
        yield


class Injector(http.server.BaseHTTPRequestHandler):
    """It adds a sidecar as a mesh does, and gives a pod without a user the namespace's first, as OpenShift does."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        security = {"runAsUser": FIRST_USER, **request["object"]["spec"].get("securityContext", {})}
        patch = [{"op": "add", "path": "/spec/containers/-", "value": SIDECAR}]
        patch.append({"op": "add", "path": "/spec/securityContext", "value": security})
        review["response"] = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
        review["response"]["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def https_server(handler):
    """Gives its URL, for which the cluster's authority vouches."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(PKI / "api.crt", PKI / "api.key")
    with http.server.ThreadingHTTPServer((API_HOST, 0), handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://{API_HOST}:{server.server_port}"
        finally:
            server.shutdown()


def quota(namespace, **hard):
    namespace.create("ResourceQuota", "counts", spec={"hard": hard})
    key = next(iter(hard)).replace(".", "\\.")
    namespace.kubectl("wait", "resourcequota/counts", f"--for=jsonpath={{.status.used.{key}}}")


@contextlib.contextmanager
def strict(namespace):
    containers = "(variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([]))"
    security = "variables.pod.spec.?securityContext"
    refusal = "unable to validate against any security context constraint: "
    rules = {
        "only images of this cluster": f"{containers}.all(c, c.image in ['{IMAGE}', 'muster:test'])",
        "every container needs resources": f"{containers}.all(c, c.?resources.?limits.?memory.hasValue())",
        "every pod needs a team": "variables.pod.?metadata.?labels.?team.hasValue()",
        "every Job needs a team": "object.metadata.?labels.?team.hasValue()",
        f"{refusal}runAsUser: Invalid value: must be in the ranges: [{FIRST_USER}, {FIRST_USER + 9999}]": (
            f"{security}.?runAsUser.orValue({FIRST_USER}) >= {FIRST_USER}"
        ),
        f"{refusal}fsGroup: Invalid value: it is not an allowed group": (
            f"{security}.?fsGroup.orValue({FIRST_USER}) >= {FIRST_USER}"
        ),
    }
    kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    ratios = {"type": "Container", "maxLimitRequestRatio": {"cpu": "10", "memory": "2"}}
    namespace.create("LimitRange", "ratios", spec={"limits": [ratios]})
    quota(namespace, **{"count/jobs.batch": "3", "count/configmaps": "6", "count/pods": "8"})
    with https_server(Injector) as url:
        hook = {"name": "sidecar.muster.test", "clientConfig": hook_at(url), "rules": creation_of("pods")}
        hook |= {"sideEffects": "None", "admissionReviewVersions": ["v1"], **only_in(namespace)}
        with (
            existing(named(ADMISSION, "MutatingWebhookConfiguration", namespace.name, webhooks=[hook])),
            policy(namespace, ["pods", "jobs"], rules),
        ):
            yield
