"""Tenuto: an agent runtime for long, unattended runs.

The public names are listed in `__init__.pyi`. Each is imported on first use, for a quick start.
"""

from functools import cache


@cache
def _modules() -> dict[str, str]:
    stub = __loader__.get_data(f"{__file__.rpartition('.')[0]}.pyi").decode()
    imports = [line.split() for line in stub.splitlines() if line.startswith("from ")]
    return {words[3]: words[1] for words in imports}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "__all__":
        return sorted(_modules())
    if name not in _modules():
        raise AttributeError(f"module 'tenuto' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(_modules()[name]), name))


def __dir__() -> list[str]:
    return sorted(_modules())
