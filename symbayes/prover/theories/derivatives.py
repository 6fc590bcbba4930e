"""Derivatives of normal forms with respect to a scalar, an entry, a vector or a matrix."""

from collections.abc import Callable, Sequence
from typing import cast

from symbayes.analysis import SCALAR_SHAPE, Shape
from symbayes.expr import (
    ONE,
    PROBABILISTIC_OPS,
    Expr,
    Op,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_derivative
from symbayes.prover.normal_form import ArrayFactors, Atom, NormalForm, UndecidedError
from symbayes.prover.normalizer import DERIVATIVE_OPS
from symbayes.prover.scopes import Scope, get_symbol_and_role, may_overlap
from symbayes.prover.theories.functions import FunctionTheory
from symbayes.prover.theories.regularity import UNINTERPRETED_KINDS, SingularityKind, iter_singularities
from symbayes.prover.theories.signs import NONNEGATIVE_SIGNS, Fact, get_bounds, is_discrete_domain, is_finite
lazy from symbayes.prover.engine import Prover

_DERIVATIVE_RULES: dict[str, Callable[[FunctionTheory, NormalForm], NormalForm]] = {
    "exp": FunctionTheory.exp,
    "log": lambda _, x: 1 / x,
    "abs": lambda functions, x: functions.abs(x) / x,
    "sin": lambda functions, x: functions.sin_cos(x)[1],
    "cos": lambda functions, x: -functions.sin_cos(x)[0],
    "arctan": lambda _, x: 1 / (1 + x * x),
    "arcsin": lambda functions, x: 1 / functions.sqrt(1 - x * x),
    "erf": lambda functions, x: 2 * functions.exp(-x * x) / functions.sqrt(functions.pi),
    "factorial": lambda functions, x: functions.factorial(x) * functions.digamma(x + 1),
    "digamma": lambda functions, x: functions.ring.apply_operator("trigamma", [x]),
}


class DerivativeTheory:
    """Evaluates derivatives. Without this theory, derivatives are opaque atoms."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.rules, self.ring, self.signs = prover.context, prover.rules, prover.ring, prover.signs
        self.functions, self.sums, self.matrices = prover.functions, prover.sums, prover.matrices
        self.entries, self.normalizer, self.assumptions = prover.entries, prover.normalizer, prover.assumptions

    def register_rules(self) -> None:
        self.rules.operator_rules.update(dict.fromkeys(("deriv", "hessian"), self._normalize_derivative))

    def _normalize_derivative(self, expr: Op, scope: Scope) -> NormalForm | None:
        """Return the evaluated derivative `expr`, or `None` if it must stay opaque."""
        body, variable_expr = expr.args
        if not is_variable(variable_expr) or self._may_have_implicit_dependence(body, variable_expr):
            return None
        point = self.normalizer.normalize_expr(
            variable_expr
            if variable_expr.args or variable_expr in scope.values
            else self.context.expand_definitions(variable_expr),
            scope,
        )
        # Another member of the family may equal this variable, so a fresh variable cannot replace it.
        if variable_expr.args:
            form, variable = self.normalizer.normalize_expr(body, scope), point.atom
        else:
            variable = self.ring.make_variable(
                self.ring.apply_operator("near", [point]), self.normalizer.get_shape(variable_expr)
            )
            form = self.normalizer.normalize_expr(body, scope.with_bindings({variable_expr: variable.form}))
        try:
            if variable is None or variable.kind not in ("variable", "index", "entry"):
                raise UndecidedError("not an independent variable")
            for _ in range(1 + (expr.name == "hessian")):
                form = self.differentiate_form(form, variable)
        except UndecidedError:
            return None
        return form if variable_expr.args else self.sums.evaluate_at_point(form, variable, point)

    def _may_have_implicit_dependence(self, body: Expr, variable_expr: Expr) -> bool:
        """Return whether a variable of `body` may be an implicit function of `variable_expr`, as `y` is in `dy/dx`."""
        if any(
            is_op(node, *PROBABILISTIC_OPS) and not (is_op(node, "prob") and variable_expr in walk(node))
            for node in walk(body)
        ):
            return True
        dependent_variables = list(
            self.assumptions.dependence.list_dependent_variables(variable_expr, is_differentiated=True)
        )
        # The normal form of an entry depends on the assumptions about its array, and on the definition of its family.
        if variable_expr.args and (
            self.context.find_definition(variable_expr)
            or any(self.normalizer.get_shape(body_variable) != SCALAR_SHAPE for body_variable in dependent_variables)
        ):
            return True
        dependent_variables += [
            as_derivative(node).body
            for node in self.prover.nodes
            if node.name in DERIVATIVE_OPS and is_variable(as_derivative(node).body)
        ]
        body_variables = [
            body_variable for body_variable in get_free_variables(body) if not may_overlap(body_variable, variable_expr)
        ]
        defining_variables = (
            variable
            for body_variable in body_variables
            for variable in self.normalizer.list_defining_variables(body_variable)
        )
        return not set(map(get_base_symbol, body_variables)).isdisjoint(
            map(get_base_symbol, dependent_variables)
        ) or any(may_overlap(item, variable_expr) for item in defining_variables)

    def differentiate_form(self, form: NormalForm, variable: Atom) -> NormalForm:
        """Return the derivative, gradient or Jacobian of `form` by `variable`, or raise `UndecidedError`."""
        if variable.kind == "entry" or (variable.kind == "index" and variable.shape == SCALAR_SHAPE):
            array = variable.args[0].atom
            if (
                array is None
                or array.kind not in ("name", "index", "variable")
                or self.matrices.is_symmetric_atom(array)
            ):
                raise UndecidedError("the entries are not independent")
            return self._differentiate_by_entry(form, variable)
        if variable.shape == SCALAR_SHAPE:
            return self.differentiate_by_scalar(form, variable)
        if variable.kind != "variable":
            raise UndecidedError("by a member of a family of arrays")
        increment = self.ring.make_unknown(variable.shape)
        differential = self._compute_differential(
            form, variable.free_variables - variable.args[0].free_variables, {variable: increment.form}.get
        )
        return self.ring.add(self._extract_gradient(term, increment) for term in differential.iter_summands())

    def differentiate_by_scalar(self, form: NormalForm, variable: Atom) -> NormalForm:
        """Return the derivative of `form` by the scalar `variable`. The derivative of an uninterpreted function stays
        opaque.
        """

        def get_increment(atom: Atom) -> NormalForm | None:
            if atom.kind not in ("mean", "deriv", "depends") and not (atom.kind == "call" and len(atom.args) > 2):
                return self.ring.one if atom == variable else None
            local_variable = self.ring.make_variable(self.ring.apply_operator("near", [variable.form]))
            return self.ring.bind_variables(
                "deriv",
                self.sums.evaluate_at_point(atom.form, variable, local_variable.form),
                [local_variable],
                atom.shape,
            )

        return self._compute_differential(form, frozenset([variable]), get_increment)

    def _differentiate_by_entry(self, form: NormalForm, entry: Atom) -> NormalForm:
        """Differentiate `form` by `entry`: `w_i` of a family or of a vector, or `x_{nj}` of a family of vectors."""
        member = entry if entry.kind == "index" else cast(Atom, entry.args[0].atom)
        family = cast(Atom, member.args[0].atom) if member.kind == "index" else member
        increment = self.ring.one if entry is member else self._make_basis_array(entry.args[1:], member.shape)

        def get_increment(atom: Atom) -> NormalForm | None:
            if atom == member:
                return increment
            if (
                atom.kind == member.kind == "index"
                and atom.args[0] == family.form
                and len(atom.args) == len(member.args)
            ):
                return increment * self.ring.multiply_forms(
                    self.functions.make_zero_indicator(atom_index - member_index)
                    for atom_index, member_index in zip(atom.args, member.args, strict=True)
                )
            if atom.kind == "name":  # An unindexed `w` next to `w_j` may denote the entire family.
                raise UndecidedError("an unindexed symbol may contain the variable")
            return None

        symbol = get_symbol_and_role(family)[0]
        related_atoms = (
            atom
            for atom in form.free_variables
            if atom == family or (symbol is not None and get_symbol_and_role(atom)[0] == symbol)
        )
        return self._compute_differential(form, frozenset(related_atoms), get_increment)

    def _make_basis_array(self, indices: Sequence[NormalForm], shape: Shape) -> NormalForm:
        """Return the column or matrix of `shape` that is 1 at `indices` and 0 elsewhere."""
        basis_vectors = [
            self.ring.make_atom("basis", index, shape=(size, ONE)).form
            for index, size in zip(indices, shape, strict=False)
        ]
        return basis_vectors[0] * self.matrices.transpose(basis_vectors[1]) if basis_vectors[1:] else basis_vectors[0]

    def _extract_gradient(self, term: NormalForm, increment: Atom) -> NormalForm:
        """Return the gradient, or the Jacobian, that corresponds to one `term` of a differential in `increment`."""
        [((powers, arrays), number)] = term.terms.items()
        container = next((atom for atom, _ in powers if increment in atom.free_variables), None)
        if container is None:
            if arrays[-1:] == (increment,) and increment.shape[1] == ONE:
                return NormalForm(self.ring, {(powers, arrays[:-1]): number})
            if len(arrays) == 1 and arrays[0].kind == "sum":
                container, cofactor = arrays[0], NormalForm(self.ring, {(powers, ()): number})
            else:
                raise UndecidedError("a derivative with more than two indices")
        else:
            cofactor = term / container.form
        if container.kind == "sum":
            body, variables = self.ring.open_binder(container)
            return self.sums.sum_over_variables(
                self.ring.add(
                    self._extract_gradient(summand, increment) for summand in (cofactor * body).iter_summands()
                ),
                *variables,
            )
        if container.kind == "entry" and container.args[0] == increment.form:
            gradient = self._make_basis_array(container.args[1:], increment.shape)
        elif container.kind in ("dot", "trace"):
            gradient = self._extract_trace_gradient(
                tuple(array for arg in container.args for array in arg.iter_atoms()), increment
            )
        else:
            raise UndecidedError("no gradient is known")
        if arrays and (increment.shape[1] != ONE or arrays[-1].shape[1] != ONE):
            raise UndecidedError("a derivative with more than two indices")
        return cofactor * (self.matrices.transpose(gradient) if arrays else gradient)

    def _extract_trace_gradient(self, arrays: ArrayFactors, increment: Atom) -> NormalForm:
        """Return the `G` for which the trace of the product `arrays` equals `tr(G^T increment)`."""
        increment_index = next(
            array_index for array_index, array in enumerate(arrays) if increment in array.free_variables
        )
        array, cofactor = (
            arrays[increment_index],
            self.matrices.make_array_product(arrays[increment_index + 1 :])
            * self.matrices.make_array_product(arrays[:increment_index]),
        )
        if array == increment:
            return self.matrices.transpose(cofactor)
        if array.kind == "transpose" and array.args[0] == increment.form:
            return cofactor
        if array.kind == "sum":
            body, variables = self.ring.open_binder(array)
            trace_form = self.matrices.trace(body * cofactor, array.shape[0])
            return self.sums.sum_over_variables(
                self.ring.add(self._extract_gradient(summand, increment) for summand in trace_form.iter_summands()),
                *variables,
            )
        raise UndecidedError("no gradient is known")

    def _compute_differential(
        self, form: NormalForm, variables: frozenset[Atom], get_increment: Callable[[Atom], NormalForm | None]
    ) -> NormalForm:
        """Return the differential of `form` when only atoms that contain `variables` change.

        `get_increment` returns the differential of an atom, or `None` to apply the chain rule.
        """
        cache: dict[Atom, NormalForm] = {}

        def differentiate_atom(atom: Atom) -> NormalForm:
            if atom not in cache:
                result = self.ring.zero if variables.isdisjoint(atom.free_variables) else get_increment(atom)
                cache[atom] = self._apply_chain_rule(atom, differentiate_form) if result is None else result
            return cache[atom]

        def differentiate_form(form: NormalForm) -> NormalForm:
            terms = []
            for (powers, arrays), number in form.terms.items():
                for atom, power in powers:
                    if increment := differentiate_atom(atom):
                        lowered_monomial = self.ring.make_monomial(
                            ((factor_atom, n - (factor_atom == atom)) for factor_atom, n in powers), number * power
                        )
                        terms.append(lowered_monomial * increment * self.matrices.make_array_product(arrays))
                for n, array in enumerate(arrays):
                    if increment := differentiate_atom(array):
                        terms.append(
                            NormalForm(self.ring, {(powers, arrays[:n]): number})
                            * increment
                            * self.matrices.make_array_product(arrays[n + 1 :])
                        )
            return self.ring.add(terms)

        return differentiate_form(form)

    def _apply_chain_rule(self, atom: Atom, get_differential: Callable[[NormalForm], NormalForm]) -> NormalForm:
        args = atom.args
        if atom.kind in ("root", "power", "wild", "abs") and get_differential(args[0]):
            self.signs.require_safe_divisor(args[0])  # The derivative divides by `args[0]`.
        match atom.kind:
            case "group" | "unexpanded" | "root":
                return get_differential(args[0])
            case "power" | "wild":
                exponent_part = get_differential(args[1]) and get_differential(args[1]) * self.functions.log(args[0])
                return atom.form * (args[1] * get_differential(args[0]) / args[0] + exponent_part)
            case kind if kind in _DERIVATIVE_RULES and atom.shape == SCALAR_SHAPE and atom.tag is None:
                if kind == "log" and (inner_atom := args[0].atom) and inner_atom.kind == "abs":
                    return get_differential(inner_atom.args[0]) / inner_atom.args[0]
                return _DERIVATIVE_RULES[kind](self.functions, args[0]) * get_differential(args[0])
            case "transpose":
                return self.matrices.transpose(get_differential(args[0]))
            case "inverse":
                return -atom.form * get_differential(args[0]) * atom.form
            case "dot":
                return self.ring.add(
                    self.ring.multiply_forms(
                        (*args[:argument_index], get_differential(arg), *args[argument_index + 1 :])
                    )
                    for argument_index, arg in enumerate(args)
                )
            case "trace":
                return self.matrices.trace(get_differential(args[0]), cast(Expr, atom.tag))
            case "det":
                return atom.form * self.matrices.trace(
                    self.matrices.inverse(args[0]) * get_differential(args[0]), cast(Expr, atom.tag)
                )
            case "entry" if not any(map(get_differential, args[1:])):
                return self.entries.compute_entry(get_differential(args[0]), args[1:])
            case "call" if (
                len(args) == 2
                and atom.shape == SCALAR_SHAPE
                and not args[1].has_arrays
                and not get_differential(args[0])
            ):
                return self.ring.apply_operator(
                    "call", [self.ring.apply_operator("prime", args[:1]), args[1]]
                ) * get_differential(args[1])
            case "sum":
                return self._differentiate_sum(atom, get_differential)
            case "prod":
                body, variables = self.ring.open_binder(atom)
                if not any(
                    get_differential(bound) for variable in variables for bound in get_bounds(variable.args[0]) or ()
                ):
                    return atom.form * self.sums.sum_over_variables(
                        get_differential(body) / self.signs.require_safe_divisor(body), *variables
                    )
            case "variable" if args[0].kind != "near":
                return self.ring.zero
            case "index" | "basis" if not any(map(get_differential, args)):
                return self.ring.zero
        raise UndecidedError("no derivative is known")

    def _differentiate_sum(self, atom: Atom, get_differential: Callable[[NormalForm], NormalForm]) -> NormalForm:
        body, variables = self.ring.open_binder(atom)
        self._require_leibniz_rule(body, variables, get_differential)
        result = self.sums.sum_over_variables(get_differential(body), *variables)
        for variable in variables:
            domain = variable.args[0]
            bounds = get_bounds(domain)
            if bounds is None and any(get_differential(arg) for atom in domain.iter_atoms() for arg in atom.args):
                raise UndecidedError("the domain may depend on the variable")
            # Termwise differentiation of a series or an improper integral requires uniform convergence, which is not
            # checked.
            if not is_finite(domain) and get_differential(body):
                raise UndecidedError("the convergence may not be uniform")
            for sign, bound in zip((-1, 1), bounds or (), strict=False):
                if bound_differential := get_differential(bound):
                    if is_discrete_domain(domain):
                        raise UndecidedError("a sum is not smooth in its limits")
                    other_variables = [other_variable for other_variable in variables if other_variable != variable]
                    result += (
                        self.sums.sum_over_variables(
                            self.sums.evaluate_at_point(body, variable, bound), *other_variables
                        )
                        * bound_differential
                        * sign
                    )
        return result

    def _require_leibniz_rule(
        self, body: NormalForm, variables: list[Atom], get_differential: Callable[[NormalForm], NormalForm]
    ) -> None:
        """Raise `UndecidedError` unless the factors of `body` with a nonzero differential are smooth on the closed
        domain.
        """
        points = {
            variable: self.ring.make_unknown(variable.shape)
            for variable in variables
            if not is_discrete_domain(variable.args[0])
        }
        if not points:
            return
        bound_facts = []
        for variable, point in points.items():
            if (endpoints := get_bounds(variable.args[0])) and self.signs.is_ordered(*endpoints):
                distances = (point.form - endpoints[0], endpoints[1] - point.form)
                bound_facts += [Fact(distance, NONNEGATIVE_SIGNS) for distance in distances if is_finite(distance)]
        varying_factors = {
            pair for term in body.iter_summands() for pair in term.factors if get_differential(pair[0].form)
        }
        values = {variable: point.form for variable, point in points.items()}
        with self.signs.assume_temporary_facts(*bound_facts):
            for atom, power in sorted(varying_factors):
                factor = self.ring.substitute_atoms(
                    atom.form if power == 1 else self.ring.make_monomial([(atom, power)]), values
                )
                for kind, exclusion, dependencies in iter_singularities(self.prover, factor):
                    if kind is SingularityKind.POLE:
                        is_ignorable = exclusion.form.kind in UNINTERPRETED_KINDS
                    else:
                        is_ignorable = not get_differential(exclusion.form)  # A kink or a jump at a fixed position.
                    if not is_ignorable and not dependencies.isdisjoint(points.values()):
                        raise UndecidedError("the integrand may not be smooth in the parameter")
