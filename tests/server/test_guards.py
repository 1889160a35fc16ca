"""What the server refuses before it looks at a route."""

import hashlib
import socket
import subprocess
import urllib.parse

import pytest
import yaml

from support.cluster import SERVER
from support.muster import PATIENCE, role
from support.server import TOKENS, Api, serve


def connect(api):
    return socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(api.url).port), PATIENCE)


def test_other_origins_and_hosts_are_refused(local):
    with serve(local, "--allow-host=muster.example") as api:
        api("GET", "/v1/me", Origin=api.url)
        api("GET", "/v1/me", Host="muster.example", Origin="https://muster.example")
        for path in ("/", "/v1/me", "/api/v1/experiment"):
            for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Host": "other.example"}):
                api("GET", path, status=403, **headers)
        with api.open("GET", "/") as page:
            assert page.headers["Content-Security-Policy"].startswith("default-src 'self'")


def test_oversized_and_malformed_requests_are_refused(local):
    with serve(local) as api:
        chunk = b"100000\r\n" + bytes(1 << 20) + b"\r\n"
        for request, status in [
            (b"POST /v1/jobs HTTP/1.1\r\nContent-Length: 2000000\r\n\r\n", b"413"),
            (b"POST /v1/jobs HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk * 2, b"413"),
            (b"GET / HTTP/1.1\r\nX: " + b"x" * (1 << 20), b"4"),
            (b"hello\r\n\r\n", b"400"),
        ]:
            with connect(api) as client:
                client.sendall(request)
                assert client.recv(100).startswith(b"HTTP/1.1 " + status)
        api("PUT", "/v1/jobs", status=405)
        api("GET", "/v1/jobs/-/..%2F..%2Fusers.yaml", status=404)


def test_a_slow_client_holds_up_nobody_and_is_dropped(local):
    with serve(local) as api, connect(api) as slow:
        slow.sendall(b"GET /v1/me HTTP/1.1\r\nHost")
        assert api("GET", "/v1/me")["name"] == "owner"
        assert slow.recv(100) == b""


def test_tls_and_a_hashed_token(local):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=muster -keyout key -out cert"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=local.folder, check=True, capture_output=True
    )
    user = {"name": "hashed", "token_sha256": hashlib.sha256(b"secret").hexdigest(), "namespaces": ["*"]}
    (local.folder / "users").write_text(yaml.safe_dump({"users": [user]}))
    local("serve", "--port=0", "--tls-cert=cert", "--tls-key=users").exits(2, "key")
    server = local("serve", "--port=0", "--tls-cert=cert", "--tls-key=key", "--users=users")
    url = server.says(r"serving at (https://\S+)")
    with pytest.raises(OSError):
        Api(url)("GET", "/healthz")
    curl = local.spawn(["curl", "-sf", "--cacert", "cert", "-H", "Authorization: Bearer secret", url + "v1/me"])
    assert '"name":"hashed"' in curl.exits(0).out
    server.stop()


@pytest.mark.parametrize(
    "users, words",
    [
        ([], "there must be a user"),
        ([{"name": "a", "token": "short", "namespaces": ["a"]}], "at least 16 characters"),
        ([{"name": "a", "namespaces": ["a"]}], "token"),
        ([{"name": name, "token": TOKENS["peer"], "namespaces": ["a"]} for name in "ab"], "the same token"),
    ],
)
def test_a_bad_file_of_users_is_refused(local, users, words):
    (local.folder / "users").write_text(yaml.safe_dump({"users": users}))
    local("serve", "--port=0", "--users=users").exits(2, words)


@pytest.mark.own_cluster
def test_a_star_does_not_reach_the_servers_own_namespace(kube):
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    kube.use_kubeconfig(SERVER, {"token": kube.namespace.account(everything)})
    user = {"name": "anyone", "token": TOKENS["owner"], "namespaces": ["*"]}
    (kube.folder / "users.yaml").write_text(yaml.safe_dump({"users": [user]}))
    run = kube("serve", "--port=0", "--users=users.yaml")
    api = Api(run.says(r"serving at (\S+)"))
    refusal = api("POST", "/v1/jobs", {"name": "demo", "roles": {"w": role()}}, status=403)
    assert "the server's own namespace" in refusal["error"]
    assert api("GET", f"/v1/jobs?namespace={kube.namespace.name}") == []
    run.stop()
