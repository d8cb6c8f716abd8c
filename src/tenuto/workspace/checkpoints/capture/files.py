"""Reading single files, ignored or not. No process is started, so a step of file tools stays cheap."""

import ctypes
import os
import stat
import struct
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from tenuto.util.text import MB
from tenuto.workspace.checkpoints.git import Git
from tenuto.workspace.checkpoints.records import LARGE, LINK, SPECIAL, Version, git_object, write_object

NAMED_FILE_BYTES = 256 * MB
_HASHED_BYTES = 64 * 1024
_THREADS_FROM = 20
"""With this many files, several are synced to disk at once."""
_statx = getattr(ctypes.CDLL(None), "statx", None)


def read_files(git: Git, paths: Collection[str], *, store: bool) -> dict[str, Version | None]:
    """A folder counts as no file, and so does a file that is reached through a link."""
    read = partial(_read_file, git, store)
    if len(paths) < _THREADS_FROM or not store:
        return {path: read(path) for path in paths}
    with ThreadPoolExecutor(8) as pool:
        return dict(zip(paths, pool.map(read, paths), strict=True))


def _read_file(git: Git, store: bool, path: str) -> Version | None:
    place = git.workspace / path
    try:
        info = place.lstat()
        if stat.S_ISDIR(info.st_mode) or not is_folder(git.workspace, path.rpartition("/")[0]):
            return None
        if stat.S_ISLNK(info.st_mode):
            kind, data = LINK, os.fsencode(os.readlink(place))
        elif not stat.S_ISREG(info.st_mode):
            return Version(SPECIAL, "")
        elif info.st_size > NAMED_FILE_BYTES:
            return Version(LARGE, size_and_time(info))
        else:
            kind, data = "100755" if info.st_mode & stat.S_IXUSR else "100644", place.read_bytes()
    except PermissionError:
        return Version(SPECIAL, "")
    except OSError:
        return None
    return Version(kind, write_object(git, b"blob", data) if store else _blob_id(data), permissions(info))


def _blob_id(data: bytes) -> str:
    return git_object(b"blob", data)[1]


def permissions(info: os.stat_result) -> int:
    return 0 if stat.S_ISLNK(info.st_mode) else stat.S_IMODE(info.st_mode)


def size_and_time(info: os.stat_result) -> str:
    return f"{info.st_size}-{info.st_mtime_ns}"


def is_folder(workspace: Path, path: str) -> bool:
    """A real one, reached through no link."""
    full = f"{workspace}/{path}"
    return os.path.isdir(full) and os.path.realpath(full) == os.path.normpath(full)


def fingerprint(place: str, info: os.stat_result) -> str:
    """Enough of an ignored file or folder to see that it changed, or that another path is a copy of it."""
    with suppress(OSError):
        if stat.S_ISDIR(info.st_mode):
            names = sorted(os.listdir(place))
            return f"folder {_blob_id(os.fsencode('/'.join(names)))}" if names else "folder"
        if stat.S_ISREG(info.st_mode) and info.st_size <= _HASHED_BYTES:
            with open(place, "rb") as file:
                return f"file {_blob_id(file.read())}" if info.st_size else "file"
    return f"file {info.st_size} {info.st_mtime_ns}"


def birth_time(place: Path) -> float:
    """When the file was made. A move keeps this, and a copy doesn't. Python has no call for it on Linux."""
    here, no_follow, want_birth = -100, 0x100, 0x800
    answer = ctypes.create_string_buffer(256)
    if _statx and _statx(here, os.fsencode(place), no_follow, want_birth, answer) == 0:
        (known,), (seconds, nanoseconds) = (
            struct.unpack_from("I", answer),
            struct.unpack_from("qI", answer, 80),
        )
        if known & want_birth:
            return float(seconds + nanoseconds / 1e9)
    info = place.lstat()
    return getattr(info, "st_birthtime", info.st_mtime)
