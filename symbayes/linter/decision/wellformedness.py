"""Well-formedness checks, which also apply to definitions: unbound indices, indices out of range and
shape mismatches.
"""

from collections.abc import Iterator
from itertools import pairwise

from symbayes.analysis import Context, ShapeInference, find_listed_entries, get_size_symbols, is_anonymous_size
from symbayes.expr import (
    AmbiguousShapeError,
    Expr,
    Op,
    ShapeError,
    get_free_variables,
    get_operands,
    get_rational,
    get_symbols,
    is_op,
    iter_subterms,
    mul,
    replace_subterm,
    substitute,
    walk,
)
from symbayes.linter.decision.checker import Decision
from symbayes.linter.decision.relation_analysis import RelationAnalysis
from symbayes.linter.results import DiagnosticCode, RelationStatus
from symbayes.linter.scope.facts import FactKind, compute_integer_difference, get_base_names, is_index_variable


def check_wellformedness(analysis: RelationAnalysis) -> Decision | None:
    return next(
        (
            found
            for fault in (
                _check_unbound_index,
                _check_partial_renaming,
                _check_duplicate_binder,
                _check_normalizer_index,
                _check_index_range,
                _check_product_shapes,
            )
            for found in fault(analysis)
        ),
        None,
    )


def _iter_new_big_operators(analysis: RelationAnalysis) -> Iterator[tuple[tuple[int, ...], Op]]:
    """Those that this link is the first to show."""
    for path, node in iter_subterms(analysis.relation):
        is_new = path[:1] == (1,) or not analysis.occurrence.chain_index
        if is_new and isinstance(node, Op) and node.name in ("sum", "prod") and is_op(node.args[2], "range"):
            yield path, node


def _check_unbound_index(analysis: RelationAnalysis) -> Iterator[Decision]:
    """A sum that never uses its own index, over terms with another that nothing binds."""
    chain = analysis.occurrence.chain
    for path, node in _iter_new_big_operators(analysis):
        own, body = node.args[:2]
        indices = {index for part in walk(body) if is_op(part, "index") for index in part.args[1:]}
        elsewhere = Op(
            "all",
            (replace_subterm(analysis.relation, path, node.args[2]), chain.relations[0].args[0], *chain.conditions),
        )
        strays = [name for name in get_free_variables(analysis.relation) if name in indices and is_index_variable(name)]
        is_bound = any(
            name in get_free_variables(elsewhere) or name in get_size_symbols(analysis.relation) for name in strays
        )
        if len(strays) == 1 and own not in get_symbols(body) and not is_bound:
            fixed = node.with_args((own, substitute(body, {strays[0]: own}), *node.args[2:]))
            reason = f"the index {strays[0]} is not bound, and the bound index {own} is never used"
            yield Decision(
                RelationStatus.REFUTED,
                reason,
                code=DiagnosticCode.INDEX_ERROR,
                fixes=(replace_subterm(analysis.relation, path, fixed),),
            )


def _check_partial_renaming(analysis: RelationAnalysis) -> Iterator[Decision]:
    """A sum with an index that nothing binds beside its own, in a link that holds once the two are one."""
    link, chain = analysis.relation, analysis.occurrence.chain
    free = [name for name in get_free_variables(link) if is_index_variable(name) and name not in get_size_symbols(link)]
    for path, node in iter_subterms(link) if free and link.name == "eq" else ():
        if not (isinstance(node, Op) and node.name in ("sum", "prod") and path[0] == 1):
            continue
        own, body = node.args[:2]
        outside = get_free_variables(
            Op("all", (replace_subterm(link, path, node.args[2]), chain.relations[0].args[0], *chain.conditions))
        )
        for stray in (name for name in free if name in get_free_variables(body) and name not in outside):
            fixed = replace_subterm(link, (*path, 1), substitute(body, {stray: own}))
            assert isinstance(fixed, Op)
            trials = (
                analysis.checker.check_relation(fixed, setting)
                for setting in analysis.selector.iter_premise_sets(fixed)
            )
            if success := next(
                (trial for trial in trials if trial.passed and not analysis.checker.is_vacuous(trial)), None
            ):
                reason = f"the index {stray} is not bound, and the relation holds if it is replaced by {own}"
                yield Decision(
                    RelationStatus.REFUTED, reason, success.premises.facts, DiagnosticCode.INDEX_ERROR, fixes=(fixed,)
                )


def _check_duplicate_binder(analysis: RelationAnalysis) -> Iterator[Decision]:
    for node in walk(analysis.relation.args[1] if analysis.occurrence.chain_index else analysis.relation):
        match node:
            case Op("sum" | "prod", (outer, Op("sum" | "prod", (inner, *_)), *_)) if outer == inner:
                reason = f"{outer} is the index of two nested sums or products, so the outer index is never used"
                yield Decision(RelationStatus.REFUTED, reason, code=DiagnosticCode.INDEX_ERROR)


