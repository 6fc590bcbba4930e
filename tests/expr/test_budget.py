import pytest

from symbayes.expr import LimitError
from symbayes.expr.budget import Budget


def test_consume_raises_only_past_limit():
    budget = Budget(5, "out of budget")
    budget.consume_cost(5)
    with pytest.raises(LimitError, match="out of budget"):
        budget.consume_cost(1)


def test_require_does_not_deduct():
    budget = Budget(5, "out of budget")
    budget.require_cost(5)
    with pytest.raises(LimitError):
        budget.require_cost(6)
    assert budget.remaining_cost == 5


def test_limit_to_reserves_remainder_after_error():
    budget = Budget(10, "out of budget")
    with pytest.raises(LimitError), budget.limit_cost(3):
        budget.consume_cost(4)
    assert budget.remaining_cost == 6


@pytest.mark.parametrize(("limit", "expected_count"), [(100, 10), (30, 1)])
def test_iteration_stops_when_item_cost_exceeds_budget(limit, expected_count):
    budget, results = Budget(limit, "out of budget"), []
    try:
        for result in budget.iter_within_budget((budget.consume_cost(10) for _ in range(10)), 10):
            results.append(result)
    except LimitError:
        assert budget.remaining_cost > 0
    assert len(results) == expected_count
