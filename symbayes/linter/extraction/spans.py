"""Pair the delimiters of formulas, code and comments in a text."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from symbayes.linter.extraction.definitions import Definition, DefinitionParser
from symbayes.linter.extraction.delimiters import CLOSER_BY_AMBIGUOUS_OPENER, Delimiter
from symbayes.linter.extraction.heuristics import can_cross_blank_line, is_formula_body
lazy from symbayes.linter.extraction.elements import TagMatcher

_TEXT_GROUP_PATTERN = r"\\(?:text\w*|[mhf]box|tag\*?|\w*intertext)\s*\{(?:[^{}]|\{[^{}]*+\})*+\}"
_MATH_TOKEN_PATTERN = rf"{_TEXT_GROUP_PATTERN}|\\\\[][()]|\\[^A-Za-z]|\${{1,3}}|`+|\n[ \t]*(?=\n)"
_ESCAPE_PATTERN = re.compile(r"\\[^A-Za-z]|`+|\$\$|.", re.S)


class Span(NamedTuple):
    delimiter: Delimiter
    start: int
    body_start: int
    body_end: int
    end: int
    definition: Definition | None = None


@lru_cache(maxsize=32)
def _build_prefix_index(delimiter_table: tuple[Delimiter, ...]) -> tuple[re.Pattern[str], dict[str, list[Delimiter]]]:
    """Return a pattern for the offsets at which a delimiter of `delimiter_table` may match, and the delimiters by first
    character.
    """
    delimiters_by_character: dict[str, list[Delimiter]] = {"\\": []}
    for delimiter in delimiter_table:
        delimiters_by_character.setdefault(delimiter.prefix[0], []).append(delimiter)
    prefixes = {
        delimiter.prefix[:3] if delimiter.prefix[0] in ":-]!" else delimiter.prefix[0] for delimiter in delimiter_table
    }
    return re.compile("|".join(map(re.escape, sorted({"\\", *prefixes})))), delimiters_by_character


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


class SpanFinder:
    """Find the spans of `text` that the entries of `delimiter_table` delimit.

    If `is_tex`, paired dollar signs are always delimiters, and backticks delimit no code.
    """

    def __init__(self, text: str, delimiter_table: tuple[Delimiter, ...], *, is_tex: bool = False) -> None:
        self.text = text
        self._is_tex = is_tex
        self._candidate_pattern, self._delimiters_by_character = _build_prefix_index(delimiter_table)
        self._definition_parser = DefinitionParser(text)
        self._tag_matcher: TagMatcher | None = None
        self._next_matches: dict[str, tuple[int, re.Match[str] | None]] = {}

    def iter_spans(self) -> Iterator[Span]:
        offset = 0
        while span := self.find_span(offset, len(self.text), len(self.text)):
            yield span
            offset = span.end

    def find_span(self, offset: int, opener_limit: int, closer_limit: int) -> Span | None:
        """Return the first span that opens from `offset` to `opener_limit` and ends by `closer_limit`, or `None`."""
        while candidate := self._candidate_pattern.search(self.text, offset, opener_limit):
            start = candidate.start()
            for delimiter in self._delimiters_by_character[self.text[start]]:
                if self.text.startswith(delimiter.prefix, start):
                    span = self._match_delimiter(delimiter, start, closer_limit)
                    if span and span.end <= closer_limit:
                        return span
            offset = self.skip_opener(start)
        return None

    def has_opener_before_blank_line(self, offset: int) -> bool:
        """Return whether a formula, comment or element may open between `offset` and the next empty line."""
        opener, blank_line = self._search_pattern(r"[$\\<{]", offset), self._search_pattern("\n\n", offset)
        return opener is not None and (blank_line is None or opener.start() < blank_line.start())

    def skip_opener(self, start: int) -> int:
        """Return the end of the escape sequence, run of backticks or character at `start`."""
        token = _ESCAPE_PATTERN.match(self.text, start)
        return token.end() if token else start + 1

    def _match_delimiter(self, delimiter: Delimiter, start: int, limit: int) -> Span | None:
        if delimiter.kind == "definition":
            parse_result = self._definition_parser.parse_definition(start)
            return (
                Span(delimiter, start, start, parse_result[1], parse_result[1], parse_result[0])
                if parse_result
                else None
            )
        if delimiter.kind == "element":
            self._tag_matcher = self._tag_matcher or TagMatcher(self.text)
            end = self._tag_matcher.find_element_end(start, limit)
            return Span(delimiter, start, start, end, end) if end else None
        opener = _compile_pattern(delimiter.suffix_pattern).match(self.text, start + len(delimiter.prefix))
        if not opener:
            return None
        if delimiter.kind == "include":
            return Span(delimiter, start, *opener.span(1), opener.end())
        body_start = (
            self._definition_parser.skip_arguments(opener.end(), delimiter.definition)
            if delimiter.definition
            else opener.end()
        )
        if body_start is None:
            return None
        if delimiter.prefix in CLOSER_BY_AMBIGUOUS_OPENER:
            return self._match_ambiguous_opener(delimiter, start, limit)
        if not delimiter.closer_pattern and delimiter.kind == "inline":
            group = self._definition_parser.find_group(body_start)
            return Span(delimiter, start, group[0] + 1, group[1] - 1, group[1]) if group else None
        if not delimiter.closer_pattern:
            return Span(delimiter, start, body_start, body_start, body_start)
        closer = self._search_pattern(
            delimiter.closer_pattern.replace("<1>", re.escape(opener[1] if opener.re.groups else "")), body_start
        )
        if not closer or closer.end() > limit:
            return None
        # An opener that recurs before the closer was left unclosed, and must not hide the later span.
        is_repeatable = delimiter.kind == "code" or delimiter.prefix in ("<!--", "{%", "$`")
        if not is_repeatable and self.text.find(self.text[start : opener.end()], body_start, closer.start()) >= 0:
            return None
        return Span(delimiter, start, body_start, *closer.span())

    def _search_pattern(self, pattern: str, start: int) -> re.Match[str] | None:
        """Search for `pattern` from `start`. The result is cached, so that unclosed openers cost linear time."""
        search_start, match = self._next_matches.get(pattern, (start + 1, None))
        if search_start > start or (match and match.start() < start):
            match = re.compile(pattern).search(self.text, start)
            self._next_matches[pattern] = start, match
        return match

    def _match_ambiguous_opener(self, delimiter: Delimiter, start: int, limit: int) -> Span | None:
        opener, body_start = delimiter.prefix, start + len(delimiter.prefix)
        body_end = self._find_math_closer(opener, body_start, limit)
        if body_end is None:
            return None
        end = body_end + len(opener)
        body = self.text[body_start:body_end]

        def get_next_body() -> str:
            next_end = self._find_math_closer(opener, end, limit)
            return self.text[end:next_end] if next_end else ""

        is_formula = is_formula_body(opener, body, self.text[end : end + 1], get_next_body)
        if not is_formula and (not self._is_tex or self._has_unpaired_dollar(start)):
            return None
        if re.search(r"\n[ \t>]*\n", body) and not can_cross_blank_line(opener, body, self.text[end : end + 200]):
            return None
        return Span(delimiter, start, body_start, body_end, end)

    def _has_unpaired_dollar(self, start: int) -> bool:
        """Return whether the paragraph has an odd number of dollars from `start` on, as after an unknown code macro."""
        paragraph_end = self._search_pattern(r"\n[ \t]*\n", start)
        end = paragraph_end.start() if paragraph_end else len(self.text)
        return (self.text.count("$", start, end) - self.text.count(r"\$", start, end)) % 2 == 1

    def _find_math_closer(self, opener: str, offset: int, limit: int) -> int | None:
        r"""Return the offset of the closer of `opener`, skipping `\text{...}` and inline code, or `None`."""
        closer, token_pattern = CLOSER_BY_AMBIGUOUS_OPENER[opener], _compile_pattern(_MATH_TOKEN_PATTERN)
        if not self._search_pattern(re.escape(closer), offset):
            return None
        while token := token_pattern.search(self.text, offset, limit):
            offset = token.end()
            if token[0].startswith(closer):
                return token.start()
            is_blank_line = token[0][0] == "\n"
            is_row_spacing = token[0] == r"\\[" and self.text[offset : offset + 1] in "0123456789-."
            if (token[0] == opener and not is_row_spacing) or (is_blank_line and opener in ("$", r"\(", r"\\(")):
                return None
            if token[0][0] == "`" and not self._is_tex:
                code_end = self._search_pattern(f"(?<!`){token[0]}(?!`)", offset)
                if code_end and code_end.end() <= limit:
                    # Only the inline code of knitr and Quarto can occur in a formula.
                    if not re.match(r"r[ \t]|\{\w+\} ", self.text[offset : offset + 12]):
                        return None
                    offset = code_end.end()
        return None
