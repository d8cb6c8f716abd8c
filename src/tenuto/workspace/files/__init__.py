"""Opening and replacing the user's files safely."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def open_regular(path: Path | str) -> BinaryIO:
    """Opening a FIFO or a device can block or act, so look first, and don't block if it is swapped."""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        raise OSError(0, "it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")


def write_atomically(path: Path, data: bytes) -> None:
    """A reader, or a crash, finds the old file or the new one. The mode and the owner stay."""
    try:
        before = path.stat()
    except FileNotFoundError:
        before = None
        path.parent.mkdir(parents=True, exist_ok=True)
    if before and not os.access(path, os.W_OK):
        raise OSError(0, "it is read-only")
    draft = path.with_name(f".tenuto-{os.urandom(6).hex()}.tmp")
    try:
        with open(
            os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if before else 0o666), "wb"
        ) as f:
            f.write(data)
            f.flush()
            if before:
                with suppress(OSError):
                    os.fchown(f.fileno(), before.st_uid, before.st_gid)
                os.fchmod(f.fileno(), stat.S_IMODE(before.st_mode))
            os.fsync(f.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
