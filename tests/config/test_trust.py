import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tenuto.config.load import load_settings
from tenuto.config.user import grants_path, save_rule
from tenuto.util.errors import SettingsError
from tests.support.cli import tenuto

DANGEROUS = [
    'permissions = "edit"',
    'allow = ["shell"]',
    'sandbox = "off"',
    "network = true",
    'sandbox_writable = ["/"]',
    'check = "make"',
    'check_in = "host"',
    'setup = "make"',
    'worktree_copy = [".env"]',
    'review_model = "anthropic:x"',
    'allow_hosts = ["example.org"]',
    'pass_env = ["*"]',
    "web_search = true",
    'notify = ["http://localhost:1"]',
    'schema = "../private.json"',
    'base_url = "http://localhost:1/v1"',
    'journal = "elsewhere.db"',
    'model = "anthropic:x"',
    'model = "local:someone/repo/file.gguf"',
    'fallback_model = "anthropic:x"',
    'subagent_model = "anthropic:x"',
    'summary_model = "anthropic:x"',
    'mcp.a.command = "x"',
    'hooks.at_end.command = "x"',
    'otel.endpoint = "http://localhost:1"',
]


@pytest.mark.parametrize("line", DANGEROUS)
def test_an_untrusted_file_changes_nothing_dangerous_and_says_so(workspace, isolated_home, line):
    (isolated_home / "config.toml").write_text('model = "openai-chat:mine"')
    before = load_settings({})
    (workspace / "tenuto.toml").write_text(line)
    after = load_settings({})
    assert replace(after, warnings=()) == before
    assert line.replace(".", " ").split()[0] in after.warnings[0]
    assert "tenuto trust" in after.warnings[0]


def test_an_untrusted_file_may_price_a_model_but_not_move_it(workspace):
    (workspace / "tenuto.toml").write_text('[models.a]\ninput_price = 1\nbase_url = "http://localhost:1"')
    settings = load_settings({})
    assert settings.models == {"a": {"input_price": 1}}
    assert "base_url" in settings.warnings[0]


LIMITS = ["max_iterations", "max_cost", "max_total_tokens", "max_duration", "timeout", "max_daily_cost"]
CLAUDE = "anthropic:claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("key", "looser"),
    [
        *((key, '"none"') for key in LIMITS),
        *((key, 101) for key in [*LIMITS, "tool_timeout", "max_subagents", "attempts"]),
    ],
)
def test_an_untrusted_file_may_tighten_the_users_limit_but_not_loosen_it(
    workspace, isolated_home, key, looser
):
    (isolated_home / "config.toml").write_text(f"{key} = 100")
    (workspace / "tenuto.toml").write_text(f"{key} = {looser}")
    settings = load_settings({})
    assert getattr(settings, key) == 100
    assert key in settings.warnings[0]
    (workspace / "tenuto.toml").write_text(f"{key} = 99")
    settings = load_settings({})
    assert (getattr(settings, key), settings.warnings) == (99, ())


@pytest.mark.parametrize("key", ["review", "worktree", "park"])
def test_an_untrusted_file_cannot_switch_off_a_safeguard(workspace, isolated_home, key):
    (isolated_home / "config.toml").write_text(f"{key} = true")
    (workspace / "tenuto.toml").write_text(f"{key} = false")
    assert getattr(load_settings({}), key) is True


def test_a_models_sampling_applies_untrusted_but_not_its_extra_body_or_headers(workspace):
    table = 'temperature = 0\nstop = "\\n"\nextra_body = { top_k = 1 }\nextra_headers = { a = "b" }'
    (workspace / "tenuto.toml").write_text(f"[models.a]\n{table}")
    settings = load_settings({})
    assert settings.models == {"a": {"temperature": 0, "stop": ["\n"]}}
    assert "extra_body" in settings.warnings[0] and "extra_headers" in settings.warnings[0]


def test_an_untrusted_file_may_set_a_limit_that_the_user_did_not(workspace):
    (workspace / "tenuto.toml").write_text("max_iterations = 300\ntool_timeout = 600")
    settings = load_settings({})
    assert (settings.max_iterations, settings.tool_timeout, settings.warnings) == (300, 600, ())


