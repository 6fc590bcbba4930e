"""The only constructors of `Step`. Each function checks one kind of inference or raises `InvalidStepError`.

Six relate entire expressions: `apply_rule`, `apply_computed_rule`, `apply_algebra`, `apply_assumption`,
`apply_definition` and `admit_tested_step`. Four combine steps: `apply_congruence`, `apply_symmetry`,
`apply_transitivity` and `attach_subproof`.

The trusted code base also includes:
- `rules`: the axioms. The tests check each in random models.
- `instantiation`: which values the pattern variables of a rule may take.
- `local_context`, `dependence`, `ac_equality`: assumptions in scope, dependence, and equality up to operand order.
- `monotonicity`, `positions`: how relations compose, and which subterms a step may rewrite.
- `conditions.definedness`: the conditions that a new expression needs.
- `prover`: normal forms, and entailment of side conditions.

A step holds where both its sides are defined. `conditions.certification` checks that a chain is not vacuous.
"""

from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass, field, replace
from itertools import pairwise
from typing import Any

from symbayes import prover
from symbayes.expr import (
    STATEMENT_OPS,
    Expr,
    Op,
    Position,
    count_nodes,
    get_subterm,
    is_op,
    is_rewritable,
    replace_subterm,
    substitute,
    walk,
)
from symbayes.proof.budget import consume_budget
from symbayes.proof.conditions.definedness import filter_open_conditions, find_new_conditions, lift_condition
from symbayes.proof.kernel.errors import InvalidStepError
from symbayes.proof.kernel.instantiation import find_instantiation_error, get_open_conditions, instantiate_pattern
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.monotonicity import compose_relations, get_converse_relation, propagate_relation
from symbayes.proof.kernel.positions import get_changed_position, replace_and_flatten_subterm
from symbayes.proof.kernel.rule import Bindings, ComputedRule, Rule, StepKind
from symbayes.proof.reasons import format_reason

_KERNEL_TOKEN = object()
_ALGEBRA_COST_PER_NODE = 4


@dataclass(frozen=True)
class Step:
    """A checked step of a `Derivation`: the claim `before relation expr`, its `reason` and the name of its `rule`.

    `relation` is "eq", "le", "ge", "lt", "gt" or "propto" between expressions, and "iff" or "implies" between
    statements. `substeps` is a more detailed chain from `before` to `expr`, and `lemmas` are separate steps that prove
    a side condition. `conditions` are the definedness conditions that the assumptions do not entail. `tested` is true
    if the step depends on a claim that was only tested in models.

    `reverse_reason` is the reason for the step from `expr` to `before`, and `recheck` is the kernel call that built the
    step from its `premises`. Only the kernel can construct a step.

    >>> [step] = sb.begin("x + x").eq("2 x", "Collect terms").steps
    >>> step.relation, step.expr, step.reason
    ('eq', 2 x, 'Collect terms')
    """

    before: Expr
    relation: str
    expr: Expr
    reason: str
    rule: str
    kernel_token: InitVar[object]
    scope: LocalContext = field(compare=False, repr=False)
    recheck: Callable[[Sequence[Step]], Step] = field(compare=False, repr=False)
    premises: tuple[Step, ...] = field(default=(), compare=False, repr=False)
    reverse_reason: str = field(default="", compare=False, repr=False)
    substeps: tuple[Step, ...] = ()
    lemmas: tuple[Step, ...] = ()
    conditions: tuple[Expr, ...] = ()
    tested: bool = False
    kind: StepKind | None = field(default=None, compare=False, repr=False)
    quoted_claim: Expr | None = field(default=None, compare=False, repr=False)
    """The claim that `reason` quotes. Like `kind`, it only describes the reason and does not affect validity."""

    def __post_init__(self, kernel_token: object) -> None:
        if kernel_token is not _KERNEL_TOKEN:
            raise InvalidStepError("a Step cannot be constructed directly: use `derive` or `begin`")

    @property
    def path(self) -> Position:
        """The position in `expr` of the subterm that changed."""
        return get_changed_position(self.before, self.expr)


