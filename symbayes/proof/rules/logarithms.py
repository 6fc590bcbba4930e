"""Logarithms and exponentials."""

from symbayes.proof.kernel.rule import Rule

RULES = (
    Rule(
        "log-quotient",
        r"\log \frac{a}{b} = \log a - \log b",
        "The logarithm of a quotient is a difference",
        reverse_reason="A difference of logarithms is the logarithm of a quotient",
        defined=("a > 0", "b > 0"),
    ),
    Rule(
        "log-product",
        r"\log(a b) = \log a + \log b",
        "The logarithm of a product is a sum",
        reverse_reason="A sum of logarithms is the logarithm of a product",
        defined=("a > 0", "b > 0"),
    ),
    Rule(
        "log-prod",
        r"\log \prod_{i \in S} a_i = \sum_{i \in S} \log a_i",
        "The logarithm of a product is a sum",
        reverse_reason="A sum of logarithms is the logarithm of a product",
        defined="a_i > 0",
    ),
    Rule("log-exp", r"\log e^{a} = a", "The logarithm undoes the exponential"),
    Rule(
        "log-power",
        r"\log(a^b) = b \log a",
        "Bring the exponent down",
        reverse_reason="Take the factor in as a power",
        defined="a > 0",
    ),
    Rule("log-root", r"\log \sqrt{a} = \frac{1}{2} \log a", "A square root halves the logarithm", defined="a > 0"),
    Rule("log-one", r"\log 1 = 0", r"$\log 1 = 0$"),
    Rule(
        "log-invert",
        r"\log \frac{a}{b} = -\log \frac{b}{a}",
        "Invert the fraction, which changes the sign of its logarithm",
    ),
    Rule("log-bound", r"\log a \le a - 1", r"$\log u \le u - 1$"),
    Rule("sigmoid-symmetry", r"\sigma(-a) = 1 - \sigma(a)", "Symmetry of the logistic function"),
    Rule("exp-log", r"e^{\log a} = a", "The exponential undoes the logarithm", defined="a > 0"),
    Rule(
        "exp-sum",
        r"e^{a + b} = e^{a} e^{b}",
        "The exponential of a sum is a product",
        reverse_reason="Add the exponents",
    ),
    Rule(
        "exp-prod",
        r"\prod_{i \in S} e^{a_i} = e^{\sum_{i \in S} a_i}",
        "Add the exponents",
        reverse_reason="The exponential of a sum is a product",
    ),
)
