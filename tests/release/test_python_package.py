"""Programs that were written for the released Python package still find every name and parameter."""

import importlib
import importlib.util
import inspect

import pytest

import muster

EXPORTS = {
    "muster": ["Control", "InputError", "MusterError", "Session", "SessionError", "up", "load_ipython_extension"],
    "muster.control": ["Control", "InputError", "MusterError"],
    "muster.session": ["Session", "SessionError", "find_binary", "up"],
}
REQUESTS = {
    "request": lambda self, method, route, body=None: ...,
    "status": lambda self: ...,
    "add_task": lambda self, name, **task: ...,
    "remove_task": lambda self, name: ...,
    "scale": lambda self, role, replicas: ...,
    "wait_for": lambda self, name: ...,
    "deliver": lambda self, role, source, target="": ...,
}
# A default of ... stands for any value.
SIGNATURES = {
    "up": lambda session, *flags, local=False, on_line=...: ...,
    "load_ipython_extension": lambda shell: ...,
    "Control": lambda path=None: ...,
    "SessionError": lambda outcome: ...,
    "Session": lambda arguments, *, on_line=..., stdin="", on_event=None: ...,
    **{f"Session.{name}": lambda self: ... for name in ("start", "stop", "wait", "__enter__")},
    **{f"{owner}.{name}": released for owner in ("Control", "Session") for name, released in REQUESTS.items()},
}


@pytest.mark.parametrize("module", EXPORTS)
def test_modules_have_their_names(module):
    assert set(dir(importlib.import_module(module))) >= set(EXPORTS[module])


def test_a_star_import_and_the_programs_are_there():
    assert set(muster.__all__) >= set(EXPORTS["muster"]) - {"load_ipython_extension"}
    for program in ("muster.graphscope.__main__", "muster.jupyter.__main__"):
        assert importlib.util.find_spec(program), program


@pytest.mark.parametrize("name", SIGNATURES)
def test_every_released_call_still_fits(name):
    function = muster
    for step in name.split("."):
        function = getattr(function, step)
    now = dict(inspect.signature(function).parameters)
    places = list(now)
    for place, released in enumerate(inspect.signature(SIGNATURES[name]).parameters.values()):
        found = now.pop(released.name)
        assert found.kind == released.kind
        if released.kind in (released.POSITIONAL_OR_KEYWORD, released.VAR_POSITIONAL):
            assert places[place] == released.name
        if released.default is ...:
            assert found.default is not found.empty
        elif released.default is not released.empty:
            assert found.default == released.default
    for added in now.values():
        assert added.default is not added.empty or added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD), added


def test_classes_have_their_bases_and_attributes():
    assert issubclass(muster.MusterError, Exception) and issubclass(muster.Session, muster.Control)
    assert issubclass(muster.InputError, muster.MusterError) and issubclass(muster.SessionError, muster.MusterError)
    outcome = {"reason": "it failed", "last_lines": [], "hint": ""}
    assert muster.SessionError(outcome).outcome == outcome
    assert muster.Control("control.sock").path == "control.sock"
    session = muster.Session(["up"])
    assert (session.endpoints, session.outcome) == ({}, None)
    assert set(dir(session)) >= {"pid", "running", "__exit__"}


def test_a_session_that_is_gone_raises_a_connection_error(tmp_path):
    with pytest.raises(ConnectionError):
        muster.Control(str(tmp_path / "control.sock")).status()
