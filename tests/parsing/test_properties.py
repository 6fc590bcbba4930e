"""Seeded properties of the parser and the printer, over generated trees."""

import random
import re

import pytest

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    UNSPECIFIED_DOMAIN,
    Num,
    Op,
    Sym,
    make_conjunction,
    make_op,
    normalize_bound_variables,
    to_expr,
)
from symbayes.parsing import parse
from symbayes.printing import format_latex

TREE_COUNT = 1500
INDEX_SYMBOLS = (Sym("i"), Sym("j"))
N, T, X = Sym("n"), Sym("t"), Sym("x")
SAMPLE_VARIABLES = (
    *map(Sym, "abcxyλθμ"),
    Sym("x", accent="bar"),
    Sym("y", accent="bar hat"),
    Sym("x", accent="Delta"),
    Sym("w", label="ML"),
    Sym("w", mark="*"),
    Sym("rate", "text"),
    Sym("z")[2],
    Sym("z")[10],
    Sym("z")[N + 1],
    Sym("z")[2 * N],
    Sym("m")[INDEX_SYMBOLS],
    Sym("u", mark="()")[INDEX_SYMBOLS[0]],
    *(Sym("z")[index] for index in INDEX_SYMBOLS),
)
SAMPLE_NUMERALS = (*map(Num, (0, 1, 2, 3, 10, 17, 100, 225)), to_expr(0.5), to_expr(2.25))
UNARY_OPS = "neg sqrt exp log abs sin cos tanh arctan sign erf sigmoid relu factorial gamma floor percent".split()


def generate_event(rng, depth):
    if depth <= 0 or rng.random() < 0.4:
        comparison = make_op(
            rng.choice(("lt", "ge", "eq")), Sym(rng.choice("XY")), rng.choice((*SAMPLE_NUMERALS, *SAMPLE_VARIABLES[:3]))
        )
        return rng.choice((Sym("A"), Sym("B")[INDEX_SYMBOLS[0]], Sym("Head", "text"), comparison))
    name = rng.choice(("not", "or", "difference"))
    return Op(name, tuple(generate_event(rng, depth - 1) for _ in range(1 if name == "not" else 2)))


def generate_scalar(rng, depth):
    if depth <= 0 or rng.random() < 0.15:
        return rng.choice(
            rng.choice((SAMPLE_VARIABLES, SAMPLE_VARIABLES, SAMPLE_NUMERALS, (make_op("pi"), *INDEX_SYMBOLS)))
        )

    def generate_operand():
        return generate_scalar(rng, depth - 1)

    def generate_operands():
        return tuple(generate_operand() for _ in range(rng.randint(2, 3)))

    def generate_conditions():
        return rng.choice(
            (
                EMPTY_CONJUNCTION,
                make_conjunction(generate_event(rng, 1)),
                make_conjunction(Sym("X") * Sym("Y")),
                make_conjunction(Sym("Y"), Sym("Z")),
            )
        )

    index, domain = rng.choice(INDEX_SYMBOLS), rng.choice((make_op("range", 1, N), UNSPECIFIED_DOMAIN, Sym("S")))
    builders = (
        *[lambda: Op("add", generate_operands())] * 3,
        *[lambda: Op("mul", generate_operands())] * 5,
        *[lambda: make_op(rng.choice(UNARY_OPS), generate_operand())] * 4,
        *[lambda: make_op(rng.choice(("div", "pow")), generate_operand(), generate_operand())] * 3,
        *[lambda: make_op(rng.choice(("sum", "prod", "max_over", "argmin")), index, generate_operand(), domain)] * 3,
        lambda: make_op(
            rng.choice(("binom", "mod", "log_base", "root", "beta")), generate_operand(), generate_operand()
        ),
        lambda: Op(rng.choice(("max", "gcd")), generate_operands()),
        lambda: make_op("div", generate_operand(), generate_operand(), spelling="slash"),
        lambda: make_op("log", generate_operand(), spelling="ln"),
        lambda: make_op("min_over", X, generate_operand(), make_op("interval", 0, 1), spelling=rng.choice(("", "sup"))),
        lambda: make_op("limit", X, generate_operand(), rng.choice((INFINITY, make_op("above", 0), Sym("a")))),
        lambda: make_op("integral", T, generate_operand(), make_op("interval", generate_operand(), generate_operand())),
        lambda: make_op("deriv", generate_operand(), X, spelling=rng.choice(("d", "partial", "nabla"))),
        lambda: make_op("at", X, generate_operand(), generate_operand()),
        lambda: make_op(
            rng.choice(("expect", "var")), Sym("X") * generate_operand(), generate_conditions(), EMPTY_CONJUNCTION
        ),
        lambda: make_op("prob", Sym("P"), make_conjunction(generate_event(rng, 2)), generate_conditions()),
        lambda: make_op("indicator", make_op("le", generate_operand(), generate_operand())),
        lambda: make_op(
            "cases", generate_operand(), make_op("gt", X, generate_operand()), generate_operand(), EMPTY_CONJUNCTION
        ),
        lambda: make_op("pdf", X, make_op("normal", generate_operand(), generate_operand())),
        lambda: Sym("f")(generate_operand()),
        lambda: Sym("g")(generate_operand(), generate_operand()),
    )
    return rng.choice(builders)()


