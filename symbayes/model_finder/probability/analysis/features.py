"""Syntactic features of a problem that decide which special cases its models need."""

from functools import cached_property

from flint import fmpq

from symbayes.analysis import is_probabilistic
from symbayes.analysis.assumptions import INDEPENDENCE_OPS, Equation, Membership
from symbayes.analysis.symbols import COMPARISON_OPS, Family, iter_quantities
from symbayes.distributions import find_distribution
from symbayes.expr import (
    BINDER_OPS,
    DISTRIBUTION_OPS,
    INEQUALITY_OPS,
    INTERVAL_OPS,
    MOMENT_OPS,
    PROBABILISTIC_OPS,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Op,
    contains_op,
    get_base_symbol,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_binder, as_moment, as_probability
from symbayes.model_finder.probability.analysis.constants import find_constants
from symbayes.model_finder.search.relations import is_infinity
lazy from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable

_REAL_SET_OPS = ("reals", "positive_reals", "nonnegative_reals", *INTERVAL_OPS)


class ProblemFeatures:
    """The syntactic features of a problem, computed lazily after `rv_table` has recorded the declared variables."""

    def __init__(self, rv_table: RandomVariableTable) -> None:
        self._rv_table, self._symbol_table = rv_table, rv_table.symbol_table

    @cached_property
    def real_valued_families(self) -> set[Family]:
        """The tabular variables that are declared real and occur under a lowercase `p`, which may be a density."""
        real_families = {
            self._rv_table.find_variable(membership.member)
            for membership in self._symbol_table.context.select_assumptions(Membership, includes_quantified=False)
            if is_op(membership.domain, *_REAL_SET_OPS)
        }
        pmf_families = {variable for node, variable in self._rv_table.binders if node.name == "sum"}
        pdf_families: set[Family] = set()
        for node in self._symbol_table.probabilities:
            is_mass = (symbol := get_base_symbol(as_probability(node).measure)) is None or symbol.is_capital
            (pmf_families if is_mass else pdf_families).update(
                self._rv_table.get_variables(as_probability(node).targets)
            )
        return {
            variable
            for variable in pdf_families - pmf_families
            if variable in real_families and self._rv_table.is_tabular(variable)
        }

    @cached_property
    def constants(self) -> list[fmpq]:
        """The absolute values of the rational constants in the claims and assumptions, in increasing order."""
        return find_constants(self._symbol_table.formulas)

    @cached_property
    def uncorrelated_families(self) -> set[frozenset[Family]]:
        """The families of each pair of variables whose covariance or mixed moment is assumed to be 0."""
        zero_moments = (
            equation.left
            for equation in self._symbol_table.context.select_assumptions(Equation)
            if equation.op_name == "eq" and equation.right == ZERO and is_op(equation.left, "cov", "corr", "expect")
        )
        products = (
            moment for moment in zero_moments if not is_op(moment, "expect") or is_op(as_moment(moment).body, "mul")
        )
        return {frozenset(self._rv_table.get_variables(moment)) for moment in products}

    @cached_property
    def claimed_supports(self) -> dict[Expr, Expr]:
        """The support of each continuous density to which a claim equates a probability, by the density's argument.

        Such a claim also states where the probability is 0: a posterior with a truncated prior is not a Beta density.
        """
        relations = (node for claim in self._symbol_table.claims for node in walk(claim) if is_op(node, "eq", "propto"))
        pairs = (sides for node in relations for sides in (node.args, node.args[::-1]))
        densities = (right.args for left, right in pairs if is_op(left, "prob") and is_op(right, "pdf"))
        distribution_by_point = {
            point: find_distribution(distribution, self._rv_table.shapes) for point, distribution in densities
        }
        supports = {
            point: distribution.support for point, distribution in distribution_by_point.items() if distribution
        }
        return {point: support for point, support in supports.items() if support and is_op(support, *INTERVAL_OPS)}

    @cached_property
    def needs_numerical_methods(self) -> bool:
        """Whether a series, quadrature or optimizer ranges over something other than the support of a table."""
        tabular_binders = {
            node
            for node, variable in self._rv_table.binders
            if self._rv_table.is_tabular(variable) and as_binder(node).domain == UNSPECIFIED_DOMAIN
        }
        binders = [node for node in self._rv_table.nodes if is_op(node, *BINDER_OPS) and node not in tabular_binders]
        has_series = any(
            is_op(as_binder(node).domain, "naturals", "integers") or contains_op(as_binder(node).domain, "infinity")
            for node in binders
        )
        continuous_binders = (node for node in binders if not is_op(as_binder(node).domain, "range", "set"))
        return has_series or any(
            is_op(node, "integral", "argmax", "argmin", "max_over", "min_over") for node in continuous_binders
        )

    @cached_property
    def has_density_variance_inequality(self) -> bool:
        """Whether an inequality has both an entropy or a density, and a second moment."""
        claims = Op("all", tuple(self._symbol_table.claims))
        has_second_moment = any(
            is_op(node, "var", "std", "cov") or (is_op(node, "expect") and is_op(as_moment(node).body, "pow"))
            for node in walk(claims)
        )
        return self.has_inequality and has_second_moment and contains_op(claims, "entropy", "mutual", "prob")

    @cached_property
    def has_finiteness_claim(self) -> bool:
        """Whether a claim compares a probabilistic quantity with infinity."""
        relations = (
            node for claim in self._symbol_table.claims for node in walk(claim) if is_op(node, *COMPARISON_OPS)
        )
        return any(is_probabilistic(node) and any(map(_is_infinite_bound, node.args)) for node in relations)

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether the problem has a probabilistic operator or an independence, rather than only set relations."""
        return any(is_op(node, *PROBABILISTIC_OPS, *INDEPENDENCE_OPS) for node in self._rv_table.nodes)

    @cached_property
    def has_inequality(self) -> bool:
        """Whether a claim is an inequality."""
        claims = self._symbol_table.claims
        return any(
            is_op(node, *INEQUALITY_OPS) and is_probabilistic(node) for formula in claims for node in walk(formula)
        ) or any(is_op(formula, *INEQUALITY_OPS) for formula in claims)

    @cached_property
    def numeric_families(self) -> set[Family]:
        """The variables whose numeric values affect a formula."""
        subterms = [node.args[0] for node in self._rv_table.nodes if is_op(node, *MOMENT_OPS, "pdf", *COMPARISON_OPS)]
        subterms += [
            node.args[1] for node in self._rv_table.nodes if is_op(node, "cov", "corr", *COMPARISON_OPS, *BINDER_OPS)
        ]
        subterms += [node for node in self._rv_table.nodes if is_op(node, *DISTRIBUTION_OPS)] + [
            pair[0] for pair in self._rv_table.comparisons
        ]
        variables = {
            variable
            for subterm in subterms
            for symbol in iter_quantities(subterm)
            if (variable := self._rv_table.find_variable(symbol))
        }
        has_named_divergence = any(
            is_op(node, "kl", "cross_entropy") and any(is_op(operand, *DISTRIBUTION_OPS) for operand in node.args)
            for node in self._rv_table.nodes
        )
        return set(self._rv_table.variable_by_family.values()) if has_named_divergence else variables

    @cached_property
    def collision_variables(self) -> set[Family]:
        """The variables of expressions such as `P(X + Y = z)`, which depend on distinct outcomes
        giving equal values.
        """
        subterms = [
            item
            for node in self._rv_table.nodes
            if is_op(node, "entropy", "mutual", *INDEPENDENCE_OPS)
            for side in node.args
            for item in side.args
        ]
        subterms += [
            Op("tuple", pair) if self._rv_table.get_variables(pair[1]) and not is_variable(pair[1]) else pair[0]
            for pair in self._symbol_table.value_equations
        ]
        subterms += [
            Op("tuple", pair)
            for pair in (*self._symbol_table.value_equations, *self._rv_table.comparisons)
            if all(map(self._symbol_table.is_random, pair))
        ]
        return {
            variable
            for subterm in subterms
            if not is_op(subterm, "seq") and self._rv_table.find_variable(subterm) is None
            for variable in self._rv_table.get_variables(subterm)
        }


def _is_infinite_bound(side: Expr) -> bool:
    return (
        is_infinity(side) or is_op(side, "reals") or (is_op(side, *INTERVAL_OPS) and any(map(is_infinity, side.args)))
    )
