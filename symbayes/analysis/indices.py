"""Infer the range of each index of an indexed family from its enumeration and from the sums over it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symbayes.analysis.context import Context
from symbayes.analysis.conventions import INDEX_BASE_NAMES
from symbayes.analysis.definitions import find_listed_entries
from symbayes.expr.nodes import ONE, ZERO, Expr, Num, Op, Sym, add, get_operands, get_rational, is_op, make_number, walk
from symbayes.expr.operators import BINDER_OPS
from symbayes.expr.substitution import get_bound_variables, get_free_variables
from symbayes.expr.views import as_indexed, get_operand

IndexSlot = tuple[Expr, int, int]
"""A family's symbol, its index count, and the position of one index."""


class IndexRange(NamedTuple):
    """The inclusive bounds of an index."""

    lower: Expr
    upper: Expr

    @property
    def length(self) -> Expr:
        start = get_rational(self.lower)
        return add_integer(self.upper, 1 - int(start)) if start is not None else add(self.upper, -self.lower, ONE)


def add_integer(expr: Expr, offset: int) -> Expr:
    """Return `expr + offset` with its integer terms combined: `M - 1` plus 1 is `M`."""
    symbolic_terms, constant = split_integer_offset(expr)
    return (
        add(*symbolic_terms, make_number(constant + offset))
        if constant + offset or not symbolic_terms
        else add(*symbolic_terms)
    )


def split_integer_offset(expr: Expr) -> tuple[list[Expr], int]:
    """Return the terms of `expr` that are not integers, and the sum of those that are."""
    terms = [(term, get_rational(term)) for term in get_operands(expr, "add")]
    numbers = [int(value) for _, value in terms if value is not None and value.denominator == 1]
    return [term for term, value in terms if value is None or value.denominator != 1], sum(numbers)


def infer_index_ranges(context: Context, formulas: Sequence[Expr]) -> dict[IndexSlot, IndexRange]:
    """Return the range of each index slot in `formulas`.

    A family that `context` enumerates has that range. Any other starts at 0 or 1 and covers all of its uses.
    """
    enumerations = [
        assumption
        for assumption in context.assumptions
        if find_listed_entries(assumption) or is_op(assumption, "partition")
    ]
    enumerated_ranges = _collect_used_ranges(enumerations)
    for assumption in enumerations:
        items = find_listed_entries(assumption) or assumption.args[0].args
        if all(is_op(item, "index") and isinstance(item.args[-1], Num) for item in items):
            enumerated_ranges[as_indexed(items[0]).base, 1, 0] = IndexRange(items[0].args[-1], items[-1].args[-1])
    return _collect_used_ranges(formulas) | enumerated_ranges


def _collect_used_ranges(formulas: Sequence[Expr]) -> dict[IndexSlot, IndexRange]:
    ranges: dict[IndexSlot, IndexRange] = {}
    for variable, index_range, scope in (item for formula in formulas for item in _iter_ranged_variables(formula)):
        for slot, index in _iter_index_slots(scope):
            symbolic_terms, shift = split_integer_offset(index)
            if symbolic_terms == [variable]:
                start = min(split_integer_offset(index_range.lower)[1] + shift, 1)
                upper = (
                    index_range.upper if is_op(index_range.upper, "infinity") else add_integer(index_range.upper, shift)
                )
                ranges[slot] = _merge_ranges(ranges.get(slot), IndexRange(make_number(start), upper))
    vectors_with_bias = (
        {vector for formula in formulas for vector in _iter_vectors_with_bias(formula)} if ranges else set()
    )
    for slot, index in (item for formula in formulas for item in _iter_index_slots(formula)):
        if slot in ranges and not (index == ZERO and slot[0] in vectors_with_bias):
            ranges[slot] = _merge_ranges(ranges[slot], IndexRange(ZERO if index == ZERO else ONE, index))
    return ranges


def _iter_vectors_with_bias(formula: Expr) -> Iterator[Expr]:
    """Yield each vector whose member 0 is a bias and not an entry, as `w_0` is in `w^T x + w_0`."""
    for terms in (node.args for node in walk(formula) if is_op(node, "add")):
        factors = (factor for term in terms for factor in get_operands(term, "mul"))
        transposed_operands = (get_operand(factor) for factor in factors if is_op(factor, "transpose"))
        vectors = {operand.unbolded for operand in transposed_operands if isinstance(operand, Sym)}
        yield from (
            as_indexed(term).base for term in terms if term.args[1:] == (ZERO,) and as_indexed(term).base in vectors
        )


def _merge_ranges(current_range: IndexRange | None, new_range: IndexRange) -> IndexRange:
    """Return the range that covers `current_range` and `new_range`.

    If the upper bounds differ by more than an integer, keep the upper bound of `current_range`.
    """
    if current_range is None:
        return new_range
    (old_terms, old_shift), (new_terms, new_shift) = (
        split_integer_offset(current_range.upper),
        split_integer_offset(new_range.upper),
    )
    lower = min(current_range.lower, new_range.lower, key=lambda start: split_integer_offset(start)[1])
    return IndexRange(
        lower, new_range.upper if old_terms == new_terms and new_shift > old_shift else current_range.upper
    )


def _iter_index_slots(scope: Expr) -> Iterator[tuple[IndexSlot, Expr]]:
    for node in walk(scope):
        if type(node) is Op and node.name == "index":
            base, *indices = node.args
            for position, index in enumerate(indices):
                yield (base, len(indices), position), index


def _iter_ranged_variables(formula: Expr) -> Iterator[tuple[Expr, IndexRange, Expr]]:
    """Yield each variable of `formula` that has a range, with that range and the variable's scope."""
    for node in walk(formula):
        match node:
            case Op(op_name, (variable, body, Op("range", (lower, upper)), *_)) if op_name in BINDER_OPS:
                bound_variables = get_free_variables(upper)
                if get_rational(lower) is not None and (
                    not bound_variables or set(bound_variables) <= set(get_free_variables(formula))
                ):
                    yield variable, IndexRange(lower, upper), body
            case Op("for", (statement, *conditions)):
                for member, domain in (condition.args for condition in conditions if is_op(condition, "in")):
                    if is_op(domain, "range"):
                        yield member, IndexRange(*domain.args), statement


def find_subscript_labels(formulas: Sequence[Expr], sizes: Sequence[Sym]) -> frozenset[Sym]:
    """Return the subscript symbols of `formulas` that are labels and not indices, as in `mu_x` and `Sigma_{ab}`."""
    nodes = [node for formula in formulas for node in walk(formula)]
    indices = [index for node in nodes if type(node) is Op and node.name == "index" for index in node.args[1:]]
    labels = {index for index in indices if isinstance(index, Sym) and index.base_name not in INDEX_BASE_NAMES}
    if not labels:
        return frozenset()
    index_symbols = {*sizes, *(node for index in indices if index.args for node in walk(index))}
    for node in nodes:
        match node:
            case Op(op_name, _) if op_name in BINDER_OPS and op_name not in ("integral", "limit", "at", "between"):
                index_symbols.update(get_bound_variables(node))
            case Op("in", (member, Op("range" | "set" | "naturals" | "integers"))):
                index_symbols.add(member)
            case Op("le", (lower, upper)) if upper in sizes or lower == ONE:
                index_symbols.update((lower, upper))
            case Op("ne" | "lt" | "le" | "gt" | "ge", sides) if all(side in indices for side in sides):
                index_symbols.update(sides)  # The sides are indices, as in `s != t`.
            case Op("delta" | "entry", operands):
                index_symbols.update(operands)
    return frozenset(label for label in labels if label not in index_symbols or label.is_bold)
