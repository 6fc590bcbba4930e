"""Compile a formula to closures that run in either arithmetic."""

import math
import operator
from collections import Counter
from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import batched

import numpy as np

from symbayes.analysis import is_anonymous_size
from symbayes.expr import (
    BINDER_OPS,
    INFINITY,
    INTERVAL_OPS,
    ONE,
    Expr,
    Num,
    Op,
    ShapeError,
    Sym,
    SymbayesError,
    contains_op,
    get_free_symbols,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    make_op,
    mul,
    normalize_bound_variables,
    walk,
)
from symbayes.expr.views import as_binary, as_bounds, as_indexed, get_operand
from symbayes.numeric import features, logic, operators, quadrature, reductions
from symbayes.numeric.ambiguity import MATRIX_FUNCTION_OPS
from symbayes.numeric.callbacks import call_function
from symbayes.numeric.estimates import FLOAT_ARITHMETIC
from symbayes.numeric.frames import Array, Frame, Kernel, index_array, join_blocks
from symbayes.numeric.products import ProductCompiler, flatten_product
from symbayes.numeric.signature import UNKNOWN_SIZE_MESSAGE, Signature
from symbayes.numeric.stable_forms import find_stable_form
from symbayes.numeric.values import EQUAL, UNDECIDED, BoundedArray

Scope = tuple[Expr, ...]
"""The bound variables, outermost first."""

_SUBINTERVAL_INDEX = Sym("#piece")
_KERNEL_BY_CONSTANT: dict[str, Kernel] = {
    "pi": lambda frame: frame.arithmetic.get_pi(),
    "e": lambda frame: frame.arithmetic.convert_number(1).apply_primitive("exp"),
    "infinity": lambda frame: frame.arithmetic.convert_number(math.inf),
    "zeros": lambda frame: frame.arithmetic.convert_number(0),
}


