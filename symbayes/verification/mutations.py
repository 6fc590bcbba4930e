"""Generate small mutations of a relation that correct common mistakes, most likely first."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations

from symbayes.analysis import Context, add_integer
from symbayes.analysis.conventions import COMPLEMENTABLE_BASE_NAMES, INDEX_BASE_NAMES
from symbayes.expr import (
    BINDER_OPS,
    ELEMENTWISE_OPS,
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    ONE,
    TWO,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    add,
    contains_op,
    count_nodes,
    get_base_symbol,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    is_variable,
    make_conjunction,
    make_number,
    mul,
    replace_subterm,
    substitute,
    walk,
)
from symbayes.expr.views import (
    BinderView,
    as_binary,
    as_binder,
    as_bounds,
    as_power,
    as_probability,
    as_quotient,
    get_operand,
)
from symbayes.verification.sites import MutationContext, MutationSite, simplify_root

MAX_RELATION_NODES = 2000
"""The maximum node count of a relation to mutate. The cost of each site is proportional to that count."""
_DUAL_OPERATORS = {"and": "or", "or": "and", "sum": "prod", "prod": "sum", "sin": "cos", "cos": "sin", "max": "min"}
_DUAL_OPERATORS |= {"min": "max", "argmax": "argmin", "argmin": "argmax", "std": "var", "var": "std"}
_INEQUALITY_REPLACEMENTS = {"lt": ("le", "gt"), "gt": ("ge", "lt"), "le": ("ge",), "ge": ("le",)}


def generate_mutations(
    relation: Op,
    context: Context,
    may_change: Callable[[MutationSite], bool] = bool,
    expanded_relation: Expr | None = None,
) -> Iterator[tuple[str, Iterator[Expr]]]:
    """Yield each kind of mutation with the mutants of `relation` that it produces, those of the right side first.

    `may_change` selects the sites. `expanded_relation` is `relation` with earlier formulas substituted, which may
    supply a missing variable.
    """
    if count_nodes(relation) > MAX_RELATION_NODES:
        return
    mutation_context = MutationContext(relation, context, relation if expanded_relation is None else expanded_relation)
    sites = [site for side in (1, 0) for site in mutation_context.iter_sites((side,), (relation,)) if may_change(site)]
    seen_mutants: set[Expr] = {relation}

    def apply_mutator(mutator: Callable[[MutationSite], Iterator[Expr]]) -> Iterator[Expr]:
        for site in sites:
            for replacement in mutator(site):
                for mutant in site.iter_replacements(replacement):
                    if mutant not in seen_mutants:
                        seen_mutants.add(mutant)
                        yield mutant

    if relation.name in _INEQUALITY_REPLACEMENTS:
        yield "relation", (Op(name, relation.args) for name in _INEQUALITY_REPLACEMENTS[relation.name])
    # A changed sign or an added term makes nearly any inequality true, so it is not an informative fix.
    excluded_kinds = ("sign", "term", "piece") if relation.name in _INEQUALITY_REPLACEMENTS else ()
    yield from (
        (kind, apply_mutator(mutator)) for kind, mutator in _MUTATOR_BY_KIND.items() if kind not in excluded_kinds
    )
    if relation.name == "eq" and contains_op(as_binary(relation).left, "prob", "pdf"):
        yield "relation", iter([Op("propto", relation.args)])


def _mutate_signs(site: MutationSite) -> Iterator[Expr]:
    if is_op(site.node, "neg") and site.is_value:
        yield get_operand(site.node)
    elif site.is_value and not is_op(site.parent, "neg"):
        is_second = site.position[-1] == 1
        if (
            (site.is_term and not (is_second and is_op(site.parent, "div")))
            or (is_second and is_op(site.parent, "pow"))
            or is_op(site.parent, "interval")
        ):
            yield -site.node
    match site.node:
        case Op("add", (first, Op("neg", (second,)))) if site.is_value:
            yield second - first


def _mutate_ranges(site: MutationSite) -> Iterator[Expr]:
    node = site.node
    if is_op(node, "range"):
        lower, upper = node.args
        for step in (-1, 1):
            yield Op("range", (add_integer(lower, step), upper))
            yield Op("range", (lower, add_integer(upper, step)))
    elif isinstance(node, Op) and node.name in ("sum", "prod") and is_op(as_binder(node).domain, "range"):
        variable, body, domain, *conditions = node.args
        formulas = (*site.mutation_context.context.assumptions, site.relation)
        binders = (as_binder(part) for formula in formulas for part in walk(formula) if is_op(part, "sum", "prod"))
        for binder in binders:
            if not is_op(binder.domain, "range") or binder.domain == domain:
                continue
            if any(is_op(bound, "index") for bound in binder.domain.args):
                continue
            index = variable if binder.variable in (*get_free_variables(body), *site.variables) else binder.variable
            yield node.with_args((index, substitute(body, {variable: index}), binder.domain, *conditions))


def _mutate_inversions(site: MutationSite) -> Iterator[Expr]:
    """Yield `site.node` with its dual operator, or with a fraction, a conditional or a divergence inverted."""
    node = site.node
    if not isinstance(node, Op):
        return
    if node.name in ("prob", "entropy") and node.args[-1].args:
        yield node.with_args((*node.args[:-2], node.args[-1], node.args[-2]))
    elif node.name in ("expect", "var"):
        body, conditions, subscript = node.args
        if len(conditions.args) == 1 and is_variable(body):
            yield node.with_args((*conditions.args, make_conjunction(body), subscript))
    elif node.name in ("kl", "cross_entropy", "div") and site.is_value:
        yield node.with_args(node.args[::-1])
    elif node.name == "not":
        yield get_operand(node)
    if node.name in _DUAL_OPERATORS and len(node.args) > 1:
        dual_node = Op(_DUAL_OPERATORS[node.name], node.args, node.spelling)
        yield make_conjunction(dual_node) if is_op(site.parent, "prob") else dual_node
    if node.name in ("expect", "var"):
        yield Op("var" if node.name == "expect" else "expect", node.args)
    if node.name == "or" and is_op(site.parent, "and"):
        yield Op("and", node.args)


def _mutate_conditions(site: MutationSite) -> Iterator[Expr]:
    node = site.node
    if not isinstance(node, Op) or node.name not in ("prob", "entropy", "mutual", *MOMENT_OPS):
        return
    conditions_index = len(node.args) - 1 - (node.name in MOMENT_OPS)
    conditions = node.args[conditions_index].args

    def replace_conditions(*items: Expr) -> Op:
        return node.with_args(
            (*node.args[:conditions_index], make_conjunction(*items), *node.args[conditions_index + 1 :])
        )

    if conditions and node.name == "prob":
        probability = as_probability(node)
        yield node * Op("prob", (probability.measure, probability.conditions, EMPTY_CONJUNCTION))
    # Under a sum, inserting the missing weight is the clearer fix.
    if conditions and node.name in ("prob", "entropy") and not is_op(site.parent, "sum"):
        yield node.with_args(
            (
                *node.args[: conditions_index - 1],
                make_conjunction(node.args[conditions_index - 1], node.args[conditions_index]),
                EMPTY_CONJUNCTION,
            )
        )
    yield from (
        replace_conditions(*(condition for condition in conditions if condition != removed_condition))
        for removed_condition in conditions
    )
    items = (item for candidate in walk(site.relation) if is_op(candidate, "and") for item in candidate.args)
    yield from (replace_conditions(*conditions, item) for item in dict.fromkeys(items) if item not in walk(node))


def _mutate_indices(site: MutationSite) -> Iterator[Expr]:
    """Yield `site.node` with an index replaced, swapped, inserted or reversed, or with another summation variable."""
    node = site.node
    if (
        isinstance(node, Sym)
        and is_op(site.parent, "index", "delta")
        and (site.position[-1] or is_op(site.parent, "delta"))
    ):
        yield from (
            index for index in (*site.indices, *site.sizes) if index != node and node.base_name in INDEX_BASE_NAMES
        )
        yield from (node - binder.variable for binder in _iter_enclosing_sums(site) if binder.variable != node)
    elif isinstance(node, Op) and node.name == "index" and len(node.args) == 3:
        base, row, column = node.args
        yield node.with_args((base, column, row))
    elif isinstance(node, Sym) and site.is_value:
        yield from (
            variable
            for variable in site.variables
            if variable.args[:1] == (node,) and variable.args[-1] in site.indices
        )
        domains = (binder.domain for binder in _iter_enclosing_sums(site) if binder.variable == node)
        yield from (
            as_bounds(domain).upper - node for domain in domains if is_op(domain, "range") and is_op(site.parent, "pow")
        )
    elif isinstance(node, Op) and node.name in ("sum", "integral") and as_binder(node).domain == UNSPECIFIED_DOMAIN:
        variable, body, *other_args = node.args
        items = (item for part in walk(body) if is_op(part, "and") for item in part.args)
        candidates = (item for item in dict.fromkeys(items) if is_variable(item) and item != variable)
        yield from (node.with_args((candidate, body, *other_args)) for candidate in candidates)


def _iter_enclosing_sums(site: MutationSite) -> Iterator[BinderView]:
    return (as_binder(ancestor) for ancestor in site.ancestors if is_op(ancestor, "sum"))


def _mutate_transposes(site: MutationSite) -> Iterator[Expr]:
    node = site.node
    if is_op(node, "transpose", "prime"):
        yield get_operand(node)
    if is_op(node, "prime") or (site.is_function and contains_op(site.relation, "prime", "deriv")):
        yield Op("prime", (node,))
    elif site.is_value and not is_op(node, "transpose") and site.mutation_context.has_arrays:
        if is_variable(node) or is_op(node, "pow"):
            yield node.T
        if isinstance(node, Op) and node.name == "mul":
            for left, right in combinations(range(len(node.args)), 2):
                factors = list(node.args)
                factors[left], factors[right] = factors[right], factors[left]
                yield node.with_args(tuple(factors))
            if is_op(node.args[-1], "transpose") and len(node.args) == 2:
                yield get_operand(node.args[1]) * node.args[0].T


def _mutate_powers(site: MutationSite) -> Iterator[Expr]:
    node = site.node
    if site.is_value and isinstance(node, Num) and is_op(site.parent, "mul") and node.value > 1:
        yield node**TWO
    if not site.is_value or isinstance(node, Num):
        return
    if is_op(node, "pow", "sqrt", "abs", "log", "exp"):
        yield node.args[0]
    if not is_op(node, "neg", "mul") and not (is_op(site.parent, "pow") and site.position[-1] == 0):
        yield from (node**TWO, node ** make_number(-1))
        if len(site.position) > 1 and not is_op(node, "call", "prob"):
            yield Op("sqrt", (node,))
        if is_variable(node):
            yield abs(node)
        if is_op(node, "prob", "call"):
            yield Op("log", (node,))
        if is_op(site.parent, "mul", "div", "neg"):
            yield from (node**count for count in site.sizes if count != node)
    if is_op(node, "mul") and is_op(site.parent, "sqrt", "log", "mul"):
        yield from (node**count for count in site.sizes)
    if is_op(node, "mul") and is_op(site.parent, "mul"):
        yield node ** make_number(-1)
    if is_op(node, "mul") and is_op(site.parent, "div"):
        yield Op("sqrt", (node,))
    if is_op(node, "pow") and get_rational((power := as_power(node)).exponent) is not None:
        yield from (power.base ** _scale_fraction(count, power.exponent) for count in site.sizes)
    if is_op(node, "mul") and len(node.args) > 1 and isinstance(node.args[0], Num):
        yield mul(node.args[1] ** node.args[0], *node.args[2:])
    if is_op(node, "pow") and isinstance((power := as_power(node)).exponent, Num):
        yield power.exponent * power.base
    if is_op(node, "mul") and len(node.args) > 2:
        yield from (mul(*node.args[:-1]) ** count * node.args[-1] for count in site.sizes)
    if isinstance(node, Op) and node.name in ("mul", "add") and len(node.args) == 2:
        yield Op("add" if node.name == "mul" else "mul", node.args)


def _scale_fraction(count: Expr, fraction: Expr) -> Expr:
    """Return `count` times `fraction` with `count` in the numerator, such as `n/2` for `n` and `1/2`."""
    if is_op(fraction, "neg"):
        return -_scale_fraction(count, get_operand(fraction))
    if not is_op(fraction, "div"):
        return fraction * count
    numerator, denominator = fraction.args
    return simplify_root(count * numerator) / denominator


def _mutate_grouping(site: MutationSite) -> Iterator[Expr]:
    """Yield `site.node` with the scope of a power or a factor widened or narrowed."""
    match site.node if site.is_value else None:
        case Op("pow", (Op("expect" | "log" | "sum") as inner_op, exponent)):
            index = inner_op.name == "sum"
            yield replace_subterm(inner_op, (index,), inner_op.args[index] ** exponent)
        case Op("expect" | "log" | "sum") as outer_op if is_op(body := outer_op.args[outer_op.name == "sum"], "pow"):
            base, exponent = body.args
            yield replace_subterm(outer_op, (outer_op.name == "sum",), base) ** exponent
        case Op("pow", (Op("add", (*leading_part, last_term)), exponent)):
            yield add(
                *leading_part, -(get_operand(last_term) ** exponent) if is_op(last_term, "neg") else last_term**exponent
            )
        case Op("mul", (*factors, Op("add", (leading_part, *other_args)))):
            yield add(mul(*factors, leading_part), *other_args)
        case Op("add", (*leading_part, Op("pow", (base, exponent)))):
            yield add(*leading_part, base) ** exponent
        case Op("add", (*leading_part, Op("neg", (Op("pow", (base, exponent)),)))):
            yield add(*leading_part, -base) ** exponent
    match site.node if site.is_value else None:
        case Op("add", (Op("mul", (factor, *leading_part)), *other_args)):
            yield factor * add(mul(*leading_part), *other_args)
        case Op("add", (Op("div", (numerator, denominator)), *other_args)):
            yield from (numerator / add(denominator, *other_args), add(numerator, *other_args) / denominator)
        case Op("neg", (variable,)) if is_variable(variable):
            yield abs(variable)


def _mutate_numbers(site: MutationSite) -> Iterator[Expr]:
    """Yield `site.node` with an off-by-one error or an incorrect factor of two corrected."""
    node = site.node
    is_argument = site.is_value and is_op(site.parent, "call", "pow", *ELEMENTWISE_OPS) and not is_op(node, "neg")
    if (site.is_term or is_argument) and get_rational(get_operands(node, "mul")[0]) is None:
        yield from (TWO * node, ONE / TWO * node)
    if site.is_value and is_op(site.parent, "erf", "erfc", "normal_cdf"):
        yield from (node / Op("sqrt", (TWO,)), node * Op("sqrt", (TWO,)))
    if is_op(node, "mul", "div") and site.is_value:
        numerals = [
            index
            for index, part in enumerate(node.args)
            if get_rational(part) is not None and (index or is_op(node, "mul"))
        ]
        yield from (mul(*node.args[:index], *node.args[index + 1 :]) for index in numerals)
    if is_op(site.parent, "index"):
        return
    if isinstance(node, Num) and not node.decimal_digit_count:
        nearby_values = (node.value + 1, node.value - 1, node.value * 2, node.value / 2)
        yield from (make_number(value) for value in nearby_values if value.denominator == 1)
    elif isinstance(node, Sym) or is_op(node, "add"):
        is_count_operand = site.is_value and is_op(site.parent, "pow", "binom", "gamma", "factorial", "div", "call")
        is_count_operand |= site.is_value and node in site.sizes
        if is_count_operand and not getattr(node, "is_bold", False):
            yield from (add_integer(node, 1), add_integer(node, -1))


def _mutate_factors(site: MutationSite) -> Iterator[Expr]:
    node = site.node
    if site.is_value and is_op(node, "mul", "add"):
        constructor = mul if is_op(node, "mul") else add
        yield from (constructor(*node.args[:index], *node.args[index + 1 :]) for index in range(len(node.args)))
    if site.is_value and is_op(node, "div"):
        yield as_quotient(node).numerator
    if site.is_value and is_op(node, "add") and len(node.args) > 2:
        yield from (
            add(*node.args[:index], mul(*node.args[index : index + 2]), *node.args[index + 2 :])
            for index in range(len(node.args) - 1)
        )
    if site.is_term:
        candidates = (term for side in site.relation.args for term in get_operands(side, "add") if is_op(term, "mul"))
        yield from (term.args[0] * node for term in candidates if is_op(term.args[0], "div") and term != node)
        for variable in dict.fromkeys((*site.variables, *site.sizes)):
            is_array = (symbol := get_base_symbol(variable)) is not None and symbol.is_bold
            if variable != node:
                yield from (
                    (variable * node, node * variable, variable.T * node)
                    if is_array
                    else (variable * node, node / variable)
                )


def _mutate_variables(site: MutationSite) -> Iterator[Expr]:
    node, is_in_index = site.node, is_op(site.parent, "index", "delta")
    if (
        isinstance(ancestor := site.parent, Op)
        and ancestor.name in ("index", "call", "prime", "prob")
        and not site.position[-1]
    ):
        if not isinstance(node, Sym):
            return
        heads = (part.args[0] for part in walk(site.relation) if is_op(part, ancestor.name, "prime"))
        yield from (candidate for candidate in dict.fromkeys(heads) if candidate != node and isinstance(candidate, Sym))
    elif is_op(site.parent, "index"):
        yield from (add_integer(node, step) for step in (1, -1) if not (node == ZERO and step < 0))
    if is_op(node, "prob") and site.is_value and len(site.position) > 1:
        yield from (
            candidate
            for candidate in dict.fromkeys(walk(site.relation))
            if is_op(candidate, "prob") and candidate != node
        )
    if isinstance(node, Num) and site.is_value:
        yield from site.sizes
    is_in_domain = any(
        is_op(ancestor, *BINDER_OPS) and index == 2
        for ancestor, index in zip(site.ancestors, site.position, strict=True)
    )
    is_in_case_condition = any(
        is_op(ancestor, "cases") and index % 2 for ancestor, index in zip(site.ancestors, site.position, strict=True)
    )
    if is_in_case_condition or (is_in_domain and not is_op(site.parent, "range", "interval")):
        return
    if is_variable(node) and not (site.position[-1] == 0 and is_op(site.parent, "index", "call", "prob", *BINDER_OPS)):
        candidates: Iterable[Expr] = (*site.variables, *site.sizes)
        # The node is an event or a random variable, so a number cannot replace it.
        if is_op(site.parent, "and", "or", "not"):
            candidates = dict.fromkeys(
                item for part in walk(site.relation) if is_op(part, "and", "or", "not") for item in part.args
            )
        yield from (
            candidate
            for candidate in candidates
            if candidate != node and (isinstance(candidate, Sym) or not is_in_index)
        )
    if len(site.position) == 1 or (is_op(site.parent, "div") and site.is_value):
        free_variables = [
            variable for variable in get_free_variables(node) if variable not in site.mutation_context.indices
        ][:8]
        yield from (substitute(node, {left: right, right: left}) for left, right in combinations(free_variables, 2))


def _mutate_complements(site: MutationSite) -> Iterator[Expr]:
    """Yield `site.node` with a probability `p` and `1 - p` exchanged, or with a factor `1 - p` inserted."""
    node = site.node
    match node:
        case Op("add", (Num(1), Op("neg", (proportion,)))) if site.is_value:
            yield proportion
        case Num(value) if 0 < value < 1 and site.is_value:
            yield Num(1 - value, node.decimal_digit_count)
        case _ if site.is_value and len(site.position) > 1 and _is_probability_like(node):
            yield ONE - node
            if is_op(site.parent, "mul") and site.position[-1] == len(site.parent.args) - 1:
                yield node * (ONE - node)


def _is_probability_like(node: Expr) -> bool:
    symbol = get_base_symbol(as_power(node).base if is_op(node, "pow") else node)
    has_probability_name = symbol is not None and symbol.base_name in COMPLEMENTABLE_BASE_NAMES and not symbol.is_bold
    return has_probability_name or is_op(node, "prob", "sigmoid", "normal_cdf")


def _insert_terms(site: MutationSite) -> Iterator[Expr]:
    """Yield `site.node` with a missing term added or subtracted."""
    node = site.node
    is_exponent = is_op(site.parent, "pow") and site.position[-1] == 1 and get_rational(node) is None
    if not site.is_value or not (len(site.position) == 1 or is_op(node, "add") or is_exponent):
        return
    for term in (*filter(None, map(_find_cross_term, walk(site.relation))), ONE, *site.variables):
        yield from (add(node, term), add(node, -term))


def _insert_subterms(site: MutationSite) -> Iterator[Expr]:
    """Yield `site.node` with a missing compound factor inserted, or a variable replaced by a subterm
    that contains it.
    """
    node = site.node
    if site.is_value and is_variable(node):
        yield from (subterm for subterm in site.subterms if node in subterm.args)
    if site.is_term and not is_op(site.parent, "exp"):
        yield from (replacement for subterm in site.subterms for replacement in (subterm * node, node / subterm))


def _find_cross_term(expr: Expr) -> Expr | None:
    """Return the cross term of `expr` if it is a square, a variance or the probability of a union, or `None`."""
    match expr:
        case Op("pow" | "var" as op_name, (Op("add", terms), *other_args)):
            first, second, *_ = (get_operand(part) if is_op(part, "neg") else part for part in terms)
            return TWO * (Op("cov", (first, second, *other_args)) if op_name == "var" else first * second)
        case Op("prob", (measure, Op("and", (Op("or", events),)), conditions)):
            return Op("prob", (measure, make_conjunction(*events), conditions))
    return None


_MUTATOR_BY_KIND: dict[str, Callable[[MutationSite], Iterator[Expr]]] = {
    "sign": _mutate_signs,
    "range": _mutate_ranges,
    "inversion": _mutate_inversions,
    "index": _mutate_indices,
    "condition": _mutate_conditions,
    "transpose": _mutate_transposes,
    "number": _mutate_numbers,
    "power": _mutate_powers,
    "bracket": _mutate_grouping,
    "complement": _mutate_complements,
    "factor": _mutate_factors,
    "name": _mutate_variables,
    "term": _insert_terms,
    "piece": _insert_subterms,
}
