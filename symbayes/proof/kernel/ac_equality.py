"""Equality of expressions modulo associativity, commutativity and the renaming of bound variables."""

from collections.abc import Sequence
from functools import cached_property

from symbayes.analysis import SCALAR_SHAPE, Context, ShapeInference, SymbolTable
from symbayes.expr import (
    BINDER_OPS,
    CONVERSE_RELATIONS,
    ONE,
    OPERATORS,
    PROBABILISTIC_OPS,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Op,
    Sym,
    get_bound_variables,
    get_free_variables,
    get_operands,
    get_symbols,
    is_marginal_variable,
    is_op,
    rewrite_bottom_up,
    serialize,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import MINUS_ONE, get_factors, get_terms, remove_node_redundancy
from symbayes.expr.views import as_binder, as_quotient
from symbayes.proof.budget import consume_budget

DEFAULT_MEASURES = (Sym("P"), Sym("p"))
"""The two symbols for the probability measure that the assumptions describe."""
_COMMUTATIVE_OPS = ("and", "or", "all", "set", "max", "min", "hadamard", "delta", "eq", "ne", "iff")


class EqualityContext:
    """The assumptions and formulas of a problem, which determine shapes and so which factors commute.

    Under a binder only the assumptions differ; all other state is shared with `outer_scope`.
    """

    def __init__(self, context: Context, *formulas: Expr, outer_scope: EqualityContext | None = None) -> None:
        self.context, self.formulas, self._outer_scope = context, formulas, outer_scope
        self._key_cache: dict[tuple[Expr, int], Expr] = outer_scope._key_cache if outer_scope else {}
        self.false_conditions: dict[Expr, None] = {}
        """In `root`, the false conditions for which steps were rejected, which error messages report."""

    @cached_property
    def root(self) -> EqualityContext:
        """The context of the entire expression, which has every assumption of the problem."""
        return self._outer_scope.root if self._outer_scope else self

    @cached_property
    def shapes(self) -> ShapeInference:
        return self._outer_scope.shapes if self._outer_scope else ShapeInference(self.context, *self.formulas)

    @cached_property
    def symbol_table(self) -> SymbolTable:
        return self._outer_scope.symbol_table if self._outer_scope else SymbolTable(self.shapes)

    @cached_property
    def nodes(self) -> list[Expr]:
        """Every subterm of every formula and assumption, in source order."""
        if self._outer_scope:
            return self._outer_scope.nodes
        return [node for formula in (*self.formulas, *self.context.assumptions) for node in walk(formula)]

    @cached_property
    def nodes_by_op(self) -> dict[str, list[Expr]]:
        """The compound `nodes`, grouped by operator name."""
        if self._outer_scope:
            return self._outer_scope.nodes_by_op
        groups: dict[str, list[Expr]] = {}
        for node in self.nodes:
            if isinstance(node, Op):
                groups.setdefault(node.name, []).append(node)
        return groups

    @cached_property
    def has_arrays(self) -> bool:
        return bool(self.shapes.ranks) or any(
            isinstance(node, Op) and OPERATORS[node.name].sort == "array" for node in self.nodes
        )

    def is_scalar(self, expr: Expr) -> bool:
        return not self.has_arrays or self.shapes.is_scalar(expr)

    def partition_factors(self, factors: Sequence[Expr]) -> tuple[list[tuple[Expr, ...]], list[Expr]]:
        """Split `factors` into scalar groups, such as `x^T y`, and the remaining arrays in their order."""
        if not self.has_arrays:
            return [(factor,) for factor in factors], []
        scalars: list[tuple[Expr, ...]] = []
        factor_groups: list[tuple[Expr, Expr, tuple[Expr, ...]]] = []
        for factor in factors:
            (rows, columns), factor_group = self.shapes.get_shape(factor), (factor,)
            if factor_groups and (rows, columns) != SCALAR_SHAPE and (rows != ONE or factor_groups[-1][1] == ONE):
                rows, _, earlier_factors = factor_groups.pop()
                factor_groups.append((rows, columns, (*earlier_factors, factor)))
            else:
                factor_groups.append((rows, columns, factor_group))
            if (rows, columns) == SCALAR_SHAPE:
                scalars.append(factor_groups.pop()[2])
        return scalars, [factor for *_, factor_group in factor_groups for factor in factor_group]

    def strip_primes(self, expr: Expr) -> Expr:
        """Replace each `c'` in `expr` with `c`, unless a probability such as `p(x' | x)` has both."""

        def strip_node(node: Expr) -> Expr:
            if not isinstance(node, Sym) or not node.mark.endswith("'"):
                return node
            base_symbol = Sym(*node.key[:4], node.mark.rstrip("'"))
            return (
                node
                if any(
                    {node, base_symbol} <= set(get_symbols(probability))
                    for probability in self.nodes_by_op.get("prob", ())
                )
                else base_symbol
            )

        return rewrite_bottom_up(expr, strip_node)

    def are_ac_equal(self, left: Expr, right: Expr) -> bool:
        """Return whether `left` and `right` differ only in order, grouping, signs, units and bound variable names."""
        return left == right or self.get_canonical_key(left) == self.get_canonical_key(right)

    def binds_through_definition(self, node: Expr) -> bool:
        """Return whether `node` binds a variable that occurs in a definition that it uses, as `k` does in `y = k^2`."""
        variables = [variable for variable in get_bound_variables(node) if variable in self._definition_variables]
        if not variables:
            return False
        constant_subterms = (
            substitute(subterm, dict.fromkeys(variables, ONE))
            for subterm in (as_binder(node).body, *as_binder(node).conditions)
        )
        return any(
            variable in variables
            for subterm in constant_subterms
            for variable in get_free_variables(self.context.expand_definitions(subterm))
        )

    @cached_property
    def _definition_variables(self) -> set[Expr]:
        definitions = self.context.definitions
        return {
            variable
            for definition in definitions
            for variable in get_free_variables(definition.body)
            if variable not in definition.parameters
        }

    def prepare_prover_operands(self, left: Expr, right: Expr) -> tuple[Expr, Expr]:
        """Return `left` and `right` in a form for the prover, which compares variables and moments syntactically.

        AC-equal moments such as `Cov[X, Y]` and `Cov[Y, X]` become identical, and definitions that contain a bound
        variable are expanded.
        """
        representatives: dict[Expr, Expr] = {}

        def canonicalize_node(node: Expr) -> Expr:
            if self.binds_through_definition(node):
                return self.context.expand_definitions(node)
            return (
                representatives.setdefault(self.get_canonical_key(node), node)
                if is_op(node, *PROBABILISTIC_OPS)
                else node
            )

        return rewrite_bottom_up(left, canonicalize_node), rewrite_bottom_up(right, canonicalize_node)

    def get_canonical_key(self, expr: Expr, depth: int = 0) -> Expr:
        """Return a tree that is identical for all expressions that are AC-equal to `expr`."""
        if not isinstance(expr, Op) or not expr.args:
            return expr
        if (key := self._key_cache.get((expr, depth))) is None:
            consume_budget(len(expr.args))
            key = self._key_cache[expr, depth] = self._compute_key(expr, depth)
        return key

    def _compute_key(self, expr: Op, depth: int) -> Expr:
        op_name, args = expr.name, expr.args
        if op_name in ("gt", "ge"):
            return self.get_canonical_key(Op(CONVERSE_RELATIONS[op_name], args[::-1]), depth)
        if op_name == "not" and (simplified_expr := remove_node_redundancy(expr)) is not expr:
            return self.get_canonical_key(simplified_expr, depth)
        if op_name in ("mul", "div", "neg"):
            return self._compute_product_key(expr, depth)
        variables, body = split_marginal_binders(expr)
        if variables != sorted(variables, key=serialize):
            return self.get_canonical_key(nest_binders(op_name, sorted(variables, key=serialize), body), depth)
        if op_name in BINDER_OPS:
            if isinstance(args[0], Sym) and not self.binds_through_definition(expr):
                args = self._rename_bound_variable(args[0], args, depth)
            depth += 1
        keys = [self.get_canonical_key(arg, depth) for arg in args]
        if op_name == "add":
            keys = sorted((term for operand_key in keys for term in get_terms(operand_key) if term != ZERO), key=hash)
            return Op(op_name, tuple(keys)) if len(keys) > 1 else keys[0] if keys else ZERO
        if op_name == "pow" and keys[1] == ONE:
            return keys[0]
        if op_name in ("and", "or"):
            keys = [item for operand_key in keys for item in get_operands(_unwrap_conjunction(operand_key), op_name)]
        elif op_name in ("not", "difference", "indicator"):
            keys = list(map(_unwrap_conjunction, keys))
        if op_name in _COMMUTATIVE_OPS:
            keys.sort(key=hash)
        elif op_name in ("cov", "mutual", "perp") and (op_name != "cov" or all(map(self.is_scalar, args[:2]))):
            keys[:2] = sorted(keys[:2], key=hash)
        elif op_name == "prob" and keys[0] in DEFAULT_MEASURES:
            keys[0] = DEFAULT_MEASURES[0]
        return Op(op_name, tuple(keys), expr.variant if op_name == "entropy" and self.has_both_entropies else "")

    @cached_property
    def has_both_entropies(self) -> bool:
        """Whether the problem has both `h(X)` and `H(X)`. Otherwise the two notations are interchangeable."""
        return len({node.variant for node in self.nodes_by_op.get("entropy", ()) if isinstance(node, Op)}) > 1

    def _rename_bound_variable(self, variable: Sym, args: tuple[Expr, ...], depth: int) -> tuple[Expr, ...]:
        """Rename `variable` in `args` by the binder `depth`. An array keeps its name, and in `p(x)` only primes may
        change.
        """
        if not self.is_scalar(variable):
            return args
        base_symbol = (
            get_symbols(self.strip_primes(variable))[0] if is_marginal_variable(variable, args[1]) else Sym("#")
        )
        renaming: dict[Expr, Expr] = {variable: base_symbol.with_added_mark(f"#{depth}")}
        return tuple(arg if operand_index == 2 else substitute(arg, renaming) for operand_index, arg in enumerate(args))

    def _compute_product_key(self, expr: Op, depth: int) -> Expr:
        factors = [factor for factor in get_factors(expr) if factor != MINUS_ONE]
        is_negative = (len(get_factors(expr)) - len(factors)) % 2 == 1

        def get_factor_key(factor: Expr) -> Expr:
            return (
                ONE / self.get_canonical_key(as_quotient(factor).denominator, depth)
                if is_op(factor, "div")
                else self.get_canonical_key(factor, depth)
            )

        scalars, arrays = self.partition_factors(factors)
        scalar_keys = [
            get_factor_key(factor_group[0])
            if len(factor_group) == 1
            else Op("mul", tuple(map(get_factor_key, factor_group)))
            for factor_group in scalars
        ]
        keys = (
            *sorted((scalar_key for scalar_key in scalar_keys if scalar_key != ONE), key=hash),
            *map(get_factor_key, arrays),
        )
        unsigned_key = Op("mul", keys) if len(keys) > 1 else keys[0] if keys else ONE
        return -unsigned_key if is_negative and unsigned_key != ZERO else unsigned_key


def _unwrap_conjunction(event: Expr) -> Expr:
    return event.args[0] if is_op(event, "and") and len(event.args) == 1 else event


def split_marginal_binders(expr: Expr) -> tuple[list[Expr], Expr]:
    """Return the variables and the body of `sum_x sum_y p(x, y) ...`, in which the order of the sums is irrelevant."""
    variables, op_name = [], "sum" if is_op(expr, "sum") else "integral"
    while is_op(expr, op_name):
        variable, body, *domain = expr.args
        if domain != [UNSPECIFIED_DOMAIN] or not is_marginal_variable(variable, body):
            break
        variables.append(variable)
        expr = body
    return variables, expr


def nest_binders(op_name: str, variables: Sequence[Expr], body: Expr) -> Expr:
    """Return `body` under one big operator `op_name` for each of `variables`, each with an unspecified domain."""
    for variable in reversed(variables):
        body = Op(op_name, (variable, body, UNSPECIFIED_DOMAIN))
    return body
