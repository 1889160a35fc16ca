"""Runs one cell through `muster run`."""

from __future__ import annotations

import os
import queue
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Callable

from muster.control import MusterError
from muster.session import Session, find_binary

IMAGES = {
    "pytorch": "pytorch/pytorch:2.9.0-cuda12.8-cudnn9-runtime",
    "tensorflow": "tensorflow/tensorflow:2.20.0",
}
# States whose details say only that all is well.
_ROUTINE = ("creating its", "waiting for a node", "starting on", "receiving files", "for ", "exited with status 0")
# The cells of one kernel that keep their pods share them.
_WARM_NAME = f"cell-{secrets.token_hex(3)}"

Write = Callable[[str, str], None]


def _value_of(flag: str, flags: Sequence[str]) -> str | None:
    for word, following in reversed(list(zip(flags, [*flags[1:], ""]))):
        if word == flag or word.startswith(flag + "="):
            return word[len(flag) + 1 :] or following
    return None


def _arguments(script: Path, flags: Sequence[str], images: Mapping[str, str]) -> list[str]:
    flags = [*shlex.split(os.environ.get("MUSTER_RUN_FLAGS", "")), *flags]
    own = flags[: [*flags, "--"].index("--")]
    defaults = {
        "--name": _WARM_NAME if _value_of("--keep", own) else f"cell-{secrets.token_hex(3)}",
        "--keep": "0",
        "--record-ttl": "0",
        "--image": images.get(_value_of("--framework", own) or "pytorch"),
    }
    added = [f"{flag}={value}" for flag, value in defaults.items() if value and _value_of(flag, own) is None]
    return ["run", str(script), *added, *flags]


def _worth_saying(event: Mapping[str, Any]) -> str:
    if event["type"] == "member" and event["detail"] and event["state"] != "failed":
        return "" if event["detail"].startswith(_ROUTINE) else f"{event['name']} is {event['state']}: {event['detail']}"
    return str(event["message"]) if event["type"] == "notice" else ""


def _print_only(arguments: Sequence[str], write: Write) -> None:
    done = subprocess.run([find_binary(), *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        raise MusterError(done.stderr.strip())
    write("stdout", done.stdout)


def run_cell(code: str, flags: Sequence[str], write: Write, images: Mapping[str, str] = IMAGES) -> None:
    """Passes output to `write(stream, text)` as it comes, on this thread. Raises `MusterError` if the job fails.

    Whatever ends the call, an interrupt included, the job is gone afterwards, except for pods that it keeps.
    """
    # Bounded, so that a slow front end slows the job instead of filling memory.
    output: queue.Queue[tuple[str, str]] = queue.Queue(10000)
    leaving = False

    def put(stream: str, text: str) -> None:
        if not leaving:
            output.put((stream, text))

    def on_event(event: dict[str, Any]) -> None:
        if _worth_saying(event):
            put("stderr", f"muster: {_worth_saying(event)}\n")

    def pass_on(patience: float) -> None:
        try:
            taken = [output.get(timeout=patience)]
        except queue.Empty:
            return
        taken += [output.get() for _ in range(output.qsize())]
        for stream in ("stdout", "stderr"):
            text = "".join(piece for name, piece in taken if name == stream)
            if text:
                write(stream, text)

    with tempfile.TemporaryDirectory(prefix="muster-cell-") as folder:
        script = Path(folder, "cell.py")
        script.write_text(code, encoding="utf-8")
        arguments = _arguments(script, flags, images)
        if {"--help", "-h", "--dry-run"} & set(arguments[: [*arguments, "--"].index("--")]):
            return _print_only(arguments, write)
        job = Session(arguments, on_line=lambda source, line: put("stdout", f"[{source}] {line}\n"), on_event=on_event)
        job.start()
        try:
            while job.running or not output.empty():
                pass_on(0.1)
        finally:
            leaving = True
            while not output.empty():
                output.get()
            job.stop()
    outcome = job.wait()
    if outcome and outcome["cause"] != "finished":
        raise MusterError(outcome["reason"])
