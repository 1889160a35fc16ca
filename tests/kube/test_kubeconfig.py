"""Each form of kubeconfig, given to both kubectl and muster."""

import base64
import json
import ssl
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

from support.cluster import ADMIN, API_HOST, API_PORT, PKI, SERVER, issue_certificate, kubeconfig
from support.gateway import Gateway
from support.muster import WEB_SERVER, role
from support.relays import Proxy

pytestmark = pytest.mark.own_cluster

URL = SERVER["server"]
API = (API_HOST, API_PORT)
LIST_JOBS = [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["list"]}]
V1, BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"


def data(name):
    return base64.b64encode((PKI / name).read_bytes()).decode()


def verdicts(kube, *flags, env=None):
    """Whether kubectl, and muster, can list Jobs; and muster's run."""
    theirs = kube.spawn(["kubectl", *kube.place, *flags, "get", "jobs", "--request-timeout=20s"], env=env)
    ours = kube("list", "-v", *flags, env=env)
    return (theirs.wait() == 0, ours.wait() == 0), ours


def both_accept(kube, *flags, env=None):
    found, ours = verdicts(kube, *flags, env=env)
    assert found == (True, True), ours
    return ours


def both_refuse(kube, phrase, *flags, env=None):
    found, ours = verdicts(kube, *flags, env=env)
    assert found == (False, False), ours
    assert phrase in ours.err
    return ours


