"""Each spelling with its expected tree, or with a simpler equivalent spelling."""

import sys

import pytest

from symbayes.expr import ParseError, normalize_bound_variables, serialize
from symbayes.parsing import MacroTable, parse, parse_context, parse_document_formula, parse_formulas
from symbayes.printing import format_latex

TREE_CASES = [
    (r"a - b c", "add(a, neg(mul(b, c)))"),
    (r"\frac{dF}{dx}(x)", "deriv(call(F, x), x)"),
    (r"\frac{dF}{dx}(y)", "mul(deriv(F, x), y)"),
    (r"M_X'(t)", "call(prime(index(M, X)), t)"),
    (r"\sum_{j \ne y_i} a_j y_i", "sum(j, mul(index(a, j), index(y, i)), whole(), ne(j, index(y, i)))"),
    (r"\begin{align} a &= b && \text{disjoint} \\ &= c \end{align}", "chain(eq(a, b), eq(b, c))"),
    (r"a + (b + c)", "add(a, add(b, c))"),
    (r"\frac12 x", "mul(div(1, 2), x)"),
    (r"x^2/2\sigma^2", "div(pow(x, 2), mul(2, pow(σ, 2)))"),
    (r"1/2 x", "mul(div(1, 2), x)"),
    (r"2^10", "pow(2, 10)"),
    (r"100,000 + 0.50", "add(100000, 0.50)"),
    (r"N(100,225)", "normal(100, 225)"),
    (r"\log a + b", "add(log(a), b)"),
    (r"\log 2\pi", "log(mul(2, pi()))"),
    (r"\sin x \cos x", "mul(sin(x), cos(x))"),
    (r"\tanh^2(ax)", "pow(tanh(mul(a, x)), 2)"),
    (r"e^x + e_1", "add(exp(x), index(e, 1))"),
    (r"p(1-p)", "mul(p, add(1, neg(p)))"),
    (r"n(n-1)", "mul(n, add(n, neg(1)))"),
    (r"f(x+h)", "call(f, add(x, h))"),
    (r"f'(x)", "call(prime(f), x)"),
    (r"k(x, x')", "call(k, x, x:')"),
    (r"X'X", "mul(transpose(X), X)"),
    (r"x^{(i)}", "index(x:(), i)"),
    (r"V^\pi(s)", "call(index(V:(), π), s)"),
    (r"w_{ML} + A_{ij}", "add(w:ML, index(A, i, j))"),
    (r"\sum_{t=1}^T \gamma^T", "sum(t, pow(γ, T), range(1, T))"),
    (r"\sum_i a_i + b", "add(sum(i, index(a, i), whole()), b)"),
    (r"\int_0^x f(x)\,dx", "integral(x, call(f, x), interval(0, x))"),
    (r"X \Perp Y \mid Z", "perp(and(X), and(Y), and(Z))"),
    (r"P(A|B)", "prob(P, and(A), and(B))"),
    (r"p(x, y; \theta)", "prob(p, and(x, y), and(θ))"),
    (r"P(|X| > a | Y)", "prob(P, and(gt(abs(X), a)), and(Y))"),
    (r"P(A^c \cup B)", "prob(P, and(or(not(A), B)), and())"),
    (r"P(Head & 3)", "prob(P, and(Head:text, 3:text), and())"),
    (r"E[X|Y]", "expect(X, and(Y), and())"),
    (r"O(n^2)", "big_o(pow(n, 2))"),
    (r"E(w)", "call(E, w)"),
    (r"||x| - |y||", "abs(add(abs(x), neg(abs(y))))"),
    (r"|\mathbf{A}||\mathbf{B}|", "mul(det(A:bold), det(B:bold))"),
    (r"KL(p||q)", "kl(p, q)"),
    (r"\mathbf{a} \cdot \mathbf{b}", "inner(a:bold, b:bold)"),
    (r"\begin{cases} x & x > 0 \\ 0 & \text{otherwise} \end{cases}", "cases(x, gt(x, 0), 0, and())"),
    (r"a = 1, \quad b = 2", "all(eq(a, 1), eq(b, 2))"),
    (r"x_i = i, \quad i = 1, \dots, n", "for(eq(index(x, i), i), in(i, range(1, n)))"),
    (r"T_{X \to Y} k_{**}", "mul(T:X→Y, k:**)"),
    (r"\sum_i n_{i \cdot} m_{i \to j}", "sum(i, mul(index(n:□·, i), index(m:□→□, i, j)), whole())"),
    (r"\operatorname{St}(x | a, b, c)", "pdf(x, named_law(St:text, a, b, c))"),
    (r"\mathcal{MN}(X; M, U, V)", "pdf(X, named_law(MN:text, M, U, V))"),
    (r"E[h(X)] + h(X)", "add(expect(call(h, X), and(), and()), entropy(and(X), and()))"),
    (r"H(t, X)", "call(H, t, X)"),
    (r"Q(\theta | \theta_0)", "call(Q, given(θ, and(index(θ, 0))))"),
    (r"Q(\theta' | \theta)", "prob(Q, and(θ:'), and(θ))"),
    (r"A = B \cap C = D", "chain(eq(A, and(B, C)), eq(and(B, C), D))"),
    (r"\sum_{i: y_i = 1} x_i", "sum(i, index(x, i), whole(), eq(index(y, i), 1))"),
    (r"\sum_{i: x_i \in B} y_i", "sum(i, index(y, i), whole(), in(index(x, i), B))"),
    (r"\sum_{x_i \in B} x_i", "sum(index(x, i), index(x, i), B)"),
    (r"\pi = (\pi_1, \pi_2)", "eq(π, transpose(tuple(index(π, 1), index(π, 2))))"),
    (r"x_{i_1} + \dots + x_{i_n}", "sum(k, index(x, index(i, k)), range(1, n))"),
    (r"2x = 4 \implies x = 2", "implies(eq(mul(2, x), 4), eq(x, 2))"),
]

