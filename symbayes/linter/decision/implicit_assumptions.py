"""Find assumptions that authors commonly omit.

A relation that needs only one of them gets a warning instead of an error.
"""

from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

from symbayes.analysis import get_size_symbols, is_probabilistic, iter_statements
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    ONE,
    Expr,
    Num,
    Op,
    Sym,
    add,
    contains_op,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    make_conjunction,
    serialize,
    walk,
)
from symbayes.linter.decision.checker import CheckResult, unify_measures
from symbayes.linter.decision.relation_analysis import RelationAnalysis
from symbayes.linter.scope.facts import Fact, get_base_names
from symbayes.verification.assumptions import generate_assumptions

MAX_CANDIDATES = 80
MAX_ASSUMPTIONS = 8
_SIGN_SENSITIVE_OPS = (
    "sqrt",
    "abs",
    "norm",
    "std",
    "corr",
    "integral",
    "limit",
    "le",
    "lt",
    "ge",
    "gt",
    "max",
    "min",
    "pdf",
)


class ImplicitAssumption(NamedTuple):
    statement: Expr
    shadowed_facts: tuple[Fact, ...]
    """The stated facts that it has to replace."""


def find_implicit_assumption(analysis: RelationAnalysis, failure: CheckResult) -> ImplicitAssumption | None:
    """The mildest plausible assumption under which the link holds."""
    found = list(islice(generate_assumptions(failure.claim, failure.premises.context), MAX_CANDIDATES))
    plausible = [assumption for assumption in found if _is_plausible(assumption, failure)]
    pairwise = [assumption for assumption in plausible if is_op(assumption, "perp")]
    signs = [assumption for assumption in plausible if is_op(next(iter_statements(assumption)), "ge", "gt", "lt")]
    # One trial of the strongest assumption of a kind rules out all the milder ones.
    if len(pairwise) > 1 and not may_hold_if_independent(analysis, failure):
        plausible = [assumption for assumption in plausible if assumption not in pairwise]
    positive = Op("all", tuple(assumption for assumption in signs if is_op(assumption, "gt")))
    if signs and not _try_assumption(analysis, failure, positive):
        plausible = [assumption for assumption in plausible if assumption not in signs]
    candidates = (
        *plausible[:MAX_ASSUMPTIONS],
        *_build_normalization_assumptions(failure.claim),
        *_build_label_assumptions(failure.claim),
    )
    return next(filter(None, (_try_assumption(analysis, failure, given) for given in candidates)), None)


def check_with_default_assumptions(analysis: RelationAnalysis, failure: CheckResult) -> CheckResult:
    """The trial with what nearly always goes unsaid: that the members of a sample are independent, scales positive."""
    found = islice(generate_assumptions(failure.claim, failure.premises.context), MAX_CANDIDATES)
    usual = [given for given in found if _is_default_assumption(given) and _is_plausible(given, failure)]
    setting = replace(failure.premises, conditions=(*failure.premises.conditions, *usual))
    return analysis.checker.check_relation(failure.relation, setting)


def _is_default_assumption(assumption: Expr) -> bool:
    match assumption:
        case Op("independent", (Op("and", (Op("seq"),)), conditions)):
            return conditions == EMPTY_CONJUNCTION
        case Op("gt", (name, _)):
            return not get_base_names(name).isdisjoint("σλτ")
    return False


def _build_normalization_assumptions(claim: Expr) -> list[Expr]:
    """That a family under one of the letters used for probabilities and weights sums to one."""
    found: dict[Expr, Expr] = {}
    for total in (node for node in walk(claim) if is_op(node, "sum") and is_op(node.args[2], "range", "whole")):
        index, body, domain = total.args[:3]
        for member in (node for node in walk(body) if is_op(node, "index") and node.args[1:] == (index,)):
            if serialize(member.args[0]) in tuple("pqπαw"):
                found.setdefault(member.args[0], Op("sum", (index, member, domain)).equals(1))
    return list(found.values())[:2]


def _build_label_assumptions(claim: Expr) -> list[Expr]:
    """That a plain `y` which multiplies a vector is a label of -1 or 1."""
    products = (node.args for node in walk(claim) if is_op(node, "mul") and contains_op(node, "transpose"))
    found = (
        name for factors in products for name in factors if is_variable(name) and get_base_symbol(name) == Sym("y")
    )
    return [Op("in", (name, Op("set", (-ONE, ONE)))) for name in islice(found, 1)]


def may_hold_if_independent(analysis: RelationAnalysis, failure: CheckResult) -> bool:
    """True of every factorisation of a joint law, whatever its graph. Where models cannot tell, it may be so."""
    pairs = (given for given in generate_assumptions(failure.claim, failure.premises.context) if is_op(given, "perp"))
    names = dict.fromkeys(name for pair in pairs for side in pair.args[:2] for name in side.args)
    setting = unify_measures(analysis.relation, failure.premises)
    conditions = (*setting.conditions, Op("independent", (make_conjunction(*names), EMPTY_CONJUNCTION)))
    return (
        len(names) > 1
        and not analysis.checker.check_relation(analysis.relation, replace(setting, conditions=conditions)).falsified
    )


def may_be_factorization(analysis: RelationAnalysis, failure: CheckResult) -> bool:
    """Whether independence of some kind would make the link true, short of one that the link itself belies."""
    if contains_op(failure.claim, "seq", "prod"):
        return True
    pairs = (given for given in generate_assumptions(failure.claim, failure.premises.context) if is_op(given, "perp"))
    belied = islice((pair for pair in pairs if not _is_plausible(pair, failure)), 4)
    return may_hold_if_independent(analysis, failure) and not any(
        _try_assumption(analysis, failure, pair) for pair in belied
    )


