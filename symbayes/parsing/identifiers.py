"""Parse identifiers with their scripts: indices, labels, marks, primes, transposes and powers."""

import re
from functools import partial
from typing import TYPE_CHECKING

from symbayes.analysis import add_integer
from symbayes.analysis.conventions import (
    FUNCTION_BASE_NAMES,
    INDEX_BASE_NAMES,
    ITERATION_BASE_NAMES,
    ITERATION_OR_EXPONENT_BASE_NAMES,
    NEVER_EVENT_CAPITALS,
    RATE_BASE_NAMES,
    SUBSCRIPT_VARIABLE_CAPITALS,
    TRANSPOSED_CAPITALS,
)
from symbayes.expr import (
    ELEMENTWISE_OPS,
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    get_operands,
    get_symbols,
    is_op,
    is_variable,
    serialize,
    walk,
)
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import MID_TOKEN
from symbayes.parsing.command_table import FUNCTION_COMMANDS, LABEL_WORDS, RELATION_SIGNS
from symbayes.parsing.tokens import WORD_TOKEN, Token
from symbayes.parsing.usage import is_simple_argument

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

_MAX_MARK_CHARACTERS = 60
UPPER_INDEX_MARK = "()"
"""The mark of a family whose first index is written as in `x^{(i)}`."""
INDEX_PLACEHOLDER = "□"
r"""The character that represents an index in a label, as in `y_{i\cdot}`."""
LABEL_CHARACTER_BY_SIGN = {
    MID_TOKEN: "|",
    r"\setminus": "∖",
    r"\neg": "¬",
    r"\cdot": "·",
    r"\to": "→",
    r"\leftarrow": "←",
    r"\sim": "∼",
}
_LABEL_TOKENS = frozenset((WORD_TOKEN, *FUNCTION_COMMANDS, *r"\max \min \sup \inf \kl \var \cov \prob".split()))
_PLACEHOLDER_TOKENS = (r"\cdot", ".", "*")


def parse_identifier(parser: Parser) -> Expr:
    """Parse a symbol with its indices and marks. A power before the subscript applies to the indexed symbol."""
    start = parser.position
    symbol = parser.consume_token().symbol
    if symbol is None:
        parser.position = start
        raise parser.make_unexpected_token_error()
    indices: tuple[Expr, ...] = ()
    power = None
    while len(symbol.mark) < _MAX_MARK_CHARACTERS:
        next_token, brace = parser.peek_token(), parser.position + 1
        if next_token == "_" and len(indices) <= (UPPER_INDEX_MARK in symbol.mark) and not symbol.label:
            parser.position += 1
            symbol, lower_indices = _parse_subscript(parser, symbol)
            indices += lower_indices
        elif (
            next_token == "^"
            and (mark := _get_mark(parser.get_enclosed_tokens(brace)))
            and not _is_exponent(symbol, mark)
        ):
            symbol, parser.position = symbol.with_added_mark(mark), parser.closers[brace] + 1
        elif next_token == "^" and UPPER_INDEX_MARK not in symbol.mark and _is_upper_index(parser, symbol, brace):
            parser.position += 1
            is_policy = parser.get_enclosed_tokens(brace + 1) == ["π"]
            upper_index = parser.parse_bracket_content(
                partial(
                    parser.parse_bracket_content,
                    partial(parse_identifier, parser) if is_policy else parser.parse_expression,
                )
            )
            symbol, indices = symbol.with_added_mark(UPPER_INDEX_MARK), (upper_index, *indices)
        elif next_token == "^" and UPPER_INDEX_MARK not in symbol.mark and _is_function_index(parser, symbol, brace):
            parser.position += 1
            upper_index = parser.parse_bracket_content(
                parser.parse_expression
                if len(parser.get_enclosed_tokens(brace)) > 1
                else lambda: parse_identifier(parser)
            )
            symbol, indices = symbol.with_added_mark(UPPER_INDEX_MARK), (upper_index, *indices)
        elif next_token == "^" and power is None and not indices and parser.tokens[parser.closers[brace] + 1] == "_":
            power, parser.position = brace, parser.closers[brace] + 1
        elif next_token == "'" and _is_primed_identifier(parser, start):
            symbol, parser.position = symbol.with_added_mark("'"), parser.position + 1
        else:
            break
    identifier = Op("index", (symbol, *indices)) if indices else symbol
    if identifier not in parser.bound_variables:
        parser.free_variables.add(identifier)
    if power is None:
        return identifier
    saved_position, parser.position = parser.position, power
    result = parse_superscript(parser, identifier)
    parser.position = saved_position
    return _resolve_entry(parser, result)


