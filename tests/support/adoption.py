"""What the tests of adoption share."""

import contextlib
import os
import re
import signal
from pathlib import Path

from support.muster import processes_with, role, sh

GAP = "[muster: lines may be missing here"
# It counts until it is told to end, leaves each line on stderr unfinished for a while, and then names the last.
COUNT = """n=0
until [ -e /tmp/end ]; do echo "out $((n += 1))"; printf 'err ' >&2; sleep 0.02; echo $n >&2; done
echo "last $n"; exit ${1:-0}"""


def counter(status=0, **keys):
    return role(sh(COUNT, str(status)), **keys)


def end_counters(kube, *pods):
    for pod in pods:
        kube.namespace.kubectl("exec", pod, "--", "touch", "/tmp/end")


def numbers(output, source, stream):
    return [int(number) for number in re.findall(rf"^\[{source}\] {stream} (\d+)$", output, re.M)]


def assert_each_line_once(output, *sources):
    assert GAP not in output
    for source in sources:
        (last,) = numbers(output, source, "last")
        assert numbers(output, source, "out") == numbers(output, source, "err") == list(range(1, last + 1))


def kill(run):
    run.process.kill()
    run.wait()
    return run


def coordinator_pod(kube):
    """The name of the pod that holds the session."""
    holder = kube.namespace.kubectl("get", "job/demo", "-o=jsonpath={.metadata.annotations.muster/holder}", check=False)
    return holder.split("/")[0]


def delete_coordinator(kube, *flags):
    kube.namespace.kubectl(
        "delete", "pod", coordinator_pod(kube) or "none", "--wait=false", "--ignore-not-found", *flags
    )


def kill_coordinator(kube, whole_container=False):
    """Kills a detached coordinator from its node, as the kernel does for lack of memory. Returns whether one ran."""
    for pid, command in processes_with(f"HOSTNAME={coordinator_pod(kube)}").items():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            is_ours = kube.namespace.name in Path(f"/proc/{pid}/root/etc/resolv.conf").read_text()
            is_first = bool(re.search(r"^NSpid:.*\s1$", Path(f"/proc/{pid}/status").read_text(), re.M))
            if b"\0coordinate\0" in command and is_ours and is_first == whole_container:
                os.kill(pid, signal.SIGKILL)
                return True
    return False
