"""A unified diff, in colour and with line numbers."""

from tenuto.session.diffs import rows_of
from tenuto.terminal.render.lines import Line, folded, hanging, spelled_out
from tenuto.terminal.render.theme import BAD, BOLD, DIM, GOOD, PLAIN, UNFOLD_HINT

_STYLES = {"+": GOOD, "-": BAD, " ": PLAIN}


def diff_lines(diff: str, width: int, *, most: int | None = None, names: bool = False) -> list[Line]:
    rows = [(sign, at, spelled_out(text)) for sign, at, text in rows_of(diff) if names or sign != "="]
    digits = len(str(max((number for _, number, _ in rows), default=0)))
    lines: list[Line] = []
    for index, (sign, number, text) in enumerate(rows):
        if most and len(lines) >= most:
            return [*lines, [(DIM, f"… {len(rows) - index:,} more lines{UNFOLD_HINT}")]]
        if sign in _STYLES:
            text = text if not most or len(text) <= width * 3 else text[: width * 3] + "…"
            parts = folded([(_STYLES[sign], text)], max(width - digits - 3, 2))
            lines += hanging((DIM, f"{number:>{digits}} "), hanging((_STYLES[sign], f"{sign} "), parts))
        else:
            lines += [[]] if sign and lines else []
            lines += folded([(BOLD if sign else DIM, text)], width)
    return lines


def diff_size(diff: str) -> Line:
    signs = [sign for sign, _, _ in rows_of(diff)]
    return [(_STYLES[sign], f" {sign}{signs.count(sign)}") for sign in "+-" if sign in signs]
