"""LaTeX, HTML, reStructuredText and notebooks."""

import codecs
import json

import pytest
from docutils import nodes
from docutils.core import publish_doctree
from hypothesis import given, settings
from hypothesis import strategies as st

from symbayes.expr import SymbayesError
from symbayes.linter import check_bytes
from symbayes.linter.extraction import Source, decode_source, extract_segments

# In each text, `a = b` is the only formula that is typeset.
LATEX_CASES = [
    "% $x = y$\n$a = b$",
    r"50\% of $a = b$",
    "Row\\\\% $x = y$\n$a = b$",
    "$a % $\n% comment\n= b$",
    "$$a % $$\n= b$$",
    "\\[ a % \\]\n = b \\]",
    r"It costs \$5, and $a = b$",
    "A stray $ here.\n\n$a = b$",
    "A stray \\[ here.\n\n\\[a = b\\]",
    r"Row \\[2pt] $a = b$",
    r"\verb|$| \verb*+%$+ \verb!\end{document}! $a = b$",
    r"\lstinline[language=R]|x$y| \lstinline[a=b]{x$y} $a = b$",
    r"\mintinline[a]{r}|x$y| \mint{r}{x$y} \Verb|$| $a = b$",
    r"\url{a%20$b} \href{a%20}{$a = b$}",
    "\\begin{verbatim}\n$x = y$ % \\end{verbatim} $a = b$",
    "\\begin{minted}{tex}\n\\end{document} $x = y$\n\\end{minted} $a = b$",
    "\\begin{comment}\n$x = y$\n\\end{comment} $a = b$",
    "\\begin{filecontents*}{a.tex}\n$x = y$\n\\end{filecontents*} $a = b$",
    r"\lstnewenvironment{rcode}{}{} \begin{rcode} $x = y$ \end{rcode} $a = b$",
    r"\excludecomment{answer} \begin{answer} $x = y$ \end{answer} $a = b$",
    "% \\excludecomment{answer}\n\\begin{answer} $a = b$ \\end{answer}",
    "% \\begin{verbatim}\n$a = b$\n% \\end{verbatim}",
    "<<fit, echo=TRUE>>=\nm$coef <- d$x\n@% done\n\\Sexpr{m$n} points, so $a = b$\n",
    r"\iffalse $x = y$ \else $a = b$ \fi",
    r"\iftrue $a = b$ \else $x = y$ \fi",
    r"\iffalse \ifnum1=1 $x = y$ \else $x = y$ \fi $x = y$ \fi $a = b$",
    r"\iffalse $x \iff y$ \ifthenelse{a}{b}{c} \fi $a = b$",
    "\\iffalse % \\fi\n$x = y$ \\fi $a = b$",
    "% \\iffalse\n$a = b$\n% \\fi",
    r"\if0 $x = y$ \fi \ifnum 0 > 1 $x = y$ \fi \if11 $a = b$\fi",
    r"\unless\iftrue $x = y$ \fi $a = b$",
    r"\newif\ifdraft \ifdraft $x = y$ \fi \drafttrue \ifdraft $a = b$ \else $x = y$ \fi",
    r"\newif\ifdraft {\drafttrue} \ifdraft {$x = y$} \fi $a = b$",
    r"\let\ifold\iffalse \ifold $x = y$ \fi $a = b$",
    r"\newcommand{\hide}{\iffalse} $a = b$",
    r"\newtoggle{a} \iftoggle{a}{$x = y$}{} \toggletrue{a} \iftoggle{a}{$a = b$}{$x = y$}",
    r"\newboolean{a} \setboolean{a}{true} \ifthenelse{\boolean{a}}{$a = b$}{$x = y$}",
    r"\rcode{df$x} is used in $a = b$",
    r"\ifdefined\foo $a = b$ \fi",
    r"\[ a \iffalse + 1 \fi = b \]",
    r"\newcommand{\ignore}[1]{} \ignore{$x = y$} $a = b$",
    r"\newcommand{\unused}{$x = y$} \newenvironment{unused}{$x = y$}{} $a = b$",
    "% \\end{document}\n$a = b$ \\end {document} $x = y$",
    r"\iffalse \end{document} \fi $a = b$",
    "$a = b$ \\endinput\n$x = y$",
    r"\begin{empheq}[box=\fbox]{align} a = b \end{empheq}",
    r"\begin{math}a = b\end{math}",
    r"\def\be{\begin{equation}} \def\ee{\end{equation}} \be a = b \ee",
    r"\def\be#1{\begin{equation}\label{#1}} \def\ee{\end{equation}} \be{one} a = b \ee",
    r"\def\be{\begin{equation}} \be a = b \end{equation}",
    r"\def\be{\[} \def\ee{\]} \beta \be a = b \ee",
    r"\newenvironment{eq}[1]{\begin{equation}\label{#1}}{\end{equation}} \begin{eq}{one} a = b \end{eq}",
    r"\newenvironment{eq*}{\[\begin{aligned}}{\end{aligned}\]} \begin{eq*} a = b \end{eq*}",
    r"\newenvironment{eq}{\align}{\endalign} \newenvironment{e}{\begin{eq}}{\end{eq}} \begin{e} a = b \end{e}",
    r"\NewDocumentEnvironment{eq}{O{}}{\begin{align}}{\end{align}} \begin{eq}[one] a = b \end{eq}",
    r"\NewEnviron{eq}{\begin{align}\BODY\end{align}} \begin{eq} a = b \end{eq}",
    r"\newenvironment{note}{\begin{quote}}{\end{quote}} \begin{note} x = y and $a = b$ \end{note}",
    r"\newenvironment{note}{\[ \star \]}{} \begin{note} x = y and $a = b$ \end{note}",
    r"So \ensuremath{a = b} holds",
    r"\iffalse \ifmmode{x}\else y\fi $x = y$ \fi $a = b$",
    r"\iffalse \newif\ifdraft \ifdef\foo{x}{y} \fi $a = b$",
    r"\let\hide\iffalse \hide $x = y$ \fi $a = b$",
    r"\def\blind{1} \if0\blind $x = y$ \fi \if\blind 1 $a = b$ \fi",
    r"\def\level{2} \ifnum\level<2 $x = y$ \fi \ifnum\unknown=2 $a = b$ \fi",
    r"\newif\iflong \ifdefined\foo \longtrue \else \longfalse \fi \iflong $a = b$ \fi",
    r"\newif\iflong \ifdefined\foo \longfalse \fi \iflong $x = y$ \fi $a = b$",
    r"\newif\iflong \ifdefined\foo \longtrue \fi \longfalse \iflong $x = y$ \fi $a = b$",
    r"\newif\iflong \DeclareOption{long}{\longtrue} \iflong \else $a = b$ \fi",
    r"\newif\iflong \def\expand{\longtrue} \iflong $x = y$ \fi \expand \iflong $a = b$ \fi",
    r"\ifdefined\short \end{document} \fi $a = b$ \end{document} $x = y$",
    r"\newcommand{\note}[1]{\ignorespaces} \note{$x = y$} $a = b$",
    r"\NewEnviron{hide}{} \begin{hide} $x = y$ \end{hide} $a = b$",
    r"\NewDocumentEnvironment{hide}{+b}{}{} \begin{hide} $x = y$ \end{hide} $a = b$",
    r"\NewDocumentEnvironment{show}{}{}{} \begin{show} $a = b$ \end{show}",
    r"\newenvironment{shell}{\small\verbatim}{\endverbatim} \begin{shell} $x = y$ \end{shell} $a = b$",
    r"\newminted{r}{} \begin{rcode} $x = y$ \end{rcode} $a = b$",
    r"\verb|\excludecomment{answer}| \iffalse \excludecomment{answer} \fi \begin{answer} $a = b$ \end{answer}",
    r"\lstMakeShortInline[style=a]| |$x = y$ %| $a = b$",
    r"\MakeShortVerb{\|} |$x = y$| \DeleteShortVerb{\|} |$a = b$|",
]
HTML_CASES = [
    r"<P CLASS=a>\(a = b\)</P>",
    r"<p>\[ a <br> = <!-- c --> b \]</p>",
    r"<p>\( a &#61; &#x62; \)</p>",
    r"<p>\(a&nbsp;=&nbsp;b\)</p>",
    r"<td>$5</td><td>$a = b$</td>",
    r"<li>\(x = y<li>\(a = b\)",
    r"<pre><b>\(x = y\)</b></pre> \(a = b\)",
    r"<code><code>a</code>\(x = y\)</code> \(a = b\)",
    r"<title>$x = y$</title><style>a::after { content: '$x = y$' }</style> \(a = b\)",
    r"<textarea>\(x = y\)</textarea><noscript>\(x = y\)</noscript><template>\(x = y\)</template> \(a = b\)",
    r"<select><option>\(x = y\)<option>\(x = y\)</select> \(a = b\)",
    r"<script>if (a < b) s = '\(x = y\) <p>'</script> \(a = b\)",
    r"<!-- <p>\(x = y\)</p> --> \(a = b\)",
    r"""<img alt="a > \(x = y\)"><a title='\(x = y\)'>\(a = b\)</a>""",
    r'<p class="a mathjax_ignore">\(x = y\)<p>\(a = b\)',
    r'<div class="tex2jax_ignore"><div>\(x = y\)</div>\(x = y\)</div>\(a = b\)',
    r'<div class="mathjax_ignore">\(x = y\)<span class="mathjax_process">\(a = b\)</span></div>',
    r'<section class="mathjax_ignore"><div class="math notranslate">\[a = b\]</div></section>',
    r'<div class="not_mathjax_ignore">\(a = b\)</div>',
    r'<span class="math inline">\(a = b\)</span>',
    r'<span class="math display">a = b</span>',
    r"""<SCRIPT id="a" TYPE='math/tex; mode=display'>a = b</SCRIPT>""",
    r'<span class="MathJax_Preview">\(x = y\)</span><script type="math/tex">a = b</script>',
    r'<math><annotation encoding="text/plain">$x = y$</annotation><annotation encoding="TeX">a = b</annotation></math>',
    r"<d-code>$x = y$</d-code><d-math block>a = b</d-math>",
    "---\ntitle: $x = y$\n---\n{% comment %}$x = y${% endcomment %} $a = b$",
    r"<iframe>\(x = y\)</iframe> \(a = b\)",
    r"</div></p>AT&T &c \(a = b\)",
]
RST_CASES = [
    ".. math:: a = b",
    ".. math::\n\n   a = b\n\nText x = y",
    ".. math::\n   :name: one\n\n   a\n   = b",
    ".. MATH::\n\ta = b",
    "So :math:`a = b`, and ``:math:`x = y```.",
    "So `a = b`:math: holds, and `x = y` and $x = y$ do not.",
    "So :math:`a =\nb` holds",
    "- item\n\n  .. math::\n\n     a = b\n\n  Text",
    "1. .. math:: a = b\n\n   Text",
    ".. note:: So :math:`a = b`",
    ".. note::\n\n   .. math::\n\n      a = b\n\n   Text",
    "Example::\n\n   .. math:: x = y\n\n   :math:`x = y`\n\n:math:`a = b`",
    "- Example::\n\n    :math:`x = y`\n\n  :math:`a = b`",
    "::\n\n   :math:`x = y`\n\n:math:`a = b`",
    "Example::\n\n> :math:`x = y`\n\n:math:`a = b`",
    ".. code:: rst\n\n   .. math:: x = y\n\n.. math:: a = b",
    ".. A comment\n   :math:`x = y`\n\n   .. math:: x = y\n\n:math:`a = b`",
    "..\n   .. math:: x = y\n\n:math:`a = b`",
    ".. math: x = y\n\n:math:`a = b`",
    "..\n\n   :math:`a = b`",
    ">>> ':math:`x = y`'\n\n:math:`a = b`",
    ".. _label:\n\nTitle :math:`a = b`\n===================\n",
    ".. [1] So :math:`a = b`",
    ":field: So\n   :math:`a = b`",
    "Term\n   :math:`a = b`",
    ".. default-role:: math\n\n`a = b` and `x = y <https://example.org>`_",
    ".. role:: m(math)\n\n:m:`a = b` and :code:`x = y`",
    r"Not \:math:`x = y`, but :math:`a = b`",
    ".. note:: Example::\n\n      :math:`x = y`\n\n   :math:`a = b`",
    ".. figure:: a.png\n   :alt: :math:`x = y`\n\n   So :math:`a = b`",
    "+---+-----------+\n| x | .. math:: |\n| y |           |\n|   |    a = b  |\n+---+-----------+",
    "- +-----------+---+\n  | :math:`a  | x |\n  | = b`      | y |\n  +-----------+---+",
    "+------+--------+\n| x    | y      |\n+======+========+\n| :math:`a = b` |\n+---------------+",
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (name, text)
        for name, texts in (("a.tex", LATEX_CASES), ("a.html", HTML_CASES), ("a.rst", RST_CASES))
        for text in texts
    ],
)
def test_extraction_finds_only_typeset_formula(name, text, extract_formulas):
    assert [tex for _, tex in extract_formulas(text, name)] == ["a = b"]


