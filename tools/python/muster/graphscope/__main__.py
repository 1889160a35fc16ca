import os
import sys

from muster.session import find_binary

if "MUSTER_PLACE" not in os.environ:
    # muster starts the engines, and then runs this module again as one of its tasks.
    os.execvp(find_binary(), [find_binary(), "graphscope", sys.executable, "-m", "gscoordinator", *sys.argv[1:]])

from muster.graphscope.adapter import run_coordinator

run_coordinator()
