"""Only the first request of a kind goes through the SDK. The later ones must not differ from it."""

import pytest

from tenuto.core.errors import ModelError
from tenuto.core.messages import UserMessage
from tests.models.asking import ask, model_for
from tests.support.stand_ins import StandIn


@pytest.mark.parametrize("api", ["chat", "responses", pytest.param("anthropic", marks=pytest.mark.slow)])
def test_later_requests_have_the_address_and_headers_of_the_first(api):
    with StandIn(api, ["One.", "Two."]) as server:
        model = model_for(server)
        ask(model, [UserMessage("Short.")])
        assert ask(model, [UserMessage("A longer prompt.")]).message.content == "Two."
    first, second = ({name.lower(): value for name, value in sent.items()} for sent in server.headers[-2:])
    assert first.pop("content-length") != second.pop("content-length")
    assert first == second
    assert server.paths[-1] == server.paths[-2]


@pytest.mark.parametrize("api", ["chat", "responses", pytest.param("anthropic", marks=pytest.mark.slow)])
def test_a_first_request_that_fails_leaves_the_later_ones_their_key(api):
    with StandIn(api, [{"status": 429, "body": {}}, "One.", "Two."]) as server:
        model = model_for(server)
        with pytest.raises(ModelError):
            ask(model, [UserMessage("Hi.")])
        assert [ask(model, [UserMessage("Hi.")]).message.content for _ in range(2)] == ["One.", "Two."]
    assert len({sent.get("authorization") for sent in server.headers[-3:]}) == 1
