"""Render a document as SVG or PNG, for sites without a math renderer."""

import re
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from symbayes.expr import SymbayesError
from symbayes.rendering.alignment import render_display_body, render_math_array, render_text_in_math, wrap_spans
from symbayes.rendering.document import Block, Display, Document, Heading, Paragraph, Table
from symbayes.rendering.options import RenderOptions

_PIXELS_PER_EM = 20
_MARGIN_EMS = 0.75
_TITLE_SCALE = 1.3
_TEXT_COLOR = "#111111"
_STRUT_TEX = r"\vphantom{(}"
_SVG_SIZE_PATTERN = re.compile(r'width="([\d.]+)em" height="([\d.]+)em"')


class _ImageRow(NamedTuple):
    tex: str
    scale: float = 1.0
    color: str = _TEXT_COLOR
    top_margin: float = 0.25


def render_formula_svg(tex: str, is_display: bool = True) -> str:
    """Return `tex` as SVG in the current text color, with a label for screen readers. Raise `SymbayesError` if `tex`
    cannot be rendered.
    """
    try:
        render_result = _import_engine("mathra").render(tex, display=is_display)
    except ValueError as error:
        raise SymbayesError(f"cannot render {tex} as an image: {error}") from error
    # The engine recovers from invalid TeX and missing glyphs with a warning, but the image would then be incorrect.
    if render_result["warnings"]:
        raise SymbayesError(f"cannot render {tex} as an image: {render_result['warnings'][0]['description']}")
    return re.sub(r"<metadata>.*?</metadata>", "", render_result["svg"], flags=re.DOTALL)


def render_svg(document: Document, options: RenderOptions) -> str:
    """Stack the blocks of `document` on a white background, so that they are legible on a dark page too."""
    rows = [row for block in document for row in _build_image_rows(block, options.width)]
    image_width, image_height, elements = 0.0, _MARGIN_EMS - rows[0].top_margin, []
    for row in rows:
        image = render_formula_svg(row.tex)
        size_match = _SVG_SIZE_PATTERN.search(image)
        assert size_match, "the SVG must state its size in ems"
        width, height = float(size_match[1]) * row.scale, float(size_match[2]) * row.scale
        geometry = (
            f'x="{_MARGIN_EMS}" y="{image_height + row.top_margin:.3f}" width="{width:.3f}" height="{height:.3f}"'
        )
        elements.append(image.replace(size_match[0], f'{geometry} color="{row.color}" overflow="visible"', 1))
        image_width, image_height = max(image_width, _MARGIN_EMS + width), image_height + row.top_margin + height
    image_width, image_height = image_width + _MARGIN_EMS, image_height + _MARGIN_EMS
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {image_width:.3f} {image_height:.3f}" '
        f'width="{image_width * _PIXELS_PER_EM:.0f}" height="{image_height * _PIXELS_PER_EM:.0f}">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(elements) + "\n</svg>\n"
    )


def render_png(document: Document, options: RenderOptions) -> bytes:
    """Rasterize the SVG at twice its size, for high-density screens. Glyphs are outlines, so no font is needed."""
    render_result = _import_engine("resvg_py").svg_to_bytes(
        svg_string=render_svg(document, options), zoom=2, skip_system_fonts=True
    )
    return bytes(render_result)


def _build_image_rows(block: Block, width: float) -> list[_ImageRow]:
    match block:
        case Heading(text):
            lines = enumerate(wrap_spans(text, width / _TITLE_SCALE))
            return [
                _ImageRow(render_text_in_math(line), _TITLE_SCALE, top_margin=0.25 if index else 1.5)
                for index, line in lines
            ]
        case Paragraph(text, role):
            color = "#575f6b" if role == "reason" else _TEXT_COLOR
            lines = enumerate(wrap_spans(text, width))
            return [
                _ImageRow(render_text_in_math(line) + _STRUT_TEX, color=color, top_margin=0.25 if index else 0.7)
                for index, line in lines
            ]
        case Display():
            return [_ImageRow(render_display_body(block, width), top_margin=0.6)]
        case Table():
            return [_ImageRow(render_math_array(block), top_margin=0.6)]
    return []


def _import_engine(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise SymbayesError(
            'SVG, PNG and offline pages need the extra `images`: in a clone, run pip install ".[images]"'
        ) from error
