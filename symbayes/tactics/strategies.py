"""Strategies that find the steps between two expressions."""

from collections.abc import Sequence
from contextlib import suppress

from symbayes.expr import PROBABILISTIC_OPS, Expr, Op, add, contains_op, is_op
from symbayes.expr.arithmetic import build_product, get_factors, get_terms
from symbayes.expr.views import as_probability
from symbayes.printing import format_latex
from symbayes.proof import Derivation, InvalidStepError, StepKind
from symbayes.tactics.algebra_steps import add_algebra_step, add_fractions, iter_expansion_stages, simplify_current_expr
from symbayes.tactics.evaluation import evaluate_derivation, evaluate_derivatives
from symbayes.tactics.fingerprint import compute_fingerprint
from symbayes.tactics.probability.execution import (
    collect_evidence,
    collect_probabilities,
    express_probabilities,
    select_main_measure,
)
from symbayes.tactics.registry import ActionTable, expand_logarithms
from symbayes.tactics.search import (
    BidirectionalSearch,
    SearchNode,
    iter_successors,
    join_derivations,
    search_known_form,
)
from symbayes.tactics.tacticals import MIN_EXPLANATORY_STEPS, distribute_signs, get_proof_actions

_MAX_READABLE_STEPS = 8
_SHORT_SEARCH_BUDGET, _RETRY_SEARCH_BUDGET = 500, 2500


def prove_relation(forward: Derivation, target: Expr, actions: ActionTable, relation: str = "eq") -> Derivation | None:
    """Extend `forward` to `target` by steps that establish `relation`, or return `None` if every strategy fails."""
    backward = Derivation(target, forward.scope)
    if not backward.op_names & {"deriv", "hessian"}:
        forward = evaluate_derivatives(forward)
    if relation == "propto" or "const" in backward.op_names:
        strategies = [_prove_up_to_constant]
    elif relation == "eq" and not backward.op_names & {*PROBABILISTIC_OPS, "sum", "integral"}:
        strategies = [_prove_by_expansion, _prove_by_planning, _prove_by_evaluation, _prove_by_search]
    else:
        strategies = [_prove_by_expansion, _prove_by_planning, _prove_by_search, _prove_by_evaluation]
    for strategy in strategies:
        with suppress(InvalidStepError):
            if (proof := strategy(forward, backward, actions, relation)) is not None:
                if len(proof.steps) == 1:
                    return _reprove_rule_from_definitions(forward, backward, actions, proof)
                return _merge_algebra_steps(proof, len(forward.steps))
    return None


def _merge_algebra_steps(proof: Derivation, boundary_index: int) -> Derivation:
    """Merge the algebra step that ends a differentiation with an algebra step that follows at `boundary_index`."""
    pair = proof.steps[boundary_index - 1 : boundary_index + 1]
    if [(step.rule, step.relation) for step in pair] != [("algebra", "eq")] * 2:
        return proof
    return proof.splice_steps(
        boundary_index - 1,
        boundary_index + 1,
        add_algebra_step(proof.truncate_steps(boundary_index - 1), pair[1].expr).steps[-1:],
    )


def _reprove_rule_from_definitions(
    forward: Derivation, backward: Derivation, actions: ActionTable, proof: Derivation
) -> Derivation:
    """Replace a `proof` that only cites one rule by a proof of that rule from definitions, since the query is that
    rule.
    """
    step, are_equal = proof.steps[0], forward.scope.are_ac_equal
    is_basic = step.rule in ("algebra", "given") or step.kind is StepKind.DEFINITION
    if forward.steps or step.tested or is_basic or get_proof_actions(step.rule):
        return proof
    direct_actions = {
        successor.actions[0]
        for source, destination in ((forward, backward), (backward, forward))
        for successor in iter_successors(SearchNode(0, source), actions, "eq")
        if are_equal(successor.derivation.current_expr, destination.current_expr)
    }
    basic_actions = {name: spec for name, spec in actions.items() if name not in direct_actions and not spec.is_theorem}
    if direct_actions >= {"independent", "independence-as-given"}:
        return proof
    return _search_readable_proof(BidirectionalSearch(forward, backward, basic_actions, step.relation)) or proof


def _search_readable_proof(search: BidirectionalSearch) -> Derivation | None:
    proof = search.find_proof(_RETRY_SEARCH_BUDGET)
    return proof if proof is not None and len(proof.steps) <= _MAX_READABLE_STEPS else None


def _prove_by_expansion(
    forward: Derivation, backward: Derivation, actions: ActionTable, relation: str
) -> Derivation | None:
    """Connect expressions that are equal by arithmetic, by expanding both sides and collecting terms."""
    scope = forward.scope
    if compute_fingerprint(forward.current_expr, scope) != compute_fingerprint(backward.current_expr, scope):
        return None
    if forward.steps:
        return join_derivations(forward, backward)
    # A symmetry, such as that of a covariance, is shown by unfolding the definition.
    if scope.are_ac_equal(forward.current_expr, backward.current_expr):
        unfolded_sides = [
            next((unfolded_side for name in ("variance", "information") for unfolded_side in actions[name](side)), side)
            for side in (forward, backward)
        ]
        return join_derivations(*unfolded_sides) if unfolded_sides[0].steps else None
    side_stages = [list(iter_expansion_stages(side)) for side in (forward, backward)]
    matching_pairs = (
        (source, destination)
        for source in side_stages[0]
        for destination in side_stages[1]
        if scope.are_ac_equal(source.current_expr, destination.current_expr)
    )
    return join_derivations(
        *next(
            matching_pairs,
            (
                add_fractions(side_stages[0][-1]),
                side_stages[1][-1] if is_op(backward.current_expr, "add") else backward,
            ),
        )
    )


