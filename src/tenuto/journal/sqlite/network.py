"""A warning for a journal on a network file system, where two machines can corrupt SQLite's log."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

from tenuto.core.events import WarningRaised
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime

_NETWORK = re.compile(
    r"nfs4?|cifs|smb.*|afpfs|webdav|afs|ceph|lustre|gpfs|beegfs|9p|fuse\.(ssh|gluster|s3)fs"
)
WARNING = (
    "The journal {path} is on a network file system ({kind}). If two machines use it at once, it will be "
    "damaged. Set TENUTO_HOME to a local folder, or use a postgresql:// journal."
)


class NetworkWarning:
    def __init__(self, path: Path) -> None:
        self._path = path

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        if _NETWORK.fullmatch(kind := _file_system(self._path)):
            runtime.record(WarningRaised(WARNING.format(path=self._path, kind=kind)))
        yield


@cache
def _file_system(path: Path) -> str:
    import psutil

    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((mounts[folder] for folder in path.parents if folder in mounts), "")
