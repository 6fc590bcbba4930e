"""Match rule patterns modulo associativity and commutativity. Untrusted: the kernel rechecks each match."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import combinations, islice
from typing import NamedTuple

from symbayes.expr import (
    BINDER_OPS,
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    Expr,
    Num,
    Op,
    Position,
    Sym,
    add,
    get_base_symbol,
    get_free_symbols,
    get_free_variables,
    get_operands,
    get_symbols,
    is_op,
    is_variable,
    make_fresh_symbol,
    mul,
    replace_subterm,
    walk,
)
from symbayes.expr.arithmetic import build_product, combine_operands, get_factors, get_terms
from symbayes.expr.views import as_binder
from symbayes.proof.budget import consume_budget
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES
from symbayes.proof.kernel.errors import InvalidStepError
from symbayes.proof.kernel.instantiation import (
    find_instantiation_error,
    get_open_conditions,
    has_valid_sort,
    instantiate_pattern,
    is_captured,
)
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.positions import get_enclosing_variables, replace_and_flatten_subterm
from symbayes.proof.kernel.rule import SHARED_CONDITIONS, SHARED_SUBSCRIPT, Bindings, BodyBinding, Rule
from symbayes.proof.spelling import apply_source_notation, preserve_factor_order

_COST_PER_MATCH_ATTEMPT = 3
_BISECTION_OPERAND_COUNT = 16
"""The operand count above which a sum or product is bisected first, so that a complete split is not quadratic."""
MAX_PARTITIONS = 64
"""The maximum number of distributions of the operands of one sum or product over pattern variables that are tried."""


class Match(NamedTuple):
    """A match of `rule`: `original_subterm` is at `position` of the regrouped expression `frame`.

    `result` is the entire expression after the rewrite.
    """

    rule: Rule
    is_backward: bool
    bindings: Bindings
    frame: Expr
    position: Position
    original_subterm: Expr
    replacement: Expr
    result: Expr


def iter_matches(
    rule: Rule,
    root: Expr,
    position: Position,
    subterm: Expr,
    scope: LocalContext,
    is_backward: bool = False,
    initial_bindings: Bindings | None = None,
) -> Iterator[Match]:
    """Yield the matches of `rule` at `subterm`, preferred first. `subterm` is at `position` of `root`, in `scope`."""
    source, target = rule.pattern.sides[:: -1 if is_backward else 1]
    matcher, cache_key, is_miss = _Matcher(rule, is_backward, scope), (rule, is_backward, subterm), not initial_bindings
    if not initial_bindings and cache_key in scope.failed_matches:
        return
    consume_budget(_COST_PER_MATCH_ATTEMPT)
    for partial_bindings, frame, operand_position in matcher.match_suboperands(
        source, subterm, dict(initial_bindings or {})
    ):
        for bindings in matcher.complete_bindings(partial_bindings, root, position):
            try:
                replacement = apply_source_notation(instantiate_pattern(target, bindings, scope), scope)
            except InvalidStepError:
                continue
            original_subterm, is_miss = frame.args[operand_position[0]] if operand_position else frame, False
            regrouped_root = replace_subterm(root, position, frame)
            result = replace_and_flatten_subterm(
                frame, operand_position, preserve_factor_order(subterm, replacement, scope)
            )
            result = build_product(get_factors(result)) if operand_position and is_op(subterm, "div") else result
            yield Match(
                rule,
                is_backward,
                bindings,
                regrouped_root,
                position + operand_position,
                original_subterm,
                replacement,
                replace_and_flatten_subterm(root, position, result),
            )
    if is_miss:
        scope.failed_matches.add(cache_key)


_PartialBindings = dict[Sym, Expr | BodyBinding]
_OperandKind = IntEnum("_OperandKind", "FORM KNOWN RESTRICTED ANY REST")
"""The kind of a pattern operand: compound, bound variable, restricted variable, any variable, or the remainder."""


class _Matcher:
    def __init__(self, rule: Rule, is_backward: bool, scope: LocalContext) -> None:
        self.rule, self.pattern, self.is_backward, self.scope = rule, rule.pattern, is_backward, scope

    def match_suboperands(
        self, pattern: Expr, subject: Expr, bindings: _PartialBindings
    ) -> Iterator[tuple[_PartialBindings, Expr, Position]]:
        """Yield the matches of `subject`, or of a subset of its terms or factors, which the returned frame groups."""
        if is_op(pattern, "div") and is_op(subject, "div") and not any(map(get_base_symbol, pattern.args)):
            items = get_factors(subject)
            for extended_bindings, remaining_items in islice(
                self.distribute_operands("mul", get_factors(pattern), items, bindings), MAX_PARTITIONS
            ):
                frame = Op(
                    "mul", (build_product(_remove_items(items, remaining_items)), build_product(remaining_items))
                )
                if not remaining_items or self.scope.are_ac_equal(frame, subject):
                    yield (extended_bindings, frame, (0,)) if remaining_items else (extended_bindings, subject, ())
        elif not is_op(pattern, "add", "mul") or not isinstance(pattern, Op):
            yield from (
                (extended_bindings, subject, ()) for extended_bindings in self.match_pattern(pattern, subject, bindings)
            )
        elif is_op(subject, pattern.name):
            items = get_terms(subject) if pattern.name == "add" else list(subject.args)
            for extended_bindings, remaining_items in islice(
                self.distribute_operands(pattern.name, pattern.args, items, bindings), MAX_PARTITIONS
            ):
                if not remaining_items:
                    yield extended_bindings, subject, ()
                    continue
                selected_items = _remove_items(items, remaining_items)
                arrays = (
                    index
                    for index, item in enumerate(items)
                    if item in selected_items and not self.scope.is_scalar(item)
                )
                first_index = next(arrays, items.index(selected_items[0]))
                preceding_items = [
                    item for item in _remove_items(items[:first_index], selected_items) if item in remaining_items
                ]
                grouped_operand = (add if pattern.name == "add" else mul)(*selected_items)
                frame = Op(
                    pattern.name, (*preceding_items, grouped_operand, *_remove_items(remaining_items, preceding_items))
                )
                if self.scope.are_ac_equal(frame, subject):
                    yield extended_bindings, frame, (len(preceding_items),)

    def match_pattern(self, pattern: Expr, subject: Expr, bindings: _PartialBindings) -> Iterator[_PartialBindings]:
        if isinstance(pattern, Sym):
            yield from self.bind_variable(pattern, subject, bindings)
        elif not isinstance(pattern, Op) or not pattern.args:
            yield from [bindings] if pattern == subject else ()
        elif pattern.name in ("index", "call") and pattern.args[0] in self.pattern.body_variables:
            yield from self.match_body(pattern, subject, bindings)
        elif pattern.name in ("add", "mul", "and", "or"):
            yield from self.match_unordered_operands(pattern, subject, bindings)
        elif isinstance(subject, Op) and subject.name == pattern.name and len(subject.args) == len(pattern.args):
            pairs = list(zip(pattern.args, subject.args, strict=True))
            # Match binders and conditions first, since they determine what the other variables may match.
            priority_count = 2 if pattern.name in MOMENT_OPS else pattern.name in ("deriv", "hessian")
            yield from self.match_pairs(
                pairs[len(pairs) - priority_count :] + pairs[: len(pairs) - priority_count], bindings
            )
            if pattern.name in ("cov", "mutual", "perp", "eq", "delta", "hadamard") and pairs[0][1] != pairs[1][1]:
                swapped_subject = subject.with_args((subject.args[1], subject.args[0], *subject.args[2:]))
                if self.scope.are_ac_equal(swapped_subject, subject):
                    pairs = list(zip(pattern.args, swapped_subject.args, strict=True))
                    yield from self.match_pairs(pairs[2:] + pairs[:2], bindings)

    def match_pairs(self, pairs: Sequence[tuple[Expr, Expr]], bindings: _PartialBindings) -> Iterator[_PartialBindings]:
        if not pairs:
            yield bindings
            return
        for extended_bindings in self.match_pattern(*pairs[0], bindings):
            yield from self.match_pairs(pairs[1:], extended_bindings)

    def bind_variable(
        self, variable: Sym, value: Expr | BodyBinding, bindings: _PartialBindings
    ) -> Iterator[_PartialBindings]:
        if variable in bindings:
            bound_value = bindings[variable]
            are_default_measures = (
                variable in self.pattern.measures and bound_value in DEFAULT_MEASURES and value in DEFAULT_MEASURES
            )
            if are_default_measures or (
                isinstance(bound_value, Expr)
                and isinstance(value, Expr)
                and self.scope.are_ac_equal(bound_value, value)
            ):
                yield bindings
            return
        extended_bindings = {**bindings, variable: value}
        if variable in (SHARED_CONDITIONS, SHARED_SUBSCRIPT) or has_valid_sort(
            self.rule, variable, value, extended_bindings, self.scope
        ):
            scopes = (
                binder_variable
                for symbol, binder_variable in self.pattern.binder_scopes[self.is_backward]
                if symbol == variable
            )
            bound_scopes = (
                binder_variable
                for binder_variable in scopes
                if all(symbol in bindings for symbol in get_symbols(binder_variable))
            )
            if not any(
                is_captured(self.rule, binder_variable, variable, extended_bindings, self.scope)
                for binder_variable in bound_scopes
            ):
                yield extended_bindings

    def match_body(self, pattern: Op, subject: Expr, bindings: _PartialBindings) -> Iterator[_PartialBindings]:
        variable, arguments = get_base_symbol(pattern), pattern.args[1:]
        if unbound_variables := [
            symbol for argument in arguments for symbol in get_symbols(argument) if symbol not in bindings
        ]:
            for candidate in (
                *get_free_variables(subject),
                *dict.fromkeys(node for node in walk(subject) if isinstance(node, Num)),
            ):
                for extended_bindings in self.bind_variable(unbound_variables[0], candidate, bindings):
                    yield from self.match_body(pattern, subject, extended_bindings)
        elif variable in bindings:
            try:
                yield from (
                    [bindings]
                    if self.scope.are_ac_equal(instantiate_pattern(pattern, bindings, self.scope), subject)
                    else ()
                )
            except InvalidStepError:
                return
        elif variable and all(
            map(
                is_variable,
                parameters := [
                    instantiate_pattern(argument_pattern, bindings, self.scope) for argument_pattern in arguments
                ],
            )
        ):
            yield from self.bind_variable(variable, BodyBinding(tuple(parameters), subject), bindings)

    def match_unordered_operands(
        self, pattern: Op, subject: Expr, bindings: _PartialBindings
    ) -> Iterator[_PartialBindings]:
        op_name = pattern.name
        items = get_terms(subject) if op_name == "add" else list(get_operands(subject, op_name))
        items, patterns = (
            (get_factors(subject), get_factors(pattern)) if op_name == "mul" else (items, list(pattern.args))
        )
        if len(items) >= len(patterns) - (SHARED_CONDITIONS in patterns):
            partitions = self.distribute_operands(op_name, patterns, items, bindings, requires_all_items=True)
            for extended_bindings, _ in islice(partitions, MAX_PARTITIONS):
                if (
                    op_name != "mul"
                    or not self.scope.has_arrays
                    or self.preserves_order(pattern, subject, extended_bindings)
                ):
                    yield extended_bindings

    def preserves_order(self, pattern: Expr, subject: Expr, bindings: _PartialBindings) -> bool:
        return self.scope.are_ac_equal(instantiate_pattern(pattern, bindings, self.scope), subject)

    def distribute_operands(
        self,
        op_name: str,
        patterns: Sequence[Expr],
        items: list[Expr],
        bindings: _PartialBindings,
        requires_all_items: bool = False,
    ) -> Iterator[tuple[_PartialBindings, list[Expr]]]:
        """Yield the bindings of each match of `patterns` with subsets of `items`, with the unmatched items.

        With `requires_all_items`, no item may remain unmatched.
        """
        if not patterns:
            yield from [(bindings, items)] if not (requires_all_items and items) else ()
            return
        first_pattern = min(patterns, key=lambda pattern: self.classify_operand(pattern, bindings))
        other_patterns = _remove_items(patterns, [first_pattern])
        for selected_items in self.iter_operand_subsets(
            op_name, first_pattern, other_patterns, items, bindings, requires_all_items
        ):
            if (
                op_name == "mul"
                and self.scope.has_arrays
                and not self.is_contiguous(selected_items, items, requires_all_items)
            ):
                continue
            for extended_bindings in self.match_pattern(
                first_pattern,
                combine_operands(op_name, selected_items) if selected_items else EMPTY_CONJUNCTION,
                bindings,
            ):
                yield from self.distribute_operands(
                    op_name, other_patterns, _remove_items(items, selected_items), extended_bindings, requires_all_items
                )

    def is_contiguous(self, selected_items: Sequence[Expr], items: Sequence[Expr], requires_all_items: bool) -> bool:
        """Return whether the arrays in `selected_items` are adjacent, and with `requires_all_items`, the other arrays
        too.
        """
        arrays, selected_arrays = (
            [item for item in group if not self.scope.is_scalar(item)] for group in (items, selected_items)
        )
        last_start = len(arrays) - len(selected_arrays)
        starts = (0, last_start) if requires_all_items and len(selected_arrays) > 1 else range(last_start + 1)
        return any(arrays[start : start + len(selected_arrays)] == selected_arrays for start in starts)

    def classify_operand(self, pattern: Expr, bindings: _PartialBindings) -> _OperandKind:
        variable = pattern if isinstance(pattern, Sym) else get_base_symbol(pattern)
        if variable is None or (variable != pattern and variable not in self.pattern.body_variables):
            return _OperandKind.FORM
        if variable in bindings:
            return _OperandKind.KNOWN
        if variable == SHARED_CONDITIONS:
            return _OperandKind.REST
        is_scoped = variable == pattern and any(
            symbol == variable for symbol, _ in self.pattern.binder_scopes[self.is_backward]
        )
        return _OperandKind.RESTRICTED if is_scoped or variable in self.pattern.constants else _OperandKind.ANY

    def iter_operand_subsets(
        self,
        op_name: str,
        pattern: Expr,
        other_patterns: Sequence[Expr],
        items: list[Expr],
        bindings: _PartialBindings,
        requires_all_items: bool,
    ) -> Iterator[Sequence[Expr]]:
        kind = self.classify_operand(pattern, bindings)
        max_size = len(items) - sum(other_pattern != SHARED_CONDITIONS for other_pattern in other_patterns)
        if kind is _OperandKind.FORM:
            yield from ([item] for item in dict.fromkeys(items) if max_size > 0)
        elif requires_all_items and not other_patterns:
            yield from [items] if items or pattern == SHARED_CONDITIONS else ()
        elif (
            kind is _OperandKind.KNOWN
            and isinstance(pattern, Sym)
            and isinstance(bound_value := bindings[pattern], Expr)
        ):
            expected_items = (
                get_factors(bound_value)
                if op_name == "mul" and requires_all_items
                else get_operands(bound_value, op_name)
            )
            selected_items = _select_ac_equal_items(items, expected_items, self.scope)
            yield from [selected_items] if len(selected_items) == len(expected_items) else ()
        else:
            if kind is _OperandKind.RESTRICTED and not self.scope.has_arrays:
                items = [item for item in items if any(True for _ in self.match_pattern(pattern, item, bindings))]
            sizes = list(
                range(min(max_size, len(items)), 0, -1)
                if kind is _OperandKind.RESTRICTED or not other_patterns
                else range(1, max_size + 1)
            )
            if kind is _OperandKind.ANY and other_patterns and len(items) > _BISECTION_OPERAND_COUNT:
                sizes.sort(key=lambda size: size != len(items) // 2)
            yield from islice((group for size in sizes for group in combinations(items, size)), 8 * MAX_PARTITIONS)

    def complete_bindings(
        self, partial_bindings: _PartialBindings, root: Expr, position: Position
    ) -> Iterator[_PartialBindings]:
        """Yield `partial_bindings` extended to all variables of the rule, where the side conditions are entailed."""
        for bindings in self.match_assumptions(self.pattern.side_conditions, partial_bindings):
            for measure in self.pattern.measures:
                if isinstance(measure, Sym):
                    bindings.setdefault(measure, measure)
            try:
                self.choose_binder_symbols(bindings, root, position)
                if find_instantiation_error(self.rule, bindings, self.scope):
                    continue
                conditions = [
                    instantiate_pattern(condition, bindings, self.scope) for condition in self.pattern.side_conditions
                ]
                if not all(map(self.scope.entails, conditions)):
                    continue
                get_open_conditions(self.rule, bindings, self.scope)
            except InvalidStepError:
                continue
            yield bindings

    def match_assumptions(self, conditions: Sequence[Expr], bindings: _PartialBindings) -> Iterator[_PartialBindings]:
        """Bind the variables that occur only in `conditions`, by matching those against the assumptions."""
        optional_variables = (
            *bindings,
            SHARED_CONDITIONS,
            SHARED_SUBSCRIPT,
            *self.pattern.measures,
            *self.pattern.bound_variables,
        )
        unresolved_conditions = [
            condition
            for condition in conditions
            if any(symbol not in optional_variables for symbol in get_symbols(condition))
        ]
        if not unresolved_conditions:
            yield dict(bindings)
            return
        for assumption in self.scope.context.assumptions:
            for extended_bindings in self.match_pattern(unresolved_conditions[0], assumption, bindings):
                yield from self.match_assumptions(unresolved_conditions[1:], extended_bindings)

    def choose_binder_symbols(self, bindings: _PartialBindings, root: Expr, position: Position) -> None:
        """Bind the variable of each binder that the rule introduces to a symbol that captures nothing."""
        target, scopes = self.pattern.sides[not self.is_backward], self.pattern.binder_scopes[not self.is_backward]
        nodes = (node for tree in (target, *self.pattern.side_conditions) for node in walk(tree))
        for variable in (as_binder(node).variable for node in nodes if is_op(node, *BINDER_OPS)):
            if not isinstance(variable, Sym):
                continue
            scoped_variables = (
                symbol for symbol, binder_variable in scopes if binder_variable == variable and symbol in bindings
            )
            bound_value = bindings.get(variable)
            if bound_value is None or any(
                is_captured(self.rule, variable, symbol, bindings, self.scope) for symbol in scoped_variables
            ):
                values = (value.expr if isinstance(value, BodyBinding) else value for value in bindings.values())
                used_symbols = {
                    *get_free_symbols(root),
                    *get_enclosing_variables(root, position),
                    *(symbol for value in values for symbol in get_free_symbols(value)),
                }
                preferred_symbol = bound_value if isinstance(bound_value, Sym) else variable
                bindings[variable] = make_fresh_symbol(preferred_symbol, used_symbols | set(self.scope.shapes.sizes))


def _remove_items(items: Sequence[Expr], selected_items: Sequence[Expr]) -> list[Expr]:
    remaining_items = list(items)
    for item in selected_items:
        if item in remaining_items:
            remaining_items.remove(item)
    return remaining_items


def _select_ac_equal_items(items: Sequence[Expr], expected_items: Sequence[Expr], scope: LocalContext) -> list[Expr]:
    remaining_items, selected_items = list(items), []
    for expected_item in expected_items:
        if (
            equal_item := next((item for item in remaining_items if scope.are_ac_equal(item, expected_item)), None)
        ) is not None:
            remaining_items.remove(equal_item)
            selected_items.append(equal_item)
    return selected_items
