"""The look. Only the terminal's own palette is used, and no background, so light and dark themes work."""

PLAIN = ""
BOLD = "bold"
DIM = "dim"
ACCENT = "ansicyan"
STRONG = "ansicyan bold"
GOOD = "ansigreen"
CAUTION = "ansiyellow"
BAD = "ansired"
BUSY = "ansimagenta"

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
FRAME_SECONDS = 0.1
UNFOLD_HINT = " (Ctrl+O shows all)"
