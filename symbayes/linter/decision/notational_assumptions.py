"""Assumptions that follow from notational conventions, such as a bar for the sample mean."""

from collections.abc import Iterator
from itertools import islice

from symbayes.analysis import Context, IndexRange, get_size_symbols
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    make_conjunction,
    walk,
)


def infer_notational_assumptions(claim: Expr, givens: Context) -> tuple[Expr, ...]:
    """Further givens, for the names that nothing defines."""
    whole = Op("all", (claim, *givens.assumptions))
    return tuple(
        given
        for find in (
            _infer_sample_means,
            _infer_total_counts,
            _infer_binary_supports,
            _infer_normal_density,
            _infer_noise_independence,
        )
        for given in find(whole, givens)
    )


def _infer_sample_means(whole: Expr, givens: Context) -> Iterator[Expr]:
    """Beside `x_1, ..., x_n`, a barred `x` is their mean."""
    for name in dict.fromkeys(filter(is_variable, walk(whole))):
        symbol = get_base_symbol(name)
        if symbol is None or symbol.accent != "bar" or givens.find_definition(name) or _is_indexed_base(name, whole):
            continue
        family = Sym(symbol.base_name, symbol.font)
        for index, span in _iter_index_ranges(whole):
            # The mean of a group keeps the index of its group.
            member = family[index] if name.args[1:] in ((), span.args[1:]) else family[*name.args[1:], index]
            if member in walk(whole):
                yield name.equals(Op("sum", (index, member, span)) / IndexRange(*span.args).length)
                break


def _infer_total_counts(whole: Expr, givens: Context) -> Iterator[Expr]:
    """Beside counts `N_1, ..., N_K`, a bare `N` is their total."""
    for total in (Sym("n"), Sym("N")):
        if (
            total in get_free_variables(whole)
            and total not in get_size_symbols(whole)
            and not givens.find_definition(total)
        ):
            runs = ((index, span) for index, span in _iter_index_ranges(whole) if total[index] in walk(whole))
            yield from (total.equals(Op("sum", (index, total[index], span))) for index, span in islice(runs, 1))


def _is_indexed_base(name: Expr, whole: Expr) -> bool:
    return any(is_op(node, "index") and node.args[0] == name for node in walk(whole))


def _infer_normal_density(whole: Expr, givens: Context) -> Iterator[Expr]:
    """Beside the normal distribution function, a small phi is its density."""
    functions = {node.args[0] for node in walk(whole) if is_op(node, "call") and not givens.find_definition(node)}
    for phi in (Sym("φ"), Sym("ϕ")) if contains_op(whole, "normal_cdf") else ():
        if phi in functions:
            yield Op("call", (phi, Sym("ξ"))).equals(Op("pdf", (Sym("ξ"), Op("normal", (ZERO, ONE)))))


def _infer_noise_independence(whole: Expr, givens: Context) -> Iterator[Expr]:
    """What is called independent, and of nothing in particular, is independent of all that has a law."""
    drawn = [given.args[0] for given in givens.get_assumptions_by_op("sim")]
    for lone in (
        given.args[0] for given in givens.get_assumptions_by_op("independent") if is_variable(*given.args[0].args[:1])
    ):
        if len(lone.args) == 1 and (others := [name for name in drawn if name not in lone.args]):
            yield Op("perp", (lone, make_conjunction(*others), EMPTY_CONJUNCTION))


def _iter_index_ranges(whole: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Each index with the finite range that it runs over."""
    for node in walk(whole):
        match node:
            case Op("sum" | "prod" | "seq", (index, _, span, *_)) | Op("in", (index, span)):
                if is_op(span, "range") and not is_op(span.args[1], "infinity"):
                    yield index, span


def _infer_binary_supports(whole: Expr, givens: Context) -> Iterator[Expr]:
    """A variable that is asked only for 0 and for 1, in a sum of probabilities, takes no other value."""
    values: dict[Expr, set[Expr]] = {}
    for side in (side for node in walk(whole) if is_op(node, "prob") for side in node.args[1:]):
        for item in side.args:
            name, value = item.args if is_op(item, "eq") else (item.args[0] if item.args else item, item)
            values.setdefault(name, set()).add(value)
    described = {given.args[0] for given in givens.get_assumptions_by_op("sim", "in", "eq")}
    for name, taken in values.items():
        if taken == {ZERO, ONE} and is_variable(name) and name not in described:
            yield Op("in", (name, Op("set", (ZERO, ONE))))
