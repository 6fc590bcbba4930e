"""Hash expressions modulo arithmetic, so that a search can find equal ones without the prover."""

from collections.abc import Iterator
from fractions import Fraction
from math import prod

from symbayes.expr import Expr, Num, Op, get_rational, is_op
from symbayes.expr.views import as_power
from symbayes.proof import LocalContext

_HASH_MODULUS = 2**61 - 1


def compute_fingerprint(expr: Expr, scope: LocalContext) -> int:
    """Return a hash that is equal for expressions that are equal by field arithmetic on their atoms."""
    return _compute_residue(scope.get_canonical_key(expr))


def _compute_residue(node: Expr) -> int:
    match node:
        case Num(value):
            return value.numerator * pow(value.denominator, -1, _HASH_MODULUS) % _HASH_MODULUS
        case Op("add", operands):
            return sum(map(_compute_residue, operands)) % _HASH_MODULUS
        case Op("mul", operands):
            return prod(map(_compute_residue, operands)) % _HASH_MODULUS
        case Op("neg", (operand,)):
            return -_compute_residue(operand) % _HASH_MODULUS
        case Op("transpose", (operand,)):
            return _compute_residue(operand)
        case Op("identity"):
            return 1
        case Op("div", (numerator, denominator)) if divisor_residue := _compute_residue(denominator):
            return _compute_residue(numerator) * pow(divisor_residue, -1, _HASH_MODULUS) % _HASH_MODULUS
        case Op("pow", (base, power)) if _is_integer(exponent := get_rational(power)) and (
            residue := _compute_residue(base)
        ):
            return pow(residue, int(exponent or 0), _HASH_MODULUS)
        case Op(op_name, operands):
            return hash((op_name, *map(_compute_residue, operands))) % _HASH_MODULUS
    return hash(node) % _HASH_MODULUS


def _is_integer(value: Fraction | None) -> bool:
    return value is not None and value.denominator == 1


def iter_atoms(expr: Expr) -> Iterator[Expr]:
    """Yield the maximal subterms of `expr` that are not arithmetic operations."""
    if is_op(expr, "add", "mul", "neg", "div", "transpose"):
        for subterm in expr.args:
            yield from iter_atoms(subterm)
    elif is_op(expr, "pow") and _is_integer(get_rational(as_power(expr).exponent)):
        yield from iter_atoms(as_power(expr).base)
    elif not isinstance(expr, Num):
        yield expr
