"""Runs the real pi in a pseudo-terminal."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import threading
from contextlib import suppress

import psutil

from tests.support.real_pi import PI_BIN
from tests.support.waiting import wait_until

ESCAPE_PATTERN = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|[\]_].*?(\x07|\x1b\\))")


class Terminal:
    def __init__(self, env, cwd):
        self._pty_descriptor, child_descriptor = pty.openpty()
        fcntl.ioctl(child_descriptor, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        self.process = subprocess.Popen(
            [PI_BIN / "pi", "--offline"],
            cwd=cwd,
            env={**env, "TERM": "xterm-256color"},
            stdin=child_descriptor,
            stdout=child_descriptor,
            stderr=child_descriptor,
            start_new_session=True,
        )
        os.close(child_descriptor)
        self._output = bytearray()
        self._search_offset = 0
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    @property
    def text(self):
        """All of pi's output so far, without escape sequences."""
        return ESCAPE_PATTERN.sub("", self._output.decode(errors="replace"))

    def expect(self, expected_text):
        """Wait until `expected_text` appears in the output after the previous match."""
        try:
            wait_until(lambda: expected_text in self.text[self._search_offset :])
        except AssertionError:
            raise AssertionError(f"No {expected_text!r} in: {self.text[-3000:]}") from None
        self._search_offset = self.text.index(expected_text, self._search_offset) + len(expected_text)

    def press(self, keys):
        os.write(self._pty_descriptor, keys.encode())

    def type(self, line, enter="\r"):
        self.press(line)
        self.expect(line)
        self.press(enter)

    def close(self):
        with suppress(psutil.Error):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                child.kill()
        self.process.kill()
        self.process.wait()
        self._reader.join()
        os.close(self._pty_descriptor)

    def _read_output(self):
        with suppress(OSError):
            while data := os.read(self._pty_descriptor, 2**16):
                self._output += data
