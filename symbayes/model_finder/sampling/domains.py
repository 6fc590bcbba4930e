"""The domain of each variable, from the assumptions and from its use as a size, an index or a count."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flint import fmpq

from symbayes.analysis import ShapeInference, is_anonymous_size, iter_statements
from symbayes.analysis.conventions import COUNT_BASE_NAMES, SAMPLE_SIZE_BASE_NAMES
from symbayes.analysis.indices import split_integer_offset
from symbayes.expr import (
    BINDER_OPS,
    CONVERSE_RELATIONS,
    INEQUALITY_OPS,
    INFINITY,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    get_base_symbol,
    get_free_symbols,
    get_operands,
    get_rational,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_indexed, get_operand, split_quantifier
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.sampling.generation import CircularDomainError, Domain
from symbayes.model_finder.semantics.scalars import INF, Q_ZERO, Value, is_infinite
from symbayes.model_finder.semantics.sets import IntegerRange, Interval
lazy from symbayes.model_finder.semantics.model import Model, VariableKey
lazy from symbayes.model_finder.semantics.variables import VariableTable

UNSPECIFIED_LENGTH = Sym("?terms")
"""The length of the sums whose bounds are specified nowhere."""
ANY_WEIGHT, NONNEGATIVE_WEIGHT, POSITIVE_WEIGHT = Sym("#any"), Sym("#nonnegative"), Sym("#positive")
_WEIGHT_DOMAINS = {
    ANY_WEIGHT: Domain(),
    NONNEGATIVE_WEIGHT: Domain(Q_ZERO, is_lower_open=False),
    POSITIVE_WEIGHT: Domain(Q_ZERO),
}
"""The domain of each kind of weight in an uninterpreted function."""
_SET_BINDER_OPS = ("sum", "prod", "max_over", "min_over", "argmax", "argmin")


class Restriction(NamedTuple):
    """An assumption that `variable` lies in `region` wherever `conditions` hold."""

    variable: Expr
    region: Expr
    conditions: tuple[Expr, ...]


def is_weight_key(key: VariableKey) -> bool:
    """Return whether `key` identifies a weight. Such a key holds the function, the kind of weight, the arity and the
    index of the term.
    """
    return len(key) > 3 and key[-3] in _WEIGHT_DOMAINS


def list_restrictions(assumption: Expr) -> list[Restriction]:
    """Return the regions to which `assumption` restricts single variables."""
    statement, conditions = split_quantifier(assumption)
    bounds: list[tuple[Expr, Expr]] = []
    match statement:
        case Op("in", (variable, Op("pow", (region, _)))):
            bounds = [(variable, region)]
        case Op("in", (variable, region)) if not (is_op(region, "reals") and region.args):
            bounds = [(variable, region)]
        case Op(relation_op, (left, right)) if relation_op in INEQUALITY_OPS:
            bounds = [
                _make_bound_interval(left, relation_op, right),
                _make_bound_interval(right, CONVERSE_RELATIONS[relation_op], left),
            ]
    bounds = [
        (variable, region)
        for variable, region in bounds
        if is_variable(variable) and not _depends_on_later_member(variable, region)
    ]
    return [Restriction(variable, region, conditions) for variable, region in bounds]


def _depends_on_later_member(variable: Expr, region: Expr) -> bool:
    """Return whether `region` uses `variable` or a later member of its family, as that of `x_t < x_{t+1}` does."""
    if not is_op(variable, "index"):
        return variable in walk(region)
    terms, shift = split_integer_offset(variable.args[-1])
    member_indices = (
        split_integer_offset(node.args[-1])
        for node in walk(region)
        if is_op(node, "index") and node.args[:-1] == variable.args[:-1]
    )
    return any(
        other_terms == terms and (other_shift == shift or (other_shift > shift and terms))
        for other_terms, other_shift in member_indices
    )


def _make_bound_interval(variable: Expr, relation_op: str, limit: Expr) -> tuple[Expr, Expr]:
    interval_op = "open_interval" if relation_op in ("lt", "gt") else "interval"
    limit = ZERO if is_op(limit, "zeros") else limit
    if relation_op in ("gt", "ge"):
        return variable, Op(interval_op, (limit, INFINITY))
    if is_op(variable, "abs"):
        return get_operand(variable), Op(interval_op, (-limit, limit))
    return variable, Op(interval_op, (-INFINITY, limit))


class DomainTable:
    """The domains, sizes and index ranges of the variables of one problem."""

    def __init__(self, variables: VariableTable, assumptions: Sequence[Expr], formulas: Sequence[Expr]) -> None:
        self.variables, self.shapes = variables, variables.shapes
        self.formulas = tuple(dict.fromkeys((*formulas, *self.shapes.context.assumptions, *assumptions)))
        self.restrictions: dict[Sym, list[Restriction]] = {}
        for restriction in _add_transitive_bounds(
            [restriction for assumption in assumptions for restriction in list_restrictions(assumption)]
        ):
            self.restrictions.setdefault(variables.get_storage_form(restriction.variable)[0], []).append(restriction)
        self.indices: list[Sym] = []
        """The symbols that occur as a free index."""
        self.integer_minima: dict[Sym, int] = {}
        """The symbols that are integers by their use, each with its default minimum."""
        self.sizes = list(self.shapes.sizes)
        self.sum_lengths: dict[Expr, Sym] = {}
        """The last value of each index that is summed without bounds over a family of unknown length."""
        self.index_sets: dict[Sym, tuple[Expr, Expr]] = {}
        """The undefined sets, each with the variable and the body of a sum over it."""
        self.min_sizes: dict[Expr, int] = {}
        """The least value of each size at which every member with a numeral index exists."""
        self.group_sizes: set[tuple[Expr, int]] = set()
        """The families whose members are upper bounds of ranges, as `n_i` is, each with the length of its keys."""
        self.spuriousness_reason = ""
        self._constant_domains: dict[VariableKey, Domain] = {}
        for formula in self.formulas:
            self._scan_formula(formula)
        arrays = (variable for variable in self.shapes.ranks if self.shapes.get_rank(variable))
        size_subterms = (
            subterm for variable in arrays for size in self.shapes.get_shape(variable) for subterm in walk(size)
        )
        self.sizes += [
            size for size in dict.fromkeys(size_subterms) if isinstance(size, Sym) and is_anonymous_size(size)
        ]

    def _scan_formula(self, formula: Expr) -> None:
        free_symbols = get_free_symbols(formula)
        for node in (node for node in walk(formula) if node.args):
            match node:
                case Op("index" | "entry", (_, *indices)) | Op("delta", (*indices,)):
                    used_symbols = (
                        symbol for index in indices for symbol in get_free_symbols(index) if symbol in free_symbols
                    )
                    self._scan_numeral_indices(node)
                    self.indices += [
                        symbol
                        for symbol in used_symbols
                        if symbol not in (*self.indices, *self.sizes, *self.shapes.labels)
                    ]
                case Op("range", (_, Op("index", member))):
                    self.group_sizes.add((member[0], len(member)))
                case Op(op_name, (index, body, Op("whole"), *_)) if op_name in BINDER_OPS and self.is_index_variable(
                    op_name, index, body
                ):
                    self._infer_sum_length(index)
                case Op(op_name, (index, body, region, *_)) if op_name in _SET_BINDER_OPS and is_variable(region):
                    if (set_symbol := get_base_symbol(region)) and set_symbol not in self.variables.definitions:
                        self.index_sets.setdefault(set_symbol, (index, body))
            for subterm, minimum in _iter_integer_operands(node, self.shapes):
                for symbol in (symbol for symbol in self._iter_integer_symbols(subterm) if symbol in free_symbols):
                    self.integer_minima[symbol] = max(minimum, self.integer_minima.get(symbol, 0))

    def _scan_numeral_indices(self, variable: Expr) -> None:
        for position, index in enumerate(as_indexed(variable).indices if is_op(variable, "index") else ()):
            if (
                isinstance(index, Num)
                and 1 < index.value < 10
                and (axis := self.shapes.find_index_range(variable, position))
            ):
                self.min_sizes[axis.upper] = max(int(index.value), self.min_sizes.get(axis.upper, 1))

    def _iter_integer_symbols(self, expr: Expr) -> Iterator[Sym]:
        """Yield the symbols that must be integers if the sum or product `expr` is one."""
        if is_op(expr, "add", "neg", "mul", "sum"):
            for subterm in expr.args[1:2] if is_op(expr, "sum") else expr.args:
                yield from self._iter_integer_symbols(subterm)
        elif is_variable(expr) and (symbol := get_base_symbol(expr)):
            yield symbol
            if (body := self.shapes.context.unfold_definition(expr)) is not None:
                yield from self._iter_integer_symbols(body)

    def is_index_variable(self, binder_op: str, variable: Expr, body: Expr) -> bool:
        """Return whether `variable` indexes a family in `body` or, in a sum or product, an uninterpreted function."""
        op_names = ("index", "entry", "call") if binder_op in ("sum", "prod") else ("index", "entry")
        uses = (
            node
            for node in walk(body)
            if binder_op != "integral" and is_op(node, *op_names) and variable in node.args[1:]
        )
        return any(not is_op(use, "call") or get_base_symbol(use) not in self.variables.definitions for use in uses)

    def _infer_sum_length(self, index: Expr) -> None:
        """Infer the length of a sum over `index` without bounds: `1/N sum_i x_i` has N terms."""
        if index in self.sum_lengths or not isinstance(index, Sym) or self.shapes.infer_index_range(index):
            return
        scalars = {
            subterm
            for formula in self.formulas
            for subterm in get_free_symbols(formula)
            if subterm not in self.shapes.ranks
        }
        count_symbols = [
            symbol for symbol in map(Sym, COUNT_BASE_NAMES) if symbol in scalars and symbol not in self.indices
        ]
        matching_symbols = [symbol for symbol in count_symbols if symbol.base_name == index.base_name.upper()]
        likely_symbols = matching_symbols or [
            symbol for symbol in count_symbols if symbol.base_name in SAMPLE_SIZE_BASE_NAMES
        ]
        self.sum_lengths[index] = length = likely_symbols[0] if len(likely_symbols) == 1 else UNSPECIFIED_LENGTH
        self.sizes += [] if length in self.sizes else [length]
        if count_symbols and len(likely_symbols) != 1:
            self.spuriousness_reason = (
                f"the range of the index {index.base_name} is not specified; write the bounds of its sum"
            )

    def get_domain(self, model: Model, key: VariableKey) -> Domain:
        """Return the domain of the variable `key` in `model`, from the assumptions and from its use."""
        symbol = key[0]
        if key in self._constant_domains:
            return self._constant_domains[key]
        if is_weight_key(key):
            return _WEIGHT_DOMAINS[key[-3]]
        domain = self.get_assumed_domain(model, key)
        if symbol in self.sizes or is_anonymous_size(symbol):
            domain.intersect_region(
                IntegerRange(fmpq(self.min_sizes.get(symbol, 2 if is_anonymous_size(symbol) else 1)), INF)
            )
        elif len(key) == 1 and symbol in self.indices:
            first_index, last_index = self.get_index_range(model, symbol)
            if not is_infinite(domain.lower):
                first_index, last_index = (
                    -INF,
                    last_index if self.shapes.infer_index_range(symbol, *self.formulas) else INF,
                )
            domain.intersect_region(IntegerRange(first_index, last_index if is_infinite(domain.upper) else INF))
        elif symbol in self.integer_minima and not domain.is_integer and not self._is_real_symbol(symbol):
            domain.intersect_region(
                IntegerRange(fmpq(self.integer_minima[symbol]) if is_infinite(domain.lower) else -INF, INF)
            )
        if symbol not in self.indices and self._has_constant_domain(symbol):
            self._constant_domains[key] = domain
        return domain

    def _has_constant_domain(self, symbol: Sym) -> bool:
        """Return whether the assumptions give `symbol` the same domain in every model."""
        restrictions = (*self.restrictions.get(symbol, ()), *self.restrictions.get(symbol.bold, ()))
        return not any(
            restriction.conditions or restriction.variable.args or get_free_symbols(restriction.region)
            for restriction in restrictions
        )

    def _is_real_symbol(self, symbol: Sym) -> bool:
        return any(
            not is_op(restriction.region, "interval", "open_interval")
            for restriction in self.restrictions.get(symbol, ())
        )

    def get_assumed_domain(self, model: Model, key: VariableKey) -> Domain:
        """Return the domain that the assumptions alone give `key`.

        Circular bounds, and bounds on a size by other variables, are left to the constraint check.
        """
        domain = Domain()
        parent_array = self.variables.find_parent_array(key) if len(key) > 1 else None
        for candidate_key in (key, parent_array.key) if parent_array else (key,):
            for restriction in self.restrictions.get(candidate_key[0], ()):
                if key[0] in self.sizes and set(get_free_symbols(restriction.region)) - set(self.sizes):
                    continue
                try:
                    if (
                        indices := self.variables.match_pattern(model, restriction.variable, candidate_key)
                    ) is not None:
                        with model.bind_values(indices):
                            if all(map(model.is_true, restriction.conditions)):
                                domain.intersect_region(model.evaluate_expr(restriction.region))
                except CircularDomainError:
                    continue
        return domain

    @staticmethod
    def restrict_interval(model: Model, variable: Expr, region: Value, conditions: Sequence[Expr]) -> Interval:
        """Return the subinterval of `region` in which `conditions`, such as `0 < v < 1`, hold for `variable`."""
        domain = Domain()
        domain.intersect_region(region)
        for condition in (
            subterm
            for conjunction in conditions
            for item in get_operands(conjunction, "and")
            for subterm in iter_statements(item)
        ):
            regions = [
                restriction.region
                for restriction in list_restrictions(condition)
                if restriction.variable == variable and variable not in walk(restriction.region)
            ]
            if not regions:
                raise UndecidedError(f"the condition {condition} is not a lower or upper bound on {variable}")
            domain.intersect_region(model.evaluate_expr(regions[0]))
        if type(region) is not Interval or domain.is_integer or domain.choices is not None:
            raise UndecidedError(f"the domain of {variable} is neither a finite set nor an interval")
        return domain.interval

    def get_index_range(self, model: Model, index: Expr, *formulas: Expr) -> IntegerRange:
        """Return the range of the free `index`. If no family determines it, return a range valid for every family."""
        if axis := self.shapes.infer_index_range(index, *formulas, *self.formulas):
            return IntegerRange(model.evaluate_expr(axis.lower), model.evaluate_expr(axis.upper))
        lengths = (
            [self.sum_lengths[index]]
            if index in self.sum_lengths
            else [symbol for symbol in self.sizes if not is_anonymous_size(symbol)]
        )
        lengths = lengths or [size for size in self.sizes if size == UNSPECIFIED_LENGTH]
        return IntegerRange(fmpq(1), fmpq(min(map(model.evaluate_integer, lengths), default=3)))


def _add_transitive_bounds(restrictions: list[Restriction]) -> list[Restriction]:
    """Add `0 < b` for `0 < a < b`, since `b` may be sampled before `a`."""
    closure = list(restrictions)
    for restriction in closure:
        if is_op(restriction.region, "interval", "open_interval"):
            for bound_index, bound in enumerate(restriction.region.args):
                if get_rational(bound) is None:
                    continue
                for neighbor in restrictions:
                    if (
                        is_op(neighbor.region, "interval", "open_interval")
                        and neighbor.region.args[bound_index] == restriction.variable
                    ):
                        bounds = (-INFINITY, bound) if bound_index else (bound, INFINITY)
                        inherited_restriction = neighbor._replace(region=Op("interval", bounds))
                        closure += (
                            []
                            if inherited_restriction in closure or restriction.conditions
                            else [inherited_restriction]
                        )
    return closure


def _iter_integer_operands(node: Expr, shapes: ShapeInference) -> Iterator[tuple[Expr, int]]:
    """Yield the operands of `node` that must be integers, each with its minimum."""
    match node:
        case Op("factorial" | "double_factorial", (count,)):
            yield count, 0
        case Op("binom", (population, count)):
            yield count, 0
            if not any(isinstance(subterm, Sym) and not subterm.base_name.isascii() for subterm in walk(population)):
                yield population, 1
        case Op("in", (member, Op("naturals" | "integers" | "range"))) if shapes.context.find_definition(member):
            yield member, 0
        case Op("nth_deriv", (_, _, order)):
            yield order, 1
        case Op("gcd" | "lcm", items):
            yield from ((item, 1) for item in items)
        case Op("range" | "mod", (first_operand, second_operand)):
            yield from ((first_operand, 1), (second_operand, 1))
        case Op("pow", (base, exponent)) if get_rational(exponent) is None:
            if (get_rational(base) or 0) < 0 or (shapes.has_arrays and not shapes.is_scalar(base)):
                yield exponent, 0