def plugin(kube, body, **keys):
    """An exec plugin that runs `body`, which sets `status`."""
    script = kube.folder / "plugin"
    script.write_text(
        f"#!{sys.executable}\nimport json, os, sys\ninfo = json.loads(os.environ['KUBERNETES_EXEC_INFO'])\n"
        f"{textwrap.dedent(body)}\n"
        "print(json.dumps({'apiVersion': info['apiVersion'], 'kind': 'ExecCredential', 'status': status}))\n"
    )
    script.chmod(0o755)
    return {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never", **keys}}


@pytest.fixture
def token(kube):
    return kube.namespace.account(LIST_JOBS)


FORMS = {
    "files": lambda: (SERVER, ADMIN, None),
    "embedded": lambda: (
        {"server": URL, "certificate-authority-data": data("ca.crt")},
        {"client-certificate-data": data("admin.crt"), "client-key-data": data("admin.key")},
        None,
    ),
    "no scheme": lambda: ({**SERVER, "server": f"{API_HOST}:{API_PORT}"}, ADMIN, "answered 400"),
    "last slash": lambda: ({**SERVER, "server": URL + "/"}, ADMIN, None),
    "insecure": lambda: ({"server": URL, "insecure-skip-tls-verify": True}, ADMIN, None),
    "tls-server-name": lambda: ({**SERVER, "tls-server-name": "kubernetes"}, ADMIN, None),
    "report 16, leaf as anchor": lambda: ({"server": URL, "certificate-authority-data": data("api.crt")}, ADMIN, None),
    "report 16, another leaf": lambda: (
        {"server": URL, "certificate-authority-data": data("admin.crt")},
        ADMIN,
        "not trusted",
    ),
    "report 16, leaf and wrong name": lambda: (
        {"server": URL, "certificate-authority-data": data("api.crt"), "tls-server-name": "other"},
        ADMIN,
        "not trusted for other",
    ),
    "unknown authority": lambda: ({"server": URL}, ADMIN, "not trusted"),
    "insecure and authority": lambda: ({**SERVER, "insecure-skip-tls-verify": True}, ADMIN, "keep one"),
    "file and data": lambda: ({**SERVER, "certificate-authority-data": data("ca.crt")}, ADMIN, "keep one"),
    "not base64": lambda: ({"server": URL, "certificate-authority-data": "*"}, ADMIN, "not base64"),
    "no key": lambda: (SERVER, {"client-certificate": ADMIN["client-certificate"]}, "no client-key"),
    "another key": lambda: (SERVER, {**ADMIN, "client-key": str(PKI / "api.key")}, "cannot be used together"),
    "wrong token": lambda: (SERVER, {"token": "wrong"}, "401"),
    "token and password": lambda: (SERVER, {"token": "t", "username": "u", "password": "p"}, "keep one"),
    "no token file": lambda: (SERVER, {"tokenFile": "absent"}, "/absent"),
    "impersonation": lambda: (
        SERVER,
        {**ADMIN, "as": "ann", "as-uid": "1", "as-groups": ["system:masters"], "as-user-extra": {"a/b": ["c"]}},
        None,
    ),
    "impersonation without rights": lambda: (SERVER, {**ADMIN, "as": "ann"}, 'User "ann" cannot list'),
    "groups without a user": lambda: (SERVER, {**ADMIN, "as-groups": ["system:masters"]}, "need a user"),
    "removed provider": lambda: (SERVER, {"auth-provider": {"name": "gcp"}}, "use an exec plugin"),
    "missing plugin": lambda: (
        SERVER,
        {"exec": {"apiVersion": BETA, "command": "absent", "installHint": "get it here"}},
        "get it here",
    ),
    "alpha plugin": lambda: (SERVER, {"exec": {"apiVersion": V1 + "alpha1", "command": "true"}}, "apiVersion must be"),
    "plugin without mode": lambda: (SERVER, {"exec": {"apiVersion": V1, "command": "true"}}, "interactiveMode"),
    "ftp proxy": lambda: ({**SERVER, "proxy-url": "ftp://127.0.0.1"}, ADMIN, "proxy-url"),
}


@pytest.mark.parametrize("form", FORMS)
def test_form(kube, form):
    cluster, user, refusal = FORMS[form]()
    kube.use_kubeconfig(cluster, user)
    both_refuse(kube, refusal) if refusal else both_accept(kube)


def test_tokens(kube, token):
    (kube.folder / "token").write_text(token + "\n")
    oidc = {"name": "oidc", "config": {"id-token": token, "client-id": "c", "idp-issuer-url": URL}}
    for user in (
        {"token": token},
        {"tokenFile": "token"},
        {"tokenFile": "token", "token": "stale"},
        {"auth-provider": oidc},
    ):
        kube.use_kubeconfig(SERVER, user)
        assert token not in both_accept(kube).err


def test_report_4_merged_files_keep_their_own_relative_paths(kube):
    whole = kubeconfig({"server": URL, "certificate-authority": "certs/ca.crt"}, ADMIN)
    loser = kubeconfig({}, {"token": "loses to the first file"})
    for folder in ("a", "b/certs"):
        (kube.folder / folder).mkdir(parents=True)
    (kube.folder / "a/config").write_text(json.dumps({**whole, "clusters": []}))
    (kube.folder / "b/config").write_text(
        yaml.safe_dump({**loser, "clusters": whole["clusters"], "current-context": "no"})
    )
    env = {"KUBECONFIG": "a/config::absent:b/config"}
    both_refuse(kube, str(kube.folder / "b/certs/ca.crt"), env=env)
    (kube.folder / "b/certs/ca.crt").write_bytes((PKI / "ca.crt").read_bytes())
    both_accept(kube, env=env)


def test_flags_and_the_home_folder(kube):
    (kube.folder / ".kube").mkdir()
    (kube.folder / ".kube/config").write_text(json.dumps({**kubeconfig(SERVER, ADMIN), "current-context": "gone"}))
    env = {"KUBECONFIG": ""}
    both_refuse(kube, 'no context "gone"', env=env)
    both_accept(kube, "--context=test", env=env)
    both_refuse(kube, 'did you mean "test"?', "--context=tset", env=env)
    both_refuse(kube, "absent", "--kubeconfig=absent")


@pytest.mark.parametrize("shape", ["eks", "gke", "aks", "certificate"])
def test_exec_plugins(kube, token, shape):
    expiring = f"status = {{'token': {token!r}, 'expirationTimestamp': '2100-01-01T00:00:00Z'}}"
    pem = {"clientCertificateData": (PKI / "admin.crt").read_text(), "clientKeyData": (PKI / "admin.key").read_text()}
    body, keys = {
        "eks": (
            f"assert sys.argv[1:] == ['eks', 'get-token'] and os.environ['AWS_PROFILE'] == 'p'\n{expiring}",
            {
                "apiVersion": BETA,
                "args": ["eks", "get-token"],
                "env": [{"name": "AWS_PROFILE", "value": "p"}],
                "interactiveMode": None,
            },
        ),
        "gke": (
            f"assert info['spec']['cluster']['server'] == {URL!r}\n{expiring}",
            {"apiVersion": BETA, "provideClusterInfo": True, "env": None},
        ),
        "aks": (f"print('open the login page', file=sys.stderr)\n{expiring}", {"interactiveMode": "IfAvailable"}),
        "certificate": (f"status = {pem!r}", {}),
    }[shape]
    kube.use_kubeconfig(SERVER, plugin(kube, body, **keys))
    run = both_accept(kube)
    assert token not in run.err
    assert ("open the login page" in run.err) == (shape == "aks")


def test_a_failing_plugin_does_not_show_its_output(kube):
    kube.use_kubeconfig(SERVER, plugin(kube, 'print(\'{"token": "hunter2\'); sys.exit(0)'))
    assert "hunter2" not in both_refuse(kube, "did not print an ExecCredential").err


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_proxy_url(kube, scheme):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(PKI / "api.crt", PKI / "api.key")
    # Only the proxy can reach this name.
    hidden = {**SERVER, "server": "https://kubernetes:1"}
    with Proxy(API, tls=tls if scheme == "https" else None) as proxy:
        kube.use_kubeconfig({**hidden, "proxy-url": f"{scheme}://ann:wrong@127.0.0.1:{proxy.port}"}, ADMIN)
        assert "wrong" not in both_refuse(kube, "the proxy").err
        kube.use_kubeconfig({**hidden, "proxy-url": f"{scheme}://ann:secret@127.0.0.1:{proxy.port}"}, ADMIN)
        both_accept(kube)
        run = kube.up(roles={"w": role()}, tasks={"t": {"each": "w", "command": ["echo", "hi"]}}, until="t")
        assert run.exits(0).lines("t-0") == ["hi"]
    assert set(proxy.asked_for) == {"kubernetes:1"}


def test_proxy_variables(kube):
    with Proxy(API) as proxy:
        both_refuse(kube, "407", env={"HTTPS_PROXY": f"127.0.0.1:{proxy.port}"})
        both_accept(kube, env={"HTTPS_PROXY": f"127.0.0.1:{proxy.port}", "NO_PROXY": "10.0.0.0/8"})
        both_accept(kube, env={"https_proxy": f"http://ann:secret@127.0.0.1:{proxy.port}"})


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_report_13_a_path_in_the_server_url(kube, host):
    def behind_rancher(request):
        if not request.target.startswith("/k8s/clusters/c-1/") or "//" in request.target.split("?")[0]:
            request.refuse(404)
        request.target = request.target.removeprefix("/k8s/clusters/c-1")

    with Gateway(host, issue_certificate(kube.folder / "gateway", "/CN=gateway", f"IP:{host}")) as gateway:
        gateway.intercept = behind_rancher
        kube.use_kubeconfig(gateway.cluster("/k8s/clusters/c-1/"), {"token": "t"})
        both_accept(kube)
        run = kube.up(roles={"w": WEB_SERVER}).ready()
        forward = kube("forward", "demo/w", ":http")
        kube.spawn(["curl", "-sf", forward.prints(r"from (127\.0\.0\.1:\d+) ")]).exits(0)
        kube("logs", "demo", env={"MUSTER_STATE_DIR": str(kube.folder / "elsewhere")}).exits(0).prints("Serving HTTP")
        forward.stop()
        run.stop()
    assert any("/portforward" in request.target for request in gateway.requests)
    assert not any(request.answer for request in gateway.requests)


def test_a_bare_address_is_the_last_resort(kube):
    kube("list", env={"KUBECONFIG": "absent"}).exits(1, "no cluster is configured")
    with Gateway(secure=False) as gateway:
        kube("list", env={"KUBECONFIG": "absent", "KUBE_API_ADDRESS": f"127.0.0.1:{gateway.port}"}).exits(0)


@pytest.mark.parametrize("source", ["expiring plugin", "revoked plugin", "token file"])
def test_report_5_credentials_are_renewed_in_a_running_session(kube, gateway, source):
    current = kube.folder / "token"
    current.write_text("secret-1")
    body = f"""
        import datetime
        print(file=open({str(kube.folder / "runs")!r}, 'a'))
        status = {{'token': open({str(current)!r}).read()}}
        if {source == "expiring plugin"} and status['token'] == 'secret-1':
            soon = datetime.datetime.utcnow() + datetime.timedelta(seconds=2)
            status['expirationTimestamp'] = soon.isoformat() + 'Z'
        """
    kube.use_kubeconfig(gateway.cluster(), {"tokenFile": "token"} if source == "token file" else plugin(kube, body))
    gateway.intercept = lambda r: r.headers["authorization"] != f"Bearer {current.read_text()}" and r.refuse(401)
    run = kube.up("-v", "--lease=20s", roles={"w": role(replicas=3)}).ready()
    if source == "expiring plugin":
        # It is run again without a refusal: three renewals span more than its two seconds.
        run.says("PATCH", run.err.count("PATCH") + 3)
        assert len((kube.folder / "runs").read_text()) > 1
        assert not any(request.answer for request in gateway.requests)
    current.write_text("secret-2")
    run.stop()
    if source == "revoked plugin":
        assert len((kube.folder / "runs").read_text()) == 2
    saved = b"".join(Path(path).read_bytes() for path in kube.state.glob("runs/*/*"))
    assert "secret-" not in run.err + run.out + saved.decode()
