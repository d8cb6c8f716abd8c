"""Telling a crashed step's changes from those that came later.

A crash leaves no closing checkpoint. So a step with effects has a watcher, an idle process that makes a file
the moment the run dies. A power cut takes the watcher too, so the step also keeps touching a second file,
whose time gives that moment roughly.
"""

import math
import os
import subprocess
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tenuto.workspace.checkpoints.changes import changes
from tenuto.workspace.checkpoints.git import Git, file_name
from tenuto.workspace.checkpoints.snapshot import snapshot, with_after_crash

BEAT_SECONDS = 0.05
_MARGIN = 3 * BEAT_SECONDS


class Heartbeat:
    def __init__(self, store: Path, conversation: str, run_id: str) -> None:
        self._path = _heartbeat_file(store, conversation, run_id)
        self._watcher = _start_watcher(Path(f"{self._path}.died"))
        self._stopped = threading.Event()
        self._beat()
        threading.Thread(target=self._keep_beating, name="tenuto-heartbeat", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if self._watcher:
            with self._watcher:
                self._watcher.kill()
                self._watcher.wait()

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
    heartbeat = _heartbeat_file(git.store, conversation, run_id)
    died = min(_time_of(heartbeat, 0.0) + _MARGIN, _time_of(Path(f"{heartbeat}.died"), math.inf))
    newer = []
    for path, change in changes(git, before, now).items():
        with suppress(OSError):
            # File times are coarse. In a tie the file is left alone, which loses nothing.
            if change.new and os.lstat(git.workspace / path).st_ctime >= died:
                newer.append(path)
    return with_after_crash(git, conversation, now, newer) if newer else now


def _start_watcher(death: Path) -> subprocess.Popen[bytes] | None:
    """It reads a pipe from us, which closes when this process dies."""
    try:
        death.unlink(missing_ok=True)
        return subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; : > "$0"', death.absolute()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )
    except OSError:
        return None


def _time_of(path: Path, missing: float) -> float:
    return path.stat().st_mtime if path.exists() else missing


def _heartbeat_file(store: Path, conversation: str, run_id: str) -> Path:
    return store / "kept" / f"{file_name(conversation)}.{file_name(run_id)}"
