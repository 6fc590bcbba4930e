"""Lexer handlers for the TeX commands of layout, fonts and grouping."""

import re
from collections.abc import Collection, Iterable
from itertools import takewhile

from symbayes.expr import ParseError, Sym
from symbayes.expr.limits import raise_recursion_limit
from symbayes.parsing import command_table as table
from symbayes.parsing.lexer import BLACKBOARD_OPERATORS, CommandHandler, Lexer
from symbayes.parsing.macros import (
    DEFINITION_COMMANDS,
    MacroTable,
    RawToken,
    join_raw_tokens,
    make_raw_tokens,
    wrap_in_braces,
)
from symbayes.parsing.tokens import (
    BEGIN_TOKEN,
    CELL_TOKEN,
    END_TOKEN,
    PRESCRIPT_TOKEN,
    ROW_TOKEN,
    WORD_TOKEN,
    Token,
    make_symbol_token,
    make_token,
)

MAX_FORMULA_CHARACTERS = 50_000
_JUSTIFICATION_PATTERN = re.compile(
    r"\s*(\\uncover<[^>]*>\{)?(\\begin\{aligned\}&\s*)?\\text\{(\}|\(\d|(?!(If|For|Where|When|Var|Cov)\b)[A-Z][a-z'’])"
)
_GROUP_OPERATORS = frozenset((r"\expect", r"\var", r"\cov", r"\prob", r"\max", r"\min", r"\sup", r"\inf"))
_TEXT_STYLE_TOKENS = frozenset(
    (
        *table.TEXT_COMMANDS,
        *table.UPRIGHT_COMMANDS,
        *table.UPRIGHT_SWITCHES,
        *table.FONT_BY_SWITCH,
        *table.IGNORED_COMMANDS,
        "{",
        "}",
    )
)
_ANNOTATED_SIGN_RULES = (
    (r"\sim", "iid|ind", None),
    (r"\sim", r"approx|asy|\\c?dot|\\bullet|^(\\[a-z]+)?\{?a?\}?$", r"\approx"),
    ("=", r"def|\\Delta|\\triangle|!|set", ":="),
    ("=", r"^(\\[a-z]+)?\{?(\+?[cC]|\+|[dD]|\?|\\cdot|)\}?$|const|approx", r"\approx"),
)
"""Tuples of a sign, a pattern for the annotation over the sign, and the replacement sign.

A replacement of `None` keeps the annotation as a word. Equality in distribution becomes an approximation.
"""
_ACCENT_COMMAND_BY_SIGN = {
    r"\sim": r"\tilde",
    r"\wedge": r"\hat",
    r"\land": r"\hat",
    r"\rightarrow": r"\vec",
    r"\to": r"\vec",
}
_MARK_TOKENS = (r"\prime", "*", r"\ast", r"\star")
_MARK_BEFORE_POWER_PATTERN = re.compile(r"\{(\\prime\b|(\*|\\ast|\\star)\s*(2|T|\\top|-1)\})")
_INDEX_BEFORE_POWER_PATTERN = re.compile(r"\{\(\w\)\s*(T|\\top|\\intercal|\\(math|text)\w*\{T\})\s*\}")
_EXPONENT_PATTERN = re.compile(r"(?!-1$)-?([0-9.]+|[a-bd-su-z])")
"""Matches a superscript that is certainly a power, not an inverse, a transpose, a complement or a mark."""
_OPERAND_START_PATTERN = re.compile(r"\s*(?:[\w^({]|\\(?![lgn]eq?\b|approx|cdot|times|right|quad))")
r"""Matches an operand, which shows that the entire preceding numeral is a subscript, unlike in `\log_28 = 3`."""
_INDEX_PAIRS = ("ij", "ji", "ik", "jk", "kj")
_UPRIGHT_WORDS_PATTERN = re.compile(r"[^\W_](?:[^\W_]|[ .:-]|\\_)*+")
_BAR_COMMANDS = ("|", r"\vert", r"\rvert")
_DELIMITERS_BY_SIDE = {
    "l": {"|": r"\lvert", r"\|": r"\lVert", "<": r"\langle"},
    "r": {"|": r"\rvert", r"\|": r"\rVert", ">": r"\rangle"},
    "m": {"|": r"\mid"},
}


