import json
import re
from pathlib import Path

import pytest

from tenuto.config.load import load_settings
from tenuto.config.settings import SPECS
from tenuto.config.stored import metadata
from tenuto.config.user import Grants, digest, save_model, write_grants
from tenuto.config.values import duration
from tenuto.util.errors import SettingsError
from tests.support.shared import ROOT

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def config(isolated_home):
    return isolated_home / "config.toml"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("90s", 90),
        ("10m", 600),
        ("1h30m", 5400),
        ("1H 30M", 5400),
        (".5", 0.5),
        ("250ms", 0.25),
        (7, 7),
    ],
)
def test_durations_are_read_as_seconds(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "0", "0s", "-5", "nan", "inf", "1e999", "m", "5x", "1h30", "30m1h", True, 10**400]
)
def test_anything_else_is_no_duration(text):
    with pytest.raises(ValueError, match="1h30m"):
        duration(text)


def test_flags_beat_variables_which_beat_the_workspace_which_beats_the_user(config, workspace, monkeypatch):
    config.write_text("max_iterations = 1\nmax_cost = 1\nmax_total_tokens = 1\ntimeout = 1")
    (workspace / "tenuto.toml").write_text(theirs := "max_iterations = 2\nmax_cost = 2\nmax_total_tokens = 2")
    write_grants(workspace, Grants({"tenuto.toml": digest(theirs)}))
    monkeypatch.setenv("TENUTO_MAX_ITERATIONS", "3")
    monkeypatch.setenv("TENUTO_MAX_COST", "3")
    budget = load_settings({"max_iterations": "4"}).budget
    assert (budget.iterations, budget.cost_usd, budget.tokens, budget.timeout) == (4, 3, 2, 1)


def test_rules_add_up_so_that_a_deny_always_holds(config, monkeypatch):
    config.write_text('deny = ["web_fetch"]')
    monkeypatch.setenv("TENUTO_DENY", "shell(echo a,b), todo")
    assert load_settings({"deny": ("grep",)}).deny == ("web_fetch", "shell(echo a,b)", "todo", "grep")


def test_none_switches_a_configured_limit_off(config):
    config.write_text("max_cost = 1")
    assert load_settings({"max_cost": "none"}).max_cost is None


def test_an_address_does_not_follow_the_user_to_another_provider(config):
    config.write_text('model = "openai-chat:a"\nbase_url = "http://localhost:1/v1"\ncontext_window = 4096')
    same, other = load_settings({"model": "openai-chat:b"}), load_settings({"model": "anthropic:b"})
    assert (same.base_url, same.context_window, other.base_url) == ("http://localhost:1/v1", None, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_version_1_of_the_config_is_read_however_it_was_saved(config, encoding, newline):
    config.write_text((FIXTURES / "config-v1.toml").read_text(), encoding=encoding, newline=newline)
    settings = load_settings({})
    assert (settings.max_cost, settings.max_duration, settings.permissions) == (2.5, 5400, "edit")
    assert settings.sandbox_writable == (config.parent / "cache",)
    assert settings.models["openai-chat:my-model"] == {
        "input_price": 3,
        "output_price": 15,
        "context_window": 32000,
    }
    assert settings.mcp == {"notes": {"command": "python", "args": ["notes_server.py"]}}
    assert settings.hooks == {"before_call": [{"command": "./vet-call", "tools": ("shell",), "timeout": 10}]}
    assert settings.otel == {"endpoint": "http://localhost:4318", "content": False}


def test_keys_may_be_spelled_like_flags_and_in_any_case(config):
    config.write_text('Max-Cost = 2\npermissions = "EDIT"')
    settings = load_settings({})
    assert (settings.max_cost, settings.permissions) == (2, "edit")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# max_cots\n\nmax_cots = 1", "line 3: unknown key 'max_cots'. Did you mean 'max_cost'?"),
        ('deny = [\n"a",\n]\nmax_iterations = "many"', "line 4: max_iterations must be a whole number"),
        ("\nallow = [\n1,\n]\nmask = true", "line 2: allow must be a list"),
        ("max_cost = nan", "line 1: max_cost must be"),
        ("max_iterations = true", "line 1: max_iterations must be"),
        ('[models.a]\ninput_price = 1\n[models."b.c"]\ninput_price = -1', "line 4: models.b.c.input_price"),
        ('[mcp.a]\ncommand = "x"\nmax_cost = 1', "line 3: unknown key 'max_cost'. Move it above"),
        ('[mcp.a]\ncommand = 1\nDeny = ["shell"]', "line 3: unknown key 'deny'. Move it above"),
        ("[mcp]\nmax_cost = 1", "line 2: unknown key 'max_cost'. Move it above"),
        ('[[hooks.at_end]]\ncommand = "x"\n[[hooks.at_end]]\ntimeout = 1', "line 3: a hook needs a command"),
        ("models = 3", "line 1: models must be a table"),
        ('api_key = "x"', "environment variable"),
        ("mask = true\nmodel = ", "line 2: not valid TOML"),
        ("version = 2\nnovelty = 1", "line 1: this Tenuto reads config version 1"),
    ],
)
def test_a_fault_in_a_config_is_named_by_file_and_line(config, text, message):
    config.write_text(text)
    with pytest.raises(SettingsError, match=re.escape(message)) as error:
        load_settings({})
    assert str(error.value).startswith(str(config))


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("TENUTO_SANDBOX", "maybe")
    with pytest.raises(SettingsError, match="TENUTO_SANDBOX must be on, auto or off, not 'maybe'"):
        load_settings({})


