"""Real Jupyter servers behind a real Traefik. Kubeflow's own controller cannot be had, so a test plays its part."""

import io
import json
import re
import shutil
import tarfile
import zipfile

import pytest
import yaml

from support.cluster import IMAGE, kubectl
from support.jobs import ENGINES, PYTHON, UPSTREAM, listed, submit
from support.muster import BINARY, BUILD, python
from support.notebooks import RUN_CODE, traefik, traefik_definitions, volume_for
from support.operators import definition, serving, upstream_definitions

JUPYTER = [f"--image={IMAGE}", f"--python={PYTHON}"]
PARTS = "statefulsets,services,secrets,ingresses,persistentvolumeclaims,pods"


def command(kube, name, verb, *arguments):
    return kube.spawn([BINARY, name, verb, *kube.place, *arguments])


def notebook(kube, verb, *arguments):
    return command(kube, "notebook", verb, *arguments)


def run_code(kube, address, code, token=None):
    token = notebook(kube, "token", "demo").exits(0).out.strip() if token is None else token
    url = f"http://{address}/notebook/{kube.namespace.name}/demo/"
    return kube.spawn([PYTHON, "-c", RUN_CODE, url, token, code]).exits(0).out.strip()


def left(kube, kinds=PARTS):
    return [each["kind"] for each in kube.namespace.get(kinds)["items"]]


def manifest(**container):
    spec = {"template": {"spec": {"containers": [{"name": "demo", "image": IMAGE, **container}]}}}
    return {"apiVersion": "kubeflow.org/v1", "kind": "Notebook", "metadata": {"name": "demo"}, "spec": spec}


@pytest.mark.disruptive
def test_a_notebooks_life_behind_traefik(kube):
    with (
        serving(traefik_definitions()),
        traefik("kubernetescrd") as address,
        volume_for(kube.namespace, "demo-workspace"),
    ):
        notebook(kube, "create", "demo", *JUPYTER, "--owner=team-a", "-e", "A=$(HOME)").exits(
            0, "demo is at /notebook/"
        )
        assert run_code(kube, address, "import os; print(open('saved', 'w').write(os.environ['A']))") == "7"
        assert run_code(kube, address, "print(1)", token="") == run_code(kube, address, "print(1)", "wrong") == "403"
        assert re.search(
            r"^demo +Running .* team-a +/notebook/", notebook(kube, "list", "--owner=team-a").exits(0).out, re.M
        )
        notebook(kube, "list", "--owner=team-b").exits(0, "no jobs")
        assert notebook(kube, "token", "demo").exits(0).out.strip() not in kube("logs", "demo").exits(0).out

        notebook(kube, "stop", "demo").exits(0)
        assert listed(kube)["demo"]["phase"] == "Stopped" and left(kube, "pods") == []
        notebook(kube, "start", "demo").exits(0)
        assert run_code(kube, address, "print(open('saved').read())") == "$(HOME)"

        kube.namespace.kubectl("delete", "ingressroute", "demo")
        notebook(kube, "delete", "demo").exits(0)
        assert left(kube) == ["PersistentVolumeClaim"]
        notebook(kube, "create", "demo", *JUPYTER, "--owner=team-b").exits(2, "is not this notebook's and owner's")
        notebook(kube, "create", "demo", *JUPYTER, "--owner=team-a", "--no-wait").exits(0, "using the workspace")
        kube.namespace.kubectl("delete", "statefulset", "demo", "--cascade=orphan")
        kube.namespace.kubectl("delete", "pods", "--all", "--grace-period=1")
        notebook(kube, "delete", "demo", "--delete-workspace").exits(0)
        kube.namespace.await_removal("persistentvolumeclaims", "--all")
        assert left(kube, PARTS + ",ingressroutes") == []
        notebook(kube, "delete", "demo").exits(1, 'no notebook named "demo"')


