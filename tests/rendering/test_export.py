import io
import json
import re
import sys
from xml.etree import ElementTree

import pytest

from symbayes.expr import SymbayesError
from symbayes.parsing import parse
from symbayes.problems import get_entry
from symbayes.proof import Derivation
from symbayes.rendering import FORMATS, export, latex, render_notebook_markdown

TEXT_FORMATS = ["text", "markdown", "github", "latex", "tex", "beamer", "html"]
MARKUP_LIKE_TEXT = r"<script>alert(1)</script> 5% a&b a_b $5 or $6 {{x}} {% y %} --> \input{z} *a* [b](c)"


@pytest.fixture(scope="module")
def square_derivation(build_derivation):
    steps = [("1 + (a + b) (a + b)", "Write out the square"), ("1 + a^2 + 2 a b + b^2", "Expand in $a$")]
    return build_derivation("1 + (a + b)^2", *steps, given=["a > 0"], title="A square")


def test_latex_accepts_string_expr_and_sympy():
    import sympy

    assert latex("x^2") == latex(parse("x^2")) == latex(sympy.Symbol("x") ** 2) == "x^2"
    assert export("x^2") == "x²\n"


def test_text_prints_reasons_in_column(square_derivation):
    assert export(square_derivation).splitlines() == [
        "A square",
        "",
        "Given a > 0.",
        "",
        "  1 + (a + b)² = 1 + (a + b) (a + b)   Write out the square",
        "               = 1 + a² + 2 a b + b²   Expand in a",
    ]


def test_text_keeps_content_at_narrow_width(square_derivation):
    lines = export(square_derivation, width=28).splitlines()
    assert max(map(len, lines)) <= 28
    assert " ".join(lines).replace("└", "").split() == export(square_derivation).split()


def test_markdown_puts_reasons_between_displays(square_derivation):
    assert export(square_derivation, "markdown").split("\n\n") == [
        "**A square**",
        "Given $a > 0$.",
        "Write out the square:",
        "$$\n1 + (a + b)^2 = 1 + (a + b) (a + b)\n$$",
        "Expand in $a$:",
        "$$\n= 1 + a^2 + 2 a b + b^2\n$$\n",
    ]


def test_markdown_repeats_start_only_until_inequality(build_derivation):
    steps = [("x + x", "Split"), ("x + x + 1", "Add one", "le"), ("2 x + 1", "Collect")]
    displays = re.findall(r"\$\$\n(.*)\n\$\$", export(build_derivation("2 x", *steps), "markdown"))
    assert displays == ["2 x = x + x", r"2 x \le x + x + 1", "= 2 x + 1"]


@pytest.mark.parametrize(
    ("format", "options", "expected_text", "unexpected_text"),
    [
        ("markdown", {"reasons": "column"}, r"&& \text{Write out the square}", "square:"),
        ("markdown", {"reasons": "none"}, r"\cr", "Expand"),
        ("markdown", {"numbered": True}, "2&#41; Expand", r"\tag"),
        ("markdown", {"inline": "parens"}, r"\\(a > 0\\)", "$a"),
        ("markdown", {"inline": "kramdown"}, "Given $$a > 0$$.", " $a"),
        ("markdown", {"inline": "unicode"}, "Given a &gt; 0.", "$a"),
        ("markdown", {"highlight": True}, r"1 + {\color{blue}{(a + b) (a + b)} }", "red"),
        ("markdown", {"title": ""}, "Given", "A square"),
        ("github", {}, "```math\n", "$$"),
        ("github", {"highlight": "red"}, "$`a > 0`$", "blue"),
        ("latex", {}, r"\begin{align*}", r"\documentclass"),
        ("latex", {"numbered": True}, r"\begin{align}", "(1)"),
        ("tex", {"title": "Other"}, r"\section*{Other}", "A square"),
        ("beamer", {}, r"\uncover<2->", r"\uncover<3->"),
        ("beamer", {"reasons": "prose", "fragment": True}, r"\onslide<3->", r"\documentclass"),
        ("html", {}, "Copy LaTeX", "polyfill"),
        ("html", {"fragment": True}, r"\(a &gt; 0\)", "<script"),
        ("text", {"color": True, "highlight": "red"}, "\x1b[31m(a + b) (a + b)\x1b[0m", "\ue000"),
        ("text", {"highlight": "red", "numbered": True}, "(1) Write", "\x1b"),
    ],
)
def test_export_applies_options(square_derivation, format, options, expected_text, unexpected_text):
    output = export(square_derivation, format, **options)
    assert expected_text in output
    assert unexpected_text not in output


