"""`find_counterexample`: search the models of the assumptions for one in which a claim is false."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from zlib import crc32

import symbayes.model_finder.semantics.operators  # noqa: F401 - registers the operators
from symbayes.analysis import Context, ShapeInference, is_anonymous_size
from symbayes.analysis.conventions import SIZE_BASE_NAMES
from symbayes.analysis.definitions import find_dependencies
from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    LimitError,
    Op,
    ShapeError,
    Sym,
    get_base_symbol,
    get_free_variables,
    get_operands,
    serialize,
)
from symbayes.expr.precision import set_working_precision
from symbayes.expr.views import as_binary
from symbayes.model_finder.errors import ContradictionError, NoValueError, UnconfirmedError
from symbayes.model_finder.protocols import EvaluationOptions
from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis, has_anonymous_size
from symbayes.model_finder.search.contradictions import find_contradiction
from symbayes.model_finder.search.counterexample import Counterexample, describe_scalars
from symbayes.model_finder.search.counterexample_cache import CounterexampleCache
from symbayes.model_finder.search.derivative_layout import convert_transposed_layout
from symbayes.model_finder.search.model_search import ModelSearch, RelationStats, SearchLimits
from symbayes.model_finder.search.proportionality import CandidateRank, list_proportionality_variables, rank_candidate
from symbayes.model_finder.search.relations import (
    Relation,
    find_transitive_relation,
    is_statement,
    iter_subclaims,
    list_relations,
)
from symbayes.model_finder.search.shrinking import shrink_counterexample
from symbayes.model_finder.search.validation import Refutation, describe_shape_error, validate_shape_error
from symbayes.model_finder.semantics.scalars import DEFAULT_PRECISION_BITS
lazy from symbayes.model_finder.targeted import search_edge_cases

DEFAULT_BUDGET = 550_000
"""The budget of one subclaim, in evaluated nodes."""


class SearchStatus(StrEnum):
    """The outcome of a search."""

    PASSED = "passed"
    FALSIFIED = "falsified"
    UNDECIDED = "undecided"
    CONTRADICTORY = "contradictory"


@dataclass(frozen=True)
class SearchResult:
    """The status of a search, with its statistics and any counterexample."""

    status: SearchStatus
    relation_number: int | None = None
    """The first relation that was falsified, or else the first undecided one, counted from 1."""
    reason: str = ""
    """The reason for an undecided or contradictory status, or a description of the shapes that do not agree."""
    model_count: int = 0
    """The number of models in which every relation was true."""
    sizes: tuple[tuple[Expr, tuple[int, ...]], ...] = ()
    """The values that each size took. `is_anonymous_size` identifies the unnamed sizes."""
    variables: tuple[Expr, ...] = ()
    """The variables chosen for `propto` and `const`."""
    required_equal_sizes: tuple[tuple[Expr, Expr], ...] = ()
    """Declared sizes that the falsified relation requires to be equal."""
    edge_case_count: int = 0
    """The number of further, targeted models in which every relation was true."""
    definedness_note: str = ""
    """After a targeted search, a phrase that describes where the sides were defined."""
    interpretations: tuple[str, ...] = ()
    """The interpretations chosen for ambiguous notation, such as an undefined `f(x)` as a density."""
    _context: Context = field(default_factory=Context, repr=False, compare=False)
    _search: ModelSearch | None = field(default=None, repr=False, compare=False)
    _relation: Relation | None = field(default=None, repr=False, compare=False)
    _refutation: Refutation | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if (self.status is SearchStatus.FALSIFIED) != (self._refutation is not None):
            raise ValueError(
                f"status is {self.status}, but a result must have a refutation if and only if it is falsified"
            )

    @property
    def is_estimated(self) -> bool:
        """Whether the counterexample depends on a numerical method whose error is only estimated."""
        return self._refutation is not None and self._refutation.is_estimated

    @cached_property
    def counterexample(self) -> Counterexample | None:
        """The counterexample, shrunk on first use. It is `None` if the shapes cannot agree at any size."""
        if not (self._refutation and self._relation):
            return None
        with set_working_precision(DEFAULT_PRECISION_BITS):
            return shrink_counterexample(self._refutation, self._relation, self.variables)

    def is_falsified(self, candidate: Expr) -> bool:
        """Return whether `candidate`, a mutation of the claim, is false in a cached model or undefined in all.

        A candidate that passes still needs `find_counterexample`. All calls share one budget, and once it is exhausted
        every candidate is reported as falsified.
        """
        try:
            return self._cache is not None and self._cache.is_falsified(self._context.inline_functionals(candidate))
        except LimitError:
            return True

    @cached_property
    def _cache(self) -> CounterexampleCache | None:
        return (
            CounterexampleCache(self._search, self._refutation.failure.model)
            if self._search and self._refutation
            else None
        )


def find_counterexample(
    claim: Expr,
    context: Context | None = None,
    options: EvaluationOptions | None = None,
    *,
    budget: int = DEFAULT_BUDGET,
    is_fast: bool = False,
    should_stop: Callable[[tuple[Expr, ...]], bool] | None = None,
    is_proved: Callable[[tuple[Expr, ...]], bool] | None = None,
    is_screening: bool = False,
) -> SearchResult:
    """Evaluate `claim` in many generic models of `context`. Only a model of every assumption can falsify `claim`.

    `budget` limits the evaluated nodes, at about two microseconds each. `is_fast` halves the number of models. Once the
    claim has passed in two models, the search ends if `should_stop` returns true, as it should given a proof. After the
    generic models have passed, `is_proved` is called; if it returns false, edge cases are searched with a separate
    budget. Both callbacks receive the variables of `propto` and `const`. If `is_screening`, a failure that is costly to
    validate is reported as undecided.
    """
    context, options = context or Context(), options or EvaluationOptions()
    limits, original_context = SearchLimits(budget, is_fast, should_stop, is_proved, is_screening), context
    try:
        claim, context = _inline_functionals(claim, context)
    except LimitError as error:
        return SearchResult(SearchStatus.UNDECIDED, 1, str(error))
    if options.has_transposed_gradients:
        claim_context = context.with_assumptions(claim)
        claim = convert_transposed_layout(claim, context)
        context = Context(convert_transposed_layout(assumption, claim_context) for assumption in context.assumptions)
    with set_working_precision(DEFAULT_PRECISION_BITS):
        results = []
        for first_number, subclaim, subclaim_context, is_numbered in iter_subclaims(claim, context):
            result = _search_subclaim(subclaim, subclaim_context, options, limits)
            if result.status is SearchStatus.CONTRADICTORY and subclaim_context != context:
                result = SearchResult(
                    SearchStatus.UNDECIDED, 1, f"the premises of the claim are contradictory: {result.reason}"
                )
            results.append(
                replace(
                    result,
                    relation_number=result.relation_number
                    and (first_number + result.relation_number - 1 if is_numbered else first_number),
                )
            )
            if result.status in (SearchStatus.FALSIFIED, SearchStatus.CONTRADICTORY):
                return replace(results[-1], _context=original_context)
    return min(results, key=lambda result: (result.status is SearchStatus.PASSED, result.model_count))


def _inline_functionals(claim: Expr, context: Context) -> tuple[Expr, Context]:
    """Return `claim` and `context` without calls that a model cannot evaluate by value."""
    if not context.functionals:
        return claim, context
    functionals = {definition.assumption: get_base_symbol(definition.target) for definition in context.functionals}
    assumptions = [
        context.inline_functionals(assumption) for assumption in context.assumptions if assumption not in functionals
    ]
    claim = context.inline_functionals(claim)
    # A functional that is used without a call, as in `f'(X)`, still needs its definition.
    used_symbols = find_dependencies(Op("all", (claim, *assumptions)), context.definitions)
    return claim, Context(
        [*assumptions, *(assumption for assumption, symbol in functionals.items() if symbol in used_symbols)]
    )


def _search_subclaim(claim: Expr, context: Context, options: EvaluationOptions, limits: SearchLimits) -> SearchResult:
    if not is_statement(claim):
        return SearchResult(
            SearchStatus.UNDECIDED, 1, f"{claim} is an expression, not a claim; add a relation such as = or ≤"
        )
    try:
        try:
            shapes = ShapeInference(context, claim)
        except ShapeError:
            return _report_shape_error(claim, context, options, limits)
        return _search_variable_choices(shapes, claim, options, limits)
    except ContradictionError as error:
        return SearchResult(SearchStatus.CONTRADICTORY, reason=str(error))
    except (NoValueError, LimitError, ShapeError) as error:
        return SearchResult(SearchStatus.UNDECIDED, 1, str(error))
    except RecursionError:
        return SearchResult(SearchStatus.UNDECIDED, 1, "the definitions are nested too deeply to evaluate")


def _search_variable_choices(
    shapes: ShapeInference, claim: Expr, options: EvaluationOptions, limits: SearchLimits
) -> SearchResult:
    """Search with each plausible variable of `propto` or `const`, and accept a likely one for which `claim` passes."""
    results: list[SearchResult] = []
    for variables in _list_variable_choices(claim, options, shapes):
        rank = rank_candidate(variables[0], results[0].variables[0], claim) if results else CandidateRank.LIKELY
        if rank is CandidateRank.UNLIKELY:
            continue
        result = _run_search(shapes, claim, variables, options, limits)
        if result.status is SearchStatus.PASSED and rank is CandidateRank.POSSIBLE:
            reason = (
                f"the claim holds as a function of {variables[0]} but not as a function of {results[0].variables[0]}"
            )
            return SearchResult(
                SearchStatus.UNDECIDED, results[0].relation_number, reason, variables=results[0].variables
            )
        if result.status is SearchStatus.PASSED:
            return result
        results.append(result)
    return max(results, key=lambda result: (result.status is not SearchStatus.FALSIFIED, result.relation_number or 0))


def _list_variable_choices(claim: Expr, options: EvaluationOptions, shapes: ShapeInference) -> list[tuple[Expr, ...]]:
    """Return the candidate variables of `propto` and `const`. Proportional vectors are collinear, and need none."""
    relations_up_to_constant = [relation for relation in list_relations(claim) if relation.is_up_to_constant]
    if options.variables or all(
        relation.op == "propto" and not shapes.is_scalar(relation.left) for relation in relations_up_to_constant
    ):
        return [options.variables]
    choices = list_proportionality_variables(claim)
    return [choice for choice in choices if not any(map(shapes.context.find_definition, choice))] or choices or [()]


def _iter_chain_prefixes(claim: Expr) -> Iterator[Expr]:
    statements = get_operands(claim, "chain")
    return (Op("chain", statements[:count]) if count > 1 else statements[0] for count in range(1, len(statements) + 1))


def _report_shape_error(
    claim: Expr, context: Context, options: EvaluationOptions, limits: SearchLimits
) -> SearchResult:
    """Falsify the first relation of `claim` whose shapes cannot agree, unless an earlier one is falsified."""
    try:
        ShapeInference(context)
    except ShapeError as error:
        return SearchResult(SearchStatus.UNDECIDED, 1, describe_shape_error(error))
    prefixes = list(_iter_chain_prefixes(claim))
    index = next(index for index, prefix in enumerate(prefixes) if not _has_consistent_shapes(prefix, context))
    if index:
        prefix_result = _search_subclaim(prefixes[index - 1], context, options, limits)
        if prefix_result.status in (SearchStatus.FALSIFIED, SearchStatus.CONTRADICTORY):
            return prefix_result

    def find_model() -> Refutation | None:
        """Return a model of the assumptions, as a counterexample to 0 = 1."""
        return _search_subclaim(ZERO.equals(ONE), context, options, limits._replace(is_proved=None))._refutation

    try:
        refutation = validate_shape_error(prefixes[index], context, find_model)
    except UnconfirmedError as error:
        return SearchResult(SearchStatus.UNDECIDED, index + 1, str(error))
    return SearchResult(SearchStatus.FALSIFIED, index + 1, refutation.shape_error, _refutation=refutation)


def _has_consistent_shapes(claim: Expr, context: Context) -> bool:
    try:
        ShapeInference(context, claim)
    except ShapeError:
        return False
    return True


def _run_search(
    shapes: ShapeInference, claim: Expr, variables: tuple[Expr, ...], options: EvaluationOptions, limits: SearchLimits
) -> SearchResult:
    analysis = ProblemAnalysis(shapes, (claim,), options, limits.budget)
    relations = _attach_required_sizes(list_relations(analysis.formulas[0]), claim, shapes)
    transitive_relation = find_transitive_relation(relations)
    seed = f"{crc32(serialize(claim).encode())}:"
    search = ModelSearch(
        analysis, [*relations, transitive_relation] if transitive_relation else relations, variables, seed, limits
    )
    search.run_search()
    relation_stats = search.relation_stats[: len(relations)]
    result = SearchResult(
        SearchStatus.PASSED,
        None,
        "",
        min(entry.pass_count for entry in relation_stats),
        _collect_sampled_sizes(search),
        variables,
    )
    result = (
        replace(result, interpretations=tuple(analysis.probabilistic.interpretations))
        if analysis.probabilistic
        else result
    )
    has_failed = any(stats.has_failed for stats in search.relation_stats)
    if limits.is_proved and not has_failed and not (result.model_count and limits.is_proved(variables)):
        search_edge_cases(search)
        search.release_caches()
        result = replace(
            result,
            edge_case_count=min(entry.edge_case_count for entry in relation_stats),
            definedness_note=_describe_domain(relation_stats),
        )
    for number, stats in enumerate(search.relation_stats, 1):
        if not stats.has_failed:
            continue
        relation_number = (
            number
            if number <= len(relations)
            else 1 + min(range(len(relations)), key=lambda index: (relation_stats[index].pass_count, -index))
        )
        if not (refutation := stats.refutation):
            model_count = 0 if limits.is_screening else result.model_count
            return replace(
                result,
                status=SearchStatus.UNDECIDED,
                relation_number=relation_number,
                reason=stats.undecided_reason,
                model_count=model_count,
            )
        if size_reason := _describe_undeclared_size(analysis, search, stats.relation):
            return replace(result, status=SearchStatus.UNDECIDED, relation_number=relation_number, reason=size_reason)
        unequal_sizes = refutation.failure.unequal_sizes
        return replace(
            result,
            status=SearchStatus.FALSIFIED,
            relation_number=relation_number,
            reason="the shapes agree only if {} = {}".format(*unequal_sizes) if unequal_sizes else "",
            required_equal_sizes=stats.relation.required_equal_sizes if unequal_sizes else (),
            _search=search,
            _relation=stats.relation,
            _refutation=refutation,
        )
    if not search.models and (sources := find_contradiction(shapes)):
        raise ContradictionError(f"no values satisfy {' and '.join(map(str, sources))}")
    if not search.models and not search.is_exhausted:
        reason = f"no values that satisfy the assumptions were found: {search.rejections.most_common(1)[0][0]}"
        return replace(result, status=SearchStatus.UNDECIDED, relation_number=1, reason=reason)
    for relation_number, stats in enumerate(relation_stats, 1):
        if reason := stats.get_undecided_reason(search.min_pass_count):
            return replace(result, status=SearchStatus.UNDECIDED, relation_number=relation_number, reason=reason)
    reason = analysis.incompleteness_reason or _describe_forced_unit_size(result, shapes)
    return replace(result, status=SearchStatus.UNDECIDED, relation_number=1, reason=reason) if reason else result


def _describe_domain(relation_stats: Sequence[RelationStats]) -> str:
    """Return a phrase that says where the sides of the relations in `relation_stats` were defined."""
    for model, cause in filter(None, (stats.undefined_example for stats in relation_stats)):
        point = describe_scalars(model)
        return f"only where both sides are defined, which excludes {point or 'some values'} ({cause})"
    return "both sides were defined in all of them"


def _describe_forced_unit_size(result: SearchResult, shapes: ShapeInference) -> str:
    """Return a reason if inferred shapes force a declared size to 1, where nearly any claim holds; else ""."""
    bounded_sizes = {as_binary(bound).left for bound in shapes.context.get_assumptions_by_op("eq", "le", "lt", "in")}
    unit_sizes = [
        size for size, values in result.sizes if values == (1,) and size in shapes.context.sizes - bounded_sizes
    ]
    return (
        f"the inferred shapes agree only if {unit_sizes[0]} = 1; declare the shape of each vector and matrix"
        if unit_sizes and result.model_count > 2
        else ""
    )


def _describe_undeclared_size(analysis: ProblemAnalysis, search: ModelSearch, relation: Relation) -> str:
    """Return a reason if `relation` passes once a free symbol is taken to be an array's size; else "".

    In `det(cA) = c^n det A`, no assumption makes n the size of A, but that is the intended meaning.
    """
    shapes, domains = analysis.shapes, analysis.domains
    if not any(map(is_anonymous_size, domains.sizes)):
        return ""
    free_symbols = (
        symbol for formula in shapes.formulas for symbol in get_free_variables(formula) if isinstance(symbol, Sym)
    )
    excluded_symbols = {
        *domains.sizes,
        *domains.indices,
        *shapes.ranks,
        *shapes.labels,
        *analysis.variables.definitions,
    }
    candidates = [
        symbol
        for symbol in dict.fromkeys(free_symbols)
        if symbol == Sym(symbol.base_name) and symbol not in excluded_symbols
    ]
    if not (candidates := [symbol for symbol in candidates if symbol.base_name in SIZE_BASE_NAMES]):
        return ""
    analysis = ProblemAnalysis(shapes, analysis.formulas, analysis.options, analysis.initial_budget // 4, candidates)
    equal_size_search = ModelSearch(
        analysis, [relation], search.variables, search.seed, SearchLimits(analysis.initial_budget)
    )
    equal_size_search.run_search()
    if equal_size_search.relation_stats[0].has_failed:
        return ""
    return (
        f"the result depends on whether {', '.join(map(str, candidates))} is the size of an array; declare the shapes"
    )


def _attach_required_sizes(relations: Sequence[Relation], claim: Expr, shapes: ShapeInference) -> list[Relation]:
    if all(map(has_anonymous_size, shapes.size_constraints)):
        return list(relations)
    constraint_lists = (
        ShapeInference(shapes.context, prefix).size_constraints for prefix in _iter_chain_prefixes(claim)
    )
    declared_constraints = (tuple(pair for pair in pairs if not has_anonymous_size(pair)) for pairs in constraint_lists)
    return [
        relation._replace(required_equal_sizes=pairs)
        for relation, pairs in zip(relations, declared_constraints, strict=True)
    ]


def _collect_sampled_sizes(search: ModelSearch) -> tuple[tuple[Expr, tuple[int, ...]], ...]:
    def list_sampled_values(size: Sym) -> tuple[int, ...]:
        return tuple(sorted({int(model.values[size,]) for model in search.models if (size,) in model.values}))

    return tuple((size, values) for size in search.analysis.domains.sizes if (values := list_sampled_values(size)))
