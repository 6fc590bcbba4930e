"""Convert the output of a recipe to paragraphs and displays, for engines that take a syntax tree instead of text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from symbayes.recipes import Recipe
from symbayes.rendering.alignment import render_display_body, render_math_array
from symbayes.rendering.document import Display, Heading, Paragraph, Table, Text
from symbayes.rendering.document_builder import build_document
from symbayes.rendering.options import resolve_options


class OutputElement(NamedTuple):
    kind: Literal["words", "code", "math", "display"]
    text: str
    is_bold: bool = False


def build_elements(recipe: Recipe, defaults: Mapping[str, Any]) -> list[list[OutputElement]]:
    """Run `recipe` and return its blocks. Each block is one display, or the inline elements of a paragraph."""
    options = resolve_options("markdown", {**defaults, **recipe.options})
    blocks = []
    for block in build_document(recipe.compute_publishable_result(), options):
        match block:
            case Heading() | Paragraph():
                blocks.append(list(_iter_inline_elements(block.text, isinstance(block, Heading))))
            case Display():
                blocks.append([OutputElement("display", render_display_body(block, options.width))])
            case Table():
                blocks.append([OutputElement("display", render_math_array(block))])
    return blocks


def _iter_inline_elements(text: Text, is_bold: bool) -> Iterator[OutputElement]:
    r"""Yield the elements of `text`. `$` and `\` become code, where math renderers do not search for delimiters."""
    for span in text:
        if isinstance(span, str):
            chunks = enumerate(re.split(r"([$\\]+)", span))
            yield from (
                OutputElement("code" if index % 2 else "words", chunk, is_bold) for index, chunk in chunks if chunk
            )
        else:
            yield OutputElement("math", span.tex)
