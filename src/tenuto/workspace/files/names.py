"""File names that look alike. A model can't tell a narrow space or a decomposed accent from the usual one."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path

_LOOKALIKES = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----", "\u200b\ufeff")


def folded(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFKC", name).translate(_LOOKALIKES)


def respelled(path: str) -> str:
    """The path, with each missing name replaced by the one name there that looks the same."""
    folder, name = os.path.split(path.rstrip("/"))
    if not name or os.path.lexists(path):
        return path
    folder = respelled(folder)
    alike = [each for each in _names_in(folder) if folded(each) == folded(name)]
    return os.path.join(folder, alike[0] if len(alike) == 1 else name)


def similar(path: Path) -> list[Path]:
    """What a missing path may have been meant for."""
    from difflib import get_close_matches

    missing = next((each for each in [*reversed(path.parents), path] if not os.path.lexists(each)), path)
    names = {folded(name).lower(): name for name in _names_in(str(missing.parent))[:5000]}
    close = get_close_matches(folded(missing.name).lower(), names, 3, cutoff=0.75)
    return [missing.parent / names[name] / path.relative_to(missing) for name in close]


def _names_in(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []
