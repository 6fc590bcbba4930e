"""Parse the atoms that do not begin with an identifier: numerals, brackets, fractions and prefix operators."""

from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING

from symbayes.expr import INFINITY, Expr, Num, Op, Sym, count_nodes, get_base_symbol, get_interval_op, is_op, mul
from symbayes.parsing import arrays, calculus, derivatives, functions, probability
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import CLOSER_BY_OPENER, EVALUATION_BAR_TOKEN
from symbayes.parsing.command_table import BIG_OPERATORS, FUNCTION_COMMANDS, RELATION_SIGNS
from symbayes.parsing.ellipsis import ELLIPSIS_NODE
from symbayes.parsing.events import RANDOM_VARIABLES, SET_OPERATORS, is_event, to_event
from symbayes.parsing.layout import OPERAND_TERMINATORS
from symbayes.parsing.tokens import BEGIN_TOKEN, PRESCRIPT_TOKEN

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

MAX_NUMERAL_DIGITS = 4000
_MAX_INTEGER_PART_NODES = 5
"""The maximum node count of a term around which square brackets may denote the integer part."""
_OPERATOR_END_TOKENS = frozenset(("}", r"\nabla", r"\int", *BIG_OPERATORS))
"""The tokens after which a bracket contains the operand of a derivative or a binder."""
_OP_BY_DELIMITER = {r"\lvert": "abs", r"\lfloor": "floor", r"\lceil": "ceil"}


def parse_numeral(parser: Parser) -> Expr:
    if (
        parser.peek_token() in "01"
        and parser.peek_token(1) == "_"
        and parser.peek_token(3)[:1].islower()
        and not parser.has_top_level_token(parser.position + 2, *RELATION_SIGNS)
    ):
        return arrays.parse_constant_array(parser)
    text = parser.consume_token()
    if len(text) > MAX_NUMERAL_DIGITS:
        raise parser.make_error(f"a numeral may have {MAX_NUMERAL_DIGITS:,} digits at most", text)
    is_applied = (
        parser.peek_token() == "("
        and parser.peek_token().offset == text.offset + 1
        and parser.has_top_level_token(parser.position, *RELATION_SIGNS)
    )
    if text == "1" and (parser.peek_token() in (r"\{", "_") or is_applied):
        return probability.parse_indicator_argument(parser)
    if "." in text:
        return Num(Fraction(text), len(text.partition(".")[2]))
    return _parse_mixed_number(parser, Num(int(text))) if parser.peek_token() == r"\frac" else Num(int(text))


def parse_bracket(parser: Parser) -> Expr:
    """Parse round, square or curly brackets as a group, a tuple, an interval, a set or an event."""
    start = parser.position
    opener, closer = parser.peek_token(), parser.tokens[parser.get_closer_position()]
    previous_token = parser.tokens[start - 1] if start else ""
    if opener == r"\{" and (result := arrays.parse_set_notation(parser, previous_token)):
        return result
    items = parser.parse_bracket_content(lambda: parser.parse_items(parser.parse_relation))
    if opener == "{" and parser.accept_token(EVALUATION_BAR_TOKEN):
        return calculus.parse_evaluation(parser, items[0])
    if (
        opener == "["
        and parser.peek_token() in ("_", "^")
        and (result := calculus.parse_evaluation_bounds(parser, items))
    ):
        return result
    if result := arrays.resolve_listed_array(parser, start, items):
        return result
    if len(items) == 1 and not is_op(items[0], "seq"):
        if CLOSER_BY_OPENER[opener] != closer:
            raise parser.make_error("this closing bracket does not match the opening bracket", closer)
        is_iverson = opener == "[" and isinstance(items[0], Op) and items[0].name in RELATION_SIGNS.values()
        is_redundant = isinstance(items[0], Sym | Num) or is_op(items[0], "neg", "div", "sqrt", "pi", "e")
        is_redundant = (
            is_redundant
            and count_nodes(items[0]) <= _MAX_INTEGER_PART_NODES
            and previous_token not in _OPERATOR_END_TOKENS
        )
        if parser.is_claim and opener in ("[", r"\{") and is_redundant and parser.peek_token() not in ("^", "_"):
            parser.resolver.record_unmodeled_ambiguity(AmbiguityKind.INTEGER_PART)
        return Op("indicator", items) if is_iverson else items[0]
    expects_set = previous_token in (r"\in", r"\notin", r"\subset", r"\subseteq", r"\times", r"\cup", r"\cap")
    expects_set |= parser.tokens[start - 2 : start] == ["_", "{"] and not parser.peek_token()
    if len(items) == 2 and (expects_set or CLOSER_BY_OPENER[opener] != closer or INFINITY in items):
        return Op(get_interval_op(opener == "(", closer == ")"), items)
    return Op("tuple", items, {"(": "round", "[": "square"}.get(opener, "") if len(items) == 2 else "")


def parse_brace(parser: Parser) -> Expr:
    if parser.peek_token(1) == BEGIN_TOKEN:
        return parse_bracket(parser) if parser.position in parser.closers else arrays.parse_braced_cases(parser)
    return parse_bracket(parser)


def parse_delimited_function(parser: Parser) -> Expr:
    name = _OP_BY_DELIMITER[parser.peek_token()]
    return Op(name, (parser.parse_bracket_content(parser.parse_expression),))


