"""Instantiate indexed families and quantified assumptions at the sizes of one model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product

from flint import fmpq

from symbayes.analysis.assumptions import Assumption
from symbayes.analysis.symbols import INDEXED_SET_OPS, get_family
from symbayes.expr import (
    BINDER_OPS,
    Expr,
    Op,
    Sym,
    get_free_symbols,
    is_op,
    is_variable,
    make_number,
    serialize,
    substitute,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_bounds, as_indexed, get_operand
from symbayes.model_finder.errors import NoValueError, UndecidedError
from symbayes.model_finder.probability.analysis.declarations import is_index_range
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.operators.binders import get_discrete_region
from symbayes.model_finder.semantics.scalars import to_fraction, to_integer
from symbayes.model_finder.semantics.sets import is_enumerable, list_members
from symbayes.model_finder.semantics.variables import key_to_expr

MAX_MEMBER_COUNT = 200
MAX_RANDOM_SIZE = 3
"""The largest value of a random number of terms."""
_FAMILY_STATEMENT_OPS = ("independent", "pairwise_independent", "iid", "disjoint", "partition")


@lru_cache(maxsize=4096)
def _substitute_indices(expr: Expr, values: tuple[tuple[Expr, Expr], ...]) -> Expr:
    return substitute(expr, dict(values))


def find_variable_key(rv_table: RandomVariableTable, key: VariableKey) -> VariableKey | None:
    """Return the key of the random variable that `key` denotes, or `None`."""
    variable = rv_table.variable_by_family.get((key[0], len(key) - 1))
    return variable and (variable[0], *key[1 : 1 + variable[1]])


def flatten_items(model: Model, rv_table: RandomVariableTable, items: Iterable[Expr]) -> Iterator[Expr]:
    """Yield `items`, with sequences, tuples, defined lists and entrywise arrays replaced by their elements."""
    for item in items:
        if is_op(item, "seq"):
            index, member, region = item.args
            instances = (
                _substitute_indices(member, ((index, make_number(to_integer(index_value))),))
                for index_value in list_members(model.evaluate_expr(region))
            )
            yield from flatten_items(model, rv_table, instances)
        elif is_op(item, "tuple", "matrix", "row") or (is_op(item, "transpose") and is_op(get_operand(item), "tuple")):
            yield from flatten_items(model, rv_table, item.args)
        elif not is_variable(item) or get_family(item) in rv_table.variable_by_family:
            yield item
        elif get_family(item) in rv_table.entrywise_arrays and (
            array := model.analysis.variables.find_array(model.get_key(item))
        ):
            yield from (key_to_expr(key) for row in array.list_entry_keys(model) for key in row)
        elif (body := rv_table.symbol_table.context.unfold_definition(item)) is not None and any(
            is_op(subterm, "set", "tuple") for subterm in (body, *body.args[:1])
        ):
            yield from flatten_items(model, rv_table, body.args if is_op(body, "set") else (body,))
        else:
            yield item


def find_index_values(model: Model, binder: Op) -> list[fmpq] | None:
    """Return the values over which `binder` ranges if they are a short list of integers, and else `None`."""
    variable = as_binder(binder).variable
    if binder.name not in ("sum", "prod", "seq", *INDEXED_SET_OPS, "max_over", "min_over") or not isinstance(
        variable, Sym
    ):
        return None
    is_index = any(is_op(node, "index", "entry") and variable in walk(node) for node in walk(as_binder(binder).body))
    if not is_index and not is_op(as_binder(binder).domain, "range"):
        return None
    region = get_discrete_region(model, binder)
    values = list(list_members(region)) if is_enumerable(region) else None
    return values if values is not None and len(values) <= MAX_MEMBER_COUNT else None


class MemberCollector:
    """Collects the variables of a model: those that a claim refers to at its sizes, and those that assumptions add."""

    def __init__(self, model: Model, rv_table: RandomVariableTable) -> None:
        self.model, self.rv_table = model, rv_table
        self.keys: dict[VariableKey, None] = {
            (symbol,): None for symbol, index_count in rv_table.variable_by_family.values() if not index_count
        }
        self._families = {
            family for family, (_, index_count) in rv_table.variable_by_family.items() if index_count
        } | rv_table.entrywise_arrays
        self._symbols = {symbol for symbol, _ in self._families}

    def collect_members(self, formulas: Iterable[Expr]) -> None:
        if self._families:
            with self.model.bind_values({(size,): fmpq(MAX_RANDOM_SIZE) for size in self.rv_table.random_sizes}):
                for formula in formulas:
                    self._visit_expr(formula)
        if len(self.keys) > MAX_MEMBER_COUNT:
            raise UndecidedError(f"the claim involves more than {MAX_MEMBER_COUNT} random variables")

    def _visit_expr(self, expr: Expr) -> None:
        model = self.model
        if not isinstance(expr, Op) and (expr, 0) not in self._families:
            return
        if self._symbols.isdisjoint(model.analysis.variables.get_dependencies(expr)):
            return
        if is_variable(expr):
            if get_family(expr) in self._families:
                keys = (
                    find_variable_key(self.rv_table, model.get_key(member))
                    for member in flatten_items(model, self.rv_table, [expr])
                )
                self.keys.update(dict.fromkeys(filter(None, keys)))
        elif (
            isinstance(expr, Op) and expr.name in BINDER_OPS and (values := find_index_values(model, expr)) is not None
        ):
            for value in values:
                with model.bind_values({(as_binder(expr).variable,): value}):
                    self._visit_expr(as_binder(expr).body)
        elif is_op(expr, *BINDER_OPS) and is_op(as_binder(expr).domain, "range"):
            return  # An infinite family contributes only the members that occur elsewhere.
        else:
            for operand in expr.args:
                self._visit_expr(operand)

    def _get_index_values(self, assumption: Assumption) -> dict[Expr, list[Expr]]:
        """Return the values of each free index of `assumption`.

        The values are the indices of collected members, or else the declared range of the index.
        """
        values_by_index: dict[Expr, dict[Expr, None]] = {}
        quantified_indices = [
            as_binary(condition).left for condition in assumption.quantifier if is_index_range(condition)
        ]
        subscript_indices = [
            index for node in walk(assumption.statement) if is_op(node, "index") for index in as_indexed(node).indices
        ]
        upper_bounds = [as_bounds(node).upper for node in walk(assumption.statement) if is_op(node, "range")]
        # The t of `x_t ⊥ x_1, ..., x_{t-2}` bounds a range, but is a size only if it also occurs in a claim.
        index_variables = {
            *quantified_indices,
            *(
                index
                for index in subscript_indices
                if index not in self.rv_table.symbol_table.claim_symbols and index not in upper_bounds
            ),
        }
        fixed_symbols = {*self.rv_table.shapes.labels, *self.rv_table.shapes.sizes} - (
            index_variables - self.rv_table.shapes.labels
        )
        free_symbols = [symbol for symbol in get_free_symbols(assumption.statement) if symbol not in fixed_symbols]
        for member in (
            node for node in walk(assumption.statement) if is_op(node, "index") and get_family(node) in self._families
        ):
            owner_family = self.rv_table.variable_by_family.get(get_family(member), get_family(member))
            keys = [key for key in self.keys if (key[0], len(key) - 1) == owner_family]
            for key_index, index in enumerate(as_indexed(member).indices, 1):
                for symbol in (symbol for symbol in get_free_symbols(index) if symbol in free_symbols):
                    values = (make_number(key[key_index]) for key in keys if type(key[key_index]) is int)
                    values_by_index.setdefault(symbol, {}).update(dict.fromkeys(values))
        for index, domain in (condition.args for condition in assumption.quantifier if is_op(condition, "in")):
            if index in free_symbols and index not in values_by_index:
                range_values = list_members(self.model.evaluate_expr(domain))
                values_by_index[index] = {make_number(to_fraction(value)): None for value in range_values}
        return {symbol: sorted(values, key=_get_sort_key) for symbol, values in values_by_index.items()}

    def iter_instances(self, assumption: Assumption, *, adds_members: bool = False) -> Iterator[Expr]:
        """Yield `assumption` at each value of its indices.

        An instance with an uncollected member is skipped, unless `adds_members` is set.
        """
        statement = assumption.statement
        indices = self._get_index_values(assumption) if self._families or assumption.quantifier else {}
        if is_op(statement, *_FAMILY_STATEMENT_OPS):
            yield from self._iter_family_instances(assumption, indices)
            return
        for values in product(*indices.values()):
            substitution = tuple(zip(indices, values, strict=True))
            if self._satisfies_conditions(assumption.quantifier, substitution):
                instance = _substitute_indices(statement, substitution)
                if adds_members or not substitution:
                    self.collect_members([instance])
                if not substitution or self._has_only_collected_members(instance):
                    yield instance

    def is_omitted(self, assumption: Assumption) -> bool:
        """Return whether `assumption` constrains a known variable, but only through members that the model lacks.

        An assumption whose quantifier excludes every known index is vacuous, and is not omitted.
        """
        if not self._get_indexed_variables(assumption.statement) or any(True for _ in self.iter_instances(assumption)):
            return False
        known_families = {(key[0], len(key) - 1) for key in self.keys}
        if known_families.isdisjoint(self.rv_table.get_variables(assumption.statement)):
            return False
        indices = self._get_index_values(assumption)
        substitutions = [tuple(zip(indices, values, strict=True)) for values in product(*indices.values())]
        return not substitutions or any(
            self._satisfies_conditions(assumption.quantifier, substitution) for substitution in substitutions
        )

    def add_related_members(self, constraints: Sequence[Assumption], independences: Sequence[Assumption]) -> None:
        """Add the members through which an indexed assumption constrains collected members, such as `X_1` in a chain.

        An added index lies between the collected indices, or exceeds their range by 1 if one of `constraints` is about
        a collected member.
        """
        indices = [index for key in self.keys for index in key[1:] if type(index) is int]
        if not indices:
            return
        inner_range = range(min(indices), max(indices) + 1)
        outer_range = range(inner_range.start - (inner_range.start > 0), inner_range.stop + 1)
        conditional_independences = (
            independence
            for independence in independences
            if independence.op_name == "perp" and len(self._get_indexed_variables(independence.statement)) > 2
        )
        instances = [
            (keys, outer_range if assumption in constraints else inner_range)
            for assumption in (*constraints, *conditional_independences)
            for keys in self._iter_instance_members(assumption, outer_range)
        ]
        key_count = 0
        while key_count < len(self.keys):
            key_count = len(self.keys)
            for keys, subject_range in instances:
                allowed_range = subject_range if keys[0] in self.keys else inner_range
                is_in_range = all(index in allowed_range for key in keys for index in key[1:] if type(index) is int)
                if is_in_range and any(key in self.keys for key in keys):
                    self.keys.update(dict.fromkeys(keys))

    def _get_indexed_variables(self, statement: Expr) -> list[Expr]:
        return [node for node in walk(statement) if is_op(node, "index") and get_family(node) in self._families]

    def _iter_instance_members(self, assumption: Assumption, values: range) -> Iterator[list[VariableKey]]:
        """Yield the indexed members in `assumption`, in order, at each of `values` of its one free index."""
        if (
            len(set(self._get_indexed_variables(assumption.statement))) < 2
            or len(indices := self._get_index_values(assumption)) != 1
        ):
            return
        for value in values:
            substitution = ((next(iter(indices)), make_number(value)),)
            instance_collector = MemberCollector(self.model, self.rv_table)
            instance_collector.keys = {}
            with suppress(NoValueError):
                if self._satisfies_conditions(assumption.quantifier, substitution):
                    instance_collector.collect_members([_substitute_indices(assumption.statement, substitution)])
                    yield from [list(instance_collector.keys)] if instance_collector.keys else ()

    def _satisfies_conditions(self, conditions: Sequence[Expr], substitution: tuple[tuple[Expr, Expr], ...]) -> bool:
        substituted_symbols = {symbol for symbol, _ in substitution}
        global_conditions = [
            condition
            for condition, indices in self.model.analysis.index_conditions
            if len(indices) > 1 and indices <= substituted_symbols
        ]
        return all(
            self.model.is_true(_substitute_indices(condition, substitution))
            for condition in (*conditions, *global_conditions)
        )

    def _has_only_collected_members(self, statement: Expr) -> bool:
        original_keys = dict(self.keys)
        try:
            self.collect_members([statement])
            return len(self.keys) == len(original_keys)
        except NoValueError:
            return False
        finally:
            self.keys = original_keys

    def _iter_family_instances(self, assumption: Assumption, indices: dict[Expr, list[Expr]]) -> Iterator[Expr]:
        """Yield one statement about all members for an `assumption` such as `X_i iid`."""
        statement = assumption.statement
        assert isinstance(statement, Op)
        items: dict[Expr, None] = {}
        item_list, *other_operands = statement.args
        for item in item_list.args:
            if is_op(item, "seq") and not is_enumerable(self.model.evaluate_expr(as_binder(item).domain)):
                if statement.name == "partition":
                    raise UndecidedError(f"the partition {statement} has infinitely many events")
                item = as_binder(item).body
                indices |= self._get_index_values(Assumption(assumption.source, item, ()))
            item_indices = {symbol: values for symbol, values in indices.items() if symbol in get_free_symbols(item)}
            for values in product(*item_indices.values()):
                substitution = tuple(zip(item_indices, values, strict=True))
                if self._satisfies_conditions(
                    [
                        condition
                        for condition in assumption.quantifier
                        if set(item_indices) & set(get_free_symbols(condition))
                    ],
                    substitution,
                ):
                    items.update(
                        dict.fromkeys(
                            flatten_items(self.model, self.rv_table, [_substitute_indices(item, substitution)])
                        )
                    )
        instance = statement.with_args((Op("and", tuple(items)), *other_operands))
        self.collect_members([instance])
        yield instance


def _get_sort_key(value: Expr) -> tuple[int, str]:
    return len(serialize(value)), serialize(value)
