import pytest
from click.testing import CliRunner

from tenuto.cli.commands.doctor import command
from tests.models.asking import refusal
from tests.support.cli import tenuto
from tests.support.stand_ins import KEY, StandIn, calls

HEALTHY = [calls(("look_up", {"name": "check"})), "It is marigold."]


@pytest.fixture(autouse=True)
def sandbox_works(monkeypatch):
    monkeypatch.setattr("tenuto.models.doctor.checks.why_unavailable", lambda: None)


def doctor(*flags, env=None):
    done = CliRunner().invoke(command, flags, env=env, standalone_mode=False, catch_exceptions=False)
    lines = {line.split()[1]: line for line in done.stdout.splitlines()}
    assert len(lines) == 7 and KEY not in done.output
    return done.return_value, lines


def test_a_healthy_model_passes_each_check():
    with StandIn("responses", HEALTHY) as server:
        status, lines = doctor(*server.flags, env=server.env)
    assert status == 0 and all(line.startswith("ok") for line in lines.values())
    assert "OPENAI_API_KEY" in lines["key"] and "1,050,000" in lines["window"] and "$" in lines["price"]
    assert "marigold" in str(server.history())


def test_an_unknown_window_and_price_are_warnings_with_a_cure():
    with StandIn("chat", HEALTHY) as server:
        status, lines = doctor(*server.flags)
    assert status == 0 and "--context-window" in lines["window"] and "input_price" in lines["price"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "env", "status", "check", "cure"),
    [
        (HEALTHY, {"OPENAI_API_KEY": None}, 2, "key", "Set OPENAI_API_KEY"),
        (HEALTHY, {"OPENAI_API_KEY": "wrong-key-123"}, 2, "key", "Check the key in OPENAI_API_KEY"),
        ([{"status": 404}], {}, 2, "model", "the base URL"),
        ([{"status": 503}], {}, 1, "endpoint", "HTTP 503"),
        ([{"text": "Hm", "fault": "stall"}], {}, 1, "endpoint", "no reply in 1 s"),
        (["I have no tools."], {}, 1, "tools", "--jinja"),
        ([HEALTHY[0], {"status": 400}], {}, 1, "tools", "not accepted"),
    ],
)
def test_a_fault_fails_its_own_check(script, env, status, check, cure):
    with StandIn("responses", script) as server:
        limit = ["--timeout", "1"] if "no reply" in cure else []
        exit_status, lines = doctor(*server.flags, *limit, env={**server.env, **env})
    assert exit_status == status and lines[check].startswith("failed") and cure in lines[check]


@pytest.mark.slow
def test_the_command_prints_one_line_of_json_when_the_server_is_down():
    with StandIn("chat", []) as server:
        flags = server.flags
    done = tenuto("doctor", *flags, "--json")
    assert (done.returncode, done.json["ok"], done.json["checks"][0]["check"]) == (1, False, "endpoint")


BOXES = [calls(("open_box", {"number": n})) for n in (1, 91, 397)]
FULL = [*HEALTHY, calls(("save", {"text": "Line\n" * 300})), *BOXES, "A walnut.", "Green."]


def full_report(api, script, *flags):
    with StandIn(api, script) as server:
        done = CliRunner().invoke(
            command,
            ["--full", *server.flags, *flags],
            env=server.env,
            standalone_mode=False,
            catch_exceptions=False,
        )
    system, *lines = done.stdout.splitlines()
    assert system.startswith("Tenuto 0.") and KEY not in done.output and server.refusals == []
    return done.return_value, {line[9:18].strip(): line for line in lines if line[0] != " "}


@pytest.mark.parametrize("api", ["anthropic", "responses", "gemini"])
def test_the_full_report_of_a_healthy_model(api):
    status, lines = full_report(api, FULL)
    assert status == 0 and len(lines) == 14 and all(line.startswith("ok") for line in lines.values())
    assert (
        "Characters: 1,500" in lines["long call"]
        and "3 of 3" in lines["reasoning"]
        and "$0.00" in lines["cost"]
    )


@pytest.mark.parametrize(
    ("at", "reply", "check", "mark"),
    [
        (2, "No.", "long call", "failed"),
        (4, refusal("The block is bound to a different conversation."), "reasoning", "failed"),
        (6, BOXES[0], "closing", "failed"),
        (7, refusal("image input is not supported"), "image", "warning"),
    ],
)
def test_a_fault_shows_in_its_own_line_of_the_full_report(at, reply, check, mark):
    status, lines = full_report("responses", [*FULL[:at], reply, *FULL[at + 1 :]])
    assert lines[check].startswith(mark) and status == (mark == "failed")


def test_the_full_report_names_what_had_to_change_and_keeps_the_cost_cap():
    script = [refusal("Unknown parameter: 'prompt_cache_breakpoint'"), *FULL]
    status, lines = full_report("responses", script, "--max-cost", "0.01")
    assert status == 0 and "prompt_cache_breakpoint" in lines["changes"] and "cost cap" in lines["reasoning"]


@pytest.mark.parametrize(
    ("mode", "mark", "status"), [("auto", "warning", 0), ("on", "failed", 1), ("off", "skipped", 0)]
)
def test_a_missing_sandbox_is_reported_with_its_cure(mode, mark, status, monkeypatch):
    monkeypatch.setattr("tenuto.models.doctor.checks.why_unavailable", lambda: "Install it")
    with StandIn("chat", HEALTHY) as server:
        exit_status, lines = doctor(*server.flags, "--sandbox", mode)
    assert exit_status == status and lines["sandbox"].startswith(mark)
    assert mode == "off" or "Install it" in lines["sandbox"]


def test_a_refused_key_still_shows_where_it_was_sent():
    with StandIn("responses", HEALTHY) as server:
        assert server.url in doctor(*server.flags, env={"OPENAI_API_KEY": "wrong-key-123"})[1]["endpoint"]
