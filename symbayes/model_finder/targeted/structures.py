"""Degenerate arrays and families, and sizes that are empty, negative or large."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import permutations, product

from flint import fmpq

from symbayes.analysis import is_anonymous_size
from symbayes.expr import LimitError, Num, Op, Sym, get_free_symbols
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.sampling.domains import is_weight_key
from symbayes.model_finder.sampling.fills import FILL_FUNCTIONS
from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis
from symbayes.model_finder.sampling.solving import solve_model
from symbayes.model_finder.search.edge_cases import build_modified_model, iter_profile_models
from symbayes.model_finder.semantics.functions import STEP_OPS
from symbayes.model_finder.semantics.model import Model, SamplingProfile, VariableKey
from symbayes.model_finder.semantics.scalars import Real, is_infinite, to_float, to_fmpq
from symbayes.model_finder.targeted.coverage import check_trend
from symbayes.model_finder.targeted.target import InconclusiveError, SearchTarget

MAX_SAMPLED_SIZE = 20_000
_SMALL_SIZES = range(5, 13)
_GEOMETRIC_SIZES = (4, 16, 64, 256, 1024, 4096, 16384)
_LARGE_SIZE_FILL_NAMES = ("generic", "unit", "uniform", "first", "alternating", "harmonic", "large")
_MATRIX_FILL_NAMES = ("generic", "nilpotent", "unit", "ones")


def build_sized_model(source_model: Model, sizes: Mapping[Sym, int], value_kind: str = "generic") -> Model | None:
    """Return a copy of `source_model` with `sizes` and values of `value_kind`, or `None` if the
    assumptions reject it.
    """
    hints = {key: value for key, value in source_model.values.items() if len(key) == 1}
    model = Model(source_model.analysis, source_model.seed, source_model.profile._replace(value_kind=value_kind), hints)
    model.values = {(size,): fmpq(count) for size, count in sizes.items()}
    try:
        solve_model(model, frozen_keys=list(model.values))
    except NoValueError:
        return None
    return model


def _list_families(target: SearchTarget, model: Model) -> list[list[VariableKey]]:
    groups = target.group_keys(model).values()
    families = (
        [key for key in keys if len(key) > 1 and type(key[-1]) is int and not is_weight_key(key)] for keys in groups
    )
    return list(filter(None, families))


def iter_degenerate_arrays(target: SearchTarget) -> Iterator[Model]:
    """Yield models in which one family or array, or every one, is zero, singular, nilpotent, constant or a copy."""
    analysis, first_model = target.analysis, target.models[0]
    if not _list_families(target, first_model):
        return
    yield from iter_profile_models(
        first_model, [SamplingProfile((size,), fill) for size in (2, 3) for fill in FILL_FUNCTIONS]
    )
    for model in (*iter_profile_models(first_model, [SamplingProfile((2,)), SamplingProfile((3,))]), first_model):
        target.compute_slack(model)  # Samples the values that the claim reads.
        families = _list_families(target, model)
        size = max((model.evaluate_integer(size) for size in analysis.domains.sizes), default=2)
        for keys, fill in product(families, FILL_FUNCTIONS.values()) if len(families) > 1 else ():
            changes = {key: fill([index for index in key[1:] if type(index) is int], size) for key in keys}
            yield from filter(None, [build_modified_model(model, changes)])
        for (keys, source_keys), factor in product(permutations(families, 2), (1, -1, 2)):
            sources = {key: (source_keys[0][0], *key[1:]) for key in keys}
            if all(source in model.values for source in sources.values()):
                copied_values = {key: model.values[source] * factor for key, source in sources.items()}
                yield from filter(None, [build_modified_model(model, copied_values)])


def iter_structured_models(analysis: ProblemAnalysis, seed: str) -> Iterator[Model]:
    """Yield models of assumptions that no generic values satisfy: structured arrays, and scalars near a numeral."""
    start_model = Model(analysis, seed, SamplingProfile())
    for size, fill in product(range(2, 8), FILL_FUNCTIONS) if analysis.shapes.has_arrays else ():
        # Most fills satisfy no assumption, and solving from them would exhaust the budget.
        models = []
        with suppress(LimitError), analysis.budget.limit_cost(40 * size**3):
            models = list(iter_profile_models(start_model, [SamplingProfile((size,), fill)]))
        yield from models
    numerals = sorted({to_fmpq(node.value) for node in analysis.nodes if isinstance(node, Num)})
    numerals += [base ** int(power) for base, power in product(numerals, repeat=2) if base == 10 and 0 < power < 100]
    points = (neighbor for value in numerals for neighbor in (value, value + fmpq(1, 3), value - fmpq(1, 3), 2 * value))
    keys = [
        (symbol,)
        for symbol in get_free_symbols(Op("all", analysis.context.assumptions))
        if symbol not in analysis.domains.sizes
    ]
    for point, sign, key in product(dict.fromkeys(points), (1, -1), keys):
        model = Model(analysis, seed, SamplingProfile(), {key: sign * point})
        with suppress(NoValueError):
            solve_model(model)
            yield model


def iter_irregular_functions(target: SearchTarget) -> Iterator[Model]:
    """Yield models whose uninterpreted functions oscillate, step or, if they are convex, are not polynomials."""
    first_model = target.models[0]
    return iter_profile_models(
        first_model, [SamplingProfile(value_kind="irregular")] * 24 if first_model.functions else []
    )


def iter_small_sizes(target: SearchTarget) -> Iterator[Model]:
    """Yield models with a dimension of 1, and with a size of 0 or less if an assumption allows that size."""
    first_model, domains = target.models[0], target.analysis.domains
    for size in domains.sizes:
        counts = [1] if domains.min_sizes.get(size, 1) == 1 else []
        with suppress(NoValueError):
            domain = domains.get_assumed_domain(first_model, (size,))
            if not is_anonymous_size(size) and (domain.is_integer or domain.choices or not is_infinite(domain.lower)):
                counts += filter(
                    lambda count: domain.contains_value(fmpq(count)),
                    (0,) if target.analysis.probabilistic else (0, -1, -2),
                )
        for count, model in product(counts, target.models[:3]):
            yield from filter(None, [build_sized_model(model, {size: count})])


def _list_size_groups(target: SearchTarget) -> list[Sequence[Sym]]:
    """Return the sizes to raise together: all of them, and then each alone."""
    domains = target.analysis.domains
    # The index of a sequence such as `a_n = 1/n` has no last value, although generic models keep it small.
    indices = (index for index in domains.indices if (index,) in target.models[0].values and not domains.sum_lengths)
    unbounded_indices = [index for index in indices if not domains.shapes.infer_index_range(index, *domains.formulas)]
    sizes = [
        *domains.sizes,
        *(unbounded_indices if target.analysis.variables.definitions and not target.analysis.probabilistic else ()),
    ]
    return [sizes, *([size] for size in sizes if len(sizes) > 1)] if sizes else []


def _list_fill_names(target: SearchTarget) -> Sequence[str]:
    if target.analysis.probabilistic or not _list_families(target, target.models[0]):
        return ("generic",)
    return _MATRIX_FILL_NAMES if 2 in target.analysis.shapes.ranks.values() else _LARGE_SIZE_FILL_NAMES


def iter_sizes_near_constants(target: SearchTarget) -> Iterator[Model]:
    """Yield models with sizes at and beyond each constant of the claim, in increasing order.

    Raise `InconclusiveError` if a piecewise claim may change at a size that is too large to evaluate.
    """
    magnitudes = [min(to_float(max(value, 1 / value)), 1e18) for value in target.constants]
    counts = sorted({int(value) + step for value in magnitudes for step in (-1, 0, 1, 2)})
    groups, first_model = _list_size_groups(target), target.models[0]
    if not groups:
        return
    max_size = MAX_SAMPLED_SIZE if target.is_elementary else 2000
    largest_tested_size = 0
    with suppress(LimitError, RecursionError):
        for count in (count for count in counts if 2 < count <= max_size):
            for sizes, fill in product(groups, _list_fill_names(target)[:2]):
                if model := build_sized_model(first_model, dict.fromkeys(sizes, count), fill):
                    target.compute_slack(model)  # Ends the loop here if the budget is too small.
                    yield model
            largest_tested_size = count
        for count, sizes in product(_SMALL_SIZES, groups):
            yield from filter(None, [build_sized_model(first_model, dict.fromkeys(sizes, count))])
    largest_constant = int(max(magnitudes, default=0))
    if (
        largest_constant > max(largest_tested_size, 2)
        and not target.is_inequality
        and target.analysis.has_op(*STEP_OPS)
    ):
        raise InconclusiveError(
            f"the claim may change at sizes near {largest_constant}, which exceed the evaluation budget"
        )


def iter_large_sizes(target: SearchTarget) -> Iterator[Model]:
    """Yield models of increasing sizes until the budget is exhausted.

    Raise `InconclusiveError` if the slack of an inequality was still decreasing towards a violation at the last size.
    """
    if not target.is_inequality:
        return
    slacks: dict[tuple[tuple[Sym, ...], str], list[tuple[Real, Real]]] = {}
    groups = list(map(tuple, _list_size_groups(target)))
    fill_names = _list_fill_names(target)
    with suppress(LimitError, RecursionError):
        for count, sizes, fill in product(_GEOMETRIC_SIZES, groups, fill_names):
            if model := build_sized_model(target.models[0], dict.fromkeys(sizes, count), fill):
                yield model
                is_regular = len(fill_names) == 1 or fill not in ("generic", "harmonic")
                if is_regular and (slack := target.compute_slack(model)):
                    slacks.setdefault((sizes, fill), []).append(slack)
    for (sizes, _), history in slacks.items():
        size_names = [str(size) for size in sizes if not is_anonymous_size(size)]
        check_trend(history, f"as {size_names[0] if size_names else 'the size'} grows")