@raise_recursion_limit()
def tokenize(source: str, macros: MacroTable, words: Collection[str] = ()) -> list[Token]:
    """Return the tokens of `source`. Each of `words` is lexed as one identifier, not as a product of letters."""
    if len(source) > MAX_FORMULA_CHARACTERS:
        raise ParseError(
            f"a formula may have {MAX_FORMULA_CHARACTERS:,} characters at most", source, MAX_FORMULA_CHARACTERS
        )
    lexer = Lexer(source, macros, HANDLER_BY_COMMAND, words)
    lexer.lex_group("", None)
    return lexer.output


def is_command(text: str) -> bool:
    return text in HANDLER_BY_COMMAND or text in table.CANONICAL_SPELLINGS or text in table.GREEK_LETTERS


def _lex_group(lexer: Lexer, _: str, offset: int) -> None:
    """Lex a brace group. Braces are not typeset, so they group only a sum or the operand of a function or a slash."""
    start, previous_token, is_colored = (
        len(lexer.output),
        lexer.get_last_token(),
        lexer.stream.peek_token() == r"\color",
    )
    lexer.lex_group(lexer.font, offset)
    content = lexer.output[start:]
    if not content:
        if lexer.stream.peek_token() == "_":
            lexer.emit_token(make_token(PRESCRIPT_TOKEN, offset))
        return
    signs = _find_top_level_tokens(content)
    is_bracketed = content[0] in ("(", "[", r"\{") and signs == content[:1]
    if signs is None or is_colored:
        is_group = False
    elif previous_token in _GROUP_OPERATORS and not is_bracketed:
        is_group = True
    elif any(sign in table.RELATION_SIGNS or sign in (",", CELL_TOKEN, ROW_TOKEN) for sign in signs):
        is_group = False
    else:
        is_sum = content[0] not in ("+", "-") and content[-1] not in ("+", "-") and ("+" in signs or "-" in signs)
        is_group = is_sum or ((previous_token in table.FUNCTION_COMMANDS or previous_token == "/") and not is_bracketed)
    if is_group:
        lexer.output[start:] = [make_token("{", offset), *content, make_token("}", offset)]


def _find_top_level_tokens(tokens: list[Token]) -> list[Token] | None:
    """Return the top-level `tokens`, including opening brackets, or `None` if the brackets are unbalanced."""
    depth, result = 0, []
    for token in tokens:
        if depth == 0:
            result.append(token)
        depth += (token in ("(", "[", "{", r"\{")) - (token in (")", "]", "}", r"\}"))
    return None if depth else result


def _lex_decoration(lexer: Lexer, command: str, offset: int) -> None:
    if command in table.STYLED_DECORATION_COMMANDS:
        _skip_argument(lexer, command, offset)
    lexer.lex_argument(lexer.font, offset)


def _lex_superscript(lexer: Lexer, _: str, offset: int) -> None:
    lexer.space_width, stream = 0, lexer.stream
    next_token = stream.peek_token()
    if next_token == r"\prime" or (next_token == "{" and _MARK_BEFORE_POWER_PATTERN.match(stream.peek_text(6))):
        content = stream.consume_argument(offset)
        mark_count = len(list(takewhile(lambda part: part[0] in _MARK_TOKENS or part[0].isspace(), content)))
        star = make_raw_tokens(offset, "^") if content[0][0] != r"\prime" else []
        power = [("^", offset), *wrap_in_braces(content[mark_count:], offset)] if content[mark_count:] else []
        stream.push_tokens([*star, *content[:mark_count], *power])
        return
    if next_token == "{" and _INDEX_BEFORE_POWER_PATTERN.match(stream.peek_text(12)):
        content = stream.consume_argument(offset)
        stream.push_tokens(
            [("^", offset), *wrap_in_braces(content[:3], offset), ("^", offset), *wrap_in_braces(content[3:], offset)]
        )
        return
    if next_token == "(":  # Plain-text input such as e^(-x) or x^-1, which TeX would typeset incorrectly.
        exponent = stream.consume_delimited_tokens("(", ")")
        is_index = len(exponent) == 1 and exponent[0][0] in ("i", "j", "k", "l", "t") and lexer.source[offset] == "^"
        stream.push_tokens(wrap_in_braces([("(", offset), *exponent, (")", offset)] if is_index else exponent, offset))
    elif next_token == "-" and re.match(r"-(\w|\\(?!right|end|quad)[a-zA-Z])", stream.peek_text(2)):
        stream.push_tokens(wrap_in_braces([stream.stack.pop(), *stream.consume_numeral_or_argument(offset)], offset))
    elif next_token[:1].isdigit():
        stream.push_tokens(wrap_in_braces(stream.consume_numeral_or_argument(offset), offset))
    start = len(lexer.output)
    _lex_script(lexer, "^", offset)
    if lexer.output[start + 2 : start + 3] == ["^"]:  # A macro for the transpose may contain its own caret.
        lexer.output[start:] = lexer.output[start + 2 : -1]
    elif stream.peek_text(2).startswith(("^", "**")) and _EXPONENT_PATTERN.fullmatch(
        "".join(lexer.output[start + 2 : -1])
    ):
        raise ParseError(
            "a double superscript is ambiguous: write a^{b^c} or (a^b)^c", lexer.source, stream.stack[-1][1]
        )


