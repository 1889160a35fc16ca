"""Each kind of input file, in the forms in which editors and kubectl leave it."""

import json

import pytest
import yaml

from support.cluster import kubeconfig
from support.graphscope import config
from support.images import muster_image
from support.jobs import listed, on_each_rank, submit
from support.muster import BINARY, role, sh
from support.server import experiment

TEXT = "two\nlines, in \u010d\u0100 and \U0001f600\n"
SESSION = {"name": "demo", "roles": {"w": role(["echo", TEXT], replicas=2)}}
SAMPLES = {
    "session": (SESSION, ["up", "FILE"]),
    "job": (on_each_rank(["echo", TEXT]), ["submit", "FILE"]),
    "experiment": (experiment("a", f"echo '{TEXT}'"), ["submit", "FILE"]),
    "mars": ({"worker_num": 2, "extra_env": {"A": TEXT, "B": "5"}}, ["mars", "--config-file", "FILE"]),
    "graphscope": (config(), ["graphscope", "--config-file", "FILE"]),
}


class Blocks(yaml.SafeDumper):
    def represent_str(self, text):
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


Blocks.add_representer(str, Blocks.represent_str)


def as_yaml(document):
    return yaml.dump(document, Dumper=Blocks, allow_unicode=True, sort_keys=False)


FORMS = {
    "bom": lambda document: as_yaml(document).encode("utf-8-sig"),
    "crlf": lambda document: as_yaml(document).replace("\n", "\r\n").encode(),
    "utf-16": lambda document: as_yaml(document).replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda document: ("\ufeff" + as_yaml(document)).encode("utf-16-be"),
    "comments and dashes": lambda document: f"# a: b\n---\n# c\n{as_yaml(document)}# d\n---\n".encode(),
    "bare numbers": lambda document: as_yaml(document).replace("'5'", "5").encode(),
    "anchor and merge": lambda document: f"<<: [&all {json.dumps(document, ensure_ascii=False)}, *all]".encode(),
    "json": lambda document: json.dumps(document, indent="\t").encode("utf-8-sig"),
    "json in utf-16": lambda document: json.dumps(document).encode("utf-16"),
}


def dry_run(local, kind, content):
    (local.folder / "FILE").write_bytes(content)
    return local.spawn([BINARY, *SAMPLES[kind][1], "--dry-run"])


def objects(run):
    found = list(yaml.safe_load_all(run.exits(0).out))
    for each in found:
        # The anchor's holder and time, and the spec as it was typed.
        each["metadata"].pop("annotations", None)
    return found


@pytest.mark.parametrize("kind", SAMPLES)
def test_every_form_gives_the_same_objects(local, kind):
    document = SAMPLES[kind][0]
    expected = objects(dry_run(local, kind, as_yaml(document).encode()))
    assert kind == "graphscope" or json.dumps(TEXT) in json.dumps(expected)
    for form, write in FORMS.items():
        assert objects(dry_run(local, kind, write(document))) == expected, form


def test_a_switch_in_any_letter_case(local):
    on, off = (objects(dry_run(local, "mars", b"with_graphscope: " + word)) for word in (b"true", b"false"))
    assert objects(dry_run(local, "mars", b"with_graphscope: True")) == on != off
    assert objects(dry_run(local, "mars", b"with_graphscope: FALSE")) == off
    assert "expected true or false" in dry_run(local, "mars", b"with_graphscope: maybe").exits(2).err


@pytest.mark.parametrize("kind", SAMPLES)
def test_an_empty_file_is_not_taken_for_the_defaults(local, kind):
    assert dry_run(local, kind, b"").exits(2).out == ""


def test_every_form_of_a_kubeconfig_gives_the_same_request(kube, gateway):
    document = kubeconfig(gateway.cluster(), {"token": "5"})
    document["contexts"][0]["context"]["namespace"] = "5"
    for form, write in FORMS.items():
        (kube.folder / "kubeconfig").write_bytes(write(document))
        kube.spawn([BINARY, "environment", "list"]).exits(0)
        request = gateway.requests.pop()
        assert "/namespaces/5/" in request.target and request.headers["authorization"] == "Bearer 5", form


