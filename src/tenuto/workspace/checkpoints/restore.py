"""Writing stored files back to the workspace, each atomically, and never through a link."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from tenuto.workspace.checkpoints.capture.files import read_files
from tenuto.workspace.checkpoints.git import Git, file_name
from tenuto.workspace.checkpoints.other_runs import WRITTEN
from tenuto.workspace.checkpoints.plan import CHANGED_SINCE, Plan
from tenuto.workspace.checkpoints.records import LINK, VERSION, Checkpoint, Step, Version, save_checkpoint


def save_replaced(git: Git, conversation: str, plan: Plan) -> str:
    """Save what the plan will remove or overwrite, as a step that can itself be reversed."""
    current = {
        change.old.content: path for path, change in plan.files.items() if change.old and change.old.stored
    }
    found = git("cat-file", "--batch-check", stdin="".join(f"{blob}\n" for blob in current).encode())
    missing = [line.split()[0] for line in found.decode().splitlines() if line.endswith(" missing")]
    read_files(git, [current[blob] for blob in missing], store=True)
    folders = dict.fromkeys(plan.remove_folders, False) | dict.fromkeys(plan.make_folders, True)
    now = time.time()
    step = Step(now, now, plan.files, folders, claims=dict.fromkeys(plan.files, WRITTEN))
    return save_checkpoint(git, conversation, Checkpoint(VERSION, now, step=step))


def restore(git: Git, plan: Plan) -> dict[str, str]:
    """Call `save_replaced` first. Returns the files that it left alone after all, each with the reason."""
    present = read_files(git, plan.files, store=False)
    left = {path: CHANGED_SINCE for path, change in plan.files.items() if present[path] != change.old}
    wanted = {path: change.new for path, change in plan.files.items() if path not in left}
    for path in [path for path, version in wanted.items() if version is None]:
        try:
            _place(git, path).unlink()
        except OSError as error:
            left[path] = _reason(error)
    for folder in plan.remove_folders:
        with suppress(OSError):
            _place(git, folder).rmdir()
    for folder in plan.make_folders:
        with suppress(OSError):
            _place(git, folder).mkdir()
    with git.start("cat-file", "--batch") as blobs:
        assert blobs.stdin and blobs.stdout
        for path, version in wanted.items():
            try:
                if version:
                    _write(_place(git, path), version, _read(blobs.stdin, blobs.stdout, version.content))
            except OSError as error:
                left[path] = _reason(error)
    return left


def _place(git: Git, path: str) -> Path:
    place = git.workspace / path
    if Path(os.path.realpath(place.parent)) != place.parent:
        raise OSError("its folder is now a link")
    return place


def _read(requests: IO[bytes], replies: IO[bytes], blob: str) -> bytes:
    os.write(requests.fileno(), f"{blob}\n".encode())
    header = replies.readline().split()
    if len(header) != 3 or len(data := replies.read(int(header[2]) + 1)) <= int(header[2]):
        raise OSError("its stored copy is missing or damaged")
    return data[:-1]


def _write(place: Path, version: Version, data: bytes) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    # The name is fixed, so that running a killed undo again clears its draft away.
    draft = place.with_name(f".tenuto-undo-{file_name(place.name)}")
    draft.unlink(missing_ok=True)
    try:
        if version.kind == LINK:
            os.symlink(data, draft)
        else:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(data)
            draft.chmod(version.permissions)
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)


def _reason(error: OSError) -> str:
    in_the_way = isinstance(error, IsADirectoryError | NotADirectoryError | FileExistsError)
    return "something else is in its place" if in_the_way else error.strerror or str(error)
