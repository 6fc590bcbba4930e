"""Means under the distributions that the assumptions name, or specify by a pmf."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from symbayes.analysis import SCALAR_SHAPE, is_probabilistic
from symbayes.analysis.assumptions import DistributedAs, Equation
from symbayes.distributions import DistributionFormulas, find_distribution
from symbayes.expr import (
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    INFINITY,
    MOMENT_OPS,
    Expr,
    Num,
    Op,
    Sym,
    add,
    contains_op,
    get_base_symbol,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    make_conjunction,
    make_op,
    substitute,
    walk,
)
from symbayes.expr.views import (
    as_density,
    as_indexed,
    as_moment,
    split_quantifier,
)
from symbayes.prover.dependence import iter_value_variables
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.scopes import Scope
from symbayes.prover.theories.expectation import find_fixed_leaf, get_leaf_symbol, remove_factors
lazy from symbayes.prover.engine import Prover

DENSITY_ARGUMENT = Sym("#")
MAX_MOMENT_ORDER = 50


class VariableDistribution(NamedTuple):
    variable: Expr
    parents: tuple[Expr, ...]
    density: Expr
    """The density at `DENSITY_ARGUMENT`, inside the support."""
    support: Expr | None
    spec: DistributionFormulas | None
    assumption: Expr


class DistributionTheory:
    """The assumed distributions, and the means that they determine."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.shapes, self.ring, self.signs = prover.context, prover.shapes, prover.ring, prover.signs
        self.sums, self.matrices, self.entries = prover.sums, prover.matrices, prover.entries
        self.normalizer, self.assumptions = prover.normalizer, prover.assumptions
        self.independence, self.expectation = prover.independence, prover.expectation

    @cached_property
    def assumed_distributions(self) -> list[VariableDistribution]:
        """The distributions that the assumptions state unambiguously."""
        candidates = []
        masses: dict[Expr, list[tuple[Expr, Expr, Expr]]] = {}
        for assumption in self.context.classified_assumptions:
            match assumption:
                case DistributedAs(variable=variable, parents=parents) if is_variable(variable):
                    spec = find_distribution(self.context.expand_definitions(assumption.distribution), self.shapes)
                    if spec and all(
                        is_variable(parent) and not self.prover.symbol_table.is_event(parent) for parent in parents
                    ):
                        density = spec.density(DENSITY_ARGUMENT)
                        candidates.append(
                            VariableDistribution(variable, parents, density, spec.support, spec, assumption.source)
                        )
                case Equation(
                    op_name="eq",
                    left=Op("prob", (Sym("P" | "p"), Op(_, (Op("eq", (Sym() as variable, value)),)), Op(_, ()))),
                ):
                    if (values := _find_mass_domain(value, assumption.quantifier)) is not None:
                        masses.setdefault(variable, []).append(
                            (value, values, self.context.expand_definitions(assumption.right))
                        )
        candidates += [
            distribution
            for variable, rows in masses.items()
            for distribution in self._iter_tabulated_distributions(variable, rows)
        ]
        # Two distributions for one variable may contradict each other, so neither is used.
        counts = Counter((distribution.variable, distribution.parents) for distribution in candidates)
        return [distribution for distribution in candidates if counts[distribution.variable, distribution.parents] == 1]

    def _iter_tabulated_distributions(
        self, variable: Expr, rows: list[tuple[Expr, Expr, Expr]]
    ) -> Iterator[VariableDistribution]:
        """Yield the distribution that `rows` specify, by one formula over a range or by one mass for each of several
        integers.
        """
        [(value, domain, mass), *other_rows] = rows
        density = substitute(mass, {value: DENSITY_ARGUMENT}) if is_variable(value) else mass
        if other_rows:
            points = sorted({int(point) for value, _, _ in rows if (point := get_rational(value)) is not None})
            if len(points) < len(rows):
                return
            domain, density = (
                make_op("range", points[0], points[-1]),
                add(*(make_op("delta", DENSITY_ARGUMENT, point) * mass for point, _, mass in rows)),
            )
        # The masses must sum to 1, or the variable may take other values.
        with suppress(UndecidedError):
            if self.ring.is_identically_zero(
                self.normalizer.normalize_expr(Op("sum", (DENSITY_ARGUMENT, density, domain))) - 1
            ):
                yield VariableDistribution(variable, (), density, domain, None, EMPTY_CONJUNCTION)

    def find_distribution(self, leaf: Atom) -> tuple[VariableDistribution, Scope] | None:
        """Return the distribution of `leaf` and the scope in which to normalize it, which binds the index of a family;
        or `None`.
        """
        for distribution in self.assumed_distributions:
            variable = distribution.variable
            if self.independence.get_canonical_symbol(get_base_symbol(variable) or DENSITY_ARGUMENT) != get_leaf_symbol(
                leaf
            ):
                continue
            _, conditions = split_quantifier(distribution.assumption)
            quantified_variables = (
                self.assumptions.list_quantified_variables(distribution.assumption) if distribution.spec else []
            )
            if not conditions and not quantified_variables:
                if self.independence.get_random_variable(variable) == leaf.form:
                    return distribution, self.normalizer.root_scope
            elif len(variable.args) == len(leaf.args):
                pairs = zip(as_indexed(variable).indices, leaf.args[1:], strict=True)
                scope = Scope({index: value for index, value in pairs if index in quantified_variables})
                requirements = self.assumptions.convert_to_facts(Op("all", conditions), scope)
                is_match = self.independence.get_random_variable(variable, scope) == leaf.form
                if is_match and requirements is not None and all(map(self.signs.entails_fact, requirements)):
                    return distribution, scope
        return None

    def is_continuous(self, leaf: Atom) -> bool:
        result = self.find_distribution(leaf)
        return bool(result and result[0].spec and not result[0].spec.is_discrete)

    def list_continuous_variables(self) -> list[Expr]:
        """Return the variables that have a named continuous distribution, in an assumption or in a density."""
        pairs = [
            (assumption.variable, assumption.distribution)
            for assumption in self.context.select_assumptions(DistributedAs)
        ]
        densities = (as_density(node) for node in self.prover.nodes if node.name == "pdf")
        pairs += [(density.point, density.distribution) for density in densities]
        specs = ((variable, find_distribution(distribution_expr, self.shapes)) for variable, distribution_expr in pairs)
        return [variable for variable, spec in specs if spec and not spec.is_discrete]

    def find_support(self, distribution: VariableDistribution, scope: Scope) -> NormalForm | None:
        """Return the support of `distribution` as a range or an interval, or `None` if it is neither."""
        if distribution.support is None or not distribution.support.args:
            return None
        bounds = [self.normalizer.normalize_expr(bound, scope) for bound in distribution.support.args]
        return self.ring.apply_operator("range" if is_op(distribution.support, "range") else "span", bounds)

    def find_density(self, distribution: VariableDistribution, value: NormalForm, scope: Scope) -> NormalForm | None:
        """Return the density of `distribution` at `value`, which is 0 outside the support, or `None` if the
        support is unknown.
        """
        inner_scope, domain = scope.with_bindings({DENSITY_ARGUMENT: value}), self.find_support(distribution, scope)
        if distribution.support is None or domain is None:
            return None
        support_indicator = (
            self.sums.find_membership_indicator(value, domain)
            if domain.kind == "range"
            else self.normalizer.normalize_event(make_op("in", DENSITY_ARGUMENT, distribution.support), inner_scope)
        )
        return support_indicator and support_indicator * self.normalizer.normalize_expr(
            distribution.density, inner_scope
        )

    def may_have_undefined_mean(self, term: NormalForm) -> bool:
        """Return whether `term` is unbounded in a variable whose distribution is assumed, but cannot be analyzed."""
        if not self._unanalyzed_symbols:
            return False
        fixed_leaves = set(map(find_fixed_leaf, term.iter_atoms()))
        leaves = self.independence.collect_random_leaves(
            atom for atom in term.iter_atoms() if atom.kind not in ("indicator", "item")
        )
        return any(get_leaf_symbol(leaf) in self._unanalyzed_symbols for leaf in leaves - fixed_leaves)

    @cached_property
    def _unanalyzed_symbols(self) -> set[Sym]:
        """The variables with a distribution that is not in `assumed_distributions`, or with an infinite moment."""
        distributed_variables: list[Expr] = []
        finite_moment_variables: list[Expr] = []
        infinite_moment_variables: list[Expr] = []
        for assumption in self.context.classified_assumptions:
            match assumption:
                case DistributedAs() if is_op(assumption.distribution, *DISTRIBUTION_OPS):
                    distributed_variables += iter_value_variables(assumption.variable)
                case Equation(op_name="eq", left=Op("prob", (_, targets, _)), right=formula):
                    # The equation gives a formula for a density, a mass or a tail probability.
                    variables = list(iter_value_variables(targets))
                    is_general = assumption.quantifier or not set(variables).isdisjoint(walk(formula))
                    if is_general and not is_probabilistic(formula):
                        distributed_variables += variables
                case Equation(op_name="eq", left=moment, right=formula) if is_op(moment, *MOMENT_OPS):
                    operand_variables = iter_value_variables(as_moment(moment).body)
                    (infinite_moment_variables if contains_op(formula, "infinity") else finite_moment_variables).extend(
                        operand_variables
                    )

        def get_canonical_symbols(operand_variables: Iterable[Expr]) -> set[Sym]:
            return {
                self.independence.get_canonical_symbol(symbol)
                for symbol in map(get_base_symbol, operand_variables)
                if symbol
            }

        symbols = get_canonical_symbols(distributed_variables) - get_canonical_symbols(
            (*finite_moment_variables, *(distribution.variable for distribution in self.assumed_distributions))
        ) | get_canonical_symbols(infinite_moment_variables)
        for group in (group for group in self.independence.groups if group.kind == "iid") if symbols else ():
            if symbols & (
                members := set(map(get_leaf_symbol, filter(self.independence.is_random_leaf, group.members)))
            ):
                symbols |= members
        return symbols

    def integrate_out_variable(self, term: NormalForm, measure: NormalForm) -> NormalForm | None:
        """Sum or integrate out a variable that, given its parents, is independent of the other factors of `term`; or
        return `None`.
        """
        leaves = (
            self.independence.collect_random_leaves(term.iter_atoms()) if self.assumed_distributions else frozenset()
        )
        for leaf in sorted(leaves):
            if (result := self.find_distribution(leaf)) is None:
                continue
            distribution, scope = result
            parameters = [
                parameter
                for parameter in get_free_variables(
                    make_conjunction(distribution.density, distribution.support or EMPTY_CONJUNCTION)
                )
                if parameter != DENSITY_ARGUMENT
            ]
            random_parameters = [
                parameter
                for parameter in parameters
                if self.independence.is_random_variable(parameter)
                or self.independence.get_random_variable(parameter, scope).atom in leaves
            ]
            parents = frozenset(
                atom
                for parameter in (*distribution.parents, *random_parameters)
                for atom in self.independence.get_random_variable(parameter, scope).iter_atoms()
            )
            if leaf not in parents and self.independence.are_independent(frozenset([leaf]), leaves - {leaf}, parents):
                parent_variables = [*distribution.parents, *random_parameters]
                if (
                    conditional_mean := self._find_conditional_mean(term, leaf, distribution, scope, parent_variables)
                ) is not None:
                    return self.expectation.compute_mean(conditional_mean, measure)
        return None

    def _find_conditional_mean(
        self,
        term: NormalForm,
        leaf: Atom,
        distribution: VariableDistribution,
        scope: Scope,
        parent_variables: list[Expr],
    ) -> NormalForm | None:
        point_mass = next((atom for atom in term.iter_atoms() if find_fixed_leaf(atom) == leaf), None)
        if (
            point_mass is None
            and (result := self._find_tabulated_moment(term, leaf, distribution, scope, parent_variables)) is not None
        ):
            return result
        if (domain := self.find_support(distribution, scope)) is None:
            return None

        def compute_weighted_term(value: NormalForm) -> NormalForm:
            density = self.independence.randomize_outcomes(
                self.normalizer.normalize_expr(distribution.density, scope.with_bindings({DENSITY_ARGUMENT: value})),
                parent_variables,
            )
            return density * self.expectation.substitute_random_leaf(term, leaf, value)

        if point_mass is None:
            return self.sums.sum_function(
                self.independence.randomize_outcomes(domain, parent_variables), compute_weighted_term
            )
        values = {atom.args[0]: atom.args[1] for atom in term.iter_atoms() if find_fixed_leaf(atom)}
        fixed_parents = {
            parent: values[form]
            for parent in parent_variables
            if (form := self.independence.get_random_variable(parent, scope)) in values
        }
        random_parents = [parent for parent in parent_variables if parent not in fixed_parents]
        # A parent that no point mass fixes is random, so its symbol must not also denote an outcome.
        if any(
            self.independence.randomize_outcomes(form, random_parents, is_exhaustive=True) != form
            for form in (point_mass.args[1], *fixed_parents.values())
        ):
            return None
        result = self.find_density(distribution, point_mass.args[1], scope.with_bindings(fixed_parents))
        return result and self.independence.randomize_outcomes(
            result, random_parents, is_exhaustive=True
        ) * remove_factors(term, [point_mass])

    def _find_tabulated_moment(
        self,
        term: NormalForm,
        leaf: Atom,
        distribution: VariableDistribution,
        scope: Scope,
        parent_variables: list[Expr],
    ) -> NormalForm | None:
        """Return `term` with the tabulated first or second moment of `leaf`, or a higher moment of a continuous scalar,
        substituted; or `None`.
        """
        spec, degree = distribution.spec, dict(term.powers).get(leaf, 0)
        is_continuous_power = spec and not spec.is_discrete and degree in range(3, MAX_MOMENT_ORDER + 1)
        if (
            spec
            and is_continuous_power
            and leaf not in self.independence.collect_random_leaves(remove_factors(term, [leaf]).iter_atoms())
        ):
            moment = spec.moment(order := Num(degree))
            if moment is not None and self._are_conditions_met(spec, "moment", scope, order):
                return remove_factors(term, [leaf]) * self.independence.randomize_outcomes(
                    self.normalizer.normalize_expr(moment, scope), parent_variables
                )
        if spec is None or spec.mean is None or not self._are_conditions_met(spec, "mean", scope):
            return None
        mean = self.independence.randomize_outcomes(self.normalizer.normalize_expr(spec.mean, scope), parent_variables)
        occurrences = [
            (atom, power) for atom, power in term.factors if leaf in self.independence.collect_random_leaves([atom])
        ]
        if not all(power in (1, 2) and _is_linear(atom, leaf) for atom, power in occurrences):
            return None
        degree = sum(power for _, power in occurrences)
        if degree == 1:
            return self.expectation.substitute_random_leaf(term, leaf, mean)
        if degree > 2 or spec.variance is None or not self._are_conditions_met(spec, "variance", scope):
            return None
        variance = self.independence.randomize_outcomes(
            self.normalizer.normalize_expr(spec.variance, scope), parent_variables
        )
        if leaf.shape == SCALAR_SHAPE:
            return remove_factors(term, [leaf]) * (variance + mean * mean)
        second_moment = variance + mean * self.matrices.transpose(mean)
        if all(atom.kind == "entry" for atom, _ in occurrences):
            cofactor = remove_factors(term, [atom for atom, _ in occurrences])
            return cofactor * self.entries.compute_entry(
                second_moment, [occurrences[0][0].args[1], occurrences[-1][0].args[1]]
            )
        return second_moment if term == leaf.form * self.matrices.transpose(leaf.form) else None

    def _are_conditions_met(
        self, spec: DistributionFormulas, column_name: str, scope: Scope, order: Expr = DENSITY_ARGUMENT
    ) -> bool:
        """Return whether the formula in the table column `column_name` is valid for the parameters of `spec`."""
        facts = self.assumptions.convert_to_facts(Op("all", spec.get_conditions(column_name, order)), scope)
        return facts is not None and all(map(self.signs.entails_fact, facts))


def _is_linear(atom: Atom, leaf: Atom) -> bool:
    return atom == leaf or (atom.kind in ("entry", "transpose") and atom.args[0] == leaf.form)


def _find_mass_domain(value: Expr, conditions: Sequence[Expr]) -> Expr | None:
    """Return the range of integers for which a mass at `value` is specified under `conditions`, or `None`."""
    if (point := get_rational(value)) is not None:
        return make_op("range", value, value) if point.denominator == 1 and not conditions else None
    match conditions:
        case [Op("in", (member, Op("range" | "naturals") as values))] if member == value:
            return values if values.args else make_op("range", 0, INFINITY)
        case [Op("in", (member, Op("set", items)))] if member == value and items:
            first_value = get_rational(items[0])
            is_contiguous = (
                first_value is not None
                and first_value.denominator == 1
                and all(get_rational(item) == first_value + offset for offset, item in enumerate(items))
            )
            return make_op("range", items[0], items[-1]) if is_contiguous else None
    return None
