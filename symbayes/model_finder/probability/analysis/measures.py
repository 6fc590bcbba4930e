"""The measure symbols, such as `P`, `p_θ` and `q`, and the measure that each denotes."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from symbayes.analysis import ShapeInference
from symbayes.analysis.conventions import LATIN_RANDOM_CAPITALS, MEASURE_BASE_NAMES
from symbayes.analysis.symbols import is_measure_symbol, iter_quantities
from symbayes.expr import MOMENT_OPS, Expr, Op, Sym, contains_op, get_base_symbol, get_free_symbols, is_op, is_variable
from symbayes.expr.views import as_binder, as_derivative, as_distributed, as_indexed, as_moment, as_probability
from symbayes.model_finder.probability.analysis.views import get_targets

DEFAULT_MEASURE = Sym("p")
"""The measure of an unsubscripted P, p, E or H."""


class UnnormalizedMeasure(NamedTuple):
    """An unnormalized density, which `assumption` defines as `constant` times `measure`."""

    constant: Expr
    measure: Expr
    assumption: Expr


class MeasureTable(dict[Expr, Expr]):
    """Maps each measure symbol to its canonical measure.

    A single `p_θ` is `p`, unless both measures are applied to the same arguments.
    """

    def __init__(self, nodes: Sequence[Expr], shapes: ShapeInference) -> None:
        self._nodes = nodes
        self._probabilities = [node for node in nodes if isinstance(node, Op) and node.name == "prob"]
        self.derivative_variables = {as_derivative(node).variable for node in nodes if is_op(node, "deriv", "hessian")}
        symbols = [as_probability(node).measure for node in self._probabilities]
        for node in nodes:
            sides = _get_distribution_operands(node)
            symbols += [
                side for side in sides if is_measure_symbol(side) or (is_op(node, "sim", "kl") and is_variable(side))
            ]
        super().__init__({measure: canonicalize_measure(measure) for measure in symbols})
        subscripted_measures = {
            measure
            for measure in self.values()
            if is_op(measure, "index") and as_indexed(measure).base == DEFAULT_MEASURE
        }
        if (
            len(subscripted_measures) == 1
            and as_indexed(candidate := subscripted_measures.pop()).indices[0] in shapes.labels
            and not self._conflicts_with_default_measure(candidate)
        ):
            self.update(
                {
                    measure: DEFAULT_MEASURE
                    for measure, canonical_measure in self.items()
                    if canonical_measure == candidate
                }
            )

    def _conflicts_with_default_measure(self, candidate: Expr) -> bool:
        """Return whether `candidate` and the default measure are applied to the same arguments."""
        default_arguments, other_arguments = (
            {
                as_probability(probability).sides
                for probability in self._probabilities
                if self[as_probability(probability).measure] == measure
            }
            for measure in (DEFAULT_MEASURE, candidate)
        )
        has_symbol_operand = any(
            is_op(node, "kl", "cross_entropy") and any(map(is_variable, node.args)) for node in self._nodes
        )
        return bool(default_arguments & other_arguments) or (has_symbol_operand and DEFAULT_MEASURE in self.values())

    def get_parameters(self, measure: Expr) -> tuple[Expr, ...]:
        """Return the subscripts of `measure` that are differentiation variables, and so act as conditions."""
        return tuple(index for index in as_indexed(measure).indices if index in self.derivative_variables)

    def get_probabilities(self, measure: Expr) -> list[Op]:
        """Return the probability nodes whose measure is `measure`."""
        return [
            node for node in self._probabilities if self[as_probability(node).measure] == self.get(measure, measure)
        ]

    def find_entry_sum(self, measure: Expr) -> Op | None:
        """Return a sum over the entries of `measure` if it occurs as `p_i` and never as `p(x)`, and else `None`."""
        sums = (node for node in self._nodes if isinstance(node, Op) and node.name == "sum")
        matches = (
            node
            for node in sums
            if Op("index", (measure, as_binder(node).variable)) in iter_quantities(as_binder(node).body)
        )
        return next(matches, None) if isinstance(measure, Sym) and not self.get_probabilities(measure) else None

    @cached_property
    def allows_zeros(self) -> bool:
        """Whether weights may be 0. Authors assume that a ratio of measures, or a density under E, is defined."""
        bodies = (as_moment(node).body for node in self._nodes if is_op(node, *MOMENT_OPS))
        return len(set(self.values())) < 2 and not any(contains_op(body, "prob") for body in bodies)


def _get_distribution_operands(node: Expr) -> tuple[Expr, ...]:
    """Return the operands of `node` at which a symbol without arguments may denote a distribution."""
    if is_op(node, *MOMENT_OPS):
        return (as_moment(node).subscript,)
    if is_op(node, "sim"):
        return (as_distributed(node).distribution,)
    if is_op(node, "entropy"):
        return get_targets(node).args
    return node.args if is_op(node, "kl", "cross_entropy") else ()


def canonicalize_measure(measure: Expr) -> Expr:
    """Return `measure` in lowercase, without the subscripts that only name its variables."""
    symbol = get_base_symbol(measure)
    if symbol is None or symbol.base_name not in MEASURE_BASE_NAMES:
        return measure
    symbol = Sym(symbol.base_name.lower(), "", symbol.accent, symbol.label, symbol.mark)
    subscripts = [index for index in as_indexed(measure).indices if not _is_variable_subscript(index)]
    return Op("index", (symbol, *subscripts)) if subscripts else symbol


def _is_variable_subscript(subscript: Expr) -> bool:
    """Return whether `subscript` names variables, as in `P_X`, rather than a parameter, as in `p_θ`."""
    symbols = get_free_symbols(subscript)
    return bool(symbols) and all(
        symbol.base_name.upper() in LATIN_RANDOM_CAPITALS and symbol.font != "text" for symbol in symbols
    )
