"""A cursor over the tokens of one formula, with bracket matching, error construction and ambiguity resolution."""

from collections.abc import Callable, Iterable
from functools import cached_property

from symbayes.expr import Expr, ParseError, Sym
from symbayes.expr.limits import DEPTH_ERROR_MESSAGE, MAX_DEPTH
from symbayes.parsing.ambiguity import AmbiguityResolver
from symbayes.parsing.brackets import CLOSER_BY_OPENER, CLOSER_TOKENS
from symbayes.parsing.tokens import WORD_TOKEN, Token, make_token
from symbayes.parsing.usage import SymbolUsage, find_scripts_end, iter_top_level_positions


class TokenCursor:
    """The parser's position in `tokens`, and the state that the grammar functions share."""

    is_claim = False
    """Whether the formula is neither an assumption nor part of a document."""

    def __init__(
        self,
        source: str,
        tokens: list[Token],
        closers: dict[int, int],
        usages: set[SymbolUsage],
        resolver: AmbiguityResolver,
    ) -> None:
        self.source, self.closers, self.usages = source, closers, usages
        self.resolver, self.select_interpretation = resolver, resolver.select_interpretation
        self.tokens = [*tokens, *[make_token("", len(source.rstrip()))] * 2]
        self.token_set = frozenset(tokens)
        self.start, self.position, self.end = 0, 0, len(tokens)
        self.bound_variables: list[Expr] = []
        self.free_variables: set[Expr] = set()
        self.nesting_depth = 0
        self.is_in_moment = False
        """Whether the cursor is inside an expectation or a variance."""
        self.is_in_probability = False
        """Whether the cursor is among the items of a probability, where `XY` lists two variables."""
        self.implied_statements: list[Expr] = []
        """Statements that the notation implies although they are not in the source."""

    @cached_property
    def has_matrix_notation(self) -> bool:
        """Whether the formula has a capital other than I together with an inverse or a distribution."""
        symbols = (token.symbol for token in self.tokens if token.symbol and token != "I")
        has_capitals = any(symbol.is_capital or symbol.is_bold for symbol in symbols)
        return has_capitals and (r"\sim" in self.token_set or "^{-1}" in "".join(self.tokens))

    def peek_token(self, lookahead: int = 0) -> Token:
        """Return the token `lookahead` positions after the cursor, or an empty token past the current span."""
        position = self.position + lookahead
        return self.tokens[position if position < self.end else -1]

    def consume_token(self) -> Token:
        token = self.peek_token()
        self.position += 1
        return token

    def accept_token(self, *texts: str) -> bool:
        """Consume the next token if it is one of `texts`, and return whether a token was consumed."""
        is_match = self.peek_token() in texts
        self.position += is_match
        return is_match

    def has_usage(self, kind: str, symbol: Sym | None = None) -> bool:
        """Return whether `symbol` has a usage of this `kind`. If `symbol` is `None`, the usage is of all formulas."""
        return (kind, symbol) in self.usages

    def make_error(self, message: str, location: Token | None = None) -> ParseError:
        """Return a `ParseError` at the token `location`, by default the one at the cursor."""
        return ParseError(
            message, self.source, (self.tokens[min(self.position, self.end)] if location is None else location).offset
        )

    def make_unexpected_token_error(self) -> ParseError:
        token = self.tokens[min(self.position, self.end)]
        if not token or (token in CLOSER_TOKENS and self.position == self.end):
            return self.make_error("an operand is missing here")
        if token in CLOSER_TOKENS:
            return self.make_error("this closing bracket has no opening bracket")
        if token in CLOSER_BY_OPENER and self.position not in self.closers:
            return self.make_error("this bracket is never closed")
        if token == WORD_TOKEN and token.symbol:
            return self.make_error(f'the words "{token.symbol.base_name}" are not understood here')
        remainder = self.source[token.offset :]
        if token.startswith("\\") and remainder.startswith(token):
            return self.make_error(f"{token} is not understood here")
        return self.make_error("this symbol is unexpected here")

    def parse_span[Result](self, start: int, end: int, parse: Callable[[], Result]) -> Result:
        """Call `parse` on the tokens from `start` to `end`. Raise `ParseError` unless it consumes all of them."""
        saved_span = self.start, self.end
        self.start, self.position, self.end = start, start, end
        self.nesting_depth += 1
        try:
            if self.nesting_depth > MAX_DEPTH:
                raise self.make_error(DEPTH_ERROR_MESSAGE)
            result = parse()
            if self.position != end:
                raise self.make_unexpected_token_error()
        finally:
            (self.start, self.end), self.nesting_depth = saved_span, self.nesting_depth - 1
        return result

    def get_closer_position(self) -> int:
        """Return the position of the closer of the bracket at the cursor. Raise `ParseError` if there is none."""
        end = self.closers.get(self.position, self.end)
        if end >= self.end:
            raise self.make_unexpected_token_error()
        return end

    def parse_bracket_content[Result](self, parse: Callable[[], Result]) -> Result:
        """Call `parse` on the content of the bracket at the cursor, and advance past its closer."""
        end = self.get_closer_position()
        result = self.parse_span(self.position + 1, end, parse)
        self.position = end + 1
        return result

    def iter_top_level_positions(self, start: int | None = None, end: int | None = None) -> Iterable[int]:
        return iter_top_level_positions(
            self.tokens, self.closers, self.position if start is None else start, end or self.end
        )

    def has_top_level_token(self, opener: int, *texts: str) -> bool:
        """Return whether the bracket at `opener` contains one of `texts` outside nested brackets."""
        end = self.closers.get(opener, opener)
        return any(self.tokens[index] in texts for index in self.iter_top_level_positions(opener + 1, end))

    def find_scripts_end(self, position: int, signs: str = "_^'") -> int:
        return min(find_scripts_end(self.tokens, self.closers, position, signs), self.end)

    def consume_scripts(self) -> dict[str, int]:
        """Advance past a subscript and a superscript in either order, and map `_` and `^` to their opening braces."""
        braces: dict[str, int] = {}
        while self.peek_token() in ("_", "^") and self.peek_token() not in braces:
            braces[self.peek_token()] = self.position + 1
            self.position += 1
            self.position = self.get_closer_position() + 1
        return braces

    def parse_script[Result](self, brace: int, parse: Callable[[], Result]) -> Result:
        """Call `parse` on the script that opens at `brace`, without moving the cursor."""
        saved_position = self.position
        result = self.parse_span(brace + 1, self.closers[brace], parse)
        self.position = saved_position
        return result

    def get_enclosed_tokens(self, opener: int) -> list[Token]:
        """Return the tokens inside the bracket at `opener`, or an empty list if there is no bracket."""
        return self.tokens[opener + 1 : self.closers.get(opener, opener)]

    def has_source_spelling(self, token: Token, *spellings: str) -> bool:
        """Return whether the source has one of `spellings` at `token`, whose own text is the canonical spelling."""
        return self.source.startswith(spellings, token.offset)
