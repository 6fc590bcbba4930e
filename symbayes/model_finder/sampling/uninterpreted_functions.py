"""Sample an uninterpreted function as a weighted sum of a few smooth terms that respect its assumed traits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from symbayes.expr import (
    ONE,
    Expr,
    Sym,
    add,
    contains_op,
    get_base_symbol,
    get_rational,
    is_op,
    make_number,
    make_op,
    mul,
    walk,
)
from symbayes.expr.views import as_binder, as_derivative, get_operand
from symbayes.model_finder.sampling.domains import ANY_WEIGHT, NONNEGATIVE_WEIGHT, POSITIVE_WEIGHT
from symbayes.model_finder.sampling.generation import get_or_sample_value
from symbayes.model_finder.search.relations import is_infinity
from symbayes.model_finder.semantics.functions import ELEMENTWISE_FUNCTIONS, exp, power, sin
from symbayes.model_finder.semantics.matrices import Matrix, get_entries, get_shape
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import (
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    Scalar,
    Value,
    divide,
    limit_bits,
    require_scalar,
)

_MAX_VALUE_BITS = 1000
"""The bit length above which a value becomes a ball. Each application multiplies the length of a fraction by five, and
a recurrence applies a function repeatedly.
"""


class _BasisFunction(NamedTuple):
    evaluate_basis: Callable[[Scalar], Scalar]
    to_expr: Callable[[Expr], Expr]


_LINEAR_BASIS = _BasisFunction(lambda x: x, lambda x: x)
_SQUARE_BASIS = _BasisFunction(lambda x: x * x, lambda x: x**2)
_CUBE_BASIS = _BasisFunction(lambda x: x * x * x, lambda x: x**3)
_FOURTH_POWER_BASIS = _BasisFunction(lambda x: (x * x) * (x * x), lambda x: x**4)
_ROOT_BASIS = _BasisFunction(lambda x: power(x, Q_HALF), lambda x: make_op("sqrt", x))
_LORENTZIAN_BASIS = _BasisFunction(lambda x: divide(Q_ONE, 1 + x * x), lambda x: 1 / (1 + x**2))
_SINE_BASIS = _BasisFunction(lambda x: sin(x * 3), lambda x: make_op("sin", 3 * x))
_HYPERBOLA_BASIS = _BasisFunction(lambda x: power(1 + x * x * 9, Q_HALF), lambda x: make_op("sqrt", 1 + 9 * x**2))
_DECAY_BASIS = _BasisFunction(lambda x: exp(-x), lambda x: make_op("exp", -x))
_ARCTAN_BASIS = _BasisFunction(lambda x: ELEMENTWISE_FUNCTIONS["arctan"](x * 9), lambda x: make_op("arctan", 9 * x))
_CONVEX_BASES = (_HYPERBOLA_BASIS, _DECAY_BASIS)


class _AffineForm(NamedTuple):
    """A linear combination of arguments plus `shift`. `coefficients` pairs argument indices with coefficients."""

    coefficients: tuple[tuple[int, int], ...]
    shift: int = 0

    def evaluate_form(self, arguments: Sequence[Scalar]) -> Scalar:
        total = Q_ZERO + self.shift
        for index, coefficient in self.coefficients:
            total = total + (arguments[index] if coefficient == 1 else arguments[index] * coefficient)
        return total

    def to_expr(self, variables: Sequence[Expr]) -> Expr:
        terms = [_scale_term(make_number(coefficient), variables[index]) for index, coefficient in self.coefficients]
        return add(*terms, make_number(self.shift)) if self.shift else add(*terms)


class _BasisTerm(NamedTuple):
    weight_kind: Sym
    """The symbol that selects the domain of the term's weight."""
    basis: _BasisFunction
    affine_form: _AffineForm


