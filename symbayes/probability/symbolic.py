"""Python constructors for events, random variables and assumptions. They build the same trees as the LaTeX parser."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

from symbayes.coercion import Formula, parse_with_assumptions
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    UNSPECIFIED_DOMAIN,
    Expr,
    Op,
    Sym,
    SymbayesError,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
    make_fresh_symbol,
    make_op,
)
from symbayes.expr.views import as_binary, as_probability
from symbayes.probability.events import Event, reject_conditioning_bars
from symbayes.probability.sources import merge_sources


def convert_to_formula(value: Formula) -> Expr:
    """Convert LaTeX, a number, a random variable or an expression to an expression."""
    if isinstance(value, bool):
        raise SymbayesError("`==` between formulas, `not` and `in` give True or False, not an event: write X.equals(7)")
    return value if isinstance(value, Expr) else parse_with_assumptions(value).formulas[0]


def symbol(name: Formula) -> Expr:
    r"""Return the variable `name`, spelled as in LaTeX: `x`, `\lambda` or `λ`, `\mathbf{w}`, `w_0`, `Head`.

    >>> sb.symbol(r"\lambda")
    λ
    """
    parsed_name = convert_to_formula(name)
    if is_op(parsed_name, "pi", "e"):
        return Sym("π" if is_op(parsed_name, "pi") else "e")
    if is_op(parsed_name, "mul") and isinstance(name, str) and name.isalpha():
        return Sym(name, "text")
    if not is_variable(parsed_name):
        raise SymbayesError(f"{name!r} is not a variable name")
    return parsed_name


def symbols(names: str | Iterable[str]) -> tuple[Expr, ...]:
    """Return the variables in `names`, separated by spaces or commas.

    Whether each is an event, a random variable or a constant is inferred from its use.

    >>> sb.symbols("A B x_1")
    (A, B, x₁)
    """
    # A comma inside braces belongs to its name, as in `a_{i,j}`.
    words = re.findall(r"(?:\{[^}]*\}|[^\s,])+", names) if isinstance(names, str) else names
    return tuple(map(symbol, words))


def vector(name: str) -> Sym:
    """Return the bold symbol `name`: a column vector if it is lowercase, and a matrix if it is uppercase.

    >>> w, A = sb.vector("w"), sb.vector("A")
    >>> w.T @ A @ w
    wᵀ A w
    """
    parsed_name = symbol(name)
    if not isinstance(parsed_name, Sym):
        raise SymbayesError(f"{name!r} has an index: index the result instead, as in vector('x')[n]")
    return parsed_name.bold


def has_shape(array: Formula, *sizes: Formula) -> Expr:
    """Return the assumption that `array` has the dimensions `sizes`: rows, and optionally columns.

    >>> sb.has_shape(sb.vector("A"), "n", "d")
    A ∈ ℝ^(n × d)
    """
    return make_op("in", convert_to_formula(array), make_op("reals", *map(convert_to_formula, sizes)))


def _split_targets_and_conditions(items: Iterable[Formula]) -> tuple[list[Expr], Expr]:
    """Split `items` at the conditioning bar. In `P(A, B | C, D)`, Python places the bar inside the second argument."""
    targets: list[Expr] = []
    conditions: list[Expr] = []
    for item in map(convert_to_formula, merge_sources(items)[0]):
        if is_op(item, "given") and not conditions:
            target, condition = as_binary(item)
            targets.append(target)
            conditions.append(condition)
        else:
            (conditions or targets).append(item)
    if any(is_op(node, "given") for item in (*targets, *conditions) for node in _iter_nodes_outside_calls(item)):
        raise SymbayesError(
            "`|` denotes conditioning, so it may occur only once, outside all brackets: for a union, write union(A, B)"
        )
    targets, conditions = (
        [make_conjunction(*i.args) if is_op(i, "chain", "all") else i for i in side] for side in (targets, conditions)
    )
    return targets, make_conjunction(*conditions)


def _iter_nodes_outside_calls(expr: Expr) -> Iterator[Expr]:
    yield expr
    for operand in () if is_op(expr, "call") else expr.args:
        yield from _iter_nodes_outside_calls(operand)


def P(*events: Formula) -> Expr:  # noqa: N802
    """Return the probability of `events` as a formula, such as `P(A & ~B | C)` or `P(X > 0, Y.equals(1))`.

    >>> A, B, C = sb.symbols("A B C")
    >>> sb.P(A & B | C)
    P(A ∩ B | C)
    """
    return _make_probability("P", events)


def p(*values: Formula) -> Expr:
    """Return the mass or density of `values` as a formula, in the shorthand `p(x | y)`.

    >>> x, y = sb.symbols("x y")
    >>> sb.p(x | y)
    p(x | y)
    """
    return _make_probability("p", values)


def _make_probability(measure: str, items: tuple[Formula, ...]) -> Expr:
    targets, conditions = _split_targets_and_conditions(items)
    if not targets:
        raise SymbayesError(f"{measure}() needs an event")
    return make_op("prob", Sym(measure), _make_chain(make_conjunction(*targets)), _make_chain(conditions))


def _make_chain(side: Expr) -> Expr:
    """Join two bounds in `side` to a chain such as `0 < X < 1`, undoing Python's reflection of `0 < X` to `X > 0`."""
    items = list(side.args)
    for index, (item, next_item) in enumerate(pairwise(side.args)):
        if (
            is_op(item, "gt", "ge")
            and is_op(next_item, "lt", "le")
            and as_binary(item).left == as_binary(next_item).left
        ):
            items[index] = make_op("lt" if is_op(item, "gt") else "le", *reversed(item.args))
    is_chain = (
        len(items) == 2
        and all(is_op(i, "lt", "le") for i in items)
        and as_binary(items[0]).right == as_binary(items[1]).left
    )
    return make_conjunction(*items, spelling="chain" if is_chain else "")