EQUIVALENT_CASES = [
    (r"P[B_j|A]", r"\Pr\left( B_j \,\middle|\, A \right)"),
    (r"P(AB)", r"\mathbb{P}(A \cap B)"),
    (r"P(\bar{A})", r"P(\neg A)"),
    (r"p(x \lvert y)", r"p(x \mid y)"),
    (r"\dfrac{a}{b}", r"{a \over b}"),
    (r"\{y - t\}^2", r"(y - t)^2"),
    (r"\sum\limits_{k=1}^N x_k", r"x_1 + x_2 + ... + x_N"),
    (r"\sum_{j=0}^M w_j x^j", r"w_0 + w_1 x + w_2 x^2 + \cdots + w_M x^M"),
    (r"\sum_{k=1}^n (2k - 1)", r"1 + 3 + 5 + \dots + (2n - 1)"),
    (r"\sum_{k=1}^{50} 2k", r"2 + 4 + \dots + 100"),
    (r"\sum_{k=0}^\infty \frac{x^k}{k!}", r"1 + x + \frac{x^2}{2!} + \frac{x^3}{3!} + \cdots"),
    (r"c + \sum_{k=1}^n x_k", r"c + x_1 + \dots + x_n"),
    (r"p(x_1) \prod_{k=2}^n p(x_k | x_{k-1})", r"p(x_1) p(x_2|x_1) p(x_3|x_2) \cdots p(x_n|x_{n-1})"),
    (r"\lVert \mathbf{w} \rVert^2 = w^{T}w", r"\|\bm w\|^2 = {\bf w}^\intercal \boldsymbol{w}"),
    (r"\operatorname{Var}[X]", r"{\rm var}(X)"),
    (r"\operatorname{Var}[X]", r"Var(X)"),
    (r"\sum_{i=1}^n \lambda x_i^2 \le \bar{x}", "∑ᵢ₌₁ⁿ λ xᵢ² ≤ x̄"),
    (r"a = b = c", r"a \;\;\;\; (1) \\ = b \;\;\;\; (2) \\ = c \;\;\;\; (3)"),
    (
        r"a = b + c = d",
        r"\begin{align} a &= b \\ &\quad + c && \text{by parts} \\ &\overset{(2)}{=} d. \tag{3} \end{align}",
    ),
    (r"\frac{d}{dx} e^{-x} + \frac{dy}{dx}", "d/dx e^(-x) + dy/dx"),
    (r"X \sim \mathcal{N}(0, \sigma^2)", "X ~ N(0, σ²)"),
    (r"a = 1", r"a ~=~ 1 \text{ bit}"),
    (r"\ln 2 = 1 \ln 2", r"\ln 2 = 1 \text{ bit}"),
    (r"p(z \mid x_1, \dots, x_t)", r"p(z \mid x_{1:t})"),
    (r"a = b, \quad c = d", r"a = b \text{ かつ } c = d"),
    (r"\left[ x^2 + x \right]_0^1", r"x^2 + x \Big|_0^1"),
    (r"x + \left[ x^2 - x \right]_0^1", r"x + \left. x^2 - x \right|_0^1"),
    (r"\frac{x - \mu}{\sigma^2} = \theta", "(x - mu)/sigma**2 == theta"),
    (r"\binom{n}{k} p", r"{}_n \mathrm{C}_k p"),
    (r"a = b", r"a = b \quad \cdots (1)"),
    (r"\operatorname{Var}[X] + \operatorname{Cov}[X, Y]", r"\mathbb{V}\mathrm{ar}[X] + \mathbb{C}ov(X, Y)"),
    (r"1.5 \times 10^{-3}", "1.5e-3"),
    (r"I(X; Z) = H(X) + \mathbf{1}[X > 1]", r"\mathbb{I}(X; Z) = \mathbb{H}[X] + \mathbb{I}(X > 1)"),
    (r"P(c | x)^2 + p(x)^2 + p^2 \cdot (1 - p)", r"P^2(c | x) + p^2(x) + p^2 (1 - p)"),
    (r"F(x)^{n-1} + f^{(t+1)}(x)", r"F^{n-1}(x) + f^{t+1}(x)"),
    (r"\frac{d}{dx} p(x)", r"p'(x)"),
    (r"\sum_{x_2, \dots, x_n} f(x)", r"\sum_{x_2} \sum_{x_3} \cdots \sum_{x_n} f(x)"),
    (r"\sum_{x_2} \sum_{x_2} \sum_{x_{3:n}} f(x)", r"\sum_{x_2} \sum_{x_2} \cdots \sum_{x_n} f(x)"),
    (r"\sum_{i: t_i \le t} d_i", r"\sum_{t_i \le t} d_i"),
    (r"\inf_{x: F(x) > p} x + \max_i p_i", r"\inf\{x : F(x) > p\} + \max p_i"),
    (r"P := N(0, 1), \quad y \sim N(0, 2)", r"P: X \sim N(0, 1) \\ m_0: y \sim N(0, 2)"),
    (r"Y \mid X \sim N(X, 1)", r"(Y | X) \sim N(X, 1)"),
    (r"P(X > 1, Y > 2)", r"P(X > 1 \cap Y > 2)"),
    (r"P(A \cup (B \cap C))", r"P(A \text{ or } B \text{ and } C)"),
    (r"x = 1, \quad y = 2", r"x = 1 \land y = 2"),
    (r"i \in \{1, \dots, n\}", r"x_i, i = 1 \dots n"),
    (r"\sum_{k=1}^n x_k y_k", r"x_1 y_1 + \dots x_n y_n"),
    (r"\{x_1, \dots, x_n\} = \{x_1, \dots, x_n\}", r"\{x_i\}^n_{i=1} = \{x_i\}_{i = 1, \dots, n}"),
    (r"p_{0,1} + p_{1,0} + p_{i,j,t}", r"p_{01} + p_{10} + p_{ij,t}"),
    (r"x_1 + n \cdot 2^n + x_{new}", "x1 + n2^n + x_new"),
    (r"(x^{(i)})^\top w + x_i^\top \beta", r"x^{(i)T} w + x_i' \beta"),
    (r"\mathrm{sigmoid}(a)", r"\mathrm{logit}^{-1}(a)"),
    (r"E[(X Y)^2] + E[\mathbf{1}_A]", r"\mathbb{E}{(X Y)^2} + E[I_A]"),
    (r"\hat\beta = 10000", r"\hspace{1in} \hat\beta = 10\,000"),
    (r"P(A | B) a^b", r"P(A \left.\right| B) a^\color{red}{b}"),
    (
        r"L(\mathbf{w}) + \langle \mathbf{v}, \nabla L(\mathbf{w}) \rangle",
        r"L(\mathbf{w}) + \mathbf{v} \cdot \nabla L(\mathbf{w})",
    ),
    (r"p(X) + p(X = x)", r"p_X(X) + p_X(x)"),
    (r"a^{(l)}", r"a^{[l]}"),
    (r"X_i \overset{iid}{\sim} N(0, 1)", r"X_i \sim_{iid} N(0, 1)"),
    (r"a + b", r"$$ {\color{red} a} + \underbrace{b}_{\text{rest}} $$"),
    (r"\frac{\partial f(x)}{\partial x}", r"\pdv{f(x)}{x}"),
    (r"\mathbb{E}[X]", r"\newcommand{\Ex}[1]{\mathbb{E}\left[#1\right]} \Ex{X}"),
]

