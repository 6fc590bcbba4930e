"""Each proof and each derivation step agrees with high-precision evaluation, far from the model finder's values.

Run for longer with `python -m tests.differential.test_differential SEED CPU_SECONDS`.
"""

import random
import sys
import time
from collections import Counter

import pytest
from mpmath import mp

import symbayes as sb
from symbayes.coercion import parse_with_assumptions
from symbayes.expr import EMPTY_CONJUNCTION, Num, Op, Sym, is_op, walk
from symbayes.prover import prove_claim
from tests.differential.problems import Problem, generate_problem
from tests.differential.reference import (
    COMPARISON_BY_OP,
    PRECISION_DIGITS,
    DivergentError,
    ReferenceEvaluator,
    UndefinedError,
    UnsupportedError,
)

POINT_COUNT, POINT_COUNT_WITH_QUADRATURE = 24, 5
TOLERANCE, FINITE_DIFFERENCE_TOLERANCE = 1e-12, 1e-6
X, Y, N = Sym("x"), Sym("y"), Sym("n")


class DifferentialChecker:
    """Compares the results of symbayes for `problem` with the reference evaluator, and counts
    outcomes in `counters`.
    """

    def __init__(self, problem, rng, counters):
        self.problem, self.seed, self.counters = problem, rng.random(), counters
        self.given = [*problem.constraints, *problem.definitions, *problem.distributions]
        (self.tree,), self.context, _ = parse_with_assumptions(problem.formula, given=self.given)
        constraints, definitions, distributions = (
            [sb.parse(text, self.given) for text in texts] for texts in problem[2:]
        )
        # Integers are sampled as such, so membership needs no check.
        self.constraints = [constraint for constraint in constraints if not is_op(constraint, "in")]
        self.distributions = {statement.args[0]: statement.args[1] for statement in distributions}
        self.evaluator = ReferenceEvaluator(definitions, self.distributions)
        nodes = [node for tree in (self.tree, *self.context.assumptions) for node in walk(tree)]
        self.constants = [0, *(int(node.value) for node in nodes if isinstance(node, Num))]
        has_quadrature = any(is_op(node, "integral", "sim") for node in nodes)
        has_differences = any(is_op(node, "deriv") for node in nodes)
        self.tolerance = FINITE_DIFFERENCE_TOLERANCE if has_differences else TOLERANCE
        self.point_count = POINT_COUNT_WITH_QUADRATURE if has_quadrature else POINT_COUNT

    def sample_real_value(self, rng):
        """Return a value at, beside or far from one of the problem's constants."""
        center = rng.choice(self.constants) * rng.choice((1, 1, 1, -1))
        scale = rng.choice((0, 1e-3, 1, 1, 1, 10, abs(center), 1e4, 1e9))
        return center + mp.mpf(scale) * rng.randint(-999, 999) / 1024

    def iter_points(self, conditions=(), count=None):
        """Yield bindings that satisfy the problem's constraints and `conditions`."""
        remaining_count = count or self.point_count
        rng = random.Random(self.seed)
        for _ in range(20 * remaining_count):
            offset = rng.randint(1, 99)
            point = {
                X: self.sample_real_value(rng)
                if self.problem.kind != "posterior"
                else mp.mpf(rng.randint(1, 996)) / 997,
                Y: self.sample_real_value(rng),
                N: mp.mpf(rng.choice((0, 1, 2, 3, 6, 41, 170, 301))),
                ("index", Sym("a")): lambda index, offset=offset: 3 * mp.sin(offset * index**2 + 1),
            }
            try:
                if not all(
                    self.evaluator.is_statement_true(condition, point) for condition in (*self.constraints, *conditions)
                ):
                    continue
            except UndefinedError:
                continue
            yield point
            if not (remaining_count := remaining_count - 1):
                return

    def find_mismatch(self, relation, left, right, conditions=()):
        """Return a description of a point at which `left relation right` is false, or `None`."""
        pairs, divergent_count, point_count = [], 0, 0
        for point in self.iter_points(conditions, 40 if relation == "propto" else None):
            point_count += 1
            values = []
            for side in (left, right):
                try:
                    values.append(self.evaluator.evaluate_expr(side, point))
                except DivergentError:
                    values.append("divergent")
                except UndefinedError:
                    values.append("undefined")
            divergent_count += values[0] == "divergent" and not isinstance(values[1], str)
            if not any(isinstance(value, str) for value in values):
                pairs.append((point, *values))
        self.counters["comparisons"] += len(pairs)
        is_closed = not {X, Y}.intersection(walk(left))
        if relation == "eq" and is_closed and divergent_count == point_count > 0:
            return f"{left} diverges, but is said to be {right}"
        if relation == "propto" and pairs:
            _, left_value, right_value = max(pairs, key=lambda pair: abs(pair[2]))
            relation, pairs = "eq", [(point, a / (left_value or 1), b / (right_value or 1)) for point, a, b in pairs]
        for point, left_value, right_value in pairs:
            is_tie = abs(left_value - right_value) <= self.tolerance * (1 + abs(left_value) + abs(right_value))
            # A tie within the tolerance says nothing against a strict inequality, unless it is exact.
            is_exact = left_value == right_value == 0
            if (is_exact or not is_tie) and not COMPARISON_BY_OP[relation](left_value, right_value):
                location = ", ".join(f"{name} = {mp.nstr(point[name], 12)}" for name in (X, Y, N))
                return (
                    f"{Op(relation, (left, right))} has sides {mp.nstr(left_value, 12)},"
                    f" {mp.nstr(right_value, 12)} at {location}"
                )
        return None

    def check_verify_problem(self):
        # The prover is asked alone, since `verify` would hide a false proof behind a counterexample.
        if not prove_claim(self.tree, self.context):
            return None
        self.counters["proofs"] += 1
        return self.find_mismatch(self.tree.name, *self.tree.args)

    def check_derive_problem(self):
        derivation = sb.derive(self.problem.formula, given=self.given)
        self.counters["derivations"] += 1
        pending = list(derivation.steps)
        for step in pending:
            pending += step.substeps
            try:
                mismatch = self.find_mismatch(step.relation, step.before, step.expr, derivation.conditions)
            except UnsupportedError:
                self.counters["unsupported steps"] += 1
                continue
            self.counters["steps"] += 1
            if mismatch:
                return mismatch
        return self.find_mismatch(derivation.relation, derivation.start, derivation.current_expr, derivation.conditions)

    def check_posterior_problem(self):
        observed = self.tree.args[2].args[0].args[1]
        joint = Op("pdf", (X, self.distributions[X])) * Op("pdf", (observed, self.distributions[Sym("Y")]))
        self.evaluator.overrides[self.tree] = lambda point: self.evaluator.evaluate_expr(joint, point)
        derivation = sb.derive(self.problem.formula, given=self.given)
        self.counters["derivations"] += 1
        return self.find_mismatch("propto", self.tree, derivation.current_expr, derivation.conditions)

    def check_minimize_problem(self):
        derivation = sb.minimize(self.problem.formula, wrt="x", given=self.given)
        self.counters["derivations"] += 1
        conditions = [condition for condition in derivation.conditions if condition != EMPTY_CONJUNCTION]
        for point in self.iter_points(conditions, count=200):
            try:
                optimum = point | {X: self.evaluator.evaluate_expr(derivation.result, point)}
                optimal_value, other_value = (
                    self.evaluator.evaluate_expr(self.tree, bindings) for bindings in (optimum, point)
                )
            except UndefinedError:
                continue
            self.counters["comparisons"] += 1
            if other_value < optimal_value - TOLERANCE * (1 + abs(optimal_value)):
                return f"x = {mp.nstr(point[X], 12)} gives less than {derivation.result}"
            if not all(self.evaluator.is_statement_true(constraint, optimum) for constraint in self.constraints):
                return f"{derivation.result} violates a constraint"
        return None


