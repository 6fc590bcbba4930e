"""`minimize` and `maximize` return the textbook optimizer, which satisfies every step and is optimal in models."""

import re
from dataclasses import replace

import pytest

import symbayes as sb
from symbayes.analysis import Context
from symbayes.expr import Op, get_operands, is_op, substitute
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.problems import catalogue, get_entry
from symbayes.proof.rules.optimality import get_constraints

POLYNOMIAL_DEFINITION = r"y(x, \mathbf{w}) = \sum_{j=0}^M w_j x^j"
RIDGE_OBJECTIVE = (
    r"\frac{1}{2} \sum_{n=1}^N \{y(x_n, \mathbf{w}) - t_n\}^2 + \frac{\lambda}{2} \lVert \mathbf{w} \rVert^2"
)
SAMPLE_MEAN = r"\frac{1}{n} \sum_{i=1}^n x_i"
SUM_OF_SQUARES = r"\sum_{i=1}^n (x_i - \mu)^2"
MIXTURE_PROBLEM = (
    "max",
    r"\sum_{n=1}^N \sum_{k=1}^K r_{nk} \log q_k",
    "q_k",
    r"\sum_{k=1}^K q_k = 1",
    "r_{nk} > 0",
    r"N_k = \sum_{n=1}^N r_{nk}",
)


def expand_bold_shorthand(text):
    """Expand each `@x` in `text` to a bold x."""
    return re.sub(r"@(\w)", r"\\mathbf{\1}", text)


def solve_problem(goal, objective, wrt, *assumptions):
    unknowns = [expand_bold_shorthand(text) for text in wrt.split(" and ")]
    return getattr(sb, f"{goal}imize")(
        expand_bold_shorthand(objective), wrt=unknowns, given=[expand_bold_shorthand(text) for text in assumptions]
    )


PROVED_CASES = [
    (SAMPLE_MEAN, "min", r"\sum_{i=1}^n (x_i - c)^2", "c"),
    (r"\frac{\sum_{i=1}^n r_i x_i}{\sum_{i=1}^n r_i}", "min", r"\sum_{i=1}^n r_i (x_i - c)^2", "c", "r_i > 0"),
    (r"\mathbb{E}[X]", "min", r"\mathbb{E}[(X - c)^2]", "c"),
    (r"\sqrt{\frac{b}{a}}", "min", r"a x + \frac{b}{x}", "x", "a > 0", "b > 0", "x > 0"),
    (r"\frac{1}{2}", "max", r"-p \log p - (1 - p) \log(1 - p)", "p", "0 < p < 1"),
    (r"\frac{k}{n}", "max", r"p^k (1 - p)^{n - k}", "p", "0 < p < 1", "0 < k < n"),
    (
        r"\frac{n}{\sum_{i=1}^n x_i}",
        "max",
        r"\prod_{i=1}^n \lambda e^{-\lambda x_i}",
        r"\lambda",
        r"\lambda > 0",
        "x_i > 0",
    ),
    (SAMPLE_MEAN, "max", r"\prod_{i=1}^n \frac{1}{b} e^{-x_i / b}", "b", "b > 0", "x_i > 0"),
    (SAMPLE_MEAN, "max", r"\prod_{i=1}^n \mathcal{N}(x_i \mid \mu, v)", r"\mu", "v > 0"),
    (
        rf"\frac{{1}}{{n}} {SUM_OF_SQUARES}",
        "max",
        rf"-\frac{{n}}{{2}} \log v - \frac{{1}}{{2 v}} {SUM_OF_SQUARES}",
        "v",
        "v > 0",
    ),
    (
        r"\frac{m_0 + v_0 \sum_{i=1}^n x_i}{1 + n v_0}",
        "max",
        r"-\frac{(m - m_0)^2}{2 v_0} - \frac{1}{2} \sum_{i=1}^n (x_i - m)^2",
        "m",
        "v_0 > 0",
    ),
    (r"\log \frac{p}{1 - p}", "min", r"p \log(1 + e^{-f}) + (1 - p) \log(1 + e^f)", "f", "0 < p < 1"),
    (r"\frac{a + b}{a + 2 b}", "max", r"a \log t + b \log(t (1 - t))", "t", "0 < t < 1", "a > 0", "b > 0"),
    ("@A^{-1} @b", "min", r"\frac{1}{2} @x^\top @A @x - @b^\top @x", "@x", r"@A \succ 0"),
    (r"(@A^\top @A)^{-1} @A^\top @b", "min", r"\lVert @A @x - @b \rVert", "@x"),
    (r"(@X^\top @W @X)^{-1} @X^\top @W @y", "min", r"(@y - @X @w)^\top @W (@y - @X @w)", "@w", r"@W \succ 0"),
    (
        r"(@X^\top @X + a @I)^{-1} (@X^\top @y + a @m)",
        "min",
        r"\lVert @X @w - @y \rVert^2 + a \lVert @w - @m \rVert^2",
        "@w",
        "a > 0",
    ),
    (
        r"(@X^\top @X + a @I)^{-1} @X^\top @Y",
        "min",
        r"\lVert @X @W - @Y \rVert_F^2 + a \lVert @W \rVert_F^2",
        "@W",
        "a > 0",
    ),
]


