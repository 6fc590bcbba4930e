"""Derive proof obligations for a formula that solves an earlier equation, optimization problem or distribution query.

The obligation is checked instead of the formula. A formula that satisfies no obligation is treated as a definition.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from symbayes.distributions import find_distribution
from symbayes.expr import (
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    ONE,
    TWO,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    add,
    get_base_symbol,
    get_free_variables,
    get_operands,
    get_symbols,
    is_op,
    is_variable,
    make_conjunction,
    make_number,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.linter.scope.facts import Fact, FactKind, compute_integer_difference, get_base_names, is_index_variable
from symbayes.linter.scope.premise_selector import PremiseSelector
from symbayes.linter.scope.premises import PremiseSet, ProofObligation

MAX_OBLIGATIONS = 4
_MAX_SENTENCE_DISTANCE = 5
"""In sentences: how far back the thing answered may stand."""
_UNROLL_DEPTHS = range(1, 6)
"""How far a recursion may be unrolled."""
_NORMALIZATION_MARKER = re.compile(
    r"\b(?:integrat|sum|add|equal)\w* (?:up )?(?:to )?(?:one|1|unity)\b|\bnormali[sz]", re.I
)
_SOLUTION_LABEL = re.compile(r"mle?|map|[ogw]?lse?|mmse|opt|min|max|best|ridge|eq|ss", re.I)
_OPTIMUM_MARKER = re.compile(
    r"\b(?:m(?:ini|axi)m(?!um likelihood estimation)\w+|optim\w+|mode|peak\w*|smallest|largest|least|best|stationary|"
    r"critical|vanish\w*|first.order condition\w*|mles?|to (?:zero|0|⟦\d+⟧)|(?:is|equals?) zero)\b",
    re.I,
)


def iter_obligation_premises(selector: PremiseSelector, link: Op) -> Iterator[PremiseSet]:
    """The settings in which the link's right side is put to the test."""
    if link.name != "eq" or link.args[0] in walk(link.args[1]):
        return
    found = (
        obligation
        for find in (
            _iter_distribution_obligations,
            _iter_normalization_obligations,
            _iter_equation_obligations,
            _iter_optimum_obligations,
        )
        for obligation in find(selector, link)
    )
    for obligation, _ in zip(found, range(MAX_OBLIGATIONS), strict=False):
        claim = obligation.build_claim(link)
        chosen = selector.select_definitions(claim, unfold_all=True, kinds=(FactKind.DEFINITION,))
        # The earlier formula is in the claim already, and the name is the one being solved for.
        unknown = get_base_symbol(_get_solved_variable(link.args[0]))
        chosen = [
            fact for fact in chosen if fact is not obligation.source_fact and get_base_symbol(fact.subject) != unknown
        ]
        setting = selector.build_premises(claim, [*chosen, *obligation.supporting_facts])
        yield replace(setting, obligation=obligation, conditions=(*setting.conditions, *obligation.conditions))


def _get_surrounding_text(selector: PremiseSelector) -> str:
    return f"{selector.occurrence.sentence.previous_text} {selector.occurrence.sentence.text}"


def _get_recent_facts(selector: PremiseSelector, *kinds: FactKind) -> list[Fact]:
    step = selector.occurrence
    facts = selector.select_in_scope_facts(selector.fact_store.get_recent_facts(step.sequence_number))
    return [
        fact
        for fact in facts
        if fact.kind in kinds and fact.sentence.index >= step.sentence.index - _MAX_SENTENCE_DISTANCE
    ]


# Distributions


def _make_cdf(variable: Expr, value: Expr) -> Expr:
    return Op("prob", (Sym("P"), make_conjunction(Op("le", (variable, value))), EMPTY_CONJUNCTION))


def _make_expectation(body: Expr) -> Expr:
    return Op("expect", (body, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION))


def _make_mode_condition(law: Expr, value: Expr) -> Expr:
    return _make_stationarity_condition(Op("pdf", (Sym("ξ"), law)), Sym("ξ"), value)


def _make_skewness(variable: Expr) -> Expr:
    return (
        _make_expectation((variable - _make_expectation(variable)) ** 3)
        / Op("std", (variable, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)) ** 3
    )