ERROR_CASES = [
    (r"a + \frobnicate b", r"\frobnicate"),
    (r"(a + b", "(a"),
    (r"a + b) c", ") c"),
    (r"\frac{a}{b", "{b"),
    (r"a + = b", "= b"),
    (r"x_1 + y^2 + \dots + z", r"\dots"),
    (r"\int x^2", r"\int"),
    (r"1 2", "2"),
    (r"U = F_X(X)", "F"),
    (r"\int f(s) \, dN(s)", "N"),
    (r"\int \delta(x - a) f(x) \, dx", r"\delta"),
    (r"\cot^{-1} x", r"\cot"),
    (r"\mathbf{W}_{\cdot j}", r"\cdot"),
    (r"X = \begin{cases} 0 & \text{w.p. } p \\ Y & \text{otherwise} \end{cases}", r"\begin"),
    ("2 \theta", "\theta"),
    (r"x = 3 \text{ apples}", r"\text"),
    ("x" + "/x" * 5000, "x"),
    (r"\def\a{\a\a} \a", r"\a"),
    ("(" * 150 + "x" + ")" * 150, "("),
]


@pytest.mark.parametrize(("text", "tree"), TREE_CASES)
def test_parse_builds_expected_tree(text, tree):
    assert serialize(parse(text)) == tree


