"""`muster serve`, and a client for it."""

import contextlib
import http.client
import json
import urllib.parse

import yaml

from support.cluster import IMAGE
from support.images import muster_image
from support.muster import PATIENCE

TOKENS = {name: f"{name}-0123456789abcdef" for name in ("owner", "peer", "stranger", "admin")}


def users_of(namespace):
    places = {"owner": namespace, "peer": namespace, "stranger": "muster-test-elsewhere", "admin": namespace}
    return [
        {"name": name, "token": token, "namespaces": [places[name]], "admin": name == "admin"}
        for name, token in TOKENS.items()
    ]


class Api:
    def __init__(self, url, token=TOKENS["owner"], server=None):
        self.url = url.rstrip("/")
        self.port = urllib.parse.urlsplit(url).port
        self.token = token
        self.server = server

    def as_user(self, name):
        return Api(self.url, TOKENS.get(name, name))

    @contextlib.contextmanager
    def open(self, method, path, body=None, **headers):
        address = urllib.parse.urlsplit(self.url).netloc
        with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
            headers = {**({"Authorization": f"Bearer {self.token}"} if self.token else {}), **headers}
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            with connection.getresponse() as reply:
                yield reply

    def __call__(self, method, path, body=None, status=200, **headers):
        with self.open(method, path, body, **headers) as reply:
            text = reply.read().decode()
        assert reply.status == status, f"{method} {path}: {reply.status} {text}"
        return json.loads(text) if reply.headers["Content-Type"] == "application/json" else text

    def submarine(self, method, path, body=None, status=200):
        """What is in the envelope."""
        reply = self(method, "/api/v1" + path, body, status)
        assert (reply["code"], reply["success"], reply["attributes"]) == (status, status == 200, {})
        return reply["result" if status == 200 else "message"]

    def first(self, path, fits):
        """The first object of a stream that fits."""
        with self.open("GET", path) as reply:
            assert reply.status == 200, reply.read()
            for event in map(json.loads, reply):
                assert event["type"] not in ("end", "error"), event
                if fits(event):
                    return event
        raise AssertionError("the stream broke off")

    def await_job(self, name, phase):
        self.first("/v1/events", lambda news: (name, phase) in [(job["name"], job["phase"]) for job in news["jobs"]])


@contextlib.contextmanager
def serve(muster, *flags, names_image=True, port=0):
    """With the users of TOKENS. It gives the API as `owner` sees it."""
    users = users_of(muster.namespace.name if muster.namespace else "*")
    (muster.folder / "users.yaml").write_text(yaml.safe_dump({"users": users}))
    image = [f"--coordinator-image={muster_image()}"] if muster.namespace and names_image else []
    run = muster("serve", f"--port={port}", "--users=users.yaml", *image, *flags)
    try:
        yield Api(run.says(r"serving at (\S+)"), server=run)
    finally:
        run.stop()
    assert "internal error" not in run.err


def experiment(namespace, cmd, name="demo"):
    return {
        "meta": {"name": name, "namespace": namespace, "framework": "PyTorch", "cmd": cmd, "envVars": {"ENV_1": "one"}},
        "environment": {"image": IMAGE},
        "spec": {role: {"replicas": 1, "resources": "cpu=0.1,memory=128M"} for role in ("Master", "Worker")},
    }
