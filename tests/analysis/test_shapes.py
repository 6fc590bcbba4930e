"""Ranks, shapes and the ranges of indices."""

import pytest

from symbayes.analysis import ShapeInference, is_anonymous_size
from symbayes.expr import AmbiguousShapeError, ShapeError, Sym, is_op, serialize, walk
from symbayes.parsing import parse_formulas


def infer_shapes(formula, *assumptions, queries=()):
    parsed = parse_formulas([formula, *queries], assumptions)
    return ShapeInference(parsed.context, parsed.formulas[0]), *parsed.formulas


@pytest.mark.parametrize(
    ("formula", "name", "rank"),
    [
        (r"\mathbf{A}\mathbf{x}", r"\mathbf{A}", 2),
        (r"\mathbf{x}^T A \mathbf{x}", "A", 2),
        (r"C \mathbf{A}\mathbf{x}", "C", 0),
        (r"y = w^T x", "x", 1),
        (r"y = w^T x", "y", 0),
        (r"\sum_{i=1}^n w^T x_i", "x_i", 1),
        (r"w^T x = \sum_{i=1}^n w_i x_i", "x_i", 0),
        (r"(\mu - \mu_0)^T (\mu - \mu_0)", r"\mu_0", 1),
        (r"X^T X + \lambda I", r"\lambda", 0),
        (r"\mathbf{Y} - \mathbf{X}\boldsymbol\beta", r"\mathbf{Y}", 1),
        (r"\mathbf{Y} - \mathbf{X}\mathbf{B}", r"\mathbf{Y}", 2),
    ],
)
def test_rank_follows_font_and_usage(formula, name, rank):
    shapes, _, queries = infer_shapes(formula, queries=[name])
    assert shapes.get_rank(queries) == rank


@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        (r"\mathbf{A}^T\mathbf{A}", ("d", "d")),
        (r"\mathbf{A}\mathbf{x}", ("n", "1")),
        (r"\mathbf{A}\mathbf{x}^T\mathbf{x}", ("n", "d")),
        (r"\nabla_\mathbf{A} \mathrm{tr}(\mathbf{A}\mathbf{B})", ("n", "d")),
        (r"\begin{pmatrix}\mathbf{A} \\ \mathbf{x}^T\end{pmatrix}", ("add(n, 1)", "d")),
    ],
)
def test_shape_follows_declaration(formula, shape):
    shapes, expr = infer_shapes(formula, r"\mathbf{A} \in \mathbb{R}^{n \times d}")
    assert tuple(map(serialize, shapes.get_shape(expr))) == shape
    assert not shapes.size_constraints


def test_undeclared_shapes_are_most_general():
    shapes, expr = infer_shapes(r"\mathbf{A}\mathbf{B}")
    rows, columns = shapes.get_shape(expr)
    assert is_anonymous_size(rows) and is_anonymous_size(columns) and rows != columns


def test_declared_sizes_that_must_be_equal_are_listed():
    shapes, _ = infer_shapes(r"\mathbf{A}\mathbf{A}", r"\mathbf{A} \in \mathbb{R}^{n \times d}")
    assert shapes.size_constraints == [(Sym("d"), Sym("n"))]


@pytest.mark.parametrize(
    ("formula", "is_ambiguous"),
    [
        (r"\mathbf{x} + \mathbf{x}^T", False),
        (r"\mathbf{x}\mathbf{x}^T = 1", False),
        (r"x x^T = 1", False),
        (r"\|x\| = x + 1", True),
    ],
)
def test_incompatible_shapes_raise_shape_error(formula, is_ambiguous):
    with pytest.raises(ShapeError) as raised:
        infer_shapes(formula)
    assert isinstance(raised.value, AmbiguousShapeError) == is_ambiguous


@pytest.mark.parametrize(
    ("formula", "axis"),
    [
        (r"\sum_{t=2}^T (x_t - x_{t-1})^2", ("1", "T")),
        (r"\sum_{i=1}^{n-1} (x_{i+1} - x_i)", ("1", "n")),
        (r"x_0 + \sum_{j=1}^M x_j", ("0", "M")),
        (r"\mathbf{x}^T\mathbf{a} + x_0 = \sum_{j=1}^M x_j a_j", ("1", "M")),
    ],
)
def test_index_range_covers_all_uses(formula, axis):
    shapes, _ = infer_shapes(formula)
    assert tuple(map(serialize, shapes.find_index_range(Sym("x")[Sym("k")], 0))) == axis


def test_subscript_without_range_is_label():
    assert infer_shapes(r"\mu_x + \mu_i + \sum_c \mu_c")[0].labels == {Sym("x")}


def test_unsized_identity_gets_conforming_size():
    shapes, expr = infer_shapes(r"\mathbf{I} + \mathbf{A}^T\mathbf{A}", r"\mathbf{A} \in \mathbb{R}^{n \times d}")
    assert [node.args for node in walk(shapes.fill_sizes(expr)) if is_op(node, "identity")] == [(Sym("d"),)]


@pytest.mark.parametrize(("declarations", "is_square"), [([], True), ([r"Q \in \mathbb{R}^{n \times k}"], False)])
def test_orthogonal_matrix_is_square_unless_declared_otherwise(declarations, is_square):
    shapes, matrix = infer_shapes("Q", r"Q \text{ orthonormal}", *declarations)
    row_count, column_count = shapes.get_shape(matrix)
    assert (row_count == column_count) == is_square
    assert not shapes.assumed_size_constraints
