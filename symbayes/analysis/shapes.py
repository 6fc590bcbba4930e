"""Infer the shapes of vectors and matrices, and the ranges of their indices."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from symbayes.analysis.assumptions import Equation, Membership
from symbayes.analysis.context import Context
from symbayes.analysis.definitions import get_size_symbols
from symbayes.analysis.indices import IndexRange, add_integer, find_subscript_labels, infer_index_ranges
from symbayes.analysis.ranks import get_rank_inference
from symbayes.expr import serialize
from symbayes.expr.errors import AmbiguousShapeError, ShapeError
from symbayes.expr.nodes import (
    ONE,
    UNSPECIFIED_DOMAIN,
    Expr,
    Num,
    Op,
    Sym,
    add,
    contains_op,
    get_operands,
    get_rational,
    is_op,
    make_number,
    walk,
)
from symbayes.expr.operators import BINDER_OPS, ELEMENTWISE_OPS, OPERATORS
from symbayes.expr.substitution import get_base_symbol, get_free_symbols, is_variable, rewrite_bottom_up
from symbayes.expr.views import as_binder, as_call, as_indexed, get_operand

Shape = tuple[Expr, Expr]
"""The row count and the column count. A vector is a column, and a 1 by 1 array is a scalar."""
SCALAR_SHAPE: Shape = (ONE, ONE)


def is_anonymous_size(size: Expr) -> bool:
    """Return whether `size` is a dimension that has no name in the formulas, and is as general as they allow."""
    return isinstance(size, Sym) and size.base_name.startswith("?")


class ShapeInference:
    """The most general shapes under which some formulas and the assumptions of their context are well formed.

    Raises `ShapeError` if no sizes are compatible. Sizes that must be equal are listed in `size_constraints`.
    """

    def __init__(self, context: Context, *formulas: Expr) -> None:
        self.context = context
        self.formulas = (*context.assumptions, *formulas)
        self.sizes = list(
            dict.fromkeys(variable for formula in self.formulas for variable in get_size_symbols(formula))
        )
        """The named sizes and upper bounds."""
        self.size_constraints: list[tuple[Expr, Expr]] = []
        """Pairs of declared sizes that the formulas, but not the assumptions, require to be equal."""
        self.assumed_size_constraints: list[tuple[Expr, Expr]] = []
        rank_inference = get_rank_inference(self.formulas)
        self.ranks = rank_inference.ranks
        """The rank, 1 for a vector and 2 for a matrix, of each symbol or indexed variable that is itself an array."""
        self.inferred_arrays = rank_inference.inferred_arrays
        """The non-bold symbols that are inferred to be arrays only from their uses."""
        self.labels = find_subscript_labels(self.formulas, self.sizes)
        """The subscript symbols that are labels and not indices, as in `mu_x`."""
        self._size_parents: dict[Expr, Expr] = {}
        self._shapes: dict[object, Shape] = {}
        self._array_dimensions: list[Expr] = []
        self._anonymous_size_count = 0
        self._index_ranges = infer_index_ranges(context, self.formulas)
        self._start_indices: list[tuple[Expr, int]] = []
        self.has_arrays = bool(self.ranks) or any(is_op(node, *_ARRAY_OPS) for node in rank_inference.nodes)
        """Whether any subterm of the formulas is not a scalar."""
        indexed_nodes = [node for node in rank_inference.nodes if is_op(node, "index")] if self.ranks else []
        self._unindexed_symbols = rank_inference.unindexed_symbols
        self._array_families = {_get_family(variable) for variable in self.ranks if is_op(variable, "index")}
        self._indexed_families = {
            _get_family(variable) for variable in indexed_nodes if not self._has_fixed_indices(variable)
        }
        self._declared_variables = {member for member, _ in _iter_shape_declarations(context)}
        if self.has_arrays:
            self._infer_shapes(formulas)

    def get_shape(self, expr: Expr) -> Shape:
        """Return the shape of `expr`. An unsized identity, ones or zeros by itself gets fresh anonymous dimensions."""
        rows, columns = self._infer_shape(expr)
        return self._resolve_size(rows), self._resolve_size(columns)

    def is_scalar(self, expr: Expr) -> bool:
        return self.get_shape(expr) == SCALAR_SHAPE

    def get_dimension(self, size: Expr) -> Expr:
        """Return the representative of `size`: a named size, a number, a sum of sizes, or one anonymous size."""
        return self._resolve_size(size)

    def get_rank(self, variable: Expr) -> int:
        """Return 1 if `variable` is a vector, 2 if it is a matrix, else 0."""
        return (
            0
            if self.find_entry(variable)
            else self.ranks.get(variable) or self.ranks.get(get_base_symbol(variable) or variable, 0)
        )

    def fill_sizes(self, expr: Expr) -> Expr:
        """Return `expr` with an explicit size in each identity and vector of ones whose size the context determines."""

        def add_sizes(node: Expr) -> Expr:
            match node:
                case Op("identity" | "ones", ()):
                    return node.with_args((self._make_anonymous_size(),))
                case Op("row", items) if Op("zeros") in items:
                    return node.with_args(
                        tuple(
                            Op("zeros", (self._make_anonymous_size(),)) if item == Op("zeros") else item
                            for item in items
                        )
                    )
                case Op("eq" | "define", (left, Op("tuple") as row)) if self._is_column(left, row):
                    return node.with_args((left, row.T))
            return node

        def resolve_sizes(node: Expr) -> Expr:
            if (
                isinstance(node, Op)
                and node.name in ("identity", "ones", "zeros")
                and any(map(is_anonymous_size, node.args))
            ):
                size = self._resolve_size(node.args[0])
                if (
                    node.name == "identity"
                    and size not in array_sizes
                    and len(array_sizes) == 1
                    and is_anonymous_size(size)
                ):
                    size = next(iter(array_sizes))
                return node.with_args((size,) if size in array_sizes or not is_anonymous_size(size) else ())
            return node

        if not contains_op(expr, "identity", "ones", "zeros", "tuple"):
            return expr
        expr = rewrite_bottom_up(expr, add_sizes)
        self._infer_shape(expr)
        array_sizes = set(map(self._resolve_size, self._array_dimensions))
        return rewrite_bottom_up(expr, resolve_sizes)

    def find_entry(self, expr: Expr) -> tuple[Expr, tuple[Expr, ...]] | None:
        """Return the array and indices of the entry `expr`, or `None` if it is not an entry.

        `w_j` gives (bold w, (j,)), and `x_{nj}` gives (bold x_n, (j,)).
        """
        match expr:
            case Op("entry", (array, *indices)):
                return array, tuple(indices)
            case Op("index", (Sym() as symbol, *indices)) if (
                self.ranks and _get_family(expr) not in self._array_families
            ):
                if not self.labels.isdisjoint(indices):
                    return None
                if symbol.is_bold:
                    is_entry = self.ranks.get(symbol) == 2 == len(indices) and symbol in self._unindexed_symbols
                    return (
                        (symbol, tuple(indices)) if is_entry and _get_family(expr) in self._indexed_families else None
                    )
                for array in (symbol, symbol.bold, Sym(symbol.base_name, accent="vec")):
                    member_index_count = len(indices) - self.ranks.get(array, 0)
                    if (
                        array in self.ranks
                        and member_index_count == 0
                        and (array in self._unindexed_symbols or not array.is_bold)
                    ):
                        return array, tuple(indices)
                    if (
                        array in self.ranks
                        and member_index_count > 0
                        and (array.is_bold or (array, member_index_count) in self._array_families)
                    ):
                        return Op("index", (array, *indices[:member_index_count])), tuple(indices[member_index_count:])
                capital = symbol.with_base_name(symbol.base_name.upper())
                for array in (capital, capital.bold):
                    if self.ranks.get(array) == 2 == len(indices) and array in self._unindexed_symbols:
                        return array, tuple(indices)
        return None

    def get_first_index(self, array: Expr, axis: int) -> int:
        """Return the first index of `array` along rows (`axis` 0) or columns (1): 1 unless its sums start at 0."""
        dimension = self.get_shape(array)[axis]
        starts = (first_index for size, first_index in self._start_indices if self._resolve_size(size) == dimension)
        return next(starts, 1)

    def find_index_range(self, variable: Expr, index_position: int) -> IndexRange | None:
        """Return the range of the index at the zero-based `index_position` of `variable`, or `None`
        if it is unknown.
        """
        if (entry := self.find_entry(variable)) and (
            axis := index_position - len(as_indexed(variable).indices) + len(entry[1])
        ) >= 0:
            first_index = self.get_first_index(entry[0], axis)
            return IndexRange(make_number(first_index), add_integer(self.get_shape(entry[0])[axis], first_index - 1))
        if (match := self.context.find_definition(variable)) and as_indexed(match[0].target).indices:
            parameter = match[0].target.args[1 + index_position]
            return self._index_ranges.get(
                (as_indexed(variable).base, len(variable.args) - 1, index_position)
            ) or self.infer_index_range(parameter, match[0].body)
        family = entry[0] if entry and is_op(entry[0], "index") else variable
        direct_range = self._index_ranges.get((as_indexed(variable).base, len(variable.args) - 1, index_position))
        return direct_range or self._index_ranges.get((as_indexed(family).base, len(family.args) - 1, index_position))

    def infer_index_range(self, index: Expr, *scopes: Expr) -> IndexRange | None:
        """Return the range of the first family in `scopes` that `index` subscripts, or `None` if none has a range."""
        for formula in scopes or self.formulas:
            for node in walk(formula):
                uses_index = is_op(node, "index", "entry") and index in as_indexed(node).indices
                if uses_index and (index_range := self.find_index_range(node, as_indexed(node).indices.index(index))):
                    return index_range
        return None

    def _has_fixed_indices(self, variable: Expr) -> bool:
        return all(isinstance(index, Num) or index in self.labels for index in as_indexed(variable).indices)

    def _is_column(self, vector: Expr, row: Expr) -> bool:
        """Return whether `vector = row`, as in `x = (a, b)`, lists the entries of a column without a transpose."""
        if not is_op(row, "tuple"):
            return False
        rows, columns = self.get_shape(vector)
        return rows != ONE and columns == ONE == self.get_shape(row)[0]

    def _infer_shapes(self, formulas: tuple[Expr, ...]) -> None:
        for member, sizes in (*_iter_shape_declarations(self.context), *_iter_array_domains(self.formulas)):
            for inferred_size, declared_size in zip(self._infer_shape(member), (*sizes, ONE), strict=False):
                self._unify_sizes(inferred_size, declared_size, member)
        for equation in self.context.select_assumptions(Equation, includes_quantified=False):
            left, right = equation.left, equation.right
            if equation.op_name == "eq" and left in self.sizes and (right in self.sizes or isinstance(right, Num)):
                self._size_parents[self._resolve_size(left)] = self._resolve_size(right)
        for assumption in self.context.assumptions:
            self._infer_shape(assumption)
        self.assumed_size_constraints, self.size_constraints = self.size_constraints, []
        for formula in formulas:
            self._infer_shape(formula)
        for (symbol, index_count, index_position), index_range in self._index_ranges.items():
            entry = self.find_entry(Op("index", (symbol, *[Sym("i")] * index_count)))
            if (
                entry
                and (axis := index_position - index_count + len(entry[1])) >= 0
                and (first_index := get_rational(index_range.lower)) in (0, 1)
            ):
                dimension = self.get_shape(entry[0])[axis]
                if is_anonymous_size(dimension) and not is_op(index_range.upper, "infinity"):
                    self._unify_sizes(dimension, index_range.length, symbol)
                self._start_indices.append((dimension, int(first_index or 0)))
        for formula in self.formulas:
            indices = {
                index for node in walk(formula) if is_op(node, "index") for index in as_indexed(node).indices
            } - {*self.sizes}
            scopes = [
                (as_binder(node).variable, node)
                for node in walk(formula)
                if is_op(node, *BINDER_OPS) and as_binder(node).domain == UNSPECIFIED_DOMAIN
            ]
            for index, scope in (
                *scopes,
                *((symbol, formula) for symbol in get_free_symbols(formula) if symbol in indices),
            ):
                self._unify_index_ranges(index, scope)
        for pairs in (self.assumed_size_constraints, self.size_constraints):
            # Sums of sizes that differed when they were unified may have become equal since.
            pairs[:] = [
                (self._resolve_size(left), self._resolve_size(right))
                for left, right in pairs
                if not self._are_sizes_equal(left, right)
            ]

    def _are_sizes_equal(self, first_size: Expr, second_size: Expr) -> bool:
        left, right = (
            sorted(map(serialize, get_operands(self._resolve_size(size), "add"))) for size in (first_size, second_size)
        )
        return left == right

    def _unify_index_ranges(self, index: Expr, scope: Expr) -> None:
        """Unify the lengths of all families in `scope` that the unbounded `index` subscripts."""
        uses = (node for node in walk(scope) if is_op(node, "index") and index in as_indexed(node).indices)
        ranges = [
            index_range
            for use in uses
            if (index_range := self.find_index_range(use, as_indexed(use).indices.index(index)))
        ]
        lengths = [
            index_range.length
            for index_range in ranges
            if index_range.lower == ranges[0].lower and not is_op(index_range.upper, "infinity")
        ]
        for first_size, second_size in pairwise(lengths):
            if is_anonymous_size(self._resolve_size(first_size)) or is_anonymous_size(self._resolve_size(second_size)):
                self._unify_sizes(first_size, second_size, scope)

    def _make_anonymous_size(self) -> Expr:
        self._anonymous_size_count += 1
        return Sym(f"?{self._anonymous_size_count}")

    def _resolve_size(self, size: Expr) -> Expr:
        while self._size_parents.get(size, size) != size:
            size = self._size_parents[size]
        if not size.args:
            return size
        if is_op(size, "add"):
            return add_integer(add(*map(self._resolve_size, size.args)), 0)
        return (
            _multiply_sizes(*map(self._resolve_size, size.args)) if is_op(size, "mul") and len(size.args) == 2 else size
        )

    def _unify_sizes(self, left: Expr, right: Expr, source: Expr, shapes: tuple[Shape, ...] = ()) -> None:
        left, right = self._resolve_size(left), self._resolve_size(right)
        if left == right or self._are_sizes_equal(left, right):
            return
        if is_op(left, "add") and is_op(right, "add"):
            left_terms, right_terms = Counter(left.args), Counter(right.args)
            left_only_terms, right_only_terms = (
                [*(left_terms - right_terms).elements()],
                [*(right_terms - left_terms).elements()],
            )
            if len(left_only_terms) == len(right_only_terms) == 1 and any(
                map(is_anonymous_size, (*left_only_terms, *right_only_terms))
            ):
                left, right = left_only_terms[0], right_only_terms[0]
        # The older of two anonymous sizes is the representative, so that formulas sized earlier stay valid.
        is_older = (
            is_anonymous_size(left)
            and is_anonymous_size(right)
            and int(serialize(left)[1:]) < int(serialize(right)[1:])
        )
        for first_size, second_size in ((right, left),) if is_older else ((left, right), (right, left)):
            if is_anonymous_size(first_size) and first_size not in walk(second_size):
                self._size_parents[first_size] = second_size
                return
        if isinstance(left, Num) and isinstance(right, Num):
            raise self._make_error(source, shapes, f"the sizes {left} and {right} must be equal")
        if (left, right) not in self.size_constraints and (right, left) not in self.size_constraints:
            self.size_constraints.append((left, right))

    def _unify_shapes(self, left: Shape, right: Shape, source: Expr) -> Shape:
        try:
            for first_size, second_size in zip(left, right, strict=True):
                self._unify_dimensions(first_size, second_size, source, left, right)
        except ShapeError as error:
            is_inferred = SCALAR_SHAPE in (left, right) and not self.inferred_arrays.isdisjoint(walk(source))
            is_broadcast = is_op(source, "add") and (ONE in source.args or -ONE in source.args)
            raise AmbiguousShapeError(*error.args) if is_inferred or is_broadcast else error from None
        return left

    def _unify_dimensions(self, first_size: Expr, second_size: Expr, source: Expr, *shapes: Shape) -> None:
        """Unify two sizes, but raise `ShapeError` instead of reducing an array dimension to 1.

        `source` and the `shapes` that contain the sizes are used only in the error message.
        """
        first_size, second_size = self._resolve_size(first_size), self._resolve_size(second_size)
        for unit_size, array_size in ((first_size, second_size), (second_size, first_size)):
            if (
                unit_size == ONE
                and is_anonymous_size(array_size)
                and array_size in map(self._resolve_size, self._array_dimensions)
            ):
                raise self._make_error(source, shapes, "a dimension of a vector or a matrix would have to be 1")
        self._unify_sizes(first_size, second_size, source, shapes)

    def _make_error(self, source: Expr, shapes: tuple[Shape, ...], default_cause: str) -> ShapeError:
        """Return the error for `source`, given the shape that must be square, or the two that conflict, if known."""
        match [_describe_shape(*map(self._resolve_size, shape)) for shape in shapes]:
            case [description]:
                cause = f"a square matrix is required, not {description}"
            case [left, right]:
                cause = f"{left} is incompatible with {right}"
            case _:
                cause = default_cause
        return ShapeError(f"the shapes in {source} cannot agree: {cause}")

    def _get_variable_shape(self, variable: Expr) -> Shape:
        """Return the shape of `variable`. Members of a family share a shape, unless declared or labelled separately."""
        if not (rank := self.get_rank(variable)):
            body = (
                self.context.unfold_definition(variable) if self.has_arrays and not self.find_entry(variable) else None
            )
            return SCALAR_SHAPE if body is None else self._infer_shape(body)
        has_separate_shape = self._has_fixed_indices(variable) and (
            variable in self._declared_variables or _get_family(variable) not in self._indexed_families
        )
        key = variable if has_separate_shape and variable.args else get_base_symbol(variable)
        if key not in self._shapes:
            self._shapes[key] = (self._make_anonymous_size(), self._make_anonymous_size() if rank == 2 else ONE)
            self._array_dimensions += self._shapes[key][:rank]
        return self._shapes[key]

    def _require_square_shape(self, expr: Expr, source: Expr) -> Shape:
        shape = self._infer_shape(expr)
        self._unify_dimensions(*shape, source, shape)
        return shape

    def _unify_operands(self, items: tuple[Expr, ...], source: Expr) -> Shape:
        """Unify the shapes of `items` and return the result. A literal 0 and `const` take any shape."""
        shapes = [self._infer_shape(item) for item in items if item != Num(0) and not is_op(item, "const")]
        for shape in shapes[1:]:
            self._unify_shapes(shapes[0], shape, source)
        return shapes[0] if shapes else SCALAR_SHAPE

    def _infer_product_shape(self, factors: tuple[Expr, ...], source: Expr) -> Shape:
        """Return the shape of a product. A 1 by 1 run of `factors`, such as `x^T y`, is a scalar and commutes."""
        factor_group_shapes: list[Shape] = []
        for shape in map(self.get_shape, factors):
            if shape == SCALAR_SHAPE:
                continue
            if factor_group_shapes and not (shape[0] == ONE and self._resolve_size(factor_group_shapes[-1][1]) != ONE):
                rows, inner_size = factor_group_shapes.pop()
                self._unify_dimensions(inner_size, shape[0], source, (rows, inner_size), shape)
                shape = (self._resolve_size(rows), self._resolve_size(shape[1]))
            if shape != SCALAR_SHAPE:
                factor_group_shapes.append(shape)
        for left, right in pairwise(factor_group_shapes):
            self._unify_dimensions(left[1], right[0], source, left, right)
        return (factor_group_shapes[0][0], factor_group_shapes[-1][1]) if factor_group_shapes else SCALAR_SHAPE

    def _infer_block_shape(self, rows: tuple[tuple[Expr, ...], ...], source: Expr) -> Shape:
        def get_extent(items: tuple[Expr, ...], axis: int) -> Expr:
            sizes = [self.get_shape(item)[axis] for item in items if item != Num(0)] or [ONE]
            for second_size in sizes[1:]:
                self._unify_dimensions(sizes[0], second_size, source)
            repeat_counts = (IndexRange(*as_binder(item).domain.args).length for item in items if is_op(item, "seq"))
            return (
                next(repeat_counts, self._resolve_size(sizes[0])) if len(items) == 1 else self._resolve_size(sizes[0])
            )

        def sum_extents(lines: tuple[tuple[Expr, ...], ...], axis: int) -> Expr:
            return add_integer(add(*(get_extent(line, axis) for line in lines)), 0)

        if len(rows) == 1 and any(is_op(item, "seq") for item in rows[0]):
            return self.get_shape(rows[0][0])[0], sum_extents(tuple((item,) for item in rows[0]), 1)
        return sum_extents(rows, 0), sum_extents(tuple(zip(*rows, strict=False)), 1)

    def _infer_shape(self, expr: Expr) -> Shape:
        if not isinstance(expr, Op) or is_variable(expr):
            return self._get_variable_shape(expr)
        op_name, args = expr.name, expr.args
        match op_name:
            case "add" | "hadamard" | "cross":
                return self._unify_operands(args, expr)
            case "mul":
                return self._infer_product_shape(args, expr)
            case "transpose" | "pinv":
                return self._infer_shape(args[0])[::-1]
            case "pow":
                self._infer_shape(args[1])
                is_square = ONE not in self.get_shape(args[0])
                return self._require_square_shape(args[0], expr) if is_square else self._infer_shape(args[0])
            case "call":
                for argument in args[1:]:
                    self._infer_shape(argument)
                match = self.context.find_definition(expr)
                parameters = as_call(match[0].target).arguments if match else ()
                if len(parameters) == 1 and self.is_scalar(parameters[0]) and not self.is_scalar(args[1]):
                    return self._infer_shape(args[1])  # A scalar function applies elementwise.
                body = self.context.unfold_definition(expr)
                if body is None:
                    function = args[0]
                    while is_op(function, "prime") and len(args) == 2 and self.is_scalar(args[1]):
                        function = get_operand(function)
                    return self._get_variable_shape(function) if is_variable(function) else SCALAR_SHAPE
                return self._infer_shape(body)
            case "cases":
                return self._unify_operands(args[::2], expr)
            case "deriv":
                (rows, columns), variable = self.get_shape(args[0]), self.get_shape(args[1])
                if SCALAR_SHAPE in ((rows, columns), variable):
                    return variable if (rows, columns) == SCALAR_SHAPE else (rows, columns)
                return rows if columns == ONE else columns, variable[0] if variable[1] == ONE else variable[1]
            case "hessian":
                self._infer_shape(args[0])
                return self._infer_shape(args[1])[0], self._infer_shape(args[1])[0]
            case "var" | "cov" | "corr":
                return self._infer_shape(args[0])[0], self._infer_shape(args[0 if op_name == "var" else 1])[0]
            case "identity" | "ones" | "zeros":
                rows = args[0] if args else self._make_anonymous_size()
                return rows, {"identity": rows, "ones": ONE}.get(op_name) or self._make_anonymous_size()
            case "matrix":
                return self._infer_block_shape(tuple(row.args for row in args), expr)
            case "tuple":
                return self._infer_block_shape((args,), expr)
            case "diag":
                rows, columns = self.get_shape(
                    args[0] if len(args) == 1 and not is_op(args[0], "seq") else Op("tuple", args)
                )
                return (rows, rows) if columns == ONE else (columns, columns) if rows == ONE else (rows, ONE)
            case "kronecker":
                left, right = map(self.get_shape, args)
                return _multiply_sizes(left[0], right[0]), _multiply_sizes(left[1], right[1])
            case "vec":
                return _multiply_sizes(*self.get_shape(args[0])), ONE
            case "argmax" | "argmin":
                self._infer_shape(args[1])
                is_mixed = is_op(args[0], "tuple") and not all(map(self.is_scalar, args[0].args))
                return SCALAR_SHAPE if is_mixed else self._infer_shape(args[0])
            case "orthogonal" if not any(map(is_anonymous_size, self.get_shape(args[0]))):
                pass  # A declared shape need not be square: only the columns are orthonormal.
            case "trace" | "det" | "symmetric" | "invertible" | "orthogonal" | "diagonal" | "idempotent":
                self._require_square_shape(args[0], expr)
            case "succ" | "succeq" | "prec" | "preceq":
                self._unify_dimensions(*self._unify_operands(args, expr), expr)
            case "in" | "not_in":
                for item in get_operands(args[0], "tuple"):
                    self._infer_shape(item)
                if is_op(args[1], "argmax", "argmin"):
                    self._infer_shape(args[1])
            case "inner":
                self._unify_operands(args, expr)
            case "sim" | "pdf" if is_op(args[1], "normal", "dirichlet", "multinomial"):
                is_listed = is_op(args[0], "tuple") and all(map(self.is_scalar, args[0].args))
                self._unify_operands((args[0].T if is_listed else args[0], args[1]), expr)
            case "normal":
                rows, columns = self._require_square_shape(args[1], expr)
                if args[0] == Num(0):
                    return rows, ONE
                # Infer the shape only once, since each call gives unsized zeros new sizes.
                mean_shape = self._infer_shape(args[0])
                if self._resolve_size(columns) != ONE:
                    self._unify_dimensions(mean_shape[0], rows, expr)
                return mean_shape
            case "dirichlet" | "multinomial":
                return max(self.get_shape(args[-1]), key=lambda size: size != ONE), ONE
            case "eq" | "ne" | "approx" | "propto" | "define" | "assign":
                self._unify_operands((args[0], args[1].T) if self._is_column(*args) else args, expr)
            case "prob":
                for side in args[1:]:
                    self._infer_shape(side)
            case _:
                shapes = [self._infer_shape(arg) for arg in args[op_name in BINDER_OPS :]]
                if op_name in BINDER_OPS:
                    return shapes[0]
                if op_name in ELEMENTWISE_OPS or op_name in (
                    "neg",
                    "pm",
                    "div",
                    "expect",
                    "std",
                    "softmax",
                    "nth_deriv",
                ):
                    return shapes[0]
        return SCALAR_SHAPE


_ARRAY_OPS = tuple(name for name, operator in OPERATORS.items() if operator.sort == "array")


def _get_family(variable: Expr) -> tuple[Expr | None, int]:
    return get_base_symbol(variable), len(variable.args) - 1


def _describe_shape(rows: Expr, columns: Expr) -> str:
    """Return a noun phrase such as "a matrix of shape 2 by 3". Anonymous sizes are omitted."""
    if (rows, columns) == SCALAR_SHAPE:
        return "a scalar"
    is_named = not any(is_anonymous_size(node) for size in (rows, columns) for node in walk(size))
    if ONE in (rows, columns):
        kind, length = ("row", columns) if rows == ONE else ("column", rows)
        return f"a {kind} vector of length {length}" if is_named else f"a {kind} vector"
    return f"a matrix of shape {rows} by {columns}" if is_named else "a matrix"


def _multiply_sizes(left: Expr, right: Expr) -> Expr:
    if isinstance(left, Num) and isinstance(right, Num):
        return Num(left.value * right.value)
    return right if left == ONE else left if right == ONE else left * right


def _iter_array_domains(formulas: tuple[Expr, ...]) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
    """Yield each bound variable that ranges over all arrays of one shape, such as R^n, with the sizes."""
    for node in (node for formula in formulas for node in walk(formula) if is_op(node, *BINDER_OPS)):
        binder = as_binder(node)
        match binder.domain:
            case Op("reals", sizes) if sizes and is_variable(binder.variable):
                yield binder.variable, sizes
            case Op("pow", (Op("set"), size)) if is_variable(binder.variable):
                yield binder.variable, (size,)


def _iter_shape_declarations(context: Context) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
    for membership in context.select_assumptions(Membership):
        member = membership.member
        match membership.domain:
            case Op("pow", (Op("set" | "interval" | "open_interval"), size)):
                yield member, (size,)
            case Op("reals", sizes) if sizes:
                yield as_binder(member).body if is_op(member, "seq") else member, sizes
