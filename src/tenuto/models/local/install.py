"""Put a model in the cache. Stopped anywhere, it leaves no file that looks whole, and goes on next time."""

import asyncio
import fcntl
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from tenuto.core.errors import ModelError
from tenuto.models.local.child import Child
from tenuto.models.local.download import RemoteFile, download, look_up, open_hub
from tenuto.models.local.source import Source
from tenuto.util.tasks import finish_in_thread, in_thread

Progress = Callable[[str], None]

_PACKED_SHARE = 0.31
"""The packed file's size, against the download's."""
_PERCENT_STEP = 5
"""Each report is an event and may be a line in a log, so there are few."""


async def install(source: Source, progress: Progress) -> None:
    work = source.path.with_name(f"{source.path.name}.incomplete")
    try:
        source.path.parent.mkdir(parents=True, exist_ok=True)
        async with _download_lock(source.path.parent, progress):
            if not source.path.exists():
                work.mkdir(exist_ok=True)
                await _build(source, work, progress)
            await in_thread(shutil.rmtree, work, True)
    except OSError as error:
        cure = "Make room or allow writing there, or set XDG_CACHE_HOME to another folder."
        message = f"Can't store the model in {source.path.parent}: {error.strerror or error}. {cure}"
        raise ModelError(message, "settings") from None


@asynccontextmanager
async def _download_lock(folder: Path, progress: Progress) -> AsyncIterator[None]:
    with (folder / ".lock").open("a") as lock:
        told = False
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not told:
                    progress("Waiting for another run, which is downloading a model.")
                    told = True
                await asyncio.sleep(0.2)
        yield


async def _build(source: Source, work: Path, progress: Progress) -> None:
    async with await in_thread(open_hub) as hub:
        files = [await look_up(hub, source.repo, name) for name in source.files]
        await finish_in_thread(_remove_stale, work, files)
        total = sum(file.size for file in files)

        def arrived() -> int:
            return sum(file.bytes_in(work) for file in files)

        _announce(source, total, total - arrived(), progress)
        report = _in_steps(f"Downloading {_size(total)}", progress)
        parts = [await download(hub, file, work, lambda: report(arrived() / total)) for file in files]
        report(1)
    if source.embedded:
        for file, part in zip(files, parts, strict=True):
            (work / file.name).symlink_to(part.name)
        await _pack(work, work / "packed", progress)
        (work / "packed").replace(source.path)
    else:
        for file, part in zip(files, parts, strict=True):
            part.replace(source.path.with_name(Path(file.name).name))


def _remove_stale(work: Path, files: Sequence[RemoteFile]) -> None:
    """Drop a half-packed file, and the parts of versions that the hub no longer serves."""
    for path in set(work.iterdir()) - {file.partial(work) for file in files}:
        path.unlink()


def _announce(source: Source, total: int, missing: int, progress: Progress) -> None:
    packed = int(total * _PACKED_SHARE) if source.embedded else 0
    free = shutil.disk_usage(source.path.parent).free
    if free < missing + packed:
        raise OSError(f"it needs {_size(missing + packed)} of disk, and {_size(free)} is free")
    amount = _size(total) if missing == total else f"the last {_size(missing)} of {_size(total)}"
    kept = f"It is packed to {_size(packed)} and" if packed else "It is"
    progress(f"First use: downloading {source.repo}, {amount}. {kept} kept in {source.path.parent}.")


async def _pack(source: Path, target: Path, progress: Progress) -> None:
    report = _in_steps("Packing the model", progress)
    report(0)
    child = Child("pack", {"source": str(source), "target": str(target)})
    try:
        while share := await in_thread(child.next_report):
            report(float(share))
        if child.process.returncode:
            raise ModelError(f"Could not pack the model in {source}: {child.describe_exit()}", "permanent")
    finally:
        await finish_in_thread(child.stop)


def _in_steps(label: str, progress: Progress) -> Callable[[float], None]:
    shown = -1

    def report(share: float) -> None:
        nonlocal shown
        if (percent := int(share * 100) // _PERCENT_STEP * _PERCENT_STEP) > shown:
            shown = percent
            progress(f"{label}: {percent}%")

    return report


def _size(size: int) -> str:
    scale, unit = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e5 else (1e3, "kB")
    return f"{size / scale:.1f} {unit}"
