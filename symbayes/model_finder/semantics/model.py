"""A model: a lazily sampled value for every variable, and the evaluation of expressions in it."""

import random
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any, NamedTuple

from flint import arb, fmpq

from symbayes.expr import Expr, Num, Op, Sym, is_op, serialize
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.protocols import ProbabilitySpace
from symbayes.model_finder.semantics.dependencies import ALL_SYMBOLS_MASK
from symbayes.model_finder.semantics.functions import get_branch_sign
from symbayes.model_finder.semantics.matrices import unpack_arrays
from symbayes.model_finder.semantics.scalars import (
    DEFAULT_PRECISION_BITS,
    SCALAR_TYPES,
    Scalar,
    Value,
    ValueFunction,
    to_fmpq,
    to_integer,
)
from symbayes.model_finder.semantics.sets import require_bool
lazy from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis
lazy from symbayes.model_finder.sampling.uninterpreted_functions import FunctionSample

VariableKey = tuple[Any, ...]
"""A symbol followed by the values of its indices: `(x,)`, `(x, 3)`. An entry of bold `w` uses the unbolded `w`."""
OUTCOME_KEY = (Sym("outcome", "text"),)
"""The key of the outcome at which indicators of events are evaluated, outside any E or P."""
DEFAULT_TOLERANCE = arb(2) ** -46
_CACHEABLE_TYPES = (fmpq, bool)
"""The types of bound values that are likely to recur. Balls, duals and arrays are new objects at each point."""
_MAX_CACHED_BINDINGS = 8
_MAX_CACHE_ENTRIES = 20_000
OpEvaluator = Callable[["Model", Op], Value]
OP_EVALUATORS: dict[str, OpEvaluator] = {}
"""The evaluation function of each operator."""


def register_evaluator(op_names: str) -> Callable[[OpEvaluator], OpEvaluator]:
    """Return a decorator that registers the evaluator of the space-separated `op_names`."""

    def register_function(function: OpEvaluator) -> OpEvaluator:
        OP_EVALUATORS.update(dict.fromkeys(op_names.split(), function))
        return function

    return register_function


def _reject_operator(model: Model, node: Op) -> Value:
    raise UndecidedError(f"the operator of {node} is not supported in this position")


@lru_cache(maxsize=1024)
def _evaluate_numeral(numeral: Num) -> Value:
    return to_fmpq(numeral.value)


class SamplingProfile(NamedTuple):
    """The kind of values that a model samples."""

    sizes: tuple[int, ...] = (2, 3, 4)
    """The sizes to sample from. Distinct size symbols take distinct values as far as possible."""
    value_kind: str = "generic"
    """One of "generic", "positive", "negative", "simple" (a small set, so with ties and zeros), "edge", "small" or
    "large" (all values), "tiny" or "huge" (some values). Tables may also be "diagonal" (many equally likely values,
    shared by all variables) or "skewed" (weights of very different orders), definite matrices "thin" (nearly of rank
    one), uninterpreted functions "irregular", and families and arrays any key of `fills.FILL_FUNCTIONS`.
    """
    index_position: str = "any"
    """The position of a free index in its range: "any", "first" or "last"."""


class _BindingScope:
    """The context manager of `Model.bind_values`. A generator would cost several times as much per term of a sum."""

    __slots__ = ("_model", "_outer_bindings", "_values")

    def __init__(self, model: Model, values: Mapping[VariableKey, Value]) -> None:
        self._model, self._outer_bindings, self._values = model, model.bindings, values

    def __enter__(self) -> None:
        self._model.bindings = {**self._outer_bindings, **self._values}

    def __exit__(self, *_: object) -> None:
        self._model.bindings = self._outer_bindings


