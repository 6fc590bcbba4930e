"""Detect relations that are not meant literally: informal notation, rounded values, and equations that are being
solved.
"""

from fractions import Fraction

from symbayes.expr import (
    UNSPECIFIED_DOMAIN,
    Num,
    Op,
    Sym,
    add,
    contains_op,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    walk,
)
from symbayes.linter.decision import discourse_markers
from symbayes.linter.decision.checker import CheckResult
from symbayes.linter.decision.relation_analysis import RelationAnalysis
from symbayes.linter.scope.facts import FactKind, compute_integer_difference, get_base_names, is_index_variable
from symbayes.linter.scope.roles import RelationRole


def is_informal(analysis: RelationAnalysis) -> bool:
    """Whether the text or the notation says that the link is not to be taken at its word."""
    if (
        discourse_markers.is_marked_inexact(analysis.occurrence)
        or _uses_informal_notation(analysis)
        or any(map(_is_within_rounding_error, analysis.failures))
    ):
        return True
    explanations = (_holds_up_to_constant, _is_solved_below, _is_in_equation_system, _is_unrolled_recurrence)
    return bool(analysis.failures) and any(explains(analysis) for explains in explanations)


def _holds_up_to_constant(analysis: RelationAnalysis) -> bool:
    if analysis.relation.name != "eq" or not discourse_markers.has_dropped_constant_marker(analysis.occurrence):
        return False
    left, right = analysis.relation.args
    relaxed = Op("eq", (left, add(right, Op("const"))))
    return any(analysis.checker.check_relation(relaxed, failure.premises).passed for failure in analysis.failures[:2])


def _is_solved_below(analysis: RelationAnalysis) -> bool:
    """Whether it is an equation whose solution the text goes on to give."""
    step, around = analysis.occurrence, analysis.selector
    if len(step.chain.relations) > 1 or step.role is RelationRole.DEFINITION or analysis.relation.name != "eq":
        return False
    kinds = (FactKind.DEFINITION, FactKind.EQUATION) if step.role is RelationRole.ASSUMPTION else (FactKind.DEFINITION,)
    about, end = get_base_names(analysis.relation), step.sentence.index + 1
    later = (
        fact for kind in kinds for fact in around.fact_store.get_facts_after(step.sequence_number, end, kind, about)
    )
    solutions = [fact for fact in later if fact not in step.chain_facts and fact.base_names <= about]
    return any(
        analysis.checker.check_relation(analysis.relation, around.build_premises(analysis.relation, (), [fact])).passed
        for fact in solutions[:2]
    )


def _is_in_equation_system(analysis: RelationAnalysis) -> bool:
    """Whether it is one of several equations in a formula that each give a number to a sum of unknowns."""
    links = [chain.relations[0] for chain in analysis.occurrence.parsed_formula.chains if len(chain.relations) == 1]
    system = [
        link
        for link in links
        if is_op(link, "eq") and is_op(link.args[0], "add") and not get_free_variables(link.args[1])
    ]
    return len(system) > 1 and analysis.occurrence.relation in system and bool(get_free_variables(analysis.relation))


def _is_unrolled_recurrence(analysis: RelationAnalysis) -> bool:
    """Whether its chain opens with a recursion, and it goes back to an earlier member still."""
    first = analysis.occurrence.chain.relations[0]
    if not analysis.occurrence.chain_index or not is_op(newest := first.args[0], "index"):
        return False
    recurs, left, right = (
        {name for name in get_free_variables(side) if name.args[:1] == newest.args[:1]} - {newest}
        for side in (first.args[1], *analysis.relation.args[:2])
    )
    is_a_step = any(compute_integer_difference(newest.args[-1], member.args[-1]) for member in recurs)
    return is_a_step and bool(left - right) and bool(right - left)


def _uses_informal_notation(analysis: RelationAnalysis) -> bool:
    link = analysis.relation
    # How far back the bar of "evaluated at" reaches is seldom marked.
    has_bar = any(is_op(node, "at") for side in link.args for part in side.args for node in walk(part))
    has_differentials = all(any(is_op(n, "mul") and Sym("d") in n.args[:-1] for n in walk(side)) for side in link.args)
    first = analysis.occurrence.chain.relations[0].args[0]
    is_antiderivative = (
        is_op(first, "integral")
        and first.args[2] == UNSPECIFIED_DOMAIN
        and Sym("C") in get_free_variables(link.args[0])
    )
    names_a_variable = link.name == "eq" and is_op(link.args[0], "pi", "e") and get_rational(link.args[1]) is not None
    return has_bar or has_differentials or is_antiderivative or names_a_variable or _uses_einstein_summation(link)


def _uses_einstein_summation(link: Op) -> bool:
    """Whether an index of one side alone is repeated in a product, as Einstein wrote sums."""
    if contains_op(link, "sum", "prod"):
        return False
    for side, other in (link.args[:2], link.args[1::-1]):
        lone = [
            index
            for index in get_free_variables(side)
            if is_index_variable(index) and index not in get_free_variables(other)
        ]
        for term in (node for node in walk(side) if is_op(node, "mul", "index", "delta")):
            indexed = (part for part in get_operands(term, "mul") if is_op(part, "index", "delta"))
            indices = [index for part in indexed for index in part.args[is_op(part, "index") :]]
            if any(indices.count(index) > 1 for index in lone):
                return True
    return False


def _is_within_rounding_error(failure: CheckResult) -> bool:
    """Whether the sides are as near as the decimals in them allow, if those were rounded. `0.5` is taken as exact."""
    digits = [
        n.value * 10**n.decimal_digit_count for n in walk(failure.claim) if isinstance(n, Num) and n.decimal_digit_count
    ]
    tolerance = sum(1 / count for count in digits if count > 10)
    return bool(tolerance) and is_within_tolerance(failure, tolerance)


def is_within_tolerance(failure: CheckResult, tolerance: Fraction | int) -> bool:
    """Whether the sides of its counterexample differ by no more than this share."""
    evidence = failure.search_result.counterexample
    if evidence is None or evidence.left is None or evidence.right is None:
        return False
    left, right = get_rational(evidence.left), get_rational(evidence.right)
    return left is not None and right is not None and abs(left - right) <= tolerance * abs(left)