def test_version_1_of_the_stored_settings_beats_the_config_but_not_a_flag(config, workspace):
    config.write_text("max_cost = 9\nmax_iterations = 9")
    stored = json.loads((FIXTURES / "metadata-v1.json").read_text()) | {"workspace": str(workspace)}
    again = metadata(load_settings({}, stored=stored))
    assert again | {"settings": {key: again["settings"][key] for key in stored["settings"]}} == stored
    assert load_settings({"max_iterations": "20"}, stored=stored).max_iterations == 20


@pytest.mark.parametrize(
    "url", ["http://me:hunter2@host/v1", "http://hunter2@host/v1", "http://host/?api-key=hunter2"]
)
def test_a_secret_in_an_address_is_not_stored_and_must_be_given_again(url, monkeypatch):
    stored = metadata(load_settings({"base_url": url}))
    assert "hunter2" not in json.dumps(stored)
    with pytest.raises(SettingsError, match="Pass --base-url again"):
        load_settings({}, stored=stored)
    assert load_settings({"base_url": url}, stored=stored).base_url == url
    monkeypatch.setenv("TENUTO_BASE_URL", url)
    assert load_settings({}, stored=stored).base_url == url


def test_a_key_in_a_command_or_a_rule_is_not_stored_and_the_rule_is_not_lost(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-0123456789")
    flags = {"check": "verify tok-0123456789", "deny": ("grep", "shell(deploy tok-0123456789)")}
    stored = metadata(load_settings(flags))
    assert "tok-0123456789" not in json.dumps(stored)
    with pytest.raises(SettingsError, match="Pass --deny again"):
        load_settings({"check": "true"}, stored=stored)
    assert load_settings(flags, stored=stored).deny == flags["deny"]


@pytest.mark.parametrize("line", ["", "model = 'old:one'\n"])
def test_saving_a_model_keeps_the_rest_of_the_config(config, line):
    config.write_text(f"# mine\n{line}[models.a]\ninput_price = 1\n")
    save_model("openai-chat:new")
    settings = load_settings({})
    assert (settings.model, settings.models) == ("openai-chat:new", {"a": {"input_price": 1}})
    assert "# mine" in config.read_text()


def test_saving_a_model_of_another_provider_leaves_the_old_address_behind(config):
    config.write_text('model = "openai-chat:a"\nbase_url = "http://localhost:1/v1"\ncontext_window = 4096\n')
    save_model("anthropic:b")
    settings = load_settings({})
    assert (settings.model, settings.base_url, settings.context_window) == ("anthropic:b", None, None)


def test_the_manual_names_every_setting_and_its_config_is_valid(config):
    manual = (ROOT / "docs/cli.md").read_text()
    assert [name for name in SPECS if f"`{name}`" not in manual] == []
    config.write_text(manual.split("```toml")[1].split("```")[0])
    assert load_settings({}).max_cost == 2
