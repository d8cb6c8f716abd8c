"""The sections on the work's finish: its checks and verdicts, and its diff."""

from tenuto.core.fold.run_state import RunState
from tenuto.report.html.markup import Child, Markup, prose, tag
from tenuto.report.html.transcript import coloured_diff
from tenuto.report.verification import Judgement, headline, is_verified, judgements, protected_files_put_back
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.diff import Diff, FileDiff

OPEN_LINES = 300
"""A diff up to this long starts unfolded."""
MOST_FILES = 500
MOST_CHARS = 2_000_000


def verification(run: RunState) -> Markup | None:
    judged, put_back = judgements(run), protected_files_put_back(run)
    if not (judged or put_back):
        return None
    notes = [tag(f"p.why.{'good' if is_verified(run) else 'partial'}", headline(run))]
    if put_back:
        notes.append(
            tag("p.why.partial", f"Protected files were changed, and put back: {', '.join(put_back)}")
        )
    rows = [_judgement(each, run.attempt > 1, is_open=each is judged[-1]) for each in judged]
    return tag("div.card", notes, tag("div.rows", rows) if rows else None, id="verification")


def changes(diff: Diff) -> Markup | None:
    if not (diff.files or diff.missing):
        return None
    is_open, chars, rows = sum(file.patch.count(b"\n") for file in diff.files) <= OPEN_LINES, 0, []
    for file in diff.files[:MOST_FILES]:
        chars += len(file.patch)
        rows.append(_file(file, is_open=is_open, shown=chars <= MOST_CHARS or len(file.patch) < 2_000))
    more = [f"`tenuto diff` has {rest:,} more files."] if (rest := len(diff.files) - MOST_FILES) > 0 else []
    notes = [tag("p.why.partial", text) for text in (*diff.missing, *more)]
    return tag("div", notes, tag("div.rows", rows) if rows else None, id="changes")


def _judgement(judged: Judgement, with_attempt: bool, *, is_open: bool) -> Markup:
    summary = (
        tag("span.gist", tag("b", judged.kind), tag("code", one_line(judged.subject))),
        tag("span.facts", f"attempt {judged.attempt}") if with_attempt else None,
        tag(f"span.badge.{'good' if judged.passed else 'bad'}", judged.outcome),
    )
    is_review = judged.kind == "Review"
    body = tag("div.findings", prose(judged.text)) if is_review else tag("pre", judged.text or "No output.")
    return _row(summary, body, is_open)


def _file(file: FileDiff, *, is_open: bool, shown: bool) -> Markup:
    head, mark, hunks = file.text.partition("\n@@")
    status = next((word for word in ("new", "deleted") if f"\n{word} file mode" in head), "")
    status = "renamed" if "\nrename from " in head else status
    counts = file.counts
    size = (tag("span.good", f"+{counts[0]}"), " ", tag("span.bad", f"-{counts[1]}")) if counts else "binary"
    summary = tag("span.gist", tag("code", file.path), tag("span.muted", status)), tag("span.facts", size)
    body = (
        coloured_diff((mark + hunks).lstrip("\n") or head) if shown else tag("pre", "Too long to show here.")
    )
    return _row(summary, body, is_open)


def _row(summary: Child, body: Markup, is_open: bool) -> Markup:
    return tag("details.row", tag("summary", summary), body, open=is_open)
