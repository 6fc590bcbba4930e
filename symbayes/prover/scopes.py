"""The values of bound variables during normalization, and alias analysis of variables."""

from collections.abc import Collection, Iterable, Mapping
from typing import cast

from symbayes.expr import ZERO, Expr, Num, Sym, get_base_symbol, get_free_variables, is_marginal_variable, is_op, walk
from symbayes.expr.views import as_indexed
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError


class Scope:
    """The value of each bound variable, and a cache of the nodes normalized under those values."""

    def __init__(self, values: Mapping[Expr, NormalForm] | None = None) -> None:
        self.values = dict(values or {})
        self.cache = dict(self.values)

    def with_bindings(self, values: Mapping[Expr, NormalForm]) -> Scope:
        if any(
            variable in get_free_variables(outer_variable)
            for outer_variable in self.values
            for variable in values
            if variable != outer_variable and outer_variable.args
        ):
            raise UndecidedError("an index of a bound variable is bound again")
        return Scope({**self.values, **values})

    def remove_variables(self, variables: Collection[Expr]) -> Scope:
        return Scope({variable: value for variable, value in self.values.items() if variable not in variables})


def get_symbol_and_role(atom: Atom) -> tuple[Sym | None, str]:
    """Return the symbol and the role of an `atom` of kind `name`, and else `(None, "")`."""
    return cast(tuple[Sym, str], atom.tag) if atom.kind == "name" else (None, "")


def is_capital(variable: Expr) -> bool:
    symbol = get_base_symbol(variable)
    return symbol is not None and symbol.is_capital


def may_overlap(left: Expr, right: Expr) -> bool:
    """Return whether the variables `left` and `right` may be equal, or one may be an entry or a member of the other."""
    left_symbol, right_symbol = get_base_symbol(left), get_base_symbol(right)
    if left_symbol is None or right_symbol is None or left_symbol.unbolded != right_symbol.unbolded:
        return False
    if is_op(left, "call") or is_op(right, "call"):
        return is_op(left, "call") and is_op(right, "call")
    left_indices, right_indices = as_indexed(left).indices, as_indexed(right).indices
    if not left_indices and not right_indices:
        return left_symbol == right_symbol
    if (
        (ZERO,) in (left_indices, right_indices)
        and not (left_indices and right_indices)
        and not left_symbol.is_bold
        and not right_symbol.is_bold
    ):
        return False  # An initial value such as mu_0 is distinct from mu.
    return not any(
        isinstance(left_index, Num) and isinstance(right_index, Num) and left_index != right_index
        for left_index, right_index in zip(left_indices, right_indices, strict=False)
    )


def compute_index_classes(formulas: Iterable[Expr]) -> dict[Expr, Expr]:
    """Map each index symbol of `formulas` to the first symbol that indexes the same family, and so has
    the same range.
    """
    formulas = list(formulas)
    parent_by_key: dict[object, object] = {}

    def find_root(key: object) -> object:
        while (ancestor := parent_by_key.setdefault(key, key)) != key:
            key = ancestor
        return key

    index_symbols: dict[Expr, None] = {}
    for node in (node for formula in formulas for node in walk(formula) if is_op(node, "index")):
        for axis, index in enumerate(as_indexed(node).indices):
            if isinstance(index, Sym) and not any(is_marginal_variable(index, formula) for formula in formulas):
                index_symbols[index] = None
                parent_by_key[find_root((as_indexed(node).base, len(node.args), axis))] = find_root(index)
    representatives: dict[object, Expr] = {}
    return {symbol: representatives.setdefault(find_root(symbol), symbol) for symbol in index_symbols}
