"""Generate commonly omitted assumptions that might make a refuted claim true, weakest first."""

from collections.abc import Iterator
from itertools import combinations

from symbayes.analysis import Context, ShapeInference, SymbolTable
from symbayes.expr import (
    BINDER_OPS,
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    ShapeError,
    Sym,
    contains_op,
    get_base_symbol,
    get_bound_variables,
    get_free_variables,
    is_op,
    is_variable,
    make_conjunction,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_call, as_indexed, as_probability

MAX_CANDIDATE_VARIABLES = 6


def generate_assumptions(claim: Expr, context: Context) -> Iterator[Expr]:
    """Yield candidate assumptions for `claim` that are not in `context`.

    Each candidate is one statement, or an `all` node of several statements that are useful only together.
    """
    try:
        shapes = ShapeInference(context, claim)
    except ShapeError:
        return
    expanded_claim = context.expand_definitions(claim)
    equal_sizes = [Op("eq", pair) for pair in shapes.size_constraints]
    if equal_sizes:
        yield _combine_statements(equal_sizes)
        return
    seen_assumptions = set(context.assumptions)
    for generator in (
        _generate_family_assumptions,
        _generate_probabilistic_assumptions,
        _generate_matrix_assumptions,
        _generate_sign_assumptions,
    ):
        for assumption in generator(expanded_claim, shapes):
            if assumption not in seen_assumptions:
                seen_assumptions.add(assumption)
                yield assumption


def _combine_statements(parts: list[Op]) -> Expr:
    return parts[0] if len(parts) == 1 else Op("all", tuple(parts))


def _find_random_variables(claim: Expr) -> list[Expr]:
    """Return the events and variables that occur in a probability, a moment or an entropy in `claim`."""
    variables: list[Expr] = []
    for node in walk(claim):
        if is_op(node, "prob", "entropy", "mutual"):
            items = [item for side in node.args[is_op(node, "prob") :] for item in side.args]
            variables += [
                variable
                for item in items
                for variable in get_free_variables(as_binary(item).left if is_op(item, "eq") else item)[:3]
            ]
        elif is_op(node, *MOMENT_OPS):
            free_variables = [variable for part in node.args[:-1] for variable in get_free_variables(part)]
            variables += [
                variable for variable in free_variables if (symbol := get_base_symbol(variable)) and symbol.is_capital
            ] or free_variables
    indices = {index for variable in variables for index in as_indexed(variable).indices}
    return [variable for variable in dict.fromkeys(variables) if variable not in indices]


def _generate_family_assumptions(claim: Expr, shapes: ShapeInference) -> Iterator[Expr]:
    random_variables = _find_random_variables(claim)
    families = dict.fromkeys(
        get_base_symbol(variable)
        for node in walk(claim)
        if is_op(node, "prob", "entropy", *MOMENT_OPS)
        for variable in walk(node)
        if is_op(variable, "index")
    )
    for family in filter(None, families):
        binders = (as_binder(node) for node in walk(claim) if is_op(node, *BINDER_OPS))
        range_binders = (binder for binder in binders if is_op(binder.domain, "range"))
        binder = next((view for view in range_binders if any(family[view.variable] in walk(arg) for arg in view)), None)
        listed_variables = [
            variable
            for variable in random_variables
            if get_base_symbol(variable) == family
            and all(isinstance(index, Num) for index in as_indexed(variable).indices)
        ]
        members = (
            make_conjunction(Op("seq", (binder.variable, family[binder.variable], binder.domain)))
            if binder
            else make_conjunction(*listed_variables)
        )
        if not binder and len(listed_variables) < 2:
            continue
        if any(family in walk(assumption) for assumption in shapes.context.get_assumptions_by_op("partition", "iid")):
            continue
        if SymbolTable(shapes).is_event(family[ONE]):
            yield from (Op("disjoint", (members, EMPTY_CONJUNCTION)), Op("partition", (members, Sym("Ω"))))
        conditions = [
            variable
            for variable in random_variables
            if get_base_symbol(variable) != family and isinstance(variable, Sym)
        ][:MAX_CANDIDATE_VARIABLES]
        for op_name in ("independent", "iid"):
            yield Op(op_name, (members, EMPTY_CONJUNCTION))
            yield from (Op(op_name, (members, make_conjunction(condition))) for condition in conditions)


def _generate_probabilistic_assumptions(claim: Expr, shapes: ShapeInference) -> Iterator[Expr]:
    bound_variables = {
        variable
        for node in walk(claim)
        if is_op(node, *BINDER_OPS) and is_op(as_binder(node).domain, "range")
        for variable in get_bound_variables(node)
    }
    partition_symbols = {
        get_base_symbol(node)
        for assumption in shapes.context.get_assumptions_by_op("partition")
        for node in walk(assumption)
    }
    random_variables = [
        variable
        for variable in _find_random_variables(claim)
        if not bound_variables & set(as_indexed(variable).indices)
        and get_base_symbol(variable) not in partition_symbols
    ]
    del random_variables[MAX_CANDIDATE_VARIABLES:]
    has_moments = contains_op(claim, *MOMENT_OPS)
    pairs = list(combinations(random_variables, 2))
    if has_moments:
        yield from (Op("cov", (*pair, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)).equals(0) for pair in pairs)
    yield from (
        Op("perp", (make_conjunction(left), make_conjunction(right), EMPTY_CONJUNCTION)) for left, right in pairs
    )
    for left, right in pairs:
        other_variables = [variable for variable in random_variables if variable not in (left, right)]
        for conditions in dict.fromkeys((*((variable,) for variable in other_variables), tuple(other_variables))):
            yield Op("perp", (make_conjunction(left), make_conjunction(right), make_conjunction(*conditions)))
    if len(random_variables) > 2:
        yield Op("independent", (make_conjunction(*random_variables), EMPTY_CONJUNCTION))
    if has_moments:
        yield from (
            Op("expect", (variable, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)).equals(0) for variable in random_variables
        )
    elif len(random_variables) > 1 and all(map(SymbolTable(shapes).is_event, random_variables)):
        yield from (Op("disjoint", (make_conjunction(*pair), EMPTY_CONJUNCTION)) for pair in pairs)
        yield from (Op("subseteq", ordered_pair) for pair in pairs for ordered_pair in (pair, pair[::-1]))


def _generate_matrix_assumptions(claim: Expr, shapes: ShapeInference) -> Iterator[Expr]:
    matrices = [
        matrix for matrix in get_free_variables(claim) if is_variable(matrix) and ONE not in shapes.get_shape(matrix)
    ][:MAX_CANDIDATE_VARIABLES]
    square_matrices = [matrix for matrix in matrices if len(set(shapes.get_shape(matrix))) == 1]
    yield from (matrix.equals(matrix.T) for matrix in square_matrices)
    if len(square_matrices) > 1:
        yield _combine_statements([Op("eq", (matrix, matrix.T)) for matrix in square_matrices])
    yield from (Op("succ", (matrix, ZERO)) for matrix in square_matrices)
    yield from (Op("orthogonal", (matrix,)) for matrix in square_matrices)
    yield from ((left * right).equals(right * left) for left, right in combinations(square_matrices, 2))


def _generate_sign_assumptions(claim: Expr, shapes: ShapeInference) -> Iterator[Expr]:
    events = {
        item for node in walk(claim) if is_op(node, "prob") for side in as_probability(node).sides for item in side.args
    }
    indices = {index for node in walk(claim) if is_op(node, "index") for index in as_indexed(node).indices}
    functions = {as_call(node).function for node in walk(claim) if is_op(node, "call")}
    variables = [
        variable
        for variable in get_free_variables(claim)
        if variable not in {*events, *indices, *functions, *shapes.sizes}
    ]
    scalars = [variable for variable in variables if shapes.is_scalar(variable)][: 2 * MAX_CANDIDATE_VARIABLES]
    for relation_op in ("ge", "gt"):
        yield from (Op(relation_op, (variable, ZERO)) for variable in scalars)
        if len(scalars) > 1:
            yield _combine_statements([Op(relation_op, (variable, ZERO)) for variable in scalars])
    yield from (Op("chain", (Op("lt", (ZERO, variable)), Op("lt", (variable, ONE)))) for variable in scalars)
