import pytest

from tests.finish.driving import git


@pytest.fixture
def project(tmp_path):
    """Its test passes once value.txt holds 42."""
    (folder := tmp_path / "project").mkdir()
    (folder / "tests").mkdir()
    (folder / "tests/test.sh").write_text('grep -qx 42 value.txt || { echo "not 42"; exit 1; }\n')
    (folder / "value.txt").write_text("0\n")
    (folder / ".gitignore").write_text(".env\nbuild/\n")
    return folder


@pytest.fixture
def repository(project):
    git(project, "init", "-qb", "main")
    git(project, "add", ".")
    git(project, "commit", "-qm", "First")
    return project
