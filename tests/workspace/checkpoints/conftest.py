import pytest

from tests.workspace.checkpoints.driving import sh


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "work").mkdir()
    sh(folder, "echo one > a.txt; echo two > b.txt; mkdir src; echo code > src/main.py")
    return folder
