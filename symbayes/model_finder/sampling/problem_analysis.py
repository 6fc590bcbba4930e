"""The analysis that all models of one problem share: variables, domains, definitions and constraints."""

from collections import Counter
from collections.abc import Sequence

from symbayes.analysis import Context, ShapeInference, find_listed_entries, is_anonymous_size, is_probabilistic
from symbayes.expr import (
    INTERVAL_OPS,
    PROBABILISTIC_OPS,
    ZERO,
    Expr,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    get_free_variables,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.budget import Budget
from symbayes.expr.views import as_binary, as_call, as_derivative, as_indexed, split_quantifier
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.protocols import EvaluationOptions, ProbabilisticAnalysis
from symbayes.model_finder.sampling.definitions import collect_definitions, is_fixed_point, normalize_assumption
from symbayes.model_finder.sampling.domains import DomainTable, list_restrictions
from symbayes.model_finder.sampling.matrix_properties import MatrixProperties
from symbayes.model_finder.sampling.quantifiers import list_quantified_indices
from symbayes.model_finder.search.spuriousness import collect_implicit_arguments, iter_spuriousness_reasons
from symbayes.model_finder.semantics.dependencies import DISTRIBUTION_DEPENDENT_OPS, DependencyAnalysis
from symbayes.model_finder.semantics.implicit_derivatives import find_dependences
from symbayes.model_finder.semantics.variables import VariableTable
lazy from symbayes.model_finder.probability import ProbabilisticProblem

MAX_PROBABILISTIC_DEPTH = 12
_SET_OPS = ("and", "or", "not", "difference", "symmetric_difference", "union_over", "intersection_over")
_INCLUSION_OPS = ("subset", "subseteq", "supset", "supseteq")
_INDEX_CONDITION_OPS = ("lt", "le", "gt", "ge", "ne", "in")


class ProblemAnalysis:
    """The data shared by all models of `formulas`. `implied_sizes` are free symbols to treat as array sizes."""

    def __init__(
        self,
        shapes: ShapeInference,
        formulas: Sequence[Expr],
        options: EvaluationOptions,
        initial_budget: int,
        implied_sizes: Sequence[Sym] = (),
    ) -> None:
        self.shapes, self.options = shapes, options
        self.budget = Budget(initial_budget, "the evaluation exceeds its budget; use smaller sizes or bounds")
        """The budget that all models share, in evaluated nodes."""
        self.initial_budget = initial_budget
        self.context = (
            Context(map(shapes.fill_sizes, shapes.context.assumptions)) if shapes.has_arrays else shapes.context
        )
        self.formulas = tuple(map(shapes.fill_sizes, formulas) if shapes.has_arrays else formulas)
        self.unmodeled_reason = ""
        """The reason why an assumption was not modelled. An unmodelled assumption invalidates a counterexample, but not
        a pass.
        """
        self.incompleteness_reason = ""
        """The reason why passing in every model would be inconclusive."""
        self.probabilistic: ProbabilisticAnalysis | None = None
        assumptions = list(self.context.assumptions)
        self.nodes = [node for formula in (*self.formulas, *assumptions) for node in walk(formula)]
        self._operators = {node.name for node in self.nodes if type(node) is Op}
        self.has_plus_minus = self.has_op("pm")
        if any(map(_may_be_random, self.nodes)):
            if max(map(_get_probabilistic_depth, self.formulas)) > MAX_PROBABILISTIC_DEPTH:
                raise UndecidedError(f"probabilities and moments are nested more than {MAX_PROBABILISTIC_DEPTH} deep")
            self.probabilistic = ProbabilisticProblem(self.context, self.formulas, shapes, options)
        if self.probabilistic:
            self.incompleteness_reason = self.probabilistic.incompleteness_reason
            assumptions = [
                assumption for assumption in assumptions if assumption not in self.probabilistic.assumptions
            ] + list(self.probabilistic.implied_assumptions)
        assumptions = list(Context(normalize_assumption(assumption, shapes) for assumption in assumptions).assumptions)
        self.assumptions = tuple(assumptions)
        """All assumptions except the probability space's, before any becomes a definition, a domain or a trait."""
        definitions = collect_definitions(assumptions, shapes)
        self.variables = VariableTable(shapes, definitions)
        self.definition_targets = {definition.assumption: definition.target for definition in definitions}
        assumptions = [
            assumption
            for assumption in assumptions
            if assumption not in self.definition_targets and not is_declaration(assumption)
        ]
        self.domains = DomainTable(self.variables, assumptions, self.formulas)
        self.domains.sizes += implied_sizes
        self.has_implied_sizes = bool(implied_sizes)
        """Whether some free symbols are treated as sizes, with all sizes equal."""
        self.matrix_properties = MatrixProperties(assumptions)
        self.quantified_indices: dict[Expr, list[Sym]] = {}
        self.index_conditions = [
            (assumption, indices)
            for assumption in assumptions
            if (indices := self._get_constrained_indices(assumption))
        ]
        """The assumptions that only constrain indices, such as `i != j`."""
        self.function_traits: dict[Sym | None, set[str]] = {}
        """The traits of each uninterpreted function: positive, convex, concave or, if its inverse is used, monotone."""
        for symbol in (get_base_symbol(as_call(node).function) for node in self.nodes if is_op(node, "inverse_call")):
            self.function_traits[symbol] = {"monotone"}
        self.convexity_assumptions: set[Expr] = set()
        """The assumptions that an uninterpreted function is convex or concave."""
        self.sign_assumptions: dict[Expr, Expr] = {}
        """The assumptions that an uninterpreted function is positive, each with its call."""
        self.unbounded_families: set[Sym] = set()
        """The families of unknown length, of which only the first members were made to satisfy the assumptions."""
        self.constraints = [assumption for assumption in assumptions if self._needs_check(assumption)]
        self._size_equations = [*shapes.assumed_size_constraints, *filter(has_anonymous_size, shapes.size_constraints)]
        self.constraints += [Op("eq", pair) for pair in self._size_equations]
        self._descriptions: dict[Expr, str] = {}
        self.derivative_variables = {
            get_base_symbol(as_derivative(node).variable) for node in self.nodes if is_op(node, "deriv", "hessian")
        }
        """The variables of derivatives. In the subscript of a function, such a symbol is an argument."""
        self.implicit_dependences = find_dependences(self)
        """The implicit dependence of each derivative whose body has a variable that is coupled to its variable."""
        self.implicit_arguments = collect_implicit_arguments(self)
        self.dependencies: DependencyAnalysis = DependencyAnalysis(
            self.variables.definitions, self.domains.sizes, bool(self.probabilistic), bool(self.implicit_arguments)
        )
        self.linear_step_failure_counts: Counter[tuple[Expr, frozenset[Sym]]] = Counter()
        """The number of failures of a single Newton step, minus 100 for each success, by equation and unknowns."""
        self.is_divergence_failure = False
        """Whether a divergent side is unequal to a finite side. If false, the divergent side is
        treated as undefined.
        """
        self.allows_zero_solution = False
        """Whether an equation may be solved by an all-zero array, which authors seldom intend."""

    @property
    def spuriousness_reason(self) -> str:
        """The first reason why a counterexample may be spurious, or the empty string."""
        return (
            self.unmodeled_reason
            or self.domains.spuriousness_reason
            or (self.probabilistic.spuriousness_reason if self.probabilistic else "")
            or next(iter_spuriousness_reasons(self), "")
        )

    def has_op(self, *operators: str) -> bool:
        """Return whether the claim or an assumption uses one of `operators`."""
        return not self._operators.isdisjoint(operators)

    def describe_assumption(self, assumption: Expr) -> str:
        """Return a noun phrase for `assumption` in a message. It is cached, since rejections format it repeatedly."""
        if assumption not in self._descriptions:
            is_inferred = is_op(assumption, "eq") and assumption.args in self._size_equations
            self._descriptions[assumption] = (
                "an equation between array sizes" if is_inferred else f"the assumption {assumption}"
            )
        return self._descriptions[assumption]

    def drop_constraint(self, assumption: Expr, reason: str) -> None:
        """Stop enforcing `assumption`, which marks every counterexample as possibly spurious."""
        self.constraints = [constraint for constraint in self.constraints if constraint != assumption]
        self.unmodeled_reason = f"{self.describe_assumption(assumption)} cannot be evaluated: {reason}"

    def _get_constrained_indices(self, assumption: Expr) -> set[Sym]:
        free_variables = get_free_variables(assumption) if is_op(assumption, *_INDEX_CONDITION_OPS) else []
        if all(variable in self.domains.indices or variable in self.domains.sizes for variable in free_variables):
            return {variable for variable in self.domains.indices if variable in free_variables}
        return set()

    def is_uninterpreted_call(self, node: Expr) -> bool:
        return is_op(node, "call") and get_base_symbol(node) not in self.variables.definitions

    def _needs_check(self, assumption: Expr) -> bool:
        """Return whether `assumption` must be checked in each model, and register any trait that it states.

        The domain of a family's members and the sign of an uninterpreted function hold by construction.
        """
        statement, conditions = split_quantifier(assumption)
        match statement:
            case Op("convex" | "concave" as trait, (symbol,)) if (
                get_base_symbol(symbol) not in self.variables.definitions
            ):
                self.function_traits.setdefault(get_base_symbol(symbol), set()).add(trait)
                self.convexity_assumptions.add(assumption)
                return False
            case Op("gt" | "ge", (call, zero)) | Op("lt" | "le", (zero, call)):
                if (
                    zero == ZERO
                    and self.is_uninterpreted_call(call)
                    and is_variable(as_call(call).function)
                    and not _is_call_at_fixed_points(call)
                ):
                    self.function_traits.setdefault(get_base_symbol(call), set()).add("positive")
                    self.sign_assumptions[assumption] = call
                    return False
        variables = list_quantified_indices(self, assumption)
        arguments = [
            subterm
            for node in walk(statement)
            if self.is_uninterpreted_call(node)
            for subterm in as_call(node).arguments
        ]
        # A subscript by which something is differentiated is an argument too, as in `pi_theta(a)`.
        derivative_variables = {as_derivative(node).variable for node in self.nodes if is_op(node, "deriv", "hessian")}
        calls = (node for node in walk(statement) if self.is_uninterpreted_call(node))
        arguments += [
            index
            for call in calls
            for index in as_indexed(as_call(call).function).indices
            if index in derivative_variables
        ]
        free_symbols = set(get_free_symbols(assumption)) - {*variables, *self.domains.sizes}
        arguments = [argument for argument in arguments if not is_fixed_point(argument)]
        if not self._is_pointwise_assumption(assumption, arguments) and any(
            free_symbols.intersection(get_free_symbols(subterm)) for subterm in (*arguments, *conditions)
        ):
            self.unmodeled_reason = (
                f"the assumption {assumption} constrains a function, but was enforced at one point only"
            )
        if not variables:
            return True
        bounds = list_restrictions(assumption)
        if len(bounds) == 1 and self._is_sampled_in_region(bounds[0].variable, bounds[0].region):
            return bool(self.probabilistic)  # The probability space may assign a member's value.
        if not any(is_op(condition, "in") and is_op(as_binary(condition).right, "set") for condition in conditions):
            members = (node for node in walk(statement) if is_op(node, "index") and not self.shapes.find_entry(node))
            if not conditions or contains_op(assumption, "infinity", "naturals"):
                self.unbounded_families.update(self.variables.get_storage_form(member)[0] for member in members)
        return True

    def _is_pointwise_assumption(self, assumption: Expr, arguments: Sequence[Expr]) -> bool:
        """Return whether `assumption`, which calls uninterpreted functions at `arguments`, concerns only those points.

        That is the case if the claim uses the same points but not the functions, as in `f(x) = f(y) ⟹ x = y`.
        """
        if assumption in self.context.point_values:
            return True
        claim_symbols = self.variables.get_dependencies(Op("all", self.formulas))
        functions = {get_base_symbol(node) for node in walk(assumption) if self.is_uninterpreted_call(node)}
        variables = get_free_symbols(Op("all", tuple(arguments)))
        return bool(variables) and claim_symbols.issuperset(variables) and claim_symbols.isdisjoint(functions)

    def _is_sampled_in_region(self, variable: Expr, region: Expr) -> bool:
        indices = as_indexed(variable).indices
        has_symbol_indices = all(isinstance(index, Sym) for index in indices) and not contains_op(region, "index")
        is_simple = is_op(region, *INTERVAL_OPS, "range", "set", "reals")
        is_simple |= is_op(region, "naturals", "integers", "positive_reals", "nonnegative_reals")
        is_free = not self.variables.get_dependencies(variable) & set(
            self.variables.definitions
        ) and not self.shapes.find_entry(variable)
        return has_symbol_indices and is_simple and is_free

    def is_deterministic(self, assumption: Expr) -> bool:
        """Return whether `assumption` can be solved before the probability space is built."""
        return not self.probabilistic or not any(
            map(is_probabilistic, self.variables.list_expr_and_definitions(assumption))
        )


def _is_call_at_fixed_points(call: Expr) -> bool:
    return all(map(is_fixed_point, as_call(call).arguments))


def _get_probabilistic_depth(expr: Expr) -> int:
    return is_op(expr, *PROBABILISTIC_OPS) + max(map(_get_probabilistic_depth, expr.args)) if expr.args else 0


def _may_be_random(node: Expr) -> bool:
    """Return whether `node` may need a probability space. Undefined sets are modelled as events."""
    if is_op(node, "indicator", *_SET_OPS, *_INCLUSION_OPS) or (is_op(node, "eq", "ne") and Op("set") in node.args):
        return any((symbol := get_base_symbol(item)) and symbol.is_capital and not symbol.is_bold for item in node.args)
    return is_op(node, "pdf", *DISTRIBUTION_DEPENDENT_OPS)


def has_anonymous_size(sizes: tuple[Expr, Expr]) -> bool:
    """Return whether either of `sizes` contains an anonymous size, which the model may choose freely."""
    return any(is_anonymous_size(subterm) for size in sizes for subterm in walk(size))


def is_declaration(assumption: Expr) -> bool:
    """Return whether `assumption` only declares a shape or a symbol kind, and so has no truth value in a model."""
    match statement := split_quantifier(assumption)[0]:
        case Op("in", (member, Op("reals", sizes))):
            return bool(sizes) and get_base_symbol(member) is not None
    return is_op(statement, "constant") or find_listed_entries(statement) is not None
