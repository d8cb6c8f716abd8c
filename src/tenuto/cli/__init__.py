"""The `tenuto` command."""

import time

STARTED = time.monotonic()
"""`--timeout` counts from here."""
RUN_COMMANDS = ("run", "resume", "approve", "deny", "answer")
"""They drive a run, and always end with its result."""
