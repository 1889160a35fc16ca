"""A kernel in which each cell is one job."""

from __future__ import annotations

from typing import Any

from ipykernel.kernelbase import Kernel

from muster.jupyter.cell import run_cell
from muster.jupyter.ciao import LIMITS, MAGICS, load_config, read_cell


class MusterKernel(Kernel):  # type: ignore[misc]
    implementation = "muster"
    implementation_version = "1"
    banner = "Each cell is one job. Begin it with %framework=pytorch and %worker=2."
    language_info = {"name": "python", "mimetype": "text/x-python", "file_extension": ".py"}

    def _write(self, stream: str, text: str) -> None:
        self.send_response(self.iopub_socket, "stream", {"name": stream, "text": text})

    def _run(self, code: str) -> None:
        job = read_cell(code, load_config())
        for notice in job.notices:
            self._write("stderr", f"muster: {notice}\n")
        run_cell(job.code, job.flags, self._write, job.images)

    async def do_execute(self, code: str, silent: bool, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            if code.strip():
                self._run(code)
        # Whatever got past this would leave the cell running for ever.
        except (Exception, KeyboardInterrupt) as error:
            text = str(error) or "interrupted; the job is gone"
            failure = {"ename": type(error).__name__, "evalue": text, "traceback": text.splitlines()}
            self.send_response(self.iopub_socket, "error", failure)
            return {"status": "error", "execution_count": self.execution_count, **failure}
        return {"status": "ok", "execution_count": self.execution_count, "payload": [], "user_expressions": {}}

    async def do_complete(self, code: str, cursor_pos: int) -> dict[str, Any]:
        line = code[:cursor_pos].rpartition("\n")[2]
        typed = line.rpartition(";")[2]
        words = [f"%{name}=" for name in (LIMITS if ";" in line else MAGICS)]
        words += ["%framework=pytorch", "%framework=tensorflow"] if typed.startswith("%framework=") else []
        matches = [word for word in words if line.startswith("%") and word.startswith(typed) and word != typed]
        span = {"cursor_start": cursor_pos - len(typed), "cursor_end": cursor_pos}
        return {"status": "ok", "matches": matches, "metadata": {}, **span}
