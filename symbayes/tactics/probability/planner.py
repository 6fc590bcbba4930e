"""Find the cheapest tree of sum, product and Bayes rules that expresses a probability in terms of known ones.

Planning works on sets of item ids and builds no formula. `execution.py` executes the plan in the kernel.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from symbayes.expr import Expr, Sym, is_op, is_variable
from symbayes.expr.views import as_binary, as_binder
from symbayes.proof import LocalContext
from symbayes.proof.budget import consume_budget
from symbayes.proof.rules.probability import PARTITION_EVENT_NAMES, is_class_event
from symbayes.tactics.probability.events import EventActionGenerator
from symbayes.tactics.probability.items import ItemTable, PlannedAction, ProbabilityKey, iter_splits, make_complement

MAX_EXPLORED_PROBABILITIES = 3000
_MAX_UNSPLIT_TARGETS = 8
_MAX_EXHAUSTIVE_ITEMS = 4
"""The maximum number of items, one of them a condition, for which every action is tried."""


class Planner(ItemTable):
    """A planner that stores in `cheapest_actions` how to express `queries` in terms of `known_probabilities`. It
    searches at most `max_depth` layers.
    """

    def __init__(
        self, scope: LocalContext, known_probabilities: Sequence[Expr], queries: Sequence[Expr], max_depth: int
    ) -> None:
        super().__init__(scope)
        goals, self.known_probabilities = (
            list(map(self.make_key, queries)),
            dict.fromkeys(map(self.make_key, known_probabilities)),
        )
        joint_probabilities = (
            probability
            for probability in self.known_probabilities
            if sum(map(len, probability)) > 1 or is_op(self.items[min(probability.targets)], "or")
        )
        mentioned_ids = (item for probability in joint_probabilities for side in probability for item in sorted(side))
        self.summable_ids = list(
            dict.fromkeys(member for item in mentioned_ids for member in self.iter_simple_events(item))
        )
        """The events and variables that may be summed over: those that a known probability relates to others."""
        self.union_ids = [item_id for item_id, item in enumerate(self.items) if is_op(item, "or")]
        self.actions: dict[ProbabilityKey, list[PlannedAction]] = {}
        self.cheapest_actions: dict[ProbabilityKey, tuple[float, PlannedAction | None]] = {}
        """The cost and the first action for each expressible probability. A known probability has no action."""
        self._explore_subgoals(goals, max_depth)

    def _explore_subgoals(self, goals: list[ProbabilityKey], max_depth: int) -> None:
        """Explore breadth-first from `goals`, until one layer after all of them are expressible."""
        layer, extra_layer_count = goals, 1
        while (
            layer
            and len(self.actions) < MAX_EXPLORED_PROBABILITIES
            and extra_layer_count >= 0
            and (max_depth := max_depth - 1) >= 0
        ):
            self.actions |= {
                probability: [] if probability in self.known_probabilities else list(self._iter_actions(probability))
                for probability in layer
            }
            subgoals = (
                subgoal for probability in layer for action in self.actions[probability] for subgoal in action.subgoals
            )
            layer = [subgoal for subgoal in dict.fromkeys(subgoals) if subgoal not in self.actions]
            self._update_costs()
            extra_layer_count -= all(goal in self.cheapest_actions for goal in goals)

    def _update_costs(self) -> None:
        self.cheapest_actions = dict.fromkeys(self.known_probabilities, (0.3, None))
        has_improved = True
        while has_improved:
            has_improved = False
            consume_budget(len(self.actions))
            for probability, actions in reversed(self.actions.items()):
                for action in actions:
                    if all(subgoal in self.cheapest_actions for subgoal in action.subgoals):
                        cost = action.cost + action.cost_multiplier * sum(
                            self.cheapest_actions[subgoal][0] for subgoal in action.subgoals
                        )
                        if (
                            probability not in self.cheapest_actions
                            or cost < self.cheapest_actions[probability][0] - 1e-9
                        ):
                            self.cheapest_actions[probability], has_improved = (cost, action), True

    def _iter_actions(self, probability: ProbabilityKey) -> Iterator[PlannedAction]:
        """Yield the actions for `probability`. If it has many items, yield only the first independence action, or else
        only the heuristically selected actions.
        """
        consume_budget(len(self.items))
        if self.independences and (
            direct_action := next(
                chain(self._iter_bisection_actions(probability), self._iter_direct_actions(probability)), None
            )
        ):
            yield direct_action
            return
        has_many_items = (
            len(probability.targets) >= _MAX_EXHAUSTIVE_ITEMS
            or len(probability.targets) + len(probability.conditions) > _MAX_EXHAUSTIVE_ITEMS
        )
        independences = self._iter_independence_actions(probability, has_many_items) if self.independences else iter(())
        if has_many_items and (first_action := next(independences, None)):
            yield first_action
            return
        yield from independences
        yield from self._iter_conditioning_actions(probability, has_many_items)
        yield from self._iter_summation_actions(probability)
        if self.scope.is_event(self.make_event(probability.targets)):
            yield from (
                EventActionGenerator(self, probability, self.known_probabilities, self.union_ids).iter_actions()
                if not has_many_items
                else ()
            )

    def _iter_bisection_actions(self, probability: ProbabilityKey) -> Iterator[PlannedAction]:
        """Split many independent targets in halves, since splitting them off one by one takes one layer each."""
        targets, conditions = probability
        first_ids = frozenset(sorted(targets)[: len(targets) // 2])
        if len(targets) > _MAX_UNSPLIT_TARGETS and self.are_independent(
            first_ids, second_ids := targets - first_ids, conditions
        ):
            subgoals = (ProbabilityKey(first_ids, conditions), ProbabilityKey(second_ids, conditions))
            yield PlannedAction("independent-product", 0.6, subgoals, {"a": first_ids, "b": second_ids}, conditions)

    def _iter_direct_actions(self, probability: ProbabilityKey) -> Iterator[PlannedAction]:
        """Yield actions that split off a known probability such that the remainder splits in the same way. No other
        action is then needed.
        """
        targets, conditions = probability
        contained_probabilities = [
            known_probability
            for known_probability in self.known_probabilities
            if known_probability.targets <= targets and known_probability.conditions <= targets | conditions
        ]
        if not targets <= frozenset().union(
            *(known_probability.targets for known_probability in contained_probabilities)
        ):
            return
        for leaf in (
            known_probability
            for known_probability in contained_probabilities
            if not any(known_probability.targets & child.conditions for child in contained_probabilities)
        ):
            remaining_ids = targets - leaf.targets
            dropped_ids = (remaining_ids | conditions) - leaf.conditions
            if dropped_ids and not self.are_independent(leaf.targets, dropped_ids, leaf.conditions):
                continue
            subgoals, metavariables = (
                (ProbabilityKey(leaf.targets, remaining_ids | conditions), ProbabilityKey(remaining_ids, conditions)),
                {"a": leaf.targets, "b": remaining_ids},
            )
            if not remaining_ids:
                yield PlannedAction("drop-condition", 0.6, (leaf,), {"a": targets, "b": dropped_ids}, leaf.conditions)
            elif leaf.conditions == conditions:
                yield PlannedAction("independent-product", 0.6, (leaf, subgoals[1]), metavariables, conditions)
            else:
                yield PlannedAction("product", 1, subgoals, metavariables, conditions)

    def _iter_independence_actions(self, probability: ProbabilityKey, has_many_items: bool) -> Iterator[PlannedAction]:
        targets, conditions = probability
        known_conditions = [
            known_probability.conditions
            for known_probability in self.known_probabilities
            if known_probability.targets == targets
        ]
        retained_condition_sets = (
            [remaining_ids for remaining_ids in known_conditions if remaining_ids < conditions]
            if has_many_items
            else [remaining_ids for _, remaining_ids in iter_splits(conditions)]
        )
        for remaining_ids in retained_condition_sets:
            if self.are_independent(targets, conditions - remaining_ids, remaining_ids):
                yield PlannedAction(
                    "drop-condition",
                    0.6,
                    (ProbabilityKey(targets, remaining_ids),),
                    {"a": targets, "b": conditions - remaining_ids},
                    remaining_ids,
                )
        for second_ids, first_ids in iter_splits(targets):
            is_candidate = (
                first_ids and min(first_ids) < min(second_ids) and not (has_many_items and len(first_ids) > 1)
            )
            if is_candidate and self.are_independent(first_ids, second_ids, conditions):
                subgoals = (ProbabilityKey(first_ids, conditions), ProbabilityKey(second_ids, conditions))
                yield PlannedAction("independent-product", 0.6, subgoals, {"a": first_ids, "b": second_ids}, conditions)
        family = self.items[min(targets)]
        if len(targets) == 1 and is_op(family, "seq") and self.entails_relation("independent", targets, conditions):
            yield PlannedAction(
                "independent-family",
                0.6,
                (ProbabilityKey(self.intern_event(as_binder(family).body), conditions),),
                {},
                conditions,
            )
        union_complements = (
            self.intern_event(make_complement(self.items[item_id]))
            for item_id in self.summable_ids
            if self.union_ids and item_id not in targets
        )
        for extra_conditions in (
            ()
            if has_many_items
            else (
                *(remaining_ids for remaining_ids in known_conditions if remaining_ids > conditions),
                *union_complements,
            )
        ):
            if self.are_independent(targets, added_ids := extra_conditions - conditions, conditions):
                yield PlannedAction(
                    "add-condition",
                    1.5,
                    (ProbabilityKey(targets, conditions | added_ids),),
                    {"a": targets, "b": added_ids},
                    conditions,
                )

    def _iter_conditioning_actions(self, probability: ProbabilityKey, has_many_items: bool) -> Iterator[PlannedAction]:
        targets, conditions = probability
        for moved_ids, remaining_ids in islice(iter_splits(conditions), 1 if has_many_items else None):
            subgoals = (
                ProbabilityKey(moved_ids, targets | remaining_ids),
                ProbabilityKey(targets, remaining_ids),
                ProbabilityKey(moved_ids, remaining_ids),
            )
            yield PlannedAction("bayes", 1.5, subgoals, {"b": targets, "a": moved_ids}, remaining_ids)
            yield PlannedAction(
                "conditional",
                1,
                (ProbabilityKey(targets | moved_ids, remaining_ids), subgoals[2]),
                {"a": targets, "b": moved_ids},
                remaining_ids,
            )
        for second_ids, first_ids in self._iter_leaf_splits(probability) if has_many_items else iter_splits(targets):
            if first_ids and second_ids:
                parts = (ProbabilityKey(first_ids, second_ids | conditions), ProbabilityKey(second_ids, conditions))
                yield PlannedAction("product", 1, parts, {"a": first_ids, "b": second_ids}, conditions)
        for known_probability in self.known_probabilities:
            if known_probability.conditions == targets | conditions:
                parts = (ProbabilityKey(known_probability.targets | targets, conditions), known_probability)
                yield PlannedAction(
                    "product-solved", 2.5, parts, {"a": known_probability.targets, "b": targets}, conditions
                )

    def _iter_leaf_splits(self, probability: ProbabilityKey) -> Iterator[tuple[frozenset[int], frozenset[int]]]:
        """Yield pairs of the remaining targets and the targets of a known probability that `probability` contains, and
        on which no other contained probability is conditioned.
        """
        contained_probabilities = [
            known_probability
            for known_probability in self.known_probabilities
            if known_probability.targets < probability.targets
        ]
        leaves = (
            known_probability.targets
            for known_probability in contained_probabilities
            if not any(known_probability.targets & child.conditions for child in contained_probabilities)
        )
        return ((probability.targets - leaf, leaf) for leaf in islice(dict.fromkeys(leaves), 2))

    def _iter_summation_actions(self, probability: ProbabilityKey) -> Iterator[PlannedAction]:
        targets, conditions = probability
        present_ids = {member for item in targets | conditions for member in self.iter_simple_events(item)}
        for item_id in self.summable_ids:
            kind, cases = self._enumerate_cases(item_id)
            if (
                kind
                and present_ids.isdisjoint((item_id, *cases))
                and (kind not in ("complement", "value") or self.scope.is_event(self.make_event(targets)))
            ):
                singletons = [frozenset([case]) for case in cases]
                joint_subgoals = tuple(ProbabilityKey(targets | case, conditions) for case in singletons)
                weighted_subgoals = tuple(
                    subgoal
                    for case in singletons
                    for subgoal in (ProbabilityKey(targets, conditions | case), ProbabilityKey(case, conditions))
                )
                metavariables = {"a": targets, "b": frozenset([item_id])}
                yield PlannedAction(f"total-{kind}", 1.5, weighted_subgoals, metavariables, conditions)
                yield PlannedAction(f"marginal-{kind}", 1.1, joint_subgoals, metavariables, conditions)

    def _enumerate_cases(self, item_id: int) -> tuple[str, list[int]]:
        """Return the kind of sum over the item `item_id`, and the ids of the items in its terms."""
        item = self.items[item_id]
        if partition := self.find_partition(item):
            parts = partition.events
            if len(parts) == 1:
                return "partition", [item_id]
            return "listed" if len(parts) <= len(PARTITION_EVENT_NAMES) else "", list(map(self.intern_item, parts))
        if is_class_event(item, self.scope):
            return "classes", [item_id]
        if is_op(item, "eq") and isinstance(value := as_binary(item).right, Sym) and value.font != "text":
            return "value", [item_id]
        if self.scope.is_event(item):
            return "complement", [item_id, self.intern_item(make_complement(item))]
        return "variable" if is_variable(item) else "", [item_id]
