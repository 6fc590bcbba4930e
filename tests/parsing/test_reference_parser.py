"""Compare the parser and the printer with latex2sympy2, an independent parser of elementary algebra."""

import random

import pytest
import sympy
from latex2sympy2 import LatexCalculator

from symbayes.expr import Num, Op, Sym
from symbayes.interop import to_sympy
from symbayes.parsing import parse
from symbayes.printing import format_latex

SAMPLE_FORMULAS = [
    r"\frac{a + b}{2c} - \frac{1}{x}",
    r"2x^2 - 3xy + \sqrt{y}",
    r"-(a - b)^3 \cdot c",
    r"\sqrt[3]{x} + x^{1/2}",
    r"\ln(x y) - \sin(x)^2",
    r"\left( 1 + \frac{x}{2} \right)^{-2}",
    r"\sum_{k=1}^{4} k^2 x",
    r"|a - b| + 3!",
]


def evaluate_sympy_expr(expression):
    point = {symbol: sympy.Rational(ord(symbol.name[0]) % 11 + 2, 7) for symbol in expression.free_symbols}
    return complex(expression.doit().subs(point).evalf())


def generate_tree(rng, depth):
    if not depth:
        return rng.choice([Sym("a"), Sym("b"), Sym("x"), Num(2), Num(3)])
    name = rng.choice(["add", "mul", "div", "neg", "pow"])
    left, right = generate_tree(rng, depth - 1), generate_tree(rng, rng.randrange(depth))
    if name == "mul":  # latex2sympy2 parses a letter before a bracket as a function, so print an explicit sign.
        return Op(name, (left, right), "cdot")
    if name == "div":
        return left / (right**2 + 1)
    return Op(name, {"neg": (left,), "pow": (left, Num(2))}.get(name, (left, right)))


@pytest.mark.parametrize("text", SAMPLE_FORMULAS)
def test_parser_agrees_with_reference_parser(text):
    assert evaluate_sympy_expr(to_sympy(parse(text))) == pytest.approx(
        evaluate_sympy_expr(LatexCalculator().parse(text))
    )


@pytest.mark.parametrize("seed", range(25))
def test_reference_parser_agrees_with_printer(seed):
    tree = generate_tree(random.Random(seed), 3)
    assert evaluate_sympy_expr(sympy.S(LatexCalculator().parse(format_latex(tree)))) == pytest.approx(
        evaluate_sympy_expr(to_sympy(tree))
    )
