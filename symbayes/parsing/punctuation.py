"""Insert separators that are omitted next to an ellipsis, and resolve invisible braces."""

from symbayes.analysis.conventions import INDEX_BASE_NAMES
from symbayes.parsing.ambiguity import AmbiguityResolver
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import match_brackets
from symbayes.parsing.command_table import MULTIPLICATION_SIGNS, OPERATOR_WORDS
from symbayes.parsing.tokens import WORD_TOKEN, Token, is_numeral, make_token

_NAMED_OPERATORS = frozenset(OPERATOR_WORDS.values())


def normalize_punctuation(tokens: list[Token], source: str, resolver: AmbiguityResolver) -> list[Token]:
    """Return `tokens` with omitted separators inserted and invisible braces resolved."""
    if r"\dots" in tokens:
        tokens = _insert_separators(tokens)
    if any(token == "{" and source[token.offset] == "{" for token in tokens):
        tokens = _remove_invisible_braces(tokens, source, resolver)
    return tokens


def _insert_separators(tokens: list[Token]) -> list[Token]:
    r"""Insert the missing separator in `a + \dots z`, `1, \dots n` and `i = 1 \dots n`, which are not products."""
    result: list[Token] = []
    for token, next_token in zip(tokens, (*tokens[1:], make_token("", 0)), strict=True):
        if token == "," and next_token == "+" and result[-2:] == ["+", r"\dots"]:
            continue
        if token == r"\dots" and result and _is_sequence_start(result):
            result.append(make_token(",", token.offset))
        result.append(token)
        is_operand = (
            (next_token.symbol and next_token != WORD_TOKEN) or next_token[:1].isdigit() or next_token == r"\frac"
        )
        if result[-2:] in (["+", r"\dots"], [",", r"\dots"]) and is_operand:
            result.append(make_token(result[-2], token.offset))
    return result


def _is_sequence_start(tokens: list[Token]) -> bool:
    is_assigned = len(tokens) > 2 and tokens[-2] == "=" and tokens[-3] in INDEX_BASE_NAMES
    return tokens[-1] in ("0", "1") and (is_assigned or tokens[-2:-1] == [r"\{"])


def _remove_invisible_braces(tokens: list[Token], source: str, resolver: AmbiguityResolver) -> list[Token]:
    """Record that the braces of `a - {b - c}` group although they are not typeset, or remove them if overridden."""
    removed_positions: set[int] = set()
    for opener, closer in match_brackets(tokens).items():
        if tokens[opener] != "{" or source[tokens[opener].offset] != "{":
            continue
        previous_token, next_tokens = (
            tokens[opener - 1] if opener else make_token("", 0),
            tokens[closer + 1 : closer + 2],
        )
        is_operand = (
            previous_token in ("-", ")", *MULTIPLICATION_SIGNS) or is_numeral(previous_token) or "(" in next_tokens
        )
        is_operand = is_operand or any(
            neighbor.symbol or neighbor in MULTIPLICATION_SIGNS for neighbor in (previous_token, *next_tokens)
        )
        if (
            is_operand
            and previous_token not in _NAMED_OPERATORS
            and not resolver.select_interpretation(AmbiguityKind.INVISIBLE_BRACES, True, retry=True)
        ):
            removed_positions |= {opener, closer}
    return [token for position, token in enumerate(tokens) if position not in removed_positions]
