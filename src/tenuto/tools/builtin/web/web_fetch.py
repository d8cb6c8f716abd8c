"""`web_fetch`: a page as markdown, a PDF as text, or an image. Each redirect is judged like a new call."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tenuto.core.content import images
from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Effects, Permission, Tool, ToolContext, ToolOutput
from tenuto.permissions.policy import Policy, host_rule
from tenuto.tools.builtin.declare import Param, builtin
from tenuto.util.text import SAMPLE_BYTES, decode, encoding_of
from tenuto.workspace.files import documents

if TYPE_CHECKING:
    from tenuto.tools.builtin.web.download import Page, Target

FETCH_SECONDS = 60
MOST_REDIRECTS = 10


def web_fetch(policy: Policy) -> Tool:
    def permit(arguments: Arguments) -> Permission:
        target = _target(arguments)
        return replace(_judge(policy, target), preview=str(target.url))

    async def run(_: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                page = await _follow(policy, _target(arguments))
        except TimeoutError:
            return ToolOutput(f"The fetch timed out after {FETCH_SECONDS} seconds.", True, timed_out=True)
        return await _present(page)

    return builtin(
        "web_fetch",
        "Fetch a web page or PDF as text.",
        {"url": Param("string")},
        run,
        effects=_effects,
        permit=permit,
    )


def _target(arguments: Arguments) -> "Target":
    from tenuto.tools.builtin.web.download import Target

    return Target.parse(arguments["url"])


def _effects(arguments: Arguments) -> Effects:
    _target(arguments)
    return Effects(read_only=True, paths=())


def _judge(policy: Policy, target: "Target") -> Permission:
    permission = policy.judge_host(*target.origin)
    if permission.decision != "deny" and target.plainly_private and not policy.names_host(*target.origin):
        rule = str(host_rule(*target.origin))
        return Permission("ask", f"{target.host} is a private address, so it needs --allow '{rule}'", rule)
    return permission


async def _follow(policy: Policy, first: "Target") -> "Page":
    from tenuto.tools.builtin.web.download import Target, download

    # The first target has been permitted, perhaps by a person, who was told if it is plainly private.
    target = first
    for _ in range(MOST_REDIRECTS + 1):
        approved = target.origin == first.origin and first.plainly_private
        page = await download(target, private=approved or policy.names_host(*target.origin))
        if page.redirect is None:
            return page
        target = Target.parse(page.redirect, base=target)
        permission = _judge(policy, target)
        same = target.origin in (first.origin, (first.host, 443))
        if permission.decision == "deny" or (permission.decision == "ask" and not same):
            raise ToolError(f"The redirect to {target.url} was not followed: {permission.reason}.")
    raise ToolError(f"Gave up after {MOST_REDIRECTS} redirects.")


async def _present(page: "Page") -> ToolOutput:
    head = page.body[:SAMPLE_BYTES]
    looks_like_html = head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html"))
    if page.status < 400 and (media_type := images.image_type(head)):
        return images.image(page.body, media_type, page.url)
    if documents.is_pdf(head):
        text = await documents.pdf_text(page.body)
    elif "html" in page.media_type or (looks_like_html and not page.media_type.startswith("text/")):
        text = await documents.html_text(page.body, page.url, page.charset)
    elif encoding_of(head):
        text = _decode(page.body, page.charset)
    else:
        raise ToolError(f"{page.url} is not text, a PDF or an image, but {page.media_type or 'binary data'}.")
    if page.status >= 300:
        return ToolOutput(f"HTTP {page.status} from {page.url}\n{text[:2000]}", is_error=True)
    return ToolOutput(text or "[The page has no text. It may need JavaScript.]")


def _decode(body: bytes, charset: str | None) -> str:
    try:
        return body.decode(charset).removeprefix("\ufeff") if charset else decode(body)
    except (LookupError, ValueError):
        return decode(body)
