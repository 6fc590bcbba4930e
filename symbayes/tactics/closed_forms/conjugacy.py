"""Conjugate updates: multiply the prior by the likelihood, and recognize the kernel."""

from collections.abc import Callable
from contextlib import suppress

from symbayes.analysis.conventions import CATEGORY_COUNT_BASE_NAMES, COUNT_VECTOR_BASE_NAMES
from symbayes.distributions import DISTRIBUTION_SPECS, find_distribution
from symbayes.expr import (
    ONE,
    TWO,
    ZERO,
    Expr,
    Op,
    add,
    contains_op,
    count_nodes,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    make_entry,
    make_op,
    mul,
    replace_subterm,
    rewrite_bottom_up,
)
from symbayes.expr.arithmetic import MINUS_ONE, build_product, get_factors, get_terms, remove_redundancy
from symbayes.expr.views import as_binder, as_density, as_power, as_probability, as_quotient, get_operand
from symbayes.proof import Derivation, InvalidStepError, LocalContext
from symbayes.proof.kernel.errors import suppress_invalid_step
from symbayes.proof.kernel.inferences import apply_symmetry
from symbayes.proof.rules.densities import DENSITY_RULE
from symbayes.proof.rules.posteriors import (
    BAYES_RULE,
    JOINT_DENSITY_RULE,
    SCHUR_COMPLEMENT_RULE,
    make_category_count_rule,
    make_support_rule,
)
from symbayes.proof.spelling import choose_unused_symbol
from symbayes.simplify import expand_expr, simplify_expr
from symbayes.simplify.additions import EULER_NUMBER
from symbayes.simplify.cost import get_cost
from symbayes.simplify.layout import make_exponential
from symbayes.simplify.monomial import Monomial, has_free_variable
from symbayes.tactics.closed_forms.quadratics import complete_square, move_scalars_first, sum_over_range
from symbayes.tactics.closed_forms.sites import group_steps, rewrite_or_reorder_expr
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.tacticals import apply_computed_rule

NORMALIZATION_NOTE = "Both ends are densities, so they are equal."
TRUNCATION_NOTE = "The posterior is this density, restricted to these bounds and normalised again."
KernelRecognizer = Callable[[Derivation, Expr], tuple[Derivation, Expr]]
"""A function that extends a derivation, whose factors all contain the unknown, to a kernel. It returns the extended
derivation and the distribution of that kernel.
"""


