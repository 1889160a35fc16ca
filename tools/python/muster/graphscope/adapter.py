"""Runs the stock coordinator with a few of its names bound to muster's."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import traceback
from typing import Any

from graphscope.proto import message_pb2
from gscoordinator import coordinator, utils
from gscoordinator.servicer.graphscope_one import service

from muster.control import Control
from muster.graphscope.launcher import MusterLauncher
from muster.session import find_binary


def _command(verb: str, *arguments: str) -> list[str]:
    return [find_binary(), verb, *json.loads(os.environ["MUSTER_PLACE"]), *arguments]


def _run(verb: str, *arguments: str) -> str:
    command = _command(verb, "--exec-via=" + os.environ["MUSTER_EXEC_VIA"], *arguments)
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise RuntimeError(f"muster {verb} ended with status {done.returncode}: {done.stderr}")
    return done.stdout


def _replica(pod: str) -> str:
    return f"{os.environ['MUSTER_SESSION']}/engine-{pod.rpartition('-')[2]}"


def _run_in_pod(script: str, pod: str, _container: str) -> str:
    return _run("exec", _replica(pod), "--", "bash", "-c", script)


def _copy(source: str, target: str, pod: str, _container: str | None = None, host_to_pod: bool = True) -> str:
    if host_to_pod:
        return _run("cp", source, f"{_replica(pod)}:{os.path.dirname(target)}/")
    return _run("cp", f"{_replica(pod)}:{source}", target)


class _Servicer(service.GraphScopeOneServiceServicer):  # type: ignore[misc]
    """The stock one keeps a graph's Gremlin and learning instances under one key, and so forgets to close one of them.

    It also reads a field that its request to close a learning instance lacks.
    """

    def cleanup(self, cleanup_instance: bool = True, is_dangling: bool = False) -> None:
        if "outcome" in Control().status():
            self._object_manager.clear()  # The engines are going, so there is nobody to unload graphs from.
        else:
            self._launcher.close_all_instances()
        super().cleanup(cleanup_instance, is_dangling)

    def CloseInteractiveInstance(self, request: Any, _context: Any) -> Any:
        self._launcher.close_interactive_instance(request.object_id)
        return message_pb2.CloseInteractiveInstanceResponse()

    def CloseLearningInstance(self, request: Any, _context: Any) -> Any:
        self._launcher.close_learning_instance(request.object_id)
        return message_pb2.CloseLearningInstanceResponse()


def _relay_engine_lines(stream: Any) -> None:
    """The client fetches what the coordinator has queued. Printing the lines instead would show them twice."""
    command = _command("logs", os.environ["MUSTER_SESSION"], "--follow", "--only=analytical", "--output=json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as logs:
        for event in logs.stdout or ():
            line = stream._filter_progress(json.loads(event)["line"] + "\n")
            if line is not None and not stream._drop:
                stream._lines.put(line)


def run_coordinator() -> None:
    service.LocalLauncher = service.KubernetesClusterLauncher = MusterLauncher
    service.GraphScopeOneServiceServicer = _Servicer
    # Apps are compiled in an engine pod. The stock helpers for that need kubectl, and pass it no namespace.
    utils.delegate_command_to_pod = _run_in_pod
    utils.run_kube_cp_command = _copy
    threading.Thread(target=_relay_engine_lines, args=(sys.stdout,), daemon=True).start()
    try:
        coordinator.launch_graphscope()
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
        # At once: its timer would keep the process alive, and its exit hook would ask for a clean stop.
        os._exit(1)
