"""Runs a Mars supervisor or worker, and adds what its command line lacks. muster passes this to `python -c`.

Arguments: the package, the role, the idle timeout in seconds, a preStop command as JSON, and then Mars's own.
"""

import asyncio
import contextlib
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
import urllib.request
from typing import Any

PACKAGE, ROLE, IDLE_TIMEOUT, PRE_STOP, *ARGUMENTS = sys.argv[1:]
# A folder in place of shared memory, which has no size and so never spills.
STORE = os.environ.get("MUSTER_MARS_STORE")


def part(name: str) -> Any:
    return importlib.import_module(f"{PACKAGE}.{name}")


def end_when_idle(port: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(route: str) -> bytes:
        with direct.open(f"http://127.0.0.1:{port}/api/session{route}", timeout=30) as reply:
            return bytes(reply.read())

    seen, since = b"", time.monotonic()
    while time.monotonic() - since < float(IDLE_TIMEOUT):
        time.sleep(min(10, float(IDLE_TIMEOUT) / 5))
        try:
            # Mars gives the time at which its last task ended, and nothing while one runs or if none ever has.
            idle_since = ask("/?action=get_last_idle_time")
            busy = idle_since != seen or bool(not idle_since and json.loads(ask(""))["sessions"])
            seen = idle_since
        except (OSError, ValueError):
            busy = True
        if busy:
            since = time.monotonic()
    print(f"idle for {IDLE_TIMEOUT} s, so the cluster ends", flush=True)
    os.kill(os.getpid(), signal.SIGTERM)


async def sign_off(runner: Any) -> None:
    """Otherwise the supervisors would count this worker, and send it work, for two more minutes."""
    cluster = part("services.cluster")
    api = await cluster.ClusterAPI.create(runner.args.supervisors.split(",")[0])
    await api.set_node_status(runner.pool.external_address, cluster.NodeRole.WORKER, cluster.core.NodeStatus.STOPPED)


def await_names(addresses: str) -> None:
    for address in addresses.split(","):
        while True:
            with contextlib.suppress(OSError):
                socket.gethostbyname(address.rpartition(":")[0])
                break
            time.sleep(0.2)


async def leave(runner: Any) -> None:
    """Mars's own way out, by KeyboardInterrupt, is lost whenever that lands in a finalizer."""
    # Mars would replace the subprocesses that the signal has ended, and an exit amid that leaves a semaphore behind.
    runner.pool._auto_recover = False
    if json.loads(PRE_STOP):
        with contextlib.suppress(OSError):
            await asyncio.get_running_loop().run_in_executor(None, subprocess.call, json.loads(PRE_STOP))
    # When the whole cluster ends, the others may be gone already.
    for step in [runner.stop_services, *([lambda: sign_off(runner)] if ROLE == "worker" else [])]:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(step(), 2)
    os.killpg(0, signal.SIGTERM)  # After an idle time, the first one has reached only this process.
    os._exit(0)


def main() -> None:
    runner = part(f"deploy.oscar.{ROLE}").main
    start_services = runner.start_services
    leaving = []

    async def start() -> None:
        await_names(runner.args.supervisors)
        if ROLE == "supervisor" and not runner.args.host.startswith("127."):
            runner.config["web"]["host"] = "0.0.0.0"  # A port-forward arrives on loopback.
        if STORE:
            storage = runner.config["storage"]
            storage["backends"] = [name.replace("shared_memory", "filesystem") for name in storage["backends"]]
            size = os.environ.get("MARS_CACHE_MEM_SIZE", "")
            storage["filesystem"] = {
                "root_dirs": STORE,
                "level": "memory",
                "size": int(size) if size.isdigit() else None,
            }
        await start_services()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, lambda: leaving.append(loop.create_task(leave(runner))))
        print(f"{ROLE} serves at {runner.pool.external_address}", flush=True)
        if float(IDLE_TIMEOUT) > 0:
            threading.Thread(target=end_when_idle, args=(runner.args.web_port,), daemon=True).start()

    runner.start_services = start
    try:
        runner(ARGUMENTS)
    except Exception:  # Python would wait for Mars's subprocesses, which never end by themselves.
        traceback.print_exc()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)
        os._exit(1)


main()
