"""Probabilities, densities and moments, all represented as means of products.

`P(A | B)` is `mean(A B) / mean(B)` over indicators. `p(x)` is the mean of an `item`: the point mass at `X = x`.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import combinations, permutations, product
from typing import cast

from symbayes.analysis.assumptions import Membership
from symbayes.expr import Expr, Op, Sym, get_base_symbol, is_op
from symbayes.expr.views import as_binary, as_binder, as_probability
from symbayes.prover.assumptions import REAL_SET_OPS
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.scopes import get_symbol_and_role, is_capital
from symbayes.prover.theories.graphoids import iter_subsets
from symbayes.prover.theories.independence import RANDOM_ROLE, RandomAtoms, get_generic_member
from symbayes.prover.theories.signs import (
    ANY_SIGN,
    NONNEGATIVE_SIGNS,
    NONZERO_SIGNS,
    POSITIVE_SIGNS,
    Fact,
    SignSet,
    get_bounds,
    is_finite,
)
from symbayes.prover.theories.sums import split_term_by_dependence
lazy from symbayes.prover.engine import Prover

MAX_SPLIT_FACTOR_COUNT = 7

type MeanRule = Callable[[NormalForm, NormalForm], NormalForm | None]
"""A rule that simplifies the mean of one term under a measure, or returns `None`."""


class ExpectationTheory:
    """The normal forms of means, and the assumed relations between events."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.budget, self.rules, self.ring = prover.context, prover.budget, prover.rules, prover.ring
        self.signs, self.functions, self.sums = prover.signs, prover.functions, prover.sums
        self.matrices, self.normalizer, self.equality = prover.matrices, prover.normalizer, prover.equality
        self.independence = prover.independence
        self.default_measure = self.ring.zero
        """The measure of `P`, `p` and `E`. Any other measure, such as `q`, is the form of its symbol."""
        self.event_products: dict[frozenset[Atom], NormalForm] = {}
        """The product of the indicators of two events that are disjoint or nested."""
        self.disjoint_families: dict[NormalForm, tuple[NormalForm | None, NormalForm | None]] = {}
        """For each family of disjoint events, the range of its index and the indicator of its union, if known."""

    def register_rules(self) -> None:
        self.rules.atom_rules["mean"] = lambda _kind, args, _tag, _shape: self.compute_mean(*args)
        self.rules.atom_sign_rules["mean"] = self._infer_mean_signs
        self.rules.axiom_rules.append(self._find_probability_axioms)
        self.rules.closed_sum_rules.append(self._find_marginal)

    def make_point_mass(self, variable: NormalForm, value: NormalForm) -> NormalForm:
        """Return the point mass of the random `variable` at `value`, whose mean is the pmf or the density there."""
        return self.ring.make_atom("item", variable, value, tag="mass").form

    def compute_mean(self, body: NormalForm, measure: NormalForm) -> NormalForm:
        """Return the mean of `body`, a function of random variables, under `measure`."""
        return self.ring.add([self._compute_term_mean(term, measure) for term in body.iter_summands()])

    def _compute_term_mean(self, term: NormalForm, measure: NormalForm) -> NormalForm:
        left_factor, random_factor, right_factor = split_term_by_dependence(
            term, [variable for variable in term.free_variables if self.independence.is_random(variable)]
        )
        if random_factor == self.ring.one:
            return term
        self.budget.consume_cost(10)
        rules: list[MeanRule] = [
            self._move_mean_into_sum,
            self._apply_point_masses,
            self._simplify_term_under_indicator,
        ]
        # The assumptions apply to the default measure only.
        if measure == self.default_measure and not self.prover.distributions.may_have_undefined_mean(random_factor):
            rules += [
                self._merge_related_events,
                self._factorize_independent_mean,
                self._replace_by_first_member,
                self.prover.distributions.integrate_out_variable,
            ]
        for rule in rules:
            if (result := rule(random_factor, measure)) is not None:
                return left_factor * result * right_factor
        atom = self.ring.make_atom("mean", random_factor, measure, shape=random_factor.shape)
        atom.free_variables = frozenset(
            variable for variable in atom.free_variables if not get_symbol_and_role(variable)[1].startswith(RANDOM_ROLE)
        )
        return left_factor * atom.form * right_factor

    def _move_mean_into_sum(self, term: NormalForm, measure: NormalForm) -> NormalForm | None:
        for atom, power in term.factors:
            if power < 1 or atom.kind not in ("sum", "dot", "trace"):
                continue
            if atom.kind != "sum":
                with self.prover.enable_options(expands_entries=True):
                    expanded_form = self.ring.apply_operator(atom.kind, atom.args, atom.tag)
                return self.compute_mean(term / atom.form * expanded_form, measure)
            body, variables = self.ring.open_binder(atom)
            if all(is_finite(variable.args[0]) and not self.independence.is_random(variable) for variable in variables):
                return self.sums.sum_over_variables(
                    self.compute_mean(self._replace_factor(term, atom, body), measure), *variables
                )
        return None

    def _replace_factor(self, term: NormalForm, atom: Atom, value: NormalForm) -> NormalForm:
        """Replace one occurrence of the factor `atom` in `term` by `value`."""
        [((powers, arrays), number)] = term.terms.items()
        if atom not in arrays:
            return term / atom.form * value
        array_index = arrays.index(atom)
        return (
            NormalForm(self.ring, {(powers, arrays[:array_index]): number})
            * value
            * self.matrices.make_array_product(arrays[array_index + 1 :])
        )

    def substitute_random_leaf(self, form: NormalForm, leaf: Atom, value: NormalForm) -> NormalForm:
        return self.ring.renormalize_form(
            form, lambda atom: value if atom == leaf else None if self.independence.is_random(atom) else atom.form
        )

    def _apply_point_masses(self, term: NormalForm, measure: NormalForm) -> NormalForm | None:
        """Substitute the value at which a point mass fixes a variable into the other factors of `term`, or return
        `None`.
        """
        for atom, power in term.powers:
            cofactor = remove_factors(term, [atom])
            if atom.tag == "zero" and len(leaves := self.independence.collect_random_leaves([atom])) == 1:
                [leaf] = leaves
                linear_coefficients = atom.args[0].match_linear(leaf)
                if linear_coefficients and linear_coefficients[0].rational_value is not None:
                    if measure == self.default_measure and self.prover.distributions.is_continuous(leaf):
                        # Conditionally on the value of another variable, `leaf` may be constant.
                        return None if any(map(find_fixed_leaf, cofactor.iter_atoms())) else self.ring.zero
                    return self.compute_mean(
                        cofactor * self.make_point_mass(leaf.form, -linear_coefficients[1] / linear_coefficients[0]),
                        measure,
                    )
            elif find_fixed_leaf(atom) and power > 0:
                leaf, value = cast(Atom, atom.args[0].atom), atom.args[1]
                duplicates = [factor for factor in cofactor.iter_atoms() if find_fixed_leaf(factor) == leaf]
                equality_indicator = self.ring.multiply_forms(
                    self.functions.make_zero_indicator(duplicate.args[1] - value) for duplicate in duplicates
                )
                substituted_form = equality_indicator * self.substitute_random_leaf(
                    remove_factors(cofactor, duplicates), leaf, value
                )
                if substituted_form != cofactor or power != 1:
                    return self.compute_mean(substituted_form * atom.form, measure)
        return None

    def _simplify_term_under_indicator(self, term: NormalForm, measure: NormalForm) -> NormalForm | None:
        """Simplify the other factors of `term` under the condition of an indicator such as `X > b`,
        or return `None`.
        """
        for atom in (atom for atom in term.iter_atoms() if atom.tag == "positive"):
            cofactor = remove_factors(term, [atom])
            if any(factor.kind in ("indicator", "abs") and factor.tag != "event" for factor in cofactor.iter_atoms()):
                with self.signs.assume_temporary_facts(Fact(atom.args[0], POSITIVE_SIGNS)):
                    simplified_cofactor = self.ring.renormalize_form(
                        cofactor, lambda candidate: None if self.independence.is_random(candidate) else candidate.form
                    )
                if simplified_cofactor != cofactor:
                    return self.compute_mean(simplified_cofactor * atom.form, measure)
        return None

    def _merge_related_events(self, term: NormalForm, measure: NormalForm) -> NormalForm | None:
        events = [atom for atom in term.iter_atoms() if atom.tag == "event"]
        for left_event, right_event in combinations(events, 2):
            value = self.event_products.get(frozenset((left_event, right_event)))
            indices = [self.find_disjoint_family_index(event) for event in (left_event, right_event)]
            if value is None and indices[0] and indices[1] and indices[0][0] == indices[1][0]:
                value = left_event.form * self.functions.make_zero_indicator(indices[0][1] - indices[1][1])
            if value is not None:
                return self.compute_mean(remove_factors(term, (left_event, right_event)) * value, measure)
        return None

    def find_disjoint_family_index(self, event: Atom) -> tuple[NormalForm, NormalForm] | None:
        """Return the family and the index of `event` if it is in a family of disjoint events, and else `None`."""
        member = event.args[0].atom
        if member is None or member.kind != "index" or len(member.args) != 2:
            return None
        family, index = member.args
        if family not in self.disjoint_families:
            return None
        domain = self.disjoint_families[family][0]
        return (family, index) if self.sums.is_member(index, domain) else None

    def _factorize_independent_mean(self, term: NormalForm, measure: NormalForm) -> NormalForm | None:
        """Apply `mean(f g c) = mean(f c) mean(g c) / mean(c)`, where `c` fixes the variables given which `f` and `g`
        are independent.
        """
        if not self.independence.groups and not self.context.get_assumptions_by_op("perp"):
            return None
        if (result := self._factorize_family_product(term, measure)) is not None:
            return result
        point_masses = {leaf: atom for atom, power in term.powers if power == 1 and (leaf := find_fixed_leaf(atom))}
        for fixed_leaves in iter_subsets(point_masses) if len(point_masses) <= MAX_SPLIT_FACTOR_COUNT else [()]:
            shared_factor = self.ring.multiply_forms(point_masses[leaf].form for leaf in fixed_leaves)
            for left_factor, right_factor in self._iter_factor_splits(remove_factors(term, shared_factor.iter_atoms())):
                left_leaves, right_leaves = (
                    self.independence.collect_random_leaves(left_factor.iter_atoms()),
                    self.independence.collect_random_leaves(right_factor.iter_atoms()),
                )
                if left_leaves.isdisjoint(right_leaves) and self.independence.are_independent(
                    left_leaves, right_leaves, frozenset(fixed_leaves)
                ):
                    return (
                        self.compute_mean(left_factor * shared_factor, measure)
                        * self.compute_mean(right_factor * shared_factor, measure)
                        / self.compute_mean(shared_factor, measure)
                    )
        return self._split_on_index_equality(term, measure, self.independence.collect_random_leaves(term.iter_atoms()))

    def _iter_factor_splits(self, term: NormalForm) -> Iterator[tuple[NormalForm, NormalForm]]:
        """Yield `term` as a product of two factors. If `term` has more than `MAX_SPLIT_FACTOR_COUNT` factors, split off
        at most one.
        """
        [(powers, arrays)] = term.terms
        for factor_count in range(len(powers) + 1 if len(powers) <= MAX_SPLIT_FACTOR_COUNT else 2):
            for selected_powers, split_index in product(combinations(powers, factor_count), range(len(arrays) + 1)):
                self.budget.consume_cost(3)
                other_powers = tuple(pair for pair in powers if pair not in selected_powers)
                if (selected_powers or split_index) and (other_powers or arrays[split_index:]):
                    yield (
                        NormalForm(self.ring, {(selected_powers, arrays[:split_index]): 1}),
                        NormalForm(self.ring, {(other_powers, arrays[split_index:]): 1}),
                    )

    def _split_on_index_equality(self, term: NormalForm, measure: NormalForm, leaves: RandomAtoms) -> NormalForm | None:
        """Split on `i = j`: `X_i` and `X_j` of an independent family are either independent or identical."""
        for left_leaf, right_leaf in combinations(sorted(leaves), 2):
            if not self.independence.are_distinct(left_leaf, right_leaf) and any(
                self.independence.is_in_group(left_leaf, group) and self.independence.is_in_group(right_leaf, group)
                for group in self.independence.groups
            ):
                difference = left_leaf.args[1] - right_leaf.args[1]
                with self.signs.assume_temporary_facts(Fact(difference, NONZERO_SIGNS)):
                    distinct_mean = (
                        self.compute_mean(term, measure)
                        if self.independence.are_distinct(left_leaf, right_leaf)
                        else None
                    )
                if distinct_mean is not None:
                    equality_indicator = self.functions.make_zero_indicator(difference)
                    return (
                        equality_indicator
                        * self.compute_mean(self.substitute_random_leaf(term, right_leaf, left_leaf.form), measure)
                        + (1 - equality_indicator) * distinct_mean
                    )
        return None

    def _factorize_family_product(self, term: NormalForm, measure: NormalForm) -> NormalForm | None:
        """Rewrite the mean of a product over an independent family as the product of the means, or return `None`."""
        [(powers, arrays)] = term.terms
        random_powers = [pair for pair in powers if find_fixed_leaf(pair[0]) is None]
        if (
            arrays
            or len(random_powers) != 1
            or random_powers[0][0].kind != "prod"
            or len(self.ring.get_bound_variables(random_powers[0][0])) != 1
        ):
            return None
        body, [index] = self.ring.open_binder(random_powers[0][0])
        shared_factor, leaves = (
            remove_factors(term, [random_powers[0][0]]),
            self.independence.collect_random_leaves(body.iter_atoms()),
        )
        if (
            len(leaves) != 1
            or (member := next(iter(leaves))).args[1:] != (index.form,)
            or self.independence.is_random(index)
        ):
            return None
        for group in self.independence.groups:
            is_applicable = (
                group.kind != "pairwise_independent"
                and group.conditions == self.independence.collect_random_leaves(shared_factor.iter_atoms())
            )
            if is_applicable and self.independence.is_in_group(member, group):
                weight = self.compute_mean(shared_factor, measure)
                return weight * self.sums.multiply_over_variable(
                    self.compute_mean(self.functions.raise_to_power(body, random_powers[0][1]) * shared_factor, measure)
                    / weight,
                    index,
                )
        return None

    def _replace_by_first_member(self, term: NormalForm, measure: NormalForm) -> NormalForm | None:
        """Return the mean of `term` with a variable replaced by the first member of its iid group, which has the same
        means; or `None`.
        """
        for group in (group for group in self.independence.groups if group.kind == "iid"):
            leaves = self.independence.collect_random_leaves(term.iter_atoms()) - group.conditions
            if len(leaves) == 1 and self.independence.is_in_group(leaf := next(iter(leaves)), group):
                if variables := list(filter(self.independence.is_random_leaf, group.members)):
                    first_member = variables[0].form
                else:
                    family, domain = group.families[0]
                    bounds = get_bounds(domain) if domain else None
                    first_member = self.ring.apply_operator(
                        "index", [family, bounds[0] if bounds else self.ring.one], shape=leaf.shape
                    )
                if first_member != leaf.form:
                    return self.compute_mean(self.substitute_random_leaf(term, leaf, first_member), measure)
        return None

    def _infer_mean_signs(self, mean: Atom) -> SignSet:
        signs = self.signs.infer_signs(mean.args[0])
        return ANY_SIGN if signs >= NONZERO_SIGNS else signs

    def _find_probability_axioms(self, atom: Atom) -> list[Fact] | None:
        if (
            atom.kind == "mean"
            and not atom.args[0].has_arrays
            and all(map(self._is_bounded, atom.args[0].iter_atoms()))
        ):
            return [Fact(1 - atom.form, NONNEGATIVE_SIGNS)]
        return None

    def _is_bounded(self, atom: Atom) -> bool:
        """Return whether `atom` is an indicator. A discrete point mass is an indicator; a density may exceed 1."""
        leaf = find_fixed_leaf(atom)
        return atom.kind == "indicator" or (leaf is not None and get_leaf_symbol(leaf) in self._discrete_symbols)

    @cached_property
    def _discrete_symbols(self) -> set[Sym]:
        """The variables that the formulas sum over, or that are arguments of a capital `P`."""
        variables = [as_binder(node).variable for node in self.prover.nodes if node.name == "sum"]
        for node in self.prover.nodes:
            if node.name == "prob" and is_capital(as_probability(node).measure):
                variables += [as_binary(item).left for item in as_probability(node).targets.args if is_op(item, "eq")]
            elif node.name in ("entropy", "mutual") and self.has_discrete_entropies:
                variables += [item for side in node.args for item in side.args]
        return {
            self.independence.get_canonical_symbol(symbol) for symbol in map(get_base_symbol, variables) if symbol
        } - self._continuous_symbols

    @cached_property
    def has_discrete_entropies(self) -> bool:
        """Whether entropies are discrete, which is the convention unless the formulas suggest a density."""
        return not self._continuous_symbols and not any(map(self._may_specify_density, self.context.assumptions))

    @cached_property
    def has_differential_entropy(self) -> bool:
        return any(node.name == "entropy" and node.variant for node in self.prover.nodes)

    def _may_specify_density(self, assumption: Expr) -> bool:
        match assumption:
            case Op("eq" | "define", (Op("prob", (measure, *_)), _)):
                return not is_capital(measure)
            case Op("in", (member, values)):
                return self.independence.is_random_variable(member) and not is_op(
                    values, "set", "range", "naturals", "integers"
                )
        return is_op(assumption, "sim", "for")

    @cached_property
    def _continuous_symbols(self) -> set[Sym]:
        variables = [as_binder(node).variable for node in self.prover.nodes if node.name == "integral"]
        differential_entropies = (node for node in self.prover.nodes if node.name == "entropy" and node.variant)
        variables += [item for node in differential_entropies for side in node.args for item in side.args]
        variables += self._list_real_variables() + self.prover.distributions.list_continuous_variables()
        return {self.independence.get_canonical_symbol(symbol) for symbol in map(get_base_symbol, variables) if symbol}

    def _list_real_variables(self) -> list[Expr]:
        """Return the random variables, or their values, that are declared real and so may have a density."""
        variables = {
            self.independence.get_canonical_symbol(symbol)
            for symbol, _ in (*self.prover.symbol_table.random_families, *self.prover.symbol_table.marginal_variables)
        }
        memberships = self.context.select_assumptions(Membership, includes_quantified=False)
        real_members = (membership.member for membership in memberships if is_op(membership.domain, *REAL_SET_OPS))
        return [
            member
            for member in real_members
            if (symbol := get_base_symbol(member)) and self.independence.get_canonical_symbol(symbol) in variables
        ]

    def get_value_domain(self, leaf: Atom) -> NormalForm:
        """Return the domain of a sum or an integral over the values of the random variable `leaf`."""
        match = self.prover.distributions.find_distribution(leaf)
        if (
            match
            and (support := self.prover.distributions.find_support(*match)) is not None
            and self.independence.randomize_outcomes(support) == support
        ):
            return support
        symbol = get_leaf_symbol(leaf)
        return self.ring.apply_operator(
            "continuum" if symbol in self._continuous_symbols else "values", leaf.args[1:], symbol
        )

    def _find_marginal(self, term: NormalForm, variable: Atom) -> NormalForm | None:
        means = [atom for atom in term.iter_atoms() if atom.kind == "mean"]
        return self._marginalize_variable(term, variable, means) if means else None

    def _marginalize_variable(self, term: NormalForm, variable: Atom, means: list[Atom]) -> NormalForm | None:
        """Sum `variable` out of a joint distribution, or over the index of a partition. Return `None`
        if it is neither.
        """
        [(powers, arrays)] = term.terms
        measure, domain = means[0].args[1], variable.args[0]
        joint_form = means[0].args[0]
        if variable in measure.free_variables:
            return None
        if len(means) > 1 and not arrays:  # The joint distribution may have been factorized, so recombine it.
            factors = {pair for atom in means for pair in atom.args[0].powers}
            if len(dict(factors)) < len(factors):
                return None
            joint_form = self.ring.make_monomial(factors)
        weight = self.compute_mean(joint_form, measure)
        if len(weight.terms) != 1 or (weight.has_arrays and arrays != (means[0],)):
            return None
        cofactor = NormalForm(self.ring, {(powers, ()): 1}) if weight.has_arrays else term / weight
        if any(atom.kind == "mean" and variable in atom.free_variables for atom in cofactor.collect_atoms()):
            return None
        for atom in (atom for atom in joint_form.iter_atoms() if variable in atom.free_variables):
            other_factors, leaf = remove_factors(joint_form, [atom]), find_fixed_leaf(atom)
            if variable in other_factors.free_variables:
                return None
            is_summed_value = leaf and atom.args[1] == variable.form and variable not in leaf.free_variables
            # The support of the default measure need not contain the support of another.
            is_abstract = measure == self.default_measure or get_bounds(domain) is None
            if (
                leaf
                and is_summed_value
                and (domain == self.sums.real_line or (is_abstract and self.get_value_domain(leaf) == domain))
            ):
                return self.compute_mean(
                    other_factors * self.sums.evaluate_at_point(cofactor, variable, leaf.form), measure
                )
            member = self.find_disjoint_family_index(atom) if atom.tag == "event" else None
            if (
                member
                and member[1] == variable.form
                and variable not in cofactor.free_variables
                and measure == self.default_measure
            ):
                indices, union = self.disjoint_families[member[0]]
                if indices == domain and union is not None:
                    return cofactor * self.compute_mean(other_factors * union, measure)
        return None

    def assert_event_relation(self, statement: Expr, get_indicator: Callable[[Expr], NormalForm]) -> list[NormalForm]:
        """Record that the events of `statement` are disjoint or nested. Return its other consequences, as forms that
        are 0.
        """
        match statement:
            case Op("subset" | "subseteq" | "supset" | "supseteq" as op_name, sides):
                subset, superset = map(get_indicator, sides[:: 1 if op_name.startswith("sub") else -1])
                return self._assert_event_product(subset, superset, subset)
            case Op("eq", (Op("and", (left, right)), Op("set", ()))):
                return self._assert_event_product(get_indicator(left), get_indicator(right), self.ring.zero)
            case Op("eq", sides) if any(map(self.is_event, sides)):
                return [get_indicator(sides[0]) - get_indicator(sides[1])]
            case Op("disjoint" | "partition" as op_name, (Op(_, items), universe)) if (
                op_name == "partition" or not universe.args
            ):
                union = get_indicator(universe) if op_name == "partition" else None
                if len(items) == 1:
                    self._assert_disjoint_family(items[0], union)
                if len(items) == 1 or any(is_op(item, "seq") for item in items):
                    return []
                indicators = [get_indicator(item) for item in items]
                null_forms = [
                    null_form
                    for pair in combinations(indicators, 2)
                    for null_form in self._assert_event_product(*pair, self.ring.zero)
                ]
                return null_forms if union is None else [*null_forms, union - self.ring.add(indicators)]
        return []

    def is_event(self, expr: Expr) -> bool:
        return self.equality.is_set(expr) or is_op(expr, "set") or self.prover.symbol_table.is_event(expr)

    def _assert_event_product(self, left: NormalForm, right: NormalForm, intersection: NormalForm) -> list[NormalForm]:
        left_event, right_event = left.atom, right.atom
        if not (
            left_event and right_event and left_event.tag == right_event.tag == "event" and left_event != right_event
        ):
            return [left * right - intersection]
        if (pair := frozenset((left_event, right_event))) in self.event_products:
            return [self.event_products[pair] - intersection]
        self.event_products[pair] = intersection
        # Transitivity: a subset of an event A is a subset of each superset of A, and is disjoint from each event that
        # is disjoint from A.
        null_forms = []
        other_products = [
            other_product
            for other_product in self.event_products.items()
            if other_product[0] != pair and (intersection or other_product[1])
        ]
        self.budget.consume_cost(1 + len(other_products))
        for other_product in other_products:
            for (first_pair, inner_event), (second_pair, value) in permutations([(pair, intersection), other_product]):
                if (
                    inner_event.atom
                    and (outer_events := first_pair - {inner_event.atom}) < second_pair
                    and value != min(second_pair - outer_events).form
                ):
                    null_forms += self._assert_event_product(
                        inner_event, min(second_pair - outer_events).form, inner_event if value else value
                    )
        return [null_form for null_form in null_forms if null_form]

    def _assert_disjoint_family(self, item: Expr, union: NormalForm | None) -> None:
        member = get_generic_member(item)
        if is_op(member, "index") and len(member.args) == 2 and isinstance(member.args[1], Sym):
            family = cast(Atom, self.independence.get_random_variable(member).atom).args[0]
            self.disjoint_families[family] = (
                self.normalizer.normalize_expr(as_binder(item).domain) if member != item else None,
                union,
            )


def find_fixed_leaf(atom: Atom) -> Atom | None:
    """Return the random variable that the point mass `atom` fixes, or `None` if `atom` is not a point mass."""
    return atom.args[0].atom if atom.tag == "mass" else None


def remove_factors(term: NormalForm, atoms: Iterable[Atom]) -> NormalForm:
    [((powers, arrays), number)] = term.terms.items()
    removed_atoms = set(atoms)
    return NormalForm(term.ring, {(tuple(pair for pair in powers if pair[0] not in removed_atoms), arrays): number})


def get_leaf_symbol(leaf: Atom) -> Sym:
    symbol = get_symbol_and_role(leaf)[0] or (
        leaf.args and leaf.args[0].atom and get_symbol_and_role(leaf.args[0].atom)[0]
    )
    if not isinstance(symbol, Sym):
        raise UndecidedError("not a random variable")
    return symbol
