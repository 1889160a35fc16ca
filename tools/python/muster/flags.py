"""Keyword arguments as muster's flags."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Mapping
from typing import Any


def _word(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        return f"{round(value.total_seconds() * 1000)}ms"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(_word(each).replace("\\,", ",").replace(",", "\\,") for each in value)
    return str(value)


def flags_from(options: Mapping[str, Any]) -> list[str]:
    """`pull_policy="Never"` gives `--pull-policy=Never`. A list repeats its flag, and a mapping gives NAME=VALUE."""
    flags = []
    for name, value in options.items():
        if isinstance(value, Mapping):
            value = [f"{key}={_word(each)}" for key, each in value.items()]
        for each in value if isinstance(value, (list, tuple)) else [] if value is None else [value]:
            flags.append(f"--{name.replace('_', '-')}={_word(each)}")
    return flags
