"""Closed forms of standard sums and integrals: power, geometric, binomial, gamma, beta and Gaussian."""

import math
from fractions import Fraction
from typing import NamedTuple

from flint import fmpq, fmpq_poly

from symbayes.analysis import SCALAR_SHAPE
from symbayes.prover.normal_form import Atom, NormalForm, RationalNumber
from symbayes.prover.ring import POWER_KINDS
from symbayes.prover.theories.antiderivatives import integrate_term
from symbayes.prover.theories.signs import get_bounds, is_discrete_domain, is_finite
lazy from symbayes.prover.engine import Prover
lazy from symbayes.prover.theories.asymptotics import get_direction

MAX_POLYNOMIAL_DEGREE = 12


class KernelFactors(NamedTuple):
    """A term in `x`, split into `exp(exponent)`, powers of bases that contain `x`, and powers of factorials."""

    exponent: NormalForm
    powers: dict[NormalForm, NormalForm]
    factorials: dict[NormalForm, RationalNumber]
    ratio: NormalForm
    """The product of the constants that are raised to the power `x`."""


class SeriesTheory:
    """Evaluates the sums and integrals that have a known closed form."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.rules, self.ring, self.signs, self.functions = prover.rules, prover.ring, prover.signs, prover.functions
        self.sums, self.equality, self.derivatives = prover.sums, prover.equality, prover.derivatives

    def register_rules(self) -> None:
        self.rules.closed_sum_rules.append(self._find_closed_sum)
        self.rules.zero_tests.append(self._is_zero_by_induction)

    def _is_zero_by_induction(self, form: NormalForm, depth: int) -> bool:
        """Return whether `form` is zero by induction: if `form = 0` states that a sum or a product up to `n` is `g(n)`,
        check the base case and the step of `g`.
        """
        for atom in dict.fromkeys(atom for atom in form.iter_atoms() if atom.kind in ("sum", "prod")):
            body, (index, *other_variables) = self.ring.open_binder(atom)
            bounds, linear_coefficients = get_bounds(index.args[0]), form.match_linear(atom)
            size = (bounds[1] - bounds[1].constant_term).atom if bounds and index.args[0].kind == "range" else None
            if (
                other_variables
                or not bounds
                or not linear_coefficients
                or not size
                or size.kind != "name"
                or not self.signs.is_ordered(bounds[0] - 1, bounds[1])
            ):
                continue
            if (
                size
                in bounds[0].free_variables
                | self.sums.evaluate_at_point(body, index, self.ring.make_unknown().form).free_variables
            ):
                continue
            claimed_value = self.ring.canonicalize_form(
                -linear_coefficients[1] / self.signs.require_safe_divisor(linear_coefficients[0])
            )
            base_value, previous_value, current_value = (
                self.sums.evaluate_at_point(claimed_value, size, bound - bounds[1].constant_term)
                for bound in (bounds[0] - 1, index.form - 1, index.form)
            )
            step_difference = (
                current_value - previous_value - body if atom.kind == "sum" else current_value - previous_value * body
            )
            return self.equality.is_zero(base_value - (atom.kind == "prod"), depth) and self.equality.is_zero(
                step_difference, depth
            )
        return False

    def _find_closed_sum(self, term: NormalForm, variable: Atom) -> NormalForm | None:
        bounds = get_bounds(variable.args[0])
        if bounds and not term.has_arrays and term != self.ring.one and variable.shape == SCALAR_SHAPE:
            if (result := self._split_at_breakpoint(term, variable, *bounds)) is not None:
                return result
            if kernel := self._match_kernel(term, variable):
                find_value = (
                    self._find_series_value if is_discrete_domain(variable.args[0]) else self._find_integral_value
                )
                if (result := find_value(kernel, term, variable, *bounds)) is not None:
                    return result
            if (
                not is_discrete_domain(variable.args[0])
                and (result := integrate_term(self.prover, term, variable, *bounds)) is not None
            ):
                return result
        return None

    def _sum_between_bounds(self, body: NormalForm, variable: Atom, lower: NormalForm, upper: NormalForm) -> NormalForm:
        """Return the sum or integral of `body` with the bounds of `variable` replaced by `lower` and `upper`."""
        fresh_variable = self.ring.make_variable(self.ring.apply_operator(variable.args[0].kind, [lower, upper]))
        return self.sums.sum_over_variables(
            self.sums.evaluate_at_point(body, variable, fresh_variable.form), fresh_variable
        )

    def _split_at_breakpoint(
        self, term: NormalForm, variable: Atom, lower: NormalForm, upper: NormalForm
    ) -> NormalForm | None:
        """Split the domain where an indicator or an absolute value in `term` changes, or return `None`."""
        is_discrete = is_discrete_domain(variable.args[0])
        for atom in term.collect_atoms():
            if not atom.is_piecewise or not atom.free_variables <= term.free_variables:
                continue
            linear_coefficients = atom.args[0].match_linear(variable)
            if (
                linear_coefficients is None
                or not self.signs.is_nonzero(linear_coefficients[0])
                or (is_discrete and atom.tag == "zero")
            ):
                continue
            if (
                self.prover.options.aligns_ranges
                and is_discrete
                and any(free_variable.kind == "variable" for free_variable in linear_coefficients[1].free_variables)
            ):
                continue  # Alignment is the inverse rewrite: it converts triangular sums to indicators.
            if atom.tag == "zero":
                return self.sums.sum_over_variables(
                    self.ring.renormalize_form(term, {atom: self.ring.zero}.get), variable
                )
            point = -linear_coefficients[1] / linear_coefficients[0]
            if len(self.signs.infer_signs(linear_coefficients[0])) > 1 or (
                is_discrete and not self.signs.is_integer(point) and point.rational_value is None
            ):
                continue
            if not is_discrete:
                if self.signs.is_ordered(lower, point) and self.signs.is_ordered(point, upper):
                    return self._sum_between_bounds(term, variable, lower, point) + self._sum_between_bounds(
                        term, variable, point, upper
                    )
                continue
            point = (
                self.functions.floor(point)
                if self.signs.is_positive(linear_coefficients[0])
                else -self.functions.floor(-point) - 1
            )
            if self.signs.is_ordered(lower - 1, point) and self.signs.is_ordered(point, upper) and is_finite(lower):
                return self._sum_between_bounds(term, variable, lower, point) + self._sum_between_bounds(
                    term, variable, point + 1, upper
                )
        return None

    def _match_kernel(self, term: NormalForm, variable: Atom) -> KernelFactors | None:
        exponent, ratio = self.ring.zero, self.ring.one
        powers: dict[NormalForm, NormalForm] = {}
        factorials: dict[NormalForm, RationalNumber] = {}
        for atom, power in term.powers:
            if atom.kind == "exp":
                exponent += atom.args[0] * power
            elif atom.kind == "factorial":
                factorials[atom.args[0]] = power
            elif atom.kind == "alternating" and atom.args[0] == variable.form:
                ratio = -ratio
            elif atom.kind == "power" and variable not in atom.args[0].free_variables:
                if variable in (rate := atom.args[1] / variable.form).free_variables:
                    return None
                ratio *= self.functions.power(atom.args[0], rate * power)
            elif atom == variable or atom.kind in ("group", *POWER_KINDS):
                base, base_exponent = (
                    atom.args[0] if atom != variable else atom.form,
                    self.ring.multiply_forms(atom.args[1:]) * power,
                )
                if variable in base_exponent.free_variables:
                    return None
                powers[base] = powers.get(base, self.ring.zero) + base_exponent
            else:
                return None
        return KernelFactors(exponent, powers, factorials, ratio)

    def _match_polynomial(self, polynomial: NormalForm, variable: Atom, degree: int) -> list[NormalForm] | None:
        coefficients = polynomial.group_by_power(variable)
        if not coefficients.keys() <= set(range(degree + 1)) or any(
            variable in coefficient.free_variables for coefficient in coefficients.values()
        ):
            return None
        return [coefficients.get(power, self.ring.zero) for power in range(degree + 1)]

    def _find_series_value(
        self, kernel: KernelFactors, term: NormalForm, index: Atom, lower: NormalForm, upper: NormalForm
    ) -> NormalForm | None:
        if (
            lower == self.ring.one
            and upper.kind == "infinity"
            and (zeta_value := self._find_zeta_value(term, index)) is not None
        ):
            return zeta_value
        degree = _match_degree(kernel.powers.get(index.form, self.ring.zero))
        rates = self._match_polynomial(kernel.exponent, index, 1)
        if degree is None or rates is None or kernel.powers.keys() - {index.form}:
            return None
        if not is_finite(lower) or not self.signs.is_ordered(lower - 1, upper):
            return None
        ratio = kernel.ratio * self.functions.exp(rates[1])
        if ratio == self.ring.one and not kernel.factorials:
            return (
                self._compute_power_antidifference(degree, upper + 1)
                - self._compute_power_antidifference(degree, lower)
                if is_finite(upper)
                else None
            )
        z = self.ring.make_unknown()
        if (result := self._find_generating_function(kernel, index, z.form, ratio, lower, upper)) is None:
            return None
        function, start, stop = result
        for _ in range(degree):
            function = z.form * self.derivatives.differentiate_by_scalar(function, z)
        leading_indices = self.sums.enumerate_range(self.sums.make_range(start, lower - 1))
        trailing_indices = self.sums.enumerate_range(self.sums.make_range(upper + 1, stop)) if is_finite(upper) else []
        if (
            leading_indices is None
            or trailing_indices is None
            or not self.signs.is_ordered(start, lower)
            or not self.signs.is_ordered(upper, stop)
        ):
            return None
        excess_sum = self.ring.add(
            self.sums.evaluate_at_point(term, index, member) for member in (*leading_indices, *trailing_indices)
        )
        return self.sums.evaluate_at_point(self.ring.canonicalize_form(function), z, ratio) - excess_sum

    def _find_generating_function(
        self, kernel: KernelFactors, index: Atom, z: NormalForm, ratio: NormalForm, lower: NormalForm, upper: NormalForm
    ) -> tuple[NormalForm, NormalForm, NormalForm] | None:
        """Return the sum of `z^k` times the factorials of `kernel`, and the bounds of that sum, or `None`."""
        k, is_series = index.form, not is_finite(upper)
        is_convergent = is_series and self.signs.is_positive(1 - ratio) and self.signs.is_positive(1 + ratio)
        if not kernel.factorials:
            if is_convergent:
                return self.functions.power(z, lower) / (1 - z), lower, upper
            has_closed_form = not is_series and self.signs.is_nonzero(1 - ratio)
            return (
                ((self.functions.power(z, lower) - self.functions.power(z, upper + 1)) / (1 - z), lower, upper)
                if has_closed_form
                else None
            )
        other_factorials = {arg: power for arg, power in kernel.factorials.items() if arg != k}
        if kernel.factorials.get(k) != -1 or len(other_factorials) > 1:
            return None
        if not other_factorials:
            return (self.functions.exp(z), self.ring.zero, upper) if is_series else None
        [(arg, power)] = other_factorials.items()
        if (
            power == -1
            and index not in (trial_count := arg + k).free_variables
            and self.signs.is_integer(trial_count)
            and self.signs.is_nonnegative(trial_count)
        ):
            return (
                (
                    self.functions.power(1 + z, trial_count) / self.functions.factorial(trial_count),
                    self.ring.zero,
                    trial_count,
                )
                if not is_series
                else None
            )
        if (
            power == 1
            and index not in (shift := arg - k).free_variables
            and is_convergent
            and self.signs.is_positive(shift + 1)
        ):
            return self.functions.factorial(shift) * self.functions.power(1 - z, -shift - 1), self.ring.zero, upper
        return None

    def _find_zeta_value(self, term: NormalForm, index: Atom) -> NormalForm | None:
        """Return the sum of `term` over the positive integers, if it is `index` to a negative even power."""
        order = next((n for n in range(2, MAX_POLYNOMIAL_DEGREE + 1, 2) if term.powers == ((index, -n),)), None)
        if order is None:
            return None
        bernoulli = abs(fmpq.bernoulli(order))
        return (2 * self.functions.pi) ** order * Fraction(
            int(bernoulli.p), int(bernoulli.q) * 2 * math.factorial(order)
        )

    def _compute_power_antidifference(self, degree: int, bound: NormalForm) -> NormalForm:
        """Return an antidifference of `k^degree` at `bound`, from the Bernoulli polynomial."""
        numbers = [
            Fraction(int(coefficient.p), int(coefficient.q))
            for coefficient in fmpq_poly.bernoulli_poly(degree + 1).coeffs()
        ]
        return self.ring.add(bound**power * number for power, number in enumerate(numbers)) / (degree + 1)

    def _find_integral_value(
        self, kernel: KernelFactors, _: NormalForm, variable: Atom, lower: NormalForm, upper: NormalForm
    ) -> NormalForm | None:
        x, powers = variable.form, dict(kernel.powers)
        growth_exponent = x * self.functions.log(kernel.ratio) if self.signs.is_positive(kernel.ratio) else None
        rates = growth_exponent is not None and self._match_polynomial(kernel.exponent + growth_exponent, variable, 2)
        if not rates or kernel.factorials:
            return None
        power, linear_coefficient, quadratic_coefficient = powers.pop(x, self.ring.zero), rates[1], rates[2]
        if not linear_coefficient and not quadratic_coefficient:
            if not powers:
                return self._integrate_power(power, lower, upper)
            return self._integrate_beta_kernel(power, powers, variable, lower, upper)
        if powers:
            return None
        if not quadratic_coefficient and not lower and upper.kind == "infinity" and self.signs.is_positive(power + 1):
            return (
                self.functions.factorial(power) * self.functions.power(-linear_coefficient, -power - 1)
                if self.signs.is_positive(-linear_coefficient)
                else None
            )
        if (degree := _match_degree(power)) is None or not (
            self.signs.is_positive(-quadratic_coefficient)
            if quadratic_coefficient
            else self.signs.is_nonzero(linear_coefficient)
        ):
            return None
        upper_value, lower_value = (
            self._evaluate_exponential_antiderivative(degree, linear_coefficient, quadratic_coefficient, bound)
            for bound in (upper, lower)
        )
        return None if upper_value is None or lower_value is None else upper_value - lower_value

    def _integrate_power(self, power: NormalForm, lower: NormalForm, upper: NormalForm) -> NormalForm | None:
        """Return the integral of `u^power` from `lower` to `upper`, or `None` if it is not known to exist."""
        bounds = [bound for bound in (lower, upper) if is_finite(bound)]
        if (-lower).kind == "infinity" or (-upper).kind == "infinity":
            return None
        if len(bounds) < 2 and not self.signs.is_positive(-power - 1):
            return None
        is_integrable = self.signs.is_positive(power + 1) and all(map(self.signs.is_nonnegative, bounds))
        if _match_degree(power) is None and not is_integrable and not all(map(self.signs.is_positive, bounds)):
            return None
        if power.rational_value == -1:
            return self.functions.log(upper) - self.functions.log(lower)
        upper_value, lower_value = (
            self.functions.power(bound, power + 1) if is_finite(bound) else self.ring.zero for bound in (upper, lower)
        )
        return (upper_value - lower_value) / (power + 1) if self.signs.is_nonzero(power + 1) else None

    def _integrate_beta_kernel(
        self,
        power: NormalForm,
        other_powers: dict[NormalForm, NormalForm],
        variable: Atom,
        lower: NormalForm,
        upper: NormalForm,
    ) -> NormalForm | None:
        x = variable.form
        if not lower and upper == self.ring.one and other_powers.keys() <= {1 - x, x - 1}:
            reflected_exponent = other_powers.get(x - 1, self.ring.zero)
            complement_exponent = other_powers.get(1 - x, self.ring.zero) + reflected_exponent
            if (
                self.signs.is_integer(reflected_exponent)
                and self.signs.is_positive(power + 1)
                and self.signs.is_positive(complement_exponent + 1)
            ):
                return self.ring.apply_operator("beta", [power + 1, complement_exponent + 1]) * self.functions.power(
                    -self.ring.one, reflected_exponent
                )
        [(base, base_exponent), *remaining_powers] = other_powers.items()
        if remaining_powers or power:
            return None
        if base == 1 + x * x and base_exponent.rational_value == -1:
            upper_value, lower_value = (
                self._evaluate_odd_function_at_bound("arctan", bound, self.functions.pi / 2) for bound in (upper, lower)
            )
            return upper_value - lower_value
        linear_coefficients = self._match_polynomial(base, variable, 1)
        if linear_coefficients is None or not self.signs.is_positive(linear_coefficients[1]):
            return None
        lower_base, upper_base = (
            self.sums.evaluate_at_point(base, variable, bound) if is_finite(bound) else bound
            for bound in (lower, upper)
        )
        result = self._integrate_power(base_exponent, lower_base, upper_base)
        return None if result is None else result / linear_coefficients[1]

    def _evaluate_odd_function_at_bound(self, function_name: str, bound: NormalForm, limit: NormalForm) -> NormalForm:
        """Return the odd function `function_name` at `bound`, where `limit` is the limit of the
        function at infinity.
        """
        return (
            self.functions.apply_odd_function(function_name, bound)
            if is_finite(bound)
            else limit * get_direction(bound)
        )

    def _evaluate_exponential_antiderivative(
        self, degree: int, linear_coefficient: NormalForm, quadratic_coefficient: NormalForm, bound: NormalForm
    ) -> NormalForm | None:
        """Return an antiderivative of `x^degree exp(linear_coefficient x + quadratic_coefficient x^2)` at `bound`, or
        `None` if it may diverge there.
        """
        if (
            not is_finite(bound)
            and not quadratic_coefficient
            and not self.signs.is_positive(-linear_coefficient * get_direction(bound))
        ):
            return None
        boundary_term = (
            self.functions.exp(linear_coefficient * bound + quadratic_coefficient * bound * bound)
            if is_finite(bound)
            else self.ring.zero
        )
        if not quadratic_coefficient:
            falling_terms = (
                bound ** (degree - n) * math.perm(degree, n) / (-linear_coefficient) ** n for n in range(degree + 1)
            )
            return boundary_term and boundary_term * self.ring.add(falling_terms) / linear_coefficient
        root = self.functions.sqrt(-quadratic_coefficient)
        erf_value = self._evaluate_odd_function_at_bound(
            "erf",
            root * (bound + linear_coefficient / (2 * quadratic_coefficient)) if is_finite(bound) else bound,
            self.ring.one,
        )
        previous_integral, current_integral = (
            self.ring.zero,
            self.functions.sqrt(self.functions.pi) / (2 * root) * erf_value,
        )
        current_integral *= self.functions.exp(-linear_coefficient * linear_coefficient / (4 * quadratic_coefficient))
        for n in range(degree):
            previous_integral, current_integral = (
                current_integral,
                (bound**n * boundary_term - linear_coefficient * current_integral - previous_integral * n)
                / (2 * quadratic_coefficient),
            )
        return current_integral


def _match_degree(power: NormalForm) -> int | None:
    number = power.rational_value
    return (
        int(number) if number is not None and number.denominator == 1 and 0 <= number <= MAX_POLYNOMIAL_DEGREE else None
    )
