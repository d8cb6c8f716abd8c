import pytest

from tenuto.permissions.policy import Policy
from tenuto.testing import call
from tenuto.tools.builtin.edit.apply_patch import apply_patch
from tenuto.tools.builtin.paths import Paths
from tests.support.tool_calls import play
from tests.tools.test_reading import lay_out

FILES = {
    "a.py": "class A:\r\n  def f():\r\n    pass\r\nclass B:\r\n  def f():\r\n    pass",
    "b": "1\n\n2\n1\n",
}


def patch(folder, body, policy=None, **options):
    tool = apply_patch(Paths(folder, policy or Policy("edit")))
    return play([tool], call("apply_patch", input=f"*** Begin Patch\n{body}\n*** End Patch\n"), **options)


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes().decode() for f in folder.rglob("*") if f.is_file()}


@pytest.fixture
def folder(tmp_path):
    lay_out(tmp_path, FILES)
    return tmp_path


@pytest.mark.parametrize(
    ("hunks", "after"),
    [
        ("@@\n 1\n\n-2\n+3", "1\n\n3\n1\n"),
        ("-1\n+one\n@@\n-1\n+uno\n", "one\n\n2\nuno\n"),
        ("@@\n-1\n*** End of File", "1\n\n2\n"),
        ("@@ -3,1 +3,1 @@\n   2 \n+x", "1\n\n2\nx\n1\n"),
        ("@@\n+end", "1\n\n2\n1\nend\n"),
        ("@@ 2\n+x", "1\n\n2\nx\n1\n"),
        ("-2\n+two\n*** Update File: b\n-two\n+zwei", "1\n\nzwei\n1\n"),
    ],
)
def test_a_hunk_is_placed_by_its_context(folder, hunks, after):
    patch(folder, f"*** Update File: b\n{hunks}")
    assert contents(folder)["b"] == after


def test_files_are_added_moved_and_deleted_together(folder):
    (folder / "a.py").chmod(0o755)
    move = "*** Update File: a.py\n*** Move to: src/a.py\n@@ class B:\n@@ def f():\n-    pass\n+    return 1"
    outcome = patch(folder, f"*** Add File: new/c\n+x\n+\n{move}\n*** Delete File: b")
    assert contents(folder) == {"new/c": "x\n\n", "src/a.py": FILES["a.py"].removesuffix("pass") + "return 1"}
    assert (folder / "src/a.py").stat().st_mode & 0o777 == 0o755
    assert sorted(outcome.result.files_changed) == ["a.py", "b", "new/c", "src/a.py"]


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("*** Update File: b\n-3\n+4", "no certain place in b"),
        ("*** Update File: b\n@@ nowhere\n-1", "no certain place in b"),
        ("*** Update File: b\n*** Move to: a.py", "a.py exists"),
        ("*** Update File: b\nstray", "Line 5 of the patch"),
        ("*** Delete File: missing", "does not exist"),
        ("*** Delete File: link", "is a link"),
        ("*** Add File: b/c\n+x", "Can't write"),
        ("*** Add File: .git/config\n+x", "read-only"),
        ("*** Update File: b\n*** Move to: ../out", "outside the workspace"),
        ("*** Add File: denied\n+x", "forbids"),
    ],
)
def test_one_bad_section_changes_nothing(folder, section, cause):
    (folder / "link").symlink_to("b")
    outcome = patch(folder, f"*** Add File: new/c\n+x\n{section}", Policy("edit", deny=["edit_file(denied)"]))
    assert cause in outcome.calls[0].content
    assert contents(folder) == FILES | {"link": FILES["b"]} and not (folder / "new").exists()


def test_a_person_is_shown_the_diff_of_every_file(folder):
    asked = []
    patch(folder, "*** Add File: c\n+x\n*** Update File: b\n-2", Policy("read"), approver=asked.append)
    assert "+++ b/c\n@@ -0,0 +1 @@\n+x\n--- a/b" in asked[0].preview and "\n-2\n" in asked[0].preview
    assert contents(folder) == FILES
