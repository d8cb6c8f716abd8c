"""Taking a checkpoint. It can end one span of a run's work, begin the next, or both."""

import time
from collections.abc import Collection
from pathlib import Path

from tenuto.workspace.checkpoints.capture.compare import compare
from tenuto.workspace.checkpoints.capture.files import is_folder, read_files
from tenuto.workspace.checkpoints.capture.snapshot import Series, open_listing, snapshot
from tenuto.workspace.checkpoints.git import Git
from tenuto.workspace.checkpoints.records import VERSION, Change, Checkpoint, Step, ancestors
from tenuto.workspace.checkpoints.scope import Scope


def take(
    git: Git,
    before: Checkpoint | None,
    scope: Scope,
    *,
    run_began: float,
    written: Collection[str] = (),
    private: Collection[Path] = (),
    series: Series | None = None,
) -> Checkpoint:
    """`before` began the span that ends here. `written` files stay covered even if they are ignored."""
    now = Checkpoint(VERSION, time.time(), outside=sorted(p for p in scope.paths if p.startswith("/")))
    named = set(scope.paths).difference(now.outside)
    if scope.anything or (before and before.tree):
        now.tree, now.listing = snapshot(git, private, series)
    if scope.anything and written:
        listing = open_listing(git, now.listing, series)
        named.update(path for path in written if not isinstance(listing.get(path), list))
    files = read_files(git, named.union(before.files if before else ()), store=True)
    now.files = {path: files[path] for path in named}
    now.missing_folders = sorted(path for path in ancestors(named) if not is_folder(git.workspace, path))
    if before:
        step = now.step = compare(git, before, now, run_began, series) if before.tree else Step(before.time)
        step.ended, step.outside = time.time(), before.outside
        step.folders |= {path: True for path in before.missing_folders if is_folder(git.workspace, path)}
        for path, old in before.files.items():
            keep = step.files.pop(path, Change(None, None)).keep
            step.ignored.pop(path, None)
            if old != files[path]:
                step.files[path] = Change(old, files[path], keep)
    return now
