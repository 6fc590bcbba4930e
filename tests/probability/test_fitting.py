from fractions import Fraction

import numpy as np
import pytest

from symbayes.expr import SymbayesError
from symbayes.probability import PolynomialFit

# The data and Table 1.1 of Bishop's Pattern Recognition and Machine Learning.
TRAINING_INPUTS = np.arange(10) / 9
TRAINING_TARGETS = [
    0.349486,
    0.830839,
    1.007332,
    0.971507,
    0.133066,
    0.166823,
    -0.848307,
    -0.445686,
    -0.563567,
    0.261502,
]
EXPECTED_WEIGHTS = {1: [0.82, -1.27], 3: [0.31, 7.99, -25.43, 17.37], 9: [0.35, 232.37, -5321.83, 48568.31]}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("degree", EXPECTED_WEIGHTS)
def test_weights_match_published_table(degree, exact):
    x = [Fraction(n, 9) for n in range(10)] if exact else TRAINING_INPUTS
    weights = PolynomialFit(x, TRAINING_TARGETS, degree, exact=exact).weights
    np.testing.assert_allclose(weights[:4].astype(float), EXPECTED_WEIGHTS[degree], atol=0.005, rtol=1e-6)


def test_penalty_shrinks_weights_and_increases_error():
    unpenalized_fit, penalized_fit = (
        PolynomialFit(TRAINING_INPUTS, TRAINING_TARGETS, 9),
        PolynomialFit(TRAINING_INPUTS, TRAINING_TARGETS, 9, penalty=1),
    )
    assert round(penalized_fit.weights[0], 2) == 0.46
    assert unpenalized_fit.error < 1e-15 < penalized_fit.error < penalized_fit.objective
    assert (
        unpenalized_fit.rms(TRAINING_INPUTS + 0.05, np.sin(2 * np.pi * (TRAINING_INPUTS + 0.05)))
        > 10 * penalized_fit.rms()
    )
    penalized_fit.derivation.replay()


def test_exact_fit_returns_fractions():
    fit = PolynomialFit([0, 1, 2], [0, 0, 1], 1, exact=True)
    assert (list(fit.weights), fit(3), fit.error) == (
        [Fraction(-1, 6), Fraction(1, 2)],
        Fraction(4, 3),
        Fraction(1, 12),
    )
    assert PolynomialFit([0, 1, 2], [0, 0, 1], 0, penalty=1, exact=True)(5) == Fraction(1, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TRAINING_INPUTS, TRAINING_TARGETS[1:], 1), "equal length"),
        ((TRAINING_INPUTS, TRAINING_TARGETS, 10), "do not determine degree 10"),
        ((TRAINING_INPUTS, TRAINING_TARGETS, 1.5), "degree"),
        ((TRAINING_INPUTS, TRAINING_TARGETS, 1, -1), "penalty"),
        (([0, np.nan], [1, 2], 1), "missing"),
        ((["a", "b"], [1, 2], 1), "real number"),
    ],
)
def test_fit_rejects_invalid_input(arguments, message):
    with pytest.raises(SymbayesError, match=message):
        PolynomialFit(*arguments)
