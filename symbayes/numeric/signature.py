"""The shapes that a formula requires of its arguments, and the inference of sizes from the arrays passed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from symbayes.analysis import Context, IndexRange, ShapeInference, add_integer, is_anonymous_size
from symbayes.analysis.assumptions import Membership
from symbayes.expr import (
    ONE,
    UNSPECIFIED_DOMAIN,
    Expr,
    Op,
    ShapeError,
    Sym,
    SymbayesError,
    get_base_symbol,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    is_variable,
    make_op,
    rewrite_bottom_up,
    serialize,
    walk,
)
from symbayes.expr.views import as_binder, as_call, as_indexed
from symbayes.numeric.patterns import NamedFormula, collect_subscripts, get_rank, iter_nodes_with_scope

VariableKey = tuple[Sym, int]
"""A symbol and its number of family indices: `x` and `x_i` are different variables."""
AxisKey = tuple[VariableKey, int]
"""One axis of an argument."""
UNKNOWN_SIZE_MESSAGE = "no argument determines the size of an array in the formula: declare its shape in `given`"


class Parameter(NamedTuple):
    """One argument of a compiled function. `label` is the expression that the caller passed for it."""

    label: Expr
    key: VariableKey
    rank: int
    """1 for a vector or a family of vectors, and 2 for matrices."""
    is_function: bool

    @property
    def ndim(self) -> int:
        return 0 if self.is_function else self.key[1] + self.rank


class Signature:
    """A formula in which every variable is an argument, a size or an index, and every sum has explicit bounds."""

    def __init__(self, labels: Sequence[Expr], named_formula: NamedFormula, context: Context) -> None:
        self.shapes = ShapeInference(context, named_formula.body, *named_formula.argument_variables)
        self.user_assumptions = [
            assumption for assumption in context.assumptions if assumption not in named_formula.assumptions
        ]
        """The caller's assumptions, without those that declare placeholders."""
        body = self.shapes.fill_sizes(named_formula.body)
        self._used_keys = [
            [self.get_key(variable) for variable in get_free_variables(subterm)]
            for subterm in (body, make_op("all", *context.assumptions))
        ]
        """The keys of the variables in the formula, and then those in the assumptions."""
        self.parameters = [
            self._build_parameter(*pair, named_formula.body)
            for pair in zip(labels, named_formula.argument_variables, strict=True)
        ]
        self._parameter_by_key = {parameter.key: parameter for parameter in self.parameters}
        if duplicate_labels := [p.label for p in self.parameters if self._parameter_by_key[p.key] is not p]:
            raise SymbayesError(f"{duplicate_labels[0]} is listed twice in the arguments")
        self._axes = {
            axis_key: [axis] for parameter in self.parameters for axis_key, axis in self._iter_known_axes(parameter)
        }
        self.body = rewrite_bottom_up(body, self._add_bounds)
        unbound_symbols = [
            variable
            for variable in get_free_variables(self.body)
            if isinstance(variable, Sym) and (variable, 0) not in self._parameter_by_key
        ]
        ranges = {
            variable: self._infer_range(variable, self.body)
            for variable in unbound_symbols
            if variable not in self.sizes
        }
        self.indices: dict[Expr, IndexRange] = {variable: axis for variable, axis in ranges.items() if axis}
        """The free indices, each of which gives the result an axis."""
        self._check_missing_values()

    def get_key(self, variable: Expr) -> VariableKey:
        """Return the key of the argument that holds `variable`: bold `w` for `w_j`."""
        array_entry = self.shapes.find_entry(variable)
        array = array_entry[0] if array_entry else variable
        return get_base_symbol(array) or Sym("?"), len(as_indexed(array).indices)

    def get_size_key(self, size: Expr) -> VariableKey:
        """Return the key under which an argument provides the value of the anonymous `size`."""
        for known_size in self.sizes:
            if self.shapes.get_dimension(known_size) == self.shapes.get_dimension(size):
                return known_size, 0
        raise SymbayesError(UNKNOWN_SIZE_MESSAGE)

    def get_first_index(self, key: VariableKey, axis: int) -> int:
        return next((int(get_rational(index_range.lower) or 0) for index_range in self._axes.get((key, axis), ())), 1)

    def format_expr(self, subterm: Expr) -> str:
        """Print `subterm` for an error message, with placeholders replaced by the caller's labels."""
        labels: dict[Expr, Expr] = {p.key[0]: p.label for p in self.parameters if _is_generated(p.key[0])}

        def restore_label(node: Expr) -> Expr:
            if is_op(node, "index") and as_indexed(node).base in labels.values():
                return as_indexed(node).base
            return Op("identity") if is_op(node, "identity") else labels.get(node, node)

        subterm = rewrite_bottom_up(subterm, restore_label)
        return "a subexpression" if _is_generated(subterm) else str(subterm)

    @property
    def sizes(self) -> list[Sym]:
        """The sizes that the shape of some argument determines."""
        lengths = (_split_length(axis.length) for axes in self._axes.values() for axis in axes)
        return list(
            dict.fromkeys(size for size, _ in filter(None, lengths) if size and (size, 0) not in self._parameter_by_key)
        )

    def infer_sizes(
        self, argument_shapes: Sequence[tuple[int, ...]], size_values: Mapping[Sym, float]
    ) -> dict[Sym, int]:
        """Return the sizes that `argument_shapes` determine, or raise ShapeError on a mismatch.

        `size_values` holds the values of the sizes that are passed as scalar arguments.
        """
        inferred_sizes: dict[Sym, tuple[int, str]] = {}
        for parameter, shape in zip(self.parameters, argument_shapes, strict=True):
            description = f"{parameter.label} has shape {shape}"
            if len(shape) < parameter.ndim:
                raise ShapeError(f"{description}, but must be {self._describe_shape(parameter)}")
            for axis, length in enumerate(shape[len(shape) - parameter.ndim :]):
                index_ranges = self._axes.get((parameter.key, axis), ())
                for size, offset in filter(None, (_split_length(index_range.length) for index_range in index_ranges)):
                    if size is None:
                        value, source = 0, ""
                    elif (size, 0) not in self._parameter_by_key:
                        value, source = inferred_sizes.setdefault(size, (length - offset, description))
                    elif size in size_values and axis >= parameter.key[1] and self._is_declared(parameter):
                        value, source = int(size_values[size]), f"{size} is {size_values[size]:g}"
                    else:
                        continue  # A sum may cover only a prefix of its data.
                    if length != value + offset:
                        raise self._build_mismatch_error(parameter, shape, length, value + offset, source)
        sizes = {size: value for size, (value, _) in inferred_sizes.items()}
        self._check_size_constraints({**size_values, **sizes})
        return sizes

    def _build_mismatch_error(
        self, parameter: Parameter, shape: tuple[int, ...], length: int, expected_length: int, source: str
    ) -> ShapeError:
        message = f"{parameter.label} has shape {shape}, but must be {self._describe_shape(parameter)}"
        message += f", with {expected_length} in place of {length}, since {source}" if source else ""
        is_column = shape[-1] == 1 and len(shape) > parameter.ndim == 1
        return ShapeError(message + ("; a vector is passed as a one-dimensional array" if is_column else ""))

    def _check_size_constraints(self, sizes: Mapping[Sym, float]) -> None:
        for pair in (*self.shapes.size_constraints, *self.shapes.assumed_size_constraints):
            terms = [term for term in map(_split_length, pair) if term and (term[0] is None or term[0] in sizes)]
            values = [offset + (sizes[size] if size else 0) for size, offset in terms]
            if len(set(values)) > 1:
                sizes_text = "two equal sizes" if any(map(_is_generated, pair)) else f"{pair[0]} = {pair[1]}"
                raise ShapeError(f"the formula requires {sizes_text}, but they are {values[0]} and {values[1]}")

    def _is_declared(self, parameter: Parameter) -> bool:
        memberships = self.shapes.context.select_assumptions(Membership, includes_quantified=False)
        return any(get_base_symbol(membership.member) == parameter.key[0] for membership in memberships)

    def _describe_shape(self, parameter: Parameter) -> str:
        axes = (self._axes.get((parameter.key, axis)) for axis in range(parameter.ndim))
        lengths = [
            str(index_ranges[0].length) if index_ranges and not _is_generated(index_ranges[0]) else "any"
            for index_ranges in axes
        ]
        kind = "a vector" if parameter.ndim == 1 else "a matrix" if parameter.ndim == 2 else "an array"
        return kind if set(lengths) == {"any"} else f"{kind} of size {' × '.join(lengths)}"

    def _build_parameter(self, label: Expr, variable: Expr, body: Expr) -> Parameter:
        """Build the parameter for `variable`, which denotes itself, else its family, else its variant
        in another font.
        """
        key = self.get_key(variable)
        if isinstance(variable, Sym) and variable in _collect_called_functions(body):
            return Parameter(label, key, 0, is_function=True)
        if isinstance(variable, Sym):
            variants = (variable, variable.bold, variable.unbolded)
            spellings = [*variants, *(variant.with_added_mark("()") for variant in variants)]  # As in x^{(i)}.
            for keys in self._used_keys:
                if matching_keys := [other_key for other_key in keys if other_key[0] in spellings]:
                    key = min(
                        matching_keys,
                        key=lambda other_key: (other_key != self.get_key(variable), other_key[0] != variable),
                    )
                    break
        return Parameter(label, key, get_rank(_make_generic_member(key), self.shapes), is_function=False)

    def _iter_known_axes(self, parameter: Parameter) -> Iterator[tuple[AxisKey, IndexRange]]:
        variable, depth = _make_generic_member(parameter.key), parameter.key[1]
        axes = [self.shapes.find_index_range(variable, axis) for axis in range(depth)]
        axes += [get_entry_axis(variable, axis, self.shapes) for axis in range(parameter.rank)]
        for axis_index, known_axis in enumerate(axes):
            if known_axis:
                yield (parameter.key, axis_index), IndexRange(*map(self.shapes.context.expand_definitions, known_axis))

    def _add_bounds(self, node: Expr) -> Expr:
        if not (isinstance(node, Op) and node.name != "integral" and node.args[2:3] == (UNSPECIFIED_DOMAIN,)):
            return node
        variable, body, _, *conditions = as_binder(node)
        if (axis := self._infer_range(variable, body)) is None:
            raise SymbayesError(f"the range of {variable} is unknown: write its lower and upper bounds")
        return node.with_args((variable, body, make_op("range", *axis), *conditions))

    def _infer_range(self, index: Expr, body: Expr) -> IndexRange | None:
        """Return the range of an unbounded `index` from the axes that it indexes, which must then agree, or `None`."""
        nodes = [node for node, bound in iter_nodes_with_scope(body) if index not in bound]
        variables = (node for node in nodes if is_op(node, "index") and self.get_key(node) in self._parameter_by_key)
        axis_keys = [
            (self.get_key(variable), axis)
            for variable in variables
            for axis, subscript in enumerate(as_indexed(variable).indices)
            if subscript == index
        ]
        known_ranges = [axis for axis_key in axis_keys for axis in self._axes.get(axis_key, ())]
        if not axis_keys:
            memberships = self.shapes.context.select_assumptions(Membership, includes_quantified=False)
            domains = (membership.domain for membership in memberships if membership.member == index)
            range_axes = (IndexRange(*domain.args) for domain in domains if is_op(domain, "range"))
            return self.shapes.infer_index_range(index, body) or next(range_axes, None)
        axis = known_ranges[0] if known_ranges else IndexRange(ONE, Sym(f"?{serialize(index)}{len(self._axes)}"))
        label_uses = [*collect_subscripts(body), *_collect_compared_indices(body)]
        is_number = nodes.count(index) > label_uses.count(index)
        if is_number and _is_generated(axis):
            return None  # As an exponent or a factor, its value depends on the unknown first index.
        for axis_key in axis_keys:
            if axis not in self._axes.setdefault(axis_key, []):
                self._axes[axis_key].append(axis)
        return axis

    def _check_missing_values(self) -> None:
        available_keys = {*self._parameter_by_key, *((variable, 0) for variable in (*self.sizes, *self.indices))}
        bounds = (bound for axis in self.indices.values() for bound in axis)
        variables = (
            variable
            for subterm in (self.body, *bounds)
            for variable in get_free_variables(subterm)
            if is_variable(variable)
        )
        missing_variables = list(
            {
                self.get_key(variable): variable
                for variable in variables
                if self.get_key(variable) not in available_keys
            }.values()
        )
        if user_variables := [variable for variable in missing_variables if not _is_generated(variable)]:
            pronoun = "it" if len(user_variables) == 1 else "them"
            raise SymbayesError(f"no value for {', '.join(map(str, user_variables))}: add {pronoun} to the arguments")
        if missing_variables:
            raise SymbayesError(UNKNOWN_SIZE_MESSAGE)


