"""Random problems with kinks, poles, supports, indexed definitions and constants far from the origin."""

import re
from typing import NamedTuple

CONSTANT_VALUES = (1, 2, 3, 7, 37, 160, 273, 900, 5000, 10**7)
TERM_TEMPLATES = r"""
    x ¦ x ¦ y ¦ (x - <c>) ¦ (x - <c>) ¦ (<c> - x) ¦ (x + <c>) ¦ (y - <c>) ¦ (x - y) ¦ (1 - x/<c>) ¦ (<t> <t>)
    ¦ (<t> + <t>) ¦ (<t>^2 - <c>) ¦ |<t>| ¦ \frac{<t>}{<t>} ¦ \max(<t>, <t>) ¦ \frac{1}{<t>} ¦ (<t>^3) ¦ e^{x/<c>}
"""
INTEGRAND_TEMPLATES = r"""
    |t - x| ¦ \max(t, x) ¦ \min(t, x) t ¦ \operatorname{sign}(t - x) ¦ \frac{|t - x|}{t - x} ¦ (t - x)^2 ¦ x t
    ¦ \operatorname{ReLU}(t - x) ¦ \mathbb{1}[t > x] ¦ \sqrt{(t - x)^2} ¦ |t - x|^3 ¦ \frac{1}{(t - x)^2} ¦ e^{-x/t}
    ¦ |t - <c>| x ¦ \frac{x}{t - <c>} ¦ \frac{1}{(t - <c>)^2} ¦ t^2 ¦ \frac{1}{t} ¦ |t|
"""
DISTRIBUTION_TEMPLATES = r"""
    U(<c>, <C>) ¦ U(-<c>, <c>) ¦ U(0, <c>) ¦ \mathrm{Exp}(<k>) ¦ N(0, 1) ¦ N(<k>, <k>) ¦ \mathrm{Cauchy}(0, 1) ¦ t_{<k>}
    ¦ \mathrm{Beta}(<k>, <k>) ¦ \mathrm{Gamma}(<k>, <k>) ¦ \mathrm{Laplace}(<k>, 1)
"""
STATISTIC_TEMPLATES = r"""
    X ¦ X^2 ¦ X^3 ¦ \frac{1}{X} ¦ \frac{1}{X^2} ¦ |X| ¦ |X - <c>| ¦ (X - <c>)^2 ¦ \max(X, <c>) ¦ e^{<k> X} ¦ e^{x X}
    ¦ \frac{X}{X - <c>} ¦ \sqrt{X^2} ¦ X - X^3 ¦ X^{-<k>} ¦ \mathbb{1}[X > x] ¦ x X + <c> ¦ \log X
"""
SUMMAND_TEMPLATES = (
    r"a_i ¦ i ¦ 1 ¦ i^2 ¦ (a_{i+1} - a_i) ¦ (i - <k>) ¦ |i - <c>| ¦ 2^i ¦ (-1)^i ¦ \frac{1}{i (i + 1)} ¦ b_i"
)
RANGE_TEMPLATES = r"""
    ¦ ¦ ¦ x > 0 ¦ x > <c> ¦ x < <c> ¦ x \ge -<c> ¦ x < 0 ¦ 0 < x < <c> ¦ x > y ¦ x > 0 ; y > 0 ¦ x y > 0 ¦ x^2 > <c>
    ¦ |x| < <c> ¦ x \ne <c> ¦ x > <c> ; y < <c>
"""
SIZE_TEMPLATES = r"n \ge 1 ¦ n \ge 0 ¦ n \ge <k> ¦ n > <c>"

