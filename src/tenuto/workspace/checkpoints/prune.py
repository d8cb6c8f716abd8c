"""Freeing the space of checkpoints that no conversation needs."""

import re
import shutil
from collections.abc import Collection

from tenuto.workspace.checkpoints.git import Git, file_name, locked, stores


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
                _collect(git, "\n".join(pin.read_text() for pin in pins if pin not in unwanted))


def _collect(git: Git, pinned: str) -> None:
    # Git keeps what its refs and its index reach. Refs are made only now, which spares each step a process.
    checkpoints = sorted(set(re.findall(r"\b[0-9a-f]{40}\b", pinned)))
    refs = git.store / "packed-refs"
    refs.write_text("".join(f"{checkpoint} refs/kept/{checkpoint}\n" for checkpoint in checkpoints))
    try:
        git("repack", "-a", "-d", "-q")
        git("prune", "--expire=now")
    finally:
        refs.unlink()
