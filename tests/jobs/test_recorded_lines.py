"""The lines and the events that a job's record keeps, as another machine reads them."""

import json
import re

from support.jobs import on_each_rank, submit
from support.muster import python, role, sh

TRAINING = """import os, random, sys
for step in range(101):
    print(f"\\rloading {step}%", end="", file=sys.stderr)
print(file=sys.stderr)
for step in range(50101):
    loss, accuracy = 2 / (1 + step / 9000) + random.random() / 10, 0.5 + step / 125000 + random.random() / 50
    print(f"epoch {step // 1000} step {step} loss={loss:.4f} acc={accuracy:.4f} {random.gauss(1450, 20):.1f} samples/s")
"""
# The worker fails in the middle of the master's lines, of which no compression could make much.
NOISY = """import os, socket, sys, time
def noise(numbers):
    for number in numbers:
        print(number, os.urandom(30).hex())
if os.environ["RANK"] == "1":
    noise(range(30000))
    print("the last words", flush=True)
    while (master := socket.socket()).connect_ex((os.environ["MASTER_ADDR"], 23456)):
        time.sleep(0.1)
    master.recv(1)
    sys.exit(3)
with socket.create_server(("", 23456)) as server, server.accept()[0]:
    noise(range(60000))
    sys.stdout.flush()
time.sleep(300)
"""


def recorded(kube, *flags):
    return kube("logs", "demo", *flags, env=kube.elsewhere()).exits(0)


def test_100000_ordinary_lines_fit_and_a_bar_keeps_its_last_state(kube):
    run = submit(kube, on_each_rank(python(TRAINING), 1), "-f", "--via=session").exits(0)
    logs = recorded(kube)
    for source in ("master-0", "worker-0"):
        wanted = [line for line in run.lines(source) if not re.fullmatch(r"loading \d\d?%", line)]
        assert len(wanted) == 50102 and sorted(logs.lines(source)) == sorted(wanted)
        assert [line for line in logs.lines(source) if "epoch" in line] == [line for line in wanted if "epoch" in line]
    assert recorded(kube, "--chief", "--tail=1", "--grep=epoch").lines("master-0")[0].startswith("epoch 50 step 50100 ")


def test_of_more_it_keeps_the_start_the_end_and_the_failures_last_lines(kube):
    run = submit(kube, on_each_rank(python(NOISY), 1), "-f", "--via=session").exits(3)
    logs = recorded(kube)
    for source in ("master-0", "worker-0"):
        lines = logs.lines(source)
        (place,) = (at for at, line in enumerate(lines) if "lines may be missing" in line)
        missing = int(re.search(r"leaves out (\d+) lines", lines[place])[1])
        whole = run.lines(source)
        assert lines[:place] + lines[place + 1 :] == whole[:place] + whole[place + missing :]
        assert len(lines) - place > 200
    assert logs.lines("worker-0")[0].startswith("0 ") and logs.lines("worker-0")[-1] == "the last words"
    assert recorded(kube, "--grep=nowhere").out.count("lines may be missing") == 2


def test_events_stand_among_the_lines(muster):
    again = {"policy": "on-failure", "backoff": "1s"}
    worker = role(sh('echo "run $MUSTER_RESTARTS"; sleep 0.2; [ $MUSTER_RESTARTS = 1 ]'), restart=again)
    muster.up(roles={"w": worker}, until="w").exits(0)
    for flags in ([], ["-f"]):
        out = muster("logs", "demo", "--events", *flags).exits(0).out
        wanted = [
            "job: submitted",
            "[w-0] run 0",
            "w-0: restarting: exited with status 1",
            "[w-0] run 1",
            "job: succeeded",
        ]
        places = [out.index(each) for each in wanted]
        assert places == sorted(places) and ("w-0: Scheduled: " in out) == bool(muster.namespace)
    objects = map(json.loads, muster("logs", "demo", "--events", "--mute=*", "-o", "json").exits(0).out.splitlines())
    assert [each["about"] for each in objects if each["kind"] == "restart"] == ["w-0"]
    assert muster("logs", "demo").exits(0).out == "[w-0] run 0\n[w-0] run 1\n"
