"""Convert what the public functions accept as a formula (LaTeX, a tree, a number or a SymPy expression) to a tree."""

from collections.abc import Collection, Iterable
from typing import Any

from symbayes.analysis import Context
from symbayes.expr import Expr, LimitError, SymbayesError, get_free_symbols, get_free_variables, to_expr
from symbayes.expr.limits import DEPTH_ERROR_MESSAGE, is_too_deep, raise_recursion_limit
from symbayes.expr.origins import Origin, detach_origins
from symbayes.parsing import AmbiguityKey, ParseResult, parse_formulas
lazy from symbayes import interop

type Formula = object
"""An input formula. SymPy is imported lazily, so the alias cannot name the SymPy expression type."""
type Assumptions = Iterable[Formula] | Context | Formula


def parse_with_assumptions(
    *formulas: Formula, given: Assumptions = (), overrides: Collection[AmbiguityKey] = ()
) -> ParseResult:
    """Parse `formulas` together with the assumptions `given`, which may be one formula without a list.

    `overrides` selects the non-default interpretation of ambiguous notation.
    """
    origins = dict(given.origins) if isinstance(given, Context) else {}
    initial_origin_count = len(origins)
    assumption_inputs = (
        given if isinstance(given, Context) else [_coerce_formula(item, origins) for item in to_list(given)]
    )
    inputs = [_coerce_formula(formula, origins) for formula in formulas]
    if not origins:
        return parse_formulas(inputs, assumption_inputs, overrides)
    explicit_assumptions = list(
        assumption_inputs.assumptions if isinstance(assumption_inputs, Context) else assumption_inputs
    )
    trees = [tree for tree in (*inputs, *explicit_assumptions) if isinstance(tree, Expr)]
    # SymPy's assumptions on a summation index or an integration variable do not apply outside its binder.
    free_variables = {variable for tree in trees for variable in (*get_free_variables(tree), *get_free_symbols(tree))}
    new_origins = [
        origin for origin in list(origins.values())[initial_origin_count:] if origin.variable in free_variables
    ]
    assumptions = [assumption for origin in new_origins for assumption in origin.assumptions]
    result = parse_formulas(inputs, [*explicit_assumptions, *assumptions], overrides)
    return result._replace(context=Context(result.context.assumptions, origins))


def parse(formula: Formula, given: Assumptions = ()) -> Expr:
    r"""Return `formula`, which is LaTeX, a number or a SymPy expression, as an `Expr`.

    The assumptions `given` resolve notation that depends on the kinds of its symbols. Raise `ParseError` for invalid
    LaTeX.

    >>> sb.parse(r"\sum_{i=1}^n x_i^2")
    ∑ᵢ₌₁ⁿ xᵢ²
    """
    (expr,), context, _ = parse_with_assumptions(formula, given=given)
    return context.restore_origins(expr)


@raise_recursion_limit()
def to_sympy(formula: Formula, given: Assumptions = ()) -> Any:
    """Return `formula` as a SymPy expression, unevaluated where SymPy allows. `given` is as for `parse`.

    >>> sb.to_sympy("x^2 + 1")
    x**2 + 1
    """
    (expr,), context, _ = parse_with_assumptions(formula, given=given)
    return interop.to_sympy(expr, context)


def to_list(items: Assumptions) -> list[Formula]:
    """Return `items` as a list. A single formula becomes a list of one."""
    if isinstance(items, Iterable) and not isinstance(items, str) and not _is_sympy_object(items):
        return list(items)
    return [] if items is None else [items]


def _is_sympy_object(value: object) -> bool:
    return type(value).__module__.startswith("sympy.")


def _coerce_formula(formula: Formula, origins: dict[Expr, Origin]) -> str | Expr:
    """Return `formula` as text or an untagged tree, and add its SymPy symbols to `origins`."""
    if isinstance(formula, str):
        return formula
    with raise_recursion_limit():
        if _is_sympy_object(formula):
            tree = _check_depth(interop.from_sympy(_check_depth(formula)))
            new_origins = interop.collect_origins(formula)
        else:
            tree, new_origins = detach_origins(_check_depth(to_expr(formula)))  # type: ignore[arg-type]
    for origin in new_origins:
        if origins.setdefault(origin.variable, origin).symbol != origin.symbol:
            raise SymbayesError(f"two different SymPy symbols are both written {origin.variable}: rename one of them")
    return tree


def _check_depth[Tree](tree: Tree) -> Tree:
    """Return `tree`, or raise `LimitError` if its depth exceeds the limit.

    Tree comparison recurses in C, where a stack overflow is fatal.
    """
    if is_too_deep(tree):
        raise LimitError(DEPTH_ERROR_MESSAGE)
    return tree
