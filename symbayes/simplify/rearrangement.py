"""Convert a normal form to a readable tree: expanded, factored, or over one denominator."""

from collections.abc import Callable
from fractions import Fraction
from itertools import takewhile
from typing import cast

from symbayes.analysis import Context, ShapeInference
from symbayes.expr import (
    BINDER_OPS,
    ONE,
    OPERATORS,
    TWO,
    Expr,
    Num,
    Op,
    SymbayesError,
    count_nodes,
    get_rational,
    is_op,
    make_number,
    mul,
    walk,
)
from symbayes.expr.views import get_operand
from symbayes.prover.api import EMPTY_CONTEXT
from symbayes.prover.denormalization import add_terms_positive_first
from symbayes.prover.engine import LogicLevel, Prover
from symbayes.prover.normal_form import ArrayFactors, Atom, AtomPowers, NormalForm, RationalNumber, UndecidedError
from symbayes.prover.scopes import Scope

_ARITHMETIC_OPS = ("add", "neg", "mul", "div", "transpose", "inner", "identity", "zeros")
_OPAQUE_OPS = OPERATORS.keys() - _ARITHMETIC_OPS


def expand_expr(expr: Expr, context: Context = EMPTY_CONTEXT) -> Expr:
    """Return `expr` with products and powers of sums expanded, except inside functions and symbolic sums."""
    return _rearrange_expr(
        expr, context, lambda rearranger, is_matrix: rearranger.build_expanded_tree(rearranger.root_form, is_matrix)
    )


def factor_expr(expr: Expr, context: Context = EMPTY_CONTEXT) -> Expr:
    """Return `expr` as a quotient of irreducible factors, or for arrays, with common left and right
    factors extracted.
    """
    return _rearrange_expr(
        expr, context, lambda rearranger, is_matrix: rearranger.build_factored_tree(rearranger.root_form, is_matrix)
    )


def combine_fractions(expr: Expr, context: Context = EMPTY_CONTEXT) -> Expr:
    """Return `expr` as one fraction in lowest terms, with an expanded numerator."""
    return _rearrange_expr(
        expr, context, lambda rearranger, is_matrix: rearranger.build_fraction(rearranger.root_form, is_matrix)
    )


def _rearrange_expr(expr: Expr, context: Context, build_expr: Callable[[Rearranger, bool], Expr]) -> Expr:
    """Return the result of `build_expr`, or `expr` if it cannot be rearranged."""
    try:
        shapes = ShapeInference(context, expr)
        rearranger = Rearranger(context, shapes, expr)
        return build_expr(rearranger, not shapes.is_scalar(expr))
    except UndecidedError, SymbayesError, RecursionError:
        return expr


