"""The chart: a panel of bars for each measure, on a linear scale from zero."""

from benchmarks.peers.contenders import FRAMEWORKS

PANELS = [
    ("CPU for 1,000 steps", "seconds, lower is better", "steps", "cpu", "{:.1f}"),
    ("Start to first request", "seconds, lower is better", "start", "seconds", "{:.2f}"),
    ("Peak memory at 1,000 steps", "MB, lower is better", "steps", "megabytes", "{:.0f}"),
    ("500 runs at once", "steps a second, higher is better", "crowd", "rate", "{:,.0f}"),
]
ROWS = {"tenuto": "Tenuto", "floor": "bare SDK loop", **{name: name for name in FRAMEWORKS}}
WIDTH, LABELS, BARS, ROW, HEAD = 430, 150, 220, 24, 62
HEIGHT = HEAD + ROW * len(ROWS) + 8
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 15px; font-weight: 600 }
.unit { fill: #59636e } text.tenuto { font-weight: 600 }
rect { fill: #8c959f } rect.tenuto { fill: #0969da } rect.floor { fill: #d1d9e0 } rect.paper { fill: #fff }
"""


def chart(results: dict) -> str:
    size = f'width="{2 * WIDTH}" height="{2 * HEIGHT + 8}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {2 * WIDTH} {2 * HEIGHT + 8}" {size}>',
        f"<title>Tenuto beside its peers</title><style>{STYLE}</style>",
        f'<rect class="paper" {size} rx="6"/>',
    ]
    for index, (title, unit, part, key, form) in enumerate(PANELS):
        values = {name: results[part][name][key] for name in ROWS}
        parts.append(f'<g transform="translate({index % 2 * WIDTH} {index // 2 * HEIGHT})">')
        parts.append(f'<text class="title" x="16" y="28">{title}</text>')
        parts.append(f'<text class="unit" x="16" y="46">{unit}</text>')
        for row, (name, value) in enumerate(values.items()):
            top, length = HEAD + row * ROW, BARS * value / max(values.values())
            text = f'<text class="{name}" y="{top + 12}"'
            parts.append(f'{text} x="{LABELS}" text-anchor="end">{ROWS[name]}</text>')
            parts.append(
                f'<rect class="{name}" x="{LABELS + 8}" y="{top}" width="{length:.1f}" height="16"/>'
            )
            parts.append(f'{text} x="{LABELS + 14 + length:.1f}">{form.format(value)}</text>')
        parts.append("</g>")
    return "\n".join([*parts, "</svg>\n"])
