"""Subexpressions as arguments: `P(A | B_k)` becomes a family of numbers indexed by `k`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symbayes.analysis import ShapeInference, is_anonymous_size
from symbayes.expr import ONE, Expr, Op, Sym, get_bound_variables, get_free_variables, is_op, is_variable, make_op, walk
from symbayes.expr.views import as_binary, as_call, as_indexed, as_probability

Bindings = dict[Expr, Expr]


class ArgumentPattern:
    """An argument and its metavariables: subscripts, and the values in a probability or a function call."""

    def __init__(self, expr: Expr, shapes: ShapeInference) -> None:
        self.expr, self.labels = expr, shapes.labels
        free_symbols = [
            variable
            for variable in get_free_variables(expr)
            if isinstance(variable, Sym) and variable not in shapes.sizes
        ]
        self.subscripts = [variable for variable in free_symbols if variable in collect_subscripts(expr)]
        self.items = [
            item
            for node in walk(expr)
            if is_op(node, "prob")
            for side in as_probability(node).sides
            for item in side.args
        ]
        values = [as_binary(item).right for item in self.items if is_op(item, "eq")]
        values += [argument for node in walk(expr) if is_op(node, "call") for argument in as_call(node).arguments]
        self.metavariables = [
            variable for variable in free_symbols if variable in (*self.subscripts, *self.items, *values)
        ]

    def match_node(self, node: Expr, bound_variables: tuple[Expr, ...]) -> Bindings | None:
        """Return the binding of each metavariable if `node` is an instance of this argument, and otherwise `None`."""
        bindings: Bindings = {}

        def match_subterm(pattern: Expr, subterm: Expr) -> bool:
            if pattern in self.metavariables:
                return bindings.setdefault(pattern, subterm) == subterm and self._can_bind(
                    pattern, subterm, bound_variables
                )
            if isinstance(pattern, Op) and isinstance(subterm, Op) and pattern.name == subterm.name:
                return len(pattern.args) == len(subterm.args) and all(
                    map(match_subterm, pattern.args, subterm.args, strict=True)
                )
            return pattern == subterm and pattern not in captured_variables

        captured_variables = (
            [variable for variable in bound_variables if variable in get_free_variables(self.expr)]
            if bound_variables
            else []
        )
        return bindings if match_subterm(self.expr, node) else None

    def _can_bind(self, metavariable: Expr, value: Expr, bound_variables: tuple[Expr, ...]) -> bool:
        if metavariable == value or (metavariable in self.subscripts and metavariable not in self.labels):
            return True
        # In `p(c)` the base name identifies the marginal: `p(c')` is the same marginal, and `p(x)` is not.
        has_same_base_name = (
            isinstance(metavariable, Sym) and isinstance(value, Sym) and metavariable.base_name == value.base_name
        )
        return value in bound_variables and (has_same_base_name or metavariable not in self.items)


class NamedFormula(NamedTuple):
    """A formula in which each compound argument is replaced by a variable."""

    body: Expr
    argument_variables: list[Expr]
    """The variable that represents each argument in `body`."""
    assumptions: list[Expr]
    """The shapes and index ranges of the new variables."""


def assign_argument_names(arguments: Sequence[Expr], body: Expr, shapes: ShapeInference) -> NamedFormula:
    """Replace each of `arguments` that is not already a symbol, a family or an entry by a new variable in `body`."""
    patterns = {argument: ArgumentPattern(argument, shapes) for argument in arguments if not isinstance(argument, Sym)}
    index_variables = _collect_index_variables(patterns, body, arguments, shapes.labels)
    symbols: dict[Expr, Sym] = {}
    assumptions: list[Expr] = []
    for argument_index, argument in enumerate(patterns):
        if not _denotes_entire_array(argument, index_variables[argument], shapes):
            symbols[argument] = _make_placeholder(argument, argument_index, shapes)
            assumptions += _declare_placeholder(
                argument, _make_member(symbols[argument], index_variables[argument]), shapes
            )

    def replace_arguments(node: Expr, bound_variables: tuple[Expr, ...]) -> Expr:
        # Try an exact match first, so that an argument `P(B_1)` is not matched as a member of `P(B_k)`.
        for argument in sorted(symbols, key=lambda argument: argument != node):
            if (values := patterns[argument].match_node(node, bound_variables)) is not None:
                variable = _make_member(
                    symbols[argument],
                    [
                        replace_arguments(values[index_variable], bound_variables)
                        for index_variable in index_variables[argument]
                    ],
                )
                return variable.T if _is_row(argument, shapes) else variable
        if not isinstance(node, Op):
            return node
        return node.with_args(
            tuple(
                replace_arguments(child, inner_bound_variables)
                for child, inner_bound_variables in iter_scoped_children(node, bound_variables)
            )
        )

    argument_variables = [_make_member(symbols[a], index_variables[a]) if a in symbols else a for a in arguments]
    return NamedFormula(replace_arguments(body, ()), argument_variables, assumptions)


def get_rank(expr: Expr, shapes: ShapeInference) -> int:
    """Return 0 if `expr` is a scalar, 1 for a vector and 2 for a matrix."""
    return sum(size != ONE for size in shapes.get_shape(expr))


def collect_subscripts(expr: Expr) -> list[Expr]:
    return [index for node in walk(expr) if is_op(node, "index", "entry") for index in as_indexed(node).indices]


def iter_scoped_children(node: Expr, bound_variables: tuple[Expr, ...]) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
    """Yield each argument of `node` with the variables that are bound in it."""
    inner_bound_variables = (*bound_variables, *get_bound_variables(node))
    return (
        (child, bound_variables if argument_index == 2 else inner_bound_variables)
        for argument_index, child in enumerate(node.args)
    )


def iter_nodes_with_scope(
    node: Expr, bound_variables: tuple[Expr, ...] = ()
) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
    yield node, bound_variables
    for child, inner_bound_variables in iter_scoped_children(node, bound_variables):
        yield from iter_nodes_with_scope(child, inner_bound_variables)


def _collect_index_variables(
    patterns: dict[Expr, ArgumentPattern], body: Expr, arguments: Sequence[Expr], labels: frozenset[Sym]
) -> dict[Expr, list[Expr]]:
    """Return the metavariables of each argument that vary in `body`.

    In `P(A | B_j) P(B_j) / P(A)` none varies, so each argument is a scalar.
    """
    occurrences = [
        (argument, metavariable, value, value != metavariable or value in bound_variables)
        for node, bound_variables in iter_nodes_with_scope(body)
        for argument, pattern in patterns.items()
        if node == argument or node not in patterns
        for metavariable, value in (pattern.match_node(node, bound_variables) or {}).items()
    ]
    varying_pairs = {(argument, metavariable) for argument, metavariable, _, is_varying in occurrences if is_varying}
    indices = {value for argument, metavariable, value, _ in occurrences if (argument, metavariable) in varying_pairs}
    indices |= {
        i for n in walk(body) if is_op(n, "index") and as_indexed(n).base in arguments for i in as_indexed(n).indices
    }
    indices |= {
        metavariable
        for pattern in patterns.values()
        for metavariable in pattern.subscripts
        if metavariable in arguments
    } - labels
    return {
        a: [s for s in pattern.metavariables if (a, s) in varying_pairs or s in indices]
        for a, pattern in patterns.items()
    }


def _denotes_entire_array(argument: Expr, index_variables: list[Expr], shapes: ShapeInference) -> bool:
    """Return whether `argument` denotes an entire family or array, like `x_i` under a sum or `w_j` with a bold `w`."""
    indices = as_indexed(argument).indices if is_variable(argument) else ()
    is_general = is_variable(argument) and all(
        isinstance(index, Sym) and index not in shapes.sizes for index in indices
    )
    return is_general and (len(index_variables) == len(indices) or shapes.find_entry(argument) is not None)


def _is_row(argument: Expr, shapes: ShapeInference) -> bool:
    rows, columns = shapes.get_shape(argument)
    return rows == ONE != columns


def _make_placeholder(argument: Expr, argument_index: int, shapes: ShapeInference) -> Sym:
    axis_count = get_rank(argument, shapes)
    return Sym("caA"[axis_count], "bold" if axis_count else "", label=f"#{argument_index}")


def _make_member(symbol: Sym, indices: Sequence[Expr]) -> Expr:
    return symbol[tuple(indices)] if indices else symbol


def _declare_placeholder(argument: Expr, variable: Expr, shapes: ShapeInference) -> list[Expr]:
    """Return the assumptions that give `variable` the shape and the index ranges of `argument`."""
    axes = ((index, shapes.infer_index_range(index, argument)) for index in as_indexed(variable).indices)
    memberships = [make_op("in", index, make_op("range", *axis)) for index, axis in axes if axis]
    ranges = [membership for membership in memberships if not any(map(is_anonymous_size, walk(membership)))]
    if shapes.is_scalar(argument):
        statement = make_op("in", variable, make_op("reals"))
        return [make_op("for", statement, *ranges) if ranges else statement]
    return [make_op("for", variable.equals(variable), *ranges)] if ranges else []
