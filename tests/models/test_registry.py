"""Names, keys, windows and prices."""

import subprocess
import sys
from datetime import datetime

import pytest

from tenuto.core.errors import ModelError
from tenuto.core.messages import UserMessage
from tenuto.core.usage import Prices, Usage
from tenuto.models.providers import PROVIDERS
from tenuto.models.registry import default_model, known_prices, make_model
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact
from tests.models.asking import ask, describe, model_for
from tests.support.stand_ins import KEY, StandIn

TASK = [UserMessage("Hi.")]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("", {}, "PROVIDER:NAME"),
        ("gpt-5", {}, "Unknown model 'gpt-5'"),
        ("opnai:gpt-5", {}, "Unknown provider 'opnai'"),
        ("anthropic:", {}, "as in anthropic:claude"),
        ("anthropic:x", {}, "ANTHROPIC_API_KEY"),
        ("openai-chat:x", {"for_command": True}, "OPENAI_API_KEY, or name your own server with --base-url"),
        ("openai-chat:x", {}, "or pass api_key=, or name your own server with base_url="),
        ("azure:x", {}, "AZURE_OPENAI_ENDPOINT"),
        ("vllm:x", {"base_url": "localhost:8000"}, "Write it like"),
        ("vllm:x", {"base_url": "http://localhost:99999"}, "Write it like"),
        ("vllm:x", {"api_key": "clé\nsecrète"}, "in api_key= holds .* Copy it again"),
        ("vllm:x", {"context_window": 0}, "context_window"),
        ("vllm:x", {"input_price": float("nan")}, "input_price"),
        ("vllm:x", {"client": object(), "api_key": "k"}, "its own address"),
    ],
)
def test_wrong_settings_name_their_cure(name, settings, message):
    with pytest.raises(SettingsError, match=message):
        make_model(name, **settings)


def test_a_key_from_the_environment_is_trimmed_used_and_hidden(monkeypatch):
    with StandIn("chat", ["Hi."]) as server:
        monkeypatch.setenv("OPENAI_API_KEY", f" {KEY}-env\r\n")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        ask(make_model("openai-chat:test"), TASK)
    assert server.headers[0]["authorization"] == f"Bearer {KEY}-env"
    assert redact(f"{KEY}-env") == "[redacted:OPENAI_API_KEY]"


def test_a_preset_is_sent_nothing_of_openais_and_loopback_uses_no_proxy(monkeypatch):
    with StandIn("chat", ["Hi."]) as server, StandIn("chat", []) as proxy:
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, "for-openai-alone")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Mine: for-openai-alone")
        monkeypatch.setenv("http_proxy", proxy.root)
        monkeypatch.setenv("no_proxy", "")
        ask(make_model("vllm:test", base_url=server.url), TASK)
    assert "for-openai" not in str(server.headers) and "authorization" not in server.headers[0]
    assert proxy.paths == []


def test_the_default_is_the_first_provider_with_a_key(monkeypatch):
    assert default_model({"GOOGLE_API_KEY": "k", "XAI_API_KEY": "k", "OPENAI_API_KEY": " "}).startswith(
        "gemini:"
    )
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(SettingsError, match=r"--model.*ANTHROPIC_API_KEY.*'local'"):
        default_model({})


def test_making_a_model_imports_no_sdk():
    code = (
        "import sys; from tenuto.models.registry import *\n"
        "for name in PROVIDERS: make_model(name + ':x', api_key='k', base_url='http://localhost')\n"
        "print({'openai', 'anthropic', 'google.genai', 'httpx2', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "provider", [one for one in PROVIDERS.values() if one.default_model], ids=lambda p: p.name
)
def test_each_default_model_has_a_price_and_a_window(provider):
    with StandIn(provider.api, [], model=f"{provider.name}:{provider.default_model}") as server:
        info = describe(model_for(server))
    assert info.prices.output > info.prices.input > 0 and info.warnings == ()


def test_cached_tokens_and_long_prompts_are_priced_as_the_catalog_prices_them():
    import genai_prices

    with StandIn("gemini", [], model="gemini:gemini-2.5-pro") as server:
        prices = describe(model_for(server)).prices
    for given in (10_000, 200_000, 200_001):
        counts = {"input_tokens": given, "cache_read_tokens": 8_000, "output_tokens": 500}
        listed = genai_prices.calc_price(genai_prices.Usage(**counts), "gemini-2.5-pro", provider_id="google")
        assert prices.cost(Usage(**counts)) == pytest.approx(float(listed.total_price))


def test_config_stands_above_the_server_and_the_server_above_the_catalog():
    listing = {"/v1/models": {"data": [{"id": "other"}, {"id": "gpt-4o", "max_model_len": 9000}]}}
    with StandIn("chat", [], model="openai-chat:gpt-4o", documents=listing) as server:
        served = describe(model_for(server, output_price=99))
        set_ = describe(model_for(server, context_window=700, input_price=1, output_price=2))
    assert (served.context_window, served.prices.input, served.prices.output) == (9000, 2.5, 99)
    assert (set_.context_window, set_.prices) == (700, Prices(1, 2))


@pytest.mark.parametrize(
    ("api", "model", "documents"),
    [
        ("chat", "llamacpp:any", {"/v1/models": {"data": [{"id": "m.gguf", "meta": {"n_ctx": 9000}}]}}),
        (
            "chat",
            "llamacpp:any",
            {
                "/v1/models": {"data": [{"id": "m.gguf", "owned_by": "llamacpp"}]},
                "/props": {"default_generation_settings": {"n_ctx": 9000}},
            },
        ),
        ("anthropic", "anthropic:new", {"/v1/models/new": {"max_input_tokens": 9000}}),
        ("gemini", "gemini:new", {f"/{v}/models/new": {"inputTokenLimit": 9000} for v in ("v1", "v1beta")}),
    ],
)
def test_the_window_that_the_server_reports_is_used(api, model, documents):
    with StandIn(api, [], model=model, documents=documents) as server:
        info = describe(model_for(server))
    assert (info.context_window, info.warnings) == (9000, ())


