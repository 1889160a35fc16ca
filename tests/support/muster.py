"""Runs the muster binary as a user would, on this machine or in a namespace."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import threading
from pathlib import Path

import yaml

from support.cluster import IMAGE, KUBECONFIG, ROOT, kubeconfig

BUILD = ROOT / "build" / os.environ.get("MUSTER_TEST_BUILD", "dev")
BINARY = BUILD / "muster"
# Only a hang should reach this.
PATIENCE = int(os.environ.get("MUSTER_TEST_PATIENCE", "120"))


def sh(script, *arguments):
    return ["sh", "-c", script, "sh", *arguments]


def python(code, *arguments):
    return ["python3", "-c", code, *arguments]


def role(command=None, **keys):
    return {"image": IMAGE, **({"command": command} if command else {}), **keys}


def processes_with(variable):
    """The command lines, by process number, of all that have this `NAME=VALUE`. That includes those in pods."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"{variable}\0".encode() in (entry / "environ").read_bytes():
                found[int(entry.name)] = (entry / "cmdline").read_bytes()
    return found


WEB_SERVER = role(
    ["python3", "-m", "http.server", "{{port.http}}", "--directory", "{{workspace}}"],
    ports={"http": 8000},
    ready={"tcp": "http"},
)


class Run:
    """A process whose output can be waited for."""

    def __init__(self, command, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(command, **{**pipes, **options})
        self._changed = threading.Condition()
        self._bytes = {"stdout": bytearray(), "stderr": bytearray()}
        self._open = {name for name in self._bytes if getattr(self.process, name)}
        for name in list(self._open):
            threading.Thread(target=self._read, args=(name,), daemon=True).start()

    def _read(self, name):
        with getattr(self.process, name) as pipe:
            while piece := pipe.read1(1 << 20):
                with self._changed:
                    self._bytes[name] += piece
                    self._changed.notify_all()
        with self._changed:
            self._open.remove(name)
            self._changed.notify_all()

    @property
    def out(self):
        return bytes(self._bytes["stdout"]).decode(errors="surrogateescape")

    @property
    def err(self):
        return bytes(self._bytes["stderr"]).decode(errors="surrogateescape")

    def __repr__(self):
        return f"\n--- stdout\n{self.out[-2000:]}--- stderr\n{self.err[-5000:]}"

    def lines(self, source):
        prefix = f"[{source}] "
        return [line[len(prefix) :] for line in self.out.split("\n") if line.startswith(prefix)]

    def events(self, kind):
        return [event for event in map(json.loads, self.out.splitlines()) if event["type"] == kind]

    def _await(self, text, pattern, count):
        with self._changed:
            self._changed.wait_for(lambda: len(re.findall(pattern, text(), re.M)) >= count or not self._open, PATIENCE)
            found = re.findall(pattern, text(), re.M)
        assert len(found) >= count, f"no {pattern!r} in {self}"
        return found[count - 1]

    def prints(self, pattern, count=1):
        """Waits for the count-th match on stdout, and returns it."""
        return self._await(lambda: self.out, pattern, count)

    def says(self, pattern, count=1):
        """The same for stderr."""
        return self._await(lambda: self.err, pattern, count)

    def ready(self):
        self.says("is ready after")
        return self

    def wait(self, patience=PATIENCE):
        with self._changed:
            assert self._changed.wait_for(lambda: not self._open, patience), f"it did not end: {self}"
        status = self.process.wait(PATIENCE)
        assert "Sanitizer" not in self.err and "runtime error:" not in self.err, self.err
        return status

    def exits(self, status, *phrases):
        """Waits for the end, and checks the status and that stderr has each phrase."""
        assert self.wait() == status, f"status {self.process.returncode}: {self}"
        for phrase in phrases:
            assert phrase in self.err, f"no {phrase!r} in {self}"
        return self

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.exits(130)


class Muster:
    """On leaving, it checks that a test's sessions have left nothing behind."""

    def __init__(self, folder, namespace=None):
        self.folder = folder
        self.namespace = namespace
        self.state = folder / "state"
        self.place = ["-n", namespace.name] if namespace else ["--local"]
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "KUBECONFIG": KUBECONFIG if namespace else os.devnull,
            "MUSTER_STATE_DIR": str(self.state),
            "TEST_FOLDER": str(folder),
            "GRAPHSCOPE_RUNTIME": str(folder / "gs"),
            "TERM": "xterm",
        }
        self._runs = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        unfinished = [run for run in self._runs if run.process.poll() is None]
        for run in unfinished:
            run.process.kill()
            run.process.wait()
        assert not unfinished, "the test did not wait for all that it started"
        self.assert_nothing_left()

    def spawn(self, command, env=None, **options):
        self._runs.append(Run(command, **{"cwd": self.folder, "env": {**self.env, **(env or {})}, **options}))
        return self._runs[-1]

    def __call__(self, command, *arguments, through=(), **options):
        return self.spawn([*through, BINARY, command, *self.place, *arguments], **options)

    def up(self, *flags, roles=None, tasks=None, until=None, **options):
        session = {"name": "demo", "roles": roles, "tasks": tasks, "until": until}
        file = self.folder / f"session-{len(self._runs)}.yaml"
        file.write_text(yaml.safe_dump({key: value for key, value in session.items() if value}, sort_keys=False))
        return self("up", file, *flags, **options)

    def status(self, **options):
        return json.loads(self("get", "demo", "-o", "json", **options).exits(0).out)

    def elsewhere(self):
        """The environment of another machine, which has not seen this one's sessions."""
        return {"MUSTER_STATE_DIR": str(self.folder / "elsewhere"), "KUBECONFIG": KUBECONFIG}

    def use_kubeconfig(self, cluster, user):
        file = self.folder / "kubeconfig"
        file.write_text(yaml.safe_dump(kubeconfig(cluster, user)))
        self.env["KUBECONFIG"] = str(file)

    def processes(self):
        """Whatever this test has started on this machine, found by the environment that it inherited."""
        return processes_with(f"TEST_FOLDER={self.folder}")

    def await_no_processes(self):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid)) as process:
                assert select.select([process], [], [], PATIENCE)[0], self.processes()

    def assert_nothing_left(self):
        assert self.processes() == {}
        assert list(self.state.glob("work/*")) == []
        if self.namespace:
            assert not (left := self.namespace.session_objects()), left
