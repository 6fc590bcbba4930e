"""Convert an ellipsis such as `w_0 + w_1 x + ... + w_M x^M` to a binder.

Candidate general terms are derived from the last term. The one that reproduces the most leading terms is selected.
"""

from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from itertools import product
from math import factorial, log, prod
from zlib import crc32

from symbayes.analysis import add_integer
from symbayes.analysis.conventions import INDEX_BASE_NAMES
from symbayes.expr import (
    INFINITY,
    ONE,
    Expr,
    Num,
    Op,
    Sym,
    contains_op,
    count_nodes,
    get_free_variables,
    is_op,
    iter_subterms,
    make_fresh_symbol,
    make_number,
    replace_subterm,
    serialize,
    substitute,
    to_expr,
    walk,
)
from symbayes.expr.views import as_indexed, get_operand

ELLIPSIS_NODE = Op("dots")
_START_VALUE_BY_NUMERAL = {make_number(start): start for start in range(-1, 12)}
_MAX_TERM_COUNT, _MAX_NODE_COUNT = 60, 2000
_HASH_MODULUS = 2**61 - 1
_MIN_HASH_VALUE = 1000
"""The lower bound of all hashes, so that a smaller fingerprint is a numeric value."""

Fingerprint = int | Fraction


def fold_ellipses(binder: str, parts: list[Expr], bound_variables: Collection[Expr]) -> tuple[Expr, ...] | None:
    """Return `parts` with each ellipsis and its adjacent terms replaced by a `binder`, or `None` if no pattern fits."""
    parts = [ELLIPSIS_NODE if part == Op("neg", (ELLIPSIS_NODE,)) else part for part in parts]
    if len(parts) > _MAX_TERM_COUNT or sum(map(count_nodes, parts)) > _MAX_NODE_COUNT:
        return None
    while ELLIPSIS_NODE in parts:
        ellipsis_index = parts.index(ELLIPSIS_NODE)
        leading_terms, trailing_terms = parts[:ellipsis_index], parts[ellipsis_index + 1 :]
        if (
            not leading_terms
            or trailing_terms[:1] == leading_terms[-1:]
            or (binder == "prod" and ELLIPSIS_NODE in trailing_terms)
        ):
            return None
        variable = make_fresh_symbol(
            Sym("k"), {*bound_variables, *(node for part in parts for node in walk(part))}, "kjilmrs"
        )
        result = _fold_best_pattern(binder, leading_terms, trailing_terms, variable)
        if result is None and trailing_terms and ELLIPSIS_NODE not in trailing_terms:
            result = (_fold_consecutive_sequence if binder == "seq" else _fold_descending_pattern)(
                binder, leading_terms, trailing_terms, variable
            )
        if result is None:
            return None
        parts = result
    return tuple(parts)


def expand_slice(item: Expr) -> Expr:
    """Return the list item `x_{1:t}` as the sequence `x_1, ..., x_t`, and any other `item` unchanged."""
    match item:
        case Op("index", (family, Op("range") as indices)):
            counter = make_fresh_symbol(Sym("k"), set(walk(item)))
            return Op("seq", (counter, family[counter], indices))
    return item


