"""Past each limit, muster refuses within a cap on memory and on processor time."""

import json

import pytest

from support.jobs import on_each_rank
from support.muster import BINARY, python, role
from support.project import Project
from support.relays import Server

# ASan needs more address space than any limit of the kernel's would leave it.
CAPS = {"env": {"ASAN_OPTIONS": "hard_rss_limit_mb=1000:quarantine_size_mb=8"}}
CPU = ["prlimit", "--cpu=60"]


def session(roles, **more):
    return json.dumps({"name": "demo", "roles": roles, **more})


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
MERGES = "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: *a{n}, k{n}: [*a{n}, *a{n}]}}\n" for n in range(40))
WIDE = role(replicas=10000)
FILES = {
    "size": (lambda: "#" * (5 << 20), "limit of 4 MiB"),
    "nesting": (lambda: "[" * (4 << 20), "limit of 100 levels"),
    "nesting in JSON": (lambda: '{"a":' * 500000, "limit of 100 levels"),
    "nesting in blocks": (lambda: "- " * 1000000, "limit of 100 levels"),
    "aliases": (lambda: LAUGHS, "limit of 64 MiB"),
    "merges": (lambda: MERGES, "limit of 64 MiB"),
    "replicas": (lambda: session({"w": role(replicas=2000000000)}), "between 1 and 10000"),
    "replicas in all": (lambda: session({f"w{n}": WIDE for n in range(900)}), "limit of 50000"),
    "documents": (lambda: "---\na: 1\n" * 10000, "limit of 1000"),
    "roles": (lambda: session({f"w{n}": role() for n in range(5000)}), "limit of 1000"),
}


@pytest.mark.parametrize("limit", FILES)
def test_a_session_file(local, limit):
    write, words = FILES[limit]
    (local.folder / "file").write_text(write())
    local("up", "file", through=CPU, **CAPS).exits(2, words)


def test_an_endless_file(local):
    local("up", "/dev/zero", through=CPU, **CAPS).exits(2, "larger than the limit")


def test_a_jobs_replicas(local):
    (local.folder / "file").write_text(json.dumps(on_each_rank(["true"], 2000000000)))
    local("submit", "file", "-f", through=CPU, **CAPS).exits(2, "10000")


def many_replicas(kind):
    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "w", "image": "x", "command": ["true"]}]}}
    job = {"spec": {"parallelism": 10000, "completions": 10000, "template": pod}}
    api, spec = {
        "JobSet": ("jobset.x-k8s.io/v1alpha2", {"replicatedJobs": [{"name": "w", "replicas": 1000, "template": job}]}),
        "LeaderWorkerSet": (
            "leaderworkerset.x-k8s.io/v1",
            {"replicas": 500, "leaderWorkerTemplate": {"size": 10000, "workerTemplate": pod}},
        ),
    }[kind]
    return {"apiVersion": api, "kind": kind, "metadata": {"name": "demo"}, "spec": spec}


@pytest.mark.parametrize("kind", ["JobSet", "LeaderWorkerSet"])
def test_the_replicas_of_many_groups(local, kind):
    (local.folder / "file").write_text(json.dumps(many_replicas(kind)))
    local("submit", "file", "-f", through=CPU, **CAPS).exits(2, "limit of 50000")


def test_the_groups_of_a_leader_worker_set(local):
    manifest = many_replicas("LeaderWorkerSet")
    manifest["spec"]["replicas"] = 501
    (local.folder / "file").write_text(json.dumps(manifest))
    local("submit", "file", "-f", through=CPU, **CAPS).exits(2, "at most 500 groups")


def test_other_objects_for_many_jobs(local):
    data = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "data"}, "data": {"a": "x" * 500_000}}
    jobs = [{**on_each_rank(["true"]), "metadata": {"name": f"job{n}"}} for n in range(150)]
    (local.folder / "file").write_text("\n---\n".join(map(json.dumps, [data, *jobs])))
    local("submit", "file", through=CPU, **CAPS).exits(2, "limit of 64 MiB")


REQUIREMENTS = {
    "size": ({"0": "a\n" * 600_000}, "limit of 1 MiB"),
    "a circle": ({"0": "-r a.toml", "a.toml": '[project]\ndependencies = ["-r a.toml"]'}, "without end"),
    "inclusions": ({str(n): f"-r {n + 1}\n" * 3 for n in range(19)} | {"19": ""}, "limit of 1000"),
}


@pytest.mark.parametrize("limit", REQUIREMENTS)
def test_requirements(local, limit):
    files, words = REQUIREMENTS[limit]
    Project(local, files).sh("true", "--requirements=0", through=CPU, **CAPS).exits(2, words)


def test_a_signal_stops_a_large_dry_run(local):
    """Its 2 GB would not fit under the cap, so it must print as it goes."""
    (local.folder / "file").write_text(session({"w": role(["echo", "{{w.hosts}}"], replicas=10000)}))
    run = local.spawn([*CPU, BINARY, "up", "file", "--dry-run"], **CAPS)
    run.prints("name: demo-w-0$")
    run.process.terminate()
    assert "name: demo-w-9999" not in run.exits(143).out


def test_a_line_without_end_comes_in_pieces(local):
    endless = python("import sys\nfor _ in range(40): sys.stdout.write('x' * (1 << 20))")
    run = local.up(roles={"w": role(endless)}, until="w", through=CPU, **CAPS).exits(0)
    assert [len(line) for line in run.lines("w-0")] == [8 << 20] * 5


class EndlessReplies(Server):
    async def serve(self, reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        while True:
            writer.write(b" " * (1 << 20))
            await writer.drain()


def test_a_reply_without_end(local):
    with EndlessReplies() as server:
        local.use_kubeconfig({"server": f"http://127.0.0.1:{server.port}"}, {})
        local.spawn([*CPU, BINARY, "environment", "list"], **CAPS).exits(1, "limit of 256 MiB")


def test_more_connections_than_an_api_server_should_hold(local):
    (local.folder / "file").write_text(session({"w": role(replicas=6000, sidecars={"s": {"command": ["true"]}})}))
    local.spawn([BINARY, "up", "file"]).exits(2, "12000 connections", "limit of 10000")


def test_more_descriptors_than_the_process_may_open(muster):
    few = ["prlimit", "--nofile=200"]
    muster.up(roles={"w": role(replicas=100)}, through=few).exits(2, "has a limit of 200", "ulimit -n")
    run = muster.up(roles={"w": role()}, through=few).ready()
    muster("scale", "demo/w", "100").exits(2, "has a limit of 200")
    assert len(muster.status()["members"]) == 1
    run.stop()
