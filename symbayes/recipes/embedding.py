"""Regenerate the blocks of a post, and leave every other byte unchanged."""

import codecs
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple
lazy from difflib import unified_diff

from symbayes.expr import SymbayesError
from symbayes.linter.extraction import MacroConfig, Source
from symbayes.linter.extraction.source import MAX_FILE_BYTES
from symbayes.recipes import files
from symbayes.recipes.arguments import parse_recipe
from symbayes.recipes.markers import CommentSyntax, RecipeBlock, find_blocks, resembles_marker


class _MarkupLanguage(NamedTuple):
    comment_syntax: CommentSyntax
    formats: tuple[str, ...]
    """The supported output formats, of which the first is the default."""


_MARKDOWN_LANGUAGE = _MarkupLanguage(CommentSyntax("<!--", "-->"), ("markdown", "github", "html"))
_HTML_LANGUAGE = _MarkupLanguage(CommentSyntax("<!--", "-->"), ("html",))
_TEX_LANGUAGE = _MarkupLanguage(CommentSyntax("%", ""), ("latex", "beamer"))
LANGUAGE_BY_SUFFIX = {
    **dict.fromkeys((".md", ".markdown", ".qmd", ".rmd", ".myst"), _MARKDOWN_LANGUAGE),
    **dict.fromkeys((".html", ".htm"), _HTML_LANGUAGE),
    ".tex": _TEX_LANGUAGE,
}

_UTF_16_CODEC_BY_BOM = {
    codecs.BOM_UTF16_LE: ("utf-16-le", "surrogatepass"),
    codecs.BOM_UTF16_BE: ("utf-16-be", "surrogatepass"),
}
_LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Embedded(NamedTuple):
    recipes: int
    stale: list[int]
    """The line numbers of the recipes whose generated text was out of date."""


class BlockUpdate(NamedTuple):
    """The state of a block before `embed`, and the lines that replace it and its closing marker.

    An `adopted` block has the current text but not its checksum. An `edited` one has text that `embed` did not write.
    """

    block: RecipeBlock
    state: Literal["current", "adopted", "stale", "edited"]
    lines: list[str]
    conflict_message: str = ""
    """For an edited block, the message with the difference."""

    @property
    def is_stale(self) -> bool:
        return self.state in ("stale", "edited")


def embed(path: str | os.PathLike[str], *, check: bool = False, force: bool = False, **options: Any) -> Embedded:
    r"""Regenerate the recipe blocks in the file `path`, or with `check` only report those that are stale.

    Return the number of `recipes` and the line numbers of the `stale` ones. `options` are those of `export`; a recipe's
    own options override them. Raise `SymbayesError` if a recipe fails or, unless `force`, if a block was edited by
    hand.

    >>> from pathlib import Path
    >>> _ = Path("post.md").write_text("<!-- symbayes: show bayes -->\n<!-- /symbayes -->\n")
    >>> sb.embed("post.md")
    Embedded(recipes=1, stale=[1])
    """
    updates = update_post(path, MacroConfig(), check=check, force=force, options=options)
    return Embedded(len(updates), [update.block.opening_line for update in updates if update.is_stale])


def update_post(
    path: str | os.PathLike[str], config: MacroConfig, *, check: bool, force: bool, options: dict[str, Any]
) -> list[BlockUpdate]:
    if not isinstance(path, str | os.PathLike) or os.path.isdir(path):
        raise SymbayesError(f"embed takes the path of one post, not {path!r}; `symbayes embed` also takes directories")
    path = Path(path)
    if path.suffix.lower() not in LANGUAGE_BY_SUFFIX:
        raise SymbayesError(f"{path}: recipes are supported only in files that end in {', '.join(LANGUAGE_BY_SUFFIX)}")
    language = LANGUAGE_BY_SUFFIX[path.suffix.lower()]
    files.check_no_backup(path)
    data = files.read_file(path, MAX_FILE_BYTES)
    codec = _detect_codec(path, data)
    text = data.decode(*codec)
    if "symbayes" not in text:
        return []
    is_unicode = not re.search("[\udc80-\udcff]", text)
    lines = _LINE_PATTERN.findall(text)
    preamble = config.build_preamble(Source(str(path), text))
    updates = [
        _plan_update(
            path,
            lines,
            block,
            _generate_block_text(path, block, language, options, is_unicode),
            language.comment_syntax,
        )
        for block in find_blocks(path, lines, language.comment_syntax, preamble)
    ]
    if check or all(update.state == "current" for update in updates):
        return updates
    if not force and (conflicts := [update.conflict_message for update in updates if update.conflict_message]):
        raise SymbayesError("\n".join(conflicts))
    new_lines = _apply_updates(lines, updates)

    def preserves_markers(candidate_lines: list[str]) -> bool:
        with suppress(SymbayesError):
            return len(find_blocks(path, candidate_lines, language.comment_syntax, preamble)) == len(updates)
        return False

    if not preserves_markers(new_lines):
        cause = next((item for item in updates if not preserves_markers(_apply_updates(lines, [item]))), updates[0])
        raise SymbayesError(
            f"{path}:{cause.block.opening_line}: the generated text would turn the closing marker into code: "
            "indent the markers less, or put a blank line before them"
        )
    if files.read_file(path, MAX_FILE_BYTES) != data:
        raise SymbayesError(f"{path} was changed while its recipes ran, so it was not updated: run `embed` again")
    files.rewrite_file(path, "".join(new_lines).encode(*codec))
    return updates


