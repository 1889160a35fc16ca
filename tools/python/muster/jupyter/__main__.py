"""Installs or runs the kernel."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from ipykernel.kernelapp import IPKernelApp
from jupyter_client.kernelspec import KernelSpecManager

from muster.jupyter.kernel import MusterKernel


def install(name: str, prefix: str) -> None:
    command = [sys.executable, "-m", "muster.jupyter", "run", "--connection-file", "{connection_file}"]
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "spec")
        spec.mkdir()
        (spec / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "muster", "language": "python"}))
        print(
            "installed in", KernelSpecManager().install_kernel_spec(str(spec), name, not prefix, prefix=prefix or None)
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m muster.jupyter", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    installing = commands.add_parser("install", help="install it for this user")
    installing.add_argument("--prefix", default="", help="install it below this folder instead")
    installing.add_argument("--name", default="muster", help="for notebooks that name another kernel")
    commands.add_parser("run").add_argument("--connection-file", required=True)
    arguments = parser.parse_args()
    if arguments.command == "install":
        install(arguments.name, arguments.prefix)
    else:
        IPKernelApp.launch_instance(["-f", arguments.connection_file], kernel_class=MusterKernel)


main()
