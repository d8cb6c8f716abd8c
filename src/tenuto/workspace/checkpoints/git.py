"""Running git on a checkpoint store, cut off from the user's repository, config, hooks and filters."""

import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tenuto import home
from tenuto.util.errors import TenutoError
from tenuto.util.text import one_line

LOCK_TIMEOUT = 60.0
"""Seconds to wait for a store, whose holder may be suspended."""
_LAYOUT = {
    "config": (
        "[core]\nrepositoryformatversion = 0\nfilemode = true\nprotectNTFS = false\nprotectHFS = false\n"
        "quotePath = false\ncompression = 1\nfsync = objects,index\nfsyncMethod = batch\n"
        "[index]\nversion = 4\nskipHash = true\n[gc]\nauto = 0\n[repack]\nwriteBitmaps = false\n"
        "updateServerInfo = false\n[splitIndex]\nsharedIndexExpire = now\n"
    ),
    # This outranks every .gitattributes, so files are stored byte for byte.
    "info/attributes": "* -text -eol -filter -ident -working-tree-encoding !diff\n",
    "HEAD": "ref: refs/heads/unused\n",
}
_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_FLUSH": "0",
    "LC_ALL": "C",
    # Or glibc gives zlib's buffers back to the kernel after each file, which slows a first checkpoint.
    "MALLOC_TOP_PAD_": str(4 * 1024 * 1024),
}


class CheckpointError(TenutoError):
    """A checkpoint can't be saved or read."""


class NoCheckpoints(CheckpointError):
    """Trying again in this run can't help."""


def stores() -> Path:
    return home.data_dir() / "checkpoints" / "v1"


def store_of(workspace: Path) -> Path:
    return stores() / file_name(str(workspace))


def file_name(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:24]


class Git(Struct, frozen=True):
    program: str
    store: Path
    workspace: Path
    lock: int
    index: str = "index"

    def __call__(self, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        return finish(self.start(*arguments), stdin, ok)

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        places = {
            "PATH": os.environ.get("PATH", ""),
            "HOME": str(self.store),
            "GIT_DIR": str(self.store),
            "GIT_WORK_TREE": str(self.workspace),
            "GIT_INDEX_FILE": str(self.store / self.index),
        }
        return subprocess.Popen(
            [self.program, *arguments],
            # A diff can be had even when the workspace is gone.
            cwd=self.workspace if self.workspace.is_dir() else self.store,
            env=_ENVIRONMENT | places,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # If we are killed, git keeps the store locked until it has ended too.
            pass_fds=[self.lock],
            # Ctrl-C is for the run, which still needs its last checkpoint.
            start_new_session=True,
        )

    def with_empty_index(self) -> "Git":
        for name in ("scratch", "scratch.lock"):
            (self.store / name).unlink(missing_ok=True)
        return replace(self, index="scratch")


def finish(process: subprocess.Popen[bytes], stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
    output, errors = process.communicate(stdin)
    if process.returncode not in ok:
        detail = one_line(errors.decode(errors="replace")) or f"status {process.returncode}"
        raise CheckpointError(f"git failed: {detail}")
    return output


@contextmanager
def locked(store: Path, workspace: Path) -> Iterator[Git]:
    """Sole use of a store, which is made if need be."""
    program = _program(os.environ.get("PATH"))
    try:
        if not store.exists():
            for folder in reversed(store.parents[:3]):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(f"{store}.lock", "ab", buffering=0) as lock:
            _acquire(lock.fileno())
            try:
                _initialise(store)
                (store / "index.lock").unlink(missing_ok=True)
                yield Git(program, store, workspace, lock.fileno())
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)
    except OSError as error:
        raise CheckpointError(f"{error.strerror}: {error.filename or store}") from error


@cache
def _program(path: str | None) -> str:
    if not (found := shutil.which("git", path=path)):
        raise NoCheckpoints("git is not on PATH. Install git to get checkpoints and undo.")
    return os.path.abspath(found)


def _acquire(lock: int) -> None:
    deadline = time.monotonic() + LOCK_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    raise CheckpointError(
        f"Another process has held this workspace's checkpoints for {LOCK_TIMEOUT:.0f} seconds."
    )


def _initialise(store: Path) -> None:
    head = store / "HEAD"
    if not head.exists() or not head.stat().st_size:
        for name in ("objects", "refs", "info", "kept"):
            (store / name).mkdir(parents=True, exist_ok=True)
        for name, text in _LAYOUT.items():
            (store / name).write_text(text)


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))
