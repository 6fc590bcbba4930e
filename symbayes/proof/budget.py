"""The budget of the problem that is being derived, counted in visited nodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from symbayes.expr.budget import Budget

MAX_VISITED_NODES = 200_000
_active_budget: ContextVar[Budget | None] = ContextVar("active_budget", default=None)


@contextmanager
def start_budget() -> Iterator[None]:
    """Limit the enclosed block to `MAX_VISITED_NODES`."""
    message = f"the search exceeded its budget of {MAX_VISITED_NODES:,} visited nodes: split the problem into parts"
    token = _active_budget.set(Budget(MAX_VISITED_NODES, message))
    try:
        yield
    finally:
        _active_budget.reset(token)


def consume_budget(cost: int) -> None:
    """Deduct `cost` from the active budget, if there is one. Raise `BudgetExceededError` when it is exhausted."""
    if (budget := _active_budget.get()) is not None:
        budget.consume_cost(cost)