def derive_posterior(derivation: Derivation) -> Derivation | None:
    """Derive the current posterior as a named density, or else as its kernel. Return `None` if the current expression
    is not a posterior.
    """
    if (
        not is_op(derivation.current_expr, "prob")
        or (
            joint_derivation := derivation.try_apply_rule(BAYES_RULE, ())
            or derivation.try_apply_rule(JOINT_DENSITY_RULE, ())
        )
        is None
    ):
        return None
    unknown, first_factor = (
        as_probability(derivation.current_expr).targets.args[0],
        get_operands(joint_derivation.current_expr, "mul")[0],
    )
    density = as_density(first_factor) if is_op(first_factor, "pdf") else None
    family = getattr(density.distribution, "name", "") if density and density.point == unknown else "normal"
    family = _PARENT_FAMILIES.get(family, family)
    prior = (
        find_distribution(density.distribution, derivation.scope.shapes) if density and family == "dirichlet" else None
    )
    if prior and prior.length is None and not derivation.assumed:
        return derive_posterior(
            derivation.add_assumptions(
                make_op(
                    "in",
                    prior.arguments[0],
                    make_op("reals", choose_unused_symbol(CATEGORY_COUNT_BASE_NAMES, derivation.scope)),
                )
            )
        )
    if joint_derivation.steps[-1].rule == JOINT_DENSITY_RULE.name and (
        block_derivation := joint_derivation.try_apply_rule(SCHUR_COMPLEMENT_RULE)
    ):
        joint_derivation = block_derivation
    is_truncated = density and is_op(density.distribution, "uniform") and density.distribution.args != (ZERO, ONE)
    if (
        family in _KERNEL_RECOGNIZERS
        and not is_truncated
        and not joint_derivation.try_apply_rule(make_support_rule(includes_prior=False), ())
    ):
        kernel = _reduce_to_kernel(joint_derivation, unknown)
        with suppress_invalid_step():
            return _recognize_density(kernel, unknown, family).add_note(NORMALIZATION_NOTE)
    if (bounded_derivation := joint_derivation.try_apply_rule(make_support_rule(includes_prior=True), ())) is None:
        return _reduce_to_kernel(joint_derivation, unknown).add_note(
            "This kernel was not recognised as a distribution of the prior's family."
        )
    formula = rewrite_bottom_up(bounded_derivation.current_expr.args[0], _expand_denominator)
    bounded_derivation = group_steps(
        bounded_derivation, joint_derivation, expr=replace_subterm(bounded_derivation.current_expr, (0,), formula)
    )
    kernel = _reduce_to_kernel(bounded_derivation.focus_subterm((0,)), unknown)
    for candidate in _TRUNCATED_FAMILIES if derivation.scope.is_scalar(unknown) else ():
        with suppress(InvalidStepError):
            recognized_derivation = _recognize_density(kernel, unknown, candidate)
            if recognized_derivation.conditions == kernel.conditions:
                return _lift_steps(bounded_derivation, recognized_derivation).add_note(TRUNCATION_NOTE)
    return _lift_steps(bounded_derivation, kernel).add_note("This kernel was not recognised as a named distribution.")


def _expand_denominator(node: Expr) -> Expr:
    """Return `node` with a denominator such as the `θ - 0` of a uniform density multiplied out."""
    is_over_difference = is_op(node, "div") and is_op(as_quotient(node).denominator, "add")
    return (
        replace_subterm(node, (1,), simplify_expr(expand_expr(as_quotient(node).denominator)))
        if is_over_difference
        else node
    )


def _reduce_to_kernel(derivation: Derivation, unknown: Expr) -> Derivation:
    """Unfold the densities of the current expression, and drop the factors without `unknown`."""
    unfolded_derivation = _unfold_densities(derivation)
    return _drop_constant_factors(
        unfolded_derivation,
        _select_dependent_factors(unfolded_derivation.current_expr, unknown, derivation.scope),
        unknown,
    )


def _recognize_density(kernel: Derivation, unknown: Expr, family: str) -> Derivation:
    """Extend `kernel` to a density of `family`. Raise `InvalidStepError` if `kernel` does not have that form."""
    extended_derivation, posterior_distribution = _KERNEL_RECOGNIZERS[family](kernel, unknown)
    reason = f"This is the kernel of {_ARTICLE_BY_FAMILY.get(family, 'a')} {DISTRIBUTION_SPECS[family].title} density"
    return _rewrite_as_density(extended_derivation, make_op("pdf", unknown, posterior_distribution), reason)


def _lift_steps(bounded_derivation: Derivation, factor_derivation: Derivation) -> Derivation:
    """Apply the steps of `factor_derivation` to the first factor of `bounded_derivation`. The other factors are
    indicators.
    """
    frame = bounded_derivation.current_expr
    for step in factor_derivation.steps:
        bounded_derivation = bounded_derivation.apply_step(step, (0,), frame)
    return bounded_derivation


_TRUNCATED_FAMILIES = ("beta_law", "gamma_law", "inverse_gamma", "normal")
_PARENT_FAMILIES = {"uniform": "beta_law", "exponential": "gamma_law", "chi_squared": "gamma_law"}
"""The general family of each prior distribution that is a special case of one."""
_ARTICLE_BY_FAMILY = {"inverse_gamma": "an"}


