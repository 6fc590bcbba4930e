import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from symbayes.expr import LimitError
from symbayes.linter.extraction import Source, extract_segments

INLINE_CASES = [
    "so $a = b$ holds",
    "so $ a = b $ holds",
    "so $$a = b$$ holds",
    "so $$$a = b$$$ holds",
    r"so \(a = b\) holds",
    r"so \\(a = b\\) holds",
    "so $`a = b`$ holds",
    "so {math}`a = b` holds",
    "so {% m %}a = b{% em %} holds",
    "so {{< math >}}$a = b${{< /math >}} holds",
    'so <script type="math/tex">a = b</script> holds',
    "it costs $5, or $10 with tax, so $a = b$",
    r"it costs \$5 and $a = b$",
    "`$x = y$` is code and $a = b$ is not",
    "```{note}\n$a = b$\n```\n\n```python\n$x = y$\n```",
    "- an item\n\n    goes on with $a = b$",
    ":::: {.content-hidden}\n::: note\n$x = y$\n:::\n$x = y$\n::::\n$a = b$",
    "::: content-hidden\n```\n:::\n```\n$x = y$\n:::\n\n$a = b$",
    '::: {.content-hidden when-format="pdf"}\n$a = b$\n:::',
    "[$x = y$]{.content-hidden} and [$a = b$]{.content-visible}",
    '{\n  "title": "$x = y$"\n}\n\n$a = b$',
    # Currency signs and variables.
    "It costs $5, and $ a = b $",
    "From $5-$10, so $a = b$",
    "Pay US$5 or AU$7 when $a = b$.",
    "Pay 5$ or 7$ when $a = b$.",
    "$a = b$ costs $5",
    "Set ${HOME} and $a = b$",
    "Set $MY_PATH so $a = b$",
    "Use df$x_1 with $a = b$",
    "The price ($) is **$a = b$**",
    "It costs $1,000 ($a = b$)",
    "It costs $5 = cheap enough, and so $a = b$",
    "It costs **$5**: $a = b$",
    "价格是$5，而$a = b$成立",
    "가격은 $5이고 $a = b$이다",
    "Rated $$ by critics, where $a = b$",
    "Rated $$$ or $$$$, where $a = b$",
    "It costs $5 and `echo $x` gives $a = b$",
    "It is $5 in US$, so $a = b$",
    "$5 + $3 = $8 if $a = b$",
    r"In US$ \(a = b\), or in AU$.",
    '![$x = y$](a.png "$x = y$") [a](b "$x = y$") $a = b$',
    "A lone ` before $a = b$",
    r"An escaped \` before $a = b$ and `",
    "See [it](https://example.org/?q=$x) for $a = b$",
    "See https://example.org/$x for $a = b$",
    "See [it](a.html 'cost') for $a = b$",
    '<img alt="$x = y" src="a.png"> $a = b$',
    r"On \[0, 1) we have $a = b$, see also the note\]",
    "$a =\nb$",
    "- costs $5\n- $a = b$",
    "- marked $$\n- $a = b$\n- marked $$",
    "# Cost in $\n$a = b$",
    "Cost in $\n===\n$a = b$",
    "Cost in $\n> $a = b$",
    "| $ | f |\n|---|---|\n| US$ | $a = b$ |",
    "| f |\n|---|\n| `$x = y$` and $a = b$ |",
    # Containers whose indented content is not code.
    "!!! note\n\n    $a = b$",
    '!!! note "A title"\n    Text\n\n\n\n    $a = b$',
    "??? tip\n    !!! note\n\n        $a = b$",
    "???+ tip\n\n\t$a = b$",
    '=== "One"\n\n    Text\n\n=== "Two"\n\n    $a = b$',
    '- item\n\n    === "One"\n\n        $a = b$',
    "> !!! note\n>\n>     $a = b$",
    '!!! note "$a = b$"',
    "[^1]: $a = b$",
    "[^note]: First.\n\n    $a = b$",
    "Term\n:   First.\n\n    $a = b$",
    "Term\n\n:   First.\n\n    $a = b$",
    "i)  First.\n\n    $a = b$",
    "(iv) First.\n\n     $a = b$",
    "#.  First.\n\n    $a = b$",
    "(@) First.\n\n    $a = b$",
    "A.  First.\n\n    $a = b$",
    "(1) First.\n\n    $a = b$",
    "(a) One.\n(b) Two.\n\n    $a = b$",
    "a.  One.\n\n    i.  Two.\n\n        $a = b$",
    "10. First.\n\n    - Nested.\n\n      $a = b$",
    "<div>\n    <p>Text</p>\n\n    <p>$a = b$</p>\n</div>",
    "<details>\n<summary>Proof</summary>\n\n$a = b$\n</details>",
    # Directives, divs and chunks.
    "````{admonition} Title\n:class: tip\n```python\n$x = y$\n```\n$a = b$\n````",
    "```{prf:theorem}\n---\nlabel: $x = y$\n---\n$a = b$\n```",
    "~~~{warning}\n$a = b$\n~~~",
    "```{theorem, name='A'}\n$a = b$\n```",
    "```{block2, type='note'}\n$a = b$\n```",
    "```{asis}\n$a = b$\n```",
    ":::{note}\n$a = b$\n:::",
    "::: {.callout-note}\n::: {#thm-a}\n$a = b$\n:::\n:::",
    "::::{tab-set}\n:::{code-cell} python\n$x = y$\n:::\n$a = b$\n::::",
    ":::message\n$a = b$\n:::",
    "```{r, fig.cap='`x`'}\nd$x = d$y\n```\n$a = b$",
    "```{=html}\n<p>\\(a = b\\)</p>\n```",
    "```{=latex}\n% $x = y$\n$a = b$\n```",
    "```{eval-rst}\n:math:`a = b`\n```",
    "~~~\n```\n~~~\n$a = b$",
    "> ```\n> $x = y$\n\n$a = b$",
    "``` a ` b\n$a = b$",
    "---\nText between rules: $a = b$\n\n---",
    "{% raw %}$a = b${% endraw %}",
    "{% katex inline %}a = b{% endkatex %}",
    '{% include note.html text="if $a = b$" %}',
    "{{% notice %}}\n$a = b$\n{{% /notice %}}",
    "{math}``a = b``",
    "<d-math>a = b</d-math>",
    "Use <code> tags: $a = b$",
    "An unclosed <!-- comment\n\n$a = b$\n\n<!-- c -->",
    "<!-- c --> $a = b$",
    "50% of $a = b$",
]
DISPLAY_CASES = [
    "$$\na = b\n$$",
    "$$a = b$$",
    r"\[ a = b \]",
    r"\\[ a = b \\]",
    "```math\na = b\n```",
    "```{math}\n:label: one\na = b\n```",
    "{% math %}\na = b\n{% endmath %}",
    "{{< katex >}}\na = b\n{{< /katex >}}",
    '<script type="math/tex; mode=display">% <![CDATA[\na = b %]]></script>',
    "> $$\n> a = b\n> $$",
    "$$ \\newcommand{\\R}{\\mathbb{R}}\na = b $$",
    "$$\n\na = b\n\n$$",
    "$$\na =\n\nb\n$$ {#eq-one}\nText",
    "Use df$x_1 in\n$$\na = b\n$$",
    "It costs $5:\n$$\na = b\n$$",
    "$$\n\nText.\n\n$$\na = b\n$$",
    "$$\n\n$$\na = b\n$$",
    "$$ x\n\n$$a = b$$",
    "1. > - $$\n   >   a = b\n   >   $$",
    "!!! note\n\n    $$\n    a = b\n    $$",
    "~~~math\na = b\n~~~",
    "```{.math}\na = b\n```",
    "> ```math\n> a = b\n> ```",
    "-\t```math\n\ta = b\n\t```",
    ":::{math}\n:label: one\n\na = b\n:::",
    "```{math}\n---\nlabel: one\n---\na = b\n```",
    "```{math} a =\nb\n```",
    "````{note}\n```{math}\na = b\n```\n````",
    "<div>\n$$\na = b\n$$\n</div>",
    "$$\na = b (\\#eq:first)\n$$",
    "\\newcommand{\\be}{\\begin{equation}}\\newcommand{\\ee}{\\end{equation}}\n\n\\be\na = b\n\\ee",
]
NO_FORMULA_CASES = [
    "```\n$a = b$\n```",
    "~~~r\nx$a = y$b\n~~~",
    "```{r}\nx$a = y$b\n```",
    "````\n```\n$a = b$\n```\n````",
    "text\n\n    x$a = y$b\n",
    "<!-- $a = b$ -->",
    "<pre>$a = b$</pre>",
    "{% highlight r %}x$a = y$b{% endhighlight %}",
    "---\ntitle: $a = b$\n---\n",
    "from $5 to $10",
    "a lone $ here\n\nand another $ there",
    "$$ never closed",
    "\t$a = b$",
    "# Title\n    $a = b$",
    "***\n    $a = b$",
    "```\ncode\n```\n    $a = b$",
    "1. item\n\n       $a = b$",
    "-     $a = b$",
    "Text\n\n    $$a = b$$",
    "!!! note\n\n        $a = b$",
    "!!! note\n\n    ```\n    $a = b$\n    ```",
    "!!! note\n    Text\n\nText\n\n    $a = b$",
    '=== "Tab"\n\n    ```tex\n    $a = b$\n\n    $a = b$\n    ```',
    "(a) item\n\n        $a = b$",
    "A. Smith wrote:\n\n    $a = b$",
    "<details>\n<summary>Code</summary>\n```\n$a = b$\n```\n</details>",
    "```\n$a = b$",
    "```latex\n$$a = b$$\n```",
    "```mathjax-config\n$a = b$\n```",
    "```{python}\n#| label: a\n'$a = b$'\n```",
    "```{perl}\n$a = b$\n```",
    "```{{r}}\n$a = b$\n```",
    "```{.latex}\n$a = b$\n```",
    "```{comment}\n$a = b$\n```",
    "```{code-cell} ipython3\n$a = b$\n```",
    "```{tikz}\n$a = b$\n```",
    "```{theorem, echo=FALSE}\n$a = b$\n```",
    "````markdown\n```math\na = b\n```\n````",
    "````{note}\n```\n$a = b$\n```\n````",
    "```{note}\nText\n\n    $a = b$\n```",
    "``a ` $a = b$``",
    "`one\n$a = b$`",
    "{code}`$a = b$`",
    r"\$a = b\$",
    "<CODE class=a>$a = b$</CODE>",
    "<div><pre>\none\n\n$a = b$\n</pre></div>",
    "<pre>\n\n$a = b$",
    '<span class="tex2jax_ignore">$a = b$</span>',
    '<div class="mathjax_ignore">\n\n<div>a</div>\n\n$a = b$\n\n</div>',
    '<span title="$a = b$">x</span>',
    "<script>\nlet a = '$a = b$';\n\nlet b = '$a = b$';\n</script>",
    "<noscript>$a = b$</noscript>",
    "<!--\n\n$a = b$\n\n-->",
    "Text <!-- one\n\n$a = b$\n\n-->",
    "- <!--\n\n  $a = b$\n  -->",
    "<!--\n$a = b$",
    "[//]: # ($a = b$)",
    "Text\n% $a = b$",
    "> %$a = b$",
    "{% comment %}\n\n- $a = b$\n\n{% endcomment %}",
    "{%- comment -%}$a = b${%- endcomment -%}",
    "{% # $a = b$ %}",
    "{% highlight tex linenos %}\n```\n\n$a = b$\n{% endhighlight %}",
    "{% codeblock lang:tex %}\n$a = b$\n{% endcodeblock %}",
    '{{< highlight tex "linenos=table" >}}\n\n$a = b$\n{{< /highlight >}}',
    "{::comment}\n\n$a = b$\n\n{:/}",
    "{/* $a = b$ */}",
    "\\begin{verbatim}\n\n$a = b$\n\\end{verbatim}",
    "---\n# A comment\ntitle: $a = b$\n...\n",
    "+++\ntitle = '$a = b$'\n+++\n",
    "$$\n\nSome words here.\n\nx = y\n\n$$",
]


