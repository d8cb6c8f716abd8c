import pytest

from tenuto.journal.memory import MemoryJournal
from tenuto.journal.opening import open_journal
from tests.journal.contract import JournalContract, StoreContract


class TestMemory(JournalContract):
    @pytest.fixture
    def connect(self):
        journal = MemoryJournal()
        return lambda: journal


class TestSqlite(StoreContract):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: open_journal(tmp_path / "journal")
