"""Prove the claims of the data files, and check their mutants against the model finder."""

import random
from pathlib import Path

import pytest

from symbayes.analysis import Context
from symbayes.expr import Num, Op, Sym, get_symbols, is_op, iter_subterms, replace_subterm
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.parsing import parse, parse_formulas
from symbayes.prover import prove_claim

OPERATOR_SWAPS = {"le": "lt", "ge": "gt", "lt": "gt", "gt": "lt", "and": "or", "or": "and", "sum": "prod", "add": "mul"}
ARITHMETIC_OPS = ("add", "mul", "div", "pow", "neg", "eq", "le", "ge", "lt", "gt", "range", "log", "exp", "transpose")


def read_rows(file_name):
    for block in Path(__file__).with_name(file_name).read_text(encoding="utf-8").split("\n\n"):
        lines = block.splitlines()
        assumptions = [line[2:] for line in lines if line.startswith(":")]
        yield from ((line[2:], assumptions, line.startswith("+")) for line in lines if line.startswith(("+", "-")))


CLAIM_ROWS = list(read_rows("claims.txt"))


@pytest.mark.parametrize(
    ("claim", "assumptions", "is_true"), [*CLAIM_ROWS, *read_rows("side_conditions.txt"), *read_rows("analysis.txt")]
)
def test_prove_accepts_exactly_true_claims(claim, assumptions, is_true):
    [tree], context, _ = parse_formulas([claim], assumptions)
    assert prove_claim(tree, context) == is_true


def iter_node_mutations(node, parent, symbols):
    if isinstance(node, Num):
        yield from (Num(node.value + 1), Num(abs(node.value - 1)))
    if isinstance(node, Sym) and not is_op(parent, "prob", "call"):
        yield from (name for name in symbols if name != node and name.is_bold == node.is_bold)
    if is_op(parent, *ARITHMETIC_OPS):
        yield from (-node, node + 1, abs(node))
    if is_op(node, "neg", "transpose", "not", "abs", "sqrt"):
        yield node.args[0]
    if is_op(node, "mul", "div", "pow"):
        yield node.with_args(node.args[::-1])
    if is_op(node, "index", "prob"):
        yield node.with_args((node.args[0], *node.args[:0:-1]))
    if is_op(node, *OPERATOR_SWAPS) and len(node.args) > 1 and not is_op(parent, "prob"):
        yield Op(OPERATOR_SWAPS[node.name], node.args)


def iter_mutants(claim, context):
    """Yield `claim` with one mutation, or with one assumption removed, each with its context."""
    symbols, nodes = get_symbols(claim), dict(iter_subterms(claim))
    for path, node in nodes.items():
        parent = nodes[path[:-1]] if path else None
        if path[-1:] != (0,) or not is_op(parent, "index", "sum", "prod", "integral", "prob", "call"):
            yield from (
                (replace_subterm(claim, path, replacement), context)
                for replacement in iter_node_mutations(node, parent, symbols)
                if replacement != node
            )
    for assumption in context.assumptions:
        yield claim, Context(other for other in context.assumptions if other != assumption)


@pytest.mark.parametrize("seed", range(4))
def test_prove_never_accepts_refuted_mutant(seed):
    rng, unproved_count = random.Random(seed), 0
    for claim, assumptions, _ in rng.sample([row for row in CLAIM_ROWS if row[2]], 40):
        [tree], context, _ = parse_formulas([claim], assumptions)
        candidates = list(iter_mutants(tree, context))
        for mutant, mutant_context in rng.sample(candidates, min(6, len(candidates))):
            if prove_claim(mutant, mutant_context):
                assert find_counterexample(mutant, mutant_context).status is not SearchStatus.FALSIFIED, (
                    str(mutant),
                    assumptions,
                )
            else:
                unproved_count += 1
    assert unproved_count > 100


@pytest.mark.parametrize(
    "claim",
    [
        r"(x + 1)^{4000} = x",
        r"(a + b + c + d)^{200} = (a + b)^{200}",
        r"10^{10^{10}} = 1",
        r"1000000! = 1",
        r"\sum_{k=1}^{10^{13}} \frac{1}{k} = 30",
        r"\sin(100000 x) = 0",
        r"x^{1000000} - 1 = \frac{1}{x^{999999} + 1}",
        r"\binom{n}{4000} = 1",
        r"\prod_{k=1}^{399} (k + 10^{300})^{50} = 1",
        "P(" + r" \cup ".join(f"A_{{{n}}}" for n in range(60)) + ") = 1",
    ],
)
def test_prove_returns_false_for_oversized_claim(claim):
    assert not prove_claim(parse(claim))


def test_prove_checks_proportionality_in_subject():
    relation = parse(r"a x^2 \propto x^2")
    assert prove_claim(relation, subject=[Sym("x")])
    assert not prove_claim(relation, subject=[Sym("a")])
    assert not prove_claim(relation)
