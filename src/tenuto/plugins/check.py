from typing import Any

from tenuto.core.plugin import Plugin
from tenuto.plugins.finish.options import FinishOptions


def Check(check: Any) -> Plugin:
    return FinishOptions(check=check).around([], [], private=None)[0]
