"""Infer which variables are vectors (rank 1) and which are matrices (rank 2)."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile

from symbayes.analysis.assumptions import MATRIX_PROPERTY_OPS
from symbayes.analysis.conventions import MATRIX_BASE_NAMES, SCALAR_BASE_NAMES
from symbayes.expr.nodes import ONE, Expr, Num, Op, Sym, get_operands, get_rational, is_op, walk
from symbayes.expr.substitution import get_base_symbol, is_variable
from symbayes.expr.views import as_binder, as_call, as_indexed, as_power, get_operand

_UNARY_ARRAY_OPS = (
    *MATRIX_PROPERTY_OPS,
    "succ",
    "succeq",
    "trace",
    "det",
    "rank",
    "pinv",
    "transpose",
    "vec",
    "softmax",
    "norm",
)
_BINARY_ARRAY_OPS = ("inner", "hadamard", "kronecker")
_ARRAY_LITERAL_OPS = ("identity", "ones", "matrix", "transpose", "diag", "tuple")

Orientation = tuple[bool, bool]
"""A pair of flags: whether an array has several rows, and whether it has several columns."""
_SCALAR_ORIENTATION, _COLUMN_ORIENTATION, _ROW_ORIENTATION, _MATRIX_ORIENTATION = (
    (False, False),
    (True, False),
    (False, True),
    (True, True),
)


def infer_array_ranks(formulas: Iterable[Expr]) -> dict[Expr, int]:
    """Return the rank of each array in `formulas`: from a declaration, else from a bold font, else from its uses.

    A key is a symbol, or an indexed variable that is itself an array and not an entry: `x_i` in `w^T x_i`.
    """
    return dict(get_rank_inference(tuple(formulas)).ranks)


@lru_cache(maxsize=8)
def get_rank_inference(formulas: tuple[Expr, ...]) -> RankInference:
    """Return the cached inference for `formulas`. Do not mutate it: the parser, model finder and prover share it."""
    return RankInference(formulas)


class RankInference:
    """The state of `infer_array_ranks`. `inferred_arrays` holds the symbols that only their uses show to be arrays."""

    def __init__(self, formulas: Iterable[Expr], *, has_dot_products: bool = False) -> None:
        """Infer the ranks in `formulas`. With `has_dot_products`, which the parser sets, `x · y` of two columns is a
        scalar.
        """
        self._has_dot_products = has_dot_products
        self.nodes = [node for formula in formulas for node in walk(formula)]
        self._op_nodes = [node for node in self.nodes if type(node) is Op and node.args]
        self.ranks: dict[Expr, int] = {}
        self.inferred_arrays: set[Sym] = set()
        self._scalars: set[Expr] = set()
        self._signatures: dict[Sym | None, Expr] = {}
        self._declared_symbols: set[Sym] = set()
        self._vectors: set[Expr | None] = set()
        self.unindexed_symbols: set[Expr] = set()
        """The symbols that occur somewhere without an index."""
        for node in self._op_nodes:
            self._record_node(node)
        for symbol in self.nodes:
            if isinstance(symbol, Sym) and symbol.is_bold:
                self.ranks.setdefault(symbol, self._get_default_rank(symbol))
        self._bold_ranks = {
            rank for variable, rank in self.ranks.items() if isinstance(variable, Sym) and variable.is_bold
        }
        for node in self._op_nodes:
            if node.name in _UNARY_ARRAY_OPS or node.name in _BINARY_ARRAY_OPS:
                for argument in node.args[: 2 if node.name in _BINARY_ARRAY_OPS else 1]:
                    self._mark_arrays(self._iter_shape_sources(argument))
            elif node.name == "entry" and len(node.args) == 3 and is_op(as_indexed(node).base, "pow"):
                self._mark_arrays(self._iter_shape_sources(as_power(as_indexed(node).base).base), 2)
            elif node.name in ("sim", "pdf"):
                variable, distribution, *_ = node.args
                if is_op(distribution, "dirichlet", "multinomial", "categorical"):
                    variables = () if is_op(distribution, "categorical") else (variable,)
                    self._mark_arrays(filter(is_variable, (*variables, distribution.args[-1])), 1)
        literals = {node.name for node in self.nodes if type(node) is Op}.intersection(_ARRAY_LITERAL_OPS)
        self.has_arrays = bool(self.ranks or literals)
        if self.ranks or literals - {"tuple"}:
            # Propagate in products first: until `x` is known to be a vector, `w^T x` is classified as a row.
            propagators = (
                self._propagate_ranks_in_product,
                self._propagate_ranks_in_call,
                self._mark_scalar_terms,
                self._propagate_ranks_in_sum,
            )
            while any(
                propagate_ranks(node)
                for propagate_ranks in (*propagators, self._propagate_ranks_in_distribution)
                for node in self._op_nodes
            ):
                pass
        self.inferred_arrays -= {
            get_base_symbol(get_operand(node)) for node in self.nodes if is_op(node, "transpose", "trace", "det")
        }

    def get_rank(self, expr: Expr) -> int:
        """Return 2 if `expr` is a matrix, 1 for a column, and 0 for a scalar or a row."""
        return {_MATRIX_ORIENTATION: 2, _COLUMN_ORIENTATION: 1}.get(self._get_orientation(expr), 0)

    def has_columns(self, expr: Expr) -> bool:
        """Return whether `expr` is a row or a matrix."""
        return self._get_orientation(expr)[1]

    def _record_node(self, node: Expr) -> None:
        self.unindexed_symbols.update(arg for arg in node.args[is_op(node, "index") :] if isinstance(arg, Sym))
        match node:
            case Op("in", (member, Op("reals", sizes))) | Op(_, (Sym() as member, _, Op("reals", sizes), *_)):
                member = as_binder(member).body if is_op(member, "seq") else member
                if sizes and (symbol := get_base_symbol(member)):
                    array = as_call(member).function if is_op(member, "call") else member
                    self.ranks[array] = rank = 1 if sizes[1:] == (ONE,) else len(sizes)
                    self._declared_symbols.add(symbol)
                    if not any(isinstance(index, Num) for index in as_indexed(array).indices):
                        self.ranks[symbol] = rank
                elif not sizes:
                    self._scalars.add(member)
            case Op("eq" | "define", (Op("call") as call, _)):
                self._signatures.setdefault(get_base_symbol(call), call)
            case Op("in", (member, Op("pow", (Op("set" | "interval" | "open_interval"), _)))):
                self.ranks[member] = 1
            case Op("lt" | "le" | "gt" | "ge", sides):
                self._scalars.update(side for side in sides if isinstance(side, Sym))
            case Op("range" | "reals" | "identity", sizes):
                self._scalars.update(array for size in sizes for array in walk(size))
            case Op("pow" | "div", (_, scalar)):
                # Stop at the first transpose: in `y^T s`, the product is a scalar but its factors are not.
                self._scalars.update(
                    takewhile(lambda factor: not is_op(factor, "transpose"), get_operands(scalar, "mul"))
                )
            case Op("var" | "cov", (*random_operands, _, _)):
                last_factors = (
                    get_operands(term, "mul")[-1] for item in random_operands for term in get_operands(item, "add")
                )
                self._vectors.update(map(get_base_symbol, last_factors))
            case Op("sim", (variable, Op("normal" | "multinomial" | "dirichlet"), _)):
                self._vectors.add(get_base_symbol(variable))

    def _get_default_rank(self, symbol: Sym) -> int:
        return 2 if symbol.is_capital and symbol not in self._vectors else 1

    def _mark_arrays(self, variables: Iterable[Expr], rank: int = 0) -> bool:
        initial_count = len(self.ranks)
        for variable in variables:
            symbol = get_base_symbol(variable)
            array_variable = as_call(variable).function if is_op(variable, "call") else variable
            if symbol is None or symbol.is_bold or array_variable in self.ranks or {variable, symbol} & self._scalars:
                continue
            if (rank == 2 and symbol.base_name in SCALAR_BASE_NAMES) or (
                array_variable.args and symbol.bold in self.unindexed_symbols
            ):
                continue
            self.ranks[array_variable] = self.ranks.setdefault(symbol, rank or self._get_default_rank(symbol))
            self.inferred_arrays.add(symbol)
        return len(self.ranks) > initial_count

    def _get_variable_rank(self, variable: Expr) -> int:
        symbol = get_base_symbol(variable)
        array_variable = as_call(variable).function if is_op(variable, "call") else variable
        while is_op(array_variable, "prime"):
            array_variable = get_operand(array_variable)
        if symbol is None or array_variable in self.ranks:
            return self.ranks.get(array_variable, 0)
        rank = self.ranks.get(symbol, 0)
        return (
            0
            if not symbol.is_bold and symbol in self.unindexed_symbols and len(array_variable.args) - 1 == rank
            else rank
        )

    def _get_orientation(self, expr: Expr) -> Orientation:
        match expr:
            case Op("transpose" | "pinv", (inner_expr,)):
                return self._get_orientation(inner_expr)[::-1]
            case Op("identity" | "diag" | "hessian"):
                return _MATRIX_ORIENTATION
            case Op("ones" | "vec" | "softmax" | "cross"):
                return _COLUMN_ORIENTATION
            case Op("matrix", rows):
                orientations = [self._get_orientation(item) for row in rows for item in row.args]
                return len(rows) > 1 or orientations[0][0], len(rows[0].args) > 1 or any(
                    orientation[1] for orientation in orientations
                )
            case Op("tuple", items):
                return any(self._get_orientation(item)[0] for item in items), True
            case Op("kronecker", factors):
                rows, columns = zip(*map(self._get_orientation, factors), strict=True)
                return any(rows), any(columns)
            case Op("add" | "hadamard", terms):
                return max(map(self._get_orientation, terms))
            case Op("neg" | "pow" | "div" | "expect" | "nth_deriv", (inner_expr, *_)) | Op(
                "sum" | "seq" | "integral", (_, inner_expr, *_)
            ):
                return self._get_orientation(inner_expr)
            case Op("deriv", (body, variable)):
                orientations = [
                    orientation
                    for orientation in map(self._get_orientation, (body, variable))
                    if orientation != _SCALAR_ORIENTATION
                ]
                return _MATRIX_ORIENTATION if len(orientations) == 2 else max(orientations, default=_SCALAR_ORIENTATION)
            case Op("var" | "cov", (inner_expr, *_)):
                return (
                    _SCALAR_ORIENTATION
                    if self._get_orientation(inner_expr) == _SCALAR_ORIENTATION
                    else _MATRIX_ORIENTATION
                )
            case Op("mul", factors):
                orientations = [
                    orientation
                    for orientation in map(self._get_orientation, factors)
                    if orientation != _SCALAR_ORIENTATION
                ]
                is_dot_product = (
                    self._has_dot_products and expr.spelling == "cdot" and _ROW_ORIENTATION not in orientations
                )
                return (
                    _SCALAR_ORIENTATION
                    if is_dot_product and orientations.count(_COLUMN_ORIENTATION) == 2
                    else _multiply_orientations(orientations)
                )
        return (_SCALAR_ORIENTATION, _COLUMN_ORIENTATION, _MATRIX_ORIENTATION)[self._get_variable_rank(expr)]

    def _propagate_ranks_in_sum(self, node: Expr) -> bool:
        if not is_op(node, "add", "eq", "define"):
            return False
        orientations = [self._get_orientation(term) for term in node.args]
        orientation = max(orientations)
        if orientation == _SCALAR_ORIENTATION:
            return False
        has_changed = False
        if _COLUMN_ORIENTATION in orientations:
            # Statisticians write the response as a bold capital: `Y - X beta`.
            variables = (get_operand(term) if is_op(term, "neg") else term for term in node.args)
            for variable in (
                variable
                for variable in variables
                if isinstance(variable, Sym) and variable not in self._declared_symbols
            ):
                has_changed |= self.ranks.get(variable) == 2
                self.ranks.update({variable: 1} if variable in self.ranks else {})
            orientation = max(map(self._get_orientation, node.args))
        for term in (
            term
            for term, term_orientation in zip(node.args, orientations, strict=True)
            if term_orientation == _SCALAR_ORIENTATION
        ):
            if orientation != _ROW_ORIENTATION or any(is_op(operand, "tuple") for operand in node.args):
                has_changed |= self._mark_arrays(
                    self._iter_shape_sources(term),
                    (2 if orientation == _MATRIX_ORIENTATION else 1) if is_variable(term) else 0,
                )
        return has_changed

    def _mark_scalar_terms(self, node: Expr) -> bool:
        """Mark as scalars the terms that are added to an inner product such as `w^T x`, despite any conflicting use."""
        if is_op(node, "add") and max(map(self._get_orientation, node.args)) == _SCALAR_ORIENTATION:
            terms = [get_operand(term) if is_op(term, "neg") else term for term in node.args]
            if any(
                is_op(term, "mul") and max(map(self._get_orientation, term.args)) != _SCALAR_ORIENTATION
                for term in terms
            ):
                self._scalars.update(filter(is_variable, terms))
        return False

    def _propagate_ranks_in_call(self, node: Expr) -> bool:
        """Mark the arguments of a call of a function defined on arrays, and return whether a rank changed."""
        signature = self._signatures.get(get_base_symbol(node)) if is_op(node, "call") else None
        if signature is None or len(signature.args) != len(node.args):
            return False
        pairs = zip(as_call(signature).arguments, as_call(node).arguments, strict=True)
        return any(
            self._mark_arrays([argument], rank)
            for parameter, argument in pairs
            if (rank := self._get_variable_rank(parameter)) and is_variable(argument)
        )

    def _propagate_ranks_in_distribution(self, node: Expr) -> bool:
        """Mark a normal variable and its mean as vectors if either is one, or if the variance is a matrix."""
        match node:
            case Op("sim" | "pdf", (variable, Op("normal", (mean, variance)), *_)):
                if self._get_orientation(variance) == _MATRIX_ORIENTATION or _COLUMN_ORIENTATION in (
                    self._get_orientation(variable),
                    self._get_orientation(mean),
                ):
                    has_changed = self._mark_arrays(filter(is_variable, (variable, mean)), 1)
                    return (
                        self._mark_arrays([variance] * getattr(get_base_symbol(variance), "is_capital", False), 2)
                        or has_changed
                    )
        return False

    def _propagate_ranks_in_product(self, node: Expr) -> bool:
        """Mark capitals next to an array as matrices, and the symbol that follows a row or a matrix as a vector."""
        if not is_op(node, "mul"):
            return False
        orientations = [self._get_orientation(factor) for factor in node.args]
        if max(orientations) == _SCALAR_ORIENTATION:
            return False
        has_bold = any(isinstance(subterm, Sym) and subterm.is_bold for subterm in walk(node))
        for factor_index, factor in enumerate(node.args):
            if orientations[factor_index] != _SCALAR_ORIENTATION:
                continue
            left_orientation, right_orientation = (
                _multiply_orientations(orientations[:factor_index]),
                _multiply_orientations(orientations[factor_index + 1 :]),
            )
            for variable in self._iter_shape_sources(factor):
                if _may_be_matrix(variable):
                    is_array = (left_orientation[1] or right_orientation[0]) and (
                        not has_bold or self._is_matrix_among_bold(variable)
                    )
                else:
                    is_last = factor_index == len(orientations) - 1 or (
                        left_orientation == _ROW_ORIENTATION and not right_orientation[0]
                    )
                    is_array = not has_bold and is_last and left_orientation[1] and orientations[factor_index - 1][1]
                    is_array = is_array and (
                        left_orientation == _ROW_ORIENTATION or _get_base_name(variable) not in SCALAR_BASE_NAMES
                    )
                if is_array and self._mark_arrays([variable]):
                    return True
        return False

    def _is_matrix_among_bold(self, variable: Expr) -> bool:
        """Return whether the non-bold `variable` may be a matrix among bold symbols: some authors bold only vectors."""
        return 2 not in self._bold_ranks or _get_base_name(variable) in MATRIX_BASE_NAMES

    def _iter_shape_sources(self, expr: Expr) -> Iterator[Expr]:
        """Yield the variables that determine the shape of the array-valued `expr`."""
        match expr:
            case Op("add" | "neg" | "transpose", subterms):
                for subterm in subterms:
                    yield from self._iter_shape_sources(subterm)
            case Op("div" | "expect", (inner_expr, *_)) | Op("sum", (_, inner_expr, *_)):
                yield from self._iter_shape_sources(inner_expr)
            case Op("pow", (base, exponent)) if get_rational(exponent) is not None:
                yield from filter(_may_be_matrix, self._iter_shape_sources(base))
            case Op("mul", (*leading_factors, last_factor)):
                if not any(is_op(subterm, "identity", "ones") or _is_bold(subterm) for subterm in walk(expr)):
                    yield from (
                        variable
                        for factor in leading_factors
                        for variable in self._iter_shape_sources(factor)
                        if _may_be_matrix(variable)
                    )
                    yield from self._iter_shape_sources(last_factor)
            case _ if is_variable(expr) or is_op(expr, "call"):
                yield expr


def _multiply_orientations(orientations: Iterable[Orientation]) -> Orientation:
    factor_groups: list[Orientation] = []
    for orientation in orientations:
        if orientation != _SCALAR_ORIENTATION and factor_groups and (orientation[0] or not factor_groups[-1][1]):
            orientation = factor_groups.pop()[0], orientation[1]
        if orientation != _SCALAR_ORIENTATION:
            factor_groups.append(orientation)
    return (factor_groups[0][0], factor_groups[-1][1]) if factor_groups else _SCALAR_ORIENTATION


def _is_bold(node: Expr) -> bool:
    return isinstance(node, Sym) and node.is_bold


def _get_base_name(variable: Expr) -> str:
    symbol = get_base_symbol(variable)
    return symbol.base_name if symbol else ""


def _may_be_matrix(variable: Expr) -> bool:
    """Return whether `variable` may be a matrix, as `S_0` and `A_{12}` may, but not `A_{ij}` or `E(w)`."""
    is_entry = len(variable.args) == 3 and all(
        isinstance(index, Sym) and index.base_name >= "i" for index in variable.args[1:]
    )
    base_name = _get_base_name(variable)
    return (
        len(base_name) == 1
        and base_name.isupper()
        and base_name not in SCALAR_BASE_NAMES
        and not (is_entry or is_op(variable, "call"))
    )