def _prove_by_planning(
    forward: Derivation, backward: Derivation, actions: ActionTable, relation: str
) -> Derivation | None:
    """Express one side in terms of the probabilities of the other."""
    if (forward.op_names | backward.op_names) & set(PROBABILISTIC_OPS) != {"prob"} or relation != "eq":
        return None
    for is_forward in (True, False):
        rewritten_side, fixed_side = (forward, backward) if is_forward else (backward, forward)
        if (
            expressed_derivation := express_probabilities(
                rewritten_side, collect_probabilities(fixed_side.current_expr)
            )
        ) is not None and expressed_derivation is not rewritten_side:
            search = BidirectionalSearch(
                *((expressed_derivation, backward) if is_forward else (forward, expressed_derivation)), actions
            )
            if (proof := search.find_proof(_SHORT_SEARCH_BUDGET)) is not None:
                return proof
    return None


def _prove_by_search(
    forward: Derivation, backward: Derivation, actions: ActionTable, relation: str
) -> Derivation | None:
    """Search for a proof. If the proof is short only because it cites theorems, prefer a readable proof from
    definitions.
    """
    search = BidirectionalSearch(forward, backward, actions, relation)
    proof = search.find_proof()
    if (
        proof is None
        or len(proof.steps) >= MIN_EXPLANATORY_STEPS
        or not any(actions[name].is_theorem for name in search.used_actions)
    ):
        return proof
    allowed_theorems = {"shortcut"} - set(search.used_actions)
    basic_actions = {name: spec for name, spec in actions.items() if not spec.is_theorem or name in allowed_theorems}
    return _search_readable_proof(BidirectionalSearch(forward, backward, basic_actions, relation)) or proof


def _prove_by_evaluation(
    forward: Derivation, backward: Derivation, actions: ActionTable, relation: str
) -> Derivation | None:
    evaluated_source, evaluated_target = evaluate_derivation(forward), evaluate_derivation(backward)
    if evaluated_source is forward and evaluated_target is backward:
        return join_derivations(forward, backward) if forward.steps else None
    return BidirectionalSearch(evaluated_source, evaluated_target, actions, relation).find_proof(
        _SHORT_SEARCH_BUDGET
    ) or join_derivations(evaluated_source, evaluated_target)


def _prove_up_to_constant(
    forward: Derivation, backward: Derivation, actions: ActionTable, relation: str
) -> Derivation | None:
    """Express `forward` in the probabilities of the target, and drop the constant factors or terms."""
    scope = forward.scope
    expressed_derivation = express_probabilities(
        forward, [*collect_probabilities(backward.current_expr), *collect_evidence(forward.current_expr)]
    ) or evaluate_derivation(forward)
    expressed_derivation = expressed_derivation if relation == "propto" else expand_logarithms(expressed_derivation)
    operands = (get_factors if relation == "propto" else get_terms)(expressed_derivation.current_expr)
    constant_operands = [
        operand
        for operand in operands
        if not any(scope.depends_on(operand, variable) for variable in scope.proportionality_variables)
    ]
    dependent_operands = [operand for operand in operands if operand not in constant_operands]
    if not constant_operands or not scope.proportionality_variables:
        return None
    constant_text = ", ".join(
        format_latex(operand.args[-1] if is_op(operand, "div", "neg") else operand) for operand in constant_operands
    )
    variables_text = ", ".join(map(format_latex, scope.proportionality_variables))
    reason = f"${constant_text}$ {'do' if constant_operands[1:] else 'does'} not depend on ${variables_text}$"
    expr = build_product(dependent_operands) if relation == "propto" else add(*dependent_operands, Op("const"))
    return BidirectionalSearch(
        expressed_derivation.apply_algebra(expr, reason, relation=relation), backward, actions
    ).find_proof(_SHORT_SEARCH_BUDGET)


def express_in_quantities(
    derivation: Derivation, known_quantities: Sequence[Expr], actions: ActionTable
) -> Derivation | None:
    """Extend `derivation` until every probability, moment and defined variable is in `known_quantities`, or return
    `None`.
    """
    probabilistic_ops = {
        name
        for name in PROBABILISTIC_OPS
        for tree in (derivation.current_expr, *known_quantities)
        if contains_op(tree, name)
    }
    measures = {as_probability(node).measure for node in collect_probabilities(derivation.current_expr)}
    if probabilistic_ops == {"prob"} and measures and measures <= set(select_main_measure(derivation.current_expr)):
        proof = express_probabilities(
            derivation, [node for tree in known_quantities for node in collect_probabilities(tree)]
        )
        if proof and [step.rule for step in proof.steps] in (["drop-condition"], ["independent-product"]):
            proof = _reprove_rule_from_definitions(
                derivation, Derivation(proof.current_expr, derivation.scope), actions, proof
            )
    elif proof := search_known_form(evaluate_derivatives(derivation), known_quantities, actions):
        proof = distribute_signs(proof, derivation)
    return proof and simplify_current_expr(proof)
