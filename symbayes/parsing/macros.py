"""Raw TeX tokens and macro expansion."""

import re
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from symbayes.expr import ParseError
from symbayes.parsing.command_table import BUILT_IN_MACRO_SOURCE

MAX_MACRO_EXPANSIONS = 10_000
MAX_EXPANDED_TOKENS = 200_000
SUPERSCRIPT_CHARACTERS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁿⁱᵀᶜᵏʲᵐᵗˣ"
SUBSCRIPT_CHARACTERS = "₀₁₂₃₄₅₆₇₈₉₊₋₌ᵢⱼₖₗₘₙₜₓ"

RawToken = tuple[str, int]
"""A token's text, and its offset in the source."""

_NUMERAL_PATTERN = r"""
    [0-9]{1,40}\.[0-9]{0,40}+(?:                                            # Repeating decimals.
        \ ?\\(?:overline|bar)\ ?(?:\{[0-9]{1,40}\}|[0-9]) | (?<=\.)\([0-9]{1,40}\)
        |\\dot\ ?(?:\{[0-9]\}|[0-9])(?:[0-9]{0,40}\\dot\ ?(?:\{[0-9]\}|[0-9]))?
        |(?<=[0-9])\ ?(?:\\[lc]?dots(?![a-z])|\.\.\.|…)
    )
    |[1-9][0-9]{0,2}(?:(?:\\?,|\{,\})[0-9]{3}(?![0-9]))+(?:\.[0-9]+)?       # 100,000
    |[0-9]++\{,\}[0-9]++(?!\{,\})                                           # 0{,}5
    |[0-9]+(?:\.[0-9]+)?|(?<![a-zA-Z.])\.[0-9]+
"""
_TOKEN_PATTERN = re.compile(
    rf"""[a-zA-Z]+|\s+|\\(?:operatorname|tag|hspace|DeclareMathOperator|(?:re)?newcommand)\*|\\[a-zA-Z]+|\\.
    |{_NUMERAL_PATTERN}|\.{{2,}}|\.(?:\ \.){{2,}}
    |(?<![0-9])%[^\n]*\n?                                                   # A comment, but 50% is a percentage.
    |:=|=:|<=|>=|(?<=\s)!=|\#[1-9]|[{SUPERSCRIPT_CHARACTERS}]+|[{SUBSCRIPT_CHARACTERS}]+|.""",
    re.VERBOSE | re.DOTALL,
)
DEFINITION_COMMANDS = frozenset(
    rf"\{name}"
    for name in """def gdef let newcommand newcommand* renewcommand renewcommand* providecommand DeclareRobustCommand
    DeclareMathOperator DeclareMathOperator* DeclarePairedDelimiter""".split()
)


class Macro(NamedTuple):
    body: tuple[str, ...]
    arity: int = 0
    default_argument: tuple[str, ...] | None = None


class TokenStream:
    """A stack of unconsumed raw tokens, onto which macro expansions are pushed."""

    def __init__(self, source: str) -> None:
        self.source = source
        texts = _TOKEN_PATTERN.findall(source)
        self.stack: list[RawToken] = list(zip(texts, accumulate(map(len, texts), initial=0), strict=False))[::-1]
        self.expansion_count = self.expanded_token_count = 0
        self.min_push_height = len(self.stack)
        """The minimum stack height at which tokens were pushed. Each source token above that height has been consumed
        or replaced.
        """

    def push_tokens(self, tokens: list[RawToken]) -> None:
        self.min_push_height = min(self.min_push_height, len(self.stack))
        self.stack.extend(reversed(tokens))

    def peek_text(self, count: int) -> str:
        """Return the concatenated text of the next `count` tokens."""
        return join_raw_tokens(self.stack[: -count - 1 : -1])

    def peek_token(self) -> str:
        """Discard leading whitespace and comments, and return the text of the next token, or "" at the end."""
        stack = self.stack
        while stack and (stack[-1][0].isspace() or (stack[-1][0][0] == "%" and len(stack[-1][0]) > 1)):
            stack.pop()
        return stack[-1][0] if stack else ""

    def consume_delimited_tokens(self, opener: str, closer: str) -> list[RawToken]:
        """Pop the next token, which is `opener`, through its matching `closer`, and return the tokens
        between the two.
        """
        start, depth = self.stack.pop()[1], 0
        content: list[RawToken] = []
        while self.stack:
            token = self.stack.pop()
            if token[0] == closer and not depth:
                return content
            depth += (token[0] in ("{", opener)) - (token[0] in ("}", closer))
            content.append(token)
        raise ParseError(f"this {opener} is never closed", self.source, start)

    def consume_argument(self, offset: int) -> list[RawToken]:
        """Pop one TeX argument: a brace group, a command or a single character."""
        text = self.peek_token()
        if text in ("", "}"):
            raise ParseError("this command is missing an argument", self.source, offset)
        if text == "{":
            return self.consume_delimited_tokens("{", "}")
        token_offset = self.stack.pop()[1]
        if text[0].isalnum() and len(text) > 1:
            self.stack.append((text[1:], token_offset + 1))
            text = text[0]
        return [(text, token_offset)]

    def consume_numeral_or_argument(self, offset: int) -> list[RawToken]:
        """Pop an entire numeral, or else one argument. TeX reads only one digit of `2^10`, but authors mean both
        digits.
        """
        text = self.peek_token()
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            return self.consume_argument(offset)
        numeral = self.stack.pop()
        if len(text) > 1 and self.stack and len(letter := self.stack[-1][0]) == 1 and letter.isalpha():
            raise ParseError(
                f"the extent of the argument {text}{letter} is ambiguous: enclose it in braces", self.source, numeral[1]
            )
        return [numeral]

    def consume_optional_argument(self) -> list[RawToken] | None:
        return self.consume_delimited_tokens("[", "]") if self.peek_token() == "[" else None