def _rewrite_as_density(derivation: Derivation, density: Expr, reason: str) -> Derivation:
    # Unfolding `density` introduces its normalizing constant as a divisor, so unfold it only if the prover requires
    # that.
    if not is_op(as_density(density).distribution, "dirichlet") and get_free_variables(
        as_density(density).distribution
    ):
        return derivation.apply_algebra(density, reason, relation="propto")
    [step] = apply_computed_rule(Derivation(density, derivation.scope), DENSITY_RULE).steps
    return group_steps(
        derivation.apply_algebra(step.expr, relation="propto").append_step(apply_symmetry(step)), derivation, reason
    )


def _unfold_densities(derivation: Derivation) -> Derivation:
    extended_derivation = derivation
    while densities := extended_derivation.get_subterms("pdf"):
        position, subterm, scope = densities[0]
        if (distribution := find_distribution(as_density(subterm).distribution, scope.shapes)) and DENSITY_RULE.compute(
            subterm, scope
        ) is None:
            scope.require_conditions(*distribution.get_support_conditions(as_density(subterm).point))
        extended_derivation = apply_computed_rule(extended_derivation, DENSITY_RULE, position)
    for _ in range(count_nodes(extended_derivation.current_expr) if extended_derivation is not derivation else 0):
        subterms = reversed(extended_derivation.get_subterms("exp", "pow", "sqrt", "gamma"))
        scalars = (
            occurrence
            for occurrence in subterms
            if occurrence[2].is_scalar(occurrence[1]) and not contains_op(occurrence[1], "det")
        )
        changes = (
            (position, simplified_subterm)
            for position, subterm, scope in scalars
            if (simplified_subterm := _simplify_density(subterm, scope)) != subterm
        )
        if (change := next(changes, None)) is None:
            break
        extended_derivation = extended_derivation.apply_algebra(change[1], position=change[0])
    return (
        derivation
        if extended_derivation is derivation
        else group_steps(
            extended_derivation,
            derivation,
            "Write out the densities",
            remove_redundancy(extended_derivation.current_expr),
        )
    )


def _simplify_density(subterm: Expr, scope: LocalContext) -> Expr:
    """Simplify subterms such as `(c I)^{-1}`, `w - 0` and nested fractions."""

    def simplify_node(node: Expr) -> Expr:
        match node:
            case Op("pow", (Op("mul" | "div") as matrix, power)) if power == MINUS_ONE and contains_op(
                matrix, "identity"
            ):
                scale = build_product(item for item in get_factors(matrix) if not is_op(item, "identity"))
                return (Monomial.from_scalar(scale) ** MINUS_ONE).sorted_expr if scope.is_scalar(scale) else node
            case Op("add", (first_term, Op("neg", (Op("zeros"),)))):
                return first_term
            case Op("exp" | "sqrt", (argument,)) if not scope.has_arrays:
                return node.with_args((min(argument, Monomial.from_scalar(argument).sorted_expr, key=get_cost),))
            case Op("exp", (argument,)):
                return node.with_args((move_scalars_first(argument, scope),))
        return node

    return simplify_expr(rewrite_bottom_up(subterm, simplify_node), scope.context)


def _select_dependent_factors(expr: Expr, unknown: Expr, scope: LocalContext) -> Expr:
    """Return the product of the factors of `expr` that depend on `unknown`, inside indexed products too."""
    dependent_factors: list[Expr] = []
    for factor in get_factors(expr):
        if isinstance(factor, Op) and factor.name == "prod" and scope.depends_on(factor, unknown):
            index, body, domain = factor.args
            dependent_factors.append(factor.with_args((index, _select_dependent_factors(body, unknown, scope), domain)))
        elif _may_contain_constant_factors(factor) and has_free_variable(factor, unknown):
            dependent_factors.append(
                Monomial.from_scalar(rewrite_bottom_up(factor, _rewrite_root_as_power))
                .select_dependent_factors(unknown)
                .sorted_expr
            )
        elif scope.depends_on(factor, unknown):
            dependent_factors.append(factor)
    return build_product(dependent_factors)