def _resolve_entry(parser: Parser, scripted_expr: Expr) -> Expr:
    """Return `scripted`, or an entry of the transpose or the inverse if it is `A^T_{ij}` or `A^{-1}_{ij}`."""
    match scripted_expr:
        case Op("transpose" | "pow" as operator, (Op("index", (Sym() as matrix, row, column)), *exponent)):
            if not matrix.is_capital or exponent not in ([], [-ONE]):
                return scripted_expr
            default = not exponent and {serialize(row), serialize(column)} <= INDEX_BASE_NAMES
            if parser.select_interpretation(AmbiguityKind.TRANSPOSE_ENTRY, default, retry=True):
                return Op("entry", (Op(operator, (matrix, *exponent)), row, column))
    return scripted_expr


def _join_letters(tokens: list[Token]) -> str:
    """Return the text of `tokens` if they are all letters or words, and otherwise ""."""
    parts = [token.symbol.base_name if token.symbol else token[1:] if token[1:].isalpha() else "" for token in tokens]
    return "".join(parts) if all(parts) else ""


def _get_label(tokens: list[Token]) -> str:
    text = _join_letters(tokens)
    if len(tokens) == 1 and tokens[0] in _LABEL_TOKENS:
        return text.upper() if tokens[0] == r"\kl" else text
    if tokens in (["*"], ["+"], ["-"], [r"\cdot"], [r"\perp"]):
        return tokens[0]
    if len(text) < 2 or not text.isascii() or not all(len(token) == 1 for token in tokens):
        return ""
    return text if text in LABEL_WORDS or (text.isupper() and not set(text) <= SUBSCRIPT_VARIABLE_CAPITALS) else ""


def _get_mark(tokens: list[Token]) -> str:
    if tokens in (["*"], ["*", "*"]):
        return "".join(tokens)
    tokens = tokens[1:-1] if tokens[:1] == ["("] and tokens[-1] == ")" else tokens
    label = _get_label(tokens) if tokens and tokens[0].symbol else ""
    return label if len(label) > 1 and (tokens[0] == WORD_TOKEN or label in LABEL_WORDS or len(label) > 2) else ""


def _is_exponent(symbol: Sym, word: str) -> bool:
    """Return whether the superscript `word` on `symbol` is an exponent of e, not a mark such as "new"."""
    return symbol == Sym("e") and word.isalpha() and word not in LABEL_WORDS


def _parse_subscript(parser: Parser, symbol: Sym) -> tuple[Sym, tuple[Expr, ...]]:
    tokens = parser.get_enclosed_tokens(parser.position)
    if not tokens:
        parser.position += 2
        return symbol, ()
    label, label_indices = _get_label(tokens), tuple[Expr, ...]()
    is_arithmetic = parser.has_top_level_token(parser.position, "+", "-") or (
        tokens[0].isdigit() and tokens[-1] in INDEX_BASE_NAMES
    )
    is_pattern = parser.has_top_level_token(
        parser.position, r"\to", r"\leftarrow", r"\sim", *() if is_arithmetic else _PLACEHOLDER_TOKENS
    )
    if not label and (is_pattern or MID_TOKEN in tokens or tokens[0] in (r"\setminus", r"\neg")):
        label, label_indices = _parse_literal_subscript(
            parser, symbol, has_indices=is_pattern and MID_TOKEN not in tokens
        )
    if not label:
        return symbol, parser.parse_bracket_content(lambda: parse_indices(parser, symbol))
    parser.position = parser.get_closer_position() + 1
    return Sym(symbol.base_name, symbol.font, symbol.accent, label, symbol.mark), label_indices