class MacroTable:
    """The macro definitions in scope. Parsing a formula adds the definitions that the formula contains."""

    def __init__(self, source: str = "") -> None:
        self.macro_by_command: dict[str, Macro] = {}
        self.load_definitions(source)

    def copy(self) -> MacroTable:
        duplicate = MacroTable()
        duplicate.macro_by_command = dict(self.macro_by_command)
        return duplicate

    def load_definitions(self, source: str) -> None:
        """Load every macro definition in `source`, such as a preamble, and ignore all other text."""
        stream = TokenStream(source)
        while stream.stack:
            command, offset = stream.stack.pop()
            if command in DEFINITION_COMMANDS:
                try:
                    self.parse_definition(command, offset, stream)
                except ParseError:
                    continue

    def parse_definition(self, command: str, offset: int, stream: TokenStream) -> None:
        name = join_raw_tokens(stream.consume_argument(offset)).strip()
        arity, default = 0, None
        if command == r"\let" and stream.peek_token() == "=":
            stream.stack.pop()
        while _is_parameter(stream.peek_token()):
            arity = int(stream.stack.pop()[0][1])
        if arity_text := join_raw_tokens(stream.consume_optional_argument() or []).strip():
            arity, optional_argument = (
                int(arity_text) if arity_text in tuple("123456789") else 0,
                stream.consume_optional_argument(),
            )
            default = None if optional_argument is None else _get_texts(optional_argument)
        body = _get_texts(stream.consume_argument(offset))
        if "Operator" in command:
            body = (r"\operatorname", "{", *body, "}")
        elif "Paired" in command:  # The optional argument of a paired delimiter is its size.
            body, arity, default = (*body, "#2", *_get_texts(stream.consume_argument(offset))), 2, ()
        # An alias of a command is nearly always used to restyle that command, which does not change its meaning.
        is_restyling = any(self.macro_by_command.get(token, Macro(())).body == (name,) for token in body)
        if not is_restyling and (command != r"\providecommand" or name not in self.macro_by_command):
            self.macro_by_command[name] = Macro(body, arity, default)

    def expand_macro(self, command: str, offset: int, stream: TokenStream) -> bool:
        """Push the expansion of `command` onto `stream`. Return whether `command` is a macro."""
        macro = self.macro_by_command.get(command) or _get_built_in_macros().get(command)
        if macro is None:
            return False
        arguments = []
        if macro.default_argument is not None:
            optional_argument = stream.consume_optional_argument()
            arguments.append(
                make_raw_tokens(offset, *macro.default_argument) if optional_argument is None else optional_argument
            )
        if macro.arity and stream.peek_token() == "*":
            stream.stack.pop()
        arguments += [stream.consume_argument(offset) for _ in range(macro.arity - len(arguments))]
        argument_by_parameter = {f"#{number}": argument for number, argument in enumerate(arguments, 1)}
        parts = [argument_by_parameter.get(text, [(text, offset)]) for text in macro.body]
        stream.expansion_count += 1
        stream.expanded_token_count += max(len(parts), sum(map(len, parts)))
        if stream.expansion_count > MAX_MACRO_EXPANSIONS or stream.expanded_token_count > MAX_EXPANDED_TOKENS:
            message = f"macros may expand {MAX_MACRO_EXPANSIONS:,} times, to {MAX_EXPANDED_TOKENS:,} tokens, at most"
            raise ParseError(message, stream.source, offset)
        stream.push_tokens([token for part in parts for token in part])
        return True


@cache
def _get_built_in_macros() -> dict[str, Macro]:
    return MacroTable(BUILT_IN_MACRO_SOURCE).macro_by_command


def _is_parameter(token: str) -> bool:
    return len(token) == 2 and token[0] == "#"


def join_raw_tokens(tokens: list[RawToken]) -> str:
    return "".join(_get_texts(tokens))


def split_raw_tokens(text: str, offset: int) -> list[RawToken]:
    """Return the raw tokens of `text`, all located at `offset`."""
    return make_raw_tokens(offset, *_TOKEN_PATTERN.findall(text))


def make_raw_tokens(offset: int, *texts: str) -> list[RawToken]:
    """Return synthetic raw tokens for `texts`, all located at `offset`."""
    return [(text, offset) for text in texts]


def wrap_in_braces(tokens: list[RawToken], offset: int) -> list[RawToken]:
    return [("{", offset), *tokens, ("}", offset)]


def _get_texts(tokens: list[RawToken]) -> tuple[str, ...]:
    return tuple([text for text, _ in tokens])