@pytest.mark.parametrize(
    ("options", "formula", "expected"),
    [
        ({"brackets": "square"}, "P(A)", "P[A]"),
        ({"probability": "Pr"}, "P[A]", r"\Pr[A]"),
        ({"transpose": "upright"}, r"\mathbf{x}^T", r"\mathbf{x}^{\mathrm{T}}"),
        ({"expectation": "E"}, r"\mathbb{E}[X]", "E[X]"),
    ],
)
def test_notation_options_apply_to_formulas_and_reasons(build_derivation, options, formula, expected):
    assert latex(formula, **options) == expected
    assert f"Use ${expected}$" in export(
        build_derivation("x", ("1 x", f"Use ${formula}$")), "latex", reasons="prose", **options
    )


@pytest.mark.parametrize(
    ("format", "options", "expected_message"),
    [
        ("pdf", {}, "unknown format 'pdf'"),
        ("text", {"colour": True}, "unknown option 'colour'"),
        ("text", {"reasons": "margin"}, "choose from prose"),
        ("text", {"width": float("nan")}, "from 8 to"),
        ("text", {"numbered": "yes"}, "must be a bool"),
        ("latex", {"highlight": "red}{x}"}, "choose from blue"),
    ],
)
def test_export_rejects_invalid_option(format, options, expected_message):
    with pytest.raises(SymbayesError, match=expected_message):
        export("x", format, **options)


@pytest.mark.parametrize("format", TEXT_FORMATS)
@pytest.mark.parametrize("reasons", ["prose", "column", "none"])
def test_export_labels_only_tested_steps(build_derivation, square_derivation, format, reasons):
    assert "tested" in export(build_derivation("x", ("1 x", "Why not", "eq")), format, reasons=reasons)
    assert "tested" not in export(square_derivation, format, reasons=reasons)


def test_html_collapses_substeps(square_derivation):
    grouped = square_derivation.group_steps(
        Derivation(square_derivation.start, square_derivation.scope), "Binomial theorem"
    )
    assert re.search(r"(?s)Binomial theorem.*<details>.*Write out the square.*</details>", export(grouped, "html"))
    assert "Write out" not in export(grouped, "markdown")


def test_markdown_prints_definition_after_first_use():
    blocks = export(get_entry("normal-equations").derive(), "markdown").split("\n\n")
    first_use = next(index for index, block in enumerate(blocks) if block.startswith("$$") and r"\Phi" in block)
    assert blocks[first_use + 1].startswith(r"where $\Phi_{nj} :=")


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        (["0 < p < 1", "n > 0"], "Given 0 < p < 1 and n > 0."),
        (["0 < p", "q < 1"], "Given 0 < p and q < 1."),
        ([r"\mathbf{A} \text{ symmetric}"], "Given that A is symmetric."),
        ([r"X, Y, Z \text{ independent}", "a > 0"], "Given that X, Y, Z are independent and a > 0."),
    ],
)
def test_export_lists_assumptions_in_sentence(build_derivation, given, sentence):
    assert export(build_derivation("x", given=given)).splitlines()[0] == sentence


def test_json_contains_steps(square_derivation):
    data = json.loads(export(square_derivation, "json"))
    assert (data["title"], data["given"], data["result"]) == ("A square", ["a > 0"], "1 + a^2 + 2 a b + b^2")
    assert [(step["relation"], step["reason"]) for step in data["steps"]] == [
        ("eq", step.reason) for step in square_derivation.steps
    ]


