"""Entries of arrays, which connect matrix notation to index notation; and definiteness."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

from symbayes.analysis import Shape
from symbayes.expr import ELEMENTWISE_OPS, ONE, Expr
from symbayes.prover.normal_form import ArrayFactors, Atom, NormalForm, UndecidedError, get_sort_key
from symbayes.prover.rules import apply_first_rule
from symbayes.prover.scopes import Scope
from symbayes.prover.theories.matrices import BlockSizes, get_selector_blocks
from symbayes.prover.theories.signs import (
    ANY_SIGN,
    NONNEGATIVE_SIGNS,
    POSITIVE_SIGNS,
    ZERO_SIGNS,
    SignSet,
    add_signs,
    get_bounds,
    multiply_signs,
)
lazy from symbayes.prover.engine import Prover

IndexForms = Sequence[NormalForm]


class EntryTheory:
    """The entries of arrays, and the assumed definiteness and rank of matrices."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.budget, self.rules, self.ring, self.signs = prover.budget, prover.rules, prover.ring, prover.signs
        self.functions, self.sums, self.matrices = prover.functions, prover.sums, prover.matrices
        self.definite_matrices: dict[NormalForm, SignSet] = {}
        """The signs of the eigenvalues of the symmetric matrices, and families of them, in the assumptions."""
        self.invertible_matrices: set[NormalForm] = set()
        self.full_rank_matrices: set[NormalForm] = set()
        """The matrices of full column rank."""

    def register_rules(self) -> None:
        self.rules.atom_rules["entry"] = lambda _kind, args, _tag, _shape: self.compute_entry(args[0], args[1:])
        self.rules.atom_sign_rules.update(dict.fromkeys(("dot", "trace", "det", "entry"), self._infer_atom_signs))

    def _get_axis_range(self, dimension: Expr) -> NormalForm:
        """Return the range of an index along `dimension`."""
        first_index = self.prover.normalizer.first_indices.get(dimension, 1)
        return self.sums.make_range(first_index, self.prover.normalizer.normalize_expr(dimension) + (first_index - 1))

    def expand_trace(self, form: NormalForm, dimension: Expr) -> NormalForm:
        """Return the trace of `form` as a sum of its diagonal entries."""
        index = self.ring.make_variable(self._get_axis_range(dimension))
        return self.sums.sum_over_variables(self.compute_entry(form, [index.form] * 2), index)

    def make_indices(self, shape: Shape) -> list[Atom]:
        """Return a fresh index variable for each axis of `shape` whose size is not 1."""
        return [self.ring.make_variable(self._get_axis_range(dimension)) for dimension in shape if dimension != ONE]

    def compute_entry(self, form: NormalForm, indices: IndexForms) -> NormalForm:
        """Return the entry of the array `form` at `indices`."""
        return self.ring.add(
            coefficient * self.compute_product_entry(arrays, indices)
            for arrays, coefficient in self.ring.group_by_arrays(form).items()
        )

    def compute_product_entry(self, arrays: ArrayFactors, indices: IndexForms) -> NormalForm:
        """Return the entry of the product `arrays` at `indices`, as a sum over the inner indices."""
        if not arrays:
            return self.functions.make_zero_indicator(indices[0] - indices[1]) if len(indices) == 2 else self.ring.one
        has_outer_index = (arrays[0].shape[0] != ONE, arrays[-1].shape[1] != ONE)
        if len(indices) != sum(has_outer_index):
            raise UndecidedError("an entry with the wrong number of indices")
        inner_indices = [self.make_indices((array.shape[1], ONE)) for array in arrays[:-1]]
        index_lists = [
            indices[: has_outer_index[0]],
            *([variable.form for variable in index_list] for index_list in inner_indices),
            indices[has_outer_index[0] :],
        ]
        factors = (
            self._compute_atom_entry(array, [*adjacent_indices[0], *adjacent_indices[1]])
            for array, adjacent_indices in zip(arrays, pairwise(index_lists), strict=True)
        )
        return self.sums.sum_over_variables(
            self.ring.multiply_forms(factors), *(variable for index_list in inner_indices for variable in index_list)
        )

    def _compute_atom_entry(self, array: Atom, indices: IndexForms) -> NormalForm:
        if definition := apply_first_rule(self.rules.entry_definition_rules, array, len(indices)):
            symbols, entry_expr = definition
            return self.prover.normalizer.normalize_expr(entry_expr, Scope(dict(zip(symbols, indices, strict=True))))
        args, is_vector = array.args, len(indices) == 1
        match array.kind:
            case "transpose":
                return self.compute_entry(args[0], indices[::-1])
            case "sum":
                body, variables = self.ring.open_binder(array)
                return self.sums.sum_over_variables(self.compute_entry(body, indices), *variables)
            case "mean":
                return self.ring.apply_operator("mean", [self.compute_entry(args[0], indices), args[1]])
            case "basis":
                return self.functions.make_zero_indicator(indices[0] - args[0])
            case "ones":
                return self.ring.one
            case "unit" if set(get_selector_blocks(array) or ()) == {ONE} and (
                bounds := get_bounds(self._get_axis_range(array.shape[0]))
            ):
                return self.functions.make_zero_indicator(
                    indices[0] - bounds[0] - cast(tuple[BlockSizes, int], array.tag)[1]
                )
            case "hadamard":
                return self.ring.multiply_forms(self.compute_entry(arg, indices) for arg in args)
            case "diag" if len(args) == 1 and args[0].has_arrays:
                if is_vector:
                    return self.compute_entry(args[0], [indices[0]] * 2)
                return self.functions.make_zero_indicator(indices[0] - indices[1]) * self.compute_entry(
                    args[0], indices[:1]
                )
            case "softmax" if is_vector:
                [index] = self.make_indices(array.shape)
                denominator = self.sums.sum_over_variables(
                    self.functions.exp(self.compute_entry(args[0], [index.form])), index
                )
                return self.functions.exp(self.compute_entry(args[0], indices)) / denominator
            case kind if kind in ELEMENTWISE_OPS and is_vector:
                return self.ring.apply_operator(kind, [self.compute_entry(args[0], indices)])
        if self.matrices.is_symmetric_atom(array):
            return self.ring.make_atom("entry", array.form, *sorted(indices, key=get_sort_key), tag="symmetric").form
        return self.ring.make_atom("entry", array.form, *indices).form

    def infer_definiteness(self, form: NormalForm) -> SignSet:
        """Return the signs of `x^T A x` for nonzero `x`, where `A` is `form`. A result other than `ANY_SIGN` implies
        that `A` is symmetric.
        """
        if not form.has_arrays:
            return self.signs.infer_signs(form)
        self.budget.consume_cost(5)
        signs = self.definite_matrices.get(form, ANY_SIGN) & self.signs.infer_signs_from_hints(form)
        if len(signs) > 1:
            terms = (
                multiply_signs((self.signs.infer_signs(coefficient), self._infer_product_definiteness(arrays)))
                for arrays, coefficient in self.ring.group_by_arrays(form).items()
            )
            signs &= add_signs(terms)
        return signs - ZERO_SIGNS if signs != ANY_SIGN and form in self.invertible_matrices else signs or ANY_SIGN

    def _infer_product_definiteness(self, arrays: ArrayFactors) -> SignSet:
        if not arrays:
            return POSITIVE_SIGNS
        if (signs := self.definite_matrices.get(self.matrices.make_array_product(arrays))) is not None:
            return signs
        if len(arrays) > 1:
            signs = self.infer_congruence_signs([array.form for array in arrays])
            return (
                signs - ZERO_SIGNS
                if signs != ANY_SIGN and self.matrices.make_array_product(arrays) in self.invertible_matrices
                else signs
            )
        array = arrays[0]
        match array.kind:
            case "inverse" if (signs := self.infer_definiteness(array.args[0])) != ANY_SIGN:
                return signs - ZERO_SIGNS
            case "sum":
                return self.signs.infer_sum_signs(
                    self.infer_definiteness(array.args[0]), self.ring.get_bound_variables(array)
                )
            case "mean" if self.infer_definiteness(array.args[0]) <= NONNEGATIVE_SIGNS:
                return NONNEGATIVE_SIGNS
            case "diag" if len(array.args) == 1 and self.matrices.is_symmetric_atom(array) and array.args[0].has_arrays:
                index = self.make_indices(array.shape)[0].form
                signs = self.signs.infer_signs(self.compute_entry(array.form, [index, index]))
                return signs if signs <= NONNEGATIVE_SIGNS else ANY_SIGN
            case "index":
                return self.definite_matrices.get(array.args[0], ANY_SIGN)
        return NONNEGATIVE_SIGNS if array.kind == "var" else ANY_SIGN

    def infer_congruence_signs(self, factors: Sequence[NormalForm]) -> SignSet:
        """Return the definiteness of the product of `factors` if it is a congruence such as `B^T A B`."""
        if len(factors) < 2:
            return self.infer_definiteness(self.ring.multiply_forms(factors))
        if (
            self.matrices.transpose(factors[0]) != factors[-1]
            or (middle_signs := self.infer_congruence_signs(factors[1:-1])) == ANY_SIGN
        ):
            return ANY_SIGN
        return middle_signs if self._is_injective(factors[-1]) else middle_signs | ZERO_SIGNS

    def _is_injective(self, form: NormalForm) -> bool:
        if not form.has_arrays:
            return self.signs.is_nonzero(form)
        if form in self.full_rank_matrices:
            return True
        return (
            form in self.invertible_matrices
            or self.matrices.transpose(form) in self.invertible_matrices
            or form.kind == "inverse"
        )

    def is_invertible(self, form: NormalForm, dimension: Expr) -> bool:
        if self._is_injective(form) or 0 not in self.infer_definiteness(form):
            return True
        coefficients = self.ring.group_by_arrays(form)
        if (
            len(coefficients) == 1
            and len(arrays := next(iter(coefficients))) > 1
            and all(array.shape[0] == dimension for array in arrays)
        ):
            return self.signs.is_nonzero(coefficients[arrays]) and all(
                self.is_invertible(array.form, dimension) for array in arrays
            )
        return self.signs.is_nonzero(self.matrices.det(form, dimension))

    def _infer_atom_signs(self, atom: Atom) -> SignSet:
        if atom.kind == "dot":
            return self.infer_congruence_signs(atom.args)
        if atom.kind == "trace":
            return self.infer_definiteness(atom.args[0])
        if atom.kind == "det":
            signs = self.infer_definiteness(atom.args[0])
            signs = signs if signs <= NONNEGATIVE_SIGNS else ANY_SIGN
            return signs - ZERO_SIGNS if self._is_injective(atom.args[0]) else signs
        if atom.kind == "entry" and len(atom.args) == 3 and atom.args[1] == atom.args[2]:
            return self.infer_definiteness(atom.args[0])
        return ANY_SIGN
