"""Stands in for Mars's worker and supervisor: it shows its flags and its config, and listens."""

import signal
import socket
import sys
from pathlib import Path

flags = dict(word.split("=", 1) for word in sys.argv[1:])
print(*sys.argv[1:])
print(Path(flags["--config-file"]).read_text())
host, port = flags["--endpoint"].split(":")
with socket.create_server((host, int(port))):
    signal.pause()
