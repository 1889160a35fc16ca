"""`muster run`, for a command, a script or a function."""

from __future__ import annotations

import os
import re
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Callable, TypeVar, Union, overload

from muster.control import InputError, MusterError, SessionError
from muster.flags import flags_from
from muster.functions import Call
from muster.jobs import Job, hand_over
from muster.results import Outcome, Result, Trial
from muster.session import Session, print_line

Value = TypeVar("Value")
Program = Union[str, "os.PathLike[str]", Sequence[str]]
OnLine = Callable[[str, str], None]


def _words_of(program: Program, arguments: Sequence[Any], options: Mapping[str, Any]) -> list[str]:
    if isinstance(program, (str, os.PathLike)):
        return ["run", os.path.abspath(program), *flags_from(options), "--", *map(str, arguments)]
    return ["run", *flags_from(options), "--", *map(str, [*program, *arguments])]


def _run_to_its_end(words: Sequence[str], on_line: OnLine) -> Result:
    events: dict[str, Mapping[str, Any]] = {}
    session = Session(words, on_line=on_line, on_event=lambda event: events.update({event["type"]: event}))
    session.start()
    try:
        session.wait()
    except SessionError:
        if "sweep" not in events:
            raise
    finally:
        session.stop()
    if "end" not in events:
        raise MusterError("the job was stopped before it had begun")
    trials = tuple(
        Trial(
            run["values"],
            Outcome.of(run["outcome"]) if "outcome" in run else None,
            Path(run["results"]) if run["results"] else None,
        )
        for run in events.get("sweep", {}).get("runs", ())
    )
    return Result(events.get("control", {}).get("name", ""), Outcome.of(events["end"]), trials)


def _run_function(
    function: Callable[..., Any], arguments: Sequence[Any], on_line: OnLine, options: dict[str, Any]
) -> list[Any]:
    for name in {"collect", "results", "each", "main"} & options.keys():
        raise InputError(f"{name}= is not for a function, which returns its results")
    keywords = options.pop("kwargs", {})
    plain = re.sub("[^a-z0-9]+", "-", getattr(function, "__name__", "").lower())[:30].strip("-") or "function"
    # Only a name that stays the same finds its warm pods again.
    defaults = {
        "name": f"call-{plain}" + ("" if options.get("keep") else f"-{secrets.token_hex(3)}"),
        "keep": 0,
        "record_ttl": 0,
        "finish_within": "365d",
    }
    with tempfile.TemporaryDirectory(prefix="muster-call-") as folder:
        call = Call(Path(folder), function, arguments, keywords)
        try:
            result = _run_to_its_end(
                ["run", str(call.code), *flags_from({**defaults, **options}), *call.flags()], on_line
            )
        except SessionError as failure:
            error = call.explain(failure)
        except InputError as refusal:
            flag = re.search(r"unknown flag --([\w-]+)", str(refusal))
            if not flag:
                raise
            name = flag[1].replace("-", "_")
            error = InputError(f"`muster run` has no option {name}=; the function's own keywords go into kwargs=")
        else:
            values = call.values()
            if result.outcome.code != "finished":
                raise MusterError(result.outcome.reason)
            return values
    raise error


@overload
def run(program: Callable[..., Value], *arguments: Any, on_line: OnLine = ..., **options: Any) -> list[Value]: ...
@overload
def run(program: Program, *arguments: Any, on_line: OnLine = ..., **options: Any) -> Result: ...
def run(program: Any, *arguments: Any, on_line: OnLine = print_line, **options: Any) -> Any:
    """Runs a command, which is a list, or a script or a function, and waits for its end.

    The options are the flags of `muster run`. For a function it returns each rank's value, or raises the failing rank's
    exception; `kwargs=` gives the function's own keyword arguments.
    """
    for name in {"detach", "watch"} & {name for name, value in options.items() if value}:
        raise InputError(f"run waits for one end, so it does not take {name}=; start detaches a job")
    if callable(program):
        return _run_function(program, arguments, on_line, options)
    return _run_to_its_end(_words_of(program, arguments, options), on_line)


def start(program: Program, *arguments: Any, **options: Any) -> Job:
    """The same for a command or a script, as a detached job."""
    return hand_over(_words_of(program, arguments, {**options, "detach": True, "output": "json"}), options)
