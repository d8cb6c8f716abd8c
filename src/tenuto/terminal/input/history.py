"""What was typed in a workspace, for the arrow keys and Ctrl+R.

It is JSON Lines, oldest first: `{"version": 1, "text": "..."}`.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History

from tenuto import home
from tenuto.config.user import digest
from tenuto.util.secrets import redact

VERSION = 1
LONGEST_ENTRY = 20_000
RECALLED_BYTES = 500_000


class WorkspaceHistory(History):
    def __init__(self, workspace: Path, expand: Callable[[str], str]) -> None:
        super().__init__()
        self.path = home.data_dir() / "history" / f"{digest(str(workspace))[:32]}.jsonl"
        self._expand = expand

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - RECALLED_BYTES, 0))
            for line in reversed(file.readlines()):
                with suppress(ValueError, LookupError, TypeError):
                    if (entry := json.loads(line))["version"] <= VERSION:
                        yield str(entry["text"])

    def store_string(self, string: str) -> None:
        """History is a convenience, so a full or read-only disk doesn't stop the message."""
        if len(text := redact(self._expand(string))) > LONGEST_ENTRY:
            return
        with suppress(OSError):
            self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            self.path.touch(mode=0o600)
            with self.path.open("a") as file:
                file.write(json.dumps({"version": VERSION, "text": text}) + "\n")
