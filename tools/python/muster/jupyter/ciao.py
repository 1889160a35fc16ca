"""Ciao's cells and its config file, as flags for `muster run`."""

from __future__ import annotations

import difflib
import io
import os
import tokenize
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from muster.control import InputError
from muster.jupyter.cell import IMAGES

ROLES = ("master", "ps", "worker")
LIMITS = ("cpu", "memory", "gpu")
KEYS = ("kubeconfig", "namespace", "s2i", "images", *ROLES)
MAGICS = ("framework", "cleanPolicy", "image", "keep", *ROLES)


@dataclass
class Job:
    code: str
    flags: list[str]
    images: dict[str, str]
    notices: list[str] = field(default_factory=list)


def _check(what: str, word: object, choices: Collection[str]) -> None:
    if word not in choices:
        near = difflib.get_close_matches(str(word), choices, 1)
        advice = f'did you mean "{near[0]}"?' if near else "choose from " + ", ".join(choices)
        raise InputError(f'unknown {what} "{word}"; {advice}')


def _is_ciaos(file: Path) -> bool:
    """Many programs keep a config.yaml in the working folder."""
    try:
        keys = set(yaml.safe_load(file.read_bytes()))
    except (OSError, TypeError, yaml.YAMLError):
        return False
    return keys <= set(KEYS) or "s2i" in keys


def load_config() -> dict[str, Any]:
    for folder in (Path.home() / ".ciao", Path.cwd(), Path("/etc/ciao")):
        file = folder / "config.yaml"
        if not file.is_file() or (folder == Path.cwd() and not _is_ciaos(file)):
            continue
        try:
            config = yaml.safe_load(file.read_bytes()) or {}
            if not isinstance(config, dict):
                raise InputError("expected a map of keys and values")
            for key, value in config.items():
                _check("key", key, KEYS)
                if key not in ("kubeconfig", "namespace") and not isinstance(value or {}, dict):
                    raise InputError(f"{key}: expected a map of keys and values")
        except (OSError, yaml.YAMLError, InputError) as error:
            raise InputError(f"{file}: {error}") from None
        return config
    return {}


def _is_between_statements(code: str) -> bool:
    """Whether a line that follows `code` is outside any string, bracket or continued line."""
    try:
        list(tokenize.generate_tokens(io.StringIO(code).readline))
    except tokenize.TokenError:
        return False
    except SyntaxError:
        pass  # Python itself reports it.
    return True


def take_magics(cell: str) -> tuple[str, list[str]]:
    """The code, with a blank line for each magic so that line numbers hold; and the magics."""
    code, magics = "", []
    for line in io.StringIO(cell):
        is_magic = line.startswith("%") and _is_between_statements(code)
        code += "\n" if is_magic else line
        magics += [line.strip()] if is_magic else []
    return code, magics


def _read_magic(line: str, settings: dict[str, str], limits: dict[str, dict[str, str]]) -> None:
    parts = [part.strip().lstrip("%").partition("=") for part in line.split(";") if part.strip()]
    (name, _, value), *rest = [(key.strip(), equals, text.strip()) for key, equals, text in parts]
    _check("magic", name, MAGICS)
    if name in ROLES and not (value.isascii() and value.isdigit()):
        raise InputError(f'%{name} takes a number of replicas, not "{value}"')
    settings[name] = value
    for key, _, amount in rest:
        _check("limit", key, LIMITS if name in ROLES else ("none, after this magic",))
        limits[name][key] = amount


def read_cell(cell: str, config: Mapping[str, Any]) -> Job:
    code, magics = take_magics(cell)
    settings: dict[str, str] = {}
    limits = {role: {key: str(amount) for key, amount in (config.get(role) or {}).items()} for role in ROLES}
    for line in magics:
        _read_magic(line, settings, limits)
    if "framework" not in settings:
        raise InputError("the cell needs a line %framework=tensorflow or %framework=pytorch")
    _check("framework", settings["framework"], ("tensorflow", "pytorch"))

    counts = {role: int(settings.get(role, 0)) for role in ROLES}
    flags = [f"--framework={settings['framework']}", f"--workers={counts['worker']}"]
    flags += [f"--master={counts['master']}", f"--ps={counts['ps']}"]
    for role in ROLES:
        if counts[role] and limits[role]:
            flags.append(f"--resources={role}:" + ",".join(f"{key}={amount}" for key, amount in limits[role].items()))
    flags += [f"--{key}={settings[key]}" for key in ("image", "keep") if key in settings]
    flags += [f"--namespace={config['namespace']}"] if config.get("namespace") else []
    flags += [f"--kubeconfig={os.path.expanduser(config['kubeconfig'])}"] if config.get("kubeconfig") else []

    job = Job(code, flags, {**IMAGES, **(config.get("images") or {})})
    provider = (config.get("s2i") or {}).get("provider", "configmap")
    if provider != "configmap":
        job.notices.append(
            f'no image is built: muster delivers the code itself, so s2i.provider "{provider}" is not used'
        )
    if settings.get("cleanPolicy", "all").lower() != "all":
        job.notices.append(
            "%cleanPolicy has no effect: the pods are removed once all their lines are shown, unless %keep is given"
        )
    return job
