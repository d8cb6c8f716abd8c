"""Images and PDFs that a provider can't take. Left in the history, one would fail every later request."""

import re
from collections.abc import Container, Iterator, Sequence

from msgspec import Struct, field, structs

from tenuto.core.content.images import dimensions
from tenuto.core.errors import ModelError, ToolError
from tenuto.core.messages import PDF, AssistantMessage, File, Image, Message, ToolResult, UserMessage
from tenuto.core.model import Request
from tenuto.models.base.body import as_file_text, attachments_of, with_messages
from tenuto.models.base.faults import Refusal
from tenuto.util.text import as_notice, one_line

_ABOUT_IMAGES = r"(?i)image|vision|multi.?modal|content must be a string|unsupported mime"
_NO_VISION = (
    r"(?i)unknown variant .{1,2}image|support\w* (?:for )?(?:image|vision|multi.?modal)(?!\W*(?:type|format))"
    r"|(?:image input|images|image_url|vision) (?:is|are) (?:not |only )|not (?:a )?(?:multi.?modal|vision)"
    r"|content must be a string|missing data required for image"
)
_ABOUT_PDFS = (
    r"(?i)pdf|\b(?:document|file)s?\b|file_|content\W{1,3}(?:\d\W+)?(?:type|part|block|must)|multi.?modal"
)
_SINGLE_TRIES = 6
_TEXTS_KEPT = 64


class _Refused(Struct):
    """What is kept from one conversation. Images are known by the hash of their data."""

    pdfs: bool = False
    all_images: bool = False
    images: frozenset[int] = frozenset()
    reason: str = ""
    # The search for the image at fault, where a refusal doesn't say which it is.
    trying: frozenset[int] = frozenset()
    untried: list[frozenset[int]] = field(default_factory=list)


class Attachments:
    """Refusals are remembered for each conversation, so that one bad file leaves the others as they are."""

    def __init__(self, takes_pdf: bool, refused_types: Container[str] = ()) -> None:
        self._takes_pdf, self._refused_types = takes_pdf, refused_types
        self._refused: dict[str, _Refused] = {}
        self._texts: dict[int, str] = {}

    async def applied(self, request: Request, warnings: list[str]) -> Request:
        """The request with its PDFs as text and its images as notes, wherever that is needed."""
        refused = self._refused.get(request.conversation)
        if refused is None and self._takes_pdf and not self._refused_types:
            return request
        refused = refused or _Refused()
        as_text = refused.pdfs or not self._takes_pdf
        texts = {hash(pdf.data): await self._text(pdf) for pdf in _pdfs(request.messages)} if as_text else {}
        left_out = refused.images | refused.trying
        if texts:
            warnings.append(
                "PDFs are sent as their text, without pictures, since this model can't take them."
            )
        if left_out or refused.all_images:
            which = "Images in tool results are" if refused.all_images else "An image in a tool's result is"
            warnings.append(f"{which} left out, because the provider refused it.")

        def note(image: Image) -> str:
            if image.media_type in self._refused_types:
                kind = image.media_type.removeprefix("image/").upper()
                return f"An image is left out: this model can't take a {kind}. Convert it to PNG."
            if image.media_type != PDF and (refused.all_images or hash(image.data) in left_out):
                return f"An image is left out, because the provider refused it: {refused.reason}"
            return ""

        def change(message: Message) -> Message:
            if as_text and (pdfs := list(_pdfs([message]))):
                message = _without_pdfs(message, "".join(texts[hash(pdf.data)] for pdf in pdfs))
            # The user's own images always stay: an answer without them would mislead.
            if isinstance(message, ToolResult) and any(notes := [note(image) for image in message.images]):
                kept = tuple(image for image, why in zip(message.images, notes, strict=True) if not why)
                told = as_notice("\n".join(filter(None, notes)))
                return structs.replace(message, content=f"{message.content}\n{told}", images=kept)
            return message

        return with_messages(request, Attachments, (as_text, refused.all_images, left_out), change)

    def accepted(self, conversation: str) -> None:
        if refused := self._refused.get(conversation):
            refused.images, refused.trying, refused.untried = refused.images | refused.trying, frozenset(), []

    def learn(self, request: Request, fault: Refusal) -> bool:
        """Leave out more of `request`, which is as the loop gave it. False if that can't be the cure."""
        refused = self._refused.get(request.conversation) or _Refused()
        too_large = fault.kind == "overflow" and any(_pdfs(_unanswered(request.messages)))
        about_pdfs = fault.row.adaptable and re.search(_ABOUT_PDFS, fault.text) and fault.row.name != "image"
        if (
            self._takes_pdf
            and not refused.pdfs
            and (too_large or (about_pdfs and any(_pdfs(request.messages))))
        ):
            refused.pdfs = True
        elif not (fault.row.adaptable and _leave_out_images(refused, request.messages, fault)):
            return False
        self._refused[request.conversation] = refused
        return True

    async def _text(self, pdf: Image | File) -> str:
        from tenuto.workspace.files.documents import pdf_text

        name, text = getattr(pdf, "name", ""), self._texts.get(hash(pdf.data))
        if text is None:
            try:
                text = await pdf_text(pdf.data)
            except ToolError as error:
                if isinstance(pdf, File):
                    raise ModelError(
                        f"This model needs the text of {name or 'the PDF'}. {error}", "settings"
                    ) from None
                text = str(error)
            if len(self._texts) >= _TEXTS_KEPT:
                del self._texts[next(iter(self._texts))]
            self._texts[hash(pdf.data)] = text
        return as_file_text(name, text)


