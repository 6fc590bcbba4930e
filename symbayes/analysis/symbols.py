"""Classify variables as events, random variables, values of random variables, or constants."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from symbayes.analysis import ShapeInference
from symbayes.analysis.assumptions import INDEPENDENCE_OPS, Membership, TraitDeclaration
from symbayes.analysis.context import is_probabilistic
from symbayes.analysis.conventions import (
    CONSTANT_BASE_NAMES,
    MEASURE_BASE_NAMES,
    PARTITION_BASE_NAMES,
    POSSIBLY_RANDOM_BASE_NAMES,
    RANDOM_BASE_NAMES,
    RANDOM_CAPITALS,
    SAMPLE_SPACE_BASE_NAMES,
)
from symbayes.expr import (
    BINDER_OPS,
    DISTRIBUTION_OPS,
    MOMENT_OPS,
    OPERATORS,
    PROBABILISTIC_OPS,
    Expr,
    Op,
    ShapeError,
    Sym,
    get_base_symbol,
    get_bound_variables,
    get_free_symbols,
    is_op,
    is_variable,
    make_conjunction,
    substitute,
    walk,
)
from symbayes.expr.views import (
    as_binary,
    as_binder,
    as_call,
    as_density,
    as_distributed,
    as_moment,
    as_probability,
    get_operand,
)

Family = tuple[Sym, int]
"""A symbol and its index count: `x`, and `x_i` for every `i`, are two families."""
SET_OPS = ("and", "or", "not", "difference", "symmetric_difference")
INDEXED_SET_OPS = ("union_over", "intersection_over")
COMPARISON_OPS = ("eq", "ne", "lt", "le", "gt", "ge", "in", "not_in")
INCLUSION_OPS = ("subset", "subseteq", "supset", "supseteq")


def get_family(variable: Expr) -> Family:
    """Return the family of `variable`. Raise `ShapeError` if it has no base symbol."""
    symbol = get_base_symbol(variable)
    if symbol is None:
        raise ShapeError(f"{variable} is not a variable, so it cannot have indices")
    return symbol, len(variable.args[1:])


def get_capital_family(family: Family) -> Family:
    """Return the family of `X_i` for that of `x_i`: by convention, the random variable of which it is a value."""
    symbol, index_count = family
    return symbol.with_base_name(symbol.base_name.upper()), index_count


def iter_list_items(items: Iterable[Expr]) -> Iterator[Expr]:
    """Yield `items`, with each tuple replaced by its items and each sequence by its general member."""
    for item in items:
        if is_op(item, "seq"):
            yield from iter_list_items([as_binder(item).body])
        elif is_op(item, "tuple", "matrix", "row") or (is_op(item, "transpose") and is_op(get_operand(item), "tuple")):
            yield from iter_list_items(item.args)
        else:
            yield item


def is_class_label(family: Family) -> bool:
    """Return whether `family` is `ω_j` or calligraphic `C_k`, the classes of a classifier."""
    return family[1] == 1 and family[0] in (Sym("ω"), Sym("C", "cal"))


def is_measure_symbol(expr: Expr) -> bool:
    symbol = get_base_symbol(expr)
    return is_variable(expr) and symbol is not None and symbol.base_name in MEASURE_BASE_NAMES


def iter_quantities(
    expr: Expr, bound_variables: Collection[Expr] = (), *, includes_probabilistic: bool = False
) -> Iterator[Expr]:
    """Yield the free variables of `expr` that denote numbers or arrays, except indices, functions and
    `bound_variables`.

    Variables under E or P are yielded only with `includes_probabilistic`.
    """
    if is_variable(expr):
        yield from () if expr in bound_variables else (expr,)
    elif is_op(expr, *BINDER_OPS):
        yield from iter_quantities(
            as_binder(expr).body,
            (*bound_variables, *get_bound_variables(expr)),
            includes_probabilistic=includes_probabilistic,
        )
    elif includes_probabilistic or not is_op(expr, *PROBABILISTIC_OPS):
        for item in expr.args[is_op(expr, "call", "prob", "named_law") :]:
            yield from iter_quantities(item, bound_variables, includes_probabilistic=includes_probabilistic)


def iter_value_equations(expr: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Yield the two sides of each `X = x` that is a target or a condition of a probabilistic operator in `expr`."""
    for node in walk(expr):
        if is_op(node, *PROBABILISTIC_OPS, "sim", "perp"):
            items = make_conjunction(*(item for side in node.args if is_op(side, "and") for item in side.args))
            for item in iter_list_items(items.args):
                if is_op(item, "eq"):
                    yield as_binary(item).left, as_binary(item).right


