"""Probabilities and magnitudes at scales that are derived from the constants of a problem."""

from collections.abc import Sequence
from random import Random

from flint import fmpq

from symbayes.model_finder.probability.analysis.constants import get_largest_ratio

MAX_DIGIT_COUNT = 400


def sample_small_probability(constants: Sequence[fmpq], rng: Random) -> fmpq:
    """Return a probability in (0, 1/2] on a logarithmic scale, or one at which a bound with `constants` is tight."""
    if constants and rng.random() < 0.45:
        constant = rng.choice(constants)
        # Markov's inequality is tight at 1/c, Chebyshev's at 1/c² and Cantelli's at 1/(1 + c²).
        tight_probability = rng.choice((constant, 1 - constant, 1 / constant, 1 / constant**2, 1 / (1 + constant**2)))
        probability = tight_probability * rng.choice((1, 1, fmpq(9, 10), fmpq(11, 10), fmpq(1, 10)))
        if 0 < probability < 1:
            return min(probability, 1 - probability)
    exponential_denominator = 10 ** _get_exponential_digit_count(constants)
    return fmpq(1, rng.choice((3, 5, 10, 20, 50, 100, 1000, 10**4, 10**6, 10**12, exponential_denominator)))


def sample_large_magnitude(constants: Sequence[fmpq], rng: Random) -> fmpq:
    """Return a power of 10 above 1, which often exceeds the product of any two of `constants` and their reciprocals."""
    digit_count = len(str(get_largest_ratio(constants).ceil()))
    exponents = (1, 2, digit_count, digit_count + 1, 2 * digit_count + 2, 4 * digit_count + 8)
    return fmpq(10 ** rng.choice((*exponents, _get_exponential_digit_count(constants))))


def _get_exponential_digit_count(constants: Sequence[fmpq]) -> int:
    """Return the number of digits at which a logarithm exceeds `constants`."""
    return min(30 + 2 * int(get_largest_ratio(constants).ceil()), MAX_DIGIT_COUNT)
