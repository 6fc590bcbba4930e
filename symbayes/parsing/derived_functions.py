"""Functions that have no operator of their own, as exact expressions in the operators that exist."""

from collections.abc import Callable

from symbayes.expr import ONE, TWO, Expr, make_op

DERIVED_FUNCTION_BUILDERS: dict[str, Callable[..., Expr]] = {
    "sech": lambda x: ONE / make_op("cosh", x),
    "csch": lambda x: ONE / make_op("sinh", x),
    "coth": lambda x: make_op("cosh", x) / make_op("sinh", x),
    "arsinh": lambda x: make_op("log", x + make_op("sqrt", x**TWO + ONE), spelling="ln"),
    "arcosh": lambda x: make_op("log", x + make_op("sqrt", x**TWO - ONE), spelling="ln"),
    "lgamma": lambda x: make_op("log", abs(make_op("gamma", x)), spelling="ln"),
    "log1p": lambda x: make_op("log", ONE + x, spelling="ln"),
    "log2": lambda x: make_op("log_base", x, 2),
    "log10": lambda x: make_op("log_base", x, 10),
    "cbrt": lambda x: make_op("root", x, 3),
}


def apply_function(name: str, *arguments: Expr, style: str = "") -> Expr:
    """Apply `name`, an operator or a key of `DERIVED_FUNCTION_BUILDERS`, to `arguments`."""
    build_function = DERIVED_FUNCTION_BUILDERS.get(name)
    return build_function(*arguments) if build_function else make_op(name, *arguments, spelling=style)
