"""Where the work happens: the user's files and processes."""
