"""`--detach`: the run goes on in a child process, and the command returns once the run is under way.

Until then the child shares the command's streams, so a wrong setting is reported as it is without the flag.
"""

import os
import signal
from contextlib import suppress


class Detached:
    """Made in the child. The parent never returns from the constructor."""

    def __init__(self) -> None:
        listening, self._tell_parent = os.pipe()
        if child := os.fork():
            os.close(self._tell_parent)
            os._exit(_wait_for(child, listening))
        os.close(listening)
        os.setsid()

    def leave_terminal(self, announcement: str) -> None:
        """Print the announcement, let go of the command's streams, and let the command exit."""
        with suppress(OSError):  # The run goes on whether or not anyone reads its id.
            os.write(1, announcement.encode(errors="replace"))
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        os.close(nowhere)
        with suppress(BrokenPipeError):
            os.write(self._tell_parent, b".")


def _wait_for(child: int, listening: int) -> int:
    """0 once the child has detached. If it ends first, its status. Until then, a signal stops it too."""
    signals = (signal.SIGINT, signal.SIGTERM)
    for number in signals:
        signal.signal(number, lambda got, _: os.kill(child, got))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)
    if os.read(listening, 1):
        return 0
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status
