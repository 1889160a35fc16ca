"""Sends a call to the ranks, and brings their values or an exception back. rank.py is the other side."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import pickle
import secrets
import shutil
import site
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

from muster.control import InputError, MusterError, SessionError

VERSION = "{}.{}".format(*sys.version_info)


class RemoteTraceback(Exception):
    """The cause of an exception that a rank has raised. Its text is the traceback there."""


def _own_modules() -> list[ModuleType]:
    """Those that are not installed, and that an image therefore cannot have."""
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    found = []
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        is_source = isinstance(file, str) and file.endswith(".py") and not file.startswith(installed)
        if (
            is_source
            and "-packages" not in str(file)
            and module.__name__ == name
            and name.split(".")[0] != "cloudpickle"
        ):
            found.append(module)
    return found


@dataclasses.dataclass
class _Report:
    replica: str
    rank: int
    facts: Mapping[str, Any]
    payload: bytes

    def order(self) -> tuple[int, bool, int]:
        """TensorFlow has no ranks, so its chief comes first and then its workers."""
        role, _, index = self.replica.rpartition("-")
        return self.rank, role == "worker", int(index)


class Call:
    """`folder` is empty, and must last as long as this does."""

    def __init__(
        self, folder: Path, function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        try:
            import cloudpickle
        except ImportError as error:
            raise MusterError("running a function needs the package cloudpickle; install it with pip") from error

        self._outcomes = f"outcomes-{secrets.token_hex(4)}"
        self._results = folder / "results"
        self.code = folder / "code"
        shutil.copytree(
            Path(cloudpickle.__file__).parent, self.code / "cloudpickle", ignore=shutil.ignore_patterns("__pycache__")
        )
        shutil.copy(Path(__file__).with_name("rank.py"), self.code / "main.py")
        with contextlib.ExitStack() as undo:
            for module in _own_modules():
                if module.__name__ not in cloudpickle.cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    undo.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                (self.code / "call").write_bytes(cloudpickle.dumps((function, arguments, dict(keywords))))
            except (pickle.PicklingError, TypeError) as error:
                raise InputError(f"the function or one of its arguments cannot be sent: {error}") from error

    def flags(self) -> list[str]:
        return [f"--collect={self._outcomes}", f"--results={self._results}", "--", VERSION, self._outcomes]

    def _reports(self) -> list[_Report]:
        reports = []
        for file in self._results.glob(f"*/{self._outcomes}/[0-9]*"):
            facts, _, payload = file.read_bytes().partition(b"\n")
            reports.append(_Report(file.parts[-3], int(file.name), json.loads(facts), payload))
        return sorted(reports, key=_Report.order)

    def values(self) -> list[Any]:
        """For a job that has succeeded, which its chief alone decides."""
        reports = self._reports()
        for report in reports:
            if "traceback" in report.facts:
                raise self._exception_in(report)
        return [pickle.loads(report.payload) for report in reports]

    def explain(self, failure: SessionError) -> BaseException:
        """The exception of the rank that muster has named as the first cause, if it has raised one."""
        reports = self._reports()
        for report in reports:
            if "python" in report.facts:
                return MusterError(
                    f"{report.replica} has Python {report.facts['python']}, but this is Python {VERSION}, and a "
                    "function can move only between equal versions; choose another image=, or python= within it"
                )
        raised = sorted((each for each in reports if "traceback" in each.facts), key=lambda each: each.facts["time"])
        source = failure.outcome["source"]
        # mpirun speaks for all ranks.
        first = next((each for each in raised if source in (each.replica, "launcher-0")), None)
        return failure if first is None else self._exception_in(first)

    @staticmethod
    def _exception_in(report: _Report) -> BaseException:
        where = f"in {report.replica} (rank {report.rank})"
        try:
            error: BaseException = pickle.loads(report.payload)
        except Exception:
            error = BaseException()
        # What cannot be rebuilt here, or would end this process as SystemExit does, is only described.
        if not isinstance(error, Exception):
            error = MusterError(f"{where}: {report.facts['traceback'].splitlines()[-1]}")
        error.__cause__ = RemoteTraceback(f"{where}:\n{report.facts['traceback']}")
        return error
