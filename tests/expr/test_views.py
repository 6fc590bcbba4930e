import pytest

from symbayes.expr import serialize, views
from symbayes.parsing import parse


@pytest.mark.parametrize(
    ("formula", "make_view", "expected"),
    [
        ("a < b", views.as_binary, {"left": "a", "right": "b"}),
        (r"\sum_{i=1}^n i^2", views.as_binder, {"variable": "i", "body": "pow(i, 2)", "domain": "range(1, n)"}),
        ("a^b", views.as_power, {"base": "a", "exponent": "b"}),
        ("a/b", views.as_quotient, {"numerator": "a", "denominator": "b"}),
        ("f(a, b)", views.as_call, {"function": "f", "arguments": "(a, b)"}),
        ("x_i", views.as_indexed, {"base": "x", "indices": "(i,)"}),
        (r"\frac{d}{dx} y", views.as_derivative, {"body": "y", "variable": "x"}),
        (r"P(A \mid B)", views.as_probability, {"measure": "P", "targets": "and(A)", "conditions": "and(B)"}),
        (r"\mathrm{Cov}[X, Y \mid Z]", views.as_moment, {"operands": "(X, Y)", "conditions": "and(Z)"}),
        (r"\mathbb{E}_q[X]", views.as_moment, {"body": "X", "subscript": "q"}),
        (r"\mathcal{N}(x \mid 0, 1)", views.as_density, {"point": "x", "distribution": "normal(0, 1)"}),
        (r"X \mid Y \sim N(Y, 1)", views.as_distributed, {"variable": "X", "conditions": "and(Y)"}),
        (r"X \perp Y \mid Z", views.as_independence, {"sides": "(and(X), and(Y))", "conditions": "and(Z)"}),
    ],
)
def test_view_fields_select_named_arguments(formula, make_view, expected):
    view = make_view(parse(formula))
    assert {field: serialize(getattr(view, field)) for field in expected} == expected


def test_split_quantifier_accepts_unquantified_statement():
    statement = parse("f(x) = x")
    assert views.split_quantifier(statement) == (statement, ())
    assert views.split_quantifier(parse(r"f(x) = x, \quad x > 0")) == (statement, (parse("x > 0"),))


def test_repr_is_readable_and_serialize_is_structural():
    expr = parse(r"\mathbf{w}^\top \mathbf{x} + 1")
    assert repr(expr) == "wᵀ x + 1"
    assert serialize([expr]) == "[add(mul(transpose(w:bold), x:bold), 1)]"