def get_entry_axis(array: Expr, axis: int, shapes: ShapeInference, length: Expr | None = None) -> IndexRange:
    """Return the index range of the rows (`axis` 0) or the columns (`axis` 1) of `array`."""
    shift = shapes.get_first_index(array, axis) - 1
    return IndexRange(add_integer(ONE, shift), add_integer(length or shapes.get_shape(array)[axis], shift))


def _make_generic_member(key: VariableKey) -> Expr:
    symbol, depth = key
    return symbol[(Sym("?"),) * depth] if depth else symbol


def _collect_called_functions(body: Expr) -> list[Expr]:
    return [as_call(node).function for node in walk(body) if is_op(node, "call")]


def _collect_compared_indices(body: Expr) -> list[Expr]:
    """Return the indices that are only compared for equality, as in the Kronecker delta or `j != i`."""
    pairs = (node.args for node in walk(body) if is_op(node, "delta", "ne"))
    return [index for pair in pairs if all(isinstance(side, Sym) for side in pair) for index in pair]


def _is_generated(size: IndexRange | Expr) -> bool:
    """Return whether `size` contains a symbol that does not occur in the user's formulas."""
    nodes = walk(size.upper if isinstance(size, IndexRange) else size)
    return any(is_anonymous_size(node) or (isinstance(node, Sym) and node.label.startswith("#")) for node in nodes)


def _split_length(length: Expr) -> tuple[Sym | None, int] | None:
    """Split `length` into a size symbol and an integer offset, or return `None` if it has another form."""
    terms = get_operands(length, "add")
    offset = int(sum(get_rational(term) or 0 for term in terms))
    match [term for term in terms if get_rational(term) is None]:
        case []:
            return None, offset
        case [Sym() as size]:
            return size, offset
    return None
