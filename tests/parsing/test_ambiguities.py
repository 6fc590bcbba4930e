"""Notation with several plausible interpretations: the default, the record of it, and the other interpretation."""

import pytest

from symbayes.expr import ParseError, normalize_bound_variables, serialize
from symbayes.parsing import RefutationPolicy, parse, parse_formulas
from symbayes.printing import format_latex

KEEP, RETRY, WITHDRAW = RefutationPolicy.KEEP, RefutationPolicy.RETRY, RefutationPolicy.WITHDRAW

EQUIVALENT_CASES = [
    # Fonts around numerals, and scripts without braces.
    (r"x_\text{1} + x^\mathrm{2} + y^\mathbf{1} + z_\mathbf{0}", "x_1 + x^2 + y^1 + z_0"),
    (r"x^\text{-1} \frac\text{1}\text{2} \sqrt\mathrm{4}", r"x^{-1} \frac{1}{2} \sqrt{4}"),
    (r"x_10 + 2^-10 + \sqrt 16 + A_ij", r"x_{10} + 2^{-10} + \sqrt{16} + A_{ij}"),
    ("x₁₀ + 2⁻¹⁰ + ∛8 + ℯˣ", r"x_{10} + 2^{-10} + \sqrt[3]{8} + e^x"),
    (r"e^\left(x + y\right) x^\textstyle 2 x**(3) \log_16 x", r"e^{x + y} x^2 x^3 \log_{16} x"),
    # Numerals.
    ("1E-3 + 2e5", r"(1 \times 10^{-3}) + (2 \times 10^5)"),
    (r"\int_0^1 e^x dx = 2e-1", r"\int_0^1 e^x dx = 2 e - 1"),
    (r"0{,}5 + 0{,}125 + 1{,}000", "0.5 + 0.125 + 1000"),
    ("1/2 = 0,5", "1/2 = 0.5"),
    ("(0,5)^2 = 0,25", "0.5^2 = 0.25"),
    (
        r"\frac{1,5}{0,5} = \sqrt{2,25} + 2 \cdot (0,5 + 0,25) + 0,5",
        r"\frac{1.5}{0.5} = \sqrt{2.25} + 2 (0.5 + 0.25) + 0.5",
    ),
    (r"x \in (0,5)^2", r"x \in (0, 5)^2"),
    (r"S = (0,1)^2", r"S = (0, 1)^2"),
    (r"f(0,5)^2 + \binom{3}{1,2} = 0,5", r"f(0, 5)^2 + \binom{3}{1, 2} = 0.5"),
    ("v = (1,2), x = 0,5", "v = (1, 2), x = 0.5"),
    ("k = 0,1", r"k \in \{0, 1\}"),
    ("0<x<1,0<y<1", "0 < x < 1, 0 < y < 1"),
    (r"0.\overline{3} + 0.1\bar{6} + 0.\dot{1}4285\dot{7} + 0.999\ldots", r"\frac13 + \frac16 + \frac17 + 1"),
    (r"2\frac{1}{2} - 1½", r"(2 + \frac12) - (1 + \frac12)"),
    (r"2\frac{1}{2} x + 2\frac{3}{2}", r"2 \cdot \frac12 x + 2 \cdot \frac32"),
    (r"\sin 30^\circ", r"\sin(30 \pi / 180)"),
    ("3 x 4", r"3 \times 4"),
    # The scope of a big operator.
    (r"\prod_i a_i \prod_i b_i", r"(\prod_i a_i) (\prod_i b_i)"),
    (r"\prod_i a_i / \prod_j b_j", r"\frac{\prod_i a_i}{\prod_j b_j}"),
    (r"\prod_i a_i \prod_{j=1}^i b_j", r"\prod_i (a_i \prod_{j=1}^i b_j)"),
    (r"\prod_{i=k+1}^n a_i \prod_{i=1}^k a_i", r"(\prod_{i=k+1}^n a_i) (\prod_{i=1}^k a_i)"),
    (r"\prod_{i=1}^n a_i \cdot a_{n+1}", r"(\prod_{i=1}^n a_i) a_{n+1}"),
    (r"\prod_i c a_i b", r"(\prod_i (c a_i)) b"),
    (r"\prod_i p(x_i | \theta) p(\theta)", r"(\prod_i p(x_i | \theta)) p(\theta)"),
    (r"\prod_i \lambda^{x_i} e^{-\lambda}", r"\prod_i (\lambda^{x_i} e^{-\lambda})"),
    (r"\max_i a_i \max_j b_j", r"(\max_i a_i) (\max_j b_j)"),
    (r"\min_x x^2 - 2x", r"\min_x (x^2 - 2x)"),
    (r"x_i - \max_i x_i + x_i", r"x_i - (\max_i x_i) + x_i"),
    (r"\lim_{x \to 1} x^2 + x", r"\lim_{x \to 1} (x^2 + x)"),
    (r"\Sigma_{i=1}^n x_i + \Pi_j y_j", r"\sum_{i=1}^n x_i + \prod_j y_j"),
    (r"\max(x_i) + \sum_{0 \le k < n} k", r"\max_i x_i + \sum_{k=0}^{n-1} k"),
    (r"\intop_1^e dx/x + \int_1^e \frac{3 \, dz}{z}", r"\int_1^e \frac1x dx + \int_1^e \frac3z dz"),
    # The scope of a function and of a slash.
    (r"\log \prod_i a_i \prod_j b_j", r"\log((\prod_i a_i) (\prod_j b_j))"),
    (r"\cos 2(x + y) + \sin \frac{\pi}{2} x", r"\cos(2(x + y)) + \sin(\frac{\pi}{2} x)"),
    (r"\sin x / x + \log 1/p + \sin x e^x", r"\frac{\sin x}{x} + \log \frac1p + \sin(x) e^x"),
    ("1/k(k+1) + n!/k!(n-k)!", r"\frac{1}{k (k+1)} + \frac{n!}{k! (n-k)!}"),
    (r"\cos (2n + 1) \pi + \sin x/2\pi", r"\cos((2n + 1) \pi) + \sin(\frac{x}{2 \pi})"),
    (r"1/\sum_i a_i \cdot c + \log \sum_i a_i \cdot c", r"\frac{1}{\sum_i a_i} c + \log(\sum_i a_i) c"),
    # Functions.
    (r"\operatorname{sech}^2 x + \coth x", r"(1/\cosh x)^2 + \frac{\cosh x}{\sinh x}"),
    (r"\sinh^{-1} x", r"\ln(x + \sqrt{x^2 + 1})"),
    ("log10(x) + abs(x) + pow(x, 3) + gamma(x)", r"\log_{10} x + |x| + x^3 + \Gamma(x)"),
    (r"\operatorname{sinc} x", r"\operatorname{sinc}(x)"),
    (r"\sigma^{-1}(p) + \psi^{(1)}(x)", r"\mathrm{logit}(p) + \mathrm{trigamma}(x)"),
    (r"\sigma(\sigma^{-1}(p))", r"\mathrm{sigmoid}(\mathrm{logit}(p))"),
    (r"\sigma^{-1}(x - \mu)", r"\sigma^{-1} \cdot (x - \mu)"),
    (r"\Gamma(s, x)", r"\Gamma(s) \mathrm{gammaincc}(s, x)"),
    (r"G^{-1}_0(x) + f'^2(x)", r"G_0^{-1}(x) + f'(x)^2"),
    (r"f(x) + f^{(2)}(x)", "f(x) + f''(x)"),
    (r"x \wedge y + x \vee 1", r"\min(x, y) + \max(x, 1)"),
    (r"(x - K)^+ + x^-", r"\mathrm{ReLU}(x - K) + \mathrm{ReLU}(-x)"),
    (r"a \equiv b \pmod{n}", r"a \bmod n = b \bmod n"),
    (r"a \equiv b + 1 \mod n", r"a \bmod n = (b + 1) \bmod n"),
    (r"a \equiv b \ (\mathrm{mod}\ n)", r"a mod n = b mod n"),
    (r"-7 \bmod 3", r"(-7) \bmod 3"),
    # Events and random variables.
    ("P(A or not B given C)", r"P(A \cup B^c \mid C)"),
    (r"P(A + B) + P(\sim A)", r"P(A \cup B) + P(A^c)"),
    (r"P(\overline{\overline{A}}) + P(\bar{A}^*)", r"P(\neg \neg A) + P(\neg A^*)"),
    (r"P(\text{A or B}) + P(\text{not rain}) + P(~A)", r"P(A \cup B) + P(\neg \text{rain}) + P(A^c)"),
    (r"P(A - AB - C) + P(A U B)", r"P(A \setminus (A \cap B) \setminus C) + P(A \cup B)"),
    (r"E[X \mid \sigma(Y, Z)] + E[I(A)]", r"E[X \mid Y, Z] + E[\mathbf{1}_A]"),
    ("P(AUB) + P(AUBUC | D) + P(AUB^c)", r"P(A \cup B) + P(A \cup B \cup C | D) + P(A \cup B^c)"),
    ("P(AnB) + P(SUN) + P(BUG)", r"P(A \cap B) + P(\text{SUN}) + P(\text{BUG})"),
    (r"P(X_1, X_2 > 0)", "P(X_1 > 0, X_2 > 0)"),
    (r"E_{a \sim \pi_\theta(\cdot \mid s)}[f(a)]", r"E_{a \sim \pi_\theta(a \mid s)}[f(a)]"),
    (r"P(a \wedge b)", "P(a, b)"),
    (r"E[X; X > 1]", r"E[X \mathbf{1}[X > 1]]"),
    (r"\sigma(aX) + \sigma(X + Y)", r"\mathrm{SD}(aX) + \mathrm{SD}(X + Y)"),
    (r"\sigma^2(X)", r"\mathrm{SD}(X)^2"),
    (r"E e^X - E X + \mathbf{E}(X)", "E[e^X] - E[X] + E[X]"),
    ("P(1 + r)^n", r"P \cdot (1 + r)^n"),
    ("TP/(TP + FP)", r"\text{TP}/(\text{TP} + \text{FP})"),
    (r"\mathbf{1}_{[0,1]}(x)", r"\mathbf{1}[x \in [0, 1]]"),
    # Statements.
    (r"y = \frac{1}{1-x} \quad -1 < x < 1", r"y = \frac{1}{1-x} \text{ for } -1 < x < 1"),
    (r"\sqrt{x^2} = x \ (x > 0)", r"\sqrt{x^2} = x \text{ for } x > 0"),
    (r"y = 2x \; 0 < x < 1", r"y = 2x \text{ for } 0 < x < 1"),
    (r"E[XY] = 0, X \perp Y", r"E[XY] = 0 \text{ if } X \perp Y"),
    (r"\forall x > 0, y > 0: xy > 0", r"xy > 0 \text{ for } x > 0, y > 0"),
    ("if x > 1 then x > 0", r"x > 1 \implies x > 0"),
    (r"x > 1 \to x > 0", r"x > 1 \text{ implies } x > 0"),
    (r"x = 1 \quad \text{or} \quad 2", r"x = 1 \lor x = 2"),
    (r"x \ne 0, 1", r"x \notin \{0, 1\}"),
    ("a, b = 1, 2", "a = 1, b = 2"),
    # Ellipses.
    (r"a_n + \dots + a_1", r"\sum_{k=1}^n a_k"),
    (r"(a_1 + 3 a_2) u_1 + a_3 u_3 + \cdots + a_{k+1} u_{k+1}", r"(a_1 + 3 a_2) u_1 + \sum_{j=3}^{k+1} a_j u_j"),
    (r"\frac12 + \frac14 + \frac18 + \dots", r"\sum_{k=1}^\infty \frac{1}{2^k}"),
    (r"x_2 + x_4 + \dots + x_{2n}", r"\sum_{k=1}^n x_{(2k)}"),
    # Arrays.
    (r"P_k (I - H)^T", r"P_k \cdot (I - H)^T"),
    (r"1^\top \mathbf{x} + \mathbf{x}^\top 1", r"\mathbf{1}^\top \mathbf{x} + \mathbf{x}^\top \mathbf{1}"),
    (r"\mathbf{A} \mathbf{A}^{-1} = 1", r"\mathbf{A} \mathbf{A}^{-1} = \mathbf{I}"),
    (r"\mathbf{x} \cdot \mathbf{A} \mathbf{y}", r"\langle \mathbf{x}, \mathbf{A} \mathbf{y} \rangle"),
    (r"\mathbf{x} \mathbf{W} + \mathbf{b}", r"\mathbf{x}^\top \mathbf{W} + \mathbf{b}^\top"),
    (r"A^{2T} = A^T A^T", r"(A^2)^\top = A^\top A^\top"),
    (r"\mathbf{A}^{-2T} + B^{3\top}", r"(\mathbf{A}^{-2})^\top + (B^3)^\top"),
    (r"A^\top_{ij}", r"(A^\top)_{ij}"),
]

