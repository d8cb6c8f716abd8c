import asyncio
import os
import subprocess

from tenuto import Agent, tool
from tenuto.journal.opening import open_journal
from tenuto.testing import ScriptedModel, call
from tenuto.tools.builtin.toolset import workspace_tools
from tenuto.workspace.checkpoints.undo import undo
from tests.journal.contract import read


def sh(folder, command):
    identity = {f"GIT_{who}_{what}": "t@t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    subprocess.run(["bash", "-ec", command], cwd=folder, check=True, env=os.environ | identity)


def state_of(folder):
    def one(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.stat().st_mode, path.read_bytes()) if path.is_file() else None

    return {str(path.relative_to(folder)): one(path) for path in folder.rglob("*")}


def run(folder, *steps, conversation="c", journal=None, **options):
    """A step is a shell command, a call, or `user(command)`, which runs while the model thinks."""
    waiting = list(steps)

    @tool
    def command(text: str) -> str:
        """Run a command."""
        sh(folder, text)
        return "ok"

    def model(_):
        while waiting and isinstance(waiting[0], user):
            sh(folder, waiting.pop(0))
        if not waiting:
            return "Done"
        step = waiting.pop(0)
        return call("command", text=step) if isinstance(step, str) else step

    tools = [*workspace_tools(folder, permissions="all", sandbox="off"), command]
    agent = Agent(ScriptedModel(model), tools=tools, journal=journal, **options)
    result = agent.run_sync("Go", conversation=conversation)
    assert result.ok, result.error
    assert not [m.content for m in result.messages if getattr(m, "is_error", False)]
    return result


class user(str):
    pass


def with_journal(work, where=None):
    async def main():
        journal = open_journal(where)
        try:
            return await work(journal)
        finally:
            await journal.aclose()

    return asyncio.run(main())


def undone(conversation="c", to=0, meanwhile=lambda: None, where=None, **options):
    async def confirm(plan):
        meanwhile()
        return True

    (outcome,) = with_journal(
        lambda journal: undo(journal, conversation, to=to, confirm=confirm, **options), where
    )
    return outcome


def events(kind, conversation="c"):
    return [
        event
        for event in with_journal(lambda journal: read(journal, conversation))
        if isinstance(event, kind)
    ]