def is_density(node: Expr) -> bool:
    """Return whether the notation of `node` implies continuous variables, as in `f_X(x)` and `h(X)`."""
    return isinstance(node, Op) and (node.name, node.spelling) in (("prob", "f"), ("entropy", "h"))


def get_varied_symbols(nodes: Iterable[Expr]) -> set[Expr]:
    """Return the symbols that a derivative, limit, integral or optimum in `nodes` varies under an E or a P."""
    varying_ops = ("deriv", "hessian", "limit", "integral", "argmax", "argmin", "max_over", "min_over")
    varying_nodes = (node for node in nodes if is_op(node, *varying_ops) and is_probabilistic(node))
    return {node.args[is_op(node, "deriv", "hessian")] for node in varying_nodes}


class SymbolTable:
    """The kind of each variable in the formulas of `shapes`, assumptions included. Defined variables have no kind."""

    def __init__(self, shapes: ShapeInference, random_symbols: Collection[Sym] | None = None) -> None:
        self.shapes, self.context = shapes, shapes.context
        self.events: dict[Family, None] = {}
        self.marginal_variables: dict[Family, None] = {}
        """The families that occur as a variable in a probability, an entropy, a condition or a probabilistic
        assumption.
        """
        self.random_families: dict[Family, None] = {}
        """The families that vary under an E, Var, Cov or P with no subscript."""
        self.sample_spaces: set[Expr] = {Sym("Ω")}
        """The symbols that denote the sample space."""
        self.abbreviations: dict[Expr, Expr] = {}
        """The abbreviations under E: `f` abbreviates `f(x)`, and an estimate `f̂(x)` is random through `f̂`, not
        through `x`.
        """
        self.formulas = [self.context.expand_definitions(formula) for formula in shapes.formulas]
        defining_assumptions = [definition.assumption for definition in self.context.definitions]
        used_formulas = [
            expanded_formula
            for source_formula, expanded_formula in zip(shapes.formulas, self.formulas, strict=True)
            if source_formula not in defining_assumptions
        ]
        self.nodes = [
            node
            for formula in (*used_formulas, *(assumption.args[-1] for assumption in defining_assumptions))
            for node in walk(formula)
        ]
        self.claims = self.formulas[len(self.context.assumptions) :]
        self._expansions: dict[Expr, Expr] = {}
        self._usages: dict[Family, set[str]] = {}
        self._moment_bodies: list[Expr] = []
        self._declared_families: list[Family] = []
        for node in self.nodes:
            if isinstance(node, Op):
                self._record_node(node)
        for family in (family for family in self._usages if not family[0].is_capital):
            # With `A ⊥ B` and `p(a, b)`, the capitals are random variables and not events, since they have values.
            if (capital_usages := self._usages.get(get_capital_family(family))) == {"independent"}:
                capital_usages.add("variable")
        self._infer_random_families(random_symbols)
        for family, usages in self._usages.items():
            if family not in self.events:
                (self.events if self._is_event(family, usages) else self.marginal_variables)[family] = None
        self.random_families = {family: None for family in self.random_families if family not in self.events}

    @cached_property
    def claim_symbols(self) -> set[Sym]:
        return {symbol for claim in self.claims for symbol in get_free_symbols(claim)}

    @cached_property
    def bound_variables(self) -> set[Expr]:
        """The variables that some binder binds."""
        return {variable for node in self.nodes for variable in get_bound_variables(node)}

    @cached_property
    def probabilities(self) -> list[Op]:
        """Every `prob` node."""
        return [node for node in self.nodes if isinstance(node, Op) and node.name == "prob"]

    @cached_property
    def value_equations(self) -> list[tuple[Expr, Expr]]:
        """The two sides of each distinct `X = x` that is a target or a condition."""
        return list(dict.fromkeys(pair for formula in self.formulas for pair in iter_value_equations(formula)))

    @cached_property
    def targets(self) -> set[Family]:
        """The families whose distribution a formula refers to, as opposed to conditions, and their lowercase forms."""
        sides = [as_probability(node).targets for node in self.probabilities]
        sides += [side for node in self.nodes if is_op(node, "entropy", "mutual", "perp") for side in node.args[:-1]]
        sides += [as_distributed(node).variable for node in self.nodes if is_op(node, "sim")]
        families = {get_family(variable) for side in sides for variable in iter_quantities(side)}
        return families | {
            (symbol.with_base_name(symbol.base_name.lower()), index_count) for symbol, index_count in families
        }

    def expand_definitions(self, expr: Expr) -> Expr:
        """Return `context.expand_definitions(expr)`, cached."""
        if expr not in self._expansions:
            self._expansions[expr] = self.context.expand_definitions(expr)
        return self._expansions[expr]

    def expand_abbreviations(self, expr: Expr) -> Expr:
        """Return `expr` with `abbreviations` substituted. If there is any, definitions are expanded first."""
        if not self.abbreviations:
            return expr
        calls = {call: call for call in self.abbreviations.values() if is_op(call, "call")}
        return substitute(self.expand_definitions(expr), {**calls, **self.abbreviations})

    def denotes_event(self, item: Expr) -> bool:
        """Return whether `item`, a target or a condition, is an event variable, a set or a statement."""
        if is_variable(item) and (body := self.context.unfold_definition(item)) is not None:
            return self.denotes_event(body)
        return self.is_event(item) or (isinstance(item, Op) and OPERATORS[item.name].sort in ("set", "statement"))

    def is_event(self, variable: Expr) -> bool:
        return is_variable(variable) and (get_family(variable) in self.events or variable in self.sample_spaces)

    def is_random(self, variable: Expr) -> bool:
        """Return whether `variable`, or the array of which it is an entry, varies under E."""
        return is_variable(variable) and (
            get_family(variable) in self.random_families or self.get_owner_family(variable) in self.random_families
        )

    def get_owner_family(self, variable: Expr) -> Family:
        """Return the family of the array of which `variable` is an entry, unless its entries are used as random
        variables.
        """
        entry = self.shapes.find_entry(variable)
        return get_family(entry[0] if entry and get_family(variable) not in self._usages else variable)

    def _record_node(self, node: Op) -> None:
        match node.name, node.args:
            case "prob", (measure, *sides):
                usage = "P" if (symbol := get_base_symbol(measure)) and symbol.is_capital else "p"
                self._record_items((item for side in sides for item in side.args), usage)
            case "entropy" | "mutual", sides:
                self._record_items(
                    (item for side in sides for item in side.args if not _is_distribution(item)), "variable"
                )
            case op_name, (*bodies, conditions, subscript) if op_name in MOMENT_OPS:
                self._record_items(conditions.args, "condition")
                if not self._record_subscript(subscript):
                    self._moment_bodies += bodies
                else:
                    self._moment_bodies += [
                        variable
                        for body in bodies
                        for variable in iter_quantities(body)
                        if self._is_random_capital(variable)
                    ]
            case "sim", (subject, _, conditions):
                self._record_items((subject,), "variable")
                self._record_items(conditions.args, "condition")
                self._declared_families += [
                    self.get_owner_family(variable)
                    for variable in iter_list_items((subject,))
                    if self._is_undefined(variable)
                ]
            case op_name, (*sides, conditions) if op_name in INDEPENDENCE_OPS:
                items = [item for side in sides for item in side.args]
                self._record_items((*items, *conditions.args), "variable" if op_name == "iid" else "independent")
                self._declared_families += [
                    get_family(item) for item in iter_list_items(items) if self._is_undefined(item)
                ]
            case "random", (subject,) if is_variable(subject):
                self._declared_families.append(get_family(subject))
            case "partition" | "disjoint", (operands, sample_space):
                if (
                    node.name == "partition"
                    and isinstance(sample_space, Sym)
                    and sample_space.base_name in SAMPLE_SPACE_BASE_NAMES
                ):
                    self.sample_spaces.add(sample_space)
                self._mark_events((*operands.args, sample_space))
            case "indicator", items:
                self._mark_events(item for item in items if not is_op(item, *COMPARISON_OPS))
            case op_name, operands if op_name in (*INCLUSION_OPS, "eq", "ne") and self._are_sets(node):
                self._mark_events(operands)

    def _are_sets(self, relation: Op) -> bool:
        """Return whether `relation` relates events by their symbols alone, as in `A ∩ B = ∅`."""
        operators = [node.name for node in walk(relation) if isinstance(node, Op) and node is not relation]
        allowed_op_names = (*SET_OPS, *INDEXED_SET_OPS, "index", "range", "whole", "set")
        has_only_set_ops = all(op_name in allowed_op_names for op_name in operators) and not any(
            is_op(node, "set") and node.args for node in walk(relation)
        )
        set_operators = (*SET_OPS, *INDEXED_SET_OPS, "set")
        is_set = relation.name in INCLUSION_OPS or any(op_name in set_operators for op_name in operators)
        return has_only_set_ops and is_set and not any(is_op(side, "range") for side in relation.args)

    def _record_subscript(self, subscript: Expr) -> bool:
        """Record the `subscript` of a moment, and return whether it specifies which variables vary."""
        if is_op(subscript, "and", "tuple"):
            return any([self._record_subscript(item) for item in subscript.args])  # noqa: C419 - every item must be recorded
        if is_op(subscript, "given"):
            variable, conditions = subscript.args
            self._record_items(conditions.args, "variable")
            return self._record_subscript(variable)
        if is_op(subscript, "pdf"):
            self._record_items([as_density(subscript).point], "variable")
        elif is_measure_symbol(subscript) and not is_op(subscript, "prob"):
            return any(is_op(node, "prob") and as_probability(node).measure == subscript for node in self.nodes)
        elif is_variable(subscript):
            bodies = (
                as_moment(node).body
                for node in self.nodes
                if is_op(node, *MOMENT_OPS) and as_moment(node).subscript == subscript
            )
            base_names = {
                get_family(variable)[0].base_name.lower()
                for body in bodies
                for variable in iter_quantities(body, includes_probabilistic=True)
            }
            base_name = get_family(subscript)[0].base_name
            if base_name.lower() not in base_names or base_name == "θ":
                return False
            self._record_items((subscript,), "variable")
        return is_variable(subscript) or is_op(subscript, "prob", "pdf", "sim")

    def _record_items(self, items: Iterable[Expr], usage: str) -> None:
        for item in iter_list_items(items):
            if is_variable(item):
                if (body := self.context.unfold_definition(item)) is None or not any(iter_quantities(body)):
                    self._usages.setdefault(get_family(item), set()).add(usage)
                else:
                    self._record_items(body.args if is_op(body, "set") else (body,), usage)
            elif is_op(item, "and") and usage == "variable":
                self._record_items(item.args, usage)
            elif is_op(item, *SET_OPS, *INDEXED_SET_OPS):
                self._mark_events((item,))
            elif is_op(item, "eq") and is_variable(as_binary(item).left) and self._is_undefined(as_binary(item).left):
                self._record_items(item.args[:1], "variable")
                self._declared_families.append(get_family(as_binary(item).left))
                self._moment_bodies += [
                    variable for variable in iter_quantities(as_binary(item).right) if self._is_random_capital(variable)
                ]
            elif (
                usage not in ("p", "condition")
                or is_op(item, *COMPARISON_OPS)
                or any(map(self._is_random_capital, walk(item)))
            ):
                self._moment_bodies.append(item)

    def _mark_events(self, events: Iterable[Expr]) -> None:
        for event in iter_list_items(events):
            if is_op(event, *SET_OPS):
                self._mark_events(event.args)
            elif is_op(event, *INDEXED_SET_OPS):
                self._mark_events([as_binder(event).body])
            elif not is_variable(event):
                self._moment_bodies.append(event)
            elif (body := self.context.unfold_definition(event)) is not None:
                self._mark_events((body,))
            elif event not in self.sample_spaces:
                self.events[get_family(event)] = None

    def _is_undefined(self, variable: Expr) -> bool:
        return is_variable(variable) and self.context.find_definition(variable) is None

    @cached_property
    def _declared_constants(self) -> set[Sym | None]:
        traits = self.context.select_assumptions(TraitDeclaration, includes_quantified=False)
        return {get_base_symbol(trait.subject) for trait in traits if trait.op_name == "constant"}

    @cached_property
    def _constants(self) -> set[Sym | None]:
        constants = set(self._declared_constants)
        parameters = (
            variable for node in self.nodes if is_op(node, *DISTRIBUTION_OPS) for variable in iter_quantities(node)
        )
        # A capital that has a range and also occurs outside every E is a constant, as in `E[CX] = C E[X]`.
        ranged_variables = (
            membership.member
            for membership in self.context.select_assumptions(Membership, includes_quantified=False)
            if isinstance(membership.member, Sym)
        )
        numeric_families = (
            get_family(variable) for variable in ranged_variables if variable in self._nonrandom_variables
        )
        constants |= {
            family[0]
            for family in numeric_families
            if family not in self._usages and family[0].base_name not in RANDOM_CAPITALS
        }
        return {
            *constants,
            *self.shapes.sizes,
            *(get_base_symbol(variable) for variable in parameters if get_family(variable) not in self._usages),
        }

    def _is_random_capital(self, variable: Expr) -> bool:
        """Return whether `variable` is random by the convention for capitals alone."""
        if not is_variable(variable):
            return False
        symbol, index_count = self.get_owner_family(variable)
        is_matrix = (
            self.shapes.get_rank(Op("index", (symbol, *variable.args[1 : 1 + index_count])) if index_count else symbol)
            == 2
        )
        is_fixed = symbol in self._constants or symbol.base_name in CONSTANT_BASE_NAMES or symbol.font in ("bb", "cal")
        return symbol.is_capital and not is_matrix and not is_fixed

    def _infer_random_families(self, random_symbols: Collection[Sym] | None) -> None:
        self._infer_abbreviations()
        bodies = [self.context.expand_definitions(self.abbreviations.get(body, body)) for body in self._moment_bodies]
        variables = [variable for body in bodies for variable in self._iter_numeric_variables(body)]
        self.random_families = dict.fromkeys(self._declared_families)
        if random_symbols is not None:
            self.random_families |= {
                self.get_owner_family(variable): None
                for variable in variables
                if self.get_owner_family(variable)[0] in random_symbols
            }
            return
        self.random_families |= {
            self.get_owner_family(variable): None for variable in variables if self._is_random_capital(variable)
        }
        self.random_families |= {
            family: None for family in self._usages if family[0].is_capital and self._is_variable(family)
        }
        self.random_families = {
            family: None
            for family in self.random_families
            if family[0].is_capital or not self._has_random_capital_family(family)
        }
        for body in sorted(bodies, key=lambda body: len(set(iter_quantities(body, includes_probabilistic=True)))):
            if not any(map(self.is_random, self._iter_candidates(body))):
                self.random_families |= dict.fromkeys(self._select_random_families(body))
        if any(not symbol.is_capital for symbol, _ in self.random_families):
            conventional_families = (
                self.get_owner_family(variable)
                for variable in variables
                if get_family(variable)[0].base_name in RANDOM_BASE_NAMES
            )
            free_families = [
                family
                for family in conventional_families
                if family not in self._nonrandom_families and not self._is_design_variable(family)
            ]
            self.random_families |= {
                family: None for family in free_families if not self._has_random_capital_family(family)
            }

    def _is_variable(self, family: Family) -> bool:
        usages = self._usages[family]
        return "variable" in usages or (family[0].base_name in RANDOM_CAPITALS and not self._is_event(family, usages))

    def _is_observed_variable(self, family: Family) -> bool:
        """Return whether `family` is an observed variable, such as the `t` of `p(x, t)`."""
        return family in self._usages and family[0].base_name in POSSIBLY_RANDOM_BASE_NAMES

    def _has_random_capital_family(self, family: Family) -> bool:
        return get_capital_family(family) in self.random_families

    def _iter_numeric_variables(self, body: Expr) -> Iterator[Expr]:
        """Yield the variables of `body` that are not events, with `f̂` for `f̂(x)`."""
        abbreviations = (
            variable
            for node in walk(body)
            if node in self.abbreviations
            for variable in iter_quantities(self.abbreviations[node])
        )
        return (variable for variable in (*iter_quantities(body), *abbreviations) if not self.is_event(variable))

    def _iter_candidates(self, body: Expr) -> Iterator[Expr]:
        """Yield the variables through which `body` could be random. An inner E or P contributes only its conditions and
        targets.
        """
        yield from self._iter_numeric_variables(body)
        for node in walk(body):
            sides = (
                as_probability(node).sides
                if is_op(node, "prob")
                else (as_moment(node).conditions,)
                if is_op(node, *MOMENT_OPS)
                else ()
            )
            yield from filter(is_variable, iter_list_items(item for side in sides for item in side.args))

    def _select_random_families(self, body: Expr) -> list[Family]:
        """Return the most plausible random families of a `body` with no random capital, as in Bishop's notation."""
        if any(is_op(node, "indicator") or self.is_event(node) for node in walk(body)) and self.events:
            return []
        families = [
            self.get_owner_family(candidate)
            for candidate in self._iter_candidates(body)
            if candidate not in self.abbreviations
        ]
        eligible_families = [
            candidate
            for candidate in dict.fromkeys(families)
            if candidate[0] not in self._constants or is_variable(body)
        ]
        eligible_families = [
            candidate for candidate in eligible_families if candidate[0] not in self._declared_constants
        ]
        inner_families = [candidate for candidate in eligible_families if candidate not in self._nonrandom_families]
        choices = (
            [
                family
                for family in inner_families
                if family[0].accent == "hat"
                or family[0].base_name.lower() in RANDOM_BASE_NAMES
                or self._is_observed_variable(family)
            ],
            [
                candidate
                for candidate in eligible_families
                if candidate in self._usages and candidate[0].base_name != "θ"
            ],
            [candidate for candidate in inner_families if candidate[0].base_name in POSSIBLY_RANDOM_BASE_NAMES],
            [candidate for candidate in inner_families if candidate[0].base_name not in CONSTANT_BASE_NAMES],
            [] if self.random_families else inner_families,
            []
            if self.random_families
            else [
                candidate
                for candidate in eligible_families
                if candidate[0].base_name.lower() in POSSIBLY_RANDOM_BASE_NAMES
            ],
        )
        return next(filter(None, choices), [])

    @cached_property
    def _nonrandom_families(self) -> set[Family]:
        """The families that a claim uses as numbers, outside every E and P."""
        return {self.get_owner_family(variable) for variable in self._nonrandom_variables}

    @cached_property
    def _nonrandom_variables(self) -> set[Expr]:
        return {variable for claim in self.claims for variable in iter_quantities(claim)}

    def _is_design_variable(self, family: Family) -> bool:
        """Return whether `family` is the `x` of a regression: fixed by the assumptions, since it occurs under no E."""
        if family[0].base_name != "x" or family in self._usages:
            return False
        assumption_nodes = (node for formula in self.context.assumptions for node in walk(formula))
        moments = (node for formula in self.shapes.formulas for node in walk(formula) if is_op(node, *MOMENT_OPS))
        return any(is_op(node, "sim", *MOMENT_OPS) for node in assumption_nodes) and not any(
            family[0] in walk(moment) for moment in moments
        )

    def _infer_abbreviations(self) -> None:
        calls: dict[Expr, dict[Expr, None]] = {}
        for node in (node for node in self.nodes if is_op(node, "call") and is_variable(as_call(node).function)):
            calls.setdefault(as_call(node).function, {})[node] = None
        for function, (call, *other_calls) in calls.items():
            if other_calls:
                continue
            if get_family(function)[0].accent == "hat" and not any(map(self._is_random_capital, walk(call))):
                self.abbreviations[call] = function
            elif any(function in iter_quantities(body) for body in self._moment_bodies):
                self.abbreviations[function] = call

    def _is_event(self, family: Family, usages: set[str]) -> bool:
        symbol = family[0]
        numeric_families = (
            self.get_owner_family(candidate) for body in self._moment_bodies for candidate in iter_quantities(body)
        )
        bound_families = (
            get_family(bound_variable)
            for node in self.nodes
            for bound_variable in get_bound_variables(node)
            if is_variable(bound_variable)
        )
        if "variable" in usages or symbol.is_bold or family in numeric_families or family in bound_families:
            return False
        if symbol.font == "text" or is_class_label(family):
            return True
        if symbol.base_name in RANDOM_CAPITALS:
            return usages <= {"P", "independent"} and "P" in usages and not self._has_moments
        is_partition_member = family[1] == 1 and symbol.base_name in PARTITION_BASE_NAMES
        return (
            symbol.is_capital
            and ("P" in usages or "p" not in usages or is_partition_member)
            and symbol not in self._constants
        )

    @cached_property
    def _has_moments(self) -> bool:
        return any(is_op(node, *PROBABILISTIC_OPS, "sim") and not is_op(node, "prob") for node in self.nodes)


def _is_distribution(item: Expr) -> bool:
    return is_op(item, "prob", "pdf", *DISTRIBUTION_OPS) or is_measure_symbol(item)
