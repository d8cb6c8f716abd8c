"""A program that turns the PDF or the HTML on its standard input into text. `documents` runs it."""

import io
import re
import resource
import sys
from contextlib import suppress
from urllib.parse import urljoin

_MEMORY_BYTES = 2 << 30
_CPU_SECONDS = 120


def pdf_text(data: bytes) -> str:
    import pypdf

    try:
        pages = [page.extract_text().strip() for page in pypdf.PdfReader(io.BytesIO(data)).pages]
    except pypdf.errors.FileNotDecryptedError:
        sys.exit("it needs a password.")
    if not any(pages):
        sys.exit("it has no text. It may be a scan, which needs OCR.")
    return "\n".join(f"[Page {number}]\n{text}\n" for number, text in enumerate(pages, 1))


def html_text(data: bytes, url: str, charset: str) -> str:
    import bs4
    import markdownify

    if not charset and not re.search(rb"(?i)<meta[^>]+charset", data[:4096]):
        with suppress(UnicodeDecodeError):
            charset = "utf-8" if data.decode() else ""
    soup = bs4.BeautifulSoup(data, "lxml", from_encoding=charset or None)
    title = soup.title.get_text(" ", strip=True) if soup.title else ""
    for tag in soup(["script", "style", "noscript", "template", "svg", "title", "iframe"]):
        tag.extract()
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in soup(name):
            target = str(tag.attrs.pop(attribute, ""))
            if target and not target.startswith(("data:", "javascript:", "#")):
                with suppress(ValueError):
                    tag[attribute] = urljoin(url, target)
    converter = markdownify.MarkdownConverter(
        heading_style="ATX", bullets="-", escape_underscores=False, escape_asterisks=False
    )
    try:
        text = converter.convert_soup(soup)
    except RecursionError:
        text = soup.get_text("\n", strip=True)
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return f"{title}\n\n{text}" if title and title not in text[:500] else text


def main(kind: str, *details: str) -> None:
    for limit, value in ((resource.RLIMIT_AS, _MEMORY_BYTES), (resource.RLIMIT_CPU, _CPU_SECONDS)):
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (value, value))
    data = sys.stdin.buffer.read()
    try:
        text = pdf_text(data) if kind == "PDF" else html_text(data, *details)
    except Exception as error:
        sys.exit(f"it is damaged ({error or type(error).__name__}).")
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
