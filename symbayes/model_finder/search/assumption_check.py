"""Evaluate the assumptions in their original form, independently of how a model was built to satisfy them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from flint import fmpq

from symbayes.analysis.indices import split_integer_offset
from symbayes.expr import Expr, LimitError, Op, Sym, get_free_variables, is_op, is_variable, walk
from symbayes.expr.views import as_indexed
from symbayes.model_finder.errors import (
    NoValueError,
    OutOfRangeError,
    UndecidedError,
    UndefinedError,
    ViolatedAssumptionError,
)
from symbayes.model_finder.sampling.definitions import strip_arguments
from symbayes.model_finder.sampling.domains import is_weight_key
from symbayes.model_finder.sampling.problem_analysis import is_declaration
from symbayes.model_finder.sampling.quantifiers import iter_instances, list_quantified_indices
from symbayes.model_finder.search.recording import RecordingModel
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.operators.calls import iter_call_arguments
from symbayes.model_finder.semantics.scalars import Value

Bindings = Mapping[VariableKey, Value]
_UNUSED_DEFINITION_BUDGET = 2000


def check_assumptions(model: RecordingModel, *, should_check_space: bool = True) -> None:
    """Raise a `NoValueError` unless every assumption holds in `model`, in which the claim was just evaluated.

    An assumption with a free index is evaluated at every index in its range, and at every other index at which it
    mentions a member that the claim read. An assumption about a function is evaluated at the arguments that the claim
    used. `should_check_space` is false if the probability space was checked in a model that differs only in a free
    index.
    """
    analysis = model.analysis
    members, calls, reported_keys = list(model.member_keys), dict(model.call_arguments), set(model.values)
    if should_check_space and model.space and not model.space.satisfies_assumptions(model):
        raise ViolatedAssumptionError("the sampled distributions violate an assumption")
    # Convexity and monotonicity follow from the signs of a function's weights.
    if not all(
        analysis.domains.get_domain(model, key).contains_value(model.values[key])
        for key in reported_keys
        if is_weight_key(key)
    ):
        raise ViolatedAssumptionError("a sampled function violates its assumed sign, convexity or monotonicity")
    for assumption in analysis.assumptions:
        if is_declaration(assumption) or assumption in analysis.convexity_assumptions:
            continue
        defined_variable = analysis.definition_targets.get(assumption)
        function = defined_variable if defined_variable is not None else analysis.sign_assumptions.get(assumption)
        for bindings in _iter_bindings(model, assumption, function, members, calls):
            if defined_variable is None:
                _check_constraint(model, assumption, bindings)
            else:
                _check_definition(model, assumption, defined_variable, bindings, reported_keys)


def _iter_bindings(
    model: Model,
    assumption: Expr,
    function: Expr | None,
    members: Sequence[VariableKey],
    calls: Mapping[VariableKey, Sequence[Sequence[Value]]],
) -> Iterator[Bindings]:
    """Yield the values to fix for some variables of `assumption`. The other indices take all values in their ranges."""
    if function is not None and is_op(function, "call"):
        yield from _match_calls(model, function, calls)
        return
    yield {}
    variables = list_quantified_indices(model.analysis, assumption)
    patterns = (
        [variable for variable in get_free_variables(assumption) if is_op(variable, "index")] if variables else []
    )
    seen_indices: set[tuple[tuple[Sym, int], ...]] = set()
    read_members = set(members)
    # With a claim about `s_t`, the assumption `s_t = s_{t-1} + 1` must hold at the claim's value of t.
    claim_indices = {
        variable: int(model.values[variable,])
        for variable in variables
        if (variable,) in model.values and _occurs_in_claim(model, variable)
    }
    if claim_indices and any(
        _is_before_first_member(model, pattern, claim_indices, read_members) for pattern in patterns
    ):
        raise ViolatedAssumptionError(
            f"{model.analysis.describe_assumption(assumption)} does not apply at the index of the claim"
        )
    for pattern, key in product(patterns, members):
        indices = _match_member(model, pattern, key, variables)
        if indices and (index_items := tuple(indices.items())) not in seen_indices:
            seen_indices.add(index_items)
            if not any(
                _is_before_first_member(model, other_pattern, indices, read_members) for other_pattern in patterns
            ):
                yield {(variable,): fmpq(index) for variable, index in indices.items()}


def _occurs_in_claim(model: Model, index: Sym) -> bool:
    return any(index in get_free_variables(formula) for formula in model.analysis.formulas)


def _match_calls(
    model: Model, call: Expr, calls: Mapping[VariableKey, Sequence[Sequence[Value]]]
) -> Iterator[Bindings]:
    """Yield the parameters of `call` bound to each recorded list of arguments."""
    variable_table, parameters = model.analysis.variables, list(iter_call_arguments(call))
    if not is_variable(callee := strip_arguments(call)) or not all(
        isinstance(parameter, Sym) for parameter in parameters
    ):
        return
    for key, argument_lists in calls.items():
        indices = (
            variable_table.match_pattern(model, callee, key)
            if key[0] == variable_table.get_storage_form(callee)[0]
            else None
        )
        for arguments in argument_lists if indices is not None else ():
            if len(arguments) == len(parameters):
                yield (indices or {}) | {
                    (parameter,): value for parameter, value in zip(parameters, arguments, strict=True)
                }


def _match_member(model: Model, pattern: Expr, key: VariableKey, variables: Sequence[Sym]) -> dict[Sym, int]:
    """Return the values of `variables` at which `pattern`, such as `a_{t-1}`, is the member `key`."""
    symbol, indices = model.analysis.variables.get_storage_form(pattern)
    if symbol != key[0] or len(indices) != len(key) - 1:
        return {}
    solution: dict[Sym, int] = {}
    for index, position in zip(indices, key[1:], strict=True):
        match split_integer_offset(index):
            case [Sym() as variable], shift if variable in variables and type(position) is int:
                solution[variable] = position - shift
    return solution


def _is_before_first_member(
    model: Model, pattern: Expr, indices: Mapping[Sym, int], read_members: set[VariableKey]
) -> bool:
    """Return whether `pattern` at `indices` precedes the first member of its family and is not in `read_members`."""
    symbol, index_exprs = model.analysis.variables.get_storage_form(pattern)
    positions = []
    for terms, shift in map(split_integer_offset, index_exprs):
        if len(terms) == 1 and terms[0] in indices:
            positions.append(next(index for variable, index in indices.items() if variable == terms[0]) + shift)
    is_before_first_index = min(positions, default=1) < model.analysis.variables.get_first_index(
        as_indexed(pattern).base
    )
    return is_before_first_index and (symbol, *positions) not in read_members


def _check_constraint(model: Model, assumption: Expr, bindings: Bindings) -> None:
    for statement in iter_instances(model, assumption, bindings):
        try:
            is_satisfied = model.is_true(statement)
        except OutOfRangeError:
            if not model.bindings:
                raise
            continue
        if not is_satisfied:
            raise ViolatedAssumptionError(
                f"{model.analysis.describe_assumption(assumption)} is false at the sampled values"
            )


def _check_definition(
    model: Model, assumption: Expr, defined_variable: Expr, bindings: Bindings, reported_keys: set[VariableKey]
) -> None:
    """Check the definition `assumption`. An undefined body is accepted unless `defined_variable` is in
    `reported_keys`.
    """
    value_count, is_reported = len(model.values), False
    try:
        with model.budget.limit_cost(_UNUSED_DEFINITION_BUDGET if not bindings else model.budget.remaining_cost):
            for statement in iter_instances(model, assumption, bindings):
                is_reported = is_variable(defined_variable) and model.get_key(defined_variable) in reported_keys
                if not model.is_true(statement):
                    raise ViolatedAssumptionError(
                        f"{model.analysis.describe_assumption(assumption)} is false at the sampled values"
                    )
    except ViolatedAssumptionError:
        raise
    except (NoValueError, LimitError) as error:
        if is_reported:
            raise UndecidedError(f"the definition {assumption} could not be evaluated: {error}") from None
        # Example: `z = log x` at a negative x. An indexed body may lack a value only because its range is unspecified.
        is_symbol = not any(isinstance(node, Op) and node.name in ("index", "call") for node in walk(defined_variable))
        if type(error) is UndefinedError and is_symbol and not model.space and len(model.values) == value_count:
            raise ViolatedAssumptionError(
                f"{model.analysis.describe_assumption(assumption)} is undefined at the sampled values"
            ) from None
