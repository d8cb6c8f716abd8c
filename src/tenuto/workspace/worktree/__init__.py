"""A git worktree and a branch for each conversation, so that the user's checkout is never touched."""
