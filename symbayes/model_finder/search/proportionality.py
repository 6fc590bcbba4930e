"""Choose the proportionality variable, on which the factor of `propto` or the term `const` does not depend."""

from enum import Enum, auto

from symbayes.analysis.conventions import CLASS_INDEX_BASE_NAMES, HYPERPARAMETER_BASE_NAMES
from symbayes.expr import Expr, Op, Sym, get_base_symbol, get_free_variables, get_operands, is_op, walk
from symbayes.expr.views import as_binary, as_call, as_density, as_indexed, as_power, as_probability, get_operand
from symbayes.model_finder.search.relations import list_relations


class CandidateRank(Enum):
    """The likelihood that a variable is the intended one, after the claim has failed for a more likely variable."""

    LIKELY = auto()
    POSSIBLE = auto()
    UNLIKELY = auto()


def list_proportionality_variables(claim: Expr) -> list[tuple[Expr, ...]]:
    """Return the choices of variables for `propto` and `const` in `claim`, the likeliest first.

    There is one choice if the first operand determines it, and otherwise one for each shared variable.
    """
    relations = list_relations(claim)
    sides = [relations[0].left, *(relation.right for relation in relations)]
    for node in walk(sides[0]):
        if is_op(node, "prob"):
            items = (as_binary(item).right if is_op(item, "eq") else item for item in as_probability(node).targets.args)
            if candidates := tuple(item for item in items if get_free_variables(item)):
                return [candidates]
        if is_op(node, "pdf"):
            return [(as_density(node).point,)]
    first_operand = get_operand(sides[0]) if is_op(sides[0], "log", "neg") else sides[0]
    if is_op(first_operand, "call"):
        arguments = [
            as_binary(argument).left if is_op(argument, "given") else argument
            for argument in as_call(first_operand).arguments
        ]
        return [(argument,) for argument in arguments if get_free_variables(argument)]
    indices = as_indexed(first_operand).indices if is_op(first_operand, "index") else ()
    if index_variables := [
        index for index in indices if isinstance(index, Sym) and index.base_name in CLASS_INDEX_BASE_NAMES
    ]:
        return [(index,) for index in index_variables]
    candidate_lists = [_list_candidates(side) for side in sides]
    shared_variables = [
        variable for variable in candidate_lists[0] if all(variable in variables for variables in candidate_lists[1:])
    ]
    variables = shared_variables or list(
        dict.fromkeys(variable for variables in candidate_lists[::-1] for variable in variables)
    )
    return [
        (variable,)
        for variable in sorted(
            variables, key=lambda variable: (_is_data_or_count(variable, claim), -_score_candidate(variable, claim))
        )
    ]


def rank_candidate(variable: Expr, best_candidate: Expr, claim: Expr) -> CandidateRank:
    """Rank `variable` against `best_candidate`.

    Nearly any error leaves a claim true in some variable that the error does not affect, so not every variable is
    acceptable.
    """
    if _is_data_or_count(variable, claim) and not _is_data_or_count(best_candidate, claim):
        counts = (node.args[-1] for node in walk(claim) if is_op(node, "factorial", "binom"))
        is_outcome = (variable == Sym("k") and best_candidate != Sym("θ")) or any(
            variable in get_free_variables(count) for count in counts
        )
        return CandidateRank.POSSIBLE if is_outcome else CandidateRank.UNLIKELY
    score, best_score = _score_candidate(variable, claim), _score_candidate(best_candidate, claim)
    if score >= best_score or _is_operand_subset(claim):
        return CandidateRank.LIKELY
    return CandidateRank.POSSIBLE if 2 * score > best_score else CandidateRank.UNLIKELY


def _is_operand_subset(claim: Expr) -> bool:
    """Return whether the last operand is the first with some factors or terms omitted, which shows what is constant."""
    relations = list_relations(claim)
    op_name = "mul" if relations[-1].op == "propto" else "add"
    return set(get_operands(relations[-1].right, op_name)) - {Op("const")} < set(
        get_operands(relations[0].left, op_name)
    )


def _score_candidate(variable: Expr, claim: Expr) -> float:
    """Return the use count of `variable`, scaled down for a matrix, a scale or a count, and up for a density's
    argument.
    """
    is_parameter = (symbol := get_base_symbol(variable)) is not None and (
        symbol.is_capital or symbol.base_name in HYPERPARAMETER_BASE_NAMES
    )
    is_point = any(is_op(node, "pdf") and as_density(node).point == variable for node in walk(claim))
    return sum(node == variable for node in walk(claim)) * (0.6 if is_parameter else 1) * (3 if is_point else 1)


def _is_data_or_count(variable: Expr, claim: Expr) -> bool:
    """Return whether `variable` occurs in `claim` only as a family, an exponent or a count, as data and counts do."""

    def has_direct_occurrence(node: Expr) -> bool:
        if is_op(node, "pow") and not is_op(base := as_power(node).base, "e"):
            return has_direct_occurrence(base)
        return node == variable or (
            not is_op(node, "index", "binom", "factorial") and any(map(has_direct_occurrence, node.args))
        )

    return not has_direct_occurrence(claim)


def _list_candidates(side: Expr) -> list[Expr]:
    variables = get_free_variables(side)
    called_functions = {as_call(node).function for node in walk(side) if is_op(node, "call")}
    index_exprs = {subterm for node in walk(side) if is_op(node, "index", "range") for subterm in node.args[1:]}
    candidates = (
        variable
        if all(i in variables or not get_free_variables(i) for i in as_indexed(variable).indices)
        else get_base_symbol(variable)
        for variable in variables
    )
    return [
        variable
        for variable in dict.fromkeys(candidates)
        if variable is not None and variable not in called_functions | index_exprs
    ]
