"""Reinterpret arithmetic notation where its operands are events or sets."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from symbayes.analysis.conventions import LATIN_RANDOM_CAPITALS, NEVER_EVENT_CAPITALS
from symbayes.expr import (
    INTERVAL_OPS,
    RELATION_OPS,
    Expr,
    Num,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_symbols,
    is_op,
    is_variable,
    rewrite_bottom_up,
    serialize,
)
from symbayes.expr.views import as_binary, as_indexed, as_probability, get_operand
from symbayes.parsing.ambiguity_kinds import AmbiguityKind

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

POSITIVE_TEST_EVENT = Sym("+", "text")
"""The event in `P(+ | D)`. A minus sign in that position is its complement."""
SET_OPERATORS = ("and", "or", "not", "difference", "symmetric_difference", "union_over", "intersection_over")
INTERVAL_OP_BY_SPELLING = {"round": "open_interval", "square": "interval"}
"""The interval operator that a pair in brackets of each spelling denotes where a set is expected."""
RANDOM_VARIABLES = frozenset(map(Sym, NEVER_EVENT_CAPITALS))
"""The symbols that are random variables by default, rather than events or matrices."""
_COMPLEMENT_SYMBOLS = (Sym("c"), Sym("C"), Sym("c", "sf"))


def _is_event_variable(expr: Expr) -> bool:
    symbol = get_base_symbol(expr)
    return (
        is_variable(expr) and symbol is not None and not symbol.is_bold and (symbol.is_capital or symbol.font == "text")
    )


def is_event(expr: Expr) -> bool:
    """Return whether `expr` has the form of an event: a capital, a word or a set operation."""
    return _is_event_variable(expr) or is_op(expr, *SET_OPERATORS)


def to_event(expr: Expr) -> Expr:
    """Return `expr` as an event: `AB` is an intersection, `A - B` a difference, `A^c` or `A'` a complement."""
    match expr:
        case Op("pow", (base, exponent)) if exponent in _COMPLEMENT_SYMBOLS and is_event(inner_event := to_event(base)):
            return Op("not", (inner_event,))
        case Op("pow", (base, exponent)) if exponent in _COMPLEMENT_SYMBOLS and is_op(base, *RELATION_OPS):
            return Op("not", (base,))
        case Op("transpose", (base,)) if expr.spelling == "prime" and is_event(inner_event := to_event(base)):
            return Op("not", (inner_event,))
        case Op("mul", (_, Sym("U" | "n") as sign, *_) as factors) if events := _split_events(factors, sign):
            return Op("or" if sign.base_name == "U" else "and", events, "cap")
        case Op("mul", (left, Sym(letter, accent="Delta") as right)) if is_event(left) and is_event(right):
            return Op("symmetric_difference", (left, Sym(letter)))
        case Op("mul", factors) if all(map(is_event, events := tuple(map(to_event, factors)))):
            return Op("and", events, "cap")
        case Op("prod", (variable, body, domain)) if expr.spelling == "dots" and is_event(
            inner_event := to_event(body)
        ):
            return Op("intersection_over", (variable, inner_event, domain))
        case Op("add", (first, *subtrahends)) if all(is_op(term, "neg") for term in subtrahends) and _are_sets(
            *get_symbols(expr)
        ):
            events = tuple(map(to_event, (first, *(get_operand(term) for term in subtrahends))))
            if all(map(is_event, events)):
                return reduce(lambda left, right: Op("difference", (left, right)), events)
        case Op("chain", relations):
            return Op("and", relations, "chain")
    symbol = get_base_symbol(expr) if _is_event_variable(expr) else None
    if symbol is None or symbol.base_name in NEVER_EVENT_CAPITALS:  # A sample mean, or a second copy of a variable.
        return expr
    if symbol.mark.endswith("'"):
        style, base = "", Sym(symbol.base_name, symbol.font, symbol.accent, symbol.label, symbol.mark[:-1])
    elif symbol.accent.endswith("bar"):
        style, base = "bar", Sym(symbol.base_name, symbol.font, symbol.accent[:-3].strip(), symbol.label, symbol.mark)
    else:
        return expr
    return Op("not", (to_event(base if expr is symbol else Op("index", (base, *as_indexed(expr).indices))),), style)


def _split_events(factors: tuple[Expr, ...], sign: Sym) -> tuple[Expr, ...]:
    """Return the events that the letter `sign` separates, as in `A U B U C`, or `()` if `factors` have another form."""
    operands = factors[::2]
    if len(factors) % 2 == 0 or set(factors[1::2]) != {sign} or not _are_sets(*operands):
        return ()
    events = tuple(map(to_event, operands))
    return events if all(map(is_event, events)) else ()


def to_set(expr: Expr) -> Expr:
    """Return `expr` as an operand of a set operation, where a pair in brackets is an interval."""
    if isinstance(expr, Op) and expr.name == "tuple" and expr.spelling in INTERVAL_OP_BY_SPELLING:
        return Op(INTERVAL_OP_BY_SPELLING[expr.spelling], expr.args)
    return to_event(expr)


def resolve_probability_item(parser: Parser, expr: Expr, *, prefers_list: bool = False) -> Expr:
    """Return `expr`, an item of a probability, a condition or an independence, as an event or as a random variable.

    `AB` is an intersection and `XY` a product. With `prefers_list`, `XY` is a list unless X or Y is a number.
    """
    event = to_event(expr)
    if contains_op(expr, *SET_OPERATORS, *RELATION_OPS) or (is_variable(expr) and event is expr):
        if (
            parser.is_in_probability
            and isinstance(event, Sym)
            and event.accent in ("bar", "tilde")
            and event.is_capital
            and parser.is_claim
        ):
            parser.resolver.record_unmodeled_ambiguity(AmbiguityKind.ACCENTED_EVENT, label=str(event))
        return event
    symbols = [Sym(symbol.base_name, symbol.font) for symbol in get_symbols(expr) if symbol.is_capital]
    is_numeric = any(
        parser.has_usage("numeric", base_symbol) or parser.has_usage("random", base_symbol) for base_symbol in symbols
    )
    has_variables = is_numeric or any(base_symbol.base_name in LATIN_RANDOM_CAPITALS for base_symbol in symbols)
    if is_op(event, "or", "symmetric_difference") and not is_numeric:
        return event
    is_union = is_op(expr, "add") and all(is_event(to_event(term)) for term in expr.args)
    if isinstance(expr, Op) and expr.name == "mul" and event is not expr:
        default = not has_variables or (prefers_list and not is_numeric and not expr.spelling)
        is_ambiguous = not (is_numeric or parser.is_in_moment)  # The comma of `E[Z | X, Y]` is rarely omitted.
        is_list = parser.select_interpretation(
            AmbiguityKind.JUXTAPOSED_VARIABLES, default, is_uncertain=has_variables, retry=is_ambiguous
        )
        return event if is_list else expr
    if is_union and not has_variables and parser.select_interpretation(AmbiguityKind.PLUS_AS_UNION, True):
        return Op("or", tuple(map(to_event, expr.args)), "cap")
    if is_op(expr, "neg") and not has_variables and is_event(inner_event := to_event(get_operand(expr))):
        return Op("not", (inner_event,), "neg")
    if event is expr and parser.is_claim and parser.is_in_probability and symbols and not has_variables:
        parser.resolver.record_unmodeled_ambiguity(AmbiguityKind.EVENT_ARITHMETIC)
    return expr if is_numeric else event


def resolve_set_equations(trees: list[Expr], operators: Sequence[Op]) -> list[Expr]:
    """Return `trees` with each equation such as `B = A^c` or `A = [0, 1]` converted to a set equation if A or B is a
    set.

    `operators` are the operator nodes of `trees`.
    """
    equations = [
        node for node in operators if node.name in ("eq", "define") and any(map(_is_event_variable, node.args))
    ]
    set_symbols = (
        {get_base_symbol(operand) for operand in _iter_set_operands(operators) if _is_event_variable(operand)}
        if equations
        else set()
    )
    comparisons = (item for node in operators if node.name == "and" for item in node.args if is_op(item, *RELATION_OPS))
    values = {side for comparison in comparisons for side in comparison.args} if set_symbols else set()
    replacements: dict[Expr, Expr] = {}
    for equation in equations if set_symbols else ():
        sides = tuple(map(to_set, equation.args))
        is_set_equation = any(
            symbol in set_symbols and symbol.base_name not in LATIN_RANDOM_CAPITALS for symbol in get_symbols(equation)
        )
        if (
            is_set_equation
            and values.isdisjoint(equation.args)
            and all(is_event(side) or is_op(side, *INTERVAL_OPS) for side in sides)
        ):
            replacements[equation] = equation.with_args(sides)
    if all(equation is replacement for equation, replacement in replacements.items()):
        return trees
    return [rewrite_bottom_up(tree, lambda node: replacements.get(node, node)) for tree in trees]


def _iter_set_operands(operators: Sequence[Op]) -> Iterator[Expr]:
    for node in operators:
        if node.name == "prob" and get_base_symbol(as_probability(node).measure) == Sym("P"):
            yield from (item for side in as_probability(node).sides for item in side.args)
        elif node.name in ("in", "not_in"):
            yield as_binary(node).right
        elif node.name in ("or", "not", "difference", "subset", "subseteq") or node.spelling == "cap":
            yield from node.args


def find_numeral_events(nodes: list[Expr]) -> set[Expr]:
    """Return the numerals among `nodes` that are joined with an event, such as the 3 of `P(Head & 3)`."""
    operand_lists = (
        node.args for node in nodes if isinstance(node, Op) and node.name in ("and", "or") and node.spelling == "cap"
    )
    return {item for items in operand_lists if any(map(is_event, items)) for item in items if isinstance(item, Num)}


def replace_numeral_events(node: Expr, outcomes: set[Expr]) -> Expr:
    """Return `node` with each operand that is in `outcomes` replaced by an event symbol."""
    if not (isinstance(node, Op) and node.name in ("and", "or", "not")):
        return node
    return node.with_args(tuple(Sym(serialize(item), "text") if item in outcomes else item for item in node.args))


def _are_sets(*operands: Expr) -> bool:
    return not any(
        (symbol := get_base_symbol(operand)) and symbol.base_name in LATIN_RANDOM_CAPITALS for operand in operands
    )
