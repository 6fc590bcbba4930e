"""Build the Bayesian network of the variables that have declared distributions."""

from collections.abc import Iterable, Sequence

from symbayes.distributions import find_distribution
from symbayes.expr import ONE, TWO, UNSPECIFIED_DOMAIN, Expr, is_op, is_variable, walk
from symbayes.expr.views import as_binary
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.probability.analysis.views import as_declaration, as_formula
from symbayes.model_finder.probability.grounding.dependence import VaryingSymbols
from symbayes.model_finder.probability.grounding.instantiation import flatten_items
from symbayes.model_finder.probability.grounding.joint import (
    GuardedDistribution,
    JointDistribution,
    NetworkNode,
    format_keys,
)
from symbayes.model_finder.semantics.model import Model, VariableKey
lazy from symbayes.model_finder.probability.grounding.grounded_problem import GroundedProblem


def build_network_nodes(
    model: Model, grounding: GroundedProblem, declarations: Sequence[Expr]
) -> dict[VariableKey, NetworkNode]:
    """Return the network node of each variable that `declarations` give a distribution."""
    nodes: dict[VariableKey, NetworkNode] = {}
    subjects = [
        [
            grounding.find_key(model, variable) or ()
            for variable in flatten_items(model, grounding.rv_table, [as_declaration(declaration).variable])
        ]
        for declaration in declarations
    ]
    measure_keys = {*grounding.tabular_keys, *(key for keys in subjects for key in keys)}
    for declaration, keys in zip(declarations, subjects, strict=True):
        node = nodes.get(keys[0]) or NetworkNode(tuple(keys), tuple(_get_dimension(model, key) for key in keys))
        nodes.update(dict.fromkeys(keys, node))
        _, _, parents, distribution = as_declaration(declaration)
        _add_branch(model, grounding, node, parents, distribution, measure_keys)
    return nodes


def _get_dimension(model: Model, key: VariableKey) -> int:
    array = model.analysis.variables.find_array(key)
    if array and len(array.sizes) > 1:
        raise UndecidedError(f"a distribution of the random matrix {format_keys([key])} is not supported")
    return model.evaluate_integer(array.sizes[0]) if array else 1


def _add_branch(
    model: Model,
    grounding: GroundedProblem,
    node: NetworkNode,
    conditions: Expr,
    distribution: Expr,
    measure_keys: set[VariableKey],
) -> None:
    """Add `distribution` under `conditions` to `node`. Variables outside `measure_keys` are treated as parameters."""
    rv_table = grounding.rv_table
    guards, aliases = [], {}
    for item in flatten_items(model, rv_table, conditions.args):
        is_value = (
            is_op(item, "eq") and is_variable(as_binary(item).right) and as_binary(item).right in walk(distribution)
        )
        if is_value and (variable := grounding.find_key(model, as_binary(item).left)):
            aliases[model.get_key(as_binary(item).right)] = variable
        elif rv_table.symbol_table.denotes_event(item):
            guards.append(item)
        elif variable := grounding.find_key(model, item):
            aliases[model.get_key(item)] = variable
    branch = GuardedDistribution(distribution, tuple(guards))
    if any(existing_branch.guards == branch.guards for existing_branch in node.branches):
        if branch in node.branches:
            return
        raise UndecidedError(f"the assumptions state two distributions for {format_keys(node.keys)}")
    point_keys = {model.get_key(as_formula(distribution).point)} if is_op(distribution, "formula") else set()
    varying_symbols = grounding.all_aliases.union(VaryingSymbols(keys=frozenset(aliases)))

    def analyze_parents(
        formulas: Iterable[Expr], events: Iterable[Expr] = ()
    ) -> tuple[dict[VariableKey, VariableKey], set[VariableKey], int]:
        dependence = grounding.analyze_dependence(model, varying_symbols, tuple(formulas), tuple(events))
        key_by_alias = {
            alias: aliases.get(alias, key) for alias, key in dependence.key_by_alias.items() if alias not in point_keys
        }
        key_by_alias = {alias: key for alias, key in key_by_alias.items() if key in measure_keys}
        return (
            key_by_alias,
            {
                key
                for alias, key in key_by_alias.items()
                if dependence.key_by_alias[alias] in dependence.nonpolynomial_keys
            },
            dependence.degree,
        )

    parent_keys, _, _ = analyze_parents((), (*distribution.args, *guards))
    node.parents |= {alias: key for alias, key in (aliases | parent_keys).items() if key in measure_keys}
    node.branches.append(branch)
    named_distribution = find_distribution(distribution, rv_table.shapes)
    regions = (named_distribution.support,) if named_distribution else distribution.args[2:]
    support = regions[0] if len(regions) == 1 else None
    node.supports.append(None if support in (None, UNSPECIFIED_DOMAIN) or analyze_parents([support])[0] else support)
    node.nonpolynomial_parents |= set(analyze_parents((), guards)[0].values())
    if is_op(distribution, "normal"):
        mean, variance = distribution.args
        _, nonpolynomial_keys, degree = analyze_parents([mean])
        variance_parents = analyze_parents([variance])[0]
        node.is_linear = (
            len(node.branches) == 1 and not (guards or nonpolynomial_keys or variance_parents) and degree <= 1
        )
        if sum(node.sizes) > 1:
            node.nonpolynomial_parents |= nonpolynomial_keys | set(variance_parents.values())
            node.degree_growth_factor = max(node.degree_growth_factor, degree)
            return
    if not parent_keys:
        return
    moments = [named_distribution.moment(order) for order in (ONE, TWO)] if named_distribution else [None]
    for order, moment in enumerate(moments, 1):
        _, nonpolynomial_keys, degree = (
            (parent_keys, set(parent_keys.values()), 0) if moment is None else analyze_parents([moment])
        )
        node.nonpolynomial_parents |= nonpolynomial_keys
        node.degree_growth_factor = max(node.degree_growth_factor, -(-degree // order))


def find_disjoint_ancestors(
    joint: JointDistribution,
    left: Iterable[VariableKey],
    right: Iterable[VariableKey],
    conditions: Iterable[VariableKey],
) -> tuple[set[VariableKey], set[VariableKey]]:
    """Return the ancestors of `left` and of `right` that `conditions` do not block.

    Raise `UndecidedError` if the declared distributions make the two sides dependent.
    """
    observed_keys = set(conditions)

    def collect_ancestors(keys: Iterable[VariableKey], blocked_keys: set[VariableKey]) -> set[VariableKey]:
        ancestors: set[VariableKey] = set()
        pending_keys = [key for key in keys if key not in blocked_keys]
        while pending_keys:
            if (key := pending_keys.pop()) not in ancestors:
                ancestors.add(key)
                node = joint.nodes.get(key)
                pending_keys += (
                    [neighbor for neighbor in (*node.parents.values(), *node.keys) if neighbor not in blocked_keys]
                    if node
                    else []
                )
        return ancestors

    left_ancestors, right_ancestors = collect_ancestors(left, observed_keys), collect_ancestors(right, observed_keys)
    observed_ancestors = [
        collect_ancestors(joint.nodes[key].parents.values(), observed_keys)
        for key in observed_keys
        if key in joint.nodes
    ]
    if left_ancestors & right_ancestors or any(
        ancestors & left_ancestors and ancestors & right_ancestors for ancestors in observed_ancestors
    ):
        raise UndecidedError("the declared distributions make variables dependent that are assumed independent")
    return left_ancestors, right_ancestors
