"""The sign of a function of one variable, from the roots of a polynomial or from the sign of a derivative."""

import math
from contextlib import suppress
from fractions import Fraction
from typing import cast

from flint import acb, arb, fmpz_poly

from symbayes.analysis import SCALAR_SHAPE
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.scopes import get_symbol_and_role
from symbayes.prover.theories.regularity import SingularityKind, iter_singularities
from symbayes.prover.theories.signs import (
    ANY_SIGN,
    NEGATIVE_SIGNS,
    NONNEGATIVE_SIGNS,
    POSITIVE_SIGNS,
    ZERO_SIGNS,
    Fact,
    SignSet,
    may_be_complex,
    multiply_signs,
)
lazy from symbayes.prover.engine import Prover

MAX_DERIVATIVE_ORDER = 4
MAX_FREE_VARIABLE_COUNT = 2
MAX_POLYNOMIAL_DEGREE = 20
_EXPANSION_POINTS = (0, 1)
"""The points at which a standard inequality is tight."""


def has_signs(prover: Prover, form: NormalForm, signs: SignSet) -> bool:
    """Return whether every value of `form` has one of `signs`."""
    if form.has_arrays or may_be_complex(form):
        return False
    if _infer_signs_from_roots(prover, form) <= signs:
        return True
    variables = sorted(form.free_variables)
    are_scalars = all(variable.shape == SCALAR_SHAPE and not get_symbol_and_role(variable)[1] for variable in variables)
    has_mean = any(atom.kind == "mean" for atom in form.collect_atoms())
    if len(variables) > MAX_FREE_VARIABLE_COUNT or not are_scalars or has_mean or not signs <= NONNEGATIVE_SIGNS:
        return False
    return any(
        _is_increasing_from_origin(prover, form, signs, variable, origin)
        for variable in variables
        for origin in _EXPANSION_POINTS
    )


def _infer_signs_from_roots(prover: Prover, form: NormalForm) -> SignSet:
    number, powers = prover.ring.factorize_form(form)
    factor_signs = [prover.signs.infer_signs(prover.ring.convert_to_form(number))]
    for atom, power in powers.items():
        signs = prover.signs.infer_signs(prover.ring.make_monomial([(atom, power)]))
        if (
            atom.kind == "group"
            and len(signs) > 1
            and len(polynomial_signs := _infer_polynomial_signs(prover, atom.args[0])) == 1
        ):
            signs = polynomial_signs if power % 2 else POSITIVE_SIGNS
        factor_signs.append(signs)
    return multiply_signs(factor_signs)


def _infer_polynomial_signs(prover: Prover, polynomial: NormalForm) -> SignSet:
    """Return the sign of a square-free `polynomial` in one atom, if the facts bound that atom between two adjacent
    roots.
    """
    [atom, *other_atoms] = set(polynomial.iter_atoms())
    numbers = {power: coefficient.constant_term for power, coefficient in polynomial.group_by_power(atom).items()}
    if other_atoms or not numbers.keys() <= set(range(MAX_POLYNOMIAL_DEGREE + 1)):
        return ANY_SIGN
    degree, scale = int(max(numbers)), math.lcm(*(number.denominator for number in numbers.values()))
    prover.budget.consume_cost(10 * degree**2)
    sign = 1 if numbers[degree] > 0 else -1
    coefficients = [int(numbers.get(power, 0) * scale) for power in range(degree + 1)]
    # The type stub of `complex_roots` omits the multiplicities.
    for root, multiplicity in cast(list[tuple[acb, int]], fmpz_poly(coefficients).complex_roots()):
        # FLINT returns a real root with an imaginary part that is exactly zero.
        if root.imag.is_zero() and not prover.signs.is_positive(atom.form - _convert_to_fraction(root.real.upper())):
            if not prover.signs.is_positive(_convert_to_fraction(root.real.lower()) - atom.form):
                return ANY_SIGN
            sign *= (-1) ** multiplicity
    return POSITIVE_SIGNS if sign > 0 else NEGATIVE_SIGNS


def _convert_to_fraction(exact_ball: arb) -> Fraction:
    mantissa, exponent = exact_ball.man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


def _is_increasing_from_origin(
    prover: Prover,
    form: NormalForm,
    signs: SignSet,
    variable: Atom,
    origin: int,
    order: int = MAX_DERIVATIVE_ORDER,
) -> bool:
    """Return whether `form` has `signs` by the mean value theorem between `origin` and `variable`, with at most `order`
    derivatives.
    """
    with suppress(UndecidedError):
        start_signs = prover.signs.infer_signs(prover.sums.evaluate_at_point(form, variable, origin))
        sides = prover.signs.infer_signs(variable.form - origin)
        if not order or not start_signs <= (signs if 0 in sides else NONNEGATIVE_SIGNS):
            return False
        derivative_signs = NONNEGATIVE_SIGNS if start_signs <= signs else POSITIVE_SIGNS
        return all(
            _is_increasing_on_side(prover, form, derivative_signs, variable, origin, side, order)
            for side in sides - ZERO_SIGNS
        )
    return False


def _is_increasing_on_side(
    prover: Prover,
    form: NormalForm,
    derivative_signs: SignSet,
    variable: Atom,
    origin: int,
    side: int,
    order: int,
) -> bool:
    """Return whether `form` increases from `origin` to `variable`, which is above `origin` if `side` is 1 and else
    below.
    """
    point = prover.ring.make_unknown()
    distances = ((point.form - origin) * side, (variable.form - point.form) * side)
    with prover.signs.assume_temporary_facts(*(Fact(distance, NONNEGATIVE_SIGNS) for distance in distances)):
        function = prover.sums.evaluate_at_point(form, variable, point.form)
        singularities = iter_singularities(prover, function)
        if any(kind is not SingularityKind.KINK and point in variables for kind, _, variables in singularities):
            return False
    with prover.signs.assume_temporary_facts(*(Fact(distance, POSITIVE_SIGNS) for distance in distances)):
        function = prover.ring.renormalize_form(function)
        if any(point in singularity.variables for singularity in iter_singularities(prover, function)):
            return False
        derivative = prover.ring.canonicalize_form(prover.derivatives.differentiate_by_scalar(function, point) * side)
        return (
            prover.signs.infer_signs(derivative) & _infer_signs_from_roots(prover, derivative)
        ) <= derivative_signs or _is_increasing_from_origin(
            prover, derivative, derivative_signs, point, origin, order - 1
        )
