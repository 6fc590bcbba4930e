"""Convert a tree to its normal form. Probabilities, moments and derivatives become atoms."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, reduce

from symbayes.analysis import SCALAR_SHAPE, Shape
from symbayes.analysis.assumptions import DistributedAs, Equation
from symbayes.expr import (
    BINDER_OPS,
    INTERVAL_OPS,
    ONE,
    PROBABILISTIC_OPS,
    Expr,
    Num,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_bound_variables,
    get_free_variables,
    get_rational,
    is_marginal_variable,
    is_op,
    is_variable,
)
from symbayes.expr.views import as_binary, as_binder, as_indexed, as_power, get_operand
from symbayes.prover.domains import expand_membership, is_unbounded_index, iter_flat_operands
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError, get_sort_key
from symbayes.prover.rules import apply_first_rule
from symbayes.prover.scopes import Scope, compute_index_classes, may_overlap
from symbayes.prover.theories.regularity import iter_poles
from symbayes.prover.theories.signs import (
    NONNEGATIVE_SIGNS,
    NONZERO_SIGNS,
    add_signs,
    get_bounds,
    is_finite,
    multiply_signs,
)
lazy from symbayes.prover.engine import Prover

MAX_DERIVATIVE_DEPTH = 12
DERIVATIVE_OPS = ("deriv", "hessian", "nth_deriv")
OPTIMUM_OPS = ("argmax", "argmin", "max_over", "min_over")
_COMMUTATIVE_OPS = ("and", "or", "set", "max", "min", "hadamard", "eq", "ne", "delta")
ORDER_RELATIONS = {"gt": (1, True), "ge": (1, False), "lt": (-1, True), "le": (-1, False)}
"""For each order relation, the sign of the left side minus the right, and whether the relation is strict."""


class Normalizer:
    """Converts trees to normal forms. A rule that a theory registers for an operator takes precedence
    over the default.
    """

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.shapes, self.budget = prover.context, prover.shapes, prover.budget
        self.rules, self.ring, self.signs, self.functions = prover.rules, prover.ring, prover.signs, prover.functions
        self.sums, self.matrices, self.entries = prover.sums, prover.matrices, prover.entries

        self.root_scope = Scope()
        self.first_indices: dict[Expr, int] = {ONE: 1}

    @contextmanager
    def use_empty_cache(self) -> Iterator[None]:
        """Use an empty cache of normal forms inside the `with` block, and restore the previous cache afterwards."""
        root_scope, self.root_scope = self.root_scope, Scope()
        try:
            yield
        finally:
            self.root_scope = root_scope

    def get_shape(self, expr: Expr) -> Shape:
        """Return the shape of `expr` with the first name seen for each dimension, since shape
        inference renames them.
        """
        if not self.shapes.has_arrays or (shape := self.shapes.get_shape(expr)) == SCALAR_SHAPE:
            return SCALAR_SHAPE
        original_sizes = {self.shapes.get_dimension(size): size for size in reversed(self.first_indices)}
        for axis, size in enumerate(shape):
            if size not in original_sizes:
                original_sizes[size], self.first_indices[size] = size, self.shapes.get_first_index(expr, axis)
        return original_sizes[shape[0]], original_sizes[shape[1]]

    def make_symbol(self, symbol: Sym, role: str = "", shape: Shape = SCALAR_SHAPE) -> Atom:
        """Return the atom of `symbol`. `role` is empty, "family" or "function"."""
        return self.ring.make_atom("name", tag=(symbol, role), shape=shape)

    def normalize_expr(self, expr: Expr, scope: Scope | None = None) -> NormalForm:
        """Return the normal form of `expr` in `scope`, which defaults to the root scope."""
        scope = scope or self.root_scope
        if (form := scope.cache.get(expr)) is None:
            self.budget.consume_cost(1)
            form = self._normalize_op(expr, scope) if isinstance(expr, Op) else self._normalize_leaf(expr)
            if implicit_arguments := scope.values and self._list_implicit_arguments(expr, scope):
                form = self.ring.apply_operator("depends", [form, *implicit_arguments], shape=self.get_shape(expr))
            scope.cache[expr] = form
        return form

    def _normalize_leaf(self, expr: Expr) -> NormalForm:
        if isinstance(expr, Sym):
            return self.make_symbol(expr, shape=self.get_shape(expr)).form
        return self.ring.convert_to_form(get_rational(expr) or 0)

    def _list_implicit_arguments(self, expr: Expr, scope: Scope) -> list[NormalForm]:
        """Return the values of the bound variables on which `expr` may depend although they do not occur in it."""
        source_variables: list[Expr] = []
        if is_op(expr, *PROBABILISTIC_OPS):
            source_variables = self._list_distribution_parameters(expr)
        elif get_base_symbol(expr):
            source_variables = self.list_defining_variables(expr)
        else:
            return []
        values = []
        for variable, value in scope.values.items():
            dependent_variables = [
                candidate
                for candidate in self.prover.assumptions.dependence.list_dependent_variables(variable)
                if not may_overlap(candidate, variable)
            ]
            is_constrained = any(
                may_overlap(candidate, dependent_variable)
                for candidate in (expr, *source_variables)
                for dependent_variable in dependent_variables
            )
            if is_constrained or any(may_overlap(variable, candidate) for candidate in source_variables):
                values.append(value)
        if is_variable(expr):
            array = (self.shapes.find_entry(expr) or (None,))[0]
            values += [
                value
                for candidate, value in scope.values.items()
                if candidate != array and may_overlap(candidate, expr)
            ]
        return values

    def list_defining_variables(self, expr: Expr) -> list[Expr]:
        """Return the variables in the definitions of the variable or call `expr`, or of its entries."""
        variables: list[Expr] = []
        for definition in self.context.definitions:
            if may_overlap(definition.target, expr):
                free_variables = get_free_variables(self.context.expand_definitions(definition.body))
                variables += [variable for variable in free_variables if variable not in definition.parameters]
        return variables

    def _list_distribution_parameters(self, expr: Expr) -> list[Expr]:
        """Return the variables on which the assumptions make the probability or moment `expr` depend."""
        formulas, quantified_variables = [], set()
        for assumption in self.context.classified_assumptions:
            quantified_variables |= {
                as_binary(condition).left for condition in assumption.quantifier if is_op(condition, "in")
            }
            match assumption:
                case DistributedAs(distribution=formula):
                    formulas.append(formula)
                case Equation(op_name="eq", left=left, right=formula) if is_op(left, *PROBABILISTIC_OPS):
                    formulas.append(formula)
        return [
            variable
            for formula in formulas
            for variable in get_free_variables(self.context.expand_definitions(formula))
            if variable not in quantified_variables
            and all(is_implicit(variable, expr) for is_implicit in self.rules.parameter_filters)
        ]

    def _normalize_op(self, expr: Op, scope: Scope) -> NormalForm:
        op_name, args = expr.name, expr.args
        if (rule := self.rules.operator_rules.get(op_name)) and (form := rule(expr, scope)) is not None:
            return form
        if op_name in BINDER_OPS:
            return self._normalize_binder(expr, scope)
        match op_name:
            case "index" | "entry":
                return self._normalize_indexed_variable(expr, scope)
            case "call":
                function = self.normalize_function(args[0], scope)
                return self.ring.apply_operator(
                    op_name,
                    [function, *(self.normalize_expr(argument, scope) for argument in args[1:])],
                    shape=self.get_shape(expr),
                )
            case "prob":
                sides = (self._normalize_probability_side(side, scope) for side in args[1:])
                return self.ring.apply_operator(op_name, [self.normalize_function(args[0], scope), *sides])
            case "deriv" | "hessian":
                return self._normalize_opaque_derivative(expr, scope)
            case "nth_deriv":
                return self.normalize_expr(self._nest_derivatives(expr, scope), scope)
            case "indicator":
                return self.normalize_event(args[0], scope)
            case "cases":
                return self._normalize_cases(expr, scope)
            case "pm":
                return self.functions.make_reducible_atom("pm", [], 2, self.ring.one).form * self.normalize_expr(
                    args[0], scope
                )
            case "identity" | "zeros":
                return self.ring.one if op_name == "identity" else self.ring.zero
            case "ones":
                return self.ring.make_atom(op_name, shape=self.get_shape(expr)).form
            case "matrix" | "tuple" if not contains_op(expr, "seq"):
                return self._normalize_matrix([row.args for row in args] if op_name == "matrix" else [args], scope)
            case "diag" if len(args) > 1 and not any(is_op(arg, "seq") for arg in args):
                grid = [
                    tuple(arg if column_index == row_index else Num(0) for column_index in range(len(args)))
                    for row_index, arg in enumerate(args)
                ]
                return self._normalize_matrix(grid, scope)
            case "range":
                lower_bound, upper_bound = (self.normalize_expr(bound, scope) for bound in args)
                return self.sums.make_range(
                    -self.functions.floor(-lower_bound) if is_finite(lower_bound) else lower_bound,
                    self.functions.floor(upper_bound) if is_finite(upper_bound) else upper_bound,
                )
            case "unread":
                raise UndecidedError("the formula has an unparsed subterm")
            case "and" | "or":
                args = tuple(iter_flat_operands(expr))
        arguments = [self.normalize_expr(arg, scope) for arg in args]
        if any(is_op(arg, "seq") for arg in args):
            return self.ring.make_atom(op_name, *arguments, tag="listed", shape=self.get_shape(expr)).form
        if (form := self._normalize_arithmetic(expr, arguments)) is not None:
            return form
        if op_name in _COMMUTATIVE_OPS:
            arguments = sorted(map(self.ring.canonicalize_form, arguments), key=get_sort_key)
        # A multiple of the identity has the normal form of a number, so tag the atom with the shapes of such arguments.
        shapes = tuple(
            self.get_shape(arg) for arg, argument in zip(args, arguments, strict=True) if not argument.has_arrays
        )
        if op_name == "entropy" and expr.variant:
            op_name = "differential_entropy"
        return self.ring.apply_operator(
            op_name,
            arguments,
            shapes if set(shapes) - {SCALAR_SHAPE} and op_name not in PROBABILISTIC_OPS else None,
            self.get_shape(expr),
        )

    def _normalize_arithmetic(self, expr: Op, arguments: list[NormalForm]) -> NormalForm | None:
        match expr.name:
            case "add" | "mul" | "div" | "pow" if not all(map(is_finite, arguments)):
                raise UndecidedError("arithmetic with infinity")
            case "pow" if self.get_shape(as_power(expr).exponent) != SCALAR_SHAPE:
                raise UndecidedError("an array as an exponent")
            case "add":
                return self.signs.add_hint(
                    self.ring.add(arguments), lambda: add_signs(map(self.entries.infer_definiteness, arguments))
                )
            case "neg":
                return -arguments[0]
            case "mul":
                return self._normalize_product(arguments)
            case "div" if not arguments[1].has_arrays:
                return self._normalize_product([arguments[0], self.ring.reciprocal(arguments[1])])
            case "pow":
                return self._normalize_power(expr, *arguments)
            case "root":
                return self.ring.apply_operator("real_root", arguments)
            case "transpose":
                return self.matrices.transpose(arguments[0])
            case "inner":
                return self._normalize_inner_product(arguments[0], arguments[1], self.get_shape(as_binary(expr).left))
            case "trace" | "det":
                return self.ring.apply_operator(expr.name, arguments, self.get_shape(get_operand(expr))[0])
            case "norm":
                return self._normalize_norm(expr, arguments[0])
        return None

    def _normalize_product(self, arguments: list[NormalForm]) -> NormalForm:
        scalar_factors, array_factors = (
            [argument for argument in arguments if argument.has_arrays is is_array] for is_array in (False, True)
        )
        product = self.ring.multiply_forms(arguments)
        if _cancels_root(arguments, product):
            return product
        return self.signs.add_hint(
            product,
            lambda: multiply_signs(
                (*map(self.signs.infer_signs, scalar_factors), self.entries.infer_congruence_signs(array_factors))
            ),
        )

    def _normalize_power(self, expr: Op, base: NormalForm, exponent: NormalForm) -> NormalForm | None:
        rational_exponent = exponent.rational_value
        is_integer = rational_exponent is not None and rational_exponent.denominator == 1
        row_count, column_count = self.get_shape(expr)
        if row_count != column_count or (row_count != ONE and not is_integer):
            return None
        power = self.functions.power(base, exponent)
        if (
            rational_exponent is not None
            and rational_exponent % 2 == 0
            and not base.has_arrays
            and not _cancels_root([base], power)
        ):
            return self.signs.add_hint(power, lambda: frozenset(map(abs, self.signs.infer_signs(base))))
        return power

    def _normalize_inner_product(self, left: NormalForm, right: NormalForm, shape: Shape) -> NormalForm:
        if shape[0] == ONE:
            return left * self.matrices.transpose(right)
        return self.matrices.trace(self.matrices.transpose(left) * right, shape[1])

    def _normalize_norm(self, expr: Op, array: NormalForm) -> NormalForm | None:
        operand, *order = expr.args
        shape = self.get_shape(operand)
        if shape == SCALAR_SHAPE:
            return self.functions.abs(array)
        if not order or is_op(order[0], "frobenius") or (order[0] == Num(2) and ONE in shape):
            return self.functions.sqrt(
                self.signs.add_hint(self._normalize_inner_product(array, array, shape), lambda: NONNEGATIVE_SIGNS)
            )
        if order[0] == ONE and ONE in shape:
            [index] = self.entries.make_indices(shape)
            return self.sums.sum_over_variables(
                self.functions.abs(self.entries.compute_entry(array, [index.form])), index
            )
        return None

    def _normalize_matrix(self, rows: list[tuple[Expr, ...]], scope: Scope) -> NormalForm:
        def get_block_size(items: Iterable[Expr], axis: int) -> Expr:
            return next((self.get_shape(item)[axis] for item in items if item != Num(0)), ONE)

        if len({len(row) for row in rows}) != 1:
            raise UndecidedError("rows of unequal length")
        heights, widths = (
            tuple(get_block_size(row, 0) for row in rows),
            tuple(get_block_size(column, 1) for column in zip(*rows, strict=True)),
        )
        return self.matrices.build_block_matrix(
            [[self.normalize_expr(item, scope) for item in row] for row in rows], heights, widths
        )

    def _normalize_indexed_variable(self, expr: Op, scope: Scope) -> NormalForm:
        if array_entry := self.shapes.find_entry(expr):
            self.get_shape(array_entry[0])
            return self.entries.compute_entry(
                self.normalize_expr(array_entry[0], scope),
                [self.normalize_expr(index, scope) for index in array_entry[1]],
            )
        base = as_indexed(expr).base
        family = self.make_symbol(base, "family").form if isinstance(base, Sym) else self.normalize_expr(base, scope)
        return self.ring.apply_operator(
            "index",
            [family, *(self.normalize_expr(index_expr, scope) for index_expr in as_indexed(expr).indices)],
            shape=self.get_shape(expr),
        )

    def normalize_function(self, expr: Expr, scope: Scope) -> NormalForm:
        """Return the form of `expr` in the position of a function or a measure, such as the `f_i` of `f_i(x)`."""
        if isinstance(expr, Sym):
            return scope.values.get(expr) or self.make_symbol(expr, "function").form
        if not is_op(expr, "index", "prime"):
            return self.normalize_expr(expr, scope)
        base, *indices = expr.args
        arguments = [self.normalize_function(base, scope), *(self.normalize_expr(index, scope) for index in indices)]
        return self.ring.apply_operator("member" if indices else "prime", arguments)

    def _normalize_probability_side(self, side: Expr, scope: Scope) -> NormalForm:
        return self.ring.apply_operator(
            "items",
            sorted(
                {self._normalize_probability_argument(item, scope) for item in iter_flat_operands(side)},
                key=get_sort_key,
            ),
        )

    def _normalize_probability_argument(self, expr: Expr, scope: Scope) -> NormalForm:
        """Return the normal form of `expr` as an argument of a probability. `x` in `p(x)` is a value and also
        identifies a marginal; renaming a bound `x` changes only the value.
        """
        if isinstance(expr, Op) and expr.name == "seq":
            inner_scope, [variable] = self.enter_binder(expr, scope)
            return self.ring.bind_variables(
                "seq", self._normalize_probability_argument(as_binder(expr).body, inner_scope), [variable]
            )
        if not is_variable(expr):
            return self.normalize_expr(expr, scope)
        return self.ring.apply_operator(
            "item",
            [self.normalize_expr(node, scope) for node in (expr, *as_indexed(expr).indices)],
            get_base_symbol(expr),
        )

    def _normalize_cases(self, expr: Op, scope: Scope) -> NormalForm:
        result, unmatched_indicator = self.ring.zero, self.ring.one
        for value, condition in zip(expr.args[::2], expr.args[1::2], strict=True):
            indicator = self.normalize_event(condition, scope)
            result += self._normalize_guarded_value(unmatched_indicator * indicator, value, scope)
            unmatched_indicator *= 1 - indicator
        unspecified_value = self.ring.make_atom("unstated", result, shape=self.get_shape(expr))
        return result + unmatched_indicator * unspecified_value.form

    def _normalize_guarded_value(self, weight: NormalForm, value: Expr, scope: Scope) -> NormalForm:
        """Return `weight` times `value`. `value` may be undefined where `weight` is 0, so its denominators must be safe
        divisors.
        """
        form = weight and self.normalize_expr(value, scope)
        if weight != self.ring.one:
            for group in (atom for atom in form.iter_atoms() if atom.kind == "group"):
                self.signs.require_safe_divisor(group.args[0])
        return weight * form

    def normalize_event(self, expr: Expr, scope: Scope) -> NormalForm:
        """Return the indicator of the event, set or statement `expr`."""
        if (indicator := apply_first_rule(self.rules.event_rules, expr, scope)) is not None:
            return indicator
        match expr:
            case Op("and" | "chain" | "all", arguments):
                return self.ring.multiply_forms(self.normalize_event(argument, scope) for argument in arguments)
            case Op("or", arguments):
                return 1 - self.ring.multiply_forms(1 - self.normalize_event(argument, scope) for argument in arguments)
            case Op("not", (argument,)):
                return 1 - self.normalize_event(argument, scope)
            case Op("difference" | "symmetric_difference" as op_name, arguments):
                left, right = (self.normalize_event(argument, scope) for argument in arguments)
                return left * (1 - right) + right * (1 - left) * (op_name != "difference")
            case Op("set", ()):
                return self.ring.zero
            case Op("in" | "not_in" as op_name, (member, domain)) if (
                statement := expand_membership(member, domain)
            ) is not None:
                membership_indicator = self.normalize_event(statement, scope)
                return membership_indicator if op_name == "in" else 1 - membership_indicator
            case Op(op_name, (left_side, right_side)) if self.compares_scalars(expr):
                return self._make_comparison_indicator(
                    op_name, self.normalize_expr(left_side, scope) - self.normalize_expr(right_side, scope)
                )
        return self.ring.apply_operator("indicator", [self.normalize_expr(expr, scope)], "event")

    def compares_scalars(self, statement: Expr) -> bool:
        return is_op(statement, *ORDER_RELATIONS, "eq", "ne") and all(
            self.get_shape(side) == SCALAR_SHAPE for side in statement.args
        )

    def _make_comparison_indicator(self, op_name: str, difference: NormalForm) -> NormalForm:
        if op_name not in ORDER_RELATIONS:
            return (
                self.functions.make_zero_indicator(difference)
                if op_name == "eq"
                else 1 - self.functions.make_zero_indicator(difference)
            )
        sign, is_strict = ORDER_RELATIONS[op_name]
        return (
            self.functions.make_positive_indicator(difference * sign)
            if is_strict
            else 1 - self.functions.make_positive_indicator(difference * -sign)
        )

    def _normalize_opaque_derivative(self, expr: Op, scope: Scope) -> NormalForm:
        """Return the derivative `expr` as an opaque atom. The body is a function of a fresh variable in a neighborhood
        of the point.
        """
        body, variable_expr = expr.args
        variable = self.ring.make_variable(
            self.ring.apply_operator("near", [self.normalize_expr(variable_expr, scope)]), self.get_shape(variable_expr)
        )
        return self.ring.bind_variables(
            expr.name,
            self.normalize_expr(body, scope.with_bindings({variable_expr: variable.form})),
            [variable],
            self.get_shape(expr),
        )

    def _nest_derivatives(self, expr: Op, scope: Scope) -> Expr:
        """Return the `nth_deriv` `expr` as repeated first derivatives, if its order is a known natural number."""
        body, variable, order = expr.args
        derivative_count = self.normalize_expr(order, scope).rational_value
        if derivative_count not in range(MAX_DERIVATIVE_DEPTH + 1) or not is_variable(variable):
            raise UndecidedError("the order of a derivative is unknown or too large")
        return reduce(
            lambda inner_derivative, _: Op("deriv", (inner_derivative, variable)),
            range(int(derivative_count or 0)),
            body,
        )

    def enter_binder(self, expr: Op, scope: Scope) -> tuple[Scope, list[Atom]]:
        """Return the scope of the body of the binder `expr`, and its variables."""
        variable_exprs = get_bound_variables(expr)
        if not all(map(get_base_symbol, variable_exprs)):
            raise UndecidedError("the operand of a binder is not a variable")
        variables = [
            self.ring.make_variable(self._normalize_domain(expr, variable_expr, scope), self.get_shape(variable_expr))
            for variable_expr in variable_exprs
        ]
        return scope.with_bindings(
            {variable_expr: variable.form for variable_expr, variable in zip(variable_exprs, variables, strict=True)}
        ), variables

    def _normalize_domain(self, binder: Op, variable: Expr, scope: Scope) -> NormalForm:
        domain, is_integral = as_binder(binder).domain, binder.name == "integral"
        if is_op(domain, "whole"):
            return self._infer_implicit_domain(variable, binder, scope)
        if is_integral and is_op(domain, *INTERVAL_OPS):
            return self.ring.apply_operator("span", [self.normalize_expr(bound, scope) for bound in domain.args])
        if is_op(domain, "range") and binder.name not in ("at", "limit"):
            return self.normalize_expr(domain, scope)
        return self.ring.apply_operator("region" if is_integral else "members", [self.normalize_expr(domain, scope)])

    def _infer_implicit_domain(self, variable: Expr, binder: Op, scope: Scope) -> NormalForm:
        """Return the domain of `variable`, for which `binder` has no bounds."""
        if (domain := apply_first_rule(self.rules.implicit_domain_rules, variable, binder, scope)) is not None:
            return domain
        is_integral = binder.name == "integral"
        if (
            not is_integral
            and not is_marginal_variable(variable, binder)
            and (axis := self.shapes.infer_index_range(variable, binder))
        ):
            return self.sums.make_range(self.normalize_expr(axis.lower), self.normalize_expr(axis.upper))
        if is_integral and not contains_op(binder, "prob", "pdf"):
            # An indefinite integral may be a function of its variable.
            return self.ring.apply_operator("indefinite", [self.normalize_expr(variable, scope)])
        if not is_integral and binder.name not in OPTIMUM_OPS and is_unbounded_index(variable, binder):
            return self.ring.apply_operator("members", [self.ring.apply_operator("integers", [])])
        label = self.index_classes.get(variable, get_base_symbol(variable))
        return self.ring.apply_operator(
            "continuum" if is_integral else "values",
            [self.normalize_expr(index_expr, scope) for index_expr in as_indexed(variable).indices],
            label,
        )

    @cached_property
    def index_classes(self) -> dict[Expr, Expr]:
        return compute_index_classes(self.shapes.formulas)

    def _normalize_binder(self, expr: Op, scope: Scope) -> NormalForm:
        op_name, binder = expr.name, as_binder(expr)
        if op_name in ("at", "between") and (result := self._normalize_evaluation(expr, scope)) is not None:
            return result
        inner_scope, variables = self.enter_binder(expr, scope)
        if op_name not in ("sum", "integral", "prod") or (op_name == "prod" and (binder.conditions or variables[1:])):
            arguments = [self.normalize_expr(argument, inner_scope) for argument in (binder.body, *binder.conditions)]
            arguments += (
                self.prover.assumptions.describe_feasible_set(expr, inner_scope) if op_name in OPTIMUM_OPS else []
            )
            return self.ring.bind_variables(
                op_name + "_", self.ring.apply_operator("parts", arguments), variables, self.get_shape(expr)
            )

        def normalize_term(scope: Scope) -> NormalForm:
            weight = self.ring.multiply_forms(self.normalize_event(condition, scope) for condition in binder.conditions)
            return self._normalize_guarded_value(weight, binder.body, scope)

        if len(variables) == 1 and (members := self._enumerate_domain(expr, variables[0], scope)) is not None:
            terms = [normalize_term(scope.with_bindings({binder.variable: member})) for member in members]
            return self.ring.multiply_forms(terms) if op_name == "prod" else self.ring.add(terms)
        form = normalize_term(inner_scope)
        if op_name == "prod":
            return self.sums.multiply_over_variable(form, variables[0])
        return self._evaluate_sum(form, variables)

    def _evaluate_sum(self, body: NormalForm, variables: list[Atom]) -> NormalForm:
        """Return the sum or integral of `body` over `variables`, with the checks that apply to a sum in the input."""
        sum_form = self.sums.sum_over_variables(body, *variables)
        for domain in (variable.args[0] for variable in variables):
            if domain.kind != "range" or not (bounds := get_bounds(domain)) or self.signs.is_ordered(*bounds):
                continue
            # An empty sum is 0 even if its body is undefined, so its length must not cancel a denominator.
            pole_variable_sets = (
                pole.form.free_variables for pole in iter_poles(self.prover, body) if pole.signs == NONZERO_SIGNS
            )
            if any(
                pole_variables.isdisjoint(variables) and pole_variables & domain.free_variables
                for pole_variables in pole_variable_sets
            ):
                sum_form *= 1 - self.functions.make_positive_indicator(bounds[0] - bounds[1])
        self.signs.add_hint(sum_form, lambda: self.signs.infer_sum_signs(self.signs.infer_signs(body), variables))
        for check_sum in self.rules.sum_checks:
            check_sum(sum_form, body, variables)
        return sum_form

    def _enumerate_domain(self, binder: Op, variable: Atom, scope: Scope) -> list[NormalForm] | None:
        domain = as_binder(binder).domain
        if (
            binder.name != "integral"
            and is_op(domain, "set")
            and all(get_rational(node) is not None for node in domain.args)
        ):
            return list(dict.fromkeys(self.normalize_expr(item, scope) for item in domain.args))
        return self.sums.enumerate_range(variable.args[0])

    def _normalize_evaluation(self, expr: Op, scope: Scope) -> NormalForm | None:
        variable, body, location = expr.args
        points = [
            self.normalize_expr(point, scope) for point in (location.args if expr.name == "between" else (location,))
        ]
        if not all(map(is_finite, points)):
            return None
        values = [self.normalize_expr(body, scope.with_bindings({variable: point})) for point in points]
        return values[1] - values[0] if expr.name == "between" else values[0]


def _cancels_root(factors: list[NormalForm], product: NormalForm) -> bool:
    """Return whether `product` is defined at points where a root in `factors` is not, so that the signs of `factors` do
    not apply to `product`.
    """

    def collect_roots(form: NormalForm) -> set[Atom]:
        return {atom for powers, _ in form.terms for atom, power in powers if power.denominator != 1}

    roots = set().union(*map(collect_roots, factors))
    return any(atom.free_variables for atom in roots) and not roots <= collect_roots(product)
