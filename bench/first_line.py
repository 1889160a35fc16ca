"""Times a PyTorchJob from `muster submit` to its first log lines: as a session, and through the real operator.

Run it on a cluster that has nothing else to do:

    tools/run --version && tools/install-engines && tools/cluster up
    tools/cluster run env PYTHONPATH=tests MUSTER_TEST_KUBECONFIG=/var/tmp/muster-cluster/kubeconfig \\
        MUSTER_TEST_OPERATOR=PATH/training-operator.v1 /usr/bin/python3 bench/first_line.py
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

from support.cluster import Namespace
from support.jobs import on_each_rank
from support.operators import own_definitions, real_operator, serving

MUSTER = Path(__file__).resolve().parents[1] / "build/release/muster"
RANKS = 3
MANIFEST = json.dumps(on_each_rank(["sh", "-c", "echo started; exec sleep 300"], RANKS - 1))


def measure(namespace: str, via: str) -> tuple[float, float]:
    """Seconds until the first line, and until every rank has written one."""
    command = [str(MUSTER), "submit", "-", "-f", "-n", namespace, f"--via={via}", "--record-ttl=0"]
    times = []
    start = time.monotonic()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as run:
        assert run.stdin and run.stdout
        run.stdin.write(MANIFEST)
        run.stdin.close()
        for line in run.stdout:
            if line.endswith("] started\n"):
                times.append(time.monotonic() - start)
                if len(times) == RANKS:
                    run.terminate()
    if len(times) != RANKS:
        raise RuntimeError(f"only {len(times)} ranks started; muster ended with status {run.returncode}")
    if via == "operator":
        subprocess.run([MUSTER, "delete", "-n", namespace, "demo"], check=True, capture_output=True)
    return times[0], times[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    results: dict[str, list[tuple[float, float]]] = {"session": [], "operator": []}
    rounds = parser.parse_args().rounds
    with serving(own_definitions()), real_operator(), Namespace() as namespace:
        for _ in range(rounds):
            for via, times in results.items():
                times.append(measure(namespace.name, via))
    print("| Via | First line | A line from every rank |\n|---|---|---|")
    for via, times in results.items():
        cells = [
            f"{statistics.median(each):.2f} s ({min(each):.2f}–{max(each):.2f})" for each in zip(*times, strict=True)
        ]
        print(f"| {via} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
