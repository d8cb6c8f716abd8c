import json

import pytest

from tenuto import workspace_tools
from tenuto.testing import ScriptedModel, call
from tenuto.util import secrets
from tests.support.tool_calls import caller, play, play_model

ONE, TWO = "sk-live-4f9a81c07be2d356", "ghp_Zx81Lq0Vb7Tn3Rk5Wd9Y"


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", secrets._Known({}, ()))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SONAR_PROJECT_KEY", "acme-billing-service"),
        ("SONAR_PROJECT_KEY", "com.acme:BillingService_v2"),
        ("SESSION_COOKIE_DOMAIN", "shop.example"),
        ("AUTH_HOST", "d1x9k2q7.cloudfront.net:443"),
        ("AUTH_URL", "https://login.example.org/oauth2/token"),
        ("SSH_KEY_PATH", "deploy/keys/id_ed25519"),
        ("CACHE_KEY", "linux-x86_64-py311-2026"),
        ("KEYBOARD_KEY", "Internationalization"),
        ("MAX_TOKENS", "100000000"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
    ],
)
def test_an_ordinary_value_is_left_alone(name, value):
    secrets.remember_from({name: value})
    assert secrets.redact(value) == value


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DB_PASSWORD", "correct-horse-battery", "correct-horse-battery"),
        ("GPG_PASSPHRASE", "swordfish", "swordfish"),
        ("AWS_SECRET_ACCESS_KEY", "/wJalrXUtnFEMI/K7MDENGbPxRfiCY", "wJalr"),
        ("STRIPE_KEY", ONE, ONE),
        ("SERVICE_KEY", "550e8400-e29b-41d4-a716-446655440000", "e29b"),
        ("SESSION_KEY", "qWzXkRtYpLmNbVcD", "qWzX"),
        ("DATABASE_URL", "postgres://app:p%40ss9Xk2Lq@db/app", "9Xk2Lq"),
        ("DATABASE_URL", "postgres://app:hunter2@db/app", "hunter2"),
        ("APP_SECRET", 'a"b\\c\né-9Xk2Lq', "9Xk2Lq"),
    ],
)
def test_a_key_is_hidden_under_its_variables_name(name, value, secret):
    secrets.remember_from({name: value})
    in_json = json.loads(secrets.redact_json(json.dumps({"text": value}).encode()))["text"]
    assert in_json == secrets.redact(value)
    assert secret not in in_json and f"[redacted:{name}]" in in_json


@pytest.mark.parametrize("word", ["Anthropic", "not-needed", "NOTHINGHERE"])
def test_a_placeholder_for_a_key_stays_in_text(word):
    secrets.remember(word)
    assert secrets.redact(word) == word


def test_a_password_cannot_damage_an_events_structure():
    secrets.remember_from({"A_PASSWORD": "arguments", "B_PASSWORD": "17982042"})
    event = {"arguments": {"a": "arguments", "b": "x179820429"}, "time": 1798204235.5}
    hidden = json.loads(secrets.redact_json(json.dumps(event).encode()))
    assert hidden == event | {"arguments": {"a": "[redacted:A_PASSWORD]", "b": "x179820429"}}


@pytest.fixture
def env_file(tmp_path, monkeypatch):
    monkeypatch.setenv("ONE_API_KEY", ONE)
    monkeypatch.setenv("TWO_TOKEN", TWO)
    (tmp_path / ".env").write_text(f"A={ONE}\nB={TWO}\nDEBUG=0\n")
    return tmp_path / ".env"


def test_keys_survive_a_rewrite_that_moves_their_lines(env_file):
    def rewrite(request):
        lines = request.messages[-1].content.replace("=0", "=1").splitlines(True)
        return call("write_file", path=".env", content="".join(reversed(lines)))

    edit = call("edit_file", path=".env", old="A=[redacted:ONE_API_KEY]", new="C=[redacted:ONE_API_KEY]")
    model = ScriptedModel([call("read_file", path=".env"), rewrite, edit, "Done."])
    outcome = play_model(workspace_tools(env_file.parent, permissions="edit"), model)
    assert env_file.read_text() == f"DEBUG=1\nB={TWO}\nC={ONE}\n"
    assert ONE not in repr(outcome.events) and TWO not in repr(outcome.events)


@pytest.mark.parametrize(
    ("path", "marker"),
    [("copy", "[redacted:ONE_API_KEY]"), (".env", "[redacted:GONE]"), (".env", "[redacted]")],
)
def test_a_marker_that_cannot_be_restored_is_refused(env_file, path, marker):
    before = env_file.read_text()
    result = caller(env_file.parent, permissions="edit")("write_file", path=path, content=f"A={marker}\n")
    assert result.state == "error" and marker in result.content
    assert [file.read_text() for file in env_file.parent.iterdir()] == [before]


def test_text_that_only_looks_like_a_marker_is_written(env_file):
    (file := env_file.with_name("log.py")).write_text('"[redacted:NAME]"\n')
    caller(file.parent, permissions="edit")(
        "write_file", path="log.py", content='"[redacted:NAME]", "[redacted]"\n'
    )
    assert file.read_text() == '"[redacted:NAME]", "[redacted]"\n'


def test_each_variable_is_told_once_and_its_marker_never_reaches_a_command(env_file):
    read, copy = call("read_file", path=".env"), call("shell", command="echo '[redacted:TWO_TOKEN]' > .env")
    tools = workspace_tools(env_file.parent, permissions="all", sandbox="off")
    outcome = play(tools, read, call("grep", pattern="A="), copy)
    told = [event.text.split()[3] for event in outcome.of_type("warning") if "was hidden" in event.text]
    assert told == ["ONE_API_KEY", "TWO_TOKEN"]
    assert outcome.calls[-1].state == "declined" and TWO in env_file.read_text()


def test_one_line_of_a_private_key_is_hidden_too():
    secrets.remember_from({"APP_PRIVATE_KEY": "-----BEGIN KEY-----\nMIIEvQ9Xk2LqADANBg\n-----END KEY-----"})
    assert secrets.redact("key.pem:2:MIIEvQ9Xk2LqADANBg") == "key.pem:2:[redacted:APP_PRIVATE_KEY.2]"
    assert secrets.redact("-----BEGIN KEY-----") == "-----BEGIN KEY-----"
