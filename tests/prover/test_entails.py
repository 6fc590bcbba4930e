import pytest

from symbayes.parsing import parse, parse_context, parse_formulas
from symbayes.prover import entails_condition, is_inconsistent

IID_ASSUMPTION = r"X_1, \dots, X_n \text{ iid}"
RECTANGULAR_MATRIX = r"\mathbf{X} \in \mathbb{R}^{n \times d}"
PARTITION_ASSUMPTION = r"B_1, \dots, B_N \text{ partition } S"

# A condition that follows from the assumptions, a similar one that does not, and the assumptions.
ENTAILMENT_CASES = [
    (r"(1 - p) e^t > -1", r"(1 - p) e^t < 1", [r"0 \le p \le 1"]),
    (r"a > 0", r"a > 1", [r"\mathbf{w} \sim \mathcal{N}(\mathbf{0}, a^{-1} \mathbf{I})"]),
    (r"p_k > 0", r"p_k > \frac{1}{2}", [r"\mathbf{p} \sim \mathrm{Dir}(\mathbf{a})"]),
    (r"P(\text{red}) > 0", r"P(\text{blue}) > 0", [r"P(\text{red}) = 2/3"]),
    (r"\arctan 1 = \pi / 4", r"\arctan 2 = \pi / 2", []),
    (r"p (1 - p) > 0", r"p (1 - 2 p) > 0", ["0 < p < 1"]),
    (r"1 - p^2 \ne 0", r"1 - 2 p \ne 0", ["0 < p < 1"]),
    (r"\frac{k}{n} < 1", r"\frac{k}{n} < \frac{1}{2}", ["0 < k < n"]),
    (r"1 + e^{-a} > 0", r"1 - e^{-a} \ne 0", []),
    (r"0 < \sigma(a) < 1", r"\sigma(a) < \frac{1}{2}", []),
    (r"(a - b)^2 + (c - d)^2 \ge 0", r"(a - b)^2 + (c - d)^2 > 0", []),
    (r"\sum_{n=1}^N r_n > 0", r"\sum_{n=2}^N r_n > 0", ["r_n > 0"]),
    (r"\sum_{i=1}^n x_i \ge 0", r"\sum_{i=1}^n x_i > 0", [r"x_i \in \mathbb{N}"]),
    (r"x_i > x_j", r"x_j > x_i", ["x_i > x_j"]),
    (r"2 \pi \sigma^2 > 0", r"\sigma > 0", [r"\sigma^2 > 0"]),
    (r"x \ne 0", r"z \ne 0", [r"x y \ne 0"]),
    (r"k + 1 \le n", r"k + 2 \le n", [r"k \in \mathbb{N}", r"n \in \mathbb{N}", "k < n"]),
    (r"n - k \in \mathbb{N}", r"k - n \in \mathbb{N}", [r"k \in \{0, \dots, n\}"]),
    (r"j \in \{1, \dots, N\}", r"j \in \{2, \dots, N\}", [PARTITION_ASSUMPTION, "P(B_j) > 0"]),
    (r"\lambda > 0", r"\lambda > 1", [r"X \sim \mathrm{Poisson}(\lambda)"]),
    (r"\lambda > 0", r"\lambda < 1", [r"\lambda = \alpha / \beta", r"\alpha > 0", r"\beta > 0"]),
    (r"p(x) \ge 0", r"p(x) > 0", []),
    (r"\operatorname{Var}[X] \ge 0", r"\operatorname{Cov}[X, Y] \ge 0", []),
    (r"\mathbf{X}^T \mathbf{X} \succeq 0", r"\mathbf{X}^T \mathbf{X} \succ 0", [RECTANGULAR_MATRIX]),
    (
        r"\mathbf{X}^T \mathbf{X} \succ 0",
        r"\mathbf{X} \mathbf{X}^T \succ 0",
        [RECTANGULAR_MATRIX, r"\mathbf{X} \text{ has full column rank}"],
    ),
    (
        r"\mathbf{X}^T \mathbf{X} + \lambda \mathbf{I} \text{ invertible}",
        r"\mathbf{X}^T \mathbf{X} - \lambda \mathbf{I} \text{ invertible}",
        [RECTANGULAR_MATRIX, r"\lambda > 0"],
    ),
    (
        r"\mathbf{X}^T \mathbf{W} \mathbf{X} \succeq 0",
        r"\mathbf{X}^T \mathbf{W} \mathbf{Y} \succeq 0",
        [r"\mathbf{W} \succ 0"],
    ),
    (
        r"\mathbf{A}^{-1} + 2 \mathbf{B} \succ 0",
        r"\mathbf{A} \mathbf{B} \succeq 0",
        [r"\mathbf{A} \succ 0", r"\mathbf{B} \succeq 0"],
    ),
    (r"\det \mathbf{A} > 0", r"\det \mathbf{B} > 0", [r"\mathbf{A} \succ 0", r"\mathbf{B} \succeq 0"]),
    (r"\mathbf{A} + \mathbf{A}^T \text{ symmetric}", r"\mathbf{A} \mathbf{A} \text{ symmetric}", []),
    (r"Y \perp X", r"X \perp Y \mid Z", [r"X \perp Y"]),
    (r"X^2 \perp e^Y", r"X + Y \perp Y", [r"X \perp Y"]),
    (r"X \perp Y \mid Z", r"Y \perp Z", [r"X \perp (Y, Z)"]),
    (r"X \perp (Y, Z)", r"Y \perp Z \mid X", [r"X \perp Y", r"X \perp Z \mid Y"]),
    (r"X \perp Y", r"X \perp (Y, Z)", [r"X \perp Y", r"X \perp Z"]),
    (r"b' \perp a", r"b' \perp b", [r"a \perp b"]),
    (r"A^c \perp B", r"A \perp B \mid C", [r"A \perp B"]),
    (r"A^c \perp B \mid C", r"A \perp B \mid C^c", [r"A \perp B \mid C"]),
    (r"X_i \perp X_j", r"X_i \perp X_k", [IID_ASSUMPTION, r"i \ne j"]),
    (r"X_1, \dots, X_n \text{ independent}", r"Y_1, \dots, Y_n \text{ independent}", [IID_ASSUMPTION]),
    (r"X_1^2, \dots, X_n^2 \text{ independent}", r"X_1 Y, \dots, X_n Y \text{ independent}", [IID_ASSUMPTION]),
    (r"X, Y \text{ independent}", r"X, Y, Z \text{ independent}", [r"X, Y, Z \text{ pairwise independent}"]),
    (r"E[X_2] = m", r"E[X_{n+1}] = m", [IID_ASSUMPTION, "E[X_1] = m"]),
    (r"\operatorname{Var}[X_i] = s", r"E[X_i^2] = s", [IID_ASSUMPTION, r"\operatorname{Var}[X_1] = s"]),
    (r"A \cap B \subseteq A", r"A \cup B \subseteq A", []),
    (r"A \subseteq C", r"C \subseteq A", [r"A \subseteq B", r"B \subseteq C"]),
    (r"A \cap B, A \cap B^c \text{ disjoint}", r"A \cap B, A \cap C \text{ disjoint}", []),
    (r"B_i \cap B_j = \emptyset", r"B_i \cap B_k = \emptyset", [PARTITION_ASSUMPTION, r"i \ne j"]),
]


