"""Reading the first format, where a checkpoint was a git commit whose message listed what a tree can't."""

import json

from tenuto.workspace.checkpoints.capture.listing import FOLDER, IGNORED, TOO_LARGE, Listing
from tenuto.workspace.checkpoints.git import CheckpointError, Git, split
from tenuto.workspace.checkpoints.records import Checkpoint, ancestors, lost_checkpoints


def convert(git: Git, commit: str, time: float) -> tuple[Checkpoint, list[str]]:
    """The checkpoint in today's form, and the files that it notes as written after a crash."""
    try:
        header, _, message = git("cat-file", "commit", commit).partition(b"\n\n")
        note = json.loads(message)
    except (CheckpointError, ValueError) as error:
        raise lost_checkpoints(git) from error
    listing, paths = Listing(git), [*note["ignored"], *note["large"], *note["folders"]]
    for line in split(git("ls-tree", "-r", "-z", commit)):
        details, _, path = line.partition("\t")
        listing.put(path, [note["modes"].get(path, int(details.split()[0], 8) & 0o777), 0])
        paths.append(path)
    for path in ancestors(paths).union(note["folders"]):
        listing.put(path, FOLDER)
    for path in note["ignored"]:
        listing.put(path, IGNORED)
    for path, size_and_time in note["large"].items():
        listing.put(path, TOO_LARGE + size_and_time)
    tree = header.split()[1].decode()
    return Checkpoint(1, time, tree, listing.save()), note.get("late", [])
