"""From a path or a URL to a journal."""

import re
from importlib import import_module
from pathlib import Path

from tenuto import home
from tenuto.journal.sqlite.schema import FILE_NAME
from tenuto.journal.sqlite.store import SqliteJournal
from tenuto.journal.store import Store
from tenuto.util.errors import SettingsError


def open_journal(where: Path | str | None = None) -> Store:
    """A file, a folder or a PostgreSQL URL. `None` is the user's home. Nothing is touched until use."""
    if where is None:
        return SqliteJournal(home.data_dir() / FILE_NAME)
    if isinstance(where, str) and (url := re.match(r"([A-Za-z][\w+.-]*)://", where)):
        if url[1].lower() not in ("postgres", "postgresql"):
            raise SettingsError(f"A journal is a path or a postgresql:// URL, not a {url[1]}:// URL.")
        store: Store = import_module("tenuto.journal.postgres").PostgresJournal(where)
        return store
    if not str(where).strip() or "\0" in str(where):
        raise SettingsError("The journal's path is empty or holds a NUL. Name a file or a folder.")
    try:
        return SqliteJournal(Path(where).expanduser().absolute())
    except RuntimeError as error:
        raise SettingsError(f"The journal's path {where} starts with an unknown user's home.") from error
