"""The sum and product rules, for events and for the values of variables."""

from functools import cache

from symbayes.analysis.assumptions import DisjointEvents, Independence
from symbayes.analysis.conventions import SAMPLE_SPACE_BASE_NAMES
from symbayes.analysis.symbols import get_family, is_class_label
from symbayes.expr import UNSPECIFIED_DOMAIN, Expr, Op, Sym, make_conjunction, walk
from symbayes.expr.views import as_indexed
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import Bindings, BodyBinding, Rule, StepKind

SAMPLE_SPACE_EXPRS = frozenset((*map(Sym, SAMPLE_SPACE_BASE_NAMES), UNSPECIFIED_DOMAIN))
PARTITION_CONDITION = r"B_1, \dots, B_N \text{ partition } S"


def is_sample_space_partition(bindings: Bindings, _: LocalContext) -> bool:
    return bindings[Sym("S")] in SAMPLE_SPACE_EXPRS


def is_class_event(member: Expr, scope: LocalContext) -> bool:
    """Return whether `member` is a class such as `ω_k`. A sum over the class index ranges over an
    implicit partition.
    """
    match member:
        case Op("index", (base, Sym())):
            assumptions = scope.context.select_assumptions(DisjointEvents, includes_quantified=False)
            partitions = (assumption.source for assumption in assumptions if assumption.op_name == "partition")
            return is_class_label(get_family(member)) and not any(base in walk(partition) for partition in partitions)
    return False


def _is_sum_over_classes(bindings: Bindings, scope: LocalContext) -> bool:
    member = bindings[Sym("ω")]
    return (
        isinstance(member, BodyBinding)
        and as_indexed(member.expr).indices == member.parameters
        and is_class_event(member.expr, scope)
    )


def _is_assumed_independence(bindings: Bindings, scope: LocalContext) -> bool:
    """Return whether the matched independence is itself an assumption, rather than a consequence of one."""
    pair = [value for name in "ab" if isinstance(value := bindings[Sym(name)], Expr)]
    assumed_pairs = (
        set(map(scope.get_canonical_key, independence.sides))
        for independence in scope.context.select_assumptions(Independence, includes_quantified=False)
        if independence.op_name == "perp"
    )
    return {scope.get_canonical_key(make_conjunction(value)) for value in pair} in assumed_pairs


PARTITION_EVENT_NAMES = "BCDFGHJKLMNQRTUVWXYZ"


@cache
def make_partition_rule(event_count: int, kind: str) -> Rule:
    """Return the rule of `kind` "marginal" or "total" for a partition into `event_count` listed events."""
    event_names = PARTITION_EVENT_NAMES[:event_count]
    side_condition = rf"{', '.join(event_names)} \text{{ partition }} S"
    if kind == "marginal":
        formula = "p(a) = " + " + ".join(f"p(a, {event_name})" for event_name in event_names)
        reason = "Exactly one part happens, so the probabilities add"
        return Rule(f"marginal-{event_count}-parts", formula, reason, side_condition, guard=is_sample_space_partition)
    formula = "p(a) = " + " + ".join(rf"p(a \mid {event_name}) p({event_name})" for event_name in event_names)
    definedness_conditions, proof = (
        tuple(f"p({event_name}) > 0" for event_name in event_names),
        ("additivity", "products"),
    )
    return Rule(
        f"total-{event_count}-parts",
        formula,
        "Law of total probability",
        side_condition,
        definedness_conditions,
        proof=proof,
        guard=is_sample_space_partition,
    )


_CONDITIONING_RULES = (
    Rule(
        "conditional",
        r"p(a \mid b) = \frac{p(a, b)}{p(b)}",
        "Definition of conditional probability",
        defined="p(b) > 0",
        kind=StepKind.DEFINITION,
    ),
    Rule("product", r"p(a, b) = p(a \mid b) p(b)", "Product rule", defined="p(b) > 0", proof=("unfold-conditional",)),
    Rule(
        "product-solved",
        r"p(b) = \frac{p(a, b)}{p(a \mid b)}",
        "Product rule, solved for ${p(b)}$",
        defined="p(a, b) > 0",
    ),
    Rule(
        "bayes",
        r"p(b \mid a) = \frac{p(a \mid b) p(b)}{p(a)}",
        "Bayes' rule",
        defined=("p(a) > 0", "p(b) > 0"),
        proof=("unfold-conditional", "product"),
    ),
    Rule(
        "chain",
        r"p(x_1, \dots, x_n) = p(x_1) \prod_{i=2}^{n} p(x_i \mid x_1, \dots, x_{i-1})",
        "Product rule, once for each variable",
    ),
)

