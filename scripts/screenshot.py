"""A picture of the terminal app: a pyte screen, laid out cell by cell and shot with Chromium.

    python scripts/screenshot.py OUT.png PROMPT [FLAG...]

Runs the real app in the current folder, and shoots it at the first question or at the run's end.
"""

import html
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pyte

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.terminal import ARMED, CTRL_D, IDLE, Terminal

pyte.graphics.TEXT[2] = "+blink"  # pyte has no dim, and the app never blinks.
CELL, ROW, MARGIN = 8.43, 19, 16
NAMES = ("background", "default", "red", "green", "brown", "blue", "magenta", "cyan")
THEMES = {
    "dark": ("#16181d", "#d7dae0", "#f0717b", "#8fc97a", "#e5c07b", "#61afef", "#c792ea", "#56c2d0"),
    "light": ("#ffffff", "#24292f", "#cf222e", "#116329", "#9a6700", "#0969da", "#8250df", "#1b7c83"),
}


def shoot(screen: pyte.Screen, path: Path, theme: str = "dark") -> None:
    colours = dict(zip(NAMES, THEMES[theme], strict=True))
    rows = max(y for y in range(screen.lines) if any(c.data.strip() for c in screen.buffer[y].values())) + 1
    cells = [_cell(screen, x, y, colours) for y in range(rows) for x in range(screen.columns)]
    font = f"font: 14px/{ROW}px 'DejaVu Sans Mono', monospace; white-space: pre"
    page = f'<meta charset="utf-8"><body style="background: {colours["background"]}; {font}">{"".join(cells)}'
    width, height = round(screen.columns * CELL) + 2 * MARGIN, rows * ROW + 2 * MARGIN
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "page.html").write_text(page, encoding="utf-8")
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
        flags += " --disable-component-update --disable-sync --hide-scrollbars"
        flags += " --no-sandbox" * (os.geteuid() == 0)
        places = [f"--user-data-dir={folder}/profile", f"--screenshot={path}", f"file://{folder}/page.html"]
        command = [shutil.which("chromium") or "chromium", *flags.split(), f"--window-size={width},{height}"]
        subprocess.run([*command, *places], check=True, capture_output=True, timeout=120)


def _cell(screen: pyte.Screen, x: int, y: int, colours: dict[str, str]) -> str:
    cell, cursor = screen.buffer[y][x], screen.cursor
    reverse = cell.reverse or (not cursor.hidden and (cursor.x, cursor.y) == (x, y))
    if not cell.data.strip() and not reverse and not cell.underscore:
        return ""
    ink = colours.get(cell.fg, colours["default"])
    style = f"position: absolute; left: {MARGIN + x * CELL:.2f}px; top: {MARGIN + y * ROW}px;"
    style += f"color: {colours['background']}; background: {ink};" if reverse else f"color: {ink};"
    style += "font-weight: bold;" * cell.bold + "font-style: italic;" * cell.italics
    style += "opacity: .6;" * cell.blink + "text-decoration: underline;" * cell.underscore
    return f'<span style="{style}">{html.escape(cell.data)}</span>'


def main(out: str, prompt: str, *flags: str) -> None:
    app = Terminal(*flags, cwd=Path.cwd(), size=(84, 40))
    try:
        app.wait(IDLE)
        app.say(prompt)
        app.wait(
            lambda: ARMED in app.text or re.search(f"(?s)(· \\d+ step|✗ ).*{IDLE}", app.text), patience=900
        )
        shoot(app.screen, Path(out).absolute())
        app.press(CTRL_D)
        app.ended()
    finally:
        app.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
