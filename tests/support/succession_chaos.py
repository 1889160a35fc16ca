"""One seeded run of a session whose coordinators are killed at random moments, from its first pod to its last.

The session has all that a successor must get right: a group that crashes and restarts, a task, results and a status.
"""

import contextlib
import random
import re
import subprocess

from support.adoption import GAP, delete_coordinator, kill, kill_coordinator
from support.detached import await_nothing_but_the_record, claim
from support.muster import processes_with, role, sh

LINES = 60
# Each line is noted in a ledger once it has been printed. $1 names the source, and the rest decides how the run ends.
PRINT = """say() { echo "$MUSTER_RESTARTS $((n += 1))"; echo $n >>/ledger/$name.$MUSTER_RESTARTS; sleep 0.02; }
name=$1-$MUSTER_INDEX n=0
mkdir /ledger/began-$name.$MUSTER_RESTARTS || echo "has been started twice"
while [ $n -lt $2 ]; do say; done
"""
RANK = (
    PRINT
    + """if [ $MUSTER_RESTARTS -lt $3 ]; then [ $MUSTER_INDEX = 1 ] && exit 137; while :; do say; done; fi
echo $MUSTER_RESTARTS >result; touch /ledger/done-$MUSTER_INDEX
until [ -e /ledger/done-0 -a -e /ledger/done-1 -a -e /ledger/task-done ]; do sleep 0.02; done
[ $MUSTER_INDEX = 0 ] || exit $4"""
)
TASK = PRINT + "touch /ledger/task-done"
# What `attach` says when the kill has come after the anchor's deletion.
TOO_LATE = "no session named|is being removed|was deleted from the cluster"


class SuccessionChaos:
    def __init__(self, kube, seed):
        self.kube = kube
        self.dice = random.Random(seed)
        self.status = self.dice.choice([0, 7])
        self.crashes = self.dice.choice([1, 2])
        self.in_place = self.dice.choice([True, True, False])
        self.ledger = kube.folder / "ledger"
        self.ledger.mkdir()

    def start(self, *flags):
        shared = {
            "volumes": {"ledger": {"path": "/ledger", "host_path": str(self.ledger)}},
            "env": {"CHAOS": str(self.ledger)},
        }
        # One restart more than it needs would go unnoticed, so it has none to spare.
        restart = {
            "policy": "on-signal",
            "group": True,
            "limit": self.crashes,
            "backoff": "0s",
            "in_place": self.in_place,
        }
        command = sh(RANK, "w", str(LINES), str(self.crashes), str(self.status))
        worker = role(command, replicas=2, restart=restart, collect=[{"from": "result", "to": "out"}], **shared)
        task = {"each": "idle", "command": sh(TASK, "task", str(3 * LINES))}
        return self.kube.up(*flags, roles={"w": worker, "idle": role(**shared)}, tasks={"task": task}, until="w")

    def lives_on(self, run):
        """Waits for a random time. The short ones hit a successor while it takes over."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.process.wait(self.dice.uniform(0, self.dice.choice([0.6, 2, 5])))
        return run.process.poll() is None

    def play_attached(self):
        runs = [self.start()]
        runs[0].says("creating its pod")
        while len(runs) < 8 and self.lives_on(runs[-1]):
            kill(runs[-1])
            runs.append(self.kube("attach", "demo"))
        status = runs[-1].wait()
        story = "".join(f"--- coordinator {number}\n{run.err}" for number, run in enumerate(runs))
        print(story)
        if re.search(TOO_LATE, runs[-1].err):
            assert ("w-1 exited with status 7" if self.status else "w exited with status 0") in story
            self.kube.namespace.await_removal("pods,services,jobs,configmaps", "-l", "muster/session")
        else:
            assert status == self.status
        self.check()

    def play_detached(self):
        with claim(self.kube):
            self.start("--detach", "--store=store").exits(0)
            follower = self.kube("logs", "demo", "-f")
            blows = [kill_coordinator, delete_coordinator, lambda kube: delete_coordinator(kube, "--force")]
            for _ in range(4):
                if self.lives_on(follower):
                    self.dice.choice(blows)(self.kube)
            follower.exits(self.status)
            await_nothing_but_the_record(self.kube)
            self.kube("fetch", "demo").exits(0)
            self.check()

    def check(self):
        saved = self.kube("logs", "demo").exits(0).out
        assert GAP not in saved and "twice" not in saved, saved
        for source, runs in {"w-0": self.crashes + 1, "w-1": self.crashes + 1, "task-0": 1}.items():
            seen = {}
            for run, number in re.findall(rf"^\[{source}\] (\d+) (\d+)$", saved, re.M):
                seen.setdefault(int(run), []).append(int(number))
            printed = {int(file.suffix[1:]): file.read_text().count("\n") for file in self.ledger.glob(f"{source}.*")}
            assert max(printed) == runs - 1, f"{source} has run {sorted(printed)}"
            for run, count in printed.items():
                # A program can be stopped between a line and its entry in the ledger.
                assert seen[run] in (list(range(1, count + 1)), list(range(1, count + 2))), f"{source}, run {run}"
        for name in ("w-0", "w-1"):
            assert (self.kube.folder / "out" / name / "result").read_text() == f"{self.crashes}\n"
        assert processes_with(f"CHAOS={self.ledger}") == {}