@pytest.mark.parametrize(("expected", "problem"), [(expected, problem) for expected, *problem in PROVED_CASES])
def test_optimizer_is_proved_and_globally_optimal(expected, problem):
    derivation = solve_problem(*problem)
    assert sb.latex(derivation.result) == sb.latex(sb.parse(expand_bold_shorthand(expected), given=derivation.context))
    assert derivation.relation == "iff"
    derivation.replay()
    variable, objective, _ = derivation.start.args[1].args
    best = substitute(objective, {variable: derivation.result})
    claim = Op("le" if problem[0] == "min" else "ge", (best, objective))
    assert (
        find_counterexample(claim, derivation.context.with_assumptions(*derivation.conditions), budget=300_000).status
        is SearchStatus.PASSED
    )
    optimum_context = Context((derivation.current_expr, *derivation.context.assumptions, *derivation.conditions))
    for step in derivation.steps:
        if is_op(step.expr, "eq"):
            assert find_counterexample(step.expr, optimum_context, budget=20_000).status is not SearchStatus.FALSIFIED


@pytest.mark.parametrize(
    ("expected", "relation", "problem"),
    [
        (
            r"\frac{n_k}{\sum_{j=1}^K n_j}",
            "iff",
            ("max", r"\sum_{k=1}^K n_k \log q_k", "q_k", r"\sum_{k=1}^K q_k = 1", "n_k > 0"),
        ),
        (r"\frac{1}{n}", "iff", ("max", r"-\sum_{i=1}^n q_i \log q_i", "q_i", r"\sum_{i=1}^n q_i = 1")),
        (r"@A^\top (@A @A^\top)^{-1} @b", "iff", ("min", r"\lVert @x \rVert^2", "@x", "@A @x = @b")),
        (
            r"\frac{n_{ij}}{\sum_{k=1}^K n_{ik}}",
            "iff",
            (
                "max",
                r"\sum_{i=1}^K \sum_{j=1}^K n_{ij} \log q_{ij}",
                "q_{ij}",
                r"\sum_{j=1}^K q_{ij} = 1",
                "n_{ij} > 0",
            ),
        ),
        ("(2, -1)", "iff", ("min", "x^2 + x y + y^2 - 3 x", "x and y")),
        (r"(\frac{1}{2}, \frac{1}{2})", "implies", ("max", "x y", "x and y", "x + y = 1")),
        (r"(\frac{1}{2}, \frac{1}{2})", "iff", ("min", "x^2 + y^2", "x and y", "x = 1 - y")),
        (
            r"\frac{1}{n} @S",
            "implies",
            ("max", r"-n \log \det @V - \operatorname{tr}(@V^{-1} @S)", "@V", r"@V \succ 0", r"@S \succ 0", "n > 0"),
        ),
    ],
)
def test_optimizer_handles_several_variables_and_constraints(expected, relation, problem):
    derivation = solve_problem(*problem)
    assert sb.latex(derivation.result) == sb.latex(sb.parse(expand_bold_shorthand(expected), given=derivation.context))
    assert derivation.relation == relation
    derivation.replay()


