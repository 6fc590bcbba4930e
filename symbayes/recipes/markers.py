"""Find the pairs of comments between which `embed` writes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from symbayes.expr import SymbayesError
from symbayes.linter.extraction import Preamble, Source, extract_segments

# `ignore` and `given` are the comments that `symbayes check` reads.
_MARKER_PATTERN = r"\s*(?:/symbayes\b|symbayes\s*:(?!\s*(?:ignore|given)\b))"


class CommentSyntax(NamedTuple):
    opener: str
    closer: str

    def format_closing_marker(self, checksum: str = "") -> str:
        return " ".join(filter(None, (self.opener, "/symbayes", checksum, self.closer)))


class RecipeBlock(NamedTuple):
    """The lines between two markers. Line numbers start at 1."""

    opening_line: int
    closing_line: int
    margin: str
    """The indentation and quote marks before the opening marker."""
    recipe: str
    checksum: str = ""
    """The checksum in the closing marker. It is empty in a new block, and in a block of format version 1."""


def find_blocks(path: Path, lines: list[str], syntax: CommentSyntax, preamble: Preamble) -> list[RecipeBlock]:
    """Return the blocks in `lines`, the text of `path`. Raise `SymbayesError` for a malformed or unpaired marker."""
    opener, closer = re.escape(syntax.opener), re.escape(syntax.closer)
    marker_line_pattern = re.compile(
        rf"\ufeff?([\s>]*){opener}\s*(?:/symbayes(?:\s+(sha256:\w*))?|symbayes\s*:((?:(?!-->).)*+))\s*+{closer}\s*"
    )
    marker_pattern = re.compile(opener + _MARKER_PATTERN)
    blocks: list[RecipeBlock] = []
    open_block = None
    for line_number in _iter_marker_lines(path, "".join(lines), marker_pattern, preamble):
        marker = marker_line_pattern.fullmatch(lines[line_number - 1])
        if marker is None:
            raise SymbayesError(f"{path}:{line_number}: a marker must be a one-line comment, alone on its line")
        if marker[3] is not None:
            if open_block:
                break
            open_block = RecipeBlock(line_number, 0, marker[1], marker[3])
        elif open_block is None:
            raise SymbayesError(f"{path}:{line_number}: this closing marker has no recipe before it")
        elif any(
            map(
                marker_line_pattern.fullmatch,
                filter(marker_pattern.search, lines[open_block.opening_line : line_number - 1]),
            )
        ):
            break  # An unclosed code block hides a marker, so the lines between may be the author's text.
        else:
            blocks.append(open_block._replace(closing_line=line_number, checksum=marker[2] or ""))
            open_block = None
    if open_block:
        closing_marker = syntax.format_closing_marker()
        message = f"{path}:{open_block.opening_line}: this recipe has no closing marker `{closing_marker}` outside code"
        later_lines = enumerate(lines[open_block.opening_line :], open_block.opening_line + 1)
        mistyped_line_number = next((line_number for line_number, line in later_lines if resembles_marker(line)), None)
        if mistyped_line_number and not marker_pattern.search(lines[mistyped_line_number - 1]):
            message += f"; line {mistyped_line_number} looks like a mistyped marker"
        raise SymbayesError(message)
    return blocks


def _iter_marker_lines(path: Path, text: str, marker_pattern: re.Pattern[str], preamble: Preamble) -> Iterator[int]:
    """Yield the number of each line on which a marker begins outside code."""
    source = Source(str(path), text.removeprefix("\ufeff"))
    for kind, excerpt in extract_segments(source, preamble):
        if kind == "comment" and re.match(_MARKER_PATTERN, excerpt.text):
            yield source.get_location(excerpt.get_offset(0))[0]
        elif kind in ("inline", "display") and marker_pattern.search(excerpt.text):
            line = source.get_location(excerpt.get_offset(0))[0]
            raise SymbayesError(f"{path}:{line}: the formula that begins here is still open at the next marker")


def resembles_marker(line: str) -> bool:
    """Return whether `line` may be a mistyped marker."""
    return bool(
        re.match(r"(?i)[\s>]*(?:<!?-*|%)\s*(?:end\s*|[/\\]\s*)?s[iy]?[mn]?b\w{2,5}(?!\w|\s*:\s*(?:ignore|given))", line)
    )
