"""GraphScope's launcher interface, answered by muster's control API."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Mapping
from typing import Any

from graphscope.proto import message_pb2, types_pb2
from gscoordinator.launcher import AbstractLauncher

from muster.control import Control, MusterError


class FinishedScript:
    """What the coordinator expects of giectl's process: an exit status, and endpoints in its output."""

    def __init__(self, endpoints: Mapping[str, str]) -> None:
        self._output = "".join(f"FRONTEND_{key.upper()}_ENDPOINT:{address}\n" for key, address in endpoints.items())

    def communicate(self, timeout: float | None = None) -> tuple[str, None]:
        return self._output, None

    def poll(self) -> int:
        return 0


class MusterLauncher(AbstractLauncher):  # type: ignore[misc]
    def __init__(self, _config: object) -> None:
        super().__init__()
        self._control = Control()
        self._stack: dict[str, Any] = {}
        self._opened: set[str] = set()

    def _ask(self, method: str, route: str = "", **body: Any) -> dict[str, Any]:
        return self._control.request(method, "/v1/graphscope" + route, body or None)

    def _open(self, route: str, **body: Any) -> dict[str, Any]:
        """A second instance for one graph replaces the first, as when a notebook's cell is run again."""
        self._ask("DELETE", route)
        self._opened.add(route)
        return self._ask("PUT", route, **body)

    def close_all_instances(self) -> None:
        while self._opened:
            self._ask("DELETE", self._opened.pop())

    def start(self) -> bool:
        try:
            self._stack = self._ask("GET")
        except (MusterError, ConnectionError) as error:
            logging.getLogger("graphscope").error("%s", error)
            return False
        self._instance_id = self._stack["instance_id"]
        self._num_workers = self._stack["num_workers"]
        self._hosts = self._stack["hosts"]
        self._analytical_engine_endpoint = self._stack["analytical_engine_endpoint"]
        self._vineyard_endpoint = self._stack["vineyard_endpoint"]
        self._vineyard_socket = self._stack["vineyard_socket"]
        return True

    def stop(self, is_dangling: bool = False) -> None:
        with contextlib.suppress(ConnectionError):
            self._ask("POST", "/stop", dangling=is_dangling)

    def type(self) -> int:
        return int(types_pb2.K8S if self.get_namespace() else types_pb2.HOSTS)

    @property
    def hosts_list(self) -> list[str]:
        return list(self._hosts)

    def get_namespace(self) -> str:
        return str(self._stack["namespace"])

    def get_engine_config(self) -> dict[str, Any]:
        return dict(self._stack["engine_config"])

    def get_vineyard_stream_info(self) -> tuple[str, list[str]]:
        info = self._stack["vineyard_stream_info"]
        return info["deployment"], info["hosts"]

    def set_session_workspace(self, session_id: str) -> None:
        self._session_workspace = self._ask("POST", "/workspace", session=session_id)["workspace"]

    def distribute_file(self, path: str) -> None:
        self._ask("POST", "/files", path=path)

    def create_interactive_instance(
        self, object_id: int, schema_path: str, params: Mapping[str, str], with_cypher: bool
    ) -> FinishedScript:
        return FinishedScript(
            self._open(f"/gremlin/{object_id}", schema=schema_path, params=dict(params), cypher=with_cypher)
        )

    def close_interactive_instance(self, object_id: int) -> None:
        self._ask("DELETE", f"/gremlin/{object_id}")

    def create_learning_instance(self, object_id: int, handle: str, config: str, learning_backend: int) -> list[str]:
        if learning_backend != message_pb2.LearningBackend.GRAPHLEARN:
            raise NotImplementedError("muster does not support graphlearn-torch")
        return list(self._open(f"/learning/{object_id}", handle=handle, config=config)["endpoints"])

    def close_learning_instance(self, object_id: int, learning_backend: int = 0) -> None:
        self._ask("DELETE", f"/learning/{object_id}")

    def _left_to_muster(self) -> None:
        """These parts start and end with the session."""

    create_analytical_instance = close_analytical_instance = _left_to_muster
    launch_etcd = close_etcd = configure_etcd_endpoint = launch_vineyard = close_vineyard = _left_to_muster