def _apply_updates(lines: list[str], updates: list[BlockUpdate]) -> list[str]:
    new_lines = lines.copy()
    for update in reversed(updates):
        new_lines[update.block.opening_line : update.block.closing_line] = update.lines
    return new_lines


def _plan_update(
    path: Path, lines: list[str], block: RecipeBlock, generated_text: str, syntax: CommentSyntax
) -> BlockUpdate:
    old_lines, closing_marker = lines[block.opening_line : block.closing_line - 1], lines[block.closing_line - 1]
    line_end = _get_line_end(lines[block.opening_line - 1])
    new_lines = [(block.margin + line).rstrip() + line_end for line in generated_text.split("\n")]
    old_text, new_text = _normalize_lines(old_lines, block.margin), _normalize_lines(new_lines, block.margin)
    checksum = files.compute_checksum(new_text)
    if old_text == new_text and block.checksum == checksum:
        return BlockUpdate(block, "current", [*old_lines, closing_marker])
    new_marker = closing_marker.partition(syntax.opener)[0] + syntax.format_closing_marker(checksum)
    new_marker += _get_line_end(closing_marker)
    if old_text == new_text:
        return BlockUpdate(block, "adopted", [*old_lines, new_marker])
    if not old_text or block.checksum == files.compute_checksum(old_text):
        return BlockUpdate(block, "stale", [*new_lines, new_marker])
    return BlockUpdate(
        block, "edited", [*new_lines, new_marker], _describe_conflict(path, block, old_lines, old_text, new_text)
    )


def _get_line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _normalize_lines(lines: list[str], margin: str) -> str:
    """Join `lines` without `margin` and outer white space, which editors and git change without editing the text."""
    stripped_lines = (line.rstrip() for line in lines)
    return "\n".join("" if line == margin.rstrip() else line.removeprefix(margin) for line in stripped_lines).strip(
        "\n"
    )


def _describe_conflict(path: Path, block: RecipeBlock, old_lines: list[str], old_text: str, new_text: str) -> str:
    numbered_lines = enumerate(old_lines, block.opening_line + 1)
    if mistyped_line_number := next(
        (line_number for line_number, line in numbered_lines if resembles_marker(line)), None
    ):
        cause = f"spans line {mistyped_line_number}, which looks like a mistyped marker"
    elif block.checksum:
        cause = "was edited after `embed` wrote it"
    else:
        cause = "has no checksum and differs from the output of its recipe, so it may have been edited"
    diff = unified_diff(old_text.split("\n"), new_text.split("\n"), "in the post", "from the recipe", lineterm="")
    printable_diff = (re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", line) for line in diff)
    summary = f"{path}:{block.opening_line}: the block that ends on line {block.closing_line} {cause}"
    advice = "Move the text to keep out of the block, then run `symbayes embed --force` to replace the block."
    return "\n".join((summary, *printable_diff, advice))


def _detect_codec(path: Path, data: bytes) -> tuple[str, str]:
    """Return the encoding and error handler for `data`.

    A legacy encoding is not detected: its bytes pass through unchanged, and only ASCII is inserted.
    """
    is_utf_16 = data[:2] in _UTF_16_CODEC_BY_BOM
    if (is_utf_16 and len(data) % 2) or (not is_utf_16 and b"\0" in data):
        raise SymbayesError(f"{path} is not a text file")
    return _UTF_16_CODEC_BY_BOM.get(data[:2], ("utf-8", "surrogateescape"))


def _generate_block_text(
    path: Path, block: RecipeBlock, language: _MarkupLanguage, options: dict[str, Any], is_unicode: bool
) -> str:
    """Run the recipe of `block`.

    Blank lines surround the output, since Jekyll would otherwise render a display inline.
    """

    def check_encoding(text: str) -> str:
        if not (is_unicode or text.isascii()):
            raise SymbayesError("this recipe or its output contains non-ASCII characters: save the file as UTF-8")
        return text

    try:
        return "\n" + check_encoding(
            parse_recipe(check_encoding(block.recipe)).render_fragment(language.formats, options)
        )
    except SymbayesError as error:
        raise SymbayesError(f"{path}:{block.opening_line}: {error}") from error
