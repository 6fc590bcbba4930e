"""Definite integrals by the fundamental theorem of calculus. Each candidate antiderivative is checked by
differentiation.
"""

from collections.abc import Iterator
from contextlib import suppress

from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.theories.asymptotics import AsymptoticExpander
from symbayes.prover.theories.regularity import has_uninterpreted_function, iter_singularities
from symbayes.prover.theories.signs import is_finite
lazy from symbayes.prover.engine import Prover

MAX_RECURSION_DEPTH = 6


def integrate_term(
    prover: Prover, term: NormalForm, variable: Atom, lower: NormalForm, upper: NormalForm
) -> NormalForm | None:
    """Return the integral of `term` over `variable` from `lower` to `upper`, or `None` if none is found."""
    if has_uninterpreted_function(term, frozenset([variable])) or not _is_smooth(prover, term, variable):
        return None
    with suppress(UndecidedError):
        function = _compute_antiderivative(prover, term, variable, MAX_RECURSION_DEPTH)
        if not _is_smooth(prover, function, variable) or not prover.ring.is_identically_zero(
            prover.derivatives.differentiate_by_scalar(function, variable) - term
        ):
            return None
        values = []
        for bound, side in ((lower, 1), (upper, -1)):
            # The bounds may be in either order only if the function is smooth everywhere, and then no one-sided limit
            # is needed.
            is_regular = is_finite(bound) and _is_smooth(
                prover,
                prover.sums.evaluate_at_point(function, variable, (point := prover.ring.make_unknown()).form),
                point,
            )
            values.append(
                prover.sums.evaluate_at_point(function, variable, bound)
                if is_regular
                else _evaluate_limit_at_bound(prover, function, variable, bound, side)
            )
        return values[1] - values[0]
    return None


def _evaluate_limit_at_bound(
    prover: Prover, function: NormalForm, variable: Atom, bound: NormalForm, side: int
) -> NormalForm:
    lower, upper = next(variable.args[0].iter_atoms()).args
    if is_finite(upper - lower) and not prover.signs.is_positive(upper - lower):
        raise UndecidedError("the limits may be equal or reversed")
    if not is_finite(limit := AsymptoticExpander(prover, variable, bound, side).compute_limit(function)):
        raise UndecidedError("the integral diverges")
    return limit


def _is_smooth(prover: Prover, form: NormalForm, variable: Atom) -> bool:
    return not any(variable in singularity.variables for singularity in iter_singularities(prover, form))


def _compute_antiderivative(prover: Prover, form: NormalForm, variable: Atom, depth: int) -> NormalForm:
    """Return a candidate antiderivative of `form`. Raise `UndecidedError` if there is none within
    `depth` reductions.
    """
    antiderivatives = []
    for term in form.iter_summands():
        candidate = next(_iter_antiderivative_candidates(prover, term, variable, depth - 1), None) if depth else None
        if candidate is None:
            raise UndecidedError("no antiderivative is known")
        antiderivatives.append(candidate)
    return prover.ring.add(antiderivatives)


def _iter_antiderivative_candidates(
    prover: Prover, term: NormalForm, variable: Atom, depth: int
) -> Iterator[NormalForm]:
    x = variable.form
    factors = [(atom, power) for atom, power in term.powers if variable in atom.free_variables]
    if not factors:
        yield term * x
    for atom, power in factors:
        # Substitution: the term is a constant times u' u^power, u' exp(u), u' sin(u) or u' cos(u).
        inner_function = atom.args[0] if atom.kind in ("group", "root") else atom.form
        cofactor = term / prover.ring.make_monomial([(atom, power)]) if atom.kind != "cos" else term / atom.form
        if (
            variable
            not in (
                scale := prover.ring.canonicalize_form(
                    cofactor / _compute_nonzero_derivative(prover, inner_function, variable)
                )
            ).free_variables
        ):
            yield (
                scale * prover.functions.log(prover.functions.abs(inner_function))
                if power == -1
                else scale * term / cofactor * inner_function / (power + 1)
            )
        if atom.kind in ("exp", "sin", "cos") and (power == 1 or atom.kind == "exp"):
            outer_function = term / cofactor
            derivative = _compute_nonzero_derivative(prover, atom.args[0] * power, variable)
            if variable not in (scale := prover.ring.canonicalize_form(cofactor / derivative)).free_variables:
                sine, cosine = prover.functions.sin_cos(atom.args[0])
                yield scale * {"exp": outer_function, "sin": -cosine, "cos": sine}[atom.kind]
    match factors:
        case [(atom, -1)] if atom.kind == "group" and atom.args[0].group_by_power(variable).keys() <= {0, 1, 2}:
            inner_derivative = prover.derivatives.differentiate_by_scalar(atom.args[0], variable)
            discriminant = (
                2 * prover.derivatives.differentiate_by_scalar(inner_derivative, variable) * atom.args[0]
                - inner_derivative * inner_derivative
            )
            if variable not in discriminant.free_variables and prover.signs.is_positive(discriminant):
                root = prover.functions.sqrt(discriminant)
                yield (
                    prover.ring.canonicalize_form(term * atom.args[0])
                    * 2
                    / root
                    * prover.functions.apply_odd_function("arctan", inner_derivative / root)
                )
        case [(atom, power)] if atom.kind == "sin" and power.denominator == 1 and power > 1:
            reduced_term = term / (atom.form * atom.form)
            boundary_term = (
                reduced_term
                * atom.form
                * prover.functions.sin_cos(atom.args[0])[1]
                / _compute_nonzero_derivative(prover, atom.args[0], variable)
            )
            yield (_compute_antiderivative(prover, reduced_term, variable, depth) * (power - 1) - boundary_term) / power
    # Integration by parts: differentiate a logarithm or an arctangent, or else a power of the variable.
    for atom, power in sorted(factors, key=lambda pair: pair[0] == variable):
        if (atom.kind in ("log", "arctan") or atom == variable) and power.denominator == 1 and power > 0:
            factor = atom.form ** int(power)
            cofactor_integral = _compute_antiderivative(prover, term / factor, variable, depth)
            yield factor * cofactor_integral - _compute_antiderivative(
                prover,
                prover.derivatives.differentiate_by_scalar(factor, variable) * cofactor_integral,
                variable,
                depth,
            )


def _compute_nonzero_derivative(prover: Prover, form: NormalForm, variable: Atom) -> NormalForm:
    """Return the derivative of `form` for use as a divisor. Raise `UndecidedError` if its constant
    factor may be zero.
    """
    derivative = prover.derivatives.differentiate_by_scalar(form, variable)
    for atom, power in prover.ring.factorize_form(derivative)[1].items():
        if (
            power > 0
            and variable not in atom.free_variables
            and not prover.signs.is_nonzero(prover.ring.unwrap_group(atom))
        ):
            raise UndecidedError("a derivative may be zero for some values of the parameters")
    return derivative
