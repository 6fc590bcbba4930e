"""Find the variables that the assumptions make implicit functions of another variable."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from symbayes.analysis import Context, find_listed_entries
from symbayes.expr import (
    BINDER_OPS,
    PROBABILISTIC_OPS,
    Expr,
    Op,
    Sym,
    contains_op,
    get_bound_variables,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_binary, split_quantifier
from symbayes.prover.scopes import may_overlap

_EQUATION_OPS = ("eq", "approx", "propto", "set", "orthogonal", "idempotent", "diagonal")
"""The operators with which an assumption may determine one variable in terms of others."""


class _AssumptionVariables(NamedTuple):
    """The variables of one assumption."""

    value_variables: list[Expr]
    random_variables: list[Expr]
    """The variables whose distribution the assumption constrains."""
    is_distribution: bool
    """Whether the assumption states a distribution, whose parameters stay independent of each other."""


class DependenceAnalysis:
    """The transitive closure of the equations in `context`."""

    def __init__(self, context: Context, get_parameters: Callable[[Expr], Collection[Expr]]) -> None:
        """Initialize the analysis of `context`. `get_parameters` returns the variables over which an assumption is
        quantified.
        """
        self._context, self._get_parameters = context, get_parameters
        self._cache: dict[tuple[Expr, bool], list[Expr]] = {}

    def list_dependent_variables(self, variable: Expr, *, is_differentiated: bool = False) -> list[Expr]:
        """Return the variables that may change when `variable` does, including `variable` if an
        equation contains it.
        """
        if (key := (variable, is_differentiated)) not in self._cache:
            self._cache[key] = self._propagate_dependence(
                variable, self._invert_definition(variable, is_differentiated)
            )
        return self._cache[key]

    def _invert_definition(self, variable: Expr, is_differentiated: bool) -> list[Expr]:
        """Return the symbols that a definition such as `x = e^y` makes functions of `variable`.

        With several symbols, a vector or an estimate such as `x^*` is only a point at which something is evaluated,
        and a change of variables such as `z = (x - m) / s` leaves `m` and `s` constant in an integral.
        """
        if not isinstance(variable, Sym) or not self._context.find_definition(variable):
            return []
        variables = dict.fromkeys(iter_value_variables(self._context.expand_definitions(variable)))
        symbols = [
            candidate for candidate in variables if isinstance(candidate, Sym) and candidate not in self._context.sizes
        ]
        if len(variables) == 1:
            return [*symbols]
        is_coordinate = is_differentiated and not any(variable.key[1:])
        return [symbol for symbol in symbols if is_coordinate and not symbol.is_bold]

    def _propagate_dependence(self, variable: Expr, dependent_variables: list[Expr]) -> list[Expr]:
        # The random variables whose distribution may change, and the subset of them that an equation constrains.
        varying_variables: list[Expr] = []
        constrained_variables: list[Expr] = []
        while True:
            variable_count = len({*dependent_variables}) + len({*varying_variables}) + len({*constrained_variables})
            for value_variables, random_variables, is_distribution in self._constraints:
                has_varying_value = _has_overlap(value_variables, (variable, *dependent_variables))
                if is_distribution:
                    varying_variables += random_variables if has_varying_value else []
                    if _has_overlap(random_variables, constrained_variables):
                        dependent_variables += value_variables
                        constrained_variables += value_variables
                elif has_varying_value or _has_overlap(random_variables, varying_variables):
                    dependent_variables += value_variables
                    varying_variables += random_variables
                    constrained_variables += random_variables
            dependent_variables, varying_variables, constrained_variables = (
                [*dict.fromkeys(variables)]
                for variables in (dependent_variables, varying_variables, constrained_variables)
            )
            if len(dependent_variables) + len(varying_variables) + len(constrained_variables) == variable_count:
                return dependent_variables

    @cached_property
    def _constraints(self) -> list[_AssumptionVariables]:
        constraints = []
        for variable_expr, _, body, _, _ in self._context.definitions:
            if isinstance(variable_expr, Sym) and (
                variable_expr.accent in ("dot", "ddot") or variable_expr.mark.endswith("'")
            ):
                # `y' = x` may be a differential equation for `y`.
                function = Sym(variable_expr.base_name, variable_expr.font, label=variable_expr.label)
                constraints.append(
                    _AssumptionVariables([function, *self._list_value_variables(body)], [], is_distribution=False)
                )
        for assumption in self._context.constraints:
            statement, _ = split_quantifier(assumption)
            if is_op(statement, "sim"):
                variable, distribution, _ = statement.args
                subjects = list(iter_value_variables(variable))
                constraints.append(
                    _AssumptionVariables(self._list_value_variables(distribution), subjects, is_distribution=True)
                )
            elif _is_equation(statement) and not find_listed_entries(statement):
                arguments = _list_density_arguments(statement)
                excluded_variables = {*self._get_parameters(assumption), *arguments}
                nodes = [node for node in walk(statement) if is_op(node, *PROBABILISTIC_OPS)]
                subjects = [
                    variable_expr
                    for node in nodes
                    for variable_expr in iter_value_variables(node, enters_probabilistic=True)
                ]
                thresholds = [variable_expr for variable_expr in subjects if _is_threshold(variable_expr, nodes)]
                value_variables = [
                    variable_expr
                    for variable_expr in (*self._list_value_variables(statement), *thresholds)
                    if variable_expr not in excluded_variables
                ]
                constraints.append(_AssumptionVariables(value_variables, subjects, is_distribution=bool(arguments)))
        return constraints

    def _list_value_variables(self, expr: Expr) -> list[Expr]:
        return [*iter_value_variables(expr), *iter_value_variables(self._context.expand_definitions(expr))]


def iter_value_variables(
    expr: Expr, bound_variables: tuple[Expr, ...] = (), *, enters_probabilistic: bool = False
) -> Iterator[Expr]:
    """Yield the free variables whose values `expr` uses, which excludes indices, sizes and function symbols."""
    if is_variable(expr):
        yield from () if expr in bound_variables else (expr,)
    elif not is_op(expr, "range", "reals", "identity") and (
        enters_probabilistic or not is_op(expr, *PROBABILISTIC_OPS)
    ):
        for argument_index in range(is_op(expr, "call", "prob", "named_law", *BINDER_OPS), len(expr.args)):
            inner_bound_variables = (
                bound_variables if argument_index == 2 else (*bound_variables, *get_bound_variables(expr))
            )
            yield from iter_value_variables(
                expr.args[argument_index], inner_bound_variables, enters_probabilistic=enters_probabilistic
            )


def _list_density_arguments(statement: Expr) -> list[Expr]:
    """Return the `x` of a `statement` such as `p(x) = f(x)` or `p(x) ∝ f(x)`, or the `k` of `P(X = k) = f(k)`, or else
    an empty list.
    """
    match statement:
        case Op("eq" | "propto", (Op("prob", (_, targets, _)), formula)):
            points = (as_binary(item).right if is_op(item, "eq") else item for item in targets.args)
            return [point for point in points if is_variable(point) and point in walk(formula)]
    return []


def _is_equation(statement: Expr) -> bool:
    if is_op(statement, "in"):
        return is_op(as_binary(statement).right, "set")
    return is_op(statement, *_EQUATION_OPS) or (
        is_op(statement, "or", "and") and contains_op(statement, *_EQUATION_OPS)
    )


def _is_threshold(variable: Expr, probabilistic_nodes: list[Expr]) -> bool:
    """Return whether `variable` is compared with a random variable in `probabilistic_nodes`, as `a`
    is in `P(X > a)`.
    """
    comparisons = (node for root in probabilistic_nodes for node in walk(root) if is_op(node, "lt", "le", "gt", "ge"))
    return isinstance(variable, Sym) and not variable.is_capital and any(variable in walk(node) for node in comparisons)


def _has_overlap(variables: Collection[Expr], candidates: Collection[Expr]) -> bool:
    return any(may_overlap(variable, candidate) for variable in variables for candidate in candidates)
