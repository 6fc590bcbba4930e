"""Prove inequalities by cases, by completing a square, by squaring, or from instances of standard inequalities."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, permutations, product

from symbayes.analysis import SCALAR_SHAPE
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    Expr,
    Op,
    Sym,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
    make_op,
    walk,
)
from symbayes.expr.views import as_probability
from symbayes.prover.normal_form import NormalForm, UndecidedError
from symbayes.prover.normalizer import ORDER_RELATIONS
from symbayes.prover.theories.graphoids import iter_subsets
from symbayes.prover.theories.probability import get_density_variables
from symbayes.prover.theories.signs import NONNEGATIVE_SIGNS, ZERO_SIGNS, Fact, SignSet, may_be_complex
lazy from symbayes.prover.engine import Prover

MAX_CASE_DEPTH = 3
MAX_ENUMERATED_VARIABLE_COUNT = 3
"""The maximum number of events, or of variables in entropies, whose basic inequalities are all enumerated."""


class InequalitySolver:
    """Proves statements about the sign of a scalar."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.budget, self.ring, self.signs = prover.context, prover.budget, prover.ring, prover.signs
        self.normalizer, self.assumptions, self.equality = prover.normalizer, prover.assumptions, prover.equality
        self.independence, self.expectation = prover.independence, prover.expectation
        self.equations = prover.equations

    def prove_scalar_statement(self, statement: Expr) -> bool:
        """Return whether `statement` about the sign, the range or the integrality of a scalar is provable."""
        facts = self.assumptions.convert_to_facts(statement, self.normalizer.root_scope)
        if facts is None or all(map(self._prove_fact, facts)):
            return facts is not None
        if not is_op(statement, *ORDER_RELATIONS) or not (lemmas := self._instantiate_lemmas(statement)):
            return False
        with self.signs.assume_temporary_facts(*lemmas):
            return all(map(self.signs.entails_fact, facts))

    def is_consistent(self) -> bool:
        """Return `False` if the facts contradict each other or a standard inequality."""
        with self.signs.assume_temporary_facts(
            *(self._instantiate_lemmas(Op("all", self.context.assumptions)) if self.equations.solutions else ())
        ):
            return self.assumptions.are_facts_consistent()

    def is_constant(self, expr: Expr) -> bool:
        """Return whether `expr` depends on no random variable."""
        return self.independence.randomize_outcomes(
            self.normalizer.normalize_expr(expr), self.independence.probability_arguments
        ) == self.normalizer.normalize_expr(expr)

    def _prove_fact(self, fact: Fact) -> bool:
        if fact.signs is None:
            return self.signs.entails_fact(fact)
        return (
            self.equality.is_zero(fact.form)
            if fact.signs == ZERO_SIGNS
            else self._has_signs(fact.form, fact.signs, MAX_CASE_DEPTH)
        )

    def _has_signs(self, form: NormalForm, signs: SignSet, depth: int) -> bool:
        if self.signs.infer_signs(form) <= signs:
            return True
        if not depth or form.has_arrays or may_be_complex(form) or form.rational_value is not None:
            return False
        if signs <= NONNEGATIVE_SIGNS and (
            self._prove_signs_by_square_completion(form, signs, depth - 1)
            or self._prove_signs_by_squaring(form, signs, depth - 1)
        ):
            return True
        return self.equality.holds_in_all_cases(form, lambda case: self._has_signs(case, signs, depth - 1))

    def _prove_signs_by_square_completion(self, form: NormalForm, signs: SignSet, depth: int) -> bool:
        """Return whether `form` is proved to have `signs` by completing the square in one of its atoms."""
        for atom in dict.fromkeys(form.iter_atoms()):
            coefficients = form.group_by_power(atom)
            if {1, 2} <= coefficients.keys() <= {0, 1, 2} and self.signs.is_positive(coefficients[2]):
                return self._has_signs(
                    coefficients.get(0, self.ring.zero) - coefficients[1] * coefficients[1] / (4 * coefficients[2]),
                    signs,
                    depth + 1,
                )
        return False

    def _prove_signs_by_squaring(self, form: NormalForm, signs: SignSet, depth: int) -> bool:
        """Return whether `form` is proved to have `signs` by isolating a square root: `a >= b` if `a >= 0` and `a^2 >=
        b^2`.
        """
        for atom in dict.fromkeys(
            atom for atom in form.iter_atoms() if atom.kind == "root" and atom.args[0].rational_value is None
        ):
            root_free_part = form.group_by_power(atom).get(0, self.ring.zero)
            for larger_side, smaller_side in (
                (form - root_free_part, -root_free_part),
                (root_free_part, root_free_part - form),
            ):
                if self.signs.is_nonnegative(larger_side) and self._has_signs(
                    larger_side * larger_side - smaller_side * smaller_side, signs, depth
                ):
                    return True
        return False

    def _instantiate_lemmas(self, claim: Expr) -> list[Fact]:
        facts = []
        nodes = list(dict.fromkeys(walk(claim)))
        probabilities = [node for node in nodes if is_op(node, "prob")]
        lemmas = [
            lemma
            for node in nodes
            if self.normalizer.get_shape(node) == SCALAR_SHAPE
            for lemma in self._iter_node_lemmas(node)
        ]
        self.budget.consume_cost(len(probabilities) ** 2)
        lemmas += [lemma for pair in permutations(probabilities, 2) for lemma in _iter_gibbs_lemmas(*pair)]
        for lemma in (*lemmas, *self._iter_cell_probabilities(probabilities), *self._iter_shannon_lemmas(nodes)):
            with suppress(UndecidedError):
                facts.append(
                    Fact(self.equations.apply_solutions(self.normalizer.normalize_expr(lemma)), NONNEGATIVE_SIGNS)
                )
        return facts

    def _is_positive_expr(self, expr: Expr) -> bool:
        with suppress(UndecidedError):
            return self.signs.is_positive(self.equations.apply_solutions(self.normalizer.normalize_expr(expr)))
        return False

    def _iter_node_lemmas(self, node: Expr) -> Iterator[Expr]:
        """Yield expressions in `node` that are nonnegative where they are defined."""
        match node:
            case Op("exp", (x,)) | Op("pow", (Op("e"), x)):
                yield node - 1 - x
            case Op("log", (x,)) if self._is_positive_expr(x):
                yield from (x - 1 - node, node - 1 + 1 / x)
            case Op("kl", (_, Op("mul", factors))) if not _is_chain_factorization(factors):
                pass
            case Op("kl" | "mutual" | "var"):
                yield node
            case Op("prob", (measure, Op(_, (Op("ge" | "gt", (quantity, threshold)),)), conditions)) if measure in (
                Sym("P"),
                Sym("p"),
            ):
                # The inequalities of Chebyshev and Markov.
                if self._is_positive_expr(threshold) and self.is_constant(threshold):
                    yield make_op("expect", quantity**2, conditions, EMPTY_CONJUNCTION) / threshold**2 - node
                    yield make_op("expect", abs(quantity), conditions, EMPTY_CONJUNCTION) / threshold - node
            case Op("expect", (body, *other_args)):
                yield from self._iter_jensen_lemmas(body, lambda inner_expr: make_op("expect", inner_expr, *other_args))
                yield from self._iter_cauchy_schwarz_lemmas(
                    body, lambda inner_expr: make_op("expect", inner_expr, *other_args)
                )
            case Op("cov", (left, right, *other_args)):
                yield make_op("var", left, *other_args) * make_op("var", right, *other_args) - node**2
            case Op("sum", (index, body, *other_args)):
                yield from self._iter_cauchy_schwarz_lemmas(
                    body, lambda inner_expr: make_op("sum", index, inner_expr, *other_args)
                )
            case Op("mul", (Op("transpose", (left,)), right)) | Op("inner", (left, right)):
                if self.normalizer.get_shape(left) == self.normalizer.get_shape(right):
                    norm_product, inner_expr = (
                        make_op("norm", left) * make_op("norm", right),
                        make_op("inner", left, right),
                    )
                    yield from (norm_product**2 - inner_expr**2, norm_product - abs(inner_expr))

    def _iter_jensen_lemmas(self, body: Expr, make_mean: Callable[[Expr], Expr]) -> Iterator[Expr]:
        match body:
            case Op("exp", (x,)) | Op("pow", (Op("e"), x)):
                yield make_mean(body) - make_op("exp", make_mean(x))
            case Op("log", (x,)) if self._is_positive_expr(x):
                yield make_op("log", make_mean(x)) - make_mean(body)
            case Op("abs", (x,)):
                yield make_mean(body) - abs(make_mean(x))
            case Op("sqrt", (x,)):
                yield make_op("sqrt", make_mean(x)) - make_mean(body)
            case Op("div", (numerator, x)) if numerator == ONE and self._is_positive_expr(x):
                yield make_mean(body) - 1 / make_mean(x)

    def _iter_cauchy_schwarz_lemmas(self, body: Expr, make_sum: Callable[[Expr], Expr]) -> Iterator[Expr]:
        factors = get_operands(body, "mul")
        if len(factors) <= 2 and all(self.normalizer.get_shape(factor) == SCALAR_SHAPE for factor in factors):
            left, right = (*factors, ONE)[:2]
            yield make_sum(left**2) * make_sum(right**2) - make_sum(body) ** 2

    def _iter_cell_probabilities(self, probabilities: list[Expr]) -> Iterator[Expr]:
        """Yield the probability of each cell of the Venn diagram of the events in `probabilities`."""
        events = list(
            dict.fromkeys(
                event
                for node in probabilities
                for side in as_probability(node).sides
                for event in self._iter_events(side)
            )
        )
        for cell in (
            product(*((event, ~event) for event in events)) if 1 < len(events) <= MAX_ENUMERATED_VARIABLE_COUNT else ()
        ):
            yield make_op("prob", Sym("P"), make_conjunction(*cell), EMPTY_CONJUNCTION)

    def _iter_events(self, expr: Expr) -> Iterator[Expr]:
        if self.equality.is_set(expr) or is_op(expr, "and", "or", "not"):
            yield from (event for operand in expr.args for event in self._iter_events(operand))
        elif self.prover.symbol_table.is_event(expr) or is_op(expr, *ORDER_RELATIONS):
            yield expr

    def _iter_shannon_lemmas(self, nodes: list[Expr]) -> Iterator[Expr]:
        sides = [side for node in nodes if is_op(node, "entropy", "mutual") for side in node.args]
        variables = list(dict.fromkeys(item for side in sides for item in side.args if is_variable(item)))
        if len(variables) > MAX_ENUMERATED_VARIABLE_COUNT:
            return
        for pair in combinations(variables, 2):
            for conditions in iter_subsets(
                [other_variable for other_variable in variables if other_variable not in pair]
            ):
                yield make_op(
                    "mutual", make_conjunction(pair[0]), make_conjunction(pair[1]), make_conjunction(*conditions)
                )
        if self.expectation.has_discrete_entropies:
            for variable in variables:  # A differential entropy may be negative.
                yield make_op(
                    "entropy",
                    make_conjunction(variable),
                    make_conjunction(*(other_variable for other_variable in variables if other_variable != variable)),
                )


def _is_chain_factorization(densities: tuple[Expr, ...]) -> bool:
    """Return whether the product of `densities` is normalized: each variable is generated once, after
    its conditions.
    """
    targets = [set(get_density_variables(density)) for density in densities]
    if len(set().union(*targets)) < sum(map(len, targets)):
        return False
    parents = {
        density_index: [
            parent_index
            for parent_index, variables in enumerate(targets)
            if not variables.isdisjoint(walk(density.args[-1]))
        ]
        for density_index, density in enumerate(densities)
        if density.args
    }
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:
        return False
    return True


def _iter_gibbs_lemmas(density: Expr, reference_density: Expr) -> Iterator[Expr]:
    """Yield the divergence of `density` from the conditional density of its variables under the measure of
    `reference_density`.
    """
    (measure, targets, _), reference = density.args, as_probability(reference_density)
    if measure != reference.measure and set(targets.args) <= set(reference.targets.args):
        conditions = [item for side in reference.sides for item in side.args if item not in targets.args]
        yield make_op("kl", density, make_op("prob", reference.measure, targets, make_conjunction(*conditions)))