# <u> and <v> are terms that keep their value within a row. Most rows hold only under a side condition.
CLAIM_TEMPLATES = r"""
    \sqrt{<u>^2} = <u> ¦ \sqrt{<u>^2} = |<u>| ¦ |<u>| = <u> ¦ |<u>| = -<u> ¦ |<u> <v>| = |<u>| <v>
    ¦ |<u> + <v>| = |<u>| + |<v>| ¦ \log(<u> <v>) = \log|<u>| + \log|<v>| ¦ \log <u>^2 = 2 \log|<u>|
    ¦ (<u>^2)^{1/2} <v> = <u> <v> ¦ (<u>^2)^{3/2} = <u>^3 ¦ \sqrt{<u>^2 <v>} = <u> \sqrt{<v>}
    ¦ \sqrt{\frac{<u>}{<v>}} = \frac{\sqrt{<u> <v>}}{<v>} ¦ \max(<u>, <v>) = <u> ¦ \min(<u>, 0) + \max(<u>, 0) = <u>
    ¦ \max(<u> <v>, 0) = <u> \max(<v>, 0) ¦ \frac{|<u>|}{<u>} = 1
    ¦ \operatorname{sign}(<u>^3) = \operatorname{sign}(<u>)
    ¦ \operatorname{sign}(<u>)^2 = 1 ¦ \arcsin(\sin <u>) = <u> ¦ \arctan(\tan <u>) = <u> ¦ \arccos(\cos <u>) = |<u>|
    ¦ \lfloor <u> + <v> \rfloor = \lfloor <u> \rfloor + \lfloor <v> \rfloor ¦ \sqrt[3]{<u>^3} = <u> ¦ e^{\log <u>} = <u>
    ¦ <u>^2 \ge <u> ¦ <u>^2 > 0 ¦ <u> <v> \ge 0 ¦ \frac{1}{<u>} \le \frac{1}{<u> - 1} ¦ <u> + \frac{1}{<u>} \ge 2
    ¦ <u>^2 + <v>^2 \ge 2 <u> <v> ¦ <u>^3 \ge <u>^2 ¦ \log(1 + <u>) \le <u> ¦ |<u>| \ge <v> ¦ \frac{<u>}{<v>} > 0
    ¦ \frac{d}{dx} |<u>| = \frac{d}{dx} <u> ¦ \frac{d}{dx} \max(<u>, <v>) = \frac{d}{dx} <u>
    ¦ \frac{d}{dx} \sqrt{<u>^2} = \frac{d}{dx} <u> ¦ \frac{d}{dx} \log|<u>| = \frac{1}{<u>} \frac{d}{dx} <u>
    ¦ \frac{d}{dx} \int_{<c>}^{<C>} <f> \, dt = \int_{<c>}^{<C>} \frac{\partial}{\partial x} \left( <f> \right) dt
    ¦ \frac{d}{dx} \int_{<c>}^{<C>} <f> \, dt = 0 ¦ \frac{d^2}{dx^2} \int_{<c>}^{<C>} <f> \, dt = 0
    ¦ \int_{<c>}^{x} |t| \, dt = \frac{x^2 - <c>^2}{2} ¦ \int_{<c>}^{x} t^2 \, dt \ge 0 ¦ \int_0^x |t - <c>| dt \ge 0
    ¦ \sum_{i=<k>}^n 1 = n - <k> + 1 ¦ \sum_{i=<k>}^n (a_{i+1} - a_i) = a_{n+1} - a_{<k>}
    ¦ \sum_{i=1}^n <s> = \sum_{i=1}^{<k>} <s> + \sum_{i=<k>+1}^n <s> ¦ \sum_{i=1}^n |i - <c>| = \sum_{i=1}^n (<c> - i)
    ¦ c_n = b_n c_{n-1} ¦ c_{n+<k>} = c_n \prod_{i=n+1}^{n+<k>} b_i ¦ c_{n+1} = (1 - a_n) c_n
    ¦ s_n - s_{n-<k>} = \sum_{i=n-<k>+1}^n a_i ¦ s_{n+1} = s_n + 1 - b_{n+1} ¦ s_{2n} = 2 s_n
    ¦ g(<u>) = |<u> - <c>| ¦ g(<u>) = <u> - <c> ¦ g(g(x)) = g(x) ¦ L(<u>) = (<u> - <c>)^2 ¦ L(<u>) = L(x)
    ¦ E[<g>] = 0 ¦ E[<g>] \ge 0 ¦ E[(<g>) - (<g>) + X] = E[X] ¦ E[|X|] = E[X] ¦ E[X \cdot (<g>)] = E[X] E[<g>]
    ¦ P(X > x) = 1 - P(X \le x) ¦ P(X > x) = e^{-<k> x} ¦ P(X < x) = \frac{x}{<c>}
"""
DERIVATION_TEMPLATES = r"""
    \frac{d}{dx} <u> ¦ \frac{d}{dx} \left( |<u>| <v> \right) ¦ \frac{d}{dx} \log <u>^2 ¦ \frac{d}{dx} \sqrt{<u>^2}
    ¦ \frac{d}{dx} \max(<u>, <v>) ¦ \frac{d^2}{dx^2} |<u>| ¦ \frac{d}{dx} g(<u>) ¦ \frac{d}{dx} L(<u>)
    ¦ \frac{d}{dx} \int_{<c>}^{<C>} <f> \, dt ¦ \frac{d^2}{dx^2} \int_{<c>}^{<C>} <f> \, dt
    ¦ \frac{d}{dx} \int_0^x <f> \, dt ¦ \int_{<c>}^{<C>} <f> \, dt ¦ \int_{-<c>}^{<C>} <f> \, dt
    ¦ \int_{<c>}^x <f> \, dt
    ¦ \sum_{i=<k>}^n <s> ¦ \sum_{i=1}^{n-<k>} <s> ¦ \prod_{i=<k>}^n 2 ¦ s_{n+1} - s_n
    ¦ E[<g>] ¦ E[<g>] ¦ E[<g>] ¦ \operatorname{Var}[<g>] ¦ P(X > x) ¦ P(X < <c>) ¦ P(<k> < X < <c>) ¦ P(X^2 > <k>)
"""
OBJECTIVE_TEMPLATES = r"""
    (x - <c>)^2 + <k> x ¦ x^2 + <k> x - \log x^2 ¦ x - <c> \log x ¦ x + \frac{<c>}{x} ¦ x^2 + \frac{<c>}{x}
    ¦ x^2 + \frac{<c>}{x^2} ¦ (x^2 - <c>)^2 + x ¦ |x - <c>| + x^2 ¦ x^2 - <k> \log|x - <k>| ¦ e^x - <c> x ¦ x^3 - <c> x
    ¦ -\log x - <k> \log(<c> - x) ¦ \frac{1}{x} + \frac{<k>}{<c> - x} ¦ x \log x - <k> x ¦ -x e^{-x/<c>} ¦ <u>^2 + x^2
"""
DEFINITIONS_BY_MARKER = {
    "b_": ["b_i = 1 - a_i"],
    "c_": ["b_i = 1 - a_i", r"c_n = \prod_{j=1}^n b_j"],
    "s_": [r"s_n = \sum_{j=1}^n a_j"],
    "g(": ["g(z) = |z - <c>|"],
    "L(": ["L(x) = r^2", "r = x - <c>"],
}
"""The definitions that a formula needs, keyed by a substring of the formula."""


