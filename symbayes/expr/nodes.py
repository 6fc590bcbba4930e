"""The immutable tree: symbols, numerals and operators. Constructors never compute."""

import math
from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from operator import is_
from threading import Lock
from typing import Any, Protocol, runtime_checkable
from weakref import WeakValueDictionary

from symbayes.expr.errors import SymbayesError

type Operand = Expr | SupportsExpr | int | float | Fraction


@runtime_checkable
class SupportsExpr(Protocol):
    """An object, such as a random variable, that can be used wherever an `Expr` is expected."""

    def _formula_(self) -> Expr: ...


class Expr:
    """An immutable formula, as returned by `parse` and `symbol`.

    `==` compares structure. The other Python operators build larger formulas: arithmetic, `@`, indexing, comparisons,
    `&`, `~`, and `|` for the conditioning bar.

    >>> x = sb.symbol("x")
    >>> (x**2 + 1).equals(5)
    x² + 1 = 5
    """

    __slots__ = ()
    args: tuple[Expr, ...] = ()
    _descendants: tuple[Expr, ...] | None = ()
    # Without `__iter__ = None`, `__getitem__` would make every formula an infinite iterable.
    __iter__ = None
    # Makes a NumPy left operand defer to the reflected operators of `Expr`.
    __array_ufunc__ = None

    def __add__(self, other: Operand) -> Expr:
        return add(self, to_expr(other))

    def __radd__(self, other: Operand) -> Expr:
        return add(to_expr(other), self)

    def __sub__(self, other: Operand) -> Expr:
        return add(self, -to_expr(other))

    def __rsub__(self, other: Operand) -> Expr:
        return add(to_expr(other), -self)

    def __mul__(self, other: Operand) -> Expr:
        return mul(self, to_expr(other))

    __matmul__ = __mul__

    def __rmul__(self, other: Operand) -> Expr:
        return mul(to_expr(other), self)

    __rmatmul__ = __rmul__

    def __truediv__(self, other: Operand) -> Expr:
        return make_op("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return make_op("div", other, self)

    def __pow__(self, other: Operand) -> Expr:
        return make_op("pow", self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return make_op("pow", other, self)

    def __neg__(self) -> Expr:
        return Op("neg", (self,))

    def __abs__(self) -> Expr:
        return Op("abs", (self,))

    def __and__(self, other: Expr) -> Expr:
        return make_conjunction(self, to_expr(other))

    def __invert__(self) -> Expr:
        return Op("not", (self,))

    def __or__(self, other: Expr) -> Expr:
        return make_op("given", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return make_op("lt", self, other, spelling="python")

    def __le__(self, other: Operand) -> Expr:
        return make_op("le", self, other, spelling="python")

    def __gt__(self, other: Operand) -> Expr:
        return make_op("gt", self, other, spelling="python")

    def __ge__(self, other: Operand) -> Expr:
        return make_op("ge", self, other, spelling="python")

    def equals(self, other: Operand) -> Expr:
        """Return the statement or event `self = other`."""
        return make_op("eq", self, other)

    def __getitem__(self, indices: Operand | tuple[Operand, ...]) -> Expr:
        return make_op("index", self, *(indices if isinstance(indices, tuple) else (indices,)))

    def __call__(self, *arguments: Operand) -> Expr:
        return make_op("call", self, *arguments)

    @property
    def T(self) -> Expr:  # noqa: N802 - NumPy's name for it
        """The transpose."""
        return Op("transpose", (self,))

    def __str__(self) -> str:
        from symbayes.printing import format_unicode

        return format_unicode(self)

    __repr__ = __str__

    def _serialize_node(self) -> str:
        raise NotImplementedError

    def _repr_latex_(self) -> str:
        from symbayes.printing import format_latex

        return f"$\\displaystyle {format_latex(self)}$"


_interned_leaves: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()
"""Equal leaves are one object while any is referenced, so they are compared and hashed by identity."""
_intern_lock = Lock()


def _intern_leaf[Leaf: Expr](key: tuple[object, ...], leaf: Leaf) -> Leaf:
    with _intern_lock:
        interned_leaf: Leaf = _interned_leaves.setdefault(key, leaf)
    return interned_leaf


class Sym(Expr):
    """A symbol. Greek letters are stored as Unicode, and a word such as `Head` has the font "text".

    `font`: "", "bold", "cal", "bb", "frak", "sf" or "text".
    `accent`: "", "hat", "tilde", "bar", "vec", "dot", ...
    `label`: a word in the subscript, as in `w_{ML}`.
    `mark`: a superscript that is not a power, as in `x'`, `x^*` and `w^{new}`.
    `origin`: an `origins.Origin`, if the symbol came from a SymPy symbol that its name does not identify. Only trees
    that callers hold have origins: `coercion` moves them into the context.
    """

    __slots__ = ("__weakref__", "accent", "base_name", "font", "key", "label", "mark", "origin")
    __match_args__ = ("base_name",)
    base_name: str
    font: str
    accent: str
    label: str
    mark: str
    key: tuple[str, str, str, str, str]
    origin: Hashable

    def __new__(
        cls, base_name: str, font: str = "", accent: str = "", label: str = "", mark: str = "", origin: Hashable = None
    ) -> Sym:
        identity = (base_name, font, accent, label, mark, origin)
        interned_leaf: Sym | None = _interned_leaves.get(identity)
        if interned_leaf is not None:
            return interned_leaf
        leaf = object.__new__(cls)
        leaf.base_name, leaf.font, leaf.accent, leaf.label, leaf.mark = leaf.key = identity[:5]
        leaf.origin = origin
        return _intern_leaf(identity, leaf)

    def __reduce__(self) -> tuple[type[Sym], tuple[Hashable, ...]]:
        return Sym, (*self.key, self.origin)

    def _serialize_node(self) -> str:
        return ":".join(filter(None, self.key))

    @property
    def is_capital(self) -> bool:
        return len(self.base_name) == 1 and self.base_name.isupper()

    @property
    def is_bold(self) -> bool:
        return self.font == "bold" or self.accent == "vec"

    @property
    def unbolded(self) -> Sym:
        """The symbol of this array's entries: `w` for bold `w`."""
        if not self.is_bold:
            return self
        accent = "" if self.accent == "vec" else self.accent
        return Sym(self.base_name, "" if self.font == "bold" else self.font, accent, self.label, self.mark)

    @property
    def bold(self) -> Sym:
        return Sym(self.base_name, "bold", self.accent, self.label, self.mark)

    def with_base_name(self, base_name: str) -> Sym:
        return Sym(base_name, self.font, self.accent, self.label, self.mark)

    def with_added_mark(self, mark: str) -> Sym:
        return Sym(self.base_name, self.font, self.accent, self.label, self.mark + mark)


class Num(Expr):
    """A non-negative numeral: an integer, or a decimal with `decimal_digit_count` digits after the point."""

    __slots__ = ("__weakref__", "decimal_digit_count", "value")
    __match_args__ = ("value",)
    value: Fraction
    decimal_digit_count: int

    def __new__(cls, value: int | Fraction, decimal_digit_count: int = 0) -> Num:
        key = (value.numerator, value.denominator, decimal_digit_count)
        interned_leaf: Num | None = _interned_leaves.get(key)
        if interned_leaf is not None:
            return interned_leaf
        leaf = object.__new__(cls)
        leaf.value, leaf.decimal_digit_count = Fraction(value), decimal_digit_count
        return _intern_leaf(key, leaf)

    def __reduce__(self) -> tuple[type[Num], tuple[Fraction, int]]:
        return Num, (self.value, self.decimal_digit_count)

    def _serialize_node(self) -> str:
        # Python limits the digits of a printed int, but not those of a Decimal.
        scaled_value = Decimal(self.value.numerator * 10**self.decimal_digit_count // self.value.denominator)
        digits = str(scaled_value).zfill(self.decimal_digit_count + 1)
        return (
            f"{digits[: -self.decimal_digit_count]}.{digits[-self.decimal_digit_count :]}"
            if self.decimal_digit_count
            else digits
        )


VARIANT_BY_OP = {"entropy": "h", "prob": "f", "log": "ln", "max_over": "sup", "min_over": "sup"}
"""For each operator, the spelling that changes its meaning: differential entropy, a density, ln, and sup or inf."""


class Op(Expr):
    """An operator of `operators.OPERATORS` with its arguments.

    `spelling` records the notation in the source and `offset` the location of its sign; neither takes part in equality.
    A spelling that changes the meaning is also the `variant`, which does.
    """

    __slots__ = ("_descendants", "_free_variables", "_hash", "args", "name", "offset", "spelling", "variant")
    __match_args__ = ("name", "args")

    def __init__(self, name: str, args: tuple[Expr, ...] = (), spelling: str = "", offset: int = -1) -> None:
        self.name, self.args, self.spelling, self.offset = name, args, spelling, offset
        self.variant = spelling if spelling and VARIANT_BY_OP.get(name) == spelling else ""
        self._hash = hash((name, args, spelling) if self.variant else (name, args))
        self._descendants = None
        self._free_variables: tuple[Expr, ...] | None = None

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(other) is Op
            and self._hash == other._hash
            and self.name == other.name
            and self.variant == other.variant
            and self.args == other.args
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Op], tuple[object, ...]]:
        return Op, (self.name, self.args, self.spelling, self.offset)  # The hash differs between processes.

    def __bool__(self) -> bool:
        # Python reads `a < X < b` as `a < X and X < b`, which would silently drop the first half.
        if self.spelling == "python":
            raise SymbayesError("a comparison of formulas has no truth value: write (a < X) & (X < b)")
        return True

    def _serialize_node(self) -> str:
        return f"{self.name}({', '.join([arg._serialize_node() for arg in self.args])})"

    def with_args(self, args: tuple[Expr, ...]) -> Op:
        """Return a copy with `args`, or `self` if they are unchanged, which keeps the cached traversals."""
        if len(args) == len(self.args) and all(map(is_, args, self.args, strict=True)):
            return self
        return Op(self.name, args, self.spelling, self.offset)


ZERO, ONE, TWO = Num(0), Num(1), Num(2)
EMPTY_CONJUNCTION = Op("and")
"""The conjunction of no items. It denotes an absent condition or subscript, the certain event, or `otherwise`."""
UNSPECIFIED_DOMAIN = Op("whole")
"""The domain of a sum or integral that is written without limits."""
INFINITY = Op("infinity")


def make_op(name: str, *args: Operand, spelling: str = "") -> Op:
    """Return the operator `name` applied to `args`, with Python numbers converted to formulas."""
    return Op(name, tuple(map(to_expr, args)), spelling)


def to_expr(value: Operand) -> Expr:
    """Convert `value` to a formula. A float means the decimal that it prints as."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, Rational):
        return make_number(Fraction(int(value.numerator), int(value.denominator)))
    if isinstance(value, SupportsExpr):
        return value._formula_()
    if not isinstance(value, Real) or math.isnan(value):
        raise SymbayesError(f"{value!r} is neither a number nor a formula")
    if value < 0:
        return -to_expr(-value)
    if math.isinf(value):
        return INFINITY
    exact_value = Fraction(repr(float(value)))
    return Num(
        exact_value,
        next(decimal_count for decimal_count in range(400) if (exact_value * 10**decimal_count).denominator == 1),
    )


def make_number(value: int | Fraction) -> Expr:
    """Return `value` in textbook form: `3`, `-3` or a fraction."""
    if value < 0:
        return -make_number(-value)
    return Num(value) if value.denominator == 1 else Op("div", (Num(value.numerator), Num(value.denominator)))


def get_rational(expr: Expr) -> Fraction | None:
    """Return the value of a numeral, or of a signed fraction or percentage of numerals, and `None` for any other
    `expr`.
    """
    if type(expr) is Num:
        return expr.value
    if (
        type(expr) is not Op
        or expr.name not in ("neg", "percent", "div")
        or (numerator := get_rational(expr.args[0])) is None
    ):
        return None
    if expr.name == "div":
        return numerator / denominator if (denominator := get_rational(expr.args[1])) else None
    return -numerator if expr.name == "neg" else numerator / 100


def is_op(expr: Expr, *names: str) -> bool:
    return type(expr) is Op and expr.name in names


def get_operands(expr: Expr, name: str) -> tuple[Expr, ...]:
    """Return the arguments of `expr` if its operator is `name`, else `expr` as the only operand."""
    return expr.args if type(expr) is Op and expr.name == name else (expr,)


def _make_flat_op(name: str, operands: tuple[Expr, ...], identity: Expr) -> Expr:
    flat_operands = tuple([item for operand in operands for item in get_operands(operand, name)])
    return Op(name, flat_operands) if len(flat_operands) > 1 else flat_operands[0] if flat_operands else identity


def add(*terms: Expr) -> Expr:
    return _make_flat_op("add", terms, ZERO)


def mul(*factors: Expr) -> Expr:
    return _make_flat_op("mul", factors, ONE)


def make_conjunction(*items: Expr, spelling: str = "") -> Op:
    """Return the flat conjunction of any number of `items`, such as one side of a conditioning bar."""
    return Op("and", tuple(item for operand in items for item in get_operands(operand, "and")), spelling)


def walk(expr: Expr) -> tuple[Expr, ...]:
    """Return every node of `expr` in preorder. The result is cached on the tree."""
    if expr._descendants is None:
        assert isinstance(expr, Op)
        descendants: list[Expr] = []
        stack = list(expr.args[::-1])
        while stack:
            descendants.append(node := stack.pop())
            if node._descendants is None:
                stack += node.args[::-1]
            else:
                descendants += node._descendants
        expr._descendants = tuple(descendants)
    return (expr, *expr._descendants)


def contains_op(expr: Expr, *names: str) -> bool:
    """Return whether an operator in `names` occurs anywhere in `expr`."""
    for node in walk(expr):  # noqa: SIM110 - twice as fast as `any`, on a hot path
        if type(node) is Op and node.name in names:
            return True
    return False


def count_nodes(expr: Expr) -> int:
    return len(walk(expr))


def serialize(value: object) -> str:
    """Return the structure of `value` as text, such as `add(x, 1)`, for seeds, sort keys and debugging.

    `value` is a formula, or nested tuples and lists that may contain formulas. Unlike `repr`, the text is independent
    of the printer.
    """
    if isinstance(value, Expr):
        return value._serialize_node()
    if type(value) is tuple:
        return f"({', '.join([serialize(item) for item in value])}{',' * (len(value) == 1)})"
    return f"[{', '.join(map(serialize, value))}]" if type(value) is list else repr(value)
