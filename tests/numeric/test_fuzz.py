"""A differential fuzzer: `lambdify` against exact and high-precision evaluation of the generator's own tree.

Run it for longer with `python tests/numeric/test_fuzz.py SEED CPU_SECONDS`.
"""

import math
import operator
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
from mpmath import mp, mpf

from symbayes import SymbayesError, lambdify

PRECISION_BITS = (1500, 3000)
RELATIVE_TOLERANCE = 1e-9
FAMILY_LENGTH = 3
POINTS_PER_FORMULA = 12
CONSTANT_LITERALS = ("1", "2", "3", "10", "0.5", "0.1", "0.3", "37", "1000", "1000000", "0.000001", "1.000001")
EDGE_CASE_MAGNITUDES = (
    1e-300,
    1e-200,
    1e-160,
    1e-30,
    1e-17,
    1e-9,
    1e-4,
    0.5,
    1,
    2,
    3,
    8.5,
    20,
    37,
    40,
    171,
    710,
    750,
    1000,
)
EDGE_CASE_MAGNITUDES += (1e6, 1e9, 2.0**53, 1e17, 1e30, 1e160, 1e200, 1e300)


class NoReferenceError(Exception):
    """The value is at a pole, or the reference evaluation cannot decide it."""


class DomainError(Exception):
    """A function is applied outside its real domain."""


class Formula(NamedTuple):
    latex: str
    evaluate: Callable[[dict], object]
    """The function from the values of the variables to a `Fraction` or an `mpf`."""
    assumptions: tuple[str, ...] = ()


def convert_to_mpf(x):
    return mpf(x.numerator) / x.denominator if isinstance(x, Fraction) else x


def apply_operation(operation, left, right):
    if isinstance(left, Fraction) and isinstance(right, Fraction):
        return operation(left, right)
    return operation(convert_to_mpf(left), convert_to_mpf(right))


def add(left, right):
    total = apply_operation(operator.add, left, right)
    if not isinstance(total, Fraction) and abs(total) < abs(convert_to_mpf(left)) * mpf(2) ** (200 - mp.prec):
        raise NoReferenceError
    return total


def multiply(left, right):
    return Fraction(0) if 0 in (left, right) else apply_operation(operator.mul, left, right)


def divide(left, right):
    if right == 0:
        raise NoReferenceError
    return Fraction(0) if left == 0 else apply_operation(operator.truediv, left, right)


def compute_floor(x):
    if isinstance(x, Fraction):
        return Fraction(math.floor(x))
    if abs(x) > 1e300:
        raise NoReferenceError
    add(x, -mpmath.nint(x))
    return Fraction(int(mpmath.floor(x)))


def restrict_domain(function, lower=-math.inf, upper=math.inf, max_magnitude=1e301):
    """Return `function` on mpf values. At the ends of its domain, and beyond `max_magnitude`, there is no reference."""

    def evaluate_function(x):
        for bound, sign in ((lower, 1), (upper, -1)):
            if math.isfinite(bound) and (distance := add(x, Fraction(-bound)) * sign) <= 0:
                raise DomainError if distance else NoReferenceError
        if abs(convert_to_mpf(x)) > max_magnitude:
            raise NoReferenceError
        try:
            return function(convert_to_mpf(x))
        except ValueError:  # A pole of the gamma function.
            raise NoReferenceError from None

    return evaluate_function


def raise_to_power(base, exponent):
    if base == 0 or abs(convert_to_mpf(exponent)) > 1e301:
        raise NoReferenceError
    is_integer = compute_floor(exponent) == exponent
    if base < 0 and not is_integer:
        raise DomainError
    if is_integer and isinstance(base, Fraction) and abs(exponent) <= 12:
        return base ** int(exponent)
    sign = -1 if base < 0 and exponent % 2 else 1
    return sign * compute_exp(multiply(exponent, compute_log(abs(base))))


def compute_log(x):
    if abs(convert_to_mpf(x) - 1) < 0.5:
        return Fraction(0) if (step := add(x, Fraction(-1))) == 0 else mpmath.log1p(convert_to_mpf(step))
    return restrict_domain(mpmath.log, 0, max_magnitude=math.inf)(x)


