"""The bound variables on which each node depends. A model caches the node's value while they are unchanged."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from symbayes.analysis import Definition
from symbayes.expr import BINDER_OPS, PROBABILISTIC_OPS, Op, Sym, is_op, walk
from symbayes.expr.views import as_binder

DISTRIBUTION_DEPENDENT_OPS = (
    *PROBABILISTIC_OPS,
    "sim",
    "perp",
    "independent",
    "pairwise_independent",
    "iid",
    "disjoint",
    "partition",
    "random",
)
"""The operators that depend on the probability space."""
ALL_SYMBOLS_MASK = -1
_GLOBAL_BIT = 1


class DependencyMask(NamedTuple):
    """The dependencies of one node."""

    mask: int
    """The `SymbolBits` of the symbols whose binding may change the node's value."""
    structure_id: int
    """An identifier that is equal for structurally equal nodes."""
    node: Op
    """The node, which is referenced here because its id is a dictionary key."""


class SymbolBits(dict[Sym, int]):
    """One bit per base name, shared by all fonts and both cases, since `a_{ij}` may be an entry of bold `A`."""

    def __init__(self, is_global: Callable[[Sym], bool]) -> None:
        self._bits_by_base_name: dict[str, int] = {}
        self._is_global = is_global

    def __missing__(self, symbol: Sym) -> int:
        bit = self._bits_by_base_name.setdefault(symbol.base_name.lower(), 2 << len(self._bits_by_base_name))
        self[symbol] = bit | _GLOBAL_BIT if self._is_global(symbol) else bit
        return self[symbol]


class DependencyAnalysis:
    """Computes and caches a `DependencyMask` for each node."""

    def __init__(
        self,
        definitions: Mapping[Sym, Sequence[Definition]],
        sizes: Sequence[Sym],
        is_probabilistic: bool,
        has_implicit_arguments: bool,
    ) -> None:
        """Create the analysis. Any node may depend on `sizes` implicitly, and on any symbol if
        `has_implicit_arguments`.
        """
        self.symbol_bits = SymbolBits(lambda symbol: has_implicit_arguments or symbol in sizes)
        self.masks_by_node_id: dict[int, DependencyMask] = {}
        self._is_probabilistic = is_probabilistic
        self._structure_ids: dict[Hashable, int] = {}
        self._masks: dict[Sym, int] = {}
        self._definitions: dict[str, list[Definition]] = {}
        for symbol, group in definitions.items():
            self._definitions.setdefault(symbol.base_name.lower(), []).extend(group)

    def analyze_node(self, node: Op) -> DependencyMask:
        if dependency := self.masks_by_node_id.get(id(node)):
            return dependency
        mask = ALL_SYMBOLS_MASK if self._has_implicit_dependencies(node) else _GLOBAL_BIT
        signature: list[Hashable] = [node.name, node.spelling if node.spelling in ("ln", "sup") else node.variant]
        for argument in node.args:
            if type(argument) is Op:
                argument_dependency = self.analyze_node(argument)
                mask |= argument_dependency.mask
                signature.append(argument_dependency.structure_id)
            else:
                mask |= self.get_mask(argument) if type(argument) is Sym else 0
                signature.append(argument)
        structure_id = self._structure_ids.setdefault(tuple(signature), len(self._structure_ids))
        dependency = self.masks_by_node_id[id(node)] = DependencyMask(mask, structure_id, node)
        return dependency

    def get_mask(self, symbol: Sym) -> int:
        """Return the bits of all symbols on which `symbol` depends, also through definitions."""
        if symbol not in self._masks:
            mask, base_names = _GLOBAL_BIT | self.symbol_bits[symbol], [symbol.base_name.lower()]
            for definition in (
                candidate for base_name in base_names for candidate in self._definitions.get(base_name, ())
            ):
                for node in walk(Op("all", (definition.target, definition.body, *definition.conditions))):
                    if type(node) is Sym and node.base_name.lower() not in base_names:
                        mask |= self.symbol_bits[node]
                        base_names.append(node.base_name.lower())
                    elif type(node) is Op and self._has_implicit_dependencies(node):
                        mask = ALL_SYMBOLS_MASK
            self._masks[symbol] = mask
        return self._masks[symbol]

    def _has_implicit_dependencies(self, node: Op) -> bool:
        """Return whether `node` depends on assumptions: on distributions, or on the domain of its bound variable."""
        if node.name not in BINDER_OPS:
            return node.name in DISTRIBUTION_DEPENDENT_OPS or node.name == "not"
        if node.name == "integral" and self._is_probabilistic:
            return True
        return node.name not in ("limit", "at") and not is_op(as_binder(node).domain, "range", "interval", "set")
