"""Convert the assumptions of a context, and the notational conventions, to facts about normal forms."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from symbayes.analysis import (
    SCALAR_SHAPE,
    find_listed_entries,
    is_anonymous_size,
    is_probabilistic,
)
from symbayes.analysis.assumptions import INDEPENDENCE_OPS, Assumption, DistributedAs, Equation
from symbayes.analysis.definitions import has_variable_arguments
from symbayes.distributions import find_distribution
from symbayes.expr import (
    INTERVAL_OPS,
    Expr,
    Num,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_bound_variables,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import (
    as_binary,
    as_binder,
    as_call,
    as_indexed,
    as_probability,
    get_operand,
    split_quantifier,
)
from symbayes.prover.definedness import iter_definedness_conditions
from symbayes.prover.dependence import DependenceAnalysis, iter_value_variables
from symbayes.prover.domains import expand_membership
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError, get_sort_key
from symbayes.prover.normalizer import ORDER_RELATIONS
from symbayes.prover.ring import LEAF_KINDS
from symbayes.prover.scopes import Scope, get_symbol_and_role, may_overlap
from symbayes.prover.theories.signs import (
    ANY_SIGN,
    NONNEGATIVE_SIGNS,
    NONZERO_SIGNS,
    POSITIVE_SIGNS,
    ZERO_SIGNS,
    Fact,
    is_finite,
)
lazy from symbayes.prover.engine import Prover

REAL_SET_OPS = ("reals", "positive_reals", "nonnegative_reals", *INTERVAL_OPS)
DEFINITENESS_RELATIONS = {
    "succ": (1, POSITIVE_SIGNS),
    "succeq": (1, NONNEGATIVE_SIGNS),
    "prec": (-1, POSITIVE_SIGNS),
    "preceq": (-1, NONNEGATIVE_SIGNS),
}
_SIGNS_BY_SET = {
    "naturals": (None, NONNEGATIVE_SIGNS),
    "integers": (None,),
    "positive_reals": (POSITIVE_SIGNS,),
    "nonnegative_reals": (NONNEGATIVE_SIGNS,),
}


class AssumptionStore:
    """Stores the assumed signs, ranges and matrix properties, without unfolding definitions or solving equations."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.shapes, self.rules, self.ring = prover.context, prover.shapes, prover.rules, prover.ring
        self.signs, self.functions, self.matrices = prover.signs, prover.functions, prover.matrices
        self.entries, self.normalizer = prover.entries, prover.normalizer
        self.dependence = DependenceAnalysis(self.context, self.list_quantified_variables)
        self.statements = [
            statement
            for assumption in self.context.classified_assumptions
            for statement in self._iter_implied_statements(assumption)
        ]
        """The assumptions, and the conditions that each distribution imposes on its parameters and its variable."""

    def register_rules(self) -> None:
        self.rules.axiom_rules.append(self._find_index_axioms)

    def assert_assumptions(self) -> None:
        """Convert `statements` to facts and matrix properties, and run the assertion hooks of the enabled theories."""
        for before_hook in self.rules.pre_assertion_hooks:
            before_hook()
        for run_assertion_pass in (self._assert_symmetry, self._assert_statement):
            for assumption in self.statements:
                with suppress(UndecidedError):  # Ignoring an assumption is sound: fewer claims follow.
                    run_assertion_pass(assumption)
            self.normalizer.root_scope = Scope()
        for after_hook in self.rules.post_assertion_hooks:
            after_hook()

    def _iter_implied_statements(self, assumption: Assumption) -> Iterator[Expr]:
        yield assumption.source
        match assumption:
            case Equation(
                op_name="eq", quantifier=(), left=Op("prob") as density, right=Op("pdf", (_, distribution_expr))
            ):
                # A distribution that is specified by its density also has its parameters in their domain.
                spec = find_distribution(distribution_expr, self.shapes)
                density_variables = {
                    variable for side in as_probability(density).sides for variable in get_free_variables(side)
                }
                for requirement in spec.requirements if spec else ():
                    implied_conditions = (requirement, *self._list_scale_conditions(requirement))
                    yield from (
                        item for item in implied_conditions if density_variables.isdisjoint(get_free_variables(item))
                    )
            case DistributedAs() if spec := find_distribution(assumption.distribution, self.shapes):
                scale_conditions = [
                    scale_condition
                    for item in spec.requirements
                    for scale_condition in self._list_scale_conditions(item)
                ]
                # A distribution conditioned on an event does not constrain the values outside that event.
                is_conditional = any(map(self._may_be_event, assumption.parents))
                support_conditions = () if is_conditional else spec.get_support_conditions(assumption.variable)
                for statement in (*spec.requirements, *scale_conditions, *support_conditions):
                    yield _quantify_statement(statement, assumption.quantifier)

    def _may_be_event(self, condition: Expr) -> bool:
        match condition:
            case Op("eq", (variable, value)):
                return not is_variable(variable) or not is_variable(value)
            case Op("seq", (_, member, _)):
                return self._may_be_event(member)
        return not is_variable(condition) or self.prover.symbol_table.is_event(condition)

    def _list_scale_conditions(self, requirement: Expr) -> list[Expr]:
        """Return the conditions that `requirement` implies: `c > 0` if `c I` is definite, and `t > 0`
        if `1 / t > 0`.
        """
        match requirement:
            case Op("succ", (Op("mul", (scale, Op("identity"))), _)) if (
                self.normalizer.get_shape(scale) == SCALAR_SHAPE
            ):
                positivity_condition = Op("gt", (scale, Num(0)))
                return [positivity_condition, *self._list_scale_conditions(positivity_condition)]
            case Op("gt", (Op("pow", (precision, Op("neg", (Num(1),)))) | Op("div", (Num(1), precision)), Num(0))):
                return [Op("gt", (precision, Num(0)))]
        return []

    def _assert_symmetry(self, assumption: Expr) -> None:
        statement, conditions = split_quantifier(assumption)
        matrix = find_symmetric_matrix(statement)
        if matrix is None or not is_variable(matrix) or self.normalizer.get_shape(matrix) == SCALAR_SHAPE:
            return
        match conditions:
            case []:
                indices = None
            case [Op("in", (index, Op("range") as index_range))] if as_indexed(matrix).indices == (index,):
                indices = self.normalizer.normalize_expr(index_range)
            case _:
                return
        self.matrices.symmetric_matrices.update(
            dict.fromkeys(self._normalize_quantified_matrix(matrix, assumption).iter_atoms(), indices)
        )

    def _normalize_quantified_matrix(self, matrix: Expr, assumption: Expr) -> NormalForm:
        """Return the form of the family of `matrix`, such as `Sigma_k`, if `assumption` quantifies over its indices,
        and else the form of `matrix`.
        """
        indices = as_indexed(matrix).indices if is_op(matrix, "index") else ()
        symbol, parameters = get_base_symbol(matrix), self.list_quantified_variables(assumption)
        if symbol and indices and len(set(indices)) == len(indices) and set(indices) <= set(parameters):
            return self.normalizer.make_symbol(symbol, "family").form
        return self.normalizer.normalize_expr(matrix)

    def list_quantified_variables(self, assumption: Expr) -> list[Expr]:
        """Return the indices and arguments for all of whose values `assumption` holds."""
        statement, conditions = split_quantifier(assumption)
        nodes, free_variables = list(walk(statement)), get_free_variables(statement)
        members = [
            node
            for node in nodes
            if is_op(node, "index", "call") and (node in free_variables or as_call(node).function in free_variables)
        ]
        arguments = [
            argument
            for member in members
            for argument in member.args[1:]
            if is_op(member, "index") or _is_generic_argument(argument, statement)
        ]
        items = (
            item for node in nodes if is_op(node, "prob") for side in as_probability(node).sides for item in side.args
        )
        arguments += [item for item in items if isinstance(item, Sym) and not item.is_capital and item.font != "text"]
        # An argument that another assumption bounds is a particular point.
        arguments = [
            argument
            for argument in arguments
            if argument in self._free_indices or argument not in self._bounded_variables
        ]
        arguments += [variable for condition in conditions for variable in get_free_variables(condition)]
        fixed_symbols = {*self.shapes.sizes, *self.shapes.labels}
        quantified_variables: list[Expr] = [
            node
            for node in dict.fromkeys(arguments)
            if isinstance(node, Sym) and node in free_variables and node not in fixed_symbols
        ]
        quantified_variables = [
            argument
            for argument in quantified_variables
            if not self.context.find_definition(argument) and not _is_estimate(argument)
        ]
        # `x_i > x_j` cannot hold for every pair, so it refers to two particular indices.
        occurrences = {member for member in members if set(member.args[1:]) & set(quantified_variables)}
        return quantified_variables if len({member.args[0] for member in occurrences}) == len(occurrences) else []

    def _assert_statement(self, assumption: Expr) -> None:
        statement, _ = split_quantifier(assumption)
        if self.shapes.has_arrays and statement is assumption:
            self._assert_matrix_property(statement)
        if is_op(statement, *ORDER_RELATIONS, "ne", "in") and (opened_quantifier := self.open_quantifier(assumption)):
            scope, parameters, conditions = opened_quantifier
            facts = self.convert_to_facts(statement, scope, allows_weakening=True) or []
            self.signs.assume_facts(*(Fact(fact.form, fact.signs, parameters, conditions) for fact in facts))

    def _assert_matrix_property(self, assumption: Expr) -> None:
        match assumption:
            case Op(op_name, (left, right)) if op_name in DEFINITENESS_RELATIONS:
                sign, signs = DEFINITENESS_RELATIONS[op_name]
                matrix = (
                    self._normalize_quantified_matrix(left, assumption)
                    if not self.normalizer.normalize_expr(right)
                    else self.normalizer.normalize_expr(left - right)
                )
                self.entries.definite_matrices[matrix * sign] = signs
            case Op("invertible", (matrix,)):
                self.entries.invertible_matrices.add(self.normalizer.normalize_expr(matrix))
            case Op("full_rank", (matrix,)):
                self.entries.full_rank_matrices.add(self.normalizer.normalize_expr(matrix))
            case Op("orthogonal", (matrix,)):
                form, (row_count, column_count) = (
                    self.normalizer.normalize_expr(matrix),
                    self.normalizer.get_shape(matrix),
                )
                self.entries.full_rank_matrices.add(form)
                self.matrices.add_rewrite_rule(self.matrices.transpose(form) * form - 1)
                if row_count == column_count:
                    self.entries.invertible_matrices.add(form)
                    self.matrices.add_rewrite_rule(form * self.matrices.transpose(form) - 1)
            case Op("idempotent", (matrix,)):
                form = self.normalizer.normalize_expr(matrix)
                self.matrices.add_rewrite_rule(form * form - form)

    def convert_to_facts(self, statement: Expr, scope: Scope, allows_weakening: bool = False) -> list[Fact] | None:
        """Return facts that are equivalent to the scalar `statement`, or `None`. If `allows_weakening`, the facts need
        only follow from `statement`.
        """
        match statement:
            case Op("and" | "all" | "chain", conjuncts):
                fact_lists = [self.convert_to_facts(operand, scope, allows_weakening) for operand in conjuncts]
                return (
                    None
                    if None in fact_lists and not allows_weakening
                    else [fact for facts in fact_lists for fact in facts or ()]
                )
            case Op("in", (member, domain)) if self.normalizer.get_shape(member) == SCALAR_SHAPE:
                return self._convert_membership(member, domain, scope, allows_weakening)
            case Op(op_name, (left, right)) if self.normalizer.compares_scalars(statement):
                difference = self.normalize_difference(left, right, scope)
                if op_name not in ORDER_RELATIONS:
                    return [Fact(difference, ZERO_SIGNS if op_name == "eq" else NONZERO_SIGNS)]
                sign, is_strict = ORDER_RELATIONS[op_name]
                if is_finite(difference):
                    return [Fact(difference * sign, POSITIVE_SIGNS if is_strict else NONNEGATIVE_SIGNS)]
                # A variable is finite; a series or a mean need not be.
                has_only_variables = all(
                    atom.kind in (*LEAF_KINDS, "index", "infinity") for atom in difference.iter_atoms()
                )
                if allows_weakening or (
                    has_only_variables
                    and self.signs.is_positive(difference.group_by_power(self.ring.make_atom("infinity"))[1] * sign)
                ):
                    return []
        return None

    def normalize_difference(self, left: Expr, right: Expr, scope: Scope) -> NormalForm:
        """Return the normal form of `left - right`, with the solutions of assumed equations substituted."""
        if self.shapes.has_arrays:
            left, right = self.shapes.fill_sizes(left.equals(right)).args
        return self.rules.apply_substitutions(
            self.normalizer.normalize_expr(left, scope) - self.normalizer.normalize_expr(right, scope)
        )

    def open_quantifier(self, assumption: Expr) -> tuple[Scope, tuple[Atom, ...], tuple[Fact, ...]] | None:
        """Return a scope with fresh variables for the quantified ones of `assumption`, those variables, and their
        conditions.

        Return `None` if the conditions cannot be converted to facts.
        """
        _, conditions = split_quantifier(assumption)
        variables = self.list_quantified_variables(assumption)
        parameters = tuple(self.ring.make_unknown(self.normalizer.get_shape(variable)) for variable in variables)
        scope = Scope({variable: parameter.form for variable, parameter in zip(variables, parameters, strict=True)})
        requirements = self.convert_to_facts(Op("all", conditions), scope)
        return (
            None
            if requirements is None or (conditions and not parameters)
            else (scope, parameters, tuple(requirements))
        )

    def list_constraints(self, variable: Expr) -> list[Expr]:
        """Return the assumptions that restrict the values of `variable` in an optimum over it."""
        definitions = {definition.assumption for definition in self.context.definitions}
        return [
            assumption
            for assumption in self.statements
            if assumption not in definitions
            and not _is_declaration(assumption)
            and any(may_overlap(variable, other_variable) for other_variable in iter_value_variables(assumption))
            and variable not in self.list_quantified_variables(assumption)
        ]

    def describe_feasible_set(self, optimum: Op, scope: Scope) -> list[NormalForm]:
        """Return forms that identify what restricts the variable of `optimum`, beyond its domain and conditions."""
        bound_variables = get_bound_variables(optimum)
        restrictions = {
            self.ring.make_atom("constrained", tag=variable).form
            for variable in bound_variables
            if self.list_constraints(variable)
        }
        variable_atoms = {atom for variable in bound_variables for atom in scope.values[variable].iter_atoms()}
        # A normal form does not record where a root or a logarithm is undefined, but an optimum excludes those points.
        for condition in iter_definedness_conditions(as_binder(optimum).body, enters_binders=True):
            if is_op(condition, "gt", "ge") and not is_probabilistic(condition):
                argument = self.normalizer.normalize_expr(as_binary(condition).left, scope)
                if argument.free_variables & variable_atoms and not self.signs.is_nonnegative(argument):
                    restrictions.add(self.functions.make_positive_indicator(argument))
        return sorted(restrictions, key=get_sort_key)

    def _convert_membership(
        self, member: Expr, domain: Expr, scope: Scope, allows_weakening: bool
    ) -> list[Fact] | None:
        form = self.normalizer.normalize_expr(member, scope)
        match domain:
            case Op("reals", ()):
                return []
            case Op(op_name, ()) if op_name in _SIGNS_BY_SET:
                return [Fact(form, signs) for signs in _SIGNS_BY_SET[op_name]]
            case Op("range", endpoints):
                bound_facts = self.convert_to_facts(Op("in", (member, Op("interval", endpoints))), scope) or []
                return (
                    [Fact(form, None), *bound_facts]
                    if allows_weakening or self.signs.is_integer(self.normalizer.normalize_expr(endpoints[0], scope))
                    else None
                )
            case Op("whole"):
                return []
            case Op("set", items):
                numbers = sorted(value for item in items if (value := get_rational(item)) is not None)
                if not items or len(numbers) < len(items):
                    return None
                integer_facts = [Fact(form, None)] if all(number.denominator == 1 for number in numbers) else []
                is_contiguous = integer_facts and numbers[-1] - numbers[0] + 1 == len(set(numbers))
                bound_facts = [Fact(form - numbers[0], NONNEGATIVE_SIGNS), Fact(numbers[-1] - form, NONNEGATIVE_SIGNS)]
                return (
                    [*integer_facts, *bound_facts, *[Fact(form, NONZERO_SIGNS)] * (0 not in numbers)]
                    if allows_weakening or is_contiguous
                    else None
                )
        comparisons = expand_membership(member, domain)
        return None if comparisons is None else self.convert_to_facts(comparisons, scope, allows_weakening)

    def _find_index_axioms(self, atom: Atom) -> list[Fact] | None:
        """Return the conventional facts about `atom` as a size or an index, or `None` if `atom` is not
        a scalar symbol.
        """
        symbol, role = get_symbol_and_role(atom)
        if symbol is None or role or atom.shape != SCALAR_SHAPE:
            return None
        if symbol in self._real_variables:
            return []
        if symbol in self.shapes.sizes or is_anonymous_size(symbol):
            return [
                Fact(atom.form, None),
                *[Fact(atom.form - 1, NONNEGATIVE_SIGNS)] * (symbol not in self._possibly_zero_variables),
            ]
        if symbol not in self._free_indices:
            return []
        axis = None if symbol in self._bounded_variables else self.shapes.infer_index_range(symbol)
        bounds = (
            self.convert_to_facts(Op("in", (symbol, Op("interval", tuple(axis)))), self.normalizer.root_scope)
            if axis
            else None
        )
        return [Fact(atom.form, None), *(bounds or ())]

    @cached_property
    def _free_indices(self) -> set[Expr]:
        """The variables that are used as indices, and so are integers."""
        variables: set[Expr] = set()
        for node in self.prover.nodes:
            if node.name in ("index", "entry", "delta"):
                variables.update(node.args[node.name != "delta" :])
            elif node.name == "range":
                variables.update(_list_unrounded_variables(node))
        return variables - self.shapes.labels

    @cached_property
    def _bounded_variables(self) -> set[Expr]:
        """The variables with an assumed range, which overrides a convention."""
        return {
            side
            for assumption in self.statements
            if is_op(assumption, *ORDER_RELATIONS, "in", "eq")
            for side in assumption.args
        }

    @cached_property
    def _real_variables(self) -> set[Expr]:
        """The variables that are declared real, which overrides the convention that sizes and indices are integers."""
        memberships = (assumption.args for assumption in self.statements if is_op(assumption, "in"))
        return {member for member, domain in memberships if is_op(domain, *REAL_SET_OPS)}

    @cached_property
    def _possibly_zero_variables(self) -> set[Expr]:
        """The variables with an assumed lower bound, which overrides the convention that a size is positive."""
        variables: set[Expr] = set()
        for assumption in self.statements:
            match assumption:
                case Op("in" | "eq" | "define", (variable, value)) if (get_rational(value) or 0) < 1:
                    variables.add(variable)
                case Op(op_name, sides) if op_name in ORDER_RELATIONS:
                    larger_side, smaller_side = sides[:: ORDER_RELATIONS[op_name][0]]
                    if (
                        get_rational(smaller_side) is not None
                        and len(side_variables := set(iter_value_variables(larger_side))) == 1
                    ):
                        variables.update(() if contains_op(larger_side, "div", "call") else side_variables)
                    elif is_op(smaller_side, "abs"):
                        variables.add(get_operand(smaller_side))
        return variables

    def are_facts_consistent(self) -> bool:
        """Return `False` if linear arithmetic shows that the facts are inconsistent."""
        facts = self.signs.facts
        for fact_index, fact in enumerate(facts):
            if fact.parameters:
                continue
            with self.signs.assume_temporary_facts(base_facts=facts[:fact_index] + facts[fact_index + 1 :]):
                number = fact.form.rational_value
                if fact.signs is None and number is not None and number.denominator != 1:
                    return False
                if not self.signs.infer_signs(fact.form) & (fact.signs or ANY_SIGN):
                    return False
        return not any(
            -matrix in self.entries.definite_matrices and signs == POSITIVE_SIGNS
            for matrix, signs in self.entries.definite_matrices.items()
        )


