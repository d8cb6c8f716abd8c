"""Completing /commands and @files."""

import heapq
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

MOST_FILES, MOST_OFFERED = 50_000, 50
FRESH_SECONDS = 5.0
_MENTION = re.compile(r'(?:^|\s)@("[^"\n]*|[^\s"]*)\Z')


class PromptCompleter(Completer):
    def __init__(self, workspace: Path, commands: Callable[[], Mapping[str, str]]) -> None:
        self._workspace, self._commands = workspace, commands
        self._paths: list[str] = []
        self._listed_at = -FRESH_SECONDS

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/") and document.is_cursor_at_the_end:
            for name, purpose in self._commands().items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=purpose)
        if found := _MENTION.search(typed[-1000:]):
            for path in self._matching(found[1].lstrip('"').lower()):
                text = f'"{path}"' if " " in path else path
                yield Completion(text + " " * (not path.endswith("/")), -len(found[1]), display=path)

    def _matching(self, wanted: str) -> list[str]:
        """Paths that start so come first, then names that do, then any that hold it."""

        def rank(path: str) -> tuple[bool, bool, int, str]:
            low = path.lower().rstrip("/")
            return not low.startswith(wanted), f"/{wanted}" not in low, low.count("/"), low

        paths = (path for path in self._listing() if wanted in path.lower())
        return heapq.nsmallest(MOST_OFFERED, paths, key=rank)

    def _listing(self) -> list[str]:
        if time.monotonic() - self._listed_at > FRESH_SECONDS:
            from tenuto.workspace.walk import walk

            root = self._workspace
            with suppress(OSError):
                entries = islice(walk(root, root, lambda _: False, threading.Event()), MOST_FILES)
                skipped = len(str(root).rstrip("/")) + 1
                paths = (entry.path[skipped:] + "/" * entry.is_dir() for entry in entries)
                self._paths = [path for path in paths if path.isprintable()]
            self._listed_at = time.monotonic()
        return self._paths
