"""What the user and a repository tell their agents: AGENTS.md and skills.

They join the system prompt, which is never summarised or trimmed.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime
from tenuto.plugins.project.instruction_files import InstructionFiles
from tenuto.plugins.project.repository import Repository
from tenuto.plugins.project.skills import find_skills, listing, read_skill
from tenuto.plugins.project.subfolders import Subfolders
from tenuto.util.tasks import in_thread
from tenuto.util.text import escape_notice

MOST_CHARS = 64_000
"""For the instructions, and half as much for the list of skills."""
CHARS_A_WINDOW_TOKEN = 0.8
"""Instructions may take about a fifth of the window."""


class Project:
    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        assert wiring.workspace
        max_chars = min(MOST_CHARS, int(runtime.info.context_window * CHARS_A_WINDOW_TOKEN))
        repository = Repository(wiring.workspace.root, wiring.workspace.policy)
        files = InstructionFiles(repository, max_chars)
        parts, skills = await in_thread(lambda: (files.at_start(), find_skills(repository)))
        wiring.instructions += map(escape_notice, parts)
        if skills and not any(tool.name == "read_skill" for tool in wiring.tools):
            if offered := {name: skill for name, skill in skills.items() if skill.for_model}:
                wiring.instructions.append(listing(repository, offered, max_chars // 2))
            wiring.tools.append(read_skill(repository, skills))
        repository.report(runtime)
        subfolders = Subfolders(repository, files)
        wiring.listeners.append(subfolders.note_paths)
        wiring.notices.append(subfolders.notices)
        yield
