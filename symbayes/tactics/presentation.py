"""The presentation of a derivation: its level of detail, its abbreviations and its reason texts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Literal

from symbayes.analysis import Definition
from symbayes.expr import (
    Expr,
    Op,
    Sym,
    count_nodes,
    get_free_variables,
    get_operands,
    is_op,
    rewrite_bottom_up,
    substitute,
)
from symbayes.proof import Derivation, LocalContext, Step
from symbayes.proof.kernel import inferences
from symbayes.simplify.cost import get_cost
from symbayes.tactics.messages import join_reasons
from symbayes.tactics.registry import SEARCH_ACTIONS
from symbayes.tactics.search import BidirectionalSearch
from symbayes.tactics.tacticals import MAX_UNSPLIT_NODE_COUNT, MIN_EXPLANATORY_STEPS, get_proof_actions

Detail = Literal["brief", "normal", "full"]
_ELEMENTARY_THEOREM_NAMES = ("product", "union")
"""Theorems whose proof is shown only at full detail, or if they are the only step."""
_PROOF_BUDGET = 2000
_MAX_EXPLAINED_EXPR_COST, _MAX_EXPLAINED_PREMISES = 70, 12
"""The maximum expression cost and premise count of a theorem that gets a proof. A larger proof would not improve
readability.
"""


def apply_detail_level(derivation: Derivation, detail: Detail) -> Derivation:
    """Adjust `derivation` to `detail`: "brief" merges algebra into the previous step, and "full"
    inlines all substeps.
    """
    if detail == "brief":
        return derivation.with_steps(_abridge_steps(derivation))
    is_single_step = len(derivation.steps) == 1
    steps = [
        _attach_theorem_proofs(
            step, () if detail == "full" or is_single_step else _ELEMENTARY_THEOREM_NAMES, detail == "full"
        )
        for step in derivation.steps
    ]
    while inlined_indices := [
        step_index
        for step_index, step in enumerate(steps)
        if step.substeps and (detail == "full" or _should_inline_step(steps, step))
    ]:
        steps[inlined_indices[0] : inlined_indices[0] + 1] = steps[inlined_indices[0]].substeps
    return derivation.with_steps(steps)


def _should_inline_step(steps: Sequence[Step], step: Step) -> bool:
    """Return whether `step` is the only step, or one of very few and has a two-step proof."""
    has_short_proof = len(step.substeps) == len({substep.rule for substep in step.substeps}) == 2
    return len(steps) == 1 or (len(steps) < MIN_EXPLANATORY_STEPS and has_short_proof)


def _attach_theorem_proofs(step: Step, skipped_rules: Sequence[str], is_recursive: bool) -> Step:
    """Return `step` with a proof from definitions as the substeps of each theorem that it cites."""
    if len(step.premises) > _MAX_EXPLAINED_PREMISES or count_nodes(step.expr) > 2 * MAX_UNSPLIT_NODE_COUNT:
        return step
    if step.premises:
        premises = [_attach_theorem_proofs(premise, skipped_rules, is_recursive) for premise in step.premises]
        is_unchanged = all(
            new_premise is old_premise for new_premise, old_premise in zip(premises, step.premises, strict=True)
        )
        return step if is_unchanged else step.recheck(premises)
    action_names = () if step.rule in skipped_rules else get_proof_actions(step.rule)
    if not action_names or get_cost(step.before) + get_cost(step.expr) > _MAX_EXPLAINED_EXPR_COST:
        return step
    forward, backward = Derivation(step.before, step.scope), Derivation(step.expr, step.scope)
    proof = BidirectionalSearch(
        forward, backward, {action_name: SEARCH_ACTIONS[action_name] for action_name in action_names}, step.relation
    ).find_proof(_PROOF_BUDGET)
    if proof is None or len(proof.steps) < 2 or proof.relation != step.relation:
        return step
    substeps = [
        _attach_theorem_proofs(substep, skipped_rules, is_recursive) if is_recursive else substep
        for substep in proof.steps
    ]
    return inferences.attach_subproof(step, inferences.apply_transitivity(step.scope, substeps, step.reason))


def _abridge_steps(derivation: Derivation) -> Iterator[Step]:
    groups: list[list[Step]] = []
    for step in derivation.steps:
        is_minor = step.rule == "algebra" and step.relation in ("eq", "iff")
        rules = [substep.rule for substep in groups[-1]] if groups else []
        if rules and (is_minor or step.rule == rules[-1] or set(rules) == {"algebra"}):
            groups[-1].append(step)
        else:
            groups.append([step])
    for group in groups:
        reason = join_reasons([step.reason for step in group])
        yield inferences.apply_transitivity(derivation.scope, group, reason) if group[1:] else group[0]


def replace_reasons(derivation: Derivation, reasons: Mapping[str, str]) -> Derivation:
    """Replace reason texts. The keys of `reasons` are reason texts or rule names."""

    def get_reason(step: Step) -> str:
        return reasons.get(step.reason) or reasons.get(step.rule) or step.reason

    return derivation.with_steps(inferences.replace_reasons(step, get_reason) for step in derivation.steps)


def introduce_names(derivation: Derivation, definitions: Sequence[Expr]) -> Derivation:
    """Add `definitions`, and fold them in every expression after the first."""
    named_derivation = derivation
    for definition in definitions:
        named_derivation = named_derivation.define_variable(*definition.args)
    scope = named_derivation.scope
    new_definitions = [
        definition for definition in scope.context.definitions if definition.assumption in named_derivation.names
    ]

    def fold_definitions(expr: Expr) -> Expr:
        for definition in new_definitions:
            expr = rewrite_bottom_up(expr, partial(_fold_definition, definition=definition, scope=scope))
        return expr

    result = replace(
        named_derivation,
        steps=(),
        answer=None if named_derivation.answer is None else fold_definitions(named_derivation.answer),
    )
    for step in derivation.steps:
        if not scope.are_ac_equal(expr := fold_definitions(step.expr), result.current_expr):
            unfolding = inferences.apply_definition(scope, result.current_expr, step.before, step.reason)
            folding = inferences.apply_definition(scope, step.expr, expr, step.reason)
            is_unchanged = result.current_expr == step.before and expr == step.expr
            substeps = (unfolding, step, folding)
            result = result.append_step(
                step
                if is_unchanged
                else inferences.apply_transitivity(scope, substeps, step.reason, step.rule, keeps_substeps=False)
            )
    return result


def _fold_definition(node: Expr, definition: Definition, scope: LocalContext) -> Expr:
    """Replace `node`, or consecutive operands of `node`, by the target of `definition` if they are an instance of its
    body.
    """
    if not isinstance(node, Op) or not is_op(definition.body, node.name):
        return node
    symbols = [symbol for symbol in get_free_variables(node) if isinstance(symbol, Sym)]
    for arguments in product(symbols, repeat=len(definition.parameters)):
        values: dict[Expr, Expr] = dict(zip(definition.parameters, arguments, strict=True))
        symbol, body = (substitute(side, values) for side in (definition.target, definition.body))
        if scope.are_ac_equal(node, body):
            return symbol
        operand_count = len(get_operands(body, node.name)) if is_op(node, "add", "mul") else len(node.args)
        for start_index in range(len(node.args) - operand_count + 1):
            if scope.are_ac_equal(node.with_args(node.args[start_index : start_index + operand_count]), body):
                return node.with_args((*node.args[:start_index], symbol, *node.args[start_index + operand_count :]))
    return node
