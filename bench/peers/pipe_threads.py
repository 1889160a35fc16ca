"""Runs COUNT copies of a command, with a thread on each pipe that puts a name before each line."""

import subprocess
import sys
import threading


def pass_on(name: bytes) -> None:
    with subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE) as child:
        for line in child.stdout or ():
            sys.stdout.buffer.write(name + line)


for index in range(int(sys.argv[1])):
    threading.Thread(target=pass_on, args=(b"[w-%d] " % index,)).start()
