"""`verify`: parse a claim, and report a refutation only if it does not depend on ambiguous notation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from symbayes.analysis import Context
from symbayes.coercion import Assumptions, Formula, parse_with_assumptions, to_list
from symbayes.expr import SymbayesError
from symbayes.model_finder import EvaluationOptions
from symbayes.parsing import Ambiguity, AmbiguityKind, ParseResult, RefutationPolicy, is_statement
from symbayes.verification.verdict import Status, Verdict
from symbayes.verification.verifier import verify_expr

MAX_INTERPRETATIONS = 4
"""The maximum number of ambiguities whose alternative interpretation is tried in one pass over a refuted claim."""


def verify(claim: Formula, given: Assumptions = ()) -> Verdict:
    r"""Decide `claim` for all values and sizes that satisfy the assumptions `given`, and return a `Verdict`.

    `claim` is a relation or a chain of relations. `given` is one formula or a list of them. Raise `ParseError` for
    invalid LaTeX, and `SymbayesError` if `claim` contains no relation.

    >>> print(sb.verify(r"\sqrt{x^2} = x").status, sb.verify(r"\sqrt{x^2} = x", given=r"x \ge 0").status)
    refuted proved
    """
    given = given if isinstance(given, Context) else to_list(given)
    (statement,), context, ambiguities = parse_result = parse_with_assumptions(claim, given=given)
    if not is_statement(statement):
        raise SymbayesError(f"nothing to verify: the claim {statement} has no relation such as = or ≤")
    verdict = _verify_parse_result(parse_result)
    uncertain_ambiguities = [ambiguity for ambiguity in ambiguities if ambiguity.is_uncertain]
    point_values = (f"{equation} as a value at one point" for equation in context.point_values)
    verdict = replace(
        verdict,
        readings=(*(ambiguity.selected for ambiguity in uncertain_ambiguities), *point_values, *verdict.readings),
    )
    if verdict.status is not Status.REFUTED:
        return verdict
    if reason := next(_iter_ambiguity_reasons(claim, given, parse_result), None):
        return replace(verdict, status=Status.UNKNOWN, reason=reason)
    alternatives = (
        alternative.formulas[0] for _, alternative in _iter_interpretations(claim, context, uncertain_ambiguities)
    )
    return replace(
        verdict, other_interpretations=tuple(alternative for alternative in alternatives if alternative != statement)
    )


def _verify_parse_result(parse_result: ParseResult) -> Verdict:
    is_in_bits = any(
        ambiguity.key == (AmbiguityKind.INFORMATION_UNIT, "bits") for ambiguity in parse_result.ambiguities
    )
    return verify_expr(
        parse_result.formulas[0], parse_result.context, EvaluationOptions(log_base=2) if is_in_bits else None
    )


def _iter_interpretations(
    claim: Formula, assumptions: Assumptions, ambiguities: Sequence[Ambiguity]
) -> Iterator[tuple[Ambiguity, ParseResult]]:
    """Yield each of `ambiguities` whose alternative interpretation parses, with the resulting `ParseResult`."""
    for ambiguity in ambiguities[:MAX_INTERPRETATIONS]:
        with suppress(SymbayesError):
            yield ambiguity, parse_with_assumptions(claim, given=assumptions, overrides=[ambiguity.key])


def _iter_ambiguity_reasons(claim: Formula, given: Assumptions, parse_result: ParseResult) -> Iterator[str]:
    """Yield each reason why the refuted claim of `parse_result` may be true under its intended interpretation."""
    for ambiguity in parse_result.ambiguities:
        if ambiguity.refutation_policy is RefutationPolicy.WITHDRAW:
            yield f"it is false with {ambiguity.selected}, but not necessarily {ambiguity.alternative}"
    retryable_ambiguities = [
        ambiguity for ambiguity in parse_result.ambiguities if ambiguity.refutation_policy is RefutationPolicy.RETRY
    ]
    for ambiguity, alternative in _iter_interpretations(claim, given, retryable_ambiguities):
        if _verify_parse_result(alternative):
            yield (
                f"it is false with {ambiguity.selected}, but holds with {ambiguity.alternative};"
                " add brackets or use explicit notation"
            )
    generalized_context = parse_result.context.generalize_point_values()
    if generalized_context != parse_result.context and _verify_parse_result(
        parse_result._replace(context=generalized_context)
    ):
        equation = next(
            given for given in parse_result.context.point_values if given not in generalized_context.assumptions
        )
        yield f"it holds if {equation} defines the function (write := for that), but not if it gives one value"