def apply_rule(
    scope: LocalContext,
    before: Expr,
    after: Expr,
    rule: Rule,
    bindings: Bindings,
    is_backward: bool = False,
    lemmas: Sequence[Step] = (),
) -> Step:
    """Check an instance of `rule`, in either direction. The equations of `lemmas` may prove its side conditions."""
    pattern, direction = rule.pattern, -1 if is_backward else 1
    if error := find_instantiation_error(rule, bindings, scope):
        raise InvalidStepError("the rule {} does not apply: {}", rule.name, error)
    source, target = (instantiate_pattern(side, bindings, scope) for side in pattern.sides[::direction])
    if not (scope.are_ac_equal(before, source) and scope.are_ac_equal(after, target)):
        raise InvalidStepError("the rule {} does not rewrite {} to {}", rule.name, before, after)
    equations = {lemma.before: lemma.expr for lemma in check_assumptions(scope, lemmas) if lemma.relation == "eq"}
    for condition in (
        instantiate_pattern(condition_pattern, bindings, scope) for condition_pattern in pattern.side_conditions
    ):
        if not scope.entails(condition) and not scope.entails(substitute(condition, equations)):
            raise InvalidStepError("the rule {} needs {}, which the assumptions do not entail", rule.name, condition)
    # An equivalence that declares no condition needs none: each side implies that the other is defined.
    is_self_contained = pattern.relation == "iff" and not pattern.definedness_conditions
    new_conditions = [] if is_self_contained else find_new_conditions(before, after, scope)
    reason, reverse_reason = (
        format_reason(text, bindings, scope) for text in (rule.reason, rule.reverse_reason or rule.reason)[::direction]
    )
    return _make_step(
        scope,
        (before, get_converse_relation(pattern.relation) if is_backward else pattern.relation, after),
        (reason, reverse_reason, rule.name),
        lambda rechecked_steps: apply_rule(scope, before, after, rule, bindings, is_backward, rechecked_steps),
        premises=lemmas,
        lemmas=tuple(lemmas),
        conditions=(*_collect_conditions(lemmas), *get_open_conditions(rule, bindings, scope), *new_conditions),
        is_tested=rule.tested,
        kind=rule.kind,
    )


def apply_computed_rule(scope: LocalContext, before: Expr, after: Expr, rule: ComputedRule) -> Step:
    """Check that `rule` computes `after` from `before`."""
    computed_expr = rule.compute(before, scope)
    if computed_expr is None or not scope.are_ac_equal(computed_expr, after):
        raise InvalidStepError("the rule {} does not rewrite {} to {}", rule.name, before, after)
    claim, labels = (before, rule.relation or _get_equality_op(before), after), (rule.reason, "", rule.name)
    declared_conditions = filter_open_conditions(
        rule.get_conditions(before, scope) if rule.get_conditions else (), scope
    )
    conditions = (*declared_conditions, *find_new_conditions(before, after, scope))
    return _make_step(
        scope,
        claim,
        labels,
        lambda _: apply_computed_rule(scope, before, after, rule),
        conditions=conditions,
        kind=rule.kind,
    )


def apply_algebra(
    scope: LocalContext, before: Expr, after: Expr, reason: str, relation: str = "", reverse_reason: str = ""
) -> Step:
    """Check that the prover shows `before relation after`. The default relation is equality or equivalence.

    The prover assumes that both sides are defined, so the new conditions of `after` are added to the step.
    """
    relation = relation or _get_equality_op(before)
    consume_budget(_ALGEBRA_COST_PER_NODE * (count_nodes(before) + count_nodes(after)))
    if relation == "eq" and Op("const") not in walk(after):
        is_proved = scope.are_ac_equal(before, after) or prover.are_equal(
            *scope.prepare_prover_operands(before, after), scope.facts
        )
    else:
        is_proved = prover.prove_claim(Op(relation, (before, after)), scope.facts, scope.proportionality_variables)
    if not is_proved:
        raise InvalidStepError("the prover cannot show {}", Op(relation, (before, after)))
    claim, labels = (before, relation, after), (reason, reverse_reason, "algebra")
    return _make_step(
        scope,
        claim,
        labels,
        lambda _: apply_algebra(scope, before, after, reason, relation, reverse_reason),
        conditions=tuple(find_new_conditions(before, after, scope)),
    )


def apply_assumption(scope: LocalContext, before: Expr, after: Expr, reason: str, relation: str = "eq") -> Step:
    """Check that the assumptions state or entail `before relation after`."""
    if not scope.entails(Op(relation, (before, after))):
        raise InvalidStepError("the assumptions do not entail {}", Op(relation, (before, after)))
    claim, labels = (before, relation, after), (reason, "", "given")
    return _make_step(scope, claim, labels, lambda _: apply_assumption(scope, before, after, reason, relation))