def _fold_best_pattern(
    binder: str, leading_terms: list[Expr], trailing_terms: list[Expr], variable: Sym
) -> list[Expr] | None:
    """Fold `leading_terms` and `trailing_terms` of an ellipsis by the best matching general term, or return `None`."""
    candidates: list[tuple[int, Fingerprint | None, list[Expr]]] = []
    leading_fingerprints = [_compute_fingerprint(term, {}) for term in reversed(leading_terms)]
    trailing_fingerprints = [_compute_fingerprint(term, {}) for term in trailing_terms[:2]]
    tail_lengths = [
        tail_length
        for tail_length in (3, 2, 1)
        if tail_length <= len(trailing_terms) and ELLIPSIS_NODE not in trailing_terms[:tail_length]
    ] or [0]
    for tail_length in tail_lengths:
        template = trailing_terms[tail_length - 1] if tail_length else leading_terms[-1]
        for general_term, end in _iter_general_terms(
            template, variable, may_alternate=binder == "sum", leading_count=len(leading_terms)
        ):
            last_index = end if tail_length else INFINITY
            if (
                tail_length > 1
                and _count_matching_terms(
                    general_term, variable, add_integer(last_index, -1), trailing_fingerprints[tail_length - 2 :: -1]
                )
                < tail_length - 1
            ):
                continue
            for start in _find_start_indices(general_term, variable, last_index, leading_terms[-1]):
                match_count = _count_matching_terms(general_term, variable, start, leading_fingerprints)
                if not match_count or (match_count < 2 and not tail_length):
                    continue
                if match_count < min(2, len(leading_terms)) and _are_similar_terms(
                    leading_terms[-2], leading_terms[-1]
                ):
                    continue
                if match_count < len(leading_terms) and _are_similar_terms(leading_terms[-match_count - 1], template):
                    continue
                first_index = add_integer(start, 1 - match_count)
                folded_term = Op(binder, (variable, general_term, Op("range", (first_index, last_index))), "dots")
                count_fingerprint = _compute_fingerprint(last_index - first_index, {})
                candidates.append(
                    (
                        match_count + tail_length,
                        count_fingerprint,
                        [*leading_terms[:-match_count], folded_term, *trailing_terms[tail_length:]],
                    )
                )
    best_score = max((score for score, _, _ in candidates), default=0)
    best_candidates = [candidate for candidate in candidates if candidate[0] == best_score]
    # Equally good patterns with different term counts make the ellipsis ambiguous.
    return (
        best_candidates[0][2] if len({count_fingerprint for _, count_fingerprint, _ in best_candidates}) == 1 else None
    )


def _fold_consecutive_sequence(
    binder: str, leading_terms: list[Expr], trailing_terms: list[Expr], variable: Sym
) -> list[Expr] | None:
    """Fold a sequence with step 1, such as `k + 1, ..., n` or `m, m + 1, ...`, or return `None`."""
    first_term, last_term = leading_terms[0], trailing_terms[0]
    has_unit_step = all(term == add_integer(first_term, steps) for steps, term in enumerate(leading_terms[1:], 1))
    is_index = (
        len(leading_terms) > 1
        or serialize(first_term) in INDEX_BASE_NAMES
        or (is_op(first_term, "add") and first_term.args[-1] == ONE)
    )
    is_pair_count = (
        first_term == ONE and is_op(last_term, "mul") and all(isinstance(size, Sym) for size in last_term.args)
    )
    if not (
        has_unit_step
        and len(trailing_terms) == 1
        and (is_pair_count or (is_index and not contains_op(last_term, "div", "call", "mul")))
    ):
        return None
    return [Op(binder, (variable, variable, Op("range", (first_term, last_term))), "dots")]


def _fold_descending_pattern(
    binder: str, leading_terms: list[Expr], trailing_terms: list[Expr], variable: Sym
) -> list[Expr] | None:
    """Fold a descending pattern such as `n (n - 1) ... 1` by reversing it, which requires that its terms commute."""
    symbols = (node for part in leading_terms for node in walk(part) if isinstance(node, Sym))
    if binder == "prod" and any(
        symbol.is_bold or (symbol.is_capital and symbol not in leading_terms) for symbol in symbols
    ):
        return None
    result = _fold_best_pattern(binder, trailing_terms[::-1], leading_terms[::-1], variable)
    return result[::-1] if result else None


