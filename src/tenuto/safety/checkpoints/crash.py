"""Telling a crashed step's changes from those that came later.

A crash leaves no closing checkpoint. So a step with effects keeps touching a file, whose time then says
when the run died.
"""

import os
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tenuto.safety.checkpoints.changes import changes
from tenuto.safety.checkpoints.git import Git, file_name
from tenuto.safety.checkpoints.snapshot import snapshot, with_late_files

BEAT_SECONDS = 0.05
_MARGIN = 3 * BEAT_SECONDS


class Pulse:
    def __init__(self, store: Path, conversation: str, run_id: str) -> None:
        self._path = _pulse_file(store, conversation, run_id)
        self._stopped = threading.Event()
        self._beat()
        threading.Thread(target=self._keep_beating, name="tenuto-pulse", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _keep_beating(self) -> None:
        while not self._stopped.wait(BEAT_SECONDS):
            self._beat()

    def _beat(self) -> None:
        with suppress(OSError):
            self._path.touch()


def snapshot_after_crash(
    git: Git, conversation: str, run_id: str, before: str, private: Collection[Path] = ()
) -> str:
    """Deletions have no time, and count as the run's, since putting a file back loses nothing."""
    now = snapshot(git, conversation, private)
    pulse = _pulse_file(git.store, conversation, run_id)
    died = pulse.stat().st_mtime + _MARGIN if pulse.exists() else 0.0
    late = []
    for path, change in changes(git, before, now).items():
        with suppress(OSError):
            if change.new and os.lstat(git.workspace / path).st_ctime > died:
                late.append(path)
    return with_late_files(git, conversation, now, late) if late else now


def _pulse_file(store: Path, conversation: str, run_id: str) -> Path:
    return store / "kept" / f"{file_name(conversation)}.{file_name(run_id)}"
