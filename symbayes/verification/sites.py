"""The positions in a relation at which a mutation can apply, and the expressions that are in scope there."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from symbayes.analysis import Context, get_size_symbols
from symbayes.analysis.assumptions import DistributedAs
from symbayes.expr import (
    BINDER_OPS,
    ONE,
    TWO,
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
    is_variable,
    make_number,
    mul,
    replace_subterm,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.views import as_binder, as_indexed, get_operand

MAX_REPLACED_OCCURRENCES = 4
MAX_DEFINED_VARIABLES = 8
MAX_CANDIDATE_SUBTERMS = 12
_MAX_SUBTERM_NODES = 6
_SUBTERM_OPS = ("add", "div", "pow", "sqrt", "exp", "log", "abs", "det", "call", "prob", "sigmoid", "factorial")
_NON_VALUE_OPS = ("and", "or", "not", "range", "interval", "row", "whole", "given", "seq", "eq", "lt", "le", "gt", "ge")


class MutationContext:
    """The data that all mutations of `relation` share.

    `expanded_relation` is `relation` with earlier formulas substituted.
    """

    def __init__(self, relation: Expr, context: Context, expanded_relation: Expr) -> None:
        self.relation, self.context = relation, context
        self.occurrence_counts = [Counter(walk(side)) for side in relation.args]
        self.sizes = get_size_symbols(Op("all", (relation, *context.assumptions)))
        distributions = (
            assumption.distribution
            for assumption in context.select_assumptions(DistributedAs, includes_quantified=False)
        )
        bodies = Op(
            "all", (expanded_relation, *(definition.body for definition in context.definitions), *distributions)
        )
        referenced_variables = (*(definition.target for definition in context.definitions), *get_free_variables(bodies))
        self.subterms = list(dict.fromkeys(_iter_small_subterms(Op("all", (relation, bodies)))))
        """Small compound subterms of the relation and the definitions, which may be missing at another site."""
        relation_variables = get_free_variables(relation)
        self.defined_variables = [
            symbol
            for symbol in dict.fromkeys(referenced_variables)
            if is_variable(symbol) and symbol not in relation_variables
        ][:MAX_DEFINED_VARIABLES]
        """Variables that occur only in definitions, any of which may be the intended one."""
        self.distributions = {
            distribution for node in walk(relation) if is_op(node, "kl", "cross_entropy") for distribution in node.args
        }
        self.indices = {index for node in walk(relation) if is_op(node, "index", "delta") for index in node.args[1:]}
        self.indices.update(as_binder(node).variable for node in walk(relation) if is_op(node, "sum", "prod"))
        is_declared = any(contains_op(assumption, "transpose", "succ", "reals") for assumption in context.assumptions)
        self.has_arrays = (
            is_declared or contains_op(relation, "transpose") or any(symbol.is_bold for symbol in get_symbols(relation))
        )

    def iter_sites(self, position: Position, ancestors: tuple[Expr, ...]) -> Iterator[MutationSite]:
        site = MutationSite(self, position, ancestors)
        yield site
        for child_index in range(len(site.node.args)):
            yield from self.iter_sites((*position, child_index), (*ancestors, site.node))


def _iter_small_subterms(formulas: Expr) -> Iterator[Expr]:
    for node in walk(formulas):
        is_small = count_nodes(node) <= _MAX_SUBTERM_NODES + 3 * is_op(node, "prob")
        if is_small and is_op(node, *_SUBTERM_OPS) and get_free_variables(node):
            yield node
        elif is_op(node, "sum", "prod") and is_variable(as_binder(node).domain):
            yield abs(as_binder(node).domain)
        elif is_op(node, "transpose") and isinstance(vector := get_operand(node), Sym) and not vector.is_capital:
            yield Op("norm", (vector,)) ** TWO


class MutationSite:
    """The subterm of a relation at `position`, with the expressions that are in scope there."""

    def __init__(self, mutation_context: MutationContext, position: Position, ancestors: tuple[Expr, ...]) -> None:
        self.mutation_context = mutation_context
        self.relation, self.sizes = mutation_context.relation, mutation_context.sizes
        self.position, self.ancestors = position, ancestors
        self.parent = ancestors[-1]
        self.node = self.parent.args[position[-1]]
        self.is_value = self._is_value_position()
        """Whether `node` allows arithmetic: it is not an index, a bound variable, an event or a function name."""

    def iter_replacements(self, replacement: Expr) -> Iterator[Expr]:
        """Yield the relation with `replacement` at this site, and then at all occurrences of `node` on the same side.

        The second mutant corrects a mistake that is repeated.
        """
        mutant = replacement = (
            simplify_root(replacement.with_args(tuple(map(simplify_root, replacement.args))))
            if isinstance(replacement, Op)
            else replacement
        )
        for parent, child_index in zip(self.ancestors[::-1], self.position[::-1], strict=True):
            mutant = simplify_root(replace_subterm(parent, (child_index,), mutant))
        yield mutant
        side = self.position[0]
        is_bound = any(self.node in get_bound_variables(node) for node in self.ancestors)
        if (
            not isinstance(self.node, Num)
            and not is_bound
            and 1 < self.mutation_context.occurrence_counts[side][self.node] <= MAX_REPLACED_OCCURRENCES
        ):
            rewritten_side = rewrite_bottom_up(
                self.relation.args[side], lambda node: replacement if node == self.node else simplify_root(node)
            )
            yield replace_subterm(self.relation, (side,), rewritten_side)

    def _is_value_position(self) -> bool:
        is_non_value_argument = self.position[-1] == 0 and is_op(
            self.parent, "index", "call", "prob", "prime", *BINDER_OPS
        )
        is_non_value_argument |= self.position[-1] == 1 and is_op(self.parent, "deriv", "hessian")
        is_non_value_argument |= is_op(self.parent, "sim", "kl", "cross_entropy")
        is_non_value_argument |= self.position[-1] == 2 and is_op(self.parent, *BINDER_OPS)
        is_in_non_value = any(
            is_op(node, "index", "delta", "range", "and", "prime", "tuple") for node in self.ancestors
        )
        return not is_non_value_argument and not is_in_non_value and not is_op(self.node, *_NON_VALUE_OPS)

    @property
    def is_function(self) -> bool:
        return is_op(self.parent, "call", "prime") and not self.position[-1]

    @property
    def is_term(self) -> bool:
        has_term_parent = len(self.position) == 1 or is_op(self.parent, "add", "exp", "div", "neg", "row", *BINDER_OPS)
        return self.is_value and has_term_parent and not is_op(self.node, "neg")

    @cached_property
    def variables(self) -> list[Expr]:
        """The variables that are in scope at this site."""
        bound_variables = [variable for node in self.ancestors for variable in get_bound_variables(node)]
        members = [node for node in walk(self.relation.args[self.position[0]]) if is_op(node, "index")]
        scoped_members = [
            variable
            for variable in members
            if all(index in bound_variables or isinstance(index, Num) for index in as_indexed(variable).indices)
        ]
        candidates = dict.fromkeys(
            (
                *get_free_variables(self.relation),
                *bound_variables,
                *scoped_members,
                *self.mutation_context.defined_variables,
            )
        )
        return [variable for variable in candidates if variable not in self.mutation_context.distributions]

    @property
    def subterms(self) -> list[Expr]:
        """The small compound subterms whose variables are in scope at this site."""
        bound_variables = {variable for node in self.ancestors for variable in get_bound_variables(node)}
        out_of_scope_variables = (
            {variable for node in walk(self.relation) for variable in get_bound_variables(node)}
            - bound_variables
            - {*self.variables}
        )
        scoped_subterms = [
            subterm for subterm in self.mutation_context.subterms if out_of_scope_variables.isdisjoint(walk(subterm))
        ]
        return scoped_subterms[:MAX_CANDIDATE_SUBTERMS]

    @property
    def indices(self) -> list[Expr]:
        """The indices that are in scope at this site."""
        return [variable for variable in self.variables if variable in self.mutation_context.indices]


def simplify_root(expr: Expr) -> Expr:
    """Return `expr` without a double negation, a nested product or a redundant 1 at its root."""
    if not is_op(expr, "neg", "pow", "div", "mul"):
        return expr
    match expr:
        case Op("mul", factors) if ONE in factors or any(is_op(factor, "mul") for factor in factors):
            return mul(*(factor for factor in factors if factor != ONE))
        case Op("neg", (Op("neg", (inner,)),)) | Op("pow" | "div", (inner, Num(1))):
            return inner
        case Op("div", (Num(numerator), Num(denominator))) if numerator == denominator:
            return ONE
        case Op("pow", (Op("pow", (base, inner)), outer)) if (inner_value := get_rational(inner)) and (
            outer_value := get_rational(outer)
        ):
            return simplify_root(base ** make_number(inner_value * outer_value))
    return expr
