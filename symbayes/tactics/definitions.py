"""Unfold and fold the variables that the assumptions define."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from symbayes import prover
from symbayes.analysis import Definition
from symbayes.expr import (
    ONE,
    Expr,
    Op,
    Sym,
    count_nodes,
    get_base_symbol,
    get_free_variables,
    is_op,
    make_fresh_symbol,
    make_op,
    mul,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.expr.views import as_binder, as_indexed
from symbayes.proof import Derivation, InvalidStepError, LocalContext
from symbayes.simplify.monomial import Monomial
from symbayes.simplify.normalization import expand_terms, is_addition, normalize_expr, rewrite_in_scope, sum_monomial
from symbayes.simplify.polynomial import add_monomials, split_monomials
from symbayes.simplify.scope import Scope
from symbayes.tactics.messages import format_list, quote_expr
from symbayes.tactics.rewriting import try_rewrite_subterm

FractionPattern = tuple[Monomial, Expr]
"""A fraction and the expression in defined variables that equals it."""


def describe_definitions(defined_variables: Sequence[Expr]) -> str:
    """Return the reason for using the definitions of `defined_variables`. Indices are kept, since `N` may differ from
    `N_k`.
    """
    labels = (
        defined_variable if is_op(defined_variable, "index") else get_base_symbol(defined_variable) or defined_variable
        for defined_variable in defined_variables
    )
    return f"Definition of {format_list(map(quote_expr, labels))}"


def unfold_definitions(derivation: Derivation, variable: Expr) -> Derivation:
    """Unfold every defined variable that depends on `variable`."""
    defined_variables: list[Expr] = []

    def unfold_node(node: Expr) -> Expr:
        body = derivation.context.unfold_definition(node)
        if body is None or not derivation.scope.varies_with(body, variable):
            return node
        defined_variables.append(node)
        return rewrite_bottom_up(body, unfold_node)

    new_expr = remove_redundancy(rewrite_bottom_up(derivation.current_expr, unfold_node))
    return (
        derivation.apply_definition(new_expr, describe_definitions(defined_variables))
        if defined_variables
        else derivation
    )


def fold_definition(derivation: Derivation, occurrence: Expr) -> Derivation:
    """Express the derivative of the defined variable `occurrence` in terms of that variable, if the
    result is smaller.
    """
    scope = derivation.scope
    bodies = {
        defined_variable: body
        for defined_variable in _list_instances(occurrence, derivation.current_expr)
        if (body := scope.context.unfold_definition(defined_variable)) is not None
    }
    variables_by_key = {
        scope.get_canonical_key(body): defined_variable
        for defined_variable, body in bodies.items()
        if count_nodes(body) > count_nodes(defined_variable)
    }
    candidates = [
        rewrite_bottom_up(
            derivation.current_expr, lambda node: variables_by_key.get(scope.get_canonical_key(node), node)
        )
    ]
    if patterns := _build_fraction_patterns(bodies, scope):
        candidates.append(
            add_monomials(
                (_fold_fractions(term, patterns) for term in expand_terms(derivation.current_expr, scope, is_addition)),
                scope,
            )
        )
    new_expr = min(
        (form for form in candidates if set(bodies) & set(walk(form))), key=count_nodes, default=derivation.current_expr
    )
    if count_nodes(new_expr) >= count_nodes(derivation.current_expr):
        return derivation
    unfolded_expr = substitute(new_expr, bodies)
    split_derivation = (
        derivation
        if scope.are_ac_equal(unfolded_expr, derivation.current_expr)
        else try_rewrite_subterm(derivation, unfolded_expr, "Split the fraction")
    )
    try:
        return split_derivation.apply_definition(new_expr, describe_definitions([occurrence]))
    except InvalidStepError:
        return derivation


def _list_instances(occurrence: Expr, expr: Expr) -> list[Expr]:
    """Return `occurrence` and the members of its family at the other indices in `expr`."""
    if not is_op(occurrence, "index") or not isinstance(occurrence, Op):
        return [occurrence]
    indices = (
        index
        for variable in get_free_variables(expr)
        for index in as_indexed(variable).indices
        if isinstance(index, Sym)
    )
    return list(
        dict.fromkeys([occurrence, *(occurrence.with_args((*occurrence.args[:-1], index)) for index in indices)])
    )


def _build_fraction_patterns(bodies: Mapping[Expr, Expr], scope: LocalContext) -> list[FractionPattern]:
    """Return a pattern for each fraction in `bodies`, largest first. `y = p / (p + q)` also yields `q / (p + q) = 1 -
    y`.
    """

    def iter_patterns() -> Iterator[FractionPattern]:
        for defined_variable, body in bodies.items():
            term = Monomial.from_expr(body, scope)
            denominator = term.denominator
            if denominator.powers and not term.arrays:
                yield term, defined_variable
                complement_terms = split_monomials(
                    add_monomials(split_monomials(denominator.expr - (term * denominator).expr, scope), scope), scope
                )
                if len(complement_terms) == 1 and is_op(denominator.expr, "add"):
                    yield complement_terms[0] / denominator, ONE - defined_variable

    return sorted(iter_patterns(), key=lambda pattern: -len(pattern[0].powers))


def _fold_fractions(term: Monomial, patterns: Sequence[FractionPattern]) -> Monomial:
    defined_variables: list[Expr] = []
    for pattern, defined_variable in patterns:
        while all(term.degrees.get(base, 0) / power >= 1 for base, power in pattern.degrees.items()):
            term = term / pattern
            defined_variables.append(defined_variable)
    for defined_variable in sorted(defined_variables, key=count_nodes)[::-1]:
        term = Monomial.from_base(defined_variable) * term
    return term


def fold_named_fractions(derivation: Derivation) -> Derivation:
    """Replace factors that form a defined fraction, such as a responsibility, by its variable."""
    patterns = _build_fraction_patterns(
        {definition.target: definition.body for definition in derivation.context.definitions}, derivation.scope
    )

    def fold_node(node: Op, scope: Scope) -> Expr:
        term = Monomial.from_expr(node, scope)
        sums = [base for base in (*term.powers, *term.arrays) if isinstance(base, Op) and base.name == "sum"]
        if len(sums) == 1 and len(sums[0].args) == 3 and term.degrees.get(sums[0], 1) == 1 and not term.arrays[1:]:
            summand = (
                replace(term, arrays=())
                / term.select_base(sums[0])
                * Monomial.from_expr(as_binder(sums[0]).body, scope)
            )
            if (folded_form := _fold_fractions(summand, patterns)) != summand:
                return sum_monomial(sums[0], folded_form, scope).expr
        return node if (folded_form := _fold_fractions(term, patterns)) == term else folded_form.expr

    matching_variable = next(
        (
            defined_variable
            for term, defined_variable in patterns
            if derivation.scope.are_ac_equal(term.expr, derivation.current_expr)
        ),
        None,
    )
    folded_form = matching_variable or (
        rewrite_in_scope(derivation.current_expr, derivation.scope, fold_node) if patterns else derivation.current_expr
    )
    return (
        rewrite_with_definitions(derivation, folded_form)
        if count_nodes(folded_form) < count_nodes(derivation.current_expr)
        else derivation
    )


def fold_named_constants(derivation: Derivation, variable: Expr) -> Expr:
    """Return the current expression with defined sums, means and matrix products that are constant in `variable`
    folded.
    """
    constants = [
        definition
        for definition in derivation.context.definitions
        if not derivation.scope.varies_with(definition.body, variable)
    ]

    def fold_node(node: Expr) -> Expr:
        candidates = (_try_fold_definition(node, definition, derivation.scope) for definition in constants)
        new_expr = next((candidate for candidate in candidates if candidate is not None), None)
        return node if new_expr is None else fold_node(new_expr)

    new_expr = rewrite_bottom_up(derivation.current_expr, fold_node)
    return new_expr if new_expr == derivation.current_expr else normalize_expr(new_expr, derivation.scope)


def _try_fold_definition(node: Expr, definition: Definition, scope: LocalContext) -> Expr | None:
    if not is_op(node, "sum", "mul"):
        return None
    body = Monomial.from_expr(definition.body, scope)
    if is_op(node, "mul"):
        factor_count = len(body.arrays) if definition.body == mul(*body.arrays) else 0
        start_index = next(
            (
                factor_index
                for factor_index in range(len(node.args))
                if factor_count > 1 and node.args[factor_index : factor_index + factor_count] == body.arrays
            ),
            None,
        )
        return (
            None
            if start_index is None
            else mul(*node.args[:start_index], definition.target, *node.args[start_index + factor_count :])
        )
    symbolic_part = mul(*body.arrays) if body.arrays else body.filter_factors(lambda base: is_op(base, "sum")).expr
    scale = replace(body, arrays=()) / body.select_base(symbolic_part)
    return mul((scale**-1).expr, definition.target) if scope.are_ac_equal(symbolic_part, node) else None


def rewrite_with_definitions(derivation: Derivation, new_expr: Expr) -> Derivation:
    """Add one step to `new_expr`, which differs from the current expression by algebra and by folded definitions."""
    introduced_symbols = Counter(map(get_base_symbol, walk(new_expr))) - Counter(
        map(get_base_symbol, walk(derivation.current_expr))
    )
    defined_variables = [
        definition.target
        for definition in derivation.context.definitions
        if get_base_symbol(definition.target) in map(get_base_symbol, walk(new_expr))
    ]
    reason = describe_definitions(
        [
            defined_variable
            for defined_variable in defined_variables
            if get_base_symbol(defined_variable) in introduced_symbols
        ]
        or defined_variables
    )
    extended_derivation = try_rewrite_subterm(
        derivation.apply_definition(derivation.context.expand_definitions(derivation.current_expr), reason),
        derivation.context.expand_definitions(new_expr),
        reason,
    )
    try:
        return extended_derivation.apply_definition(new_expr, reason).group_steps(
            derivation, reason, keeps_substeps=False
        )
    except InvalidStepError:
        return derivation


def find_or_define_variable(
    derivation: Derivation, body: Expr, base_names: str, indices: Sequence[Expr]
) -> tuple[Derivation, Expr]:
    """Return the indexed variable defined as `body`, defining a new one from `base_names` if there is none."""
    for definition in derivation.context.definitions:
        occurrence = make_op("index", get_base_symbol(definition.target) or body, *indices)
        if (defined_body := derivation.context.unfold_definition(occurrence)) is not None and prover.are_equal(
            defined_body, body, derivation.context
        ):
            return derivation, occurrence
    used_symbols = {symbol.unbolded for symbol in derivation.scope.get_used_symbols(derivation.start)}
    defined_variable = make_op("index", make_fresh_symbol(Sym(base_names[0]), used_symbols, base_names), *indices)
    return derivation.define_variable(defined_variable, body), defined_variable
