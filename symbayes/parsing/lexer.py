"""Convert raw TeX tokens to parser tokens: canonicalize spellings, merge fonts into symbols and drop formatting."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from string import ascii_lowercase, ascii_uppercase

from symbayes.expr import ParseError, Sym
from symbayes.expr.limits import DEPTH_ERROR_MESSAGE, MAX_DEPTH
from symbayes.parsing import command_table as table
from symbayes.parsing.macros import (
    SUBSCRIPT_CHARACTERS,
    SUPERSCRIPT_CHARACTERS,
    MacroTable,
    RawToken,
    TokenStream,
    make_raw_tokens,
    split_raw_tokens,
    wrap_in_braces,
)
from symbayes.parsing.numerals import evaluate_repeating_decimal
from symbayes.parsing.tokens import (
    DIFFERENTIAL_TOKEN,
    ROW_TOKEN,
    WIDE_SPACE_TOKEN,
    WORD_TOKEN,
    Token,
    get_phrase,
    is_numeral,
    make_symbol_token,
    make_token,
)
from symbayes.parsing.usage import is_letter_u_union

_SHORT_WORDS = frozenset("and but or for iid are if iff is of all the not mod AND OR NOT".split())
_PHRASE_WORDS = table.STOP_WORDS | {
    word for words in (*table.PROPERTY_BY_PHRASE, *table.CONDITION_WORDS) for word in words.split()
}
_PHRASE_WORDS -= {"and", "if", "where", "with", "when", "given"}
_MAX_PHRASE_CHARACTERS = 200
_STYLE_SWITCHES = frozenset(command for command in table.IGNORED_COMMANDS if command.endswith(("style", "!")))
_CONNECTIVE_PATTERN = re.compile(r"\b(not|and|or)\b")
_LOG_SUFFIX_PATTERN = re.compile(r"(10|2|1p)(?=\()")
_ARITY_BY_COMMAND = {r"\frac": 2, r"\binom": 2, r"\sqrt": 1, r"\pmod": 1}
_PREFIX_COMMAND_BY_INFIX = {r"\over": r"\frac", r"\choose": r"\binom"}
_COMPOUND_SIGNS = {
    (r"\arg", r"\max"): r"\argmax",
    (r"\arg", r"\min"): r"\argmin",
    (r"\arg", r"\sup"): r"\argmax",
    (r"\arg", r"\inf"): r"\argmin",
    (":", "="): ":=",
    (r"\not", "="): r"\ne",
    (r"\not", ":="): r"\ne",
    (r"\not", r"\in"): r"\notin",
    (r"\perp", r"\perp"): r"\perp",
    ("<", "<"): r"\ll",
    (">", ">"): r"\gg",
}
"""Pairs of signs that form one sign."""
_SPLIT_OPERATORS = {(r"\var", "ar"): r"\var", (Sym("C", "bb"), "ov"): r"\cov", (Sym("C", "bb"), "or"): r"\corr"}
"""Operators of which only the initial capital is in blackboard bold."""
_FONT_COMMAND_BY_UNICODE_STYLE = {"BOLD": r"\mathbf", "DOUBLE-STRUCK": r"\mathbb", "SCRIPT": r"\mathcal"}
BLACKBOARD_OPERATORS = {"E": r"\expect", "P": r"\prob", "V": r"\var", "1": r"\indicator", "I": r"\indicator"}


type CommandHandler = Callable[[Lexer, str, int], object]
"""A function that lexes one command, given the lexer, the command text and its source offset."""


class Lexer:
    """Consume the raw tokens of `source` and append parser tokens to `output`."""

    def __init__(
        self, source: str, macros: MacroTable, handlers: Mapping[str, CommandHandler], words: Collection[str]
    ) -> None:
        self.handlers, self.words = handlers, words
        self.source, self.macros, self.stream = source, macros, TokenStream(source)
        self.output: list[Token] = []
        self.font = ""
        self.depth = 0
        self.space_width = 0
        self.is_in_environment = False
        self.has_rows = ROW_TOKEN in source
        self.is_plain_text = "\\" not in source
        """Whether the source contains no TeX command."""
        self.open_delimiters: list[int | None] = []
        r"""For each open `\left`, its output position if its delimiter is invisible, and otherwise `None`."""

    def emit_token(self, token: Token) -> None:
        if self.space_width:
            token.is_spaced, self.space_width = True, 0
        self.output.append(token)

    def add_space(self, width: int, offset: int) -> None:
        """Add `width` thin spaces at `offset`. Three consecutive thin spaces emit a `WIDE_SPACE_TOKEN`."""
        if self.space_width < 3 <= self.space_width + width:
            self.output.append(make_token(WIDE_SPACE_TOKEN, offset))
        self.space_width += width

    def increase_depth(self, offset: int) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ParseError(DEPTH_ERROR_MESSAGE, self.source, offset)

    def get_last_token(self) -> str:
        return self.output[-1] if self.output else ""

    def lex_group(self, font: str, opener_offset: int | None) -> None:
        """Lex in `font` to the closer of the brace at `opener_offset`, or to the end if that is `None`."""
        saved_font, self.font, start = self.font, font, len(self.output)
        self.increase_depth(opener_offset or 0)
        stack, infix = self.stream.stack, None
        while stack and stack[-1][0] != "}":
            text, offset = stack.pop()
            if text in _PREFIX_COMMAND_BY_INFIX:
                infix = (len(self.output), _PREFIX_COMMAND_BY_INFIX[text], offset)
            elif not text.isspace():
                self.lex_token(text, offset)
        if stack and opener_offset is None:
            raise ParseError("this } has no opening {", self.source, stack[-1][1])
        if not stack and opener_offset is not None:
            raise ParseError("this { is never closed", self.source, opener_offset)
        del stack[-1:]
        if infix:
            infix_index, command, offset = infix
            self.output[infix_index:infix_index] = [make_token("}", offset), make_token("{", offset)]
            self.output[start:start] = [make_token(command, offset), make_token("{", offset)]
            self.output.append(make_token("}", offset))
        self.font, self.depth = saved_font, self.depth - 1

    def lex_as_group(self, tokens: list[RawToken], font: str, offset: int) -> None:
        self.stream.push_tokens([*tokens, ("}", offset)])
        self.lex_group(font, offset)

    def lex_argument(self, font: str, offset: int) -> None:
        """Lex one argument in `font`, without emitting its braces."""
        next_token = self.stream.peek_token()
        if next_token == "{":
            self.lex_group(font, self.stream.stack.pop()[1])
        elif next_token == r"\left":
            content = self.stream.consume_delimited_tokens(next_token, r"\right")
            self.lex_as_group(
                [(next_token, offset), *content, (r"\right", offset), *self.stream.consume_argument(offset)],
                font,
                offset,
            )
        elif next_token in table.SPACE_COMMANDS or next_token in _STYLE_SWITCHES:
            while self.stream.peek_token() in table.SPACE_COMMANDS or self.stream.peek_token() in _STYLE_SWITCHES:
                self.stream.stack.pop()
            self.lex_argument(font, offset)
        elif next_token.startswith("\\") and next_token[1:].isalpha():
            # A command consumes its own arguments, as in `x^\mathrm{T}`.
            stream, saved_font, self.font = self.stream, self.font, font
            saved_push_height, stream.min_push_height = stream.min_push_height, len(stream.stack) - 1
            self.increase_depth(offset)
            while len(stream.stack) > stream.min_push_height:
                self.lex_token(*stream.stack.pop())
            stream.min_push_height = min(stream.min_push_height, saved_push_height)
            # MathJax 2 treats the colored group as an argument.
            if next_token == r"\color" and self.stream.peek_token() == "{":
                self.lex_argument(font, offset)
            self.font, self.depth = saved_font, self.depth - 1
        else:
            self.lex_as_group(self.stream.consume_argument(offset), font, offset)

    def lex_braced_argument(self, font: str, offset: int) -> None:
        self.emit_token(make_token("{", offset))
        self.lex_argument(font, offset)
        self.space_width = 0
        self.output.append(make_token("}", offset))

    def lex_token(self, text: str, offset: int) -> None:
        first_character = text[0]
        if first_character == "\\" and self.macros.expand_macro(text, offset, self.stream):
            return
        if handler := self.handlers.get(text):
            handler(self, text, offset)
        elif text in table.CANONICAL_SPELLINGS:
            self.lex_sign(table.CANONICAL_SPELLINGS[text], offset)
        elif text in table.GREEK_LETTERS:
            self.lex_letter(table.GREEK_LETTERS[text], offset)
        elif not first_character.isascii():
            self.lex_unicode(text, offset)
        elif first_character.isalpha():
            self.lex_letters(text, offset)
        elif is_numeral(text):
            self.lex_numeral(text, offset)
        elif first_character == "." and text != ".":
            self.emit_token(make_token(r"\dots", offset))
        elif first_character == "%":
            self.check_comment(text, offset)
        elif not first_character.isspace():
            self.emit_token(make_token(text, offset))

    def check_comment(self, text: str, offset: int) -> None:
        """Raise `ParseError` if the comment `text` is the rest of a formula, as in `x = 7 % 3`."""
        if self.output and not text.endswith("\n") and re.search(r"\w", text) and not re.search("[a-zA-Z]{3}", text):
            raise ParseError(
                "% begins a comment: write \\bmod for a remainder, or \\% for a percentage", self.source, offset
            )

    def lex_sign(self, text: str, offset: int) -> None:
        if compound_sign := _COMPOUND_SIGNS.get((self.get_last_token(), text)):
            text, offset = compound_sign, self.output.pop().offset
        self.emit_token(make_token(text, offset))
        if text == ROW_TOKEN and re.match(
            r"\[-?[\d.]+\s*(pt|em|ex|mm|cm|in|px|\\[a-z]+skip)\]", self.stream.peek_text(6)
        ):
            self.stream.consume_optional_argument()
        if text == r"\sqrt" and (degree := self.stream.consume_optional_argument()):
            self.emit_token(make_token("[", offset))
            self.lex_as_group(degree, self.font, offset)
            self.emit_token(make_token("]", offset))
        if text in (r"\sqrt", r"\pmod") and is_numeral(self.stream.peek_token()):
            self.stream.push_tokens(wrap_in_braces([self.stream.stack.pop()], offset))
        if text in _ARITY_BY_COMMAND and not (text == r"\sqrt" and self.stream.peek_token() == "("):
            for _ in range(_ARITY_BY_COMMAND[text]):
                self.lex_braced_argument(self.font, offset)

    def lex_letter(self, letter: str, offset: int) -> None:
        is_exponential = (
            letter == "e" and self.stream.peek_token() == "^"
        )  # In `Δ e^{-x}`, Δ is a factor, not an increment.
        if self.font == "bb" and letter in BLACKBOARD_OPERATORS:
            self.emit_token(make_token(BLACKBOARD_OPERATORS[letter], offset))
        elif self.get_last_token() == "Δ" and letter != "Δ" and not self.space_width and not is_exponential:
            self.output[-1] = make_symbol_token(Sym(letter, self.font, "Delta"), self.output[-1].offset)
        else:
            self.emit_token(
                make_symbol_token(Sym(letter, "bold" if self.font == "bb" and letter.islower() else self.font), offset)
            )

    def lex_letters(self, letter_sequence: str, offset: int) -> None:
        if len(letter_sequence) == 1:
            self.lex_letter(letter_sequence, offset)
        elif (
            self.get_last_token() == WORD_TOKEN
            and _is_extensible_word(last_token := self.output[-1])
            and self.source[last_token.offset : offset] == _get_word_text(last_token) + " "
        ):
            self.extend_word(letter_sequence)
        elif letter_sequence == "log" and (suffix := _LOG_SUFFIX_PATTERN.match(self.stream.peek_text(3))):
            del self.stream.stack[-1 - suffix[0].endswith("p") :]
            self.lex_word(letter_sequence + suffix[0], offset)
        elif letter_sequence in table.CALL_ONLY_WORDS and self.stream.peek_token() == "(":
            self.lex_word(letter_sequence, offset)
        elif "\\" + letter_sequence in table.GREEK_LETTERS and self.is_greek_letter(letter_sequence):
            self.lex_letter(table.GREEK_LETTERS["\\" + letter_sequence], offset)
        elif self.find_split_operator(letter_sequence) or self.is_word(letter_sequence, offset):
            self.lex_word(letter_sequence, offset)
        else:
            for index, letter in enumerate(letter_sequence):
                self.lex_letter(letter, offset + index)

    def extend_word(self, words: str) -> None:
        last_token = self.output[-1]
        self.output[-1] = make_symbol_token(Sym(f"{_get_word_text(last_token)} {words}", "text"), last_token.offset)
        self.output[-1].is_spaced = last_token.is_spaced

    def is_greek_letter(self, name: str) -> bool:
        """Return whether `name`, without a backslash, denotes a Greek letter. `xi` is often x times i."""
        is_plain_text = self.is_plain_text and name not in ("xi", "nu")
        return name == self.source or (name not in table.DISTRIBUTION_BY_WORD and (len(name) > 3 or is_plain_text))

    def is_word(self, letter_sequence: str, offset: int) -> bool:
        """Return whether `letter_sequence` is a word, such as `Head` or `log`, rather than a product."""
        previous_character, next_character = (
            self.source[offset - 1 : offset],
            self.source[offset + len(letter_sequence) : offset + len(letter_sequence) + 1],
        )
        next_token = self.stream.peek_token()
        is_applied = next_token in ("(", "[", "_", r"\left", r"\{") or next_token in table.SIZE_COMMANDS
        if letter_sequence in self.words:
            return True
        if letter_sequence in table.OPERATOR_WORDS and letter_sequence not in table.CALL_ONLY_WORDS:
            return (
                len(letter_sequence) > 2
                or letter_sequence == "ln"
                or (is_applied and letter_sequence in ("Pr", "tr", "Tr", "KL"))
            )
        if letter_sequence in table.DISTRIBUTION_BY_WORD:
            return len(letter_sequence) > 2 and is_applied
        if letter_sequence in table.VARIABLE_ACRONYMS:
            return len(letter_sequence) > 2 or is_applied
        if letter_sequence in _SHORT_WORDS:
            is_delimited = previous_character in ("", " ") or (
                letter_sequence in ("not", "NOT", "mod") and previous_character in ("(", "[", "|")
            )
            is_inner = next_character != "" and (previous_character != "" or letter_sequence == "if")
            return (is_delimited and next_character in ("", " ", "\\") and (len(letter_sequence) > 2 or is_inner)) or (
                is_delimited and next_character == "(" and letter_sequence in ("and", "or", "not")
            )
        if (
            self.font
            or len(letter_sequence) < 3
            or letter_sequence in ascii_uppercase
            or letter_sequence in ascii_lowercase
            or is_letter_u_union(letter_sequence)
        ):
            return False
        if len(letter_sequence) == 3:
            is_item = next_token in (")", "]", "|", r"\mid", ",") and self.is_at_event_start()
            return is_item and bool(re.search("[aeiouEIOU]", letter_sequence))
        is_pronounceable = re.fullmatch(r"[A-Z]+|[A-Z]?[a-z]++(?:[A-Z][a-z]++)*", letter_sequence) and re.search(
            "(?i)[aeiou]", letter_sequence[1:]
        )
        return bool(is_pronounceable or (letter_sequence.istitle() and "e" in letter_sequence)) and not re.fullmatch(
            r"\w?(d\w)+|[ijklmn]+", letter_sequence
        )

    def is_at_event_start(self) -> bool:
        """Return whether the next token begins an item of a probability."""
        return self.get_last_token() in ("(", "[", "|", r"\mid") and any(
            earlier_token in ("P", r"\prob") for earlier_token in self.output[-8:]
        )

    def lex_word(self, source_text: str, offset: int) -> None:
        text = " ".join(source_text.split())
        text = table.TRANSLATED_WORDS.get(text.strip(",，、 "), text)
        compact_text = text.replace(" ", "")
        if not text:
            self.add_space(1, offset)
        elif operator := self.find_split_operator(text):
            self.output[-1] = make_token(operator, self.output[-1].offset)
        elif text in table.SIGN_BY_WORD:
            self.lex_sign(table.SIGN_BY_WORD[text], offset)
        elif compact_text in ("sd", "std") and self.stream.peek_token() == "=":
            self.emit_token(make_symbol_token(Sym(compact_text, "text"), offset))
        elif " " in text and _CONNECTIVE_PATTERN.search(text) and self.is_at_event_start():
            for part in filter(str.strip, _CONNECTIVE_PATTERN.split(text)):
                self.lex_word(part, offset)
        elif compact_text in table.OPERATOR_WORDS:
            self.lex_sign(table.OPERATOR_WORDS[compact_text], offset)
        elif compact_text == "arg":
            self.emit_token(make_token(r"\arg", offset))
        elif text == "T":
            self.emit_token(make_symbol_token(Sym("T", "sf"), offset))
        elif re.fullmatch("d[xyztuv]?", text):
            self.emit_token(make_token(DIFFERENTIAL_TOKEN, offset))
            self.lex_letters(text[1:], offset)
        elif len(text) == 1 and (text.isascii() or text in table.GREEK_LETTERS.values()) and text.isalpha():
            self.lex_letter(text, offset)
        elif not any(character.isalpha() for character in text) or re.fullmatch(r"[0-9.]+[eE][-+]?[0-9]+", text):
            self.stream.push_tokens(split_raw_tokens(text, offset))
        elif (
            self.get_last_token() == WORD_TOKEN
            and _is_incomplete_phrase(self.output[-1])
            and text not in table.DISTRIBUTION_BY_WORD
            and self.output[-1].offset != offset
        ):
            self.extend_word(text)
        else:
            self.emit_token(make_symbol_token(Sym(text, "text"), offset))
            self.output[-1].is_spaced |= source_text[0].isspace()

    def find_split_operator(self, letters: str) -> str | None:
        return _SPLIT_OPERATORS.get((self.output[-1].symbol or self.output[-1], letters)) if self.output else None

    def lex_numeral(self, text: str, offset: int) -> None:
        if "." in text and not re.fullmatch(r"[0-9.,{}\\]*[0-9]", text):
            self.lex_repeating_decimal(text, offset)
            return
        if re.fullmatch(r"[0-9]+\{,\}[0-9]+", text) and not re.fullmatch(r"[1-9][0-9]{0,2}\{,\}[0-9]{3}", text):
            text = text.replace("{,}", ".")
        if self.font in ("bold", "bb") and text in ("0", "1"):
            self.emit_token(
                make_token(r"\zeros" if text == "0" else r"\ones" if self.font == "bold" else r"\indicator", offset)
            )
            return
        is_listed = self.get_last_token() in ("(", "[", r"\{", ",", r"\mid") and self.stream.peek_token() not in (
            "",
            *"+-=*/",
        )
        if (
            "," in text and not {"{", "\\"} & set(text) and ",0" not in text and is_listed
        ):  # N(100,225) has two parameters.
            self.stream.push_tokens(make_raw_tokens(offset, *re.split("(,)", text)))
        else:
            self.emit_token(make_token(re.sub(r"[{,}\\]", "", text) if "," in text else text, offset))

    def lex_repeating_decimal(self, text: str, offset: int) -> None:
        if (value := evaluate_repeating_decimal(text)) is None:
            digits = re.split(r"(?<=[0-9])(?![0-9]|\.[0-9])", text)[0]
            self.stream.push_tokens(make_raw_tokens(offset, digits, r"\dots"))
        elif value.denominator == 1:
            self.emit_token(make_token(str(value), offset))
        else:
            self.stream.push_tokens(split_raw_tokens(rf"\frac{{{value.numerator}}}{{{value.denominator}}}", offset))

    def lex_unicode(self, text: str, offset: int) -> None:
        """Lex non-ASCII `text`, as copied from a web page or a word processor."""
        normalized_text = unicodedata.normalize("NFKC", text)
        if text[0] in SUPERSCRIPT_CHARACTERS + SUBSCRIPT_CHARACTERS:
            self.stream.push_tokens(
                [
                    ("^" if text[0] in SUPERSCRIPT_CHARACTERS else "_", offset),
                    *wrap_in_braces(split_raw_tokens(normalized_text, offset), offset),
                ]
            )
        elif text in table.COMBINING_ACCENTS and self.output and (base := self.output[-1].symbol):
            self.output[-1] = make_symbol_token(
                Sym(base.base_name, base.font, table.COMBINING_ACCENTS[text]), self.output[-1].offset
            )
        elif text in table.GREEK_LETTERS.values():
            self.lex_letter(text, offset)
        elif text in table.UNICODE_REPLACEMENTS:
            self.stream.push_tokens(split_raw_tokens(table.UNICODE_REPLACEMENTS[text], offset))
        elif fraction := re.fullmatch("([0-9])⁄([0-9]+)", normalized_text):
            self.stream.push_tokens(make_raw_tokens(offset, r"\frac", fraction[1], "{", fraction[2], "}"))
        elif normalized_text != text:
            fonts = [
                font for word, font in _FONT_COMMAND_BY_UNICODE_STYLE.items() if word in unicodedata.name(text[0], "")
            ]
            self.stream.push_tokens(make_raw_tokens(offset, *fonts[-1:], *normalized_text))
        elif (parts := unicodedata.normalize("NFD", text))[1:] in table.COMBINING_ACCENTS:
            self.stream.push_tokens(make_raw_tokens(offset, *parts))
        elif text.isalpha():
            stack, letters = self.stream.stack, [text]
            while stack and stack[-1][0].isalpha() and not stack[-1][0].isascii():
                letters.append(stack.pop()[0])
            self.lex_word("".join(letters), offset)
        elif unicodedata.category(text[0]) != "Cf":
            self.emit_token(make_token({"、": ",", "。": "."}.get(text, text), offset))


def _get_word_text(word: Token) -> str:
    return word.symbol.base_name if word.symbol else ""


def _is_extensible_word(word: Token) -> bool:
    """Return whether following words extend `word` to a longer identifier, as in `prior probability`."""
    first_word = get_phrase(word).partition(" ")[0]
    is_connective = (
        first_word in _PHRASE_WORDS or first_word in table.CONDITION_WORDS or first_word in ("and", "or", "not")
    )
    return not is_connective and len(_get_word_text(word)) < _MAX_PHRASE_CHARACTERS


def _is_incomplete_phrase(word: Token) -> bool:
    """Return whether the next word continues the phrase `word`, as in `are independent` or `for all`."""
    return get_phrase(word).rpartition(" ")[2] in _PHRASE_WORDS and len(_get_word_text(word)) < _MAX_PHRASE_CHARACTERS