def find_failure(problem, rng, counters):
    """Return a description of how symbayes is wrong about `problem`, or `None`."""
    counters["problems"] += 1
    with mp.workdps(PRECISION_DIGITS):
        try:
            mismatch = getattr(DifferentialChecker(problem, rng, counters), f"check_{problem.kind}_problem")()
        except sb.SymbayesError:
            counters["rejected"] += 1
            return None
        except UnsupportedError:
            counters["unsupported"] += 1
            return None
    return mismatch and f"{problem}: {mismatch}"


@pytest.mark.parametrize("seed", range(4))
def test_proofs_and_steps_agree_with_reference(seed):
    rng, counters = random.Random(seed), Counter()
    failures = [find_failure(generate_problem(rng), rng, counters) for _ in range(25)]
    assert [failure for failure in failures if failure] == []
    assert counters["comparisons"] > 50


@pytest.mark.parametrize(
    ("true_claim", "false_claim"),
    [
        (r"\sqrt{(x - 5000)^2} = |x - 5000|", r"\sqrt{(x - 5000)^2} = 5000 - x"),
        (r"\frac{d}{dx} \int_{37}^{74} t x \, dt = 4107/2", r"\frac{d}{dx} \int_{37}^{74} |t - x| \, dt = 37"),
        (r"\int_1^2 \frac{1}{t^2} dt = 1/2", r"\int_{-1}^1 \frac{1}{t^2} dt = -2"),
    ],
)
def test_reference_detects_false_claim(true_claim, false_claim):
    for claim in (true_claim, false_claim):
        with mp.workdps(PRECISION_DIGITS):
            checker = DifferentialChecker(Problem("verify", claim, [], [], []), random.Random(0), Counter())
            assert bool(checker.find_mismatch("eq", *checker.tree.args)) == (claim == false_claim)


if __name__ == "__main__":
    totals, seed = Counter(), int(sys.argv[1])
    while time.process_time() < float(sys.argv[2]):
        rng = random.Random(seed)
        if failure := find_failure(generate_problem(rng), rng, totals):
            totals["failures"] += 1
            print(f"seed {seed}: {failure}", flush=True)
        seed += 1
    print(dict(totals))
    sys.exit(bool(totals["failures"]))
