"""A high-precision evaluator of scalar trees, in mpmath. It shares no code with the prover or the model finder."""

import operator
from itertools import pairwise

from mpmath import mp

from symbayes.expr import Num, Op, Sym, is_op, walk

PRECISION_DIGITS = 60
_QUADRATURE_DIGITS = 26
"""The precision at which a second derivative of an integral, by finite differences, keeps 10 digits."""
_GRID_POINT_COUNT = 24


class UndefinedError(Exception):
    """The expression has no value at this point, or none that can be computed reliably."""


class DivergentError(UndefinedError):
    """An integral or a mean does not converge absolutely."""


class UnsupportedError(Exception):
    """The evaluator does not know an operator."""


def _compute_power(base, exponent):
    if abs(exponent) > 1e6 and abs(base) != 1:
        raise UndefinedError
    return base**exponent


def _compute_exp(x):
    if x > 1e9:
        raise UndefinedError
    return mp.exp(x) if x > -1e9 else mp.exp(-1e9)


def _limit_argument_magnitude(function):
    def call_function(x):
        if abs(x) > 1e15:
            raise UndefinedError
        return function(x)

    return call_function


FUNCTION_BY_OP = {
    "add": lambda *terms: mp.fsum(terms),
    "mul": lambda *factors: mp.fprod(factors),
    "neg": operator.neg,
    "div": operator.truediv,
    "pow": _compute_power,
    "exp": _compute_exp,
    "abs": abs,
    "max": max,
    "min": min,
    "relu": lambda x: max(x, mp.zero),
    "sigmoid": lambda x: 1 / (1 + _compute_exp(-x)),
    "root": lambda x, degree: mp.sign(x) * mp.root(abs(x), int(degree)) if degree % 2 else mp.root(x, int(degree)),
    "pi": lambda: +mp.pi,
    "e": lambda: +mp.e,
    "infinity": lambda: mp.inf,
    "binom": mp.binomial,
    "normal_cdf": mp.ncdf,
    "arcsin": mp.asin,
    "arccos": mp.acos,
    "arctan": mp.atan,
    **{name: getattr(mp, name) for name in "log sqrt sign floor ceil beta erf tanh".split()},
    **{name: _limit_argument_magnitude(getattr(mp, name)) for name in "sin cos tan cosh sinh gamma factorial".split()},
}
COMPARISON_BY_OP = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
DENSITY_BUILDER_BY_OP = {
    "uniform": lambda a, b: (a, b, lambda x: 1 / (b - a)),
    "exponential": lambda rate: (0, mp.inf, lambda x: rate * _compute_exp(-rate * x)),
    "normal": lambda mean, variance: (-mp.inf, mp.inf, lambda x: mp.npdf(x, mean, mp.sqrt(variance))),
    "laplace": lambda mean, scale: (-mp.inf, mp.inf, lambda x: _compute_exp(-abs(x - mean) / scale) / (2 * scale)),
    "cauchy": lambda mean, scale: (-mp.inf, mp.inf, lambda x: scale / mp.pi / (scale**2 + (x - mean) ** 2)),
    "beta_law": lambda a, b: (0, 1, lambda x: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)),
    "gamma_law": lambda a, b: (0, mp.inf, lambda x: b**a * x ** (a - 1) * _compute_exp(-b * x) / mp.gamma(a)),
    "student_t": lambda n: (
        -mp.inf,
        mp.inf,
        lambda x: (1 + x**2 / n) ** (-(n + 1) / 2) / mp.sqrt(n) / mp.beta(0.5, n / 2),
    ),
}
"""For each distribution, a function from its parameters to the bounds of its support and its density."""


