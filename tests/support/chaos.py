"""One seeded run of a session under faults, and the checks of muster's promises after it.

Each replica notes in a ledger every line that it has printed, so the checks know what there was to deliver.
"""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
from pathlib import Path

from support.cluster import EVICTED_SOON, IMAGE, RESET_AGENTS_PORT, cluster_tool, kubectl
from support.muster import BINARY, processes_with, role, sh

# Each replica prints at least these, which fill a pipe, and goes on until it is told to end.
LINES = 80
LEASE = 12
AGENT = b"/muster-agent/agent"
GAP = "[muster: lines may be missing here"
# Outside a pod it has a silent child, since a closed pipe alone would end the program.
PROGRAM = """n=0
[ -n "$KUBERNETES_SERVICE_HOST" ] || sleep 300 >/dev/null 2>&1 &
while [ $n -lt $4 -o ! -e $1/$3-ends ]; do
  printf '%s %s %0600d\\n' $2 $((n += 1)) 0
  echo $n >>$1/$3-w-$MUSTER_INDEX.$2
  [ $n != $4 ] || : >$1/$3-has-enough-$MUSTER_INDEX
  sleep 0.03
done
[ $MUSTER_INDEX = 0 ] || exit $5"""

ANYWHERE = ["kill_program", "full_disk", "stalled_stdout", "closed_stdout", "freeze", "kill_muster", "terminate"]
IN_A_NAMESPACE = [
    "delete_pod",
    "force_pod",
    "cut_streams",
    "cut_pod_network",
    "kill_bridges",
    "expire_token",
    "successor",
    "kill_agent",
]
CLUSTER_WIDE = ["restart_api", "restart_kubelet", "cut_node", "lose_node"]
# Only these may cost lines.
POD_LOSSES = {"force_pod", "lose_node", "successor", "kill_agent"}
# After these, nothing else can happen to the session.
FINAL = {"closed_stdout": 141, "kill_muster": -signal.SIGKILL, "terminate": 143, "successor": 125}


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def choose_faults(dice, choices, first=None):
    faults = [first or dice.choice(choices), *dice.sample(choices, dice.randrange(3))]
    ordinary = [fault for fault in dict.fromkeys(faults) if fault not in FINAL]
    return ordinary + [fault for fault in faults if fault in FINAL][:1]


