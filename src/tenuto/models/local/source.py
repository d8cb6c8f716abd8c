"""What a name such as `local:OWNER/REPO/FILE.gguf` stands for."""

import re
from dataclasses import dataclass
from pathlib import Path

from tenuto import home
from tenuto.util.errors import SettingsError

_EMBEDDED_REPO = "HuggingFaceTB/SmolLM3-3B"
_EMBEDDED_FILES = (
    "config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "model-00001-of-00002.safetensors",
    "model-00002-of-00002.safetensors",
)
_HUB_FILE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/((?:\w[^/]*/)*\w[^/]*\.gguf)", re.IGNORECASE)
_SPLIT = re.compile(r"(.+)-00001-of-(\d{5})\.gguf")


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    """The GGUF file. Once it exists, it is whole."""
    repo: str = ""
    files: tuple[str, ...] = ()
    """What to download from the hub's `repo` if the file is missing."""
    embedded: bool = False
    """The files are SmolLM3's safetensors, which must be packed."""


def parse_source(name: str) -> Source:
    if name == "local":
        # A change to the packing needs a new number in this name.
        path = home.cache_dir() / "models" / "SmolLM3-3B-Q4_0.v1.gguf"
        return Source(path, _EMBEDDED_REPO, _EMBEDDED_FILES, embedded=True)
    spec = name.removeprefix("local:")
    if not spec.strip():
        raise SettingsError("Name the model as local, local:PATH.gguf or local:OWNER/REPO/FILE.gguf.")
    try:
        path = Path(spec).expanduser().absolute()
        # A folder that is here means a mistyped file, whose name the hub has no business seeing.
        if not path.parent.is_dir() and (match := _HUB_FILE.fullmatch(spec)):
            repo, file = match.groups()
            return Source(home.cache_dir() / "models" / repo / file, repo, _with_other_parts(file))
        _check_is_gguf(path)
    except (OSError, RuntimeError, UnicodeError) as error:
        raise SettingsError(f"Can't read the model file {spec}: {error}") from None
    return Source(path)


def _with_other_parts(file: str) -> tuple[str, ...]:
    """A large model is split in numbered files. The first comes last, as it marks the whole as done."""
    if not (match := _SPLIT.fullmatch(file)):
        return (file,)
    stem, count = match.groups()
    return (*(f"{stem}-{part:05}-of-{count}.gguf" for part in range(2, int(count) + 1)), file)


def _check_is_gguf(path: Path) -> None:
    if not path.is_file():
        raise SettingsError(f"No model file at {path}. Use local:PATH.gguf or local:OWNER/REPO/FILE.gguf.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise SettingsError(f"{path} is not a GGUF file, which is the only kind that 'local' runs.")