TREE_CASES = [
    (r"E[X \mid XY]", [], "expect(X, and(mul(X, Y)), and())"),
    (r"E[A \mid AB]", [], "expect(A, and(mul(A, B)), and())"),
    (r"E[X \mid AB]", [], "expect(X, and(A, B), and())"),
    (r"P(X \mid YZ)", [], "prob(P, and(X), and(mul(Y, Z)))"),
    (r"P(XY \mid ZW)", [], "prob(P, and(X, Y), and(Z, W))"),
    (r"S \perp ST", [r"S \sim N(0, 1)"], "perp(and(S), and(mul(S, T)), and())"),
    (r"BLUE = RED^c", ["P(RED) = 0.3"], "eq(BLUE:text, not(RED:text))"),
    (r"B = A^c", [], "eq(B, pow(A, c))"),
    (r"[0, 2] \cap [1, 3] = [1, 2]", [], "eq(and(interval(0, 2), interval(1, 3)), interval(1, 2))"),
    (r"A = (0, 1)", [r"x \in A"], "eq(A, open_interval(0, 1))"),
    (r"x > 0 and y > 0 or x < 0", [], "or(and(gt(x, 0), gt(y, 0)), lt(x, 0))"),
    (r"o_p(1) + \Theta(n)", [], "add(little_o(1, index(o, p)), big_o(n, Θ))"),
    (r"\frac{d^k}{dx^k} x^3", [], "nth_deriv(pow(x, 3), x, k)"),
    (r"\begin{cases} \Phi(x - 1) & x > 0 \end{cases}", [], "cases(normal_cdf(add(x, neg(1))), gt(x, 0))"),
    (r"f_{X|Y}(x|y)", [], "prob(p, and(eq(X, x)), and(eq(Y, y)))"),
    (r"\{x : x > 0\}", [], "set_of(x, gt(x, 0), whole())"),
    (r"\mathbf{I}_{ij}", [], "delta(i, j)"),
    ("x!=y", [], "ne(x, y)"),
    (r"p(x \mid e)", [], "prob(p, and(x), and(e))"),
    (r"X \sim N(\sigma = 2, \mu = 1)", [], "sim(X, normal(1, pow(2, 2)), and())"),
    (r"X \sim \mathrm{Exp}(\text{mean} = 2)", [], "sim(X, exponential(div(1, 2)), and())"),
    (r"X \sim \mathrm{Bin}(p = 0.5, n = 9)", [], "sim(X, binomial(9, 0.5), and())"),
    (r"X \sim B(2, 3)", [], "sim(X, beta_law(2, 3), and())"),
    (r"[[1, 2], [3, 4]]", [], "matrix(row(1, 2), row(3, 4))"),
    (r"\begin{pmatrix} \Phi(-x) & 1 \end{pmatrix}", [], "matrix(row(normal_cdf(neg(x)), 1))"),
    (r"\Phi (w - v) w^\top", [], "mul(Φ, add(w, neg(v)), transpose(w))"),
    (r"\gamma^{2T} + T A^{2T}", [], "add(pow(γ, mul(2, T)), mul(T, pow(A, mul(2, T))))"),
    (r"\gcd(12, 8)", [], "gcd(12, 8)"),
    (r"\mathbf{a} \times \mathbf{b}", [], "cross(a:bold, b:bold)"),
    (r"\hat{\bar{x}}", [], "x:bar hat"),
    (r"\pi P", [r"\pi = \begin{pmatrix} a & b \end{pmatrix}"], "mul(transpose(π), P)"),
    (r"\mathbf{A} \mathbf{x} = \mathbf{x} \mathbf{A}", [], "eq(mul(A:bold, x:bold), mul(x:bold, A:bold))"),
    (r"f(x) = 0 \quad \forall x \implies a = 0", [], "implies(define(call(f, x), 0), eq(a, 0))"),
]

