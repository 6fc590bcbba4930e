"""Decide whether a moment of variables with assumed distributions exists.

A variable with no assumed distribution is taken to have the moments that a formula mentions, so it counts as a
constant.
"""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain

from symbayes.analysis import SCALAR_SHAPE
from symbayes.expr import EMPTY_CONJUNCTION, Expr, get_base_symbol, get_free_variables, make_conjunction
from symbayes.prover.normal_form import Atom, NormalForm, RationalNumber, UndecidedError
from symbayes.prover.scopes import Scope
from symbayes.prover.theories.distributions import DENSITY_ARGUMENT, VariableDistribution
from symbayes.prover.theories.expectation import find_fixed_leaf, get_leaf_symbol
from symbayes.prover.theories.regularity import UNINTERPRETED_KINDS
from symbayes.prover.theories.signs import get_bounds, is_discrete_domain, is_finite
lazy from symbayes.prover.engine import Prover

type AtomPower = tuple[Atom, RationalNumber]

_BOUNDED_KINDS = ("indicator", "item", "sin", "cos", "erf", "arctan", "alternating", "softmax")
_LINEAR_GROWTH_KINDS = ("abs", "floor", "root", "unexpanded", "transpose", "entry", "diag")
"""The kinds of atom that are bounded by a constant plus a multiple of their first argument."""
_POLYNOMIAL_KINDS = ("dot", "trace", "det", "hadamard")


