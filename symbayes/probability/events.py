"""An event about the variables of distributions or experiments."""

from typing import NoReturn

from symbayes.coercion import Formula, parse
from symbayes.expr import Expr, SymbayesError, is_op, make_conjunction, make_op, walk
from symbayes.probability.sources import SourceByVariable, SourcedFormula, merge_sources


class Event(SourcedFormula):
    """A statement that combines by `&` and `~`, and may be used wherever a formula is."""

    def __init__(self, statement: Expr, sources: SourceByVariable) -> None:
        self._statement, self._sources = statement, sources

    @property
    def sources(self) -> SourceByVariable:
        return self._sources

    def _formula_(self) -> Expr:
        return self._statement

    def __and__(self, other: Formula) -> Event:
        parts, sources = merge_sources([self, other])
        return Event(make_conjunction(*map(_convert_operand, parts)), sources)

    def __or__(self, other: Formula) -> Event:
        parts, sources = merge_sources([self, other])
        return Event(make_op("given", *map(_convert_operand, parts)), sources)

    def __invert__(self) -> Event:
        return Event(~self._statement, self._sources)

    def __bool__(self) -> NoReturn:
        raise SymbayesError(
            f"the event {self} has no truth value, so `and`, `or`, `not`, `in` and a < X < b cannot be used: write"
            " A & B, union(A, B), ~A, X.among(1, 2) or (a < X) & (X < b)"
        )

    def __eq__(self, other: object) -> bool:
        return self._statement == (other._statement if isinstance(other, Event) else other)

    def __hash__(self) -> int:
        return hash(self._statement)

    def __repr__(self) -> str:
        return str(self._statement)

    def _repr_latex_(self) -> str:
        return self._statement._repr_latex_()


def _convert_operand(operand: Formula) -> Expr:
    return operand if isinstance(operand, Expr) else parse(operand)


def reject_conditioning_bars(events: list[Formula]) -> None:
    """Raise an error if one of `events` contains `|`, which means "or" in NumPy and conditioning in a formula."""
    if bars := [node for event in events if isinstance(event, Expr) for node in walk(event) if is_op(node, "given")]:
        raise SymbayesError(
            f"`|` in {bars[0]} is ambiguous: write union(A, B) for A or B, and probability(A, given=B) for A given B"
        )
