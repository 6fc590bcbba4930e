"""Parse remainders, congruences, and wedges that denote minima and maxima."""

from typing import TYPE_CHECKING

from symbayes.analysis.conventions import NUMERIC_CAPITALS, PROPOSITION_BASE_NAMES
from symbayes.expr import OPERATORS, Expr, Op, Sym, get_base_symbol, is_op, is_variable
from symbayes.expr.views import get_operand
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.command_table import RELATION_SIGNS
from symbayes.parsing.tokens import MODULUS_TOKEN, is_numeral

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

_EXTREMUM_OP_BY_SIGN = {r"\cap": "min", r"\cup": "max"}
_LOW_PRECEDENCE_SIGNS = (*_EXTREMUM_OP_BY_SIGN, r"\bmod")
_CONGRUENCE_OP_BY_RELATION = {"define": "eq", "eq": "eq", "ne": "ne"}


def append_summand(parser: Parser, terms: list[Expr]) -> list[Expr]:
    """Parse a signed term and return `terms` with the term appended.

    If the term has a `mod` that applies to the entire sum, return a list of that one remainder.
    """
    if parser.token_set.isdisjoint(_LOW_PRECEDENCE_SIGNS):
        terms.append(parser.parse_signed_operand(parser.parse_term))
        return terms
    start = parser.position
    term = parser.parse_signed_operand(lambda: _parse_extrema(parser))
    unsigned_term = get_operand(term) if is_op(term, "neg") else term
    if is_op(unsigned_term, "mod") and any(
        parser.tokens[index] == r"\bmod" for index in parser.iter_top_level_positions(start, parser.position)
    ):
        dividend, divisor = unsigned_term.args
        dividend = dividend if unsigned_term is term else -dividend
        if not terms:
            return [Op("mod", (dividend, divisor))]
        if parser.select_interpretation(AmbiguityKind.MOD_SCOPE, False, retry=True):
            return [Op("mod", (Op("add", (*terms, dividend)), divisor))]
    terms.append(term)
    return terms


def _parse_extrema(parser: Parser) -> Expr:
    r"""Parse terms joined by `\wedge` or `\vee`, which between numbers are the minimum and the maximum."""
    left = parser.parse_term()
    while parser.peek_token() in _EXTREMUM_OP_BY_SIGN and _is_numeric_wedge(parser, left):
        left = Op(_EXTREMUM_OP_BY_SIGN[parser.consume_token()], (left, parser.parse_term()))
    return left


def _is_numeric_wedge(parser: Parser, left: Expr) -> bool:
    next_token = parser.peek_token(1)
    if not parser.has_source_spelling(parser.peek_token(), r"\wedge", r"\vee", "∧", "∨") or next_token in (
        r"\neg",
        r"\bar",
    ):
        return False
    if isinstance(left, Op) and (left.name not in OPERATORS or OPERATORS[left.name].sort not in ("scalar", "value")):
        return False
    has_relation = any(
        parser.tokens[index] in RELATION_SIGNS for index in parser.iter_top_level_positions(parser.start)
    )
    operands = [
        symbol for symbol in (get_base_symbol(left) if is_variable(left) else None, next_token.symbol) if symbol
    ]
    is_numeric = bool(next_token.symbol) or is_numeral(next_token) or next_token in ("(", r"\frac", r"\lvert")
    if (parser.is_in_probability and not has_relation) or not is_numeric or not all(map(_may_be_number, operands)):
        return False
    default = not (len(operands) == 2 and {symbol.base_name for symbol in operands} <= PROPOSITION_BASE_NAMES)
    return parser.select_interpretation(AmbiguityKind.WEDGE_AS_EXTREMUM, default)


def _may_be_number(symbol: Sym) -> bool:
    return not (symbol.font or symbol.is_bold) and (not symbol.is_capital or symbol.base_name in NUMERIC_CAPITALS)


def apply_modulus(parser: Parser, relations: list[Op]) -> list[Op]:
    r"""Return `relations` with each side reduced by the modulus if a `\pmod` is at the cursor, and
    otherwise unchanged.
    """
    if (
        parser.peek_token() != MODULUS_TOKEN
        or not relations
        or any(relation.name not in _CONGRUENCE_OP_BY_RELATION for relation in relations)
    ):
        return relations
    parser.position += 1
    modulus = parser.parse_expression()
    return [
        Op(
            _CONGRUENCE_OP_BY_RELATION[relation.name],
            tuple(Op("mod", (side, modulus)) for side in relation.args),
            offset=relation.offset,
        )
        for relation in relations
    ]
