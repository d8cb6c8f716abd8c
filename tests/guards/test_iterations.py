import pytest

from tenuto import Budget, SettingsError
from tests.support.runs import busy, play


def tiers(limit):
    words = {"Plan": 1, "Consolidate": 2, "Answer now": 3}
    requests = play(busy(), budget=Budget(iterations=limit)).requests[:-1]
    return [sum(tier for word, tier in words.items() if word in (r.notice or "")) for r in requests]


@pytest.mark.parametrize(
    ("limit", "counts"),
    [
        (1, [0, 0, 0, 1]),
        (3, [1, 1, 0, 1]),
        (10, [4, 2, 2, 2]),
        (100, [49, 20, 20, 11]),
        (250, [199, 20, 20, 11]),
    ],
)
def test_notices_come_at_50_70_and_90_percent_or_as_far_from_the_end_as_at_100(limit, counts):
    assert tiers(limit) == [tier for tier, count in enumerate(counts) for _ in range(count)]


def test_the_notice_counts_this_iteration_and_is_never_stored():
    played = play(busy(), budget=Budget(iterations=10))
    assert (
        "6 iterations left" in played.requests[4].notice and "1 iterations left" in played.requests[9].notice
    )
    assert not any("runtime-notice" in message.content for message in played.result.messages)


def test_the_default_limit_is_100_and_ends_with_an_answer():
    result = play(busy()).result
    assert (result.iterations, result.answer, result.partial) == (100, "best so far", True)
    assert result.limits_hit == [result.stop_reason] == ["iteration_limited"]


@pytest.mark.parametrize("field", ["iterations", "cost_usd", "tokens", "duration", "timeout"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), "5", True])
def test_a_budget_must_be_a_positive_number(field, value):
    with pytest.raises(SettingsError, match=field):
        Budget(**{field: value})