def _find_start_indices(general_term: Expr, variable: Sym, last_index: Expr, term: Expr) -> list[Expr]:
    """Return the values of `variable` at which `general_term` may equal `term`, the last term before the ellipsis."""
    starts = [
        start
        for start in _START_VALUE_BY_NUMERAL
        if not isinstance(last_index, Num) or _START_VALUE_BY_NUMERAL[start] < last_index.value
    ]
    # A symbolic start, as in `x_{t+1}, ..., x_T`, is the subterm at the position of the index in the general term.
    positions = {position for position, node in iter_subterms(general_term) if node == variable}
    subterms = (node for position, node in iter_subterms(term) if position and position in positions)
    # From `x_{i_1}` to `x_{i_n}`, the inner index is the one that varies.
    indices = (node for node in subterms if not (is_op(node, "index") and node.args[:1] == last_index.args[:1]))
    # A range that ends at or before its start would be empty. Such a pattern is descending and is folded in reverse.
    ascending_starts = (start for start in indices if not _is_reversed_range(start, last_index))
    return list(dict.fromkeys((*starts, *ascending_starts)))


def _is_reversed_range(start: Expr, last_index: Expr) -> bool:
    """Return whether the index `start` is at least `last_index`. A symbol is assumed to exceed any numeral."""
    if get_free_variables(start) and isinstance(last_index, Num):
        return True
    difference = _compute_fingerprint(last_index - start, {})
    return difference is not None and -_MIN_HASH_VALUE < difference <= 0


def _count_matching_terms(
    general_term: Expr, variable: Sym, start: Expr, expected_fingerprints: list[Fingerprint | None]
) -> int:
    """Return how many of `expected_fingerprints` `general_term` reproduces as `variable` decreases from `start`."""
    index = _compute_fingerprint(start, {})
    for step, value in enumerate(expected_fingerprints):
        if index is None or value is None or _compute_fingerprint(general_term, {variable: index - step}) != value:
            return step
    return len(expected_fingerprints)