def relax_up_to_constant(analysis: RelationAnalysis, failure: CheckResult) -> Op | None:
    """The link with the constant factor or term that authors drop from a density or its logarithm."""
    left, right = analysis.relation.args[:2]
    if (
        analysis.relation.name != "eq"
        or not contains_op(left, "prob", "pdf", "log", "exp")
        or contains_op(left, "integral")
    ):
        return None
    has_logarithm = contains_op(left, "log")
    relaxed = left.equals(add(right, Op("const"))) if has_logarithm else Op("propto", (left, right))
    assert isinstance(relaxed, Op)
    return relaxed if analysis.checker.check_relation(relaxed, failure.premises).passed else None


def _try_assumption(analysis: RelationAnalysis, failure: CheckResult, statement: Expr) -> ImplicitAssumption | None:
    setting = unify_measures(analysis.relation, failure.premises)
    shadowed_facts = tuple(fact for fact in setting.assumptions if _contradicts_assumption(fact.statement, statement))
    kept = tuple(fact for fact in setting.assumptions if fact not in shadowed_facts)
    assumed = replace(setting, assumptions=kept, conditions=(*setting.conditions, statement))
    return (
        ImplicitAssumption(statement, shadowed_facts)
        if analysis.checker.check_relation(analysis.relation, assumed).passed
        else None
    )


def _contradicts_assumption(stated: Expr, assumption: Expr) -> bool:
    """The parts of a partition are never independent."""
    is_apart = is_op(assumption, "partition") and is_op(stated, "independent", "pairwise_independent")
    return is_apart and bool(get_base_names(stated.args[0]) & get_base_names(assumption.args[0]))


def _is_plausible(assumption: Expr, failure: CheckResult) -> bool:
    """Nobody assumes a dependence or a term away and then goes on writing it."""
    if is_op(assumption, "all") and is_op(assumption.args[0], "eq"):
        return all(_is_plausible(part, failure) for part in assumption.args)
    right = [*walk(failure.claim.args[1]), *walk(failure.relation.args[1])]
    match next(iter_statements(assumption)):
        case Op("perp", (one, other, conditions)):
            parameters = {node.args[1] for node in walk(failure.claim) if is_op(node, "deriv")}
            is_belied = any(_expresses_dependence(node, one, other, conditions) for node in right)
            return not is_belied and parameters.isdisjoint((*one.args, *other.args))
        case Op("eq", (Op("cov" | "expect") as moment, _)):
            return (
                is_probabilistic(failure.claim.args[1])
                and moment not in right
                and not {*get_free_variables(moment)} & {*get_size_symbols(failure.claim)}
            )
        case Op("eq", (matrix, mirrored)):
            return mirrored == matrix.T and mirrored not in right and _may_be_covariance(matrix, failure)
        case Op("succ", (matrix, _)):
            return matrix.T not in right and _may_be_covariance(matrix, failure)
        case Op("ge" | "gt" | "lt") as bound:
            is_a_set = any(is_op(node, "in") and node.args[1] in bound.args for node in walk(failure.claim))
            is_listed = any(
                given.args[0] == bound.args[0]
                for given in failure.premises.context.get_assumptions_by_op("in")
                if is_op(given.args[1], "set")
            )
            return (
                not is_a_set
                and not contains_op(failure.claim, "cases")
                and not is_listed
                and any(
                    is_op(node, *_SIGN_SENSITIVE_OPS) or _has_nonliteral_exponent(node) for node in walk(failure.claim)
                )
            )
        case Op("independent" | "iid", (members, conditions)):
            pairs = (map(make_conjunction, pair) for pair in combinations(members.args, 2))
            is_belied = any(not _is_plausible(Op("perp", (*pair, conditions)), failure) for pair in pairs)
            return not is_belied and not {*conditions.args} & {*get_size_symbols(failure.claim)}
        case statement:
            return is_op(statement, "partition") and contains_op(failure.claim, "sum", "add")


def _may_be_covariance(matrix: Expr, failure: CheckResult) -> bool:
    """Not a block off the diagonal, one whose transpose is written, or just "a matrix" under another letter."""
    context = failure.premises.context
    is_turned = any(matrix.T in walk(definition.body) for definition in context.definitions)
    if len(set(matrix.args[1:])) > 1 or context.find_definition(matrix) or is_turned:
        return False
    is_introduced = any(given.args[0] == matrix for given in context.get_assumptions_by_op("in"))
    return (not is_introduced and get_base_names(matrix).isdisjoint("XΦ")) or not get_base_names(matrix).isdisjoint(
        "ΣΛΩΨSCKVPQH"
    )


def _has_nonliteral_exponent(node: Expr) -> bool:
    return is_op(node, "pow") and not isinstance(node.args[1], Num)


def _expresses_dependence(node: Expr, one: Expr, other: Expr, conditions: Expr) -> bool:
    """Whether it measures their dependence, or has one on each side of its bar."""
    if is_op(node, "cov", "corr", "mutual"):
        return {*make_conjunction(*node.args[:2]).args} == {*one.args, *other.args}
    if not is_op(node, "prob", "entropy", "expect", "var"):
        return False
    sides = node.args[:2] if is_op(node, *MOMENT_OPS) else node.args[-2:]
    targets, given = (
        {item.args[0] if is_op(item, "eq", "not") else item for item in make_conjunction(side).args} for side in sides
    )
    pairs = ((one, other), (other, one))
    return any(targets == set(near.args) and given == {*far.args, *conditions.args} for near, far in pairs)
