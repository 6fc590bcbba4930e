"""Numerals that span several tokens: scientific notation, decimal commas and repeating decimals."""

import re
from collections.abc import Iterator
from fractions import Fraction

from symbayes.analysis.conventions import INDEX_BASE_NAMES
from symbayes.parsing.ambiguity import AmbiguityResolver
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import match_brackets
from symbayes.parsing.command_table import MULTIPLICATION_SIGNS, RELATION_SIGNS
from symbayes.parsing.tokens import Token, is_numeral, make_token
from symbayes.parsing.usage import iter_top_level_positions

_MAX_EXPONENT_DIGITS = 3
_EXPONENT_LETTERS = frozenset("eE")
_SET_SIGNS = frozenset((r"\in", r"\notin", r"\subset", r"\subseteq", r"\cup", r"\cap", r"\to", r"\sim"))
"""The signs whose presence in a formula makes `(0,5)` an interval."""
_GROUP_PREFIXES = frozenset(("", "+", "-", "/", "(", ")", "{", *MULTIPLICATION_SIGNS, *RELATION_SIGNS))
"""The tokens after which parentheses are not an argument list."""
_REPEATING_DECIMAL_PATTERN = re.compile(r"([0-9]*)\.([0-9]*+)(.+)", re.DOTALL)


def join_numerals(tokens: list[Token], source: str, resolver: AmbiguityResolver) -> list[Token]:
    """Return `tokens` with each numeral such as `2e-3` or `0,5` as one operand."""
    if "," in tokens and re.search("[0-9],[0-9]", source):
        tokens = _join_decimal_commas(tokens, source, resolver)
    return tokens if _EXPONENT_LETTERS.isdisjoint(tokens) else _join_exponents(tokens, source, resolver)


def _is_contiguous(tokens: list[Token], source: str) -> bool:
    return not any(token.is_spaced for token in tokens[1:]) and " " not in source[tokens[0].offset : tokens[-1].offset]


def _join_exponents(tokens: list[Token], source: str, resolver: AmbiguityResolver) -> list[Token]:
    result = list(tokens)
    for position in range(len(tokens) - 2, 0, -1):
        if tokens[position] not in _EXPONENT_LETTERS or not is_numeral(mantissa := tokens[position - 1]):
            continue
        end = position + 2 + (tokens[position + 1] in ("+", "-"))
        exponent, next_tokens = tokens[position + 1 : end], tokens[end : end + 1]
        if end > len(tokens) or not exponent[-1].isdigit() or len(exponent[-1]) > _MAX_EXPONENT_DIGITS:
            continue
        is_coefficient = next_tokens and next_tokens[0].symbol and _is_contiguous(tokens[end - 1 : end + 1], source)
        if not _is_contiguous(tokens[position - 1 : end], source) or next_tokens == ["^"] or is_coefficient:
            continue
        # In calculus, `2e-1` equally often means twice Euler's number minus one.
        is_ambiguous = mantissa.isdigit() and mantissa != "1" and len(exponent) == 2 and tokens[position] == "e"
        has_exponentials = is_ambiguous and bool(re.search(r"e\s*\^|\\(exp|int|sum|lim)", source))
        if not is_ambiguous or resolver.select_interpretation(
            AmbiguityKind.SCIENTIFIC_NOTATION, not has_exponentials, retry=True
        ):
            texts = ("{", mantissa, r"\times", "10", "^", "{", *exponent, "}", "}")
            result[position - 1 : end] = [make_token(text, mantissa.offset) for text in texts]
    return result


def _join_decimal_commas(tokens: list[Token], source: str, resolver: AmbiguityResolver) -> list[Token]:
    """Return `tokens` with the two integers around each decimal comma joined into one numeral.

    A comma that separates values, statements, arguments or coordinates is not a decimal comma.
    """
    closers = match_brackets(tokens)
    top_level_positions = iter_top_level_positions(tokens, closers, 0, len(tokens))
    start_positions = {
        position
        for position in top_level_positions
        if _is_comma_pair(tokens, position, source) and _is_decimal_comma(tokens, position, resolver)
    }
    if _SET_SIGNS.isdisjoint(tokens):
        start_positions |= {
            position
            for position in _iter_scalar_positions(tokens, closers, 0, len(tokens), has_decimals=bool(start_positions))
            if _is_comma_pair(tokens, position, source)
            and resolver.select_interpretation(AmbiguityKind.DECIMAL_COMMA, True, retry=True)
        }
    return [
        make_token(f"{token}.{tokens[position + 2]}", token.offset) if position in start_positions else token
        for position, token in enumerate(tokens)
        if position - 1 not in start_positions and position - 2 not in start_positions
    ]


