import gc

import pytest


@pytest.fixture(autouse=True, scope="module")
def no_garbage_from_other_tests():
    """An SDK client that another test dropped starts a task in the running loop as it is collected."""
    gc.collect()