def apply_definition(scope: LocalContext, before: Expr, after: Expr, reason: str) -> Step:
    """Check that `before` and `after` are AC-equal after all definitions are expanded."""
    if not scope.are_ac_equal(scope.context.expand_definitions(before), scope.context.expand_definitions(after)):
        raise InvalidStepError("{} and {} differ after the definitions are unfolded", before, after)
    claim, labels = (before, _get_equality_op(before), after), (reason, "", "definition")
    return _make_step(
        scope, claim, labels, lambda _: apply_definition(scope, before, after, reason), kind=StepKind.DEFINITION
    )


def admit_tested_step(scope: LocalContext, before: Expr, after: Expr, reason: str, relation: str = "") -> Step:
    """Accept a claim that the caller has tested in models. The kernel cannot check it, so the step is `tested`."""
    claim, labels = (before, relation or _get_equality_op(before), after), (reason, "", "tested")
    return _make_step(
        scope, claim, labels, lambda _: admit_tested_step(scope, before, after, reason, relation), is_tested=True
    )


def apply_congruence(
    scope: LocalContext, before: Expr, after: Expr, frame: Expr, position: Position, step: Step
) -> Step:
    """Lift `step` from the subterm at `position` of `frame` to the root. An inequality requires a monotone `frame`."""
    frame = replace_subterm(frame, position, step.before)
    check_assumptions(scope.enter_subterm(frame, position), [step])
    if not (
        scope.are_ac_equal(before, frame) and scope.are_ac_equal(after, replace_subterm(frame, position, step.expr))
    ):
        raise InvalidStepError("replacing {} with {} does not rewrite {} to {}", step.before, step.expr, before, after)
    relation, conditions = step.relation, step.conditions
    for depth in reversed(range(len(position))):
        node, operand_index = get_subterm(frame, position[:depth]), position[depth]
        if not is_rewritable(node, operand_index):
            raise InvalidStepError("{} is not a rewritable operand of {}", node.args[operand_index], node)
        new_operand = replace_subterm(node.args[operand_index], position[depth + 1 :], step.expr)
        outer_scope = scope.enter_subterm(frame, position[:depth])
        relation = propagate_relation(relation, node, operand_index, new_operand, outer_scope)
        conditions = tuple(
            lifted_condition
            for condition in conditions
            for lifted_condition in lift_condition(condition, node, operand_index, outer_scope)
        )
    if relation not in ("eq", "iff"):  # A different value may be outside the domain of an enclosing logarithm or root.
        conditions = (*conditions, *find_new_conditions(before, after, scope))
    conditions = tuple(dict.fromkeys(conditions))
    endpoints = pairwise(
        (before, *(replace_and_flatten_subterm(frame, position, substep.expr) for substep in step.substeps[:-1]), after)
    )
    return _make_step(
        scope,
        (before, relation, after),
        (step.reason, step.reverse_reason, step.rule),
        lambda rechecked_steps: apply_congruence(scope, before, after, frame, position, rechecked_steps[0]),
        premises=[step],
        substeps=tuple(
            apply_congruence(scope, *pair, frame, position, substep)
            for substep, pair in zip(step.substeps, endpoints, strict=False)
        ),
        lemmas=step.lemmas,
        kind=step.kind,
        quoted_claim=step.quoted_claim,
        conditions=conditions,
    )


def apply_symmetry(step: Step) -> Step:
    """Return `step` reversed, with the converse relation."""
    return _make_step(
        step.scope,
        (step.expr, get_converse_relation(step.relation), step.before),
        (step.reverse_reason, step.reason, step.rule),
        lambda rechecked_steps: apply_symmetry(rechecked_steps[0]),
        premises=[step],
        substeps=tuple(map(apply_symmetry, reversed(step.substeps))),
        lemmas=step.lemmas,
        kind=step.kind,
        quoted_claim=step.quoted_claim,
        conditions=step.conditions,
    )


def apply_transitivity(
    scope: LocalContext,
    steps: Sequence[Step],
    reason: str,
    rule: str = "",
    keeps_substeps: bool = True,
    reverse_reason: str = "",
) -> Step:
    """Merge the consecutive `steps` into one step. With `keeps_substeps`, `steps` become its substeps."""
    relation = check_assumptions(scope, steps)[0].relation
    for previous_step, next_step in pairwise(steps):
        if not scope.are_ac_equal(previous_step.expr, next_step.before):
            raise InvalidStepError(
                "one step ends at {}, but the next begins at {}", previous_step.expr, next_step.before
            )
        relation = compose_relations(relation, next_step.relation)
    has_substeps = keeps_substeps and len(steps) > 1
    return _make_step(
        scope,
        (steps[0].before, relation, steps[-1].expr),
        (reason, reverse_reason, rule or steps[0].rule),
        lambda rechecked_steps: apply_transitivity(
            scope, rechecked_steps, reason, rule, keeps_substeps, reverse_reason
        ),
        premises=steps,
        substeps=tuple(steps) if has_substeps else steps[0].substeps if keeps_substeps else (),
        lemmas=() if has_substeps else tuple(lemma for step in steps for lemma in step.lemmas),
        conditions=_collect_conditions(steps),
        kind=next((step.kind for step in steps if not rule or step.rule == rule), None),
    )


