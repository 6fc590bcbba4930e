"""Match brackets, and classify each vertical bar as an opener, a closer, a conditioning bar or an evaluation bar."""

from symbayes.parsing.command_table import ARROW_SIGNS, RELATION_SIGNS
from symbayes.parsing.tokens import BEGIN_TOKEN, CELL_TOKEN, END_TOKEN, ROW_TOKEN, WIDE_SPACE_TOKEN, Token, make_token

CLOSER_BY_OPENER = {
    "(": ")",
    "[": "]",
    "{": "}",
    r"\{": r"\}",
    r"\langle": r"\rangle",
    r"\lfloor": r"\rfloor",
    r"\lceil": r"\rceil",
    r"\lvert": r"\rvert",
    r"\lVert": r"\rVert",
    BEGIN_TOKEN: END_TOKEN,
}
CLOSER_TOKENS = frozenset(CLOSER_BY_OPENER.values())
MID_TOKEN, PARALLEL_TOKEN, EVALUATION_BAR_TOKEN = r"\mid", r"\|", r"\evaluated"
_SINGLE_BAR_TOKENS = frozenset(("|", MID_TOKEN, r"\lvert", r"\rvert"))
_BAR_TOKENS = _SINGLE_BAR_TOKENS | {PARALLEL_TOKEN, r"\lVert", r"\rVert"}
_LOOKAHEAD_TERMINATORS = frozenset((*RELATION_SIGNS, *ARROW_SIGNS, ",", ";", CELL_TOKEN, WIDE_SPACE_TOKEN))
_MAX_LOOKAHEAD_TOKENS, _MAX_LOOKAHEAD_BARS = 600, 40
"""Bounds on the search for a matching bar, which keep the total cost linear in the number of bars."""
_OPERAND_END_TOKENS = CLOSER_TOKENS | {"!", "'", r"\%", r"\infty", r"\dots", r"\ones", r"\zeros"}


def match_brackets(tokens: list[Token]) -> dict[int, int]:
    """Map the position of each opening bracket to that of its closer.

    `[0, 1)` is a pair. A brace before a table of cases may remain unmatched.
    """
    closers: dict[int, int] = {}
    stack: list[int] = []
    for position, token in enumerate(tokens):
        if token in CLOSER_BY_OPENER:
            stack.append(position)
        elif token in CLOSER_TOKENS:
            # Brackets left open inside a group or an environment remain unmatched.
            while stack and token in ("}", END_TOKEN) and CLOSER_BY_OPENER[tokens[stack[-1]]] not in (token, "}"):
                stack.pop()
            if stack and (
                CLOSER_BY_OPENER[tokens[stack[-1]]] == token or (tokens[stack[-1]] in "([" and token in ")]")
            ):
                closers[stack.pop()] = position
    return closers


def resolve_bars(tokens: list[Token]) -> list[Token]:
    """Return `tokens` with each vertical bar replaced by a token that identifies its role."""
    if _BAR_TOKENS.isdisjoint(tokens):
        return tokens
    result: list[Token] = []
    stack: list[str] = []
    position = 0
    while position < len(tokens):
        token = tokens[position]
        position += 1
        if token in _BAR_TOKENS:
            text, token_count = _classify_bar(
                tokens, position - 1, result[-1] if result else None, stack[-1] if stack else ""
            )
            position += token_count - 1
            resolved_token = make_token(text, token.offset)
            resolved_token.is_spaced, token = token.is_spaced, resolved_token
        if token in CLOSER_BY_OPENER:
            stack.append(token)
        elif token in CLOSER_TOKENS and stack:
            stack.pop()
        result.append(token)
    return result


def _classify_bar(
    tokens: list[Token], position: int, previous_token: Token | None, enclosing_opener: str
) -> tuple[str, int]:
    """Return the resolved token text of the bar at `position`, and the number of tokens that the bar spans.

    `previous_token` is the token before the bar, and `enclosing_opener` is the innermost open bracket.
    """
    bar, next_token = tokens[position], tokens[position + 1] if position + 1 < len(tokens) else ""
    is_after_operand = previous_token is not None and (
        previous_token in _OPERAND_END_TOKENS or previous_token.symbol is not None or previous_token[0].isdigit()
    )
    is_single, is_doubled = bar in _SINGLE_BAR_TOKENS, bar in _SINGLE_BAR_TOKENS and next_token in _SINGLE_BAR_TOKENS
    can_close = is_after_operand and bar not in (r"\lvert", r"\lVert")
    if can_close and enclosing_opener == r"\lvert" and is_single:
        return r"\rvert", 1
    if can_close and enclosing_opener == r"\lVert" and (is_doubled or not is_single):
        return r"\rVert", 1 + is_doubled
    later_bars = _find_later_bars(tokens, position + 1 + is_doubled)
    if not is_single:
        is_opener = (
            not is_after_operand
            or bar == r"\lVert"
            or sum(tokens[index] not in _SINGLE_BAR_TOKENS for index in later_bars) % 2
        )
        return r"\lVert" if is_opener else PARALLEL_TOKEN, 1
    single_bars = [index for index in later_bars if tokens[index] in _SINGLE_BAR_TOKENS]
    if is_doubled and (bar == next_token or bar == "|") and len(single_bars) % 2 == 0:
        if single_bars[1:] and single_bars[0] + 1 == single_bars[1]:
            return r"\lVert", 2
        if not single_bars:
            return PARALLEL_TOKEN, 2
    if not is_after_operand:
        return MID_TOKEN if previous_token in (
            "+",
            "-",
            r"\cdot",
        ) and not single_bars and not is_doubled else r"\lvert", 1
    if next_token == "_":
        return EVALUATION_BAR_TOKEN, 1
    unmatched_count = sum(tokens[index] != MID_TOKEN for index in single_bars) + (
        is_doubled and next_token != MID_TOKEN
    )
    return r"\lvert" if bar != MID_TOKEN and unmatched_count % 2 else MID_TOKEN, 1


def _find_later_bars(tokens: list[Token], start: int) -> list[int]:
    """Return the positions of the bars from `start` to the end of the operand, at the same nesting depth."""
    depth, positions = 0, []
    for position in range(start, min(len(tokens), start + _MAX_LOOKAHEAD_TOKENS)):
        token = tokens[position]
        if token in _BAR_TOKENS:
            positions += [position] * (depth == 0)
        elif token in CLOSER_BY_OPENER:
            depth += 1
        elif token in CLOSER_TOKENS:
            depth -= 1
        if (
            depth < 0
            or len(positions) > _MAX_LOOKAHEAD_BARS
            or (depth == 0 and (token in _LOOKAHEAD_TERMINATORS or token == ROW_TOKEN))
        ):
            break
    return positions
