"""Extract the assumptions that declare a distribution: by name, by a pmf or pdf, by a joint pdf, or by a CDF."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from symbayes.analysis import is_probabilistic, iter_statements
from symbayes.analysis.assumptions import Assumption, DistributedAs, Equation, Independence, classify_assumption
from symbayes.analysis.symbols import Family, get_family, iter_list_items
from symbayes.distributions import DISTRIBUTION_SPECS
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_variables,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
    make_op,
    walk,
)
from symbayes.expr.views import (
    as_binary,
    as_binder,
    as_bounds,
    as_density,
    as_distributed,
    as_indexed,
)
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.probability.analysis.views import as_formula
from symbayes.model_finder.sampling.domains import list_restrictions

REAL_LINE = make_op("open_interval", -INFINITY, INFINITY)
_DISCRETE_SET_OPS = ("range", "set", "naturals", "integers")


@dataclass(frozen=True)
class Declaration(Assumption):
    """`variable | parents ~ distribution` under `measure`, in whichever notation `source` states it.

    `statement` is a `declaration` node of these four fields, so that indices can be substituted in it.
    """

    measure: Expr
    variable: Expr
    parents: Expr
    distribution: Expr


def flatten_quantifier(assumption: Assumption) -> Assumption:
    """Return `assumption` with each chain in its quantifier, such as `0 < x < 1`, split into single conditions."""
    conditions = tuple(statement for chain in assumption.quantifier for statement in iter_statements(chain))
    return replace(assumption, quantifier=conditions)


def is_index_range(condition: Expr) -> bool:
    return is_op(condition, "in") and is_op(as_binary(condition).right, "range", "set")


def is_discrete(distribution: Expr) -> bool:
    """Return whether `distribution`, which is named or a `formula`, is discrete."""
    assert isinstance(distribution, Op)
    return (
        any(is_op(region, *_DISCRETE_SET_OPS) for region in as_formula(distribution).regions)
        if distribution.name == "formula"
        else DISTRIBUTION_SPECS[distribution.name].is_discrete
    )


def may_have_heavy_tails(distribution: Expr) -> bool:
    """Return whether some moments of `distribution`, which is named or a `formula`, may not exist."""
    assert isinstance(distribution, Op)
    if distribution.name != "formula":
        return DISTRIBUTION_SPECS[distribution.name].has_heavy_tails
    point, density, _ = as_formula(distribution)
    if is_mixture(point, density):
        return any(is_op(node, *DISTRIBUTION_SPECS) and may_have_heavy_tails(node) for node in walk(density))
    return True


def is_mixture(point: Expr, density: Expr) -> bool:
    """Return whether `density` is a sum of named densities at `point`, with weights that do not depend on `point`."""
    if is_op(density, "add", "sum"):
        terms = density.args if is_op(density, "add") else (as_binder(density).body, *as_binder(density).conditions)
        return all(is_mixture(point, term) for term in terms)
    dependent_factors = [factor for factor in get_operands(density, "mul") if point in get_free_variables(factor)]
    return (
        len(dependent_factors) == 1
        and is_op(dependent_factors[0], "pdf")
        and as_density(dependent_factors[0]).point == point
        and is_op(as_density(dependent_factors[0]).distribution, *DISTRIBUTION_SPECS)
    )


def _make_formula_distribution(point: Expr, density: Expr, regions: Sequence[Expr]) -> Op:
    """Return the distribution with the pmf or pdf `density` in `point`, on the intersection of `regions`."""
    return Op("formula", (point, density, *(regions or [REAL_LINE])))


def extract_declarations(rv_table: RandomVariableTable, assumption: Assumption) -> list[Declaration]:
    """Return the declarations that `assumption` makes, or `[]` if one of them is unsupported."""
    declarations = list(_iter_declarations(rv_table, assumption))
    return declarations if all(_is_supported_declaration(rv_table, declaration) for declaration in declarations) else []


def _is_supported_declaration(rv_table: RandomVariableTable, declaration: Declaration) -> bool:
    variable, distribution = declaration.variable, declaration.distribution
    indices = {index for node in walk(distribution) if is_op(node, "index") for index in as_indexed(node).indices}
    return (
        all(map(rv_table.find_variable, iter_list_items([variable])))
        and (is_variable(variable) or is_op(distribution, "normal", "multinomial", "dirichlet"))
        and not any(index in rv_table.shapes.labels and rv_table.find_variable(index) for index in indices)
    )


def _make_declaration(
    source: Expr, quantifier: Sequence[Expr], measure: Expr, variable: Expr, parents: Expr, distribution: Expr
) -> Declaration:
    fields = (measure, variable, parents, distribution)
    return Declaration(source, Op("declaration", fields), tuple(quantifier), *fields)


def _iter_declarations(rv_table: RandomVariableTable, assumption: Assumption) -> Iterator[Declaration]:
    source, quantifier = assumption.source, assumption.quantifier
    match assumption:
        case DistributedAs(variable=variable, distribution=declared_distribution) if variable not in rv_table.measures:
            if (
                distribution := declared_distribution
                if is_op(declared_distribution, *DISTRIBUTION_SPECS)
                else _find_defined_density(rv_table, declared_distribution)
            ):
                parents = as_distributed(assumption.statement).conditions
                yield _make_declaration(source, quantifier, DEFAULT_MEASURE, variable, parents, distribution)
        case Equation(left=Op("prob", (measure, targets, parents))):
            value = rv_table.symbol_table.expand_definitions(assumption.right)
            sides = [item.args if is_op(item, "eq", "le", "gt") else (item, item) for item in targets.args]
            if is_probabilistic(value) or not all(
                rv_table.find_variable(subject) and not rv_table.symbol_table.denotes_event(subject)
                for subject, _ in sides
            ):
                return
            if len(sides) == 2 and not any(is_op(item, "le", "gt") for item in targets.args):
                for factor in _factorize_joint_density(sides, parents, value, quantifier):
                    yield _make_declaration(source, (), measure, *factor)
            elif len(sides) == 1 and (
                distribution := _find_declared_distribution(
                    rv_table, measure, targets.args[0], parents, value, quantifier
                )
            ):
                variable, point = sides[0]
                remaining_conditions = [condition for condition in quantifier if not _get_regions(point, [condition])]
                yield _make_declaration(source, remaining_conditions, measure, variable, parents, distribution)


def _find_defined_density(rv_table: RandomVariableTable, distribution: Expr) -> Expr | None:
    """Return the distribution of `X ~ f` if the function `f` is defined, and else `None`."""
    for definition in rv_table.symbol_table.context.definitions:
        if (
            get_base_symbol(definition.target) == get_base_symbol(distribution)
            and is_op(definition.target, "call")
            and len(definition.parameters) == 1
        ):
            (point,) = definition.parameters
            return _make_formula_distribution(
                point,
                definition.body,
                _get_regions(point, flatten_quantifier(classify_assumption(definition.assumption)).quantifier),
            )
    return None


def _find_declared_distribution(
    rv_table: RandomVariableTable, measure: Expr, target: Expr, conditions: Expr, value: Expr, scope: Sequence[Expr]
) -> Expr | None:
    """Return the distribution that `P(target | conditions) = value` declares, or `None` if it is incomplete."""
    subject, point = target.args if is_op(target, "eq", "le", "gt") else (target, target)
    assumptions = rv_table.symbol_table.context.assumptions
    if is_op(target, "eq") and point == ONE and make_op("in", subject, make_op("set", ZERO, ONE)) in assumptions:
        condition_values = {as_binary(item).right if is_op(item, "eq") else item for item in conditions.args}
        return make_op("bernoulli", value) if condition_values & set(get_free_variables(value)) else None
    if (
        not is_variable(point)
        or get_family(point) in rv_table.value_enumerations
        or len(point.args) > len(subject.args)
    ):
        return None
    if (
        is_op(value, "pdf")
        and as_density(value).point == point
        and is_op(as_density(value).distribution, *DISTRIBUTION_SPECS)
    ):
        return as_density(value).distribution
    scoped_regions = _get_regions(point, scope)
    if (not scoped_regions and point not in get_free_variables(value)) or any(
        is_op(node, "call") and point in walk(node) for node in walk(value)
    ):
        return None
    axis = rv_table.shapes.infer_index_range(point, value)
    regions = scoped_regions or _get_regions(point, assumptions) or ([make_op("range", *axis)] if axis else [])
    is_discrete_support = any(is_op(region, *_DISCRETE_SET_OPS) for region in regions)
    if is_op(target, "le", "gt"):
        if is_discrete_support or contains_op(value, "floor", "ceil"):
            return None
        derivative = make_op("deriv", value, point)
        return _make_formula_distribution(point, derivative if is_op(target, "le") else -derivative, regions)
    is_count = any(is_op(node, "factorial", "binom") and point in get_free_variables(node) for node in walk(value))
    if any(
        is_op(node, "pdf")
        and as_density(node).point == point
        and is_op(as_density(node).distribution, *DISTRIBUTION_SPECS)
        and is_discrete(as_density(node).distribution)
        for node in walk(value)
    ):
        return _make_formula_distribution(point, value, regions if is_discrete_support else [Op("naturals")])
    is_mass = subject != point and measure != DEFAULT_MEASURE and rv_table.measures[measure] == DEFAULT_MEASURE
    if not is_discrete_support and any(
        is_op(node, "index") and point in as_indexed(node).indices for node in walk(value)
    ):
        return None
    if not is_discrete_support and (is_count or is_mass):
        return (
            _make_formula_distribution(point, value, [*regions, Op("integers" if regions else "naturals")])
            if regions or is_count
            else None
        )
    return _make_formula_distribution(point, value, regions)


def _factorize_joint_density(
    sides: Sequence[tuple[Expr, ...]], conditions: Expr, value: Expr, scope: Sequence[Expr]
) -> Iterator[tuple[Expr, Expr, Expr]]:
    """Yield the variable, parents and distribution of `X` and of `Y` given `X`, for `f(x, y) = value` on `scope`."""
    (x_variable, x), (y_variable, y) = sides
    x_regions, y_regions = _get_regions(x, scope), _get_regions(y, scope)
    if not (isinstance(x, Sym) and isinstance(y, Sym) and x_regions and len(y_regions) == 1) or any(
        map(is_index_range, scope)
    ):
        return
    if not all(is_op(region, "interval", "open_interval") for region in (*x_regions, *y_regions)):
        return
    # If y is a bound of x, the marginal support of x extends to the corresponding bound of y.
    x_bounds = [
        bound if y not in get_free_variables(bound) else y_regions[0].args[side] if bound == y else None
        for side, bound in enumerate(x_regions[0].args)
    ]
    if len(x_regions) > 1 or any(bound is None or x in get_free_variables(bound) for bound in x_bounds):
        return
    marginal = make_op("integral", y, value, y_regions[0])
    yield (
        x_variable,
        conditions,
        _make_formula_distribution(x, marginal, [Op("interval", tuple(filter(None, x_bounds)))]),
    )
    y_conditions = make_conjunction(conditions, x_variable if x_variable == x else x_variable.equals(x))
    yield y_variable, y_conditions, _make_formula_distribution(y, value / marginal, y_regions)


def _get_regions(point: Expr, conditions: Iterable[Expr]) -> list[Expr]:
    """Return the sets to which `conditions` restrict `point`, with a lower and an upper bound merged
    into one interval.
    """
    regions = [
        restriction.region
        for condition in conditions
        for restriction in list_restrictions(condition)
        if restriction.variable == point
    ]
    regions = [REAL_LINE if is_op(region, "reals") else region for region in regions]
    if len(regions) == 2 and all(is_op(region, "interval", "open_interval") for region in regions):
        lower_region, upper_region = sorted(regions, key=lambda region: as_bounds(region).upper != INFINITY)
        if as_bounds(lower_region).upper == INFINITY and as_bounds(upper_region).lower == -INFINITY:
            is_open = is_op(lower_region, "open_interval") or is_op(upper_region, "open_interval")
            return [
                make_op(
                    "open_interval" if is_open else "interval",
                    as_bounds(lower_region).lower,
                    as_bounds(upper_region).upper,
                )
            ]
    return regions


def propagate_iid_declarations(
    rv_table: RandomVariableTable, declarations: Sequence[Declaration], independences: Iterable[Independence]
) -> list[Declaration]:
    """Return declarations that copy the distribution of one variable to those identically distributed with it."""
    propagated_declarations = []
    for iid_assumption in (independence for independence in independences if independence.op_name == "iid"):
        members = list(iter_list_items(iid_assumption.sides[0].args))
        families = set(map(rv_table.find_variable, members))
        matching_declarations = [
            declaration for declaration in declarations if rv_table.find_variable(declaration.variable) in families
        ]
        if len(matching_declarations) != 1 or matching_declarations[0].parents not in (
            iid_assumption.conditions,
            EMPTY_CONJUNCTION,
        ):
            continue
        (source_declaration,) = matching_declarations
        has_free_index = any(map(get_free_variables, as_indexed(source_declaration.variable).indices))
        propagated_declarations += [
            _make_declaration(
                iid_assumption.source,
                (),
                source_declaration.measure,
                member,
                source_declaration.parents,
                source_declaration.distribution,
            )
            for member in members
            if member != source_declaration.variable
            and not (
                has_free_index and rv_table.find_variable(member) == rv_table.find_variable(source_declaration.variable)
            )
        ]
    return propagated_declarations


def propagate_densities_to_data_points(
    rv_table: RandomVariableTable, densities: Sequence[Declaration], declarations: Sequence[Declaration]
) -> list[Declaration]:
    """Return declarations that apply each formula for `p(x)` in `densities` to the data points `x_i` too."""
    declared_families = {rv_table.find_variable(declaration.variable) for declaration in declarations}
    declaration_by_family: dict[Family | None, Declaration] = {}
    for density in densities:
        for measure, targets, parents in (node.args for node in rv_table.symbol_table.probabilities):
            match targets.args:
                case [Op("index", (base, *indices)) as point] if (measure, base, parents) == (
                    density.measure,
                    density.variable,
                    density.parents,
                ) and (family := rv_table.find_variable(point)) not in declared_families:
                    member = point.with_args((base, *map(Sym, "ijk"[: len(indices)])))
                    declaration_by_family[family] = _make_declaration(
                        density.source, density.quantifier, measure, member, parents, density.distribution
                    )
    return list(declaration_by_family.values())
