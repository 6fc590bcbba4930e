"""Symbols with a standard meaning that symbayes does not model, such as the zeta function or the imaginary unit.

These symbols are parsed as ordinary variables and functions. A proof for an arbitrary function also covers the standard
function, but a counterexample that gives the symbol arbitrary values is spurious.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from symbayes.analysis.context import Context
from symbayes.analysis.conventions import (
    INDEX_BASE_NAMES,
    MOMENT_BASE_NAMES,
    NEVER_EVENT_CAPITALS,
    NORMAL_DENSITY_BASE_NAMES,
    SPECTRAL_BASE_NAMES,
)
from symbayes.analysis.shapes import ShapeInference
from symbayes.expr import serialize
from symbayes.expr.nodes import Expr, Num, Op, Sym, get_operands, is_op, walk
from symbayes.expr.operators import RELATION_OPS
from symbayes.expr.substitution import (
    get_base_symbol,
    get_bound_variables,
    get_free_symbols,
    get_free_variables,
    get_symbols,
    is_variable,
)
from symbayes.expr.views import as_call, as_indexed, as_power, get_operand

_ARRAY_OPS = frozenset(("transpose", "trace", "det", "norm", "inner", "matrix", "identity"))
_EVENT_OPS = frozenset(("prob", "or", "not", "indicator", "union_over", "intersection_over", "subset", "subseteq"))


class _SymbolUsage:
    """The symbols of `formulas`, and of the definitions that they use, which no assumption of `context` constrains."""

    def __init__(
        self, formulas: Sequence[Expr], context: Context, shapes: ShapeInference | None, is_probabilistic: bool
    ) -> None:
        self.context, self.shapes, self.is_probabilistic = context, shapes, is_probabilistic
        constraining_exprs = (*context.constraints, *(definition.target for definition in context.definitions))
        constrained_symbols = {symbol for expr in constraining_exprs for symbol in get_symbols(expr)}
        self.formulas = formulas
        self.roots = list(formulas)
        unused_definitions = list(context.definitions)
        for root in self.roots:
            root_symbols = {symbol.unbolded for symbol in get_symbols(root)}
            used_definitions = [
                definition
                for definition in unused_definitions
                if get_symbols(definition.target)[0].unbolded in root_symbols
            ]
            unused_definitions = [definition for definition in unused_definitions if definition not in used_definitions]
            self.roots += [definition.body for definition in used_definitions]
        self.nodes = [node for root in self.roots for node in walk(root)]
        self.op_names = {node.name for node in self.nodes if type(node) is Op}
        self.all_symbols = constrained_symbols | {node for node in self.nodes if type(node) is Sym}
        self.free_symbols = {symbol for root in self.roots for symbol in get_free_symbols(root)} - constrained_symbols
        functions = {node.args[0] for node in self.nodes if is_op(node, "call", "prime", "index")}
        occurrences = (
            node for node in self.nodes if is_op(node, "call") or (is_variable(node) and node not in functions)
        )
        self.occurrences = [
            occurrence for occurrence in dict.fromkeys(occurrences) if get_base_symbol(occurrence) in self.free_symbols
        ]
        """Each variable and call whose symbol is in `free_symbols`."""

    @cached_property
    def problem_nodes(self) -> list[Expr]:
        """The subterms of the formulas and of all assumptions."""
        return [node for root in (*self.formulas, *self.context.assumptions) for node in walk(root)]

    @property
    def has_arrays(self) -> bool:
        return bool(self.op_names & _ARRAY_OPS) or any(symbol.is_bold for symbol in self.all_symbols)


class Signature(NamedTuple):
    """A symbol without a font or an accent, with the number of its indices and of its arguments."""

    base_name: str
    index_count: int
    argument_count: int


class StandardSymbol(NamedTuple):
    description: str
    applies_to: Callable[[Expr, _SymbolUsage], bool]


def _get_signature(occurrence: Expr) -> Signature | None:
    function, arguments = (
        (as_call(occurrence).function, as_call(occurrence).arguments) if is_op(occurrence, "call") else (occurrence, ())
    )
    while is_op(function, "prime"):
        function = get_operand(function)
    symbol = get_base_symbol(function)
    if symbol is None or symbol.font or symbol.accent or symbol.label or symbol.mark not in ("", "()"):
        return None
    return Signature(symbol.base_name, len(as_indexed(function).indices), len(arguments))


def _is_always_standard(occurrence: Expr, usage: _SymbolUsage) -> bool:
    return True


def _has_only_standard_symbols(occurrence: Expr, usage: _SymbolUsage) -> bool:
    """Return whether every other function, or family, in `usage` may be standard like `occurrence`.

    For example, `B_i` is not standard in a formula that also has `A_i`.
    """
    other_occurrences = (
        other_occurrence
        for other_occurrence in usage.occurrences
        if other_occurrence.args and is_op(other_occurrence, "call") == is_op(occurrence, "call")
    )
    is_scalar = not usage.has_arrays and (is_op(occurrence, "call") or not usage.op_names & _EVENT_OPS)
    standard_symbols = (
        signature and STANDARD_SYMBOLS.get(signature) for signature in map(_get_signature, other_occurrences)
    )
    return is_scalar and all(
        standard_symbol and standard_symbol.applies_to in (_has_only_standard_symbols, _is_always_standard)
        for standard_symbol in standard_symbols
    )


def _is_only_symbol(occurrence: Expr, usage: _SymbolUsage) -> bool:
    return usage.all_symbols <= {get_base_symbol(occurrence), Sym("P")}


def _is_imaginary_unit(occurrence: Expr, usage: _SymbolUsage) -> bool:
    """Return whether `occurrence` is never an index, an exponent or a count, and `usage` does not have both `i` and
    `j`.
    """
    counting_ops = ("index", "entry", "delta", "range", "binom", "factorial", "mod")
    for node in usage.nodes:
        if occurrence in get_bound_variables(node) or (is_op(node, *counting_ops) and occurrence in walk(node)):
            return False
        if is_op(node, "pow", "call") and occurrence in node.args[1:]:
            return False
    return not {Sym("i"), Sym("j")} <= usage.all_symbols


def _is_euler_constant(occurrence: Expr, usage: _SymbolUsage) -> bool:
    """Return whether `occurrence` is on only one side of a relation, or `usage` has the digamma function.

    The base of a symbolic exponent is excluded.
    """
    sides = {side for root in usage.formulas for node in walk(root) if is_op(node, *RELATION_OPS) for side in node.args}
    is_base = any(
        is_op(node, "pow") and as_power(node).base == occurrence and type(as_power(node).exponent) is not Num
        for node in usage.nodes
    )
    return not is_base and (sum(occurrence in walk(side) for side in sides) < 2 or "digamma" in usage.op_names)


def _is_golden_ratio(occurrence: Expr, usage: _SymbolUsage) -> bool:
    is_angle = usage.op_names & {"sin", "cos", "tan"}
    return Op("sqrt", (Num(5),)) in usage.nodes or (_is_only_symbol(occurrence, usage) and not is_angle)


def _is_quantile(occurrence: Expr, usage: _SymbolUsage) -> bool:
    return Sym("α") in walk(occurrence) or any(
        type(node) is Num and node.decimal_digit_count for node in walk(occurrence)
    )


def _is_differential(occurrence: Expr, usage: _SymbolUsage) -> bool:
    """Return whether `occurrence`, a `d`, always precedes another factor, and `usage` has no coefficient `c`."""
    following_factors = [
        right for node in usage.nodes for left, right in pairwise(get_operands(node, "mul")) if left == occurrence
    ]
    is_prefix = len(following_factors) == sum(occurrence == arg for node in usage.nodes for arg in node.args)
    return is_prefix and Sym("c") not in usage.all_symbols


def _occurs_with_arrays(occurrence: Expr, usage: _SymbolUsage) -> bool:
    return usage.has_arrays or ("pow" in usage.op_names and sum(symbol.is_capital for symbol in usage.all_symbols) > 1)


def _occurs_with_moments(occurrence: Expr, usage: _SymbolUsage) -> bool:
    return bool(usage.op_names & {"expect", "var"})


def _has_superscript(occurrence: Expr, usage: _SymbolUsage) -> bool:
    return any(is_op(node, "pow") and node.args[0] == occurrence for node in usage.nodes)


def _has_variable_index(occurrence: Expr, usage: _SymbolUsage) -> bool:
    """Return whether the subscript of `occurrence` is a variable that also occurs outside subscripts,
    as in `D_x x^2`.
    """
    index = occurrence.args[1]
    is_operand = any(index in node.args for node in usage.nodes if not is_op(node, "index"))
    return is_operand and serialize(index) in tuple("xyzθ")


def _is_text_function(occurrence: Expr, symbol: Sym, usage: _SymbolUsage) -> bool:
    return is_op(occurrence, "call") and symbol.font == "text"


def _is_spectral_function(occurrence: Expr, symbol: Sym, usage: _SymbolUsage) -> bool:
    if not (is_op(occurrence, "call") and symbol.base_name in SPECTRAL_BASE_NAMES and usage.shapes):
        return False
    return 2 in map(usage.shapes.get_rank, as_call(occurrence).arguments)


def _has_random_subscript(occurrence: Expr, symbol: Sym, usage: _SymbolUsage) -> bool:
    indices = as_indexed(as_call(occurrence).function).indices if is_op(occurrence, "call") else ()
    return any(Sym(base_name) in walk(index) for index in indices for base_name in NEVER_EVENT_CAPITALS)


def _is_normal_density(occurrence: Expr, symbol: Sym, usage: _SymbolUsage) -> bool:
    is_phi_call = is_op(occurrence, "call") and symbol.base_name in NORMAL_DENSITY_BASE_NAMES
    return is_phi_call and any(is_op(node, "normal_cdf") for node in usage.problem_nodes)


def _is_derivative_mark(occurrence: Expr, symbol: Sym, usage: _SymbolUsage) -> bool:
    """Return whether `occurrence` is `y'` for a defined `y`, or `f^{(n)}(x)` in a problem that also has `f`."""
    undecorated_symbol = _get_undecorated_symbol(symbol)
    if symbol.mark.startswith("'"):
        return any(get_base_symbol(definition.target) == undecorated_symbol for definition in usage.context.definitions)
    return is_op(occurrence, "call") and symbol.mark == "()" and undecorated_symbol in usage.problem_nodes


def _is_sample_mean(occurrence: Expr, symbol: Sym, usage: _SymbolUsage) -> bool:
    if occurrence != symbol or symbol.accent != "bar" or usage.is_probabilistic:
        return False
    undecorated_symbol = _get_undecorated_symbol(symbol)
    return any(is_op(node, "index") and as_indexed(node).base == undecorated_symbol for node in usage.problem_nodes)


def _is_moment_symbol(occurrence: Expr, symbol: Sym, usage: _SymbolUsage) -> bool:
    if not (usage.is_probabilistic and is_op(occurrence, "index") and symbol.base_name in MOMENT_BASE_NAMES):
        return False
    subject = as_indexed(occurrence).indices[0]
    return isinstance(subject, Sym) and subject.is_capital


def _get_undecorated_symbol(symbol: Sym) -> Sym:
    return Sym(symbol.base_name, symbol.font)


_SIGNATURE_INTERPRETATIONS: tuple[tuple[str, int, int, str, Callable[[Expr, _SymbolUsage], bool]], ...] = (
    # The columns are base names, index count, argument count, meaning, and the condition under which that meaning is
    # plausible.
    ("ij", 0, 0, "the imaginary unit", _is_imaginary_unit),
    ("γ", 0, 0, "Euler's constant", _is_euler_constant),
    ("φϕ", 0, 0, "the golden ratio or the empty set", _is_golden_ratio),
    (
        "SU",
        0,
        0,
        "the sample space",
        lambda occurrence, usage: "prob" in usage.op_names and usage.free_symbols == {occurrence},
    ),
    ("E", 0, 0, "the identity matrix", _occurs_with_arrays),
    ("O", 0, 0, "the zero matrix", _occurs_with_arrays),
    ("d", 0, 0, "a differential", _is_differential),
    ("D", 0, 0, "the variance", _occurs_with_moments),
    ("H", 1, 0, "a harmonic number", _has_only_standard_symbols),
    ("F", 1, 0, "a Fibonacci number", _has_only_standard_symbols),
    ("L", 1, 0, "a Lucas number", _has_only_standard_symbols),
    ("B", 1, 0, "a Bernoulli or a Bell number", _has_only_standard_symbols),
    ("C", 1, 0, "a binomial coefficient or a Catalan number", _has_only_standard_symbols),
    (
        "AP",
        1,
        0,
        "a number of permutations",
        lambda occurrence, usage: _has_superscript(occurrence, usage) and not usage.has_arrays,
    ),
    ("δ", 1, 0, "Kronecker's delta", _has_superscript),
    ("e", 1, 0, "a standard basis vector", lambda occurrence, usage: Op("transpose", (occurrence,)) in usage.nodes),
    ("Dfu", 1, 0, "a derivative", _has_variable_index),
    ("ztχ", 1, 0, "a quantile", _is_quantile),
    ("tχF", 2, 0, "a quantile", _is_quantile),
    ("εϵ", 3, 0, "the Levi-Civita symbol", _has_only_standard_symbols),
    ("ζ", 0, 1, "the zeta function", _is_always_standard),
    ("β", 0, 2, "the beta function", _is_always_standard),
    ("Ψ", 0, 1, "the digamma function", _has_only_standard_symbols),
    ("ζ", 0, 2, "the Hurwitz zeta function", _is_always_standard),
    ("γΓ", 0, 2, "an incomplete gamma function", _is_always_standard),
    ("Γ", 1, 1, "the multivariate gamma function", _is_always_standard),
    ("ψ", 1, 1, "a polygamma function", _has_only_standard_symbols),
    ("B", 0, 3, "the incomplete beta function", _is_always_standard),
    ("BI", 1, 2, "an incomplete beta function", _is_always_standard),
    ("δ", 0, 1, "Dirac's delta", _is_always_standard),
    ("δ", 0, 2, "Kronecker's delta", _is_always_standard),
    ("W", 0, 1, "Lambert's function", _has_only_standard_symbols),
    ("W", 1, 1, "Lambert's function", _has_only_standard_symbols),
    ("JYIK", 1, 1, "a Bessel function", _has_only_standard_symbols),
    ("TUHLB", 1, 1, "a classical polynomial", _has_only_standard_symbols),
    ("E", 1, 1, "an exponential integral", _has_only_standard_symbols),
    ("χ", 1, 1, "an indicator", _is_always_standard),
    ("φϕ", 0, 1, "the standard normal density", _has_only_standard_symbols),
    ("Q", 0, 1, "the standard normal tail", _has_only_standard_symbols),
    ("H", 0, 1, "the step function or the binary entropy", _has_only_standard_symbols),
    ("N", 0, 1, "the standard normal distribution function", _has_only_standard_symbols),
    ("D", 0, 2, "a divergence", _has_only_standard_symbols),
    ("δ", 1, 1, "a point mass", _is_always_standard),
    ("Z", 0, 0, "a standard normal variable", lambda occurrence, usage: {"prob", "normal_cdf"} <= usage.op_names),
    ("S", 0, 2, "a Stirling number", _has_only_standard_symbols),
)
_PATTERN_INTERPRETATIONS: tuple[tuple[str, Callable[[Expr, Sym, _SymbolUsage], bool]], ...] = (
    # No signature determines these meanings. Each applies only to a symbol that occurs in no assumption.
    ("a standard function", _is_text_function),
    ("an eigenvalue or a singular value", _is_spectral_function),
    ("a density or another function of a distribution", _has_random_subscript),
    ("the standard normal density", _is_normal_density),
    ("a derivative of {symbol}", _is_derivative_mark),
    ("the sample mean of {symbol}", _is_sample_mean),
    ("a moment", _is_moment_symbol),
)
_STYLED_SYMBOL_INTERPRETATIONS = {
    Sym("O", "bold"): "the zero matrix",
    Sym("n", "bold", "hat"): "a unit vector",
    **{Sym(base_name, "cal"): "a σ-algebra" for base_name in "FG"},
}
STANDARD_SYMBOLS = {
    Signature(base_name, index_count, argument_count): StandardSymbol(description, applies_to)
    for base_names, index_count, argument_count, description, applies_to in _SIGNATURE_INTERPRETATIONS
    for base_name in base_names
}


def iter_standard_interpretations(
    formulas: Sequence[Expr], context: Context, shapes: ShapeInference | None = None, *, is_probabilistic: bool = False
) -> Iterator[tuple[Expr, str]]:
    """Yield each variable or call in `formulas` that may have a standard meaning, with a description of that meaning.

    A symbol that an assumption of `context` defines or constrains is user-defined, and is not yielded. Without
    `shapes`, as after a shape error, `_PATTERN_INTERPRETATIONS` is skipped, since its rows do not change a shape.
    `is_probabilistic` is whether the problem has random variables.
    """
    usage = _SymbolUsage(formulas, context, shapes, is_probabilistic)
    if shapes:
        yield from _iter_pattern_interpretations(usage)
    for occurrence in usage.occurrences:
        signature = _get_signature(occurrence)
        standard_symbol = STANDARD_SYMBOLS.get(signature) if signature else None
        description = (
            standard_symbol.description
            if standard_symbol and standard_symbol.applies_to(occurrence, usage)
            else _find_derived_interpretation(occurrence, usage)
        )
        if description:
            yield occurrence, description
    for node in usage.nodes:
        if description := _find_compound_interpretation(node, usage, context):
            yield node, description


def _iter_pattern_interpretations(usage: _SymbolUsage) -> Iterator[tuple[Expr, str]]:
    assumed_symbols = {symbol for assumption in usage.context.assumptions for symbol in get_symbols(assumption)}
    unassumed_symbols = {symbol for formula in usage.formulas for symbol in get_free_symbols(formula)} - assumed_symbols
    for node in usage.nodes:
        if (symbol := get_base_symbol(node)) and symbol in unassumed_symbols:
            for description, applies_to in _PATTERN_INTERPRETATIONS:
                if applies_to(node, symbol, usage):
                    yield node, description.format(symbol=_get_undecorated_symbol(symbol))
                    break


def _find_compound_interpretation(node: Expr, usage: _SymbolUsage, context: Context) -> str | None:
    """Return another usual meaning of the compound `node`, or `None` if it has none."""
    match node:
        case Op("prob", (Op("index"), _, _)):
            return _find_measure_interpretation(node, context)
        case Op("index", (function, Sym() as variable)) if context.find_definition(function):
            is_partial = variable in get_free_variables(
                context.expand_definitions(function)
            ) and not context.find_definition(node)
            return f"a derivative of {function}" if is_partial else None
        case Op("pow", (Sym() as vector, Num(2))) if vector.is_bold and not vector.is_capital:
            return "a squared norm" if usage.op_names & {"transpose", "norm", "inner"} else None
        case Op("transpose", (Op("index", (_, Sym(row), Sym(column))),)) if {row, column} <= INDEX_BASE_NAMES:
            return "an entry of the transpose"
        case Op("div", (_, Sym() as matrix)) if matrix.is_bold and matrix.is_capital:
            return "a product with an inverse"
        case Op("tuple" | "kronecker", (Sym() as left, Sym() as right)) if left.is_bold and right.is_bold:
            is_of_vectors = not (left.is_capital or right.is_capital)
            return "an inner or an outer product" if is_of_vectors and "transpose" in usage.op_names else None
    return None


def _find_derived_interpretation(occurrence: Expr, usage: _SymbolUsage) -> str | None:
    """Return the meaning of `occurrence` if it is a word, or a decorated form of a symbol in `usage`,
    and else `None`.
    """
    symbol = get_base_symbol(occurrence)
    assert symbol is not None
    if symbol.font == "text":
        is_event = any(occurrence in node.args for node in usage.nodes if is_op(node, "and", "or", "not"))
        if is_event and symbol.base_name.lower().startswith(("no ", "non")):
            return "a complement"
        return None if is_event else "a standard function or constant"
    if occurrence == symbol and symbol in _STYLED_SYMBOL_INTERPRETATIONS:
        return _STYLED_SYMBOL_INTERPRETATIONS[symbol]
    subjects = {variable.base_name for index in occurrence.args[1:] for variable in get_symbols(index)}
    if (
        symbol.base_name in "μσρrMDC"
        and subjects
        and ((subjects <= set("XYZab") and subjects & set("XYZ")) or subjects == set("xy"))
    ):
        return "a moment"
    if occurrence == symbol and _is_added_to_bold_array(symbol, usage):
        return "a scalar that is added to each entry"
    if symbol.base_name == "χ" and subjects & set("ABE"):
        return "an indicator"
    if symbol.is_bold and is_op(occurrence, "call") and subjects and subjects <= set("ijk"):
        return f"an entry of {symbol}"
    if symbol.accent == "Delta" and Sym("Δ") in usage.all_symbols:
        return "a product with Δ"
    if occurrence == symbol and Sym(symbol.base_name, accent="vec") in usage.all_symbols - {symbol}:
        return "the length of a vector"
    if (undecorated_symbol := _get_undecorated_symbol(symbol)) != symbol and undecorated_symbol in usage.all_symbols:
        if symbol.accent in ("dot", "ddot"):
            return f"a derivative of {undecorated_symbol}"
        if symbol.accent == "Delta" and (occurrence.args or symbol.base_name in "fu"):
            return f"a difference or the Laplacian of {undecorated_symbol}"
        if symbol.label in ("+", "-"):
            return f"the positive or the negative part of {undecorated_symbol}"
        if symbol.mark == "*" and symbol.is_capital and usage.has_arrays:
            return f"the adjoint of {undecorated_symbol}"
        if symbol.base_name == "z" and (symbol.accent == "bar" or symbol.mark == "*") and "abs" in usage.op_names:
            return "a complex conjugate"
    if (
        symbol.is_bold
        and is_op(occurrence, "index")
        and any(symbol in get_free_variables(root) for root in usage.roots)
    ):
        return f"an entry of {symbol}"
    has_only_numerals = all(
        not get_symbols(index) for other_occurrence in usage.occurrences for index in other_occurrence.args[1:]
    )
    # A Greek letter with a numeral, as `σ_0`, is a parameter.
    is_parameter = (
        is_variable(occurrence)
        and symbol.base_name not in "εϵ"
        and (not symbol.base_name.isascii() or symbol.base_name in "XYZ")
    )
    is_generic = is_parameter or (symbol.base_name.isascii() and symbol.base_name.islower())
    if (
        occurrence.args
        and has_only_numerals
        and _is_only_symbol(occurrence, usage)
        and not is_generic
        and not usage.op_names & _EVENT_OPS
    ):
        return "a standard function or sequence"
    return None


def _is_added_to_bold_array(symbol: Sym, usage: _SymbolUsage) -> bool:
    """Return whether `symbol` is lowercase, is not bold, and is a term of a sum with a bold array."""
    if symbol.is_bold or symbol.is_capital:
        return False
    for terms in (node.args for node in usage.nodes if is_op(node, "add")):
        unsigned_terms = [get_operand(term) if is_op(term, "neg") else term for term in terms]
        if symbol in unsigned_terms and any(isinstance(term, Sym) and term.is_bold for term in unsigned_terms):
            return True
    return False


def _find_measure_interpretation(probability: Expr, context: Context) -> str | None:
    """Return another meaning of `P_B(A)` or `P_2(x)`, or `None` if `probability` has neither form."""
    measure, targets, conditions = probability.args
    subscript, target = get_base_symbol(measure.args[1]), get_base_symbol(targets.args[0]) if targets.args else None
    if (
        get_base_symbol(measure) != Sym("P")
        or conditions.args
        or any(measure in walk(assumption) for assumption in context.assumptions)
    ):
        return None
    if subscript and subscript.base_name in "ABCDEFH":
        return "a conditional probability"
    is_polynomial = target == Sym("x") and (subscript is None or subscript.base_name in "nlℓ")
    return "a Legendre polynomial" if is_polynomial else None
