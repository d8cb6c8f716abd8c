"""Files from the Hugging Face hub. The hub's own client can neither be cancelled nor resume a download."""

import asyncio
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx2

from tenuto.core.errors import ModelError
from tenuto.util.secrets import remember, without_password
from tenuto.util.tasks import finish_in_thread, in_thread

_MAX_FAILED_ATTEMPTS = 3
_SHA256 = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class RemoteFile:
    name: str
    url: str
    size: int
    etag: str

    def partial(self, folder: Path) -> Path:
        """Named for the version, so that a resumed download never joins two."""
        return folder / f"{hashlib.sha256(f'{self.name} {self.etag}'.encode()).hexdigest()[:16]}.part"

    def bytes_in(self, folder: Path) -> int:
        partial = self.partial(folder)
        return partial.stat().st_size if partial.exists() else 0


def open_hub() -> httpx2.AsyncClient:
    """A client that heeds the hub's usual variables and its saved login. This blocks."""
    from huggingface_hub import get_token

    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise ModelError("The model must be downloaded first, but HF_HUB_OFFLINE is set.", "settings")
    headers = {"Accept-Encoding": "identity"}
    if token := get_token():
        remember(token)
        headers["Authorization"] = f"Bearer {token}"
    seconds = os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "")
    try:
        return httpx2.AsyncClient(
            base_url=os.environ.get("HF_ENDPOINT") or "https://huggingface.co",
            headers=headers,
            follow_redirects=True,
            timeout=httpx2.Timeout(int(seconds) if seconds.isdecimal() else 60, connect=10),
        )
    except (httpx2.InvalidURL, ValueError) as error:
        message = f"HF_ENDPOINT, HF_TOKEN or a proxy variable is not valid: {error}"
        raise ModelError(without_password(message), "settings") from None


async def look_up(hub: httpx2.AsyncClient, repo: str, name: str) -> RemoteFile:
    url = quote(f"/{repo}/resolve/main/{name}")
    try:
        response = (await hub.head(url)).raise_for_status()
    except httpx2.HTTPError as error:
        raise _explain(error, hub, f"{repo}/{name}") from None
    # A large file redirects to a store whose ETag is not the file's hash. The hub's own answer has that.
    hops = [*response.history, response]
    linked = next((hop.headers["x-linked-etag"] for hop in hops if "x-linked-etag" in hop.headers), "")
    etag = linked or hops[0].headers.get("etag", "")
    size = response.headers.get("content-length", "")
    if not size.isdecimal():
        raise ModelError(f"{hub.base_url.host} gave no size for {repo}/{name}.", "permanent")
    return RemoteFile(name, url, int(size), etag.strip('"'))


async def download(
    hub: httpx2.AsyncClient, file: RemoteFile, folder: Path, on_bytes: Callable[[], None]
) -> Path:
    """Complete the file's partial copy in `folder`, check it, and return its path."""
    partial = file.partial(folder)
    partial.touch()
    failures = 0
    while (before := file.bytes_in(folder)) < file.size:
        try:
            await _append(hub, file, partial, before, on_bytes)
        except httpx2.HTTPError as error:
            failures = 0 if file.bytes_in(folder) > before else failures + 1
            refused = isinstance(error, httpx2.HTTPStatusError) and error.response.is_client_error
            if refused or failures == _MAX_FAILED_ATTEMPTS:
                raise _explain(error, hub, file.name) from None
            await asyncio.sleep(failures / 2)
    if not await in_thread(_is_intact, file, partial):
        partial.unlink()
        raise ModelError(f"{file.name} arrived damaged. Run again to download it afresh.", "permanent")
    return partial


async def _append(
    hub: httpx2.AsyncClient, file: RemoteFile, partial: Path, start: int, on_bytes: Callable[[], None]
) -> None:
    async with hub.stream("GET", file.url, headers={"Range": f"bytes={start}-"} if start else {}) as response:
        response.raise_for_status()
        # A server that ignores the range sends again what we have.
        skip = 0 if response.status_code == httpx2.codes.PARTIAL_CONTENT else start
        pending = bytearray()
        with partial.open("ab") as sink:
            try:
                async for chunk in response.aiter_bytes():
                    pending += chunk[skip:]
                    skip = max(skip - len(chunk), 0)
                    if len(pending) >= 1 << 20:
                        batch, pending = pending, bytearray()
                        await finish_in_thread(sink.write, batch)
                        on_bytes()
            finally:
                sink.write(pending)
    if partial.stat().st_size < file.size:
        raise httpx2.ReadError("the download ended early")


def _is_intact(file: RemoteFile, partial: Path) -> bool:
    if partial.stat().st_size != file.size:
        return False
    with partial.open("rb") as content:
        os.fsync(content.fileno())
        return (
            not _SHA256.fullmatch(file.etag)
            or hashlib.file_digest(content, "sha256").hexdigest() == file.etag
        )


def _explain(error: httpx2.HTTPError, hub: httpx2.AsyncClient, what: str) -> ModelError:
    host = hub.base_url.host or "HF_ENDPOINT"
    if not isinstance(error, httpx2.HTTPStatusError):
        cause = str(error) or type(error).__name__
    elif (status := error.response.status_code) in (401, 403, 404):
        cure = "Check the name, and set HF_TOKEN if the model is private or gated."
        return ModelError(f"{host} has no {what} to give (HTTP {status}). {cure}", "settings")
    else:
        cause = f"HTTP {status}"
    cure = "Check the network and run again; the download goes on from where it stopped."
    return ModelError(without_password(f"Could not get {what} from {host} ({cause}). {cure}"), "permanent")
