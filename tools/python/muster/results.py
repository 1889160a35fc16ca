"""What muster's JSON says, as typed values."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How a job has ended. `cause` is `finished`, `failed`, `stopped` or `error`."""

    cause: str
    status: int
    code: str
    source: str
    reason: str
    hint: str
    last_lines: tuple[str, ...]

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Outcome:
        texts = {key: fields.get(key, "") for key in ("cause", "code", "source", "reason", "hint")}
        return cls(status=fields["status"], last_lines=tuple(fields.get("last_lines", ())), **texts)


@dataclasses.dataclass(frozen=True)
class Trial:
    """One run of a sweep. Its outcome is None if it has not run."""

    values: Mapping[str, str]
    outcome: Outcome | None
    results: Path | None


@dataclasses.dataclass(frozen=True)
class Result:
    """A run that has ended. For a sweep, the outcome is that of the run that has ended last."""

    name: str
    outcome: Outcome
    trials: tuple[Trial, ...] = ()


@dataclasses.dataclass(frozen=True)
class Status:
    """`fields` has all that `muster get -o json` prints."""

    name: str
    phase: str
    reason: str
    ready: int
    replicas: int
    outcome: Outcome | None
    fields: Mapping[str, Any] = dataclasses.field(repr=False)

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Status:
        outcome = Outcome.of(fields["outcome"]) if "outcome" in fields else None
        return cls(
            fields["name"], fields["phase"], fields["reason"], fields["ready"], fields["replicas"], outcome, fields
        )


@dataclasses.dataclass(frozen=True)
class Line:
    source: str
    text: str
    time: str
