"""Extract segments from HTML, following MathJax: a formula contains no tag other than a line break."""

import re
from collections import Counter
from html import unescape
from html.parser import HTMLParser
from typing import NamedTuple

from symbayes.linter.extraction import delimiters
from symbayes.linter.extraction.context import ExtractionContext
from symbayes.linter.extraction.elements import (
    BLOCK_TAGS,
    CODE_TAGS,
    IGNORE_CLASSES,
    MATH_TAGS,
    PROCESS_CLASSES,
    SKIPPED_TAGS,
)
from symbayes.linter.extraction.formulas import build_formula_segments, decode_entities, remove_wrappers
from symbayes.linter.extraction.inline import extract_inline_segments
from symbayes.linter.extraction.segments import BLOCK_END_SEGMENT, HEADING_SEGMENT, Segment, merge_comments_by_offset
from symbayes.linter.extraction.source import Excerpt, join_excerpts
lazy from symbayes.linter.extraction.includes import load_included_definitions
lazy from symbayes.linter.extraction.javascript import find_script_definitions

_VOID_TAGS = frozenset("area base br col embed hr img input link meta source track wbr".split())
_IMPLIED_END_TAGS = {
    "p": BLOCK_TAGS, "li": {"li"}, "dt": {"dt", "dd"}, "dd": {"dt", "dd"}, "td": {"td", "th", "tr"},
    "th": {"td", "th", "tr"}, "tr": {"tr"}, "option": {"option"},
}  # fmt: skip
"""For each element whose end tag is optional, the start tags that end it."""
_TEMPLATE_CODE_PATTERN = r"(?s)\{%-?\s*(comment|highlight)\b(?:(?!\{%-?\s*\1).)*?\{%-?\s*end\1\s*-?%\}"


class _OpenElement(NamedTuple):
    tag: str = ""
    is_hidden: bool = False
    """Whether MathJax skips the text of the element."""
    is_code: bool = False
    is_display: bool = False
    is_formula: bool = False
    """Whether the text of the element is TeX without delimiters."""
    is_configuration: bool = False


def extract_html(excerpt: Excerpt, context: ExtractionContext) -> list[Segment]:
    if "{%" in excerpt.text:
        excerpt = excerpt.replace_matches(re.compile(_TEMPLATE_CODE_PATTERN), lambda _: " ")
    return [*extract_embedded_html(excerpt, context), BLOCK_END_SEGMENT]


def extract_embedded_html(excerpt: Excerpt, context: ExtractionContext) -> list[Segment]:
    """Return the segments of a tag or element that does not end the block around it."""
    parser = _SegmentParser(excerpt, context)
    parser.feed(excerpt.text)
    parser.close()
    parser.flush_text()
    return parser.segments