def _lex_script(lexer: Lexer, sign: str, offset: int) -> None:
    """Emit `sign` and its argument in braces. A script that is only a bold 0 or 1 is a numeral, not a vector."""
    lexer.emit_token(make_token(sign, offset))
    lexer.lex_braced_argument("", offset)
    if lexer.output[-2] in (r"\ones", r"\zeros") and lexer.output[-3] in ("{", "-"):
        lexer.output[-2] = make_token("1" if lexer.output[-2] == r"\ones" else "0", lexer.output[-2].offset)


def _lex_subscript(lexer: Lexer, _: str, offset: int) -> None:
    lexer.space_width = 0
    if lexer.get_last_token() == r"\sim":
        words = join_raw_tokens(lexer.stream.consume_argument(offset)).replace(".", "")
        lexer.emit_token(make_symbol_token(Sym("iid" if "iid" in words else words, "text"), offset))
        return
    next_token, is_after_identifier = lexer.stream.peek_token(), bool(lexer.output and lexer.output[-1].symbol)
    # Plain-text input such as x_new.
    if (next_token in table.LABEL_WORDS and len(next_token) > 2) or next_token in _INDEX_PAIRS:
        lexer.stream.push_tokens(wrap_in_braces([lexer.stream.stack.pop()], offset))
    elif next_token.isdigit() and (
        is_after_identifier or _OPERAND_START_PATTERN.match(lexer.stream.peek_text(4), len(next_token))
    ):
        lexer.stream.push_tokens(wrap_in_braces(lexer.stream.consume_numeral_or_argument(offset), offset))
    primes: list[Token] = []
    # A prime applies to the identifier including its subscript.
    while lexer.get_last_token() == "'" and len(primes) < 9:
        primes.append(lexer.output.pop())
    _lex_script(lexer, "_", offset)
    lexer.output += primes


def _set_font(lexer: Lexer, text: str, offset: int) -> None:
    if text in table.FONT_BY_SWITCH:
        lexer.font = table.FONT_BY_SWITCH[text]
        return
    if lexer.stream.peek_token() == "{" and (match := re.fullmatch(r"\{([A-Za-z]{2,})\}", lexer.stream.peek_text(3))):
        word = match[1]
        is_reserved_word = word in table.OPERATOR_WORDS or word in table.DISTRIBUTION_BY_WORD
        is_acronym = word.isupper() and (table.FONT_BY_COMMAND[text] == "cal" or word in table.VARIABLE_ACRONYMS)
        if is_reserved_word or is_acronym or (len(word) > 3 and word[1:].islower()):
            _lex_text(lexer, r"\text", offset)
            return
    lexer.lex_argument(table.FONT_BY_COMMAND[text], offset)


