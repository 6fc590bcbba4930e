"""Symbolic sums, integrals and products: linearity, exchange of order, and renaming of bound variables."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import chain, groupby, permutations, product

from symbayes.analysis import SCALAR_SHAPE, Shape
from symbayes.prover.normal_form import ArrayFactors, Atom, AtomPowers, NormalForm, RationalNumber, get_sort_key
from symbayes.prover.rules import apply_first_rule
from symbayes.prover.scopes import get_symbol_and_role
from symbayes.prover.theories.signs import NONPOSITIVE_SIGNS, get_bounds, is_discrete_domain, is_finite, may_be_complex
lazy from symbayes.prover.engine import Prover

MAX_UNROLLED_TERMS = 400
"""A numeric range with more terms than this limit stays a symbolic sum."""

BigOperator = Callable[[NormalForm, Atom], NormalForm]


class SumTheory:
    """The normal forms of symbolic sums, integrals and products."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.budget, self.rules, self.ring, self.signs = prover.budget, prover.rules, prover.ring, prover.signs
        self.functions = prover.functions

    def register_rules(self) -> None:
        self.rules.binder_rules["sum"] = lambda body, variables: self.sum_over_variables(body, *variables)
        self.rules.binder_rules["prod"] = lambda body, variables: reduce(self.multiply_over_variable, variables, body)
        self.rules.closed_sum_rules.append(self._find_trivial_sum)

    def make_range(self, lower: NormalForm | RationalNumber, upper: NormalForm | RationalNumber) -> NormalForm:
        return self.ring.apply_operator("range", [self.ring.convert_to_form(lower), self.ring.convert_to_form(upper)])

    @property
    def real_line(self) -> NormalForm:
        infinity = self.ring.make_atom("infinity").form
        return self.ring.apply_operator("span", [-infinity, infinity])

    def enumerate_range(self, domain: NormalForm) -> list[NormalForm] | None:
        """Return the members of `domain` if it is a range of known, small length, and else `None`."""
        bounds = get_bounds(domain) if domain.kind == "range" else None
        max_offset = bounds and (bounds[1] - bounds[0]).rational_value
        if bounds is None or max_offset is None or max_offset >= MAX_UNROLLED_TERMS or not is_finite(domain):
            return None
        return [bounds[0] + offset for offset in range(math.floor(max_offset) + 1)]

    def evaluate_at_point(self, body: NormalForm, variable: Atom, value: NormalForm | RationalNumber) -> NormalForm:
        return self.ring.substitute_atoms(body, {variable: self.ring.convert_to_form(value)})

    def sum_over_variables(self, body: NormalForm, *variables: Atom) -> NormalForm:
        """Return the sum or integral of `body` over `variables`, whose domains must not depend on each other."""
        if not variables:
            return body
        for variable in variables:
            if (members := self.enumerate_range(variable.args[0])) is not None:
                unrolled_sum = self.ring.add(self.evaluate_at_point(body, variable, member) for member in members)
                return self.sum_over_variables(
                    unrolled_sum, *(other_variable for other_variable in variables if other_variable != variable)
                )
        return self.ring.add([self._sum_term(term, variables) for term in body.iter_summands()])

    def sum_function(
        self, domain: NormalForm, body: Callable[[NormalForm], NormalForm], shape: Shape = SCALAR_SHAPE
    ) -> NormalForm:
        """Return the sum or integral of the function `body` over `domain`.

        A short range is unrolled before `body` is normalized, because its poles may cancel.
        """
        if (members := self.enumerate_range(domain)) is not None:
            return self.ring.add(map(body, members))
        variable = self.ring.make_variable(domain, shape)
        return self.sum_over_variables(body(variable.form), variable)

    def _sum_term(self, term: NormalForm, variables: Sequence[Atom]) -> NormalForm:
        self.budget.consume_cost(5)
        constant_factor, inner_factor, right_factor = split_term_by_dependence(term, variables)
        if constant_factor != self.ring.one or right_factor != self.ring.one:
            return constant_factor * self._sum_term(inner_factor, variables) * right_factor
        [(powers, arrays)] = term.terms
        for atom, power in (*powers, *((array, 1) for array in arrays if len(arrays) == 1)):
            if atom.kind == "sum" and power >= 1 and self._can_swap_order(atom, variables):
                body, inner_variables = self.ring.open_binder(atom)
                cofactor = NormalForm(self.ring, {(powers, ()): 1}) if atom in arrays else term / atom.form
                return self.sum_over_variables(cofactor * body, *variables, *inner_variables)
            if (
                atom.kind == "sum"
                and power == 1
                and self.prover.options.aligns_ranges
                and atom not in arrays
                and (widened_sum := self._widen_triangular_sum(atom, variables))
            ):
                return self.sum_over_variables(term / atom.form * widened_sum[0], *variables, *widened_sum[1])
        for variable in variables:
            left_factor, dependent_factor, right_factor = split_term_by_dependence(term, [variable])
            if (result := apply_first_rule(self.rules.closed_sum_rules, dependent_factor, variable)) is not None:
                return self.sum_over_variables(
                    left_factor * result * right_factor,
                    *(other_variable for other_variable in variables if other_variable != variable),
                )
        return self.ring.multiply_forms(
            self._bind_term("sum", component, group) for component, group in _iter_connected_components(term, variables)
        )

    def _can_swap_order(self, inner_sum: Atom, variables: Sequence[Atom]) -> bool:
        """Return whether `inner_sum` commutes with the sum over `variables`. Two infinite series or integrals need not
        commute.
        """
        domains = [variable.args[0] for variable in (*variables, *self.ring.get_bound_variables(inner_sum))]
        return sum(map(_is_interval_or_infinite, domains)) < 2 and all(
            domain.free_variables.isdisjoint(variables) for domain in domains
        )

    def _widen_triangular_sum(
        self, inner_sum: Atom, outer_variables: Sequence[Atom]
    ) -> tuple[NormalForm, list[Atom]] | None:
        """Rewrite the triangular `inner_sum` as a sum with an indicator over the range of one of `outer_variables`, or
        return `None`.
        """
        body, variables = self.ring.open_binder(inner_sum)
        domain = variables[0].args[0]
        for outer_domain in (
            variable.args[0]
            for variable in outer_variables
            if variable in domain.free_variables and len(variables) == 1
        ):
            if (
                domain.kind == outer_domain.kind == "range"
                and is_finite(outer_domain)
                and self.find_membership_indicator(variables[0].form, outer_domain) == self.ring.one
            ):
                index = self.ring.make_variable(outer_domain)
                return (self.find_membership_indicator(index.form, domain) or self.ring.zero) * self.evaluate_at_point(
                    body, variables[0], index.form
                ), [index]
        return None

    def _find_trivial_sum(self, term: NormalForm, variable: Atom) -> NormalForm | None:
        """Return the sum of `term` over `variable` in simpler terms, or `None`. Every factor of `term` depends on
        `variable`.
        """
        domain = variable.args[0]
        bounds = get_bounds(domain)
        if term == self.ring.one and bounds and is_finite(domain):
            length = bounds[1] - bounds[0] + is_discrete_domain(domain)
            return length if not is_discrete_domain(domain) or self.signs.is_nonnegative(length) else None
        for atom in term.iter_atoms():
            linear_coefficients = (
                atom.args[0].match_linear(variable) if atom.kind == "indicator" and atom.tag == "zero" else None
            )
            if linear_coefficients and is_discrete_domain(domain) and linear_coefficients[0].rational_value in (1, -1):
                value = -linear_coefficients[1] * linear_coefficients[0]
                if (indicator := self.find_membership_indicator(value, domain)) is not None:
                    return indicator and indicator * self.evaluate_at_point(term, variable, value)
        return (
            self._align_range(term, variable, self.sum_over_variables, self.ring.add, NormalForm.__neg__)
            if self.prover.options.aligns_ranges
            else None
        )

    def find_membership_indicator(self, value: NormalForm, domain: NormalForm) -> NormalForm | None:
        """Return the indicator of `value` being in the discrete `domain`, or `None` if it has no normal form."""
        if (bounds := get_bounds(domain)) is None:
            return self.ring.one if (atom := value.atom) and self._find_index_domain(atom) == domain else None
        distances = [distance for distance in (bounds[0] - value, value - bounds[1]) if is_finite(distance)]
        return (
            self.ring.multiply_forms(1 - self.functions.make_positive_indicator(distance) for distance in distances)
            if self.signs.is_integer(value)
            else None
        )

    def is_member(self, index: NormalForm, domain: NormalForm | None) -> bool:
        """Return whether `index` is in `domain`. Mentioning `X_2` of `X_1, ..., X_n` presupposes `n >= 2`."""
        bounds = get_bounds(domain) if domain else None
        if bounds and index.rational_value is not None and bounds[1].kind == "name":
            return (
                self.signs.is_integer(index)
                and self.signs.is_ordered(bounds[0], index)
                and not self.signs.is_positive(index - bounds[1])
            )
        return domain is None or self.find_membership_indicator(index, domain) == self.ring.one

    def _find_index_domain(self, index: Atom) -> NormalForm | None:
        symbol = get_symbol_and_role(index)[0]
        if symbol is not None and symbol in self.prover.normalizer.index_classes:
            return self.ring.apply_operator("values", [], self.prover.normalizer.index_classes[symbol])
        return index.args[0] if index.kind == "variable" else None

    def _bind_term(self, kind: str, term: NormalForm, variables: Sequence[Atom]) -> NormalForm:
        """Return the binder of `kind` around the connected `term`, under the minimal order of `variables`."""
        [(powers, arrays)] = term.terms
        shape = term.shape
        # Swapping two indices turns an inequality between them into its complement, so inequalities must not affect the
        # order.
        core_term = NormalForm(self.ring, {(tuple(pair for pair in powers if pair[0].tag != "positive"), arrays): 1})
        orders = list(self._iter_variable_orders(core_term, variables))
        if len(orders) > 1:
            keys = [self.ring.canonicalize_variables(core_term, order)[0].sort_key for order in orders]
            min_key = min(keys)
            orders = [order for order, key in zip(orders, keys, strict=True) if key == min_key]
        if core_term == term or kind == "prod":
            orders = orders[:1]
        summands = []
        for order in orders:
            body, renamed_variables = self.ring.canonicalize_variables(term, order)
            if kind == "prod":
                return self.ring.make_atom(
                    kind, body, *(variable.form for variable in renamed_variables), is_binder=True
                ).form
            for body_term, number in body.terms.items():
                monomial = NormalForm(self.ring, {body_term: 1})
                if (
                    len(body.terms) > 1
                    and core_term != term
                    and all(atom.tag != "positive" for atom in monomial.iter_atoms())
                ):
                    summands.append(self.sum_over_variables(monomial, *renamed_variables) * number)
                else:
                    summands.append(
                        self.ring.make_atom(
                            kind,
                            monomial,
                            *(variable.form for variable in renamed_variables),
                            shape=shape,
                            is_binder=True,
                        ).form
                        * number
                    )
        return self.ring.add(summands) / len(orders)

    def _iter_variable_orders(self, term: NormalForm, variables: Sequence[Atom]) -> Iterator[tuple[Atom, ...]]:
        """Yield the orders of `variables` that are sorted by how each variable occurs in `term`."""

        def describe_occurrence(atom: Atom, variable: Atom) -> tuple[str, list[int]]:
            arguments = [
                (arg.atom or 0) if arg.free_variables.isdisjoint(variables) else -(variable in arg.free_variables)
                for arg in atom.args
            ]
            return atom.kind, sorted(arguments) if atom.tag == "symmetric" else arguments

        def compute_signature(variable: Atom) -> tuple[object, ...]:
            applications = (
                atom
                for atom in term.iter_atoms()
                if variable in atom.free_variables and atom.kind in ("index", "entry", "call")
            )
            return variable.args[0].sort_key, sorted(describe_occurrence(atom, variable) for atom in applications)

        groups = [list(group) for _, group in groupby(sorted(variables, key=compute_signature), compute_signature)]
        self.budget.consume_cost(10 * math.prod(math.factorial(len(group)) for group in groups))
        return (tuple(chain(*orders)) for orders in product(*map(permutations, groups)))

    def multiply_over_variable(self, body: NormalForm, variable: Atom) -> NormalForm:
        """Return the product of `body` over the domain of `variable`."""
        domain = variable.args[0]
        if (members := self.enumerate_range(domain)) is not None:
            return self.ring.multiply_forms(self.evaluate_at_point(body, variable, member) for member in members)
        if body.has_arrays or not is_finite(domain) or self.ring.is_identically_zero(body):
            return self.ring.bind_variables("ordered_prod", body, [variable], body.shape)
        number, powers = self.ring.factorize_form(body)
        constant, factors = self.ring.convert_to_form(number), []
        for atom, power in powers.items():
            if variable not in atom.free_variables:
                constant *= self.ring.make_monomial([(atom, power)])
            elif atom.kind == "exp":
                factors.append(self.functions.exp(self.sum_over_variables(atom.args[0] * power, variable)))
            elif atom.kind in ("power", "wild") and variable not in atom.args[0].free_variables:
                factors.append(
                    self.functions.power(atom.args[0], self.sum_over_variables(atom.args[1] * power, variable))
                )
            elif atom.kind == "root" or (atom.kind == "power" and variable not in atom.args[1].free_variables):
                factors.append(
                    self.functions.power(
                        self.multiply_over_variable(atom.args[0], variable),
                        self.ring.multiply_forms(atom.args[1:]) * power,
                    )
                )
            elif may_be_complex(self.ring.unwrap_group(atom)):
                factors.append(
                    self.ring.bind_variables("ordered_prod", self.ring.make_monomial([(atom, power)]), [variable])
                )
            else:
                sign = -1 if atom.kind == "group" and self.signs.infer_signs(atom.args[0]) <= NONPOSITIVE_SIGNS else 1
                constant *= sign ** abs(int(power))
                factors.append(
                    self.functions.raise_to_power(
                        self._multiply_factor_over_variable(self.ring.unwrap_group(atom) * sign, variable), power
                    )
                )
        return self.ring.multiply_forms(
            [self.functions.power(constant, self.sum_over_variables(self.ring.one, variable)), *factors]
        )

    def _multiply_factor_over_variable(self, factor: NormalForm, variable: Atom) -> NormalForm:
        if (atom := factor.atom) and atom.kind == "prod" and self._can_swap_order(atom, [variable]):
            body, inner_variables = self.ring.open_binder(atom)
            if len(body.terms) == 1:
                return self._bind_term("prod", body, [variable, *inner_variables])
        result = (
            self._align_range(
                factor,
                variable,
                self.multiply_over_variable,
                self.ring.multiply_forms,
                lambda form: 1 / self.signs.require_safe_divisor(form),
            )
            if self.prover.options.aligns_ranges
            else None
        )
        return self.ring.bind_variables("prod", factor, [variable]) if result is None else result

    def find_product_log(self, factor: NormalForm) -> NormalForm | None:
        """Return the logarithm of `factor` as a sum of logarithms, or `None` unless it is a nonnegative product."""
        atom = factor.atom
        inner = atom.args[0].atom if atom and atom.kind == "abs" else atom
        if inner and inner.kind == "prod":
            body, variables = self.ring.open_binder(inner)
            if inner != atom or self.signs.is_nonnegative(body):
                return self.sum_over_variables(self.functions.log(self.functions.abs(body)), *variables)
        return None

    def _align_range(
        self,
        body: NormalForm,
        variable: Atom,
        big_operator: BigOperator,
        combine_forms: Callable[[list[NormalForm]], NormalForm],
        invert_form: Callable[[NormalForm], NormalForm],
    ) -> NormalForm | None:
        """Rewrite a sum or product in terms of ranges from 1 to a size, or an integral in terms of integrals from 0.

        Return `None` if the domain of `variable` is aligned already or cannot be aligned.
        """
        domain = variable.args[0]
        if (bounds := get_bounds(domain)) is None:
            return None
        lower, upper = bounds

        def apply_over_domain(
            domain: NormalForm, map_index: Callable[[NormalForm], NormalForm] = lambda index: index
        ) -> NormalForm:
            index = self.ring.make_variable(domain)
            return big_operator(self.evaluate_at_point(body, variable, map_index(index.form)), index)

        if not is_discrete_domain(domain):
            upper_span, lower_span = (
                self.ring.apply_operator("span", [self.ring.zero, bound]) for bound in (upper, lower)
            )
            return (
                (apply_over_domain(upper_span) - apply_over_domain(lower_span) if lower else None)
                if upper
                else -apply_over_domain(lower_span)
                if lower
                else self.ring.zero
            )
        # Shifting a single term of a series would lose its limit at infinity.
        if is_finite(domain) and (shift := self._find_index_shift(body, variable)):
            sign, offset = shift
            shifted_lower, shifted_upper = [bound * sign + offset for bound in bounds][::sign]
            return apply_over_domain(
                self.make_range(shifted_lower, shifted_upper), lambda index: (index - offset) * sign
            )
        if (
            (lower == self.ring.one and not upper.constant_term)
            or not is_finite(lower)
            or not self.signs.is_ordered(lower - 1, upper)
        ):
            return None
        sizes = [bound - bound.constant_term for bound in (upper, lower - 1)]
        if (
            not all(self.signs.is_nonnegative(size) for size in sizes)
            or max(abs(int(bound.constant_term)) for bound in bounds) > MAX_UNROLLED_TERMS
        ):
            return None

        def apply_up_to_bound(bound: NormalForm, size: NormalForm) -> NormalForm:
            if bound.constant_term < 0:
                return combine_forms(
                    [
                        apply_over_domain(self.make_range(1, size)),
                        invert_form(apply_over_domain(self.make_range(bound + 1, size))),
                    ]
                )
            return combine_forms(
                [apply_over_domain(self.make_range(1, size)), apply_over_domain(self.make_range(size + 1, bound))]
            )

        return combine_forms([apply_up_to_bound(upper, sizes[0]), invert_form(apply_up_to_bound(lower - 1, sizes[1]))])

    def _find_index_shift(self, body: NormalForm, variable: Atom) -> tuple[int, NormalForm] | None:
        """Return the sign and the offset of the minimal index in `body`, or `None` if that index is
        `variable` itself.
        """
        atoms = body.collect_atoms()
        indices = [arg for atom in atoms if atom.kind in ("index", "entry", "item", "call") for arg in atom.args]
        fallbacks = [atom.args[0] for atom in atoms if atom.kind in ("group", "log")] + [body] * (len(body.terms) > 1)
        if any(atom == variable and power < 0 for powers, _ in body.terms for atom, power in powers):
            fallbacks.append(variable.form)
        for candidates in (indices, fallbacks):
            linear_indices = [
                linear_coefficients
                for index in candidates
                if (linear_coefficients := index.match_linear(variable))
                and linear_coefficients[0].rational_value in (1, -1)
            ]
            linear_indices = [
                linear_coefficients
                for linear_coefficients in linear_indices
                if self.signs.is_integer(linear_coefficients[1])
                and not any(atom.kind == "variable" for atom in linear_coefficients[1].free_variables)
            ]
            if linear_indices:
                coefficient, offset = min(
                    linear_indices,
                    key=lambda pair: (
                        -pair[0].constant_term,
                        get_sort_key(pair[1] - pair[1].constant_term),
                        pair[1].constant_term,
                    ),
                )
                return (int(coefficient.constant_term), offset) if offset or coefficient.constant_term < 0 else None
        return None


