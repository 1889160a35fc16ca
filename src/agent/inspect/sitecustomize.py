"""muster puts this file on PYTHONPATH, so that `muster stacks` can ask each Python process where it is.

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


HERE = os.path.dirname(__file__)
FILES = []  # type: list[tuple[int, os.stat_result]]
answer_to_sigurg()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=answer_to_sigurg)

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
