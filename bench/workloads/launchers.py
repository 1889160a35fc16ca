"""Other launchers, which start a program in pods that run already."""

import json
import secrets
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import (
    MUSTER,
    READY,
    RIVALS,
    ROOT,
    Figure,
    Running,
    check,
    in_turns,
    namespace,
    output_of,
    session_file,
    timed,
)
from workloads.daily_loop import PYTHON, after_a_pause, edit, new_project, rerun_in, warm

sys.path.insert(0, str(ROOT / "tools/python"))

import muster  # noqa: E402

RAY = "/opt/muster-ray/bin/ray"
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
# One key serves as the hosts' and the user's.
SSHD = f"""mkdir -p /var/empty
printf 'root:x:0:0::/root:/bin/sh\\nsshd:x:999:999::/:/bin/false\\n' >/etc/passwd
echo 'root:*:1::::::' >/etc/shadow
exec {RIVALS}/sshd -De -f /dev/null -h /muster/key -o AuthorizedKeysFile=/muster/key.pub -o StrictModes=no"""


def mpi(folder: Path) -> Iterator[Figure]:
    """Either side is timed in full from this machine, so ssh's includes the exec that leads to the first pod."""
    output_of(RIVALS / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    keys = [str(folder / "key"), str(folder / "key.pub")]
    file = session_file(
        folder, 4, "sh", "-c", SSHD, files=keys, ports={"ssh": 22}, ready={"log": "listening"}, env=AS_ROOT
    )
    lines: list[str] = []
    with (
        namespace() as place,
        muster.up(json.loads(file.read_text()), "-n", place, on_line=lambda _, line: lines.append(line)) as session,
    ):
        hosts = ",".join(member["host"] for member in session.status()["members"])

        def as_a_task() -> float:
            def launch() -> None:
                session.add_task("ranks", mpi="w", command=["echo", "rank"])
                session.wait_for("ranks")

            seconds = timed(launch)
            session.remove_task("ranks")
            return 1000 * seconds

        def over_ssh() -> None:
            ssh = ("--mca", "plm_rsh_agent", f"{RIVALS}/ssh -i /muster/key -o StrictHostKeyChecking=no")
            said = output_of(
                "kubectl", "-n", place, "exec", "bench-w-0", "--", "mpirun", *ssh, "-H", hosts, "echo", "rank"
            )
            check(said == "rank\n" * 4, said)

        ours, theirs = in_turns(11, as_a_task, lambda: 1000 * timed(over_ssh))
    check(lines.count("rank") == 4 * len(ours), "ranks are missing")
    yield Figure("An MPI program on 4 pods that run, until its exit", "ms", ours, "`mpirun` over ssh", theirs)


def ray(folder: Path) -> Iterator[Figure]:
    """Ray runs the script once, on its head, where muster runs it on four workers."""
    project = new_project(folder, "small")
    head = (
        RAY,
        "start",
        "--head",
        "--block",
        "--dashboard-host=0.0.0.0",
        "--disable-usage-stats",
        "--object-store-memory=100000000",
    )
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)}
    file = session_file(folder, 1, *head, env=token, ports={"jobs": 8265}, ready={"log": "Ray runtime started"})
    with warm(project) as place, Running(MUSTER, "up", file, "-n", place) as session:
        session.sees(READY)
        host = output_of("kubectl", "-n", place, "get", "pod/bench-w-0", "-o=jsonpath={.status.podIP}")

        def submit() -> float:
            line = edit(project)
            words = (
                "job",
                "submit",
                f"--address=http://{host}:8265",
                f"--working-dir={project}",
                "--",
                PYTHON,
                "main.py",
            )
            return 1000 * timed(
                lambda: check(
                    line in output_of("env", *map("=".join, token.items()), RAY, *words), "the script has not run"
                )
            )

        sides = partial(rerun_in, project, place), partial(submit)
        ours, theirs = in_turns(7, *(partial(after_a_pause, side) for side in sides))
    yield Figure("An edited script on 4 warm workers, until its exit", "ms", ours, "`ray job submit`", theirs)
