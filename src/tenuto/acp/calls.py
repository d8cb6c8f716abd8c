"""A tool call as an editor shows it: its title, its kind, its file and its diff."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acp import schema

from tenuto.session.describe import subject_of
from tenuto.session.diffs import GAP, rows_of

_KINDS = {
    "read_file": "read",
    "list_files": "search",
    "grep": "search",
    "write_file": "edit",
    "edit_file": "edit",
    "apply_patch": "edit",
    "shell": "execute",
    "wait": "execute",
    "web_fetch": "fetch",
    "spawn_subagent": "think",
}


def call_fields(call_id: str, name: str, arguments: Mapping[str, Any], root: Path) -> dict[str, Any]:
    path = arguments.get("path") if name in _KINDS else None
    return {
        "tool_call_id": call_id,
        "title": f"{name} {subject_of(arguments)}".strip(),
        "kind": _KINDS.get(name, "other"),
        "raw_input": dict(arguments),
        "locations": [schema.ToolCallLocation(path=str(root / path))] if isinstance(path, str) else None,
    }


def text_content(text: str) -> list[Any]:
    return [schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))] if text else []


def code_content(text: str) -> list[Any]:
    """Editors read text as markdown, so it goes in a fence that nothing inside can close."""
    fence = "```"
    while fence in text:
        fence *= 2
    return text_content(f"{fence}\n{text.rstrip()}\n{fence}") if text.strip() else []


def diff_content(diff: str, root: Path) -> list[Any]:
    """One diff for each hunk. The journal keeps a unified diff, and not the file before and after."""
    hunks: list[tuple[str, list[str], list[str]]] = []
    remarks, last_sign = [], ""
    for sign, _, text in rows_of(diff):
        if sign == "=" or (not sign and text == GAP and hunks):
            hunks.append((text if sign else hunks[-1][0], [], []))
        elif sign and hunks:
            for side in _sides(sign, hunks[-1]):
                side.append(text + "\n")
        elif text.startswith("\\ No newline") and last_sign in ("+", "-", " ") and hunks:
            for side in _sides(last_sign, hunks[-1]):
                side[-1] = side[-1].removesuffix("\n")
        else:
            remarks.append(f"{hunks[-1][0]}: {text}" if hunks else text)
        last_sign = sign
    diffs = [
        schema.FileEditToolCallContent(
            path=str(root / name), old_text="".join(old) or None, new_text="".join(new)
        )
        for name, old, new in hunks
        if old or new
    ]
    return [*diffs, *code_content("\n".join(remarks))]


def _sides(sign: str, hunk: tuple[str, list[str], list[str]]) -> list[list[str]]:
    _, old, new = hunk
    return {"-": [old], "+": [new], " ": [old, new]}[sign]