class Chaos:
    """`through` is a command that muster is started with, and `keys` go into the role."""

    def __init__(self, muster, seed, gateway=None, first=None, choices=None, flags=(), through=(), **keys):
        self.muster, self.gateway, self.namespace = muster, gateway, muster.namespace
        self.dice = random.Random(seed)
        self.faults = choose_faults(self.dice, choices or ANYWHERE + (IN_A_NAMESPACE if self.namespace else []), first)
        self.status = self.dice.choice([0, 0, 7])
        self.in_place = self.dice.choice([False, True])
        self.flags, self.through, self.keys = flags, through, keys
        self.ledger = muster.folder / "ledger"
        self.ledger.mkdir()
        print("faults:", *self.faults, "in place" if self.in_place else "")

    def start(self, name, *flags, **options):
        command = sh(PROGRAM, "{{volume.ledger}}", "{{restarts}}", name, str(LINES), str(self.status))
        volumes = {"ledger": {"path": "/ledger", "host_path": str(self.ledger)}}
        restart = {"policy": "on-signal", "backoff": "100ms", "in_place": self.in_place}
        worker = role(
            command, replicas=2, volumes=volumes, restart=restart, env={"CHAOS": str(self.ledger)}, **self.keys
        )
        if "lose_node" in self.faults:
            worker["tolerations"] = [EVICTED_SOON]
        return self.muster.up(*self.flags, *flags, roles={"w": worker}, until="w", **options)

    def await_ledger(self, test):
        """The programs' own word, which reaches here even when muster's output does not."""
        script = f"until {test}; do sleep 0.02; done"
        assert subprocess.run(["timeout", "100", "sh", "-c", script], cwd=self.ledger).returncode == 0, self.run

    def programs(self):
        return list(processes_with(f"CHAOS={self.ledger}").items())

    def play(self):
        with self.bystanders():
            self.begin()
            for fault in self.faults:
                self.await_ledger(f"[ $(cat first-w-* 2>/dev/null | wc -l) -ge {self.dice.randrange(1, LINES)} ]")
                getattr(self, fault)()
            if self.faults[-1] not in FINAL:
                self.await_ledger("[ -e first-has-enough-0 -a -e first-has-enough-1 ]")
                (self.ledger / "first-ends").touch()
            self.check()

    def begin(self):
        through = self.through
        if "full_disk" in self.faults:
            (self.muster.state / "runs").mkdir(parents=True)
            mount = 'mount -t tmpfs -o size=16k full "$MUSTER_STATE_DIR/runs" && exec "$@"'
            # Root needs no user namespace to mount, and could not make one inside a chroot.
            become_root = ["--map-root-user"] if os.geteuid() else []
            through = ["unshare", "--mount", *become_root, *sh(mount)]
        if self.gateway:
            self.expire_token()
            self.muster.use_kubeconfig(self.gateway.cluster(), {"tokenFile": "token"})
        # `cat` stands for the reader, which can be stopped or killed.
        self.reader = self.muster.spawn(["cat"], stdin=subprocess.PIPE)
        lease = [f"--lease={LEASE}"] if "kill_muster" in self.faults and self.faults[0] not in CLUSTER_WIDE else []
        with self.reader.process.stdin as pipe:
            self.run = self.start("first", *(lease or ["--lease=60"]), through=through, stdout=pipe)
        self.await_ledger("[ -e first-w-0.0 -a -e first-w-1.0 ]")

    @contextlib.contextmanager
    def bystanders(self):
        """They look as much like the session's own as they can without being so."""
        alike = {"MUSTER_SESSION": "demo", "MUSTER_ROLE": "w", "MUSTER_INDEX": "0"}
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={**alike, "PATH": os.defpath}) as process:
            if self.namespace:
                metadata = {"name": "demo-w-2", "labels": {"muster/session": "demo", "muster/role": "w"}}
                spec = {"containers": [{"name": "w", "image": IMAGE}], "schedulingGates": [{"name": "never"}]}
                self.namespace.create("Pod", "demo-w-2", metadata=metadata, spec=spec)
            self.bystander = process
            yield
            assert process.poll() is None, "a bystander's process has ended"
        if self.namespace:
            assert "deleted" in self.namespace.kubectl("delete", "pod/demo-w-2", check=False), (
                "a bystander's pod is gone"
            )

    def kill_program(self):
        for pid, command in self.programs():
            if command.startswith(b"sh\0-c\0n=0") and self.dice.randrange(3):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def full_disk(self):
        self.run.says("logs are no longer saved")

    def stalled_stdout(self):
        self.reader.process.send_signal(signal.SIGSTOP)
        self.await_ledger("[ -e first-has-enough-0 -a -e first-has-enough-1 ]")
        self.reader.process.send_signal(signal.SIGCONT)

    def closed_stdout(self):
        self.reader.process.kill()
        self.reader.wait()

    def freeze(self):
        self.run.process.send_signal(signal.SIGSTOP)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.run.process.wait(self.dice.uniform(0.1, 2))
        self.run.process.send_signal(signal.SIGCONT)

    def kill_muster(self):
        self.run.process.kill()

    def terminate(self):
        self.run.process.terminate()

    def delete_pod(self, *flags):
        self.namespace.kubectl("delete", "pod", f"demo-w-{self.dice.randrange(2)}", "--ignore-not-found", *flags)

    def force_pod(self):
        self.delete_pod("--force")

    def cut_streams(self):
        self.gateway.cut()

    def agents(self, mode):
        return [pid for pid, command in self.programs() if command.split(b"\0")[:2] == [AGENT, mode]]

    def cut_pod_network(self):
        """From now on, whoever uses an agent's port gets a reset."""
        for pid in self.agents(b"run"):
            subprocess.run(["nsenter", "--net", f"--target={pid}", "nft", RESET_AGENTS_PORT], check=False)

    def kill_bridges(self):
        """This ends each exec from the pod's side."""
        for pid in self.agents(b"connect"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def kill_agent(self):
        # A guard is a fork of its agent, and has the same command line.
        agents = self.agents(b"run")
        with contextlib.suppress(OSError, IndexError):
            os.kill(self.dice.choice([pid for pid in agents if parent_of(pid) not in agents]), signal.SIGKILL)

    def preempt(self):
        """For a session that fills its queue."""
        urgent = role(["true"], pod={"priorityClassName": "urgent"}, replicas=2, **self.keys)
        self.muster.up("--name=urgent", *self.flags, roles={"u": urgent}, until="u").exits(0)

    def expire_token(self):
        token = f"token-{self.dice.random()}"
        (self.muster.folder / "token").write_text(token)
        self.gateway.intercept = lambda request: request.headers["authorization"].endswith(token) or request.refuse(401)
        self.gateway.cut()

    def successor(self):
        self.run.process.send_signal(signal.SIGSTOP)
        second = self.start("second", "--take-over").ready()
        self.run.process.send_signal(signal.SIGCONT)
        self.run.wait()
        self.await_ledger("[ -e second-has-enough-0 -a -e second-has-enough-1 ]")
        (self.ledger / "second-ends").touch()
        assert second.wait() == self.status and "again" not in second.err, f"the successor was harmed: {second}"
        self.check_lines(second.out, "second", whole=True)

    def restart_api(self):
        cluster_tool("stop-api")
        cluster_tool("start-api")

    def node(self):
        return self.namespace.get("pod/demo-w-0")["spec"]["nodeName"]

    def restart_kubelet(self):
        cluster_tool("kill-kubelet", self.node()[-1])

    def cut_node(self, until_lost=False):
        node = self.node()
        cluster_tool("cut", node[-1])
        try:
            self.run.says("w-0 is restarting") if until_lost else self.await_ledger("[ -e first-has-enough-0 ]")
        finally:
            cluster_tool("mend", node[-1])
        kubectl("wait", "--for=condition=ready", "--timeout=100s", "node", node)

    def lose_node(self):
        self.run.ready()  # Kubernetes shows the loss only on a pod that was ready.
        self.cut_node(until_lost=True)

    def check(self):
        last = self.faults[-1]
        status = self.run.wait()
        self.reader.wait()
        assert status == FINAL.get(last, self.status), f"the status {status} is not true: {self.run}"
        if last == "kill_muster":
            self.muster.await_no_processes()
            if self.namespace:
                self.namespace.await_removal("pods,services,jobs", "-l", "muster/anchor")
                self.namespace.await_removal("job/demo")
            else:
                self.muster.spawn([BINARY, "gc"]).exits(0)
        whole = last not in ("kill_muster", "successor")
        self.check_lines(self.reader.out, "first", whole and last != "closed_stdout")
        if "full_disk" not in self.faults and last != "successor":
            saved = self.muster("logs", "demo").exits(0).out
            self.check_lines(saved, "first", whole)
        # The node ends the programs of a pod that was deleted by force in its own time.
        if not {"force_pod", "lose_node"} & set(self.faults):
            assert self.programs() == [], "programs are left"

    def check_lines(self, output, name, whole):
        for source in ("w-0", "w-1"):
            printed = {
                int(file.suffix[1:]): file.read_text().count("\n") for file in self.ledger.glob(f"{name}-{source}.*")
            }
            seen, marked, current = dict.fromkeys(printed, 0), set(), 0
            for line in re.findall(rf"^\[{source}\] (.*)\n", output, re.M):
                if line.startswith(GAP):
                    assert POD_LOSSES & set(self.faults), f"a needless gap: {line}"
                    # It may be all that there is of the next run.
                    marked |= {current, *[run for run in sorted(printed) if run > current][:1]}
                elif found := re.fullmatch(r"(\d+) (\d+) 0{600}", line):
                    current, number = map(int, found.groups())
                    assert number == seen.get(current, 0) + 1, f"{source}: line {number} is out of place, or came twice"
                    seen[current] = number
                    marked.discard(current)
                else:
                    assert line in ("Killed", "Terminated"), f"{source}: a torn line: {line}"
            lost = {run: count - seen[run] for run, count in printed.items() if seen[run] < count and run not in marked}
            assert not (whole and lost), (
                f"{source}: lines are lost without a marker, by run: {json.dumps(lost)} {self.run}"
            )