_INDEPENDENCE_RULES = (
    Rule(
        "independence",
        r"p(a, b) = p(a) p(b)",
        "${a}$ and ${b}$ are independent{given}",
        r"a \perp b",
        guard=_is_assumed_independence,
    ),
    Rule("independent-product", r"p(a, b) = p(a) p(b)", "${a}$ and ${b}$ are independent{given}", given=r"a \perp b"),
    Rule("drop-condition", r"p(a \mid b) = p(a)", "${a}$ is independent of ${b}${given}", r"a \perp b"),
    Rule("add-condition", r"p(a) = p(a \mid b)", "${a}$ is independent of ${b}${given}", r"a \perp b", "p(b) > 0"),
    Rule(
        "independent-family",
        r"p(x_1, \dots, x_n) = \prod_{i=1}^{n} p(x_i)",
        "The ${x_i}$ are independent{given}",
        given=r"x_1, \dots, x_n \text{ independent}",
    ),
)

_MARGINALIZATION_RULES = (
    Rule("marginal", r"p(a) = \sum_b p(a, b)", "Sum rule, over ${b}$", reverse_reason="Sum out ${b}$"),
    Rule(
        "marginal-integral",
        r"p(a) = \int p(a, b) \, db",
        "Sum rule, over ${b}$",
        reverse_reason="Integrate out ${b}$",
        any_shape="b",
    ),
    Rule("marginal-value", r"P(A) = \sum_y P(A, Y = y)", "Sum over the values of ${Y}$"),
    Rule("marginal-complement", r"P(A) = P(A \cap B) + P(A \cap B^c)", "Either ${B}$ happens or it does not"),
    Rule(
        "marginal-partition",
        r"p(a) = \sum_{k=1}^{N} p(a, B_k)",
        "Exactly one ${B_k}$ happens, so the probabilities add",
        given=PARTITION_CONDITION,
        guard=is_sample_space_partition,
    ),
    Rule("marginal-classes", r"p(a) = \sum_k p(a, \omega_k)", "Sum rule, over the classes", guard=_is_sum_over_classes),
    Rule(
        "total-classes",
        r"p(a) = \sum_k p(a \mid \omega_k) p(\omega_k)",
        "Law of total probability",
        defined=r"p(\omega_k) > 0",
        proof=("additivity", "products"),
        guard=_is_sum_over_classes,
    ),
    Rule(
        "total",
        r"p(a) = \sum_b p(a \mid b) p(b)",
        "Law of total probability",
        defined="p(b) > 0",
        proof=("marginal", "additivity", "products"),
    ),
    Rule(
        "total-integral",
        r"p(a) = \int p(a \mid b) p(b) \, db",
        "Law of total probability",
        defined="p(b) > 0",
        proof=("marginal", "additivity", "products"),
        any_shape="b",
    ),
    Rule(
        "total-value",
        r"P(A) = \sum_y P(A \mid Y = y) P(Y = y)",
        "Law of total probability",
        defined="P(Y = y) > 0",
        proof=("marginal", "additivity", "products"),
    ),
    Rule(
        "total-complement",
        r"P(A) = P(A \mid B) P(B) + P(A \mid B^c) P(B^c)",
        "Law of total probability",
        defined=("P(B) > 0", "P(B^c) > 0"),
        proof=("marginal", "additivity", "products"),
    ),
    Rule(
        "total-partition",
        r"p(a) = \sum_{k=1}^{N} p(a \mid B_k) p(B_k)",
        "Law of total probability",
        given=PARTITION_CONDITION,
        defined=r"p(B_k) > 0, \quad k = 1, \dots, N",
        proof=("marginal", "additivity", "products"),
        guard=is_sample_space_partition,
    ),
    Rule(
        "total-solved",
        r"P(B) = \frac{P(A) - P(A \mid B^c)}{P(A \mid B) - P(A \mid B^c)}",
        "Law of total probability for ${P(A)}$, solved for ${P(B)}$",
        defined=r"P(A \mid B) \ne P(A \mid B^c)",
    ),
    *(make_partition_rule(event_count, kind) for event_count in (2, 3, 4) for kind in ("marginal", "total")),
    Rule(
        "sum-out", r"\sum_b p(a, b) c = p(a) c", "Sum out ${b}$", reverse_reason="Sum rule, over ${b}$", any_shape="c"
    ),
    Rule(
        "integrate-out",
        r"\int p(a, b) c \, db = p(a) c",
        "Integrate out ${b}$",
        reverse_reason="Sum rule, over ${b}$",
        any_shape="b c",
    ),
    Rule("average-constant", r"\sum_a p(a) c = c", "The probabilities ${p(a)}$ sum to one", any_shape="c"),
    Rule(
        "average-constant-integral", r"\int p(a) c \, da = c", "The density ${p(a)}$ integrates to one", any_shape="a c"
    ),
    Rule("normalised", r"\sum_a p(a) = 1", "The probabilities ${p(a)}$ sum to one"),
    Rule("normalised-integral", r"\int p(a) \, da = 1", "The density ${p(a)}$ integrates to one", any_shape="a"),
    Rule(
        "normalised-partition",
        r"\sum_{k=1}^{N} P(B_k) = 1",
        "Exactly one ${B_k}$ happens",
        given=PARTITION_CONDITION,
        guard=is_sample_space_partition,
    ),
)