@pytest.mark.parametrize("text", INLINE_CASES)
def test_markdown_finds_inline_formula(text, extract_formulas):
    assert extract_formulas(text) == [("inline", "a = b")]


@pytest.mark.parametrize("text", DISPLAY_CASES)
def test_markdown_finds_display(text, extract_formulas):
    assert extract_formulas(text) == [("display", "a = b")]


@pytest.mark.parametrize("text", NO_FORMULA_CASES)
def test_markdown_skips_code_comments_and_prices(text, extract_formulas):
    assert extract_formulas(text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\\[ \\{x\_i\\} \\\\ = y \\]", [r"\{x_i\} \\ = y"]),
        (r"$$ x \\ = y $$", [r"x \\ = y"]),
        (r"$$ x \\\\ = y $$", [r"x \\ = y"]),
        (r"$$ x \\\ = y $$", [r"x \\ = y"]),
        (r"$$ \\{ x \\} \\ = y \\, z $$", [r"\{ x \} \\ = y \, z"]),
        (r"$$ \binom{a\\b} \\\\ c $$", [r"\binom{a\\b} \\ c"]),
        (r"$$ x \\\alpha $$", [r"x \\\alpha"]),
        (r"\\( \\frac{a}{b} \\)", [r"\frac{a}{b}"]),
        (r"\[ x \\[2pt] y \]", [r"x \\[2pt] y"]),
        ("```math\nx \\\\\\\\ y\\_1\n```", [r"x \\\\ y\_1"]),
        (r"$x \text{ if $y$}$", [r"x \text{ if $y$}"]),
        (r"$x = \$5$", [r"x = \$5"]),
        ("$a &lt; b &le; c &= d$", ["a < b ≤ c &= d"]),
        ("$a <b$ and $c> d$", ["a <b", "c> d"]),
        ("$a$$b$", ["a", "b"]),
        ("$a$=$b$, $2$nd", ["a", "b", "2"]),
        ("$a = b $and $c$", ["a = b", "c"]),
        ("$x $ and $ 5 $ and $w^*$", ["x", "5", "w^*"]),
        ("$P(rain and wind) = 0.3$", ["P(rain and wind) = 0.3"]),
        ("$$\na\n=\nb\n+ c\n- d\n> e\n$$", ["a = b + c - d > e"]),
        ("Then $$a\n+ b$$ and\n- $c$", ["a + b", "c"]),
        ("Then $a = c\n+ b$ holds", ["a = c + b"]),
        ("- item\n$$\na\n+ b\n$$", ["a + b"]),
        ("> $$\n> a\n>\n> + b\n> $$", ["a + b"]),
        ("\\begin{align}\na\n\n    - b\n\\end{align}", [r"\begin{align} a - b \end{align}"]),
        ("\\begin{align} x\n\n\\begin{align} y \\end{align}", [r"\begin{align} y \end{align}"]),
        ("| f | g |\n|---|---|\n| $P(A|B)$ | $c$ |", ["P(A|B)", "c"]),
        ("```{math}\n\\begin{split} a\n\nb \\end{split}\n\nc\n```", [r"\begin{split} a b \end{split}", "c"]),
    ],
)
def test_markdown_yields_tex_that_renderer_receives(text, expected, extract_formulas):
    assert [tex for _, tex in extract_formulas(text)] == expected


