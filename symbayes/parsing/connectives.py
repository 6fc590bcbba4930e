"""Resolve signs and words that occur between two operands but join or qualify entire statements."""

from collections.abc import Iterator

from symbayes.expr import Sym
from symbayes.parsing.ambiguity import AmbiguityResolver
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import CLOSER_BY_OPENER, CLOSER_TOKENS, MID_TOKEN, match_brackets
from symbayes.parsing.command_table import ARROW_SIGNS, RELATION_SIGNS
from symbayes.parsing.layout import BREAK_TOKEN, SEPARATOR_TOKENS, is_prose
from symbayes.parsing.tokens import (
    CELL_TOKEN,
    DIFFERENTIAL_TOKEN,
    MODULUS_TOKEN,
    ROW_TOKEN,
    WORD_TOKEN,
    Token,
    get_phrase,
    make_symbol_token,
    make_token,
)
from symbayes.parsing.usage import iter_top_level_positions

_CONNECTIVE_BY_SIGN = {r"\cap": Sym("and", "text"), r"\cup": Sym("or", "text")}
_STATEMENT_TERMINATORS = frozenset((",", ";", ":", MID_TOKEN, BREAK_TOKEN, CELL_TOKEN, ROW_TOKEN, *ARROW_SIGNS))
_ORDER_SIGNS = frozenset(("<", ">", r"\le", r"\ge"))
_RANGE_SIGNS = _ORDER_SIGNS | {r"\in", r"\ne"}


def resolve_if_then(tokens: list[Token]) -> list[Token]:
    """Return `tokens` with "if A then B" as an implication."""
    if not tokens or get_phrase(tokens[0]) != "if":
        return tokens
    position = next((position for position, token in enumerate(tokens) if get_phrase(token) == "then"), None)
    if position is None:
        return tokens
    return [*tokens[1:position], make_token(r"\implies", tokens[position].offset), *tokens[position + 1 :]]


def resolve_connectives(
    tokens: list[Token], source: str, resolver: AmbiguityResolver, *, is_claim: bool
) -> list[Token]:
    """Return `tokens` with a distinct token for each sign that acts on statements.

    If `is_claim` is false, as in a document, an arrow between relations may also denote a limit and is not replaced.
    """
    if not _CONNECTIVE_BY_SIGN.keys().isdisjoint(tokens):
        tokens = _replace_logical_signs(tokens, source)
    if WORD_TOKEN in tokens:
        tokens = _remove_separators_around_or(tokens)
    if r"\bmod" in tokens:
        tokens = _resolve_congruences(tokens, source, resolver)
    if is_claim and r"\to" in tokens:
        tokens = _resolve_arrows(tokens, resolver)
    return _separate_range(tokens, resolver) if is_claim and not _RANGE_SIGNS.isdisjoint(tokens) else tokens


def _iter_statements(tokens: list[Token]) -> Iterator[list[int]]:
    """Yield the positions outside brackets of each statement in `tokens`."""
    positions: list[int] = []
    for position in iter_top_level_positions(tokens, match_brackets(tokens), 0, len(tokens)):
        if tokens[position] in _STATEMENT_TERMINATORS or is_prose(tokens[position]):
            yield positions
            positions = []
        else:
            positions.append(position)
    yield positions


def _remove_separators_around_or(tokens: list[Token]) -> list[Token]:
    or_positions = {position for position, token in enumerate(tokens) if get_phrase(token) == "or"}
    neighbor_positions = {position + offset for position in or_positions for offset in (-1, 1)}
    neighbor_positions |= {position - 2 for position in or_positions if tokens[position - 1] == BREAK_TOKEN}
    return [
        token
        for position, token in enumerate(tokens)
        if not (position in neighbor_positions and token in SEPARATOR_TOKENS)
    ]


