"""The auth provider `oidc`, with an issuer that takes each refresh token only once."""

import base64
import http.server
import itertools
import json
import time
import urllib.parse

import pytest
import yaml

from support.cluster import PKI
from support.muster import role
from support.strict import https_server


def token(lifetime, number=0):
    claims = json.dumps({"exp": int(time.time() + lifetime), "number": number}).encode()
    return "e30." + base64.urlsafe_b64encode(claims).decode().rstrip("=") + ".signature"


@pytest.fixture
def issued(kube, gateway):
    """The tokens that the issuer has given. Each is due for renewal after two seconds."""
    tokens, numbers = [], itertools.count(1)

    class Issuer(http.server.BaseHTTPRequestHandler):
        def answer(self, status, **fields):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body := json.dumps(fields).encode())))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            assert self.path == "/realm/.well-known/openid-configuration"
            self.answer(200, token_endpoint=f"{url}/realm/token")

        def do_POST(self):
            form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            if form != {"grant_type": "refresh_token", "refresh_token": f"a&b {len(tokens)}", "client_id": "kube"}:
                return self.answer(400, error="invalid_grant")
            tokens.append(token(12, next(numbers)))
            self.answer(200, access_token="unused", id_token=tokens[-1], refresh_token=f"a&b {len(tokens)}")

    with https_server(Issuer) as url:
        config = {"idp-issuer-url": f"{url}/realm", "idp-certificate-authority": str(PKI / "ca.crt")}
        config |= {"client-id": "kube", "id-token": token(-60), "refresh-token": "a&b 0"}
        kube.use_kubeconfig(gateway.cluster(), {"auth-provider": {"name": "oidc", "config": config}})
        yield tokens


def test_tokens_are_refreshed_during_a_session_and_written_back_for_kubectl(kube, gateway, issued):
    kube.up(roles={"w": role(["sleep", "4"])}, until="w").exits(0)
    sent = {request.headers["authorization"].removeprefix("Bearer ") for request in gateway.requests}
    assert len(sent) > 1 and sent <= set(issued)
    saved = yaml.safe_load((kube.folder / "kubeconfig").read_text())["users"][0]["user"]["auth-provider"]["config"]
    assert (saved["id-token"], saved["refresh-token"]) == (issued[-1], f"a&b {len(issued)}")

    by_muster = len(issued)
    kube.spawn(["kubectl", "config", "set-credentials", "test", f"--auth-provider-arg=id-token={token(-60)}"]).exits(0)
    kube.spawn(["kubectl", *kube.place, "get", "jobs"]).exits(0)
    assert len(issued) > by_muster


def test_a_refresh_token_that_is_refused_says_to_log_in(kube, issued):
    issued.append("another program has used the refresh token")
    assert "a&b" not in kube("list").exits(1, "400 invalid_grant", "log in again").err