def is_entailed(condition, assumptions):
    [tree], context, _ = parse_formulas([condition], assumptions)
    return entails_condition(context, tree)


@pytest.mark.parametrize(("entailed_condition", "unentailed_condition", "assumptions"), ENTAILMENT_CASES)
def test_entails_accepts_condition_and_rejects_variant(entailed_condition, unentailed_condition, assumptions):
    assert is_entailed(entailed_condition, assumptions)
    assert not is_entailed(unentailed_condition, assumptions)


@pytest.mark.parametrize(
    ("assumptions", "contradiction"),
    [
        (["x > y", "y > z"], "z > x"),
        (["x > 0"], "x = 0"),
        (["x + y = 1"], "x + y = 2"),
        ([r"n \in \mathbb{N}"], r"n = \frac{1}{2}"),
        ([r"\mathbf{A} \succ 0"], r"\mathbf{A} \prec 0"),
        ([r"A \subseteq B", "P(B) = 0.3"], "P(A) = 0.4"),
        ([r"X \sim \mathcal{N}(0, 1)"], "E[X] = 1"),
        (["E[X] = 2"], "E[X^2] = 1"),
    ],
)
def test_entails_rejects_inconsistent_assumptions(assumptions, contradiction):
    assert not is_inconsistent(parse_context(assumptions))
    assert is_inconsistent(parse_context([*assumptions, contradiction]))
    assert not is_entailed(contradiction, [*assumptions, contradiction])


def test_entails_nonnegativity_of_discrete_entropy_only():
    for text, expected in ((r"\mathrm{H}[X] \ge 0", True), (r"h(X) \ge 0", False)):
        assert entails_condition(parse_context([]), parse(text)) == expected
        assert is_inconsistent(parse_context([text.replace(r"\ge 0", "= -1")])) == expected