def guard_zeros(function):
    """Wrap the periodic `function` to raise `NoReferenceError` where its value differs from 0 only by the rounding of
    its argument.
    """

    def evaluate_function(x):
        if abs(value := function(x)) < abs(x) * mpf(2) ** (200 - mp.prec):
            raise NoReferenceError
        return value

    return restrict_domain(evaluate_function)


compute_exp = restrict_domain(mpmath.exp)
UNARY_FUNCTION_BY_TEMPLATE = {
    "-#": operator.neg,
    r"\left|#\right|": abs,
    "e^{#}": compute_exp,
    "e^{-#}": lambda x: compute_exp(-x),
    r"\log#": compute_log,
    r"\log_{10}#": lambda x: divide(compute_log(x), mpmath.log(10)),
    r"\log(1 + #)": lambda x: compute_log(add(Fraction(1), x)),
    r"\log(1 - #)": lambda x: compute_log(add(Fraction(1), -x)),
    "1 - #": lambda x: add(Fraction(1), -x),
    "# - 1": lambda x: add(x, Fraction(-1)),
    r"\frac{1}{#}": lambda x: divide(Fraction(1), x),
    r"\frac{1}{1 + e^{-#}}": lambda x: 1 / (1 + compute_exp(-x)),
    r"\sigma#": lambda x: 1 / (1 + compute_exp(-x)),
    r"\operatorname{softplus}#": lambda x: mpmath.log1p(compute_exp(x)),
    r"\operatorname{ReLU}#": lambda x: x if x > 0 else Fraction(0),
    r"\operatorname{sgn}#": lambda x: Fraction((x > 0) - (x < 0)),
    r"\sqrt{#}": restrict_domain(mpmath.sqrt, 0, max_magnitude=math.inf),
    r"\sqrt[3]{#}": restrict_domain(lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x))),
    "#^2": lambda x: multiply(x, x),
    "#^3": lambda x: multiply(x, multiply(x, x)),
    "#^{-2}": lambda x: divide(Fraction(1), multiply(x, x)),
    r"\lfloor # \rfloor": compute_floor,
    r"\lceil # \rceil": lambda x: -compute_floor(-x),
    r"\sin#": guard_zeros(mpmath.sin),
    r"\cos#": guard_zeros(mpmath.cos),
    r"\tan#": guard_zeros(mpmath.tan),
    r"\sinh#": restrict_domain(mpmath.sinh),
    r"\cosh#": restrict_domain(mpmath.cosh),
    r"\tanh#": restrict_domain(mpmath.tanh),
    r"\arctan#": restrict_domain(mpmath.atan),
    r"\arcsin#": restrict_domain(mpmath.asin, -1, 1),
    r"\arccos#": restrict_domain(mpmath.acos, -1, 1),
    r"\Phi#": restrict_domain(mpmath.ncdf, max_magnitude=1e100),
    r"\operatorname{erf}#": restrict_domain(mpmath.erf, max_magnitude=1e100),
    r"\operatorname{erfc}#": restrict_domain(mpmath.erfc, max_magnitude=1e100),
    r"\Gamma#": restrict_domain(lambda x: mpmath.gamma(x + 0 * compute_floor(x) if x < 0 else x)),
}
BINARY_FUNCTION_BY_TEMPLATE = {
    "# + #": add,
    "# - #": lambda left, right: add(left, -right),
    r"# \cdot #": multiply,
    r"\frac{#}{#}": divide,
    "#^{#}": raise_to_power,
    r"\max(#, #)": lambda left, right: left if add(left, -right) >= 0 else right,
    r"\min(#, #)": lambda left, right: left if add(left, -right) <= 0 else right,
    r"# \bmod #": lambda left, right: add(left, -multiply(right, compute_floor(divide(left, right)))),
    r"\mathbb{1}[# \le #]": lambda left, right: Fraction(add(left, -right) <= 0),
    r"\mathbb{1}[# > #]": lambda left, right: Fraction(add(left, -right) > 0),
    r"\left\lVert \begin{pmatrix} # \\ # \end{pmatrix} \right\rVert": lambda left, right: mpmath.hypot(
        convert_to_mpf(left), convert_to_mpf(right)
    ),
}