def _resolve_congruences(tokens: list[Token], source: str, resolver: AmbiguityResolver) -> list[Token]:
    r"""Mark the `\mod` of `a \equiv b \mod n`, which applies to both sides."""
    result = list(tokens)
    for position, token in enumerate(tokens[:-1]):
        if token == "(" and tokens[position + 1] == r"\bmod":
            result[position : position + 2] = [make_token(MODULUS_TOKEN, token.offset), token]
    for positions in _iter_statements(tokens):
        sign_positions = [position for position in positions if tokens[position] in RELATION_SIGNS]
        modulus_positions = [position for position in positions if tokens[position] == r"\bmod"]
        if (
            sign_positions
            and len(modulus_positions) == 1
            and modulus_positions[0] > sign_positions[-1]
            and tokens[sign_positions[0]] in ("=", ":=", r"\ne")
        ):
            is_equivalence = any(sign in source[tokens[sign_positions[0]].offset :][:12] for sign in (r"\equiv", "≡"))
            if resolver.select_interpretation(AmbiguityKind.MOD_AS_CONGRUENCE, is_equivalence, retry=True):
                result[modulus_positions[0]] = make_token(MODULUS_TOKEN, tokens[modulus_positions[0]].offset)
    return result


def _resolve_arrows(tokens: list[Token], resolver: AmbiguityResolver) -> list[Token]:
    r"""Replace the arrow of `x > 1 \to x > 0`, which has a relation on each side, by an implication."""
    result = list(tokens)
    for positions in _iter_statements(tokens):
        sign_positions = [position for position in positions if tokens[position] in RELATION_SIGNS]
        arrow_positions = [position for position in sign_positions if tokens[position] == r"\to"]
        if (
            len(arrow_positions) == 1
            and sign_positions[0] < arrow_positions[0] < sign_positions[-1]
            and resolver.select_interpretation(AmbiguityKind.ARROW_AS_IMPLICATION, True)
        ):
            result[arrow_positions[0]] = make_token(r"\implies", tokens[arrow_positions[0]].offset)
    return result


def _separate_range(tokens: list[Token], resolver: AmbiguityResolver) -> list[Token]:
    r"""Insert a `BREAK_TOKEN` where only a thin space separates a range from its equation, as in `y = x \; x > 0`."""
    *_, positions = _iter_statements(tokens)
    sign_positions = [position for position in positions if tokens[position] in RELATION_SIGNS]
    if len(sign_positions) < 2 or tokens[sign_positions[0]] != "=" or tokens[sign_positions[1]] not in _RANGE_SIGNS:
        return tokens
    space_positions = [
        position
        for position in positions
        if sign_positions[0] + 1 < position < sign_positions[1] and tokens[position].is_spaced
    ]
    if (
        not space_positions
        or tokens[start := space_positions[-1]] in ("d", DIFFERENTIAL_TOKEN, "+")
        or tokens[start - 1] in ("+", "-")
    ):
        return tokens
    default = sign_positions[1] - start < 4 and (
        tokens[start] == r"\lvert" or tokens[sign_positions[1]] == r"\in" or len(sign_positions) == 3
    )
    if not resolver.select_interpretation(AmbiguityKind.SPACED_RANGE, default, retry=True):
        return tokens
    return [*tokens[:start], make_token(BREAK_TOKEN, tokens[start].offset), *tokens[start:]]


def _replace_logical_signs(tokens: list[Token], source: str) -> list[Token]:
    r"""Replace each intersection or union sign that joins two relations, as in `P(X > 1 \cap Y > 2)`, by a word."""
    result = list(tokens)
    # For each depth, the positions of the last relation sign and of the connectives after it.
    positions_by_depth: list[list[int]] = [[]]
    for position, token in enumerate(tokens):
        if token in CLOSER_BY_OPENER:
            positions_by_depth.append([])
        elif token in CLOSER_TOKENS and len(positions_by_depth) > 1:
            positions_by_depth.pop()
        elif token in _STATEMENT_TERMINATORS or is_prose(token):
            positions_by_depth[-1] = []
        elif token in _CONNECTIVE_BY_SIGN and positions_by_depth[-1]:
            positions_by_depth[-1].append(position)
        elif token in RELATION_SIGNS:
            if len(positions_by_depth[-1]) == 2:
                previous_relation_sign, connective = (tokens[index] for index in positions_by_depth[-1])
                is_logical = len(positions_by_depth) > 1 or source.startswith((r"\land", r"\lor"), connective.offset)
                if "set" not in previous_relation_sign + token and (
                    is_logical or _ORDER_SIGNS & {previous_relation_sign, token}
                ):
                    result[positions_by_depth[-1][1]] = make_symbol_token(
                        _CONNECTIVE_BY_SIGN[connective], connective.offset
                    )
            positions_by_depth[-1] = [position]
    return result
