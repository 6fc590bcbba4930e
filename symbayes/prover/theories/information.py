"""Lower entropies, mutual information and divergences to sums over the values of random variables."""

from symbayes.analysis.conventions import MEASURE_BASE_NAMES
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
)
from symbayes.expr.views import as_probability
from symbayes.prover.normal_form import NormalForm, UndecidedError
from symbayes.prover.scopes import Scope, is_capital
from symbayes.prover.theories.probability import get_density_variables
from symbayes.prover.theories.signs import NONNEGATIVE_SIGNS
lazy from symbayes.prover.engine import Prover

_INFORMATION_OPS = ("entropy", "mutual", "kl", "cross_entropy")


class InformationTheory:
    """Normalizes the operators of `_INFORMATION_OPS`. Without this theory, the operators are opaque atoms."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.rules, self.ring, self.signs = prover.context, prover.rules, prover.ring, prover.signs
        self.functions, self.normalizer = prover.functions, prover.normalizer
        self.expectation, self.probability = prover.expectation, prover.probability

    def register_rules(self) -> None:
        self.rules.operator_rules.update(dict.fromkeys(_INFORMATION_OPS, self._normalize_information_op))

    def _normalize_information_op(self, expr: Op, scope: Scope) -> NormalForm:
        if expr.name in ("kl", "cross_entropy"):
            left, right = expr.args
            form = self._normalize_divergence(left, right, scope, is_relative=expr.name == "kl")
        else:
            form = self._normalize_entropy(expr, scope)
        if form is None:
            raise UndecidedError(f"this {expr.name} has no normal form")
        return form

    def _normalize_entropy(self, expr: Op, scope: Scope) -> NormalForm | None:
        """Return the entropy or the mutual information `expr`, or `None` if its variables are ambiguous."""
        *sides, conditions = (side.args for side in expr.args)
        if expr.name == "entropy" and not expr.variant and self.expectation.has_differential_entropy:
            return None  # If the formulas use h, then H is the entropy of a discrete variable.
        if (
            expr.name == "entropy"
            and len(sides[0]) == 1
            and not conditions
            and self._is_distribution(distribution_expr := sides[0][0])
        ):
            return self._normalize_divergence(distribution_expr, distribution_expr, scope=scope, is_relative=False)
        # If the variables are capitals, a condition in lower case is a value, as in `H(Y | x)`.
        has_capitals = any(is_capital(item) for side in sides for item in side)
        condition_variables = [
            item
            for item in conditions
            if is_variable(item)
            and (is_capital(item) or not has_capitals)
            and not self.prover.symbol_table.is_event(item)
        ]
        events = make_conjunction(*(item for item in conditions if item not in condition_variables))
        if any(
            item in scope.values or self.context.find_definition(item)
            for item in (*condition_variables, *sum(sides, ()))
        ):
            return None

        items = [*condition_variables, *sum(sides, ())]
        if len(set(items)) < len(items) and not self.expectation.has_discrete_entropies:
            return None  # The density of a variable conditioned on itself is infinite.

        def compute_entropy(*variables: Expr) -> NormalForm:
            density = Op(
                "prob", (Sym("p"), make_conjunction(*dict.fromkeys((*variables, *condition_variables))), events)
            )
            return -self.probability.sum_over_values(
                as_probability(density).targets.args,
                scope,
                lambda inner_scope: self._normalize_weighted_log(density, density, inner_scope),
            )

        if expr.name == "entropy":
            return compute_entropy(*sides[0]) - compute_entropy()
        result = (
            compute_entropy(*sides[0])
            + compute_entropy(*sides[1])
            - compute_entropy(*sides[0], *sides[1])
            - compute_entropy()
        )
        return self.signs.add_hint(result, lambda: NONNEGATIVE_SIGNS)

    def _is_distribution(self, item: Expr) -> bool:
        symbol = get_base_symbol(item)
        return (
            symbol is None
            or symbol.base_name in MEASURE_BASE_NAMES
            or any(as_probability(node).measure == item for node in self.prover.nodes if node.name == "prob")
        )

    def _normalize_weighted_log(self, weight: Expr, argument: Expr, scope: Scope) -> NormalForm:
        form = self.normalizer.normalize_expr(weight, scope)
        return form and form * self.functions.log(self.normalizer.normalize_expr(argument, scope))

    def _normalize_divergence(self, left: Expr, right: Expr, scope: Scope, is_relative: bool) -> NormalForm | None:
        explicit_density = next((density for density in (left, right) if is_op(density, "prob", "pdf")), None)
        variables = (
            get_density_variables(explicit_density)
            if explicit_density is not None
            else self._find_distribution_variables((left, right))
        )
        if variables is None:
            return None
        left_density = self.probability.find_density_expr(left, variables)
        right_density = right if is_op(right, "mul") else self.probability.find_density_expr(right, variables)
        if left_density is None or right_density is None or get_density_variables(left_density) != variables:
            return None
        factors = get_operands(right_density, "mul")
        if not all(is_op(density, "prob", "pdf") for density in factors) or {
            variable for density in factors for variable in get_density_variables(density)
        } != set(variables):
            return None

        def normalize_integrand(inner_scope: Scope) -> NormalForm:
            negative_entropy = (
                self._normalize_weighted_log(left_density, left_density, inner_scope) if is_relative else self.ring.zero
            )
            return negative_entropy - self._normalize_weighted_log(left_density, right_density, inner_scope)

        return (
            self.probability.sum_over_support(left_density, scope, normalize_integrand)
            if is_op(left_density, "pdf")
            else self.probability.sum_over_values(variables, scope, normalize_integrand)
        )

    def _find_distribution_variables(self, measures: tuple[Expr, ...]) -> tuple[Expr, ...] | None:
        """Return the one list of variables to which the formulas apply `measures`, or `None` if it is not unique."""
        applications = {
            as_probability(node).sides
            for node in self.prover.nodes
            if node.name == "prob" and as_probability(node).measure in measures
        }
        if not applications:
            return (Sym("x", mark="#"),)
        targets, conditions = applications.pop()
        return targets.args if not applications and conditions == EMPTY_CONJUNCTION else None
