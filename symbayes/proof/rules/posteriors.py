"""Rules for an unnormalized posterior, and the steps towards its kernel that the prover does not cover."""

from collections.abc import Sequence
from functools import partial

from symbayes.analysis.assumptions import Independence
from symbayes.distributions import find_distribution
from symbayes.expr import (
    ONE,
    TWO,
    ZERO,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
    make_fresh_symbol,
    make_op,
    mul,
    replace_subterm,
    substitute,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_density, as_indexed, as_probability, get_operand
from symbayes.proof.conditions.distributions import iter_assumed_distributions
from symbayes.proof.conditions.supports import iter_assumed_bounds, iter_support_bounds
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES, nest_binders
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, Rule


def _find_posterior_variable(expr: Expr, scope: LocalContext) -> Expr | None:
    """Return the `θ` of `p(θ | ...)` if it is the proportionality variable, and else `None`."""
    match expr:
        case Op("prob", (measure, Op(_, (symbol,)), Op(_, (_, *_)))) if measure in DEFAULT_MEASURES and is_variable(
            symbol
        ):
            return symbol if scope.proportionality_variables == (symbol,) else None
    return None


def _find_conditional_distribution(
    variable: Expr, conditioning_variables: Sequence[Expr], scope: LocalContext
) -> Expr | None:
    """Return the parametric distribution of `variable` whose random parameters are all in `conditioning_variables`.

    Return `None` if there is no such distribution.
    """
    for distribution_expr, parents in iter_assumed_distributions(variable, scope):
        distribution_expr = (
            distribution_expr
            if find_distribution(distribution_expr, scope.shapes)
            else scope.context.expand_definitions(distribution_expr)
        )
        required_variables = (
            symbol for tree in (distribution_expr, *parents) for symbol in scope.get_random_variables(tree)
        )
        if find_distribution(distribution_expr, scope.shapes) and all(
            symbol in conditioning_variables or get_base_symbol(symbol) in conditioning_variables
            for symbol in required_variables
        ):
            return distribution_expr
    return None


def _split_observation(item: Expr) -> tuple[Expr, Expr]:
    """Return the variable and the value of the conditioning `item`."""
    member = as_binder(item).body if is_op(item, "seq") else item
    return (as_binary(member).left, as_binary(member).right) if is_op(member, "eq") else (member, member)


def _apply_bayes_rule(expr: Expr, scope: LocalContext) -> Expr | None:
    if (posterior_variable := _find_posterior_variable(expr, scope)) is None:
        return None
    items, point = as_probability(expr).conditions.args, posterior_variable
    if isinstance(point, Sym) and not any(iter_assumed_distributions(point, scope)):
        posterior_variable = point.with_base_name(point.base_name.upper())  # `p(x | ...)` is the density of `X`.
    scopes = {
        condition: scope.enter_operand(make_op("prod", *condition.args), 1) if is_op(condition, "seq") else scope
        for condition in items
    }
    observations = [
        condition
        for condition in items
        if any(iter_assumed_distributions(_split_observation(condition)[0], scopes[condition]))
    ]
    fixed_variables = [
        symbol
        for condition in items
        if condition not in observations
        for symbol in (_split_observation(condition)[0], get_base_symbol(condition))
        if symbol
    ]
    likelihoods = [
        _find_conditional_distribution(
            _split_observation(condition)[0], (posterior_variable, *fixed_variables), scopes[condition]
        )
        for condition in observations
    ]
    if (
        (prior := _find_conditional_distribution(posterior_variable, fixed_variables, scope)) is None
        or not observations
        or None in likelihoods
    ):
        return None
    factors = [make_op("pdf", posterior_variable, prior)]
    for item, distribution_expr in zip(observations, filter(None, likelihoods), strict=True):
        if not scope.depends_on(distribution_expr, posterior_variable):
            return None  # The distribution does not state how the observation depends on the unknown.
        density = make_op("pdf", _split_observation(item)[1], distribution_expr)
        if is_op(item, "seq"):
            sequence = as_binder(item)
            index = make_fresh_symbol(
                Sym("i"), {*get_free_variables(expr), *walk(distribution_expr)} - {sequence.variable}
            )
            density = make_op("prod", index, substitute(density, {sequence.variable: index}), sequence.domain)
        factors.append(density)
    mentioned_symbols = {get_base_symbol(symbol) for symbol in get_free_variables(mul(*factors))}
    if not all(
        get_base_symbol(_split_observation(condition)[0]) in mentioned_symbols and not is_op(condition, "eq")
        for condition in items
        if condition not in observations
    ):
        return None
    if observations[1:] or is_op(observations[0], "seq"):
        variables = make_conjunction(
            *(condition if is_op(condition, "seq") else _split_observation(condition)[0] for condition in observations)
        )
        if not _is_independent_sample(variables, posterior_variable, scope):
            scope.require_conditions(make_op("independent", variables, make_conjunction(posterior_variable)))
    return substitute(mul(*factors), {posterior_variable: point})


def _expand_supports(joint_density: Expr, scope: LocalContext, *, includes_prior: bool) -> Expr | None:
    """Return `joint_density` as a formula times indicators of the bounds on its variable, or `None` without bounds."""
    if len(scope.proportionality_variables) != 1:
        return None
    [posterior_variable] = scope.proportionality_variables
    assumed_bounds = list(iter_assumed_bounds(posterior_variable, scope))
    indices = {
        bound: [
            index for symbol in get_free_variables(bound) for index in as_indexed(symbol).indices if is_variable(index)
        ]
        for bound in assumed_bounds
    }
    bounds = [bound for bound in assumed_bounds if not indices[bound]]
    products = [
        nest_binders("prod", indices[bound], make_op("indicator", bound)) for bound in assumed_bounds if indices[bound]
    ]
    formulas: list[Expr] = []
    for factor in get_operands(joint_density, "mul"):
        is_sample = is_op(factor, "prod")
        density, inner_scope = (
            (as_binder(factor).body, scope.enter_operand(factor, 1)) if is_sample else (factor, scope)
        )
        is_eligible = is_op(density, "pdf") and (includes_prior or as_density(density).point != posterior_variable)
        if not is_eligible or not (
            support_bounds := list(iter_support_bounds(density, posterior_variable, inner_scope))
        ):
            formulas.append(factor)
        elif (formula := _find_formula_on_support(density, support_bounds, inner_scope)) is None:
            return None
        elif is_sample:
            formulas.append(replace_subterm(factor, (1,), formula))
            products.append(replace_subterm(factor, (1,), _build_indicator(support_bounds)))
        else:
            formulas.append(formula)
            bounds += support_bounds
    indicators = [*([_build_indicator(bounds)] if bounds else []), *products]
    return Op("mul", (mul(*formulas), *indicators)) if indicators else None


def _find_formula_on_support(density: Expr, bounds: Sequence[Expr], scope: LocalContext) -> Expr | None:
    """Return the formula of the named `density`, if `bounds` and the assumptions put its point in the support."""
    point, distribution_expr = density.args
    parametric = find_distribution(distribution_expr, scope.shapes)
    assert parametric is not None
    assert parametric.support is not None
    lower, upper = parametric.support.args
    present_bounds = {bound.args for bound in bounds}
    unchecked_bounds = [pair for pair in ((lower, point), (point, upper)) if pair not in present_bounds]
    is_integer = not parametric.is_discrete or scope.entails(make_op("in", point, make_op("integers")))
    return (
        parametric.density(point) if is_integer and all(scope.is_at_most(*pair) for pair in unchecked_bounds) else None
    )


def _build_indicator(bounds: Sequence[Expr]) -> Expr:
    return make_op("indicator", make_conjunction(*bounds, spelling="comma") if len(bounds) > 1 else bounds[0])


def make_support_rule(*, includes_prior: bool) -> ComputedRule:
    """Return the rule that makes the support of a posterior explicit, including the prior's only if
    `includes_prior`.
    """
    reason = "A density is zero outside its support"
    return ComputedRule("support", partial(_expand_supports, includes_prior=includes_prior), reason, ())


def _is_independent_sample(variables: Expr, posterior_variable: Expr, scope: LocalContext) -> bool:
    return any(
        independence.op_name in ("iid", "independent")
        and scope.are_ac_equal(independence.sides[0], variables)
        and independence.conditions.args == (posterior_variable,)
        for independence in scope.context.select_assumptions(Independence, includes_quantified=False)
    )


def _find_joint_density(expr: Expr, scope: LocalContext) -> Expr | None:
    if (posterior_variable := _find_posterior_variable(expr, scope)) is None:
        return None
    variables = {posterior_variable, *as_probability(expr).conditions.args}
    for assumption in scope.context.assumptions:
        match assumption:
            case Op("eq" | "propto", (Op("prob", (measure, Op(_, items), Op(_, ()))), formula)) if (
                measure in DEFAULT_MEASURES
            ):
                if set(items) == variables:
                    return formula
            case Op("sim", (subject, Op("normal", (mean, Op("matrix") as covariance)), Op(_, ()))):
                items, means = _get_entries(subject), _get_entries(mean)
                if set(items) == variables and len(items) == len(means) == len(covariance.args) == 2:
                    return _build_normal_kernel(items[0] - means[0], items[1] - means[1], covariance, scope)
    return None


def _get_entries(vector: Expr) -> tuple[Expr, ...]:
    if is_op(vector, "matrix"):
        return tuple(entry for row in vector.args for entry in row.args)
    row_vector = get_operand(vector) if is_op(vector, "transpose") else vector
    return row_vector.args if is_op(row_vector, "tuple") else ()


def _build_normal_kernel(u: Expr, v: Expr, covariance: Op, scope: LocalContext) -> Expr:
    """Return the bivariate normal kernel: expanded for scalars `u` and `v`, and in blocks for vectors."""
    a, b, b_transpose, c = _get_entries(covariance)
    if all(map(scope.is_scalar, (u, v))):
        scope.require_conditions(b.equals(b_transpose))
        return make_op("exp", -((c * u**2 - TWO * b * u * v + a * v**2) / (TWO * (a * c - b**2))), spelling="exp")
    deviations = covariance.with_args((make_op("row", u), make_op("row", v)))
    return make_op("exp", -mul(ONE / TWO, deviations.T, covariance ** (-ONE), deviations), spelling="exp")


def make_category_count_rule(index: Expr, categories: Expr) -> ComputedRule:
    """Return the rule that turns a product over observations into one over `categories`, each raised to its count."""

    def group_factors_by_category(expr: Expr, scope: LocalContext) -> Expr | None:
        if not is_op(expr, "prod") or as_binder(expr).conditions or scope.depends_on(expr, index):
            return None
        observation, body, sample = expr.args
        if observation == index:
            return None
        match body:
            case Op("index", (Sym() as weights, value)) if weights != observation:
                base, power, inner_scope = weights[index], make_op("delta", value, index), scope.enter_operand(expr, 1)
                inner_scope.require_conditions(make_op("in", value, categories))
            case Op("prod", (variable, Op("pow", (base, power)), domain)) if variable == index and domain == categories:
                scope.enter_operand(expr, 1).enter_operand(body, 1).require_conditions(make_op("gt", base, ZERO))
            case _:
                return None
        if scope.depends_on(base, observation) or scope.depends_on(categories, observation):
            return None
        return make_op("prod", index, base ** make_op("sum", observation, power, sample), categories)

    example = r"\prod_{i=1}^{n} \prod_{k=1}^{K} p_k^{x_{ik}} = \prod_{k=1}^{K} p_k^{\sum_{i=1}^{n} x_{ik}}"
    return ComputedRule(
        "by-category", group_factors_by_category, "Count how often each category occurs", ((example, "p_k > 0"),)
    )


BAYES_RULE = ComputedRule(
    "prior-times-likelihood",
    _apply_bayes_rule,
    "Bayes' rule: the prior times the likelihood",
    (
        (
            r"p(\theta \mid x) \propto \theta^{a + x - 1} (1 - \theta)^{b - x}",
            r"\theta \sim \mathrm{Beta}(a, b)",
            r"x \mid \theta \sim \mathrm{Bern}(\theta)",
        ),
    ),
    relation="propto",
)
JOINT_DENSITY_RULE = ComputedRule(
    "joint-density",
    _find_joint_density,
    "A conditional density is proportional to the joint one",
    ((r"p(x \mid y) \propto p(y \mid x) p(x)", r"p(x, y) = p(y \mid x) p(x)"),),
    relation="propto",
)
_BLOCK_VECTOR_LATEX = r"\begin{pmatrix} \mathbf{u} \\ \mathbf{v} \end{pmatrix}"
_BLOCK_MATRIX_LATEX = r"\begin{pmatrix} \mathbf{A} & \mathbf{B} \\ \mathbf{B}^\top & \mathbf{C} \end{pmatrix}"
_RESIDUAL_LATEX = r"(\mathbf{u} - \mathbf{B} \mathbf{C}^{-1} \mathbf{v})"
SCHUR_COMPLEMENT_RULE = Rule(
    "schur-complement",
    rf"{_BLOCK_VECTOR_LATEX}^\top {_BLOCK_MATRIX_LATEX}^{{-1}} {_BLOCK_VECTOR_LATEX}"
    rf" = {_RESIDUAL_LATEX}^\top (\mathbf{{A}} - \mathbf{{B}} \mathbf{{C}}^{{-1}}"
    rf" \mathbf{{B}}^\top)^{{-1}} {_RESIDUAL_LATEX}"
    r" + \mathbf{v}^\top \mathbf{C}^{-1} \mathbf{v}",
    "Invert the blocks by the Schur complement of ${\\mathbf{C}}$",
    defined=r"\mathbf{C} \succ 0",
)

RULES = (
    BAYES_RULE,
    JOINT_DENSITY_RULE,
    SCHUR_COMPLEMENT_RULE,
    make_category_count_rule(Sym("k"), make_op("range", ONE, Sym("K"))),
)