@pytest.mark.parametrize(
    ("likelihood", "distribution"),
    [
        (r"\prod_{i=1}^n p(x_i)", r"x_i \sim \mathrm{Poisson}(\theta)"),
        (r"\prod_{i=1}^n p(x_i \mid \theta)", r"p(x \mid \theta) = \theta^x (1 - \theta)^{1 - x}"),
    ],
)
def test_likelihood_uses_assumed_density(likelihood, distribution):
    assert sb.latex(solve_problem("max", likelihood, r"\theta", distribution).result) == SAMPLE_MEAN


@pytest.mark.parametrize(("data", "is_used"), [("x_i > 0", True), ("x_i < 1", False)])
def test_assumed_density_applies_only_within_support(data, is_used):
    assumptions = [r"p(x \mid \theta) = \theta e^{-\theta x}, \quad x > 0", r"\theta > 0", data]
    derivation = sb.derive(r"\frac{\partial}{\partial \theta} \sum_{i=1}^n \log p(x_i \mid \theta)", given=assumptions)
    assert any(step.rule == "stated-law" for step in derivation.steps) == is_used
    if is_used:
        assert (
            find_counterexample(derivation.start.equals(derivation.result), derivation.context).status
            is SearchStatus.PASSED
        )


@pytest.mark.parametrize(
    ("expected", "problem"),
    [
        (r"\frac{7}{10}", ("max", r"k \log p + (n - k) \log(1 - p)", "p", "0 < p < 1", "k = 7", "n = 10")),
        (r"\frac{30}{n}", ("min", r"\sum_{i=1}^n (x_i - c)^2", "c", r"\sum_{i=1}^n x_i = 30")),
        (r"\lambda", ("min", r"\mathbb{E}[(X - c)^2]", "c", r"X \sim \mathrm{Poisson}(\lambda)")),
        (r"@U^\top @x", ("min", r"\lVert @x - @U @z \rVert^2", "@z", r"@U^\top @U = @I")),
        (r"(@U^\top @U)^{-1} @U^\top @x", ("min", r"\lVert @x - @U @z \rVert^2", "@z")),
        (r"\frac{N_k}{N}", (*MIXTURE_PROBLEM, r"\sum_{k=1}^K r_{nk} = 1")),
        (r"\frac{N_k}{\sum_{j=1}^K N_j}", MIXTURE_PROBLEM),
    ],
)
def test_optimizer_substitutes_assumed_values(expected, problem):
    derivation = solve_problem(*problem)
    assert sb.latex(derivation.result) == sb.latex(sb.parse(expand_bold_shorthand(expected)))
    derivation.replay()


@pytest.mark.parametrize(("counts", "is_assumed"), [("n_k > 0", False), (r"n_k \ge 0", True)])
def test_multiplier_is_assumed_nonzero_only_if_unproved(counts, is_assumed):
    derivation = solve_problem("max", r"\sum_{k=1}^K n_k \log q_k", "q_k", r"\sum_{k=1}^K q_k = 1", counts)
    assert (sb.parse(r"\lambda \ne 0") in derivation.conditions) == is_assumed


@pytest.mark.parametrize(
    ("expected", "problem"),
    [
        (
            r"\frac{1}{m n} \sum_{i=1}^n x_i",
            ("max", r"\prod_{i=1}^n \binom{m}{x_i} p^{x_i} (1 - p)^{m - x_i}", "p", "0 < p < 1"),
        ),
        (
            r"(\frac{1}{n} \sum_{i=1}^n x_i^k)^{1/k}",
            ("max", r"\prod_{i=1}^n s^{-k} e^{-(x_i / s)^k}", "s", "s > 0", "k > 0", "x_i > 0"),
        ),
        (
            r"\frac{e^{-c_i / T}}{\sum_{j=1}^n e^{-c_j / T}}",
            ("min", r"\sum_{i=1}^n q_i (c_i + T \log q_i)", "q_i", r"\sum_{i=1}^n q_i = 1", "T > 0"),
        ),
    ],
)
def test_solver_isolates_unknown_in_powers_and_exponentials(expected, problem):
    derivation = solve_problem(*problem)
    assumptions = problem[3:]
    assert sb.verify(f"{sb.latex(derivation.result)} = {expected}", given=assumptions)
    assert not sb.verify(f"{sb.latex(derivation.result)} = 2 {expected}", given=assumptions)
    derivation.replay()


