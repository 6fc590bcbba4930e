"""Free variables, fresh symbols, subterm positions and capture-avoiding substitution."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import count

from symbayes.expr.nodes import Expr, Num, Op, Sym, get_operands, is_op, walk
from symbayes.expr.operators import BINDER_OPS

Position = tuple[int, ...]
"""The position of a subterm: one argument index for each level below the root."""


def is_variable(expr: Expr) -> bool:
    """Return whether `expr` is a symbol, with or without indices."""
    return type(expr) is Sym or (type(expr) is Op and expr.name == "index" and type(expr.args[0]) is Sym)


def get_base_symbol(expr: Expr) -> Sym | None:
    """Return the leading symbol of a variable or call (`f` for `f_k'(x)`), or `None` for any other `expr`."""
    while type(expr) is Op and expr.name in ("index", "call", "prime"):
        expr = expr.args[0]
    return expr if type(expr) is Sym else None


def get_symbols(expr: Expr) -> list[Sym]:
    """Return every symbol of `expr`, bound or free, in order of first occurrence."""
    return list({node: None for node in walk(expr) if type(node) is Sym})


def get_bound_variables(expr: Expr) -> tuple[Expr, ...]:
    """Return the variables that the root of `expr` binds."""
    return get_operands(expr.args[0], "tuple") if isinstance(expr, Op) and expr.name in BINDER_OPS else ()


def get_free_variables(expr: Expr) -> list[Expr]:
    """Return the free variables of `expr` in order. `x_i` yields itself and `i`, but not `x`, a different variable."""
    if type(expr) is not Op:
        return [expr] if type(expr) is Sym else []
    if expr._free_variables is None:
        free_variables: dict[Expr, None] = {}
        _collect_free_variables(expr, (), free_variables)
        # Omit `expr` itself from its cache: the reference cycle would delay deallocation.
        expr._free_variables = tuple(free_variables)[is_variable(expr) :]
    return [expr, *expr._free_variables] if is_variable(expr) else list(expr._free_variables)


def _collect_free_variables(node: Expr, bound_variables: tuple[Expr, ...], free_variables: dict[Expr, None]) -> None:
    if type(node) is Num or (bound_variables and node in bound_variables):
        return
    children = node.args
    if is_variable(node):
        free_variables[node] = None
        children = children[1:]
    elif variables := get_bound_variables(node):
        for variable in variables:
            for index in variable.args[1 + is_op(variable, "seq") :]:
                _collect_free_variables(index, bound_variables, free_variables)
        for child_index, child in enumerate(children[1:], 1):
            _collect_free_variables(
                child, bound_variables if child_index == 2 else bound_variables + variables, free_variables
            )
        return
    elif is_op(node, "prob", "named_law"):
        children = children[1:]
    for child in children:
        _collect_free_variables(child, bound_variables, free_variables)


def get_free_symbols(expr: Expr) -> list[Sym]:
    """Return the base symbols of the free variables of `expr`, in order: `x_i` yields `x` and `i`."""
    return list(dict.fromkeys(filter(None, map(get_base_symbol, get_free_variables(expr)))))


def make_fresh_symbol(template: Sym, used_symbols: Collection[Expr], base_names: str = "kjilmnrs") -> Sym:
    """Return a symbol that is not in `used_symbols`.

    The candidates are `template`, then `template` with each of `base_names` if its base name is among them, then
    `template` with primes.
    """
    alternatives = (
        [template.with_base_name(base_name) for base_name in base_names] if template.base_name in base_names else []
    )
    unused_symbols = (symbol for symbol in (template, *alternatives) if symbol not in used_symbols)
    primed_symbols = (template.with_added_mark("'" * prime_count) for prime_count in count(1))
    return next(unused_symbols, None) or next(symbol for symbol in primed_symbols if symbol not in used_symbols)


def make_entry(array: Expr, *indices: Expr) -> Expr:
    """Return an entry in textbook notation: `w_j` of bold `w`, `x_{nj}` of bold `x_n`, `(AB)_{ij}` of a product."""
    if isinstance(array, Sym):
        return Op("index", (array.unbolded, *indices))
    if is_variable(array) and (symbol := get_base_symbol(array)) and symbol.is_bold:
        return Op("index", (symbol.unbolded, *array.args[1:], *indices))
    return Op("entry", (array, *indices))


def substitute(expr: Expr, values: Mapping[Expr, Expr], arrays: Collection[Expr] = ()) -> Expr:
    """Replace the keys of `values` (free variables or subterms) simultaneously, renaming binders to avoid capture.

    `x` and `x_i` are different variables. The entries of `x` are replaced too only if `x` is bold or in `arrays`.
    """
    if not values:
        return expr
    array_by_entry_symbol = {
        key.unbolded: key for key in values if isinstance(key, Sym) and (key.is_bold or key in arrays)
    }

    def substitute_node(node: Expr) -> Expr:
        if node in values:
            return values[node]
        if not isinstance(node, Op):
            return node
        if node.name in BINDER_OPS:
            return _substitute_in_binder(node, values, arrays)
        if node.name in ("deriv", "hessian"):
            return _substitute_in_derivative(node, values, arrays)
        if node.name not in ("index", "prob"):
            return node.with_args(tuple(map(substitute_node, node.args)))
        first_arg, other_args = node.args[0], tuple(map(substitute_node, node.args[1:]))
        if node.name == "index" and isinstance(first_arg, Sym) and first_arg in array_by_entry_symbol:
            return make_entry(values[array_by_entry_symbol[first_arg]], *other_args)
        return node.with_args((first_arg if isinstance(first_arg, Sym) else substitute_node(first_arg), *other_args))

    return substitute_node(expr)


def _substitute_in_binder(binder: Op, values: Mapping[Expr, Expr], arrays: Collection[Expr]) -> Expr:
    variables = get_bound_variables(binder)
    inner_values = {
        key: value
        for key, value in values.items()
        if not any(variable in get_free_variables(key) for variable in variables)
    }
    introduced_variables = {
        variable_in_value for value in inner_values.values() for variable_in_value in get_free_variables(value)
    }
    for variable in variables:
        if isinstance(variable, Sym) and variable in introduced_variables:
            inner_values[variable] = make_fresh_symbol(
                variable, {*introduced_variables, *walk(binder), *inner_values, *inner_values.values()}
            )
    args = (substitute(arg, values if index == 2 else inner_values, arrays) for index, arg in enumerate(binder.args))
    return binder.with_args(tuple(args))


def _substitute_in_derivative(derivative: Op, values: Mapping[Expr, Expr], arrays: Collection[Expr]) -> Expr:
    """Substitute after differentiation: the derivative's variable is treated as bound, then evaluated at its value."""
    body, variable = derivative.args
    existing_nodes = set(walk(derivative))
    other_values = {key: value for key, value in values.items() if key != variable and key in existing_nodes}
    introduced_variables = {
        free_variable for value in other_values.values() for free_variable in get_free_variables(value)
    }
    if variable not in values and variable not in introduced_variables:
        return derivative.with_args((substitute(body, values, arrays), substitute(variable, values, arrays)))
    local_variable = variable
    if variable in introduced_variables:
        local_variable = make_fresh_symbol(
            get_base_symbol(variable) or Sym("u"), {*introduced_variables, *existing_nodes, *values}
        )
    inner_expr = substitute(_rename_variable(derivative, variable, local_variable, arrays), other_values, arrays)
    point = values.get(variable, variable)
    if is_variable(point) and point not in get_free_variables(inner_expr):
        return _rename_variable(inner_expr, local_variable, point, arrays)
    return inner_expr if point == local_variable else Op("at", (local_variable, inner_expr, point))