def _parse_literal_subscript(parser: Parser, symbol: Sym, *, has_indices: bool) -> tuple[str, tuple[Expr, ...]]:
    r"""Parse a subscript such as `a|b` or `i \to j` into a label and its indices.

    Raise `ParseError` if the label would hide a bound variable.
    """
    tokens = parser.get_enclosed_tokens(parser.position)
    label, label_indices = "", list[Expr]()
    for token in tokens:
        is_bound = token.symbol in parser.bound_variables
        if has_indices and (is_bound or token in INDEX_BASE_NAMES or re.fullmatch("[0-9]{1,2}", token)):
            label, label_indices = label + INDEX_PLACEHOLDER, [*label_indices, token.symbol or Num(int(token))]
        elif is_bound or (token in RELATION_SIGNS and token not in LABEL_CHARACTER_BY_SIGN):
            raise parser.make_error(
                "a subscript that is a label cannot contain a relation or a bound variable", tokens[0]
            )
        else:
            label += (
                token.symbol.base_name if token.symbol else LABEL_CHARACTER_BY_SIGN.get(token, token.replace(".", "·"))
            )
    if label_indices and symbol.is_bold and "·" in label:
        raise parser.make_error(
            "a dot that selects an entire row or column is not supported: write the entries with indices", tokens[0]
        )
    return label, tuple(label_indices)


def parse_indices(parser: Parser, symbol: Sym | None = None) -> tuple[Expr, ...]:
    """Parse indices such as `ij`, `i,j`, `i+1` or `12`. Juxtaposed letters are separate indices."""
    tokens = parser.tokens[parser.position : parser.end]
    counts_from_zero = len(tokens) == 1 and ("00" in parser.token_set or "01" in parser.token_set)
    pair_pattern = "[0-4]{2}" if counts_from_zero else "[1-4]{2}|0[0-9]"
    is_pair = len(tokens) == 1 and re.fullmatch(pair_pattern, tokens[0]) and symbol != Sym("χ")
    is_pair = is_pair and (r"\dots" not in parser.token_set or parser.has_usage("matrices"))
    is_sequence = parser.has_usage("one index", symbol) and not parser.has_usage("matrices")
    is_two_digit_number = is_sequence and not parser.has_usage("several indices", symbol)
    if is_pair and parser.select_interpretation(
        AmbiguityKind.TWO_DIGIT_INDEX, not is_two_digit_number, is_uncertain=is_sequence, retry=True
    ):
        return tuple(Num(int(digit)) for digit in parser.consume_token())
    if parser.peek_token() in ("<", r"\le"):
        is_strict = parser.consume_token() == "<"
        return (Op("range", (ONE, add_integer(parser.parse_expression(), -is_strict))),)
    if any(
        parser.tokens[position] in (",", "+", "-", "/", ":", r"\times", "(")
        for position in parser.iter_top_level_positions()
    ):
        items = parser.parse_items(lambda: _parse_index(parser))
        is_juxtaposed = [len(items) > 1 and all(map(is_variable, get_operands(item, "mul"))) for item in items]
        return tuple(
            index
            for item, is_split in zip(items, is_juxtaposed, strict=True)
            for index in (get_operands(item, "mul") if is_split else [item])
        )
    indices = []
    while parser.is_at_factor():
        is_scaled = (
            parser.peek_token() in ("2", "3", "4") and parser.peek_token(1) in INDEX_BASE_NAMES and len(tokens) == 2
        )
        default = is_scaled and not parser.has_usage("matrices") and f"_{{1{tokens[1]}}}" not in "".join(parser.tokens)
        default = default and (tokens[1] in "nkm" or is_sequence or r"\dots" in parser.token_set)
        if is_scaled and parser.select_interpretation(AmbiguityKind.SCALED_INDEX, default, retry=True):
            return (parser.parse_term(),)
        indices.append(
            parser.parse_postfix_operators(parse_identifier(parser))
            if parser.peek_token().symbol
            else parser.parse_factor()
        )
    if not indices:
        raise parser.make_unexpected_token_error()
    return tuple(indices)


def _parse_index(parser: Parser) -> Expr:
    first_index = parser.parse_expression()
    return Op("range", (first_index, parser.parse_expression())) if parser.accept_token(":") else first_index


