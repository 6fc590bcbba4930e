"""The integration that every probabilistic operator uses: a function over the outcomes that satisfy a query.

Tables are summed. A variable with a declared distribution is integrated exactly if the function is a polynomial or a
step function of that variable, and numerically otherwise.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations, pairwise
from typing import NamedTuple

from flint import fmpq

from symbayes.expr import Expr, Op, Sym, is_op
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.distributions.named import WeightVectorDistribution
from symbayes.model_finder.probability.distributions.quadrature import build_quadrature_rule, integrate_over_simplex
from symbayes.model_finder.probability.grounding.dependence import DependenceAnalysis
from symbayes.model_finder.probability.grounding.joint import (
    JointState,
    NetworkNode,
    format_keys,
    partition_independent_keys,
)
from symbayes.model_finder.probability.integration.breakpoints import BreakpointSolver, NoClosedFormError
from symbayes.model_finder.probability.integration.queries import Query, does_event_occur
from symbayes.model_finder.semantics.functions import floor
from symbayes.model_finder.semantics.matrices import Matrix, ScaledIdentity
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import (
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    SCALAR_TYPES,
    Scalar,
    Value,
    get_midpoint,
    get_sign,
    is_infinite,
    is_zero,
    to_real,
)
from symbayes.model_finder.semantics.sets import FiniteSet, are_equal_values

UNKNOWN_UNDER_MEASURE_MESSAGE = "a variable has a declared distribution under one measure and none under another"
_NUMERIC_TYPES = (*SCALAR_TYPES, Matrix, ScaledIdentity)
_MIN_REMAINDER_MASS = 2.0**-40
"""The smallest mass that is computed as a difference from 1."""
InnerIntegral = Callable[[], Value]


def _get_single_value(*values: Value) -> Value:
    return values[0] if values else Q_ONE


class Integrand(NamedTuple):
    """`formulas`, and the polynomial `combine_values` of `degree` that is applied to their values. The default is 1."""

    formulas: tuple[Expr, ...] = ()
    combine_values: Callable[..., Value] = _get_single_value
    degree: int = 1


class ExpectationEvaluator:
    """Integrates `integrand` over the outcomes that satisfy the conditions of `query`."""

    def __init__(self, model: Model, query: Query, integrand: Integrand) -> None:
        self.model, self.query, self.integrand = model, query, integrand
        self.space, self.joint = query.space, query.joint
        predicates = (
            *query.events,
            *(Op("eq", (expr, Sym(f"?{index}"))) for index, (expr, _) in enumerate(query.observed_exprs)),
        )
        self.dependence: DependenceAnalysis = self.space.grounding.analyze_dependence(
            model, query.varying_symbols, integrand.formulas, predicates
        )
        self.nodes = self.joint.get_ancestors((*self.dependence.variables, *query.observed_values))
        self.required_keys = list(
            dict.fromkeys((*self.dependence.variables, *(key for node in self.nodes for key in node.parents.values())))
        )
        self.state: JointState = {}
        self._has_predicates = bool(predicates)
        self._coupled_pair: tuple[VariableKey, ...] = ()

    def compute_integral(self) -> Value:
        """Return the unnormalized integral, including one correction term per coupled pair."""
        for key in self.required_keys:
            if (
                key not in self.joint.nodes
                and key not in self.joint.variables
                and key not in self.query.observed_values
            ):
                raise UndecidedError(UNKNOWN_UNDER_MEASURE_MESSAGE)
        if not self.nodes:
            return self._sum_over_tables(self.evaluate_integrand)
        self._order_nodes()
        result = self._sum_over_tables(lambda: self._integrate_outer_nodes(0))
        for pair in self.get_coupled_pairs():
            self._coupled_pair = pair
            result = result + self._sum_over_tables(
                lambda: self._integrate_outer_nodes(0)
            ) * self.space.get_coupling_strength(pair)
        return result

    def get_coupled_pairs(self) -> list[tuple[VariableKey, VariableKey]]:
        """Return the pairs of variables whose dependence the assumptions do not determine."""
        if len(self.nodes) + len(self.joint.variables) < 2 or self.space.copula is not None:
            return []
        tabular_keys = [
            key for key in (*self.required_keys, *self.query.observed_values) if key in self.joint.variables
        ]
        ancestors = {node: self.joint.get_ancestors(node.keys) for node in self.nodes}
        ancestor_parent_keys = {
            node: {key for ancestor in node_ancestors for key in ancestor.parents.values()}
            for node, node_ancestors in ancestors.items()
        }
        pairs = [(a.keys[0], b.keys[0]) for a, b in combinations(self.nodes, 2) if a not in ancestors[b]]
        pairs += [
            (node.keys[0], key)
            for node in self.nodes
            for key in dict.fromkeys(tabular_keys)
            if key not in ancestor_parent_keys[node]
        ]
        coupled_pairs = [pair for pair in pairs if not self.joint.are_independent(pair[:1], pair[1:])]
        for pair in coupled_pairs:
            is_constrained = pair[1] in tabular_keys and self.joint.are_independent(pair[:1], self.joint.variables)
            if is_constrained or any(self.joint.nodes[key].parents for key in pair if key in self.joint.nodes):
                raise UndecidedError(
                    f"the joint distribution of {format_keys(pair)} is not stated; assume independence or a conditional"
                )
        roots = [node.keys[0] for node in self.nodes if not node.parents]
        is_quadratic = self.dependence.degree * self.integrand.degree <= 2 and len(roots) == len(self.nodes)
        depends_only_on_covariances = (
            is_quadratic and not self.dependence.nonpolynomial_keys and self.query.is_unconditional
        )
        is_linear = depends_only_on_covariances and self.dependence.degree * self.integrand.degree < 2
        if (
            coupled_pairs
            and not is_linear
            and (self.space.rv_table.features.has_inequality or not depends_only_on_covariances)
        ):
            # A coupling term changes every covariance only slightly, and leaves many other quantities unchanged.
            self.model.analysis.incompleteness_reason = (
                "the assumptions do not state whether the variables are independent"
            )
        uncorrelated_families = self.space.rv_table.features.uncorrelated_families
        coupled_pairs = [
            pair
            for pair in coupled_pairs
            if frozenset((key[0], len(key) - 1) for key in pair) not in uncorrelated_families
        ]
        if depends_only_on_covariances or uncorrelated_families:
            return coupled_pairs
        if (
            len(roots) > 2
            and not coupled_pairs
            and len(partition_independent_keys(roots, self.joint.independent_groups)) < len(roots)
        ):
            raise UndecidedError(f"{format_keys(roots)} are only pairwise independent; assume mutual independence")
        return coupled_pairs

    def _order_nodes(self) -> None:
        """Put the observed and nonpolynomial nodes outermost, and group the others by their depth in the network."""
        nonpolynomial_keys = self.dependence.nonpolynomial_keys | set(self.query.observed_values)
        nonpolynomial_keys |= {
            node.keys[0]
            for node in self.nodes
            if node.sizes != (1,) and is_op(node.branches[0].distribution, "formula")
        }
        for node in reversed(self.nodes):
            is_outer = not nonpolynomial_keys.isdisjoint(node.keys)
            nonpolynomial_keys |= set(node.parents.values()) if is_outer else node.nonpolynomial_parents
        self.outer_nodes = [node for node in self.nodes if not nonpolynomial_keys.isdisjoint(node.keys)]
        depths: dict[VariableKey, int] = {}
        nodes_by_depth: dict[int, list[NetworkNode]] = {}
        for node in (node for node in self.nodes if node not in self.outer_nodes):
            depth = max((depths[key] + 1 for key in node.parents.values() if key in depths), default=0)
            depths.update(dict.fromkeys(node.keys, depth))
            nodes_by_depth.setdefault(depth, []).append(node)
        degree = self.dependence.degree * self.integrand.degree
        self.generations: list[tuple[list[NetworkNode], int]] = []
        for depth in sorted(nodes_by_depth, reverse=True):
            self.generations.insert(0, (nodes_by_depth[depth], degree))
            degree *= max(node.degree_growth_factor for node in nodes_by_depth[depth])
        self._rules: dict[tuple[int, tuple[VariableKey, ...]], list[tuple[list[Value], Scalar]]] = {}
        self._distributions: dict[NetworkNode, NumericDistribution] = {}

    def _sum_over_tables(self, inner_integral: InnerIntegral) -> Value:
        model, result = self.model, Q_ZERO
        with self.bind_outcome({}):
            for state, weight in self.joint.get_rows(self.required_keys, self.query.observed_values):
                model.budget.consume_cost(2 + len(state) // 2)
                self.assign_values(state.items())
                for key in self._coupled_pair[1:]:
                    weight = (
                        weight * self.space.compute_contrast(key, self.state[key])
                        if key in self.joint.variables
                        else weight
                    )
                result = result + inner_integral() * weight
        return result

    @contextmanager
    def bind_outcome(self, state: JointState) -> Iterator[None]:
        """Bind the observed values and `state`, in a scope in which `assign_values` may bind further variables."""
        levels = {(Sym(f"?{index}"),): value for index, (_, value) in enumerate(self.query.observed_exprs)}
        self.state = {}
        self._aliases: dict[VariableKey, list[VariableKey]] = {}
        for alias, variable in self.dependence.key_by_alias.items():
            self._aliases.setdefault(variable, []).append(alias)
        with self.model.bind_values(levels):
            self.assign_values((self.query.observed_values | state).items())
            yield

    def assign_values(self, values: Iterable[tuple[VariableKey, Value]]) -> None:
        """Bind each variable in `values` under all its aliases."""
        for key, value in values:
            self.state[key] = value
            for alias in self._aliases.get(key, ()):
                self.model.bindings[alias] = value

    def _satisfies_conditions(self) -> bool:
        if not self._has_predicates:
            return True
        model = self.model
        return all(does_event_occur(model, self.space, event) for event in self.query.events) and all(
            are_equal_values(model.evaluate_expr(expr), value) for expr, value in self.query.observed_exprs
        )

    def evaluate_integrand(self) -> Value:
        """Return the integrand at the bound outcome, or 0 if the outcome violates the conditions of the query."""
        return self._combine_formulas() if self._satisfies_conditions() else Q_ZERO

    def _combine_formulas(self) -> Value:
        values = [self.model.evaluate_expr(formula) for formula in self.integrand.formulas]
        if any(type(value) not in _NUMERIC_TYPES for value in values):
            raise UndecidedError("the argument of an expectation is an event or a set; use its indicator")
        return self.integrand.combine_values(*values)

    def _get_distribution(self, node: NetworkNode) -> NumericDistribution:
        if node.parents:
            return node.build_distribution(self.model, self.state)
        if node not in self._distributions:
            self._distributions[node] = node.build_distribution(self.model, self.state)
        return (
            self._distributions[node].coupling_term if node.keys[0] in self._coupled_pair else self._distributions[node]
        )

    def _integrate_outer_nodes(self, index: int) -> Value:
        if index == len(self.outer_nodes):
            return self._integrate_polynomial(0) if self._satisfies_conditions() else Q_ZERO
        node = self.outer_nodes[index]
        distribution = self._get_distribution(node)
        if not self.query.observed_values.keys().isdisjoint(node.keys):
            if len(node.sizes) > 1:
                raise UndecidedError(
                    "conditioning on part of a normal vector is supported only if all variables are normal"
                )
            self.assign_values(node.split_value(self.state[node.keys[0]]))
            density = distribution.compute_extended_density(self.state[node.keys[0]])
            return Q_ZERO if is_zero(density) else self._integrate_outer_nodes(index + 1) * density

        def integrate_inner_nodes(point: Value) -> Value:
            self.model.budget.consume_cost(10)
            self.assign_values(node.split_value(point))
            return self._integrate_outer_nodes(index + 1)

        if isinstance(distribution, WeightVectorDistribution) and not distribution.is_discrete:
            if any(node.keys[0] in comparison.variables for comparison in self.dependence.comparisons):
                raise UndecidedError("the probability of a region of a simplex is not supported")
            return integrate_over_simplex(distribution, integrate_inner_nodes)
        breakpoints, is_stepwise = (
            self._find_breakpoints(index, distribution.support)
            if distribution.support is not None and type(distribution.support) is not FiniteSet
            else ([], False)
        )
        if not is_stepwise:
            return distribution.compute_expectation(integrate_inner_nodes, breakpoints)
        result, accumulated_mass = Q_ZERO, Q_ZERO
        cells = list(
            _iter_integer_ranges(distribution, breakpoints)
            if distribution.is_discrete
            else _iter_intervals(distribution, breakpoints)
        )
        for cell_number, (lower, upper, point) in enumerate(cells, 1):
            mass = (
                distribution.total_mass - accumulated_mass
                if cell_number == len(cells)
                else distribution.compute_mass(lower, upper)
            )
            if (
                cell_number == len(cells)
                and type(to_real(mass)) is not fmpq
                and not abs(to_real(mass)) > _MIN_REMAINDER_MASS
            ):
                mass = distribution.compute_mass(lower, upper)
            accumulated_mass = accumulated_mass + mass
            result = result if is_zero(mass) else result + integrate_inner_nodes(point) * mass
        return result

    def _find_breakpoints(self, index: int, support: Value) -> tuple[list[Scalar], bool]:
        """Return the discontinuities of the integrand in the outer node `index`, and whether it is
        piecewise constant.
        """
        keys = set(self.outer_nodes[index].keys)
        inner_keys = {
            key for node in self.outer_nodes[index + 1 :] for key in node.keys if key not in self.query.observed_values
        }
        comparisons = [
            comparison for comparison in self.dependence.comparisons if not keys.isdisjoint(comparison.variables)
        ]
        solvable_comparisons = [comparison for comparison in comparisons if inner_keys.isdisjoint(comparison.variables)]
        solver = self.make_breakpoint_solver(self.outer_nodes[index], support)
        try:
            breakpoints = [
                threshold for comparison in solvable_comparisons for threshold in solver.solve_comparison(comparison)
            ]
        except NoClosedFormError:
            if self.model.derivative_depth:
                raise UndecidedError("a derivative needs the boundary of an event, which has no closed form") from None
            return [], False
        is_parent = any(not keys.isdisjoint(node.parents.values()) for node in self.nodes)
        return breakpoints, len(solvable_comparisons) == len(comparisons) and keys.isdisjoint(
            self.dependence.keys_outside_comparisons
        ) and not is_parent

    def make_breakpoint_solver(self, node: NetworkNode, support: Value) -> BreakpointSolver:
        """Return a solver for the value of the scalar `node` in `support`, at the bound values of the other nodes."""

        def make_bindings(point: Scalar) -> JointState:
            return {alias: value for key, value in node.split_value(point) for alias in self._aliases.get(key, ())}

        return BreakpointSolver(self.model, self.space, make_bindings, support)

    def _integrate_polynomial(self, index: int) -> Value:
        if index == len(self.generations):
            return self._combine_formulas()
        nodes, degree = self.generations[index]
        points = self._rules.get((index, self._coupled_pair))
        if points is None:
            points = build_quadrature_rule([self._get_distribution(node) for node in nodes], degree)
            if not any(node.parents for node in nodes):
                self._rules[index, self._coupled_pair] = points
        result = Q_ZERO
        for values, weight in points:
            self.model.budget.consume_cost(2)
            self.assign_values(
                pair for node, value in zip(nodes, values, strict=True) for pair in node.split_value(value)
            )
            result = result + self._integrate_polynomial(index + 1) * weight
        return result


def _iter_intervals(
    distribution: NumericDistribution, breakpoints: Sequence[Scalar]
) -> Iterator[tuple[Scalar, Scalar, Scalar]]:
    """Yield the bounds and an interior point of each interval between consecutive `breakpoints`."""
    bounds, support_upper = [distribution.support[0]], distribution.support[1]
    for threshold in sorted(breakpoints, key=get_midpoint):
        # Compare through the model, so that an outer integral can detect where a breakpoint leaves the support.
        is_within_bounds = [
            is_infinite(bound) or distribution.model.trace_sign((threshold - bound) * side) > 0
            for bound, side in ((distribution.support[0], 1), (support_upper, -1))
        ]
        if all(is_within_bounds) and (
            is_infinite(bounds[-1]) or distribution.model.trace_sign(threshold - bounds[-1]) > 0
        ):
            bounds.append(threshold)
    for lower, upper in pairwise([*bounds, support_upper]):
        if is_infinite(lower):
            yield lower, upper, Q_ZERO if is_infinite(upper) else get_midpoint(upper) - abs(get_midpoint(upper)) - 1
        else:
            start = get_midpoint(lower)
            yield lower, upper, start + abs(start) + 1 if is_infinite(upper) else (start + get_midpoint(upper)) * Q_HALF


def _iter_integer_ranges(
    distribution: NumericDistribution, breakpoints: Sequence[Scalar]
) -> Iterator[tuple[Scalar, Scalar, Scalar]]:
    """Yield the bounds and a member of each integer range. Each integer at a breakpoint forms a separate range."""
    lower, upper = distribution.support
    for bound in sorted({floor(threshold) + shift for threshold in breakpoints for shift in (-1, 0)}):
        if get_sign(bound - lower) >= 0 and get_sign(upper - bound) > 0:
            yield lower, bound, bound
            lower = bound + 1
    yield lower, upper, fmpq(0) if is_infinite(lower) else lower
