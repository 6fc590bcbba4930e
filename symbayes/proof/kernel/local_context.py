"""`LocalContext`: the assumptions that are in scope at a subterm."""

from functools import cached_property

from symbayes import prover
from symbayes.analysis import Context, is_anonymous_size, is_probabilistic
from symbayes.analysis.assumptions import (
    INDEPENDENCE_OPS,
    Assumption,
    Equation,
    MatrixOrder,
    Membership,
)
from symbayes.expr import (
    BINDER_OPS,
    INFINITY,
    INTERVAL_OPS,
    NEGATED_RELATIONS,
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    Position,
    Sym,
    contains_op,
    count_nodes,
    get_bound_variables,
    get_free_variables,
    get_rational,
    get_symbols,
    is_op,
    walk,
)
from symbayes.expr.arithmetic import get_factors, is_infinite
from symbayes.expr.views import (
    as_binary,
    as_binder,
    as_derivative,
    as_indexed,
    as_probability,
    as_quantified,
)
from symbayes.proof.budget import consume_budget
from symbayes.proof.kernel.dependence import DependenceContext
from symbayes.proof.kernel.errors import MissingConditionError

_COST_PER_QUERY, _COST_PER_NODE = 60, 4
"""The cost of a prover query: a constant, plus an amount for each node of the query and of the assumptions."""
_OPTIMUM_OPS = ("argmax", "argmin", "max_over", "min_over")
_OPEN_CONDITION_OPS = ("lt", "gt", "ne", "invertible", "full_rank", "sim", "perp", "random", "constant")


