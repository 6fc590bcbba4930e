"""Lowering of a formula to an expression in its arguments only."""

from collections.abc import Sequence

from symbayes.analysis import Context, Definition, ShapeInference, is_anonymous_size, is_probabilistic
from symbayes.distributions import DistributionFormulas, find_distribution
from symbayes.expr import (
    ONE,
    PROBABILISTIC_OPS,
    UNSPECIFIED_DOMAIN,
    Expr,
    Op,
    Sym,
    SymbayesError,
    get_base_symbol,
    get_free_variables,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
    make_entry,
    make_op,
    serialize,
    substitute,
    walk,
)
from symbayes.expr.views import as_binary
from symbayes.numeric.patterns import (
    ArgumentPattern,
    NamedFormula,
    assign_argument_names,
    collect_subscripts,
    iter_scoped_children,
)
from symbayes.numeric.signature import get_entry_axis
lazy from symbayes.problems import derive, maximize, minimize

_SYMBOLIC_OPS = (*PROBABILISTIC_OPS, "deriv", "hessian", "limit")


def lower_formula(arguments: Sequence[Expr], formula: Expr, context: Context) -> tuple[NamedFormula, Context]:
    """Unfold definitions, evaluate derivatives and moments, expand densities, and assign names to `arguments`."""
    overridden_assumptions = {
        definition.assumption for definition in context.definitions if _is_overridden(definition, arguments)
    }
    context = Context(
        _invert_definition(assumption, arguments)
        for assumption in context.assumptions
        if assumption not in overridden_assumptions
    )
    arguments = [context.expand_definitions(argument) for argument in arguments]
    formula = context.expand_definitions(_select_value_side(formula, arguments))
    shapes = ShapeInference(context, formula, *arguments)
    named_formula = assign_argument_names(arguments, _LoweringPass(arguments, shapes).lower_node(formula, ()), shapes)
    return named_formula, Context((*named_formula.assumptions, *context.assumptions))


def _select_value_side(formula: Expr, arguments: Sequence[Expr]) -> Expr:
    """Return the right side of `formula` if it is `w = ...` and `w` only labels the result, else `formula`."""
    relations = get_operands(formula, "chain")
    if not all(is_op(relation, "eq", "define") for relation in relations):
        return formula
    left_side, value = as_binary(relations[0]).left, as_binary(relations[-1]).right
    is_label = is_variable(left_side) or is_op(left_side, "call", "deriv", *PROBABILISTIC_OPS)
    return value if is_label and left_side not in arguments and left_side not in walk(value) else formula


def _is_overridden(definition: Definition, arguments: Sequence[Expr]) -> bool:
    """Return whether one of `arguments` overrides `definition`, directly or as the array whose entries it defines."""
    symbol = get_base_symbol(definition.target)
    return any(
        definition.match_arguments(argument) is not None
        or (
            isinstance(argument, Sym)
            and not isinstance(definition.target, Sym)
            and symbol in (argument, argument.unbolded)
        )
        for argument in arguments
    )


def _invert_definition(assumption: Expr, arguments: Sequence[Expr]) -> Expr:
    """Convert an `assumption` of the form `S^{-1} = ...` to a definition of `S`, unless either is an argument."""
    match assumption:
        case Op("eq" | "define", (Op("pow", (variable, power)) as left, right)) if power == -ONE and is_variable(
            variable
        ):
            return assumption if variable in arguments or left in arguments else variable.equals(right**power)
    return assumption


