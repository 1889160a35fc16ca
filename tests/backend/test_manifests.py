import json

import pytest
import yaml

from support.cluster import kubectl
from support.muster import WEB_SERVER, role, sh


def test_a_dry_run_needs_no_cluster_and_the_api_server_accepts_it(kube):
    everything = role(
        ["run", "$(X)"],
        resources={"gpu": 1},
        ports={"http": 80},
        expose={"type": "NodePort", "annotations": {"a/b": "no"}},
        pull_policy="Always",
        pull_secrets=["registry"],
        node_selector={"disk": "ssd"},
        exclude_nodes=["a", "b"],
        tolerations=[{"key": "k", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}],
        labels={"team": "010"},
        stop={"signal": "INT"},
        pod={"containers": [{"name": "w", "stdin": True}], "enableServiceLinks": None},
    )
    text = kube.up("--dry-run", roles={"w": everything}, env={"KUBECONFIG": "absent"}).exits(0).out
    kinds = [document["kind"] for document in yaml.safe_load_all(text)]
    assert kinds == ["Job", "Service", "ConfigMap", "Service", "Pod"]
    kube.namespace.kubectl("wait", "--for=create", "serviceaccount/default")
    pod = json.loads(kube.namespace.kubectl("apply", "--dry-run=server", "-f", "-", "-o", "json", stdin=text))["items"][
        -1
    ]
    (container,) = pod["spec"]["containers"]
    assert pod["metadata"]["labels"]["team"] == "010"
    assert (container["stdin"], container["resources"]["limits"]) == (True, {"nvidia.com/gpu": "1"})
    assert pod["spec"]["enableServiceLinks"] is True
    assert not kube.state.exists()


@pytest.mark.own_cluster
@pytest.mark.parametrize("kind", ["ClusterIP", "NodePort", "LoadBalancer"])
def test_an_exposed_role_answers_at_its_endpoint(kube, kind):
    run = kube.up(roles={"web": {**WEB_SERVER, "expose": {"type": kind, "annotations": {"note": "mine"}}}})
    if kind == "LoadBalancer":
        # The test stands in for a cloud's controller.
        run.says("to get a load balancer")
        address = {"status": {"loadBalancer": {"ingress": [{"ip": "10.79.255.1"}]}}}
        kube.namespace.kubectl("patch", "service/demo-web", "--subresource=status", "-p", json.dumps(address))
    endpoint = run.says(r"web.http is at (\S+)\n")
    service = kube.namespace.get("service/demo-web")
    assert (service["spec"]["type"], service["metadata"]["annotations"]["note"]) == (kind, "mine")
    # kube-proxy programs a Service a moment after it exists.
    retrying = ["--retry", "20", "--retry-all-errors", "--retry-delay", "1", "--connect-timeout", "1"]
    assert "Directory listing" in kube.spawn(["curl", "-sf", *retrying, endpoint]).exits(0).out
    run.stop()


def test_a_restricted_namespace(kube):
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    kubectl("label", "namespace", kube.namespace.name, *levels)
    (kube.folder / "note").write_text("delivered\n")
    task = {"each": "w", "command": sh("id -u; cat note")}
    run = kube.up(roles={"w": role(files=["note"])}, tasks={"t": task}, until="t").exits(0)
    assert run.lines("t-0") == ["65532", "delivered"]
    assert "warns" not in run.err


def test_values_come_from_secrets(kube):
    kube.namespace.create("Secret", "login", stringData={"password": "hunter2"})
    show = role(
        sh("echo $PASSWORD; cat /login/password"),
        env={"PASSWORD": {"secret": "login", "key": "password"}},
        volumes={"login": {"path": "/login", "secret": "login"}},
    )
    assert kube.up(roles={"w": show}, until="w").exits(0).lines("w-0") == ["hunter2", "hunter2"]
