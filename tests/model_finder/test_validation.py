"""The validator through which every refutation passes."""

import pytest
from flint import fmpq

from symbayes.analysis import ShapeInference
from symbayes.expr import Sym
from symbayes.expr.precision import set_working_precision
from symbayes.model_finder import EvaluationOptions, SearchResult, SearchStatus, find_counterexample
from symbayes.model_finder.errors import ViolatedAssumptionError
from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis
from symbayes.model_finder.search.relation_evaluator import Failure
from symbayes.model_finder.search.relations import list_relations
from symbayes.model_finder.search.validation import validate_counterexample
from symbayes.model_finder.semantics.model import Model, SamplingProfile
from symbayes.model_finder.semantics.scalars import DEFAULT_PRECISION_BITS
from symbayes.parsing import parse_formulas

CUMULATIVE_PRODUCT_ASSUMPTIONS = r"\alpha_t = 1 - \beta_t ;; \bar\alpha_t = \prod_{s=1}^t \alpha_s ;; 0 < \beta_t < 1"
PRECISION_SUM = r"1 / (\frac{\alpha_t}{\beta_t} + \frac{1}{1 - \bar\alpha_{t-1}})"
RETURN_DEFINITION = r"G_t = \sum_{k=0}^{T-t} \gamma^k r_{t+k}"


def parse_case(text):
    claim, *assumptions = text.split(" ;; ")
    parsed = parse_formulas([claim], assumptions)
    return parsed.formulas[0], parsed.context


def validate_values(text, values):
    """Pass `values`, keyed like `"x"` or `"x3"`, to the validator as if the search had found them."""
    claim, context = parse_case(text)
    with set_working_precision(DEFAULT_PRECISION_BITS):
        model = Model(
            ProblemAnalysis(ShapeInference(context, claim), (claim,), EvaluationOptions(), 10_000),
            "",
            SamplingProfile(),
        )
        model.values = {(Sym(name[0]), *map(int, name[1:])): fmpq(value) for name, value in values.items()}
        return validate_counterexample(Failure(model), list_relations(claim)[0])


@pytest.mark.parametrize(
    ("text", "valid_values", "invalid_values"),
    [
        (r"x > 2 ;; x > 0", {"x": 1}, {"x": -1}),
        (r"y > 2 ;; y = 2x", {"x": 1, "y": 2}, {"x": 1, "y": 1}),
        (r"x > 2 ;; z = \log x", {"x": 1}, {"x": -1}),
        (r"x_0 > 2 ;; x_i > 0", {"x0": 1}, {"x0": -1}),
        (r"x_9 > 2 ;; x_i > 0", {"x9": 1}, {"x9": -1}),
        (
            r"\sum_{i=1}^n x_i > 9 ;; x_i > 0",
            {"n": 3, "x1": 1, "x2": 1, "x3": 1},
            {"n": 3, "x1": 1, "x2": -1, "x3": 1},
        ),
    ],
)
def test_validator_rejects_violated_assumption(text, valid_values, invalid_values):
    assert validate_values(text, valid_values) is not None
    with pytest.raises(ViolatedAssumptionError):
        validate_values(text, invalid_values)


def test_validator_reevaluates_claim():
    assert validate_values(r"x > 2", {"x": 3}) is None


def test_falsified_result_requires_refutation():
    with pytest.raises(ValueError, match="refutation"):
        SearchResult(SearchStatus.FALSIFIED)


@pytest.mark.parametrize(
    ("true_claim", "false_claim", "assumptions"),
    [
        (r"c_t = a_t c_{t-1}", r"c_t = b_t c_{t-1}", r"a_t = 1 - b_t ;; c_t = \prod_{s=1}^t a_s"),
        (r"c_t < c_{t-1}", r"2 c_t < c_{t-1}", r"c_t = \prod_{s=1}^t a_s ;; 0 < a_t < 1"),
        (
            rf"{PRECISION_SUM} = \frac{{1 - \bar\alpha_{{t-1}}}}{{1 - \bar\alpha_t}} \beta_t",
            rf"{PRECISION_SUM} = \frac{{1 - \bar\alpha_t}}{{1 - \bar\alpha_{{t-1}}}} \beta_t",
            CUMULATIVE_PRODUCT_ASSUMPTIONS,
        ),
        (r"G_t = r_t + \gamma G_{t+1}", r"G_t = r_{t+1} + \gamma G_{t+1}", RETURN_DEFINITION),
        (
            r"A_t = \delta_t + \gamma A_{t+1}",
            r"A_t = \delta_t + A_{t+1}",
            r"A_t = \sum_{l=0}^{T-t} \gamma^l \delta_{t+l} ;; \delta_t = r_t + \gamma V_{t+1} - V_t",
        ),
        (r"S_{n+1} = S_n + y_{n+1}^2", r"S_{n+1} = S_n + y_n^2", r"S_n = \sum_{i=1}^n x_i ;; x_n = y_n^2"),
        (r"\sum_{k=1}^K p_k = 1", r"\sum_{k=1}^K p_k = 2", r"p_K = 1 - \sum_{k=1}^{K-1} p_k"),
        (r"\lfloor \sigma(x) \rfloor = 0", r"\lfloor 2 \sigma(x) \rfloor = 0", r"x \in \mathbb{R}"),
    ],
)
def test_search_separates_true_and_false_claims(true_claim, false_claim, assumptions):
    assert find_counterexample(*parse_case(f"{true_claim} ;; {assumptions}")).status == SearchStatus.PASSED
    assert find_counterexample(*parse_case(f"{false_claim} ;; {assumptions}")).counterexample.values


def test_shape_error_refutes_only_satisfiable_assumptions():
    claim = r"\mathbf{x}^T \mathbf{y} = c \mathbf{x} \mathbf{y}^T"
    assert find_counterexample(*parse_case(rf"{claim} ;; c > 0")).status == SearchStatus.FALSIFIED
    assert find_counterexample(*parse_case(rf"{claim} ;; c > 0 ;; c < 0")).status == SearchStatus.UNDECIDED


def test_shape_error_does_not_refute_conventional_notation():
    assert (
        find_counterexample(*parse_case(r"(\mathbf{x}, \mathbf{y}) = \mathbf{x}^T \mathbf{y}")).status
        == SearchStatus.UNDECIDED
    )
    assert (
        find_counterexample(*parse_case(r"\mathbf{x} \mathbf{y}^T = \mathbf{x}^T \mathbf{y}")).status
        == SearchStatus.FALSIFIED
    )


def test_screen_only_leaves_numerical_failure_undecided():
    false_claim, true_claim = (parse_case(rf"\int_0^1 x \, dx = {value}") for value in ("1", "1/2"))
    assert find_counterexample(*false_claim).status == SearchStatus.FALSIFIED
    assert find_counterexample(*false_claim, is_screening=True).status == SearchStatus.UNDECIDED
    assert find_counterexample(*true_claim, is_screening=True).status == SearchStatus.PASSED