def test_verbatim_environment_of_included_file_is_skipped(write_project, extract_formulas):
    root = write_project({"preamble.tex": r"\lstnewenvironment{rcode}{}{}"})
    text = r"\input{preamble} \begin{rcode} $x = y$ \end{rcode} $a = b$"
    assert extract_formulas(text, str(root / "a.tex")) == [("inline", "a = b")]


@pytest.mark.parametrize("text", RST_CASES)
def test_rst_cases_agree_with_docutils(text):
    document = publish_doctree(text, settings_overrides={"report_level": 5, "syntax_highlight": "none"})
    formulas = document.findall(lambda node: isinstance(node, nodes.math | nodes.math_block))
    assert [" ".join(node.astext().split()) for node in formulas] == ["a = b"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.html", r"<p>\[ x &amp;&lt; y &= z &lt w \]</p>", [("display", "x &< y &= z < w")]),
        (
            "a.html",
            '<math display="block"><annotation encoding="application/x-tex">x</annotation></math>',
            [("display", "x")],
        ),
        ("a.html", '<math><annotation encoding="application/x-tex">x</annotation></math>', [("inline", "x")]),
        ("a.tex", r"\begin{align*} x \end{align*}", [("display", r"\begin{align*} x \end{align*}")]),
        ("a.tex", r"\newcommand{\eq}[1]{\begin{align}#1\end{align}} \eq{x^{2}}", [("display", r"\eq{x^{2}}")]),
        ("a.tex", r"$x$$y \text{ if $z$}$", [("inline", "x"), ("inline", r"y \text{ if $z$}")]),
        (
            "a.rst",
            ".. math::\n\n   \\alpha\n\n   y\n\n:math:`\\beta`",
            [("display", r"\alpha"), ("display", "y"), ("inline", r"\beta")],
        ),
    ],
)
def test_extraction_yields_tex_that_renderer_receives(name, text, expected, extract_formulas):
    assert extract_formulas(text, name) == expected


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.md", "{0} <!-- symbayes: ignore --> {0} {0}"),
        ("a.md", "{0}\n\n% symbayes: ignore\n{0} {0}"),
        ("a.html", "{0} <!-- symbayes: ignore --> {0} {0}"),
        ("a.tex", "{0} % symbayes: ignore\n{0} \\iffalse % symbayes: ignore\n\\fi {0}"),
        ("a.rst", "{1}\n\n.. symbayes: ignore\n\n{1} {1}"),
    ],
)
def test_ignore_comment_applies_to_next_formula(name, template):
    formula = "(a + b)^2 = a^2 - 2ab + b^2"
    report = check_bytes(name, template.format(f"${formula}$", f":math:`{formula}`").encode())
    assert [result.reason.startswith("suppressed by") for result in report] == [False, True, False]


