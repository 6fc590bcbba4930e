"""The symbolic derivative of a seeded random formula equals the derivative that the models compute."""

from random import Random

import pytest

from symbayes.coercion import parse_with_assumptions
from symbayes.expr import Op
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.proof import Derivation
from symbayes.simplify.layout import has_derivative
from symbayes.tactics.differentiation import differentiate_expr

SCALAR_PRODUCTIONS = [
    "(S + S)",
    "(S - S)",
    r"(S) \cdot (S)",
    "(S)^2",
    r"\frac{S}{1 + (S)^2}",
    r"\exp(S)",
    r"\log(1 + (S)^2)",
    r"\sin(S)",
]
ARRAY_TO_SCALAR_PRODUCTIONS = [
    r"(V)^\top (V)",
    r"\| V \|^2",
    r"\operatorname{tr}(M)",
    r"\det(M)",
    r"\| M \|_F^2",
    r"(V)^\top (M) (V)",
]
VECTOR_PRODUCTIONS = ["(V - V)", "(M) (V)", "2 (V)", r"(V) \odot (V)", r"\tanh(V)"]
MATRIX_PRODUCTIONS = ["(M + M)", "(M) (M)", r"(M)^\top", r"(V) (V)^\top"]
SHAPE_ASSUMPTIONS = [rf"\mathbf{{{name}}} \in \mathbb{{R}}^{{d \times d}}" for name in "AX"]
SHAPE_ASSUMPTIONS += [rf"\mathbf{{{name}}} \in \mathbb{{R}}^d" for name in "bx"]
DOUBLE_SUM_TEMPLATE = r"\sum_{i=1}^m \sum_{j=1}^m S"
GRAMMAR_BY_VARIABLE = {
    # For each variable: the start symbol, the productions of each sort, and its terminals.
    "x": ("S", {"S": SCALAR_PRODUCTIONS}, {"S": ["x", "x", "a", "2"]}),
    "w_i": (DOUBLE_SUM_TEMPLATE, {"S": SCALAR_PRODUCTIONS[:4]}, {"S": ["w_i", "w_j", "a_j"]}),
    "W_{ij}": (DOUBLE_SUM_TEMPLATE, {"S": SCALAR_PRODUCTIONS[:4]}, {"S": ["W_{ij}", "W_{ji}", "a_j"]}),
    r"\mathbf{x}": (
        "S",
        {
            "S": [*ARRAY_TO_SCALAR_PRODUCTIONS[:2], ARRAY_TO_SCALAR_PRODUCTIONS[-1]],
            "V": VECTOR_PRODUCTIONS,
            "M": MATRIX_PRODUCTIONS[:3],
        },
        {"V": [r"\mathbf{x}", r"\mathbf{x}", r"\mathbf{b}"], "M": [r"\mathbf{A}"]},
    ),
    r"\mathbf{X}": (
        "S",
        {"S": ARRAY_TO_SCALAR_PRODUCTIONS, "V": VECTOR_PRODUCTIONS, "M": MATRIX_PRODUCTIONS},
        {"V": [r"\mathbf{b}"], "M": [r"\mathbf{X}", r"\mathbf{X}", r"\mathbf{A}"]},
    ),
}


def generate_formula(text, productions, leaves, depth, random):
    def expand_symbol(symbol):
        if symbol not in productions:
            return symbol
        if depth == 0:
            return random.choice(leaves[symbol])
        return generate_formula(random.choice(productions[symbol]), productions, leaves, depth - 1, random)

    return "".join(map(expand_symbol, text))


@pytest.mark.parametrize("variable", GRAMMAR_BY_VARIABLE)
@pytest.mark.parametrize("seed", range(6))
def test_derivative_agrees_with_models(variable, seed):
    body = generate_formula(*GRAMMAR_BY_VARIABLE[variable], 2, Random(seed))
    (start,), context, _ = parse_with_assumptions(
        rf"\frac{{\partial}}{{\partial {variable}}} \left({body}\right)",
        given=SHAPE_ASSUMPTIONS if "mathbf" in variable else (),
    )
    derivation = differentiate_expr(Derivation.from_expr(start, context))
    assert not has_derivative(derivation.result)
    assert (
        find_counterexample(Op("eq", (start, derivation.result)), context, budget=30_000).status
        is not SearchStatus.FALSIFIED
    )
