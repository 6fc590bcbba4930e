"""The assumptions of a problem, and the unfolding of the definitions among them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from symbayes.analysis.assumptions import Assumption, DistributedAs, TraitDeclaration, classify_assumption
from symbayes.analysis.definitions import (
    Definition,
    find_definitions,
    find_dependencies,
    get_size_symbols,
    has_variable_arguments,
)
from symbayes.expr.errors import LimitError
from symbayes.expr.nodes import Expr, Op, Sym, contains_op, count_nodes, is_op, walk
from symbayes.expr.operators import BINDER_OPS, MOMENT_OPS, PROBABILISTIC_OPS
from symbayes.expr.origins import Origin, attach_origins
from symbayes.expr.substitution import get_base_symbol, get_free_variables, is_variable, rewrite_bottom_up, substitute
from symbayes.expr.views import (
    as_binary,
    as_binder,
    as_call,
    as_derivative,
    as_indexed,
    as_moment,
    as_probability,
    as_quantified,
    get_operand,
)

MAX_UNFOLDED_NODES = 200_000


class Context:
    """An immutable list of assumptions: statements that are taken as true."""

    def __init__(self, assumptions: Iterable[Expr] = (), origins: Mapping[Expr, Origin] | None = None) -> None:
        self.origins = origins or {}
        """The caller's SymPy symbol for each variable that came from one."""
        statements = tuple(
            dict.fromkeys(statement for assumption in assumptions for statement in iter_statements(assumption))
        )
        self.assumptions: tuple[Expr, ...] = _separate_signs(statements)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context) and self.assumptions == other.assumptions

    def __hash__(self) -> int:
        return hash(self.assumptions)

    def __repr__(self) -> str:
        return f"Context({list(self.assumptions)})"

    def with_assumptions(self, *assumptions: Expr) -> Context:
        return Context((*self.assumptions, *assumptions), self.origins)

    def restore_origins(self, expr: Expr) -> Expr:
        """Return `expr` with its variables tagged by the SymPy symbols that they came from, for the caller."""
        return attach_origins(
            expr, {variable: origin for variable, origin in self.origins.items() if not origin.is_default}
        )

    @cached_property
    def classified_assumptions(self) -> tuple[Assumption, ...]:
        """Each of `assumptions`, in order, as an instance of the class that describes it."""
        return tuple(map(classify_assumption, self.assumptions))

    def select_assumptions[Kind: Assumption](self, kind: type[Kind], *, includes_quantified: bool = True) -> list[Kind]:
        """Return the assumptions of the class `kind`. Omit those with a quantifier unless
        `includes_quantified` is set.
        """
        return [
            item
            for item in self.classified_assumptions
            if isinstance(item, kind) and (includes_quantified or not item.quantifier)
        ]

    def get_assumptions_by_op(self, *op_names: str) -> list[Op]:
        """Return the assumptions whose root operator is in `op_names`. The root of a quantified assumption is "for"."""
        return [
            assumption for assumption in self.assumptions if isinstance(assumption, Op) and assumption.name in op_names
        ]

    @cached_property
    def sizes(self) -> frozenset[Sym]:
        """The symbols that the assumptions use as a dimension or as the upper bound of a range."""
        return frozenset(symbol for assumption in self.assumptions for symbol in get_size_symbols(assumption))

    @cached_property
    def definitions(self) -> tuple[Definition, ...]:
        """The assumptions that define a variable or function. A second or circular one stays an ordinary equation."""
        return tuple(self._definitions_and_point_values[0])

    @cached_property
    def point_values(self) -> tuple[Expr, ...]:
        """The assumptions such as `f(a) = 0`, which have the form of a definition but state a value at one point."""
        return tuple(equation.assumption for equation in self._definitions_and_point_values[1])

    def generalize_point_values(self) -> Context:
        """Return the context with each point value such as `f(x) = c` as a definition, since `x` usually varies."""
        ambiguous_assumptions = set(filter(has_variable_arguments, self.point_values))
        assumptions = (
            Op("define", assumption.args) if assumption in ambiguous_assumptions else assumption
            for assumption in self.assumptions
        )
        return Context(assumptions, self.origins) if ambiguous_assumptions else self

    @cached_property
    def _definitions_and_point_values(self) -> tuple[list[Definition], list[Definition]]:
        return find_definitions(self.assumptions, self.sizes)

    @cached_property
    def constraints(self) -> tuple[Expr, ...]:
        """The assumptions that are not definitions."""
        defining_assumptions = {definition.assumption for definition in self.definitions}
        return tuple(assumption for assumption in self.assumptions if assumption not in defining_assumptions)

    @cached_property
    def _definitions_by_symbol(self) -> dict[Sym | None, list[Definition]]:
        table: dict[Sym | None, list[Definition]] = {}
        for definition in self.definitions:
            table.setdefault(get_base_symbol(definition.target), []).append(definition)
        return table

    def find_definition(self, occurrence: Expr) -> tuple[Definition, dict[Expr, Expr]] | None:
        """Return the definition of the variable or call `occurrence` with its argument values, or `None` if it has
        none.
        """
        for definition in self._definitions_by_symbol.get(get_base_symbol(occurrence), ()):
            if (arguments := definition.match_arguments(occurrence)) is not None:
                return definition, arguments
        return None

    def unfold_definition(self, occurrence: Expr) -> Expr | None:
        """Return the body that the variable or call `occurrence` abbreviates, or `None` if substitution cannot express
        it.

        A definition with conditions unfolds to `cases`.
        """
        if (match := self.find_definition(occurrence)) is None:
            return None
        definition, arguments = match
        body = definition.body
        if definition.conditions:
            body = Op("cases", (body, Op("and", definition.conditions)))
        arguments = {parameter: value for parameter, value in arguments.items() if parameter != value}
        if not arguments:
            return body
        body = self._expose_parameters(body, set(arguments))
        if self._is_captured(definition, body, arguments):
            return None
        functions = {
            parameter: arguments[parameter] for parameter in definition.functional_parameters if parameter in arguments
        }
        body = substitute(body, arguments, definition.array_parameters)
        return rewrite_bottom_up(body, lambda node: _substitute_measure(node, functions)) if functions else body

    def _expose_parameters(self, body: Expr, parameters: set[Expr]) -> Expr:
        """Unfold the defined variables in `body` that depend on one of `parameters`.

        An example is `r` in `L(w) = r^2` with `r = w - 1`.
        """
        occurrences = (*get_free_variables(body), *(node for node in walk(body) if is_op(node, "call")))
        replacements: dict[Expr, Expr] = {}
        for occurrence in occurrences:
            if occurrence not in parameters and (match := self.find_definition(occurrence)):
                indirect_dependencies = find_dependencies(match[0].body, self.definitions).difference(
                    match[0].parameters
                )
                if (
                    not parameters.isdisjoint(indirect_dependencies)
                    and (unfolded_body := self.unfold_definition(occurrence)) is not None
                ):
                    replacements[occurrence] = self._expose_parameters(unfolded_body, parameters)
        exposed_body = substitute(body, replacements)
        if replacements and count_nodes(exposed_body) > MAX_UNFOLDED_NODES:
            raise LimitError(f"the definitions unfold to more than {MAX_UNFOLDED_NODES:,} nodes")
        return exposed_body

    def _is_captured(self, definition: Definition, body: Expr, arguments: Mapping[Expr, Expr]) -> bool:
        """Return whether substituting `arguments` in `body` would change their meaning.

        With `F(x) = P(X <= x)`, the random variable `F(X)` is not `P(X <= X)`. A function can only replace another
        by its name, and with `D(u) = du/dx`, substitution would rename the `x` of `D(x^2)`.
        """
        nodes = walk(body)
        applied_functions = {node.args[0] for node in nodes if is_op(node, "call", "prime", "prob")}
        if any(
            parameter in applied_functions and not is_variable(argument) for parameter, argument in arguments.items()
        ):
            return True
        for derivative in (node for node in nodes if is_op(node, "deriv") and as_derivative(node).body in arguments):
            if as_derivative(derivative).variable in get_free_variables(arguments[as_derivative(derivative).body]):
                return True
        averaged_variables = {
            variable for node in nodes if is_op(node, *PROBABILISTIC_OPS) for variable in get_free_variables(node)
        }
        values = averaged_variables.intersection(arguments).difference(definition.functional_parameters)
        return any(self._may_be_random(arguments[parameter]) for parameter in values)

    def _may_be_random(self, expr: Expr) -> bool:
        if isinstance(expr, Sym):
            subjects = [
                assumption.variable for assumption in self.select_assumptions(DistributedAs, includes_quantified=False)
            ]
            subjects += [
                trait.subject
                for trait in self.select_assumptions(TraitDeclaration, includes_quantified=False)
                if trait.op_name == "random"
            ]
            return (expr.is_capital and expr not in self.sizes) or expr in map(get_base_symbol, subjects)
        if is_op(expr, *MOMENT_OPS):
            return self._may_be_random(as_moment(expr).conditions)  # A moment is random only through its conditions.
        if is_op(expr, "index"):
            return self._may_be_random(as_indexed(expr).base)
        return not is_op(expr, *PROBABILISTIC_OPS) and any(map(self._may_be_random, expr.args[is_op(expr, "call") :]))

    @cached_property
    def functionals(self) -> frozenset[Definition]:
        """The definitions whose arguments cannot be passed by value, such as `f(X) = Var(X)`, or that call one."""
        functional_symbols = {
            get_base_symbol(definition.target) for definition in self.definitions if definition.functional_parameters
        }
        return frozenset(
            definition
            for definition in (self.definitions if functional_symbols else ())
            if is_op(definition.target, "call")
            and not functional_symbols.isdisjoint(
                {get_base_symbol(definition.target), *find_dependencies(definition.body, self.definitions)}
            )
        )

    def inline_functionals(self, expr: Expr) -> Expr:
        """Unfold the calls of `functionals` in `expr`. Raise `LimitError` if one cannot be unfolded."""

        def inline_call(node: Expr) -> Expr:
            match = self.find_definition(node) if is_op(node, "call") else None
            if match is None or match[0] not in self.functionals:
                return node
            if (body := self.unfold_definition(node)) is None:
                raise LimitError(
                    f"the arguments of {node} cannot be substituted in the definition of {match[0].target}"
                )
            return rewrite_bottom_up(body, inline_call)

        return rewrite_bottom_up(expr, inline_call) if self.functionals else expr

    def expand_definitions(self, expr: Expr) -> Expr:
        """Unfold every definition in `expr`, except for variables that are bound, differentiated by,
        or marginalized.
        """
        if not self.definitions:
            return expr
        cache: dict[tuple[Expr, tuple[Expr, ...]], Expr] = {}

        def expand_cached_node(node: Expr, protected_variables: tuple[Expr, ...]) -> Expr:
            if node in protected_variables:
                return node
            if (node, protected_variables) not in cache:
                cache[node, protected_variables] = expand_node(node, protected_variables)
            return cache[node, protected_variables]

        def expand_node(node: Expr, protected_variables: tuple[Expr, ...]) -> Expr:
            if (body := self.unfold_definition(node)) is not None:
                result = expand_cached_node(body, protected_variables)
                if count_nodes(result) > MAX_UNFOLDED_NODES:
                    raise LimitError(f"the definitions unfold to more than {MAX_UNFOLDED_NODES:,} nodes")
                return result
            if not isinstance(node, Op):
                return node
            if node.name in BINDER_OPS:
                inner_protected_variables = (*protected_variables, as_binder(node).variable)
                return node.with_args(
                    tuple(
                        expand_cached_node(arg, protected_variables if index == 2 else inner_protected_variables)
                        for index, arg in enumerate(node.args)
                    )
                )
            if node.name in ("deriv", "hessian"):
                protected_variables = (*protected_variables, as_derivative(node).variable)
            elif node.name == "prob":
                protected_variables = (
                    *protected_variables,
                    as_probability(node).measure,
                    *(item for side in as_probability(node).sides for item in side.args if is_variable(item)),
                )
            start_index = node.name in ("index", "call", "prime")
            return node.with_args(
                (
                    *node.args[:start_index],
                    *(expand_cached_node(arg, protected_variables) for arg in node.args[start_index:]),
                )
            )

        return expand_cached_node(
            rewrite_bottom_up(expr, self._expand_prime) if contains_op(expr, "prime") else expr, ()
        )

    def _expand_prime(self, node: Expr) -> Expr:
        """Rewrite `f'(a)` as the derivative of a defined `f`, evaluated at `a`. Return any other `node` unchanged."""
        if not (is_op(node, "call") and is_op(as_call(node).function, "prime") and len(node.args) == 2):
            return node
        function, order = as_call(node).function, 0
        while is_op(function, "prime"):
            function, order = get_operand(function), order + 1
        if (match := self.find_definition(Op("call", (function, node.args[1])))) is None:
            return node
        variable = match[0].target.args[1]
        body: Expr = Op("call", (function, variable))
        for _ in range(order):
            body = Op("deriv", (body, variable), "d")
        return body if node.args[1] == variable else Op("at", (variable, body, node.args[1]))


