"""Runs the ```console blocks of the quickstart and the guides, and compares the output with the page's.

Numbers and generated ids may differ. The model is a script, at $3 and $15 a million tokens.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.chat_server import ChatServer, calls
from tests.support.shared import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("bwrap"), reason="needs the sandbox")]
BLOCK = re.compile(r"^```console\n(.*?)^```$", re.DOTALL | re.MULTILINE)
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE)
NEXT = "--- next command ---"

READ = calls(("read_file", {"path": "shop.py"}))
EDIT = {"old": "sum(prices) - discount_percent", "new": "round(sum(prices) * (100 - discount_percent) / 100)"}
FIX = [
    READ,
    calls(("edit_file", {"path": "shop.py", **EDIT})),
    "The discount is now a percentage of the sum.",
]
VERDICT = calls(
    ("verdict", {"passed": True, "findings": "10% off 2000 gives 1800, and no test was changed."})
)
SCRIPTS = {
    "quickstart.md": [READ, "It subtracts the discount as cents, although it is a percentage.", *FIX],
    "guides/overnight.md": [*FIX, VERDICT],
    "guides/ci.md": FIX,
}
CONFIG = """model = "openai-chat:test"
base_url = "{url}"
context_window = 200000
models."openai-chat:test" = {{ input_price = 3, output_price = 15 }}
"""


def steps_of(page):
    """Each command, with the output that the page shows."""
    return [
        step for block in BLOCK.findall((ROOT / "docs" / page).read_text()) for step in STEP.findall(block)
    ]


def outputs_of(page, home):
    script = ""
    for command, _ in steps_of(page):
        # The night passes before the command that follows a detached run.
        script += command + ("tenuto attach discount >/dev/null 2>&1\n" if "--detach" in command else "")
        script += f"status=$?; echo '{NEXT}'; (exit $status)\n"
    (home / ".config/tenuto").mkdir(parents=True)
    (home / ".gitconfig").write_text("[user]\nname = You\nemail = you@example.org\n")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("TENUTO_", "XDG_"))}
    environment |= {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with ChatServer(SCRIPTS[page]) as server:
        (home / ".config/tenuto/config.toml").write_text(CONFIG.format(url=server.url))
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", "-c", script], cwd=ROOT, env=environment, text=True, **streams)
    return done.stdout.replace(str(home), "~").split(f"{NEXT}\n")[:-1]


def without_numbers(text):
    return re.sub(r"\b[0-9a-f]{7,}\b|\d[\d.,]*", "0", re.sub(r"(?m) +$", "", text))


@pytest.mark.parametrize("page", SCRIPTS)
def test_a_pages_commands_give_the_output_that_it_shows(page, tmp_path):
    shown = [without_numbers(output) for _, output in steps_of(page)]
    assert [without_numbers(output) for output in outputs_of(page, tmp_path.resolve())] == shown
