"""Hands a RayJob's entrypoint to the cluster, prints its output, and exits as it does."""

import asyncio
import json
import logging
import os
import sys
import time
from typing import Callable, TypeVar

from ray.job_submission import JobStatus, JobSubmissionClient

T = TypeVar("T")
PATIENCE = 300  # In seconds, for a dashboard that does not answer.


def patiently(ask: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return ask()
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def submit(client: JobSubmissionClient, entrypoint: str, arguments: str) -> None:
    settings = json.loads(arguments)
    if all(job.submission_id != settings["submission_id"] for job in client.list_jobs()):
        client.submit_job(entrypoint=entrypoint, **settings)


async def print_output(client: JobSubmissionClient, job: str, shown: int) -> int:
    """Ray sends it from its start each time. This takes and gives how much of it has been printed."""
    received = 0
    try:
        async for text in client.tail_job_logs(job):
            print(text[max(0, shown - received) :], end="", flush=True)
            received += len(text)
    except Exception as error:  # Ray's versions differ in what they raise for a lost connection.
        print(f"the output of {job} has broken off, and is read again: {error}", file=sys.stderr)
    return max(shown, received)


def main() -> int:
    job = os.environ["RAY_JOB_SUBMISSION_ID"]
    os.environ.pop("RAY_ADDRESS", None)  # It would outrank the address that is given here.
    logging.disable(logging.INFO)
    client = patiently(lambda: JobSubmissionClient("http://" + os.environ["RAY_DASHBOARD_ADDRESS"]))
    patiently(lambda: submit(client, *sys.argv[1:]))
    shown = 0
    while True:
        shown = asyncio.run(print_output(client, job, shown))
        info = patiently(lambda: client.get_job_info(job))
        if info.status.is_terminal():
            break
        time.sleep(1)
    if info.status == JobStatus.STOPPED:
        print(f"{job} was stopped, which KubeRay counts as complete", file=sys.stderr)
    if info.status != JobStatus.FAILED:
        return 0
    status = getattr(info, "driver_exit_code", None)
    if not status:  # The program has not run, so its output does not say why it has failed.
        print(info.message, file=sys.stderr)
        return 1
    return int(status if status > 0 else 128 - status)


sys.exit(main())