class KernelCompiler:
    """Compiles the subterms of `body` to kernels, with common subexpression elimination and loop-invariant hoisting."""

    def __init__(self, signature: Signature, body: Expr) -> None:
        self.signature, self.shapes = signature, signature.shapes
        self.use_counts = Counter(walk(body))
        self.is_scalar = cache(self.shapes.is_scalar)
        self._kernels: dict[tuple[Expr, Scope], Kernel] = {}

    def compile_value(self, node: Expr, scope: Scope) -> Kernel:
        """Return a kernel that evaluates `node` once, outside every loop whose variable it does not use."""
        variables = get_free_variables(node)
        level = max((depth for depth, variable in enumerate(scope, 1) if variable in variables), default=0)
        key = (node, scope[:level])
        if key not in self._kernels:
            self._kernels[key] = self._compile_node(node, scope[:level])
        kernel = self._kernels[key]
        is_reused = level < len(scope) or self.use_counts[node] > 1
        if not node.args or (level and not is_reused):
            return kernel
        keys = set(map(self.signature.get_key, variables))

        def evaluate_memoized_kernel(frame: Frame) -> BoundedArray:
            owner_frame = frame if level == len(scope) else frame.outer_frames[level]
            # A value that is the same for every chunk of the batch is cached across chunks.
            if not level and frame.shared_state.varying_keys and keys.isdisjoint(frame.shared_state.varying_keys):
                memo = frame.shared_state.memo
            else:
                memo = owner_frame.memo if is_reused else {}
            if kernel not in memo:
                memo[kernel] = kernel(owner_frame)
            result: BoundedArray = memo[kernel]
            return result

        return evaluate_memoized_kernel

    def compile_range(self, domain: Expr, scope: Scope) -> Callable[[Frame], Array]:
        """Return a function that lists the integers of the range `domain`, which must be constant across the batch."""
        bound_kernels = [self.compile_value(bound, scope) for bound in domain.args]

        def evaluate_range(frame: Frame) -> Array:
            first_index, last_index = (_get_uniform_integer(bound(frame)) for bound in bound_kernels)
            if first_index is None or last_index is None:
                raise SymbayesError(
                    f"{self.signature.format_expr(domain)} must be finite and constant across the batch"
                    " because it determines a shape"
                )
            reductions.check_term_count(frame, last_index - first_index + 1)
            return np.arange(first_index, last_index + 1, dtype=float)

        return evaluate_range

    def _compile_statement(self, node: Expr, scope: Scope) -> Callable[[Frame], Array]:
        if isinstance(node, Op) and node.name in logic.FUNCTION_BY_CONNECTIVE:
            apply_connective, kernels = (
                logic.FUNCTION_BY_CONNECTIVE[node.name],
                [self._compile_statement(arg, scope) for arg in node.args],
            )
            return lambda frame: apply_connective(*(kernel(frame) for kernel in kernels))
        name, sides = (
            (node.name, node.args)
            if isinstance(node, Op) and node.name in logic.TEST_BY_RELATION
            else ("eq", (node, ONE))
        )
        decide_truth, (left, right) = logic.TEST_BY_RELATION[name], (self.compile_value(side, scope) for side in sides)
        return lambda frame: decide_truth(left(frame), right(frame))

    def _compile_application(
        self, function: Callable[..., BoundedArray], arguments: tuple[Expr, ...], scope: Scope
    ) -> Kernel:
        kernels = [self.compile_value(argument, scope) for argument in arguments]
        return lambda frame: function(*[kernel(frame) for kernel in kernels])

    def _compile_node(self, node: Expr, scope: Scope) -> Kernel:
        if node in scope:
            depth = len(scope) - 1 - scope[::-1].index(node)
            return lambda frame: frame.variables[depth]
        if isinstance(node, Num):
            estimate = FLOAT_ARITHMETIC.convert_number(number := node.value)
            return lambda frame: (
                estimate if frame.arithmetic is FLOAT_ARITHMETIC else frame.arithmetic.convert_number(number)
            )
        if not isinstance(node, Op) or is_variable(node):
            return self._compile_variable(node, scope)
        if self._allows_stable_form(node) and (form := find_stable_form(node)):
            return self._compile_application(form[0], form[1:], scope)
        match node:
            case Op(name) if name in logic.TEST_BY_RELATION or name in logic.FUNCTION_BY_CONNECTIVE:
                decide_truth = self._compile_statement(node, scope)
                return lambda frame: logic.convert_truth(frame.arithmetic, decide_truth(frame))
            case Op("indicator", (statement,)):
                return self.compile_value(statement, scope)
            case Op("add", terms):
                return self._compile_sum(terms, scope)
            case Op("mul") | Op("pow", (_, Op("neg", (Num(1),)))) if node.name == "mul" or not self.is_scalar(node):
                return self._compile_product(node, scope)
            case Op("pow", (base, exponent)):
                return self._compile_power(base, exponent, scope)
            case Op("div", (numerator, denominator)):
                return self._compile_quotient(numerator, denominator, scope)
            case Op("cases", args):
                return self._compile_cases(args, scope)
            case Op(name, ()) if name in _KERNEL_BY_CONSTANT:
                return _KERNEL_BY_CONSTANT[name]
            case Op("identity" | "ones", ()):
                raise SymbayesError(UNKNOWN_SIZE_MESSAGE)
            case Op("norm", (array, *order)):
                return self._compile_application(
                    partial(operators.compute_norm, order=_get_norm_order(*order)), (array,), scope
                )
            case Op("matrix", rows):
                return self._compile_block_matrix([row.args for row in rows], scope)
            case Op("tuple", items):
                return self._compile_block_matrix([items], scope)
            case Op("entry", (array, *indices)):
                return self._compile_entry(array, indices, scope)
            case Op("call", (Sym() as function, *arguments)):
                return self._compile_call(function, arguments, node, scope)
            case Op(name, (argument,)) if name in MATRIX_FUNCTION_OPS and ONE not in self.shapes.get_shape(argument):
                return self._compile_application(partial(self._apply_entrywise_function, node), (argument,), scope)
            case Op(name, args) if name in operators.FUNCTION_BY_OP:
                return self._compile_application(operators.FUNCTION_BY_OP[name], args, scope)
            case Op(name, (variable, body, domain)) if name in BINDER_OPS:
                if kernel := self._compile_binder(name, variable, body, domain, scope):
                    return kernel
        raise SymbayesError(f"cannot compute {self.signature.format_expr(node)} numerically: add it to the arguments")

    def _allows_stable_form(self, node: Op) -> bool:
        """Return whether `node` is a scalar or a vector, so that its outermost functions act entrywise."""
        return self.is_scalar(node) or ONE in self.shapes.get_shape(node)

    def _apply_entrywise_function(self, node: Op, matrix: BoundedArray) -> BoundedArray:
        if matrix.shape[-1] == matrix.shape[-2] > 1:
            raise ShapeError(
                f"{self.signature.format_expr(node)} may be a function of the square matrix or of each entry: write the"
                " entries with indices, as in e^{A_{ij}}, or pass the matrix function's value as an argument"
            )
        return operators.FUNCTION_BY_OP[node.name](matrix)

    def _compile_binder(self, name: str, variable: Expr, body: Expr, domain: Expr, scope: Scope) -> Kernel | None:
        if name == "integral":
            is_interval = is_op(domain, *INTERVAL_OPS) and self.is_scalar(variable)
            return self._compile_integral(variable, body, domain, scope) if is_interval else None
        if not is_op(domain, "range") or not (name == "sum" or self.is_scalar(body)):
            return None
        if name == "min_over":
            return self.compile_value(-make_op("max_over", variable, -body, domain), scope)
        body_kernel = self.compile_value(-body if name == "argmin" else body, (*scope, variable))
        if name in ("argmax", "argmin"):
            range_kernel = self.compile_range(domain, scope)

            def evaluate_argmax(frame: Frame) -> BoundedArray:
                if not len(candidates := range_kernel(frame)):
                    raise SymbayesError(f"the {name} over {variable} is undefined because its range is empty")
                inner_frame = frame.bind_variable(frame.align_values(candidates))
                return reductions.compute_argmax(inner_frame.broadcast_value(body_kernel(inner_frame)), candidates)

            return evaluate_argmax
        if (reduction := reductions.REDUCTION_BY_OP.get(name)) is None:
            return None
        lower, upper = (self.compile_value(bound, scope) for bound in domain.args)

        @cache
        def compile_probes() -> list[features.FeatureProbe]:
            return self._compile_probes(features.collect_subterms(body, variable), variable, scope)

        series_options = reductions.SeriesOptions(
            2**14 if _has_step_function(body, variable) else 0,
            2**12 if contains_op(body, "sum", "prod", "integral") else 2**52,
            lambda frame, grid: features.locate_features(compile_probes(), frame, grid, is_discrete=True),
        )
        return lambda frame: reductions.reduce_range(
            reduction, body_kernel, frame, lower(frame), upper(frame), series_options
        )

    def _compile_integral(self, variable: Expr, body: Expr, domain: Expr, scope: Scope) -> Kernel:
        subterms = [term for term in features.collect_subterms(body, variable) if self.is_scalar(term.expr)]
        linear_subterms = [
            t for t in subterms if not t.is_peak and not t.ranges and features.is_linear_in(t.expr, variable)
        ]
        probes = self._compile_probes([term for term in subterms if term not in linear_subterms], variable, scope)
        integrand = quadrature.Integrand(
            self.compile_value(body, (*scope, _SUBINTERVAL_INDEX, variable)),
            [self.compile_value(features.find_linear_root(term.expr, variable), scope) for term in linear_subterms],
            partial(features.locate_features, probes) if probes else None,
            contains_op(body, "integral"),
        )
        lower, upper = (self.compile_value(bound, scope) for bound in domain.args)
        return lambda frame: quadrature.compute_integral(integrand, frame, lower(frame), upper(frame))

    def _compile_probes(
        self, subterms: list[features.FeatureSubterm], variable: Expr, scope: Scope
    ) -> list[features.FeatureProbe]:
        probes = []
        for expr, is_peak, ranges in subterms:
            if self.is_scalar(expr) and not contains_op(expr, "integral"):
                inner_scope, bounds = scope, []
                for index, domain in ranges:
                    lower, upper = (self.compile_value(bound, inner_scope) for bound in as_bounds(domain))
                    bounds.append((lower, upper))
                    inner_scope = (*inner_scope, index)
                probes.append(
                    features.FeatureProbe(self.compile_value(expr, (*inner_scope, variable)), is_peak, bounds)
                )
        return probes

    def _compile_sum(self, terms: tuple[Expr, ...], scope: Scope) -> Kernel:
        first_kernel = self.compile_value(terms[0], scope)
        signed_terms = [("sub", get_operand(term)) if is_op(term, "neg") else ("add", term) for term in terms[1:]]
        kernels = [(name, self.compile_value(term, scope)) for name, term in signed_terms]
        return lambda frame: reduce(
            lambda total, part: total.apply_primitive(part[0], part[1](frame)), kernels, first_kernel(frame)
        )

    def _compile_variable(self, variable: Expr, scope: Scope) -> Kernel:
        key = self.signature.get_size_key(variable) if is_anonymous_size(variable) else self.signature.get_key(variable)
        if isinstance(variable, Sym):
            return lambda frame: frame.arguments[key]
        indices = [self.compile_value(index, scope) for index in as_indexed(variable).indices]
        first_indices = [self.signature.get_first_index(key, axis) for axis in range(len(indices))]
        return self._compile_indexing(lambda frame: frame.arguments[key], key[1], indices, first_indices, variable)

    def _compile_entry(self, array: Expr, indices: list[Expr], scope: Scope) -> Kernel:
        array = array.T if len(indices) == 1 and self.shapes.get_shape(array)[0] == ONE else array
        first_indices = [self.shapes.get_first_index(array, axis) for axis in range(len(indices))]
        index_kernels = [self.compile_value(index, scope) for index in indices]
        return self._compile_indexing(
            self.compile_value(array, scope), 0, index_kernels, first_indices, make_op("entry", array, *indices)
        )

    def _compile_indexing(
        self, array_kernel: Kernel, depth: int, indices: list[Kernel], first_indices: list[int], indexed_expr: Expr
    ) -> Kernel:
        """Index the `depth` leading axes of a family, and then the rows and columns of its members."""
        entry_axis_count = len(indices) - depth

        def move_entry_axes(array: Array) -> Array:
            return np.moveaxis(array, [-2, -1][:entry_axis_count], range(depth, depth + entry_axis_count))[
                (..., *[None] * entry_axis_count)
            ]

        def evaluate_indexing(frame: Frame) -> BoundedArray:
            array = array_kernel(frame).rearrange_entries(move_entry_axes) if entry_axis_count else array_kernel(frame)
            result, is_out_of_range = index_array(array, [index(frame) for index in indices], first_indices)
            if is_out_of_range:
                range_descriptions = (
                    f"{first_index} to {first_index + length - 1}"
                    for first_index, length in zip(first_indices, array.shape, strict=False)
                )
                frame.shared_state.nan_causes.append(
                    f"an index of {self.signature.format_expr(indexed_expr)}"
                    f" is outside {' and '.join(range_descriptions)}"
                )
            return result

        return evaluate_indexing

    def _compile_call(self, function: Sym, arguments: list[Expr], node: Expr, scope: Scope) -> Kernel:
        kernels = [self.compile_value(argument, scope) for argument in arguments]
        has_axes = [[size != ONE for size in self.shapes.get_shape(expr)] for expr in (node, *arguments)]
        return lambda frame: call_function(
            function, frame.shared_state.functions[function, 0], has_axes, [kernel(frame) for kernel in kernels]
        )

    def _compile_block_matrix(self, rows: list[tuple[Expr, ...]], scope: Scope) -> Kernel:
        if len(set(map(len, rows))) > 1:
            raise ShapeError("the rows of a matrix have different lengths")
        kernels = [
            (self._compile_sequence if is_op(item, "seq") else self.compile_value)(item, scope)
            for row in rows
            for item in row
        ]
        if len(kernels) == 1:
            return kernels[0]

        def join_rows(*blocks: Array) -> Array:
            return join_blocks(list(batched(blocks, len(rows[0]), strict=True)))

        return lambda frame: kernels[0](frame).rearrange_entries(join_rows, *(kernel(frame) for kernel in kernels[1:]))

    def _compile_sequence(self, item: Expr, scope: Scope) -> Kernel:
        """Compile the sequence `item` to the horizontal concatenation of its members."""
        variable, member, domain = item.args
        member_kernel, range_kernel = self.compile_value(member, (*scope, variable)), self.compile_range(domain, scope)

        def merge_first_axis(array: Array) -> Array:
            stack = np.moveaxis(array, 0, -2)
            return stack.reshape((*stack.shape[:-2], stack.shape[-2] * stack.shape[-1]))

        def evaluate_sequence(frame: Frame) -> BoundedArray:
            inner_frame = frame.bind_variable(frame.align_values(range_kernel(frame)))
            return inner_frame.broadcast_value(member_kernel(inner_frame)).rearrange_entries(merge_first_axis)

        return evaluate_sequence

    def _compile_power(self, base: Expr, exponent: Expr, scope: Scope) -> Kernel:
        if ONE not in self.shapes.get_shape(exponent):
            return self.compile_value(make_op("exp", make_op("log", base) * exponent), scope)
        if ONE in self.shapes.get_shape(base):
            return self._compile_application(operator.pow, (base, exponent), scope)
        power = get_rational(exponent)
        if power is not None and power.denominator == 1 and -16 <= power < 0:
            return self._compile_product(mul(*[base**-1] * -int(power)), scope)

        def compute_matrix_power(matrix: BoundedArray, exponent_value: BoundedArray) -> BoundedArray:
            if (integer_exponent := _get_uniform_integer(exponent_value)) is None or integer_exponent < 0:
                raise SymbayesError(
                    f"the power of the matrix {self.signature.format_expr(base)} must be an integer"
                    " that is constant across the batch"
                )
            result = matrix if integer_exponent else matrix.coerce_operand(np.eye(matrix.shape[-1]))
            for bit in f"{integer_exponent:b}"[1:]:
                result = result.multiply_matrices(result)
                result = result.multiply_matrices(matrix) if bit == "1" else result
            return result

        return self._compile_application(compute_matrix_power, (base, exponent), scope)

    def _compile_product(self, node: Expr, scope: Scope) -> Kernel:
        scalars, matrix_factors = flatten_product(node, self.shapes)
        if matrix_factors:
            chain_kernel = ProductCompiler(
                self.shapes, lambda subterm: self.compile_value(subterm, scope), self.signature.format_expr
            ).compile_chain(matrix_factors)
            if not scalars:
                return chain_kernel
            scale_kernel = self.compile_value(mul(*scalars), scope)
            return lambda frame: scale_kernel(frame) * chain_kernel(frame)
        logs = [scalar for scalar in scalars if _is_logarithm(scalar)]
        if not logs or logs == scalars:
            # Multiply the constants first, so that only one multiplication involves an array.
            sorted_factors = sorted(scalars, key=lambda scalar: bool(get_free_variables(scalar)))
            return self._compile_application(
                lambda *factors: reduce(operator.mul, factors), tuple(sorted_factors), scope
            )
        weight = mul(*(scalar for scalar in scalars if scalar not in logs))
        return self._compile_application(_multiply_by_logarithm, (weight, mul(*logs)), scope)

    def _compile_quotient(self, numerator: Expr, denominator: Expr, scope: Scope) -> Kernel:
        """Compile a quotient. For `f(j) / sum_k f(k)` with j free, `f` is evaluated once for both sides."""
        if scope and (axis := self.signature.indices.get(scope[-1])) and len(scope) <= len(self.signature.indices):
            total = make_op("sum", scope[-1], numerator, make_op("range", *axis))
            if normalize_bound_variables(total) == normalize_bound_variables(denominator):
                numerator_kernel = self.compile_value(numerator, scope)
                return lambda frame: (
                    (terms := frame.broadcast_value(numerator_kernel(frame))) / terms.reduce_axis("add", 0)
                )
        return self._compile_application(operator.truediv, (numerator, denominator), scope)

    def _compile_cases(self, args: tuple[Expr, ...], scope: Scope) -> Kernel:
        """Compile a piecewise expression to a kernel that is NaN where no condition holds.

        If a condition requires a positive definite matrix, that is recorded as the cause of the NaN.
        """
        pairs = [
            (self.compile_value(v, scope), self._compile_statement(c, scope)) for v, c in batched(args, 2, strict=True)
        ]
        matrices = [as_binary(part).left for part in walk(args[-1]) if is_op(part, "succ")]

        def evaluate_cases(frame: Frame) -> BoundedArray:
            truth_values = []
            for _, condition in pairs:
                truth_values.append(condition(frame))
                if is_exhaustive := bool((truth_values[-1] == logic.TRUE).all()):
                    break
            if matrices and not is_exhaustive:
                frame.shared_state.nan_causes.append(
                    f"{self.signature.format_expr(matrices[0])} is not symmetric positive definite"
                )
            result = frame.arithmetic.convert_number(math.nan)
            for (value, _), truth in reversed(list(zip(pairs, truth_values, strict=False))):
                is_true = truth == logic.TRUE
                if is_true.any() or not is_true.size:
                    result = value(frame) if is_true.all() else value(frame).where(is_true, result)
                if not (is_true | (truth == logic.FALSE)).all():
                    is_unknown = (truth == logic.UNKNOWN) | (truth == logic.UNDECIDED)
                    result = result.where(truth != logic.MISSING, math.nan).mark_unknown(is_unknown)
            return result

        return evaluate_cases


