"""`derive`: from a problem in LaTeX to a checked derivation."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import get_args

from symbayes.analysis import Context
from symbayes.coercion import Assumptions, Formula, parse_with_assumptions, to_list
from symbayes.expr import MOMENT_OPS, Expr, Op, SymbayesError, contains_op, is_op, rewrite_bottom_up, walk
from symbayes.expr.limits import raise_recursion_limit
from symbayes.model_finder import SearchStatus
from symbayes.parsing import is_statement
from symbayes.problems.errors import (
    FalseTargetError,
    NoDerivationError,
    build_inexpressible_error,
    build_unevaluated_error,
)
from symbayes.problems.validation import check_problem, validate_derivation
from symbayes.proof import Derivation, LocalContext, Rule
from symbayes.proof.budget import start_budget
from symbayes.tactics.evaluation import evaluate_derivation
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.presentation import Detail, apply_detail_level, introduce_names, replace_reasons
from symbayes.tactics.registry import SEARCH_ACTIONS, ActionSpec, ActionTable
from symbayes.tactics.strategies import express_in_quantities, prove_relation
from symbayes.tactics.tacticals import iter_applications
from symbayes.verification import Status, verify_expr

_TARGET_RELATIONS = ("eq", "propto", "ge", "le")


@raise_recursion_limit()
def derive(
    start: Formula,
    *,
    to: Formula | None = None,
    in_terms_of: Iterable[Formula] | Formula | None = None,
    given: Assumptions = (),
    rules: Iterable[Rule | str] | Rule | str = (),
    names: Iterable[Formula] | Formula = (),
    detail: Detail = "normal",
    reasons: Mapping[str, str] | None = None,
) -> Derivation:
    r"""Return a checked `Derivation` from `start`, under the assumptions `given`.

    It ends at the target `to`, or at a formula `in_terms_of` the listed quantities; with neither, it evaluates `start`.
    `start` may also be a relation such as `a \le b`, which states both ends.

    `rules` are additional rewrite rules, each tested in models first. `names` are definitions such as `Z = ...` that
    abbreviate subterms. `detail` is "brief", "normal" or "full". `reasons` maps a reason text or a rule name to its
    replacement text.

    Raise `FalseTargetError` if the target is false, `NoDerivationError` if no derivation is found, and `LimitError` if
    the search exceeds its budget.

    >>> sb.derive(r"P(B \mid A)", in_terms_of=[r"P(A \mid B)", "P(B)", "P(A)"]).result
    P(A | B) P(B) / P(A)
    """
    if to is not None and in_terms_of is not None:
        raise SymbayesError("pass either `to` or `in_terms_of`, not both")
    goals = [to] if to is not None else to_list(in_terms_of)
    if in_terms_of is not None and not goals:
        raise SymbayesError("`in_terms_of` is empty: list at least one quantity, or omit it")
    (start_expr, *goal_exprs), context, _ = parse_with_assumptions(start, *goals, given=given)
    custom_rules = [_validate_custom_rule(rule) for rule in to_list(rules)]
    if any(map(is_statement, goal_exprs)) or (
        is_statement(start_expr) and (goal_exprs or not is_op(start_expr, *_TARGET_RELATIONS))
    ):
        statement = next(filter(is_statement, (start_expr, *goal_exprs)))
        raise SymbayesError(
            f"derive takes expressions, but got the statement {statement}. "
            "Only `start` may be a relation (=, ≤, ≥ or ∝), and then without `to` or `in_terms_of`"
        )
    stated_relations = (start_expr.name,) if isinstance(start_expr, Op) and is_statement(start_expr) else ()
    start_expr, *goal_exprs = start_expr.args if stated_relations else (start_expr, *goal_exprs)
    start_expr, *goal_exprs = _expand_abbreviations([start_expr, *goal_exprs], context)
    derivation, actions = Derivation.from_expr(start_expr, context, *goal_exprs), _build_search_actions(custom_rules)
    check_problem(derivation)
    with start_budget():
        if stated_relations or to is not None:
            result = _derive_target(derivation, goal_exprs[0], actions, stated_relations or _TARGET_RELATIONS)
        else:
            result = (
                _derive_in_quantities(derivation, goal_exprs, actions)
                if goal_exprs
                else _derive_value(derivation, custom_rules)
            )
    return validate_derivation(apply_presentation(result, names=names, detail=detail, reasons=reasons))


def apply_presentation(
    derivation: Derivation,
    *,
    names: Iterable[Formula] | Formula = (),
    detail: Detail = "normal",
    reasons: Mapping[str, str] | None = None,
) -> Derivation:
    """Return `derivation` at the level `detail`, with the abbreviations `names` and the replacement texts `reasons`."""
    if detail not in get_args(Detail):
        raise SymbayesError(f"`detail` must be one of {', '.join(get_args(Detail))}, but got {detail!r}")
    if reasons and not (isinstance(reasons, Mapping) and all(isinstance(text, str) for text in reasons.values())):
        raise SymbayesError(f"`reasons` must map reason texts or rule names to strings, but got {reasons!r}")
    derivation = _add_continuous_case_note(apply_detail_level(derivation, detail))
    if definitions := parse_with_assumptions(*to_list(names), given=derivation.context).formulas:
        if invalid_definitions := [definition for definition in definitions if not is_op(definition, "eq", "define")]:
            raise SymbayesError(
                f"each of `names` must have the form `name = formula`, but got {invalid_definitions[0]}"
            )
        derivation = introduce_names(derivation, definitions)
    return replace_reasons(derivation, reasons) if reasons else derivation


def _add_continuous_case_note(derivation: Derivation) -> Derivation:
    """Add a note if a mean was expanded to a sum, which assumes discrete variables that the problem did not declare."""
    endpoint_nodes = (*walk(derivation.start), *walk(derivation.current_expr))
    sums = (step for step in derivation.steps if step.rule == "expectation" and contains_op(step.expr, "sum"))
    if any(sums) and not any(is_op(node, "sum", "entropy") for node in endpoint_nodes):
        return derivation.add_note("For continuous variables, the sums become integrals.")
    return derivation


def _expand_abbreviations(formulas: Sequence[Expr], context: Context) -> list[Expr]:
    """Replace `Var[f]` with `Var[f(x)]` if `formulas` also have `E[f(x)]`, so that rules can match both."""
    calls = {
        symbol: call
        for symbol, call in LocalContext(context, *formulas).symbol_table.abbreviations.items()
        if is_op(call, "call")
    }

    def expand_node(node: Expr) -> Expr:
        if isinstance(node, Op) and node.name in MOMENT_OPS:
            return node.with_args(tuple(calls.get(arg, arg) for arg in node.args))
        return node

    return [rewrite_bottom_up(formula, expand_node) for formula in formulas] if calls else list(formulas)


def _build_search_actions(custom_rules: Sequence[Rule]) -> dict[str, ActionSpec]:
    custom_actions = {
        f"{'<' * is_backward}own-{index}": ActionSpec(
            partial(iter_applications, rule=rule, is_backward=is_backward), cost=0.8
        )
        for index, rule in enumerate(custom_rules)
        for is_backward in (False, True)
    }
    return custom_actions | SEARCH_ACTIONS


def _validate_custom_rule(rule: object) -> Rule:
    """Return `rule` marked `tested`. Raise `SymbayesError` unless it is a valid rule that holds in models."""
    if isinstance(rule, str):
        rule = Rule("own", rule, "")
    if not isinstance(rule, Rule):
        raise SymbayesError(f"each of `rules` must be a LaTeX string or a Rule, but got {rule!r}")
    if rule.pattern.relation not in ("eq", "le", "ge", "lt", "gt"):
        raise SymbayesError(f"each of `rules` must be an equation or an inequality, but got {rule.formula}")
    verdict = verify_expr(rule.pattern.statement, rule.pattern.context)
    if verdict.status is Status.REFUTED:
        raise FalseTargetError(f"the rule {rule.pattern.statement} is false", verdict)
    if not verdict:
        raise SymbayesError(f"the rule {rule.pattern.statement} could not be tested: {verdict.reason}")
    return replace(rule, tested=True, reason=rule.reason or f"By {quote_expr(rule.pattern.statement)}")


def _derive_target(derivation: Derivation, target: Expr, actions: ActionTable, relations: Sequence[str]) -> Derivation:
    """Derive `target` by the first of `relations` that is not refuted, with a note if that is not `relations[0]`."""
    start, context = derivation.start, derivation.context
    verdict = verify_expr(Op(relations[0], (start, target)), context)
    if verdict.search_result.status is SearchStatus.CONTRADICTORY:
        raise SymbayesError(verdict.reason)
    if derivation.scope.are_ac_equal(start, target) and (
        start == target or not derivation.get_subterms("cov", "mutual")
    ):
        raise NoDerivationError(f"there is nothing to derive: {start} and {target} are equal up to operand order")
    if verdict.status is not Status.REFUTED:
        if (result := prove_relation(derivation, target, actions, relations[0])) is None:
            status = (
                f"the claim is {verdict.status}"
                if verdict
                else f"the claim could not be decided either: {verdict.reason}"
            )
            cause = f"no derivation from {start} to {target} was found within the search budget; {status}"
            raise NoDerivationError(cause, _find_partial_derivation(derivation))
        return result
    for relation in relations[1:]:
        if verify_expr(Op(relation, (start, target)), context) and (
            result := prove_relation(derivation, target, actions, relation)
        ):
            return result.add_note("The two ends are not equal in general.")
    raise FalseTargetError("the target does not follow", verdict)


def _find_partial_derivation(derivation: Derivation) -> Derivation | None:
    """Return as many steps as can be found without a target, or `None` if there are none that pass validation."""
    evaluated_derivation = evaluate_derivation(derivation)
    with suppress(NoDerivationError):
        return validate_derivation(evaluated_derivation) if evaluated_derivation.steps else None
    return None


def _derive_in_quantities(derivation: Derivation, quantities: Sequence[Expr], actions: ActionTable) -> Derivation:
    if (result := express_in_quantities(derivation, quantities, actions)) is None:
        raise build_inexpressible_error(derivation, quantities)
    if not result.steps:
        raise NoDerivationError(f"there is nothing to derive: {derivation.start} is already expressed in `in_terms_of`")
    return result


def _derive_value(derivation: Derivation, custom_rules: Sequence[Rule]) -> Derivation:
    result = evaluate_derivation(
        derivation, [partial(iter_applications, rule=rule) for rule in custom_rules if rule.pattern.relation == "eq"]
    )
    if not result.steps:
        raise build_unevaluated_error(derivation)
    return result
