"""State an optimization problem as a claim, with its variables, constraints and domain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symbayes import prover
from symbayes.analysis import Context
from symbayes.analysis.conventions import ENTRY_INDEX_BASE_NAMES
from symbayes.distributions import find_distribution
from symbayes.expr import (
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    SymbayesError,
    get_base_symbol,
    get_free_variables,
    get_operands,
    get_subterm,
    is_op,
    is_variable,
    make_conjunction,
    make_entry,
    make_fresh_symbol,
    make_op,
    substitute,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_density, split_quantifier
from symbayes.proof import Derivation, LocalContext
from symbayes.proof.conditions.convexity import find_interior, iter_domain_constraints, iter_smoothness_conditions
from symbayes.proof.rules.densities import ASSUMED_DISTRIBUTION_RULE
from symbayes.proof.rules.optimality import OBJECTIVE_POSITION, build_lagrangian
from symbayes.simplify.monomial import Monomial
from symbayes.tactics.evaluation import evaluate_derivation
from symbayes.tactics.messages import format_bounds
from symbayes.tactics.optimization.equations import get_unknown_variable
from symbayes.tactics.tacticals import repeat_tactics


def get_decision_variable(unknown: Expr, objective: Expr, scope: LocalContext) -> Expr:
    """Return the variable to optimize: the whole vector for `w_i`, or for a `w` that occurs only with an index."""
    variable, objective_variables = (
        get_unknown_variable(unknown),
        get_free_variables(scope.context.expand_definitions(objective)),
    )
    if scope.is_scalar(variable):
        match variable:
            case Sym() if variable not in objective_variables and variable in map(get_base_symbol, objective_variables):
                return variable.bold
            case Op("index", (Sym() as base, Sym() as index)) if index not in objective_variables:
                return (scope.shapes.find_entry(variable) or [base.bold])[0]
    return variable


def make_general_entry(derivation: Derivation, vector: Expr) -> Expr:
    """Return an entry of `vector` at an index that the problem does not use."""
    return make_entry(
        vector,
        make_fresh_symbol(Sym("i"), derivation.scope.get_used_symbols(derivation.current_expr), ENTRY_INDEX_BASE_NAMES),
    )


def find_constrained_unknowns(objective: Expr, unknowns: Sequence[Expr], scope: LocalContext) -> list[Expr]:
    """Return the additional variable that must vary, if the constraints would otherwise determine all of `unknowns`.

    Raise `SymbayesError` if the constraints determine `unknowns` and no single variable of `objective` can be selected.
    """
    variables = [get_decision_variable(unknown, objective, scope) for unknown in unknowns]
    constraints = _collect_constraints(variables, scope)
    are_scalars = all(isinstance(item, Sym) and not item.is_bold and scope.is_scalar(item) for item in variables)
    if len(constraints) < len(variables) or not are_scalars:
        return []
    other_variables = (
        free_variable
        for constraint in constraints
        for free_variable in get_free_variables(constraint)
        if free_variable not in variables
    )
    constrained_variables = [
        free_variable
        for free_variable in dict.fromkeys(other_variables)
        if scope.varies_explicitly_with(objective, free_variable)
    ]
    if len(constrained_variables) != 1 or len(constraints) > len(variables):
        equations_text, variables_text = (", ".join(map(str, items)) for items in (constraints, variables))
        raise SymbayesError(
            f"the constraints {equations_text} determine {variables_text}: list every variable that may vary in `wrt`"
        )
    return constrained_variables


def _collect_constraints(variables: Sequence[Expr], scope: LocalContext) -> list[Expr]:
    """Return the equations and definitions among the assumptions that restrict `variables`."""
    equations = [
        assumption
        for assumption in iter_domain_constraints(Op("tuple", tuple(variables)), scope)
        if is_op(assumption, "eq")
    ]
    definitions = (definition for definition in scope.context.definitions if definition.target in variables)
    return [*equations, *(definition.target.equals(definition.body) for definition in definitions)]


def build_optimality_claim(goal: str, objective: Expr, unknowns: Sequence[Expr], scope: LocalContext) -> Derivation:
    """Start a derivation from the claim that `unknowns` are the `goal` (`argmin` or `argmax`) of `objective`.

    Assumed equations in the unknowns become the constraints.
    """
    decision_variables = tuple(get_decision_variable(unknown, objective, scope) for unknown in unknowns)
    variable = Op("tuple", decision_variables) if decision_variables[1:] else decision_variables[0]
    constraints = _collect_constraints(decision_variables, scope)
    optimum = make_op(
        goal,
        variable,
        objective,
        UNSPECIFIED_DOMAIN,
        *([make_conjunction(*constraints, spelling="comma")] if constraints[1:] else constraints),
    )
    claim = make_op("in", variable, optimum)
    constraint_sides = [constraint.args for constraint in constraints]
    context = Context(
        assumption
        for assumption in scope.context.assumptions
        if split_quantifier(assumption)[0].args not in constraint_sides
    )
    derivation = _expand_probabilistic_terms(Derivation.from_expr(claim, context, build_lagrangian(optimum, scope)))
    objective = get_subterm(derivation.current_expr, OBJECTIVE_POSITION)
    positivity_conditions = [
        make_op("gt", get_unknown_variable(unknown), ZERO) for unknown in unknowns if not is_variable(unknown)
    ]
    return _assume_positive_likelihood(
        _restrict_to_domain(
            derivation,
            [
                *positivity_conditions,
                *_iter_domain_conditions(context.expand_definitions(objective), variable, derivation.scope),
            ],
        )
    )


def _assume_positive_likelihood(derivation: Derivation) -> Derivation:
    """Assume that the constant factors of a likelihood are positive, as they are for any observable data."""
    variable, objective = (
        as_binary(derivation.start).left,
        derivation.context.expand_definitions(get_subterm(derivation.current_expr, OBJECTIVE_POSITION)),
    )
    products = (as_binder(subterm).body for subterm in get_operands(objective, "mul") if is_op(subterm, "prod"))
    constants = (base for body in products for base in Monomial.from_expr(body, derivation.scope).powers)
    conditions = (make_op("gt", base, ZERO) for base in constants if not derivation.scope.varies_with(base, variable))
    if derivation.scope.entails(make_op("gt", objective, ZERO)):
        return derivation
    added_assumptions = [
        condition
        for condition in conditions
        if not derivation.scope.entails(condition) and not derivation.scope.entails_negation(condition)
    ]
    if not added_assumptions or not (scope := derivation.scope.add_assumptions(*added_assumptions)).entails(
        make_op("gt", objective, ZERO)
    ):
        return derivation
    note_text = f"This assumes {format_bounds(added_assumptions)}, so that the objective has a logarithm."
    return replace(derivation, scope=scope).add_note(note_text)


def _expand_probabilistic_terms(derivation: Derivation) -> Derivation:
    """Substitute the assumed formula for each probability, and move the variable out of variances and covariances."""
    subderivation = repeat_tactics(
        derivation.focus_subterm(OBJECTIVE_POSITION),
        lambda current_derivation: current_derivation.try_apply_rule(ASSUMED_DISTRIBUTION_RULE) or current_derivation,
    )
    if any(
        derivation.scope.varies_with(node, as_binary(derivation.start).left)
        for _, node, _ in subderivation.get_subterms("var", "cov")
    ):
        subderivation = evaluate_derivation(subderivation)
    return derivation.lift_steps(subderivation, OBJECTIVE_POSITION)


def _restrict_to_domain(derivation: Derivation, conditions: Sequence[Expr]) -> Derivation:
    """Assume that the variable is interior to its domain and that `conditions` hold, so that the
    objective is smooth.
    """
    variable = as_binary(derivation.start).left
    interior_bounds = (
        bound
        for assumption in iter_domain_constraints(variable, derivation.scope)
        for bound in find_interior(assumption) or ()
    )
    scope = derivation.scope.add_assumptions(
        *(bound for bound in interior_bounds if not derivation.scope.entails(bound))
    )
    added_assumptions: list[Expr] = []
    for condition in conditions:
        if scope.entails_negation(condition):
            raise SymbayesError(f"the objective requires {condition}, which contradicts the assumptions")
        if not scope.entails(condition):
            added_assumptions.append(
                _simplify_condition(
                    condition, get_subterm(derivation.current_expr, OBJECTIVE_POSITION), variable, scope
                )
            )
            scope = scope.add_assumptions(added_assumptions[-1])
    derivation = replace(derivation, scope=scope)
    if not added_assumptions:
        return derivation
    return derivation.add_note(
        f"This assumes {format_bounds(added_assumptions)}, so that the objective is defined and smooth."
    )


def _iter_domain_conditions(objective: Expr, variable: Expr, scope: LocalContext) -> Iterator[Expr]:
    """Yield the conditions that the distributions, logarithms, roots and divisors of `objective` need,
    innermost first.
    """
    for node in walk(objective):
        if (
            is_op(node, "pdf")
            and scope.varies_with(node, variable)
            and (distribution := find_distribution(as_density(node).distribution, scope.shapes))
        ):
            yield from distribution.requirements
            point = as_density(node).point
            if distribution.density(point) != distribution.extended_density(point):
                yield from distribution.get_support_conditions(point)
    conditions = [condition for condition in iter_smoothness_conditions(objective, variable, scope) if condition][::-1]
    yield from (condition for condition in conditions if is_op(condition, "gt"))
    # Poles come last, since a sign condition often excludes them already. A norm is defined where it is 0.
    yield from (
        condition for condition in conditions if is_op(condition, "ne") and not is_op(as_binary(condition).left, "norm")
    )


def _simplify_condition(condition: Expr, objective: Expr, variable: Expr, scope: LocalContext) -> Expr:
    """Return a simpler form of `condition` that loses no optimum of `objective`.

    That is an equivalent one, such as `p < 1` for `1 - p > 0`, or `s > 0` for `s^2 > 0` if `objective` is even in `s`.
    """
    match condition:
        case Op("gt", (Op("add", (bound, Op("neg", (free_variable,)))), Num(0))):
            return make_op("lt", free_variable, bound)
        case Op("ne", (Op("pow", (base, Num())), _)):
            return make_op("ne", base, ZERO)
        case Op("gt", (Op("mul" | "div" | "pow") as quantity, _)):
            dependent_variables = [
                free_variable
                for free_variable in get_free_variables(quantity)
                if scope.varies_with(free_variable, variable)
            ]
            if len(dependent_variables) != 1 or not scope.is_scalar(free_variable := dependent_variables[0]):
                return condition
            positive_scope, negative_scope = (
                scope.add_assumptions(make_op(relation_op, free_variable, ZERO)) for relation_op in ("gt", "lt")
            )
            if positive_scope.entails(condition) and negative_scope.entails_negation(condition):
                return make_op("gt", free_variable, ZERO)
            if positive_scope.entails(condition) and negative_scope.entails(condition):
                is_even = prover.are_equal(objective, substitute(objective, {free_variable: -free_variable}))
                is_symmetric = is_even and not any(iter_domain_constraints(free_variable, scope))
                return make_op("gt" if is_symmetric else "ne", free_variable, ZERO)
    return condition