@pytest.mark.parametrize(
    "listing", [{}, "<html>", {"data": 5}, {"data": [7]}, {"data": [{"context_length": "x"}]}]
)
def test_an_unknown_window_is_assumed_with_a_warning_and_no_price_is_guessed(listing):
    with StandIn("chat", [], documents={"/v1/models": listing}) as server:
        info = describe(model_for(server))
    assert (info.context_window, info.prices) == (128_000, None) and "context_window=" in info.warnings[0]


def test_half_a_price_is_refused():
    with StandIn("chat", []) as server, pytest.raises(SettingsError, match="both"):
        describe(model_for(server, input_price=1))


@pytest.mark.parametrize(
    ("trained", "modelfile", "asked", "window", "warns"),
    [
        (262_144, "", None, 32_768, False),
        (8192, "", None, 8192, False),
        (262_144, "stop x\nnum_ctx    65536", None, 65_536, False),
        (262_144, "num_ctx 65536", 9000, 9000, False),
        (8192, "", 9000, 8192, True),
    ],
)
def test_ollama_is_told_the_window_that_the_run_counts_on(
    monkeypatch, trained, modelfile, asked, window, warns
):
    shown = {
        "model_info": {"general.architecture": "q", "q.context_length": trained},
        "parameters": modelfile,
    }
    with StandIn("ollama", ["Hi."], documents={"/api/show": shown}) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url.removeprefix("http://"))
        model = make_model(server.model, context_window=asked)
        info = describe(model)
        ask(model, TASK)
    assert info.context_window == server.requests[0]["options"]["num_ctx"] == window
    assert (server.requests[0]["truncate"], bool(info.warnings)) == (False, warns)


def test_a_model_that_ollama_lacks_is_to_be_pulled():
    missing = {"status": 404, "body": {"error": "model 'qwen3:8b' not found"}}
    with StandIn("ollama", [missing]) as server, pytest.raises(ModelError, match="ollama pull qwen3:8b"):
        ask(model_for(server), TASK)


def info_of(name, api="anthropic", **settings):
    with StandIn(api, [], model=name) as server:
        return describe(model_for(server, **settings))


@pytest.mark.parametrize(("name", "warned"), [("claude-opus-5-6", False), ("claude-opus-6-1", True)])
def test_a_claude_that_the_catalog_lacks_has_its_forerunners_prices(name, warned):
    info = info_of(f"anthropic:{name}")
    assert info.prices == known_prices("anthropic:claude-opus-5-5", None) and info.context_window == 1_000_000
    assert any("assumed" in warning for warning in info.warnings) == warned


@pytest.mark.parametrize(
    ("api", "name", "settings", "caps"),
    [
        ("responses", "openai:gpt-6.1-sol", {}, (32_000, 128_000)),
        ("responses", "openai:gpt-6.1-sol", {"max_output_tokens": 900}, (900, 900)),
        ("chat", "deepseek:deepseek-v4-pro", {}, (32_000, 384_000)),
        ("chat", "vllm:mine", {}, (16_000, None)),
        ("anthropic", "anthropic:claude-3-haiku", {}, (4096, 4096)),
    ],
)
def test_the_output_cap_leaves_room_for_reasoning(api, name, settings, caps):
    info = info_of(name, api, **settings)
    assert (info.max_output_tokens, info.output_limit) == caps


@pytest.mark.parametrize(
    ("api", "name", "size", "tokens"),
    [
        ("anthropic", "anthropic:claude-opus-5-5", 2000, 4784),
        ("anthropic", "anthropic:claude-haiku-4-5", 1000, 1296),
        ("responses", "openai:gpt-4o", 1024, 765),
        ("responses", "openai:gpt-5.5", 1024, 1229),
        ("gemini", "gemini:gemini-2.5-flash", 384, 258),
    ],
)
def test_an_image_is_counted_by_its_size(api, name, size, tokens):
    assert info_of(name, api).image_tokens(size, size) == tokens


def test_each_key_has_an_endpoint_of_its_own_that_does_not_show_it():
    with StandIn("chat", []) as server:
        one, same, other = (
            describe(model_for(server, api_key=key)).endpoint for key in (KEY, KEY, f"{KEY}2")
        )
    assert one == same != other and KEY not in one


@pytest.mark.parametrize(("hour", "share"), [(2, 1), (12, 0.5)])
def test_deepseek_is_billed_at_the_hours_price_and_planned_at_the_highest(hour, share, monkeypatch):
    class Clock(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone).replace(hour=hour)

    monkeypatch.setattr("tenuto.models.base.adapter.datetime", Clock)
    with StandIn("chat", ["Hi."], model="deepseek:deepseek-v4-pro") as server:
        model = model_for(server)
        prices, reply = describe(model).prices, ask(model, TASK)
    assert reply.cost_usd == pytest.approx(share * prices.cost(reply.usage))


def test_a_damaged_or_unwritable_cache_of_prices_changes_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr("tenuto.home.cache_dir", lambda: tmp_path)
    name = "openai:gpt-6.1-sol"
    first, cached = known_prices(name, None), known_prices(name, None)
    (file,) = (tmp_path / "prices").iterdir()
    file.write_bytes(b'["\xff')
    mended = known_prices(name, None)
    monkeypatch.setattr("tenuto.home.cache_dir", lambda: file)
    assert first.tiers and first == cached == mended == known_prices(name, None)
