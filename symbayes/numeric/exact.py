"""The back end for `exact=True`: evaluates each batch element in rationals with the model finder's evaluator."""

from collections.abc import Callable
from fractions import Fraction
from itertools import product

import numpy as np

from symbayes.analysis import Context, find_listed_entries, is_anonymous_size
from symbayes.analysis.assumptions import Assumption, Membership
from symbayes.expr import Expr, SymbayesError, get_symbols, is_op, make_number, make_op, substitute
from symbayes.model_finder import evaluate_exact as evaluate_exactly
from symbayes.model_finder.exact_evaluation import ExactValue
from symbayes.numeric.frames import Array, CallArguments
from symbayes.numeric.signature import Signature


def compile_exact_function(signature: Signature) -> Callable[[CallArguments], Array]:
    """Compile `signature` to a function whose result has the axes `(*batch, *free indices, rows, columns)`."""
    if functions := [parameter.label for parameter in signature.parameters if parameter.is_function]:
        raise SymbayesError(f"exact=True cannot call Python functions: define {functions[0]} by a formula in `given`")
    shape_assumptions = [
        assumption.source
        for assumption in filter(_is_shape_declaration, signature.shapes.context.classified_assumptions)
    ]
    # After its definitions are unfolded, a formula may contain only entries of an array, so declare the shapes.
    arrays = ((p.key[0], p.rank) for p in signature.parameters if p.rank and not p.key[1])
    shape_assumptions += [
        make_op("in", variable, make_op("reals", *signature.shapes.get_shape(variable)[:rank]))
        for variable, rank in arrays
    ]
    ranks = {parameter.key: parameter.rank for parameter in signature.parameters}

    def get_element_values(call: CallArguments, batch_index: tuple[int, ...]) -> dict[Expr, ExactValue]:
        values: dict[Expr, ExactValue] = {}
        for key, array in call.arrays.items():
            (symbol, depth), rank = key, ranks.get(key, 0)
            array = np.broadcast_to(array, (*array.shape[:depth], *call.batch_shape, *array.shape[-2:]))
            for member in np.ndindex(array.shape[:depth]):
                indices = tuple(offset + signature.get_first_index(key, axis) for axis, offset in enumerate(member))
                value = array[(*member, *batch_index)][(slice(None),) * rank + (0,) * (2 - rank)]
                values[symbol[indices] if depth else symbol] = value.tolist() if rank else Fraction(value)
        return values

    def evaluate_call(call: CallArguments) -> Array:
        def substitute_sizes(expr: Expr) -> Expr:
            anonymous_sizes = (symbol for symbol in get_symbols(expr) if is_anonymous_size(symbol))
            return substitute(
                expr, {s: make_number(int(call.arrays[signature.get_size_key(s)].item())) for s in anonymous_sizes}
            )

        body, results, lengths = substitute_sizes(signature.body), [], [0] * len(signature.indices)
        context = Context(map(substitute_sizes, shape_assumptions))
        for batch_index in np.ndindex(call.batch_shape):
            values = {
                variable: value
                for variable, value in get_element_values(call, batch_index).items()
                if not is_anonymous_size(variable)
            }
            bounds = [
                [evaluate_exactly(substitute_sizes(bound), context, values) for bound in axis]
                for axis in signature.indices.values()
            ]
            ranges = [range(int(first_index), int(last_index) + 1) for first_index, last_index in bounds]  # type: ignore[arg-type]
            lengths = list(map(len, ranges))
            for indices in product(*ranges):
                member = substitute(body, dict(zip(signature.indices, map(make_number, indices), strict=True)))
                results.append(np.array(evaluate_exactly(member, context, values), dtype=object, ndmin=2))
        return np.array(results, dtype=object).reshape(
            *call.batch_shape, *lengths, *(results[0].shape if results else (1, 1))
        )

    return evaluate_call


def _is_shape_declaration(assumption: Assumption) -> bool:
    is_real = isinstance(assumption, Membership) and is_op(assumption.domain, "reals")
    return is_real or find_listed_entries(assumption.statement) is not None