_EVENT_RULES = (
    Rule("complement", r"P(A^c) = 1 - P(A)", "Complement rule"),
    Rule("complement-of", r"P(A) = 1 - P(A^c)", "Complement rule"),
    Rule("remainder", r"P(A \cap B^c) = P(A) - P(A \cap B)", "${A}$ happens either with ${B}$ or without it"),
    Rule("remainder-of", r"P(A \cap B) = P(A) - P(A \cap B^c)", "${A}$ happens either with ${B}$ or without it"),
    Rule(
        "difference",
        r"P(A \setminus B) = P(A \cap B^c)",
        "Definition of the difference of events",
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "disjoint-union",
        r"P(A \cup B) = P(A) + P(B)",
        "Probabilities of disjoint events add",
        given=r"A \cap B = \emptyset",
    ),
    Rule("disjoint", r"P(A \cap B) = 0", "${A}$ and ${B}$ are disjoint", given=r"A \cap B = \emptyset"),
    Rule("union", r"P(A \cup B) = P(A) + P(B) - P(A \cap B)", "Inclusion-exclusion", proof=("remainder",)),
    Rule("union-split", r"P(A \cup B) = P(A) + P(B \cap A^c)", "Split the union into disjoint events"),
    Rule(
        "distributed-union",
        r"P(C \cap (A \cup B)) = P(C \cap A) + P(C \cap B) - P(C \cap A \cap B)",
        "Distribute ${C}$ over the union, and use inclusion-exclusion again",
    ),
    Rule("union-remainder", r"P(B \cap A^c) = P(A \cup B) - P(A)", "Split the union into disjoint events"),
    Rule("union-solved", r"P(B) = P(A \cup B) - P(A) + P(A \cap B)", "Inclusion-exclusion, solved for ${P(B)}$"),
    Rule("intersection", r"P(A \cap B) = P(A) + P(B) - P(A \cup B)", "Inclusion-exclusion"),
    Rule(
        "disjoint-family",
        r"P\left(\bigcup_{i=1}^{n} A_i\right) = \sum_{i=1}^{n} P(A_i)",
        "Probabilities of disjoint events add",
        given=r"A_1, \dots, A_n \text{ disjoint}",
    ),
    Rule(
        "union-family",
        r"P\left(\bigcup_{i=1}^{n} A_i\right) = 1 - P\left(\bigcap_{i=1}^{n} A_i^c\right)",
        "At least one happens unless none does",
    ),
    Rule(
        "intersection-family",
        r"P\left(\bigcap_{i=1}^{n} A_i\right) = \prod_{i=1}^{n} P(A_i)",
        "The ${A_i}$ are independent{given}",
        given=r"A_1, \dots, A_n \text{ independent}",
    ),
    Rule("union-bound", r"P\left(\bigcup_{i=1}^{n} A_i\right) \le \sum_{i=1}^{n} P(A_i)", "Union bound"),
    Rule("subset", r"P(A \cap B) = P(A)", "${A}$ implies ${B}$", given=r"A \subseteq B"),
    Rule("subset-union", r"P(A \cup B) = P(B)", "${A}$ implies ${B}$", given=r"A \subseteq B"),
    Rule("monotone", r"P(A) \le P(B)", "${A}$ implies ${B}$", given=r"A \subseteq B"),
    Rule("monotone-intersection", r"P(A \cap B) \le P(A)", r"${A \cap B}$ implies ${A}$"),
    Rule("at-most-one", r"P(A) \le 1", "A probability is at most one"),
)

RULES = (*_CONDITIONING_RULES, *_INDEPENDENCE_RULES, *_MARGINALIZATION_RULES, *_EVENT_RULES)
