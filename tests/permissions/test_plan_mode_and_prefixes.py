import pytest

from tenuto import tool, workspace_tools
from tenuto.permissions.shell.prefix import prefix_rule
from tenuto.testing import call
from tests.support.tool_calls import play


def test_plan_mode_denies_whatever_could_change_something(tmp_path):
    @tool
    def deploy() -> str:
        """It has effects."""
        return "deployed"

    tools = workspace_tools(
        tmp_path, permissions="all", sandbox="off", allow=["write_file(a)", "shell(touch a)"]
    )
    tools[0].workspace.policy.read_only = True
    writes = [call("write_file", path="a", content=""), call("shell", command="touch a"), call("deploy")]
    *denied, listing = play([*tools, deploy], *writes, call("shell", command="ls")).calls
    assert all("plan mode" in c.content for c in denied) and listing.content == "[No output]"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("npm test -- -u", "shell(npm test *)"),
        ("npm run lint:fix x", "shell(npm run lint:fix *)"),
        ("pytest -q", "shell(pytest *)"),
        *((command, None) for command in ("python a.py", "env pytest", "uv run pytest", "npm run '*'", "")),
        *((command, None) for command in ("git push", "git -c a=b log", "ls; rm a", "ls > a", "A=1 ls")),
    ],
)
def test_always_offers_a_prefix_only_for_a_known_program(command, rule):
    assert prefix_rule(command) == rule
