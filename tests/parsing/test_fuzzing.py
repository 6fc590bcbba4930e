"""For any input, the parser returns a printable tree or raises `SymbayesError`."""

import json
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

from symbayes.expr import SymbayesError
from symbayes.parsing import command_table, parse, parse_context, parse_document_formula
from symbayes.parsing.commands import HANDLER_BY_COMMAND
from symbayes.printing import format_unicode

CLAIM_LINES = (Path(__file__).parents[1] / "verification" / "claims.jsonl").read_text("utf-8").splitlines()
SEED_FORMULAS = [text for claim in map(json.loads, CLAIM_LINES) for text in (claim["claim"], *claim["given"])]
UNUSUAL_TOKENS = r"² ᵢ ½ ̂ 𝐰 且 # #1 $ % ٣ ⑴ ﬁ ℃ ¨ ⁄ 1e9 1e999 .5 1,000 \ } ) ( ] { ; . ? Δ".split()
TOKEN_POOL = sorted(
    {*command_table.CANONICAL_SPELLINGS, *HANDLER_BY_COMMAND, *UNUSUAL_TOKENS, "\0", "\n", "\xa0", "\u200b"}
)

# `<e>` is an expression, `<n>` a name, `<r>` a relation sign and `<s>` a statement.
FORMULA_GRAMMAR = {
    "n": r"""x ¦ y ¦ i ¦ k ¦ n ¦ d ¦ e ¦ f ¦ p ¦ t ¦ A ¦ B ¦ E ¦ H ¦ I ¦ N ¦ P ¦ T ¦ X ¦ \pi ¦ \sigma ¦ \Gamma ¦ \delta
    ¦ 0 ¦ 1 ¦ 2 ¦ 12 ¦ 0.5 ¦ \infty ¦ \mathbf{A} ¦ \mathbf{x} ¦ \mathbf{1} ¦ \mathbb{R} ¦ \hat{<n>} ¦ \bar{<n>} ¦ <n>'
    ¦ <n>_{<n>} ¦ x_{<n><n>} ¦ <n>^{(<n>)} ¦ x_{<n>:<n>} ¦ w_{<n> \mid <n>} ¦ \text{Head} ¦ \text{const}""",
    "e": r"""<n> ¦ <n> ¦ <n> ¦ <e> + <e> ¦ <e> - <e> ¦ <e> <e> ¦ <e> \cdot <e> ¦ <e> / <e> ¦ -<e> ¦ \pm <e> ¦ (<e>)
    ¦ [<e>] ¦ \{<e>\} ¦ {<e>} ¦ |<e>| ¦ \|<e>\|_{<n>} ¦ <e>^{<e>} ¦ <e>_{<e>} ¦ <e>! ¦ (<e>)' ¦ <e>^\top ¦ <e>^{-1}
    ¦ \frac{<e>}{<e>} ¦ \binom{<e>}{<l>} ¦ \sqrt[<e>]{<e>} ¦ \log_{<n>} <e> ¦ \exp(<e>) ¦ \sin^{<n>} <e> ¦ <n>(<l>)
    ¦ <n>[<l>] ¦ <n>(<l> \mid <l>) ¦ <n>(<l>; <l>) ¦ P(<s>) ¦ p_{X|Y}(<l>|<l>) ¦ F_X(<l>) ¦ \mathbb{E}_{<s>}[<e>]
    ¦ \mathbb{E}_{<l>} <e> ¦ \mathrm{Cov}(<l>) ¦ KL(<e> \| <e>) ¦ \mathcal{N}(<l> \mid <l>) ¦ \mathrm{Dir}(<l>)
    ¦ \mathbb{1}_{<s>} ¦ \sum_{<n>=<e>}^{<e>} <e> ¦ \prod_{<s>} <e> ¦ \sum_{<l>} <e> ¦ \sum <e> ¦ \max_{<s>} <e>
    ¦ \sum_{<n>} \cdots \sum_{<n>} <e> ¦ \arg\min_{<l>} <e> ¦ \max\{<l>\} ¦ \int <e> d<n> ¦ \int_{<e>}^{<e>} <e> d<e>
    ¦ \iint_{<e>} <e> d<n> d<n> ¦ \int \frac{d<n>}{<e>} ¦ \int <e> P(d<n>) ¦ \lim_{<n> \to <e>} <e> ¦ d<n>/d<n>
    ¦ \frac{\partial <e>}{\partial <e>} ¦ \frac{d^{<n>}}{d<n>^{<n>}} <e> ¦ \frac{d^2 <e>}{d^{<e>} <n>} ¦ \nabla <e>
    ¦ \nabla_{<l>} <e> ¦ \left. <e> \right|_{<s>} ¦ [<e>]_{<e>}^{<e>} ¦ <e> \cap <e> ¦ <e> \cup <e> ¦ \overline{<e>}
    ¦ \{<e> : <s>\} ¦ \{<l>\} ¦ \{<e>\}_{<s>}^{<e>} ¦ (<l>) ¦ \langle <l> \rangle ¦ \mathrm{diag}(<l>)
    ¦ <e> + \dots + <e> ¦ <e> + <e> + \cdots ¦ <e> \cdots <e> ¦ \underbrace{<e>}_{<e>} ¦ {<e> \over <e>}
    ¦ \begin{pmatrix} <e> & <e> \\ <e> & <e> \end{pmatrix} ¦ \begin{bmatrix} <e> \\ \vdots \\ <e> \end{bmatrix}
    ¦ \begin{pmatrix} <n> & \cdots & <n> \\ \vdots & \ddots & \vdots \\ <n> & \cdots & <n> \end{pmatrix}
    ¦ \begin{cases} <e> & <s> \\ <e> & \text{otherwise} \end{cases} ¦ \def\m#1{#1 <e>} \m{<e>}
    ¦ \begin{cases} <e> & \text{w.p. } <e> \\ <e> & else \end{cases} ¦ <n>_{<n> \to <n>} ¦ <n>_{\cdot <n>} ¦ P^2(<s>)
    ¦ \sum_{x_1} \sum_{x_{<n>}} \cdots \sum_{x_{<e>}} <e> ¦ \inf\{<e> : <s>\} ¦ p'(<l>) ¦ <n>^{<n>-1}(<n>)
    ¦ \mathbb{I}(<l>; <l>)""",
    "l": r"<e> ¦ <e> ¦ <e>, <l> ¦ x_1, \dots, x_{<e>} ¦ <e>, \dots, <e> ¦ <s>",
    "r": r"= ¦ = ¦ = ¦ \le ¦ < ¦ \ne ¦ \in ¦ \sim ¦ \perp ¦ := ¦ \to ¦ \subset ¦ \propto ¦ \overset{<n>}{=}",
    "s": r"""<e> <r> <e> ¦ <e> <r> <e> ¦ <n> <r> <e> ¦ <s> <r> <e> ¦ <l> <r> <l> ¦ <s>, \quad <s> ¦ <s> \implies <s>
    ¦ <s> \text{ for } <s> ¦ \forall <n>: <s> ¦ <s> \mid <l> ¦ <l> \text{ independent} ¦ <l> \text{ partition } <n>
    ¦ <l> \text{ iid } <e> ¦ <n>: <s> ¦ <s> \quad (<s>) ¦ \begin{align} <e> &= <e> \\ &<r> <e> && \text{by} \end{align}
    ¦ <s> \land <s> ¦ (<l> \mid <s>) \sim <e> ¦ i = 1 \dots <n>""",
}
PRODUCTIONS_BY_KIND = {
    kind: [rule.strip() + " " for rule in rules.split("¦")] for kind, rules in FORMULA_GRAMMAR.items()
}

