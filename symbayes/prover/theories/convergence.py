"""Limits, and whether a series or an integral converges, from asymptotic expansions."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

from symbayes.analysis import SCALAR_SHAPE
from symbayes.expr import ONE, Expr, Op, is_op, is_variable, make_op
from symbayes.expr.views import as_binder, get_operand
from symbayes.prover.denormalization import from_normal_form
from symbayes.prover.finiteness import (
    DIVERGENT_RESULT,
    FINITE_RESULT,
    SINGULAR_RESULT,
    UNKNOWN_RESULT,
    Finiteness,
    FinitenessStatus,
    combine_results,
    combine_summands,
)
from symbayes.prover.normal_form import Atom, AtomPowers, NormalForm, UndecidedError
from symbayes.prover.scopes import Scope
from symbayes.prover.theories.regularity import has_uninterpreted_function, iter_poles
from symbayes.prover.theories.signs import (
    NEGATIVE_SIGNS,
    NONNEGATIVE_SIGNS,
    NONZERO_SIGNS,
    POSITIVE_SIGNS,
    ZERO_SIGNS,
    Fact,
    get_bounds,
    is_discrete_domain,
    is_finite,
)
from symbayes.prover.theories.univariate import has_signs
lazy from symbayes.prover.engine import Prover
lazy from symbayes.prover.theories.asymptotics import AsymptoticExpander, get_direction

_NEIGHBORHOOD_RADIUS = Fraction(1, 10**6)
"""Any radius is sound. A fact that holds within the radius holds in the limit, as `n > -1` does for large `n`."""
_PERIODIC_KINDS = ("sin", "cos", "alternating")


class ConvergenceTheory:
    """Evaluates limits, and classifies series and integrals as finite or divergent."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.rules, self.ring, self.signs, self.functions = prover.rules, prover.ring, prover.signs, prover.functions
        self.sums, self.normalizer = prover.sums, prover.normalizer

    def register_rules(self) -> None:
        self.rules.operator_rules["limit"] = self._normalize_limit
        self.rules.sum_checks.append(self._reject_divergent_sum)

    def _normalize_limit(self, limit: Op, scope: Scope) -> NormalForm | None:
        variable = as_binder(limit).variable
        if is_variable(variable) and self.normalizer.get_shape(variable) == SCALAR_SHAPE:
            with suppress(UndecidedError):
                return self._evaluate_limit(limit, scope)
        return None

    def _evaluate_limit(self, limit: Op, scope: Scope) -> NormalForm:
        variable, body, target = limit.args
        is_one_sided = is_op(target, "above", "below")
        point = self.normalizer.normalize_expr(get_operand(target) if is_one_sided else target, scope)
        if is_finite(point):
            sides = [1 if is_op(target, "above") else -1] if is_one_sided else [1, -1]
        else:
            sides = [-get_direction(point)]
        neighborhoods = (self.normalize_near_point(body, variable, point, side, scope) for side in sides)
        values = [expander.compute_limit(form) for expander, form in neighborhoods]
        if not self.ring.is_identically_zero(values[0] - values[-1]):
            raise UndecidedError("the limits from the two sides differ")
        return values[0]

    def normalize_near_point(
        self, body: Expr, variable_expr: Expr, point: NormalForm, side: int, scope: Scope
    ) -> tuple[AsymptoticExpander, NormalForm]:
        """Return an expander for `variable_expr` on one `side` of `point`, and the form that `body` has there."""
        boundary = (
            point + side * _NEIGHBORHOOD_RADIUS
            if is_finite(point)
            else self.ring.convert_to_form(-side / _NEIGHBORHOOD_RADIUS)
        )
        variable = self.ring.make_variable(self.ring.apply_operator("span", [point, boundary][::side]))
        return AsymptoticExpander(self.prover, variable, point, side), self.normalizer.normalize_expr(
            body, scope.with_bindings({variable_expr: variable.form})
        )

    def _reject_divergent_sum(self, sum_form: NormalForm, body: NormalForm, variables: list[Atom]) -> None:
        # A divergent sum has no value, so it must not cancel or be multiplied by 0.
        if len(variables) == 1 and has_unevaluated_sum(sum_form) and self.is_divergent(body, variables[0]):
            raise UndecidedError("the series or integral diverges")

    def is_divergent(self, body: NormalForm, variable: Atom, *, requires_nonzero: bool = False) -> bool:
        """Return whether the sum or integral of `body` over `variable` provably diverges at a bound or at a pole.

        Unless `requires_nonzero`, it may converge for the values of the parameters at which a coefficient is zero.
        """
        if get_bounds(variable.args[0]) is None:
            return False
        for restriction, point in self._split_at_poles(body, variable):
            for expander in self._iter_bound_expanders(point):
                with suppress(UndecidedError):
                    expansion = expander.expand_form(restriction)
                    has_leading_term = expander.find_sign(expansion) if requires_nonzero else expansion.terms
                    if has_leading_term and self._classify_order(expander, expansion.order) == DIVERGENT_RESULT:
                        return True
        return False

    def is_convergent(self, body: NormalForm, variable: Atom, exponent: NormalForm, density: NormalForm) -> bool:
        """Return whether the sum or integral of `density |body|^exponent` over `variable` is finite.

        `density` must have no pole inside the domain. A factor with an uninterpreted function is assumed to be bounded.
        """
        with suppress(UndecidedError):
            terms = (self._drop_uninterpreted_factors(term, variable) for term in body.iter_summands())
            return all(self._is_term_convergent(term, variable, exponent, density) for term in terms)
        return False

    def _drop_uninterpreted_factors(self, term: NormalForm, variable: Atom) -> NormalForm:
        factors = ((atom, power) for atom, power in term.powers if variable in atom.free_variables)
        return self.ring.make_monomial(
            factor for factor in factors if not has_uninterpreted_function(factor[0].form, frozenset([variable]))
        )

    def _is_term_convergent(self, term: NormalForm, variable: Atom, exponent: NormalForm, density: NormalForm) -> bool:
        for restriction, point in self._split_at_poles(term, variable):
            if self._list_poles(restriction, point):
                return False
            weight = self.sums.evaluate_at_point(density, variable, point.form)
            for expander in self._iter_bound_expanders(point):
                order, weight_order = expander.expand_form(restriction).order, expander.expand_form(weight).order
                if order is None or weight_order is None:
                    continue
                if self._classify_order(expander, order * exponent + weight_order) != FINITE_RESULT:
                    return False
        return True

    def classify_convergence(self, body: NormalForm, variable: Atom, *, is_absolute: bool) -> Finiteness:
        """Classify the sum or integral of `body` over `variable`, assuming that `body` is defined.

        Unless `is_absolute`, an oscillating `body` that tends to 0 is not reported as divergent.
        """
        results = []
        for restriction, point in self._split_at_poles(body, variable):
            poles = () if is_discrete_domain(point.args[0]) else self._list_poles(restriction, point)
            results += [self._classify_possible_pole(restriction, point, pole) for pole in poles]
            for expander in self._iter_bound_expanders(point):
                result = self._classify_near_point(restriction, expander, is_absolute=is_absolute)
                is_at_finite_limit = bool(expander.jacobian_order)
                results.append(
                    self._classify_all_poles(body, variable)
                    if is_at_finite_limit and result == UNKNOWN_RESULT
                    else result
                )
        return combine_results(results)

    def _list_poles(self, body: NormalForm, variable: Atom) -> list[Fact]:
        # Where an indicator is 0, the other factors need not be defined. A pole on the boundary of the indicator is
        # still listed.
        indicators = (atom for atom in body.iter_atoms() if atom.tag == "positive" and len(body.terms) == 1)
        with self.signs.assume_temporary_facts(*(Fact(atom.args[0], NONNEGATIVE_SIGNS) for atom in indicators)):
            return list(dict.fromkeys(iter_poles(self.prover, body, variable)))

    def _classify_all_poles(self, body: NormalForm, variable: Atom) -> Finiteness:
        """Return `FINITE_RESULT` if `body` is integrable over every bounded interval, and else `UNKNOWN_RESULT`."""
        free_point = self.ring.make_unknown()
        body = self.sums.evaluate_at_point(body, variable, free_point.form)
        result = combine_results(
            self._classify_pole(body, free_point, pole) for pole in self._list_poles(body, free_point)
        )
        return result if result.status is FinitenessStatus.FINITE else UNKNOWN_RESULT

    def _classify_possible_pole(self, body: NormalForm, variable: Atom, pole: Fact) -> Finiteness:
        """Classify the integral near a `pole` that is not known to be strictly inside the domain of `variable`."""
        root, bounds = self._find_root(pole, variable), get_bounds(variable.args[0])
        if root is None or bounds is None:
            return self._classify_pole(body, variable, pole)
        # The bounds of an integral may be in an unknown order.
        if all(self.is_strictly_ordered(root, bound) for bound in bounds) or all(
            self.is_strictly_ordered(bound, root) for bound in bounds
        ):
            return FINITE_RESULT
        result = self._classify_pole(body, variable, pole)
        # The pole affects the result only for those values of the parameters at which it is in the domain.
        is_in_domain = self.signs.is_ordered(bounds[0], root) and self.signs.is_ordered(root, bounds[1])
        return result if is_in_domain or result.status is FinitenessStatus.FINITE else UNKNOWN_RESULT

    def _classify_pole(self, body: NormalForm, variable: Atom, pole: Fact) -> Finiteness:
        """Classify the integral of `body` over a neighborhood of `pole`."""
        if pole.signs == NONNEGATIVE_SIGNS:
            return FINITE_RESULT  # The radicand of a root, which is bounded where it is defined.
        if (root := self._find_root(pole, variable)) is None:
            if any(has_signs(self.prover, pole.form * sign, POSITIVE_SIGNS) for sign in (1, -1)):
                return FINITE_RESULT
            pole_variables = self.sums.evaluate_at_point(
                pole.form, variable, (free_point := self.ring.make_unknown()).form
            ).free_variables
            return (
                SINGULAR_RESULT
                if pole.signs == NONZERO_SIGNS and pole_variables == free_point.free_variables
                else UNKNOWN_RESULT
            )
        expanders = [AsymptoticExpander(self.prover, variable, root, side) for side in (1, -1)]
        if pole.signs == POSITIVE_SIGNS:  # A logarithm is defined on one side only.
            expanders = [
                candidate for candidate in expanders if candidate.find_sign(candidate.expand_form(pole.form)) != -1
            ]
        return combine_results(self._classify_near_point(body, expander, is_absolute=True) for expander in expanders)

    def _classify_near_point(self, body: NormalForm, expander: AsymptoticExpander, *, is_absolute: bool) -> Finiteness:
        """Classify the sum or integral of `body` near the point of `expander`, from the entire `body` or else term by
        term.
        """
        with suppress(UndecidedError):
            expansion = expander.expand_form(body)
            result = self._classify_order(expander, expansion.order)
            # With no leading term, the order is only an upper bound.
            if result.status is FinitenessStatus.FINITE or (result == DIVERGENT_RESULT and expansion.terms):
                return result
            if self._has_divergent_amplitude(body, expander, is_absolute=is_absolute):
                return DIVERGENT_RESULT
        if len(body.terms) > 1:
            return combine_summands(
                self._classify_near_point(summand, expander, is_absolute=is_absolute)
                for summand in body.iter_summands()
            )
        with suppress(UndecidedError):
            # A double exponential has no expansion, but its logarithm has.
            logarithm = expander.expand_form(self.functions.log(self.functions.abs(body)))
            if expander.find_sign(logarithm) == 1 and expander.is_superpolynomial(logarithm):
                return DIVERGENT_RESULT
        return UNKNOWN_RESULT

    def _has_divergent_amplitude(self, body: NormalForm, expander: AsymptoticExpander, *, is_absolute: bool) -> bool:
        """Return whether `body` is an oscillating factor times an amplitude that makes the sum or integral diverge."""
        atoms = [atom for atom in body.iter_atoms() if expander.variable in atom.free_variables]
        periodic_atoms = {atom for atom in atoms if self._is_periodic(atom, expander)}
        # A constant base may be negative, so that the sign alternates. A base of 0 is disregarded.
        exponentials = [
            item
            for item in atoms
            if item.kind in ("power", "wild") and expander.variable not in item.args[0].free_variables
        ]
        with self.signs.assume_temporary_facts(
            *(Fact(self.functions.abs(atom.args[0]), POSITIVE_SIGNS) for atom in exponentials)
        ):
            magnitudes = {
                atom: self.functions.power(self.functions.abs(atom.args[0]), atom.args[1]) for atom in exponentials
            }
            amplitudes: dict[AtomPowers, NormalForm] = {}
            for term in body.iter_summands():
                oscillation = tuple(item for item in term.powers if item[0] in periodic_atoms or item[0] in magnitudes)
                if any(power < 0 and atom in periodic_atoms for atom, power in oscillation):
                    return False
                cofactor = self.ring.make_monomial(
                    (item for item in term.powers if item not in oscillation), *term.terms.values()
                )
                scales = (
                    self.functions.raise_to_power(magnitudes[atom], power)
                    for atom, power in oscillation
                    if atom in magnitudes
                )
                amplitudes[oscillation] = cofactor * self.ring.multiply_forms(scales) + amplitudes.get(oscillation, 0)
            if len({self.ring.split_content(item)[1] for item in amplitudes.values()}) != 1:
                return False
            amplitude = expander.expand_form(next(iter(amplitudes.values())))
            if not amplitude.terms or self._classify_order(expander, amplitude.order) != DIVERGENT_RESULT:
                return False
            return (
                is_absolute
                or expander.infer_order_signs(amplitude.terms[0].order + expander.jacobian_order) <= NONNEGATIVE_SIGNS
            )

    def _is_periodic(self, atom: Atom, expander: AsymptoticExpander) -> bool:
        if atom.kind == "abs" and (inner_atom := atom.args[0].atom):
            return self._is_periodic(inner_atom, expander)
        return atom.kind in _PERIODIC_KINDS and expander.expand_form(atom.args[0]).order == expander.log_order

    def _classify_order(self, expander: AsymptoticExpander, order: NormalForm | None) -> Finiteness:
        """Compare `order` with that of `1 / (X log X)`, the slowest decay at which an integral over `X` diverges."""
        if order is None:
            return FINITE_RESULT
        excess_order = order + expander.jacobian_order + expander.log_order + expander.log_log_order
        signs = expander.infer_order_signs(excess_order)
        if signs == NEGATIVE_SIGNS or signs <= NONNEGATIVE_SIGNS:
            return FINITE_RESULT if signs == NEGATIVE_SIGNS else DIVERGENT_RESULT
        rate, rate_signs = next(
            rate_and_signs for rate_and_signs in expander.iter_rates(excess_order) if rate_and_signs[1] != ZERO_SIGNS
        )
        if -1 in rate_signs:
            with suppress(UndecidedError):
                return Finiteness(FinitenessStatus.FINITE, (self._build_negativity_condition(rate),))
        return UNKNOWN_RESULT

    def _build_negativity_condition(self, rate: NormalForm) -> Expr:
        """Return the condition `rate < 0` with no negative term. If `rate` is a sum of logarithms, state that a product
        is less than 1.
        """
        if all(len(term.powers) == 1 and term.powers[0][0].kind == "log" for term in rate.iter_summands()):
            return make_op("lt", from_normal_form(self.functions.exp(rate)), ONE)
        positive_part = self.ring.add(term for term in rate.iter_summands() if min(term.terms.values()) > 0)
        return make_op("lt", from_normal_form(positive_part), from_normal_form(positive_part - rate))

    def list_roots(self, body: NormalForm, variable: Atom) -> list[NormalForm]:
        """Return the values of `variable` at those poles of `body` whose location is known."""
        roots = (self._find_root(pole, variable) for pole in iter_poles(self.prover, body, variable))
        return list(dict.fromkeys(root for root in roots if root is not None))

    def _find_root(self, pole: Fact, variable: Atom) -> NormalForm | None:
        """Return the value of `variable` at `pole`, or `None` unless `pole` is the root of a linear function."""
        # The argument of a logarithm may be an absolute value.
        argument = atom.args[0] if (atom := pole.form.atom) and atom.kind == "abs" else pole.form
        linear_coefficients = argument.match_linear(variable)
        return (
            -linear_coefficients[1] / linear_coefficients[0]
            if linear_coefficients and self.signs.is_nonzero(linear_coefficients[0])
            else None
        )

    def _split_at_poles(self, body: NormalForm, variable: Atom) -> Iterator[tuple[NormalForm, Atom]]:
        """Yield `body` on the intervals between the poles whose location is known, each with its variable."""
        domain = variable.args[0]
        lower, upper = get_bounds(domain) or (self.ring.zero, self.ring.zero)
        for root in self.list_roots(body, variable) if domain.kind == "span" else ():
            if self.is_strictly_ordered(lower, root) and self.is_strictly_ordered(root, upper):
                for bounds in ((lower, root), (root, upper)):
                    inner_variable = self.ring.make_variable(self.ring.apply_operator("span", bounds))
                    yield from self._split_at_poles(
                        self.sums.evaluate_at_point(body, variable, inner_variable.form), inner_variable
                    )
                return
        yield body, variable

    def is_strictly_ordered(self, lower: NormalForm, upper: NormalForm) -> bool:
        """Return whether `lower < upper`, where either may be infinite."""
        return (
            self.signs.is_positive(upper - lower) if is_finite(upper - lower) else self.signs.is_ordered(lower, upper)
        )

    def _iter_bound_expanders(self, variable: Atom) -> Iterator[AsymptoticExpander]:
        """Yield an expander for each bound of `variable` at which a sum or integral may diverge."""
        domain = variable.args[0]
        for bound, side in zip(get_bounds(domain) or (), (1, -1), strict=False):
            if not is_finite(bound) or not is_discrete_domain(domain):
                yield AsymptoticExpander(self.prover, variable, bound, side)


def has_unevaluated_sum(form: NormalForm) -> bool:
    """Return whether a series or an integral in `form` has no closed form."""
    sums = (atom for atom in form.iter_atoms() if atom.kind == "sum")
    domains = (variable.args[0] for atom in sums for variable in form.ring.get_bound_variables(atom))
    return any(domain.kind == "span" or not is_finite(domain) for domain in domains)