def combine_formulas(template, function, *parts):
    fragments = template.split("#")
    latex = fragments[0] + "".join(
        f"({part.latex}){fragment}" for part, fragment in zip(parts, fragments[1:], strict=True)
    )
    assumptions = tuple(dict.fromkeys(assumption for part in parts for assumption in part.assumptions))
    return Formula(latex, lambda values: function(*(part.evaluate(values) for part in parts)), assumptions)


class FormulaGenerator:
    def __init__(self, seed):
        self.rng, self.unused_names = random.Random(seed), list("uvw")
        self.constants = []

    def make_constant(self):
        self.constants.append(text := self.rng.choice(CONSTANT_LITERALS))
        return Formula(text, lambda values: Fraction(text))

    def make_leaf(self, has_index):
        kind = self.rng.random()
        if has_index and kind < 0.6:
            return Formula("z_i", lambda values: values["z"][values["i"]])
        if kind < 0.15:
            return self.make_constant()
        name = self.rng.choice("xxy")
        variable = Formula(name, lambda values: values[name])
        return (
            combine_formulas("# - #", BINARY_FUNCTION_BY_TEMPLATE["# - #"], variable, self.make_constant())
            if kind > 0.75
            else variable
        )

    def make_formula(self, depth, has_index=False):
        if not depth:
            return self.make_leaf(has_index)

        def make_subterm():
            return self.make_formula(self.rng.randrange(depth // 2, depth), has_index)

        kind = self.rng.random()
        if kind < 0.5:
            return combine_formulas(*self.rng.choice(list(UNARY_FUNCTION_BY_TEMPLATE.items())), make_subterm())
        if kind < 0.78:
            template = self.rng.choice([*BINARY_FUNCTION_BY_TEMPLATE, "# + #", "# - #", "# - #", r"\frac{#}{#}"])
            return combine_formulas(template, BINARY_FUNCTION_BY_TEMPLATE[template], make_subterm(), make_subterm())
        if kind < 0.85:
            return self.make_cases(make_subterm(), make_subterm(), make_subterm())
        if kind < 0.92 and not has_index:
            return self.make_reduction(self.make_formula(depth - 1, has_index=True))
        # The same function at two nearby arguments cancels.
        (template, function), argument = self.rng.choice(list(UNARY_FUNCTION_BY_TEMPLATE.items())), make_subterm()
        shifted_argument = combine_formulas("# + #", add, argument, self.make_leaf(has_index))
        return combine_formulas(
            "# - #",
            BINARY_FUNCTION_BY_TEMPLATE["# - #"],
            *(combine_formulas(template, function, part) for part in (shifted_argument, argument)),
        )

    def make_cases(self, compared_formula, then_formula, else_formula):
        bound = self.make_constant()
        cases = combine_formulas(
            r"\begin{cases} # & # \ge # \\ # & \text{otherwise} \end{cases}",
            None,
            then_formula,
            compared_formula,
            bound,
            else_formula,
        )

        def evaluate_cases(values):
            is_condition_true = add(compared_formula.evaluate(values), -bound.evaluate(values)) >= 0
            return (then_formula if is_condition_true else else_formula).evaluate(values)

        return cases._replace(evaluate=evaluate_cases)

    def make_reduction(self, term):
        """Return a sum, product or maximum over the family, whose term may be an indexed definition."""
        command, function = self.rng.choice(
            [("sum", add), ("sum", add), ("prod", multiply), ("max", BINARY_FUNCTION_BY_TEMPLATE[r"\max(#, #)"])]
        )
        latex, assumptions = term.latex, term.assumptions
        if self.unused_names and self.rng.random() < 0.5:
            latex = f"{self.unused_names.pop()}_i"
            assumptions = (*assumptions, f"{latex} = {term.latex}")

        def evaluate_reduction(values):
            total, *remaining_values = (term.evaluate({**values, "i": index}) for index in range(FAMILY_LENGTH))
            for value in remaining_values:
                total = function(total, value)
            return total

        return Formula(rf"\{command}_{{i=1}}^n ({latex})", evaluate_reduction, assumptions)

    def make_value(self):
        kind, sign = self.rng.random(), self.rng.choice([1, 1, -1])
        if kind < 0.05:
            return 0.0
        if kind < 0.45:
            return sign * float(self.rng.choice(EDGE_CASE_MAGNITUDES))
        if kind < 0.7:
            return sign * 10 ** self.rng.uniform(*self.rng.choice([(-2, 2), (-2, 3), (-20, 20), (-300, 300)]))
        breakpoint_value = float(self.rng.choice([*self.constants, "1"]))
        return breakpoint_value * (1 + sign * self.rng.choice([0, 2.0**-52, 1e-12, 1e-6]))

    def make_mixture_integral(self):
        """Return the integral of a mixture with one component at `x` and of width `y`, and its closed form."""
        power, weight = self.rng.choice([0, 1]), self.rng.choice(["0.5", "0.001"])
        component, compute_mean = self.rng.choice(
            [
                (r"\mathcal{N}(t \mid x, y^2)", lambda x, y: x),
                (r"\frac{1}{2 y} e^{-\frac{|t - x|}{y}}", lambda x, y: x),
                (r"\frac{2 y^3}{\pi \cdot (y^2 + (t - x)^2)^2}", lambda x, y: x),
                (r"\frac{1}{2 y} \mathbb{1}[(t - x)^2 < y^2]", lambda x, y: x),
                (r"\frac{1}{2 y} (\sigma(\frac{t - x}{y} + 1) - \sigma(\frac{t - x}{y} - 1))", lambda x, y: x),
                (r"\mathrm{Gamma}(t \mid 1 + x / y, 1 / y)", lambda x, y: x + y),
                (r"\mathrm{LogNormal}(t \mid \log x, (y / x)^2)", lambda x, y: x * mpmath.exp((y / x) ** 2 / 2)),
            ]
        )
        background, mean = self.rng.choice([(r"\mathcal{N}(t \mid 1, 4)", 1), (r"\mathrm{Exp}(t \mid 0.5)", 2)])

        def evaluate_closed_form(values):
            x, y = convert_to_mpf(values["x"]), convert_to_mpf(values["y"])
            return mean + mpf(weight) * compute_mean(x, y) if power else 1 + mpf(weight)

        latex = rf"\int_{{-\infty}}^\infty {'t' * power} \cdot ({background} + {weight} \cdot {component}) \, dt"
        return Formula(latex.replace(r"\infty  \cdot", r"\infty"), evaluate_closed_form)

    def make_linear_system(self):
        """Return an entry of an inverse, or a determinant, of a matrix that may be nearly singular."""
        a, b, c, d = (self.make_formula(self.rng.randrange(2)) for _ in range(4))
        matrix = r"\begin{pmatrix} # & # \\ # & # \end{pmatrix}"

        def compute_determinant(a, b, c, d):
            return add(multiply(a, d), -multiply(b, c))

        if self.rng.random() < 0.4:
            return combine_formulas(rf"\det {matrix}", compute_determinant, a, b, c, d)
        template = rf"\begin{{pmatrix}} 1 & 0 \end{{pmatrix}} {matrix}^{{-1}} \begin{{pmatrix}} 1 \\ 1 \end{{pmatrix}}"
        return combine_formulas(
            template, lambda a, b, c, d: divide(add(d, -b), compute_determinant(a, b, c, d)), a, b, c, d
        )

    def make_case(self):
        """Return a formula and the points at which to evaluate it."""
        kind = self.rng.random()
        if kind < 0.03:
            centers = [10 ** self.rng.uniform(-1, 6) for _ in range(2)]
            points = [{"x": x, "y": x * 10 ** self.rng.uniform(-5, -1), "z": [0.0] * FAMILY_LENGTH} for x in centers]
            return self.make_mixture_integral(), points
        formula = self.make_linear_system() if kind < 0.1 else self.make_formula(self.rng.choice([1, 2, 2, 3, 3, 4]))
        return formula, [
            {"x": self.make_value(), "y": self.make_value(), "z": [self.make_value() for _ in range(FAMILY_LENGTH)]}
            for _ in range(POINTS_PER_FORMULA)
        ]


def compute_reference(formula, point, convert):
    """Return the value as a float, NaN outside the domain, or `None`. `convert` maps float arguments to Fractions."""
    values = {"x": convert([point["x"]])[0], "y": convert([point["y"]])[0], "z": convert(point["z"])}
    results = []
    for precision in PRECISION_BITS:
        with mp.workprec(precision):
            try:
                results.append(convert_to_mpf(formula.evaluate(values)))
            except NoReferenceError:
                return None
            except DomainError:
                return math.nan
    return float(results[1]) if abs(results[0] - results[1]) <= abs(results[1]) * 1e-20 else None


def convert_binary_floats(numbers):
    return list(map(Fraction, numbers))


def convert_decimals(numbers):
    are_short = all(float(f"{number:.15g}") == number for number in numbers)
    return [Fraction(repr(number)) for number in numbers] if are_short else convert_binary_floats(numbers)


def is_close(actual, expected):
    if math.isnan(expected):
        return math.isnan(actual)
    return actual == expected or abs(actual - expected) <= RELATIVE_TOLERANCE * abs(expected) + 1e-320 < math.inf


def classify_result(formula, point, actual):
    """Return "right", "error", "wrong" or "no reference". `actual` is `None` if `lambdify` raised an error."""
    if (expected := compute_reference(formula, point, convert_binary_floats)) is None:
        return "no reference"
    if actual is None:
        return "error"
    if is_close(actual, expected):
        return "right"
    # The manual defines 0 log u = 0 for every u, and interprets the arguments as decimals at a tie.
    if (decimal := compute_reference(formula, point, convert_decimals)) is None:
        return "no reference"
    if math.isnan(expected) and r"\cdot" in formula.latex and r"\log" in formula.latex:
        return "no reference"
    return "right" if is_close(actual, decimal) else "wrong"


def call_function(function, points):
    try:
        return list(function(*(np.array([point[name] for point in points]) for name in "xyz")))
    except SymbayesError:
        return [None] if len(points) == 1 else [call_function(function, [point])[0] for point in points]


def run_case(seed):
    """Yield the outcome at each point of one formula, with a description. Odd seeds pass the points as one batch."""
    formula, points = FormulaGenerator(seed).make_case()
    try:
        function = lambdify(
            ["x", "y", "z"], formula.latex, given=[r"z_1, \dots, z_n \in \mathbb{R}", *formula.assumptions]
        )
    except SymbayesError as error:
        yield "error", f"seed {seed}: {formula.latex} {formula.assumptions} is not compiled: {error}"
        return
    batches = [points] if seed % 2 else [[point] for point in points]
    for point, actual in zip(
        points, (value for batch in batches for value in call_function(function, batch)), strict=True
    ):
        outcome = classify_result(formula, point, actual)
        expected = compute_reference(formula, point, convert_binary_floats) if outcome in ("wrong", "error") else None
        yield outcome, f"seed {seed}: {formula.latex} {formula.assumptions} at {point} is {actual}, expected {expected}"


@pytest.mark.parametrize("start", [0, 30, 60])
def test_lambdify_agrees_with_reference(start):
    outcomes = [outcome for seed in range(start, start + 30) for outcome in run_case(seed)]
    assert [description for outcome, description in outcomes if outcome == "wrong"] == []
    counts = Counter(outcome for outcome, _ in outcomes)
    assert counts["right"] > 0.7 * len(outcomes)
    assert counts["error"] < 0.02 * len(outcomes)


def test_fuzzer_detects_wrong_value():
    formula = combine_formulas(
        r"\log(1 + #)", UNARY_FUNCTION_BY_TEMPLATE[r"\log(1 + #)"], Formula("x", lambda values: values["x"])
    )
    point = {"x": 1e-17, "y": 0.0, "z": [0.0]}
    assert [classify_result(formula, point, value) for value in (1e-17, math.log(1 + 1e-17))] == ["right", "wrong"]


def main(first_seed, cpu_seconds):
    counts, seed, deadline = Counter(), first_seed, time.process_time() + cpu_seconds
    while time.process_time() < deadline:
        for outcome, description in run_case(seed):
            counts[outcome] += 1
            if outcome in ("wrong", "error"):
                print(outcome, description, flush=True)
        seed += 1
    print(f"{seed - first_seed} formulas: {dict(counts)}")
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), float(sys.argv[2])))
