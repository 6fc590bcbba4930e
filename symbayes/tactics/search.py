"""Bidirectional best-first search for a short, readable derivation between two expressions."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from symbayes.expr import PROBABILISTIC_OPS, Expr, Num, is_op
from symbayes.proof import Derivation, InvalidStepError
from symbayes.proof.kernel import inferences
from symbayes.proof.kernel.monotonicity import get_converse_relation
from symbayes.simplify.cost import get_cost
from symbayes.tactics.actions import collect_indices, is_same_family
from symbayes.tactics.algebra_steps import add_algebra_step
from symbayes.tactics.fingerprint import compute_fingerprint, iter_atoms
from symbayes.tactics.registry import LOG_ACTION_SEQUENCES, ActionTable
from symbayes.tactics.tacticals import MIN_EXPLANATORY_STEPS

DEFAULT_SEARCH_BUDGET = 6000
"""The total cost of the expressions that one search may generate."""
MAX_EXTRA_EXPANSIONS = 3
"""The number of further nodes to expand after a proof is found, in case there is a shorter one."""
_BEAM_WIDTH = 3
_EXPR_COST_PER_STEP = 60
"""The expression cost that the search weights the same as one additional step."""


class SearchNode(NamedTuple):
    """A derivation reached by the search, with its cost and the names of the actions that built it."""

    cost: float
    derivation: Derivation
    actions: tuple[str, ...] = ()


def iter_successors(search_node: SearchNode, actions: ActionTable, relation: str) -> Iterator[SearchNode]:
    """Yield the nodes one action after `search_node` whose step is an equality or has `relation`."""
    for name, spec in actions.items():
        with suppress(InvalidStepError):
            for extended_derivation in () if spec.is_inequality and relation == "eq" else spec(search_node.derivation):
                if extended_derivation.steps[-1].relation in ("eq", relation):
                    yield SearchNode(
                        search_node.cost + spec.cost + get_cost(extended_derivation.current_expr) / _EXPR_COST_PER_STEP,
                        extended_derivation,
                        (*search_node.actions, name),
                    )


class BidirectionalSearch:
    """A search from both sides of a relation. Two nodes connect if their expressions are equal, or differ by one
    algebra step.
    """

    def __init__(self, forward: Derivation, backward: Derivation, actions: ActionTable, relation: str = "eq") -> None:
        self.scope, self.actions, self.relations = forward.scope, actions, (relation, get_converse_relation(relation))
        self.max_expr_cost = 3 * (get_cost(forward.current_expr) + get_cost(backward.current_expr)) + 60
        self.visited_nodes: tuple[dict[int, list[SearchNode]], ...] = ({}, {})
        self.atoms: tuple[set[int], ...] = (set(), set())
        self.queue: list[tuple[float, int, int, SearchNode]] = []
        self.connections: list[tuple[float, int, SearchNode, SearchNode]] = []
        self.counter = count()
        self.used_actions: tuple[str, ...] = ()
        """The names of the actions in the proof that was found."""
        self.roots = (SearchNode(0, forward), SearchNode(0, backward))
        for side, root in enumerate(self.roots):
            self._add_node(side, root)

    def apply_sequence(self, sequence: Sequence[str]) -> None:
        """Apply the applicable actions of `sequence` in order from each root. A sequence reaches a greater depth than
        the full search.
        """
        for side, root in enumerate(self.roots):
            nodes = [root]
            for name in filter(self.actions.__contains__, sequence):
                successor_lists = (
                    list(iter_successors(search_node, {name: self.actions[name]}, self.relations[side]))
                    for search_node in nodes
                )
                nodes = [
                    child
                    for search_node, children in zip(nodes, successor_lists, strict=True)
                    for child in children or [search_node]
                ][:_BEAM_WIDTH]
                for search_node in nodes:
                    self._add_node(side, search_node)

    def find_proof(self, budget: int = DEFAULT_SEARCH_BUDGET) -> Derivation | None:
        """Return the cheapest proof found within `budget`, or `None`."""
        if any(root.derivation.op_names & {"log", "entropy", "mutual", "kl", "cross_entropy"} for root in self.roots):
            for sequence in LOG_ACTION_SEQUENCES:
                self.apply_sequence(sequence)
        remaining_expansion_count = MAX_EXTRA_EXPANSIONS
        while self.queue and budget > 0:
            if self.connections and (not remaining_expansion_count or self.connections[0][0] <= 1.5):
                if (proof := self._pop_best_proof()) is not None:
                    return proof
                remaining_expansion_count = MAX_EXTRA_EXPANSIONS
            _, _, side, search_node = heapq.heappop(self.queue)
            if not self.connections or search_node.cost + 1 < self.connections[0][0]:
                for successor in iter_successors(search_node, self.actions, self.relations[side]):
                    self._add_node(side, successor)
                    budget -= get_cost(successor.derivation.current_expr)
            budget, remaining_expansion_count = (
                budget - get_cost(search_node.derivation.current_expr),
                remaining_expansion_count - bool(self.connections),
            )
        return self._pop_best_proof()

    def _add_node(self, side: int, search_node: SearchNode) -> None:
        current_expr, are_equal = search_node.derivation.current_expr, self.scope.are_ac_equal
        bucket = self.visited_nodes[side].setdefault(
            fingerprint_value := compute_fingerprint(current_expr, self.scope), []
        )
        if get_cost(current_expr) > self.max_expr_cost or any(
            visited_node.cost <= search_node.cost and are_equal(visited_node.derivation.current_expr, current_expr)
            for visited_node in bucket
        ):
            return
        bucket.append(search_node)
        for opposite_node in self.visited_nodes[1 - side].get(fingerprint_value, ()):
            forward, backward = (opposite_node, search_node) if side else (search_node, opposite_node)
            # Penalize backward steps slightly, since steps are more readable in the direction of the search. Also
            # penalize an algebra step that adds terms.
            growth_penalty = (
                4
                * max(get_cost(backward.derivation.current_expr) - get_cost(forward.derivation.current_expr), 0)
                / _EXPR_COST_PER_STEP
            )
            cost = (
                forward.cost
                + 1.01 * backward.cost
                + (not are_equal(opposite_node.derivation.current_expr, current_expr)) * (1 + growth_penalty)
            )
            heapq.heappush(self.connections, (cost, next(self.counter), forward, backward))
        atom_fingerprints = {compute_fingerprint(atom, self.scope) for atom in iter_atoms(current_expr)}
        self.atoms[side].update(atom_fingerprints)
        priority = (
            search_node.cost / 2 + len(atom_fingerprints - self.atoms[1 - side]) / 4 + get_cost(current_expr) / 40
        )
        heapq.heappush(self.queue, (priority if search_node.actions else 0, next(self.counter), side, search_node))

    def _pop_best_proof(self) -> Derivation | None:
        while self.connections:
            *_, forward, backward = heapq.heappop(self.connections)
            self.used_actions = (*forward.actions, *backward.actions)
            with suppress(InvalidStepError):
                return join_derivations(forward.derivation, backward.derivation)
        return None


def search_known_form(
    derivation: Derivation, known_quantities: Sequence[Expr], actions: ActionTable, budget: int = DEFAULT_SEARCH_BUDGET
) -> Derivation | None:
    """Search forward for an expression whose probabilities, moments and defined variables are all in
    `known_quantities`.
    """
    scope, counter, visited_keys = derivation.scope, count(), set()
    keys = {scope.get_canonical_key(node) for tree in known_quantities for node in (tree, *iter_atoms(tree))}
    families = [
        tree
        for tree in known_quantities
        if is_op(tree, *PROBABILISTIC_OPS) and not any(isinstance(index, Num) for index in collect_indices(tree))
    ]

    def count_unknowns(expr: Expr) -> int:
        if scope.get_canonical_key(expr) in keys or any(is_same_family(tree, expr, scope) for tree in families):
            return 0
        return (
            1
            if is_op(expr, *PROBABILISTIC_OPS) or scope.context.find_definition(expr)
            else sum(map(count_unknowns, expr.args))
        )

    queue = [(0.0, next(counter), SearchNode(0, derivation))]
    while queue and budget > 0:
        *_, search_node = heapq.heappop(queue)
        if not count_unknowns(search_node.derivation.current_expr):
            return search_node.derivation
        for successor in iter_successors(search_node, actions, "eq"):
            current_expr = successor.derivation.current_expr
            budget -= get_cost(current_expr)
            if scope.get_canonical_key(current_expr) not in visited_keys:
                visited_keys.add(scope.get_canonical_key(current_expr))
                priority = (
                    successor.cost / 2
                    + 2 * bool(count_unknowns(current_expr))
                    + count_unknowns(current_expr) / 4
                    + get_cost(current_expr) / 40
                )
                heapq.heappush(queue, (priority, next(counter), successor))
    return None


def join_derivations(forward: Derivation, backward: Derivation) -> Derivation:
    """Concatenate `forward`, an algebra step if one is needed, and the reverse of `backward`."""
    if not forward.scope.are_ac_equal(forward.current_expr, backward.current_expr):
        forward = add_algebra_step(forward, backward.current_expr)
    elif forward.steps and not backward.steps:
        return forward.reorder_result(backward.start)
    junction_index = len(forward.steps)
    combined_derivation = forward.splice_steps(
        junction_index, junction_index, map(inferences.apply_symmetry, reversed(backward.steps))
    )
    if (shorter_derivation := _remove_cycle(combined_derivation)) is not combined_derivation:
        return shorter_derivation
    pair = combined_derivation.steps[junction_index - 1 : junction_index + 1]
    if len(pair) == 2 and pair[0].reason == pair[1].reason and len(combined_derivation.steps) > MIN_EXPLANATORY_STEPS:
        merged_step = inferences.apply_transitivity(
            combined_derivation.scope, pair, pair[0].reason, keeps_substeps=False
        )
        return combined_derivation.splice_steps(junction_index - 1, junction_index + 1, [merged_step])
    return combined_derivation


def _remove_cycle(derivation: Derivation) -> Derivation:
    """Remove the steps between the first expression that recurs and its last occurrence."""
    start_keys = [derivation.scope.get_canonical_key(step.before) for step in derivation.steps]
    last_indices = {key: step_index for step_index, key in enumerate(start_keys)}
    first_index = next(
        (step_index for step_index, key in enumerate(start_keys) if last_indices[key] > step_index), None
    )
    return (
        derivation
        if first_index is None
        else derivation.splice_steps(first_index, last_indices[start_keys[first_index]])
    )
