"""The project's skills, as slash commands."""

from tenuto.plugins.project.repository import Repository
from tenuto.plugins.project.skills import Skill, find_skills
from tenuto.session import prompts
from tenuto.util.tasks import in_thread
from tenuto.util.text import one_line
from tenuto.workspace.local import LocalWorkspace


class SkillCommands:
    def __init__(self, workspace: LocalWorkspace) -> None:
        self._workspace = workspace
        self._skills: dict[str, Skill] = {}

    async def refresh(self) -> dict[str, str]:
        """Each command's description, by its name with the slash. Runs warn of skills that can't be read."""
        found = await in_thread(lambda: find_skills(self._repository()))
        self._skills = {"/" + "-".join(name.lower().split()): skill for name, skill in found.items()}
        return {name: one_line(skill.description, 200) for name, skill in self._skills.items()}

    def instructions(self, message: str) -> str:
        """What to add to a message, if it starts with a skill's command."""
        name, *rest = message.split(maxsplit=1) or [""]
        if not (skill := self._skills.get(name.lower())):
            return ""
        text = self._repository().read(skill.path).replace("$ARGUMENTS", "".join(rest))
        return prompts.skill(str(skill.path), text)

    def _repository(self) -> Repository:
        return Repository(self._workspace.root, self._workspace.policy)
