"""`run`, `start`, `submit`, `logs` and `forward` from Python."""

import datetime
import os
import signal
import sys
import threading
import urllib.request

import pytest

import muster as client
from muster.flags import flags_from
from support.cluster import IMAGE
from support.jobs import on_each_rank
from support.muster import BINARY, WEB_SERVER, sh

PYTHON = "/usr/bin/python3"
OLDER_PYTHON = "/opt/muster-mars/bin/python3"


@pytest.fixture
def place(muster, monkeypatch):
    for name, value in {**muster.env, "MUSTER_BINARY": str(BINARY)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(muster.folder)
    return {"namespace": muster.namespace.name} if muster.namespace else {"local": True}


only_here = pytest.mark.parametrize("muster", ["local"], indirect=True)


def test_keywords_become_flags():
    options = {
        "pull_policy": "Never",
        "local": True,
        "image": None,
        "pip": ["a", "b"],
        "each": {"n": [1, [2, 3]]},
        "keep": datetime.timedelta(minutes=1),
    }
    assert flags_from(options) == [
        "--pull-policy=Never",
        "--local=true",
        "--pip=a",
        "--pip=b",
        "--each=n=1,2\\,3",
        "--keep=60000ms",
    ]


def test_a_function_gives_each_ranks_value_or_the_failing_ranks_exception(muster, place, monkeypatch):
    (muster.folder / "own_module.py").write_text("class Odd(ValueError): pass\ndef double(n): return 2 * n\n")
    monkeypatch.syspath_prepend(muster.folder)
    monkeypatch.delitem(sys.modules, "own_module", raising=False)
    import own_module

    def work(base, failing=None):
        rank = int(os.environ["RANK"])
        if rank == failing:
            raise own_module.Odd(f"rank {rank} has failed")
        if failing is not None:
            signal.pause()
        return own_module.double(base + rank)

    options = {"workers": 3, "image": IMAGE, "python": PYTHON, "keep": "5m", **place}
    assert client.run(work, 10, **options) == [20, 22, 24]
    with pytest.raises(own_module.Odd, match="rank 2 has failed") as caught:
        client.run(work, 10, kwargs={"failing": 2}, **options)
    assert isinstance(caught.value.__cause__, client.RemoteTraceback)
    assert "in worker-1 (rank 2)" in str(caught.value.__cause__) and "in work" in str(caught.value.__cause__)
    client.Job("call-work", **place).delete()


@only_here
@pytest.mark.skipif(not os.path.exists(OLDER_PYTHON), reason="an older Python (tools/install-engines installs one)")
def test_another_version_of_python_is_refused(place):
    with pytest.raises(client.MusterError, match=r"master-0 has Python 3.10, but this is Python 3\.\d+"):
        client.run(print, python=OLDER_PYTHON, **place)


@only_here
def test_a_function_that_cannot_run_there_says_why(place):
    with pytest.raises(client.InputError, match="cannot be sent"):
        client.run(print, threading.Lock(), **place)
    with pytest.raises(client.InputError, match="no option end=; the function's own keywords go into kwargs="):
        client.run(print, end="x", **place)
    with pytest.raises(client.MusterError, match="SystemExit: 0"):
        client.run(sys.exit, 0, python=PYTHON, **place)
    with pytest.raises(client.SessionError, match="exited with status 9"):
        client.run(os._exit, 9, python=PYTHON, **place)


@only_here
def test_a_command_and_a_sweep_give_typed_results(muster, place):
    lines = []
    result = client.run(
        sh("echo $WORD"), env={"WORD": "hi"}, name="demo", on_line=lambda *line: lines.append(line), **place
    )
    assert (result.name, result.outcome.status, lines) == ("demo", 0, [("master-0", "hi")])
    assert [(line.source, line.text) for line in client.logs("demo", **place)] == lines
    with pytest.raises(client.SessionError, match="status 3"):
        client.run(sh("exit 3"), **place)
    with pytest.raises(client.InputError, match="--workers"):
        client.run(["true"], wrokers=2, **place)
    trials = client.run(sh("touch out; exit {{n}}"), each={"n": [0, 4]}, collect="out", **place).trials
    assert [(trial.values, trial.outcome.status) for trial in trials] == [({"n": "0"}, 0), ({"n": "4"}, 4)]
    assert (trials[0].results / "master-0/out").exists()


@only_here
def test_a_job_is_submitted_followed_reached_and_deleted(muster, place):
    job = client.submit(on_each_rank(sh("echo rank $RANK"), workers=1), **place)
    assert job.wait(lambda *_: None).cause == "finished" and job.status().phase == "Succeeded"
    assert sorted(line.text for line in job.logs()) == ["rank 0", "rank 1"]
    with pytest.raises(client.SessionError, match="status 5"):
        client.start(sh("exit 5"), name="failing", **place).wait()
    with pytest.raises(client.MusterError, match="no job or session"):
        list(client.logs("absent", follow=True, **place))
    with (
        client.up({"name": "web", "roles": {"w": WEB_SERVER}}, timeout="1m", **place),
        client.forward("web/w-0", "http", **place) as address,
    ):
        assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}").status == 200
    job.delete()
    muster.await_no_processes()