def test_mdx_has_modules_and_no_indented_code(extract_formulas):
    text = "export const a = '$x = y$'\n\n<Note title={'$x = y$'}>\n\n        $a = b$\n\n</Note>"
    assert extract_formulas(text, "post.mdx") == [("inline", "a = b")]


@pytest.mark.parametrize("text", [">" * 200 + " $a = b$", "```{note}\n" * 30], ids=["quotes", "directives"])
def test_markdown_rejects_excessive_nesting(text, extract_formulas):
    with pytest.raises(LimitError, match=r"post\.md: .* nested more than"):
        extract_formulas(text)


# In these blocks, `@` stands for a formula.
LEAF_BLOCKS = [
    "So @ holds.", "It costs $5 and @", "From $5 to $10.", "In US$, @ and\n@", "Use `@` or @", "# Title @",
    "Title @\n---", "```\n@\n```", "~~~ sh\n@\n\n```\n@\n~~~", "````\n```\n@\n````", "```\n@", "    @", "\t@",
    "| Cost ($) | f |\n|---|---|\n| $5 | @ |\n| `@` | @ |", "***", "A lone ` and @", "  @", "",
]  # fmt: skip
CONTAINER_PREFIXES = [
    ("> ", "> "),
    (">", ">"),
    ("> ", ""),
    ("- ", "  "),
    ("- ", ""),
    ("1. ", "   "),
    ("12) ", "    "),
    ("*\t", "\t"),
]


