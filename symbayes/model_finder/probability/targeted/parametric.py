"""Heavy-tailed and very wide distributions for abstract variables, which no small table can represent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from flint import fmpq

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    Expr,
    Op,
    Sym,
    get_rational,
    is_op,
    make_conjunction,
    make_number,
    make_op,
)
from symbayes.expr.views import as_power
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.probability.analysis.constants import find_constants, get_largest_ratio
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.probability.construction.sampled_space import SampledSpace, suspend_evaluation
from symbayes.model_finder.probability.construction.support_constraints import collect_support_constraints
from symbayes.model_finder.probability.construction.supports import SupportConstraints
from symbayes.model_finder.probability.grounding.factorization import Factorization
from symbayes.model_finder.probability.grounding.joint import Copula
from symbayes.model_finder.probability.semantics.statements import holds_almost_surely
from symbayes.model_finder.probability.targeted.couplings import sample_copula
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, Scalar, is_infinite, to_fraction

type ProblemSpecializer = Callable[[Sequence[Expr]], Callable[[Model], Factorization]]
"""A function that returns the factorization function of the problem with additional assumptions."""
type DeclarationBuilder = Callable[[Expr], Expr]
"""A function that returns the assumption that declares the distribution of a variable."""

MAX_TAIL_INDEX = 50
MAX_SUMMED_SUPPORT_SIZE = 2500
_POINT_SYMBOL = Sym("u")


class ParametricSpace(SampledSpace):
    """A space for a problem with additional assumptions.

    Validation also checks the tabular assumptions of `original_factorization`.
    """

    def __init__(
        self, model: Model, get_factorization: Callable[[Model], Factorization], original_factorization: Factorization
    ) -> None:
        super().__init__(model, get_factorization, model.seed, "simple")
        self._original_factorization = original_factorization

    def satisfies_assumptions(self, model: Model) -> bool:
        return (
            super().satisfies_assumptions(model)
            and all(holds_almost_surely(model, statement) for statement in self._original_factorization.restrictions)
            and all(map(model.is_true, _get_numeric_assumptions(self._original_factorization)))
        )


def _get_numeric_assumptions(factorization: Factorization) -> tuple[Expr, ...]:
    return (*(equation.statement for equation in factorization.equations), *factorization.checks)


def iter_parametric_models(initial_model: Model, specialize_problem: ProblemSpecializer) -> Iterator[Model]:
    """Yield unsolved models at the values of `initial_model`.

    In each model, all abstract variables have the same named distribution.
    """
    space = initial_model.space
    assert isinstance(space, SampledSpace)
    rv_table, factorization, grounding = space.rv_table, space.factorization, space.grounding
    if (
        rv_table.symbol_table.events
        or rv_table.random_sizes
        or rv_table.value_sets
        or len(set(rv_table.measures.values())) > 1
    ):
        return
    with suspend_evaluation(initial_model, space):
        # An assumption about every value of a variable cannot be validated on an infinite support.
        if grounding.analyze_dependence(
            initial_model, grounding.all_aliases, (), _get_numeric_assumptions(factorization)
        ).key_by_alias:
            return
        constraints = list(
            collect_support_constraints(initial_model, grounding, grounding.tabular_keys, factorization).values()
        )
    if any(
        variable_constraints.shape != (1, 1) or variable_constraints.domain.choices is not None
        for variable_constraints in constraints
    ):
        return
    families = dict.fromkeys((key[0], len(key) - 1) for key in grounding.tabular_keys)
    subjects = [
        symbol[tuple(map(Sym, "ijk"[:index_count]))] if index_count else symbol for symbol, index_count in families
    ]
    hints = {
        key: value
        for key, value in initial_model.values.items()
        if (key[0], len(key) - 1) not in rv_table.variable_by_family
    }
    strictest_constraints = max(
        constraints,
        key=lambda variable_constraints: (
            variable_constraints.domain.is_bounded
            + len(variable_constraints.means)
            + (variable_constraints.variance is not None)
        ),
    )
    for make_declaration in _iter_distributions(rv_table, strictest_constraints):
        initial_model.budget.consume_cost(20 * len(rv_table.nodes))
        get_factorization = specialize_problem(list(map(make_declaration, subjects)))
        for is_coupled in (False, True)[: len(grounding.tabular_keys)]:
            model = Model(initial_model.analysis, initial_model.seed, initial_model.profile, hints)
            with suppress(NoValueError):
                model.space = parametric_space = ParametricSpace(model, get_factorization, factorization)
                joint = parametric_space.get_joint(model)
                parametric_space.copula = (
                    sample_copula(joint, Q_ONE, len(joint.nodes), model.make_rng())
                    if is_coupled
                    else Copula((), Q_ZERO)
                )
                yield model


def _iter_distributions(rv_table: RandomVariableTable, constraints: SupportConstraints) -> Iterator[DeclarationBuilder]:
    if rv_table.features.has_finiteness_claim or any(is_op(node, "limit") for node in rv_table.nodes):
        exponents = (get_rational(as_power(node).exponent) or 0 for node in rv_table.nodes if is_op(node, "pow"))
        tail_indices = sorted(
            {1, 2, 3, 4, *(int(exponent) for exponent in exponents if 1 < exponent <= MAX_TAIL_INDEX)}
        )
        yield from filter(None, (_find_heavy_tailed_distribution(constraints, index) for index in tail_indices))
    largest_ratio = get_largest_ratio(find_constants(rv_table.symbol_table.claims)).ceil()
    if rv_table.features.has_inequality and not rv_table.continuous_families and largest_ratio > 1:
        lower, upper = constraints.domain.integer_bounds
        lower = min(1, upper or 1) if lower is None else lower
        if any(is_op(node, "entropy") for node in rv_table.nodes):
            support_upper = (
                make_op("pow", 10, 6 + min(int(largest_ratio), 2000)) if upper is None else make_number(upper)
            )
            yield _declare_named_distribution(make_op("discrete_uniform", make_number(lower), support_upper))
        elif 100 < largest_ratio <= MAX_SUMMED_SUPPORT_SIZE // 2 and rv_table.binders and upper is None:
            yield _declare_named_distribution(
                make_op("discrete_uniform", make_number(lower), make_number(lower + 2 * int(largest_ratio)))
            )


def _find_heavy_tailed_distribution(constraints: SupportConstraints, tail_index: int) -> DeclarationBuilder | None:
    """Return a distribution within `constraints` whose moments are finite only below the order
    `tail_index`, or `None`.
    """
    domain = constraints.domain
    if domain.is_integer:
        lower = max(domain.integer_bounds[0] or 1, 1)
        survival_values = [make_op("pow", lower / point, tail_index) for point in (_POINT_SYMBOL, _POINT_SYMBOL + ONE)]
        return _declare_density(survival_values[0] - survival_values[1], make_op("range", lower, INFINITY))
    if not (is_infinite(domain.lower) or is_infinite(domain.upper)):
        return (
            _declare_named_distribution(make_op("uniform", *map(_make_constant, domain.interval[:2])))
            if tail_index == 1
            else None
        )
    if tail_index <= (2 if constraints.variance is not None else 1 if constraints.means else 0):
        return None
    if domain.is_bounded:
        return _declare_lomax_distribution(constraints, tail_index)
    student_distribution, mean = make_op("student_t", tail_index), constraints.means[0] if constraints.means else Q_ZERO
    if constraints.variance is None and not mean:
        return _declare_named_distribution(student_distribution)
    scale = (
        ONE
        if constraints.variance is None
        else make_op("sqrt", _make_constant(constraints.variance * fmpq(tail_index - 2, tail_index)))
    )
    density = make_op("pdf", (_POINT_SYMBOL - _make_constant(mean)) / scale, student_distribution) / scale
    return _declare_density(density, make_op("open_interval", -INFINITY, INFINITY))


def _declare_lomax_distribution(constraints: SupportConstraints, tail_index: int) -> DeclarationBuilder:
    """Return a Pareto distribution that starts at the finite bound of the domain of `constraints` and has its mean."""
    is_bounded_below = is_infinite(constraints.domain.upper)
    bound = constraints.domain.lower if is_bounded_below else constraints.domain.upper
    scale = _make_constant(abs(constraints.means[0] - bound) * (tail_index - 1)) if constraints.means else ONE
    distance = _POINT_SYMBOL - _make_constant(bound) if is_bounded_below else _make_constant(bound) - _POINT_SYMBOL
    density = tail_index * make_op("pow", scale, tail_index) / make_op("pow", distance + scale, tail_index + 1)
    bounds = (_make_constant(bound), INFINITY) if is_bounded_below else (-INFINITY, _make_constant(bound))
    return _declare_density(density, make_op("open_interval", *bounds))


def _make_constant(value: Scalar) -> Expr:
    return make_number(to_fraction(value))


def _declare_named_distribution(distribution: Expr) -> DeclarationBuilder:
    return lambda subject: Op("sim", (subject, distribution, EMPTY_CONJUNCTION))


def _declare_density(density: Expr, support: Expr) -> DeclarationBuilder:
    def make_declaration(subject: Expr) -> Expr:
        statement = Op(
            "prob", (DEFAULT_MEASURE, make_conjunction(subject.equals(_POINT_SYMBOL)), EMPTY_CONJUNCTION)
        ).equals(density)
        return make_op("for", statement, make_op("in", _POINT_SYMBOL, support))

    return make_declaration
