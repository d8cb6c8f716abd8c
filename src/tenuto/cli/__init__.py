"""The command line: settings, and the commands that need no one at the keyboard."""

import time

STARTED = time.monotonic()
"""`--timeout` counts from here."""