def parse_fraction(parser: Parser) -> Expr:
    if derivative := derivatives.parse_derivative_fraction(parser):
        return derivative
    if parser.consume_token() == r"\frac":
        return Op(
            "div",
            (
                parser.parse_bracket_content(parser.parse_expression),
                parser.parse_bracket_content(parser.parse_expression),
            ),
        )
    upper_argument, lower_arguments = (
        parser.parse_bracket_content(parser.parse_expression),
        parser.parse_bracket_content(parser.parse_items),
    )
    if len(lower_arguments) == 1 and not is_op(lower_arguments[0], "seq"):
        return Op("binom", (upper_argument, *lower_arguments))
    return Op("factorial", (upper_argument,)) / mul(*map(_build_factorials, lower_arguments))


def parse_combinations(parser: Parser) -> Expr:
    """Parse `{}_n C_k` as a binomial coefficient."""
    start = parser.peek_token()
    parser.accept_token(PRESCRIPT_TOKEN)
    upper_argument = parser.parse_bracket_content(parser.parse_expression) if parser.accept_token("_") else None
    if upper_argument is None or not (parser.accept_token("C") and parser.accept_token("_")):
        raise parser.make_error(
            "a subscript before a letter is supported only in the binomial coefficient {}_n C_k", start
        )
    return Op("binom", (upper_argument, parser.parse_bracket_content(parser.parse_expression)))


def parse_radical(parser: Parser) -> Expr:
    parser.position += 1
    degree = [parser.parse_bracket_content(parser.parse_expression)] if parser.peek_token() == "[" else []
    return Op("root" if degree else "sqrt", (parser.parse_bracket_content(parser.parse_expression), *degree))


def parse_negation(parser: Parser) -> Expr:
    sign = parser.consume_token()
    if sign == r"\neg":
        start, operand = parser.position, parser.parse_factor()
        is_compared = parser.peek_token() in ("<", ">", r"\le", r"\ge") or (
            parser.peek_token() == "=" and parser.peek_token(1).isdigit()
        )
        if is_compared and not is_op(operand, "not"):  # As in `\neg x > 0`.
            parser.position = start
            operand = parser.parse_relation()
        return Op("not", (to_event(operand),), "neg")
    inner_expr = parser.parse_bracket_content(parser.parse_expression)
    if not is_op(to_event(inner_expr), *SET_OPERATORS) and not (
        is_event(inner_expr) and get_base_symbol(inner_expr) not in RANDOM_VARIABLES
    ):
        raise parser.make_error(
            "a bar over an expression is supported only as the complement of an event: write a mean as a sum", sign
        )
    return Op("not", (to_event(inner_expr),), "bar")


def _parse_mixed_number(parser: Parser, integer: Num) -> Expr:
    """Return `integer` plus the proper fraction at the cursor, or `integer` alone if that fraction is a factor."""
    numerator, denominator, next_token = parser.peek_token(2), parser.peek_token(5), parser.peek_token(7)
    is_numeric = parser.peek_token(3) == parser.peek_token(6) == "}" and numerator.isdigit() and denominator.isdigit()
    if not is_numeric or next_token == "^" or (len(numerator), numerator) >= (len(denominator), denominator):
        return integer
    previous_token = parser.tokens[parser.position - 2] if parser.position > 1 else parser.tokens[-1]
    has_factors = (
        next_token.symbol or next_token in ("(", r"\frac") or previous_token.symbol or previous_token in (")", "}")
    )
    is_operand = all(not neighbor or neighbor in OPERAND_TERMINATORS for neighbor in (previous_token, next_token))
    if not parser.select_interpretation(AmbiguityKind.MIXED_NUMBER, not has_factors, retry=not is_operand):
        return integer
    return Op("add", (integer, parse_fraction(parser)))


def _build_factorials(lower_argument: Expr) -> Expr:
    """Return the factor that `lower_argument` of a multinomial coefficient contributes to the denominator."""
    if is_op(lower_argument, "seq"):
        variable, body, domain = lower_argument.args
        return Op("prod", (variable, Op("factorial", (body,)), domain))
    return Op("factorial", (lower_argument,))


def _make_constant_parser(name: str) -> Callable[[Parser], Expr]:
    def parse_constant(parser: Parser) -> Expr:
        parser.position += 1
        return Op(name)

    return parse_constant


ATOM_PARSERS: dict[str, Callable[[Parser], Expr]] = {
    **dict.fromkeys(("(", "[", "{"), parse_bracket),
    **dict.fromkeys(_OP_BY_DELIMITER, parse_delimited_function),
    **dict.fromkeys((r"\frac", r"\binom"), parse_fraction),
    **dict.fromkeys((r"\neg", r"\bar"), parse_negation),
    **dict.fromkeys(FUNCTION_COMMANDS, functions.parse_elementary_function),
    **dict.fromkeys(BIG_OPERATORS, calculus.parse_big_operator),
    **dict.fromkeys(probability.MOMENT_OP_BY_SIGN, probability.parse_moment),
    **dict.fromkeys((r"\dots", r"\vdots"), _make_constant_parser(ELLIPSIS_NODE.name)),
    **dict.fromkeys((r"\ones", r"\zeros"), arrays.parse_constant_array),
    r"\{": parse_brace,
    r"\sqrt": parse_radical,
    PRESCRIPT_TOKEN: parse_combinations,
    "_": parse_combinations,
    r"\lVert": arrays.parse_norm,
    r"\langle": arrays.parse_angle_brackets,
    BEGIN_TOKEN: arrays.parse_environment,
    r"\int": calculus.parse_integral,
    r"\lim": calculus.parse_limit,
    r"\nabla": derivatives.parse_gradient,
    r"\partial": derivatives.parse_gradient,
    r"\prob": probability.parse_probability,
    r"\kl": probability.parse_divergence,
    r"\indicator": probability.parse_indicator,
    r"\infty": _make_constant_parser("infinity"),
    r"\emptyset": _make_constant_parser("set"),
}
"""The parse function for the atom that begins with each token."""
