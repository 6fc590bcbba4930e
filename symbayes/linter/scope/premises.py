"""A selection of facts, applied to a claim as assumptions and as rewrite rules."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from symbayes.analysis import Context, Definition
from symbayes.expr import (
    PROBABILISTIC_OPS,
    Expr,
    Op,
    Sym,
    count_nodes,
    get_base_symbol,
    get_free_variables,
    is_op,
    substitute,
    walk,
)
from symbayes.expr.views import as_binary, as_call, as_indexed, as_probability, get_operand
from symbayes.linter.scope.facts import Fact, FactKind, is_index_variable
from symbayes.model_finder import EvaluationOptions

MAX_UNFOLD_DEPTH = 4
MAX_REWRITE_NODE_COUNT = 2000


class ProofObligation(NamedTuple):
    """A condition that the solution of an earlier fact must satisfy."""

    source_fact: Fact
    verb_phrase: str
    """The phrase that completes the message "this does not ... on line 3"."""
    build_condition: Callable[[Expr], Expr]
    """The function that builds the condition from the right side of the solution."""
    supporting_facts: tuple[Fact, ...] = ()
    """The solutions for the other unknowns, and the definition of the function in the equation."""
    conditions: tuple[Expr, ...] = ()

    def build_claim(self, relation: Expr) -> Expr:
        return self.build_condition(as_binary(relation).right)


@dataclass(frozen=True)
class PremiseSet:
    """The facts, conditions and interpretation under which a relation is checked."""

    assumptions: tuple[Fact, ...] = ()
    rewrite_rules: tuple[Fact, ...] = ()
    """Equations whose left sides are replaced by their right sides."""
    conditions: tuple[Expr, ...] = ()
    options: EvaluationOptions = field(default_factory=EvaluationOptions)
    reinterpret: Callable[[Expr], Expr] | None = None
    """The function that maps every formula to its alternative interpretation."""
    interpretation: str = ""
    is_regrouping: bool = False
    """Whether `reinterpret` only regroups the same variables."""
    is_abstract: bool = False
    """Whether some subterms are replaced by independent variables."""
    restated_fact: Fact | None = None
    """The earlier fact that defines the left side of the relation."""
    obligation: ProofObligation | None = None

    @cached_property
    def context(self) -> Context:
        fact_assumptions = (fact.assumption for fact in sorted(self.assumptions, key=lambda fact: fact.sequence_number))
        assumptions = (
            self._apply_interpretation(self._rewrite_statement(assumption, 1))
            for assumption in (*fact_assumptions, *self.conditions)
        )
        return Context(assumptions).generalize_point_values()

    @property
    def facts(self) -> tuple[Fact, ...]:
        return (*self.assumptions, *self.rewrite_rules, *([self.obligation.source_fact] if self.obligation else []))

    @property
    def formula_facts(self) -> list[Fact]:
        """The facts other than declarations."""
        return [fact for fact in self.facts if fact.kind is not FactKind.DECLARATION]

    def build_claim(self, relation: Expr) -> Expr:
        return self._apply_interpretation(
            self._rewrite_statement(self.obligation.build_claim(relation) if self.obligation else relation, 0)
        )

    def _apply_interpretation(self, expr: Expr) -> Expr:
        return self.reinterpret(expr) if self.reinterpret else expr

    def _rewrite_statement(self, statement: Expr, first_side_index: int) -> Expr:
        if not self.rewrite_rules or not is_op(statement, "eq", "le", "lt", "ge", "gt", "propto", "approx"):
            return statement
        assert isinstance(statement, Op)
        sides = (_apply_rules(side, self.rewrite_rules) for side in statement.args[first_side_index:])
        return statement.with_args((*statement.args[:first_side_index], *sides))


def _apply_rules(expr: Expr, rewrite_rules: tuple[Fact, ...], depth: int = 0) -> Expr:
    for rule in rewrite_rules if depth < MAX_UNFOLD_DEPTH else ():
        if (body := apply_rule(rule, expr)) is not None and count_nodes(body) < MAX_REWRITE_NODE_COUNT:
            return _apply_rules(
                body, tuple(other_rule for other_rule in rewrite_rules if other_rule is not rule), depth + 1
            )
    if not isinstance(expr, Op) or is_op(expr, "index", "prob"):
        return expr
    if is_op(expr, "deriv", "hessian"):
        rewrite_rules = tuple(filter(_is_identity, rewrite_rules))
    return (
        expr.with_args(tuple([_apply_rules(arg, rewrite_rules, depth) for arg in expr.args])) if rewrite_rules else expr
    )


def _is_identity(rule: Fact) -> bool:
    """Return whether `rule` holds for all values.

    An equation to be solved holds only at its solution, so it cannot be differentiated.
    """
    left, right = rule.statement.args
    return bool(get_free_variables(right)) and is_op(left, "log", "call", "deriv", "pdf", *PROBABILISTIC_OPS)


def apply_rule(rule: Fact, node: Expr) -> Expr | None:
    """Return the right side of `rule` instantiated for `node`, or `None` if `node` does not match its left side.

    Indices and function arguments are pattern variables.
    """
    left, right = rule.statement.args
    if node == left:
        return right
    if is_op(left, "log") and is_op(node, "prob") and node == get_operand(left):
        return Op("exp", (right,))
    if not (isinstance(left, Op) and is_op(node, left.name) and (parameters := _get_pattern_variables(left))):
        return None
    values = Definition(left, parameters, right, (), rule.statement).match_arguments(node)
    if values is None:
        return None
    # A rule for `p(x)` applies to `p(x_i)`, but not to `p(z)`.
    marginals = (
        item
        for subterm in walk(left)
        if is_op(subterm, "prob")
        for side in as_probability(subterm).sides
        for item in side.args
    )
    if any(item in values and get_base_symbol(values[item]) != item for item in marginals):
        return None
    return substitute(right, {variable: value for variable, value in values.items() if variable != value})


@lru_cache(maxsize=1024)
def _get_pattern_variables(left: Expr) -> tuple[Sym, ...]:
    candidates: list[Expr] = []
    for node in walk(left):
        if is_op(node, "index"):
            candidates += filter(is_index_variable, as_indexed(node).indices)
        elif is_op(node, "prob"):
            candidates += (
                item.args[-1] if item.args else item for side in as_probability(node).sides for item in side.args
            )
    if is_op(left, "call"):
        candidates += (
            subterm
            for argument in as_call(left).arguments
            for subterm in walk(argument)
            if is_op(argument, "given") or subterm is argument
        )
    free_variables = get_free_variables(left)
    return tuple(
        dict.fromkeys(
            candidate
            for candidate in candidates
            if isinstance(candidate, Sym) and candidate in free_variables and not candidate.is_capital
        )
    )
