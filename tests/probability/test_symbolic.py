"""The Python constructors build the same trees as the LaTeX parser."""

import pytest

from symbayes.coercion import parse
from symbayes.expr import SymbayesError
from symbayes.probability import (
    Cov,
    E,
    P,
    Product,
    Sum,
    Var,
    family,
    has_shape,
    independent,
    p,
    partition,
    symbol,
    symbols,
    union,
    vector,
)
from symbayes.problems import derive
from symbayes.verification import verify

A, B, C, X, Y, Z, N, M = symbols("A B C X Y Z N M")
a, j, k, x, y, lam = symbols(r"a, j, k, x, y, \lambda")
w, Phi = vector("w"), vector("Φ")

EQUIVALENT_FORMS = [
    (P(A & B), r"P(A \cap B)"),
    (P(A, B), "P(A, B)"),
    (P(~A | B & C), r"P(A^c \mid B \cap C)"),
    (P(A, B | C, X), r"P(A, B \mid C, X)"),
    (P(union(A, B, C) | X), r"P(A \cup B \cup C \mid X)"),
    (P(~(A & B)), r"P((A \cap B)^c)"),
    (P(B[j] | A), r"P(B_j \mid A)"),
    (P((a < X) & (X <= 2)), r"P(a < X \le 2)"),
    (P((0 < X) & (X < 1)), r"P(0 < X < 1)"),  # noqa: SIM300
    (P(r"a < X \le 2"), r"P(a < X \le 2)"),
    (P(X.equals(1) | (Y > 0)), r"P(X = 1 \mid Y > 0)"),
    (P(symbol("Head") & A), r"P(\text{Head} \cap A)"),
    (p(x | y), r"p(x \mid y)"),
    (E(X * Y) - E(X) * E(Y), r"\mathbb{E}[XY] - \mathbb{E}[X] \mathbb{E}[Y]"),
    (E(X**2 | Y, Z), r"\mathbb{E}[X^2 \mid Y, Z]"),
    (Var(a * X + 0.5), r"\operatorname{Var}[a X + 0.5]"),
    (Cov(X, Y | Z), r"\operatorname{Cov}[X, Y \mid Z]"),
    (Sum(P(A | B[k]) * P(B[k]), k, 1, N), r"\sum_{k=1}^N P(A \mid B_k) P(B_k)"),
    (Sum(p(x, y), y), r"\sum_y p(x, y)"),
    (Product(x[k], k, 1, N), r"\prod_{k=1}^N x_k"),
    (lam * w.T @ Phi @ w, r"\lambda \mathbf{w}^\top \boldsymbol{\Phi} \mathbf{w}"),
    (has_shape(Phi, N, M), r"\boldsymbol{\Phi} \in \mathbb{R}^{N \times M}"),
    (partition(family(B, N)), r"B_1, \dots, B_N \text{ partition } S"),
    (partition(A, B, C, of=r"\Omega"), r"A, B, C \text{ partition } \Omega"),
    (independent(A, B), r"A \perp B"),
    (independent(X, Y | Z), r"X \perp Y \mid Z"),
    (independent(X, Y, Z), r"X, Y, Z \text{ independent}"),
    (independent(family(X, N)), r"X_1, \dots, X_N \text{ independent}"),
]


@pytest.mark.parametrize(("built_expr", "latex"), EQUIVALENT_FORMS, ids=[latex for _, latex in EQUIVALENT_FORMS])
def test_constructor_matches_parser(built_expr, latex):
    assert built_expr == parse(latex)


def test_bounds_print_as_chain():
    assert str(P((X > 0) & (X <= 1))) == "P(0 < X ≤ 1)"


def test_trees_are_derived_and_verified():
    parts = partition(family(B, N))
    derivation = derive(P(A), in_terms_of=[P(A | B[k]), P(B[k])], given=parts)
    assert derivation.result == Sum(P(A | B[k]) * P(B[k]), k, 1, N)
    claim = P(A & B).equals(P(A) * P(B))
    assert verify(claim, given=independent(A, B))
    assert not verify(claim)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: P(A | B | C), "for a union"),
        (lambda: P(A | B, C | X), "only once"),
        (lambda: E(X + (Y | Z)), "denotes conditioning"),
        (lambda: P(union(A | B, C)), "denotes conditioning"),
        (lambda: P(X == 1), "equals"),
        (lambda: P(0 < X < 1), "no truth value"),
        (lambda: P(), "needs an event"),
        (lambda: Cov(X), "expected 2"),
        (lambda: independent(X), "two or more"),
        (lambda: Sum(x, k, 1), "both `first` and `last`"),
        (lambda: symbol("x + 1"), "not a variable name"),
    ],
)
def test_constructor_rejects_invalid_input(build, message):
    with pytest.raises(SymbayesError, match=message):
        build()
