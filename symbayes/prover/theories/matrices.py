"""Non-commutative products: transposes, inverses, traces, determinants and block matrices."""

from collections.abc import Hashable, Sequence
from typing import cast

from symbayes.analysis import Shape, add_integer
from symbayes.expr import ONE, Expr, add
from symbayes.prover.normal_form import ArrayFactors, Atom, NormalForm, UndecidedError, get_sort_key
lazy from symbayes.prover.engine import Prover

BlockSizes = tuple[Expr, ...]
"""The sizes of the blocks along one axis of a block matrix; 1 for a scalar entry."""
BlockGrid = list[list[NormalForm]]

MAX_CLEARED_INVERSE_COUNT = 3
_SELECTOR_KINDS = ("unit", "basis")
_SYMMETRIC_KINDS = ("var", "hessian")


class MatrixTheory:
    """The normal forms of matrix operations, and the assumed matrix equations."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.budget, self.rules, self.ring, self.signs = prover.budget, prover.rules, prover.ring, prover.signs
        self.functions, self.sums = prover.functions, prover.sums
        self.symmetric_matrices: dict[Atom, NormalForm | None] = {}
        """The symmetric matrices and families of matrices, each with the range of its index if the
        range is specified.
        """
        self._rewrite_rules: dict[Atom, dict[ArrayFactors, NormalForm]] = {}
        self._has_equations = False
        self._transpose_cache: dict[Atom, NormalForm] = {}

    def register_rules(self) -> None:
        self.rules.atom_rules.update(
            dict.fromkeys(("transpose", "inverse", "dot", "trace", "det"), self._simplify_atom)
        )

    def _simplify_atom(self, kind: str, args: Sequence[NormalForm], tag: Hashable, _: Shape) -> NormalForm:
        match kind:
            case "transpose":
                return self.transpose(args[0])
            case "inverse":
                return self.inverse(args[0])
            case "dot":
                return self.ring.multiply_forms(args)
        return (self.trace if kind == "trace" else self.det)(args[0], cast(Expr, tag))

    def make_array_product(self, arrays: ArrayFactors) -> NormalForm:
        return NormalForm(self.ring, {((), arrays): 1})

    def add_rewrite_rule(self, difference: NormalForm) -> None:
        """Add a rule that replaces the longest product in the matrix equation `difference = 0` by the other terms."""
        if coefficients := self.ring.group_by_arrays(difference):
            leading_product = max(coefficients, key=_get_length_key)
            if leading_product and self.signs.is_nonzero(coefficients[leading_product]):
                self._has_equations = True
                self._rewrite_rules.setdefault(leading_product[0], {})[leading_product] = (
                    self.make_array_product(leading_product) - difference / coefficients[leading_product]
                )

    def multiply_arrays(self, left: ArrayFactors, right: ArrayFactors) -> NormalForm:
        """Return the product of `left` and `right`, with the rewrite rules applied and dot products extracted."""
        arrays = left + right
        self.budget.consume_cost(len(arrays))
        for array_index, array in enumerate(arrays):
            if array_index and _are_matching_selectors(arrays[array_index - 1], array):
                is_same_block = arrays[array_index - 1].args[0] == array.form
                return (
                    self.multiply_arrays(arrays[: array_index - 1], arrays[array_index + 1 :])
                    if is_same_block
                    else self.ring.zero
                )
            for pattern, value in self._rewrite_rules.get(array, {}).items():
                if arrays[array_index : array_index + len(pattern)] == pattern:
                    return (
                        self.make_array_product(arrays[:array_index])
                        * value
                        * self.make_array_product(arrays[array_index + len(pattern) :])
                    )
        start_index = None
        for array_index, array in enumerate(arrays):
            if array.shape[0] == ONE:
                start_index = array_index
            elif array.shape[1] == ONE and start_index is not None:
                return self.dot(arrays[start_index : array_index + 1]) * self.multiply_arrays(
                    arrays[:start_index], arrays[array_index + 1 :]
                )
        return self.make_array_product(arrays)

    def dot(self, arrays: ArrayFactors) -> NormalForm:
        """Return the product `arrays` from a row to a column, which is a scalar and so equals its transpose."""
        if self.prover.options.expands_entries or _selects_entry(arrays):
            return self.prover.entries.compute_product_entry(arrays, [])
        transposed_tail, transposed_head = (
            self.transpose(self.make_array_product(arrays[1:])),
            self.transpose(arrays[0].form),
        )
        if len(transposed_tail.terms) == len(transposed_head.terms) == 1:
            [((powers, left_arrays), number)], [((other_powers, right_arrays), other_number)] = (
                transposed_tail.terms.items(),
                transposed_head.terms.items(),
            )
            if left_arrays + right_arrays < arrays and len(left_arrays + right_arrays) == len(arrays):
                return (
                    self.ring.make_monomial(powers, number * other_number)
                    * self.ring.make_monomial(other_powers)
                    * self.multiply_arrays(left_arrays, right_arrays)
                )
        return self.ring.make_atom("dot", *(array.form for array in arrays)).form

    def transpose(self, form: NormalForm) -> NormalForm:
        return self.ring.add(
            coefficient * self.ring.multiply_forms(map(self._transpose_atom, reversed(arrays)))
            for arrays, coefficient in self.ring.group_by_arrays(form).items()
        )

    def _transpose_atom(self, array: Atom) -> NormalForm:
        if array.kind == "transpose":
            return array.args[0]
        if self.is_symmetric_atom(array):
            return array.form
        if array not in self._transpose_cache:
            if array.kind == "inverse":
                result = self.inverse(self.transpose(array.args[0]))
            elif array.kind == "sum":
                body, variables = self.ring.open_binder(array)
                result = self.sums.sum_over_variables(self.transpose(body), *variables)
            elif array.kind == "mean":
                result = self.ring.apply_operator("mean", [self.transpose(array.args[0]), array.args[1]])
            else:
                result = self.ring.make_atom("transpose", array.form, shape=array.shape[::-1]).form
            self._transpose_cache[array] = result
        return self._transpose_cache[array]

    def is_symmetric_atom(self, array: Atom) -> bool:
        if array in self.symmetric_matrices or array.kind in _SYMMETRIC_KINDS:
            return True
        if array.kind == "index" and (family := array.args[0].atom) and family in self.symmetric_matrices:
            return self.sums.is_member(array.args[1], self.symmetric_matrices[family])
        return array.kind == "diag" and _is_square(array) and len(array.args) == 1 and not array.tag

    def inverse(self, form: NormalForm) -> NormalForm:
        """Return the inverse of `form` where it exists. A product of square matrices is invertible only if each factor
        is.
        """
        coefficients = self.ring.group_by_arrays(self.ring.canonicalize_form(form))
        leading_product = max(coefficients, key=_get_length_key, default=())
        if not leading_product:
            return self.ring.invert_scalar(form)
        if not _is_square(*leading_product):
            raise UndecidedError("only a square matrix has an inverse")
        if (block_sizes := self._find_block_sizes(form)) and set(block_sizes) == {ONE}:
            det, grid = self._run_gauss_jordan_elimination(self._extract_blocks(form, block_sizes))
            if not det:
                raise UndecidedError("the matrix is singular")
            return self.build_block_matrix(grid, block_sizes, block_sizes)
        monic_form = self.ring.canonicalize_form(form / self.signs.require_safe_divisor(coefficients[leading_product]))
        if (
            len(coefficients) == 1
            and len(leading_product) > 1
            and (split_index := _get_square_prefix_length(leading_product))
        ):
            return (
                self.inverse(self.make_array_product(leading_product[split_index:]))
                * self.inverse(self.make_array_product(leading_product[:split_index]))
                / coefficients[leading_product]
            )
        if monic_form.kind == "inverse":
            return leading_product[0].args[0] / coefficients[leading_product]
        array = self.ring.make_atom(
            "inverse", monic_form, shape=(leading_product[0].shape[0], leading_product[-1].shape[1])
        )
        if (array, *leading_product) not in self._rewrite_rules.get(array, {}):
            remainder = monic_form - self.make_array_product(leading_product)
            left_inverse_value, right_inverse_value = 1 - array.form * remainder, 1 - remainder * array.form
            self._rewrite_rules.setdefault(array, {})[array, *leading_product] = left_inverse_value
            self._rewrite_rules.setdefault(leading_product[0], {})[*leading_product, array] = right_inverse_value
        return array.form / coefficients[leading_product]

    def trace(self, form: NormalForm, dimension: Expr) -> NormalForm:
        if dimension == ONE:
            return form
        if self.prover.options.expands_entries:
            return self.prover.entries.expand_trace(form, dimension)
        coefficients = self.ring.group_by_arrays(form).items()
        return self.ring.add(
            coefficient
            * (self._compute_product_trace(arrays) if arrays else self.prover.normalizer.normalize_expr(dimension))
            for arrays, coefficient in coefficients
        )

    def _compute_product_trace(self, arrays: ArrayFactors) -> NormalForm:
        """Return the trace of the minimal rotation of `arrays` or of their transpose, unless a rotation simplifies."""
        if len(arrays) == 1 and arrays[0].kind == "sum":
            body, variables = self.ring.open_binder(arrays[0])
            return self.sums.sum_over_variables(self.trace(body, arrays[0].shape[0]), *variables)
        transposed_form = self.transpose(self.make_array_product(arrays))
        transposed_products = [
            product_arrays
            for _, product_arrays in transposed_form.terms
            if transposed_form == self.make_array_product(product_arrays) and len(product_arrays) == len(arrays)
        ]
        rotations = []
        for candidate in (arrays, *transposed_products):
            for split_index in range(len(candidate)):
                rotations.append(candidate[split_index:] + candidate[:split_index])
                if split_index and (
                    product := self.multiply_arrays(candidate[split_index:], candidate[:split_index])
                ) != self.make_array_product(rotations[-1]):
                    return self.trace(product, candidate[split_index].shape[0])
        min_rotation = min(rotations)
        return self.ring.make_atom("trace", self.make_array_product(min_rotation), tag=min_rotation[0].shape[0]).form

    def det(self, form: NormalForm, dimension: Expr) -> NormalForm:
        coefficients = self.ring.group_by_arrays(self.ring.canonicalize_form(form))
        leading_product = max(coefficients, key=_get_length_key, default=())
        if not leading_product:
            return self.functions.power(form, self.prover.normalizer.normalize_expr(dimension))
        if (block_sizes := self._find_block_sizes(form)) and set(block_sizes) == {ONE}:
            return self._run_gauss_jordan_elimination(self._extract_blocks(form, block_sizes))[0]
        if (result := self._find_det_by_pivot(form, block_sizes, dimension)) is not None:
            return result
        scale, monic_form = (
            self.functions.power(coefficients[leading_product], self.prover.normalizer.normalize_expr(dimension)),
            self.ring.canonicalize_form(form / self.signs.require_safe_divisor(coefficients[leading_product])),
        )
        if (
            len(coefficients) == 1
            and len(leading_product) > 1
            and (split_index := _get_square_prefix_length(leading_product))
        ):
            return (
                scale
                * self.det(self.make_array_product(leading_product[:split_index]), dimension)
                * self.det(self.make_array_product(leading_product[split_index:]), dimension)
            )
        if monic_form.kind == "inverse":
            return scale / self.det(leading_product[0].args[0], dimension)
        if len(coefficients) == 2 and () in coefficients:  # Sylvester: det(cI + AB) is a power of c times det(cI + BA).
            split_index = min(
                range(len(leading_product)),
                key=lambda rotation_index: (
                    leading_product[rotation_index].shape[0] != ONE,
                    leading_product[rotation_index:] + leading_product[:rotation_index],
                ),
            )
            if split_index:
                shift, inner_dimension = (
                    self.signs.require_safe_divisor(coefficients[()]) / coefficients[leading_product],
                    leading_product[split_index].shape[0],
                )
                rotated_det = self.det(
                    self.multiply_arrays(leading_product[split_index:], leading_product[:split_index]) + shift,
                    inner_dimension,
                )
                return (
                    scale
                    * rotated_det
                    * self.functions.power(
                        shift,
                        self.prover.normalizer.normalize_expr(dimension)
                        - self.prover.normalizer.normalize_expr(inner_dimension),
                    )
                )
        return (
            scale
            * self.ring.make_atom(
                "det", min(monic_form, self.transpose(monic_form), key=get_sort_key), tag=dimension
            ).form
        )

    def _find_det_by_pivot(
        self, form: NormalForm, block_sizes: BlockSizes | None, dimension: Expr
    ) -> NormalForm | None:
        """Return the determinant of `form` by Schur's formula or the determinant lemma, or `None`. The pivot is a
        symbol, so it is invertible on a dense set.
        """
        if block_sizes and len(block_sizes) == 2:
            [pivot, upper_right], [lower_left, lower_right] = self._extract_blocks(form, block_sizes)
            if not upper_right or not lower_left or pivot.rational_value or self._is_unconstrained(pivot):
                complement = (
                    lower_right - lower_left * self.inverse(pivot) * upper_right
                    if upper_right and lower_left
                    else lower_right
                )
                return self.det(pivot, block_sizes[0]) * self.det(complement, block_sizes[1])
        elif len(form.terms) == 2:
            pivot, update = sorted(form.iter_summands(), key=lambda term: len(term.array_factors))
            if self._is_unconstrained(pivot) and any(array.shape[1] == ONE for array in update.array_factors):
                return self.det(pivot, dimension) * self.det(1 + self.inverse(pivot) * update, dimension)
        return None

    def _is_unconstrained(self, form: NormalForm) -> bool:
        return form.kind == "name" and form.has_arrays and not self._has_equations

    # A block matrix is the sum of its blocks, each between two selectors (atoms of kind `unit`) that position it.

    def _make_block_selectors(self, block_sizes: BlockSizes) -> list[NormalForm]:
        if len(block_sizes) == 1:
            return [self.ring.one]
        length = add_integer(add(*block_sizes), 0)
        return [
            self.ring.make_atom("unit", tag=(block_sizes, block_index), shape=(length, block_size)).form
            for block_index, block_size in enumerate(block_sizes)
        ]

    def build_block_matrix(self, grid: BlockGrid, row_sizes: BlockSizes, column_sizes: BlockSizes) -> NormalForm:
        """Return the matrix with the blocks `grid`, whose heights are `row_sizes` and whose widths are
        `column_sizes`.
        """
        right_selectors = [self.transpose(selector) for selector in self._make_block_selectors(column_sizes)]
        return self.ring.add(
            left * block * right
            for left, row in zip(self._make_block_selectors(row_sizes), grid, strict=True)
            for right, block in zip(right_selectors, row, strict=True)
        )

    def _find_block_sizes(self, form: NormalForm) -> BlockSizes | None:
        """Return the block sizes of the rows if each term of `form` is a block or a multiple of the identity, and else
        `None`.
        """
        candidates = {get_selector_blocks(arrays[0]) for _, arrays in form.terms if arrays}
        return candidates.pop() if len(candidates) == 1 else None

    def _extract_blocks(self, form: NormalForm, block_sizes: BlockSizes) -> BlockGrid:
        selectors = self._make_block_selectors(block_sizes)
        return [[row * right for right in selectors] for row in (self.transpose(left) * form for left in selectors)]

    def _run_gauss_jordan_elimination(self, grid: BlockGrid) -> tuple[NormalForm, BlockGrid]:
        """Return the determinant of `grid` and, unless the determinant is zero, the inverse of `grid`."""
        row_count = len(grid)
        rows = [
            [*row, *(self.ring.convert_to_form(int(i == j)) for j in range(row_count))] for i, row in enumerate(grid)
        ]
        det = self.ring.one
        for column_index in range(row_count):
            pivot_index = next(
                (i for i in range(column_index, row_count) if not self.ring.is_identically_zero(rows[i][column_index])),
                None,
            )
            if pivot_index is None:
                return self.ring.zero, []
            rows[column_index], rows[pivot_index] = rows[pivot_index], rows[column_index]
            det = self.ring.canonicalize_form(
                det * rows[column_index][column_index] * (1 if pivot_index == column_index else -1)
            )
            pivot_row = rows[column_index] = [
                self.ring.canonicalize_form(entry / self.signs.require_safe_divisor(rows[column_index][column_index]))
                for entry in rows[column_index]
            ]
            for i, row in enumerate(rows):
                if i != column_index and row[column_index]:
                    rows[i] = [
                        self.ring.canonicalize_form(entry - row[column_index] * pivot_entry)
                        for entry, pivot_entry in zip(row, pivot_row, strict=True)
                    ]
        return det, [row[row_count:] for row in rows]

    def is_zero_matrix(self, form: NormalForm, max_inverse_count: int = MAX_CLEARED_INVERSE_COUNT) -> bool:
        """Return whether the matrix `form` is zero. Up to `max_inverse_count` inverses at the ends of products are
        cleared, and a block matrix is tested block by block.
        """
        numerator = self.ring.clear_denominators(form)[0]
        products = [arrays for _, arrays in numerator.terms if arrays]
        if not products:
            return not numerator
        for end_index in (0, -1) if max_inverse_count else ():
            for array in dict.fromkeys(arrays[end_index] for arrays in products if arrays[end_index].kind == "inverse"):
                if self.is_zero_matrix(
                    numerator * array.args[0] if end_index else array.args[0] * numerator, max_inverse_count - 1
                ):
                    return True
        if block_sizes := next(filter(None, (get_selector_blocks(arrays[0]) for arrays in products)), None):
            rows = [self.transpose(selector) * numerator for selector in self._make_block_selectors(block_sizes)]
            return all(
                not _starts_with_selector(row, block_sizes) and self.is_zero_matrix(row, max_inverse_count)
                for row in rows
            )
        if any(arrays[-1].kind == "transpose" and arrays[-1].args[0].kind == "unit" for arrays in products):
            return self.is_zero_matrix(self.transpose(numerator), max_inverse_count)
        return self._are_opposite_inverses(numerator)

    def _are_opposite_inverses(self, form: NormalForm) -> bool:
        """Return whether `form` is an inverse minus a product of square matrices that has the same inverse."""
        products = sorted((arrays for _, arrays in form.terms), key=len)
        if (
            len(products) != 2
            or len(products[0]) != 1
            or products[0][0].kind != "inverse"
            or not all(map(_is_square, products[1]))
        ):
            return False
        return all(
            coefficient.rational_value for coefficient in self.ring.group_by_arrays(form).values()
        ) and not self.ring.add(map(self.inverse, form.iter_summands()))


def get_selector_blocks(array: Atom) -> BlockSizes | None:
    return cast(tuple[BlockSizes, int], array.tag)[0] if array.kind == "unit" else None


def _selects_entry(arrays: ArrayFactors) -> bool:
    """Return whether the dot product `arrays` starts or ends with a block selector or a basis vector."""
    first_array, last_array = arrays[0], arrays[-1]
    return last_array.kind in _SELECTOR_KINDS or (
        first_array.kind == "transpose" and first_array.args[0].kind in _SELECTOR_KINDS
    )


def _starts_with_selector(form: NormalForm, block_sizes: BlockSizes) -> bool:
    return any(arrays and get_selector_blocks(arrays[0]) == block_sizes for _, arrays in form.terms)


def _are_matching_selectors(left: Atom, right: Atom) -> bool:
    left_selector = left.args[0].atom if left.kind == "transpose" and right.kind == "unit" else None
    return left_selector is not None and get_selector_blocks(left_selector) == get_selector_blocks(right)


def _get_length_key(arrays: ArrayFactors) -> tuple[int, ArrayFactors]:
    return len(arrays), arrays


def _is_square(*arrays: Atom) -> bool:
    return arrays[0].shape[0] == arrays[-1].shape[1]


def _get_square_prefix_length(arrays: ArrayFactors) -> int:
    """Return the length of the shortest proper prefix of `arrays` that is square, or 0."""
    return next((split_index for split_index in range(1, len(arrays)) if _is_square(*arrays[:split_index])), 0)
