"""The host image under other names and with other settings, in the test cluster."""

import functools
import io
import json
import tarfile
import tempfile
from pathlib import Path

from support.cluster import KUBECONFIG, cluster_tool
from support.muster import BINARY


def load_image(names, path="/usr/bin", **settings):
    with tarfile.open(Path(KUBECONFIG).parent / "image/host.tar") as host:
        files = {name: host.extractfile(name).read() for name in ("config.json", "layer.tar")}
    config = json.loads(files["config.json"])
    # A coordinator's pod has little memory, most of which ASan would keep for what has been freed.
    config["config"] = {"Env": [f"PATH={path}", "ASAN_OPTIONS=quarantine_size_mb=8"], **settings}
    files["config.json"] = json.dumps(config).encode()
    manifest = {"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}
    files["manifest.json"] = json.dumps([manifest]).encode()
    with tempfile.NamedTemporaryFile() as file:
        with tarfile.open(file.name, "w") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        cluster_tool("load", file.name)


@functools.cache
def muster_image():
    """Its entrypoint is the binary under test."""
    load_image(["muster:test"], Entrypoint=[str(BINARY)])
    return "muster:test"
