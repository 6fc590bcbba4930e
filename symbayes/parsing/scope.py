r"""Determine the extent of the unbracketed operand of a prefix operator such as `\prod_i`, `\lim` or `\log`."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from symbayes.analysis.conventions import INDEX_BASE_NAMES, LOOP_INDEX_BASE_NAMES
from symbayes.expr import ONE, Expr, Num, Op, get_base_symbol, get_symbols, is_op
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import CLOSER_TOKENS, MID_TOKEN
from symbayes.parsing.command_table import BIG_OPERATORS, FUNCTION_COMMANDS, MULTIPLICATION_SIGNS
from symbayes.parsing.layout import OPERAND_TERMINATORS, is_prose
from symbayes.parsing.tokens import Token

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

_MAX_LOOKAHEAD_TOKENS = 300
_ADDITIVE_SIGNS = ("+", "-", r"\pm", r"\mp")
_BINDING_SIGNS = frozenset((*BIG_OPERATORS, r"\lim"))
_SCOPE_TERMINATORS = frozenset((*OPERAND_TERMINATORS, *CLOSER_TOKENS, MID_TOKEN))
_TRIGONOMETRIC_FUNCTIONS = frozenset("sin cos tan cot sec csc sinh cosh tanh".split())
_NONLINEAR_BINDER_LABELS = {"prod": "a product sign", "max_over": "max", "min_over": "min", "sum": "a sum that divides"}
"""The description of each binder whose value depends on whether a constant factor is inside its body."""


def _find_operand_end(parser: Parser, start: int, end: int, *, stop_at_sign: bool) -> int:
    """Return the end position, at most `end`, of the sum that begins at `start`, or of its first term if
    `stop_at_sign`.
    """
    for position in parser.iter_top_level_positions(start, end):
        token = parser.tokens[position]
        is_binary = position > start and parser.tokens[position - 1] not in (
            *MULTIPLICATION_SIGNS,
            "/",
            *FUNCTION_COMMANDS,
        )
        if token in _SCOPE_TERMINATORS or is_prose(token) or (stop_at_sign and is_binary and token in _ADDITIVE_SIGNS):
            return position
    return end


def _is_rebinding(parser: Parser, position: int, base_names: Collection[str]) -> bool:
    """Return whether the binder at `position` rebinds one of `base_names`, as a sum or product without
    a subscript may.
    """
    scripts = range(position + 1, parser.find_scripts_end(position + 1))
    subscript = next((start for start in scripts if parser.tokens[start] == "_"), None)
    if subscript is None:
        return parser.tokens[position] in (r"\sum", r"\prod")
    first_symbol = next((token.symbol for token in parser.get_enclosed_tokens(subscript + 1) if token.symbol), None)
    return first_symbol is not None and first_symbol.base_name in base_names


def _find_last_use(parser: Parser, base_names: Collection[str], end: int) -> int | None:
    """Return the position of the last free symbol with one of `base_names` from the cursor to `end`, or `None`."""
    position, last_use = parser.position, None
    while position < end:
        token = parser.tokens[position]
        if token in _BINDING_SIGNS and _is_rebinding(parser, position, base_names):
            position = _find_operand_end(parser, parser.find_scripts_end(position + 1), end, stop_at_sign=True)
            continue
        if token.symbol and token.symbol.base_name in base_names:
            last_use = position
        position += 1
    return last_use


def parse_binder_body(parser: Parser, name: str, variables: Sequence[Expr], *, previous_token: str = "") -> Expr:
    """Parse the body of the binder `name` over `variables`, which is empty if the subscript names no variable.

    `previous_token` is the token before the binder. After a slash or a function, the scope of a sum also affects the
    value.
    """
    base_names = {symbol.base_name for symbol in map(get_base_symbol, variables) if symbol}
    was_free = not parser.free_variables.isdisjoint(variables)
    if name == "sum" and previous_token in FUNCTION_COMMANDS:
        first_term = parser.parse_signed_operand(
            lambda: parser.parse_term(lambda _: _is_inner_sum_end(parser, base_names))
        )
    elif name in _NONLINEAR_BINDER_LABELS and (name != "sum" or previous_token == "/"):
        first_term = _parse_first_term(parser, name, base_names or LOOP_INDEX_BASE_NAMES)
    else:
        first_term = parser.parse_signed_operand(parser.parse_term)
    terms = [first_term]
    while parser.peek_token() in ("+", "-"):
        limit = min(parser.end, parser.position + _MAX_LOOKAHEAD_TOKENS)
        is_used = _find_last_use(
            parser, base_names, _find_operand_end(parser, parser.position, limit, stop_at_sign=False)
        )
        if not _is_term_in_body(parser, name, is_used=is_used is not None, was_free=was_free):
            break
        terms.append(parser.parse_signed_operand(parser.parse_term))
    return Op("add", tuple(terms)) if len(terms) > 1 else terms[0]


def _is_inner_sum_end(parser: Parser, base_names: Collection[str]) -> bool:
    r"""Return whether the cursor is at the dot of `\log \sum_i a_i \cdot c`, after which `base_names` do not occur."""
    if parser.peek_token() not in MULTIPLICATION_SIGNS:
        return False
    end = _find_operand_end(parser, parser.position, parser.end, stop_at_sign=True)
    return _find_last_use(parser, base_names, end) is None and parser.select_interpretation(
        AmbiguityKind.INNER_SUM_SCOPE, bool(base_names), retry=True
    )


def _is_term_in_body(parser: Parser, name: str, *, is_used: bool, was_free: bool) -> bool:
    """Return whether the term at the cursor is in the body of the binder `name`.

    `is_used` is true if the bound variable occurs after the cursor. `was_free` is true if that variable was free before
    the binder.
    """
    if name.startswith("arg") and is_used:
        return True
    if name.startswith("arg"):
        return parser.select_interpretation(
            AmbiguityKind.ARGMAX_SCOPE, parser.peek_token(1) not in (r"\argmax", r"\argmin"), retry=True
        )
    default = name in ("max_over", "min_over", "limit") and not was_free
    return is_used and parser.select_interpretation(AmbiguityKind.BINDER_TERMS, default, retry=True)


def _parse_first_term(parser: Parser, name: str, base_names: Collection[str]) -> Expr:
    end = _find_operand_end(parser, parser.position, parser.end, stop_at_sign=True)
    last_use = _find_last_use(parser, base_names, end)

    def is_body_end(factors: Sequence[Expr]) -> bool:
        has_sign = parser.peek_token() in (*MULTIPLICATION_SIGNS, "/")
        if not (has_sign or parser.is_at_factor()) or (last_use is not None and parser.position <= last_use):
            return False
        if parser.peek_token(has_sign) in (*BIG_OPERATORS, r"\int"):
            return parser.select_interpretation(
                AmbiguityKind.NESTED_BINDER, True, label=_NONLINEAR_BINDER_LABELS[name], retry=name == "sum"
            )
        if last_use is None and parser.peek_token() not in MULTIPLICATION_SIGNS:
            return False
        is_inside = _is_likelihood_factor(parser, factors, end) if name == "prod" else name == "sum" and not has_sign
        default = last_use is not None and not is_inside
        return parser.select_interpretation(
            AmbiguityKind.BINDER_LAST_FACTOR, default, subject=_NONLINEAR_BINDER_LABELS[name], retry=True
        )

    return parser.parse_signed_operand(lambda: parser.parse_term(is_body_end))


def _is_likelihood_factor(parser: Parser, factors: Sequence[Expr], end: int) -> bool:
    r"""Return whether the factor at the cursor is juxtaposed with `factors` and shares a parameter with one of them.

    This is true for the `e^{-\lambda}` after `\prod_i \lambda^{x_i}`, but not for a prior such as `p(\lambda)`.
    """
    next_token = parser.peek_token()
    is_applied = (next_token.symbol or next_token == r"\prob") and parser.tokens[
        parser.find_scripts_end(parser.position + 1, "_")
    ] == "("
    if next_token in MULTIPLICATION_SIGNS or next_token.is_spaced or is_applied:
        return False
    remaining_symbols = {token.symbol for token in parser.tokens[parser.position : end]}
    return any(symbol in remaining_symbols for factor in factors for symbol in get_symbols(factor))


def parse_function_operand(parser: Parser, name: str) -> Expr:
    """Parse the argument of the elementary function `name`, with or without brackets."""
    if parser.peek_token() in ("(", "[", r"\{", "{"):
        return _parse_bracketed_operand(parser, name)
    start = parser.peek_token()
    return _extend_operand(parser, name, parser.parse_signed_operand(parser.parse_factor), start, is_forced=False)


def _extend_operand(parser: Parser, name: str, first_factor: Expr, start: Token, *, is_forced: bool) -> Expr:
    """Parse the part of the argument of the function `name` that follows `first_factor`.

    If `is_forced` is set, the next factor or divisor is always part of the argument.
    """
    factors = [first_factor, parser.parse_factor()] if is_forced and parser.is_at_factor() else [first_factor]
    while parser.is_at_factor() and _is_factor_in_operand(parser, name, factors):
        factors.append(parser.parse_factor())
    operand = parser.build_product(factors, "", start)
    if parser.peek_token() != "/" or parser.peek_token(1) in FUNCTION_COMMANDS:
        return operand
    # `\sin x / x` does not mean the sine of 1, and `\log 1/p` does not mean 0.
    is_self_quotient = operand == parser.peek_token(3 if parser.peek_token(1) == r"\sqrt" else 1).symbol
    default = operand == ONE or not (is_self_quotient or is_op(operand, "abs") or isinstance(operand, Num))
    if not is_forced and not parser.select_interpretation(
        AmbiguityKind.FUNCTION_SLASH, default, subject=name, retry=True
    ):
        return operand
    parser.position += 1
    return parser.parse_divisor([operand], "", start)[0]


def _parse_bracketed_operand(parser: Parser, name: str) -> Expr:
    is_spaced = parser.source[parser.peek_token().offset - 1].isspace()
    start, operand = parser.peek_token(), parser.parse_bracket_content(parser.parse_expression)
    if parser.peek_token() == "!":
        return parser.parse_postfix_operators(operand)
    if name == "log" and parser.peek_token() == "^":
        default = parser.get_enclosed_tokens(parser.position + 1) != ["2"]
        if parser.select_interpretation(AmbiguityKind.LOG_POWER, default, retry=True):
            return parser.parse_postfix_operators(operand)
    if not is_op(operand, "add") or (name not in _TRIGONOMETRIC_FUNCTIONS and name != "trace" and not is_spaced):
        return operand
    next_token = parser.peek_token()
    has_factor = (
        parser.is_at_factor() and (next_token.symbol is not None or next_token == "(") and not next_token.is_spaced
    )
    if not (has_factor or next_token == "/" or (next_token == "^" and name == "exp")):
        return operand
    # A bracket of index letters multiplies the angle after it, as in `\cos (2n + 1) \pi`.
    default = (
        has_factor
        and name in _TRIGONOMETRIC_FUNCTIONS
        and all(symbol.base_name in INDEX_BASE_NAMES - {"t"} for symbol in get_symbols(operand))
    )
    if not parser.select_interpretation(AmbiguityKind.FUNCTION_BRACKET, default, subject=name, retry=True):
        return operand
    return _extend_operand(parser, name, parser.parse_postfix_operators(operand), start, is_forced=True)


def _is_factor_in_operand(parser: Parser, name: str, factors: Sequence[Expr]) -> bool:
    """Return whether the factor at the cursor belongs to the argument of `name`, which so far is `factors`."""
    next_token, last_factor = parser.peek_token(), factors[-1]
    is_angle = name in _TRIGONOMETRIC_FUNCTIONS and not any(map(get_symbols, factors))
    if is_op(last_factor, "prod") and next_token not in FUNCTION_COMMANDS:
        default = True
    elif next_token.symbol or next_token in (r"\sqrt", r"\prob"):
        if isinstance(last_factor, Num) and not next_token.is_spaced:
            return True
        is_complete_operand = is_op(last_factor, "div", "abs", "sum", "integral") or (
            name in _TRIGONOMETRIC_FUNCTIONS and next_token == "e"
        )
        default = not next_token.is_spaced and (is_angle or not is_complete_operand)
    elif next_token in (
        "(",
        r"\frac",
        r"\lvert",
        r"\lVert",
        r"\binom",
        r"\prod",
        r"\exp",
        r"\det",
        r"\expect",
        r"\var",
    ):
        default = is_angle and not next_token.is_spaced and next_token in ("(", r"\frac", r"\lvert")
    else:
        return False
    return parser.select_interpretation(AmbiguityKind.FUNCTION_SCOPE, default, subject=name, retry=True)