def _has_step_function(body: Expr, index: Expr) -> bool:
    """Return whether `body` rounds a function of `index`, other than to test that `index` is an integer."""
    step_nodes = (node for node in walk(body) if is_op(node, "mod", "floor", "ceil") and node.args != (index,))
    return any(index in get_free_symbols(node) for node in step_nodes)


def _get_uniform_integer(value: BoundedArray) -> int | None:
    """Return the integer that every entry of `value` equals exactly, or `None`."""
    floats, error = value.round_to_floats()
    distinct_values = np.unique(floats)
    is_integer = distinct_values.size == 1 and distinct_values[0].is_integer() and not np.any(error)
    return int(distinct_values[0]) if is_integer else None


def _multiply_by_logarithm(weight: BoundedArray, log: BoundedArray) -> BoundedArray:
    """Return `weight * log`, with 0 log 0 = 0."""
    product, order = weight * log, weight.compare_entries(weight.coerce_operand(0))
    if not ((order == EQUAL) | (order == UNDECIDED)).any():
        return product
    return product.where(order != EQUAL, 0).mark_unknown((order == UNDECIDED) & ~np.isfinite(log.round_to_floats()[0]))


def _is_logarithm(expr: Expr) -> bool:
    match expr:
        case Op("div" | "neg", (operand, *_)):
            return _is_logarithm(operand)
    return is_op(expr, "log")


def _get_norm_order(order: Expr | None = None) -> float | None:
    if order is None or is_op(order, "frobenius"):
        return None
    if (degree := math.inf if order == INFINITY else get_rational(order)) is None:
        raise SymbayesError(f"the order of a norm must be a number or infinity, not {order}")
    return float(degree)
