import pytest

from tenuto.journal.opening import open_journal
from tests.journal import contract

pytestmark = pytest.mark.fleet


@pytest.fixture
def connect(url):
    return lambda: open_journal(url)


class TestContract(contract.StoreContract):
    pass