@pytest.mark.parametrize(("canonical_text", "variant"), EQUIVALENT_CASES)
def test_parse_gives_equal_trees_for_equivalent_spellings(canonical_text, variant):
    assert normalize_bound_variables(parse(canonical_text)) == normalize_bound_variables(parse(variant))


@pytest.mark.parametrize(("text", "location"), ERROR_CASES)
def test_parse_error_reports_position(text, location):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert text[caught.value.position :].startswith(location)
    assert str(caught.value).endswith("^")


@pytest.mark.parametrize(
    ("text", "given", "tree"),
    [
        (r"\sigma(a)", [], "sigmoid(a)"),
        (r"\sigma(a)", [r"\sigma(z) = \tanh z"], "call(σ, a)"),
        (r"a(b + c)", [], "mul(a, add(b, c))"),
        (r"a(b + c)", ["a(x) = x^2"], "call(a, add(b, c))"),
        (r"|A|", [], "abs(A)"),
        (r"|A|", [r"A \in \mathbb{R}^{n \times n}"], "det(A)"),
        (r"\pi^2", [], "pow(pi(), 2)"),
        (r"\pi^2", [r"0 < \pi < 1"], "pow(π, 2)"),
    ],
)
def test_assumptions_resolve_ambiguous_notation(text, given, tree):
    assert serialize(parse(text, given)) == tree


@pytest.mark.parametrize(
    ("given", "trees"),
    [
        (r"a, b > 0", ["gt(a, 0)", "gt(b, 0)"]),
        (r"a + b = 1, a > 0", ["eq(add(a, b), 1)", "gt(a, 0)"]),
        (r"f(x) = x, x > 0", ["for(eq(call(f, x), x), gt(x, 0))"]),
        (r"X and Y are independent", ["independent(and(X, Y), and())"]),
        (r"(A \cap B) \perp C \mid D", ["perp(and(and(A, B)), and(C), and(D))"]),
        (r"B_1, \dots, B_N \text{ partition } S", ["partition(and(seq(k, index(B, k), range(1, N))), S)"]),
        (r"X \mid \theta \sim \mathrm{Bin}(n, \theta)", ["sim(X, binomial(n, θ), and(θ))"]),
    ],
)
def test_parse_context_builds_expected_assumptions(given, trees):
    assert list(map(serialize, parse_context([given]).assumptions)) == trees


def test_probabilistic_cases_introduce_selector_variable():
    distribution, definition = parse_context(
        [r"X = \begin{cases} 0 & \text{with probability } p \\ a & else \end{cases}"]
    ).assumptions
    assert format_latex(distribution) == r"Z_{\text{X}} \sim \mathrm{Cat}((p, 1 - p)^\top)"
    assert serialize(definition) == "eq(X, cases(0, eq(Z:X, 1), a, and()))"


def test_parse_context_rejects_unknown_words():
    with pytest.raises(ParseError):
        parse_context([r"x > 0 \quad \text{or very small}"])


def test_override_selects_alternative_interpretation():
    default = parse_formulas([r"a(b + c)"])
    variant = parse_formulas([r"a(b + c)"], overrides=[default.ambiguities[0].key])
    assert (default.formulas[0].name, variant.formulas[0].name) == ("mul", "call")


def test_recovery_keeps_relations_after_invalid_operand():
    text = r"\oint F = a + a = 2a"
    first, second = parse_document_formula(text, recover=True).expr.args
    assert first.args[0].name == "unread"
    assert (serialize(second), text[second.offset]) == ("eq(add(a, a), mul(2, a))", "=")


def test_parse_accepts_maximum_depth_and_restores_recursion_limit():
    limit, text = sys.getrecursionlimit(), "(1 + 2" * 98 + "x" + ")" * 98
    assert parse(format_latex(parse(text))) == parse(text)
    assert sys.getrecursionlimit() == limit


def test_parse_expands_external_macros():
    macros = MacroTable(r"\DeclareMathOperator{\tra}{tr} prose \def\bx{\mathbf{x}}")
    macros.load_definitions(r"\newcommand{\giv}{\mid}")
    assert parse_document_formula(r"\tra(A) p(\bx \giv y)", macros=macros).expr == parse(
        r"\operatorname{tr}(A) p(\mathbf{x} | y)"
    )