ALTERNATIVE_CASES = [
    (r"\prod_i a_i b", r"\prod_i (a_i b)", RETRY),
    (r"\prod_i a_i \prod_j b_j", r"\prod_i (a_i \prod_j b_j)", KEEP),
    (r"\sum_i a_i + b_i", r"\sum_i (a_i + b_i)", RETRY),
    (r"2\frac12 = 1", r"2 \cdot \frac12 = 1", KEEP),
    (r"1\frac16 + 2\frac16", r"1 \cdot \frac16 + 2 \cdot \frac16", RETRY),
    (r"X \perp YZ", r"X \perp Y \cap Z", RETRY),
    (r"a - {b - c}", "a - b - c", RETRY),
    (r"\lg x", r"\log_{10} x", RETRY),
    (r"\mathbf{A} > 0", r"\mathbf{A} \succ 0", RETRY),
    (r"\|\mathbf{A}\|", r"\|\mathbf{A}\|_2", RETRY),
    (r"X \sim N(0, \sigma)", r"X \sim N(0, \sigma^2)", RETRY),
    (r"X \sim N(0, 4)", r"X \sim N(0, 4^2)", KEEP),
    (r"f^2(x)", "f(f(x))", RETRY),
    (r"\nabla^2 f(x)", r"\operatorname{tr}(\nabla^2 f(x))", RETRY),
    (r"\begin{pmatrix} n \\ k \end{pmatrix}", r"\binom{n}{k}", RETRY),
    ("2e-3", "2 e - 3", RETRY),
    ("(0,5)^2", "(0, 5)^2", RETRY),
    ("A^{2T}", r"(A^2)^\top", RETRY),
    (r"a + b \bmod n", r"(a + b) \bmod n", RETRY),
    (r"\log x (1 - x)", r"\log(x (1 - x))", RETRY),
    (r"y = 2x, x = 1", r"y = 2x \text{ if } x = 1", RETRY),
]