ConditionBuilder = Callable[[Expr, Expr, Expr, Expr], Expr]
"""What must hold, from a variable, its law, the argument written on the left, and the formula on the right."""
_CONDITION_BY_FUNCTION_NAME: dict[str, ConditionBuilder] = {
    "mode": lambda _, law, __, value: _make_mode_condition(law, value),
    "median": lambda variable, _, __, value: _make_cdf(variable, value).equals(ONE / TWO),
    "skew": lambda variable, _, __, value: _make_skewness(variable).equals(value),
}
_CONDITIONS_BY_KEYWORD: tuple[tuple[str, str, ConditionBuilder], ...] = (
    ("Qq", "quantile|inverse", lambda variable, _, p, value: _make_cdf(variable, value).equals(p)),
    ("Mm", "generating|mgf", lambda variable, _, t, value: _make_expectation(Op("exp", (t * variable,))).equals(value)),
    ("F", "cumulative|cdf|distribution function", lambda variable, _, x, value: _make_cdf(variable, x).equals(value)),
    (
        "hH",
        "entropy",
        lambda variable, _, __, value: Op("entropy", (make_conjunction(variable), EMPTY_CONJUNCTION), "h").equals(
            value
        ),
    ),
    ("fg", "density|pdf|pmf|mass function", lambda _, law, x, value: Op("pdf", (x, law)).equals(value)),
)
"""The letters under which a function of a law goes, and the words that call it so."""


def _iter_distribution_obligations(selector: PremiseSelector, link: Op) -> Iterator[ProofObligation]:
    left = link.args[0]
    if not is_op(left, "call") or (name := get_base_symbol(left)) is None:
        return
    argument = left.args[1].args[0] if is_op(left.args[1], "given") else left.args[1]
    named = (say for word, say in _CONDITION_BY_FUNCTION_NAME.items() if name.base_name.lower().startswith(word))
    called = (
        say
        for known, words, say in _CONDITIONS_BY_KEYWORD
        if name.base_name in known and re.search(words, _get_surrounding_text(selector), re.I)
    )
    if (feature := next(named, None) or next(called, None)) is None:
        return
    owner = argument if name.font == "text" or name.base_name in "hH" else next(iter(left.args[0].args[1:]), None)
    for fact in selector.select_in_scope_facts(
        selector.get_facts(FactKind.DECLARATION, get_base_names(link) | get_base_names(link.args[1]))
    ):
        if is_op(fact.statement, "sim") and is_op(law := fact.statement.args[1], *DISTRIBUTION_OPS):
            variable = fact.statement.args[0]
            if owner in (variable, None) and not get_base_names(law).isdisjoint(get_base_names(link)):
                known = find_distribution(law) if name.base_name in "fgF" else None
                support = known.get_support_conditions(argument) if known and not known.spec.is_multivariate else ()
                yield ProofObligation(
                    fact, "match the distribution", partial(feature, variable, law, argument), conditions=tuple(support)
                )
                return


# Equations and optima


def _invert_left_side(left: Expr, value: Expr) -> tuple[Expr, Expr]:
    """The name that a left side solves for, as `1/b` and `s^2` do, and the value that the right side gives it."""
    match left:
        case Op("pow", (base, Num(2))):
            return base, Op("sqrt", (value,))
        case Op("div", (Num(1), base)) | Op("pow", (base, Op("neg", (Num(1),)))):
            return base, value**-1
    return left, value


def _get_solved_variable(left: Expr) -> Expr:
    return _invert_left_side(left, ONE)[0]


def get_unknown(solution: Expr) -> Expr:
    """A solution is named after its unknown, with a hat, a star or a label such as ML."""

    def strip_solution_marks(node: Expr) -> Expr:
        if isinstance(node, Sym) and (
            node.accent == "hat" or node.mark == "*" or _SOLUTION_LABEL.fullmatch(node.label)
        ):
            return Sym(node.base_name, node.font)
        return node

    return rewrite_bottom_up(solution, strip_solution_marks)


def _find_unknown(formula: Expr, left: Expr) -> Expr | None:
    solution = _get_solved_variable(left)
    if (
        is_op(solution, "call")
        and len(solution.args) == 2
        and str(get_base_symbol(solution)).lower() in ("mode", "argmax")
    ):
        return next((name for name in get_free_variables(formula) if str(name) == str(solution.args[1]).lower()), None)
    names = get_free_variables(formula) if is_variable(solution) else ()
    return next((name for name in (solution, get_unknown(solution)) if name in names), None)


