"""Render a document as a complete HTML page, or as a fragment for a site that loads its own math renderer."""

from html import escape
from importlib.resources import files

from symbayes.rendering import images
from symbayes.rendering.alignment import render_display_body
from symbayes.rendering.document import (
    IGNORE_DIRECTIVE,
    Block,
    Collapsible,
    Display,
    Document,
    Heading,
    Paragraph,
    Table,
    Text,
    format_accessible_label,
    format_plain_text,
)
from symbayes.rendering.escaping import escape_tex
from symbayes.rendering.options import RenderOptions

MATHJAX_URL = "https://cdn.jsdelivr.net/npm/mathjax@4/tex-mml-chtml.js"
DESKTOP_WIDTH_EMS = 38.0
"""The width in ems of a line on a complete page, on a desktop screen."""


def render_html(document: Document, options: RenderOptions) -> str:
    if options.fragment:
        return f'<div class="symbayes">\n{render_body(document, options)}\n</div>\n'
    title = next((format_plain_text(block.text) for block in document if isinstance(block, Heading)), "symbayes")
    return render_page(title, render_body(document, options), is_offline=options.offline)


def render_page(title: str, content: str, style: str = "", is_offline: bool = False) -> str:
    """Return a complete page around the HTML `content`. If `is_offline`, the page loads no renderer, so formulas must
    be images.
    """
    assets = files(__package__)
    renderer_script = "" if is_offline else f'<script defer src="{MATHJAX_URL}"></script>\n'
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_escape_html(title)}</title>\n<style>\n{(assets / 'page.css').read_text('utf-8')}{style}</style>\n"
        f"<script>\n{(assets / 'page.js').read_text('utf-8')}</script>\n{renderer_script}"
        f"</head>\n<body>\n<main>\n{content}\n</main>\n</body>\n</html>\n"
    )


def render_spans(spans: Text, options: RenderOptions) -> str:
    return "".join(
        _escape_prose(span) if isinstance(span, str) else _render_math(span.tex, options, False) for span in spans
    )


def _escape_html(text: str) -> str:
    """Escape `text`. Braces become entities, so that template languages ignore them."""
    return escape(text, quote=False).replace("{", "&#123;")


def _escape_prose(text: str) -> str:
    r"""Escape `text`. `$` and `\` are wrapped in `<code>`, where math renderers do not search for delimiters."""
    return _escape_html(text).replace("$", "<code>$</code>").replace("\\", "<code>\\</code>")


def _render_math(tex: str, options: RenderOptions, is_display: bool) -> str:
    if options.offline:
        return images.render_formula_svg(tex, is_display)
    # A fragment may be processed by a Markdown engine or a template language.
    source = escape(escape_tex(tex) if options.fragment else tex, quote=False)
    return rf"\[{source}\]" if is_display else rf"\({source}\)"


def render_body(document: Document, options: RenderOptions) -> str:
    return "\n".join(_render_block(block, options) for block in document)


def _render_block(block: Block, options: RenderOptions) -> str:
    match block:
        case Heading(spans):
            title = render_spans(spans, options)
            return f"<p><strong>{title}</strong></p>" if options.fragment else f"<h1>{title}</h1>"
        case Paragraph(spans, role):
            return f'<p class="{role}">{render_spans(spans, options)}</p>'
        case Display():
            return _render_display(block, options)
        case Collapsible(summary, children):
            return (
                f"<details>\n<summary>{_escape_prose(summary)}</summary>\n{render_body(children, options)}\n</details>"
            )
        case Table(header, rows):
            cells = [[f'<th scope="col">{render_spans(cell, options)}</th>' for cell in header]]
            cells += [[f"<td>{render_spans(cell, options)}</td>" for cell in row] for row in rows]
            return "<table>\n" + "".join(f"<tr>{''.join(row)}</tr>\n" for row in cells) + "</table>"


def _render_display(display: Display, options: RenderOptions) -> str:
    """Render `display`. A complete page contains a long formula at phone and at desktop width, and CSS selects one."""
    ignore_comment = f"<!-- {IGNORE_DIRECTIVE} -->" * display.is_false
    narrow_tex = render_display_body(display, options.width)
    if options.fragment:
        math = _render_math(narrow_tex, options, is_display=True)
        return f'<div style="overflow-x: auto; overflow-y: hidden">{ignore_comment}{math}</div>'
    wide_tex = render_display_body(display, max(DESKTOP_WIDTH_EMS, options.width))
    tex_by_class = {"": wide_tex} if narrow_tex == wide_tex else {"narrow": narrow_tex, "wide": wide_tex}
    label = "" if options.offline or any(row.note for row in display.rows) else format_accessible_label(display)
    role = f' role="math" aria-label="{escape(label)}"' if label else ""
    variants_html = "".join(
        f'<div class="{f"math {class_name}".strip()}"{role}>{ignore_comment}{_render_math(tex, options, True)}</div>\n'
        for class_name, tex in tex_by_class.items()
    )
    button = f'<button type="button" data-tex="{escape(wide_tex)}">Copy LaTeX</button>'
    return f'<div class="display">\n{variants_html}{button}\n</div>'