def attach_subproof(step: Step, proof_step: Step) -> Step:
    """Return `step` with the substeps of `proof_step`, which must prove the same claim."""
    are_equal = step.scope.are_ac_equal
    if not (
        are_equal(step.before, proof_step.before)
        and are_equal(step.expr, proof_step.expr)
        and step.relation == proof_step.relation
    ):
        raise InvalidStepError("the subproof of the rule {} does not derive {}", step.rule, step.expr)
    return _make_step(
        step.scope,
        (step.before, step.relation, step.expr),
        (step.reason, step.reverse_reason, step.rule),
        lambda rechecked_steps: attach_subproof(*rechecked_steps),
        premises=check_assumptions(step.scope, (step, proof_step)),
        substeps=proof_step.substeps,
        lemmas=step.lemmas,
        kind=step.kind,
        quoted_claim=step.quoted_claim,
        conditions=step.conditions,
    )


def replace_reasons(step: Step, get_reason: Callable[[Step], str]) -> Step:
    """Return `step` with its reason and that of each nested step replaced by the result of `get_reason`."""
    substeps, lemmas = (
        tuple(replace_reasons(substep, get_reason) for substep in children) for children in (step.substeps, step.lemmas)
    )
    return replace(step, kernel_token=_KERNEL_TOKEN, reason=get_reason(step), substeps=substeps, lemmas=lemmas)


def annotate_step(step: Step, kind: StepKind | None, quoted_claim: Expr | None = None) -> Step:
    """Return `step` with `kind` and `quoted_claim`, the fields that describe its reason, replaced."""
    return replace(step, kernel_token=_KERNEL_TOKEN, kind=kind, quoted_claim=quoted_claim)


def replay_step(step: Step) -> Step:
    """Recheck `step` and all its premises. Raise `InvalidStepError` if the result differs."""
    rechecked_step = step.recheck([replay_step(premise) for premise in step.premises])
    if _get_checked_fields(rechecked_step) != _get_checked_fields(step):
        raise InvalidStepError("the step to {} was modified after the kernel checked it", step.expr)
    return rechecked_step


def _get_checked_fields(step: Step) -> tuple[object, ...]:
    return (
        step.before,
        step.relation,
        step.expr,
        step.conditions,
        step.tested,
        tuple(map(_get_checked_fields, step.substeps)),
    )


def _make_step(
    scope: LocalContext,
    claim: tuple[Expr, str, Expr],
    labels: tuple[str, str, str],
    recheck: Callable[[Sequence[Step]], Step],
    premises: Sequence[Step] = (),
    is_tested: bool = False,
    **fields: Any,
) -> Step:
    reason, reverse_reason, rule_name = labels
    for condition in fields.get("conditions", ()):
        if any(scope.varies_with(condition, variable) for variable in scope.decision_variables):
            raise InvalidStepError("assuming {} could exclude the optimum", condition)
    is_tested = is_tested or any(premise.tested for premise in premises)
    return Step(
        *claim,
        reason,
        rule_name,
        _KERNEL_TOKEN,
        scope,
        recheck,
        tuple(premises),
        reverse_reason or reason,
        tested=is_tested,
        **fields,
    )


def _collect_conditions(steps: Sequence[Step]) -> tuple[Expr, ...]:
    return tuple(dict.fromkeys(condition for step in steps for condition in step.conditions))


def check_assumptions(scope: LocalContext, steps: Sequence[Step]) -> Sequence[Step]:
    """Return `steps`. Raise `InvalidStepError` if one depends on an assumption that `scope` does not have."""
    for step in steps:
        if step.scope is not scope and not set(step.scope.context.assumptions) <= set(scope.context.assumptions):
            raise InvalidStepError("the step to {} depends on assumptions that are not in scope", step.expr)
    return steps


def _get_equality_op(expr: Expr) -> str:
    return "iff" if is_op(expr, *STATEMENT_OPS) else "eq"