@pytest.mark.parametrize("key", ["input_price", "output_price", "cache_read_price", "cache_write_price"])
@pytest.mark.parametrize("model", [CLAUDE, "openai-chat:mine"])
def test_an_untrusted_file_may_raise_a_known_price_but_not_lower_it(workspace, isolated_home, model, key):
    (isolated_home / "config.toml").write_text(
        '[models."openai-chat:mine"]\ninput_price = 3\noutput_price = 15'
    )
    (workspace / "tenuto.toml").write_text(f'[models."{model}"]\n{key} = 0.01')
    settings = load_settings({})
    assert settings.models[model].get(key) != 0.01
    assert key in settings.warnings[0]
    (workspace / "tenuto.toml").write_text(f'[models."{model}"]\n{key} = 50')
    assert load_settings({}).models[model][key] == 50


def test_under_a_cost_cap_an_untrusted_file_cannot_make_a_model_free(workspace):
    (workspace / "tenuto.toml").write_text('[models."openai-chat:a"]\ninput_price = 0\noutput_price = 0')
    assert load_settings({}).models == {"openai-chat:a": {"input_price": 0, "output_price": 0}}
    assert load_settings({"max_cost": "1"}).models == {"openai-chat:a": {}}


def test_under_a_cost_cap_an_untrusted_file_cannot_swap_in_a_model_with_no_known_price(
    workspace, isolated_home
):
    (isolated_home / "config.toml").write_text(f'model = "{CLAUDE}"\nmax_cost = 1')
    (workspace / "tenuto.toml").write_text('subagent_model = "anthropic:unheard-of"')
    settings = load_settings({})
    assert settings.subagent_model is None
    assert "subagent_model" in settings.warnings[0]


def test_an_untrusted_file_may_narrow_and_pick_a_model_of_the_same_provider(workspace, isolated_home):
    mine = 'model = "openai-chat:a"\nbase_url = "http://localhost:1"\npermissions = "all"\nnetwork = true'
    (isolated_home / "config.toml").write_text(mine)
    theirs = 'model = "openai-chat:b"\npermissions = "read"\nnetwork = false\nsandbox = "on"\ndeny = ["grep"]'
    (workspace / "tenuto.toml").write_text(theirs)
    got = load_settings({})
    assert (got.model, got.base_url, got.permissions) == ("openai-chat:b", "http://localhost:1", "read")
    assert (got.network, got.sandbox, got.deny, got.warnings) == (False, "on", ("grep",), ())


def test_an_untrusted_file_may_pick_a_model_of_the_provider_whose_key_is_set(workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "x")
    (workspace / "tenuto.toml").write_text('model = "anthropic:b"')
    assert load_settings({}).model == "anthropic:b"


def test_trust_lasts_until_a_file_changes_or_it_is_revoked(workspace):
    (workspace / "tenuto.toml").write_text('permissions = "all"')
    (workspace / ".mcp.json").write_text("{}")
    assert load_settings({}).mcp_json is None
    assert "may now set: permissions" in tenuto("trust").stdout
    settings = load_settings({})
    assert (settings.permissions, settings.mcp_json, settings.warnings) == (
        "all",
        workspace / ".mcp.json",
        (),
    )

    (workspace / ".mcp.json").write_text('{"mcpServers": {}}')
    settings = load_settings({})
    assert (settings.permissions, settings.mcp_json) == ("all", None)
    assert "has changed" in settings.warnings[0]

    assert tenuto("trust", "--revoke").returncode == 0
    assert load_settings({}).permissions == "read"


def test_an_always_rule_holds_in_its_workspace_alone(workspace, tmp_path):
    save_rule(workspace, "shell(make test)")
    assert load_settings({}).allow == ("shell(make test)",)
    assert load_settings({"workspace": tmp_path}).allow == ()


def test_version_1_of_the_store_is_read_and_a_newer_one_is_refused(workspace):
    (workspace / "tenuto.toml").write_text('permissions = "all"\n')
    path = grants_path(workspace)
    path.parent.mkdir()
    shutil.copy(Path(__file__).parent / "fixtures/workspace-v1.json", path)
    settings = load_settings({})
    assert (settings.permissions, settings.allow) == ("all", ("shell(git status)",))
    path.write_text('{"version": 2}')
    with pytest.raises(SettingsError, match="newer version"):
        load_settings({})
