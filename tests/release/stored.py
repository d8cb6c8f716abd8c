"""A home that the release's command wrote: a finished run, a crashed one, and their checkpoints.

Never rebuild it from later code. It was made, with the snapshot of what the commands print for it, by:

    PYTHONPATH=RELEASE/src python -m tests.release.stored
"""

import hashlib
import json
import os
import re
import signal
import sqlite3
import subprocess
import tarfile
import tempfile
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

from tests.release.command import Command
from tests.release.surface import save
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import wait_until

ARCHIVE = Path(__file__).parent / "fixtures/home-v1.tar.gz"
PLACEHOLDER = "/project"
BEFORE = {"a.txt": "old\n"}
FINISHED = {"a.txt": "new\n", "b.txt": "b\n"}
CRASHED = FINISHED | {"c.txt": "c\n", "d.txt": "half\n"}
READS = (
    "list --json",
    "show finished --json",
    "show crashed --json",
    "stats --json",
    "replay finished --max-iterations 1 --json",
    "export finished --format atif",
    "export crashed --format jsonl",
    "show missing --json",
)
PRICES = '[models."openai-chat:test"]\ninput_price = 3.0\noutput_price = 15.0\ncontext_window = 32000\n'


def files_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def digest(text):
    return hashlib.sha256(str(text).encode()).hexdigest()


def rewrite(home, change):
    with closing(sqlite3.connect(home / "journal.db")) as db:
        for row, body in db.execute("SELECT rowid, body FROM events").fetchall():
            new = change(body)
            db.execute("UPDATE events SET body = ?, crc = ? WHERE rowid = ?", (new, zlib.crc32(new), row))
        for row, heading in db.execute("SELECT id, heading FROM conversations").fetchall():
            db.execute("UPDATE conversations SET heading = ? WHERE id = ?", (change(heading), row))
        db.commit()
        db.execute("VACUUM")


def relocate(home, old, new):
    """Both stores name their workspace by its absolute path."""
    rewrite(home, lambda body: body.replace(str(old).encode(), str(new).encode()))
    stores = home / "checkpoints/v1"
    (stores / digest(old)[:24]).rename(stores / digest(new)[:24])


def unpack(home, workspace):
    subprocess.run(["tar", "xzf", ARCHIVE], cwd=home, check=True)
    relocate(home, PLACEHOLDER, workspace)
    for name, text in CRASHED.items():
        (workspace / name).write_text(text)
        (workspace / name).chmod(0o644)
    # These files' times say when the run died, which was after it wrote to the workspace.
    for path in home.glob("checkpoints/v1/*/kept/*.*"):
        os.utime(path, (time.time() + 1,) * 2)


def indexed(value):
    """Lists as dicts, so that `losses` holds them to their order and lets their items gain fields."""
    if isinstance(value, list):
        return {"length": len(value)} | {str(index): indexed(item) for index, item in enumerate(value)}
    if isinstance(value, dict):
        return {key: indexed(item) for key, item in value.items()}
    return round(value, 6) if isinstance(value, float) else value


def read(tenuto, line, workspace):
    done = tenuto(*line.split())
    lines = [json.loads(each) for each in done.stdout.replace(str(workspace), PLACEHOLDER).splitlines()]
    if line == "show missing --json":
        lines[0]["error"] = bool(lines[0]["error"])  # Its wording is free.
    if line.endswith("atif"):
        lines[0]["agent"]["version"] = bool(lines[0]["agent"]["version"])
    return {"status": done.returncode, "lines": indexed(lines)}


def _write(name, text):
    return calls(("write_file", {"path": name, "content": text}))


def _anonymous(body):
    """No process has a pid this high, so a resume finds no leftover to end."""
    body = re.sub(rb'"pid":\d+', b'"pid":4194305', body)
    body = re.sub(rb'"identity":"[^/"]+', b'"identity":"another-boot', body)
    return re.sub(rb"127\.0\.0\.1:\d+", b"localhost:8000", body)


def _record(tenuto, home, workspace):
    (home / "config.toml").write_text(PRICES)
    (workspace / "a.txt").write_text(BEFORE["a.txt"])
    flags = ["--permissions", "all", "--sandbox", "off", "--max-iterations", "7"]
    edit = calls(("edit_file", {"path": "a.txt", "old": "old", "new": "new"}))
    with ChatServer([edit, _write("b.txt", "b\n"), "Done"]) as server:
        done = tenuto("run", "Change a", "--conversation", "finished", *server.flags, *flags)
    assert files_in(workspace) == FINISHED, done.stderr
    hang = calls(("shell", {"command": "echo half > d.txt; exec tail -f /dev/null"}))
    with ChatServer([_write("c.txt", "c\n"), hang]) as server:
        tenuto.start("run", "Add c and d", "--conversation", "crashed", *server.flags, *flags)
        wait_until(lambda: files_in(workspace) == CRASHED)
        tenuto.signal(signal.SIGKILL)
        tenuto.finish()
    wait_until(lambda: any(home.glob("checkpoints/v1/*/kept/*.died")))
    events = tenuto("export", "crashed", "--format", "jsonl").stdout.splitlines()
    for event in map(json.loads, events):
        if event["type"] == "process_started":
            with suppress(ProcessLookupError):
                os.killpg(event["pid"], signal.SIGKILL)
    rewrite(home, _anonymous)
    relocate(home, workspace, PLACEHOLDER)
    with tarfile.open(ARCHIVE, "w:gz") as archive:
        for name in ("journal.db", f"checkpoints/v1/{digest(PLACEHOLDER)[:24]}"):
            archive.add(home / name, name, filter=lambda info: info.replace(uname="", gname="", deep=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, closing(Command(scratch)) as command:
        first, second, folder = (Path(scratch).resolve() / name for name in ("first", "second", "project"))
        for each in (first, second, folder):
            each.mkdir()
        os.chdir(folder)
        os.environ["TENUTO_HOME"] = str(first)
        _record(command, first, folder)
        os.environ["TENUTO_HOME"] = str(second)
        unpack(second, folder)
        save("outputs", {line: read(command, line, folder) for line in READS})
