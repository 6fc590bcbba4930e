"""Combine the results of the model finder, which refutes or tests a claim, and the prover into a verdict."""

from collections.abc import Iterable
from dataclasses import replace

from symbayes.analysis import Context, is_anonymous_size
from symbayes.expr import Expr
from symbayes.expr.limits import raise_recursion_limit
from symbayes.model_finder import EvaluationOptions, SearchResult, SearchStatus, find_counterexample
from symbayes.model_finder.search.finder import DEFAULT_BUDGET
from symbayes.verification.prover_callback import ProverCallback, make_prover_callback
from symbayes.verification.rounding import report_rounding
from symbayes.verification.supports import iter_unstated_truncations
from symbayes.verification.verdict import Status, Verdict


@raise_recursion_limit()
def verify_expr(
    claim: Expr, context: Context, options: EvaluationOptions | None = None, *, budget: int = DEFAULT_BUDGET
) -> Verdict:
    """Return the verdict on the tree `claim` under `context`.

    `options` selects conventions that do not change the tree. `budget` limits the number of evaluated nodes.
    """
    options = options or EvaluationOptions()
    prove_claim = make_prover_callback(claim, context, options)
    verdict = build_verdict(
        claim,
        context,
        find_counterexample(claim, context, options, budget=budget, is_proved=prove_claim),
        options,
        prove_claim,
    )
    if verdict and (reason := next(iter_unstated_truncations(claim, context), None)):
        return replace(verdict, status=Status.UNKNOWN, reason=reason)
    return report_rounding(verdict) if verdict.status is Status.TESTED else verdict


def build_verdict(
    claim: Expr, context: Context, result: SearchResult, options: EvaluationOptions, prove_claim: ProverCallback
) -> Verdict:
    """Return the verdict on `claim` from the search `result`, calling `prove_claim` unless it is refuted exactly."""
    status, reason = _decide_status(result, prove_claim)
    variable_names = ", ".join(map(str, result.variables))
    interpretations = (f"constant factors and terms as independent of {variable_names}",) if variable_names else ()
    return Verdict(status, claim, context, result, reason, (*result.interpretations, *interpretations), options)


def _decide_status(result: SearchResult, prove_claim: ProverCallback) -> tuple[Status, str]:
    if result.status is SearchStatus.FALSIFIED:
        if result.is_estimated and prove_claim(result.variables):
            return Status.UNKNOWN, "exact algebra proves the claim, but a numerical estimate contradicts it"
        return Status.REFUTED, result.reason
    if result.status is SearchStatus.CONTRADICTORY:
        return Status.UNKNOWN, f"the assumptions contradict each other: {result.reason}"
    # Require one valid model: otherwise the proof may depend on inconsistent assumptions or undefined sides.
    if result.model_count and prove_claim(result.variables):
        return Status.PROVED, "by exact algebra, for every size and value"
    if result.status is SearchStatus.PASSED:
        return Status.TESTED, _describe_coverage(result)
    return Status.UNKNOWN, result.reason


def _describe_coverage(result: SearchResult) -> str:
    sizes = [f"{size} = {_format_integers(values)}" for size, values in result.sizes if not is_anonymous_size(size)]
    anonymous_sizes = sorted({value for size, values in result.sizes if is_anonymous_size(size) for value in values})
    sizes += [f"dimensions {_format_integers(anonymous_sizes)}"] if anonymous_sizes else []
    models = "the only possible model" if result.model_count == 1 else f"{result.model_count} models"
    models += f" and {result.edge_case_count} edge cases" if result.edge_case_count > 1 else ""
    coverage = f"it held in {models}" + (f", with {'; '.join(sizes)}" if sizes else "")
    return f"{coverage}; {result.definedness_note}" if result.definedness_note else coverage


def _format_integers(values: Iterable[int]) -> str:
    return ", ".join(map(str, values))