def make_notebook(*cells, indent=1):
    return json.dumps(
        {"cells": [{"cell_type": kind, "source": source, **extra} for kind, source, extra in cells]}, indent=indent
    )


@pytest.mark.parametrize(
    "cells",
    [
        [("markdown", "```\n$x = y$", {}), ("markdown", "$a = b$", {})],
        [("markdown", "$$ x = y", {}), ("markdown", "$$ a = b $$", {})],
        [("markdown", ["```\r", "$x = y$\r", "```\r", "$a = b$"], {})],
        [("markdown", [], {}), ("code", "%%markdown\n$a = b$", {}), ("code", "%%bash\n$x = y$", {})],
        [("code", "%%html\n<pre>$x = y$</pre>$a = b$", {})],
        [("raw", "$x = y$", {}), ("raw", "$a = b$", {"metadata": {"raw_mimetype": "text/latex"}})],
        [("markdown", "---\ntitle: $x = y$\n---", {}), ("markdown", "---\nNote: $a = b$\n\n---", {})],
    ],
)
def test_notebook_finds_only_typeset_formula(cells, extract_formulas):
    assert [tex for _, tex in extract_formulas(make_notebook(*cells), "a.ipynb")] == ["a = b"]


@pytest.mark.parametrize("indent", [None, 1])
def test_notebook_locates_formula_in_json(indent):
    source = Source("a.ipynb", make_notebook(("markdown", ["é 😀\n", r'"$\alpha \le \beta$"'], {}), indent=indent))
    (excerpt,) = (segment.excerpt for segment in extract_segments(source) if segment.kind == "inline")
    line, column = source.get_location(excerpt.get_offset(excerpt.text.index(r"\le")))
    assert excerpt.text == r"\alpha \le \beta"
    assert source.get_line(line)[column - 1 :].startswith(r"\\le")