def _lex_accent(lexer: Lexer, command: str, offset: int) -> None:
    accent = table.ACCENT_BY_COMMAND[command]
    if command == r"\vec" and lexer.stream.peek_token() in ("(", r"\left"):
        lexer.emit_token(make_token(command, offset))
        return
    # Remove a preceding Δ temporarily, because it would merge with the next letter before that letter is accented.
    delta = [lexer.output.pop()] if lexer.get_last_token() == "Δ" and not lexer.space_width else []
    start = len(lexer.output)
    lexer.lex_argument(lexer.font, offset)
    content = lexer.output[start:]
    if accent == "hat" and len(content) > 1 and all(part.isalpha() and part.isascii() for part in content):
        content = [make_symbol_token(Sym("".join(content), "text"), offset)]
    elif content and content[0] in table.OPERATOR_WORDS.values() and (accent == "hat" or len(content) == 1):
        # An estimator, such as Var with a hat, is not an operator.
        content[0] = make_symbol_token(Sym(content[0][1:], "text"), offset)
    # The mean of squares differs from the square of the mean, so a bar is moved only onto an identifier without a
    # power.
    allowed_suffix_tokens = {"_", "{"} if accent == "bar" else {"_", "^", "{", "("}
    if (
        content
        and (base := content[0].symbol)
        and allowed_suffix_tokens.issuperset(_find_top_level_tokens(content[1:]) or content[1:])
    ):
        symbol_token = make_symbol_token(
            _add_accent(_add_accent(base, accent), "Delta") if delta else _add_accent(base, accent), offset
        )
        symbol_token.is_spaced = content[0].is_spaced
        lexer.output[start:] = [symbol_token, *content[1:]]
    elif content == [r"\sim"] and accent == "dot":
        lexer.output[start:] = [make_token(r"\approx", offset)]
    elif accent == "underline" and lexer.output[start - 2 : start] == ["^", "{"]:
        raise ParseError("a falling factorial is not supported: write it as a product", lexer.source, offset)
    elif accent == "vec" and content in (["0"], ["1"]):
        lexer.output[start:] = [make_token(r"\ones" if content == ["1"] else r"\zeros", offset)]
    elif content == ["="]:
        lexer.output[start:] = [make_token(r"\approx" if accent == "dot" else ":=", offset)]
    else:
        accented_tokens = (
            content
            if accent == "underline"
            else [make_token(rf"\{accent}", offset), make_token("{", offset), *content, make_token("}", offset)]
        )
        lexer.output[start:] = [*delta, *accented_tokens]


def _add_accent(base: Sym, accent: str) -> Sym:
    """Return `base` with `accent` outermost. An arrow among other accents becomes the equivalent bold font."""
    accents = [*base.accent.split(), accent]
    if len(accents) > 1 and "vec" in accents:
        return Sym(base.base_name, "bold", " ".join(item for item in accents if item != "vec"))
    return Sym(base.base_name, base.font, " ".join(accents))


def _lex_text(lexer: Lexer, command: str, offset: int) -> None:
    if command in table.UPRIGHT_SWITCHES:
        content = [lexer.stream.stack.pop()] if lexer.stream.peek_token().isalpha() else []
    else:
        content = lexer.stream.consume_argument(offset)
    parts = [part for part, _ in content]
    unstyled_text = "".join(
        " " if part in table.SPACE_COMMANDS else part for part in parts if part not in _TEXT_STYLE_TOKENS
    )
    if "$" in parts:
        segment_tokens = _split_inline_math(content, offset)
        lexer.lex_as_group(segment_tokens, "bold" if r"\boldmath" in parts else lexer.font, offset)
    elif command not in table.TEXT_COMMANDS and not _UPRIGHT_WORDS_PATTERN.fullmatch(unstyled_text.strip()):
        lexer.stream.push_tokens(wrap_in_braces(content, offset))
    elif (
        len(unstyled_text.strip()) == 1
        and unstyled_text.strip().isalpha()
        and {command, *parts} & {r"\textbf", r"\bf", r"\mathbf"}
    ):
        lexer.emit_token(make_symbol_token(Sym(unstyled_text.strip(), "bold"), offset))
    elif unstyled_text.strip() in ("E", "P", "V") and lexer.stream.peek_token() not in ("", "=", "}", *"+-,"):
        lexer.emit_token(make_token(BLACKBOARD_OPERATORS[unstyled_text.strip()], offset))
    elif unstyled_text.strip() in table.GREEK_LETTERS or unstyled_text.strip() in lexer.macros.macro_by_command:
        lexer.stream.push_tokens(make_raw_tokens(offset, unstyled_text.strip()))
    else:
        lexer.lex_word(re.sub(r"\\([%_&#$])", r"\1", unstyled_text), offset)


