"""Telling one run's changes from another's, when both work in one folder at once.

A command's checkpoint sees every change, whoever made it. So each run says how sure it is of each file.
"""

import fcntl
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import IO

from tenuto.workspace.checkpoints.git import CheckpointError, Git
from tenuto.workspace.checkpoints.records import Step, load_checkpoint, pin_file, pinned_checkpoints

NAMED = 1
"""One of the step's calls names the file."""
WRITTEN = 2
"""A file tool wrote it."""
OTHER_RUN = "another run wrote it"
UNCERTAIN = "another run was changing this folder at the same time, and may have written it"


def claim(step: Step, written: Collection[str], words: Collection[str]) -> None:
    """`words` are those in the arguments of the step's calls."""
    for path in step.files:
        if path in written:
            step.claims[path] = WRITTEN
        elif path in words or path.rpartition("/")[2] in words:
            step.claims[path] = NAMED


def mark_other_runs(git: Git, conversation: str, steps: Sequence[Step]) -> None:
    """Mark each change that a step of another conversation, at the same time, has as good a claim to."""
    unsure = [step for step in steps if any(step.claims.get(path) != WRITTEN for path in step.files)]
    for other in _steps_since(git, conversation, min(step.began for step in unsure)) if unsure else ():
        for step in unsure:
            if other.began >= step.ended or other.ended <= step.began:
                continue
            for path in step.files.keys() & other.files.keys():
                ours, theirs = step.claims.get(path, 0), other.claims.get(path, 0)
                if ours <= theirs and ours != WRITTEN and step.files[path].keep != OTHER_RUN:
                    step.files[path] = step.files[path]._replace(
                        keep=OTHER_RUN if ours < theirs else UNCERTAIN
                    )


def _steps_since(git: Git, conversation: str, since: float) -> list[Step]:
    own, steps = pin_file(git.store, conversation), []
    for pins in own.parent.iterdir():
        # File times lag the clock a little.
        if pins.suffix or pins == own or pins.stat().st_mtime < since - 2:
            continue
        for name, _ in reversed(pinned_checkpoints(pins)):
            with suppress(CheckpointError):
                checkpoint = load_checkpoint(git, name)
                if checkpoint.time < since - 60:
                    break
                steps += [checkpoint.step] if checkpoint.step else []
    return steps


def join(git: Git) -> tuple[IO[bytes], bool]:
    """A file to hold open while the run changes this folder, and whether another run holds it too."""
    presence = open(git.store.with_suffix(".runs"), "ab")  # noqa: SIM115
    try:
        fcntl.flock(presence, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shared = False
    except BlockingIOError:
        shared = True
    fcntl.flock(presence, fcntl.LOCK_SH)
    return presence, shared
