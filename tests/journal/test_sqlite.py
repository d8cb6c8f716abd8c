import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tenuto import Agent, RequestStarted, WarningRaised, tool
from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.events import decode_event
from tenuto.journal.opening import open_journal
from tenuto.testing import ScriptedModel, call
from tenuto.util.errors import SettingsError
from tests.journal.contract import notes, read, read_output, started, write
from tests.support.runs import play

PRELUDE = """
import asyncio, os, sys
from tenuto.core.events import WarningRaised
from tenuto.journal.opening import open_journal
journal = open_journal(sys.argv[1])
def note(seq, size=10): return [WarningRaised("x" * size, seq=seq)]
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "journal.db"


def use(path, work):
    async def main():
        journal = open_journal(path)
        try:
            return await work(journal)
        finally:
            await journal.aclose()

    return asyncio.run(main())


@contextmanager
def program(path, body, *arguments):
    """Another process, with `journal` and `note(seq)` at hand."""
    code = f"{PRELUDE}\nasync def main():\n{body}\nasyncio.run(main())"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, path, *arguments], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def alter(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


def test_reading_creates_nothing(path):
    async def look(journal):
        return [
            *(await journal.conversations(), await journal.find("c"), await read(journal, "c")),
            *(await journal.send("c", "stop"), await journal.prune(["c"])),
        ]

    assert use(path, look) == [[], None, [], False, []]
    assert not path.parent.exists()


def test_only_its_owner_can_read_it(path):
    async def modes(journal):
        writer = await journal.open("c")
        await writer.append(notes(1, 1), sync=True)
        found = {p.name: p.stat().st_mode & 0o777 for p in [path.parent, *path.parent.rglob("*")]}
        await writer.close()
        return found

    found = use(path, modes)
    assert (found["data"], found["journal.db"], found["journal.db-wal"]) == (0o700, 0o600, 0o600)
    assert not any(mode & 0o077 for mode in found.values())


@pytest.mark.parametrize(
    ("where", "file"),
    [(None, "home/journal.db"), ("a b?#%", "a b?#%/journal.db"), ("runs.sqlite", "runs.sqlite"), ("e", "e")],
)
def test_a_path_is_a_folder_or_a_file(tmp_path, monkeypatch, where, file):
    monkeypatch.setenv("TENUTO_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    Path("e").touch()
    use(where, lambda journal: write(journal, "c", notes(1, 1)))
    assert use(tmp_path / file, lambda journal: read(journal, "c")) == notes(1, 1)


@pytest.mark.parametrize("where", ["", "mysql://me:hunter2@host/db", "~nobody-of-that-name/x"])
def test_a_place_that_cannot_be_a_journal_is_refused(where):
    with pytest.raises(SettingsError) as caught:
        open_journal(where)
    assert "hunter2" not in str(caught.value)


def test_an_unwritable_home_names_the_cure(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(JournalError, match=r"Can't write .*TENUTO_HOME"):
        use(tmp_path / "file" / "home", lambda journal: journal.open("c"))


def test_a_kill_frees_the_lock_though_children_live_on_and_loses_no_write(path):
    body = """
    import subprocess
    writer = await journal.open("c")
    await writer.append(note(1), sync=False)
    subprocess.Popen(["cat"], close_fds=False)
    if not os.fork():
        print("ready", flush=True)
        os._exit(len(sys.stdin.read()))
    sys.stdin.read()"""
    with program(path, body) as process:
        process.stdout.readline()
        assert use(path, lambda journal: journal.find("c")).status == "live"
        with pytest.raises(ConversationBusy):
            use(path, lambda journal: journal.open("c"))
        process.kill()
        process.wait()
        assert use(path, lambda journal: journal.find("c")).status == "crashed"
        use(path, lambda journal: write(journal, "c", notes(2, 1)))
    assert [event.seq for event in use(path, lambda journal: read(journal, "c"))] == [1, 2]


@pytest.mark.parametrize("processes", [3, pytest.param(24, marks=pytest.mark.slow)])
def test_processes_that_start_together_share_a_new_home(path, processes):
    body = """
    print(flush=True)
    sys.stdin.readline()
    for seq in range(1, 101):
        if seq % 20 == 1:
            writer = await journal.open(sys.argv[2])
        await writer.append(note(seq, 20_000), sync=seq % 10 == 0)
        if seq % 20 == 0:
            await writer.close()
            await journal.conversations()
            await journal.aclose()"""
    with ExitStack() as stack:
        running = [stack.enter_context(program(path, body, str(number))) for number in range(processes)]
        for process in running:
            process.stdout.readline()
        for process in running:
            process.stdin.close()
        assert [process.wait() for process in running] == [0] * processes
    assert [c.events for c in use(path, lambda journal: journal.conversations())] == [100] * processes


def test_a_torn_write_does_not_merge_with_the_next(path):
    body = """
    writer = await journal.open("c")
    await writer.append(note(1), sync=True)
    await writer.append(note(2, 50_000), sync=False)
    os.kill(os.getpid(), 9)"""
    with program(path, body) as process:
        assert process.wait() == -signal.SIGKILL
    log = Path(f"{path}-wal")
    os.truncate(log, log.stat().st_size - 10_000)
    use(path, lambda journal: write(journal, "c", notes(2, 2)))
    events = use(path, lambda journal: read(journal, "c"))
    assert [event.text for event in events] == ["x" * 10, "2".ljust(10), "3".ljust(10)]


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("DELETE FROM events WHERE seq = 5", "event 5 of 'c' is missing"),
        ("DELETE FROM events WHERE seq = 1", "event 1 of 'c' is missing"),
        ("UPDATE events SET body = replace(body, 'text\":\"5', 'text\":\"6')", "event 5 of 'c' fails"),
    ],
)
def test_damage_in_mid_file_is_reported_and_not_skipped(path, statement, complaint):
    use(path, lambda journal: write(journal, "c", notes(1, 9)))
    alter(path, statement)
    with pytest.raises(JournalError, match=complaint):
        use(path, lambda journal: read(journal, "c"))


def overwrite_the_middle(path):
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 8192 * 4096)
        file.write(b"\xa5" * 8192)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda path: path.write_text("My notes, which are no database.\n"), "damaged.*move it aside"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
        (overwrite_the_middle, "damaged"),
        (lambda path: alter(path, "PRAGMA user_version = 3"), "newer version.*Upgrade"),
        (lambda path: alter(path, "PRAGMA application_id = 0"), "another program's database"),
    ],
)
def test_a_journal_that_cannot_be_used_is_named_and_never_overwritten(path, spoil, complaint):
    use(path, lambda journal: write(journal, "c", notes(1, 200, size=1000)))
    spoil(path)
    before = path.read_bytes()
    for work in (lambda j: read(j, "c"), lambda j: j.open("new"), lambda j: j.prune(["c"])):
        with pytest.raises(JournalError, match=complaint) as caught:
            use(path, work)
        assert str(path) in str(caught.value)
    assert path.read_bytes() == before


def test_waiting_for_another_writer_does_not_stall_the_event_loop(path):
    async def main(journal):
        writer = await journal.open("c")
        with closing(sqlite3.connect(path, isolation_level=None)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            writing = asyncio.create_task(writer.append(notes(1, 1), sync=False))
            await asyncio.sleep(0.02)
            assert not writing.done()
        await writing
        await writer.close()
        return await read(journal, "c")

    assert use(path, main) == notes(1, 1)


@pytest.mark.parametrize("is_contended", [False, True])
def test_each_request_is_stored_before_it_is_sent_also_while_another_writer_has_the_file(path, is_contended):
    stored = []

    @tool(read_only=True)
    async def look() -> str:
        """Look."""
        if is_contended:
            rival = sqlite3.connect(path, isolation_level=None)
            rival.execute("BEGIN IMMEDIATE")
            asyncio.get_running_loop().call_later(0.01, rival.close)
        return "Seen."

    def script(request):
        with closing(sqlite3.connect(path)) as db:
            events = [decode_event(body) for (body,) in db.execute("SELECT body FROM events ORDER BY seq")]
        stored.append(sum(isinstance(event, RequestStarted) for event in events))
        return call("look") if len(stored) < 4 else "Done."

    result = Agent(ScriptedModel(script), tools=[look], journal=path).run_sync("Look three times.")
    assert (result.answer, stored) == ("Done.", [1, 2, 3, 4])


@pytest.mark.skipif(sys.platform != "linux", reason="macOS syncs by another call")
def test_500_runs_share_descriptors_and_syncs_and_each_sync_follows_its_write(path, monkeypatch):
    synced = []

    def record(descriptor):
        assert threading.current_thread() is not threading.main_thread()
        assert os.readlink(f"/proc/self/fd/{descriptor}") == f"{path}-wal"
        with closing(sqlite3.connect(path)) as db:
            synced.append({number for (number,) in db.execute("SELECT time FROM events")})

    async def main(journal):
        async def append(writer, number):
            await writer.append([started(time=number)], sync=True)
            assert number in synced[-1]

        before = len(os.listdir("/proc/self/fd"))
        writers = [await journal.open(str(number)) for number in range(500)]
        assert len(os.listdir("/proc/self/fd")) < before + 20
        await asyncio.gather(*map(append, writers, range(500)))
        for writer in writers:
            await writer.close()

    monkeypatch.setattr(os, "fdatasync", record)
    use(path, main)
    assert len(synced) < 100


@pytest.mark.parametrize("megabytes", [24, pytest.param(100, marks=pytest.mark.slow)])
def test_a_large_output_needs_little_memory_and_prune_gives_its_space_back(path, megabytes):
    async def main(journal):
        writer = await journal.open("c")
        await writer.append(notes(1, 1), sync=False)
        tracemalloc.start()
        await writer.save_output("big", (b"x" * 2**20 for _ in range(megabytes)))
        size = sum([len(chunk) async for chunk in journal.read_output("c", "big")])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        await writer.close()
        assert (size, peak < 6 * 2**20) == (megabytes * 2**20, True)

    use(path, main)
    use(path, lambda journal: journal.prune(["c"]))
    assert sum(file.stat().st_size for file in path.parent.iterdir()) < 200_000


def test_an_output_that_fails_half_way_leaves_the_old_one(path):
    def chunks():
        yield b"x" * 2**20
        raise RuntimeError

    async def main(journal):
        writer = await journal.open("c")
        await writer.save_output("name", [b"old"])
        with pytest.raises(RuntimeError):
            await writer.save_output("name", chunks())
        await writer.close()
        return await read_output(journal, "c", "name")

    assert use(path, main) == b"old"


def test_a_journal_on_a_network_file_system_is_warned_of(tmp_path, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint=at, fstype=kind)
        for at, kind in (("/", "ext4"), (str(tmp_path / "so far"), "nfs4"))
    ]
    (table := tmp_path / "mounts").write_text(f"a / ext4 rw 0 0\nb:/ {tmp_path}/so\\040far nfs4 rw 0 0\n")
    monkeypatch.setattr("tenuto.journal.sqlite.network._MOUNT_TABLE", table)
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    far, near = (play(["Done"], journal=tmp_path / name).of(WarningRaised) for name in ("so far", "so farm"))
    assert ("network file system (nfs4)" in far[0].text, near) == (True, [])