def _split_inline_math(content: list[RawToken], offset: int) -> list[RawToken]:
    r"""Split the `content` of `\text{for $x$ small}` into alternating text and mathematics."""
    segments: list[list[RawToken]] = [[]]
    for part in content:
        if part[0] == "$":
            segments.append([])
        else:
            segments[-1].append(part)
    for index in range(0, len(segments), 2):
        words = [part for part in segments[index] if part[0] not in _TEXT_STYLE_TOKENS]
        segments[index] = [(r"\text", offset), *wrap_in_braces(words, offset)] if join_raw_tokens(words).strip() else []
    return [part for segment in segments for part in segment]


def _lex_delimiter(lexer: Lexer, size: str, offset: int) -> None:
    side = {r"\left": "l", r"\right": "r", r"\middle": "m"}.get(size, size[-1])
    next_token = lexer.stream.peek_token()
    if size == r"\left":
        lexer.open_delimiters.append(len(lexer.output) if next_token == "." else None)
    elif (
        size == r"\right"
        and lexer.open_delimiters
        and (start := lexer.open_delimiters.pop()) is not None
        and next_token in _BAR_COMMANDS
    ):
        if start == len(lexer.output):
            side = "m"  # A tall conditioning bar.
        else:
            # Group the operand of the evaluation bar.
            lexer.output[start:] = [make_token("{", offset), *lexer.output[start:], make_token("}", offset)]
    if next_token == ".":
        lexer.stream.stack.pop()
    elif delimiter := _DELIMITERS_BY_SIDE.get(side, {}).get(table.CANONICAL_SPELLINGS.get(next_token, next_token)):
        lexer.emit_token(make_token(delimiter, lexer.stream.stack.pop()[1]))


def _lex_environment(lexer: Lexer, command: str, offset: int) -> None:
    name = join_raw_tokens(lexer.stream.consume_argument(offset)).strip().rstrip("*")
    if command == BEGIN_TOKEN:
        lexer.is_in_environment = True
        if lexer.stream.peek_text(3) in ("[t]", "[b]", "[c]", "[r]", "[l]"):
            lexer.stream.consume_optional_argument()
        if name in ("array", "tabular", "alignat", "alignedat", "subarray", "IEEEeqnarray"):
            lexer.stream.consume_argument(offset)
    if name in table.MATRIX_ENVIRONMENTS or name in table.CASES_ENVIRONMENTS:
        lexer.emit_token(make_token(command, offset))
        if command == BEGIN_TOKEN:
            lexer.emit_token(make_token(name, offset))


def _lex_ampersand(lexer: Lexer, _: str, offset: int) -> None:
    """Lex `&` as an alignment mark, or as an intersection between event names in a single-line formula."""
    next_token = lexer.stream.peek_token()
    if lexer.is_in_environment and next_token == "&" and _skip_justification(lexer):
        return
    is_beside_sign = (
        next_token in table.CANONICAL_SPELLINGS
        or next_token == "&"
        or lexer.get_last_token() in ("", CELL_TOKEN, *table.RELATION_SIGNS)
    )
    lexer.emit_token(
        make_token(CELL_TOKEN if lexer.is_in_environment or lexer.has_rows or is_beside_sign else r"\cap", offset)
    )


def _skip_justification(lexer: Lexer) -> bool:
    """Skip from `&&` to the end of the row if that text begins like a sentence. Return whether it was skipped."""
    stack = lexer.stream.stack
    if not _JUSTIFICATION_PATTERN.match(lexer.stream.peek_text(30), 1):
        return False
    depth = 0
    while stack and (depth or stack[-1][0] not in (ROW_TOKEN, r"\cr", END_TOKEN, "}")):
        text = stack.pop()[0]
        depth += (text in ("{", BEGIN_TOKEN)) - (text in ("}", END_TOKEN))
    return True