def generate_statement(rng, depth):
    def generate_relation():
        return make_op(
            rng.choice(("eq", "eq", "le", "gt", "ne")), generate_scalar(rng, depth), generate_scalar(rng, depth)
        )

    def generate_bound():
        variable, numeral = Sym(rng.choice("abx")), rng.choice(SAMPLE_NUMERALS)
        return rng.choice(
            (
                make_op("lt", numeral, variable),
                make_op("lt", variable, numeral),
                make_op("in", variable, make_op("reals")),
            )
        )

    builders = (
        *[generate_relation] * 4,
        lambda: make_op("for", generate_relation(), generate_bound(), generate_bound()),
        lambda: make_op("all", generate_relation(), rng.choice((generate_relation, generate_bound))()),
        lambda: make_op("implies", generate_relation(), generate_relation()),
        lambda: make_op("or", generate_relation(), generate_relation(), spelling="word"),
    )
    return rng.choice(builders)()


def generate_trees(seed, count):
    rng = random.Random(seed)
    return [rng.choice((generate_scalar, generate_statement))(rng, rng.randint(1, 3)) for _ in range(count)]


def test_printed_tree_parses_to_same_tree():
    for tree in generate_trees(0, TREE_COUNT):
        assert normalize_bound_variables(parse(format_latex(tree))) == normalize_bound_variables(tree), format_latex(
            tree
        )


NUMERAL_PATTERN = re.compile(r"(?<!\\mathbf\{)(?<![\d.])\d+(?:\.\d+)?")
WRAPPER_TEMPLATES = {
    "braces": (r"{%s}", r"{{%s}}", r"{ %s }"),
    "spacing": (r" %s ", r"{\,%s\,}", r"{\!%s}", r"{\textstyle %s}"),
    "fonts": (r"\text{%s}", r"\mathrm{%s}", r"\mathit{%s}", r"\textrm{ %s }", r"{\rm %s}", r"\mathsf{%s}"),
}


@pytest.mark.parametrize("kind", WRAPPER_TEMPLATES)
def test_typography_around_numerals_keeps_tree(kind):
    rng = random.Random(kind)
    for text in map(format_latex, generate_trees(kind, TREE_COUNT // 4)):
        # A script of one numeral loses its own braces, so that the wrapper stands directly after `^` or `_`.
        unbraced = re.sub(r"([_^])\{(\d+)\}", r"\1\2", text)
        decorated = NUMERAL_PATTERN.sub(lambda match: rng.choice(WRAPPER_TEMPLATES[kind]) % match[0], unbraced)
        assert parse(decorated) == parse(text), decorated
