"""The sandbox on Linux: its mounts, and the process that runs commands in it."""
