"""Find mutations and assumptions that make a refuted claim hold. Each result is verified by a model check."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from symbayes.analysis import Context, ShapeInference
from symbayes.expr import (
    RELATION_OPS,
    Expr,
    Num,
    Op,
    SymbayesError,
    count_nodes,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    replace_subterm,
    walk,
)
from symbayes.expr.limits import raise_recursion_limit
from symbayes.expr.views import as_binary, split_quantifier
from symbayes.model_finder import EvaluationOptions, SearchResult, SearchStatus, find_counterexample
from symbayes.verification.assumptions import generate_assumptions
from symbayes.verification.mutations import generate_mutations
from symbayes.verification.prover_callback import make_prover_callback
lazy from symbayes.simplify import simplify_expr

MAX_MUTANT_COUNT = 3000
MAX_MODEL_CHECKS = 40
_REFERENCE_NODE_COUNT = 60
_SCREENING_BUDGET = 25_000
"""The budget after which a candidate that has not held in any model is discarded."""


@raise_recursion_limit()
def find_fixes(
    claim: Expr,
    context: Context,
    result: SearchResult,
    options: EvaluationOptions,
    other_interpretations: Iterable[Expr] = (),
) -> tuple[Expr, ...]:
    """Return those of `other_interpretations` that hold, and the smallest mutant of the most likely kind that holds."""
    if is_op(claim, "for"):
        statement, conditions = split_quantifier(claim)
        statement_fixes = find_fixes(statement, context.with_assumptions(*conditions), result, options)
        return tuple(replace_subterm(claim, (0,), fixed_statement) for fixed_statement in statement_fixes)
    fixes = tuple(
        alternative for alternative in other_interpretations if _passes_model_check(alternative, context, options)
    )
    relations, index = get_operands(claim, "chain"), (result.relation_number or 1) - 1
    relation = relations[min(index, len(relations) - 1)]
    if not isinstance(relation, Op) or relation.name not in RELATION_OPS:
        return fixes
    left = as_binary(relation).left
    remaining_mutations = _scale_limit(MAX_MUTANT_COUNT, relation)
    remaining_checks = _scale_limit(MAX_MODEL_CHECKS, relation)
    for _, mutants in chain([("number", _correct_numeral(relation, result))], generate_mutations(relation, context)):
        candidates = list(islice(mutants, remaining_mutations))
        remaining_mutations -= len(candidates)
        # After the first relation, the preceding true relation confirms the left side.
        candidates = [mutant for mutant in candidates if not index or as_binary(mutant).left == left]
        for mutant in sorted(candidates, key=lambda mutant: (as_binary(mutant).left != left, count_nodes(mutant))):
            if not remaining_checks or result.is_falsified(mutant) or _is_degenerate(mutant, context):
                continue
            remaining_checks -= 1
            if _passes_model_check(mutant, context, options):
                return tuple(dict.fromkeys((*fixes, _rebuild_chain(relations, index, mutant, context, options))))
    return fixes


@raise_recursion_limit()
def find_missing_assumptions(claim: Expr, context: Context, options: EvaluationOptions) -> tuple[Expr, ...]:
    """Return the first candidate assumption under which `claim` passes the model check, or an empty tuple."""
    candidates = islice(generate_assumptions(claim, context), _scale_limit(MAX_MODEL_CHECKS, claim))
    sufficient_assumptions = (
        candidate
        for candidate in candidates
        if candidate != claim and _passes_model_check(claim, context.with_assumptions(candidate), options)
    )
    return tuple(islice(sufficient_assumptions, 1))


def _scale_limit(limit: int, formula: Expr) -> int:
    """Reduce `limit` in proportion to the cost of checking `formula`, if it exceeds `_REFERENCE_NODE_COUNT`."""
    return limit * _REFERENCE_NODE_COUNT // max(_REFERENCE_NODE_COUNT, count_nodes(formula))


def _passes_model_check(claim: Expr, context: Context, options: EvaluationOptions) -> bool:
    result = find_counterexample(claim, context, options, budget=_SCREENING_BUDGET, is_screening=True)
    if result.model_count and result.status in (SearchStatus.PASSED, SearchStatus.UNDECIDED):
        result = find_counterexample(
            claim, context, options, is_proved=make_prover_callback(claim, context, options), is_screening=True
        )
    return result.status is SearchStatus.PASSED


def _is_degenerate(mutant: Expr, context: Context) -> bool:
    """Return whether `mutant` has inconsistent shapes, or sides that are trivially equal."""
    try:
        if ShapeInference(context, mutant).size_constraints:
            return True
    except SymbayesError:
        return True
    left, right = mutant.args
    return left == right or (
        bool(get_free_variables(mutant)) and simplify_expr(left, context) == simplify_expr(right, context)
    )


def _correct_numeral(relation: Op, result: SearchResult) -> Iterator[Expr]:
    """Yield `relation` with its numeric right side replaced by the correct value, rounded like the original."""
    (left, numeral), counterexample = relation.args, result.counterexample
    if (
        get_rational(numeral) is None
        or counterexample is None
        or counterexample.left is None
        or relation.name not in ("eq", "approx")
    ):
        return
    value, is_percent = get_rational(counterexample.left), is_op(numeral, "percent")
    decimal_digit_count = max(node.decimal_digit_count for node in walk(numeral) if isinstance(node, Num))
    if value is None:
        return
    if not decimal_digit_count and not is_percent:
        is_rounded = any(isinstance(node, Num) and node.decimal_digit_count for node in walk(counterexample.left))
        yield Op("approx" if is_rounded else relation.name, (left, counterexample.left))
        return
    magnitude = abs(value) * 100**is_percent
    decimal_digit_count = next(
        (
            precision
            for precision in range(decimal_digit_count, decimal_digit_count + 6)
            if magnitude * 10**precision >= 10
        ),
        decimal_digit_count,
    )
    rounded_numeral: Expr = Num(round(magnitude, decimal_digit_count), decimal_digit_count)
    rounded_numeral = Op("percent", (rounded_numeral,)) if is_percent else rounded_numeral
    yield relation.with_args((left, -rounded_numeral if value < 0 else rounded_numeral))


def _rebuild_chain(
    relations: tuple[Expr, ...], index: int, mutant: Expr, context: Context, options: EvaluationOptions
) -> Expr:
    """Return `mutant`, which replaces `relations[index]`, within the longest part of the chain that still holds."""
    preceding_relations, following_relations = list(relations[:index]), list(relations[index + 1 :])
    following_relations[:1] = [
        replace_subterm(relation, (0,), as_binary(mutant).right) for relation in following_relations[:1]
    ]
    for parts in ((*preceding_relations, mutant, *following_relations), (*preceding_relations, mutant)):
        if len(parts) > 1 and _passes_model_check(Op("chain", parts), context, options):
            return Op("chain", parts)
    return mutant
