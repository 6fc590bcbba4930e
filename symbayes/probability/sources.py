"""Tracks the Python object behind each variable of a formula, to distinguish variables with the same name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from symbayes.expr import Expr, Sym, get_base_symbol, make_fresh_symbol, substitute, walk


class VariableSource(NamedTuple):
    """A random variable of a distribution or an experiment."""

    model: Hashable
    """An identifier that is equal for variables that were created together, or declared with one name and one
    distribution.
    """
    name: Expr
    assumptions: tuple[Expr, ...]
    """The assumptions that define the distribution, in terms of `name`."""

    def is_same_variable(self, other: VariableSource) -> bool:
        return self.model == other.model and self.name == other.name


type SourceByVariable = Mapping[Expr, VariableSource]


class SourcedFormula:
    """A formula with the source of each of its random variables."""

    @property
    def sources(self) -> SourceByVariable:
        raise NotImplementedError

    def _formula_(self) -> Expr:
        raise NotImplementedError


def merge_sources[Item](
    items: Iterable[Item], known_sources: SourceByVariable | None = None
) -> tuple[list[Item | Expr], SourceByVariable]:
    """Return `items` with each `SourcedFormula` as an expression, and their sources merged with `known_sources`.

    A variable is renamed if a different variable already has its name.
    """
    items, merged_sources = list(items), dict(known_sources or {})
    trees = [item._formula_() if isinstance(item, SourcedFormula) else item for item in items]
    for index, (item, tree) in enumerate(zip(items, trees, strict=True)):
        if not isinstance(item, SourcedFormula) or not isinstance(tree, Expr):
            continue
        renaming = {}
        for variable, source in item.sources.items():
            matching_variables = (
                other_variable
                for other_variable, known_source in merged_sources.items()
                if known_source.is_same_variable(source)
            )
            new_variable = next(matching_variables, None)
            if new_variable is None:
                formulas = (
                    *merged_sources,
                    *item.sources,
                    *(other_tree for other_tree in trees if isinstance(other_tree, Expr)),
                )
                new_variable = (
                    _make_fresh_variable(variable, formulas, merged_sources) if variable in merged_sources else variable
                )
                merged_sources[new_variable] = source
            if new_variable != variable:
                renaming[variable] = new_variable
        trees[index] = substitute(tree, renaming) if renaming else tree
    return trees, merged_sources


def _make_fresh_variable(variable: Expr, formulas: Iterable[Expr], sources: SourceByVariable) -> Expr:
    assumptions = (assumption for source in sources.values() for assumption in source.assumptions)
    used_nodes = {node for formula in (*formulas, *assumptions) for node in walk(formula)}
    symbol = get_base_symbol(variable) or Sym("X")
    return substitute(
        variable, {symbol: make_fresh_symbol(symbol, used_nodes, "YZWVU" if symbol.is_capital else "yzwvu")}
    )
