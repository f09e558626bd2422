"""Runs a command with its output on a pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time


class Terminal:
    def __init__(self, command, columns=80, term="xterm"):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

        def take_terminal():
            fcntl.ioctl(2, termios.TIOCSCTTY, 0)
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=slave,
            stderr=slave,
            env={**os.environ, "TERM": term},
            start_new_session=True,
            preexec_fn=take_terminal,
        )
        os.close(slave)
        self.written = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        os.close(self._master)

    def tell(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def press_ctrl_c(self):
        os.write(self._master, b"\x03")

    def read(self, seconds):
        """False once the terminal has been closed."""
        try:
            if select.select([self._master], [], [], seconds)[0]:
                self.written += os.read(self._master, 1 << 16)
        except OSError:
            return False
        return True

    def wait_for(self, pattern):
        deadline = time.monotonic() + 60
        while not re.fullmatch(pattern, self.screen()):
            assert self.read(0.1) and time.monotonic() < deadline, self.written

    def finish(self):
        self.process.stdin.close()
        self.process.stdin = None
        deadline = time.monotonic() + 120
        while self.read(0.1):
            assert time.monotonic() < deadline
        return self.process.wait()

    def screen(self):
        """What a user sees, after carriage returns and erasures."""
        lines = []
        for written in self.written.decode(errors="replace").split("\n"):
            line, column = "", 0
            for piece in re.split("(\r|\x1b\\[K)", written):
                if piece == "\r":
                    column = 0
                elif piece == "\x1b[K":
                    line = line[:column]
                else:
                    line = line[:column] + piece + line[column + len(piece) :]
                    column += len(piece)
            lines.append(line)
        return "\n".join(lines)
