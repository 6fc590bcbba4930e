"""Verification terminates on very large claims, and leaves no global state changed in any thread."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sympy
from flint import ctx

import symbayes as sb
from symbayes.expr import LimitError, Num, Sym, make_op


def join_events(count, separator):
    return separator.join(f"A_{{{index}}}" for index in range(1, count + 1))


LARGE_CASES = [
    (False, r"9^{9^{9^{9^9}}} = 1"),
    (False, r"2^{2^{2^{2^{2^{2^x}}}}} = x"),
    (True, r"10^{10^{10}} + 1 > 10^{10^{10}}"),
    (False, r"\lfloor 10^{10^9} \pi \rfloor = 3"),
    (False, r"(10^9)! = 3"),
    (True, r"((100!)!)! > 5"),
    (True, r"\frac{(10^{12})!}{(10^{12} - 1)!} = 10^{12}"),
    (False, r"\binom{10^{12}}{5 \cdot 10^{11}} = 7"),
    (True, r"\sum_{k=1}^{10^{13}} k = \frac{10^{13} (10^{13} + 1)}{2}"),
    (False, r"\prod_{k=1}^{4000} (x + k)^k = 1"),
    (True, r"(x + y + z + 1)^{4000} = (1 + x + y + z)^{3999} (x + y + z + 1)"),
    (False, r"(x + 1)^{4000} = x^{4000} + 1"),
    (False, r"\mathbf{A}^{900} = \mathbf{A}"),
    (False, r"\det \mathbf{A} = 1", r"\mathbf{A} \in \mathbb{R}^{100000 \times 100000}"),
    (False, r"\mathbf{A}^{-1} = \mathbf{A}", r"\mathbf{A} \in \mathbb{R}^{60 \times 60}", r"\mathbf{A} \succ 0"),
    (True, "P(" + join_events(60, r" \cap ") + r") \le P(A_1)"),
    (False, "P(" + join_events(12, r" \cap ") + ") = P(A_1)"),
    (False, r"P(X \le 10^{11}) = 0.4", r"X \sim \mathrm{Bin}(10^{12}, 0.1)"),
    (False, r"\int_0^1 x^x \sin(e^{x^2}) dx = 1"),
    (False, r"\int_0^\infty \sin(e^{x^2}) dx = a"),
    (False, r"\int " * 60 + "x" + " dx" * 60 + " = 1"),
    (False, "E[" * 99 + "X" + "]" * 99 + " = 1"),
    (False, r"a_{10^9} = 1", "a_n = a_{n-1} + a_{n-2}", "a_0 = 1", "a_1 = 1"),
]
PRECISION_SENSITIVE_CLAIMS = [
    r"\int_{-6}^6 \frac{1}{\sqrt{2\pi}} e^{-x^2/2} dx = 1",
    r"\sum_{k=0}^{60} \frac{1}{k!} = e",
    r"\lim_{n \to \infty} (1 + x/n)^n = e^x",
    r"H(X \mid Y) \le H(X)",
    r"\operatorname{Var}[aX] = a \operatorname{Var}[X]",
]


@pytest.mark.parametrize("case", LARGE_CASES, ids=lambda case: case[1][:30])
def test_large_claim_gives_correct_or_unknown_verdict(case):
    truth, claim, *given = case
    verdict = sb.verify(claim, given=given)
    assert verdict.status == "unknown" or bool(verdict) == truth
    assert verdict.status in str(verdict).lower()


def test_counterexample_for_many_events_has_few_rows():
    (table,) = sb.verify("P(" + join_events(12, r" \cap ") + ") = P(A_1)").counterexample.tables
    assert len(table.rows) <= 2


def build_nested_tree(leaf, wrap, level_count):
    for _ in range(level_count):
        leaf = wrap(leaf)
    return leaf


@pytest.mark.parametrize(
    "api_function", [sb.verify, sb.derive, sb.latex, sb.to_sympy, sb.export, lambda e: sb.lambdify("x", e)]
)
def test_api_rejects_tree_above_depth_limit(api_function):
    native_tree = build_nested_tree(Sym("x"), lambda inner: make_op("sin", inner), 5000)
    sympy_tree = build_nested_tree(sympy.Symbol("x"), lambda inner: sympy.sin(inner, evaluate=False), 500)
    for tree in (native_tree, sympy_tree):
        with pytest.raises(LimitError, match="100 levels"):
            api_function(tree)


def test_to_sympy_converts_tree_at_depth_limit():
    tree = build_nested_tree(Sym("x"), lambda inner: make_op("sin", inner), 390)
    assert sb.latex(sb.to_sympy(tree)) == sb.latex(tree)


def test_long_numeral_prints_all_digits():
    assert repr(long_verdict := Num(10**5000)) == str(long_verdict) == sb.latex(long_verdict) == "1" + "0" * 5000


@pytest.mark.parametrize(
    ("truth", "claim", "given"),
    [
        (False, r"\sum_{k=1}^{\lfloor x \rfloor} 1 = x", []),
        (True, r"\sum_{k=1}^{\lfloor x \rfloor} 1 = \lfloor x \rfloor", ["x > 0"]),
        (True, r"\sum_{k=0}^{\lfloor n/2 \rfloor} \binom{n}{2k} = 2^{n-1}", []),
        (False, "x y = 1", [r"x = \pm 1", r"y = \pm 1"]),
        (True, "x^2 = y^2", [r"x = \pm 1", r"y = \pm 1"]),
        (True, "x y = -1", [r"x = \pm 1", r"y = \mp 1"]),
        (True, r"\{3, 1/2\} \subseteq \{1/2, 2, 3\}", []),
        (False, r"\{3, 1/3\} \subseteq \{1/2, 2, 3\}", []),
        (False, "y_1 y_2 = 1", [r"y_i = \pm 1"]),
    ],
)
def test_implicit_conventions_apply_only_in_scope(truth, claim, given):
    assert sb.verify(claim, given=given).status in (("proved", "tested") if truth else ("refuted",))


def format_verdict(claim):
    return str(sb.verify(claim))


def test_threads_give_equal_verdicts_and_preserve_global_state(monkeypatch):
    expected = list(map(format_verdict, PRECISION_SENSITIVE_CLAIMS))
    monkeypatch.setattr(ctx, "prec", 31)
    before = ctx.prec, random.getstate(), sys.getrecursionlimit()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(format_verdict, PRECISION_SENSITIVE_CLAIMS * 2)) == expected * 2
    assert (ctx.prec, random.getstate(), sys.getrecursionlimit()) == before


def test_fix_search_skips_long_relation():
    def verify_false_claim(count):
        terms = " + ".join(f"a_{{{index}}} x" for index in range(count))
        return sb.verify(f"(b + 1)^2 + {terms} = b^2 - 2b + 1 + {terms}")

    short_verdict, long_verdict = verify_false_claim(3), verify_false_claim(300)
    assert short_verdict.status == long_verdict.status == "refuted"
    assert short_verdict.fixes
    assert not long_verdict.fixes
    assert max(map(len, str(long_verdict).splitlines())) < 200