def _rename_variable(expr: Expr, old_variable: Expr, new_variable: Expr, arrays: Collection[Expr]) -> Expr:
    if old_variable == new_variable:
        return expr
    if is_op(expr, "deriv", "hessian") and isinstance(expr, Op) and expr.args[1] == old_variable:
        return expr.with_args((_rename_variable(expr.args[0], old_variable, new_variable, arrays), new_variable))
    return substitute(expr, {old_variable: new_variable}, arrays)


def normalize_bound_variables(expr: Expr, depth: int = 0) -> Expr:
    """Rename the bound symbols of `expr` by `depth`, so that alpha-equivalent expressions are equal.

    A variable that selects a marginal, as in `p(x)`, keeps its name, because renaming it changes the meaning.
    """
    if not isinstance(expr, Op):
        return expr
    args = expr.args
    if expr.name in BINDER_OPS and isinstance(args[0], Sym) and not is_marginal_variable(args[0], args[1]):
        renaming: dict[Expr, Expr] = {args[0]: args[0].with_base_name(f"#{depth}")}
        args = tuple(arg if index == 2 else substitute(arg, renaming) for index, arg in enumerate(args))
    return expr.with_args(tuple(normalize_bound_variables(arg, depth + (expr.name in BINDER_OPS)) for arg in args))


def is_marginal_variable(variable: Expr, expr: Expr) -> bool:
    """Return whether `variable` is a direct argument of a probability in `expr`, as `x` is in `p(x | y)`."""
    return any(variable in side.args for node in walk(expr) if is_op(node, "prob") for side in node.args[1:])


def iter_subterms(expr: Expr, position: Position = ()) -> Iterator[tuple[Position, Expr]]:
    """Yield every subterm of `expr` with its position, in preorder. `position` is that of `expr` itself."""
    yield position, expr
    for index, child in enumerate(expr.args):
        yield from iter_subterms(child, (*position, index))


def get_subterm(expr: Expr, position: Position) -> Expr:
    for index in position:
        expr = expr.args[index]
    return expr


_OPAQUE_OPS = ("prob", "entropy", "mutual", "kl", "cross_entropy", "index", "perp")


def is_rewritable(node: Expr, argument_index: int) -> bool:
    """Return whether the operand of `node` at `argument_index` is a value, rather than a name, a variable or an event
    list.
    """
    name = node.name if type(node) is Op else ""
    if name in BINDER_OPS:
        return argument_index in (1, 2)
    if name in ("deriv", "hessian", "expect", "var", "std"):
        return argument_index == 0
    if name in ("cov", "corr"):
        return argument_index < 2
    return argument_index > 0 if name == "call" else name not in _OPAQUE_OPS


def replace_subterm(expr: Expr, position: Position, replacement: Expr) -> Expr:
    """Return `expr` with `replacement` at `position`. Enclosing binders capture its variables."""
    if not position or not isinstance(expr, Op):
        return replacement
    args = list(expr.args)
    args[position[0]] = replace_subterm(args[position[0]], position[1:], replacement)
    return expr.with_args(tuple(args))


def rewrite_bottom_up(expr: Expr, transform: Callable[[Expr], Expr]) -> Expr:
    """Apply `transform` to every node of `expr`, children first."""
    if isinstance(expr, Op) and expr.args:
        expr = expr.with_args(tuple([rewrite_bottom_up(arg, transform) for arg in expr.args]))
    return transform(expr)
