"""What the user is told about an undo."""

import shlex
from collections.abc import Iterable, Mapping

from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.plan import Plan
from tenuto.workspace.checkpoints.records import Step, within

_NAMED = 20
_HEADS = "refs/heads/"


def caveats(plan: Plan) -> list[str]:
    """What to show under the diff."""
    lines = [f"Remove folder: {one_line(path)}" for path in reversed(plan.remove_folders)]
    lines += [f"Make folder: {one_line(path)}" for path in plan.make_folders]
    lines += [
        f"Set the mode of {one_line(path)} to {new.permissions:o}"
        for path, (old, new, _) in plan.files.items()
        if old and new and old.kind == new.kind and old.permissions != new.permissions
    ]
    places = set(plan.moved.values())
    lines += conflict_lines({path: why for path, why in plan.conflicts.items() if not within(path, places)})
    lines += [
        f"{one_line(source)} is ignored, and is left where the run moved or copied it: {one_line(place)}. "
        "Move it back yourself, then undo again for anything that it replaced."
        for source, place in plan.moved.items()
    ]
    if plan.edited_between:
        lines.append(f"Put back as you edited it during the run: {some(plan.edited_between)}")
    if plan.other_runs:
        lines.append(f"Left alone, as another run's: {some(plan.other_runs)}")
    lines += [f"Lost, can't be put back: {some(paths)} ({why})" for why, paths in _by_reason(plan.lost)]
    lines += plan.remains
    lines += [f"Not covered ({why}): {some(paths)}" for why, paths in _by_reason(plan.not_covered)]
    return [*lines, plan.hint] if plan.hint else lines


def _by_reason(reasons: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    return [(why, [path for path in reasons if reasons[path] == why]) for why in sorted({*reasons.values()})]


def conflict_lines(conflicts: Mapping[str, str]) -> list[str]:
    return [f"Conflict, left alone: {one_line(path)} ({one_line(why)})" for path, why in conflicts.items()]


def some(paths: list[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(one_line(path) for path in paths[:_NAMED]) + more


def branch_lines(steps: Iterable[Step], now: Mapping[str, str]) -> list[str]:
    """The commits and branches that the steps left in the user's repository, each with the way back."""
    first: dict[str, str | None] = {}
    for step in steps:
        first = {name: old for name, (old, _) in step.refs.items()} | first
    head, lines = first.pop("HEAD", now.get("HEAD")), []
    if not now and first:
        return []  # The repository itself is gone, which is named as lost.
    if head and head != now.get("HEAD"):
        # Unlike a checkout, these commands leave the files as the undo put them.
        back = f"symbolic-ref HEAD {_word(head)}" if "/" in head else f"update-ref --no-deref HEAD {head}"
        lines.append(
            f"The repository is still on {_short(now.get('HEAD', 'no branch'))}, and was on {_short(head)}. "
            f"To go back: git {back} && git reset -q"
        )
    for ref, old in sorted(first.items()):
        name, new = _word(ref.removeprefix(_HEADS)), now.get(ref)
        # Runs in other worktrees make and move such branches at any time.
        if old == new or (ref.startswith(f"{_HEADS}tenuto/") and ref != now.get("HEAD")):
            continue
        if not ref.startswith(_HEADS):
            back = f"git update-ref {_word(ref)} {old}" if old else f"git update-ref -d {_word(ref)}"
            what = "is new" if not old else "was moved" if new else "was deleted"
            lines.append(f"{one_line(ref)} {what}. To go back: {back}")
        elif not old:
            back = f"git update-ref -d {_word(ref)}" if not head else f"git branch -D {name}"
            lines.append(
                f"The new branch {name} remains, at commit {_short(new or '')}. To delete it: {back}"
            )
        elif not new:
            lines.append(f"The branch {name} was deleted. To bring it back: git branch {name} {old[:12]}")
        else:
            back = f"git reset {old[:12]}" if ref == head else f"git branch -f {name} {old[:12]}"
            lines.append(f"The commits on {name} remain, up to {_short(new)}. To go back: {back}")
    return lines


def _short(head: str) -> str:
    return one_line(head.removeprefix(_HEADS)) if "/" in head else head[:12]


def _word(text: str) -> str:
    return shlex.quote(one_line(text, 500))
