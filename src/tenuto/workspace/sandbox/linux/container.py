"""One running bubblewrap, from outside. `init.py` is the other end of its socket."""

import asyncio
import marshal
import os
import signal
import socket
import struct
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tenuto.util.tasks import in_thread
from tenuto.util.text import one_line
from tenuto.workspace.environment import child_environment
from tenuto.workspace.process import Child, Streams

# The first line that it sends tells us its pid. Then it waits for ours, as a command outside does.
_GATE = 'echo >&0 && read -r _ || exit 125; exec "$@" <&3 3<&-'
_CREDENTIALS = struct.Struct("3i")


class Container:
    def __init__(self, argv: Sequence[str]) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env=child_environment(),
                start_new_session=True,
            )
        self._ended = in_thread(self._process.communicate)

    @property
    def alive(self) -> bool:
        return not self._ended.done()

    async def spawn(
        self, argv: Sequence[str], cwd: Path | None, env: Mapping[str, str], streams: Streams
    ) -> Child:
        with ExitStack() as stack:
            gate, theirs = map(stack.enter_context, socket.socketpair())
            status, status_writer = map(stack.enter_context, socket.socketpair())
            # The kernel then adds the sender's pid to each message, as it is numbered out here.
            gate.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            stdin = stack.enter_context(open(os.devnull)).fileno() if streams.stdin is None else streams.stdin
            with theirs, status_writer:
                await self._send(
                    b"r", [status_writer.fileno(), theirs.fileno(), streams.stdout, streams.stderr, stdin]
                )
            words = [os.fsencode(word) for word in ("/bin/sh", "-c", _GATE, "sh", *argv)]
            status.setblocking(False)
            with suppress(ConnectionError):
                request = marshal.dumps((words, os.fsencode(cwd or "/"), dict(env)))
                await asyncio.get_running_loop().sock_sendall(status, request)
                status.shutdown(socket.SHUT_WR)
            await _readable(gate)
            line, credentials, _, _ = gate.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
            if not line:
                await _readable(status)
                said = status.recv(1000).decode(errors="replace")
                raise OSError(said) if said else await self._failure()
            pid = _CREDENTIALS.unpack(credentials[0][2])[0]
            return Child(pid, _exit_status(status.detach()), gate.detach())

    async def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """A TCP socket that belongs to the sandbox's network."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                await self._send(b"4" if family == socket.AF_INET else b"6", [theirs.fileno()])
            await _readable(ours)
            if not (fds := socket.recv_fds(ours, 1, 1)[1]):
                raise await self._failure()
        os.set_inheritable(fds[0], False)
        made = socket.socket(fileno=fds[0])
        made.setblocking(False)
        return made

    async def close(self, seconds: float) -> None:
        self._control.close()
        await asyncio.wait([self._ended], timeout=seconds)

    async def _send(self, kind: bytes, fds: list[int]) -> None:
        try:
            socket.send_fds(self._control, [kind], fds)
        except OSError:
            raise await self._failure() from None

    async def _failure(self) -> OSError:
        await asyncio.wait([self._ended], timeout=1)
        said = "" if self.alive else one_line(self._ended.result()[1].decode(errors="replace"), 300)
        return OSError(f"the sandbox failed: {said or 'it gave no reason'}")


async def _readable(channel: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(channel.fileno())


def _exit_status(fd: int) -> asyncio.Future[int]:
    loop = asyncio.get_running_loop()
    exited: asyncio.Future[int] = loop.create_future()

    def read() -> None:
        # With no status, the whole sandbox was killed.
        status = -signal.SIGKILL.value
        with suppress(OSError, ValueError):
            status = int(os.read(fd, 16))
        loop.remove_reader(fd)
        os.close(fd)
        exited.set_result(status)

    loop.add_reader(fd, read)
    return exited
