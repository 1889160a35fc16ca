"""GraphScope 0.29 as tools/install-graphscope leaves it, and images that show it in the test cluster."""

import base64
import functools
import io
import json
import tarfile
import tempfile
from pathlib import Path

from support.cluster import KUBECONFIG, cluster_tool
from support.muster import BINARY

PREFIX = Path("/opt/graphscope-0.29")
PYTHON = str(PREFIX / "bin/python3")
HOME = PREFIX / "lib/python3.10/site-packages/graphscope.runtime"
ENGINE_IMAGES = ["analytical", "interactive-executor", "interactive-frontend", "graphlearn", "vineyard"]


def wrapped(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def load_image(names, **settings):
    """The host image under other names, with other settings."""
    with tarfile.open(Path(KUBECONFIG).parent / "image/host.tar") as host:
        files = {name: host.extractfile(name).read() for name in ("config.json", "layer.tar")}
    config = json.loads(files["config.json"])
    # The coordinator's pod has 512 MiB, most of which ASan would keep for freed memory.
    config["config"] = {"Env": [f"PATH={PREFIX}/bin:/usr/bin", "ASAN_OPTIONS=quarantine_size_mb=8"], **settings}
    files["config.json"] = json.dumps(config).encode()
    manifest = {"Config": "config.json", "RepoTags": [f"gs/{name}:test" for name in names], "Layers": ["layer.tar"]}
    files["manifest.json"] = json.dumps([manifest]).encode()
    with tempfile.NamedTemporaryFile() as file:
        with tarfile.open(file.name, "w") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        cluster_tool("load", file.name)


@functools.cache
def load_images():
    load_image(ENGINE_IMAGES)
    load_image(["coordinator"], Entrypoint=[str(BINARY), "graphscope"])


def config(engines="gae", **sections):
    """A 0.29 configuration for the test cluster. `sections` are merged in, one level deep."""
    base = {
        "session": {"instance_id": "one", "num_workers": 2},
        "vineyard": {"image": "gs/vineyard:test"},
        "kubernetes_launcher": {
            "image": {"registry": "", "repository": "gs", "tag": "test"},
            "engine": {"enabled_engines": engines},
        },
    }
    for name, section in sections.items():
        base[name] = {**base.get(name, {}), **section} if isinstance(section, dict) else section
    return base


def ask(muster, *request):
    """`muster graphscope REQUEST`, and its answer."""
    return json.loads(muster.spawn([BINARY, "graphscope", *request]).exits(0).out or "{}")
