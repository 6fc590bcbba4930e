"""`lambdify`, and the compiled function that validates its arguments and shapes its result."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from symbayes.analysis import Context
from symbayes.coercion import Assumptions, Formula, parse_with_assumptions, to_list
from symbayes.expr import (
    ONE,
    OPERATORS,
    Expr,
    Op,
    ShapeError,
    Sym,
    SymbayesError,
    get_free_variables,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.limits import raise_recursion_limit
from symbayes.numeric.ambiguity import check_entrywise_interpretation
from symbayes.numeric.arguments import convert_argument
from symbayes.numeric.frames import Array, CallArguments, make_scalar_array
from symbayes.numeric.lowering import lower_formula
from symbayes.numeric.signature import Parameter, Signature
lazy from symbayes.numeric.evaluator import compile_float_function
lazy from symbayes.numeric.exact import compile_exact_function


@runtime_checkable
class SupportsResult(Protocol):
    """An object with a result and its assumptions: a `Derivation` or an `Answer`."""

    @property
    def result(self) -> Expr: ...

    @property
    def context(self) -> Context: ...


@raise_recursion_limit()
def lambdify(
    args: Formula | Iterable[Formula], expr: Formula | SupportsResult, given: Assumptions = (), *, exact: bool = False
) -> Function:
    r"""Compile `expr`, a formula, a derivation or an answer, to a vectorized function of `args`.

    Each of `args` is a symbol, a family such as `x_i`, or any subexpression such as `P(A \mid B_k)`. Sizes are inferred
    from the arrays passed, and additional leading axes are broadcast. The assumptions `given` supply shapes and
    definitions; the function checks shapes, but not the ranges of values.

    With `exact=True`, the function takes and returns Fractions. Raise `SymbayesError` if a variable of `expr` is
    neither an argument nor defined.

    >>> mean = sb.lambdify("x", r"\frac{1}{n} \sum_{i=1}^n x_i")
    >>> mean([[1, 2, 6], [0, 0, 3]])
    array([3., 1.])
    """
    if isinstance(expr, SupportsResult):
        given = expr.context.with_assumptions(*parse_with_assumptions(given=given).context.assumptions)
        expr = expr.result
    parse_result = parse_with_assumptions(expr, *to_list(args), given=given)
    formula, *parsed_arguments = parse_result.formulas
    arguments = [
        argument
        for parsed_argument in parsed_arguments
        for argument in _resolve_argument(parsed_argument, formula, parse_result.context)
    ]
    return Function(arguments, formula, parse_result.context, exact=exact)


def _resolve_argument(argument: Expr, formula: Expr, context: Context) -> Sequence[Expr]:
    """Return the arguments that `argument` denotes.

    A list such as "x, y" or "x y" is split, and the constant π or e becomes a symbol if `formula` uses that symbol.
    """
    nodes = {node for statement in (formula, *context.assumptions) for node in walk(statement)}
    if is_op(argument, "all", "tuple", "mul") and argument not in nodes and all(map(is_variable, argument.args)):
        return argument.args
    if isinstance(argument, Op) and (symbol := {"pi": Sym("π"), "e": Sym("e")}.get(argument.name)) and symbol in nodes:
        return [symbol]
    if not get_free_variables(argument):
        raise SymbayesError(f"{argument} cannot be an argument: it contains no variable")
    return [argument]


class Function:
    """A compiled formula.

    The axes of its result are the batch axes, then one for each free index, then those of the vector or matrix.
    """

    def __init__(self, arguments: list[Expr], formula: Expr, context: Context, *, exact: bool = False) -> None:
        self.arguments, self.formula, self.exact = arguments, formula, exact
        self._signature = signature = Signature(arguments, *lower_formula(arguments, formula, context))
        self._has_entry_axes = [size != ONE for size in signature.shapes.get_shape(signature.body)]
        body = signature.body
        self._is_statement = isinstance(body, Op) and OPERATORS[body.name].sort in ("statement", "set")
        self._evaluate_call: Callable[[CallArguments], Array]
        if exact:
            self._evaluate_call = compile_exact_function(signature)
        else:
            self._evaluate_call = compile_float_function(signature)

    def __repr__(self) -> str:
        return f"<function of {', '.join(map(str, self.arguments)) or 'nothing'}: {self.formula}>"

    def __call__(self, *values: Any) -> Any:
        result = self._evaluate_call(self._bind_arguments(values))
        result = result[(..., *(slice(None) if has_axis else 0 for has_axis in self._has_entry_axes))]
        return (result == 1 if self._is_statement else result)[()]

    def _bind_arguments(self, values: tuple[Any, ...]) -> CallArguments:
        parameters = self._signature.parameters
        if len(values) != len(parameters):
            argument_names = ", ".join(map(str, self.arguments))
            raise SymbayesError(
                f"expected {len(parameters)} argument{'s' * (len(parameters) != 1)}"
                f" ({argument_names}), but got {len(values)}"
            )
        value_by_parameter = dict(zip(parameters, values, strict=True))
        functions = {p.key: value for p, value in value_by_parameter.items() if p.is_function}
        if non_callables := [
            p.label for p, value in value_by_parameter.items() if p.is_function and not callable(value)
        ]:
            raise SymbayesError(f"{non_callables[0]} is called in the formula, so it must be a function")
        arrays = {
            p: convert_argument(p.label, value, self.exact)
            for p, value in value_by_parameter.items()
            if not p.is_function
        }
        scalars = {p.key[0]: array for p, array in arrays.items() if not array.ndim}
        size_values = {
            symbol: float(array) for symbol, array in scalars.items() if symbol in self._signature.shapes.sizes
        }
        sizes = self._signature.infer_sizes([() if p.is_function else arrays[p].shape for p in parameters], size_values)
        batch_shapes = {p: array.shape[: array.ndim - p.ndim] for p, array in arrays.items()}
        check_entrywise_interpretation(self._signature, batch_shapes)
        try:
            batch_shape = np.broadcast_shapes(*batch_shapes.values())
        except ValueError:
            shape_descriptions = ", ".join(f"{shape} of {p.label}" for p, shape in batch_shapes.items() if shape)
            raise ShapeError(f"the leading axes cannot be broadcast together: {shape_descriptions}") from None
        arrays_by_key = {p.key: _arrange_axes(p, array, len(batch_shape)) for p, array in arrays.items()}
        return CallArguments(
            arrays_by_key | {(size, 0): make_scalar_array(value) for size, value in sizes.items()},
            batch_shape,
            functions,
        )


def _arrange_axes(parameter: Parameter, array: Array, batch_ndim: int) -> Array:
    """Reorder `array` from `(*batch, *family indices, *entry axes)` to `(*family indices, *batch, rows, columns)`."""
    depth = parameter.key[1]
    array = array.reshape((1,) * (batch_ndim + parameter.ndim - array.ndim) + array.shape + (1,) * (2 - parameter.rank))
    return np.moveaxis(array, range(batch_ndim, batch_ndim + depth), range(depth)) if depth else array
