"""`%%muster FLAGS`, with the flags of `muster run`."""

from __future__ import annotations

import shlex
import sys
from typing import Any

from muster.control import MusterError
from muster.jupyter.cell import run_cell


class JobFailed(MusterError):
    """IPython shows it without this package's own frames."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


def _write(stream: str, text: str) -> None:
    print(text, end="", file=getattr(sys, stream), flush=True)


def muster(line: str, cell: str) -> None:
    """Runs the cell as a distributed job. `muster run --help` lists the flags."""
    try:
        # The blank line stands for the magic's own, so that tracebacks have the cell's line numbers.
        run_cell("\n" + cell, shlex.split(line), _write)
    except MusterError as error:
        raise JobFailed(error) from None


def register(shell: Any) -> None:
    shell.register_magic_function(muster, "cell")
