r"""Rewrite rules as data: a LaTeX formula, its side conditions and a reason template.

Every symbol of the formula is a pattern variable, with the sort that it would have in an ordinary formula:
- An unbolded letter is a scalar, a bold lowercase letter a column vector, a bold capital any other array.
- `a_i` and `f(x)` are bodies, which may depend on the index or argument. A symbol `c` may not, to prevent capture.
- Under E, Var and Cov, capitals are random and lowercase letters are constant, unless `given` states otherwise.
- In a probability, a letter matches one or more items: events with `P`; events or values of variables with `p`.
- `S` in `\sum_{i \in S}` matches any domain, including an unspecified one.
- A rule about probabilities and moments also holds with the same shared conditions added to each of them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from symbayes import parsing
from symbayes.analysis import Context, iter_statements
from symbayes.analysis.assumptions import INDEPENDENCE_OPS
from symbayes.expr import (
    BINDER_OPS,
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    PROBABILISTIC_OPS,
    UNSPECIFIED_DOMAIN,
    Expr,
    Num,
    Op,
    Sym,
    SymbayesError,
    get_base_symbol,
    get_symbols,
    is_op,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.views import (
    as_binder,
    as_bounds,
    as_derivative,
    as_indexed,
    as_moment,
    as_probability,
    get_operand,
    split_quantifier,
)
from symbayes.proof.kernel.local_context import LocalContext

SHARED_CONDITIONS = Sym("@conditions")
"""The pattern variable for the additional conditions that all probabilities and moments of a rule share."""
SHARED_SUBSCRIPT = Sym("@under")
"""The pattern variable for the subscript that all moments of a rule share."""
STEP_RELATION_OPS = ("eq", "le", "ge", "lt", "gt", "propto", "iff", "implies")


class StepKind(Enum):
    """The kind of justification of a step. Tactics test this value and never `Step.reason`, which is
    only for display.
    """

    DEFINITION = auto()
    CHAIN_RULE = auto()
    SIMPLIFICATION = auto()


class BodyBinding(NamedTuple):
    """The value of a pattern such as `a_i` or `f(x)`: an expression in `parameters`."""

    parameters: tuple[Expr, ...]
    expr: Expr


Bindings = Mapping[Sym, Expr | BodyBinding]


@dataclass(frozen=True, eq=False)
class Rule:
    r"""A rewrite rule called `name`, for the `rules` of `derive`: `formula` holds wherever `given` and `defined` do.

    The assumptions of the problem must entail the conditions `given`. The definedness conditions `defined` are added to
    the step if they are not entailed. `reason` is a template in which `${x}$` is replaced by the value of `x`, and
    `reverse_reason` is the one from right to left, if it differs. `any_shape` lists the pattern variables that may have
    any shape.

    `proof` names the search actions that derive the rule from definitions, which produce its substeps. `guard` is a
    further condition that LaTeX cannot express. `tested` marks every step that uses the rule as only tested in models.

    >>> rule = sb.Rule("pythagoras", r"\sin^2 a + \cos^2 a = 1", "Pythagoras' theorem")
    >>> sb.derive(r"\sin^2 x + \cos^2 x", rules=[rule]).result
    1
    """

    name: str
    formula: str
    reason: str
    given: str | tuple[str, ...] = ()
    defined: str | tuple[str, ...] = ()
    reverse_reason: str = ""
    proof: tuple[str, ...] = ()
    any_shape: str = ""
    guard: Callable[[Bindings, LocalContext], bool] | None = None
    tested: bool = False
    kind: StepKind | None = None

    @cached_property
    def pattern(self) -> Pattern:
        given, defined = (parsing.parse_context(_to_tuple(texts)) for texts in (self.given, self.defined))
        statement = parsing.parse_document_formula(self.formula, given).expr
        statement, conditions = split_quantifier(statement)
        if not isinstance(statement, Op) or statement.name not in STEP_RELATION_OPS:
            raise SymbayesError(f"a rule must be one equation, inequality or implication, but got {self.formula}")
        return Pattern(statement, given.with_assumptions(*conditions).assumptions, defined.assumptions)

    def make_bindings(self, **values: Expr | BodyBinding) -> dict[Sym, Expr | BodyBinding]:
        """Return bindings for the pattern variables, whose base names are the keywords of `values`."""
        variables_by_name = {symbol.base_name: symbol for symbol in reversed(self.pattern.variables)}
        return {variables_by_name[base_name]: value for base_name, value in values.items()}


@dataclass(frozen=True, eq=False)
class ComputedRule:
    """A rule that no single formula can state. `compute` returns an equal expression, or `None` if it does not apply.

    examples: each is an equation that the rule proves, followed by its assumptions. They are tested in models.
    relation: set only if the result is not equal or equivalent.
    get_conditions: returns the conditions of the step from an expression; those that are not entailed are printed.
    """

    name: str
    compute: Callable[[Expr, LocalContext], Expr | None]
    reason: str
    examples: tuple[tuple[str, ...], ...]
    relation: str = ""
    get_conditions: Callable[[Expr, LocalContext], Sequence[Expr]] | None = None
    kind: StepKind | None = None


def _to_tuple(texts: str | tuple[str, ...]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else texts


class Pattern:
    """The parsed trees of a rule, and the classification of its pattern variables."""

    def __init__(
        self, statement: Op, side_conditions: tuple[Expr, ...], definedness_conditions: tuple[Expr, ...]
    ) -> None:
        self.statement, self.context = statement, Context((*side_conditions, *definedness_conditions))
        """The rule without the shared placeholders, for display and testing."""
        self.relation = statement.name
        nodes = [node for tree in (statement, *side_conditions, *definedness_conditions) for node in walk(tree)]
        self.variables = list(dict.fromkeys(node for node in nodes if isinstance(node, Sym)))
        self.bound_variables = list(
            dict.fromkeys(as_binder(node).variable for node in nodes if is_op(node, *BINDER_OPS))
        )
        self.body_variables = self._collect_bodies(nodes)
        binders = (node for node in nodes if isinstance(node, Op) and node.name in ("sum", "integral"))
        self.marginal_binders = [
            (node.name, as_binder(node).variable) for node in binders if as_binder(node).domain == UNSPECIFIED_DOMAIN
        ]
        """The operator and variable of each sum or integral over all values. The operator must be valid for the
        variable.
        """
        probabilities = [node for node in nodes if is_op(node, "prob")]
        self.measures = {as_probability(node).measure for node in probabilities}
        items = {
            node: [get_base_symbol(item) for side in as_probability(node).sides for item in _iter_event_atoms(side)]
            for node in probabilities
        }
        self.events = {
            item for node in probabilities if as_probability(node).measure == Sym("P") for item in items[node]
        }
        moment_variables = {
            symbol
            for node in nodes
            if is_op(node, *MOMENT_OPS)
            for arg in as_moment(node).operands
            for symbol in get_symbols(arg)
        }
        range_symbols = {symbol for node in nodes if is_op(node, "range") for symbol in get_symbols(node)}
        self.count_variables = {
            as_bounds(node).upper for node in nodes if is_op(node, "range") and isinstance(as_bounds(node).lower, Num)
        }
        """The variables that are the upper bound of a range with a literal lower bound."""
        self.list_members = {item for node in nodes if is_op(node, *_LIST_PREDICATE_OPS) for item in node.args[0].args}
        """The variables that are each one member of a list, such as the parts of a partition."""
        self.random_variables = {get_operand(fact) for fact in side_conditions if is_op(fact, "random")}
        fixed_symbols = {get_operand(fact) for fact in side_conditions if is_op(fact, "constant")} | range_symbols
        self.constants = (
            {symbol for symbol in moment_variables if not symbol.is_capital or symbol in fixed_symbols}
            - self.measures
            - self.random_variables
        )
        side_conditions = tuple(fact for fact in side_conditions if not is_op(fact, "random", "constant"))
        self.value_variables = {symbol for symbol in _iter_value_variables(statement) if symbol not in self.measures}
        """The variables that match numbers or arrays, rather than events, measures or domains."""
        distribution_op_names = {node.name for node in nodes if isinstance(node, Op) and node.name in _DISTRIBUTION_OPS}
        has_subscript = any(
            is_op(node, *MOMENT_OPS) and as_moment(node).subscript != EMPTY_CONJUNCTION for node in nodes
        )
        self.allows_any_measure = has_subscript or distribution_op_names <= {"prob", "kl", "cross_entropy"}
        """Whether `p` may match any measure. Assumptions such as independence describe only the default measure."""
        allows_conditions = (
            not has_subscript
            and distribution_op_names <= {"prob", "perp", "independent", *MOMENT_OPS}
            and len(self.measures) < 2
        )
        allows_subscript = allows_conditions and distribution_op_names <= set(MOMENT_OPS)

        def add_placeholders(tree: Expr) -> Expr:
            return (
                rewrite_bottom_up(tree, lambda node: _add_ambient_placeholders(node, allows_subscript))
                if allows_conditions
                else tree
            )

        self.sides = tuple(map(add_placeholders, statement.args))
        self.side_conditions = tuple(
            add_placeholders(subterm) for tree in side_conditions for subterm in iter_statements(tree)
        )
        self.definedness_conditions = tuple(
            add_placeholders(subterm) for tree in definedness_conditions for subterm in iter_statements(tree)
        )
        self.required_ops = tuple(
            {subterm_node.name for subterm_node in walk(side) if isinstance(subterm_node, Op)} - _IMPLICIT_OPS
            for side in self.sides
        )
        """For each side, the operators that an expression must contain to match it."""
        self.binder_scopes = tuple(_collect_binder_scopes(side) for side in self.sides)
        """For each side, the pairs (variable, a bound or differentiated variable on which it may not depend)."""

    def _collect_bodies(self, nodes: list[Expr]) -> set[Sym]:
        differentiated_symbols = {
            get_base_symbol(as_derivative(node).variable) for node in nodes if is_op(node, "deriv", "hessian")
        }
        arrays = {
            node.unbolded for node in nodes if isinstance(node, Sym) and node.is_bold and self._is_used_unindexed(node)
        }
        call_nodes = (node for node in nodes if is_op(node, "call"))
        summed_nodes = (
            node
            for node in nodes
            if is_op(node, "index") and set(as_indexed(node).indices) <= set(self.bound_variables)
        )
        return (
            {symbol for node in (*call_nodes, *summed_nodes) if (symbol := get_base_symbol(node))}
            - differentiated_symbols
            - arrays
        )

    def _is_used_unindexed(self, symbol: Sym) -> bool:
        nodes = list(walk(self.statement))
        return nodes.count(symbol) > sum(is_op(node, "index", "call") and node.args[0] == symbol for node in nodes)


_IMPLICIT_OPS = {"and", "mul", "div", "neg", "index", "call"}
_LIST_PREDICATE_OPS = ("partition", "disjoint", "independent", "pairwise_independent", "iid")
_DISTRIBUTION_OPS = (*PROBABILISTIC_OPS, *INDEPENDENCE_OPS, "sim", "pdf")


def _iter_event_atoms(event: Expr) -> Iterator[Expr]:
    if is_op(event, "and", "or", "not", "difference"):
        for subterm in event.args:
            yield from _iter_event_atoms(subterm)
    else:
        yield from (
            _iter_event_atoms(as_binder(event).body) if is_op(event, "union_over", "intersection_over") else (event,)
        )


def _iter_value_variables(node: Expr) -> Iterator[Sym]:
    if isinstance(node, Sym):
        yield node
    elif isinstance(node, Op) and node.name not in ("prob", "entropy", "mutual", "kl", "cross_entropy"):
        if node.name in BINDER_OPS:
            yield from _iter_value_variables(as_binder(node).body)
        else:
            for operand in as_moment(node).operands if node.name in MOMENT_OPS else node.args:
                yield from _iter_value_variables(operand)


def _add_ambient_placeholders(node: Expr, allows_subscript: bool) -> Expr:
    """Return `node` with a placeholder for further conditions and, if `allows_subscript`, for a subscript."""
    if not isinstance(node, Op) or node.name not in ("prob", "perp", "independent", *MOMENT_OPS):
        return node
    args, conditions_index = list(node.args), -2 if node.name in MOMENT_OPS else -1
    args[conditions_index] = Op("and", (*args[conditions_index].args, SHARED_CONDITIONS))
    if allows_subscript:
        args[-1] = SHARED_SUBSCRIPT
    return node.with_args(tuple(args))


def _collect_binder_scopes(side: Expr) -> list[tuple[Sym, Expr]]:
    pairs: dict[tuple[Sym, Expr], None] = {}
    for node in walk(side):
        if is_op(node, *BINDER_OPS):
            binder = as_binder(node)
            variable, scoped_subterms = binder.variable, (binder.body, *binder.conditions)
        elif is_op(node, "deriv", "hessian"):
            body, variable = node.args
            scoped_subterms = (body,)
        else:
            continue
        binder_symbols = get_symbols(variable)
        pairs |= {
            (symbol, variable): None
            for subterm in scoped_subterms
            for symbol in get_symbols(subterm)
            if symbol not in binder_symbols
        }
    return list(pairs)
