"""One seeded day of work in warm pods: edits and runs, with faults during the runs and between them."""

import contextlib
import os
import random
import signal

from support.chaos import AGENT, GAP
from support.muster import processes_with
from support.project import Project

LINES = 40
RUNS = 4
RANKS = ("master-0", "worker-0")
# The last rank to finish decides, so that no rank is stopped before its last line.
SCRIPT = """for n in $(seq {lines}); do echo "edit {edit} line $n"; sleep 0.02; done
touch /ledger/{edit}-$RANK
until [ -e /ledger/{edit}-0 -a -e /ledger/{edit}-1 ]; do sleep 0.02; done
[ $RANK = 1 ] || exit {status}
"""
BETWEEN = ["kill_agent", "delete_pod", "force_pod", "spoil_code"]
DURING = ["cut_streams", "interrupt", "kill_muster", "freeze"]


class WarmChaos:
    def __init__(self, kube, gateway, seed, first):
        self.kube, self.gateway = kube, gateway
        self.dice = random.Random(seed)
        self.faults = [first, *self.dice.choices(BETWEEN + DURING, k=RUNS - 3)]
        self.project = Project(kube)
        self.ledger = kube.folder / "ledger"
        self.ledger.mkdir()
        self.flags = []
        print("faults:", *self.faults)

    def play(self):
        for edit, fault in enumerate([None, *self.faults, None]):
            if fault in BETWEEN:
                getattr(self, fault)()
            status = self.dice.choice([0, 0, 7])
            self.project.write({"job.sh": SCRIPT.format(lines=LINES, edit=edit, status=status)})
            flags = ["--keep=5m", "--workers=2", f"--env=CHAOS={self.ledger}", f"--volume={self.ledger}:/ledger"]
            run = self.project.run(*flags, *self.flags, "--", "sh", "job.sh")
            self.flags = []
            cut_short = None
            if fault in DURING:
                run.prints(f"edit {edit} line {self.dice.randrange(1, LINES // 2)}$")
                cut_short = getattr(self, fault)(run)
            # A signal can come too late to change the outcome.
            assert run.wait() in (cut_short, status), f"the status is not true: {run}"
            self.check_lines(run, edit, whole=cut_short is None)
        self.project.end()
        assert processes_with(f"CHAOS={self.ledger}") == {}, "programs are left"

    def check_lines(self, run, edit, whole):
        assert GAP not in run.out, run
        for rank in RANKS:
            seen = [line for line in run.lines(rank) if line != "Terminated"]
            assert seen == [f"edit {edit} line {n + 1}" for n in range(LINES if whole else len(seen))], run

    def pod(self):
        return "demo-" + self.dice.choice(RANKS)

    def delete_pod(self, *flags):
        self.kube.namespace.kubectl("delete", "pod", self.pod(), "--ignore-not-found", *flags)

    def force_pod(self):
        self.delete_pod("--force")

    def kill_agent(self):
        """The next run begins at once, before the pod's status has told of it."""
        for pid, command in processes_with(f"HOSTNAME={self.pod()}").items():
            with contextlib.suppress(OSError), open(f"/proc/{pid}/root/etc/resolv.conf") as domains:
                if command.startswith(AGENT + b"\0run") and self.kube.namespace.name in domains.read():
                    os.kill(pid, signal.SIGKILL)

    def spoil_code(self):
        self.kube.namespace.kubectl("exec", self.pod(), "--", "sh", "-c", "rm -r /muster/*", check=False)

    def cut_streams(self, _run):
        self.gateway.cut()

    def freeze(self, run):
        run.process.send_signal(signal.SIGSTOP)
        self.gateway.cut()
        run.process.send_signal(signal.SIGCONT)

    def interrupt(self, run):
        run.process.send_signal(signal.SIGINT)
        return 130

    def kill_muster(self, run):
        run.process.kill()
        self.flags = ["--take-over"]
        return -signal.SIGKILL
