"""Saving the whole workspace: its files as a git tree, a listing, and its repository's branches.

A few changes go straight into the tree. Git's index catches up at the next whole scan.
"""

import json
import math
import os
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tenuto import home
from tenuto.workspace.checkpoints.capture.files import read_files
from tenuto.workspace.checkpoints.capture.listing import FOLDER, Listing
from tenuto.workspace.checkpoints.capture.scan import Scan, Times
from tenuto.workspace.checkpoints.capture.trees import Trees
from tenuto.workspace.checkpoints.capture.watcher import Watcher
from tenuto.workspace.checkpoints.git import CheckpointError, Git, NoCheckpoints, joined, split
from tenuto.workspace.checkpoints.records import to_json
from tenuto.workspace.protected import is_repository, real

SCAN_SECONDS = 10.0
"""The kernel reports a write through a memory map only when the file is closed. So we scan this often."""
_PACK_FROM = 200
"""This many new files go into one pack, not a file each."""
_FEW = 8
"""Up to this many files, syncing each is quicker than git's batch."""
_WITHOUT_GIT = 16
"""Up to this many changed files, saving them in this process is quicker than a whole scan."""
_MANY_RECENT = 500
_CACHE, _UNFINISHED = "cache-2.json", "unfinished"


@dataclass
class Cache:
    """Kept beside the index. If either is lost, both are rebuilt from the workspace."""

    tree: str = ""
    listing: str = ""
    private: list[str] = field(default_factory=list)
    """Paths that any run has asked to leave out. All runs share the index, so it omits them for all."""
    times: Times = field(default_factory=Times)


class Series:
    """What one run keeps from each snapshot for the next, so that the next needn't scan."""

    def __init__(self, workspace: Path) -> None:
        self.watcher = Watcher(workspace)
        self.last: tuple[bytes, Cache, Listing] | None = None
        """The cache as we stored it, and as it is now, with its listing."""
        self.next_scan = -math.inf
        self.trees = Trees()
        self.listings: dict[str, Listing] = {}
        """Those of the last two snapshots, which are compared next."""

    def ask_for_scan(self) -> None:
        self.next_scan = -math.inf


def open_listing(git: Git, name: str, series: Series | None) -> Listing:
    """From memory if the run still has it, and otherwise from the store."""
    return series.listings[name] if series and name in series.listings else Listing(git, name)


def snapshot(git: Git, private: Collection[Path] = (), series: Series | None = None) -> tuple[str, str]:
    """The names of the tree and of the listing. `private` paths are left out."""
    hidden = _left_out(git.workspace, home.data_dir(), *private)
    # A file that changes while git reads it fails one try. A damaged index fails until it is dropped.
    for drop_index in (False, True):
        try:
            return _save(git, hidden, series)
        except NoCheckpoints:
            raise
        except CheckpointError:
            if drop_index:
                (git.store / "index").unlink(missing_ok=True)
    return _save(git, hidden, series)


def branches(git: Git) -> dict[str, str]:
    """Where each branch and tag of the user's repository is, and as `HEAD` the current branch or commit."""
    if not any(map(is_repository, (git.workspace, *git.workspace.parents))):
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
        stored = json.loads(_read_cache(git))
        return Cache(**stored | {"times": Times(**stored["times"])})
    (git.store / "index").unlink(missing_ok=True)
    return Cache()


@lru_cache(maxsize=64)
def _left_out(workspace: Path, data: Path, *private: Path) -> frozenset[str]:
    """The private paths and Tenuto's own files, where they lie in the workspace."""
    own = ("checkpoints", "worktrees", *(f"journal.db{end}" for end in ("", "-wal", "-shm", "-owners")))
    paths = map(real, (*private, *(data / name for name in own)))
    return frozenset(str(path.relative_to(workspace)) for path in paths if workspace in path.parents)