class FunctionSample(NamedTuple):
    """`sign` times a weighted sum of terms, times `exp(-decay_rate * distance²)` if the function must decay."""

    array_shapes: list[tuple[int, int]]
    """The shapes of the function's arguments, whose entries are concatenated."""
    terms: dict[VariableKey, _BasisTerm]
    """Each term, by the key of its weight."""
    sign: int = 1
    decay_rate: int = 0
    distances: Sequence[_AffineForm] = ()

    def evaluate_function(self, model: Model, arguments: Sequence[Scalar]) -> Scalar:
        model.budget.remaining_cost -= 2 * len(self.terms) + len(arguments)
        total = Q_ZERO
        for key, (_, basis, affine_form) in self.terms.items():
            weight = model.bindings[key] if key in model.bindings else get_or_sample_value(model, key)
            total = total + basis.evaluate_basis(affine_form.evaluate_form(arguments)) * require_scalar(weight)
        if self.decay_rate:
            exponent = (
                sum(
                    _SQUARE_BASIS.evaluate_basis(affine_form.evaluate_form(arguments)) for affine_form in self.distances
                )
                * -self.decay_rate
            )
            model.trace_exponent(exponent)
            total = total * exp(exponent)
        return limit_bits(total if self.sign > 0 else -total, _MAX_VALUE_BITS)

    def to_expr(self, weights: Sequence[Expr], variables: Sequence[Expr]) -> Expr:
        signed_weights = (weight if self.sign > 0 else _negate_weight(weight) for weight in weights)
        pairs = zip(signed_weights, self.terms.values(), strict=True)
        terms = [
            _scale_term(weight_expr, basis.to_expr(affine_form.to_expr(variables)))
            for weight_expr, (_, basis, affine_form) in pairs
            if get_rational(weight_expr) != 0
        ]
        if not self.decay_rate or not terms:
            return add(*terms)
        distance = add(*(affine_form.to_expr(variables) ** 2 for affine_form in self.distances))
        return _scale_term(add(*terms), make_op("exp", _scale_term(make_number(-self.decay_rate), distance)))


def _scale_term(weight: Expr, term: Expr) -> Expr:
    if is_op(weight, "neg"):
        return -_scale_term(get_operand(weight), term)
    return term if weight == ONE else weight if term == ONE else mul(weight, term)


def _negate_weight(weight: Expr) -> Expr:
    return get_operand(weight) if is_op(weight, "neg") else -weight


def evaluate_uninterpreted_call(model: Model, key: VariableKey, values: Sequence[Value]) -> Scalar:
    """Return the uninterpreted function `key` at the arguments `values`, sampling the function on first use."""
    arguments = [entry for value in values for entry in get_entries(value)]
    if (key, len(arguments)) not in model.functions:
        array_shapes = [get_shape(value) if type(value) is Matrix else (1, 1) for value in values]
        model.functions[key, len(arguments)] = _sample_function(model, key, array_shapes)
    return model.functions[key, len(arguments)].evaluate_function(model, arguments)