class ReferenceEvaluator:
    """Evaluates under `definitions`, which are equations, and `distributions`, a map from a variable to its tree.

    `overrides` maps a subtree to a function of the bindings, for quantities that the generator computes itself.
    """

    def __init__(self, definitions=(), distributions=None, overrides=None):
        self.definitions = {_get_binding_key(equation.args[0]): equation.args for equation in definitions}
        self.distributions = distributions or {}
        self.overrides = overrides or {}
        self._integrals = {}

    def evaluate_expr(self, expr, bindings):
        try:
            value = self._dispatch_node(expr, bindings)
        except (ZeroDivisionError, ValueError, OverflowError) as error:
            raise UndefinedError from error
        if not isinstance(value, mp.mpf) or mp.isnan(value) or (mp.isinf(value) and not _is_infinity(expr)):
            raise UndefinedError
        return value

    def _dispatch_node(self, expr, bindings):
        if isinstance(expr, Num):
            return mp.mpf(expr.value.numerator) / expr.value.denominator
        if expr in bindings:
            return bindings[expr]
        if expr in self.overrides:
            return self.overrides[expr](bindings)
        if isinstance(expr, Sym) or expr.name in ("index", "call"):
            return self._evaluate_variable(expr, bindings)
        if expr.name in FUNCTION_BY_OP:
            return mp.mpf(0) + FUNCTION_BY_OP[expr.name](*(self.evaluate_expr(arg, bindings) for arg in expr.args))
        if (method := getattr(self, f"_evaluate_{expr.name}_op", None)) is None:
            raise UnsupportedError(expr.name)
        return method(bindings, *expr.args)

    def _evaluate_variable(self, expr, bindings):
        arguments = [self.evaluate_expr(arg, bindings) for arg in expr.args[1:]]
        if definition := self.definitions.get(_get_binding_key(expr)):
            subject, body = definition
            return self.evaluate_expr(body, bindings | dict(zip(subject.args[1:], arguments, strict=True)))
        if not callable(family := bindings.get(_get_binding_key(expr))):
            raise UnsupportedError(str(expr))
        return family(*arguments)

    def is_statement_true(self, statement, bindings):
        if statement.name in COMPARISON_BY_OP:
            return COMPARISON_BY_OP[statement.name](*(self.evaluate_expr(side, bindings) for side in statement.args))
        if statement.name in ("and", "all", "chain", "or"):
            return (any if statement.name == "or" else all)(
                self.is_statement_true(part, bindings) for part in statement.args
            )
        raise UnsupportedError(statement.name)

    def _bind_variable(self, variable, body, bindings):
        return lambda value: self.evaluate_expr(body, bindings | {variable: value})

    def _evaluate_indicator_op(self, bindings, statement):
        return mp.mpf(self.is_statement_true(statement, bindings))

    def _evaluate_cases_op(self, bindings, *parts):
        for value, condition in zip(parts[::2], parts[1::2], strict=True):
            if self.is_statement_true(condition, bindings):
                return self.evaluate_expr(value, bindings)
        raise UndefinedError

    def _list_terms(self, bindings, variable, body, domain, *conditions):
        if conditions or not is_op(domain, "range") or any(map(_is_infinity, domain.args)):
            raise UnsupportedError("range")
        lower, upper = (int(self.evaluate_expr(bound, bindings)) for bound in domain.args)
        return [self.evaluate_expr(body, bindings | {variable: mp.mpf(index)}) for index in range(lower, upper + 1)]

    def _evaluate_sum_op(self, bindings, *args):
        return mp.fsum(self._list_terms(bindings, *args))

    def _evaluate_prod_op(self, bindings, *args):
        return mp.fprod(self._list_terms(bindings, *args))

    def _evaluate_at_op(self, bindings, variable, body, point):
        return self._bind_variable(variable, body, bindings)(self.evaluate_expr(point, bindings))

    def _evaluate_between_op(self, bindings, variable, body, interval):
        # A large finite bound stands for the limit, which is accurate for exponential and rational decay.
        bounds = [
            max(-(mp.mpf(10) ** 40), min(mp.mpf(10) ** 40, self.evaluate_expr(x, bindings))) for x in interval.args
        ]
        lower, upper = map(self._bind_variable(variable, body, bindings), bounds)
        return upper - lower

    def _evaluate_deriv_op(self, bindings, body, variable):
        function, point = self._bind_variable(variable, body, bindings), self.evaluate_expr(variable, bindings)
        has_quadrature = any(is_op(node, "integral", "expect") for node in walk(body))
        step = mp.mpf(2) ** (-22 if has_quadrature else -50)
        lower_value, center_value, upper_value = function(point - step), function(point), function(point + step)
        left, right = (center_value - lower_value) / step, (upper_value - center_value) / step
        is_kink = abs(left - right) > 1e-5 * (abs(left) + abs(right)) + 8 * step
        if is_kink or abs(center_value) > (1e7 if has_quadrature else 1e18) * (1 + abs(left)):
            raise UndefinedError
        return (left + right) / 2

    def _evaluate_integral_op(self, bindings, variable, body, domain):
        if not is_op(domain, "interval"):
            raise UnsupportedError("domain")
        lower, upper = (self.evaluate_expr(bound, bindings) for bound in domain.args)
        sign = 1 if lower <= upper else -1
        return sign * self._get_cached_integral(bindings, variable, body, *sorted((lower, upper)), lambda _: 1, ())

    def _get_cached_integral(self, bindings, variable, body, lower, upper, weight, centers):
        """Return the integral of `body` times `weight`. Successive lines of a derivation share most integrals."""
        values = tuple(bindings.get(node) for node in walk(body) if isinstance(node, Sym))
        key = (variable, body, lower, upper, centers, values)
        if key not in self._integrals:
            try:
                self._integrals[key] = self._compute_integral(bindings, variable, body, lower, upper, weight, centers)
            except UndefinedError as error:
                self._integrals[key] = error
        if isinstance(self._integrals[key], UndefinedError):
            raise self._integrals[key]
        return self._integrals[key]

    def _compute_integral(self, bindings, variable, body, lower, upper, weight, centers):
        function = self._bind_variable(variable, body, bindings)
        split_points = {*centers, *self._find_breakpoints(bindings, variable, body, lower, upper)}
        points = sorted({mp.mpf(lower), mp.mpf(upper), *(point for point in split_points if lower < point < upper)})
        total = mp.zero
        for start, stop in pairwise(points):

            def evaluate_integrand(x, start=start, stop=stop):
                return function(x) * weight(x) if start < x < stop else mp.zero

            _check_integrability(evaluate_integrand, start, stop)
            with mp.workdps(_QUADRATURE_DIGITS):
                value, error = mp.quad(evaluate_integrand, [start, stop], error=True, maxdegree=6)
            if error > 1e-21 * (1 + abs(value)):
                raise UndefinedError
            total += value
        return total

    def _find_breakpoints(self, bindings, variable, body, lower, upper):
        """Yield the points where a subterm of `body` changes sign, so that no subinterval contains a pole or a
        non-differentiable point.
        """
        if mp.isinf(lower) or mp.isinf(upper):
            magnitudes = [mp.mpf(7) ** power / 3 for power in range(-1, 8)]
            grid = sorted({max(lower, min(upper, sign * x)) for x in magnitudes for sign in (1, -1)})
        else:
            grid = mp.linspace(lower, upper, _GRID_POINT_COUNT)
        for subterm in {
            subterm for node in walk(body) for subterm in _list_breakpoint_subterms(node) if variable in walk(subterm)
        }:
            function = self._bind_variable(variable, subterm, bindings)
            for start, stop in pairwise(grid):
                if function(start) * function(stop) <= 0 and (function(start) or function(stop)):
                    yield mp.findroot(function, (start, stop), solver="anderson", verify=False)

    def _get_distribution(self, distribution, bindings):
        if not isinstance(distribution, Op) or distribution.name not in DENSITY_BUILDER_BY_OP:
            raise UnsupportedError("distribution")
        parameters = [self.evaluate_expr(arg, bindings) for arg in distribution.args]
        return (*DENSITY_BUILDER_BY_OP[distribution.name](*parameters), (mp.zero, parameters[0]))

    def _evaluate_pdf_op(self, bindings, point, distribution):
        x = self.evaluate_expr(point, bindings)
        if is_op(distribution, "binomial"):
            count, probability = (self.evaluate_expr(arg, bindings) for arg in distribution.args)
            return mp.binomial(count, x) * probability**x * (1 - probability) ** (count - x)
        lower, upper, density, _ = self._get_distribution(distribution, bindings)
        return density(x) if lower < x < upper else mp.zero

    def _evaluate_expect_op(self, bindings, body, conditions, measure):
        if conditions.args or measure.args or len(self.distributions) != 1:
            raise UnsupportedError("conditional mean")
        [(variable, distribution)] = self.distributions.items()
        lower, upper, density, centers = self._get_distribution(distribution, bindings)
        if any(is_op(node, "expect", "var") for node in walk(body)):
            inner_moments = {
                node: self.evaluate_expr(node, bindings) for node in walk(body) if is_op(node, "expect", "var")
            }
            bindings = bindings | inner_moments
        return self._get_cached_integral(bindings, variable, body, lower, upper, density, centers)

    def _evaluate_var_op(self, bindings, body, *other_arguments):
        return (
            self._evaluate_expect_op(bindings, body**2, *other_arguments)
            - self._evaluate_expect_op(bindings, body, *other_arguments) ** 2
        )

    def _evaluate_prob_op(self, bindings, _, targets, conditions):
        if conditions.args or not all(is_op(target, *COMPARISON_BY_OP, "chain") for target in targets.args):
            raise UnsupportedError("probability")
        return self._evaluate_expect_op(bindings, Op("indicator", (targets,)), conditions, conditions)


def _get_binding_key(variable):
    return (variable.name, variable.args[0]) if variable.args else variable


def _is_infinity(expr):
    return is_op(expr.args[0] if is_op(expr, "neg") else expr, "infinity")


def _list_breakpoint_subterms(node):
    """Return the subterms whose zeros are the poles and non-differentiable points of `node`."""
    if is_op(node, "max", "min", *COMPARISON_BY_OP):
        return [node.args[0] - node.args[1]]
    if is_op(node, "abs", "sign", "relu", "pow", "sqrt", "log"):
        return [node.args[0]]
    return [node.args[1]] if is_op(node, "div") else []


def _check_integrability(integrand, start, stop):
    """Raise `DivergentError` if `integrand` is not o(1/distance) at either bound."""
    for bound, direction in ((start, 1), (stop, -1)):
        if mp.isinf(bound):
            outer_estimate, inner_estimate = (abs(integrand(-direction * mp.mpf(x))) * x for x in (10**6, 10**8))
        else:
            outer_estimate, inner_estimate = (abs(integrand(bound + direction * mp.mpf(x))) * x for x in (1e-15, 1e-25))
        if inner_estimate > outer_estimate * 0.9 and inner_estimate > 1e-30:
            raise DivergentError
