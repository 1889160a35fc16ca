"""Times each kind from `muster submit` until every one of its programs runs: as a session, and through its operator.

`bench/run operators` runs it, and prints the table of docs/operators.md.
"""

import argparse
import statistics
import subprocess
import time

import yaml

from harness import MUSTER, check
from support.cluster import Namespace
from support.compared import COMPARED, IDLE, Compared

SCRIPT = f"echo program-runs; {IDLE}"


def seconds_until_all_run(namespace: str, compared: Compared, via: str) -> float:
    text = yaml.safe_dump_all(compared.manifest(SCRIPT, SCRIPT))
    command = [str(MUSTER), "submit", "-", "-f", "-n", namespace, f"--via={via}", "--record-ttl=0"]
    pipe = subprocess.PIPE
    times = []
    start = time.monotonic()
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as run:
        assert run.stdin and run.stdout
        run.stdin.write(text)
        run.stdin.close()
        for line in run.stdout:
            if line.endswith("] program-runs\n"):
                times.append(time.monotonic() - start)
                if len(times) == compared.pods:
                    run.terminate()
    check(len(times) == compared.pods, f"{len(times)} programs ran, and muster ended with status {run.returncode}")
    if via == "operator":
        subprocess.run([MUSTER, "delete", "-n", namespace, "demo"], check=True, capture_output=True)
    return times[-1]


def row_for(kind: str, rounds: int) -> str:
    compared = COMPARED[kind]
    times: dict[str, list[float]] = {"session": [], "operator": []}
    with Namespace() as namespace:
        compared.prepare(namespace)
        for _ in range(rounds):
            for via, own in times.items():
                own.append(seconds_until_all_run(namespace.name, compared, via))
    ratio = statistics.median(times["session"]) / statistics.median(times["operator"])
    limit = 1.0 if compared.has_start_order else 1.1
    cells = [f"{statistics.median(own):.2f} s ({min(own):.2f} to {max(own):.2f})" for own in times.values()]
    return f"| {kind} | {' | '.join(cells)} | {ratio:.2f} | {limit:g}{'' if ratio <= limit else ', **missed**'} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[kind for kind in COMPARED if " " not in kind])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print("| Kind | As a session | Through its operator | Ratio | At most |\n|---|---|---|---|---|")
    for operator in dict.fromkeys(COMPARED[kind].operator for kind in arguments.kinds):
        with operator():
            for kind in arguments.kinds:
                if COMPARED[kind].operator is operator:
                    print(row_for(kind, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
