"""Deterministic resource limits. A budget counts operations, never time, so results repeat on every machine."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from symbayes.expr.errors import LimitError


class BudgetExceededError(LimitError):
    """A computation needs more operations than its `Budget` has left."""


class Budget:
    """The operations that remain for one computation, in a unit that its owner defines.

    On exhaustion it raises `error_type(message)`.
    """

    __slots__ = ("_error_type", "_message", "remaining_cost")

    def __init__(self, limit: float, message: str, error_type: type[Exception] = BudgetExceededError) -> None:
        self.remaining_cost = limit
        self._message, self._error_type = message, error_type

    def consume_cost(self, cost: float) -> None:
        """Deduct `cost`, and raise if that exhausts the budget."""
        self.remaining_cost -= cost
        if self.remaining_cost < 0:
            raise self._error_type(self._message)

    def require_cost(self, cost: float) -> None:
        """Raise unless `cost` remains, without deducting it, so that a computation that cannot finish fails early."""
        if cost > self.remaining_cost:
            raise self._error_type(self._message)

    @contextmanager
    def limit_cost(self, max_cost: float) -> Iterator[None]:
        """Let the block consume at most `max_cost`, and reserve the rest for the code after it."""
        reserved_cost = max(self.remaining_cost - max_cost, 0)
        self.remaining_cost -= reserved_cost
        try:
            yield
        finally:
            self.remaining_cost += reserved_cost

    def iter_within_budget[Item](self, items: Iterable[Item], item_count: int) -> Iterator[Item]:
        """Yield `item_count` lazily computed `items` of similar cost, and raise early if their total cost would exceed
        the budget.

        The estimate uses the second item, because the first also fills caches.
        """
        pending_items = iter(items)
        yield from islice(pending_items, 1)
        initial_remaining_cost = self.remaining_cost
        for item in islice(pending_items, 1):
            self.require_cost((initial_remaining_cost - self.remaining_cost) * (item_count - 2) * 3 // 4)
            yield item
        yield from pending_items