def _is_upper_index(parser: Parser, symbol: Sym, brace: int) -> bool:
    tokens = parser.get_enclosed_tokens(brace)
    if tokens[:1] not in (["("], ["["]) or parser.closers.get(brace + 1) != brace + len(tokens) or symbol == Sym("e"):
        return False
    inner_tokens = tokens[1:-1]
    if len(inner_tokens) != 1 and not _is_unit_offset(inner_tokens):
        return False
    has_unindexed_use = sum(token == symbol.base_name for token in parser.tokens) > "".join(parser.tokens).count(
        f"{symbol.base_name}^{{("
    )
    is_uncertain = len(inner_tokens) > 1 or (has_unindexed_use and parser.is_claim)
    subject, default = serialize(symbol), len(inner_tokens) == 1 or _is_iteration_index(inner_tokens)
    if parser.resolver.is_primary_selected(AmbiguityKind.UPPER_INDEX, subject):
        return True  # If `w^{(m)}` is indexed, so is `w^{(m-1)}`.
    return parser.select_interpretation(
        AmbiguityKind.UPPER_INDEX, default, subject=subject, is_uncertain=is_uncertain, retry=True
    )


def _is_unit_offset(script: list[Token]) -> bool:
    return len(script) == 3 and script[1] in "+-" and script[2] == "1"


def _is_iteration_index(script: list[Token]) -> bool:
    """Return whether `script` is an iteration index such as `t + 1`, rather than an exponent such as `n - 1`."""
    return script[0] in ITERATION_BASE_NAMES or (script[0] in ITERATION_OR_EXPONENT_BASE_NAMES and script[1] == "+")


def _is_function_index(parser: Parser, symbol: Sym, brace: int) -> bool:
    r"""Return whether the superscript at `brace` indexes a function, as in `V^\pi(s)`.

    A bracket around a single identifier or a list is not a factor.
    """
    script, opener = parser.get_enclosed_tokens(brace), parser.closers[brace] + 1
    if not (len(script) == 1 or _is_unit_offset(script)) or script[0].symbol is None:
        return False
    if script[0].symbol.base_name == "T" or symbol == Sym("e"):
        return False
    if parser.tokens[opener] != "(" or opener not in parser.closers or parser.tokens[parser.closers[opener] + 1] == "^":
        return False
    if not is_simple_argument(parser.tokens, parser.closers, opener) or parser.has_usage("array", symbol):
        return False
    is_ambiguous = len(script) > 1 or script[0] in ("n", "N")
    default = len(script) > 1 and _is_iteration_index(script)
    return not is_ambiguous or parser.select_interpretation(
        AmbiguityKind.FUNCTION_INDEX, default, subject=serialize(symbol), retry=True
    )


def _is_primed_identifier(parser: Parser, start: int) -> bool:
    """Return whether the prime after the identifier at `start` is part of the name, not a transpose or a derivative."""
    symbol = parser.tokens[start].symbol
    assert symbol is not None
    scripts_end = parser.find_scripts_end(parser.position)
    next_token = parser.tokens[scripts_end if scripts_end < parser.end else -1]
    if symbol.with_added_mark("'") in parser.bound_variables:
        return True
    if next_token == "(" and is_derivative(parser, symbol, scripts_end):
        return False
    has_next_operand = (bool(next_token.symbol) and next_token != WORD_TOKEN) or next_token in ("(", "[")
    previous_symbol = parser.tokens[start - 1].symbol if start else None
    is_array = symbol.is_bold or symbol.is_capital or parser.has_usage("array", symbol)
    if not has_next_operand and not (previous_symbol and is_array):
        default = symbol.is_capital and symbol.base_name not in NEVER_EVENT_CAPITALS
    else:
        default = is_array or bool(next_token.symbol and (next_token.symbol.is_capital or next_token.symbol.is_bold))
        default = default or next_token in ("β", parser.tokens[start])
        default = default and (next_token not in ("P", "E", "N") or parser.has_usage("array", symbol))
    if parser.resolver.is_primary_selected(AmbiguityKind.PRIME_AS_TRANSPOSE, serialize(symbol)):
        return False  # In `X (X'X)^{-1} X'` the last prime has the same meaning as the first.
    # In `a'b = b'a` either both primes are transposes or neither is.
    subject = "" if has_next_operand and not default and not is_array else serialize(symbol)
    return not parser.select_interpretation(AmbiguityKind.PRIME_AS_TRANSPOSE, default, subject=subject, retry=True)