class Problem(NamedTuple):
    """`kind` is "verify", "derive", "minimize" or "posterior". The other fields are LaTeX."""

    kind: str
    formula: str
    constraints: list[str]
    definitions: list[str]
    distributions: list[str]


def generate_problem(rng):
    kind = rng.choice(["verify"] * 10 + ["derive"] * 7 + ["minimize"] * 2 + ["posterior"])
    lower = rng.choice(CONSTANT_VALUES)
    substitutions = {"c": str(lower), "C": str(lower + rng.choice((1, 10, lower))), "k": str(rng.randint(1, 5))}

    def choose_row(table):
        return " ".join(rng.choice(table.split("¦")).split())

    def generate_term(depth):
        rows = [row for row in TERM_TEMPLATES.split("¦") if depth or "<t>" not in row]
        term = re.sub("<c>", lambda _: str(rng.choice((lower, rng.choice(CONSTANT_VALUES)))), rng.choice(rows).strip())
        return re.sub("<t>", lambda _: rf"\left({generate_term(depth - 1)}\right)", term)

    def fill_template(template):
        return re.sub(r"<(\w)>", lambda match: fill_template(substitutions[match[1]]), template)

    substitutions |= {name: rf"\left({generate_term(rng.randint(0, 2))}\right)" for name in "uv"}
    substitutions |= {
        "f": choose_row(INTEGRAND_TEMPLATES),
        "g": choose_row(STATISTIC_TEMPLATES),
        "s": choose_row(SUMMAND_TEMPLATES),
    }
    if kind == "posterior":
        return _generate_posterior(rng)
    formula = fill_template(
        choose_row({"verify": CLAIM_TEMPLATES, "derive": DERIVATION_TEMPLATES, "minimize": OBJECTIVE_TEMPLATES}[kind])
    )
    letters = set(re.sub(r"\\operatorname\{\w+\}|\\[a-zA-Z]+", "", formula))
    constraints = [
        constraint.strip()
        for constraint in fill_template(choose_row(RANGE_TEMPLATES)).split(";")
        if constraint.strip() and "x" in letters
    ]
    constraints += [r"n \in \mathbb{Z}", fill_template(choose_row(SIZE_TEMPLATES))] if "n" in letters else []
    definitions = [
        fill_template(row)
        for marker, rows in DEFINITIONS_BY_MARKER.items()
        if _contains_marker(formula, marker)
        for row in rows
    ]
    distributions = [rf"X \sim {fill_template(choose_row(DISTRIBUTION_TEMPLATES))}"] if "X" in letters else []
    return Problem(kind, formula, constraints, list(dict.fromkeys(definitions)), distributions)


def _contains_marker(formula, marker):
    return re.search(rf"(?<![a-zA-Z]){re.escape(marker)}", formula)


def _generate_posterior(rng):
    lower, upper = sorted(rng.sample(range(11), 2))
    prior = rng.choice([f"U({lower}/10, {upper}/10)", "U(0, 1)", rf"\mathrm{{Beta}}({lower + 1}, {upper})"])
    count = rng.randint(2, 30)
    likelihood, observation = rng.choice(
        [
            (rf"\mathrm{{Bin}}({count}, x)", str(rng.randint(0, count))),
            ("U(0, x)", f"{lower + 1}/12"),
            (r"\mathrm{Exp}(x)", str(count)),
        ]
    )
    constraints = rng.choice([[], [], ["x > 1/2"]])
    return Problem(
        "posterior",
        rf"p(x \mid Y = {observation})",
        constraints,
        [],
        [rf"x \sim {prior}", rf"Y \mid x \sim {likelihood}"],
    )
