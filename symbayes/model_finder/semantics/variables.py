"""Look up the value of a variable, which may be bound, defined, an entry of an array, or sampled."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache, partial
from math import prod
from typing import NamedTuple

from flint import fmpq

from symbayes.analysis import Definition, ShapeInference, get_size_symbols
from symbayes.analysis.conventions import INDEX_BASE_NAMES
from symbayes.analysis.definitions import is_indexed_by_size
from symbayes.analysis.indices import split_integer_offset
from symbayes.expr import (
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_symbols,
    get_free_variables,
    get_symbols,
    is_op,
    is_variable,
    make_number,
    serialize,
    walk,
)
from symbayes.expr.views import as_indexed
from symbayes.model_finder.errors import OutOfRangeError, UndecidedError, UndefinedError
from symbayes.model_finder.sampling.definitions import get_recurrence_order, is_partial_definition, strip_arguments
from symbayes.model_finder.sampling.generation import get_or_sample_value
from symbayes.model_finder.semantics.matrices import Matrix, get_rows, make_array, map_entries
from symbayes.model_finder.semantics.scalars import Value, intern_integer, limit_bits, to_integer
lazy from symbayes.model_finder.semantics.model import Model, VariableKey

_MAX_MEMBER_BITS = 2048
"""The bit length above which a member of a defined family is stored as a ball."""


class ArrayVariable(NamedTuple):
    """A vector or matrix variable, which is stored entry by entry."""

    key: VariableKey
    entry_prefix: VariableKey
    """The common prefix of the keys of the array's entries."""
    sizes: tuple[Expr, ...]
    first_indices: tuple[int, ...]

    def list_entry_keys(self, model: Model) -> list[list[VariableKey]]:
        lengths = [max(model.evaluate_integer(size), 0) for size in self.sizes]
        model.budget.consume_cost(prod(lengths))
        axes = [range(start, start + length) for start, length in zip(self.first_indices, lengths, strict=True)]
        return [
            [(*self.entry_prefix, i, j) for j in axes[1]] if len(axes) == 2 else [(*self.entry_prefix, i)]
            for i in axes[0]
        ]

    def get_position(self, key: VariableKey) -> tuple[int, int]:
        """Return the zero-based row and column of the entry `key`."""
        offsets = [
            index - first_index
            for index, first_index in zip(key[len(self.entry_prefix) :], self.first_indices, strict=True)
        ]
        return offsets[0], offsets[1] if len(offsets) == 2 else 0