REGRESSION_INPUTS = [
    r"B \perp \ddots",
    r"p(x) \log p()",
    r"\begin{matrix} a^ \end{matrix} b",
    r"\square",
    r"1_A(x( x )",
    "",
]


def generate_text(rng, kind="s", depth=3):
    rules = PRODUCTIONS_BY_KIND[kind] if depth > 0 else PRODUCTIONS_BY_KIND[kind][: 25 if kind == "n" else 2]
    return re.sub("<([nelrs])>", lambda slot: generate_text(rng, slot[1], depth - 1), rng.choice(rules))


def mutate_text(rng, text):
    tokens = re.findall(r"\\[a-zA-Z]+|\\.|.", text)
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(tokens) + 1)
        pool = rng.choice((TOKEN_POOL, tokens or TOKEN_POOL))
        tokens[index : index + rng.randrange(4)] = [rng.choice(pool) + " " for _ in range(rng.randrange(3))]
    return "".join(tokens)


def generate_formula(rng):
    text = generate_text(rng, depth=rng.randint(1, 3))
    return rng.choice((text, mutate_text(rng, text), mutate_text(rng, rng.choice(SEED_FORMULAS))))


def iter_printed_results(text):
    for parse_text in (
        parse,
        lambda source: parse_document_formula(source, recover=True).expr,
        lambda source: parse_context([source]).assumptions,
    ):
        with suppress(SymbayesError):
            result = parse_text(text)
            yield from map(format_unicode, result if isinstance(result, tuple) else [result])


@pytest.mark.parametrize("text", REGRESSION_INPUTS)
def test_parse_rejects_malformed_input(text):
    with pytest.raises(SymbayesError):
        parse(text)


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        (r"\int_{", "}^1 y dy", 40),
        (r"\{", r"\}_{k=1}^n", 40),
        (r"\exp(", ")", 60),
        ("I ", "", 20_000),
        ("2|a| + ", "", 5000),
    ],
)
def test_parse_scales_to_repeated_constructs(before, after, count):
    assert format_unicode(parse(before * count + "x" + after * count))


def test_printer_formats_independence_of_empty_set():
    assert format_unicode(parse(r"A \perp \emptyset")) == "A ⊥ ∅"


def test_parse_raises_only_symbayes_errors():
    rng = random.Random(0)
    printed = [text for _ in range(1500) for text in iter_printed_results(generate_formula(rng))]
    assert len(printed) > 500
    assert all(printed)
