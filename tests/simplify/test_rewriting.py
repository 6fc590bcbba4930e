import random

import pytest

from symbayes.expr import Num, Op, Sym, count_nodes
from symbayes.parsing import parse, parse_formulas
from symbayes.prover import are_equal
from symbayes.simplify import combine_fractions, expand_expr, factor_expr, find_closed_form, simplify_expr

SIMPLIFICATION_CASES = [
    (r"1 \cdot x + 0", "x"),
    (r"\frac{\lambda}{2} \cdot 2 w_i", r"\lambda w_i"),
    (r"x^1 + x + y^0", "2 x + 1"),
    (r"a + (-b) - (-c)", "a - b + c"),
    (r"x^{2 - 1} \cdot 2", "2 x"),
    (r"\frac{a b}{a c}", r"\frac{b}{c}"),
    (r"\frac{60}{90} \cdot \frac{1}{60}", r"\frac{1}{90}"),
    (r"0.5 \cdot 0.2 + 0.3", "0.4"),
    (r"\sqrt{4 / 9} + e^{\log u}", r"\frac{2}{3} + u"),
    (r"e^a e^{-a} + e^{-a} \cdot (-1)", "1 - e^{-a}"),
    (r"-\frac{1}{2 \sigma^2} \cdot 2 (x - \mu) \cdot (-1)", r"\frac{x - \mu}{\sigma^2}"),
    (r"\mathbf{I} \mathbf{x} \cdot 2", r"2 \mathbf{x}"),
    (r"\mathbf{A} \mathbf{A}^{-1} \mathbf{x}", r"\mathbf{x}"),
    (r"(\mathbf{A}^T)^T \mathbf{x} + \mathbf{A} \mathbf{x}", r"2 \mathbf{A} \mathbf{x}"),
    (r"c c \mathbf{I} \mathbf{I}", r"c^2 \mathbf{I}"),
]
FIXED_POINT_CASES = [
    r"\frac{P(A \mid B) P(B)}{P(A)}",
    r"\frac{1}{N} \sum_{n=1}^N x_n",
    r"b (y + x) a",
    r"a - (b - c)",
    r"\sqrt{2}",
    r"\lambda \mathbf{I}",
    r"\mathbf{A} \mathbf{B} \mathbf{A}",
    r"\exp(\mathbf{A}) \exp(\mathbf{B})",
    r"\mathbf{x}^T \mathbf{A} \mathbf{x} \mathbf{x}",
]
REARRANGEMENT_CASES = [
    (expand_expr, r"(x + y)^2 - 2 (x - 1) y", r"x^2 + y^2 + 2 y"),
    (
        expand_expr,
        r"\|\mathbf{x} - \mathbf{b}\|^2",
        r"\mathbf{x}^T \mathbf{x} - 2 \mathbf{x}^T \mathbf{b} + \mathbf{b}^T \mathbf{b}",
    ),
    (expand_expr, r"2 E[(X + 1)^2] - E[(X + 1)^2]", r"E[(X + 1)^2]"),
    (factor_expr, r"p - p^2", r"p (1 - p)"),
    (factor_expr, r"\frac{a^2 + a b + b^2}{3} - \left(\frac{a + b}{2}\right)^2", r"\frac{(a - b)^2}{12}"),
    (
        factor_expr,
        r"2 \mathbf{A}^T \mathbf{A} \mathbf{x} - 2 \mathbf{A}^T \mathbf{b}",
        r"2 \mathbf{A}^T (\mathbf{A} \mathbf{x} - \mathbf{b})",
    ),
    (combine_fractions, r"\frac{1}{p} + \frac{1}{1 - p}", r"\frac{1}{p (1 - p)}"),
    (combine_fractions, r"\frac{1}{0}", r"\frac{1}{0}"),
]


@pytest.mark.parametrize(
    ("source", "expected"), [*SIMPLIFICATION_CASES, *zip(FIXED_POINT_CASES, FIXED_POINT_CASES, strict=True)]
)
def test_simplify_returns_expected_tree(source, expected):
    assert simplify_expr(parse(source)) == parse(expected)


def test_simplify_drops_transpose_of_symmetric_matrix_only():
    (source, expected), context, _ = parse_formulas(
        [r"\mathbf{A}^T \mathbf{B}^T", r"\mathbf{A} \mathbf{B}^T"], [r"\mathbf{A} \succ 0"]
    )
    assert simplify_expr(source, context) == expected


@pytest.mark.parametrize(("rewrite", "source", "expected"), REARRANGEMENT_CASES)
def test_rearrangement_returns_expected_tree(rewrite, source, expected):
    assert rewrite(parse(source)) == parse(expected)


@pytest.mark.parametrize(
    ("source", "expected", "assumptions"),
    [
        (r"\int_0^1 12 x^3 (1 - x) \, dx", r"\frac{3}{5}", []),
        (r"\int_0^b \frac{2 x^2}{b^2} \, dx", r"\frac{2 b}{3}", []),
        (r"\int_0^\infty x \lambda e^{-\lambda x} \, dx", r"\frac{1}{\lambda}", [r"\lambda > 0"]),
        (r"\int_0^t \lambda e^{-\lambda x} \, dx", r"1 - e^{-\lambda t}", [r"\lambda > 0"]),
        (r"\sum_{k=1}^\infty k 2^{-k}", "2", []),
        (r"\sum_{k=1}^n k", r"\frac{n (n + 1)}{2}", []),
        (r"\operatorname{Var}[X]", r"\frac{(b - a)^2}{12}", [r"X \sim \mathcal{U}(a, b)"]),
        (r"\int_0^\infty x \lambda e^{-\lambda x} \, dx", None, []),
        (r"\sum_{k=1}^n \frac{1}{k}", None, []),
        (r"E[X]", None, []),
    ],
)
def test_find_closed_form_returns_expected_tree_or_none(source, expected, assumptions):
    [tree], context, _ = parse_formulas([source], assumptions)
    assert find_closed_form(tree, context) == (expected and parse(expected))


def generate_scalar(rng, depth):
    if not depth:
        return rng.choice([Sym("x"), Sym("y"), Num(0), Num(1), Num(2), Num(3)])
    a, b = (generate_scalar(rng, rng.randrange(depth)) for _ in "ab")
    u, v = generate_vector(rng, depth - 1), generate_vector(rng, 0)
    return rng.choice([a + b, a - b, a * b, Op("mul", (a, b)), a / b, -a, a ** rng.randrange(-2, 3), u.T * v])


def generate_vector(rng, depth):
    if not depth:
        return Sym(rng.choice("uv"), "bold")
    u, v, c = generate_vector(rng, depth - 1), generate_vector(rng, 0), generate_scalar(rng, depth - 1)
    matrix = rng.choice([Sym("A", "bold"), Sym("A", "bold") ** -1, Sym("B", "bold").T, Op("identity")])
    return rng.choice([u + v, u - v, c * u, u * c, Op("mul", (c, u)), u / c, matrix * u])


@pytest.mark.parametrize("rewrite", [simplify_expr, expand_expr, factor_expr, combine_fractions])
def test_rewrite_preserves_value(rewrite):
    rng, changed_count = random.Random(0), 0
    for _ in range(300):
        expr = rng.choice([generate_scalar, generate_vector])(rng, 3)
        if are_equal(expr, expr):  # Otherwise it divides by zero.
            result = rewrite(expr)
            assert are_equal(expr, result), (str(expr), str(result))
            changed_count += count_nodes(result) != count_nodes(expr)
    assert changed_count > 100
