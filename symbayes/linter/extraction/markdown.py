"""Extract segments from Markdown and its dialects: GFM, kramdown, Python-Markdown, MyST, pandoc and MDX."""

import re
from collections.abc import Iterator

from symbayes.expr import LimitError
from symbayes.linter.extraction import delimiters
from symbayes.linter.extraction.context import ExtractionContext, make_macro_segments
from symbayes.linter.extraction.fences import classify_fence
from symbayes.linter.extraction.formulas import build_formula_segments, split_math_directive
from symbayes.linter.extraction.inline import extract_inline_segments
from symbayes.linter.extraction.markdown_blocks import MarkdownBlock, parse_blocks
from symbayes.linter.extraction.segments import BLOCK_END_SEGMENT, HEADING_SEGMENT, LIST_ITEM_SEGMENT, Segment
from symbayes.linter.extraction.source import Excerpt, join_excerpts
lazy from symbayes.linter.extraction.html import extract_html
lazy from symbayes.linter.extraction.includes import load_included_definitions
lazy from symbayes.linter.extraction.latex import extract_latex
lazy from symbayes.linter.extraction.rst import extract_rst

MAX_DIRECTIVE_DEPTH = 20
_MACRO_KINDS = ("macros", "global_macros", "scope_start", "scope_end")
_DIRECTIVE_OPTIONS_PATTERN = r"(?:[ \t]*:[\w-]+:(?:[ \t].*)?\n)+|---+[ \t]*\n(?:.*\n)*?---+[ \t]*\n"


def iter_recipe_fences(excerpt: Excerpt) -> Iterator[MarkdownBlock]:
    """Yield the `symbayes` fences of `excerpt` that are outside code and comments."""
    blocks = parse_blocks(excerpt, delimiters.MARKDOWN_DELIMITERS)
    return (
        block for block in blocks if block.kind == "fence" and classify_fence(block.opening_line.text).kind == "recipe"
    )


def extract_markdown(excerpt: Excerpt, context: ExtractionContext) -> Iterator[Segment]:
    delimiter_table = (*context.get_macro_delimiters(excerpt.text), *delimiters.MARKDOWN_DELIMITERS)
    if context.path.suffix.lower() not in (".qmd", ".rmd"):
        delimiter_table += (delimiters.IMAGE_DESCRIPTION_DELIMITER,)
    if "content-hidden" in excerpt.text:
        delimiter_table += (delimiters.HIDDEN_SPAN_DELIMITER,)
    return _extract_blocks(excerpt, delimiter_table, context, 0)


def _is_hidden_div(line: str) -> bool:
    """Return whether `line` opens a div that Quarto removes from every output format and profile."""
    return bool(re.search(r"[\s.:]content-hidden(?![\w-])", line)) and not re.search(r"\b(?:when|unless)-", line)


def _extract_blocks(
    excerpt: Excerpt, delimiter_table: tuple[delimiters.Delimiter, ...], context: ExtractionContext, depth: int
) -> Iterator[Segment]:
    if depth > MAX_DIRECTIVE_DEPTH:
        raise LimitError(f"directives are nested more than {MAX_DIRECTIVE_DEPTH} deep")
    is_mdx = context.path.suffix.lower() == ".mdx"
    hidden_depth = 0
    for block in parse_blocks(excerpt, delimiter_table, has_indented_code=not is_mdx):
        text = block.content.text
        if block.kind == "text" and text.startswith(":::") and (hidden_depth or _is_hidden_div(text)):
            hidden_depth += 1 if text.strip(": \t") else -1
        elif not (is_mdx and block.kind == "text" and text.startswith(("import ", "export "))):
            segments = _extract_block(block, delimiter_table, context, depth)
            # pandoc expands macros before Quarto removes the div that defines them.
            yield from (item for item in segments if item.kind in _MACRO_KINDS) if hidden_depth else segments


def _extract_block(
    block: MarkdownBlock, delimiter_table: tuple[delimiters.Delimiter, ...], context: ExtractionContext, depth: int
) -> Iterator[Segment]:
    content = block.content
    if block.kind == "item":
        yield LIST_ITEM_SEGMENT
        return
    if block.kind == "fence":
        yield from _extract_fence(block, delimiter_table, context, depth)
    elif block.kind == "comment":
        if content.text:
            yield Segment("comment", content)
    elif _is_unclosed_raw_html(content.text):
        yield from extract_html(content, context)
    else:
        if block.kind == "heading":
            yield HEADING_SEGMENT
        yield from extract_inline_segments(content, delimiter_table, context, is_markdown=True)
    yield BLOCK_END_SEGMENT


def _is_unclosed_raw_html(text: str) -> bool:
    """Return whether `text` starts a comment or raw element that extends to the end of its container."""
    opener = re.match(r"(?i)<(?:!--|(pre|script|style|textarea)[\s>])", text) if text[:1] == "<" else None
    return opener is not None and (f"</{opener[1].lower()}" if opener[1] else "-->") not in text.lower()


def _extract_fence(
    block: MarkdownBlock, delimiter_table: tuple[delimiters.Delimiter, ...], context: ExtractionContext, depth: int
) -> Iterator[Segment]:
    kind, argument_offset = classify_fence(block.opening_line.text)
    if kind in ("code", "recipe"):
        return
    argument = block.opening_line.slice(argument_offset)
    options = re.match(_DIRECTIVE_OPTIONS_PATTERN, block.content.text)
    body = block.content.slice(options.end() if options else 0)
    match kind:
        case "math":
            yield from build_formula_segments(body, is_display=True)
        case "math_directive":
            separator = Excerpt("\n", [block.opening_line.offsets[-1]])
            yield from split_math_directive(join_excerpts([argument, separator, body]))
        case "markdown":
            # The directive name distinguishes a theorem from a proof.
            yield from extract_inline_segments(block.opening_line.slice(3), delimiter_table, context, is_markdown=True)
            yield BLOCK_END_SEGMENT
            yield from _extract_blocks(body, delimiter_table, context, depth + 1)
        case "include":
            for name in re.findall(r"""["']([^"']+)["']""", block.opening_line.text) or [argument.text]:
                yield from make_macro_segments(load_included_definitions(name, context))
        case "latex":
            yield from extract_latex(body, context)
        case "html":
            yield from extract_html(body, context)
        case "rst":
            yield from extract_rst(body, context)
