"""Analyse on which random variables a formula depends, and whether polynomially, stepwise or arbitrarily."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import product
from typing import NamedTuple

from flint import fmpq

from symbayes.analysis.symbols import COMPARISON_OPS, Family
from symbayes.expr import (
    BINDER_OPS,
    INTERVAL_OPS,
    MOMENT_OPS,
    PROBABILISTIC_OPS,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_bound_variables,
    get_free_variables,
    is_op,
    is_variable,
    serialize,
)
from symbayes.expr.views import as_binary, as_indexed, as_moment, as_probability, get_operand
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.probability.grounding.instantiation import (
    MAX_RANDOM_SIZE,
    find_index_values,
    find_variable_key,
    flatten_items,
)
from symbayes.model_finder.probability.grounding.joint import format_keys
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import Value, find_integer
lazy from symbayes.model_finder.probability.grounding.grounded_problem import GroundedProblem

_LINEAR_OPS = ("add", "neg", "transpose", "trace", "tuple", "matrix", "row", "diag", "vec", "percent")
_PRODUCT_OPS = ("mul", "inner", "hadamard", "kronecker")
_LOGICAL_OPS = ("and", "or", "not", "chain", "all", "indicator", "difference", "symmetric_difference")


class VaryingSymbols(NamedTuple):
    """The symbols that vary: entire families, and single keys."""

    families: frozenset[Family] = frozenset()
    keys: frozenset[VariableKey] = frozenset()

    def contains_key(self, key: VariableKey) -> bool:
        return (key[0], len(key) - 1) in self.families or key in self.keys

    def union(self, other: VaryingSymbols) -> VaryingSymbols:
        return VaryingSymbols(self.families | other.families, self.keys | other.keys)

    @property
    def symbols(self) -> set[Sym]:
        return {family_or_key[0] for family_or_key in (*self.families, *self.keys)}


class Comparison(NamedTuple):
    """A comparison in a formula, which can be discontinuous only where `left` equals `right`."""

    left: Expr
    right: Expr
    indices: dict[VariableKey, Value]
    variables: frozenset[VariableKey]


class DependenceKind(Enum):
    """How the enclosing formula depends on a subterm."""

    POLYNOMIAL = auto()
    LOGARITHM = auto()
    """The formula is a polynomial in the logarithm of the subterm."""
    STEP = auto()
    NONPOLYNOMIAL = auto()


class DependenceAnalysis:
    """The dependence of `formulas` and `events` on the symbols in `varying_symbols`."""

    def __init__(
        self,
        model: Model,
        grounding: GroundedProblem,
        varying_symbols: VaryingSymbols,
        formulas: Iterable[Expr] = (),
        events: Iterable[Expr] = (),
    ) -> None:
        self.key_by_alias: dict[VariableKey, VariableKey] = {}
        """Maps each varying symbol to the random variable that it denotes."""
        self.nonpolynomial_keys: set[VariableKey] = set()
        """The variables in which the formulas are not polynomials."""
        self.keys_outside_comparisons: set[VariableKey] = set()
        """The variables that occur outside comparisons."""
        self.comparisons: list[Comparison] = []
        self._model, self._grounding, self._rv_table, self._varying_symbols = (
            model,
            grounding,
            grounding.rv_table,
            varying_symbols,
        )
        self._symbols = varying_symbols.symbols
        self._shadowed_keys: set[VariableKey] = set()
        self._indices: dict[VariableKey, Value] = {}
        self._occurrences: list[VariableKey] = []
        with model.bind_values(
            {
                (size_symbol,): fmpq(MAX_RANDOM_SIZE)
                for size_symbol in self._rv_table.random_sizes
                if varying_symbols.contains_key((size_symbol,))
            }
        ):
            self.degree = max((self._visit_expr(formula, DependenceKind.POLYNOMIAL) for formula in formulas), default=0)
            """An upper bound on the total degree in the varying symbols."""
            for event in events:
                self._visit_expr(event, DependenceKind.NONPOLYNOMIAL)

    @property
    def variables(self) -> list[VariableKey]:
        return list(dict.fromkeys(self.key_by_alias.values()))

    @property
    def is_affine(self) -> bool:
        return self.degree == 1 and not self.nonpolynomial_keys

    def _visit_operands(self, operands: Iterable[Expr], kind: DependenceKind) -> list[int]:
        return [self._visit_expr(operand, kind) for operand in operands]

    def _is_constant(self, expr: Expr, kind: DependenceKind = DependenceKind.NONPOLYNOMIAL) -> bool:
        occurrence_count = len(self._occurrences)
        self._visit_expr(expr, kind)
        return len(self._occurrences) == occurrence_count

    def _visit_expr(self, expr: Expr, kind: DependenceKind) -> int:
        if not isinstance(expr, Op | Sym) or self._symbols.isdisjoint(
            self._model.analysis.variables.get_dependencies(expr)
        ):
            return 0
        self._model.budget.consume_cost(1)
        operand_kind = kind if kind is DependenceKind.STEP else DependenceKind.NONPOLYNOMIAL
        if not isinstance(expr, Op) or is_variable(expr):
            self._visit_operands(
                (index for index in as_indexed(expr).indices if index not in self._rv_table.shapes.labels),
                DependenceKind.NONPOLYNOMIAL,
            )
            return self._visit_variable(self._model.get_key(expr), kind)
        if expr.name in PROBABILISTIC_OPS:
            return self._visit_probabilistic_op(expr, kind)
        if expr.name in COMPARISON_OPS and kind is not DependenceKind.STEP:
            return self._visit_comparison(expr)
        if expr.name in BINDER_OPS:
            return self._visit_binder(expr, kind)
        if expr.name == "call":
            if (body := self._rv_table.symbol_table.context.unfold_definition(expr)) is not None:
                return self._visit_expr(body, kind)
            self._visit_operands(
                (
                    definition.body
                    for definition in self._model.analysis.variables.definitions.get(
                        get_base_symbol(expr) or Sym(""), ()
                    )
                ),
                DependenceKind.NONPOLYNOMIAL,
            )
        if kind is DependenceKind.POLYNOMIAL and (degree := self._visit_polynomial(expr)) is not None:
            return degree
        if kind is DependenceKind.LOGARITHM and (degree := self._visit_logarithm(expr)) is not None:
            return degree
        self._visit_operands(
            expr.args[expr.name == "call" :],
            DependenceKind.NONPOLYNOMIAL if expr.name in _LOGICAL_OPS else operand_kind,
        )
        return 0

    def _visit_polynomial(self, expr: Op) -> int | None:
        match expr.name, expr.args:
            case name, operands if name in _LINEAR_OPS:
                return max(self._visit_operands(operands, DependenceKind.POLYNOMIAL))
            case name, operands if name in _PRODUCT_OPS:
                return sum(self._visit_operands(operands, DependenceKind.POLYNOMIAL))
            case (("div" | "entry"), (first_operand, *other_operands)):
                self._visit_operands(other_operands, DependenceKind.NONPOLYNOMIAL)
                return self._visit_expr(first_operand, DependenceKind.POLYNOMIAL)
            case (("deriv" | "hessian"), operands):
                return max(self._visit_operands(operands, DependenceKind.POLYNOMIAL))
            case "log", (argument,):
                return self._visit_expr(argument, DependenceKind.LOGARITHM)
            case (("pow" | "binom"), (base, exponent)) if self._is_constant(exponent):
                is_exponent_known = all(
                    name in self._rv_table.integer_symbols or (name,) in self._indices
                    for name in get_free_variables(exponent)
                )
                exponent_value = find_integer(self._model.evaluate_expr(exponent)) if is_exponent_known else None
                if exponent_value is None or exponent_value < 0:
                    return None
                if (
                    exponent_value % 2 == 0
                    and expr.name == "pow"
                    and is_op(base, "norm", "abs")
                    and _is_euclidean(base)
                ):
                    base = base.args[0]
                if (
                    exponent_value % 2 == 0
                    and expr.name == "pow"
                    and is_op(root := self._rv_table.symbol_table.expand_definitions(base), "sqrt")
                ):
                    base, exponent_value = get_operand(root), exponent_value // 2
                return exponent_value * self._visit_expr(base, DependenceKind.POLYNOMIAL)
        return None

    def _visit_logarithm(self, expr: Op) -> int | None:
        match expr.name, expr.args:
            case "exp", (exponent,):
                return self._visit_expr(exponent, DependenceKind.POLYNOMIAL)
            case (("mul" | "div" | "sqrt"), operands):
                return max(self._visit_operands(operands, DependenceKind.LOGARITHM))
            case "pow", (base, exponent):
                if self._is_constant(exponent, DependenceKind.POLYNOMIAL):
                    return self._visit_expr(base, DependenceKind.LOGARITHM)
                self._visit_expr(base, DependenceKind.NONPOLYNOMIAL)
                return self._visit_expr(exponent, DependenceKind.POLYNOMIAL)
            case "pdf", (point, Op("normal", (mean, variance))):
                self._visit_expr(variance, DependenceKind.NONPOLYNOMIAL)
                return 2 * max(self._visit_operands((point, mean), DependenceKind.POLYNOMIAL))
        return None

    def _visit_variable(self, key: VariableKey, kind: DependenceKind) -> int:
        if key in self._shadowed_keys:
            return 0
        variable_table = self._model.analysis.variables
        if self._varying_symbols.contains_key(key) and (
            variable := find_variable_key(self._rv_table, key) or (key in self._varying_symbols.keys and key)
        ):
            if variable not in self._grounding.keys and key not in self._varying_symbols.keys:
                raise UndecidedError(f"{format_keys([key])} has an index outside the range that the claim uses")
            self.key_by_alias[key] = variable
            self._occurrences.append(variable)
            if kind is not DependenceKind.POLYNOMIAL:
                self.nonpolynomial_keys.add(variable)
            if kind is not DependenceKind.STEP:
                self.keys_outside_comparisons.add(variable)
            return 1
        degrees = [0]
        for definition in variable_table.definitions.get(key[0], ()):
            if (
                not is_op(definition.target, "call")
                and (indices := variable_table.match_pattern(self._model, definition.target, key)) is not None
            ):
                self._visit_operands(definition.conditions, DependenceKind.NONPOLYNOMIAL)
                degrees.append(self._visit_body_with_bindings(indices, definition.body, kind))
        parent_array = variable_table.find_parent_array(key) if len(key) > 1 else None
        if parent_array and (
            self._varying_symbols.contains_key(parent_array.key) or parent_array.key[0] in variable_table.definitions
        ):
            degrees.append(
                self._visit_variable(
                    parent_array.key, DependenceKind.NONPOLYNOMIAL if kind is DependenceKind.LOGARITHM else kind
                )
            )
        elif len(degrees) == 1 and self._rv_table.shapes.has_arrays and (array := variable_table.find_array(key)):
            self._shadowed_keys.add(key)
            degrees += [
                self._visit_variable(entry, kind) for row in array.list_entry_keys(self._model) for entry in row
            ]
            self._shadowed_keys.discard(key)
        return max(degrees)

    def _visit_body_with_bindings(self, indices: dict[VariableKey, Value], body: Expr, kind: DependenceKind) -> int:
        outer_indices, outer_shadowed_keys = self._indices, self._shadowed_keys
        self._indices, self._shadowed_keys = {**outer_indices, **indices}, outer_shadowed_keys | set(indices)
        try:
            with self._model.bind_values(indices):
                return self._visit_expr(body, kind)
        finally:
            self._indices, self._shadowed_keys = outer_indices, outer_shadowed_keys

    def _visit_binder(self, binder: Op, kind: DependenceKind) -> int:
        variable, body, domain, *conditions = binder.args
        self._visit_operands([domain], DependenceKind.NONPOLYNOMIAL)
        is_product = binder.name == "prod"
        if (kind is DependenceKind.LOGARITHM and not is_product) or binder.name in ("max_over", "min_over"):
            kind = DependenceKind.NONPOLYNOMIAL
        if (values := find_index_values(self._model, binder)) is not None:
            degrees = [self._visit_body_with_bindings({(variable,): value}, body, kind) for value in values]
            for value, condition in product(values, conditions):
                self._visit_body_with_bindings({(variable,): value}, condition, DependenceKind.NONPOLYNOMIAL)
            return sum(degrees) if is_product and kind is DependenceKind.POLYNOMIAL else max(degrees, default=0)
        outer_shadowed_keys, comparison_count, occurrence_count = (
            self._shadowed_keys,
            len(self.comparisons),
            len(self._occurrences),
        )
        self._shadowed_keys = outer_shadowed_keys | {
            self._model.get_key(bound_variable)
            for bound_variable in get_bound_variables(binder)
            if is_variable(bound_variable)
        }
        self._visit_operands((body, *conditions), DependenceKind.NONPOLYNOMIAL)
        # A comparison that depends on the bound variable has no fixed breakpoint.
        self._shadowed_keys, self.comparisons[comparison_count:] = outer_shadowed_keys, []
        self.keys_outside_comparisons.update(self._occurrences[occurrence_count:])
        return 0

    def _visit_comparison(self, relation: Op) -> int:
        left, right = relation.args
        if relation.name in ("in", "not_in") and not is_op(right, *INTERVAL_OPS, "set"):
            self._visit_operands(relation.args, DependenceKind.NONPOLYNOMIAL)
            return 0
        levels = right.args if relation.name in ("in", "not_in") else (right,)
        for left_operand, right_operand in product(self._flatten_extrema((left,)), list(self._flatten_extrema(levels))):
            occurrence_count = len(self._occurrences)
            self._visit_operands((left_operand, right_operand), DependenceKind.STEP)
            self.comparisons.append(
                Comparison(left_operand, right_operand, self._indices, frozenset(self._occurrences[occurrence_count:]))
            )
        return 0

    def _flatten_extrema(self, sides: Iterable[Expr]) -> Iterator[Expr]:
        """Yield `sides`, with each maximum or minimum replaced by its operands.

        An extremum can equal a level only where one of its operands does.
        """
        for side in sides:
            body = self._rv_table.symbol_table.context.unfold_definition(side)
            if is_op(unfolded_side := side if body is None else body, "max", "min"):
                yield from self._flatten_extrema(flatten_items(self._model, self._rv_table, unfolded_side.args))
            else:
                yield side

    def _visit_probabilistic_op(self, node: Op, kind: DependenceKind) -> int:
        """Visit an inner E or P, which is random only through its conditions and the symbols that it does not vary."""
        sides = (
            as_probability(node).sides if node.name == "prob" else node.args[-2:-1] if node.name in MOMENT_OPS else ()
        )
        items = list(flatten_items(self._model, self._rv_table, (item for side in sides for item in side.args)))
        values = [item for item in items if not self._rv_table.symbol_table.denotes_event(item)]
        if node.name == "prob":
            values += self._rv_table.measures.get_parameters(as_probability(node).measure)
        if kind is DependenceKind.LOGARITHM and node.name == "prob":
            if self._grounding.is_normal_density(self._model, node):
                return 2 * max(self._visit_operands(values, DependenceKind.POLYNOMIAL), default=0)
            if self._grounding.is_declared_normal_density(self._model, node):
                self._visit_operands(values[1:], DependenceKind.NONPOLYNOMIAL)
                return 2 * self._visit_expr(values[0], DependenceKind.POLYNOMIAL)
        self._visit_operands(values, DependenceKind.NONPOLYNOMIAL)
        outer_varying_symbols = self._varying_symbols
        has_subscript = node.name in ("kl", "cross_entropy") or (
            node.name in MOMENT_OPS and self._rv_table.is_binding_subscript(as_moment(node).subscript)
        )
        if node.name not in ("entropy", "mutual") and not has_subscript:
            random_families = frozenset(self._rv_table.random_families)
            self._varying_symbols = VaryingSymbols(
                outer_varying_symbols.families - random_families,
                frozenset(key for key in outer_varying_symbols.keys if (key[0], len(key) - 1) not in random_families),
            )
        comparison_count, occurrence_count = len(self.comparisons), len(self._occurrences)
        if node.name in ("entropy", "mutual"):
            self._visit_operands(
                (as_binary(item).right for item in node.args[-1].args if is_op(item, "eq")),
                DependenceKind.NONPOLYNOMIAL,
            )
        else:
            self._visit_operands(node.args[node.name == "prob" :], DependenceKind.NONPOLYNOMIAL)
        self._varying_symbols, self.comparisons[comparison_count:] = outer_varying_symbols, []
        self.keys_outside_comparisons.update(self._occurrences[occurrence_count:])
        return 0


def _is_euclidean(norm: Expr) -> bool:
    return len(norm.args) == 1 or serialize(norm.args[1]) in ("2", "frobenius()")
