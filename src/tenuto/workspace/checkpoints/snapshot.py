"""Saving a checkpoint: a git commit with no parent, whose message lists what a git tree can't hold."""

import json
import os
import stat
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from tenuto import home
from tenuto.workspace.checkpoints.git import CheckpointError, Git, NoCheckpoints, file_name, joined, stores
from tenuto.workspace.checkpoints.scan import Scan, scan

_PACK_FROM = 200
"""This many new files go into one pack, not a file each."""


@dataclass(frozen=True)
class Manifest:
    ignored: list[str]
    """Files and folders that exist but aren't stored: ignored, unreadable or special."""
    large: dict[str, str]
    """Files too large to store, each with its size and time."""
    modes: dict[str, int]
    """Permissions other than 644 and 755, which are all that git keeps."""
    folders: list[str]
    """Every folder that holds no stored file, and perhaps some that do."""
    late: list[str] = field(default_factory=list)
    """Files that changed after the run had crashed. The stored format fixes this name."""


@dataclass
class _Cache:
    """Kept beside the index. If either is lost, both are rebuilt from the workspace."""

    tree: str = ""
    modes: dict[str, int] = field(default_factory=dict)
    recent: dict[str, int] = field(default_factory=dict)
    """The exact times of files that changed just now. Git compares whole seconds, so it can miss more."""
    private: list[str] = field(default_factory=list)
    """Paths that any run has asked to leave out. All runs share the index, so it omits them for all."""


def snapshot(git: Git, conversation: str, private: Collection[Path] = ()) -> str:
    """Save the workspace, and keep it until the conversation is pruned. `private` paths are left out."""
    hidden = {
        str(path.relative_to(git.workspace))
        for path in (Path(os.path.realpath(path)) for path in (*private, *_own_files()))
        if path.is_relative_to(git.workspace)
    }
    # A file that changes while git reads it fails one try. A damaged index fails until it is dropped.
    for drop_index in (False, True):
        try:
            return _save(git, conversation, hidden)
        except NoCheckpoints:
            raise
        except CheckpointError:
            if drop_index:
                (git.store / "index").unlink(missing_ok=True)
    return _save(git, conversation, hidden)


def read_manifest(git: Git, checkpoint: str) -> Manifest:
    try:
        return Manifest(**json.loads(git("cat-file", "commit", checkpoint).partition(b"\n\n")[2]))
    except (CheckpointError, ValueError, TypeError) as error:
        raise CheckpointError(
            f"The checkpoints of {git.workspace} were pruned, damaged or made in another home."
        ) from error


def with_after_crash(git: Git, conversation: str, checkpoint: str, paths: list[str]) -> str:
    manifest = replace(read_manifest(git, checkpoint), late=paths)
    return _commit(git, conversation, f"{checkpoint}^{{tree}}", manifest)


def _own_files() -> list[Path]:
    journal = (f"journal.db{suffix}" for suffix in ("", "-wal", "-shm", "-owners"))
    return [stores().parent, *(home.data_dir() / name for name in journal)]


def _save(git: Git, conversation: str, private: set[str]) -> str:
    cache, began = _load_cache(git), time.time()
    cache.private = sorted(private.union(cache.private))
    found = scan(git, cache.private, cache.recent)
    for path in (*found.gone, *found.files):
        cache.modes.pop(path, None)
    for path, info in found.files.items():
        if stat.S_ISREG(info.st_mode) and stat.S_IMODE(info.st_mode) not in (0o644, 0o755):
            cache.modes[path] = stat.S_IMODE(info.st_mode)
    if found.files or found.gone or not cache.tree:
        _save_cache(git, replace(cache, tree=""))
        cache.tree = _write_tree(git, found)
    times = {path: cache.recent[path] for path in cache.recent.keys() - found.gone}
    times |= {path: info.st_ctime_ns for path, info in found.files.items()}
    cache.recent = {path: ns for path, ns in times.items() if ns / 1e9 >= int(began - 0.05)}
    _save_cache(git, cache)
    manifest = Manifest(sorted(found.ignored), found.large, cache.modes, sorted(found.folders))
    return _commit(git, conversation, cache.tree, manifest)


def _write_tree(git: Git, found: Scan) -> str:
    if found.gone:
        git("update-index", "-z", "--force-remove", "--stdin", stdin=joined(found.gone))
    if found.files:
        pack = ("-c", "core.bigFileThreshold=1") if len(found.files) >= _PACK_FROM and _packs(git) else ()
        update = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        # A split index is rewritten only in its small, changed part.
        git("-c", "core.splitIndex=true", *pack, *update, stdin=joined(sorted(found.files)))
    return git("write-tree").decode().strip()


def _packs(git: Git) -> bool:
    """Before 2.38, git would make a pack for each file."""
    major, minor = git("version").split()[2].split(b".")[:2]
    return (int(major), int(minor)) >= (2, 38)


def _commit(git: Git, conversation: str, tree: str, manifest: Manifest) -> str:
    message = json.dumps(vars(manifest), sort_keys=True)
    checkpoint = git("commit-tree", tree, stdin=message.encode()).decode().strip()
    with open(git.store / "kept" / file_name(conversation), "a") as kept:
        kept.write(f"\n{checkpoint}")
    return checkpoint


def _load_cache(git: Git) -> _Cache:
    try:
        if (git.store / "index").exists():
            return _Cache(**json.loads((git.store / "cache.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        (git.store / "index").unlink()
    return _Cache()


def _save_cache(git: Git, cache: _Cache) -> None:
    draft = git.store / "cache.new"
    draft.write_text(json.dumps(vars(cache)))
    draft.replace(git.store / "cache.json")
