"""A message, from the prompt to the end of its run and the offer to go on."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from tenuto.core.budget import Budget
from tenuto.core.limits import check_text
from tenuto.core.messages import Image
from tenuto.core.result import Result
from tenuto.terminal.chat import Chat
from tenuto.terminal.input.mentions import attachments
from tenuto.terminal.input.question import Choice, Question
from tenuto.terminal.render.status import amount, clock, money
from tenuto.terminal.screen.transcript import STARTING
from tenuto.util.errors import TenutoError

_CAPS = {"iteration_limited": "iterations", "cost_capped": "cost_usd", "token_capped": "tokens"}


def composed(chat: Chat, typed: str) -> tuple[str, list[Image]]:
    """Files are looked for in what was typed, and not in a long paste."""
    workspace = chat.settings.workspace
    found = attachments(typed, workspace, chat.policy.path_denials("read_file", workspace))
    text = chat.controller.expand(typed) + found.text
    check_text(text, "message")
    for remark in found.remarks:
        chat.view.note(remark)
    return text, found.images


async def converse(chat: Chat, prompt: str | None, images: Sequence[Image] = ()) -> bool:
    """With no prompt, the last run is resumed. False if the run never began, so that nothing was stored."""
    result = await _follow(chat, prompt, images)
    began = result.run_id is not None
    while not chat.controller.inbox and (offer := _offer(chat, result)):
        label, budget = offer
        if not await agreed_to_go_on(chat, label):
            break
        result = await _follow(chat, None, budget=budget)
    return began


async def agreed_to_go_on(chat: Chat, label: str) -> bool:
    choices = [Choice(label, word="yes"), Choice("Stop here", word="no")]
    return await chat.view.ask(Question("Go on?", choices, unbidden=True, passing=True)) == 0


async def _follow(
    chat: Chat, prompt: str | None, images: Sequence[Image] = (), budget: Budget | None = None
) -> Result:
    assert chat.agent
    chat.transcript.begin(STARTING)
    starting = chat.agent.start(prompt, conversation=chat.conversation, images=images, budget=budget)
    async with starting as run:
        chat.run, chat.conversation = run, run.conversation
        chat.controller.news.set()
        try:
            async for event in run:
                chat.apply(event)
                if event.seq:  # Lets keys in, and frames out, while a backlog of events is read.
                    await asyncio.sleep(0)
            result = await run.result()
        finally:
            chat.run = None
    chat.view.call_back("Tenuto has finished" if result.ok else "Tenuto has stopped")
    return result


def steer(chat: Chat, typed: str) -> bool:
    """False if it must wait, as a message of its own: steering carries no images, and a run may just end."""
    assert chat.run
    text, images = composed(chat, typed)
    try:
        if not images:
            chat.run.steer(text)
    except TenutoError:
        return False
    return not images


def _offer(chat: Chat, result: Result) -> tuple[str, Budget | None] | None:
    """Each cap that fired is raised by as much as it first allowed."""
    first, budget, more = chat.settings.budget, chat.controller.meter.budget, []
    for field in (_CAPS[reason] for reason in result.limits_hit if reason in _CAPS):
        step = getattr(first, field) or getattr(budget, field)
        budget = replace(budget, **{field: getattr(budget, field) + step})
        more.append(
            money(step) if field == "cost_usd" else f"{amount(step)} {field.removesuffix('s' * (step == 1))}"
        )
    if result.stop_reason == "duration_capped" and (seconds := budget.duration or budget.timeout):
        more.append(clock(seconds))
    if more and result.stop_reason != "interrupted":
        return f"Go on, with {' and '.join(more)} more", budget
    if result.stop_reason in ("stalled", "timed_out") or (
        result.error_kind == "outage" and result.iterations
    ):
        return "Try again from here", None
    return None