def _lex_overlay(lexer: Lexer, _: str, offset: int) -> None:
    r"""Skip a Beamer overlay specification such as `\uncover<2->`."""
    if lexer.stream.peek_token() == "<":
        lexer.stream.consume_delimited_tokens("<", ">")
        lexer.stream.push_tokens(lexer.stream.consume_argument(offset) if lexer.stream.peek_token() == "{" else [])


def _lex_stacked_symbol(lexer: Lexer, command: str, offset: int) -> None:
    annotation = lexer.stream.consume_argument(offset)
    words = join_raw_tokens(annotation).replace(".", "").strip()
    if command != r"\underset" and words in _ACCENT_COMMAND_BY_SIGN:
        _lex_accent(lexer, _ACCENT_COMMAND_BY_SIGN[words], offset)
        return
    start = len(lexer.output)
    lexer.lex_argument(lexer.font, offset)
    base = lexer.output[start:]
    if base and base[-1] in table.RELATION_SIGNS:
        for sign, pattern, replacement in _ANNOTATED_SIGN_RULES:
            if annotation and base == [sign] and (match := re.search(pattern, words)):
                annotated_tokens = [base[0], make_symbol_token(Sym(match[0], "text"), offset)]
                lexer.output[start:] = [make_token(replacement, base[0].offset)] if replacement else annotated_tokens
                break
    elif (
        command == r"\underset"
        and base
        and (base[0].symbol is None or base[0] in ("E", WORD_TOKEN))
        and base[0] not in "(["
    ):
        lexer.stream.push_tokens([("_", offset), *wrap_in_braces(annotation, offset)])
    elif command != r"\underset" and base and base[0] in (r"\sum", r"\prod", r"\int"):
        lexer.stream.push_tokens([("^", offset), *wrap_in_braces(annotation, offset)])
    elif len(annotation) == 1 and command != r"\underset":
        raise ParseError(r"this accent is not supported: use \hat, \tilde, \bar or \vec", lexer.source, offset)


def _lex_labeled_brace(lexer: Lexer, command: str, offset: int) -> None:
    lexer.stream.push_tokens(wrap_in_braces(lexer.stream.consume_argument(offset), offset))
    lexer.lex_token(*lexer.stream.stack.pop())
    if lexer.stream.peek_token() == ("_" if "under" in command else "^"):
        lexer.stream.stack.pop()
        start = len(lexer.output)
        lexer.lex_argument("", offset)
        del lexer.output[start:]


def _lex_physics_derivative(lexer: Lexer, command: str, offset: int) -> None:
    sign = make_raw_tokens(offset, r"\partial" if "p" in command else "d")
    order = lexer.stream.consume_optional_argument()
    power = [("^", offset), *wrap_in_braces(order, offset)] if order else []
    parts = [lexer.stream.consume_argument(offset)]
    while len(parts) < 3 and lexer.stream.stack and lexer.stream.stack[-1][0] == "{":
        parts.append(lexer.stream.consume_argument(offset))
    body, variables = ([], parts) if len(parts) == 1 else (parts[0], parts[1:])
    numerator = [*sign, *(power or [("^", offset), ("2", offset)] * (len(parts) == 3)), *body]
    denominator = [raw_token for variable in variables for raw_token in (*sign, *variable, *power)]
    lexer.stream.push_tokens(
        [(r"\frac", offset), *wrap_in_braces(numerator, offset), *wrap_in_braces(denominator, offset)]
    )


def _skip_argument(lexer: Lexer, command: str, offset: int) -> None:
    lexer.stream.consume_optional_argument()
    length = join_raw_tokens(lexer.stream.consume_argument(offset))
    if command.startswith(r"\hspace"):
        lexer.add_space(1 if re.match(r"-|0?\.\d+\s*e[mx]|\d\s*pt|[12]\s*mm", length) else 3, offset)