def is_derivative(parser: Parser, symbol: Sym, opener: int) -> bool:
    """Return whether the primed `symbol` before the bracket at `opener` denotes a derivative.

    `f'(x)` is a derivative, whereas `X'(y - X b)` is a product with a transpose.
    """
    if symbol.is_bold and parser.get_enclosed_tokens(opener) == ["t"]:
        return True
    if parser.has_usage("array", symbol):
        return False
    # A matrix is not multiplied by a single bracketed scalar, as in `M'(t)`.
    is_at_point = parser.get_enclosed_tokens(opener) in (["t"], ["s"], ["0"]) and not symbol.is_bold
    if is_at_point or parser.has_usage("defined", symbol) or parser.has_usage("called", symbol):
        return True
    is_value = parser.has_usage("value", symbol) or parser.has_usage("stated", symbol)
    return not (
        symbol.is_bold
        or symbol.base_name in TRANSPOSED_CAPITALS
        or (is_value and (symbol.is_capital or symbol.base_name not in FUNCTION_BASE_NAMES))
    )


def parse_prime(parser: Parser, base: Expr) -> Expr:
    """Parse a prime that is not part of an identifier, as the transpose or the derivative of `base`."""
    prime = parser.consume_token()
    symbols = [node for node in walk(base) if isinstance(node, Sym)]
    has_arrays = is_op(base, "tuple", "matrix") or any(symbol.is_bold or symbol.is_capital for symbol in symbols)
    has_functions = any(is_op(node, "call", "div", *ELEMENTWISE_OPS) for node in walk(base))
    is_array = any(symbol.is_bold for symbol in symbols) or (
        not has_functions
        and (has_arrays or parser.has_usage("matrices") or (is_op(base, "add") and parser.is_at_factor()))
    )
    if not is_variable(base) and not is_array:
        free_variables = get_free_variables(base)
        variables = [variable for variable in parser.bound_variables[-1:] if variable in free_variables] or (
            free_variables if len(free_variables) == 1 else []
        )
        if len(variables) != 1:
            raise parser.make_error(
                "the variable of this derivative cannot be inferred from a prime: write d/dx", prime
            )
        return Op("deriv", (base, variables[0]), "d")
    return Op("transpose", (base,), "prime")


def parse_superscript(parser: Parser, base: Expr) -> Expr:
    """Parse the superscript at the cursor and apply it to `base`."""
    tokens, end = parser.get_enclosed_tokens(parser.position), parser.get_closer_position()
    is_inverse = tokens[:1] == ["-"] and len(tokens) == 2
    sign = tokens[-1] if len(tokens) == 1 + is_inverse else None
    result: Expr | None = None
    if not tokens:
        result = base
    elif sign is not None and _is_transpose(parser, base, sign, end):
        style = "inverse" if is_inverse else ""
        result = Op("transpose", (Op("pow", (base, -ONE)) if is_inverse else base,), style)
    elif tokens in (["+"], ["-"]) and _is_signed_part(parser, base, end):
        result = Op("relu", (base if tokens == ["+"] else -base,))
    elif tokens in ([r"\dagger"], ["+"]) and not isinstance(base, Num):
        result = Op("pinv", (base,))
    elif tokens == [r"\circ"] and isinstance(base, Num) and parser.tokens[end + 1] not in ("C", "F"):
        result = base * Op("pi") / 180
    elif tokens in (["-", "1", "T"], ["-", "1", r"\top"], ["T", "-", "1"], [r"\top", "-", "1"]) and _has_bold_symbol(
        base
    ):
        result = Op("pow", (base, -ONE)).T
    elif (power := _find_transposed_power(parser, base, tokens)) is not None:
        result = Op("pow", (base, power)).T
    elif tokens == [r"\complement"]:
        result = Op("not", (base,))
    if result is None:
        exponent = parser.parse_bracket_content(parser.parse_expression)
        return Op("exp", (exponent,), "e") if is_op(base, "e") else Op("pow", (base, exponent))
    parser.position = end + 1
    return result