class Model:
    """An assignment of values. Each is sampled lazily from `seed` and its key, so evaluation order is irrelevant."""

    def __init__(
        self,
        analysis: ProblemAnalysis,
        seed: str,
        profile: SamplingProfile,
        hints: Mapping[VariableKey, Value] | None = None,
    ) -> None:
        self.analysis, self.seed, self.profile, self.budget = analysis, seed, profile, analysis.budget
        self._dependencies, self._symbol_bits = (
            analysis.dependencies.masks_by_node_id,
            analysis.dependencies.symbol_bits,
        )
        self.values: dict[VariableKey, Value] = {}
        """The values sampled so far."""
        self.hints = hints or {}
        """Preferred values, each used if its variable is needed and its domain contains it."""
        self.bindings: dict[VariableKey, Value] = {}
        """The values of the variables of the binders that are being evaluated, which shadow all other values."""
        self.space: ProbabilitySpace | None = None
        self.cache: dict[Hashable, Value] = {}
        """The values of nodes, defined variables and arrays. Clear it when a sampled value or `space` changes."""
        self.functions: dict[tuple[VariableKey, int], FunctionSample] = {}
        """Each uninterpreted function, by its key and the number of entries in its arguments."""
        self.pending_keys: set[VariableKey] = set()
        self.is_solved = False
        """Whether the assumptions have been solved and checked."""
        self.derivative_depth = 0
        """The number of enclosing derivatives. The tag of the next derivative is this number plus 1."""
        self.integral_depth = 0
        """The number of enclosing integrals."""
        self.tolerance = DEFAULT_TOLERANCE
        """The relative error at which quadratures and series stop."""
        self.precision = DEFAULT_PRECISION_BITS
        """The precision in bits at which this model was evaluated, and must be evaluated again to give
        the same result.
        """
        self.uses_second_method = False
        """Whether to use alternative numerical methods, to confirm a counterexample."""
        self.is_estimated = False
        """Whether any radius is an estimate of a numerical method's error rather than a bound."""
        self.has_local_optimum = False
        """Whether an optimum was not shown to be global, so that its value is only a bound."""
        self.should_trace_singularities = False
        """Whether `trace` also receives the numbers near whose zeros an integrand may have a pole or a narrow peak."""
        self.trace: list[tuple[bool, Scalar]] | None = None
        """The trace while an integrand is profiled: each number whose sign selected a branch (True), and each exponent
        (False).
        """

    def evaluate_expr(self, expr: Expr) -> Value:
        """Return the value of `expr`, cached by the values of the bound variables on which it depends."""
        if type(expr) is not Op:
            return _evaluate_numeral(expr) if type(expr) is Num else self.get_value((expr,))
        self.budget.remaining_cost -= 1
        evaluate_op = OP_EVALUATORS.get(expr.name, _reject_operator)
        key: Hashable
        mask, key, _ = self._dependencies.get(id(expr)) or self.analysis.dependencies.analyze_node(expr)
        if len(self.bindings) > _MAX_CACHED_BINDINGS or (mask == ALL_SYMBOLS_MASK and not self.is_solved):
            return evaluate_op(self, expr)
        is_innermost = True
        for bound_key, bound_value in reversed(self.bindings.items()):
            if self._symbol_bits[bound_key[0]] & mask:
                if self.trace is not None or (is_innermost and type(bound_value) not in _CACHEABLE_TYPES):
                    return evaluate_op(self, expr)
                key = key, bound_key, id(bound_value)
            is_innermost = False
        if cache_entry := self.cache.get(key):
            return cache_entry[0]
        # A cached value is evaluated at one sample point only, so it must not be traced at any.
        trace, self.trace = self.trace, None
        try:
            result = evaluate_op(self, expr)
        finally:
            self.trace = trace
        if len(self.cache) > _MAX_CACHE_ENTRIES:
            self.cache.clear()
        # The key contains the ids of the bound values, so keep them alive.
        self.cache[key] = result, *self.bindings.values()
        return result

    def get_value(self, key: VariableKey) -> Value:
        """Return the value of the variable `key`, which must not be an entry of an array."""
        value = self.bindings.get(key)
        if value is None and not (self.derivative_depth and self.analysis.implicit_arguments):
            value = self.values.get(key)
        return self.analysis.variables.get_value(self, key) if value is None else value

    def is_unaffected_by_bindings(self, symbol: Sym) -> bool:
        """Return whether the variables with the base `symbol` depend on no bound variable."""
        if not self.bindings:
            return True
        mask = self.analysis.dependencies.get_mask(symbol)
        return not any(self._symbol_bits[bound_key[0]] & mask for bound_key in self.bindings)

    def is_true(self, statement: Expr) -> bool:
        """Return whether `statement`, which may be an event about bound variables, is true. Numerals are exact."""
        return require_bool(self.evaluate_expr(statement))

    def evaluate_integer(self, expr: Expr) -> int:
        return to_integer(self.evaluate_expr(expr))

    def trace_sign(self, number: Scalar) -> int:
        """Return the sign of `number`, which selects a branch, and trace it so that quadrature can locate jumps."""
        if self.trace is not None:
            self.trace.append((True, number))
        return get_branch_sign(number)

    def trace_singularity(self, number: Value) -> None:
        """Record that an integrand may have a pole or a narrow peak where `number` vanishes."""
        if self.should_trace_singularities and self.trace is not None and type(number) in SCALAR_TYPES:
            self.trace.append((True, number))

    def trace_exponent(self, number: Scalar) -> None:
        """Trace the exponent `number`, so that quadrature can locate peaks."""
        if self.trace is not None:
            self.trace.append((False, number))

    def record_call(self, key: VariableKey, arguments: Sequence[Value]) -> None:
        """Record that the function `key` is evaluated at `arguments`. Only a `RecordingModel` stores the call."""

    def get_key(self, variable: Expr) -> VariableKey:
        """Return the key of `variable` under the current values of its indices."""
        return (variable,) if isinstance(variable, Sym) else self.analysis.variables.get_key(self, variable)

    def bind_values(self, values: Mapping[VariableKey, Value]) -> AbstractContextManager[None]:
        """Bind `values` within a block. A loop in the block may assign `model.bindings[key]` for the same keys."""
        self.budget.consume_cost(1)
        return _BindingScope(self, values)

    def evaluate_with_bindings(self, values: Mapping[VariableKey, Value], expr: Expr) -> Value:
        with self.bind_values(values):
            return self.evaluate_expr(expr)

    def evaluate_shape(self, variable: Expr) -> tuple[int, int]:
        row_count, column_count = self.analysis.shapes.get_shape(variable)
        return self.evaluate_integer(row_count), self.evaluate_integer(column_count)

    def build_function(self, variable: Expr, body: Expr) -> ValueFunction:
        """Return `body` as a function of `variable`. The entries of a `tuple` of variables are passed as one vector."""
        return self.bind_variable(variable, partial(self.evaluate_expr, body))

    def bind_variable(self, variable: Expr, evaluate_body: Callable[[], Value]) -> ValueFunction:
        """Return a function that binds `variable`, which may be a `tuple`, and calls `evaluate_body`."""
        if is_op(variable, "tuple"):
            keys, array_shapes = list(map(self.get_key, variable.args)), list(map(self.evaluate_shape, variable.args))

            def evaluate_at_tuple(point: Value) -> Value:
                with self.bind_values(dict(zip(keys, unpack_arrays(point, array_shapes), strict=True))):
                    return evaluate_body()

            return evaluate_at_tuple
        key = self.get_key(variable)

        def evaluate_at_point(point: Value) -> Value:
            self.budget.consume_cost(1)
            outer_bindings = self.bindings
            bound_key, value = self.analysis.variables.make_binding(self, key, point) if len(key) > 1 else (key, point)
            self.bindings = {**outer_bindings, bound_key: value}
            try:
                return evaluate_body()
            finally:
                self.bindings = outer_bindings

        return evaluate_at_point

    def make_rng(self, *purpose: object) -> random.Random:
        """Return a generator that depends only on `seed` and `purpose`."""
        return random.Random(f"{self.seed}{serialize(purpose)}")

    def with_values(self, values: Mapping[VariableKey, Value], seed: str | None = None) -> Model:
        """Return a model with the same probability space that starts from `values` and samples all other variables."""
        model = Model(self.analysis, seed or self.seed, self.profile)
        model.copy_state(self, values)
        return model

    def copy_state(self, source: Model, values: Mapping[VariableKey, Value]) -> None:
        """Copy `values`, and the probability space, uninterpreted functions and numerical settings of `source`."""
        self.values, self.space, self.is_solved = dict(values), source.space, source.is_solved
        self.functions = source.functions
        self.tolerance, self.precision = source.tolerance, source.precision
        self.uses_second_method = source.uses_second_method
