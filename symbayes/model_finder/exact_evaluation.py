"""Evaluate an expression exactly at values that the caller supplies."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from flint import fmpq

import symbayes.model_finder.semantics.operators  # noqa: F401 - registers the operators
from symbayes.analysis import Context, ShapeInference, is_anonymous_size
from symbayes.expr import Expr, Num, SymbayesError
from symbayes.expr.precision import set_working_precision
from symbayes.model_finder.protocols import EvaluationOptions
from symbayes.model_finder.sampling.domains import is_weight_key
from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis
from symbayes.model_finder.sampling.solving import solve_model
from symbayes.model_finder.semantics.matrices import Matrix, get_entries, get_shape, make_array
from symbayes.model_finder.semantics.model import Model, SamplingProfile
from symbayes.model_finder.semantics.scalars import DEFAULT_PRECISION_BITS, Value, to_fmpq, to_fraction
from symbayes.model_finder.semantics.variables import key_to_expr

type ExactValue = Fraction | Sequence[Fraction] | Sequence[Sequence[Fraction]]
MAX_EVALUATED_NODES = 20_000_000


def evaluate_exact(expr: Expr, context: Context, values: Mapping[Expr, ExactValue]) -> Fraction | list[list[Fraction]]:
    """Return the value of `expr` as a fraction or as rows of fractions.

    Definitions in `context` are used, but its other assumptions are not checked. `values` maps sizes, scalars, free
    indices and members such as `x_3` to fractions, vectors to lists, and matrices to lists of rows. Raise
    `SymbayesError` if a value is missing, or if the result is undefined or irrational.
    """
    with set_working_precision(DEFAULT_PRECISION_BITS):
        analysis = ProblemAnalysis(ShapeInference(context, expr), (expr,), EvaluationOptions(), MAX_EVALUATED_NODES)
        analysis.constraints = []
        model = Model(analysis, "", SamplingProfile())
        for variable, exact_value in sorted(values.items(), key=lambda pair: len(pair[0].args)):
            _assign_variable(model, variable, _to_model_value(exact_value))
        supplied_values = dict(model.values)
        if analysis.probabilistic:
            solve_model(model)
        with model.bind_values(supplied_values):
            result = model.evaluate_expr(analysis.formulas[0])
    if missing_keys := [key for key in model.values if key not in supplied_values and not is_anonymous_size(key[0])]:
        key = missing_keys[0]
        raise SymbayesError(f"no value was given for {key[0] if is_weight_key(key) else key_to_expr(key)}")
    if type(result) is bool:
        return Fraction(result)
    if any(type(entry) is not fmpq for entry in get_entries(result)):
        raise SymbayesError(
            "the result is not known to be rational, so it has no exact value; evaluate it in floating point"
        )
    return [list(map(to_fraction, row)) for row in result.rows] if type(result) is Matrix else to_fraction(result)


def _to_model_value(exact_value: ExactValue) -> Value:
    if not isinstance(exact_value, Sequence):
        return to_fmpq(exact_value)
    return make_array([list(map(to_fmpq, row)) if isinstance(row, Sequence) else [to_fmpq(row)] for row in exact_value])


def _assign_variable(model: Model, variable: Expr, value: Value) -> None:
    """Assign `value` to `variable`. For an array, also assign each size in its shape that is a single symbol."""
    key = model.get_key(variable)
    model.values[key] = value
    if array_variable := model.analysis.variables.find_array(key):
        for size, length in zip(array_variable.sizes, get_shape(value), strict=False):
            if not size.args and not isinstance(size, Num):
                model.values.setdefault((size,), fmpq(length))
