"""Attaching the files that a message names with @."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tenuto.core.content.images import IMAGE_BYTES, image, image_type
from tenuto.core.messages import Image
from tenuto.session.prompts import attached_file
from tenuto.util.errors import TenutoError
from tenuto.util.text import decode, encoding_of
from tenuto.workspace.files import open_regular
from tenuto.workspace.files.documents import is_pdf

INLINE_BYTES = 50_000
"""A larger file is only named, since the model can page through it and a prompt is never clipped."""
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')


@dataclass(slots=True)
class Attachments:
    text: str = ""
    images: list[Image] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def attachments(typed: str, workspace: Path, denied: Callable[[str], object]) -> Attachments:
    """An @word that names no file is left alone: it may be a decorator, or a person."""
    found = Attachments()
    names = (_existing(quoted or bare, workspace) for quoted, bare in _MENTION.findall(typed))
    for name in dict.fromkeys(filter(None, names)):
        path = Path(os.path.realpath(workspace / os.path.expanduser(name)))
        if rule := denied(str(path)):
            found.remarks.append(f"{name} is not attached: the rule --deny '{rule}' forbids it.")
            continue
        try:
            with open_regular(path) as file:
                _attach(found, name, file.read(IMAGE_BYTES + 1))
        except OSError as error:
            raise TenutoError(f"Can't attach {name}: {error.strerror}.") from error
    return found


def _existing(word: str, workspace: Path) -> str | None:
    names = (word, word.rstrip(".,;:!?)'\""))
    return next((name for name in names if os.path.isfile(workspace / os.path.expanduser(name))), None)


def _attach(found: Attachments, name: str, data: bytes) -> None:
    if media_type := image_type(data[:64]):
        found.images += image(data, media_type, name).images
    elif len(data) > INLINE_BYTES or is_pdf(data[:64]) or not encoding_of(data[:4096]):
        found.remarks.append(f"{name} is large, or not plain text. The model gets its path, to read it.")
    else:
        found.text += attached_file(name, decode(data))
