"""The closure of conditional independence under symmetry, decomposition, weak union and contraction."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, combinations, product

IndependenceStatement = tuple[frozenset[int], frozenset[int], frozenset[int]]
"""Two sets of variables that are independent given a third."""
ElementaryStatement = tuple[int, int, frozenset[int]]


def iter_subsets[Item](items: Collection[Item]) -> Iterator[tuple[Item, ...]]:
    """Yield the subsets of `items` by increasing size."""
    return chain.from_iterable(combinations(items, subset_size) for subset_size in range(len(items) + 1))


def compute_closure(
    statements: Iterable[IndependenceStatement], consume_budget: Callable[[int], None]
) -> set[ElementaryStatement]:
    """Return every consequence of `statements` about two single variables. These elementary statements determine all
    other consequences.
    """
    pending_statements: list[ElementaryStatement] = []
    for left, right, conditions in statements:
        consume_budget(len(left) * len(right) * 2 ** len(left | right))
        for a, b in product(left - conditions, right - conditions):
            pending_statements += [
                (a, b, conditions.union(extra_conditions))
                for extra_conditions in iter_subsets((left | right) - {a, b})
                if a != b
            ]
    variables = {variable for a, b, conditions in pending_statements for variable in (a, b, *conditions)}
    closure: set[ElementaryStatement] = set()
    while pending_statements:
        a, b, conditions = statement = pending_statements.pop()
        if statement in closure:
            continue
        consume_budget(len(variables))
        closure.add(statement)
        pending_statements.append((b, a, conditions))
        for c in variables - {a, b}:
            if c in conditions and (a, c, conditions - {c}) in closure:
                pending_statements += [(a, b, conditions - {c}), (a, c, conditions - {c} | {b})]
            elif c not in conditions and (a, c, conditions | {b}) in closure:
                pending_statements += [(a, c, conditions), (a, b, conditions | {c})]
    return closure


def is_implied(statement: IndependenceStatement, closure: set[ElementaryStatement]) -> bool:
    left, right, conditions = statement
    left_variables, right_variables = sorted(left - conditions), sorted(right - conditions)
    pairs = product(enumerate(left_variables), enumerate(right_variables))
    return all((a, b, conditions.union(left_variables[:i], right_variables[:j])) in closure for (i, a), (j, b) in pairs)
