"""The transcript: a row for each step and each thing that the runtime did, folded until it is wanted."""

from base64 import b64encode
from collections.abc import Iterable, Iterator

from tenuto.core.events import RunStarted
from tenuto.core.messages import Artifact, Image
from tenuto.core.usage import Usage
from tenuto.report.html.markup import Child, Markup, tag
from tenuto.report.html.notes import Note, note_of
from tenuto.report.steps import AgentLog, Call, Turn
from tenuto.session.describe import as_text, call_line
from tenuto.session.figures import duration, money, short
from tenuto.util.text import MB, one_line

LARGEST_PICTURE = 2 * MB
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DIFF_LINES = {"+": "ins", "-": "del", "@": "span.muted"}


def transcript(log: AgentLog) -> Markup:
    controls = tag(
        "div.controls",
        tag("input", type="search", id="search", placeholder="Search the transcript", aria_label="Search"),
        tag("span.muted", id="found", role="status"),
        tag("label", tag("input", type="checkbox", id="trouble"), "Errors and guards"),
        tag("button", "Unfold all", id="unfold"),
        tag("button", "Fold all", id="fold"),
    )
    return tag("div", controls, tag("div.rows", _rows(log), id="rows"))


def in_and_out(usage: Usage) -> str:
    return f"{short(usage.input_tokens)} in, {short(usage.output_tokens)} out"


def _rows(log: AgentLog) -> Iterator[Markup]:
    number = 0
    for entry in log.entries:
        if isinstance(entry, Turn):
            number += entry.is_step
            yield _turn(entry, number, None if log.path or not entry.is_step else f"step-{number}")
        elif isinstance(entry, AgentLog):
            summary = tag("summary", tag("span.number"), tag("span.gist", tag("b", "The reviewer's steps")))
            yield tag("details.row", summary, tag("div.body", tag("div.rows", _rows(entry))))
        elif note := note_of(entry):
            yield _note_row(note, entry.prompt.images if isinstance(entry, RunStarted) else ())


def _note_row(note: Note, images: Iterable[Image]) -> Markup:
    trouble = "trouble" if note.kind in ("nudge", "stop", "retry") else ""
    gist = tag(
        "span.gist",
        tag(f"b.{note.kind}", note.label),
        " ",
        tag("span.brief", one_line(note.text)),
    )
    return tag(
        f"details.row.is-{note.kind}.{trouble}",
        tag("summary", tag("span.number"), gist),
        tag("div.body", tag("div.text", note.text), map(_attachment, images)),
    )


def _turn(turn: Turn, number: int, anchor: str | None) -> Markup:
    reply, message = turn.reply, turn.reply.message
    failed = sum(made.failed for made in turn.calls)
    calls = one_line(", ".join(call_line(made.call.name, made.call.arguments) for made in turn.calls[:8]))
    label = {"closing": "Closing answer", "summary": "Summary"}.get(reply.purpose)
    summary = tag(
        "summary",
        tag("span.number", f"{number:,}" if turn.is_step else ""),
        tag(
            "span.gist",
            label and tag("b", label),
            calls and tag("code", calls),
            tag("span.brief", one_line(message.content)),
        ),
        tag("span.badge.bad", f"{failed} failed" if failed > 1 else "failed") if failed else None,
        tag("span.facts", in_and_out(reply.usage) + (f", {money(reply.cost_usd)}" if reply.cost_usd else "")),
    )
    body = tag(
        "div.body",
        _folded("Notice sent with the request", turn.request.notice if turn.request else None),
        _folded("Reasoning", message.reasoning),
        message.content and tag("div.text", message.content),
        map(_attachment, message.artifacts),
        map(_call, turn.calls),
    )
    return tag(f"details.row.{'trouble' if failed else ''}", summary, body, id=anchor)


def _folded(label: str, text: str | None) -> Child:
    return text and tag("details.aside", tag("summary", label), tag("div.text.muted", text))


def _call(made: Call) -> Markup:
    call, end = made.call, made.finished
    state = end.state.replace("_", " ") if end else "no result"
    facts = [duration(made.seconds)] if made.started and end else []
    facts += [f"{end.clipped_chars:,} characters clipped"] if end and end.clipped_chars else []
    heading = tag(
        "div.heading",
        tag("b", call.name),
        tag(f"span.badge.{'good' if state == 'ok' else 'bad'}", state),
        tag("span.facts", ", ".join(facts)),
    )
    arguments = [(tag("dt", name), tag("dd", as_text(value))) for name, value in call.arguments.items()]
    return tag(
        "div.call",
        heading,
        tag("dl", arguments) if arguments else None,
        tag("div.rows", _rows(made.child)) if made.child else None,
        (tag("pre", end.content), end.diff and coloured_diff(end.diff), map(_attachment, end.images))
        if end
        else None,
    )


def coloured_diff(diff: str) -> Markup:
    lines = diff.splitlines(keepends=True)
    return tag("pre", (tag(name, line) if (name := _DIFF_LINES.get(line[0])) else line for line in lines))


def _attachment(file: Image | Artifact) -> Markup:
    name = file.name if isinstance(file, Artifact) else ""
    label = f"{name} ({file.media_type}, {len(file.data):,} bytes)".strip()
    if file.media_type in _PICTURES and len(file.data) <= LARGEST_PICTURE:
        return tag("img", src=f"data:{file.media_type};base64,{b64encode(file.data).decode()}", alt=label)
    return tag("p.muted", label)
