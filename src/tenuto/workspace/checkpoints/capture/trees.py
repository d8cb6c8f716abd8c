"""Git's tree objects, read and written in this process. Starting git costs more than a small change does."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tenuto.workspace.checkpoints.git import Git
from tenuto.workspace.checkpoints.records import Version, object_path, read_compressed, write_object

_FOLDER = b"40000"
_ID_BYTES = 20
_REMEMBERED = 32
_Entries = dict[bytes, bytes]
"""Git's entry for each name: the mode, the name and the raw id.

A folder's key ends in a slash, which is how git sorts it.
"""


class Trees:
    """It remembers the latest, since each step reads the trees that the last one wrote."""

    def __init__(self) -> None:
        self._known: dict[str, _Entries] = {}

    def edit(self, git: Git, tree: str, files: Mapping[str, Version | None]) -> str:
        """Store a tree that has these files in place of its own. `None` removes one."""
        entries = self._edited(git, tree, {os.fsencode(path): version for path, version in files.items()})
        return self._write(git, entries)

    def changed_files(
        self, git: Git, before: str, after: str, folder: str = ""
    ) -> Iterator[tuple[str, Version | None, Version | None]]:
        """Each path that differs between two trees, with its version in each."""
        old, new = (self._read(git, before), self._read(git, after)) if before != after else ({}, {})
        for name in {name for name, _ in old.items() ^ new.items()}:
            path = folder + os.fsdecode(name)
            if name.endswith(b"/"):
                yield from self.changed_files(git, _id(old, name), _id(new, name), path)
            else:
                yield path, _version(old, name), _version(new, name)

    def _edited(self, git: Git, tree: str, files: Mapping[bytes, Version | None]) -> _Entries:
        entries, below = self._read(git, tree).copy(), defaultdict[bytes, dict[bytes, Version | None]](dict)
        for path, version in files.items():
            name, slash, rest = path.partition(b"/")
            if slash:
                below[name][rest] = version
            elif version:
                entries[name] = _entry(version.kind.encode(), name, version.content)
            else:
                entries.pop(name, None)
        for name, inside in below.items():
            if subtree := self._edited(git, _id(entries, key := name + b"/"), inside):
                entries[key] = _entry(_FOLDER, name, self._write(git, subtree))
            else:
                entries.pop(key, None)
        return entries

    def _read(self, git: Git, tree: str) -> _Entries:
        """The result is shared, so don't change it."""
        if not tree:
            return {}
        entries = self._known.pop(tree, None) or _load(git, tree)
        self._remember(tree, entries)
        return entries

    def _write(self, git: Git, entries: _Entries) -> str:
        tree = write_object(git, b"tree", b"".join([entries[name] for name in sorted(entries)]))
        self._remember(tree, entries)
        return tree

    def _remember(self, tree: str, entries: _Entries) -> None:
        self._known[tree] = entries
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]


def _load(git: Git, tree: str) -> _Entries:
    try:
        data = read_compressed(object_path(git, tree)).partition(b"\0")[2]
    except (OSError, zlib.error):
        # A prune has packed it. If it is lost, git says so.
        data = git("cat-file", "tree", tree)
    found = re.findall(rb"(?s)((\d+) ([^\0]+)\0.{20})", data)
    return {name + b"/" if mode == _FOLDER else name: entry for entry, mode, name in found}


def _entry(mode: bytes, name: bytes, object_id: str) -> bytes:
    return b"%s %s\0%s" % (mode, name, bytes.fromhex(object_id))


def _id(entries: _Entries, name: bytes) -> str:
    return entries.get(name, b"")[-_ID_BYTES:].hex()


def _version(entries: _Entries, name: bytes) -> Version | None:
    return Version(entries[name].partition(b" ")[0].decode(), _id(entries, name)) if name in entries else None
