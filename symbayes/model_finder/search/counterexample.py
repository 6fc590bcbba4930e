"""Convert a falsifying model to the expressions that are shown as a counterexample."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

from flint import arb, fmpq

from symbayes.analysis import is_anonymous_size
from symbayes.expr import (
    INFINITY,
    Expr,
    Num,
    Op,
    Sym,
    get_base_symbol,
    get_interval_op,
    is_op,
    is_variable,
    make_entry,
    make_number,
    make_op,
    mul,
)
from symbayes.model_finder.protocols import Table
from symbayes.model_finder.sampling.domains import is_weight_key
from symbayes.model_finder.search.closed_forms import find_closed_form
from symbayes.model_finder.search.relation_evaluator import Failure
from symbayes.model_finder.semantics.matrices import Matrix, ScaledIdentity, get_entries, get_magnitude, get_shape
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.operators.calls import iter_call_arguments
from symbayes.model_finder.semantics.scalars import (
    SCALAR_TYPES,
    Real,
    Value,
    get_midpoint,
    is_infinite,
    to_fraction,
    to_real,
)
from symbayes.model_finder.semantics.sets import FiniteSet, IntegerRange, Interval
from symbayes.model_finder.semantics.variables import key_to_expr

_DEFAULT_DIGIT_COUNT = 6
_MAX_DESCRIBED_SCALARS = 4
_MAX_FRACTION_BITS = 24
"""The bit length above which a fraction is shown as a decimal."""


@dataclass(frozen=True)
class Counterexample:
    """A falsifying assignment, as expressions. Decimals are rounded; integers and fractions are exact."""

    values: tuple[tuple[Expr, Expr], ...]
    """Each free variable or uninterpreted function, with its value."""
    tables: tuple[Table, ...] = ()
    left: Expr | None = None
    right: Expr | None = None
    """The values of the sides. Both are `None` for a statement that is not a relation, and for a shape error."""
    note: str = ""
    """A description of `left` and `right` if they are not the sides in the source."""
    second_point: Counterexample | None = None
    """For `propto` and `const`: the values that differ at a second point, and the sides there."""


def build_counterexample(failure: Failure, note: str) -> Counterexample:
    """Return the values, tables and sides of `failure` as expressions. `note` describes the sides."""
    model = failure.model
    tables = tuple(model.space.build_tables(model)) if model.space else ()
    values = _list_assignments(model)
    if failure.left is None:
        return Counterexample(values, tables)
    digit_count = _count_distinguishing_digits(failure.left, failure.right)
    second_point = None
    if digit_count is None:
        digit_count = _DEFAULT_DIGIT_COUNT
        note = "; ".join(
            filter(None, (note, f"the sides differ by {value_to_expr(get_magnitude(failure.left - failure.right), 2)}"))
        )
    if second_failure := failure.second_point:
        changed_assignments = tuple(pair for pair in _list_assignments(second_failure.model) if pair not in values)
        remark = "" if changed_assignments else "with the event replaced by its complement"
        second_point = Counterexample(
            changed_assignments, (), value_to_expr(second_failure.left), value_to_expr(second_failure.right), remark
        )
    return Counterexample(
        values,
        tables,
        value_to_expr(failure.left, digit_count),
        value_to_expr(failure.right, digit_count),
        note,
        second_point,
    )


def describe_scalars(model: Model) -> str:
    """Return the values in `model` as text such as `x = 0, n = 2`, or "" unless they are only a few scalars."""
    if model.space and not model.space.is_fixed:
        return ""
    if len(model.values) > _MAX_DESCRIBED_SCALARS or any(len(key) > 1 for key in model.values):
        return ""
    return ", ".join(f"{variable} = {value}" for variable, value in _list_assignments(model))


def _list_assignments(model: Model) -> tuple[tuple[Expr, Expr], ...]:
    """Return each variable with its value: sizes first, arrays as a unit, and families in index order."""
    variable_table, assignments = model.analysis.variables, dict[Expr, Expr]()
    symbols = list(dict.fromkeys(key[0] for key in model.values))
    model.is_solved = False
    for key in sorted(model.values, key=lambda key: (symbols.index(key[0]), [(len(str(i)), str(i)) for i in key[1:]])):
        if is_weight_key(key):
            variable, body = _build_function_definition(model, key[:-3], key[-2])
            assignments[variable] = body
        elif (parent_array := variable_table.find_parent_array(key)) and not variable_table.definitions.get(key[0]):
            if (variable := key_to_expr(parent_array.key)) not in assignments:
                assignments[variable] = value_to_expr(variable_table.get_value(model, parent_array.key))
        elif not is_anonymous_size(key[0]):
            assignments[key_to_expr(key)] = value_to_expr(model.values[key])
    return tuple(assignments.items())


def _build_function_definition(model: Model, key: VariableKey, argument_count: int) -> tuple[Expr, Expr]:
    """Return the call pattern and the body of the uninterpreted function `key` with `argument_count`
    scalar arguments.
    """
    sample = model.functions[key, argument_count]
    labels = [label for label in key[1:] if label in model.analysis.derivative_variables]
    array_shapes = sample.array_shapes[: len(sample.array_shapes) - len(labels)]
    parameters = _choose_parameters(model, key[0], array_shapes)
    variables = [
        variable
        for pair in zip(parameters, array_shapes, strict=True)
        for variable in _list_entry_variables(model, *pair)
    ]
    weights = [value_to_expr(model.values[weight]) for weight in sample.terms]
    return Op("call", (key_to_expr(key), *parameters)), sample.to_expr(weights, [*variables, *labels])


def _choose_parameters(model: Model, function: Sym, array_shapes: Sequence[tuple[int, int]]) -> Sequence[Expr]:
    """Return parameter symbols for `function`, taken from a call in the problem if possible."""
    for call in (node for node in model.analysis.nodes if is_op(node, "call") and get_base_symbol(node) == function):
        base_symbols = [
            get_base_symbol(argument) if is_variable(argument) else None for argument in iter_call_arguments(call)
        ]
        if len(base_symbols) == len(array_shapes) == len(variables := list(dict.fromkeys(filter(None, base_symbols)))):
            return variables
    labels = map(str, range(1, len(array_shapes) + 1)) if len(array_shapes) > 1 else [""]
    return [
        Sym("u", "" if size == (1, 1) else "bold", label=label)
        for label, size in zip(labels, array_shapes, strict=False)
    ]


def _list_entry_variables(model: Model, variable: Expr, array_shape: tuple[int, int]) -> list[Expr]:
    """Return the entries of the array `variable` in row-major order."""
    shapes = model.analysis.shapes
    axes = [
        [
            make_number(index + (shapes.get_first_index(variable, axis) if variable in shapes.ranks else 1))
            for index in range(length)
        ]
        for axis, length in enumerate(array_shape)
        if length > 1
    ]
    return [make_entry(variable, *indices) for indices in product(*axes)] if axes else [variable]


def _count_distinguishing_digits(left: Value, right: Value) -> int | None:
    """Return the number of digits that distinguishes `left` from `right`, or `None` if it is 70 or more."""
    value_types = {type(left), type(right)}
    if not (value_types <= set(SCALAR_TYPES) or value_types == {Matrix}) or (
        value_types == {Matrix} and get_shape(left) != get_shape(right)
    ):
        return _DEFAULT_DIGIT_COUNT
    error, magnitude = get_magnitude(left - right), get_magnitude(left)
    if not error.is_finite() or not any(abs(to_real(entry)) > 0 for entry in get_entries(left - right)):
        return _DEFAULT_DIGIT_COUNT
    return next(
        (digit_count for digit_count in range(_DEFAULT_DIGIT_COUNT, 70) if error * 10 ** (digit_count - 2) > magnitude),
        None,
    )


def value_to_expr(value: Value, digit_count: int = _DEFAULT_DIGIT_COUNT) -> Expr:
    """Return `value` as an expression, rounded to `digit_count` significant digits unless it is a short fraction."""
    match value:
        case bool():
            return Sym(str(value).lower(), "text")
        case Sym():
            return value
        case Matrix():
            return Op(
                "matrix",
                tuple(Op("row", tuple(value_to_expr(item, digit_count) for item in row)) for row in value.rows),
            )
        case ScaledIdentity():
            return mul(value_to_expr(value.scale, digit_count), Op("identity")) if value.scale != 0 else Op("zeros")
        case FiniteSet(items):
            return Op("set", tuple(value_to_expr(item, digit_count) for item in items))
        case IntegerRange(first, last):
            return Op("range", (value_to_expr(first), value_to_expr(last)))
        case Interval(lower, upper, is_lower_open, is_upper_open):
            kind = get_interval_op(is_lower_open, is_upper_open)
            return Op(kind, (value_to_expr(lower, digit_count), value_to_expr(upper, digit_count)))
    return _real_to_expr(to_real(value), digit_count) if type(value) in SCALAR_TYPES else Sym("a set", "text")


def _real_to_expr(value: Real, digit_count: int) -> Expr:
    if value < 0:
        return -_real_to_expr(-value, digit_count)
    if is_infinite(value):
        return INFINITY
    if type(value) is arb and value > 0 and (closed_form := find_closed_form(value)):
        return closed_form
    if not arb(value).is_finite() or (value > 0 and abs(arb(value).log()) > 2**100):
        return Sym("a number too large or small to show", "text")
    if not value > 0:
        return Num(0)
    if type(value) is fmpq and value.height_bits() <= _MAX_FRACTION_BITS * (2 if value.q == 1 else 1):
        return make_number(to_fraction(value))
    exponent = int(get_midpoint(arb(value).log() / arb(10).log() + 1e-12).floor())
    scale = exponent if not -5 < exponent < digit_count - 1 else 0
    decimal_digit_count = digit_count - 1 - exponent + scale
    rounded_numeral = Num(
        Fraction(round(to_fraction(arb(value) * arb(10) ** (decimal_digit_count - scale))), 10**decimal_digit_count),
        decimal_digit_count,
    )
    return mul(rounded_numeral, make_op("pow", 10, scale)) if scale else rounded_numeral
