"""The reading side of the SQLite journal. Each function blocks, and none creates or alters a journal."""

from functools import partial
from pathlib import Path
from zlib import crc32

from tenuto.core.events import Event, decode_event
from tenuto.journal.sqlite import locks
from tenuto.journal.sqlite.schema import as_key, beside, damaged, reading
from tenuto.journal.store import Conversation, conversation_of
from tenuto.util.text import one_line

PAGE_BYTES = 1024 * 1024
_KEY = "(SELECT id FROM conversations WHERE name = ?)"


def events(path: Path, conversation: str, after: int) -> tuple[list[Event], bool]:
    """The next page, and whether there may be more."""
    page: list[Event] = []
    size = 0
    query = f"SELECT crc, CAST(body AS BLOB) FROM events WHERE conversation = {_KEY} AND seq > ? ORDER BY seq"
    with reading(path) as db:
        rows = db.execute(query, (as_key(conversation), after)) if db else ()
        for seq, (crc, body) in enumerate(rows, after + 1):
            if crc32(body or b"") != crc:
                raise damaged(path, f"event {seq} of '{one_line(conversation)}' fails its checksum")
            event = decode_event(body)
            if event.seq != seq:
                raise damaged(path, f"event {seq} of '{one_line(conversation)}' is missing")
            page.append(event)
            size += len(body)
            if size >= PAGE_BYTES:
                return page, True
    return page, False


def output(path: Path, conversation: str, name: str) -> tuple[int, int]:
    """A saved output's id, and its number of parts."""
    query = (
        f"SELECT id, parts FROM outputs WHERE conversation = {_KEY} AND name = ? AND parts IS NOT NULL"
        " ORDER BY id DESC"
    )
    with reading(path) as db:
        row = db.execute(query, (as_key(conversation), as_key(name))).fetchone() if db else None
    return row or (0, 0)


def output_part(path: Path, output: int, part: int) -> bytes:
    query = "SELECT crc, CAST(data AS BLOB) FROM output_parts WHERE output = ? AND part = ?"
    with reading(path) as db:
        row: tuple[int, bytes] | None = db.execute(query, (output, part)).fetchone() if db else None
    if not row or crc32(row[1] or b"") != row[0]:
        raise damaged(path, "part of a saved output is missing or fails its checksum")
    return row[1]


def conversations(path: Path, only: str | None, limit: int | None) -> list[Conversation]:
    query = (
        "SELECT name, owner, heading, time, seq FROM conversations c CROSS JOIN events"
        " ON conversation = c.id AND seq = (SELECT max(seq) FROM events WHERE conversation = c.id)"
        f" {'' if only is None else 'WHERE name = :name'} ORDER BY time DESC, c.id DESC LIMIT :limit"
    )
    values = {"name": as_key(only or ""), "limit": -1 if limit is None else limit}
    is_alive = partial(locks.is_alive, beside(path, "owners"))
    with reading(path) as db:
        return [
            conversation_of(name.decode("utf-8", "surrogatepass"), heading, time, seq, is_alive(owner))
            for name, owner, heading, time, seq in (db.execute(query, values) if db else ())
        ]


def is_live(path: Path, conversation: str) -> bool:
    query = "SELECT owner FROM conversations WHERE name = ?"
    with reading(path) as db:
        row = db.execute(query, (as_key(conversation),)).fetchone() if db else None
        return row is not None and locks.is_alive(beside(path, "owners"), row[0])