class MomentChecker:
    """Decides whether `E|f|^order` is finite, given the values of `fixed_leaves`."""

    def __init__(self, prover: Prover, fixed_leaves: frozenset[Atom]) -> None:
        self.ring, self.signs, self.functions, self.sums = prover.ring, prover.signs, prover.functions, prover.sums
        self.normalizer, self.convergence = prover.normalizer, prover.convergence
        self.independence, self.expectation = prover.independence, prover.expectation
        self.distributions = prover.distributions
        self._fixed_leaves = fixed_leaves
        self._arbitrary_order = self.ring.make_variable(
            self.ring.apply_operator("span", [self.ring.one, self.ring.make_atom("infinity").form])
        ).form
        self._cache: dict[tuple[tuple[AtomPower, ...], NormalForm], bool] = {}

    def has_moment(self, form: NormalForm, order: NormalForm) -> bool:
        return all(self._has_term_moment(term, order) for term in form.iter_summands())

    def _has_all_moments(self, form: NormalForm) -> bool:
        return self.has_moment(form, self._arbitrary_order)

    def _has_term_moment(self, term: NormalForm, order: NormalForm) -> bool:
        """Return whether `term` has the moment of `order`, by Hölder's inequality, which ignores a factor that has all
        moments.
        """
        factors_by_leaves: dict[frozenset[Atom], list[AtomPower]] = {}
        for atom, power in term.factors:
            is_uninterpreted = any(
                candidate.kind in UNINTERPRETED_KINDS and self.independence.is_random(candidate)
                for candidate in atom.form.collect_atoms()
            )
            if not is_uninterpreted and (leaves := self._collect_distributed_leaves(atom)):
                factors_by_leaves.setdefault(leaves, []).append((atom, power))
        heavy_tailed_groups = [
            leaves
            for leaves, factors in factors_by_leaves.items()
            if not self._has_product_moment(factors, self._arbitrary_order)
        ]
        if heavy_tailed_groups and order == self._arbitrary_order:
            return False
        are_independent = all(
            self.independence.are_independent(leaves, frozenset(chain(*heavy_tailed_groups[:group_index])), frozenset())
            for group_index, leaves in enumerate(heavy_tailed_groups)
        )
        return all(
            self._has_product_moment(
                factors_by_leaves[candidate], order if are_independent else order * len(heavy_tailed_groups)
            )
            for candidate in heavy_tailed_groups
        )

    def _collect_distributed_leaves(self, atom: Atom) -> frozenset[Atom]:
        """Return the random variables of `atom` that have an assumed distribution, or the families
        that may have one.
        """
        leaves = self.independence.collect_random_leaves([atom]) - self._fixed_leaves
        if any(inner_atom.is_binder for inner_atom in atom.form.collect_atoms()):
            symbols = {
                self.independence.get_canonical_symbol(get_base_symbol(distribution.variable) or DENSITY_ARGUMENT)
                for distribution in self.distributions.assumed_distributions
            }
            return frozenset(
                leaf for leaf in leaves if get_leaf_symbol(leaf) in symbols or self._find_distribution(leaf)
            )
        return frozenset(filter(self._find_distribution, leaves))

    def _find_distribution(self, leaf: Atom) -> tuple[VariableDistribution, Scope] | None:
        """Return the distribution of `leaf`, or of an identically distributed variable, or `None`."""
        groups = (
            group
            for group in self.independence.groups
            if group.kind == "iid" and self.independence.is_in_group(leaf, group)
        )
        pairs = (
            (group, self.independence.get_item_atom(distribution.variable))
            for group in groups
            for distribution in self.distributions.assumed_distributions
        )
        peers = (peer for group, peer in pairs if self.independence.is_in_group(peer, group))
        return next(filter(None, map(self.distributions.find_distribution, chain([leaf], peers))), None)

    def _has_product_moment(self, factors: Sequence[AtomPower], order: NormalForm) -> bool:
        """Return whether the product of `factors`, which share their random variables, has the moment of `order`."""
        if (key := (tuple(factors), order)) not in self._cache:
            self._cache[key] = False  # The provisional result, for distributions that depend on each other in a cycle.
            with suppress(UndecidedError):
                unbounded_factors = [
                    (atom, power) for atom, power in factors if atom.kind not in _BOUNDED_KINDS or power < 0
                ]
                shared_order = self._scale_order(order, len(unbounded_factors))
                self._cache[key] = all(
                    self._has_factor_moment(atom, power, shared_order) for atom, power in unbounded_factors
                ) or self._is_integrable(factors, order)
                if not self._cache[key] and len(unbounded_factors) > 1:
                    self._cache[key] = all(
                        self._has_product_moment([factor], shared_order) for factor in unbounded_factors
                    )
        return self._cache[key]

    def _scale_order(self, order: NormalForm, multiple: RationalNumber) -> NormalForm:
        return order if order == self._arbitrary_order else order * multiple

    def _has_factor_moment(self, atom: Atom, power: RationalNumber, order: NormalForm) -> bool:
        """Return whether `atom` to `power` has the moment of `order`, using only the structure of `atom`."""
        if atom.kind == "exp":
            return self._has_all_exponential_moments(atom.args[0] * power)
        if power < 0:
            base = atom.args[0] if atom.kind in ("group", "root") else atom.form
            constant = self.ring.add(
                term for term in base.iter_summands() if not any(map(self.independence.is_random, term.iter_atoms()))
            )
            return not base.has_arrays and any(
                self.signs.is_positive(constant * sign) and self.signs.is_nonnegative((base - constant) * sign)
                for sign in (1, -1)
            )
        if power.denominator != 1 and not self.signs.is_nonnegative(atom.args[0] if atom.kind == "root" else atom.form):
            return False
        order = self._scale_order(order, power)
        match atom.kind:
            case _ if self.independence.is_random_leaf(atom):
                return self._has_leaf_moment(atom, order)
            case kind if kind in _LINEAR_GROWTH_KINDS:
                return self.has_moment(atom.args[0], order)
            case kind if kind in _POLYNOMIAL_KINDS:
                return all(map(self._has_all_moments, atom.args))
            case "log":
                argument = atom.args[0]
                return self.signs.is_positive(argument) and self.has_moment(argument + 1 / argument, self.ring.one)
            case "sum" | "prod":
                return self._has_sum_moment(atom, order if atom.kind == "sum" else self._arbitrary_order)
        return False

    def _has_sum_moment(self, sum_atom: Atom, order: NormalForm) -> bool:
        body, variables = self.ring.open_binder(sum_atom)
        for variable in variables:
            domain = variable.args[0]
            if not is_finite(domain):
                return False
            if self.independence.is_random(variable):
                if sum_atom.kind == "prod" or not all(map(self._has_all_moments, get_bounds(domain) or ())):
                    return False
                order = self._arbitrary_order
            if not is_discrete_domain(domain):
                # The upper bound must be uniform up to the endpoints, so it must not depend on them.
                body = self.sums.evaluate_at_point(body, variable, self.ring.make_unknown(variable.shape).form)
        return self.has_moment(body, order)

    def _has_all_exponential_moments(self, exponent: NormalForm) -> bool:
        """Return whether `exp(exponent)` has all moments. `exponent` must be a single term."""
        if self.signs.is_nonnegative(-exponent):
            return True
        [(atom, power), *other_powers] = [pair for pair in exponent.powers if self._collect_distributed_leaves(pair[0])]
        if other_powers or power != 1:
            return False
        if atom.kind == "sum":
            body, variables = self.ring.open_binder(atom)
            is_fixed = all(
                is_finite(variable.args[0]) and is_discrete_domain(variable.args[0]) for variable in variables
            )
            is_fixed = is_fixed and not any(map(self.independence.is_random, variables))
            return is_fixed and self._has_all_moments(self.functions.exp(exponent / atom.form * body))
        # Test for a linear function of a normal vector.
        arrays = [array for arg in atom.args for array in arg.iter_atoms() if self.independence.is_random(array)]
        if atom.kind not in ("dot", "entry") or len(arrays) != 1:
            return False
        leaf = arrays[0].args[0].atom if arrays[0].kind == "transpose" else arrays[0]
        match = self._find_distribution(leaf) if leaf and self.independence.is_random_leaf(leaf) else None
        is_normal = match and match[0].spec and match[0].spec.key == "multivariate_normal"
        return bool(match and is_normal and not self._list_random_parameters(*match))

    def _has_leaf_moment(self, leaf: Atom, order: NormalForm) -> bool:
        """Return whether `leaf` has the moment of `order`, if its distribution has all moments given its parameters."""
        if (match := self._find_distribution(leaf)) is None:
            return True
        distribution, scope = match
        spec = distribution.spec
        if spec is None or spec.mean is None or spec.variance is None:
            return False
        if any(spec.get_conditions(column) for column in ("mean", "variance", "moment")):
            return False
        if not (parameters := self._list_random_parameters(distribution, scope)):
            return True
        if (
            (support := self.distributions.find_support(distribution, scope))
            and is_finite(support)
            and not support.free_variables
        ):
            return True
        mean, variance = (
            self.independence.randomize_outcomes(self.normalizer.normalize_expr(moment, scope), parameters)
            for moment in (spec.mean, spec.variance)
        )
        if not self.signs.is_nonnegative(2 - order):
            order = self._arbitrary_order
        return self.has_moment(mean, order) and self.has_moment(variance, self._scale_order(order, Fraction(1, 2)))

    def _list_random_parameters(self, distribution: VariableDistribution, scope: Scope) -> list[Expr]:
        parameters = (
            parameter
            for parameter in get_free_variables(
                make_conjunction(distribution.density, distribution.support or EMPTY_CONJUNCTION)
            )
            if parameter != DENSITY_ARGUMENT
        )
        random_parameters = (
            parameter
            for parameter in parameters
            if self.independence.is_random_variable(parameter) or parameter in distribution.parents
        )
        return [
            parameter
            for parameter in random_parameters
            if self.independence.get_random_variable(parameter, scope).atom not in self._fixed_leaves
        ]

    def _is_integrable(self, factors: Sequence[AtomPower], order: NormalForm) -> bool:
        """Return whether the product of `factors` to `order` is integrable against the density of their single scalar
        variable.
        """
        [leaf, *other_leaves] = self._collect_distributed_leaves(factors[0][0])
        match = self._find_distribution(leaf) if not other_leaves and leaf.shape == SCALAR_SHAPE else None
        if (
            match is None
            or self._list_random_parameters(*match)
            or (support := self.distributions.find_support(*match)) is None
        ):
            return False
        distribution, scope = match
        value = self.ring.make_variable(support)
        density = self.normalizer.normalize_expr(
            distribution.density, scope.with_bindings({DENSITY_ARGUMENT: value.form})
        )
        return self.convergence.is_convergent(
            self.expectation.substitute_random_leaf(self.ring.make_monomial(factors), leaf, value.form),
            value,
            order,
            density,
        )


def require_mean(prover: Prover, body: NormalForm) -> None:
    """Raise `UndecidedError` unless the mean of each term of `body`, a function of random variables, exists."""
    checkers: dict[frozenset[Atom], MomentChecker] = {}
    for term in body.iter_summands():
        fixed_leaves = frozenset(filter(None, map(find_fixed_leaf, term.iter_atoms())))
        if fixed_leaves not in checkers:
            checkers[fixed_leaves] = MomentChecker(prover, fixed_leaves)
        if not checkers[fixed_leaves].has_moment(term, prover.ring.one) and not _has_closed_absolute_mean(prover, term):
            raise UndecidedError("the mean may not exist")


def _has_closed_absolute_mean(prover: Prover, term: NormalForm) -> bool:
    """Return whether `term` has one sign and a closed-form mean. By Tonelli's theorem, such a term may be integrated in
    any order.
    """
    if term.has_arrays or not (prover.signs.is_nonnegative(term) or prover.signs.is_nonnegative(-term)):
        return False
    mean = prover.expectation.compute_mean(term, prover.expectation.default_measure)
    return bool(mean) and all(atom.kind not in ("sum", "mean") for atom in mean.collect_atoms())
