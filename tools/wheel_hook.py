"""Builds the muster command, and puts it into the wheel as `muster` and `kubectl-muster`."""

from __future__ import annotations

import platform
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def platforms_of(command: Path) -> str:
    machine = platform.machine()
    if b"INTERP" in subprocess.check_output(["readelf", "--program-headers", command]):
        return f"linux_{machine}"  # It needs this machine's libraries.
    return f"manylinux2014_{machine}.musllinux_1_1_{machine}"


class CommandHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run([Path(self.root, "tools/run"), "--version"], check=True)
        built = Path(self.root, "build/release")
        (built / "wheel").mkdir(exist_ok=True)
        # A wheel cannot hold a symbolic link, so each name gets a copy.
        for name in ("muster", "kubectl-muster"):
            copy = built / "wheel" / name
            subprocess.run(["strip", "-o", copy, built / "muster"], check=True)
            build_data["force_include"][str(copy)] = f"muster-{self.metadata.version}.data/scripts/{name}"
        build_data.update(pure_python=False, tag=f"py3-none-{platforms_of(built / 'muster')}")
