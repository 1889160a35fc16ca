"""muster puts this file on PYTHONPATH, so that `muster stacks` can ask each Python process where it is, and so
that `breakpoint()` reaches the user's terminal.

It must be silent and harmless in any Python, however old.
"""

import os
import sys


def answer_to_sigurg():  # type: () -> None
    """The agent finds the file among the process's descriptors, by its name."""
    try:
        import faulthandler

        if hasattr(os, "memfd_create"):
            file = os.memfd_create("muster-stacks")
        else:
            path = os.path.join(HERE, "muster-stacks-" + str(os.getpid()))
            file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.unlink(path)
        # This is SIGURG, which does nothing to a process that does not handle it. Importing `signal` takes too long.
        faulthandler.register(23, file, all_threads=True)
        inherited, FILES[:] = FILES[:], [(file, os.fstat(file))]
        # A child that was forked must not keep its parent's file. The program may have reused that number, though.
        for number, status in inherited:
            if os.path.samestat(os.fstat(number), status):
                os.close(number)
    except (ImportError, OSError, RuntimeError):
        pass


def break_in_terminal(*_, **__):  # type: (object, object) -> None
    """Each stop is one connection, so that a rank has the terminal only while it stands still.

    It begins with a line that has the rank's name, after a plus sign if the stop follows a step. A zero byte asks for
    a line that the user types.
    """
    import pdb
    import socket

    env = os.environ
    name = "{}-{}".format(env["MUSTER_ROLE"], env["MUSTER_INDEX"]) if "MUSTER_INDEX" in env else "task"
    rank = env.get("RANK") or env.get("OMPI_COMM_WORLD_RANK") or env.get("PMI_RANK")
    name += " rank " + rank if rank else ""

    class Debugger(pdb.Pdb):
        is_stepping = False

        def readline(self):  # type: () -> str
            self.stdout.write("\0")
            self.stdout.flush()
            typed = self.lines.readline()
            return "" if typed == "\4\n" else typed

        def do_interact(self, arg):  # type: (str) -> None
            usual = sys.stdin, sys.stdout, sys.stderr
            sys.stdin, sys.stdout, sys.stderr = self, self.stdout, self.stdout
            try:
                pdb.Pdb.do_interact(self, arg)
            finally:
                sys.stdin, sys.stdout, sys.stderr = usual

        def interaction(self, *arguments):  # type: ignore[no-untyped-def]
            # The whole path may be too long for a socket's address.
            folder = os.open(os.path.dirname(HERE), os.O_RDONLY)
            with socket.socket(socket.AF_UNIX) as line:
                line.connect("/proc/self/fd/" + str(folder) + "/debug.sock")
                os.close(folder)
                self.lines = line.makefile("r", encoding="utf-8", errors="replace")
                self.stdout = line.makefile("w", buffering=1, encoding="utf-8", errors="replace")
                with self.lines, self.stdout:
                    self.stdout.write("+" * self.is_stepping + name + "\n")
                    self.is_stepping = True
                    pdb.Pdb.interaction(self, *arguments)

    debugger = Debugger(stdout=sys.stdout, nosigint=True)
    debugger.stdin = debugger  # type: ignore[assignment]
    debugger.prompt = "[" + name + "] (Pdb) "
    debugger.set_trace(sys._getframe(1))


HERE = os.path.dirname(__file__)
FILES = []  # type: list[tuple[int, os.stat_result]]
answer_to_sigurg()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=answer_to_sigurg)
if "PYTHONBREAKPOINT" not in os.environ and os.path.exists(os.path.dirname(HERE) + "/debug.sock"):
    sys.breakpointhook = break_in_terminal

# The image's own module of this name is loaded in this one's place, as if this one had never been there.
sys.path[:] = [folder for folder in sys.path if folder != HERE]
this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", this_module)