def _is_comma_pair(tokens: list[Token], position: int, source: str) -> bool:
    """Return whether two integers with a comma and no space between them start at `position`, outside a longer list."""
    parts = tokens[position : position + 3]
    return (
        parts[1:2] == [","]
        and len(parts) == 3
        and (parts[0] + parts[2]).isdigit()
        and tokens[max(position - 1, 0) : position] != [","]
        and tokens[position + 3 : position + 4] not in ([","], [r"\dots"])
        and _is_contiguous(parts, source)
    )


def _iter_scalar_positions(
    tokens: list[Token], closers: dict[int, int], start: int, end: int, *, has_decimals: bool
) -> Iterator[int]:
    """Yield the positions from `start` to `end` that are inside brackets which contain a number and not a list.

    Such brackets are the arguments of a fraction or a root, and parentheses with an integer exponent. If `has_decimals`
    is set, the formula has other decimal commas, and parentheses next to a multiplication sign are included.
    """
    denominator_position = None
    for opener in iter_top_level_positions(tokens, closers, start, end):
        if opener not in closers:
            continue
        closer, previous_token = closers[opener], tokens[opener - 1] if opener else ""
        if tokens[opener] == "(" and (previous_token in _GROUP_PREFIXES or is_numeral(previous_token)):
            next_tokens = tokens[closer + 1 : closer + 4]
            is_unit_interval = tokens[opener + 1 : closer] == ["0", ",", "1"]
            is_power = next_tokens[:1] == ["^"] and next_tokens[-1].isdigit() and (has_decimals or not is_unit_interval)
            is_scalar = is_power or (
                has_decimals and not MULTIPLICATION_SIGNS.keys().isdisjoint((previous_token, *next_tokens[:1]))
            )
        else:
            is_scalar = tokens[opener] == "{" and (
                previous_token in (r"\frac", r"\sqrt") or opener == denominator_position
            )
            denominator_position = closer + 1 if previous_token == r"\frac" else None
        if is_scalar:
            yield from iter_top_level_positions(tokens, closers, opener + 1, closer)
            yield from _iter_scalar_positions(tokens, closers, opener + 1, closer, has_decimals=has_decimals)


def _is_decimal_comma(tokens: list[Token], position: int, resolver: AmbiguityResolver) -> bool:
    previous_tokens, next_tokens = tokens[:position], tokens[position + 3 :]
    later_sign = next((sign for sign in next_tokens if sign in RELATION_SIGNS or sign == ","), ",")
    is_statement_end = later_sign != "," and any(sign in RELATION_SIGNS for sign in previous_tokens)
    if is_statement_end and not (tokens[position] == "0" and later_sign in ("=", r"\approx")):
        return False
    is_assigned = (
        len(previous_tokens) > 1 and previous_tokens[-1] in ("=", r"\ne") and previous_tokens[-2].symbol is not None
    )
    is_consecutive = tokens[position] + tokens[position + 2] in ("01", "12", "23", "10")
    is_value_list = is_assigned and (is_consecutive or previous_tokens[-2] in INDEX_BASE_NAMES)
    return resolver.select_interpretation(AmbiguityKind.DECIMAL_COMMA, not is_value_list, retry=True)


def evaluate_repeating_decimal(text: str) -> Fraction | None:
    r"""Return the value of `text`, such as `0.1\overline{6}` or `0.333...`, or `None` if it shows no period."""
    match = _REPEATING_DECIMAL_PATTERN.fullmatch(text)
    assert match is not None
    integer, prefix, period = match[1], match[2], re.sub("[^0-9]", "", match[3])
    if not period:
        # A period after a prefix must occur three times: 2.718281828... is not periodic.
        period_match = re.fullmatch(r"()([0-9]+?)\2+", prefix) or re.fullmatch(r"([0-9]*?)([0-9]+?)\2{2,}", prefix)
        if period_match is None:
            return None
        prefix, period = period_match.groups()
    scale = 10 ** len(prefix)
    return Fraction(int(f"0{integer}{prefix}"), scale) + Fraction(int(period), scale * (10 ** len(period) - 1))
