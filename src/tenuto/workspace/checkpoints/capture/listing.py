"""The names in each folder, with what a git tree can't hold: permissions, empty folders and ignored files.

It is stored in buckets of folders, so a step rewrites only the buckets that it touched.
"""

import copy
import os
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeGuard

from tenuto.workspace.checkpoints.git import Git
from tenuto.workspace.checkpoints.records import read_record, write_record

FOLDER = "/"
IGNORED = "!"
"""Followed by a fingerprint, if one was taken. Unreadable and special files are listed so too."""
PARTLY_WATCHED = "!partly"
"""An ignored folder that holds too much to list, with its time."""
TOO_LARGE = "+"
"""Followed by the file's size and time."""
Entry = str | list[int]
"""One of the above, or the permissions and the inode of a stored file."""
INSIDE = "/inside/"
"""Put before the path of something inside an ignored folder, to keep it apart from the rest."""
_REFS = "/refs"
_Bucket = dict[str, dict[str, Entry]]
_BUCKETS = 64


class Listing:
    def __init__(self, git: Git, name: str = "") -> None:
        self._git, self._name = git, name
        self.bucket_names: list[str] = read_record(git, name) if name else [""] * _BUCKETS
        self._loaded: dict[int, _Bucket] = {}
        self._changed: set[int] = set()

    def children(self, folder: str) -> dict[str, Entry]:
        return self._bucket(_number(folder)).get(folder, {})

    def get(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        return self.children(folder).get(name) if path else FOLDER

    def put(self, path: str, entry: Entry | None) -> None:
        folder, _, name = path.rpartition("/")
        if self.children(folder).get(name) == entry:
            return
        bucket = self._bucket_to_change(_number(folder))
        if entry is not None:
            bucket.setdefault(folder, {})[name] = entry
            return
        del bucket[folder][name]
        if not bucket[folder]:
            del bucket[folder]

    def copy(self) -> "Listing":
        """Call this only on a saved listing. The two share each bucket until one of them changes it."""
        other = copy.copy(self)
        other.bucket_names, other._loaded, other._changed = self.bucket_names[:], self._loaded.copy(), set()
        return other

    @property
    def refs(self) -> dict[str, str]:
        """The branches and tags of the user's repository."""
        return {name: str(commit) for name, commit in self.children(_REFS).items()}

    @refs.setter
    def refs(self, refs: dict[str, str]) -> None:
        if refs != self.children(_REFS):
            self._bucket_to_change(_number(_REFS))[_REFS] = dict(refs)

    def changed_refs(self, new: "Listing") -> dict[str, tuple[str | None, str | None]]:
        if self.bucket_names[number := _number(_REFS)] == new.bucket_names[number]:
            return {}
        were, are = self.refs, new.refs
        return {name: (were.get(name), are.get(name)) for name, _ in were.items() ^ are.items()}

    def ignored(self) -> list[str]:
        return [path for path, entry in self.entries() if is_ignored(entry)]

    def entries(self) -> Iterator[tuple[str, Entry]]:
        for number in range(_BUCKETS):
            for folder, children in self._bucket(number).items():
                if folder.startswith("/"):
                    continue
                yield from ((child(folder, name), entry) for name, entry in children.items())

    def differences(self, new: "Listing") -> Iterator[tuple[str, Entry | None, Entry | None]]:
        for number in range(_BUCKETS):
            if self.bucket_names[number] == new.bucket_names[number]:
                continue
            for folder in (self._bucket(number).keys() | new._bucket(number).keys()) - {_REFS}:
                were, are = self.children(folder), new.children(folder)
                if were != are:
                    differing = [name for name, entry in are.items() if were.get(name) != entry]
                    for name in (*differing, *(were.keys() - are.keys())):
                        yield child(folder, name), were.get(name), are.get(name)

    def save(self) -> str:
        for number in self._changed:
            bucket = self._loaded[number]
            self.bucket_names[number] = write_record(self._git, bucket) if bucket else ""
        if self._changed or not self._name:
            self._name = write_record(self._git, self.bucket_names)
        self._changed.clear()
        return self._name

    def _bucket(self, number: int) -> _Bucket:
        if number not in self._loaded:
            name = self.bucket_names[number]
            self._loaded[number] = read_record(self._git, name) if name else {}
        return self._loaded[number]

    def _bucket_to_change(self, number: int) -> _Bucket:
        if number not in self._changed:
            self._loaded[number] = {folder: names.copy() for folder, names in self._bucket(number).items()}
            self._changed.add(number)
        return self._loaded[number]


def child(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def is_ignored(entry: Entry | None) -> TypeGuard[str]:
    return isinstance(entry, str) and entry.startswith(IGNORED)


def is_large(entry: Entry | None) -> TypeGuard[str]:
    return isinstance(entry, str) and entry.startswith(TOO_LARGE)


@lru_cache(maxsize=4096)
def _number(folder: str) -> int:
    return zlib.crc32(os.fsencode(folder)) % _BUCKETS
