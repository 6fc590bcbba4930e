"""The text of a file, and excerpts of it that record the file offset of each character."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from symbayes.expr import LimitError, SymbayesError

MAX_FILE_BYTES = 100_000_000
_ENCODING_SCORE_TOLERANCE = 0.02


class Excerpt(NamedTuple):
    """Text with the file offset of each character. Slicing and unescaping preserve the offsets."""

    text: str
    offsets: Sequence[int]

    def slice(self, start: int, end: int | None = None) -> Excerpt:
        return Excerpt(self.text[start:end], self.offsets[start:end])

    def replace_matches(self, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]) -> Excerpt:
        """Replace each match of `pattern`, like `re.sub`.

        Inserted characters get the offset at which the match starts.
        """
        chunks: list[str] = []
        offsets: list[int] = []
        copied_end = 0
        for match in pattern.finditer(self.text):
            inserted_text = replacement(match)
            chunks += self.text[copied_end : match.start()], inserted_text
            offsets += *self.offsets[copied_end : match.start()], *[self.offsets[match.start()]] * len(inserted_text)
            copied_end = match.end()
        return (
            Excerpt("".join(chunks) + self.text[copied_end:], [*offsets, *self.offsets[copied_end:]])
            if chunks
            else self
        )

    def mask_spans(self, spans: Iterable[tuple[int, int]]) -> Excerpt:
        """Return a copy with one space for each of the ordered, disjoint `spans` of `text`."""
        parts: list[Excerpt] = []
        retained_start = 0
        for start, end in spans:
            parts += self.slice(retained_start, start), Excerpt(" ", [self.get_offset(start)])
            retained_start = end
        return join_excerpts([*parts, self.slice(retained_start)])

    def split_lines(self) -> list[Excerpt]:
        """Return the lines of `text`, each with its newline."""
        return [self.slice(*line.span()) for line in re.finditer(r".*\n|.+", self.text)]

    def get_offset(self, index: int) -> int:
        """Return the file offset of the character at `index`, which is clamped to the bounds of `text`."""
        return self.offsets[max(0, min(index, len(self.offsets) - 1))]


def join_excerpts(excerpts: Iterable[Excerpt]) -> Excerpt:
    parts = list(excerpts)
    if len(parts) == 1:
        return parts[0]
    return Excerpt("".join(part.text for part in parts), list(chain.from_iterable(part.offsets for part in parts)))


class Source:
    """The text of a document, with every line end as a newline."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")

    @property
    def excerpt(self) -> Excerpt:
        return Excerpt(self.text, range(len(self.text)))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def get_location(self, offset: int) -> tuple[int, int]:
        """Return the line and column of `offset`. Both start at 1, and the column counts characters."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def get_line(self, line_number: int) -> str:
        start = self._line_starts[line_number - 1]
        return self.text[start : self._line_starts[line_number] - 1 if line_number < len(self._line_starts) else None]


def decode_source(name: str, data: bytes) -> Source:
    """Decode `data` in its detected encoding. Raise `SymbayesError` if it is binary or exceeds `MAX_FILE_BYTES`."""
    if len(data) > MAX_FILE_BYTES:
        raise LimitError(f"{name} is larger than {MAX_FILE_BYTES // 10**6} MB")
    # Without a threshold, every encoding that decodes `data` is a match, best first. Valid UTF-8 has the highest
    # priority.
    matches = charset_normalizer.from_bytes(data, threshold=math.inf, preemptive_behaviour=False)
    best_match = matches[0]

    def rank_match(match: charset_normalizer.CharsetMatch) -> tuple[bool, bool]:
        # A few accented letters do not distinguish single-byte encodings. Browsers then assume Windows-1252.
        is_tie = not best_match.multi_byte_usage and match.chaos <= best_match.chaos + _ENCODING_SCORE_TOLERANCE
        return "utf_8" in match.could_be_from_charset, is_tie and "cp1252" in match.could_be_from_charset

    text = str(max(matches, key=rank_match))
    if "\0" in text:
        raise SymbayesError(f"{name} is not a text file: it contains a NUL character")
    return Source(name, text)


def load_source(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            return decode_source(str(path), file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise SymbayesError(f"cannot read {path}: {error.strerror}") from error


def read_optional_text(path: Path) -> str:
    """Return the text of `path`, or "" if it is not a readable text file."""
    with suppress(SymbayesError, OSError, ValueError):
        if path.is_file():
            return load_source(path).text
    return ""
