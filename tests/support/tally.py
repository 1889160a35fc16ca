"""Counts the outcomes of several runs of pytest in one file. Run as a script, it prints the last line of tools/test."""

import collections
import json
import os
import sys
from pathlib import Path


def count(outcome, reason=""):
    """A reason says what the test needs, and how to provide that."""
    if path := os.environ.get("MUSTER_TEST_TALLY"):
        with open(path, "a") as file:
            print(json.dumps([outcome, reason]), file=file)


def last_line(tests):
    outcomes = collections.Counter(outcome for outcome, _ in tests)
    reasons = collections.Counter(reason for outcome, reason in tests if outcome in ("skipped", "deselected"))
    line = f"{outcomes['passed']} passed, {outcomes['failed']} failed"
    if reasons:
        line += f". {reasons.total()} were left out: " + "; ".join(
            f"{n} for want of {why}" for why, n in reasons.items()
        )
    return line


if __name__ == "__main__":
    counted = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    seen = {outcome for outcome, _ in counted}
    lacks_something = "skipped" in seen and os.environ.get("CI")
    if lacks_something:
        print("test: CI may skip nothing")
    print(last_line(counted))
    sys.exit(1 if lacks_something or "passed" not in seen else 0)