@pytest.mark.parametrize(
    "name", [name for name in catalogue() if {"minimize", "maximize"} & set(get_entry(name).problem)]
)
def test_catalogue_equations_hold_at_solution(name):
    derivation = get_entry(name).derive()
    optimum = Context(
        (
            derivation.current_expr,
            *get_constraints(derivation.start.args[1]),
            *derivation.context.assumptions,
            *derivation.conditions,
        )
    )
    exprs = [step.expr for step in derivation.steps if is_op(step.expr, "eq", "all")]
    outcomes = [find_counterexample(expr, optimum, budget=10_000).status for expr in exprs]
    assert SearchStatus.FALSIFIED not in outcomes
    # The model finder cannot solve a linear system in index form; that entry has its own test below.
    assert SearchStatus.PASSED in outcomes or derivation.answer is None


def test_symmetric_variable_uses_symmetric_part_of_gradient():
    derivation = solve_problem("min", r"\lVert @X - @A \rVert_F^2", "@X", r"@X \text{ is symmetric}")
    assert sb.verify(derivation.result.equals(sb.parse(expand_bold_shorthand(r"\frac{1}{2} (@A + @A^\top)"))))


def test_solver_treats_variance_as_unknown():
    derivation = solve_problem(
        "max", r"\prod_{i=1}^n \mathcal{N}(x_i \mid \mu, \sigma^2)", r"\mu and \sigma^2", rf"m = {SAMPLE_MEAN}"
    )
    assert sb.latex(derivation.result) == sb.latex(sb.parse(r"(m, \frac{1}{n} \sum_{i=1}^n (x_i - m)^2)"))


def test_minimize_derives_normal_equations_in_index_form():
    derivation = sb.minimize(RIDGE_OBJECTIVE, wrt="w_i", given=[POLYNOMIAL_DEFINITION, r"\lambda > 0"])
    assert sb.latex(derivation.result) == sb.latex(sb.parse(r"\sum_{j=0}^M (A_{ij} + \lambda \delta_{ij}) w_j = T_i"))
    assert [sb.latex(name.args[1]) for name in derivation.names] == [
        r"\sum_{n=1}^N x_n^{i + j}",
        r"\sum_{n=1}^N t_n x_n^i",
    ]
    assert derivation.relation == "iff"
    derivation.replay()
    gradient, last_equation = (
        derivation.steps[0].expr.args[0],
        derivation.current_expr.args[0] - derivation.current_expr.args[1],
    )
    assert find_counterexample(gradient.equals(last_equation), derivation.context).status is SearchStatus.PASSED


def test_normal_equations_reuse_defined_variables():
    names = [r"G_{ij} = \sum_{n=1}^N x_n^{i+j}", r"b_i = \sum_{n=1}^N x_n^i t_n"]
    derivation = sb.minimize(RIDGE_OBJECTIVE, wrt="w_i", given=[POLYNOMIAL_DEFINITION, r"\lambda > 0", *names])
    assert sb.latex(derivation.result) == sb.latex(sb.parse(r"\sum_{j=0}^M (G_{ij} + \lambda \delta_{ij}) w_j = b_i"))
    assert not derivation.names


@pytest.mark.parametrize(
    ("objective", "assumptions", "expected"),
    [
        (
            RIDGE_OBJECTIVE,
            [POLYNOMIAL_DEFINITION, r"\lambda > 0"],
            r"(\boldsymbol{\Phi}^\top \boldsymbol{\Phi} + \lambda @I)^{-1} \boldsymbol{\Phi}^\top @t",
        ),
        (r"\sum_{i=1}^n (y_i - \sum_{j=1}^p X_{ij} w_j)^2", [], r"(@X^\top @X)^{-1} @X^\top @y"),
        (
            r"\frac{1}{n} \sum_{i=1}^n r_i (\sum_{j=1}^p X_{ij} w_j - y_i)^2 + a \sum_{j=1}^p (w_j - m_j)^2",
            ["r_i > 0", "a > 0"],
            r"(\frac{1}{n} @X^\top \operatorname{diag}(@r) @X + a @I)^{-1}"
            r" (\frac{1}{n} @X^\top \operatorname{diag}(@r) @y + a @m)",
        ),
    ],
)
def test_minimize_derives_normal_equations_in_matrix_form(objective, assumptions, expected):
    derivation = sb.minimize(objective, wrt=r"\mathbf{w}", given=assumptions)
    assert sb.latex(derivation.result) == sb.latex(sb.parse(expand_bold_shorthand(expected)))
    assert bool(derivation.conditions) == (not assumptions)
    derivation.replay()
    objectives = [
        expr.args[1].args[1]
        for expr in (derivation.start, *(step.expr for step in derivation.steps))
        if is_op(expr, "in")
    ]
    assert find_counterexample(objectives[0].equals(objectives[-1]), derivation.context).status is SearchStatus.PASSED


