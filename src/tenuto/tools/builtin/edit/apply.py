"""What the tools that change files share: permit a change, show it, make it and record it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.events import FilesChanged
from tenuto.core.tool import (
    ALLOWED,
    Arguments,
    Effects,
    Permission,
    Tool,
    ToolContext,
    ToolOutput,
    runtime_of,
)
from tenuto.tools.builtin.declare import Param, builtin
from tenuto.tools.builtin.edit.diffs import diff
from tenuto.tools.builtin.edit.draft import Draft
from tenuto.tools.builtin.paths import Paths
from tenuto.util.tasks import finish_in_thread
from tenuto.util.text import MB
from tenuto.workspace.files.text import ENCODING_ADVICE

Plan = Callable[[Draft, Arguments], str]
"""Adds a call's changes to the draft, and returns the report for the model."""
ENCODING = Param("string", default="")


def changing_tool(
    paths: Paths,
    name: str,
    description: str,
    params: dict[str, Param],
    plan: Plan,
    targets: Callable[[Arguments], list[str]] = lambda arguments: [arguments["path"]],
) -> Tool:
    """`targets` gives every path that a call may write."""

    def effects(arguments: Arguments) -> Effects:
        return Effects(read_only=False, paths=tuple(dict.fromkeys(map(paths.resolve, targets(arguments)))))

    def permit(arguments: Arguments) -> Permission:
        verdicts = [paths.judge(name, paths.pin(arguments, text)) for text in targets(arguments)]
        asked = list(dict.fromkeys(verdict for verdict in verdicts if verdict.decision == "ask"))
        if denied := next((verdict for verdict in verdicts if verdict.decision == "deny"), None):
            return denied
        if not asked:
            return ALLOWED
        reason = "; ".join(dict.fromkeys(verdict.reason for verdict in asked))
        return replace(
            asked[0], reason=reason, rule=asked[0].rule if len(asked) == 1 else "", preview=preview(arguments)
        )

    def preview(arguments: Arguments) -> str:
        draft = Draft(paths, arguments, {})
        files = [draft.path(text) for text in targets(arguments)]
        # This runs on the event loop, so large files get the arguments' own diff.
        with suppress(OSError, ToolError):
            if sum(path.stat().st_size for path in files if path.exists()) <= MB:
                plan(draft, arguments | {"explain": False})
                return draft.diff()
        after: str = arguments.get("new") or arguments.get("content") or ""
        return arguments.get("input") or diff(paths.name(files[0]), arguments.get("old", ""), after)

    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        runtime, written = runtime_of(ctx), list[str]()
        draft = Draft(paths, arguments, dict(runtime.state.files_seen))

        def apply() -> ToolOutput:
            report = _planned(plan, draft, arguments)
            if not draft.changes:
                return ToolOutput(report)
            remarks, seen = draft.write()
            written.extend(paths.name(path) for path in draft.changes if not paths.is_temporary(path))
            return ToolOutput(" ".join([report, *remarks]), diff=draft.diff(), files_seen=seen)

        try:
            return await finish_in_thread(apply)
        finally:
            if written:
                runtime.record(FilesChanged(paths=tuple(written)))

    return builtin(name, description, params, run, permit=permit, effects=effects)


def _planned(plan: Plan, draft: Draft, arguments: Arguments) -> str:
    try:
        return plan(draft, arguments)
    except UnicodeEncodeError as error:
        character = repr(error.object[error.start])
        raise ToolError(
            f"The file is not UTF-8, and its encoding is unknown or can't hold {character}, so nothing "
            f"changed. Use another character, or read it again and {ENCODING_ADVICE}. To convert it, call "
            "write_file with encoding=utf-8."
        ) from error