def _is_interval_or_infinite(domain: NormalForm) -> bool:
    """Return whether `domain` is known to be an interval, or infinite."""
    return (not is_discrete_domain(domain) and domain.kind != "continuum") or not is_finite(domain)


def split_term_by_dependence(term: NormalForm, variables: Sequence[Atom]) -> tuple[NormalForm, NormalForm, NormalForm]:
    """Split `term` into three factors, of which only the middle one depends on `variables`."""
    [((powers, arrays), number)] = term.terms.items()
    dependent_indices = [
        array_index for array_index, array in enumerate(arrays) if not array.free_variables.isdisjoint(variables)
    ]
    start, stop = (dependent_indices[0], dependent_indices[-1] + 1) if dependent_indices else (0, 0)
    constant_powers = tuple(pair for pair in powers if pair[0].free_variables.isdisjoint(variables))
    dependent_powers = tuple(pair for pair in powers if pair not in constant_powers)
    ring = term.ring
    return (
        NormalForm(ring, {(constant_powers, arrays[:start]): number}),
        NormalForm(ring, {(dependent_powers, arrays[start:stop]): 1}),
        NormalForm(ring, {((), arrays[stop:]): 1}),
    )


def _iter_connected_components(term: NormalForm, variables: Sequence[Atom]) -> Iterator[tuple[NormalForm, list[Atom]]]:
    """Yield the products of the factors of `term` that are connected by `variables`, each with its variables."""
    [(powers, arrays)] = term.terms
    factors: list[tuple[frozenset[Atom], AtomPowers, ArrayFactors]] = [
        (pair[0].free_variables, (pair,), ()) for pair in powers
    ]
    factors.append((frozenset().union(*(array.free_variables for array in arrays)), (), arrays))
    groups = [{variable} for variable in variables]
    for free_variables, _, _ in factors:
        if overlapping_groups := [group for group in groups if group & free_variables]:
            groups = [group for group in groups if group not in overlapping_groups] + [set().union(*overlapping_groups)]
    for group in groups:
        members = [factor for factor in factors if factor[0] & group]
        component = tuple(chain(*(factor[1] for factor in members))), tuple(chain(*(factor[2] for factor in members)))
        yield NormalForm(term.ring, {component: 1}), sorted(group)