def _iter_solution_obligations(
    selector: PremiseSelector, link: Op, fact: Fact, verb: str, test: Callable[[Expr, Expr], Expr]
) -> Iterator[ProofObligation]:
    """`test` takes the unknown and its value. Other unknowns that are solved for nearby take their solutions."""
    unknown = _find_unknown(fact.statement, link.args[0])
    if unknown is None:
        return
    step, names = selector.occurrence, get_free_variables(fact.statement)
    beside = selector.fact_store.get_facts_after(
        step.sequence_number, step.sentence.index, FactKind.DEFINITION, fact.base_names
    )
    solved = [
        other for other in (*beside, *_get_recent_facts(selector, FactKind.DEFINITION)) if other not in step.chain_facts
    ]
    solutions = (*get_free_variables(link.args[1]), *(other.subject for other in solved))
    renamed = {
        unknown_variable: name
        for name in solutions
        if name not in names and (unknown_variable := get_unknown(name)) in names
    }
    renamed.pop(unknown, None)

    def build_condition(value: Expr) -> Expr:
        return substitute(test(unknown, _invert_left_side(link.args[0], value)[1]), renamed)

    yield ProofObligation(
        fact, verb, build_condition, tuple(other for other in solved if other.subject in renamed.values())
    )


def _make_stationarity_condition(objective: Expr, unknown: Expr, value: Expr) -> Expr:
    return Op("at", (unknown, Op("deriv", (objective, unknown)), value)).equals(ZERO)


def _substitute_solution(equation: Expr, unknown: Expr, value: Expr) -> Expr:
    return substitute(equation, {unknown: value})


def _iter_equation_obligations(selector: PremiseSelector, link: Op) -> Iterator[ProofObligation]:
    for fact in _get_recent_facts(selector, FactKind.EQUATION, FactKind.DEFINITION)[:4]:
        left, right = fact.statement.args
        if is_recurrence(fact, link.args[0]) and all(map(get_symbols, link.args[0].args[1:])):
            members = {*_get_sequence_terms(link.args[1], link.args[0])}
            if members == {*_get_sequence_terms(right, link.args[0])}:
                continue  # It is the same recursion, or one like it.
            is_closed_form = not members
            asked = partial(
                _substitute_closed_form if is_closed_form else _make_unrolled_condition, fact.statement, link.args[0]
            )
            yield ProofObligation(fact, "solve the recurrence", asked)
        elif (
            fact.kind is FactKind.EQUATION
            and fact.first_right_side
            and (left != link.args[0] or left in get_free_variables(right))
        ):
            is_slope = (
                is_op(left, "deriv") and right != ZERO and _OPTIMUM_MARKER.search(_get_surrounding_text(selector))
            )
            equation = (
                right.equals(ZERO)
                if is_slope
                else (left if fact.first_right_side == right else fact.first_right_side).equals(right)
            )
            if _find_unknown(equation, link.args[0]):
                yield from _iter_solution_obligations(
                    selector, link, fact, "solve the equation", partial(_substitute_solution, equation)
                )
        elif (
            is_op(left, "call")
            and link.args[0] in left.args[1:]
            and not get_base_names(link.args[0]) & get_base_names(right)
        ):
            # `F(m) = 1/2` has the form of a definition, and asks for `m` if `F` has one already.
            known = [
                other
                for other in selector.get_defining_facts(left, FactKind.DEFINITION)
                if other.sequence_number < fact.sequence_number
            ][:1]
            found = _iter_solution_obligations(
                selector, link, fact, "solve the equation", partial(_substitute_solution, fact.statement)
            )
            yield from (
                obligation._replace(supporting_facts=(*obligation.supporting_facts, *known))
                for obligation in found
                if selector.select_in_scope_facts(known)
            )


def _iter_normalization_obligations(selector: PremiseSelector, link: Op) -> Iterator[ProofObligation]:
    """A constant is found from a density, or from its integral, whose total is one."""
    for fact in (
        _get_recent_facts(selector, FactKind.EQUATION, FactKind.DEFINITION)[:3]
        if _NORMALIZATION_MARKER.search(selector.occurrence.sentence.text)
        else ()
    ):
        left, right = fact.statement.args
        bounds = [*fact.conditions, *(other.statement for other in selector.select_declarations((right,)))]
        ends = {side: _collect_bounds(bounds, side) for side in (0, 1)}
        ranged = [name for name in ends[0] if name in ends[1] and name in get_free_variables(right)]
        if is_op(left, "integral", "sum"):
            total = right
        elif len(ranged) == 1 and is_op(left, "call", "prob"):
            total = Op("integral", (ranged[0], right, Op("interval", (ends[1][ranged[0]], ends[0][ranged[0]]))))
        else:
            continue
        if link.args[0] in get_free_variables(total):
            yield from _iter_solution_obligations(
                selector, link, fact, "normalise the density", partial(_substitute_solution, total.equals(ONE))
            )