@pytest.mark.parametrize("text", ["{", "[]", '{"cells": [{"cell_type": "markdown", "source": [1]}]}'])
def test_notebook_rejects_invalid_structure(text, extract_formulas):
    with pytest.raises(SymbayesError, match=r"a\.ipynb"):
        extract_formulas(text, "a.ipynb")


MARKUP_FRAGMENTS = [
    *r"$ $$ ` ``` \[ \] \\( \\) <!-- --> % x = & &amp; <p> </p> <br> <pre> < | \iffalse \fi { } :math:` .. ::".split(),
    "\n", "\n\n", "    ", "\t", "# ", "> ", "- ", "(a) ", "!!! a", "|-|", "```{math}", ".. math:: ",
    ": ", "[^1]: ", "$x = y$",
]  # fmt: skip


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS), max_size=30), st.sampled_from(["a.md", "a.tex", "a.html", "a.rst"]))
def test_extraction_keeps_offset_of_each_relation_sign(fragments, name):
    source = Source(name, "".join(fragments))
    for kind, excerpt in extract_segments(source):
        assert len(excerpt.text) == len(excerpt.offsets)
        if kind in ("inline", "display", "comment"):
            signs = (offset for character, offset in zip(*excerpt, strict=True) if character == "=")
            assert all(source.text[offset] == "=" for offset in signs)