def _iter_general_terms(
    template: Expr, variable: Sym, *, may_alternate: bool, leading_count: int
) -> Iterator[tuple[Expr, Expr]]:
    """Yield each general term of which `template` may be an instance, with the index value that produces `template`."""
    free_variables = get_free_variables(template)
    index_exprs = [index for node in walk(template) if is_op(node, "index") for index in as_indexed(node).indices]
    symbols = [
        symbol for symbol in free_variables if isinstance(symbol, Sym) or symbol in index_exprs or symbol == template
    ]
    offsets = [
        node
        for node in walk(template)
        if is_op(node, "add") and len(get_free_variables(node)) == 1 and count_nodes(node) < 7
    ]
    for end in list(dict.fromkeys((*(node for node in offsets if get_free_variables(node)[0] in symbols), *symbols)))[
        :20
    ]:
        general_term = substitute(template, {end: variable})
        if end in symbols or get_free_variables(end)[0] not in get_free_variables(general_term):
            yield general_term, end
        positions = [position for position, node in iter_subterms(template) if node == end]
        if 1 < len(positions) < 5:
            for constant_position in positions:
                yield replace_subterm(general_term, constant_position, end), end
    numerals = [
        (position, node.value)
        for position, node in iter_subterms(template)
        if isinstance(node, Num) and not node.decimal_digit_count
    ]
    if len(numerals) > 4:
        return
    for end_value in dict.fromkeys(value for _, value in numerals):
        for mask in product((True, False), repeat=len(numerals)):
            varying_numerals = [numeral for numeral, is_varying in zip(numerals, mask, strict=True) if is_varying]
            if end_value not in (value for _, value in varying_numerals):
                continue
            general_term = template
            for position, value in varying_numerals:
                general_term = replace_subterm(general_term, position, add_integer(variable, int(value - end_value)))
            yield general_term, to_expr(end_value)
            for step in (2, 3, 4, 5, 10) if len(varying_numerals) == 1 and leading_count > 1 else ():
                scaled_index = add_integer(Num(step) * variable, int(end_value % step))
                yield replace_subterm(template, varying_numerals[0][0], scaled_index), to_expr(end_value // step)
            for base in (2, 3, 10) if len(varying_numerals) == 1 and leading_count > 2 and end_value > 3 else ():
                if base ** (exponent := round(log(end_value.numerator, base))) == end_value:
                    yield replace_subterm(template, varying_numerals[0][0], Num(base) ** variable), Num(exponent)
            if may_alternate:
                is_negative = is_op(general_term, "neg")
                sign = make_number(-1) ** add_integer(variable, int(end_value + is_negative) % 2)
                yield sign * (get_operand(general_term) if is_negative else general_term), to_expr(end_value)


def _are_similar_terms(left: Expr, right: Expr) -> bool:
    """Return whether `left` and `right` appear to belong to one family, so that a pattern must match both."""
    if isinstance(left, Op) and isinstance(right, Op):
        has_same_head = left.name != "index" or as_indexed(left).base == as_indexed(right).base
        # A term with a parenthesized sum as a factor, such as `(a + b) u_1`, is not in the family of `a_k u_k`.
        has_same_head &= (
            sum(is_op(arg, "add") for arg in left.args) == sum(is_op(arg, "add") for arg in right.args)
            or left.name != "mul"
        )
        return left.name == right.name and has_same_head and len(left.args) == len(right.args) and left.name != "prob"
    unsigned_right = get_operand(right) if is_op(right, "neg") else right
    return isinstance(left, Num) and not is_op(unsigned_right, "index", "mul", "prob")


def _is_small_integer(value: Fingerprint) -> bool:
    return value.denominator == 1 and -40 < value < 40


def _compute_fingerprint(expr: Expr, bindings: Mapping[Expr, Fingerprint]) -> Fingerprint | None:
    """Return a value that is equal for equal terms, or `None` if `expr` is undefined.

    Arithmetic is evaluated under `bindings`; any other operator is hashed with the fingerprints of its arguments.
    """
    if type(expr) is Num:
        return expr.value.numerator if expr.value.denominator == 1 else expr.value
    if type(expr) is not Op:
        return bindings[expr] if expr in bindings else _hash_symbol(expr)
    values: list[Fingerprint] = []
    for arg in expr.args:
        for part, scope in _unroll_item(arg, bindings) if expr.name == "and" else ((arg, bindings),):
            if (value := _compute_fingerprint(part, scope)) is None:
                return None
            values.append(value)
    first, last = (values[0], values[-1]) if values else (0, 0)
    match expr.name:
        case "add":
            return sum(values)
        case "mul":
            return prod(values)
        case "neg":
            return -first
        case "div":
            return Fraction(first, last) if last else None
        case "pow" if first == 1:
            return 1
        case "pow" if _is_small_integer(last) and (first.numerator * first.denominator).bit_length() < 999:
            return Fraction(first) ** int(last) if first or last >= 0 else None
        case "factorial" if _is_small_integer(first):
            return factorial(int(first)) if first >= 0 else None
        case "binom" if last in (0, 1):
            return first if last else 1
    return _hash_text(
        f"{expr.name}{[(value.numerator % _HASH_MODULUS, value.denominator % _HASH_MODULUS) for value in values]}"
    )


def _unroll_item(item: Expr, bindings: Mapping[Expr, Fingerprint]) -> list[tuple[Expr, Mapping[Expr, Fingerprint]]]:
    """Expand `item`, if it is a short sequence or intersection, into pairs of a body and its bindings.

    The first terms of a chain rule list these items explicitly.
    """
    match item:
        case Op("seq" | "intersection_over", (variable, body, Op("range", bounds), *_)) if not contains_op(body, "and"):
            first, last = (_compute_fingerprint(bound, bindings) for bound in bounds)
            if isinstance(first, int) and isinstance(last, int) and 0 <= first < _MIN_HASH_VALUE and -1 <= last < 14:
                return [(body, {**bindings, variable: index}) for index in range(first, last + 1)]
    return [(item, bindings)]


@lru_cache(maxsize=256)
def _hash_symbol(symbol: Expr) -> int:
    return _hash_text(serialize(symbol))


def _hash_text(text: str) -> int:
    return crc32(text.encode(errors="replace")) + _MIN_HASH_VALUE