def _sample_function(model: Model, key: VariableKey, array_shapes: list[tuple[int, int]]) -> FunctionSample:
    """Return a sample of the function `key` that has its assumed traits for all admissible weights."""
    argument_count = sum(rows * columns for rows, columns in array_shapes)
    rng, traits = model.make_rng(key, argument_count), model.analysis.function_traits.get(key[0], set())
    axes = [_AffineForm(((index, 1),)) for index in range(argument_count)]

    def make_term(kind: Sym, basis: _BasisFunction) -> _BasisTerm:
        coefficients = tuple(
            (index, rng.choice((1, 2, -1, 3)) if argument_count > 1 else 1) for index in range(argument_count)
        )
        return _BasisTerm(kind, basis, _AffineForm(coefficients, rng.choice((-2, -1, 1, 2))))

    def make_sample(*terms: _BasisTerm) -> FunctionSample:
        return FunctionSample(
            array_shapes, {(*key, term.weight_kind, argument_count, index): term for index, term in enumerate(terms)}
        )

    is_positive = "positive" in traits
    constant_term = _BasisTerm(POSITIVE_WEIGHT if is_positive else ANY_WEIGHT, _LINEAR_BASIS, _AffineForm((), 1))
    affine_terms = (
        [constant_term]
        if is_positive
        else [constant_term, *(_BasisTerm(ANY_WEIGHT, _LINEAR_BASIS, axis) for axis in axes)]
    )
    is_irregular = model.profile.value_kind == "irregular"
    if "monotone" in traits and argument_count == 1:
        increasing_sample = make_sample(
            constant_term,
            _BasisTerm(POSITIVE_WEIGHT, _LINEAR_BASIS, axes[0]),
            make_term(NONNEGATIVE_WEIGHT, _ARCTAN_BASIS if is_irregular else _CUBE_BASIS),
        )
        return increasing_sample._replace(sign=rng.choice((1, -1)))
    if traits >= {"convex", "concave"} or (traits & {"convex", "concave"} and model.profile.value_kind == "edge"):
        return make_sample(*affine_terms)
    if traits >= {"concave", "positive"}:
        return make_sample(constant_term, *(_BasisTerm(NONNEGATIVE_WEIGHT, _ROOT_BASIS, axis) for axis in axes))
    if traits & {"convex", "concave"}:
        bases = [rng.choice(_CONVEX_BASES)] * 2 if is_irregular else [_SQUARE_BASIS, _FOURTH_POWER_BASIS]
        convex_sample = make_sample(*affine_terms, *(make_term(NONNEGATIVE_WEIGHT, basis) for basis in bases))
        return convex_sample._replace(sign=1 if "convex" in traits else -1)
    if any(map(_needs_decay, model.analysis.nodes)):
        if any(is_op(node, "integral") and _integrates_derivative(node) for node in model.analysis.nodes):
            model.analysis.incompleteness_reason = (
                f"the claim was tested only for a function {key[0]} that vanishes at infinity, which is not assumed"
            )
        terms = (
            [make_term(NONNEGATIVE_WEIGHT, _SQUARE_BASIS)]
            if is_positive
            else [make_term(ANY_WEIGHT, _LINEAR_BASIS), make_term(ANY_WEIGHT, _SQUARE_BASIS)]
        )
        return make_sample(constant_term, *terms)._replace(
            decay_rate=1 if model.profile.value_kind == "simple" else rng.choice((1, 1, 2, 30)),
            distances=[axis._replace(shift=rng.choice((-1, 1))) for axis in axes],
        )
    if is_positive and is_irregular:
        return make_sample(constant_term, make_term(NONNEGATIVE_WEIGHT, rng.choice((_DECAY_BASIS, _LORENTZIAN_BASIS))))
    if is_positive:
        return make_sample(
            constant_term,
            *(make_term(NONNEGATIVE_WEIGHT, _SQUARE_BASIS) for _ in axes),
            make_term(NONNEGATIVE_WEIGHT, _LORENTZIAN_BASIS),
        )
    bases = (
        [_SINE_BASIS, _ARCTAN_BASIS, _LORENTZIAN_BASIS]
        if is_irregular
        else [_SQUARE_BASIS, _CUBE_BASIS, _LORENTZIAN_BASIS]
    )
    terms = [make_term(ANY_WEIGHT, basis) for basis in bases]
    # Each value that an assumption fixes determines one weight, and the function must stay generic elsewhere.
    constrained_calls = (
        node for assumption in model.analysis.constraints for node in walk(assumption) if is_op(node, "call")
    )
    extra_count = sum(get_base_symbol(call) == key[0] for call in dict.fromkeys(constrained_calls))
    terms += [
        _BasisTerm(ANY_WEIGHT, _LORENTZIAN_BASIS, axes[index % argument_count]._replace(shift=index + 3))
        for index in range(2, extra_count)
    ]
    return make_sample(*affine_terms, *terms)


def _integrates_derivative(integral: Expr) -> bool:
    """Return whether `integral` contains a derivative by its variable, which leaves a boundary term."""
    variable, body, *_ = integral.args
    return contains_op(body, "prime") or any(
        is_op(node, "deriv") and as_derivative(node).variable == variable for node in walk(body)
    )


def _needs_decay(node: Expr) -> bool:
    """Return whether `node` is a sum, an integral or an extremum that may exist only for a decaying function."""
    if not is_op(node, "integral", "sum", "argmax", "argmin", "max_over", "min_over"):
        return False
    region = as_binder(node).domain
    return (not is_op(node, "sum") and is_op(region, "whole", "reals")) or any(map(is_infinity, region.args))
