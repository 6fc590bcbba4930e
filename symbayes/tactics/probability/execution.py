"""Express probabilities in terms of known ones, by executing a plan in the kernel."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from symbayes import printing
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    Expr,
    Op,
    Position,
    Sym,
    add,
    get_base_symbol,
    get_free_variables,
    get_subterm,
    is_op,
    make_conjunction,
    make_fresh_symbol,
    mul,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.arithmetic import combine_operands
from symbayes.expr.views import as_binary, as_bounds, as_indexed, as_probability
from symbayes.proof import BodyBinding, Derivation, InvalidStepError, Rule, get_rule
from symbayes.proof.conditions.measures import choose_operator
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES
from symbayes.proof.kernel.positions import get_enclosing_variables
from symbayes.proof.kernel.rule import SHARED_CONDITIONS
from symbayes.proof.rules.probability import PARTITION_EVENT_NAMES, make_partition_rule
from symbayes.proof.spelling import apply_source_notation
from symbayes.tactics.algebra_steps import simplify_current_expr
from symbayes.tactics.probability.items import PlannedAction, make_complement
from symbayes.tactics.probability.planner import Planner
from symbayes.tactics.tacticals import distribute_signs, merge_steps

MAX_PLAN_STEPS = 60
_EXHAUSTIVE_FAMILIES = ("independent", "disjoint")
"""The action families that split a long product or union completely in one step."""


def collect_probabilities(expr: Expr) -> list[Expr]:
    return [node for node in walk(expr) if is_op(node, "prob")]


def select_main_measure(expr: Expr) -> tuple[Expr, ...]:
    """Return the symbols of the measure to plan for: the problem's default measure if `expr` uses it, and otherwise the
    first measure in `expr`.
    """
    measures = [as_probability(node).measure for node in collect_probabilities(expr)]
    return DEFAULT_MEASURES if set(measures) & set(DEFAULT_MEASURES) else tuple(measures[:1])


def collect_evidence(expr: Expr) -> list[Expr]:
    """Return the probability of the conditions of each conditional probability in `expr`."""
    return [
        Op("prob", (as_probability(node).measure, as_probability(node).conditions, EMPTY_CONJUNCTION))
        for node in collect_probabilities(expr)
        if as_probability(node).conditions.args
    ]


def express_probabilities(
    derivation: Derivation, known_probabilities: Sequence[Expr], max_steps: int = MAX_PLAN_STEPS
) -> Derivation | None:
    """Extend `derivation` until every probability is in `known_probabilities`, or return `None` if no plan achieves
    that.
    """
    scope, evidence_probabilities = derivation.scope, collect_evidence(derivation.current_expr)
    if len(set(map(scope.get_canonical_key, evidence_probabilities))) < len(
        evidence_probabilities
    ):  # In a ratio of posteriors, the evidence cancels.
        expressed_derivation = _build_and_execute_plan(
            derivation, [*known_probabilities, *evidence_probabilities], max_steps
        )
        if expressed_derivation and expressed_derivation is not derivation:
            simplified_derivation = simplify_current_expr(expressed_derivation)
            if not set(map(scope.get_canonical_key, evidence_probabilities)) & set(
                map(scope.get_canonical_key, collect_probabilities(simplified_derivation.current_expr))
            ):
                return simplified_derivation
    return _build_and_execute_plan(derivation, known_probabilities, max_steps)


def _build_and_execute_plan(
    derivation: Derivation, known_probabilities: Sequence[Expr], max_steps: int
) -> Derivation | None:
    measure = select_main_measure(derivation.current_expr)
    goals, known_probabilities = (
        [node for node in nodes if as_probability(node).measure in measure]
        for nodes in (collect_probabilities(derivation.current_expr), known_probabilities)
    )
    planner = Planner(derivation.scope, known_probabilities, goals, max_steps)
    if not all(planner.make_key(probability) in planner.cheapest_actions for probability in goals):
        return None
    for _ in range(max_steps + 1):
        if not (subgoals := list(_iter_subgoals(derivation, planner, measure))):
            return derivation
        try:
            derivation = _apply_action_family(derivation, planner, measure, subgoals)
        except InvalidStepError:  # A plan treats all values of a variable alike, and the kernel may reject that.
            break
    return None


class _Subgoal(NamedTuple):
    """A probability that remains to be expressed, with its cost and its first action."""

    position: Position
    cost: float
    action: PlannedAction


def _apply_action_family(
    start: Derivation, planner: Planner, measure: Sequence[Expr], subgoals: list[_Subgoal]
) -> Derivation:
    """Add one step that applies the action of the subgoal with the highest cost, and the actions of the same family to
    the other `subgoals`.
    """
    family, extended_derivation = max(subgoals, key=lambda subgoal: subgoal.cost).action.family, start
    for _ in (
        count()
        if family in _EXHAUSTIVE_FAMILIES
        else range(sum(subgoal.action.family == family for subgoal in subgoals))
    ):
        if (
            subgoal := next(
                (
                    subgoal
                    for subgoal in _iter_subgoals(extended_derivation, planner, measure)
                    if subgoal.action.family == family
                ),
                None,
            )
        ) is None:
            break
        extended_derivation = _ActionExecutor(
            extended_derivation, planner, subgoal.position, subgoal.action
        ).execute_action()
    if family in ("none", "some"):
        return extended_derivation
    reasons = {step.reason.replace("'", "") for step in extended_derivation.get_steps_since(start)}
    summary = "By independence" if family in ("independent", "drop") and len(reasons) > 2 else ""
    return merge_steps(
        distribute_signs(extended_derivation, start) if family in ("union", "distributed") else extended_derivation,
        start,
        summary,
    )


def _iter_subgoals(derivation: Derivation, planner: Planner, measure: Sequence[Expr]) -> Iterator[_Subgoal]:
    for position, subterm, _ in derivation.get_subterms("prob"):
        if as_probability(subterm).measure in measure:
            if (plan_entry := planner.cheapest_actions.get(planner.make_key(subterm))) is None:
                raise InvalidStepError("the plan does not cover {}", subterm)
            if plan_entry[1]:
                yield _Subgoal(position, plan_entry[0], plan_entry[1])


def _move_products_last(node: Expr) -> Expr:
    """Move indexed products last, since `p(c) prod_i p(x_i | c)` needs no parentheses."""
    return mul(*sorted(node.args, key=lambda factor: is_op(factor, "prod"))) if is_op(node, "mul") else node


class _ActionExecutor:
    """The executor of one planned `action` on the probability at `position`."""

    def __init__(self, derivation: Derivation, planner: Planner, position: Position, action: PlannedAction) -> None:
        self.derivation, self.planner, self.position, self.action = derivation, planner, position, action
        self.measure, self.targets, self.conditions = get_subterm(derivation.current_expr, position).args
        self.source_items = {planner.intern_item(item): item for item in (*self.targets.args, *self.conditions.args)}

    @property
    def used_variables(self) -> set[Expr]:
        return {
            *get_free_variables(self.derivation.current_expr),
            *get_enclosing_variables(self.derivation.current_expr, self.position),
        }

    def execute_action(self) -> Derivation:
        rule_name, kind = self.action.rule, self.action.rule.partition("-")[2]
        if rule_name in ("none-of", "some-of"):
            return self._apply_de_morgan()
        if rule_name == "rest-of":
            return self._apply_partition_complement()
        if kind == "family":
            extended_derivation = self.derivation.try_apply_rule(get_rule(rule_name), self.position) or self.derivation
            return extended_derivation.reorder_result(
                rewrite_bottom_up(extended_derivation.current_expr, _move_products_last)
            )
        if rule_name.startswith(("total-", "marginal-")) and kind != "solved":
            return self._apply_sum_rule(rule_name.partition("-")[0], kind)
        values = {symbol: self._build_event(item_ids) for symbol, item_ids in self.action.metavariables.items()}
        return self._apply_rule(rule_name, values)

    def _build_event(self, item_ids: frozenset[int]) -> Expr:
        """Return the conjunction of `item_ids`, with the order, primes and indices that they have in
        this probability.
        """
        source_items = [item for item_id, item in self.source_items.items() if item_id in item_ids]
        return combine_operands(
            "and", source_items + [self.planner.items[item_id] for item_id in sorted(item_ids - set(self.source_items))]
        )

    def _apply_rule(self, rule: str | Rule, values: Mapping[str, Expr | BodyBinding]) -> Derivation:
        rule = get_rule(rule) if isinstance(rule, str) else rule
        measures = {measure: self.measure for measure in rule.pattern.measures if isinstance(measure, Sym)}
        bindings = {
            **rule.make_bindings(**values),
            **measures,
            SHARED_CONDITIONS: self._build_event(self.action.conditions),
        }
        return self.derivation.apply_rule(rule, bindings, self.position)

    def _apply_sum_rule(self, rule_family: str, kind: str) -> Derivation:
        event, item = (
            self._build_event(self.action.metavariables["a"]),
            self.planner.items[min(self.action.metavariables["b"])],
        )
        if kind == "complement":
            return self._apply_rule(f"{rule_family}-complement", {"A": event, "B": item})
        if kind == "value":
            return self._apply_rule(
                f"{rule_family}-value",
                {"A": event, "Y": as_binary(item).left, "y": self._make_fresh_variable(as_binary(item).right)},
            )
        if kind == "variable":
            is_continuous = choose_operator(item, self.derivation.scope) == "integral"
            return self._apply_rule(
                rule_family + "-integral" * is_continuous, {"a": event, "b": self._make_fresh_variable(item)}
            )
        if kind == "classes":
            index = as_indexed(item).indices[0]
            assert isinstance(index, Sym)
            name = make_fresh_symbol(index, self.used_variables)
            return self._apply_rule(f"{rule_family}-classes", {"a": event, "ω": BodyBinding((index,), item), "k": name})
        partition = self.planner.find_partition(item)
        assert partition is not None
        parts, sample_space = partition.events, partition.universe
        if kind == "listed":
            rule = make_partition_rule(len(parts), rule_family)
            return self._apply_rule(
                rule, {"a": event, "S": sample_space, **dict(zip(PARTITION_EVENT_NAMES, parts, strict=False))}
            )
        index, member, index_range = parts[0].args
        source_indices = (
            node.args[-1]
            for node in self.derivation.scope.nodes
            if is_op(node, "index") and get_base_symbol(node) == get_base_symbol(member)
        )
        free_variables = get_free_variables(self.derivation.current_expr)
        symbol = next((name for name in source_indices if isinstance(name, Sym) and name not in free_variables), index)
        assert isinstance(symbol, Sym)
        name = make_fresh_symbol(symbol, {*self.used_variables, *self.derivation.scope.shapes.sizes})
        return self._apply_rule(
            f"{rule_family}-partition",
            {
                "a": event,
                "B": BodyBinding((index,), member),
                "k": name,
                "N": as_bounds(index_range).upper,
                "S": sample_space,
            },
        )

    def _make_fresh_variable(self, variable: Expr) -> Expr:
        """Return `variable`, with primes appended until the current expression does not use it."""
        while variable in self.used_variables and (symbol := get_base_symbol(variable)):
            variable = (
                variable.with_args((symbol.with_added_mark("'"), *variable.args[1:]))
                if isinstance(variable, Op)
                else symbol.with_added_mark("'")
            )
        return variable

    def _make_probability(self, event: Expr) -> Expr:
        return apply_source_notation(
            Op("prob", (self.measure, make_conjunction(event), self.conditions)), self.derivation.scope
        )

    def _apply_de_morgan(self) -> Derivation:
        is_union = len(self.targets.args) == 1
        parts = self.targets.args[0].args if is_union else self.targets.args
        complement_event = Op("and" if is_union else "or", tuple(map(make_complement, parts)))
        negated_derivation = self.derivation.apply_assumption(
            self._make_probability(Op("not", (complement_event,))), "De Morgan's law", self.position
        )
        return _ActionExecutor(negated_derivation, self.planner, self.position, self.action)._apply_rule(
            "complement", {"A": complement_event}
        )

    def _apply_partition_complement(self) -> Derivation:
        partition = self.planner.find_partition(self.targets.args[0])
        assert partition is not None
        other_parts = (
            self._make_probability(subterm) for subterm in partition.events if subterm != self.targets.args[0]
        )
        parts_text = ", ".join(map(printing.format_latex, partition.events))
        return self.derivation.apply_assumption(
            add(ONE, *(-probability for probability in other_parts)),
            f"Exactly one of ${parts_text}$ happens",
            self.position,
        )
