"""How assumptions are interpreted: definitions, values at one point, rounded decimals and SymPy's assumptions."""

import pytest
import sympy

import symbayes as sb
from symbayes.coercion import parse_with_assumptions

VARIANCE_DEFINITION = r"f(X) = \operatorname{Var}(X)"
NEGATIVE_ENTROPY_DEFINITION = r"S(q) = \sum_x q(x) \log q(x)"
REGRESSION_DEFINITION = r"g(x) = E[Y \mid X = x]"


@pytest.mark.parametrize(
    ("true_claim", "false_claim", "given"),
    [
        ("f(2X) = 4 f(X)", "f(2X) = f(X)", [VARIANCE_DEFINITION]),
        ("g(2X) = 4 f(X) + 1", "g(2X) = g(X)", [VARIANCE_DEFINITION, "g(Z) = f(Z) + 1"]),
        (r"f(A \cup B) \le f(A) + f(B)", r"f(A \cup B) = f(A) + f(B)", ["f(A) = P(A)"]),
        (r"S(p) = \sum_x p(x) \log p(x)", "S(p) = S(q)", [NEGATIVE_ENTROPY_DEFINITION]),
        (r"J(g) = \int_0^1 g(x) dx", "J(g) = J(f)", [r"J(f) = \int_0^1 f(x) dx"]),
        ("L(2w) = (2w - 1)^2", "L(2w) = L(w)", ["L(w) = r^2", "r = w - 1"]),
        ("s_2 = (x_2 - m)^2", "s_2 = s_1", ["s_i = d^2", "d = x_i - m"]),
        ("E[g(X)] = E[Y]", "E[g(X)^2] = E[Y]^2", [REGRESSION_DEFINITION]),
    ],
)
def test_definition_substitutes_its_argument(true_claim, false_claim, given):
    assert sb.verify(true_claim, given=given)
    assert sb.verify(false_claim, given=given).status == "refuted"


@pytest.mark.parametrize(
    ("call", "given"),
    [
        ("F(X)", r"F(x) = P(X \le x)"),
        ("J(g + h)", r"J(f) = \int_0^1 f(x) dx"),
        ("D(x^2)", r"D(u) = \frac{du}{dx}"),
    ],
)
def test_unfold_rejects_captured_argument(call, given):
    (use, definition), context, _ = parse_with_assumptions(call, given, given=given)
    assert context.unfold_definition(use) is None
    assert context.unfold_definition(definition.args[0]) == definition.args[1]


@pytest.mark.parametrize(
    ("given", "is_point_value"),
    [
        (["f(a) = 0"], True),
        (["f(a) = a"], True),
        (["f(x) = y"], True),
        (["f(x^*) = 2 x^*"], True),
        (["f(a) := 0"], False),
        (["f(a) = a^2"], False),
        (["f(x) = x"], False),
        (["f(x, y) = x^2"], False),
        ([r"f(x) = 1, \quad 0 \le x \le 1"], False),
        (["f(x) = y", "y = x^2"], False),
    ],
)
def test_context_separates_point_values_from_definitions(given, is_point_value):
    context = parse_with_assumptions(given=given).context
    assert (context.assumptions[0] in context.point_values) == is_point_value
    assert (context.assumptions[0] in context.constraints) == is_point_value


@pytest.mark.parametrize(
    ("claim", "given", "status"),
    [
        ("1/3 = 0.3", [], "refuted"),
        ("1/21 = 5\\%", [], "refuted"),
        ("0.1 + 0.2 = 0.3", [], "proved"),
        (r"\sigma(x) = 0.50", ["|x| < 0.01"], "unknown"),
    ],
)
def test_equality_rejects_coarse_rounding(claim, given, status):
    assert sb.verify(claim, given=given).status == status


def test_styles_that_change_meaning_are_part_of_equality():
    assert sb.parse("h(X)") != sb.parse("H(X)")
    assert sb.parse(r"\ln x") != sb.parse(r"\log x")
    assert sb.parse("E[X]") == sb.parse("E(X)")


@pytest.mark.parametrize(
    ("build_claim", "assumptions"),
    [
        (lambda x: sympy.Eq(sympy.sqrt(x**2, evaluate=False), x, evaluate=False), {"positive": True}),
        (lambda x: sympy.Le(x**3, 0, evaluate=False), {"nonpositive": True}),
        (lambda x: sympy.Eq(sympy.floor(x, evaluate=False), x, evaluate=False), {"integer": True}),
    ],
)
def test_verify_uses_sympy_symbol_assumptions(build_claim, assumptions):
    claim = build_claim(sympy.Symbol("x", **assumptions))
    assert sb.verify(claim)
    assert sb.verify(sb.parse(claim))
    assert sb.verify(build_claim(sympy.Symbol("x"))).status == "refuted"


def test_sympy_round_trip_preserves_symbols():
    x, n, x1 = sympy.Symbol("x", positive=True), sympy.Symbol("n", integer=True), sympy.Symbol("x1", real=True)
    family, function = sympy.IndexedBase("a", positive=True), sympy.Function("f", positive=True)
    matrix = sympy.MatrixSymbol("A", n, 3)
    for value in (x, x**2 + x1 * n, function(x) + family[n], matrix.T * matrix, sympy.Dummy("u") + 1):
        assert sb.to_sympy(sb.parse(value)) == value
    assert sb.to_sympy(sb.parse(x) + 1) == x + 1
    assert sb.to_sympy("x") == sympy.Symbol("x") != x


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (sympy.Symbol("x") - sympy.Symbol("x", positive=True), "two different SymPy symbols"),
        (sympy.Symbol("p", prime=True), "prime=True"),
        (sympy.Symbol("A", commutative=False), "commutative=False"),
    ],
)
def test_inexpressible_sympy_symbols_are_rejected(value, message):
    with pytest.raises(sb.SymbayesError, match=message):
        sb.parse(value)


def test_check_treats_constant_function_as_definition(tmp_path):
    page = tmp_path / "post.md"
    page.write_text(r"Let $g(x) = 1$. Then $$ \sum_{n=1}^N f(x_n) + f(x) = \sum_{n=1}^N f(x_n) g(x_n) + f(x) g(x) $$")
    assert [relation.status for relation in sb.check(page).links if relation.display] in (["proved"], ["tested"])


def test_long_coefficients_are_factored():
    assert sb.verify(r"(x - 10^{30} y)^2 (x - 10^{31} y)^2 + 1 > 0").status == "proved"
    assert not sb.verify(r"(x - 10^{30} y)^2 (x - 10^{31} y)^2 - 1 > 0")
