import datetime

from tenuto import Agent, workspace_tools
from tenuto.testing import ScriptedModel, reply
from tests.workspace.sandboxed import repository, sandboxed, sh, shell, tools_in


def talk(tools, script, **options):
    model = ScriptedModel(script)
    assert Agent(model, tools=tools, **options).run_sync("Go.", conversation="c").ok
    return model.requests


def notices(request):
    return [message.content for message in request.messages if "<runtime-notice>" in message.content]


@sandboxed
def test_the_brief_ends_the_prompt_and_says_where_the_agent_is(work, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "x")
    sh(repository(work), "touch new; echo Be kind. > AGENTS.md")
    [request] = talk(tools_in(work, allow_hosts=["a.test"]), ["Hi."], check="true # tests", tool_timeout=77)
    before, _, brief = request.system.partition("Your environment:")
    facts = [
        str(datetime.date.today()),
        "Linux",
        "branch: main",
        "2 changed",
        "Permissions: all",
        "Sandbox: on",
    ]
    facts += ["only a.test", "APP_TOKEN", "77 seconds", "true # tests", "<runtime-notice>"]
    assert [fact for fact in facts if fact not in brief] == []
    assert "Be kind." in before and not notices(request)


@sandboxed
def test_it_stays_as_it_was_and_each_change_is_one_notice(work):
    first, _ = talk(tools_in(repository(work), permissions="read"), [reply("", shell("make")), "Declined."])
    sh(work, "touch new")
    [same] = talk(tools_in(work, permissions="read"), ["Hi."])
    *_, wider = talk(tools_in(work, network=True), [reply("", shell("true")), "Hi."])
    [back] = talk(tools_in(work, permissions="read", network=True), ["Hi."])
    assert first.system == same.system == wider.system == back.system and not notices(same)
    permissions, network = notices(wider)
    assert (
        "Permissions now: all" in permissions and "declined" in permissions and "Network now: open" in network
    )
    assert "Permissions now: read" in notices(back)[2] and len(notices(back)) == 3


def test_finding_the_state_runs_nothing_that_the_repository_configures(work):
    sh(repository(work), "git config core.fsmonitor 'touch ran'; git config filter.x.clean 'touch ran; cat'")
    sh(work, "git config filter.x.required true; echo '* filter=x' > .gitattributes; echo 2 > sub/a")
    [request] = talk(workspace_tools(work, sandbox="off"), ["Hi."])
    assert "2 changed" in request.system and not (work / "ran").exists()