def test_export_combines_list_into_one_document(square_derivation):
    output = export([square_derivation, square_derivation], "tex")
    assert (output.count(r"\begin{document}"), output.count("A square")) == (1, 2)


def test_repr_markdown_contains_aligned_math(square_derivation):
    assert square_derivation._repr_markdown_() == render_notebook_markdown(square_derivation)
    assert r"\begin{aligned}" in render_notebook_markdown(square_derivation)


@pytest.mark.parametrize("reasons", ["prose", "column"])
@pytest.mark.parametrize(
    ("format", "markup"),
    [
        ("markdown", r"<script|\{\{|\{%|-->|\\input(?!\W*`)|\*a\*|\]\(|(?<!`)\$5"),
        ("github", r"<script|\{\{|\{%|-->|\\input|\*a\*|\]\(|(?<!`)\$5"),
        ("html", r"<script>alert|\{\{|\{% |-->|(?s:<main>.*\\input)"),
        ("tex", r"\\input|(?<!\\)(%|a&|a_|\$5)"),
        ("beamer", r"\\input|(?<!\\)(%|a&|a_|\$5)"),
    ],
)
def test_export_escapes_markup_in_prose(build_derivation, format, markup, reasons):
    output = export(build_derivation("x", ("1 x", MARKUP_LIKE_TEXT), title=MARKUP_LIKE_TEXT), format, reasons=reasons)
    assert "alert" in output
    assert not re.search(markup, output)


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("Take $1/N$ out", "Take $1/N$ out"),
        (r"By $\E[X]$", r"By $\mathbb{E}[X]$"),
        (r"Use $\log$", r"Use $\log$"),
        (r"Costs \$x\$", r"Costs \$x\$"),
        (r"Read $\input{x}$", r"Read \$\textbackslash{}input\{x\}\$"),
        ("Broken $x^$", r"Broken \$x\textasciicircum{}\$"),
        ("Two\nlines\x1b[31m", "Two lines{[}31m"),
        ("As λ ≥ 0", r"As $\lambda$ $\ge$ 0"),
    ],
)
def test_export_renders_only_parsable_inline_math(build_derivation, reason, expected):
    assert export(build_derivation("x", ("1 x", reason)), "latex", reasons="prose").splitlines()[0] == expected + ":"


@pytest.mark.parametrize("format", FORMATS)
def test_export_keeps_korean_or_reports_missing_glyph(build_derivation, require_dependency, format):
    derivation = build_derivation("x", ("1 x", "정규화"))
    if format in ("svg", "png"):
        require_dependency(module="mathra")
    if format in ("tex", "beamer", "svg", "png"):
        with pytest.raises(SymbayesError, match=r"has no (glyph for )?'정'"):
            export(derivation, format)
    else:
        assert "정규화" in export(derivation, format)


def test_export_renders_svg_and_png(build_derivation, square_derivation, require_dependency):
    require_dependency(module="mathra")
    from PIL import Image

    svg = ElementTree.fromstring(export(square_derivation, "svg", title=MARKUP_LIKE_TEXT))
    assert "alert" in "".join(svg.itertext())
    assert not [element for element in svg.iter() if "script" in element.tag]
    image = Image.open(io.BytesIO(export(square_derivation, "png"))).convert("L")
    assert image.getpixel((0, 0)) == 255
    assert image.getextrema()[0] < 50


def test_svg_rejects_invalid_tex(require_dependency):
    require_dependency(module="mathra")
    from symbayes.rendering.images import render_formula_svg

    with pytest.raises(SymbayesError, match="unsupported command"):
        render_formula_svg(r"\unheard x")


def test_svg_error_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mathra", None)
    with pytest.raises(SymbayesError, match=r"\.\[images\]"):
        export("x", "svg")