ERROR_CASES = [
    ("2^3^2", "^2"),
    (r"\int_0^12x dx", "12x"),
    ("1 = 7 % 3", "%"),
    ("1.000.000", ".000"),
    (r"x^{\underline{2}}", r"\underline"),
    (r"z \in \mathbb{C}", "C"),
    (r"x \in \mathbb{R}^*", "R"),
    ("f(x^+)", "^+"),
    (r"\pi = 3.1415\ldots", "3.1415"),
    ("a or b", "a"),
    (r"X \sim N^+(0, 1)", "N"),
    (r"X \sim \chi_3", r"\chi"),
    ("I(X, Y, Z)", "I"),
]


@pytest.mark.parametrize(("text", "explicit_text"), EQUIVALENT_CASES)
def test_parse_selects_default_interpretation(text, explicit_text):
    assert normalize_bound_variables(parse(text)) == normalize_bound_variables(parse(explicit_text))


@pytest.mark.parametrize(("text", "given", "expected"), TREE_CASES)
def test_parse_builds_expected_tree(text, given, expected):
    assert serialize(parse(text, given)) == expected


@pytest.mark.parametrize(
    ("text", "given"), [*((text, []) for text, _ in EQUIVALENT_CASES), *(row[:2] for row in TREE_CASES)]
)
def test_printed_interpretation_parses_to_same_tree(text, given):
    tree = parse(text, given)
    assert normalize_bound_variables(parse(format_latex(tree), given)) == normalize_bound_variables(tree), format_latex(
        tree
    )


