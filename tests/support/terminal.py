"""A program in a real terminal, whose screen is kept by an emulator."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pyte

from support.muster import BINARY, PATIENCE

ROWS, COLUMNS = 200, 160


class Terminal:
    def __init__(self, muster, command, **options):
        self._keys, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._emulator = pyte.ByteStream(self._screen)
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], **{"cwd": muster.folder, "env": muster.env, **streams, **options}
        )
        os.close(theirs)

    @classmethod
    def of_muster(cls, muster, command, *arguments, **options):
        return cls(muster, [BINARY, command, *muster.place, *arguments], **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._keys)

    @property
    def text(self):
        return "\n".join(row.rstrip() for row in self._screen.display).rstrip()

    def _read(self):
        """Returns False once every program has closed the terminal."""
        assert select.select([self._keys], [], [], PATIENCE)[0], self.text
        try:
            self._emulator.feed(os.read(self._keys, 1 << 16))
        except OSError:
            return False
        return True

    def shows(self, pattern):
        while not (found := re.search(pattern, self.text, re.M)):
            assert self._read(), f"no {pattern!r} in\n{self.text}"
        return found

    def prompts(self):
        """Waits until the last row is a debugger's unanswered prompt, and returns whose."""
        return self.shows(r"^\[([^]\n]*)\] \(Pdb\)\Z")[1]

    def type(self, keys):
        """Returns once a line has been echoed."""
        before = self.text
        os.write(self._keys, keys.encode())
        while keys.endswith("\n") and self.text.count(keys.strip()) <= before.count(keys.strip()):
            assert self._read(), self.text

    def exits(self, status):
        while self._read():
            pass
        assert self.process.wait(PATIENCE) == status and "Sanitizer" not in self.text, self.text
        return self
