"""One relation under search: its generic models, its constants, and its slack."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from flint import arb, fmpq

from symbayes.expr import (
    BINDER_OPS,
    DISTRIBUTION_OPS,
    ONE,
    OPERATORS,
    PROBABILISTIC_OPS,
    Expr,
    LimitError,
    Op,
    Sym,
    SymbayesError,
    get_bound_variables,
    get_free_symbols,
    get_free_variables,
    get_operands,
    is_op,
    walk,
)
from symbayes.expr.views import as_power
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.search.relations import Relation
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.operators.statements import INEQUALITY_SIGNS
from symbayes.model_finder.semantics.scalars import SCALAR_TYPES, Real, compute_difference, to_float, to_real

MAX_CONSTANT_COUNT = 12
_SUBTERM_BUDGET = 400
_COSTLY_OPS = ("gammainc", "gammaincc", "betainc", *DISTRIBUTION_OPS)
"""The operators whose cost grows with their arguments and is not counted by the budget."""
_COMPARISON_OPS = ("eq", "ne", "lt", "le", "gt", "ge", "max", "min", "delta", "interval", "range")


class InconclusiveError(SymbayesError):
    """No counterexample was found, but the search has evidence that one may exist."""


class SearchTarget:
    def __init__(self, relation: Relation, models: Sequence[Model]) -> None:
        """Create a target from `models`, which satisfy the assumptions. Models in which both sides of `relation` have a
        value come first.
        """
        self.relation, self.models, self.analysis = relation, models, models[0].analysis
        self.is_inequality = relation.op in INEQUALITY_SIGNS
        self.is_strict = relation.op in ("lt", "gt", "ne")
        self.is_elementary = not any(model.is_estimated for model in models) and not self.analysis.has_op(*_COSTLY_OPS)
        """Whether the relation can be evaluated reliably and at low cost at any magnitude."""
        self.subterms = self._evaluate_subterms()

    def _evaluate_subterms(self) -> dict[Expr, Real]:
        """Return the scalar subterms of the claim and the assumptions that have a value within `_SUBTERM_BUDGET`, with
        their values.
        """
        formulas = (self.relation.left, self.relation.right, *self.analysis.context.assumptions)
        candidates = dict.fromkeys(subterm for formula in formulas for subterm in _iter_unbound_subterms(formula, ()))
        return {
            subterm: value
            for subterm in candidates
            if (value := self._evaluate_subterm_within_budget(subterm)) is not None
        }

    @cached_property
    def constants(self) -> list[Real]:
        """The magnitudes of the subterms without a variable, in increasing order, less 0 and 1."""
        values = (value for subterm, value in self.subterms.items() if not get_free_variables(subterm))
        distinct_magnitudes = {str(abs(value)): abs(value) for value in values if abs(value) > 0 and abs(value) != 1}
        sorted_magnitudes = sorted(distinct_magnitudes.values(), key=lambda value: arb(value).mid())
        half_count = MAX_CONSTANT_COUNT // 2
        return (
            sorted_magnitudes
            if len(sorted_magnitudes) <= MAX_CONSTANT_COUNT
            else sorted_magnitudes[:half_count] + sorted_magnitudes[-half_count:]
        )

    @cached_property
    def scale(self) -> float:
        """The largest of the constants and their reciprocals."""
        return max((to_float(max(value, 1 / value)) for value in self.constants), default=1.0)

    def _evaluate_subterm_within_budget(self, subterm: Expr) -> Real | None:
        source_model = self.models[0]
        model = source_model.with_values(source_model.values)
        with suppress(NoValueError, LimitError), model.budget.limit_cost(_SUBTERM_BUDGET):
            value = model.evaluate_expr(subterm)
            if type(value) in SCALAR_TYPES and arb(value).is_finite() and len(model.values) == len(source_model.values):
                return value
        return None

    def compute_slack(self, model: Model) -> tuple[Real, Real] | None:
        """Return the slack of the relation in `model` and the magnitude of its sides, or `None` unless both sides are
        finite scalars.
        """
        try:
            left, right = model.evaluate_expr(self.relation.left), model.evaluate_expr(self.relation.right)
        except NoValueError:
            return None
        if type(left) not in SCALAR_TYPES or type(right) not in SCALAR_TYPES:
            return None
        slack = arb(to_real(compute_difference(left, right)))
        slack = slack * INEQUALITY_SIGNS[self.relation.op][0] if self.is_inequality else abs(slack)
        return (slack, arb(abs(left)) + abs(right)) if slack.is_finite() else None

    def group_keys(self, model: Model) -> dict[Sym, list[VariableKey]]:
        """Return the keys of the numbers in `model` that may be changed, by symbol. Sizes are excluded."""
        groups: dict[Sym, list[VariableKey]] = {}
        for key, value in model.values.items():
            if type(value) in (fmpq, arb) and key[0] not in self.analysis.domains.sizes:
                groups.setdefault(key[0], []).append(key)
        return groups


def _iter_unbound_subterms(expr: Expr, bound_symbols: tuple[Expr, ...]) -> Iterator[Expr]:
    """Yield the subterms of `expr` that use no bound variable, and the differences of those that it compares."""

    def is_unbound(subterm: Expr) -> bool:
        is_probabilistic = any(is_op(node, *PROBABILISTIC_OPS) for node in walk(subterm))
        return not is_probabilistic and not set(get_free_symbols(subterm)).intersection(bound_symbols)

    if not isinstance(expr, Op):
        yield from [expr] if is_unbound(expr) else []
        return
    if OPERATORS[expr.name].sort in ("scalar", "value") and expr.name not in BINDER_OPS and is_unbound(expr):
        yield expr
    if expr.name in _COMPARISON_OPS and len(expr.args) == 2 and is_unbound(expr):
        left, right = expr.args
        yield Op("add", (left, -right))
    if expr.name == "pow" and is_unbound((power := as_power(expr)).base) and not is_unbound(power.exponent):
        yield from (Op("add", (power.base, unit)) for unit in (ONE, -ONE))
    if expr.name == "add" and 1 < len(terms := list(filter(is_unbound, get_operands(expr, "add")))) < len(expr.args):
        yield Op("add", tuple(terms))
    inner_bound_symbols = (
        *bound_symbols,
        *(symbol for variable in get_bound_variables(expr) for symbol in get_free_symbols(variable)[:1]),
    )
    for argument_index, argument in enumerate(expr.args):
        if argument_index or expr.name not in (*BINDER_OPS, "index", "call", "prob", "inverse_call"):
            yield from _iter_unbound_subterms(
                argument, bound_symbols if argument_index == 2 and expr.name in BINDER_OPS else inner_bound_symbols
            )
