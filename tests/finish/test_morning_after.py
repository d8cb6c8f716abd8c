"""The diff and the reports of a finished run."""

import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from tenuto.report.html.page import to_html
from tenuto.report.markdown import to_markdown
from tenuto.report.stats import Stats
from tenuto.testing import call
from tenuto.workspace.checkpoints.diff import diff_of
from tenuto.workspace.checkpoints.git import store_of
from tests.finish.driving import git, run, shell, verdict, write
from tests.support.cli import tenuto
from tests.workspace.checkpoints.driving import events, sh, state_of

CHANGES = r"""printf 'a\0\377' > binary; printf 'x\r\nno end' > 'odd "name" é'; printf '\351\n' > latin
    chmod +x tests/test.sh; ln -sf binary value.txt; mv .gitignore renamed; : > empty"""


def patch(**which):
    return b"".join(file.patch for file in diff_of("c", events(object), binary=True, **which).files)


@pytest.fixture
def judged(project):
    script = [
        *("0", write("tests/test.sh", "true"), write("value.txt", "42\n"), "It is **42**."),
        *(call("read_file", path="value.txt"), verdict(True, "Met: <b>42</b>")),
    ]
    return run(project, script, prompt="Fix <it>", check="sh tests/test.sh", review=True, protect=["tests"])


def test_git_applies_the_patch_of_all_the_runs_even_once_the_workspace_is_gone(project, tmp_path):
    shutil.copytree(project, twin := tmp_path / "twin")
    run(project, [shell(CHANGES), "Done"])
    sh(project, "echo mine > theirs")
    run(project, [write("more/new", "x\n"), "Done"])
    (project / "theirs").unlink()
    wanted = state_of(project)
    shutil.rmtree(project)
    subprocess.run(["git", "apply"], cwd=twin, input=patch(), check=True, umask=0o022)
    assert state_of(twin) == wanted
    assert [file.path for file in diff_of("c", events(object), run=2).files] == ["more/new"]


def test_the_patch_of_a_subfolder_applies_from_there_and_from_the_top(repository):
    run(repository / "tests", [write("new", "x\n"), "Done"])
    for folder in (repository, repository / "tests"):
        (repository / "tests/new").unlink()
        git(folder, "apply", input=patch().decode())
        assert (repository / "tests/new").exists()


def test_the_markdown_has_the_answer_the_verdicts_the_files_and_what_was_declined(judged):
    text = to_markdown("c", events(object))
    for part in (
        "## Fix \\<it\\>\n\n**Completed.** Verified: the check and the review passed.\n\n> It is **42**.",
        "- Check `sh tests/test.sh` failed with status 1.\n- Check `sh tests/test.sh` passed.\n- Review by",
        "### Files\n\n- `value.txt` (+1 -1)",
        "### Declined\n\n- `write_file tests/test.sh`",
        "4 iterations",
    ):
        assert part in text


@pytest.mark.parametrize(
    "answer", ["<!-- hide", "```\nopen", "![x](http://a/b)", "### Verification\n<img src=x>"]
)
def test_an_answer_cant_add_html_to_the_markdown_or_hide_the_rest(project, answer):
    run(project, [write("`<a>` ![x](y)", ""), answer])
    page = MarkdownIt().render(to_markdown("c", events(object)))
    assert "<h3>Cost</h3>" in page and "Not verified" in page
    assert not any(markup in page for markup in ("<!--", "<img", "<a", "<h3>Verification"))


def test_the_page_shows_the_diff_the_checks_and_the_verdict_and_does_without_checkpoints(judged, project):
    page = to_html("c", events(object))
    assert "<del>-0\n</del><ins>+42\n</ins>" in page.partition('id="changes"')[2].partition("</section>")[0]
    assert all(
        part in page for part in ("failed with status 1", "not 42", "Met: &lt;b&gt;42", "reviewer's steps")
    )
    (stats := Stats()).add(events(object))
    assert stats.tools["verdict"].calls == 1
    shutil.rmtree(store_of(project))
    assert "There is no diff" in to_html("c", events(object))
    assert "- `value.txt`" in to_markdown("c", events(object))


@pytest.mark.slow
def test_the_command_prints_a_patch_or_its_size_and_leaves_out_a_secret(project, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-0123456789abcdefghij")
    (project / ".env").write_text(f"KEY={key}\nA=1\n")
    run(project, [write("value.txt", "42\n"), call("edit_file", path=".env", old="A=1", new="A=2"), "Done"])
    done = tenuto("diff", "c")
    assert (done.returncode, "+42" in done.stdout, ".env holds a secret" in done.stderr) == (3, True, True)
    assert key not in done.stdout + tenuto("export", "c", "--format", "html").stdout
    assert tenuto("diff", "c", "--stat").stdout.endswith("2 files changed, 2 insertions(+), 2 deletions(-)\n")
    assert tenuto("diff", "c", "--attempt", "2").returncode == 2