@pytest.mark.parametrize(
    "text",
    [
        "encoding='latin1' α",
        '<meta charset="shift_jis"> α ≤ β',
        "# coding: cp1251\n×",
        "华镣凋焕华镣凋焕 α",
        "é",
        "∑∏∫≤≥±×÷" * 40,
        "\x1b$B +AGE- ~{",
        "",
    ],
)
def test_decode_takes_valid_utf_8_as_utf_8(text):
    assert decode_source("a.md", text.encode()).text == text
    assert decode_source("a.md", codecs.BOM_UTF8 + text.encode()).text == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-16", "$α = β$"),
        ("cp1252", "Für $x² × y = 7$ gilt die Größe"),
        ("latin-1", "\\usepackage[latin1]{inputenc}\nété $(a+b)×(a+b) = a^2 - 2ab + b^2$"),
        ("cp1251", "Теорема Байеса следует из определения условной вероятности, поэтому $a = b$."),
        ("cp949", "베이즈 정리는 조건부 확률의 정의에서 바로 나옵니다. 그래서 $α = β$ 입니다."),
        ("shift_jis", "この表は条件付き確率の定義から直ちに従う。したがって $α = β$ である。"),
    ],
)
def test_decode_detects_other_encodings(encoding, text):
    assert decode_source("a.md", text.encode(encoding)).text == text


def test_decode_rejects_binary_data():
    with pytest.raises(SymbayesError, match=r"a\.md is not a text file"):
        decode_source("a.md", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01" + bytes(range(256)))
