"""Tenuto: an agent runtime for long, unattended runs.

The public names are listed in `__init__.pyi`. Each is imported on first use, for a quick start.
"""

import lazy_loader

_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("tenuto")
    return _import(name)