class LocalContext(DependenceContext):
    """The assumptions in scope at a subterm, with cached entailment queries."""

    def __init__(self, context: Context, *formulas: Expr, outer_scope: LocalContext | None = None) -> None:
        super().__init__(context, *formulas, outer_scope=outer_scope)
        self.bound_variables: tuple[Expr, ...] = ()
        """The variables of the enclosing binders."""
        self.failed_matches: set[tuple[object, bool, Expr]] = set()
        """The (rule, direction, subterm) triples that are known not to match in this context."""
        self._entailment_cache: dict[Expr, bool] = {}
        self._child_scopes: dict[tuple[tuple[Expr, ...], ...], LocalContext] = {}

    @property
    def proportionality_variables(self) -> tuple[Expr, ...]:
        """The variables of a proportionality: the targets of the first probability in the problem."""
        probabilities = (node for formula in self.formulas[:1] for node in walk(formula) if is_op(node, "prob"))
        return next((as_probability(node).targets.args for node in probabilities), ())

    @cached_property
    def decision_variables(self) -> tuple[Expr, ...]:
        """The variables that an optimisation problem solves for. A step may assume nothing about them."""
        optima = (as_binary(formula).right for formula in self.formulas[:1] if is_op(formula, "in"))
        return next((get_bound_variables(optimum) for optimum in optima if is_op(optimum, *_OPTIMUM_OPS)), ())

    def consume_budget(self, cost: int) -> None:
        """Deduct `cost` from the budget of the current derivation."""
        consume_budget(cost)

    def add_assumptions(self, *assumptions: Expr) -> LocalContext:
        return LocalContext(self.context.with_assumptions(*assumptions), *self.formulas)

    def get_used_symbols(self, *other_formulas: Expr) -> set[Sym]:
        """Return the symbols of the assumptions and of `other_formulas`, which a fresh symbol must avoid."""
        return {symbol for tree in (*other_formulas, *self.context.assumptions) for symbol in get_symbols(tree)}

    @cached_property
    def facts(self) -> Context:
        """The assumptions plus the implicit ones: sizes are positive, and a free index is within its range."""
        sizes = (
            variable
            for variable in self.shapes.sizes
            if variable not in self.context.sizes and variable not in self.bound_variables
        )
        sizes = (
            variable
            for variable in sizes
            if not any(_allows_zero(assumption, variable) for assumption in self.context.assumptions)
        )
        nodes = (node for formula in self.shapes.formulas for node in walk(formula))
        indexed_nodes = (node for node in nodes if is_op(node, "index", "entry"))
        free_indices = {index for node in indexed_nodes for index in as_indexed(node).indices}.difference(
            self.bound_variables
        )
        indices = (
            variable
            for formula in self.formulas
            for variable in get_free_variables(formula)
            if variable in free_indices
        )
        ranges = (
            Op("in", (variable, Op("range", axis)))
            for variable in indices
            if (axis := self.shapes.infer_index_range(variable))
        )
        positivity_assumptions = (Op("in", (variable, Op("range", (ONE, INFINITY)))) for variable in sizes)
        return self.context.with_assumptions(*positivity_assumptions, *ranges)

    def entails(self, condition: Expr) -> bool:
        """Return whether the assumptions state or entail `condition`."""
        if condition not in self._entailment_cache:
            is_assumed = self.get_canonical_key(condition) in self._assumption_keys
            self._entailment_cache[condition] = is_assumed or self._query_prover(condition)
        return self._entailment_cache[condition]

    def entails_negation(self, condition: Expr) -> bool:
        """Return whether the assumptions entail that `condition` is false."""
        match condition:
            case Op(op_name, sides) if op_name in NEGATED_RELATIONS:
                return self.entails(Op(NEGATED_RELATIONS[op_name], sides))
            case Op("invertible", (matrix,)) | Op("succ", (matrix, Num(0))):
                return self._is_singular(matrix)
            case Op("in", (member, Op(kind, bounds))) if kind in (*INTERVAL_OPS, "range"):
                pairs = zip(INTERVAL_OPS.get(kind, INTERVAL_OPS["interval"]), bounds, strict=True)
                return any(
                    self.entails_negation(Op(op_name, (member, endpoint)))
                    for op_name, endpoint in pairs
                    if not is_infinite(endpoint)
                )
            case Op("not_in", sides):
                return self.entails(Op("in", sides))
        return False

    def _is_singular(self, matrix: Expr) -> bool:
        """Return whether `matrix` has a factor with too small a dimension for full rank, or with determinant 0."""
        order = self.shapes.get_shape(matrix)[0]
        arrays = self.partition_factors(get_factors(matrix))[1]
        dimensions = {dimension for array in arrays for dimension in self.shapes.get_shape(array)} - {order}
        if any(
            size == ONE or (not is_anonymous_size(size) and self.entails(Op("lt", (size, order))))
            for size in dimensions
        ):
            return True
        match matrix:
            case Op("sum", (_, body, Op("range", (Num(1), term_count)), *_)):
                factors = self.partition_factors(get_factors(body))[1]
                has_rank_one_terms = any(ONE in self.shapes.get_shape(factor) for factor in factors)
                return has_rank_one_terms and self.entails(Op("lt", (term_count, order)))
        squares = dict.fromkeys(array for array in (matrix, *arrays) if self.shapes.get_shape(array) == (order, order))
        claims = [Op("det", (square,)).equals(ZERO) for square in squares]
        claims += [Op("lt", (Op("rank", (array,)), order)) for array in arrays if "rank" in self.nodes_by_op]
        return any(map(self.entails, claims))

    def require_conditions(self, *conditions: Expr) -> None:
        """Raise `MissingConditionError` for the first of `conditions` that is not entailed."""
        for condition in conditions:
            if not self.entails(condition):
                raise MissingConditionError(condition)

    def is_at_most(self, lower: Expr, upper: Expr) -> bool:
        if is_infinite(lower) or is_infinite(upper):
            return lower == -INFINITY or upper == INFINITY
        return lower == upper or self.entails(Op("le", (lower, upper)))

    def _query_prover(self, condition: Expr) -> bool:
        """Return whether the prover shows `condition`.

        An independence query omits the assumed numeric probabilities, which are slow to process and rarely relevant.
        """
        facts = self.facts
        if is_op(condition, *INDEPENDENCE_OPS) and facts.get_assumptions_by_op(*INDEPENDENCE_OPS):
            facts = Context(
                assumption
                for assumption in facts.assumptions
                if not (is_op(assumption, "eq") and is_probabilistic(as_binary(assumption).left))
            )
        # Compound events are split into cases, so a long one costs more than its length.
        case_split_cost = count_nodes(condition) ** 2 // _COST_PER_NODE if contains_op(condition, "or") else 0
        consume_budget(
            _COST_PER_QUERY + _COST_PER_NODE * sum(map(count_nodes, (condition, *facts.assumptions))) + case_split_cost
        )
        return prover.entails_condition(facts, condition)

    @cached_property
    def _assumption_keys(self) -> set[Expr]:
        return set(map(self.get_canonical_key, self.context.assumptions))

    @cached_property
    def assumed_equations(self) -> dict[Expr, tuple[Expr, ...]]:
        """The sides of each assumed equation that is not a definition, by the canonical key of the left side."""
        sides_by_key: dict[Expr, tuple[Expr, ...]] = {}
        constraints = set(self.context.constraints)
        for equation in self.context.select_assumptions(Equation):
            if equation.op_name == "eq" and equation.source in constraints:
                sides_by_key.setdefault(self.get_canonical_key(equation.left), (equation.left, equation.right))
        return sides_by_key

    def enter_subterm(self, expr: Expr, position: Position) -> LocalContext:
        """Return the local context of the subterm of `expr` at `position`."""
        scope = self
        for operand_index in position:
            scope, expr = scope.enter_operand(expr, operand_index), expr.args[operand_index]
        return scope

    def enter_operand(self, node: Expr, operand_index: int) -> LocalContext:
        """Return the local context of the operand of `node` at `operand_index`.

        In the body of a binder, the range of its variable is added and the assumptions about a shadowed variable are
        removed. In the body of a derivative, only the assumptions that also hold in a neighborhood of the point remain.
        """
        if is_op(node, *BINDER_OPS) and operand_index in (1, 3):
            shadowed_variables = () if is_op(node, *_OPTIMUM_OPS) else get_bound_variables(node)
            retained_assumptions = [
                assumption
                for assumption in self.context.assumptions
                if not any(self._constrains_value(assumption, variable) for variable in shadowed_variables)
            ]
            assumptions = (
                *retained_assumptions,
                *self._get_range_assumptions(node),
                *(as_binder(node).conditions if operand_index == 1 else ()),
            )
        elif is_op(node, "deriv", "hessian") and operand_index == 0:
            assumptions = tuple(
                retained_assumptions
                for assumption in self.context.classified_assumptions
                for retained_assumptions in self._weaken_assumption_locally(assumption, as_derivative(node).variable)
            )
        else:
            return self
        if (cache_key := (assumptions, (*self.bound_variables, *get_bound_variables(node)))) not in self._child_scopes:
            self._child_scopes[cache_key] = LocalContext(Context(assumptions), *self.formulas, outer_scope=self)
            self._child_scopes[cache_key].bound_variables = cache_key[1]
        return self._child_scopes[cache_key]

    def _get_range_assumptions(self, binder: Expr) -> tuple[Expr, ...]:
        """Return the range of the variable of `binder` as an assumption, if it is known.

        The bounds of an integral must be known to be in order. Bounds that mention the variable's name refer to a
        shadowed variable, so they give no assumption.
        """
        variable, _, domain, *_ = binder.args
        if is_op(binder, "limit", "at", "between") or is_op(domain, "whole") or variable in get_free_variables(domain):
            return ()
        is_oriented = is_op(binder, "integral") and is_op(domain, "interval")
        is_ascending = not is_oriented or self.is_at_most(*domain.args)
        return (Op("in", (variable, domain)),) if is_ascending else ()

    def _constrains_value(self, assumption: Expr, variable: Expr) -> bool:
        """Return whether `assumption` constrains one value of `variable`. An index or argument counts as quantified."""
        if assumption == variable:
            return True
        if is_op(
            assumption, "index", "call", "prob", "sim", "random", *INDEPENDENCE_OPS
        ) or variable in get_bound_variables(assumption):
            return False
        if is_op(assumption, "for") and any(
            variable in get_free_variables(condition) for condition in as_quantified(assumption).conditions
        ):
            return False
        if is_op(assumption, "in") and is_op(as_binary(assumption).right, "reals"):
            return False
        # Under a sum over `k`, a `y` that is defined as `k^2` changes with `k`, so its definition still holds there.
        is_other_definition = any(
            definition.assumption == assumption and definition.target != variable
            for definition in self.context.definitions
        )
        return not is_other_definition and any(self._constrains_value(operand, variable) for operand in assumption.args)

    def _weaken_assumption_locally(self, assumption: Assumption, variable: Expr) -> tuple[Expr, ...]:
        """Return the consequences of `assumption` that hold in a neighborhood of `variable`.

        A perturbed definite matrix need not be symmetric.
        """
        match assumption:
            case MatrixOrder(op_name="succ" | "prec", quantifier=(), left=matrix) if self.varies_with(matrix, variable):
                if assumption.op_name != "succ" or assumption.right != ZERO:
                    return ()
                return Op("invertible", (matrix,)), Op("gt", (Op("det", (matrix,)), ZERO))
        return (assumption.source,) if self._holds_in_neighborhood(assumption, variable) else ()

    def _holds_in_neighborhood(self, assumption: Assumption, variable: Expr) -> bool:
        source = assumption.source
        match assumption:
            case Membership(domain=Op("reals" | "positive_reals" | "open_interval")):
                return True
            case Equation(op_name="eq", left=Op("prob", (_, targets, _)), right=right) if not is_probabilistic(right):
                # A formula for a density holds for every argument.
                return not self.is_event(targets) or not self.varies_with(source, variable)
        if assumption.op_name in _OPEN_CONDITION_OPS:
            return True
        if defined_variables := [
            definition.target for definition in self.context.definitions if definition.assumption == source
        ]:
            return not self._has_overlap(defined_variables, variable, includes_families=True)
        lists_entries = (
            isinstance(assumption, Equation) and is_op(assumption.right, "transpose") and assumption.left == variable
        )
        return lists_entries or not self.varies_with(source, variable)


def _allows_zero(assumption: Expr, size: Expr) -> bool:
    """Return whether `assumption` lets `size` be 0, which overrides the default that it is positive."""
    match assumption:
        case Op("in", (variable, Op("naturals" | "integers"))):
            return variable == size
        case Op("in", (variable, Op("range", (lower, _)))) | Op("ge", (variable, lower)) | Op("le", (lower, variable)):
            return variable == size and (lower_value := get_rational(lower)) is not None and lower_value <= 0
        case Op("gt", (variable, lower)) | Op("lt", (lower, variable)):
            return variable == size and (lower_value := get_rational(lower)) is not None and lower_value < 0
    return False