class _SegmentParser(HTMLParser):
    def __init__(self, excerpt: Excerpt, context: ExtractionContext) -> None:
        super().__init__(convert_charrefs=False)
        self.segments: list[Segment] = []
        self._excerpt, self._context = excerpt, context
        self._delimiters = (*context.get_macro_delimiters(excerpt.text), *delimiters.HTML_DELIMITERS)
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", excerpt.text))]
        self._element_stack = [_OpenElement()]
        self._open_counts: Counter[str] = Counter()
        self._text_parts: list[Excerpt] = []
        self._comments: list[Segment] = []
        self._has_child = False

    def _get_offset(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("br", "wbr"):
            if tag == "br":
                self._text_parts.append(Excerpt(" ", [self._excerpt.get_offset(self._get_offset())]))
            return
        self._has_child = True
        self.flush_text()
        while tag in _IMPLIED_END_TAGS.get(self._element_stack[-1].tag, ()):
            self._open_counts[self._element_stack.pop().tag] -= 1
        if tag in BLOCK_TAGS:
            self.segments += (
                (BLOCK_END_SEGMENT, HEADING_SEGMENT) if re.fullmatch("h[1-6]", tag) else (BLOCK_END_SEGMENT,)
            )
        attributes = {name: value or "" for name, value in attrs}
        if tag == "script" and attributes.get("src") and not self._element_stack[-1].is_code:
            self._context.page_definitions += load_included_definitions(attributes["src"], self._context)
        # KaTeX is usually initialized in `onload`.
        if "macros" in attributes.get("onload", "") and not self._element_stack[-1].is_code:
            self._add_script_definitions(attributes["onload"])
        if tag not in _VOID_TAGS:
            self._element_stack.append(_classify_element(tag, attributes, self._element_stack[-1]))
            self._open_counts[tag] += 1
            self._has_child = False

    def _add_script_definitions(self, script: str) -> None:
        self._context.page_definitions += self._context.drop_overridden_definitions(find_script_definitions(script))

    def handle_endtag(self, tag: str) -> None:
        if tag in ("br", "wbr"):
            return
        self.flush_text()
        self._has_child = True
        open_count = self._open_counts[tag]
        while open_count and self._open_counts[tag] == open_count:
            self._open_counts[self._element_stack.pop().tag] -= 1
        if tag in BLOCK_TAGS:
            self.segments.append(BLOCK_END_SEGMENT)

    def handle_data(self, data: str) -> None:
        start = self._get_offset()
        self._text_parts.append(self._excerpt.slice(start, start + len(data)))

    def handle_entityref(self, name: str) -> None:
        self._append_reference(f"&{name}")

    def handle_charref(self, name: str) -> None:
        self._append_reference(f"&#{name}")

    def _append_reference(self, reference: str) -> None:
        start = self._get_offset()
        end = start + len(reference) + self._excerpt.text.startswith(";", start + len(reference))
        text = self._excerpt.slice(start, end)
        # Browsers decode these legacy references even without a semicolon.
        is_legacy = text.text in ("&lt", "&gt", "&amp", "&nbsp")
        self._text_parts.append(Excerpt(unescape(text.text), text.offsets[:1]) if is_legacy else decode_entities(text))

    def handle_comment(self, data: str) -> None:
        start = self._get_offset()
        if data and self._excerpt.text.startswith("<!--", start) and not self._element_stack[-1].is_code:
            self._comments.append(Segment("comment", self._excerpt.slice(start + 4, start + 4 + len(data))))

    def flush_text(self) -> None:
        """Convert the text and comments since the last tag to segments."""
        text, element = join_excerpts(self._text_parts), self._element_stack[-1]
        segments: list[Segment] = []
        has_delimiters = element.tag != "script" and text.text.lstrip().startswith(("$", r"\(", r"\["))
        if element.is_configuration:
            self._add_script_definitions(text.text)
        elif element.is_formula and not self._has_child and not has_delimiters:
            segments += build_formula_segments(remove_wrappers(text), is_display=element.is_display)
        elif text.text and not element.is_hidden:
            segments += extract_inline_segments(text, self._delimiters, self._context, is_markdown=False)
        self.segments += merge_comments_by_offset(segments, self._comments)
        self._text_parts, self._comments = [], []


def _classify_element(tag: str, attributes: dict[str, str], parent: _OpenElement) -> _OpenElement:
    classes = set(attributes.get("class", "").split())
    media_type = attributes.get("type", "").lower()
    is_ignored = tag in SKIPPED_TAGS or not IGNORE_CLASSES.isdisjoint(classes)
    is_hidden = is_ignored or parent.is_hidden
    if not PROCESS_CLASSES.isdisjoint(classes) and tag not in ("script", "math"):
        is_hidden = False
    is_code = tag in CODE_TAGS or parent.is_code
    is_tex_script = tag == "script" and media_type.startswith("math/tex")
    is_tex_annotation = tag == "annotation" and attributes.get("encoding", "").lower() in ("application/x-tex", "tex")
    is_pandoc_span = "math" in classes and not classes.isdisjoint(("inline", "display"))
    is_display = (
        "display" in media_type
        or "block" in attributes
        or attributes.get("display") == "block"
        or not classes.isdisjoint(("display", "katex-display"))
        or (parent.is_display and (tag in ("math", "semantics", "annotation") or "katex" in " ".join(classes)))
    )
    is_formula = is_tex_script or is_tex_annotation or is_pandoc_span or tag in MATH_TAGS
    is_configuration = tag == "script" and (not media_type or bool(re.search("script|module|mathjax", media_type)))
    return _OpenElement(
        tag, is_hidden, is_code, is_display, is_formula and not is_code, is_configuration and not is_code
    )