def _leave_out_images(refused: _Refused, messages: Sequence[Message], fault: Refusal) -> bool:
    sent = [image for image in _result_images(messages) if hash(image.data) not in refused.images]
    if refused.all_images or not sent or not re.search(_ABOUT_IMAGES, fault.text):
        return False
    refused.reason = one_line(str(fault).partition(": ")[2], 200)
    if re.search(_NO_VISION, fault.text):
        refused.all_images, refused.reason = True, "this model can't see images."
    elif named := _described(sent, fault.text):
        refused.images |= named
    elif refused.trying and not refused.untried:
        refused.trying = frozenset()  # The fault was not in any of these.
        return False
    else:
        refused.untried = refused.untried or _suspects(sent, _result_images(_unanswered(messages)))
        refused.trying = refused.untried.pop(0)
    return True


def _described(images: Sequence[Image], refusal: str) -> frozenset[int]:
    """The images that are past a limit that the refusal names."""
    if limit := re.search(r"(?i)(\d{3,5}) ?(?:pixels|px)", refusal):
        images = [image for image in images if max(dimensions(image.data) or (0,)) > int(limit[1])]
    elif limit := re.search(r"(\d{1,3}) ?MB", refusal):
        images = [image for image in images if len(image.data) * 4 / 3 > int(limit[1]) * 2**20]
    elif limit := re.search(r"(?i)(?:at most|maximum of|up to|more than) (\d{1,4}) image", refusal):
        images = images[: max(len(images) - int(limit[1]), 0)]
    return frozenset(hash(image.data) for image in images) if limit else frozenset()


def _suspects(sent: Sequence[Image], newest: Sequence[Image]) -> list[frozenset[int]]:
    """What to leave out, in turn: one image at a time, the newest and largest first, and at last all."""
    by_size = sorted(newest, key=lambda image: max(dimensions(image.data) or (2**31,)), reverse=True)
    keys = list(dict.fromkeys(hash(image.data) for image in (*by_size, *reversed(sent))))
    groups = [*([key] for key in keys[:_SINGLE_TRIES]), [hash(image.data) for image in newest], keys]
    return list(dict.fromkeys(frozenset(group) for group in groups if group))


def _unanswered(messages: Sequence[Message]) -> Sequence[Message]:
    replies = [index for index, message in enumerate(messages) if isinstance(message, AssistantMessage)]
    return messages[replies[-1] + 1 :] if replies else messages


def _result_images(messages: Sequence[Message]) -> list[Image]:
    results = (message for message in messages if isinstance(message, ToolResult))
    return [image for result in results for image in result.images if image.media_type != PDF]


def _pdfs(messages: Sequence[Message]) -> Iterator[Image | File]:
    return (one for message in messages for one in attachments_of(message) if one.media_type == PDF)


def _without_pdfs(message: Message, text: str) -> Message:
    assert isinstance(message, UserMessage | ToolResult)
    images = tuple(image for image in message.images if image.media_type != PDF)
    if isinstance(message, UserMessage):
        message = structs.replace(
            message, files=tuple(file for file in message.files if file.media_type != PDF)
        )
    return structs.replace(message, content=text + message.content, images=images)