def _lex_tilde(lexer: Lexer, text: str, offset: int) -> None:
    r"""Lex `~` as a space, as `\sim` before a distribution, or as the negation of an event."""
    next_text = re.sub(r"\\(math[a-z]+|text|operatorname)|[\s{}]", "", lexer.stream.peek_text(8))
    match = re.match(r"([A-Za-z]+|χ|Γ)[(^²_]", next_text.replace(r"\chi", "χ"))
    is_distribution = match is not None and (
        match[1] in table.DISTRIBUTION_BY_WORD or match[1] in table.DISTRIBUTION_BY_LETTER
    )
    if (
        is_distribution
        and lexer.output
        and not any(earlier_token in table.RELATION_SIGNS for earlier_token in lexer.output[-12:])
    ):
        lexer.lex_sign(r"\sim", offset)
    elif (
        lexer.get_last_token() == "("
        and lexer.is_at_event_start()
        and re.match(r"[A-Z][)|]", lexer.stream.peek_text(2))
    ):
        lexer.lex_sign(r"\neg", offset)
    else:
        _lex_space(lexer, text, offset)


def _lex_doubled_sign(lexer: Lexer, sign: str, offset: int) -> None:
    """Lex `*` or `=`, which may be doubled as in the programming operators `**` and `==`."""
    if lexer.stream.stack[-1:] == [(sign, offset + 1)] and lexer.get_last_token() not in ("", "{"):
        lexer.stream.stack.pop()
        if sign == "*":
            _lex_superscript(lexer, "^", offset)
            return
    lexer.lex_sign(sign, offset)


def _skip_kern(lexer: Lexer, _: str, offset: int) -> None:
    r"""Skip the unbraced length after `\kern` or a similar command."""
    while re.fullmatch(r"-|[\d.]+", lexer.stream.peek_token()):
        lexer.stream.stack.pop()
    if lexer.stream.peek_token() in ("mu", "pt", "em", "ex", "mm", "cm"):
        lexer.stream.stack.pop()


def _lex_space(lexer: Lexer, text: str, offset: int) -> None:
    lexer.add_space(text in table.SPACE_COMMANDS, offset)


_HANDLER_GROUPS: list[tuple[Iterable[str], CommandHandler]] = [
    (["{"], _lex_group),
    (["^"], _lex_superscript),
    (["_"], _lex_subscript),
    ([*table.DECORATION_COMMANDS, *table.STYLED_DECORATION_COMMANDS], _lex_decoration),
    (table.DROP_OPTION_COMMANDS, lambda lexer, _, __: lexer.stream.consume_optional_argument()),
    ([r"\#"], lambda lexer, _, offset: lexer.emit_token(make_symbol_token(Sym("#", "text"), offset))),
    ([r"\uncover", r"\only", r"\visible", r"\onslide", r"\alert", r"\pause"], _lex_overlay),
    (["&"], _lex_ampersand),
    ([*table.FONT_BY_COMMAND, *table.FONT_BY_SWITCH], _set_font),
    (table.ACCENT_BY_COMMAND, _lex_accent),
    ([*table.TEXT_COMMANDS, *table.UPRIGHT_COMMANDS, *table.UPRIGHT_SWITCHES], _lex_text),
    ([*table.SIZE_COMMANDS, r"\left", r"\right", r"\middle"], _lex_delimiter),
    ([BEGIN_TOKEN, END_TOKEN], _lex_environment),
    ([r"\overset", r"\underset", r"\stackrel"], _lex_stacked_symbol),
    ([r"\underbrace", r"\overbrace"], _lex_labeled_brace),
    ([r"\dv", r"\pdv", r"\odv"], _lex_physics_derivative),
    ([*table.DROP_ARGUMENT_COMMANDS, r"\hspace", r"\hspace*"], _skip_argument),
    ([*table.IGNORED_COMMANDS, *table.SPACE_COMMANDS], _lex_space),
    (["~"], _lex_tilde),
    ([r"\kern", r"\mkern", r"\hskip", r"\mskip"], _skip_kern),
    (["*", "="], _lex_doubled_sign),
    (DEFINITION_COMMANDS, lambda lexer, command, offset: lexer.macros.parse_definition(command, offset, lexer.stream)),
]
HANDLER_BY_COMMAND: dict[str, CommandHandler] = {
    command: handler for commands, handler in _HANDLER_GROUPS for command in commands
}
