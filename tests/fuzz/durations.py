"""Durations. What is written in the documented way has its exact value, and nothing else gets a wrong one."""

import math
from fractions import Fraction
from itertools import groupby

from tenuto import Budget
from tenuto.config.values import duration
from tests.fuzz.choices import JUNK, Choices

UNITS = {"d": 86_400, "h": 3_600, "m": 60, "min": 60, "s": 1, "ms": Fraction(1, 1_000)}
TOKENS = (*"0159..  dhmsHMSe-+_,:\n", "min", "ms", "30", "inf", "nan", "٣", "²", "ſ", "9" * 20, "\0")


def check(data):
    choose = Choices(data)
    units = [unit for unit in ("d", "h", "m", "s", "ms") if choose.pick(False, True)] or [""]
    written = "".join(f"{1 + choose.below(999)}{choose.pick('', '.5')}{unit}" for unit in units)
    assert math.isclose(duration(written), seconds_in(written)), written

    value = choose.pick(choose.text(TOKENS, 8), choose.garble(written.encode()).decode("latin-1"), None)
    value = choose.pick(*JUNK) if value is None else value
    try:
        seconds = duration(value)
    except ValueError as error:
        assert "such as" in str(error), value
    else:
        assert math.isclose(seconds, seconds_in(str(value))), value
        assert Budget(duration=seconds).duration > 0


def seconds_in(text):
    """A second reader. It raises for text that is no duration."""
    try:
        return float(text)
    except ValueError:
        parts = ["".join(part).strip() for _, part in groupby(text.strip().lower(), str.isalpha)]
    sizes = [UNITS[unit] for unit in parts[1::2]]
    assert sizes == sorted(set(sizes), reverse=True), text
    return sum(Fraction(float(amount)) * size for amount, size in zip(parts[::2], sizes, strict=True))
