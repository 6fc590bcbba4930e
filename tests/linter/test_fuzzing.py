"""For any input, extraction and parsing return relations or raise `SymbayesError`."""

import json
import random
import re
from contextlib import suppress

import pytest

from symbayes.expr import SymbayesError
from symbayes.linter.extraction import Source, extract_segments
from symbayes.linter.scope.chains import find_unread_node
from symbayes.linter.scope.document_reader import DocumentReader
from symbayes.linter.sentences import iter_sentences
from symbayes.printing import format_latex

# `<f>` is a formula, `<m>` a formula in delimiters, and `<b>` a block of text.
DOCUMENT_GRAMMAR = {
    "f": r"""x ¦ A ¦ X_i ¦ f(x) ¦ a = b ¦ f(x) = x^2 ¦ = 2 ¦ X \sim N(0, 1) ¦ X_1, \dots, X_n ¦ P(A \mid B) ¦ \m{x} = 1
    ¦ x > 0 ¦ i = 1, \dots, n ¦ <f> \\ &= <f> ¦ <f>, \quad <f> ¦ <f> \text{ for $x$ } <f> ¦ <f> + <f> ¦ x\_i &lt; 1
    ¦ <f> \implies <f> ¦ \mathbf{w} \in \mathbb{R}^n ¦ X \perp Y ¦ \frac{<f>}{2} ¦ \def\m#1{#1 <f>} ¦ <f>⏎> <f>""",
    "m": r"""$<f>$ ¦ $<f>$ ¦ $$<f>$$ ¦ ⏎$$⏎<f>⏎$$⏎ ¦ \(<f>\) ¦ \[<f>\] ¦ \\[<f>\\] ¦ $`<f>`$ ¦ {math}`<f>` ¦ $$$<f>$$$
    ¦ \begin{align}<f>\end{align} ¦ ⏎```math⏎<f>⏎```⏎ ¦ {% math %}<f>{% endmath %} ¦ \be <f> \ee ¦ \eq{<f>}
    ¦ {{< katex >}}<f>{{< /katex >}} ¦ <script type="math/tex"><f></script> ¦ <d-math block><f></d-math>""",
    "b": r"""<m> ¦ Then <m>. ¦ <b> <b> ¦ <b>⏎⏎<b> ¦ <b>⏎<b>⏎<b> ¦ Let <m> be symmetric. ¦ where <m> and <m> are iid
    ¦ <m> has mean <m> and variance <m>. ¦ If <m>, then <m> ¦ <m> is independent of <m> given <m> ¦ Theorem. <b>
    ¦ Proof. <b> ¦ <m> is an <m> matrix ¦ <m> is normal with mean <m> ¦ ⏎# <b>⏎ ¦ \section{<b>} ¦ ⏎```{note}⏎<b>⏎```⏎
    ¦ `<b>` ¦ ⏎⏎    <b>⏎ ¦ ⏎> <b> ¦ <!-- <b> --> ¦ <!-- symbayes: given <f> --> ¦ <!-- symbayes: ignore --> <b>
    ¦ % symbayes: given <f>⏎ ¦ <pre><b></pre> ¦ \verb|<b>| ¦ ---⏎a: <b>⏎---⏎ ¦ $5 or $10 ¦ [<b>](https://a.b/c)
    ¦ \newcommand{\m}[1]{<f>} ¦ \def\be{\begin{equation}} \def\ee{\end{equation}} <b> ¦ \let\m=\m ¦ 定理 <m> である。
    ¦ \newcommand{\eq}[1]{\[#1\]} <b> ¦ <script>macros: {m: ["<f>", 1], "\\k": '<f>'}</script>
    ¦ :math:`<f>` ¦ ⏎.. math:: <f>⏎ ¦ \iffalse <b> \else <b> \fi ¦ {<b>} ¦ ⏎!!! note⏎    <b>""",
}
PRODUCTIONS_BY_KIND = {
    kind: [rule.strip().replace("⏎", "\n") for rule in rules.split("¦")] for kind, rules in DOCUMENT_GRAMMAR.items()
}
SPECIAL_TOKENS = [
    *r"$ $$ ` ``` { } \ % < > & &#0; &#xD800; ⟦0⟧ § ¶ # \u \ud800 ] , ² ٣".split(),
    "\n",
    "\r",
    "\0",
    "\ufeff",
    '"',
]


def generate_text(rng, kind="b", depth=4):
    rules = PRODUCTIONS_BY_KIND[kind] if depth > 0 else PRODUCTIONS_BY_KIND[kind][: 12 if kind == "f" else 2]
    return re.sub("<([fmb])>", lambda slot: generate_text(rng, slot[1], depth - 1), rng.choice(rules))


def mutate_text(rng, text):
    for _ in range(rng.randrange(4)):
        offset, source_offset = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        text = (
            text[:offset]
            + rng.choice(("", rng.choice(SPECIAL_TOKENS), text[source_offset : source_offset + 12]))
            + text[offset + rng.randrange(4) :]
        )
    return text


def generate_document(rng):
    name = rng.choice(("a.md", "a.md", "a.tex", "a.html", "a.ipynb", "a.rst"))
    text = mutate_text(rng, " ".join(generate_text(rng) for _ in range(3)))
    if name == "a.ipynb":
        text = json.dumps({"cells": [{"cell_type": "markdown", "source": text.splitlines(keepends=True)}]})
        text = rng.choice((text, mutate_text(rng, text)))
    return name, text


def parse_relations(name, text):
    source = Source(name, text)
    reader = DocumentReader(source)
    with suppress(SymbayesError):
        reader.read_sentences(iter_sentences(extract_segments(source)))
    for occurrence in reader.occurrences:
        unread_node = find_unread_node(occurrence.relation)
        assert not (unread_node and "internal error in symbayes" in unread_node.spelling), unread_node.spelling
        assert source.get_line(occurrence.line)
    return [format_latex(occurrence.relation) for occurrence in reader.occurrences]


def test_empty_given_comment_has_location():
    text = "<!-- symbayes: given --> $a = b$"
    notebook = json.dumps({"cells": [{"cell_type": "markdown", "source": text}]})
    assert parse_relations("a.md", text) == parse_relations("a.ipynb", notebook) == ["a = b"]


@pytest.mark.parametrize(
    ("before", "repeated_text", "after"),
    [
        ("", r"\newcommand{\eq}[1]{\[#1\]} ", ""),
        ("", r"\newcommand{\m}[", ""),
        ("<!-- symbayes: given x", " " * 9, "> 0 -->"),
    ],
)
def test_extraction_handles_long_repetition(before, repeated_text, after):
    assert parse_relations("a.md", f"{before}{repeated_text * 10_000}{after}\n\n$a = b$") == ["a = b"]


def test_reader_raises_only_symbayes_error_on_random_input():
    rng = random.Random(0)
    assert sum(len(parse_relations(*generate_document(rng))) for _ in range(600)) > 300
