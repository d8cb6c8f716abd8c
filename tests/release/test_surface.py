"""The names, signatures, flags and events of release 0.1.0. Later work may add to them, and no more."""

import pytest

from tests.release import surface
from tests.release.surface import losses, snapshot

NAMES, EVENTS, COMMANDS = snapshot("names"), snapshot("events"), snapshot("commands")


@pytest.mark.parametrize("path", NAMES)
def test_a_public_name_keeps_its_signature_members_and_values(path):
    if path.startswith("tenuto.fleet."):
        pytest.importorskip("temporalio")
        pytest.importorskip("psycopg")
    assert losses(NAMES[path], surface.describe_name(path), path) == []


@pytest.mark.parametrize("path", [path for path in NAMES if NAMES[path].get("protocol")])
def test_a_protocol_asks_no_more_of_those_who_implement_it(path):
    assert set(surface.describe_name(path)["members"]) <= set(NAMES[path]["members"])


@pytest.mark.parametrize("name", EVENTS)
def test_an_event_or_message_keeps_its_tag_and_the_types_of_its_fields(name):
    assert losses(EVENTS[name], surface.describe_struct(name), name) == []


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_keeps_its_flags_and_arguments(line):
    assert losses(COMMANDS[line], surface.describe_command(surface.root_command(), line), line) == []
