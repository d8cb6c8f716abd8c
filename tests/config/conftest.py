import pytest


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test starts in an empty folder."""
    folder = tmp_path.resolve() / "workspace"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder
