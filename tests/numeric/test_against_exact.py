"""Random formulas in floating point, against the independent evaluator behind `exact=True`."""

import random

import numpy as np
import pytest

from symbayes.expr import SymbayesError
from symbayes.numeric import lambdify

ARGUMENT_NAMES = ["a", "x", r"\mathbf{u}", r"\mathbf{A}", r"\mathbf{B}"]
SHAPE_ASSUMPTIONS = [
    r"x_1, \dots, x_n \in \mathbb{R}",
    r"\mathbf{u} \in \mathbb{R}^d",
    r"\mathbf{A} \in \mathbb{R}^{d \times d}",
    r"\mathbf{B} \in \mathbb{R}^{d \times d}",
]
LEAVES_BY_SORT = {
    "s": ["a", "2", "x_2", "u_1", "A_{1,2}", "n"],
    "v": [r"\mathbf{u}"],
    "m": [r"\mathbf{A}", r"\mathbf{B}"],
}
# `<s>`, `<v>` and `<m>` are a scalar, a vector and a matrix; `@` is a new index.
TEMPLATES_BY_SORT = {
    "s": [
        "(<s> + <s>)",
        "(1 - <s>)",
        r"(<s> \cdot <s>)",
        r"\frac{<s>}{1 + (<s>)^2}",
        "(<s>)^n",
        r"\frac{(n + 2)!}{<s>}",
        r"\left(\sum_{@=1}^n x_@ \cdot <s>\right)",
        r"\left(\prod_{@=2}^n (x_{@-1} + <s>)\right)",
        r"\left(\sum_{@=1}^n \sum_{m=1}^@ x_m \cdot @ \cdot <s>\right)",
        r"\left(\max_{@=1}^n x_@ \cdot <s>\right)",
        r"\left(\begin{cases} <s> & a > 1 \\ <s> & \text{otherwise} \end{cases}\right)",
        r"(<v>^\top <m> <v>)",
        r"\operatorname{tr}(<m>)",
        r"\det(<m>)",
        r"\lVert <v> \rVert^2",
    ],
    "v": ["(<v> - <v>)", "(<m> <v>)", r"(<s> \cdot <v>)", r"(<v> <v>^\top <v>)", r"\left(\sum_{@=1}^n x_@ <v>\right)"],
    "m": [
        "(<m> + <m>)",
        "(<m> <m>)",
        r"(<m>^\top)",
        "(<m>^{-1})",
        r"(-<m> + 3 \mathbf{I})",
        r"(<v> <v>^\top + <m>)",
        r"\operatorname{diag}(<v>)",
        r"\left(\frac{<m>}{7}\right)",
        r"((\mathbf{A}^\top \mathbf{A} + a^2 \mathbf{I})^{-1} \mathbf{A}^\top <m>)",
        r"((\mathbf{B}^\top <m> \mathbf{B})^{-1})",
    ],
}


def generate_formula(rng, sort, depth, indices=""):
    if not depth:
        return rng.choice(LEAVES_BY_SORT[sort] + [f"x_{index}" for index in indices if sort == "s"])
    template = rng.choice(TEMPLATES_BY_SORT[sort])
    if "@" in template:
        indices += "ijk"[len(indices)]
        template = template.replace("@", indices[-1])
    while (offset := template.find("<")) >= 0:
        subterm = generate_formula(rng, template[offset + 1], rng.randrange(depth), indices).replace("<", "")
        template = f"{template[:offset]} {subterm}{template[offset + 3 :]}"
    return template


def compare_with_exact_result(seed):
    rng, numpy_rng = random.Random(seed), np.random.default_rng(seed)
    formula = generate_formula(rng, rng.choice("ssvm"), 3)
    shapes = [(*rng.choice([(), (), (2,), (2, 1)]), *entry_shape) for entry_shape in [(), (3,), (2,), (2, 2), (2, 2)]]
    values = [numpy_rng.integers(-30, 30, size=shape) / 8 + 1 / 16 for shape in shapes]
    try:
        expected = np.asarray(
            lambdify(ARGUMENT_NAMES, formula, given=SHAPE_ASSUMPTIONS, exact=True)(*values), dtype=float
        )
    except SymbayesError:
        return False
    actual = lambdify(ARGUMENT_NAMES, formula, given=SHAPE_ASSUMPTIONS)(*values)
    assert np.shape(actual) == expected.shape, formula
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-9 * (1 + abs(expected).max()), err_msg=formula)
    return True


@pytest.mark.parametrize("start", [0, 50, 100])
def test_float_results_match_exact_results(start):
    assert sum(map(compare_with_exact_result, range(start, start + 50))) >= 45