@pytest.mark.parametrize("kind", SAMPLES)
def test_mistakes_in_yaml_name_the_cause_and_the_fix(local, kind):
    text = as_yaml(SAMPLES[kind][0])
    for content, words in [
        ((text + text).encode(), "keep one of them"),
        (text.replace("\n  ", "\n\t").encode("utf-16"), "tabs in indentation; use spaces"),
        (text.replace("\n  ", "\n\u00a0\u00a0").encode(), "no-break space"),
        (text.replace(": ", ":\u00a0", 1).encode(), "no-break space"),
        (text.encode("utf-16-le"), "not UTF-8 text"),
    ]:
        run = dry_run(local, kind, content)
        assert run.wait() != 0 and "FILE:" in run.err and words in run.err, run


@pytest.mark.parametrize("amount, fix", [("1GB", "write 1Gi"), ("512m", "write 512Mi")])
@pytest.mark.parametrize("way", ["operator", "session"])
def test_memory_that_kubernetes_would_misread(local, amount, fix, way):
    for kind, document in [
        ("session", {"name": "demo", "roles": {"w": role(resources={"memory": amount})}}),
        ("graphscope", config(kubernetes_launcher={"engine": {"gae_resource": {"limits": {"memory": amount}}}})),
    ]:
        dry_run(local, kind, as_yaml(document).encode()).exits(2, fix)
    for document in (
        on_each_rank(["true"], resources={"limits": {"memory": amount}}),
        json.loads(json.dumps(experiment("a", "true")).replace("128M", amount)),
    ):
        (local.folder / "job.yaml").write_text(as_yaml(document))
        local.spawn([BINARY, "submit", "job.yaml", "--dry-run", f"--via={way}"]).exits(2, fix)


def test_scalars_reach_programs_as_typed(muster):
    words = "no, 007, 1.10, 0x1F, 1e3, 2026-01-01"
    job = json.dumps(on_each_rank(sh('echo "$@" $A', "WORDS"), workers=0, env=[{"name": "A", "value": "VALUE"}]))
    (muster.folder / "job.yaml").write_text(job.replace('"WORDS"', words).replace('"VALUE"', "off"))
    run = muster("submit", "job.yaml", "-f", "--record-ttl=0").exits(0)
    assert run.lines("master-0") == [words.replace(",", "") + " off"]


def test_what_kubectl_get_adds_is_ignored(local):
    job = on_each_rank(["true"])
    more = {"uid": "u", "resourceVersion": "5", "generation": 2, "creationTimestamp": "2026-01-01T00:00:00Z"}
    more["managedFields"] = [{"manager": "kubectl", "fieldsV1": {"f:spec": {".": {}}}}]
    stored = {**job, "metadata": {**job["metadata"], **more}, "status": {"conditions": [{"type": "Failed"}]}}
    expected = objects(dry_run(local, "job", as_yaml(job).encode()))
    for document in (stored, {"apiVersion": "v1", "kind": "List", "items": [stored], "metadata": {}}):
        assert objects(dry_run(local, "job", as_yaml(document).encode())) == expected


@pytest.mark.own_cluster
def test_several_jobs_in_one_file_are_all_checked_before_any_is_made(kube):
    kube.env["MUSTER_COORDINATOR_IMAGE"] = muster_image()
    first, second = (on_each_rank(["sleep", "300"], 0, name) for name in ("first", "second"))
    (kube.folder / "jobs.yaml").write_text(
        yaml.safe_dump_all([first, on_each_rank(["true"], spec={"runPolicy": {"managedBy": "another"}})])
    )
    kube("submit", "jobs.yaml").exits(2, "managedBy")
    assert listed(kube) == {}
    both = {"apiVersion": "v1", "kind": "List", "items": [first, second]}
    submit(kube, both, "-f").exits(2, "are for one")
    submit(kube, both).exits(0)
    assert sorted(listed(kube)) == ["first", "second"]
    kube("delete", "first", "second").exits(0)
    kube.namespace.await_removal("services", "--all")
