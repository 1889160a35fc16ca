"""A thin client for the muster binary, which does all the launching."""

from muster.control import Control, InputError, MusterError
from muster.functions import RemoteTraceback
from muster.jobs import Job, forward, logs, submit
from muster.results import Line, Outcome, Result, Status, Trial
from muster.running import run, start
from muster.session import Session, SessionError, up

__all__ = [
    "Control",
    "InputError",
    "Job",
    "Line",
    "MusterError",
    "Outcome",
    "RemoteTraceback",
    "Result",
    "Session",
    "SessionError",
    "Status",
    "Trial",
    "forward",
    "logs",
    "run",
    "start",
    "submit",
    "up",
]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext muster` adds the cell magic `%%muster`."""
    from muster.jupyter.magic import register

    register(shell)
