"""The first process of a Linux sandbox. It starts each command, and reports its exit status.

It runs as a script inside the sandbox, so it imports nothing of ours. As process 1 it can't be killed from
inside. It exits when its socket closes, which happens when Tenuto dies too, and the kernel then ends every
process in the sandbox.

Each message is one byte, with file descriptors:

- `r` runs a command. They are a socket for the request and its status, then the descriptors 0 to 3.
- `4` and `6` ask for a TCP socket in the sandbox's network. The one descriptor is where to send it.
"""

import ctypes
import marshal
import os
import select
import signal
import socket
from contextlib import suppress

_PR_SET_DUMPABLE = 4


def main() -> None:
    # Otherwise a command could trace this process, and forge the exit status of a check.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    control = socket.socket(fileno=0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status_sockets: dict[int, int] = {}
    while True:
        ready = select.select([0, woken], [], [])[0]
        if woken in ready:
            os.read(woken, 4096)
            reap(status_sockets)
        if 0 in ready:
            kind, fds, _, _ = socket.recv_fds(control, 1, 6)
            if not kind:
                os._exit(0)
            for fd in fds:
                os.set_inheritable(fd, False)
            with suppress(OSError, EOFError, ValueError):
                run(status_sockets, *fds) if kind == b"r" else send_socket(kind, fds[0])
            for fd in fds:
                os.close(fd)


def run(status_sockets: dict[int, int], status: int, *streams: int) -> None:
    with open(status, "rb", closefd=False) as request:
        argv, cwd, env = marshal.loads(request.read())
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        os.chdir(cwd)
        pid = os.posix_spawn(
            argv[0], argv, env, file_actions=actions, setpgroup=0, setsigdef=ignored_by_python
        )
        status_sockets[pid] = os.dup(status)
    except OSError as error:
        os.write(status, str(error).encode(errors="replace"))
    os.chdir("/")


def send_socket(kind: bytes, reply: int) -> None:
    family = socket.AF_INET if kind == b"4" else socket.AF_INET6
    with socket.socket(fileno=os.dup(reply)) as channel, socket.socket(family) as made:
        socket.send_fds(channel, [b"."], [made.fileno()])


def reap(status_sockets: dict[int, int]) -> None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if (channel := status_sockets.pop(ended[0], None)) is not None:
                with suppress(OSError):
                    os.write(channel, b"%d" % os.waitstatus_to_exitcode(ended[1]))
                os.close(channel)


if __name__ == "__main__":
    main()
