import pytest

from tenuto import Hooks, workspace_tools
from tenuto.util.errors import SettingsError
from tests.support.tool_calls import play
from tests.workspace.sandboxed import shell, tools_in

NEEDS = 'test -n "$DATABASE_URL"'


@pytest.fixture(autouse=True)
def database(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:hunter2hunter2@db.test/app")


def test_model_and_user_are_told_of_a_withheld_variable_when_something_fails(work):
    tools = tools_in(work, sandbox="auto")
    outcome = play(tools, shell(NEEDS), shell(f"{NEEDS} # again"), check="false")
    assert "--pass-env" in outcome.calls[0].content and "DATABASE_URL" in outcome.calls[0].content
    assert "DATABASE_URL" in next(e.text for e in outcome.of_type("notice_added") if e.cause == "check")
    assert sum("DATABASE_URL" in warning.text for warning in outcome.of_type("warning")) == 1
    assert "hunter2" not in "".join(event.to_json() for event in outcome.events)


@pytest.mark.parametrize("name", ["DATABASE_URL", "DATA*"])
def test_a_passed_variable_reaches_commands_checks_and_hooks_and_no_other_does(work, monkeypatch, name):
    monkeypatch.setenv("OTHER_TOKEN", "x")
    command = f'{NEEDS} -a -z "$OTHER_TOKEN"'
    tools = tools_in(work, sandbox="auto", pass_env=[name])
    outcome = play(tools, shell(command), check=command, hooks=Hooks(before_call=command))
    assert outcome.calls[0].state == "ok" and outcome.result.ok


@pytest.mark.parametrize("name", ["", "1A", "A B", "A,B", "$A", "A=hunter2", None])
def test_a_malformed_name_is_refused_without_quoting_a_value(work, name):
    with pytest.raises(SettingsError, match="--pass-env") as raised:
        workspace_tools(work, pass_env=[name])
    assert "hunter2" not in str(raised.value)
