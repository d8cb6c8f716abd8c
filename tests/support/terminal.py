"""The real terminal app in a pseudo-terminal, and a server whose replies stream and can be held up."""

import json
import os
import re
import termios
import threading
import time
import warnings
from contextlib import suppress

import pexpect
import pyte

from tests.support import chat_server
from tests.support.cli import COMMAND

ENTER, ESC, UP, DOWN, TAB, SHIFT_TAB = "\r", "\x1b", "\x1b[A", "\x1b[B", "\t", "\x1b[Z"
CTRL_C, CTRL_D, CTRL_J, CTRL_O, CTRL_R = "\x03", "\x04", "\n", "\x0f", "\x12"
IDLE, ARMED = "Ask anything", "Enter picks"
PATIENCE = 60


class Screen(pyte.Screen):
    """Keeps what scrolls off its top."""

    def __init__(self, columns, rows):
        self.scrollback = []
        super().__init__(columns, rows)

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()


class Terminal:
    def __init__(self, *arguments, cwd, size=(100, 40), env=None, command=COMMAND):
        self.screen, self.raw = Screen(*size), b""
        self._stream = pyte.ByteStream(self.screen)
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        environment |= {"TERM": "xterm-256color", "TERM_PROGRAM": "", **(env or {})}
        argv = [*command[1:], *map(str, arguments)]
        with warnings.catch_warnings():
            # Python warns of any fork beside a thread, such as our server's. This child only calls exec.
            warnings.filterwarnings("ignore", ".*use of forkpty", DeprecationWarning)
            self.process = pexpect.spawn(command[0], argv, cwd=cwd, env=environment, dimensions=size[::-1])
        self.process.delaybeforesend = None

    @property
    def rows(self):
        return [self.screen.row(y) for y in range(self.screen.lines)]

    @property
    def text(self):
        """The scrollback and the screen."""
        return "\n".join([*self.screen.scrollback, *self.rows]).rstrip()

    @property
    def prompt(self):
        """The last row of the prompt, which the rule follows."""
        rows = self.rows
        rules = [y for y, row in enumerate(rows) if row.startswith("───")]
        return rows[rules[-1] - 1] if rules else ""

    def press(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.process.child_fd, data[:1024]) :]

    def type(self, text):
        self.press(text)
        self.wait(lambda: self.prompt.endswith(text.strip()[-6:]))

    def say(self, text):
        self.type(text)
        self.press(ENTER)
        self.wait(lambda: not self.prompt.endswith(text.strip()[-6:]))

    def paste(self, text):
        self.press(f"\x1b[200~{text}\x1b[201~")

    def choose(self, key):
        self.wait(ARMED)
        self.press(key)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.process.setwinsize(rows, columns)

    def wait(self, *wanted, patience=PATIENCE):
        """Until each text is shown, and each function is true."""
        deadline = time.monotonic() + patience
        while not all(each() if callable(each) else each in self.text for each in wanted):
            assert time.monotonic() < deadline and self._read(), f"never saw {wanted} in:\n{self.text}"

    def wait_for_runs(self, number):
        self.wait(lambda: len(re.findall(r" · \d+ steps? · ", self.text)) >= number, IDLE)

    def ended(self):
        """The exit status, once the terminal is seen to be as the app found it."""
        deadline = time.monotonic() + PATIENCE
        while self._read():
            assert time.monotonic() < deadline, self.text
        modes = termios.tcgetattr(self.process.child_fd)[3]
        assert modes & termios.ECHO and modes & termios.ICANON and modes & termios.ISIG
        assert not self.screen.cursor.hidden
        assert pyte.modes.DECAWM in self.screen.mode
        assert self.raw.rfind(b"\x1b[?2004l") > self.raw.rfind(b"\x1b[?2004h")
        return self.process.wait()

    def close(self):
        with suppress(OSError):
            self.process.close(force=True)

    def _read(self):
        """A frame is written at once, so read on until the app pauses."""
        timeout = 0.05
        while True:
            try:
                data = self.process.read_nonblocking(1 << 16, timeout)
            except pexpect.TIMEOUT:
                return True
            except pexpect.EOF:
                return timeout != 0.05
            self.raw += data
            self._stream.feed(data)
            timeout = 0.005


class StreamingServer(chat_server.ChatServer):
    """A reply may also be a list of pieces: text, `{"reasoning_content": ...}`, or an Event to wait for."""

    def __init__(self, script):
        super().__init__(script)
        self._server.RequestHandlerClass = _Streaming
        self.pieces = threading.local()

    def answer(self, body):
        number, reply = super().answer(body)
        self.pieces.now = reply if isinstance(reply, list) else None
        return number, {"text": ""} if self.pieces.now else reply

    def said(self, role):
        """The messages of this role in the last request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == role]


class _Streaming(chat_server._Handler):
    def _send(self, status, content_type, text, headers=None):
        if self.command != "POST" or not (pieces := self.server.owner.pieces.now):
            return super()._send(status, content_type, text, headers)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        for piece in pieces:
            if isinstance(piece, threading.Event):
                piece.wait(PATIENCE * 2)
                continue
            delta = {"content": piece} if isinstance(piece, str) else piece
            self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n".encode())
        self.wfile.write(text.partition("\n\n")[2].encode())
        return None
