"""A fuzzer's bytes, read as a series of choices. A small change to them is a small change to the input."""

import json

PIECES = (
    *("a", "word ", "0", " ", "\n", "\r\n", "\t", '"', "\\", "{", "}", "{}", ":", "é", "漢", "😀", "\u2028"),
    *("\x85", "\ufeff", "data: ", "[DONE]", "null", "<runtime-notice>"),
)
JUNK = (
    *(None, True, False, 0, -1, 1, 1.5, 2**70, 1e308, float("nan"), "", "x", "\ud83d", "\0", "{", "stop"),
    *([], [None], [[]], ["x"], [{}], {}, {"type": None}, {"text": 1}, {"\ud83d": 1}),
)


class Choices:
    """Once the bytes run out, each choice is the first."""

    def __init__(self, data):
        self._bytes = iter(data)

    def below(self, count):
        value = next(self._bytes, 0)
        return (value if count <= 256 else value * 256 + next(self._bytes, 0)) % count

    def pick(self, *options):
        return options[self.below(len(options))]

    def some(self, most):
        return range(self.below(most + 1))

    def text(self, pieces=PIECES, most=6):
        return "".join(self.pick(*pieces) for _ in self.some(most))

    def arguments(self, depth=2):
        return {self.text(most=2): self._value(depth) for _ in self.some(2)}

    def _value(self, depth):
        kind = self.below(4 if depth else 2)
        if kind < 2:
            return self.pick(1, -2.5, None, True) if kind else self.text()
        return self.arguments(depth - 1) if kind == 2 else [self._value(depth - 1) for _ in self.some(2)]

    def spoil(self, value):
        """Decoded JSON with one part dropped, or replaced by junk."""
        if not value or not isinstance(value, dict | list) or self.below(8) == 7:
            return json.loads(json.dumps(self.pick(*JUNK)))
        copy = value.copy()
        key = self.pick(*(copy if isinstance(copy, dict) else range(len(copy))))
        if self.below(8) == 7:
            del copy[key]
        else:
            copy[key] = self.spoil(copy[key])
        return copy

    def garble(self, data):
        """Bytes with a few spans dropped, doubled or overwritten."""
        for _ in range(1 + self.below(3)):
            start = self.below(len(data) + 1)
            end = start + self.below(24)
            middle = self.pick(b"", data[start:end] * 2, bytes([self.below(256)]))
            data = data[:start] + middle + data[end:]
        return data
