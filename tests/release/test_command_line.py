"""Every released command line is still accepted. Each one is really run, where it can do nothing."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from support.muster import BINARY, PATIENCE

COMMANDS = yaml.safe_load((Path(__file__).parent / "samples/commands.yaml").read_text())["commands"]


def flatten(flags):
    return [each for item in flags for each in flatten(item)] if isinstance(flags, list) else [flags]


@pytest.fixture
def run(local):
    # Hundreds of processes start here, and the search for leaks would take most of their time.
    env = {**local.env, "ASAN_OPTIONS": "detect_leaks=0"}
    options = {"cwd": local.folder, "env": env, "capture_output": True, "text": True, "timeout": PATIENCE}
    (local.folder / "logging.conf").touch()
    keyboard, terminal = os.openpty()  # `exec --tty` needs a terminal.
    yield lambda *words: subprocess.run([BINARY, *words], stdin=terminal, **options)
    os.close(keyboard)
    os.close(terminal)


def is_accepted(done):
    """Status 2 means bad input. A file that is missing is bad input too, but it is only looked for after parsing."""
    lacks_a_file = re.search(r"absent\.\w+.*(No such file or directory|does not exist)", done.stderr) is not None
    return done.returncode in (0, 1, 125) or (done.returncode == 2 and lacks_a_file)


@pytest.mark.parametrize("entry", COMMANDS, ids=lambda entry: entry["command"].replace(" ", "-"))
def test_a_command_takes_its_released_positionals_and_flags(run, entry):
    start = entry["command"].split()
    fixed = entry.get("with", "").split()
    usual, *other_operands = (text.split() for text in entry.get("operands", [""]))

    def check(*words, accepted=True):
        done = run(*start, *words)
        assert is_accepted(done) == accepted, f"muster {' '.join([*start, *words])}: {done.returncode} {done.stderr}"

    # This shows that the command has no earlier failure which would hide a refusal.
    check(*usual, *fixed, "--never-released", "x", accepted=False)
    for operands in (usual, *other_operands):
        check(*operands, *fixed)

    valued = []
    for flag in flatten(entry.get("flags", [])):
        if isinstance(flag, str):
            # A switch comes last, where it would be refused if it had come to need a value.
            for spelling in flag.split():
                check(*usual, *fixed, spelling)
            continue
        ((names, values),) = flag.items()
        spellings, values = names.removesuffix("...").split(), flatten(values)
        valued.append((spellings, values))
        if names.endswith("..."):
            # A flag that is repeated takes one value each time, and leaves the positionals alone.
            check(*[spellings[0], values[0]] * 2, *usual, *fixed)
        if entry.get("open"):
            # Other commands refuse the spare word if a flag has stopped taking a value, but this one would take it.
            check(*usual, *fixed, spellings[0], accepted=False)

    # All flags with values go on one line, until each spelling and each choice has had a turn.
    for turn in range(max((len(each) for flag in valued for each in flag), default=0)):
        check(*(each[turn % len(each)] for flag in valued for each in flag), *usual, *fixed)
    if valued:
        check(*usual, *fixed, *(f"{spellings[-1]}={values[0]}" for spellings, values in valued))


@pytest.mark.parametrize("words", ["--help", "-h", "--version", "up --help", "up -h", "notebook create --help"])
def test_help_and_the_version_are_printed(run, words):
    done = run(*words.split())
    assert done.returncode == 0 and "muster" in done.stdout, done.stderr


@pytest.mark.parametrize("words", ["up -", "submit -", "mars --config-file -"])
def test_a_dash_still_means_stdin(local, words):
    (local.folder / "broken.yaml").write_text("name: [")
    with open(local.folder / "broken.yaml") as stdin:
        local.spawn([BINARY, *words.split()], stdin=stdin).exits(2, "stdin")
