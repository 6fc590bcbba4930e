"""A model that records the variables that an evaluation reads, and the range of its intermediate magnitudes."""

from collections.abc import Sequence

from flint import arb, fmpq

from symbayes.expr import Expr, Num, Op, is_op, is_variable
from symbayes.model_finder.semantics.matrices import Matrix, get_entries
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import SCALAR_TYPES, Value, to_float, to_real

MAX_RECORDED_CALLS = 8
MAX_RANGE_BITS = 2500
"""The limit on the range of magnitudes. A wider range would need a precision whose cost exceeds the search budget."""
_LONG_VALUE_BITS = 64
_SATURATION_EXPONENTS = {"tanh": 1, "sigmoid": 1, "softplus": 1, "cosh": 1, "sinh": 1, "gammainc": 1, "gammaincc": 1}
_SATURATION_EXPONENTS |= {"erf": 2, "erfc": 2, "normal_cdf": 2}
"""The power `p` for each function that approaches its asymptote like `exp(-|x|^p)`, a magnitude that no subterm has."""


class RecordingModel(Model):
    """A copy of `source` with the same values and no cached result."""

    def __init__(self, source: Model) -> None:
        super().__init__(source.analysis, source.seed, source.profile)
        self.copy_state(source, source.values)
        self.member_keys: dict[VariableKey, None] = {}
        """The keys of the indexed variables that were read, in order."""
        self.call_arguments: dict[VariableKey, list[Sequence[Value]]] = {}
        """The first arguments at which each function was evaluated."""
        self.magnitude_range_bits = 0.0
        """The largest `|log2(x)|` over the nonzero values `x` of all subterms."""

    def evaluate_expr(self, expr: Expr) -> Value:
        result = super().evaluate_expr(expr)
        if type(expr) is Num:
            self.magnitude_range_bits = max(self.magnitude_range_bits, result.height_bits())
        elif type(result) is fmpq and is_variable(expr) and result.height_bits() > _LONG_VALUE_BITS:
            # Such a value may differ from another by as little as its last digit.
            self.magnitude_range_bits = max(self.magnitude_range_bits, result.height_bits())
        elif type(result) in SCALAR_TYPES or type(result) is Matrix:
            self.magnitude_range_bits = max(self.magnitude_range_bits, *map(_get_magnitude_bits, get_entries(result)))
        if is_op(expr, "index"):
            self.member_keys[self.get_key(expr)] = None
        elif type(expr) is Op and expr.name in _SATURATION_EXPONENTS:
            distance = max(abs(to_float(entry)) for entry in get_entries(super().evaluate_expr(expr.args[-1])))
            self.magnitude_range_bits = max(
                self.magnitude_range_bits, 1.5 * min(distance, 1e9) ** _SATURATION_EXPONENTS[expr.name]
            )
        return result

    def record_call(self, key: VariableKey, arguments: Sequence[Value]) -> None:
        argument_lists = self.call_arguments.setdefault(key, [])
        if len(argument_lists) < MAX_RECORDED_CALLS and not self.derivative_depth and not self.integral_depth:
            argument_lists.append(arguments)


def _get_magnitude_bits(entry: Value) -> int:
    number = to_real(entry)
    if type(number) is fmpq:
        return abs(int(number.p.bit_length() - number.q.bit_length()))
    if type(number) is not arb or not number.is_finite() or not (number > 0 or number < 0):
        return 0
    mantissa, exponent = number.mid().man_exp()
    return min(abs(int(mantissa.bit_length() + exponent)), 10**9)
