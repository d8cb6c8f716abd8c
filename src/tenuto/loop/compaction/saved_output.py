"""The folder of saved text. The journal holds it, and files are made only when a tool asks for one."""

import asyncio
import posixpath
import shutil
import tempfile
from pathlib import Path

from msgspec.json import encode

from tenuto.core import events as ev
from tenuto.core.journal import Journal
from tenuto.core.tool import HISTORY, SAVED, saved_path


class SavedFolder:
    def __init__(self, journal: Journal, conversation: str) -> None:
        self._journal, self._conversation = journal, conversation
        self._folder: Path | None = None
        self._lock = asyncio.Lock()
        self._written: set[str] = set()
        self._history_seq = 0

    async def find(self, path: str) -> Path | None:
        path = posixpath.normpath(path)
        if path != SAVED and not path.startswith(f"{SAVED}/"):
            return None
        async with self._lock:
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="tenuto-saved-")).resolve()
            if path not in self._written:
                await self._write(self._folder, path)
        return self._folder / posixpath.relpath(path, SAVED)

    def remove(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _write(self, folder: Path, wanted: str) -> None:
        async for page in self._journal.read(self._conversation):
            if wanted in (SAVED, HISTORY) and page and page[-1].seq > self._history_seq:
                with (folder / posixpath.basename(HISTORY)).open("a", encoding="utf-8") as history:
                    history.writelines(_transcript(event) for event in page if event.seq > self._history_seq)
                self._history_seq = page[-1].seq
            for event in page:
                if isinstance(event, ev.ToolFinished):
                    path = saved_path(event.call_id)
                    if wanted in (SAVED, path) and path not in self._written:
                        await self._write_result(folder / posixpath.basename(path), event)
                        self._written.add(path)

    async def _write_result(self, target: Path, event: ev.ToolFinished) -> None:
        with target.open("wb") as file:
            if not event.clipped_chars:
                file.write(event.content.encode())
                return
            async for chunk in self._journal.read_output(self._conversation, event.call_id):
                file.write(chunk)


def _transcript(event: ev.Event) -> str:
    """An event as history.txt has it. Results have files of their own, so a search finds each once."""
    match event:
        case ev.RunStarted():
            speaker, text = "user", event.prompt.content
        case ev.SteeringDelivered():
            speaker, text = "user", event.text
        case ev.NoticeAdded() | ev.GuardNudged():
            speaker, text = "runtime", event.text
        case ev.RequestFailed(kept_text=text) if text:
            speaker = "assistant"
        case ev.ReplyReceived(message=message):
            calls = [
                f"{call.name}({encode(call.arguments).decode()}) -> {saved_path(call.id)}"
                for call in message.tool_calls
            ]
            speaker = "summary" if event.purpose == "summary" else "assistant"
            text = "\n".join([message.content, *calls]).strip()
        case _:
            return ""
    return f"## {speaker}{f' (sub-agent {event.agent})' if event.agent else ''}\n{text}\n\n"
