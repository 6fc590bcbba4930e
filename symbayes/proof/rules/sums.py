"""Sums, products and integrals over a range."""

from symbayes.proof.kernel.rule import Rule, StepKind

MEAN_DEFINITION = r"m = \frac{1}{n} \sum_{k=1}^{n} x_k"

RULES = (
    Rule(
        "sum-split",
        r"\sum_{i \in S} (a_i + b_i) = \sum_{i \in S} a_i + \sum_{i \in S} b_i",
        "Split the sum",
        reverse_reason="Join the sums",
        any_shape="a b",
    ),
    Rule("sum-negate", r"\sum_{i \in S} (-a_i) = -\sum_{i \in S} a_i", "Take the sign out of the sum", any_shape="a"),
    Rule(
        "sum-factor",
        r"\sum_{i \in S} c a_i = c \sum_{i \in S} a_i",
        "Take ${c}$ out of the sum",
        reverse_reason="Move ${c}$ into the sum",
        any_shape="a c",
    ),
    Rule(
        "sum-factor-right",
        r"\sum_{i \in S} a_i c = \left( \sum_{i \in S} a_i \right) c",
        "Take ${c}$ out of the sum",
        reverse_reason="Move ${c}$ into the sum",
        any_shape="a c",
    ),
    Rule("sum-constant", r"\sum_{i=1}^{n} c = n c", "The sum has ${n}$ equal terms", any_shape="c"),
    Rule("sum-constant-from-zero", r"\sum_{i=0}^{n} c = (n + 1) c", "The sum has ${n + 1}$ equal terms", any_shape="c"),
    Rule(
        "sum-weighted-sum",
        r"\sum_{i \in S} w_i (a_i + b_i) = \sum_{i \in S} w_i a_i + \sum_{i \in S} w_i b_i",
        "Split the sum",
        reverse_reason="Join the sums",
    ),
    Rule(
        "sum-weighted-difference",
        r"\sum_{i \in S} w_i (a_i - b_i) = \sum_{i \in S} w_i a_i - \sum_{i \in S} w_i b_i",
        "Split the sum",
        reverse_reason="Join the sums",
    ),
    Rule(
        "integral-weighted-sum",
        r"\int_S h(x) (f(x) + g(x)) \, dx = \int_S h(x) f(x) \, dx + \int_S h(x) g(x) \, dx",
        "Split the integral",
        reverse_reason="Join the integrals",
        any_shape="x",
    ),
    Rule(
        "integral-weighted-difference",
        r"\int_S h(x) (f(x) - g(x)) \, dx = \int_S h(x) f(x) \, dx - \int_S h(x) g(x) \, dx",
        "Split the integral",
        reverse_reason="Join the integrals",
        any_shape="x",
    ),
    Rule(
        "norm-square",
        r"\lVert \mathbf{x} \rVert^2 = \mathbf{x}^\top \mathbf{x}",
        "Definition of the norm",
        kind=StepKind.DEFINITION,
    ),
    Rule("series-geometric", r"\sum_{i=0}^{\infty} r^i = \frac{1}{1 - r}", "A geometric series", given="|r| < 1"),
    Rule("sum-integers", r"\sum_{i=1}^{n} i = \frac{n (n + 1)}{2}", "The sum of the first ${n}$ whole numbers"),
    Rule("sum-squares", r"\sum_{i=1}^{n} i^2 = \frac{n (n + 1)(2 n + 1)}{6}", "The sum of the first ${n}$ squares"),
    Rule("sum-cubes", r"\sum_{i=1}^{n} i^3 = \frac{n^2 (n + 1)^2}{4}", "The sum of the first ${n}$ cubes"),
    Rule("sum-geometric", r"\sum_{i=0}^{n} r^i = \frac{1 - r^{n + 1}}{1 - r}", "A geometric sum", defined=r"r \ne 1"),
    Rule(
        "sum-geometric-from-one",
        r"\sum_{i=1}^{n} r^i = \frac{r - r^{n + 1}}{1 - r}",
        "A geometric sum",
        defined=r"r \ne 1",
    ),
    Rule(
        "sum-mean", r"\sum_{i=1}^{n} x_i = n m", "Definition of ${m}$", given=MEAN_DEFINITION, kind=StepKind.DEFINITION
    ),
    Rule(
        "sum-swap",
        r"\sum_{i \in S} \sum_{j \in T} a_{ij} = \sum_{j \in T} \sum_{i \in S} a_{ij}",
        "Exchange the order of summation",
        any_shape="a",
    ),
    Rule(
        "sum-delta",
        r"\sum_{i \in S} \delta_{ij} a_i = a_j",
        "Only the term with ${i = j}$ remains",
        given=r"j \in S",
        any_shape="a",
    ),
    Rule(
        "sum-delta-alone", r"\sum_{i \in S} \delta_{ij} = 1", "Only the term with ${i = j}$ remains", given=r"j \in S"
    ),
    Rule(
        "sum-product",
        r"\left( \sum_{i \in S} a_i \right) \left( \sum_{j \in T} b_j \right) = \sum_{i \in S} \sum_{j \in T} a_i b_j",
        "Multiply the sums out",
        reverse_reason="The double sum factorises",
    ),
    Rule(
        "sum-first",
        r"\sum_{i=0}^{n} a_i = a_0 + \sum_{i=1}^{n} a_i",
        "Split off the first term",
        reverse_reason="Take in the first term",
    ),
    Rule(
        "prod-split",
        r"\prod_{i \in S} a_i b_i = \left( \prod_{i \in S} a_i \right) \left( \prod_{i \in S} b_i \right)",
        "Split the product",
        reverse_reason="Join the products",
    ),
    Rule("prod-constant", r"\prod_{i=1}^{n} c = c^n", "The product has ${n}$ equal factors"),
    Rule(
        "prod-power",
        r"\prod_{i \in S} c^{a_i} = c^{\sum_{i \in S} a_i}",
        "Add the exponents",
        reverse_reason="A sum in the exponent is a product of powers",
        defined="c > 0",
    ),
    Rule(
        "integral-split",
        r"\int_S (f(x) + g(x)) \, dx = \int_S f(x) \, dx + \int_S g(x) \, dx",
        "Split the integral",
        reverse_reason="Join the integrals",
        any_shape="f g x",
    ),
    Rule(
        "integral-negate",
        r"\int_S (-f(x)) \, dx = -\int_S f(x) \, dx",
        "Take the sign out of the integral",
        any_shape="f x",
    ),
    Rule(
        "integral-factor",
        r"\int_S c f(x) \, dx = c \int_S f(x) \, dx",
        "Take ${c}$ out of the integral",
        reverse_reason="Move ${c}$ into the integral",
        any_shape="c f x",
    ),
)
