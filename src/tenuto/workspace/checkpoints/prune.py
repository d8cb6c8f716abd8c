"""Freeing the space of checkpoints that no conversation needs."""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tenuto.workspace.checkpoints.capture.listing import Listing
from tenuto.workspace.checkpoints.capture.snapshot import load_cache
from tenuto.workspace.checkpoints.git import CheckpointError, Git, file_name, locked, stores
from tenuto.workspace.checkpoints.records import pinned_checkpoints


def prune_checkpoints(gone: Collection[str], staying: Collection[str], before: float) -> None:
    """Drop the checkpoints of `gone`, and any from `before` whose conversation isn't in `staying`."""
    dropped, kept = set(map(file_name, gone)), set(map(file_name, staying))
    for store in [path.parent for path in stores().glob("*/kept")]:
        with locked(store, store) as git:
            pins = [pin for pin in (store / "kept").iterdir() if not pin.suffix]
            unwanted = [
                pin
                for pin in pins
                if pin.name in dropped or (pin.name not in kept and pin.stat().st_mtime < before)
            ]
            if len(unwanted) == len(pins):
                # Without its HEAD and index, a store that is half removed is laid out afresh.
                for name in ("index", "HEAD"):
                    (store / name).unlink(missing_ok=True)
                shutil.rmtree(store)
            elif unwanted:
                for path in [path for pin in unwanted for path in pin.parent.glob(f"{pin.name}*")]:
                    path.unlink()
                _collect(git, [pin for pin in pins if pin not in unwanted])


def _collect(git: Git, pins: list[Path]) -> None:
    checkpoints = [checkpoint for pin in pins for checkpoint in pinned_checkpoints(pin)]
    records = {name for checkpoint in checkpoints for name in checkpoint}
    for listing in {load_cache(git).listing, *(listing for _, listing in checkpoints)} - {"", "-"}:
        with suppress(CheckpointError):
            records.update([listing, *Listing(git, listing).bucket_names])
    for path in (git.store / "records").glob("*"):
        if path.name not in records:
            path.unlink()
    named = {name for pin in pins for name in re.findall(r"\b[0-9a-f]{40}\b", pin.read_text())} - records
    found = git("cat-file", "--batch-check", stdin="".join(f"{name}\n" for name in sorted(named)).encode())
    objects = [line.split()[0] for line in found.decode().splitlines() if not line.endswith(" missing")]
    # Git keeps what its refs and its index reach. Refs are made only now, which spares each step a process.
    refs = git.store / "packed-refs"
    refs.write_text("".join(f"{name} refs/kept/{name}\n" for name in objects))
    try:
        git("repack", "-a", "-d", "-q")
        git("prune", "--expire=now")
    finally:
        refs.unlink()