@pytest.mark.parametrize(("text", "explicit_text", "refutation_policy"), ALTERNATIVE_CASES)
def test_ambiguity_is_recorded_and_can_be_overridden(text, explicit_text, refutation_policy):
    default = parse_formulas([text])
    ambiguity = next(ambiguity for ambiguity in default.ambiguities if ambiguity.is_uncertain)
    assert ambiguity.refutation_policy is refutation_policy
    assert default.formulas[0] != parse(explicit_text) == parse_formulas([text], overrides=[ambiguity.key]).formulas[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"(-1)^n = 1 \quad \text{for even } n", True),
        (r"x^2 > 0 \quad \text{unless it is zero}", True),
        (r"[x] > x - 1", True),
        (r"\frac{d}{dx} [\frac1x] = 1", False),
        (r"a = b \quad \text{by parts}", False),
        (r"a = b \quad (3)", False),
    ],
)
def test_interpretation_without_tree_blocks_refutation(text, expected):
    assert any(ambiguity.refutation_policy is WITHDRAW for ambiguity in parse_formulas([text]).ambiguities) == expected


@pytest.mark.parametrize(("text", "location"), ERROR_CASES)
def test_parse_rejects_notation_without_safe_default(text, location):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert text[caught.value.position :].startswith(location)
