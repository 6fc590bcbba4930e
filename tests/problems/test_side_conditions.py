"""A side condition is discharged or printed, and one that is false is an error that names the cause."""

from dataclasses import replace
from pathlib import Path

import pytest

import symbayes as sb
from symbayes.expr import contains_op, is_op
from symbayes.proof.conditions.certification import iter_innermost_steps

CASE_LINES = Path(__file__).with_name("side_conditions.txt").read_text(encoding="utf-8").splitlines()
SIDE_CONDITION_CASES = [line.split(" => ") for line in CASE_LINES if line and not line.startswith("#")]
ERROR_CASES = [
    (problem, outcome.removeprefix("error "))
    for problem, outcome in SIDE_CONDITION_CASES
    if outcome.startswith("error ")
]
RESULT_CASES = [(problem, outcome) for problem, outcome in SIDE_CONDITION_CASES if not outcome.startswith("error ")]
ELBO_FORMULA = r"\mathbb{E}_{q(z)}[\log \frac{p(x, z)}{q(z)}]"


def solve_problem(problem):
    start, *clauses = problem.split(" ;; ")
    goal, _, argument = clauses[0].partition(" ") if clauses else ("", "", "")
    if goal in ("min", "max"):
        return getattr(sb, f"{goal}imize")(start, wrt=argument.split(" and "), given=clauses[1:])
    targets = [clause.removeprefix("to ") for clause in clauses if clause.startswith("to ")]
    given = [clause for clause in clauses if not clause.startswith("to ")]
    return sb.derive(start, to=next(iter(targets), None), given=given)


@pytest.mark.parametrize(("problem", "pattern"), ERROR_CASES)
def test_false_side_condition_raises_error_with_cause(problem, pattern):
    with pytest.raises(sb.SymbayesError, match=pattern):
        solve_problem(problem)


@pytest.mark.parametrize(("problem", "outcome"), RESULT_CASES)
def test_valid_variant_has_expected_result_and_conditions(problem, outcome):
    outcome, _, note = outcome.partition(" note ")
    expected, _, condition = outcome.partition(" if ")
    derivation = solve_problem(problem)
    derivation.replay()
    context = derivation.context.with_assumptions(*derivation.conditions)
    assert note in " ".join(derivation.notes)
    assert note or not any("means exist" in text or "converge" in text for text in derivation.notes)
    if condition:
        assert sb.parse(condition, given=context) in derivation.conditions
    if expected == "unsolved":
        assert is_op(derivation.result, "eq", "all")
    elif derivation.relation == "propto" and expected != "any":
        # The assumptions keep the variable in its support, so `verify` could not notice a missing indicator.
        assert derivation.scope.are_ac_equal(derivation.result, sb.parse(expected, given=context))
    elif expected != "any":
        assert not contains_op(derivation.result, "deriv", "integral")
        assert sb.verify(derivation.result.equals(sb.parse(expected, given=context)), given=context)


@pytest.mark.parametrize(
    ("given", "expected", "unexpected"),
    [
        ([r"z \in \mathbb{R}"], "integral", "sum"),
        ([r"z \in [0, 1]"], "integral", "sum"),
        ([r"z \in \{1, \dots, K\}"], "sum", "integral"),
        ([], "sum", "integral"),
    ],
)
def test_elbo_selects_operator_by_latent_variable_type(given, expected, unexpected):
    derivation = sb.derive(r"\log p(x)", to=ELBO_FORMULA, given=given)
    expressions = [step.expr for step in iter_innermost_steps(derivation.steps)]
    assert any(contains_op(expr, expected) for expr in expressions)
    assert not any(contains_op(expr, unexpected) for expr in expressions)


@pytest.mark.parametrize(("start", "target"), [("H(X, Y)", r"H(X) + H(Y \mid X)"), ("h(X, Y)", r"h(X) + h(Y \mid X)")])
def test_entropy_is_integral_only_if_differential(start, target):
    derivation = sb.derive(start, to=target)
    assert contains_op(derivation.steps[0].expr, "integral") == start.startswith("h")


def test_differential_entropy_is_not_derived_from_entropy():
    with pytest.raises(sb.SymbayesError):
        sb.derive("h(X)", to="H(X)")


def test_derive_rejects_false_step_between_equal_start_and_result(monkeypatch):
    def add_false_steps(derivation, _):
        return derivation.admit_tested_step(sb.parse("3 x"), "False").admit_tested_step(sb.parse("2 x"), "False")

    monkeypatch.setattr("symbayes.problems.deriving.evaluate_derivation", add_false_steps)
    with pytest.raises(sb.NoDerivationError, match="fails in a model"):
        sb.derive("x + x")


def test_minimize_rejects_optimum_of_narrowed_domain(monkeypatch):
    def narrow_domain(derivation):
        return replace(derivation, scope=derivation.scope.add_assumptions(sb.parse("x > 0")))

    monkeypatch.setattr("symbayes.problems.optimum.simplify_objective", narrow_domain)
    with pytest.raises(sb.NoDerivationError, match="not the minimum in every model"):
        sb.minimize("x^3 - 3 x", wrt="x")


def test_begin_rejects_line_with_divergent_mean():
    start, line = "E[(X + Y) - X]", "E[X + Y] - E[X]"
    assert sb.begin(start, given=[r"X \sim t_2", r"Y \sim N(0, 1)"]).eq(line).steps
    with pytest.raises(sb.SymbayesError):
        sb.begin(start, given=[r"X \sim t_1", r"Y \sim N(0, 1)"]).eq(line)


def test_begin_prints_condition_of_new_logarithm():
    assert sb.begin(r"\log(x^2)").eq(r"2 \log x").conditions == (sb.parse("x > 0"),)
    assert sb.begin(r"\log(x^2)", given="x > 0").eq(r"2 \log x").conditions == ()
