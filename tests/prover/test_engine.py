"""The composition of theories: which rules a logic enables, and how options are scoped."""

import pytest

from symbayes.analysis import Context, ShapeInference
from symbayes.parsing import parse
from symbayes.prover.engine import LogicLevel, NormalizeOptions, Prover
from symbayes.prover.normal_form import UndecidedError


def build_prover(formula, logic, **options):
    prover = Prover(Context(), ShapeInference(Context(), formula), logic, **options)
    prover.assumptions.assert_assumptions()
    return prover


@pytest.mark.parametrize("logic", LogicLevel)
@pytest.mark.parametrize(
    ("equation", "min_logic"),
    [
        (r"(a + b)^2 = a^2 + 2 a b + b^2", LogicLevel.ALGEBRA),
        (r"\frac{d}{dx} x^2 = 2 x", LogicLevel.INDEPENDENCE),
        (r"\lim_{x \to 0} \frac{\sin x}{x} = 1", LogicLevel.INDEPENDENCE),
        (r"E[X + Y] = E[X] + E[Y]", LogicLevel.FULL),
        (r"H(X, Y) = H(X) + H(Y \mid X)", LogicLevel.FULL),
    ],
)
def test_prover_uses_only_theories_of_its_logic(equation, min_logic, logic):
    formula = parse(equation)
    assert build_prover(formula, logic).equality.are_equal(*formula.args) == (logic >= min_logic)


def test_enable_options_accumulates_and_restores_after_error():
    prover = build_prover(parse("x"), LogicLevel.ALGEBRA, max_steps=10)
    with prover.enable_options(aligns_ranges=True):
        with pytest.raises(UndecidedError), prover.enable_options(expands_entries=True):
            assert prover.options == NormalizeOptions(expands_entries=True, aligns_ranges=True)
            prover.budget.consume_cost(11)
        assert prover.options == NormalizeOptions(aligns_ranges=True)
    assert prover.options == NormalizeOptions()
