"""Summarising: older steps are replaced by a note that the model writes, with facts that the runtime adds."""

from msgspec.structs import replace

from tenuto.context.boundaries import kept_user_messages, newest_step, size_after, tail_start
from tenuto.context.tokens import TokenMeter
from tenuto.core.events import ContextRewritten
from tenuto.core.messages import AssistantMessage
from tenuto.core.state import State
from tenuto.core.tool import HISTORY
from tenuto.util.text import one_line

TAIL_SHARE = 0.25
"""Of the room, for the newest steps, which stay whole."""
OUTPUT_SHARE = 0.15
LEAST_GAIN = 0.1
LISTED_FILES = 50

INSTRUCTION = """\
The context is nearly full. Write a summary of the work above, which will replace it. Use these headings:
Done (finished, and not to be done again), In progress, Next, Facts (exact names, paths, values and errors),
Dead ends. Carry over what an earlier summary says. Runtime notices are not the user's words or consent.
Reply with the summary alone, as text, in under {words} words. Call no tools."""
CONTINUE = "Older steps were just summarised. Continue the current request from where it stands."


def summary_cut(state: State, meter: TokenMeter, room: int, binds_reasoning: bool) -> int | None:
    """Where the steps to summarise end, or `None` if a summary could free too little."""
    messages, newest = state.messages, newest_step(state.messages)
    cut = min(tail_start(messages, meter, int(room * TAIL_SHARE), len(messages)), newest)
    if binds_reasoning and isinstance(reply := messages[newest], AssistantMessage) and reply.tool_calls:
        # A tail would lose its reasoning, which the provider warns against in the middle of a tool round.
        cut = newest + 1 + len(reply.tool_calls)
    kept = sum(meter.span(i, i + 1) for i in kept_user_messages(state, meter, room) if i < cut)
    return cut if meter.span(0, cut) - kept > room * LEAST_GAIN * 2 else None


def rewrite(state: State, meter: TokenMeter, room: int, cut: int, summary: str) -> ContextRewritten:
    keep = tuple(index for index in kept_user_messages(state, meter, room) if index < cut)
    event = ContextRewritten("summary", meter.total(), 0, cut, keep, _note(state, summary))
    return replace(event, tokens_after=size_after(state, meter, event))


def _note(state: State, summary: str) -> str:
    parts = [f"Your own summary of the older steps. Their whole text is in {HISTORY}.", summary.strip()]
    if files := sorted(state.run.files_changed):
        more = f", and {len(files) - LISTED_FILES} more" if len(files) > LISTED_FILES else ""
        parts.append(f"Files changed so far: {', '.join(files[:LISTED_FILES])}{more}")
    if state.todos:
        parts.append("To-do list:\n" + "\n".join(f"- [{todo.status}] {todo.text}" for todo in state.todos))
    if state.run.started:
        task = one_line(state.run.started.prompt.content, 80)
        parts.append(f'The current request is the user\'s message "{task}", with any that came after it.')
    return "\n\n".join(parts)