@pytest.fixture(scope="module")
def packages():
    """A wheel and a conda channel, in the build folder, which pods see."""
    folder = BUILD / "packages"
    (folder / "noarch").mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "answer-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answer.py", "VALUE = 42\n")
        wheel.writestr("answer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1\n")
        wheel.writestr("answer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("answer-1.dist-info/RECORD", "")
    index = {"name": "greet", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    files = {"info/index.json": json.dumps(index), "info/files": "bin/greet\n", "bin/greet": "#!/bin/sh\necho hello\n"}
    with tarfile.open(folder / "noarch/greet-1-0.tar.bz2", "w:bz2") as package:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            package.addfile(entry, io.BytesIO(text.encode()))
    (folder / "noarch/repodata.json").write_text(json.dumps({"packages": {"greet-1-0.tar.bz2": index}}))
    shutil.copy(shutil.which("micromamba"), folder)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.disruptive
@pytest.mark.long
def test_a_stored_environment_serves_a_notebook_and_an_experiment(kube, packages):
    flags = [f"--image={IMAGE}", f"--pip={packages}/answer-1-py3-none-any.whl", "--conda=greet"]
    command(kube, "environment", "create", "tools", *flags, "--channel=file:///nowhere").exits(0)
    command(kube, "environment", "create", "tools", *flags).exits(2, "exists already")
    command(kube, "environment", "create", "tools", *flags, f"--channel=file://{packages}", "--update").exits(0)
    assert re.search(rf"^tools +{IMAGE} +greet ", command(kube, "environment", "list").exits(0).out, re.M)
    env = {"PATH": f"{packages}:{PYTHON.rpartition('/')[0]}:/usr/bin", "CONDA_CHANNELS": f"file://{packages}"}
    env["MAMBA_SSL_VERIFY"] = str(ENGINES / "ssl/cacert.pem")  # The image has none, and micromamba insists.
    use = "import answer, os; print(answer.VALUE, os.popen('greet').read().strip())"

    meta = {"name": "demo", "framework": "pytorch", "cmd": f'python3 -c "{use}"', "envVars": env}
    experiment = {"meta": meta, "environment": {"name": "tools"}, "spec": {"Master": {}}}
    assert submit(kube, experiment, "-f", "--record-ttl=0").exits(0).lines("master-0") == ["42 hello"]

    spec = {"meta": {"name": "demo", "ownerId": "e9ca"}, "environment": {"name": "tools"}, "spec": {"envVars": env}}
    with traefik("kubernetesingress") as address:
        submit(kube, spec, "-f", "--storage=none").exits(0, "as a StatefulSet")
        assert run_code(kube, address, use) == "42 hello"
    kube("delete", "demo").exits(0)
    assert left(kube) == []
    command(kube, "environment", "delete", "tools").exits(0)
    submit(kube, spec).exits(2, 'no environment named "tools"')


@pytest.mark.disruptive
@pytest.mark.long
def test_kubeflows_resource_and_the_older_traefik_group(kube):
    definitions = [definition("Notebook"), definition("IngressRoute", "traefik.containo.us", "v1alpha1")]
    if UPSTREAM.exists():
        definitions = upstream_definitions("kubeflow.org_notebooks", "traefik.containo.us_ingressroutes")
    with serving(definitions):
        if UPSTREAM.exists():
            command(kube, "environment", "create", "my-submarine-env", f"--image={IMAGE}").exits(0)
        for file in UPSTREAM.glob("examples/*notebook*"):
            for way in ("operator", "session"):
                documents = kube("submit", file, "--dry-run", f"--via={way}").exits(0).out
                kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=documents)

        create = notebook(kube, "create", "demo", *JUPYTER, "--storage=none")
        create.says("no operator has picked it up")
        resource, route = kube.namespace.get("notebook/demo"), kube.namespace.get("ingressroute/demo")
        assert route["metadata"]["ownerReferences"][0]["uid"] == resource["metadata"]["uid"]
        rule = f"PathPrefix(`/notebook/{kube.namespace.name}/demo/`)"
        assert route["spec"]["routes"] == [{"kind": "Rule", "match": rule, "services": [{"name": "demo", "port": 80}]}]
        metadata = {"name": "demo-0", "labels": {"notebook-name": "demo"}}
        kube.namespace.create("Pod", "demo-0", metadata=metadata, spec=resource["spec"]["template"]["spec"])
        create.exits(0, "as a Kubeflow Notebook", "demo is at")
        assert run_code(kube, kube.namespace.get("pod/demo-0")["status"]["podIP"] + ":8888", "print(6 * 7)") == "42"

        notebook(kube, "stop", "demo", "--no-wait").exits(0)
        assert "kubeflow-resource-stopped" in kube.namespace.get("notebook/demo")["metadata"]["annotations"]
        assert listed(kube)["demo"]["phase"] == "Stopping"
        kube.namespace.kubectl("delete", "pod", "demo-0", "--grace-period=1")
        kube("delete", "demo").exits(0)
        assert left(kube, "notebooks,ingressroutes,secrets") == []


@pytest.mark.parametrize(
    "flags, phase, words",
    [
        (["--image=absent:1", "--storage=none"], "Failed", "cannot pull the image absent:1"),
        ([f"--image={IMAGE}", "--storage=none", "--python=/usr/bin/python3"], "Failed", "No module named"),
        ([f"--image={IMAGE}", "--timeout=3s", "--storage-class=absent"], "Pending", "PersistentVolumeClaims"),
    ],
)
def test_one_that_cannot_start_says_why(kube, flags, phase, words):
    notebook(kube, "create", "demo", *flags).exits(1, f"demo is {phase}", words)
    assert listed(kube)["demo"]["phase"] != "Running"


@pytest.mark.long
def test_a_server_that_needs_no_token_never_gets_traffic(kube):
    create = submit(
        kube,
        manifest(command=python("import http.server as h; h.test(h.SimpleHTTPRequestHandler, port=8888)")),
        "-f",
        "--storage=none",
    )
    create.says("answers 404 without a token")
    create.stop()
    assert listed(kube)["demo"]["phase"] == "Pending"
    notebook(kube, "delete", "demo", "--delete-workspace").exits(0, "no workspace was deleted")


def test_notebook_and_route_are_made_as_one(kube):
    kube.namespace.kubectl("create", "ingress", "demo", "--rule=/=other:80")
    notebook(kube, "create", "demo", *JUPYTER).exits(1, 'ingresses.networking.k8s.io "demo" already exists')
    kube.namespace.await_removal("statefulsets,services,secrets,persistentvolumeclaims", "--all")
    notebook(kube, "delete", "demo").exits(1)
    assert left(kube, "ingresses") == ["Ingress"]


@pytest.mark.parametrize(
    "flags, words",
    [
        (["demo"], "--image or --environment"),
        (["Demo!", "--image=i"], "not a notebook's name"),
        (["demo", "--image=i", "--owner=a,b=c"], "cannot be an owner"),
        (["demo", "--image=i", "--host=a`) || Host(`b"], "takes a DNS name"),
        (["demo", "--image=i", "--storage=5GB"], "write 5Gi"),
    ],
)
def test_bad_flags_are_refused(local, flags, words):
    local.spawn([BINARY, "notebook", "create", "--dry-run", *flags]).exits(2, words)


def test_a_manifests_own_home_volume_is_kept(local):
    (local.folder / "n.yaml").write_text(
        yaml.safe_dump(manifest(volumeMounts=[{"name": "v", "mountPath": "/home/jovyan"}]))
    )
    out = local.spawn([BINARY, "submit", "n.yaml", "--dry-run"]).exits(0).out
    assert [each["kind"] for each in yaml.safe_load_all(out)] == ["StatefulSet", "Secret", "Service", "Ingress"]
    local.spawn([BINARY, "submit", "n.yaml", "--dry-run", "--claim=other"]).exits(2, "mounts /home/jovyan itself")