def _quantify_statement(statement: Expr, quantifier: tuple[Expr, ...]) -> Expr:
    """Return `statement` under the conditions of `quantifier`, except the ranges of variables that it does not use."""
    conditions = [
        condition
        for condition in quantifier
        if not is_op(condition, "in") or as_binary(condition).left in get_free_variables(statement)
    ]
    return Op("for", (statement, *conditions)) if conditions else statement


def _is_generic_argument(argument: Expr, statement: Expr) -> bool:
    """Return whether `statement` holds for every value of `argument`, as `f(x) > 0` does and `f(a) = 0` does not."""
    if not has_variable_arguments(Sym("f")(argument).equals(argument)):
        return False
    # With one occurrence, as in `f(x) = y`, an equation is about one point.
    return not is_op(statement, "eq") or walk(statement).count(argument) > 1


def _is_estimate(variable: Expr) -> bool:
    """Return whether `variable` is marked as one particular value, as `j^*` is."""
    return isinstance(variable, Sym) and (variable.mark == "*" or variable.accent == "hat")


def _is_declaration(assumption: Expr) -> bool:
    """Return whether `assumption` states only a shape or a role."""
    if is_op(assumption, "in"):
        return is_op(as_binary(assumption).right, "reals")
    return (
        is_op(assumption, "sim", "random", "constant", *INDEPENDENCE_OPS) or find_listed_entries(assumption) is not None
    )


def _list_unrounded_variables(expr: Expr) -> list[Expr]:
    rounded_variables = {
        variable for node in walk(expr) if is_op(node, "floor", "ceil") for variable in get_free_variables(node)
    }
    return [variable for variable in get_free_variables(expr) if variable not in rounded_variables]


def find_symmetric_matrix(assumption: Expr) -> Expr | None:
    """Return the matrix whose symmetry follows from `assumption`, or `None`."""
    match assumption:
        case Op("symmetric" | "diagonal", (matrix,)) | Op("eq", (Op("var"), matrix)):
            return matrix
        case Op(name, (matrix, right_side)) if name in DEFINITENESS_RELATIONS and (
            get_rational(right_side) == 0 or is_op(right_side, "zeros")
        ):
            return matrix
        case Op("eq", (matrix, Op("transpose", (right_side,))) | (Op("transpose", (right_side,)), matrix)) if (
            matrix == right_side
        ):
            return matrix
    return None
