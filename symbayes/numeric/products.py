"""Products of matrices: an inverse becomes a solve, and the inverse of a Gram matrix a least-squares problem."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from symbayes.analysis import ShapeInference
from symbayes.expr import ONE, Expr, Op, add, get_operands, is_op, make_op, mul
from symbayes.expr.views import get_operand
from symbayes.numeric import least_squares
from symbayes.numeric.estimates import FLOAT_ARITHMETIC, Estimate
from symbayes.numeric.frames import Frame, Kernel
from symbayes.numeric.least_squares import LeastSquaresBlock, NoSquareRootError
from symbayes.numeric.values import BoundedArray

_LeastSquaresKernel = Callable[[Frame], tuple[BoundedArray, bool]]
CompileFunction = Callable[[Expr], Kernel]


class MatrixFactor(NamedTuple):
    """One vector or matrix in a product."""

    base: Expr
    is_transposed: bool = False
    is_inverted: bool = False

    @property
    def matrix(self) -> Expr:
        """The factor without its inversion: the matrix that is multiplied by or solved with."""
        return self.base.T if self.is_transposed else self.base

    @property
    def expr(self) -> Expr:
        return self.matrix**-1 if self.is_inverted else self.matrix

    @property
    def transposed(self) -> MatrixFactor:
        return self._replace(is_transposed=not self.is_transposed)


ProductFactors = tuple[list[Expr], list[MatrixFactor]]
"""The scalar factors of a product, and its matrix factors in order."""


def flatten_product(expr: Expr, shapes: ShapeInference) -> ProductFactors:
    """Return the factors of `expr`. A proper subproduct that is a scalar, such as `x^T y`, is a scalar factor."""
    scalars: list[Expr] = []
    factors: list[MatrixFactor] = []
    for operand in get_operands(expr, "mul"):
        operand_scalars, operand_factors = (
            ([operand], []) if shapes.is_scalar(operand) else _flatten_factor(operand, shapes)
        )
        scalars += operand_scalars
        factors += operand_factors
    remaining_factors: list[MatrixFactor] = []
    for factor in factors:
        remaining_factors.append(factor)
        row_indices = [
            index
            for index, earlier_factor in enumerate(remaining_factors)
            if shapes.get_shape(earlier_factor.matrix)[0] == ONE
        ]
        if (
            row_indices
            and shapes.get_shape(factor.matrix)[1] == ONE
            and len(remaining_factors) - row_indices[-1] < len(factors)
        ):
            scalars.append(mul(*(member.expr for member in remaining_factors[row_indices[-1] :])))
            del remaining_factors[row_indices[-1] :]
    return scalars, [factor for factor in remaining_factors if not is_op(factor.base, "identity")] or remaining_factors[
        :1
    ]


def _flatten_factor(expr: Expr, shapes: ShapeInference) -> ProductFactors:
    match expr:
        case Op("mul"):
            return flatten_product(expr, shapes)
        case Op("neg" | "div" as name, (operand, *divisor)):
            scalars, factors = _flatten_factor(operand, shapes)
            return [*scalars, -ONE if name == "neg" else ONE / divisor[0]], factors
        case Op("transpose", (operand,)):
            scalars, factors = _flatten_factor(operand, shapes)
            return scalars, [factor.transposed for factor in reversed(factors)]
        case Op("pow", (base, power)) if power == -ONE:
            scalars, factors = _flatten_factor(base, shapes)
            if len(factors) > 1:
                return [], [MatrixFactor(base, is_inverted=True)]
            return [ONE / scalar for scalar in scalars], [factors[0]._replace(is_inverted=not factors[0].is_inverted)]
    return [], [MatrixFactor(expr)]


class GramTerm(NamedTuple):
    """The term `scale * design^T weight design` of a Gram matrix. With an empty `design` it is a penalty."""

    scale: Expr
    weight: MatrixFactor | None
    design: list[MatrixFactor]

    @property
    def right_side_prefix(self) -> list[MatrixFactor]:
        """The factors with which a term of the right side starts if it belongs to this Gram term."""
        return [*(factor.transposed for factor in reversed(self.design)), *filter(None, [self.weight])]


class ProductCompiler:
    """Compiles products of matrices. `format_expr` prints a subterm for an error message."""

    def __init__(
        self, shapes: ShapeInference, compile_subterm: CompileFunction, format_expr: Callable[[Expr], str]
    ) -> None:
        self.shapes, self.compile_subterm, self.format_expr = shapes, compile_subterm, format_expr

    def compile_chain(self, factors: Sequence[MatrixFactor]) -> Kernel:
        """Compile the product of `factors`, starting at the end that is a vector to avoid matrix-matrix products."""
        first_factor, remaining_factors = factors[0], factors[1:]
        if not remaining_factors:
            return self._compile_single_factor(first_factor)
        starts_with_row, ends_with_column = (
            self.shapes.get_shape(first_factor.matrix)[0] == ONE,
            self.shapes.get_shape(remaining_factors[-1].matrix)[1] == ONE,
        )
        if not ends_with_column and (starts_with_row or _has_trailing_inverse(factors)):
            transposed_kernel = self.compile_chain([factor.transposed for factor in reversed(factors)])
            return lambda frame: transposed_kernel(frame).transpose()
        right = self.compile_chain(remaining_factors)
        if is_op(first_factor.base, "diag") and ONE in self.shapes.get_shape(get_operand(first_factor.base)):
            entries, name = (
                self._compile_column(get_operand(first_factor.base)),
                "div" if first_factor.is_inverted else "mul",
            )
            return lambda frame: right(frame).apply_primitive(name, entries(frame))
        if first_factor.is_inverted:
            return self._compile_solve(first_factor, remaining_factors, right)
        left = self.compile_subterm(first_factor.matrix)
        return lambda frame: left(frame).multiply_matrices(right(frame))

    def _compile_single_factor(self, factor: MatrixFactor) -> Kernel:
        """Compile one `factor`. An explicit inverse is computed by solving for the identity."""
        if not factor.is_inverted:
            return self.compile_subterm(factor.matrix)
        identity = make_op("identity", self.shapes.get_shape(factor.base)[0])
        return self._compile_solve(factor, [MatrixFactor(identity)], self.compile_subterm(identity))

    def _compile_column(self, vector: Expr) -> Kernel:
        return self.compile_subterm(vector if self.shapes.get_shape(vector)[1] == ONE else vector.T)

    def _compile_solve(self, inverse: MatrixFactor, remaining_factors: Sequence[MatrixFactor], right: Kernel) -> Kernel:
        matrix = self.compile_subterm(inverse.matrix)
        least_squares_kernel = self._compile_least_squares(inverse.base, remaining_factors)

        def solve_system(frame: Frame) -> tuple[BoundedArray, bool]:
            if least_squares_kernel and frame.arithmetic is FLOAT_ARITHMETIC:
                with suppress(NoSquareRootError):
                    return least_squares_kernel(frame)
            return matrix(frame).solve_system(right(frame))

        def evaluate_solution(frame: Frame) -> BoundedArray:
            solution, is_singular = solve_system(frame)
            if is_singular:
                frame.shared_state.nan_causes.append(f"{self.format_expr(inverse.base)} is singular at these values")
            return solution

        return evaluate_solution

    def _expand_terms(self, factors: Sequence[MatrixFactor]) -> list[ProductFactors]:
        """Return the terms of the product of `factors`, distributed over a leading sum."""
        first_factor = factors[0]
        if not is_op(first_factor.base, "add") or first_factor.is_inverted:
            return [([], list(factors))]
        parts = (
            flatten_product(part.T if first_factor.is_transposed else part, self.shapes)
            for part in first_factor.base.args
        )
        return [
            ([*scale, *inner_scalars], remaining_factors)
            for scale, part in parts
            for inner_scalars, remaining_factors in self._expand_terms([*part, *factors[1:]])
        ]

    def _find_gram_terms(self, gram: Expr) -> list[GramTerm] | None:
        scalars, gram_factors = flatten_product(gram, self.shapes)
        blocks = []
        for scale, factors in self._expand_terms(gram_factors):
            half_length = len(factors) // 2
            design = factors[len(factors) - half_length :]
            block = GramTerm(mul(*scalars, *scale), factors[half_length] if len(factors) % 2 else None, design)
            if block.right_side_prefix[:half_length] != factors[:half_length]:
                return None
            blocks.append(block)
        return blocks if any(block.design for block in blocks) else None

    def _compile_least_squares(
        self, gram: Expr, remaining_factors: Sequence[MatrixFactor]
    ) -> _LeastSquaresKernel | None:
        """Compile `gram^{-1}` times `remaining_factors` as a least-squares problem, or return `None` if `gram` is not a
        Gram matrix.

        The condition number of that problem is the square root of the condition number of `gram`.
        """
        if (blocks := self._find_gram_terms(gram)) is None:
            return None
        targets: list[list[Expr]] = [[] for _ in blocks]
        extra_terms: list[Expr] = []
        for scale, factors in self._expand_terms(remaining_factors):
            matching_indices = (
                n
                for n, block in enumerate(blocks)
                if block.design and factors[: len(block.right_side_prefix)] == block.right_side_prefix
            )
            block_index = next(matching_indices, None)
            if block_index is None or len(factors) == len(blocks[block_index].right_side_prefix):
                extra_terms.append(mul(*scale, *(factor.expr for factor in factors)))
            else:
                targets[block_index].append(
                    mul(*scale, *(factor.expr for factor in factors[len(blocks[block_index].right_side_prefix) :]))
                )
        parts = [self._compile_block(block, terms) for block, terms in zip(blocks, targets, strict=True)]
        extra_kernel = self._compile_float_kernel(add(*extra_terms)) if extra_terms else None
        return lambda frame: least_squares.solve_least_squares(
            [part(frame) for part in parts], extra_kernel and extra_kernel(frame)
        )

    def _compile_float_kernel(self, expr: Expr) -> Callable[[Frame], Estimate]:
        """Compile `expr` for least squares, which runs only in float arithmetic."""
        return cast("Callable[[Frame], Estimate]", self.compile_subterm(expr))

    def _compile_block(self, block: GramTerm, terms: list[Expr]) -> Callable[[Frame], LeastSquaresBlock]:
        weight = block.weight
        identity = [MatrixFactor(make_op("identity", self.shapes.get_shape(weight.base)[0]))] if weight else []
        design = self._compile_float_kernel(mul(*(factor.expr for factor in block.design or identity)))
        scale = self._compile_float_kernel(block.scale)
        target = self._compile_float_kernel(add(*terms)) if terms else None
        whitener_kernel = self._compile_whitener(weight)

        def evaluate_block(frame: Frame) -> LeastSquaresBlock:
            whiten = whitener_kernel(frame)
            return LeastSquaresBlock(scale(frame), whiten(design(frame)), whiten(target(frame)) if target else None)

        return evaluate_block

    def _compile_whitener(self, weight: MatrixFactor | None) -> Callable[[Frame], Callable[[Estimate], Estimate]]:
        if weight is None or is_op(weight.base, "identity"):
            return lambda frame: lambda rows: rows
        if is_op(weight.base, "diag") and ONE in self.shapes.get_shape(vector := get_operand(weight.base)):
            entries = self._compile_float_kernel(vector if self.shapes.get_shape(vector)[1] == ONE else vector.T)
            return lambda frame: least_squares.build_diagonal_whitener(
                1 / entries(frame) if weight.is_inverted else entries(frame)
            )
        matrix = self._compile_float_kernel(weight.base)
        return lambda frame: least_squares.build_matrix_whitener(matrix(frame), weight.is_inverted)


def _has_trailing_inverse(factors: Sequence[MatrixFactor]) -> bool:
    return factors[-1].is_inverted and not factors[0].is_inverted
