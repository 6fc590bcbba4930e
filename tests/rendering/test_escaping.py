import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from symbayes.parsing import parse
from symbayes.rendering.escaping import escape_block_start, escape_prose, escape_tex, replace_operatorname

MARKDOWN_PARSER = MarkdownIt("commonmark", {"typographer": True}).enable(["table", "strikethrough", "smartquotes"])


def render_markdown_text(source):
    return html.unescape(re.sub(r"</?(p|code)>", "", MARKDOWN_PARSER.render(source))).strip()


@pytest.mark.parametrize(
    ("tex", "expected"),
    [
        (r"\{a, b\}", r"\lbrace a, b\rbrace"),
        (r"\int f(x) \, dx", r"\int f(x) \thinspace dx"),
        (r"\hat{a}_{i} \hat{b}_{j} x_{k}", r"\hat{a} _ {i} \hat{b} _ {j} x_{k}"),
        (r"w^{*} v^{*}", r"w^{\ast } v^{\ast }"),
        ("f'(x) + f''(x)", r"f^{\prime}(x) + f^{\prime\prime}(x)"),
        ("x'^{2}", r"x^{\prime 2}"),
        (r"P(A|B) \|x\|", r"P(A\vert B) \Vert x\Vert"),
        ("x<y", "x < y"),
        ("E[X](1-p)", "E[X] (1-p)"),
        (r"\frac{{a}+b}{c^{2}}", r"\frac{ {a}+b}{c^{2} }"),
        (r"5\% \cdot x", r"5\text{％} \cdot x"),
        (r"\begin{bmatrix} a &b \\ c & d \end{bmatrix}", r"\begin{bmatrix} a & b \cr c & d \end{bmatrix}"),
    ],
)
def test_escape_tex_preserves_meaning_through_markdown(tex, expected):
    assert escape_tex(tex) == expected
    assert render_markdown_text(f"${expected}$") == f"${expected}$"
    assert parse(expected) == parse(tex)


def test_markdown_alters_unescaped_tex():
    assert render_markdown_text(r"$\{a\}$") == "${a}$"


def test_escape_tex_uses_full_width_characters_in_text():
    assert escape_tex(r"\text{a\_b <i> it's -- 5\%}") == r"\text{a＿b ＜i＞ it’s -－ 5％}"


def test_replace_operatorname_preserves_meaning():
    tex = replace_operatorname(r"\operatorname{Var}[X]")
    assert "operatorname" not in tex
    assert parse(tex) == parse(r"\operatorname{Var}[X]")


MARKUP_FRAGMENTS = [*'<>&*_`~[](){}|\\$#%!"-+=.:1a ', "script", "{{", "{%", "-->", "&amp;", "정규화", "1. "]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(MARKUP_FRAGMENTS), min_size=1, max_size=8).map(
        lambda parts: " ".join("".join(parts).split())
    )
)
def test_escape_prose_round_trips_through_markdown(text):
    escaped = escape_block_start(escape_prose(text))
    assert render_markdown_text(escaped) == text
    assert not re.search(r"\{[{%]|<|--", escaped)