def _save(git: Git, private: frozenset[str], series: Series | None) -> tuple[str, str]:
    stored = _read_cache(git)
    cache, listing, noticed = _catch_up(git, series, stored) if series else (*_load(git), None)
    before, cache.private = cache.listing, sorted(private.union(cache.private))
    scan = Scan(git, listing, cache.times, cache.private, series.watcher.watch if series else lambda _: None)
    scans = True
    if series and noticed is not None and time.monotonic() < series.next_scan:
        scans = not _save_few(git, cache, scan, noticed, series.trees)
    if (series and series.watcher.branches_may_differ()) or scans:
        listing.refs = branches(git)
    if scans:
        _save_all(git, cache, scan, noticed or ())
    cache.listing = listing.save()
    # A file that was only edited needs no note, since git finds it by its times.
    if scans or cache.listing != before:
        stored = _store_cache(git, cache)
    if scans:
        (git.store / _UNFINISHED).unlink(missing_ok=True)
    if series:
        series.last = stored, cache, listing
        series.listings = {name: each for name, each in series.listings.items() if name == before}
        series.listings[cache.listing] = listing.copy()
    if series and scans:
        # A fresh checkout makes the cache large and slow to store, until a scan finds its files a second old.
        series.next_scan = time.monotonic() + (1 if len(cache.times.recent) > _MANY_RECENT else SCAN_SECONDS)
    return cache.tree, cache.listing


def _load(git: Git) -> tuple[Cache, Listing]:
    cache = load_cache(git)
    return cache, Listing(git, cache.listing)


def _catch_up(git: Git, series: Series, stored: bytes) -> tuple[Cache, Listing, set[str] | None]:
    """The last snapshot, and the paths that changed since, if they are known."""
    # If this snapshot fails, the events are gone, so the next must start afresh.
    last, series.last, noticed = series.last, None, series.watcher.changes()
    # Another run may have saved a snapshot since ours, with paths that we don't watch.
    if last and last[0] == stored and noticed is not None:
        return last[1], last[2], noticed
    # The store may have been pruned, too, and what we remember of it must not hide that.
    series.trees, series.listings = Trees(), {}
    cache, listing = _load(git)
    entries = listing.entries()
    series.watcher.start([path for path, entry in entries if entry == FOLDER or isinstance(entry, list)])
    return cache, listing, None


def _save_few(git: Git, cache: Cache, scan: Scan, noticed: Collection[str], trees: Trees) -> bool:
    """False if this is work for git."""
    scan.look_at(noticed)
    if len(changed := {*scan.files, *scan.gone}) > _WITHOUT_GIT:
        return False
    files = read_files(git, scan.files, store=True)
    if not all(version and version.stored for version in files.values()):
        return False
    if changed:
        cache.tree = trees.edit(git, cache.tree, dict.fromkeys(scan.gone) | files)
        cache.times.recent |= dict.fromkeys(changed, 0)
    return True


def _save_all(git: Git, cache: Cache, scan: Scan, noticed: Collection[str]) -> None:
    was_cut = (unfinished := git.store / _UNFINISHED).exists()
    scan.look_everywhere([*noticed, *(split(unfinished.read_bytes()) if was_cut else ())])
    if scan.files or scan.gone or was_cut or not cache.tree:
        # If we die between writing the index and the cache, the next scan looks at these again.
        unfinished.write_bytes(joined([*scan.files, *scan.gone] if cache.tree else ()))
        cache.tree = _write_tree(git, scan)


def _read_cache(git: Git) -> bytes:
    """Empty if it or the index is missing."""
    with suppress(OSError), open(f"{git.store}/{_CACHE}", "rb", buffering=0) as file:
        os.stat(f"{git.store}/index")
        return file.read()
    return b""


def _store_cache(git: Git, cache: Cache) -> bytes:
    times = {name: getattr(cache.times, name) for name in Times.__slots__}
    data = to_json(vars(cache) | {"times": times})
    with open(draft := f"{git.store}/cache.new", "wb") as file:
        file.write(data)
    os.replace(draft, f"{git.store}/{_CACHE}")
    return data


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