def _find_transposed_power(parser: Parser, base: Expr, script: list[Token]) -> Expr | None:
    """Return the integer of a superscript `script` such as `2T` if it transposes a power of `base`, or `None`."""
    match script:
        case [digits, sign] | ["-", digits, sign] if digits.isdigit() and len(digits) < 3:
            power = -Num(int(digits)) if script[0] == "-" else Num(int(digits))
        case _:
            return None
    if sign == r"\top" or sign.symbol == Sym("T", "sf"):
        return power
    symbol = get_base_symbol(base)
    if sign != "T" or symbol is None or not symbol.is_capital:
        return None
    # A T that also occurs outside superscripts is a number, such as a time horizon.
    is_only_in_superscripts = parser.tokens.count(sign) == len(re.findall(r"\^\{-?[0-9]*T\}", "".join(parser.tokens)))
    is_number = not is_only_in_superscripts or parser.has_usage("stated", sign.symbol)
    default = not is_number and (symbol.is_bold or parser.has_usage("matrices"))
    return power if parser.select_interpretation(AmbiguityKind.TRANSPOSED_POWER, default, retry=True) else None


def _has_bold_symbol(expr: Expr) -> bool:
    return any(isinstance(node, Sym) and node.is_bold for node in walk(expr))


def _is_signed_part(parser: Parser, base: Expr, end: int) -> bool:
    """Return whether the superscript sign that closes at `end` denotes the positive or the negative part of `base`."""
    symbols = get_symbols(base)
    if not symbols or _has_bold_symbol(base) or any(parser.has_usage("array", symbol) for symbol in symbols):
        return False
    if is_variable(base) and not symbols[0].is_capital and parser.tokens[end + 1] == ")":
        raise parser.make_error(r"a one-sided limit must be written with \lim, as in \lim_{t \to x^+} f(t)")
    is_scalar = not all(symbol.is_capital for symbol in symbols) or parser.has_usage("moments") or is_op(base, "add")
    default = (is_scalar and not parser.has_usage("matrices")) or "^{-}" in "".join(parser.tokens)
    return parser.select_interpretation(AmbiguityKind.POSITIVE_PART, default, retry=True)


def _is_transpose(parser: Parser, base: Expr, sign: Token, end: int) -> bool:
    if sign == r"\top" or sign.symbol == Sym("T", "sf"):
        return True
    symbol = get_base_symbol(base)
    if (
        sign.symbol
        and sign.symbol.base_name == "H"
        and _has_bold_symbol(base)
        and sign.symbol not in parser.free_variables
    ):
        return parser.select_interpretation(AmbiguityKind.SUPERSCRIPT_H, True, retry=True)
    if sign == r"\trace" or (sign == "T" and base in (ZERO, ONE) and parser.tokens[end + 1][:1] not in "+-=)"):
        return True
    if (
        sign == "t"
        and (is_op(base, "tuple", "matrix") or (symbol and symbol.is_bold))
        and not parser.has_usage("stated", sign.symbol)
    ):
        is_only_in_superscripts = parser.tokens.count(sign) == "".join(parser.tokens).count("^{t}")
        return Sym("t") not in parser.bound_variables and parser.select_interpretation(
            AmbiguityKind.SUPERSCRIPT_LOWERCASE_T, is_only_in_superscripts, retry=True
        )
    if sign.symbol is None or sign.symbol.base_name != "T" or isinstance(base, Num) or is_op(base, "e"):
        return False
    if not parser.has_usage("value", sign.symbol) or _has_bold_symbol(base):
        return True
    next_token = parser.tokens[end + 1]
    is_rate = symbol.base_name in RATE_BASE_NAMES if symbol else is_op(base, "add") and ONE in base.args
    default = bool(symbol and (symbol.is_capital or parser.has_usage("array", symbol))) or (
        (next_token.symbol is not None or next_token == "(") and not is_rate
    )
    return parser.select_interpretation(AmbiguityKind.SUPERSCRIPT_T, default, retry=True)