class _LoweringPass:
    def __init__(self, arguments: Sequence[Expr], shapes: ShapeInference) -> None:
        self.arguments, self.shapes, self.context = arguments, shapes, shapes.context
        self.patterns = [ArgumentPattern(argument, shapes) for argument in arguments]
        equations = (assumption.args for assumption in self.context.constraints if is_op(assumption, "eq", "define"))
        self.assumed_values = {left: right for left, right in equations if is_op(left, *PROBABILISTIC_OPS)}
        self.expansion_stack: list[Expr] = []

    def lower_node(self, node: Expr, bound_variables: tuple[Expr, ...]) -> Expr:
        if node in bound_variables or any(
            pattern.match_node(node, bound_variables) is not None for pattern in self.patterns
        ):
            return node
        if node in self.expansion_stack:
            raise SymbayesError(f"{node} has no value: add it to the arguments, or define it in `given`")
        if (expansion := self._find_expansion(node)) is not None:
            self.expansion_stack.append(node)
            lowered_expr = self.lower_node(self.context.expand_definitions(expansion), bound_variables)
            self.expansion_stack.pop()
            return lowered_expr
        if not isinstance(node, Op) or is_variable(node):
            return node
        node = node.with_args(
            tuple(
                self.lower_node(child, inner_bound_variables)
                for child, inner_bound_variables in iter_scoped_children(node, bound_variables)
            )
        )
        match node:
            case Op("at", (variable, body, value)):
                return substitute(body, {variable: value})
            case Op("between", (variable, body, Op(_, (lower, upper)))):
                return substitute(body, {variable: upper}) - substitute(body, {variable: lower})
        return node

    def _find_expansion(self, node: Expr) -> Expr | None:
        if node in self.assumed_values:
            return self.assumed_values[node]
        match node:
            case Op("pdf", (point, distribution)) if formulas := find_distribution(distribution, self.shapes):
                conditions = (
                    self._quantify_entries(condition, distribution, formulas) for condition in formulas.requirements
                )
                return make_op("cases", formulas.extended_density(point), make_conjunction(*conditions))
            case Op("argmin" | "argmax" as name, (variable, body, Op("whole"))) if variable not in collect_subscripts(
                body
            ):
                return self._solve_optimum(name, variable, body)
            case Op(name) if name in _SYMBOLIC_OPS:
                return self._evaluate_symbolic_op(node)
            case Sym() if node in self.shapes.ranks:
                return self._build_array_from_entries(node)
        return None

    def _quantify_entries(self, condition: Expr, distribution: Expr, formulas: DistributionFormulas) -> Expr:
        """Require `condition` of every entry of a vector parameter, if it has an index that `distribution` does not."""
        indices = [
            subscript
            for subscript in collect_subscripts(condition)
            if subscript in get_free_variables(condition) and subscript not in walk(distribution)
        ]
        index_domain = UNSPECIFIED_DOMAIN if formulas.length is None else make_op("range", ONE, formulas.length)
        return (
            make_op("prod", indices[0], make_op("indicator", condition), index_domain).equals(ONE)
            if indices
            else condition
        )

    def _evaluate_symbolic_op(self, node: Expr) -> Expr:
        """Return the result of `derive` on `node`, or on failure `node`, for which `lower_node` raises an error."""
        probabilistic_arguments = (
            [argument for argument in self.arguments if is_probabilistic(argument)] if is_probabilistic(node) else []
        )
        try:
            return derive(node, in_terms_of=probabilistic_arguments or None, given=self.context).result
        except SymbayesError:
            return node

    def _solve_optimum(self, name: str, variable: Expr, body: Expr) -> Expr:
        derivation = (minimize if name == "argmin" else maximize)(body, wrt=variable, given=self.context)
        if derivation.answer is None:
            raise SymbayesError(
                f"the optimum over {variable} has no closed form: it is a solution of {derivation.current_expr}"
            )
        return derivation.answer

    def _build_array_from_entries(self, array: Sym) -> Expr | None:
        """Return `array` as a list of its defined entries, or `None` if they have no definition."""
        indices = [Sym("i", label=f"#{serialize(array)}{axis}") for axis in range(self.shapes.ranks[array])]
        if (result := self.context.unfold_definition(make_entry(array, *indices))) is None:
            return None
        for axis, index in reversed(list(enumerate(indices))):
            has_anonymous_size = any(map(is_anonymous_size, walk(self.shapes.get_shape(array)[axis])))
            bounds = get_entry_axis(
                array, axis, self.shapes, Sym("N", label=f"#{serialize(array)}{axis}") if has_anonymous_size else None
            )
            result = make_op("tuple", make_op("seq", index, result, make_op("range", *bounds))).T
        return result