class VariableTable:
    """The storage keys and the definitions of the variables of one problem."""

    def __init__(self, shapes: ShapeInference, definitions: Iterable[Definition]) -> None:
        self.shapes = shapes
        self._storage_forms: dict[Expr, tuple[Sym, tuple[Expr, ...]]] = {}
        self._arrays: dict[VariableKey, ArrayVariable | None] = {}
        self._array_symbols: dict[tuple[Sym, int], tuple[Sym, int]] = {}
        self._arrays_by_entry: dict[VariableKey, ArrayVariable] = {}
        self._recurrence_orders: dict[Expr, int] = {}
        self._is_general_by_pattern: dict[Expr, bool] = {}
        self._dependencies: dict[Expr, frozenset[Sym]] = {}
        self.definitions: dict[Sym, list[Definition]] = {}
        for definition in definitions:
            self.definitions.setdefault(self.get_storage_form(strip_arguments(definition.target))[0], []).append(
                definition
            )

    def get_storage_form(self, variable: Expr) -> tuple[Sym, tuple[Expr, ...]]:
        """Return the symbol and indices that store `variable`. `a_{ij}` and bold `A_{ij}` are both `A_{ij}`."""
        if variable not in self._storage_forms:
            symbol = get_base_symbol(variable)
            if symbol is None or not is_variable(variable):
                raise UndecidedError(f"a variable is required in place of {variable}")
            if entry := self.shapes.find_entry(variable):
                symbol = self._register_entry_symbol(
                    get_base_symbol(entry[0]) or symbol, len(as_indexed(entry[0]).indices), len(entry[1])
                )
            self._storage_forms[variable] = symbol, as_indexed(variable).indices
        return self._storage_forms[variable]

    def _register_entry_symbol(self, symbol: Sym, index_count: int, rank: int) -> Sym:
        is_taken = not symbol.is_bold and self.shapes.get_rank(
            Op("index", (symbol, *[Sym("i")] * (index_count + rank)))
        )
        storage_symbol = symbol.with_added_mark("·") if is_taken else symbol.unbolded
        self._array_symbols[storage_symbol, 1 + index_count + rank] = symbol, 1 + index_count
        return storage_symbol

    def get_key(self, model: Model, variable: Expr) -> VariableKey:
        symbol, indices = self.get_storage_form(variable)
        labels = self.shapes.labels
        return symbol, *[
            index if labels and index in labels else to_integer(model.evaluate_expr(index)) for index in indices
        ]

    def find_array(self, key: VariableKey) -> ArrayVariable | None:
        """Return the array with this `key`, or `None` for a scalar."""
        if key not in self._arrays:
            variable = key_to_expr(key)
            rank = 0 if self.find_parent_array(key) else self.shapes.get_rank(variable)
            self._arrays[key] = None
            if rank:
                entry_prefix = (self._register_entry_symbol(key[0], len(key) - 1, rank), *key[1:])
                first_indices = tuple(self.shapes.get_first_index(variable, axis) for axis in range(rank))
                self._arrays[key] = ArrayVariable(
                    key, entry_prefix, self.shapes.get_shape(variable)[:rank], first_indices
                )
        return self._arrays[key]

    def find_parent_array(self, key: VariableKey) -> ArrayVariable | None:
        """Return the array of which `key` is an entry, or `None`."""
        if (cached_array := self._arrays_by_entry.get(key)) is not None:
            return cached_array
        array_symbol = self._array_symbols.get((key[0], len(key)))
        if array_symbol is None or not all(type(index) is int for index in key[array_symbol[1] :]):
            return None
        array_variable = self.find_array((array_symbol[0], *key[1 : array_symbol[1]]))
        # `w_0` in `w^T x + w_0` is a separate variable.
        if array_variable is None or (array_variable.first_indices == (1,) and key[-1] == 0):
            return None
        return self._arrays_by_entry.setdefault(key, array_variable)

    def get_value(self, model: Model, key: VariableKey) -> Value:
        """Return the value of the variable `key` in `model`, sampling it if necessary."""
        parent_array = self.find_parent_array(key) if self._array_symbols and len(key) > 1 else None
        if parent_array and (parent_array.key in model.bindings or self.is_defined(model, parent_array.key)):
            return get_entry(self.get_value(model, parent_array.key), *parent_array.get_position(key))
        value = model.bindings.get(key)
        if value is not None:
            return value
        if key[0] in self.definitions and (value := self._evaluate_defined_variable(model, key)) is not None:
            return value
        if parent_array:
            for index, first_index, size in zip(
                key[len(parent_array.entry_prefix) :], parent_array.first_indices, parent_array.sizes, strict=True
            ):
                if not 0 <= index - first_index < model.evaluate_integer(size):
                    raise OutOfRangeError("an index is outside the bounds of its array")
        elif self.shapes.has_arrays and key not in model.values and (array_variable := self.find_array(key)):
            return self._assemble_array(model, array_variable)
        return get_or_sample_value(model, key, parent_array)

    def _assemble_array(self, model: Model, array_variable: ArrayVariable) -> Value:
        is_cacheable = model.is_unaffected_by_bindings(array_variable.entry_prefix[0])
        if is_cacheable and array_variable.key in model.cache:
            return model.cache[array_variable.key]
        if (
            model.space
            and (space_value := model.space.find_value(model, array_variable.key)) is not None
            and is_cacheable
        ):
            model.values[array_variable.key] = space_value
            return space_value
        value = make_array(
            [[self.get_value(model, key) for key in row] for row in array_variable.list_entry_keys(model)]
        )
        if is_cacheable:
            model.cache[array_variable.key] = value
        return value

    def is_defined(self, model: Model, key: VariableKey) -> bool:
        return key in model.values or (key[0] in self.definitions and bool(self.match_definitions(model, key)))

    def _evaluate_defined_variable(self, model: Model, key: VariableKey) -> Value | None:
        """Return the defined value of `key`, or `None`. A function symbol without arguments denotes its body."""
        is_cacheable = model.is_unaffected_by_bindings(key[0])
        if is_cacheable and key in model.cache:
            return model.cache[key]
        value = self.evaluate_piecewise_definition(model, self.match_definitions(model, key))
        if len(key) > 1:  # A nonlinear recurrence doubles the length of an exact value at each index.
            limit_member_bits = partial(limit_bits, max_bits=_MAX_MEMBER_BITS)
            value = map_entries(limit_member_bits, value) if type(value) is Matrix else limit_member_bits(value)
        if is_cacheable and value is not None:
            model.cache[key] = value
        return value

    @staticmethod
    def evaluate_piecewise_definition(
        model: Model, pieces: Sequence[tuple[Definition, dict[VariableKey, Value]]]
    ) -> Value | None:
        """Evaluate the first of `pieces` whose conditions hold, with its parameters bound.

        If none applies, return `None` for a partial definition and raise `UndefinedError` otherwise.
        """
        for definition, arguments in pieces:
            with model.bind_values(arguments):
                if all(map(model.is_true, definition.conditions)):
                    return model.evaluate_expr(definition.body)
        if pieces and not any(
            is_partial_definition(definition.target, definition.conditions) for definition, _ in pieces
        ):
            raise UndefinedError("a variable is used where the conditions of its definition are false")
        return None

    def match_pattern(self, model: Model, pattern: Expr, key: VariableKey) -> dict[VariableKey, Value] | None:
        """Return the values of the free indices at which `pattern` has this `key`, or `None`."""
        indices = self.get_storage_form(pattern)[1]
        if len(indices) != len(key) - 1:
            return None
        bindings: dict[VariableKey, Value] = {}
        for index, index_value in zip(indices, key[1:], strict=True):
            if index in self.shapes.labels or type(index_value) is not int:
                if index != index_value:
                    return None
            elif isinstance(index, Sym) and index not in self._sizes:
                if bindings.setdefault((index,), intern_integer(index_value)) != index_value:
                    return None
            elif model.evaluate_expr(index) != index_value:
                return None
        return bindings

    def match_definitions(self, model: Model, key: VariableKey) -> list[tuple[Definition, dict[VariableKey, Value]]]:
        """Return the definitions that apply to `key`, each with the values of its indices."""
        matches = (
            (definition, self._match_definition(model, definition, key))
            for definition in self.definitions.get(key[0], ())
        )
        return [(definition, indices) for definition, indices in matches if indices is not None]

    def _match_definition(
        self, model: Model, definition: Definition, key: VariableKey
    ) -> dict[VariableKey, Value] | None:
        pattern = definition.target
        if len(key) == 2 and type(key[1]) is int:
            if pattern not in self._recurrence_orders:
                self._recurrence_orders[pattern] = get_recurrence_order(pattern, definition.body, self.shapes.labels)
            if self._recurrence_orders[pattern]:
                (variable,), shift = split_integer_offset(pattern.args[1])
                first_index = self.get_first_index(key[0])
                if key[1] < first_index:
                    raise OutOfRangeError("an index is below the first index of its sequence")
                return (
                    {(variable,): fmpq(key[1] - shift)}
                    if key[1] - self._recurrence_orders[pattern] >= first_index
                    else None
                )
            if key_to_expr(key) in get_free_variables(definition.body):
                return None  # `x_t = a^t x_0` leaves `x_0` free.
            if key[1] >= 0 and self.is_general_in_size(definition):
                return {(pattern.args[1],): fmpq(key[1])}
        return self.match_pattern(model, strip_arguments(pattern), key)

    def is_general_in_size(self, definition: Definition) -> bool:
        """Return whether `definition` holds for any value of its size index, as that of `m_N` by a sum to N does."""
        variable = definition.target
        if variable not in self._is_general_by_pattern:
            self._is_general_by_pattern[variable] = is_indexed_by_size(variable, definition.body)
        return self._is_general_by_pattern[variable]

    def get_first_index(self, symbol: Expr) -> int:
        """Return the lowest index of the family `symbol`: -1 or 0 if that member occurs in the problem, else 1."""
        return next(
            (
                first_index
                for first_index in (-1, 0)
                if Op("index", (symbol, make_number(first_index))) in self._subterms
            ),
            1,
        )

    @cached_property
    def _subterms(self) -> frozenset[Expr]:
        return frozenset(node for formula in self.shapes.formulas for node in walk(formula))

    @cached_property
    def _sizes(self) -> frozenset[Sym]:
        return self.shapes.context.sizes - self.indexing_sizes

    @cached_property
    def indexing_sizes(self) -> frozenset[Sym]:
        """The sizes that also range over all indices, as `t` does in `c_t = prod_{s=1}^t a_s` or `a_t = 1 - b_t`."""
        context = self.shapes.context
        dimensions = {size for node in self._subterms if is_op(node, "reals") for size in node.args}
        sizes: set[Expr] = set()
        for definition in (definition for group in self.definitions.values() for definition in group):
            members = [variable for variable in get_free_variables(definition.body) if is_op(variable, "index")]
            for index in as_indexed(strip_arguments(definition.target)).indices:
                is_shared = any(index in get_free_variables(member) for member in members)
                if index in context.sizes and (is_shared or self.is_general_in_size(definition)):
                    sizes.add(index)
        defining_assumptions = {definition.assumption for group in self.definitions.values() for definition in group}
        for assumption in context.assumptions:
            if assumption in defining_assumptions or get_size_symbols(assumption):
                continue
            members = [variable for variable in get_free_variables(assumption) if is_op(variable, "index")]
            # `0 < a_t < 1` constrains every member, but `x_1 < x_n` constrains two members.
            if all(get_free_variables(Op("all", as_indexed(member).indices)) for member in members):
                sizes.update(
                    index
                    for member in members
                    for index in as_indexed(member).indices
                    if serialize(index) in INDEX_BASE_NAMES
                )
        # `p_K = 1 - sum_{k<K} p_k` defines the last member only.
        final_members = (
            definition.target
            for group in self.definitions.values()
            for definition in group
            if _is_self_referential(definition, self.shapes)
        )
        fixed_sizes = dimensions.union(*(as_indexed(variable).indices for variable in final_members))
        return frozenset(size for size in context.sizes if size in sizes and size not in fixed_sizes)

    def get_dependencies(self, expr: Expr) -> frozenset[Sym]:
        """Return the symbols on which `expr` depends, also through definitions, with all their storage aliases."""
        if expr not in self._dependencies:
            dependencies: set[Sym] = set()
            pending_symbols = get_free_symbols(expr)
            while pending_symbols:
                symbol = pending_symbols.pop()
                for alias in (alias for alias in _list_aliases(symbol) if alias not in dependencies):
                    dependencies.add(alias)
                    for definition in self.definitions.get(alias, ()):
                        indices = get_free_symbols(Op("all", as_indexed(strip_arguments(definition.target)).indices))
                        used_symbols = get_free_symbols(Op("all", (definition.body, *definition.conditions)))
                        pending_symbols += [
                            dependency
                            for dependency in used_symbols
                            if dependency not in indices or dependency in self._sizes
                        ]
            self._dependencies[expr] = frozenset(dependencies)
        return self._dependencies[expr]

    def list_expr_and_definitions(self, expr: Expr) -> list[Expr]:
        """Return `expr` and the body of each definition on which it depends."""
        return [
            expr,
            *(
                definition.body
                for symbol in self.get_dependencies(expr)
                for definition in self.definitions.get(symbol, ())
            ),
        ]

    def make_binding(self, model: Model, key: VariableKey, value: Value) -> tuple[VariableKey, Value]:
        """Return the key and value to bind so that `key` has `value`. A bound or defined array is rebound as a unit."""
        parent_array = self.find_parent_array(key) if len(key) > 1 else None
        if not parent_array or not (parent_array.key in model.bindings or self.is_defined(model, parent_array.key)):
            return key, value
        return parent_array.key, replace_entry(
            self.get_value(model, parent_array.key), *parent_array.get_position(key), value
        )


