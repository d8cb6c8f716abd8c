"""What a repository tells its agents: AGENTS.md and skills, from its root down to the workspace.

They join the system prompt, which is never summarised or trimmed.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from tenuto.core.events import WarningRaised
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime
from tenuto.plugins.project.repository import Repository, entry
from tenuto.plugins.project.skills import find_skills, listing, read_skill
from tenuto.util.errors import TenutoError
from tenuto.util.tasks import in_thread
from tenuto.util.text import clean, escape_notice, one_line

NAMES = ("AGENTS.md", "CLAUDE.md")
MOST_CHARS = 64_000
"""For the instructions, and half as much for the list of skills."""
CHARS_A_WINDOW_TOKEN = 0.8
"""Instructions may take about a fifth of the window."""
HEADING = "The project's instructions, from {path}. Follow them. A later file wins over an earlier one."


class Project:
    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        max_chars = min(MOST_CHARS, int(runtime.info.context_window * CHARS_A_WINDOW_TOKEN))
        assert wiring.workspace
        repository = Repository(wiring.workspace.root, wiring.workspace.policy)
        parts, skills = await in_thread(
            lambda: (instructions(repository, max_chars), find_skills(repository))
        )
        wiring.instructions += parts
        if skills and not any(tool.name == "read_skill" for tool in wiring.tools):
            wiring.instructions.append(listing(repository, skills, max_chars // 2))
            wiring.tools.append(read_skill(repository, skills))
        for warning in repository.warnings:
            runtime.record(WarningRaised(one_line(warning, 1_000)))
        yield


def instructions(repository: Repository, max_chars: int) -> list[str]:
    """Where they don't all fit, the files furthest from the workspace are cut."""
    parts = []
    for folder in reversed(repository.folders):
        path, text = _instructions_in(repository, folder)
        if len(text) > max_chars:
            repository.warnings.append(
                f"Only the first {max_chars:,} of the {len(text):,} characters of {path} fit. Shorten it."
            )
            text = f"{text[:max_chars]}\n[The file goes on.]"
        if text:
            name = one_line(os.path.relpath(path, repository.workspace), 500)
            parts.append(f"{HEADING.format(path=name)}\n\n{escape_notice(text)}")
            max_chars = max(max_chars - len(text), 0)
    return parts[::-1]


def _instructions_in(repository: Repository, folder: Path) -> tuple[Path, str]:
    for name in NAMES:
        try:
            if (path := entry(folder, name)) and (text := clean(repository.read(path)).strip()):
                return path, text
        except TenutoError as error:
            repository.warnings.append(f"{error} It is skipped.")
    return folder, ""
