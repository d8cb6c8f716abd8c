"""Opening and replacing the user's files safely."""

import hashlib
import os
import stat
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from tenuto.util.text import MB

EDITABLE_BYTES = 32 * MB


def open_regular(path: Path | str) -> BinaryIO:
    """Opening a FIFO or a device can block or act, so look first, and don't block if it is swapped."""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        raise OSError(0, "it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def fingerprint(path: Path) -> str:
    """Changes when the file does. A small file goes by its content, so saving it unchanged doesn't count."""
    with open_regular(path) as file:
        status = os.fstat(file.fileno())
        return (
            digest(file.read())
            if status.st_size <= EDITABLE_BYTES
            else f"{status.st_size}@{status.st_mtime_ns}"
        )


def write_files(contents: Mapping[Path, bytes | None], moved_from: Mapping[Path, Path]) -> None:
    """Write each file, or delete it for `None`. Each keeps its mode and owner, also when it was moved.

    All the new content is on disk before any file is replaced, so a full disk or a read-only file changes
    nothing. A reader, or a crash, finds each file whole.
    """
    with ExitStack() as cleanup:
        drafts = {
            path: _write_draft(path, data, moved_from.get(path, path), cleanup)
            for path, data in contents.items()
            if data is not None
        }
        for path in contents:
            if path.is_dir():
                raise OSError(0, "it is a folder", str(path))
            if path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
                raise OSError(0, "it is read-only", str(path))
        for path, draft in drafts.items():
            os.replace(draft, path)
        for path in contents.keys() - drafts.keys():
            path.unlink(missing_ok=True)


def _write_draft(path: Path, data: bytes, like: Path, cleanup: ExitStack) -> Path:
    for folder in reversed([folder for folder in path.parents if not folder.exists()]):
        folder.mkdir(exist_ok=True)
        cleanup.callback(_remove_if_empty, folder)
    before = like.stat() if like.exists() else None
    draft = path.with_name(f".tenuto-{os.urandom(6).hex()}.tmp")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if before else 0o666), "wb") as file:
        cleanup.callback(draft.unlink, missing_ok=True)
        file.write(data)
        file.flush()
        if before:
            with suppress(OSError):
                os.fchown(file.fileno(), before.st_uid, before.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
        os.fsync(file.fileno())
    return draft


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
