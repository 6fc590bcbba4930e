"""The tokens that the parser consumes."""

import re
from functools import lru_cache

from symbayes.expr import Sym

NAME_TOKEN, WORD_TOKEN, WIDE_SPACE_TOKEN, ROW_TOKEN, CELL_TOKEN = r"\name", r"\word", r"\quad", "\\\\", "&"
BEGIN_TOKEN, END_TOKEN = r"\begin", r"\end"
PRESCRIPT_TOKEN = r"\prescript"
DIFFERENTIAL_TOKEN = r"\differential"
MODULUS_TOKEN = r"\pmod"


class Token(str):
    """A parser token: a letter, a numeral or a canonical sign, or `NAME_TOKEN` or `WORD_TOKEN` for
    other identifiers.
    """

    __slots__ = ("is_spaced", "offset", "symbol")
    offset: int
    symbol: Sym | None
    is_spaced: bool
    """Whether a thin space precedes the token."""


def make_token(text: str, offset: int, symbol: Sym | None = None) -> Token:
    result = Token(text)
    result.offset, result.symbol, result.is_spaced = offset, symbol, False
    return result


def make_symbol_token(symbol: Sym, offset: int) -> Token:
    text = WORD_TOKEN if symbol.font == "text" else NAME_TOKEN if symbol.font or symbol.accent else symbol.base_name
    return make_token(text, offset, symbol)


def get_phrase(word: Token) -> str:
    """Return the text of `word` in lower case without punctuation, or "" if it is not a word token."""
    return _normalize_words(word.symbol.base_name) if word == WORD_TOKEN and word.symbol else ""


@lru_cache(maxsize=256)
def _normalize_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower().replace(".", "")))


def is_numeral(text: str) -> bool:
    return "0" <= text[:1] <= "9" or (text[:1] == "." and "0" <= text[1:2] <= "9")
