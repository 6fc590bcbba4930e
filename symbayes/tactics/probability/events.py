"""Planner actions for complements, unions and intersections of events."""

from collections.abc import Collection, Iterator

from symbayes.expr import Expr, Op, is_op, make_conjunction
from symbayes.expr.arithmetic import combine_operands
from symbayes.expr.views import as_binary, get_operand
from symbayes.tactics.probability.items import (
    ItemIds,
    ItemTable,
    PlannedAction,
    ProbabilityKey,
    iter_splits,
    make_complement,
)

_MAX_INCLUSION_EXCLUSION_EVENTS = 4


class EventActionGenerator:
    """A generator of the actions for one probability. Every action keeps the conditions of that probability."""

    def __init__(
        self,
        table: ItemTable,
        probability: ProbabilityKey,
        known_probabilities: Collection[ProbabilityKey],
        union_ids: Collection[int],
    ) -> None:
        self.table, self.known_probabilities, self.union_ids = table, known_probabilities, union_ids
        self.targets, self.conditions = probability

    def iter_actions(self) -> Iterator[PlannedAction]:
        for item_id in sorted(self.targets):
            item, remaining_ids = self.table.items[item_id], self.targets - {item_id}
            yield from (
                self._iter_intersection_actions(item, remaining_ids)
                if remaining_ids
                else self._iter_single_event_actions(item)
            )
        events = self.table.make_event(self.targets).args
        if len(events) > 1 and all(is_op(item, "not") for item in events):
            yield self._make_action("some-of", 1.1, [self._make_union(*map(make_complement, events))])
        for first_ids, second_ids in iter_splits(self.targets):
            if second_ids and self.table.is_subset(first_ids, second_ids):
                yield self._make_action("subset", 0.8, [first_ids], A=first_ids, B=second_ids)
            if second_ids and min(first_ids) < min(second_ids) and self.table.are_disjoint(first_ids, second_ids):
                yield self._make_action("disjoint", 0.8, [], A=first_ids, B=second_ids)
        if len(events) == 2 and min(union := self._make_union(*events)) in self.union_ids:
            first_ids, second_ids = map(self.table.intern_event, events)
            yield self._make_action("intersection", 1.1, [first_ids, second_ids, union], A=first_ids, B=second_ids)

    def _make_action(
        self, rule_name: str, cost: float, subgoals: list[ItemIds], **metavariables: ItemIds
    ) -> PlannedAction:
        return PlannedAction(
            rule_name,
            cost,
            tuple(ProbabilityKey(subgoal, self.conditions) for subgoal in subgoals),
            metavariables,
            self.conditions,
        )

    def _make_union(self, *events: Expr) -> ItemIds:
        return self.table.intern_event(combine_operands("or", events))

    def _iter_intersection_actions(self, item: Expr, remaining_ids: ItemIds) -> Iterator[PlannedAction]:
        """Yield the actions for the event `item` of an intersection with the events `remaining_ids`."""
        complement_ids, is_negated = self.table.intern_event(make_complement(item)), is_op(item, "not")
        if len(complement_ids) == 1:
            rule_name, positive_ids = (
                ("remainder", complement_ids) if is_negated else ("remainder-of", self.table.intern_event(item))
            )
            yield self._make_action(
                rule_name, 1.2, [remaining_ids, remaining_ids | complement_ids], A=remaining_ids, B=positive_ids
            )
        union = self._make_union(make_complement(item), *self.table.make_event(remaining_ids).args)
        if is_negated and len(remaining_ids) == 1 and min(union) in self.union_ids:
            yield self._make_action("union-remainder", 1.3, [union, complement_ids], A=complement_ids, B=remaining_ids)
        if is_op(item, "or"):
            left, right = self.table.intern_event(item.args[0]), self._make_union(*item.args[1:])
            subgoals = [remaining_ids | left, remaining_ids | right, remaining_ids | left | right]
            yield self._make_action("distributed-union", 1.2, subgoals, A=left, B=right, C=remaining_ids)

    def _iter_single_event_actions(self, item: Expr) -> Iterator[PlannedAction]:
        intern_event, complement_ids = self.table.intern_event, self.table.intern_event(make_complement(item))
        if is_op(item, "not"):
            is_known = ProbabilityKey(complement_ids, self.conditions) in self.known_probabilities or is_op(
                get_operand(item), "and", "or"
            )
            yield self._make_action("complement", 0.7 if is_known else 1.6, [complement_ids], A=complement_ids)
        else:
            yield self._make_action("complement-of", 1, [complement_ids], A=self.targets)
        if is_op(item, "or"):
            yield from self._iter_union_actions(item)
        elif is_op(item, "union_over", "intersection_over"):
            yield from self._iter_family_actions(item)
        elif is_op(item, "difference"):
            left, right = map(intern_event, item.args)
            yield self._make_action(
                "difference", 0.5, [left | intern_event(make_complement(as_binary(item).right))], A=left, B=right
            )
        elif (partition := self.table.find_partition(item)) and item in partition.events:
            yield self._make_action(
                "rest-of", 1.2, [intern_event(subterm) for subterm in partition.events if subterm != item]
            )
        yield from self._iter_solving_actions(item)

    def _iter_union_actions(self, union: Expr) -> Iterator[PlannedAction]:
        left, right = self.table.intern_event(union.args[0]), self._make_union(*union.args[1:])
        if self.table.are_disjoint(left, right):
            yield self._make_action("disjoint-union", 0.8, [left, right], A=left, B=right)
        if len(union.args) <= _MAX_INCLUSION_EXCLUSION_EVENTS:
            yield self._make_action("union", 1, [left, right, left | right], A=left, B=right)
        yield self._make_action(
            "none-of", 1.6, [self.table.intern_event(make_conjunction(*map(make_complement, union.args)))]
        )
        for subset_ids, superset_ids in ((left, right), (right, left)):
            if self.table.is_subset(subset_ids, superset_ids):
                yield self._make_action("subset-union", 0.8, [superset_ids], A=subset_ids, B=superset_ids)

    def _iter_family_actions(self, family: Expr) -> Iterator[PlannedAction]:
        index, member, index_range = family.args[:3]
        events, member_goals = (
            self.table.intern_event(Op("seq", (index, member, index_range))),
            [self.table.intern_event(member)],
        )
        if is_op(family, "intersection_over"):
            if self.table.entails_relation("independent", events, self.conditions):
                yield self._make_action("intersection-family", 1, member_goals)
            return
        if self.table.entails_relation("disjoint", events, frozenset()):
            yield self._make_action("disjoint-family", 1, member_goals)
        yield self._make_action(
            "union-family",
            1,
            [self.table.intern_event(Op("intersection_over", (index, make_complement(member), index_range)))],
        )

    def _iter_solving_actions(self, event: Expr) -> Iterator[PlannedAction]:
        """Yield actions that solve a sum rule for `event`, starting from a known probability."""
        for known_probability in self.known_probabilities:
            first_target = self.table.items[min(known_probability.targets)]
            if (
                known_probability.conditions == self.conditions
                and is_op(first_target, "or")
                and len(first_target.args) == 2
                and event in first_target.args
            ):
                other_event_ids = self.table.intern_event(first_target.args[first_target.args[0] == event])
                yield self._make_action(
                    "union-solved",
                    1.5,
                    [known_probability.targets, other_event_ids, other_event_ids | self.targets],
                    A=other_event_ids,
                    B=self.targets,
                )
            if known_probability.conditions == self.targets | self.conditions and self.table.scope.is_event(
                first_target
            ):
                given_complement = ProbabilityKey(
                    known_probability.targets, self.conditions | self.table.intern_event(make_complement(event))
                )
                subgoals = (
                    known_probability,
                    given_complement,
                    ProbabilityKey(known_probability.targets, self.conditions),
                )
                yield PlannedAction(
                    "total-solved", 4, subgoals, {"A": known_probability.targets, "B": self.targets}, self.conditions
                )
