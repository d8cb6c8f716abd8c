"""An image in a tool's result that the provider refuses, which would fail each later request too."""

import re
from dataclasses import replace

from msgspec import structs

from tenuto.core.errors import ModelError
from tenuto.core.messages import Message, ToolResult
from tenuto.core.model import Request
from tenuto.util.text import as_notice

_ABOUT_IMAGES = re.compile(r"image|vision|multi.?modal|content must be a string", re.IGNORECASE)
_LEFT_OUT = "\n" + as_notice("The provider refused an image, so the images of all results are left out.")


class RefusedImages:
    """Remembered for each conversation, so that one bad file leaves the others their images."""

    def __init__(self) -> None:
        self._conversations: set[str] = set()

    def applied(self, request: Request) -> Request:
        if request.conversation not in self._conversations:
            return request
        messages = [_as_text(message) for message in request.messages]
        return replace(request, messages=messages, memo=request.memo.setdefault(self, {}))

    def learn(self, request: Request, body: object, fault: ModelError) -> ModelError:
        """A passing fault, if leaving the images out may cure this one. The user's own images always stay."""
        sent = any(isinstance(message, ToolResult) and message.images for message in request.messages)
        if not (sent and fault.kind in ("permanent", "settings") and _ABOUT_IMAGES.search(str(body))):
            return fault
        self._conversations.add(request.conversation)
        return ModelError(f"{fault} Images in tool results are left out from here on.")


def _as_text(message: Message) -> Message:
    if isinstance(message, ToolResult) and message.images:
        return structs.replace(message, content=message.content + _LEFT_OUT, images=())
    return message
