"""Runs the binary that TREADLE_BINARY names, through pipes or on a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import shutil
import struct
import subprocess
import tempfile
import termios
import time
import unittest
from pathlib import Path

BINARY = os.environ["TREADLE_BINARY"]
FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
CHAT = FIXTURES / "models/chat"
EXPECTED = json.loads((CHAT / "expected.json").read_text())
SMOLLM2 = json.loads((FIXTURES / "cli/smollm2.json").read_text())
GREEDY = ("--temperature", "0")
PATIENCE_S = 60


def command(*arguments):
    return [BINARY, *(part if isinstance(part, bytes) else str(part) for part in arguments)]


class Terminal:
    """A program on a pseudo-terminal of its own, so that a typed Ctrl-C is a signal."""

    def __init__(self, command_line, environment):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 200, 0, 0))
        self.process = subprocess.Popen(
            command_line,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={**environment, "TERM": "xterm"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.unread = b""

    def send(self, text):
        os.write(self.master, text.encode())

    def expect(self, pattern):
        """Reads up to the end of the next match, and returns it. Its `string` holds what came before."""
        deadline = time.monotonic() + PATIENCE_S
        while not (match := re.search(pattern, self.unread)):
            if select.select([self.master], [], [], 0.1)[0]:
                self.unread += os.read(self.master, 65536)
            elif self.process.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(f"{pattern!r} did not come; the terminal shows {self.unread!r}")
        self.unread = self.unread[match.end() :]
        return match

    def echoes(self):
        return bool(termios.tcgetattr(self.slave)[3] & termios.ECHO)

    def type_at_prompt(self, text):
        """Waits until the program has shown a prompt and is asleep, reading."""
        self.expect(rb"(^|\n|\r)[>.] $")
        deadline = time.monotonic() + PATIENCE_S
        status = Path(f"/proc/{self.process.pid}/stat")
        while status.read_text().rpartition(") ")[2][0] != "S" and time.monotonic() < deadline:
            time.sleep(0.002)
        self.send(text)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


class TreadleTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "XDG_STATE_HOME": str(self.folder / "state")}

    def treadle(self, *arguments, stdin=b"", status=0, stdout=subprocess.PIPE, **options):
        result = subprocess.run(
            command(*arguments),
            input=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=self.environment,
            timeout=options.pop("timeout", PATIENCE_S),
            **options,
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def json(self, *arguments, **options):
        return json.loads(self.treadle(*arguments, "--json", **options).stdout)

    def assert_refused(self, arguments, *parts, status=1, **options):
        result = self.treadle(*arguments, status=status, **options)
        self.assertFalse(result.stdout)
        for part in parts:
            self.assertIn(part, result.stderr.decode())

    def start(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.enterContext(subprocess.Popen(command(*arguments), env=self.environment, **pipes))
        self.addCleanup(process.kill)
        return process

    def terminal(self, *arguments):
        terminal = Terminal(command(*arguments), self.environment)
        self.addCleanup(terminal.close)
        return terminal

    def copy_of_chat(self, file="config.json", **edits):
        """The tiny chat model, with members of one JSON file replaced."""
        model = Path(shutil.copytree(CHAT, self.folder / "model"))
        (model / file).write_text(json.dumps({**json.loads((model / file).read_text()), **edits}))
        return model

    def endless_chat(self):
        """A model whose answer takes minutes under --ignore-eos."""
        return self.copy_of_chat(max_position_embeddings=500_000)
