"""The images and files that go with a prompt."""

from collections.abc import Iterable

from tenuto.core.content.images import image, image_type
from tenuto.core.errors import ToolError
from tenuto.core.limits import PROMPT_BYTES
from tenuto.core.messages import PDF, File, Image
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact
from tenuto.util.text import MB, decode, encodable, encoding_of, one_line

PDF_BYTES = 32 * MB
_TEXT_ENDINGS = ("json", "jsonl", "xml", "yaml", "toml", "javascript", "sql", "x-sh", "csv")


def sort_attachments(images: Iterable[Image], files: Iterable[File]) -> tuple[list[Image], list[File]]:
    """Each goes by what it holds, whichever argument it came in. Text becomes UTF-8."""
    given = [*_checked("images", images), *_checked("files", files)]
    pictures, documents = [], []
    for each in given:
        kind = each.media_type.partition(";")[0].strip().lower()
        if each.data.startswith(b"%PDF-") or kind == PDF:
            documents.append(_pdf(each.data, getattr(each, "name", "")))
        elif kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS):
            documents.append(_text(each.data, kind, getattr(each, "name", "")))
        elif isinstance(each, Image) or kind.startswith("image/"):
            pictures.append(Image(each.data, kind))
        else:
            raise SettingsError(f"A file must be a PDF, text or an image, not {one_line(kind, 100)!r}.")
    return pictures, documents


def attachment(data: bytes, name: str) -> Image | File:
    """A file from disk, by what it holds."""
    if data.startswith(b"%PDF-"):
        return _pdf(data, name)
    if kind := image_type(data):
        try:
            return image(data, kind, one_line(name, 200)).images[0]
        except ToolError as error:
            raise SettingsError(str(error)) from None
    if not encoding_of(data):
        raise SettingsError(f"{_label(name)} isn't a PDF, text, or a PNG, JPEG, GIF or WebP image.")
    return _text(data, "text/plain", name)


def _checked(argument: str, values: object) -> list[Image | File]:
    wanted = f"{argument}= takes a list of {argument[:-1].title()}(data, media_type), with the data as bytes"
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        raise SettingsError(f"{wanted}, not a {type(values).__name__}.")
    given = list(values)
    for each in given:
        if not isinstance(each, Image | File):
            raise SettingsError(f"{wanted}. One is a {type(each).__name__}.")
        if not (isinstance(each.data, bytes | bytearray) and isinstance(each.media_type, str)):
            raise SettingsError(f"{wanted}. One holds a {type(each.data).__name__}.")
    return given


def _pdf(data: bytes, name: str) -> File:
    _check_size(data, name, PDF_BYTES)
    if b"%PDF-" not in data[:1024]:
        raise SettingsError(f"{_label(name)} isn't a PDF, though its media type says so.")
    return File(data, PDF, encodable(name))


def _text(data: bytes, kind: str, name: str) -> File:
    _check_size(data, name, PROMPT_BYTES)
    if not encoding_of(data):
        raise SettingsError(f"{_label(name)} isn't text, though its media type says so.")
    kind = kind if kind.startswith("text/") else "text/plain"
    return File(redact(encodable(decode(data))).encode(), kind, encodable(name))


def _check_size(data: bytes, name: str, limit: int) -> None:
    if len(data) > limit:
        raise SettingsError(f"{_label(name)} is larger than {limit // MB} MB. Send a part of it.")


def _label(name: str) -> str:
    return f"The file {one_line(name, 200)}" if name else "A file"