def _is_self_referential(definition: Definition, shapes: ShapeInference) -> bool:
    """Return whether the body of `definition` reads its own family, other than at a fixed index or in a recurrence."""
    variable, body = definition.target, definition.body
    members = (
        node for node in walk(body) if is_op(node, "index") and as_indexed(node).base == get_base_symbol(variable)
    )
    is_read = any(get_symbols(Op("all", as_indexed(member).indices)) for member in members)
    return is_read and not get_recurrence_order(variable, body, shapes.labels)


@lru_cache(maxsize=1024)
def _list_aliases(symbol: Sym) -> tuple[Sym, ...]:
    """Return the symbols under which the entries of `symbol`, or its parent array, may be stored."""
    capital_symbol, arrow_symbol = symbol.with_base_name(symbol.base_name.upper()), Sym(symbol.base_name, accent="vec")
    return (
        symbol,
        symbol.unbolded,
        symbol.bold,
        symbol.with_added_mark("·"),
        capital_symbol,
        capital_symbol.bold,
        arrow_symbol,
    )


def key_to_expr(key: VariableKey) -> Expr:
    indices = (index if isinstance(index, Expr) else make_number(index) for index in key[1:])
    return Op("index", (key[0], *indices)) if len(key) > 1 else key[0]


def get_entry(value: Value, row: int, column: int) -> Value:
    """Return the entry at the zero-based `row` and `column`. `row` also indexes a row vector."""
    rows = get_rows(value)
    if len(rows) == 1 and column == 0:
        row, column = 0, row
    if not (0 <= row < len(rows) and 0 <= column < len(rows[0])):
        raise OutOfRangeError("an index is outside the bounds of its array")
    return rows[row][column]


def replace_entry(value: Value, row: int, column: int, entry: Value) -> Value:
    get_entry(value, row, column)
    if type(value) is not Matrix:
        return entry
    rows = [list(entries) for entries in value.rows]
    row, column = (0, row) if len(rows) == 1 and column == 0 else (row, column)
    rows[row][column] = entry
    return Matrix(rows)
