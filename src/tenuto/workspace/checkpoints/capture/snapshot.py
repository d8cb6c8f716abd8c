"""Saving the whole workspace: its files as a git tree, a listing, and its repository's branches."""

import json
import os
import subprocess
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tenuto import home
from tenuto.workspace.checkpoints.capture.listing import Listing
from tenuto.workspace.checkpoints.capture.scan import Scan, Times
from tenuto.workspace.checkpoints.git import CheckpointError, Git, NoCheckpoints, joined, split, stores

_PACK_FROM = 200
"""This many new files go into one pack, not a file each."""
_FEW = 8
"""Up to this many files, syncing each is quicker than git's batch."""
_CACHE = "cache-2.json"


@dataclass
class Cache:
    """Kept beside the index. If either is lost, both are rebuilt from the workspace."""

    tree: str = ""
    listing: str = ""
    private: list[str] = field(default_factory=list)
    """Paths that any run has asked to leave out. All runs share the index, so it omits them for all."""
    times: Times = field(default_factory=Times)


def snapshot(git: Git, private: Collection[Path] = ()) -> tuple[str, str]:
    """The names of the tree and of the listing. `private` paths are left out."""
    hidden = {
        str(path.relative_to(git.workspace))
        for path in (Path(os.path.realpath(path)) for path in (*private, *_own_files()))
        if git.workspace in path.parents
    }
    # A file that changes while git reads it fails one try. A damaged index fails until it is dropped.
    for drop_index in (False, True):
        try:
            return _save(git, hidden)
        except NoCheckpoints:
            raise
        except CheckpointError:
            if drop_index:
                (git.store / "index").unlink(missing_ok=True)
    return _save(git, hidden)


def branches(git: Git) -> dict[str, str]:
    """Where each branch and tag of the user's repository is, and as `HEAD` the current branch or commit."""
    if not any((folder / ".git").exists() for folder in (git.workspace, *git.workspace.parents)):
        return {}

    def ask(*arguments: str) -> str:
        environment = {"PATH": os.environ.get("PATH", ""), "HOME": os.path.expanduser("~")}
        command = [git.program, *arguments]
        done = subprocess.run(command, cwd=git.workspace, env=environment, capture_output=True, check=False)
        return os.fsdecode(done.stdout)

    found: dict[str, str] = {}
    kinds = ("refs/heads", "refs/tags", "refs/stash")
    for line in ask("for-each-ref", "--format=%(HEAD)%(objectname) %(refname)", *kinds).splitlines():
        commit, _, name = line[1:].partition(" ")
        found |= {name: commit, "HEAD": name} if line[0] == "*" else {name: commit}
    if "HEAD" not in found and (commit := ask("rev-parse", "-q", "--verify", "HEAD").strip()):
        found["HEAD"] = commit
    return found


def load_cache(git: Git) -> Cache:
    with suppress(OSError, ValueError, TypeError, KeyError):
        if (git.store / "index").exists():
            stored = json.loads((git.store / _CACHE).read_bytes())
            return Cache(**stored | {"times": Times(**stored["times"])})
    (git.store / "index").unlink(missing_ok=True)
    return Cache()


def _own_files() -> list[Path]:
    names = ("worktrees", *(f"journal.db{suffix}" for suffix in ("", "-wal", "-shm", "-owners")))
    return [stores().parent, *(home.data_dir() / name for name in names)]


def _save(git: Git, private: set[str]) -> tuple[str, str]:
    cache, unfinished = load_cache(git), git.store / "unfinished"
    cache.private = sorted(private.union(cache.private))
    listing = Listing(git, cache.listing)
    scan = Scan(git, listing, cache.times, set(cache.private))
    was_cut = unfinished.exists()
    with ThreadPoolExecutor(1) as pool:
        refs = pool.submit(branches, git)
        scan.run(split(unfinished.read_bytes()) if was_cut else ())
        listing.refs = refs.result()
        saved_listing = pool.submit(listing.save)
        if scan.files or scan.gone or was_cut or not cache.tree:
            # If we die between writing the index and the cache, the next scan looks at these again.
            unfinished.write_bytes(joined([*scan.files, *scan.gone] if cache.tree else ()))
            cache.tree = _write_tree(git, scan)
    cache.listing = saved_listing.result()
    times = {name: getattr(cache.times, name) for name in Times.__slots__}
    (draft := git.store / "cache.new").write_text(json.dumps(vars(cache) | {"times": times}))
    draft.replace(git.store / _CACHE)
    unfinished.unlink(missing_ok=True)
    return cache.tree, cache.listing


def _write_tree(git: Git, scan: Scan) -> str:
    # A split index is rewritten only in its small, changed part. It isn't synced, since it can be rebuilt.
    settings = ["-c", "core.splitIndex=true", "-c", "core.fsync=objects"]
    if len(scan.files) <= _FEW:
        settings += ["-c", "core.fsyncMethod=fsync"]
    pack = ("-c", "core.bigFileThreshold=1") if len(scan.files) >= _PACK_FROM and _packs(git) else ()
    update, gone = (*settings, *pack, "update-index", "-z"), sorted(scan.gone)
    if len(gone) > _FEW:
        git(*update, "--force-remove", "--stdin", stdin=joined(gone))
        gone = []
    # Each process loads the whole index, so a few removals go with the additions.
    removals = ("--force-remove", *(f"./{path}" for path in gone), "--no-force-remove")
    if gone or scan.files:
        git(*update, *removals, "--add", "--remove", "--replace", "--stdin", stdin=joined(sorted(scan.files)))
    return git(*settings, "write-tree").decode().strip()


def _packs(git: Git) -> bool:
    """Before 2.38, git would make a pack for each file."""
    major, minor = git("version").split()[2].split(b".")[:2]
    return (int(major), int(minor)) >= (2, 38)
