"""A finish that can be trusted: checks, protected paths, review, attempts and worktrees."""
