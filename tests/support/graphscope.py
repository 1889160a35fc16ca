"""GraphScope 0.29 as tools/install-graphscope leaves it, and images that show it in the test cluster."""

import base64
import functools
import json
from pathlib import Path

from support.images import load_image
from support.muster import BINARY

PREFIX = Path("/opt/graphscope-0.29")
PYTHON = str(PREFIX / "bin/python3")
HOME = PREFIX / "lib/python3.10/site-packages/graphscope.runtime"
ENGINE_IMAGES = ["analytical", "interactive-executor", "interactive-frontend", "graphlearn", "vineyard"]


def wrapped(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


@functools.cache
def load_images():
    path = f"{PREFIX}/bin:/usr/bin"
    load_image([f"gs/{name}:test" for name in ENGINE_IMAGES], path)
    load_image(["gs/coordinator:test"], path, Entrypoint=[str(BINARY), "graphscope"])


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