def make_conditional_probability(events: list[Formula], given: Formula) -> Expr:
    """Return the probability of `events`, conditional on `given` unless that is `None`."""
    reject_conditioning_bars([*events, given])
    measure, targets, _ = P(*events).args
    return make_op(
        "prob",
        measure,
        targets,
        EMPTY_CONJUNCTION if given is None else make_conjunction(as_probability(P(given)).targets),
    )


def _make_moment(name: str, target_count: int, items: tuple[Formula, ...]) -> Expr:
    operands, conditions = _split_targets_and_conditions(items)
    if len(operands) != target_count:
        raise SymbayesError(
            f"expected {target_count} argument{'s' * (target_count > 1)} before `|`, but got {len(operands)}"
        )
    return make_op(name, *operands, conditions, EMPTY_CONJUNCTION)


def E(*variable: Formula) -> Expr:  # noqa: N802
    """Return the expectation of `variable` as a formula. A condition follows `|`.

    >>> X, Y = sb.symbols("X Y")
    >>> sb.E(X**2 | Y)
    𝔼[X² | Y]
    """
    return _make_moment("expect", 1, variable)


def Var(*variable: Formula) -> Expr:  # noqa: N802
    """Return the variance of `variable` as a formula. A condition follows `|`.

    >>> X, Y = sb.symbols("X Y")
    >>> sb.Var(X + Y)
    Var[X + Y]
    """
    return _make_moment("var", 1, variable)


def Cov(*variables: Formula) -> Expr:  # noqa: N802
    """Return the covariance of the two `variables` as a formula. A condition follows `|`.

    >>> X, Y, Z = sb.symbols("X Y Z")
    >>> sb.Cov(X, Y | Z)
    Cov[X, Y | Z]
    """
    return _make_moment("cov", 2, variables)


def union(*events: Formula) -> Any:
    """Return the event that at least one of `events` occurs. The operator `|` denotes conditioning instead.

    >>> sb.P(sb.union("A", "B"))
    P(A ∪ B)
    """
    trees, sources = merge_sources(events)
    statement = Op("or", tuple(chain.from_iterable(get_operands(convert_to_formula(tree), "or") for tree in trees)))
    return Event(statement, sources) if sources else statement


def Sum(body: Formula, index: Formula, first: Formula = None, last: Formula = None) -> Expr:  # noqa: N802
    """Return the sum of `body` over the integers `index` from `first` to `last`, or over all values without bounds.

    >>> sb.Sum("x_k", "k", 1, "N")
    ∑ₖ₌₁ᴺ xₖ
    """
    return _make_big_operator("sum", body, index, first, last)


def Product(body: Formula, index: Formula, first: Formula = None, last: Formula = None) -> Expr:  # noqa: N802
    """Return the product of `body` over the integers `index` from `first` to `last`, or over all values without bounds.

    >>> sb.Product("x_k", "k", 1, "N")
    ∏ₖ₌₁ᴺ xₖ
    """
    return _make_big_operator("prod", body, index, first, last)


def _make_big_operator(name: str, body: Formula, index: Formula, first: Formula, last: Formula) -> Expr:
    if (first is None) != (last is None):
        raise SymbayesError("pass both `first` and `last`, or neither")
    return make_op(
        name,
        symbol(index),
        convert_to_formula(body),
        UNSPECIFIED_DOMAIN if first is None else make_op("range", convert_to_formula(first), convert_to_formula(last)),
    )


def family(name: Formula, size: Formula) -> Expr:
    """Return the sequence `X_1, ..., X_N` for `name` X and `size` N, for use in a list of events or variables.

    >>> sb.P(sb.family("B", "N"))
    P(B₁, …, B_N)
    """
    base_symbol, last_index = symbol(name), convert_to_formula(size)
    index = make_fresh_symbol(Sym("k"), {base_symbol, last_index})
    return make_op("seq", index, base_symbol[index], make_op("range", ONE, last_index))


def partition(*parts: Formula, of: Formula = "S") -> Expr:
    """Return the assumption that the events `parts` partition `of`, as in `partition(family(B, N))`.

    >>> sb.partition(sb.family("B", "N"))
    B₁, …, B_N partition S
    """
    return make_op("partition", make_conjunction(*map(convert_to_formula, parts)), convert_to_formula(of))


def independent(*items: Formula) -> Expr:
    """Return the assumption that the events or variables `items` are mutually independent.

    `independent(X, Y | Z)` states conditional independence.

    >>> sb.independent("X", "Y")
    X ⊥ Y
    """
    operands, conditions = _split_targets_and_conditions(items)
    if len(operands) == 2 and not any(is_op(operand, "seq") for operand in operands):
        return make_op("perp", *map(make_conjunction, operands), conditions)
    if len(operands) < 2 and not any(is_op(operand, "seq") for operand in operands):
        raise SymbayesError("independent() needs two or more events or variables")
    return make_op("independent", make_conjunction(*operands), conditions)
