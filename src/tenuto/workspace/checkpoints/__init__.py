"""Snapshots of a workspace in a git store of our own, and undo from them."""
