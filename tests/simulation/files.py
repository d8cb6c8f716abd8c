"""A real folder with ignored files, which the file tools, a command and a second writer all change.

No two lines in it are alike, so a line can be followed wherever it is moved.
"""

import shutil
from collections import defaultdict
from dataclasses import dataclass, field, replace

from tenuto import ToolContext, ToolResult, tool, workspace_tools
from tenuto.core.tool import runtime_of
from tenuto.workspace.checkpoints.undo import caveats, undo
from tests.simulation.disk import CONVERSATION

KEY_NAME, KEY = "SIMULATED_API_KEY", "sk-simulated-4f9a1c77e02b58d3"
IGNORED = ".env\ndata/\n*.log\n"
PROTECTED = "spec/check.txt"
FIRST_FILES = ("a.txt", "src/b.txt", ".env", "data/c.txt", PROTECTED)
PATHS = (*FIRST_FILES, "new.txt", "out.log")
MOVES = (("data", "dataset"), ("a.txt", "a.log"), (".env", "env.txt"), ("src", "lib"), ("spec", "old"))


@dataclass
class Undo:
    """The lines on disk around one undo, and what it told the user."""

    before: dict
    after: dict = field(default_factory=dict)
    redone: dict | None = None
    warned: str = ""
    """Said before the user agreed."""
    said: str = ""


class Files:
    def __init__(self, root):
        self.root, self._lines = root, 0
        self.homes = defaultdict(set)
        """Each path at which a line has been."""
        self.owed = set()
        """The lines that an undo of this run must leave on disk, or name."""
        self.at_start, self.protected_at_start = {}, {}
        self.judged = {}
        """The protected files, as the last check saw them."""
        self.changed = False
        """This run has changed a file."""
        self.last_change = 0
        """The moment of the last change by a tool."""
        self.wiped = []
        """Files that a file tool overwrote, although they had changed since the model read them."""
        self._known = {}
        for path in FIRST_FILES:
            self._append(path, self.line("user"))
        self._append(".env", f"{KEY_NAME}={KEY}\n")
        (root / ".gitignore").write_text(IGNORED)

    def line(self, author):
        self._lines += 1
        return f"{author} {self._lines}\n"

    def on_disk(self):
        """Each line, with its path."""
        found = {}
        for file in self.root.rglob("*"):
            if file.is_file() and file.name != ".gitignore":
                for line in file.read_text().splitlines():
                    found[line] = path = str(file.relative_to(self.root))
                    self.homes[line].add(path)
        return found

    def protected(self):
        return {file.name: file.read_text() for file in (self.root / PROTECTED).parent.glob("*")}

    def begin_run(self, still_protected):
        """What a crashed run did to the protected files isn't the user's doing, and must be put back."""
        self.at_start = self.on_disk()
        self.protected_at_start = self.protected_at_start if still_protected else self.protected()
        self.owed, self.changed = set(self.at_start), False

    def lose_power(self):
        """The journal may no longer show that a step had ended when the second writer came."""
        self.owed &= self.at_start.keys()

    def second_writer(self, rng, between_steps):
        """During a step, nobody can tell its line from the run's."""
        self._append(
            rng.choice([path for path in (*PATHS, "notes.txt") if path != PROTECTED]),
            line := self.line("user"),
        )
        self.on_disk()
        self.owed |= {line.strip()} if between_steps else set()

    def next_call(self, rng, messages):
        path = rng.choice(PATHS)
        kind = rng.choice(("read", "read", "rewrite", "rewrite", "write", "edit", "command", "command"))
        if kind == "command":
            action = rng.choice(("move", "move", "remove", "append"))
            path, to = rng.choice(MOVES) if action == "move" else (path, "")
            return "command", {"action": action, "path": path, "to": to}
        if kind == "write":
            return "write_file", {"path": path, "content": self.line("model")}
        if kind == "read" or not (read := _last_read(messages)):
            return "read_file", {"path": rng.choice(FIRST_FILES)}
        path, lines = read
        if kind == "edit":
            return "edit_file", {"path": path, "old": lines[0], "new": self.line("model")}
        return "write_file", {"path": path, "content": "".join(lines) + self.line("model")}

    def tools(self):
        @tool
        async def command(action: str, path: str, to: str, ctx: ToolContext) -> str:
            source = self.root / path
            if action == "append":
                self._append(path, self.line("model"))
            elif action == "remove":
                source.unlink()
            elif not (self.root / to).exists():
                shutil.move(source, self.root / to)
            return "done"

        built_in = workspace_tools(self.root, permissions="all", sandbox="off")
        chosen = [each for each in built_in if each.name in ("read_file", "write_file", "edit_file")]
        return [self._watched(each) for each in (*chosen, command)]

    async def undo(self, journal, rng):
        record = Undo(self.on_disk())

        async def confirm(plan):
            record.warned += "\n".join(caveats(plan))
            return True

        outcomes = await undo(journal, CONVERSATION, confirm=confirm)
        record.said = "\n".join([record.warned, *(line for each in outcomes for line in each.lines())])
        record.after = self.on_disk()
        if rng.random() < 0.7:
            await undo(journal, CONVERSATION, confirm=confirm, redo=True)
            record.redone = self.on_disk()
        # The user may have brought a protected change back, and a resume takes the files as they are.
        self.changed, self.protected_at_start = False, self.protected()
        return record

    def _watched(self, real):
        async def run(ctx, arguments):
            life, path = ctx.context, arguments["path"]
            await life.reach()
            before, key = self.on_disk(), (runtime_of(ctx).path, path)
            try:
                output = await real.run(ctx, arguments)
            finally:
                after = self.on_disk()
                self.changed |= before != after
                self.last_change = life.world.moment if before != after else self.last_change
            call_id, known = self._known.get(key, ("", ()))
            was_told = _has_result(life.world.disk.events, call_id, path)
            unseen = [line for line in before.keys() - after.keys() if line not in known]
            if real.name == "write_file" and was_told and any(line.startswith("user") for line in unseen):
                self.wiped.append(path)
            if real.name != "command" and not output.is_error and (real.name == "read_file" or call_id):
                self._known[key] = (ctx.call_id, {line for line in after if after[line] == path})
            await life.reach()
            return output

        return replace(real, run=run)

    def _append(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / path).open("a") as file:
            file.write(text)


def _has_result(events, call_id, path):
    """The model was given this call's result, and no new attempt has cleared its context since."""
    # If a power cut erased the call, another may have been given its id.
    starts = (event for event in events if event.type == "tool_started" and event.call_id == call_id)
    if not any(start.arguments.get("path") == path for start in starts):
        return False
    for event in reversed(events):
        if event.type == "attempt_started":
            break
        if event.type == "tool_finished" and event.call_id == call_id:
            return event.state == "ok"
    return False


def _last_read(messages):
    """The path and the lines of the last file that the model was shown."""
    paths = {call.id: call.arguments.get("path") for m in messages for call in getattr(m, "tool_calls", ())}
    for message in reversed(messages):
        if (
            isinstance(message, ToolResult)
            and message.name == "read_file"
            and paths[message.call_id] in PATHS
        ):
            lines = [
                f"{x}\n" for x in message.content.splitlines() if x.startswith(("user", "model", KEY_NAME))
            ]
            if lines:
                return paths[message.call_id], lines
    return None