def _substitute_measure(node: Expr, functions: Mapping[Sym, Expr]) -> Expr:
    """Replace the measure `q` of `q(x)` in `node`, which `substitute` skips because it is not a variable."""
    if isinstance(node, Op) and node.name == "prob" and isinstance(measure := as_probability(node).measure, Sym):
        return node.with_args((functions.get(measure, measure), *as_probability(node).sides))
    return node


def _separate_signs(assumptions: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Expand each `pm` in `assumptions` separately where the signs are independent, as in `y_i = pm 1`.

    Otherwise all `pm` nodes of a problem denote the same sign.
    """
    signed_assumptions = [assumption for assumption in assumptions if contains_op(assumption, "pm")]
    nodes = [node for assumption in signed_assumptions for node in walk(assumption)]
    is_family = any(
        is_op(node, "eq", "define") and contains_op(as_binary(node).left, "index", "call") for node in nodes
    )
    are_signs_coupled = any(is_op(node, "neg") and is_op(get_operand(node), "pm") for node in nodes)
    if are_signs_coupled or not (len(signed_assumptions) > 1 or is_family):
        return assumptions
    return tuple(
        _expand_plus_minus(assumption) if assumption in signed_assumptions else assumption for assumption in assumptions
    )


def _expand_plus_minus(assumption: Expr) -> Expr:
    if is_op(assumption, "for"):
        statement, *conditions = assumption.args
        return Op("for", (_expand_plus_minus(statement), *conditions))
    plus_variant, minus_variant = make_sign_variants(assumption)
    if is_op(assumption, "eq", "define") and as_binary(plus_variant).left == as_binary(minus_variant).left:
        return Op(
            "in",
            (as_binary(plus_variant).left, Op("set", (as_binary(plus_variant).right, as_binary(minus_variant).right))),
        )
    return Op("or", (plus_variant, minus_variant))


def make_sign_variants(expr: Expr) -> tuple[Expr, Expr]:
    """Return `expr` with every `pm` as a plus, and with every `pm` as a minus."""
    plus_variant = rewrite_bottom_up(expr, lambda node: get_operand(node) if is_op(node, "pm") else node)
    return plus_variant, rewrite_bottom_up(expr, lambda node: -get_operand(node) if is_op(node, "pm") else node)


def iter_statements(expr: Expr) -> Iterator[Expr]:
    """Yield the individual statements of `expr`, which may be a list or a chain."""
    if is_op(expr, "all", "chain"):
        for statement in expr.args:
            yield from iter_statements(statement)
    elif is_op(expr, "for") and is_op(as_quantified(expr).statement, "all", "chain"):
        yield from (
            Op("for", (statement, *as_quantified(expr).conditions))
            for statement in iter_statements(as_quantified(expr).statement)
        )
    else:
        yield expr


def is_probabilistic(expr: Expr) -> bool:
    """Return whether the value of `expr` depends on a joint distribution."""
    return contains_op(expr, *PROBABILISTIC_OPS)
