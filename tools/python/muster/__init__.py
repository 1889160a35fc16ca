"""A thin client for the muster binary, which does all the launching."""

from muster.control import Control, InputError, MusterError
from muster.session import Session, SessionError, up

__all__ = ["Control", "InputError", "MusterError", "Session", "SessionError", "up"]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext muster` adds the cell magic `%%muster`."""
    from muster.jupyter.magic import register

    register(shell)