def _may_contain_constant_factors(factor: Expr) -> bool:
    """Return whether `factor` is a root or a power of a product, which may contain constant factors."""
    return (contains_op(factor, "sqrt") and not is_op(factor, "exp")) or (
        is_op(factor, "pow") and is_op(as_power(factor).base, "mul")
    )


def _rewrite_root_as_power(node: Expr) -> Expr:
    return get_operand(node) ** (ONE / TWO) if is_op(node, "sqrt") else node


def _drop_constant_factors(derivation: Derivation, expr: Expr, unknown: Expr) -> Derivation:
    if derivation.scope.are_ac_equal(derivation.current_expr, expr):
        return derivation
    return derivation.apply_algebra(expr, f"Drop the factors without {quote_expr(unknown)}", relation="propto")


def _collect_powers(expr: Expr) -> Monomial:
    """Collect one power per base. A product over the data becomes a sum in the exponent."""
    powers: dict[Expr, list[Expr]] = {}
    for base, power in Monomial.from_scalar(rewrite_bottom_up(expr, _rewrite_root_as_power)).powers.items():
        if not is_op(base, "prod"):
            powers.setdefault(base, []).append(power)
            continue
        index, body, domain = base.args
        for inner_base, exponent in Monomial.from_scalar(
            rewrite_bottom_up(body, _rewrite_root_as_power)
        ).powers.items():
            if has_free_variable(inner_base, index):
                raise InvalidStepError("{} is not a power", base)
            powers.setdefault(inner_base, []).append(sum_over_range(exponent, index, domain))
    return Monomial(
        powers={base: _move_numbers_last(simplify_expr(add(*exponents))) for base, exponents in powers.items()}
    )


def _move_numbers_last(expr: Expr) -> Expr:
    return add(*sorted(get_terms(expr), key=lambda term: get_rational(term) is not None))


def _add_number(expr: Expr, number: Expr) -> Expr:
    return simplify_expr(add(expr, number))


def _negate_terms(expr: Expr) -> Expr:
    return simplify_expr(remove_redundancy(add(*(-term for term in get_terms(expr)))))


def _recognize_beta(derivation: Derivation, unknown: Expr) -> tuple[Derivation, Expr]:
    powers = _collect_powers(derivation.current_expr).powers
    bases = (unknown, ONE - unknown)
    if any(base not in bases and has_free_variable(base**power, unknown) for base, power in powers.items()):
        raise InvalidStepError("{} is not the kernel of a beta density", derivation.current_expr)
    expr = mul(*(base ** powers[base] for base in bases if base in powers))
    derivation.scope.require_conditions(make_op("in", unknown, make_op("open_interval", ZERO, ONE)))
    return _add_exponents(derivation, expr), make_op(
        "beta_law", *(_add_number(powers.get(base, ZERO), ONE) for base in bases)
    )


def _recognize_gamma(derivation: Derivation, unknown: Expr, *, is_inverse: bool = False) -> tuple[Derivation, Expr]:
    powers, argument = (
        _collect_powers(derivation.current_expr).powers,
        Monomial.from_scalar(unknown) ** (MINUS_ONE if is_inverse else ONE),
    )
    power = powers.get(unknown, ZERO)
    rate = simplify_expr(
        remove_redundancy(
            add(
                *(
                    -(Monomial.from_scalar(term) / argument).sorted_expr
                    for term in get_terms(powers.get(EULER_NUMBER, ZERO))
                )
            )
        )
    )
    expr = remove_redundancy(
        mul(simplify_expr(unknown**power), make_exponential(-(rate / unknown if is_inverse else mul(rate, unknown))))
    )
    if has_free_variable(rate + power, unknown):
        raise InvalidStepError("{} is not the kernel of a gamma density", derivation.current_expr)
    derivation.scope.require_conditions(make_op("gt", unknown, ZERO))
    shape = _add_number(_negate_terms(power), MINUS_ONE) if is_inverse else _add_number(power, ONE)
    return _add_exponents(derivation, expr), make_op("inverse_gamma" if is_inverse else "gamma_law", shape, rate)


