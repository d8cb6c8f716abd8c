"""The messages of a conversation, in no provider's format.

Those that each step adds have `gc=False`. They can't be part of a cycle, and the garbage collector's pauses
would otherwise grow with the histories of all live runs.
"""

from typing import Any

from msgspec import Struct

PDF = "application/pdf"


class Image(Struct, frozen=True):
    """A picture in a prompt or a tool result."""

    data: bytes
    media_type: str = "image/png"


class File(Struct, frozen=True):
    """A document in a prompt: a PDF, or text."""

    data: bytes
    media_type: str
    name: str = ""


class Artifact(Struct, frozen=True):
    """A file that the model generated."""

    data: bytes
    media_type: str
    name: str = ""


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    """Unique in the conversation, once stored."""
    name: str
    arguments: dict[str, Any]
    problem: str | None = None
    """Why the arguments were unusable. They are then empty, and the call is never run."""


class Native(Struct, frozen=True):
    """A reply as its provider sent it, signatures included, for the adapter to send back."""

    api: str
    model: str
    data: Any


class _Message(Struct, frozen=True, omit_defaults=True, tag_field="role"):
    content: str

    @property
    def role(self) -> str:
        return str(self.__struct_config__.tag)


class UserMessage(_Message, frozen=True, tag="user"):
    """What the user said: a prompt, or steering."""

    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()


class AssistantMessage(_Message, frozen=True, tag="assistant", gc=False):
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    """The readable part of the model's reasoning."""
    artifacts: tuple[Artifact, ...] = ()
    native: Native | None = None


class ToolResult(_Message, frozen=True, tag="tool"):
    call_id: str
    name: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


class Notice(_Message, frozen=True, tag="notice"):
    """Stored text that the runtime wrote for the model. `content` has its `<runtime-notice>` tags."""


Message = UserMessage | AssistantMessage | ToolResult | Notice