def test_uniqueness_requires_positive_penalty():
    objective = r"\lVert @X @w - @y \rVert^2 + a \lVert @w \rVert^2"
    assert "unique" in solve_problem("min", objective, "@w", "a > 0").steps[-1].reason
    unsigned = solve_problem("min", objective, "@w")
    assert "unique" not in unsigned.steps[-1].reason
    assert unsigned.relation == "implies"
    assert any(is_op(condition, "invertible") for condition in unsigned.conditions)
    assert any("positive definite" in note for note in unsigned.notes)


@pytest.mark.parametrize(
    ("last_equation", "problem"),
    [
        (
            r"\sum_{n=1}^N (y_n - t_n) @x_n = 0",
            ("min", r"-\sum_{n=1}^N (t_n \ln y_n + (1 - t_n) \ln(1 - y_n))", "@w", r"y_n = \sigma(@w^\top @x_n)"),
        ),
        ("x^3 = x", ("min", "x^4 - 2 x^2", "x")),
        (r"@S @u = \lambda @u", ("max", r"@u^\top @S @u", "@u", r"@u^\top @u = 1", r"@S \succ 0")),
    ],
)
def test_solver_returns_equation_and_note_without_closed_form(last_equation, problem):
    derivation = solve_problem(*problem)
    assert sb.latex(get_operands(derivation.result, "all")[0]) == sb.latex(
        sb.parse(expand_bold_shorthand(last_equation), given=derivation.context)
    )
    assert "closed form" in derivation.notes[-1]


def test_minimize_rejects_nonstationary_solution(monkeypatch):
    def return_wrong_solution(derivation, unknowns):
        wrong = derivation.admit_tested_step(unknowns[0].equals(2), "A wrong step")
        return replace(wrong, answer=wrong.current_expr.args[1])

    monkeypatch.setattr("symbayes.problems.optimum.solve_for_optimizer", return_wrong_solution)
    with pytest.raises(sb.SymbayesError, match=r"in every model|fails in a model"):
        solve_problem("min", "(x - 1)^2", "x")


def test_maximize_notes_added_assumptions():
    derivation = solve_problem("max", r"k \log p + m \log(1 - p)", "p")
    assert any("0 < p < 1" in note for note in derivation.notes)
    assert derivation.relation == "implies"


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ("concave", ("min", "-x^2", "x")),
        ("wrong sign", ("min", "x e^{-x}", "x")),
        ("wrong sign", ("min", "x^2 - y^2", "x and y")),
        ("no stationary point", ("min", "e^x + x", "x")),
        ("no stationary point", ("min", r"x - \frac{1}{x}", "x", "x > 0")),
        ("constraint", ("min", r"\sum_{i=1}^n x_i^2", "x_i", "x_i + x_1 = a_i")),
        ("undefined", ("max", r"\log x - x", "x", "x < 0")),
        ("linear", ("max", "a x + b", "x")),
        ("boundary", ("min", "x^2", "x", r"x \ge 1")),
        ("smooth", ("min", r"\sum_{i=1}^n |x - a_i|", "x")),
        ("open set", ("min", "(k - a)^2", "k", r"k \in \mathbb{N}")),
        ("does not depend", ("min", "x^2", "y")),
        ("must be a variable", ("min", "x^2", "x + 1")),
        ("distinct variables", ("min", "x^2", "x and x")),
        ("must be a scalar", ("min", "@A @x", "@x")),
        ("must be a scalar", ("min", "x = 1", "x")),
        ("summation bound", ("min", r"\sum_{i=1}^n a_i", "n")),
    ],
)
def test_invalid_problem_error_names_cause(message, problem):
    with pytest.raises(sb.SymbayesError, match=message):
        solve_problem(*problem)