def _collect_bounds(statements: list[Expr], side: int) -> dict[Expr, Expr]:
    """The other side of each `a < b`, by this one."""
    orders = (part for one in statements for part in get_operands(one, "chain") if is_op(part, "lt", "le"))
    return {order.args[side]: order.args[1 - side] for order in orders}


def _iter_optimum_obligations(selector: PremiseSelector, link: Op) -> Iterator[ProofObligation]:
    if not _OPTIMUM_MARKER.search(_get_surrounding_text(selector)):
        return
    facts = _get_recent_facts(selector, FactKind.DEFINITION, FactKind.EQUATION, FactKind.OBJECTIVE)
    for fact in facts[:1] if is_variable(link.args[0]) else ():
        if fact.kind is FactKind.OBJECTIVE and is_op(law := fact.statement.args[1], *DISTRIBUTION_OPS):
            yield ProofObligation(fact, "give the mode of the distribution", partial(_make_mode_condition, law))
    objectives = [fact for fact in facts if _find_unknown(fact.statement.args[1], link.args[0])]
    objectives = [
        fact for fact in objectives if is_variable(fact.subject) or is_op(fact.subject, "call", "prob", "log")
    ]
    verb = "give a stationary point of the function"
    for fact in objectives[:2]:
        yield from _iter_solution_obligations(
            selector, link, fact, verb, partial(_make_stationarity_condition, fact.statement.args[1])
        )
    laws = [fact.statement.args[1] for fact in objectives if is_op(fact.subject, "prob")]
    if len(laws) > 1:
        posterior = add(*(Op("log", (law,)) for law in laws))
        yield from _iter_solution_obligations(
            selector, link, objectives[0], verb, partial(_make_stationarity_condition, posterior)
        )


def _get_sequence_terms(formula: Expr, family: Expr) -> list[Expr]:
    return [
        name for name in get_free_variables(formula) if len(name.args) == 2 and _is_same_sequence(name.args[0], family)
    ]


def _is_same_sequence(symbol: Expr, family: Expr) -> bool:
    other = get_base_symbol(get_unknown(family))
    return (
        isinstance(symbol, Sym)
        and other is not None
        and (symbol.base_name, symbol.accent) == (other.base_name, other.accent)
    )


def is_recurrence(fact: Fact, left: Expr) -> bool:
    """Whether the fact gives one member of the link's family from another."""
    members = _get_sequence_terms(fact.statement, left)
    running = [member for member in members if get_symbols(member.args[1])]
    return is_variable(left) and len(running) > 1 and fact.statement.args[0] in running


def _make_unrolled_condition(recursion: Expr, left: Expr, value: Expr) -> Expr:
    """That the value is what the recursion makes of a member, once both reach back equally far."""
    newest, body = recursion.args
    [index, *_] = get_symbols(newest.args[1])
    ends = [member.args[1] for member in _get_sequence_terms(value, left)]

    def unroll_term(node: Expr) -> Expr:
        is_member = is_op(node, "index") and node.args[0] == newest.args[0]
        if not (is_member and any(compute_integer_difference(node.args[1], end) in _UNROLL_DEPTHS for end in ends)):
            return node
        at = add(*get_symbols(node.args[1]), make_number(compute_integer_difference(node.args[1], newest.args[1])))
        return rewrite_bottom_up(substitute(body, {index: at}), unroll_term)

    return rewrite_bottom_up(left, unroll_term).equals(rewrite_bottom_up(value, unroll_term))


def _substitute_closed_form(recursion: Expr, left: Expr, value: Expr) -> Expr:
    """The recursion with a closed form for every member, or with their limit."""
    index = left.args[1] if len(left.args) == 2 and is_index_variable(left.args[1]) else None
    members = _get_sequence_terms(recursion, left)
    return substitute(recursion, {one: substitute(value, {index: one.args[1]} if index else {}) for one in members})
