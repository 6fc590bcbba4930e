"""The types of tactics and search actions, and the tacticals that build and combine them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice

from symbayes.expr import Expr, Op, Position, add, count_nodes, get_subterm, is_op, rewrite_bottom_up, walk
from symbayes.expr.arithmetic import remove_node_redundancy, remove_redundancy
from symbayes.expr.views import get_operand
from symbayes.proof import ComputedRule, Derivation, InvalidStepError, Match, Rule, Step
from symbayes.proof.rules import get_rules_by_name
from symbayes.tactics.messages import join_reasons

SearchAction = Callable[[Derivation], Iterator[Derivation]]
"""A nondeterministic tactic: it yields each extension of a derivation by one step."""
Tactic = Callable[[Derivation], Derivation]
"""A function that returns an extension of a derivation, or the same derivation if the tactic does not apply."""
PositionTactic = Callable[[Derivation, Position], Derivation | None]
"""A function that returns an extension that rewrites the subterm at a position, or `None`."""
MatchFilter = Callable[[Match], bool]

MAX_RULE_MATCHES, MAX_TACTIC_REPEATS = 8, 200
MIN_EXPLANATORY_STEPS, MAX_DETAILED_STEPS = 3, 12
"""The minimum step count of an explanatory derivation, and the maximum step count up to which detail is added."""
MAX_UNSPLIT_NODE_COUNT = 150
"""The maximum node count of an addition that is not processed in halves. A step takes time linear in that count."""
_BISECTION_RULE_NAME = "by-halves"
_AUXILIARY_RULE_NAMES = ("algebra", "sum-negate", "integral-negate")


def resolve_rule(rule_name: str) -> tuple[Rule | ComputedRule, bool]:
    """Return the rule called `rule_name`, and whether a leading `<` selects the direction from right to left."""
    return (get_rules_by_name()[rule_name.lstrip("<")], rule_name.startswith("<"))


def iter_applications(
    derivation: Derivation,
    rule: Rule | ComputedRule,
    is_backward: bool = False,
    match_filter: MatchFilter | None = None,
) -> Iterator[Derivation]:
    """Yield each extension of `derivation` by one application of `rule`."""
    if isinstance(rule, ComputedRule):
        yield from filter(
            None,
            (
                derivation.try_apply_rule(rule, position)
                for position, subterm, _ in derivation.get_subterms()
                if subterm.args
            ),
        )
        return
    for match in islice(filter(match_filter, derivation.iter_matches(rule, is_backward=is_backward)), MAX_RULE_MATCHES):
        with suppress(InvalidStepError):  # Raised for an inequality at a position where the expression is not monotone.
            yield derivation.apply_match(match)


def make_rewrite_action(*rule_names: str, match_filter: MatchFilter | None = None) -> SearchAction:
    """Return an action that applies one of the rules `rule_names` once."""
    return lambda derivation: (
        extended_derivation
        for rule_name in rule_names
        for extended_derivation in iter_applications(derivation, *resolve_rule(rule_name), match_filter)
    )


def make_rewrite_tactic(
    *rule_names: str, reason: str = "", reverse_reason: str = "", match_filter: MatchFilter | None = None
) -> Tactic:
    """Return a tactic that applies the rules `rule_names` exhaustively, as one step.

    `reason` and `reverse_reason` are used if the applied rules have different reasons.
    """

    def apply_rules(derivation: Derivation) -> Derivation:
        extended_derivation = distribute_signs(
            repeat_action(derivation, make_rewrite_action(*rule_names, match_filter=match_filter)), derivation
        )
        return merge_steps(extended_derivation, derivation, reason, reverse_reason, only_if_reasons_differ=True)

    return apply_rules


def repeat_tactics(derivation: Derivation, *tactics: Tactic, max_repeats: int = MAX_TACTIC_REPEATS) -> Derivation:
    """Apply the first applicable of `tactics` repeatedly, until none applies or `max_repeats` is reached."""
    for _ in range(max_repeats):
        extended_derivation = next(
            (
                extended_derivation
                for tactic in tactics
                if (extended_derivation := tactic(derivation)) is not derivation
            ),
            None,
        )
        if extended_derivation is None:
            break
        derivation = extended_derivation
    return derivation


def repeat_action(derivation: Derivation, action: SearchAction) -> Derivation:
    """Apply the first result of `action` repeatedly. Pass the result to `merge_steps`, which removes
    bisection steps.
    """

    def apply_first_result(current_derivation: Derivation) -> Derivation:
        if (extended_derivation := next(action(current_derivation), None)) is None:
            return current_derivation
        changed_position = extended_derivation.steps[-1].path
        for position in (changed_position[:depth] for depth in range(len(changed_position) + 1)):
            if (
                is_op(subterm := get_subterm(extended_derivation.current_expr, position), "add")
                and count_nodes(subterm) > MAX_UNSPLIT_NODE_COUNT
            ):
                return extended_derivation.lift_steps(
                    _repeat_action_on_halves(extended_derivation.focus_subterm(position), action), position
                )
        return extended_derivation

    return repeat_tactics(derivation, apply_first_result)


def _repeat_action_on_halves(derivation: Derivation, action: SearchAction) -> Derivation:
    terms = derivation.current_expr.args
    halves = [add(*terms[: len(terms) // 2]), add(*terms[len(terms) // 2 :])]
    for side in (0, 1):
        start = Derivation(halves[side], derivation.scope)
        for step in (
            repeat_action(start, action).group_steps(start, "", _BISECTION_RULE_NAME, keeps_substeps=False).steps
        ):
            derivation, halves[side] = derivation.apply_step(step, (side,), Op("add", tuple(halves))), step.expr
    return derivation


def _flatten_bisections(steps: Sequence[Step]) -> list[Step]:
    return [
        substep
        for step in steps
        for substep in (_flatten_bisections(step.premises) if step.rule == _BISECTION_RULE_NAME else [step])
    ]


def distribute_signs(extended_derivation: Derivation, start: Derivation) -> Derivation:
    """Rewrite each `-(a + b)` introduced after `start` as `-a - b`."""
    if extended_derivation is start:
        return start
    original_nodes = set(walk(start.current_expr))

    def distribute_sign(node: Expr) -> Expr:
        if node in original_nodes:
            return node
        is_negated_group = is_op(node, "neg") and is_op(get_operand(node), "add")
        return (
            remove_redundancy(add(*(-term for term in get_operand(node).args)))
            if is_negated_group
            else remove_node_redundancy(node)
        )

    expr = rewrite_bottom_up(extended_derivation.current_expr, distribute_sign)
    return (
        extended_derivation
        if expr == extended_derivation.current_expr
        else extended_derivation.apply_algebra(expr, "Remove the brackets")
    )


def merge_steps(
    extended_derivation: Derivation,
    start: Derivation,
    reason: str = "",
    reverse_reason: str = "",
    *,
    only_if_reasons_differ: bool = False,
) -> Derivation:
    """Merge the steps after `start` into one. Only theorems keep their substeps, and auxiliary rules contribute no
    reason.
    """
    new_steps = _flatten_bisections(extended_derivation.get_steps_since(start))
    main_steps = [step for step in new_steps if step.rule not in _AUXILIARY_RULE_NAMES] or new_steps
    if only_if_reasons_differ and len({step.reason for step in main_steps}) < 2:
        reason = reverse_reason = ""
    if not new_steps or (len(new_steps) == 1 and not reason):
        return extended_derivation
    is_unsplit = all(step.rule != _BISECTION_RULE_NAME for step in extended_derivation.get_steps_since(start))
    keep_substeps = is_unsplit and (
        len(new_steps) == 1 or all(step.substeps or get_proof_actions(step.rule) for step in main_steps)
    )
    reasons, reverse_reasons = (
        join_reasons([step.reason for step in main_steps]),
        join_reasons([step.reverse_reason for step in main_steps]),
    )
    return extended_derivation.group_steps(
        start, reason or reasons, main_steps[0].rule, keep_substeps, reverse_reason or reason or reverse_reasons
    )


def get_proof_actions(rule_name: str) -> tuple[str, ...]:
    """Return the names of the search actions that prove the rule `rule_name`, or an empty tuple unless the rule is a
    theorem.
    """
    rule = get_rules_by_name().get(rule_name)
    return rule.proof if isinstance(rule, Rule) else ()


def make_action(tactic: Tactic) -> SearchAction:
    """Convert `tactic` to a search action with at most one result."""

    def apply_tactic(derivation: Derivation) -> Iterator[Derivation]:
        with suppress(InvalidStepError):
            if (extended_derivation := tactic(derivation)) is not derivation:
                yield extended_derivation

    return apply_tactic


def sequence_tactics(*tactics: Tactic, reason: str = "") -> Tactic:
    """Return a tactic that applies `tactics` in order as one step, and does nothing if the last does not apply."""

    def apply_tactics(derivation: Derivation) -> Derivation:
        stages = list(
            accumulate(tactics, lambda extended_derivation, tactic: tactic(extended_derivation), initial=derivation)
        )
        if stages[-1] is stages[-2]:
            return derivation
        return merge_steps(stages[-1], derivation, reason, only_if_reasons_differ=True)

    return apply_tactics


def apply_tactic_to_subterms(derivation: Derivation, nodes: Iterable[Expr], tactic: PositionTactic) -> Derivation:
    """Apply `tactic` to each of `nodes`. Each node is located again, since a rewrite may change the positions of the
    other nodes.
    """
    for node in nodes:
        position = _find_position(node, derivation.current_expr)
        derivation = derivation if position is None else tactic(derivation, position) or derivation
    return derivation


def _find_position(node: Expr, expr: Expr) -> Position | None:
    if expr == node:
        return ()
    for operand_index, subterm in enumerate(expr.args):
        if subterm.args and (position := _find_position(node, subterm)) is not None:
            return operand_index, *position
    return None


def apply_computed_rule(derivation: Derivation, computed_rule: ComputedRule, position: Position = ()) -> Derivation:
    """Apply `computed_rule` at `position`. Raise `InvalidStepError` if the rule does not apply."""
    if (extended_derivation := derivation.try_apply_rule(computed_rule, position)) is None:
        raise InvalidStepError(
            "{} does not apply to {}", computed_rule.name, get_subterm(derivation.current_expr, position)
        )
    return extended_derivation