def _check_normalizer_index(analysis: RelationAnalysis) -> Iterator[Decision]:
    """A term over the sum of all such terms, in which one factor has kept the index of the first and so cancels."""
    for path, node in iter_subterms(analysis.relation):
        match node:
            case Op("div", (top, Op("sum", (index, body, *_)) as total)) if (
                path[0] or not analysis.occurrence.chain_index
            ):
                for own in filter(
                    is_index_variable, get_free_variables(top) if index not in get_free_variables(top) else ()
                ):
                    meant = substitute(top, {own: index})
                    kept = [factor for factor in get_operands(body, "mul") if own in get_free_variables(factor)]
                    is_copied = kept and all(factor in get_operands(top, "mul") for factor in kept)
                    if is_copied and substitute(body, {own: index}) == meant:
                        fixed = replace_subterm(analysis.relation, path, top / replace_subterm(total, (1,), meant))
                        reason = f"{kept[0]} cancels, since it keeps the index {own} in a sum over {index}"
                        yield Decision(RelationStatus.REFUTED, reason, code=DiagnosticCode.INDEX_ERROR, fixes=(fixed,))


def _check_index_range(analysis: RelationAnalysis) -> Iterator[Decision]:
    """A sum that runs past the last entry of a vector whose entries were listed."""
    for _, node in _iter_new_big_operators(analysis):
        for member in (part for part in walk(node.args[1]) if is_op(part, "index") and len(part.args) == 2):
            for fact in analysis.selector.select_in_scope_facts(
                analysis.selector.get_defining_facts(member, FactKind.DEFINITION)
            )[:1]:
                listed = (find_listed_entries(fact.statement) or (fact.statement,))[-1]
                reached = substitute(member.args[1], {node.args[0]: node.args[2].args[1]})
                if is_op(listed, "seq") and compute_integer_difference(reached, last := listed.args[2].args[1]) > 0:
                    reason = f"the index of {member} exceeds {last}, the last index of {fact.subject}"
                    yield Decision(RelationStatus.REFUTED, reason, (fact,), DiagnosticCode.INDEX_ERROR)


def _check_product_shapes(analysis: RelationAnalysis) -> Iterator[Decision]:
    """A product of arrays whose declared sizes do not meet. Sums are let be, since many authors broadcast."""
    facts = [
        fact
        for fact in analysis.selector.select_declarations((analysis.relation,))
        if _is_shape_declaration(fact.statement)
    ]
    ranks = {fact.subject: len(fact.statement.args[1].args) for fact in facts}
    for node in _iter_declared_products(analysis.relation.args[1], ranks) if len(facts) > 1 else ():
        used = tuple(fact for fact in facts if fact.subject in map(_get_base_array, node.args))
        try:
            unequal = ShapeInference(Context(fact.statement for fact in used), node).size_constraints
        except AmbiguousShapeError:
            continue
        except ShapeError as error:
            yield Decision(RelationStatus.REFUTED, str(error), used, DiagnosticCode.SHAPE_MISMATCH)
            continue
        for one, other in (pair for pair in unequal if not any(map(is_anonymous_size, pair))):
            if not analysis.selector.get_facts(FactKind.DEFINITION, get_base_names(one.equals(other))):
                reason = f"the shapes in {node} agree only if {one} = {other}"
                yield Decision(
                    RelationStatus.REFUTED, reason, used, DiagnosticCode.SHAPE_MISMATCH, holds_if=(one.equals(other),)
                )


def _iter_declared_products(formula: Expr, ranks: dict[Expr, int]) -> Iterator[Expr]:
    """Whole products, or else neighbouring matrices. A vector may close a scalar with a factor of unknown shape."""
    for node in walk(formula):
        if isinstance(node, Op) and node.name == "mul" and not node.spelling:
            if all(_get_base_array(factor) in ranks for factor in node.args):
                yield node
            else:
                yield from (
                    mul(*pair) for pair in pairwise(node.args) if {ranks.get(_get_base_array(f)) for f in pair} == {2}
                )


def _get_base_array(factor: Expr) -> Expr:
    is_inverse = is_op(factor, "pow") and get_rational(factor.args[1]) == -1
    return factor.args[0] if is_inverse or is_op(factor, "transpose") else factor


def _is_shape_declaration(statement: Expr) -> bool:
    return is_op(statement, "in") and is_op(statement.args[1], "reals") and bool(statement.args[1].args)