def _recognize_dirichlet(derivation: Derivation, unknown: Expr) -> tuple[Derivation, Expr]:
    prior, likelihood = get_operands(
        next(step.expr for step in derivation.steps if step.rule == BAYES_RULE.name), "mul"
    )[:2]
    index, body, categories = get_operands(derivation.current_expr, "mul")[0].args
    is_sample = is_op(likelihood, "prod")
    point, distribution = (as_binder(likelihood).body if is_sample else likelihood).args
    if len(get_operands(derivation.current_expr, "mul")) != 2 or (is_op(distribution, "categorical") and not is_sample):
        raise InvalidStepError("the likelihood {} is not that of one sample", likelihood)
    counts = make_op("sum", as_binder(likelihood).variable, point, as_binder(likelihood).domain) if is_sample else point
    previous_derivation, derivation = (
        derivation,
        apply_computed_rule(derivation, make_category_count_rule(index, categories), (1,)) if is_sample else derivation,
    )
    count = as_power(as_binder(derivation.current_expr.args[1]).body).exponent
    if is_op(distribution, "categorical"):
        counts = choose_unused_symbol(COUNT_VECTOR_BASE_NAMES, derivation.scope).bold
        derivation = derivation.define_variable(count_variable := make_entry(counts, index), count)
        reason = f"Category {quote_expr(index)} occurs {quote_expr(count_variable.equals(count))} times"
        derivation, count = (
            group_steps(
                derivation.apply_definition(
                    replace_subterm(derivation.current_expr, (1, 1, 1), count_variable), reason
                ),
                previous_derivation,
                reason,
            ),
            count_variable,
        )
    expr = make_op(
        "prod", index, as_power(body).base ** _move_numbers_last(add(as_power(body).exponent, count)), categories
    )
    return _add_exponents(derivation, expr), make_op("dirichlet", as_density(prior).distribution.args[0] + counts)


def _recognize_normal(derivation: Derivation, unknown: Expr) -> tuple[Derivation, Expr]:
    if is_op(derivation.current_expr, "exp") and is_op(
        get_operand(derivation.current_expr), "add", "neg", "mul", "div"
    ):
        return complete_square(derivation, unknown)
    exponents = []
    for factor in get_operands(derivation.current_expr, "mul"):
        factor_body = as_binder(factor).body if is_op(factor, "prod") else factor
        if not is_op(factor_body, "exp"):
            raise InvalidStepError("{} is not an exponential", factor)
        exponents.append(
            get_operand(factor_body)
            if factor_body is factor
            else make_op("sum", as_binder(factor).variable, get_operand(factor_body), as_binder(factor).domain)
        )
    exponential = make_op("exp", add(*map(_move_sign_out_of_sum, exponents)), spelling="exp")
    return complete_square(_add_exponents(derivation, exponential), unknown)


def _move_sign_out_of_sum(expr: Expr) -> Expr:
    match expr:
        case Op("sum", (index, Op("neg", (body,)), domain, *_)):
            return -expr.with_args((index, body, domain))
    return expr


def _add_exponents(derivation: Derivation, expr: Expr) -> Derivation:
    is_summed = contains_op(derivation.current_expr, "prod") and not contains_op(expr, "prod")
    return rewrite_or_reorder_expr(
        derivation, expr, "Add the exponents" + ", so the product over the data becomes a sum" * is_summed
    )


_KERNEL_RECOGNIZERS: dict[str, KernelRecognizer] = {
    "beta_law": _recognize_beta,
    "gamma_law": _recognize_gamma,
    "inverse_gamma": lambda derivation, unknown: _recognize_gamma(derivation, unknown, is_inverse=True),
    "dirichlet": _recognize_dirichlet,
    "normal": _recognize_normal,
}