class Rearranger:
    """A normalizer of arithmetic only. Any other node is an opaque atom that is converted back unchanged."""

    def __init__(self, context: Context, shapes: ShapeInference, expr: Expr) -> None:
        prover = Prover(context, shapes, LogicLevel.ALGEBRA)
        prover.assumptions.assert_assumptions()
        prover.rules.operator_rules.update(dict.fromkeys(_OPAQUE_OPS, self._normalize_opaque_node))
        self.ring, self.signs = prover.ring, prover.signs
        self.matrices, self.normalizer = prover.matrices, prover.normalizer
        self._node_indices = {node: node_index for node_index, node in reversed(list(enumerate(walk(expr))))}
        self.root_form = self.normalizer.normalize_expr(expr)
        self._source_sums = {
            self.normalizer.normalize_expr(node): node
            for node in reversed(self._list_arithmetic_nodes(expr))
            if is_op(node, "add")
        }

    def _list_arithmetic_nodes(self, expr: Expr) -> list[Expr]:
        operands = expr.args if is_op(expr, *_ARITHMETIC_OPS, "pow") else ()
        return [expr, *(node for arg in operands for node in self._list_arithmetic_nodes(arg))]

    def _normalize_opaque_node(self, expr: Op, scope: Scope) -> NormalForm:
        match expr:
            case Op("pow", (Op("norm", (array,)), exponent)) if exponent == TWO and ONE in self.normalizer.get_shape(
                array
            ):
                return self.normalizer.normalize_expr(Op("inner", (array, array)), scope)
            case Op("pow", (base, exponent)) if (
                power := get_rational(exponent)
            ) is not None and power.denominator == 1:
                if len(set(self.normalizer.get_shape(base))) == 1:
                    return self.normalizer.normalize_expr(base, scope) ** int(power)
        return self.ring.make_atom("tree", tag=expr, shape=self.normalizer.get_shape(expr)).form

    def _build_atom(self, atom: Atom) -> Expr:
        match atom.kind:
            case "tree":
                return cast(Expr, atom.tag)
            case "name":
                return cast(tuple[Expr, str], atom.tag)[0]
            case "transpose":
                return self.build_expanded_tree(atom.args[0]).T
            case "inverse":
                return self._build_sum(atom.args[0]) ** -1
            case "dot":
                return mul(*map(self.build_expanded_tree, atom.args))
            case "trace":
                return Op("trace", (self.build_expanded_tree(atom.args[0]),))
        raise UndecidedError("this has no tree")

    def _build_sum(self, form: NormalForm) -> Expr:
        """Return the sum in the input that equals `form` if it is no longer than the expanded tree, and
        else that tree.
        """
        expanded_tree, source = self.build_expanded_tree(form), self._source_sums.get(form)
        return source if source is not None and count_nodes(source) <= count_nodes(expanded_tree) else expanded_tree

    def _orient_group(self, group: Atom, preferred_sign: int) -> tuple[int, Expr]:
        """Return a sign and `group` times that sign. Prefer the sign that the input uses, then the sign that makes
        `group` nonnegative, then `preferred_sign`.
        """
        form = group.args[0]
        has_mixed_signs = len({number > 0 for number in form.terms.values()}) == 2
        choices = (
            *(sign for sign in (1, -1) if form * sign in self._source_sums),
            *(sign for sign in (1, -1) if self.signs.is_nonnegative(form * sign)),
            *[preferred_sign] * (has_mixed_signs and preferred_sign != 0),
            1 if next(iter(self._sort_terms(form).values())) > 0 else -1,
        )
        return choices[0], self._build_sum(NormalForm(self.ring, self._sort_terms(form * choices[0])))

    def _get_source_index(self, atom: Atom) -> int:
        if atom.kind in ("tree", "name"):
            return self._node_indices.get(self._build_atom(atom), 0)
        return min(
            (self._get_source_index(inner_atom) for arg in atom.args for inner_atom in arg.iter_atoms()), default=0
        )

    def _sort_terms(self, form: NormalForm) -> dict[tuple[AtomPowers, ArrayFactors], RationalNumber]:
        """Sort the terms of `form` by the first occurrence of their atoms, with higher powers first
        and a number last.
        """

        def get_term_key(
            item: tuple[tuple[AtomPowers, ArrayFactors], RationalNumber],
        ) -> list[tuple[int, RationalNumber]]:
            (powers, arrays), _ = item
            return [
                *sorted(
                    [
                        *((self._get_source_index(atom), -power) for atom, power in powers),
                        *((self._get_source_index(atom), -1) for atom in arrays),
                    ]
                ),
                (10**9, 0),
            ]

        return dict(sorted(form.terms.items(), key=get_term_key))

    def build_term(self, coefficient: RationalNumber, powers: AtomPowers, arrays: ArrayFactors = ()) -> Expr:
        numerator_factors: list[Expr] = []
        denominator_factors: list[Expr] = []
        for atom, power in sorted(
            powers, key=lambda item: (item[1] > 0, _get_factor_rank(item[0]), self._get_source_index(item[0]))
        ):
            preferred_sign = (1 if coefficient > 0 else -1) if power == 1 else 0
            sign, base = (
                self._orient_group(atom, preferred_sign) if atom.kind == "group" else (1, self._build_atom(atom))
            )
            coefficient *= sign ** abs(int(power))
            (numerator_factors if power > 0 else denominator_factors).append(
                base if abs(power) == 1 else base ** make_number(abs(int(power)))
            )
        numerator, denominator = abs(Fraction(coefficient)).as_integer_ratio()
        numerator_factors[:0], denominator_factors[:0] = (
            [Num(numerator)] * (numerator != 1),
            [Num(denominator)] * (denominator != 1),
        )
        scalar = mul(*numerator_factors) / mul(*denominator_factors) if denominator_factors else mul(*numerator_factors)
        product = mul(*[scalar] * (scalar != ONE), *map(self._build_atom, arrays))
        return -product if coefficient < 0 else product

    def build_expanded_tree(self, form: NormalForm, is_matrix: bool = False) -> Expr:
        terms = [
            self.build_term(coefficient, powers, arrays)
            if arrays or not (is_matrix or form.has_arrays)
            else _multiply_signed_factors(self.build_term(coefficient, powers), Op("identity"))
            for (powers, arrays), coefficient in form.terms.items()
        ]
        return add_terms_positive_first(terms)

    def build_factored_tree(self, form: NormalForm, is_matrix: bool = False) -> Expr:
        if not form.has_arrays:
            coefficient, powers = self.ring.factorize_form(form)
            scalar = self.build_term(coefficient, tuple(powers.items()))
            return _multiply_signed_factors(scalar, Op("identity")) if is_matrix and coefficient else scalar
        coefficients = self.ring.group_by_arrays(form)
        prefix = _get_common_prefix(list(coefficients))
        suffix = _get_common_prefix([arrays[len(prefix) :][::-1] for arrays in coefficients])[::-1]
        content = abs(Fraction(self.ring.split_content(form)[0]))
        middle_form = (
            self.ring.add(
                coefficient * self.matrices.make_array_product(arrays[len(prefix) : len(arrays) - len(suffix)])
                for arrays, coefficient in coefficients.items()
            )
            / content
        )
        if len(form.terms) == 1:
            return self.build_expanded_tree(form)
        middle_expr = (
            self.build_expanded_tree(middle_form) if middle_form.has_arrays else self.build_factored_tree(middle_form)
        )
        if not middle_form.has_arrays:
            return _multiply_signed_factors(
                _multiply_signed_factors(self.build_term(content, ()), middle_expr),
                mul(*map(self._build_atom, (*prefix, *suffix))),
            )
        return _multiply_signed_factors(
            self.build_term(content, (), prefix), mul(middle_expr, *map(self._build_atom, suffix))
        )

    def build_fraction(self, form: NormalForm, is_matrix: bool) -> Expr:
        if is_matrix:
            return self.build_factored_tree(form, is_matrix)
        coefficient, powers = self.ring.factorize_form(form)
        denominator_factors = tuple((atom, -power) for atom, power in powers.items() if power < 0)
        denominator_expr = self.build_term(coefficient.denominator, denominator_factors)
        sign = -1 if is_op(denominator_expr, "neg") else 1
        numerator_factors = ((atom, power) for atom, power in powers.items() if power > 0)
        numerator = (
            self.ring.make_monomial(numerator_factors, coefficient.numerator * sign) if coefficient else self.ring.zero
        )
        numerator_expr = self._build_sum(NormalForm(self.ring, self._sort_terms(numerator)))
        denominator_expr = get_operand(denominator_expr) if sign < 0 else denominator_expr
        return (
            numerator_expr
            if denominator_expr == ONE
            else -(get_operand(numerator_expr) / denominator_expr)
            if is_op(numerator_expr, "neg")
            else numerator_expr / denominator_expr
        )


def _get_common_prefix(products: list[ArrayFactors]) -> ArrayFactors:
    return tuple(column[0] for column in takewhile(lambda item: len(set(item)) == 1, zip(*products, strict=False)))


def _get_factor_rank(atom: Atom) -> int:
    """Return the sort key of `atom` in a product: variables first, and a symbolic sum last, where it needs no
    parentheses.
    """
    if isinstance(atom.tag, Op) and atom.tag.name in BINDER_OPS:
        return 2
    return int(atom.kind in ("group", "dot"))


def _multiply_signed_factors(left: Expr, right: Expr) -> Expr:
    """Return `left right` with the sign in front and no factor 1."""
    if is_op(left, "neg"):
        return -_multiply_signed_factors(get_operand(left), right)
    if is_op(right, "neg"):
        return -_multiply_signed_factors(left, get_operand(right))
    return right if left == ONE else left if right == ONE else mul(left, right)
