"""Intern the events and variables of probabilities as integers, so that planning works on small sets."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from symbayes.analysis.assumptions import INDEPENDENCE_OPS, DisjointEvents
from symbayes.analysis.symbols import INCLUSION_OPS
from symbayes.expr import (
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    get_operands,
    get_symbols,
    is_op,
    make_conjunction,
    walk,
)
from symbayes.expr.arithmetic import remove_node_redundancy
from symbayes.expr.views import as_binder, as_probability, get_operand
from symbayes.proof import LocalContext
from symbayes.proof.rules.probability import SAMPLE_SPACE_EXPRS

ItemIds = frozenset[int]
_EMPTY_SET = Op("set")


class ProbabilityKey(NamedTuple):
    """A probability, independent of the order of its items."""

    targets: ItemIds
    conditions: ItemIds


class PlannedAction(NamedTuple):
    """A `rule` with item sets for its `metavariables`. Every probability keeps `conditions`, and `subgoals` are the
    probabilities that remain to be expressed.
    """

    rule: str
    cost: float
    subgoals: tuple[ProbabilityKey, ...]
    metavariables: dict[str, ItemIds]
    conditions: ItemIds

    @property
    def cost_multiplier(self) -> float:
        """The weight of the subgoals' cost. The weight is higher under a sum, so that factors stay outside the sum
        where possible.
        """
        return 1.2 if self.rule.endswith(("-variable", "-partition", "-value", "-classes")) else 1

    @property
    def family(self) -> str:
        """The rule family. Actions of one family are presented as one step."""
        return self.rule.partition("-")[0]


def make_complement(event: Expr) -> Expr:
    return remove_node_redundancy(Op("not", (event,)))


def iter_splits(items: ItemIds) -> Iterator[tuple[ItemIds, ItemIds]]:
    """Yield each nonempty subset with its complement, largest first. For five or more items, only sizes
    n, n - 1 and 1.
    """
    sizes = range(len(items), 0, -1) if len(items) < 5 else (len(items), len(items) - 1, 1)
    subsets = (frozenset(subset) for size in sizes for subset in combinations(sorted(items), size))
    return ((subset, items - subset) for subset in subsets)


class ItemTable:
    """A table that assigns ids to the events and variables of a problem, and answers queries about sets of ids."""

    def __init__(self, scope: LocalContext) -> None:
        self.scope = scope
        self.items: list[Expr] = []
        self._ids: dict[Expr, int] = {}
        self._variable_cache: dict[Expr, set[tuple[str, Expr | None]]] = {}
        assumed_nodes = [node for assumption in scope.context.assumptions for node in walk(assumption)]
        self._has_families = any(isinstance(node.args[-1], Sym) for node in scope.nodes_by_op.get("index", ()))
        self._partitions = [
            assumption
            for assumption in scope.context.select_assumptions(DisjointEvents, includes_quantified=False)
            if assumption.op_name == "partition" and assumption.universe in SAMPLE_SPACE_EXPRS
        ]
        overlap_nodes = (
            node
            for node in assumed_nodes
            if is_op(node, *INCLUSION_OPS, "disjoint", "partition") or _EMPTY_SET in node.args
        )
        self._overlap_variable_sets = [self._get_variables(node) for node in overlap_nodes]
        self.independences = [
            (self._get_variables(node.args[0]), self._get_variables(node.args[is_op(node, "perp")]))
            for node in assumed_nodes
            if is_op(node, *INDEPENDENCE_OPS)
        ]
        """For each independence assumption, the variables on its two sides."""

    def intern_item(self, item: Expr) -> int:
        """Return the id of `item`. `c` and `c'` share an id, as do `B_j` and `B_k`, since the same plan applies to
        both.
        """
        if item in self._ids:
            return self._ids[item]
        if is_op(item, "not") and self._is_general_member(get_operand(item)):
            item = Op("not", (self.items[self.intern_item(get_operand(item))],))
        canonical_item = self._generalize_member(self.scope.strip_primes(item))
        if self._is_general_member(canonical_item):
            canonical_item = next(
                (
                    existing_item
                    for existing_item in self.items
                    if existing_item.args[:-1] == canonical_item.args[:-1] and self._is_general_member(existing_item)
                ),
                canonical_item,
            )
        key = self.scope.get_canonical_key(canonical_item)
        if key not in self._ids:
            self._ids[key] = len(self.items)
            self.items.append(canonical_item)
        return self._ids.setdefault(item, self._ids[key])

    def _is_general_member(self, member: Expr) -> bool:
        """Return whether `member` represents any member of its family. In `p(x_t | x_s)`, neither does."""
        if (
            not is_op(member, "index")
            or not isinstance(member.args[-1], Sym)
            or member.args[-1] in self.scope.shapes.sizes
        ):
            return False
        argument_lists = (
            [*as_probability(node).targets.args, *as_probability(node).conditions.args]
            for node in self.scope.nodes_by_op.get("prob", ())
        )
        return all(
            sum(get_base_symbol(item) == get_base_symbol(member) for item in items) < 2 for items in argument_lists
        )

    def make_key(self, probability: Expr) -> ProbabilityKey:
        targets, conditions = (
            frozenset(map(self.intern_item, side.args)) for side in as_probability(probability).sides
        )
        return ProbabilityKey(targets, conditions)

    def make_event(self, item_ids: ItemIds) -> Op:
        return make_conjunction(*(self.items[item_id] for item_id in sorted(item_ids)))

    def _generalize_member(self, item: Expr) -> Expr:
        """Return the general member of a partition of symbolic size if `item` belongs to one, and otherwise `item`."""
        partition = self.find_partition(item)
        return as_binder(partition.events[0]).body if partition and is_op(partition.events[0], "seq") else item

    def find_partition(self, item: Expr) -> DisjointEvents | None:
        """Return the assumed partition of the sample space that `item` belongs to, or `None`."""
        for partition in self._partitions:
            parts = partition.events
            if item in parts or (
                len(parts) == 1
                and is_op(item, "index")
                and get_base_symbol(as_binder(parts[0]).body) == get_base_symbol(item)
            ):
                return partition
        return None

    def intern_event(self, event: Expr) -> ItemIds:
        return frozenset(map(self.intern_item, get_operands(event, "and")))

    def iter_simple_events(self, item_id: int) -> Iterator[int]:
        """Yield the ids of the simple events that the event `item_id` is composed of."""
        item = self.items[item_id]
        if is_op(item, "not", "or", "and", "difference"):
            yield from (
                member for subterm in item.args for member in self.iter_simple_events(self.intern_item(subterm))
            )
        else:
            yield self.intern_item(make_complement(item)) if is_op(item, "ne") else item_id

    def entails_relation(self, op_name: str, *sides: ItemIds) -> bool:
        return self.scope.entails(Op(op_name, tuple(map(self.make_event, sides))))

    def are_independent(self, first_ids: ItemIds, second_ids: ItemIds, conditions: ItemIds) -> bool:
        """Return whether `first_ids` and `second_ids` are provably independent given `conditions`. The prover is slow,
        so it runs only if an assumption separates each pair of items.
        """
        pairs = (
            (self._get_variables(self.items[first_variables]), self._get_variables(self.items[second_variables]))
            for first_variables in first_ids
            for second_variables in second_ids
        )
        sides = [*self.independences, *(pair[::-1] for pair in self.independences)]
        has_separating_assumptions = all(
            any(first_variables & left and second_variables & right for left, right in sides)
            for first_variables, second_variables in pairs
        )
        return (
            has_separating_assumptions
            and first_ids.isdisjoint(second_ids)
            and self.entails_relation("perp", first_ids, second_ids, conditions)
        )

    def is_subset(self, first_ids: ItemIds, second_ids: ItemIds) -> bool:
        return self._are_related(first_ids, second_ids) and self.entails_relation("subseteq", first_ids, second_ids)

    def are_disjoint(self, first_ids: ItemIds, second_ids: ItemIds) -> bool:
        return self._are_related(first_ids, second_ids) and self.scope.entails(
            self.make_event(first_ids | second_ids).equals(_EMPTY_SET)
        )

    def _are_related(self, first_ids: ItemIds, second_ids: ItemIds) -> bool:
        first_variables, second_variables = (
            self._get_variables(self.make_event(side)) for side in (first_ids, second_ids)
        )
        return bool(first_variables & second_variables) or any(
            first_variables & overlap_variables and second_variables & overlap_variables
            for overlap_variables in self._overlap_variable_sets
        )

    def _get_variables(self, tree: Expr) -> set[tuple[str, Expr | None]]:
        """Return the lowercased base names in `tree`, with their index unless the problem has general members such as
        `x_i`.
        """
        if tree not in self._variable_cache:
            variables = get_free_variables(self.scope.context.expand_definitions(tree))
            numeric_indices = (
                variable.args[-1] if variable.args and not self._has_families else None for variable in variables
            )
            self._variable_cache[tree] = {
                (get_symbols(variable)[0].base_name.lower(), index)
                for variable, index in zip(variables, numeric_indices, strict=True)
            }
        return self._variable_cache[tree]
