import pytest

from symbayes.analysis import ShapeInference, SymbolTable
from symbayes.parsing import parse_formulas

SYMBOL_KIND_CASES = [
    ("E[aX + b] = a E[X] + b", [], "X", ""),
    ("E[ax + b] = a E[x] + b", [], "x", ""),
    (r"\mathbb{E}[xy] = \mathbb{E}[x] \mathbb{E}[y]", [], "x y", ""),
    (r"\operatorname{Cov}[\mathbf{A}\mathbf{x}] = \mathbf{A} \operatorname{Cov}[\mathbf{x}] \mathbf{A}^T", [], "x", ""),
    (r"E[\frac1N \sum_{i=1}^N X_i] = \mu", [], "X", ""),
    ("E[c] = c", [], "", ""),
    ("E[CX] = C E[X]", [r"C \text{ constant}"], "X", ""),
    (r"E[\mu] = \mu_0", [r"\mu \sim \mathcal{N}(\mu_0, 1)"], "μ", ""),
    (r"E[X \mid A] = E[X \mid Y]", [], "X Y", "A"),
    (r"P(A \mid B) = P(X > t)", [], "X", "A B"),
    (r"P(A = a) = P(B)", [], "A", "B"),
    (r"p(x \mid y) = p(x)", [], "", ""),
]


@pytest.mark.parametrize(("claim", "assumptions", "random", "events"), SYMBOL_KIND_CASES)
def test_symbol_table_classifies_random_variables_and_events(claim, assumptions, random, events):
    parsed = parse_formulas([claim], assumptions)
    symbol_table = SymbolTable(ShapeInference(parsed.context, *parsed.formulas))
    assert sorted(symbol.base_name for symbol, _ in symbol_table.random_families) == random.split()
    assert sorted(symbol.base_name for symbol, _ in symbol_table.events) == events.split()
