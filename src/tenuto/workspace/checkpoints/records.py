"""What a checkpoint holds. Each is a compressed JSON file in the store, named by its hash."""

import json
import os
import zlib
from collections.abc import Collection, Iterable
from hashlib import sha1
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tenuto.workspace.checkpoints.git import CheckpointError, Git, file_name

LINK = "120000"
LARGE = "large"
SPECIAL = "special"


class Version(NamedTuple):
    """One state of a file."""

    kind: str
    """Git's mode. A file that isn't stored is LARGE, or SPECIAL if it can't be read."""
    content: str
    """A blob's id. For a large file, its size and time."""
    permissions: int = 0

    @property
    def stored(self) -> bool:
        return self.kind not in (LARGE, SPECIAL)


class Change(NamedTuple):
    old: Version | None
    new: Version | None
    keep: str = ""
    """Why an undo must leave the file alone, if it must."""


class Step(Struct, omit_defaults=True):
    """What changed between two checkpoints."""

    began: float = 0.0
    ended: float = 0.0
    files: dict[str, Change] = {}
    folders: dict[str, bool] = {}
    """True for a folder that was made, and False for one that was removed."""
    ignored: dict[str, tuple[str | None, str | None]] = {}
    """The listing's entries for ignored paths, before and after."""
    refs: dict[str, tuple[str | None, str | None]] = {}
    """HEAD and the branches of the user's repository, before and after."""
    claims: dict[str, int] = {}
    """How sure it is that this run wrote a file, and not another one. See `other_runs`."""
    outside: list[str] = []
    """Files outside the workspace that a file tool was asked to write."""
    unignored: dict[str, Version] = {}
    """Files that appeared during the run, in an ignored place, and are now no longer ignored."""

    def changes(self) -> dict[str, Change]:
        """For a diff. An undo goes by `files`, since the user may have made a file while it was ignored."""
        return {path: Change(None, version) for path, version in self.unignored.items()} | self.files


class Checkpoint(Struct, omit_defaults=True):
    version: int
    time: float
    tree: str = ""
    """The git tree of the whole workspace. It is empty in a checkpoint of single files."""
    listing: str = ""
    files: dict[str, Version | None] = {}
    """Files that are saved by name, even if they are ignored."""
    missing_folders: list[str] = []
    """Folders above `files` that don't exist."""
    outside: list[str] = []
    patterns: list[str] = []
    """In a checkpoint of protected files, the paths and globs that name them."""
    folders: list[str] = []
    """The protected folders."""
    step: Step | None = None
    """What changed since the checkpoint before, if the run was at work in between."""


VERSION = 2


def save_checkpoint(git: Git, conversation: str, checkpoint: Checkpoint) -> str:
    """Store it, and keep all that it needs until the conversation is pruned."""
    name = write_record(git, msgspec.to_builtins(checkpoint))
    changes = checkpoint.step.changes().values() if checkpoint.step else ()
    versions = [*checkpoint.files.values(), *(version for change in changes for version in change[:2])]
    blobs = {version.content for version in versions if version and version.stored}
    with open(pin_file(git.store, conversation), "ab") as pins:
        pins.write(
            " ".join(["\ncheckpoint", name, checkpoint.listing or "-", checkpoint.tree, *blobs]).encode()
        )
    return name


def load_checkpoint(git: Git, name: str) -> Checkpoint:
    return msgspec.convert(read_record(git, name), Checkpoint)


def pin_file(store: Path, conversation: str) -> Path:
    return store / "kept" / file_name(conversation)


def pinned_checkpoints(pins: Path) -> list[tuple[str, str]]:
    """The name and the listing of each checkpoint that a conversation keeps, oldest first."""
    lines = (line.split() for line in pins.read_text().splitlines())
    return [(words[1], words[2]) for words in lines if len(words) > 2 and words[0] == "checkpoint"]


def record_path(git: Git, name: str) -> str:
    return f"{git.store}/records/{name}"


def to_json(value: object) -> bytes:
    """By the standard encoder, because a file's name need not be valid Unicode."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def write_record(git: Git, value: object) -> str:
    data = to_json(value)
    name = sha1(data, usedforsecurity=False).hexdigest()
    write_once(record_path(git, name), data)
    return name


def read_record(git: Git, name: str) -> Any:
    try:
        return json.loads(read_compressed(record_path(git, name)))
    except (OSError, ValueError, zlib.error) as error:
        raise lost_checkpoints(git) from error


def object_path(git: Git, name: str) -> str:
    return f"{git.store}/objects/{name[:2]}/{name[2:]}"


def git_object(kind: bytes, data: bytes) -> tuple[bytes, str]:
    """The object, and its id."""
    whole = b"%s %d\0%s" % (kind, len(data), data)
    return whole, sha1(whole, usedforsecurity=False).hexdigest()


def write_object(git: Git, kind: bytes, data: bytes) -> str:
    whole, name = git_object(kind, data)
    write_once(object_path(git, name), whole)
    return name


def read_compressed(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return zlib.decompress(file.read())


def write_once(path: str, data: bytes) -> None:
    """Compress `data` into a file that is named by its content, whole or not at all."""
    if os.access(path, os.F_OK):
        return
    if not os.access(folder := os.path.dirname(path), os.F_OK):
        Path(folder).mkdir(exist_ok=True)
    draft = f"{folder}/tmp_{os.urandom(6).hex()}"
    try:
        with open(draft, "wb") as file:
            file.write(zlib.compress(data, 1))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise


def lost_checkpoints(git: Git) -> CheckpointError:
    return CheckpointError(
        f"The checkpoints of {git.workspace} were pruned, damaged or made in another home."
    )


def ancestors(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def within(path: str, places: Collection[str]) -> bool:
    return path in places or any(folder in places for folder in ancestors([path]))
