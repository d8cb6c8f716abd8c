"""Reading the small files that people write by hand, however they were saved."""

from pathlib import Path

from tenuto.util.errors import SettingsError
from tenuto.util.text import MB, decode


def read_text(path: Path, limit: int = MB) -> str:
    try:
        if path.exists() and not path.is_file():
            raise SettingsError(f"{path} is not a regular file.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise SettingsError(f"Can't read {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise SettingsError(f"{path} is larger than {limit / MB:g} MB. Use a smaller file.")
    return decode(data)
