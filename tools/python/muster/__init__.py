"""A thin client for the muster binary, which does all the launching."""

from muster.control import Control, InputError, MusterError
from muster.session import Session, SessionError, up

__all__ = ["Control", "InputError", "MusterError", "Session", "SessionError", "up"]