def nest_blocks(blocks, separator, container):
    first_prefix, prefix = container
    return first_prefix + separator.join(blocks).replace("\n", "\n" + prefix)


SEPARATOR_STRATEGY = st.sampled_from(["\n", "\n\n"])
BLOCK_STRATEGY = st.recursive(
    st.sampled_from(LEAF_BLOCKS),
    lambda blocks: st.builds(
        nest_blocks, st.lists(blocks, min_size=1, max_size=3), SEPARATOR_STRATEGY, st.sampled_from(CONTAINER_PREFIXES)
    ),
    max_leaves=8,
)
REFERENCE_PARSER = MarkdownIt("commonmark").enable("table")


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(BLOCK_STRATEGY, min_size=1, max_size=4), SEPARATOR_STRATEGY)
def test_markdown_agrees_with_markdown_it_on_code(blocks, separator):
    numbers = count()
    text = re.sub("@", lambda _: f"$x = {next(numbers)}$", separator.join(blocks))
    rendered_prose = re.sub(r"(?s)<code.*?</code>", "", REFERENCE_PARSER.render(text))
    excerpts = [excerpt for kind, excerpt in extract_segments(Source("post.md", text)) if kind == "inline"]
    assert [excerpt.text for excerpt in excerpts] == re.findall(r"\$(x = \d+)\$", rendered_prose)
    assert all(text.startswith(excerpt.text + "$", excerpt.get_offset(0)) for excerpt in excerpts)
