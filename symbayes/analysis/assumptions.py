"""Classify each assumption once, so that every package uses the same interpretation of it.

A class records what an assumption states and never its consequences, which keeps the prover and the model finder
independent. Select by class with `Context.select_assumptions`, or match on the result of `classify_assumption`.
"""

from dataclasses import dataclass

from symbayes.expr import EMPTY_CONJUNCTION, INEQUALITY_OPS, Expr, Op
from symbayes.expr.views import as_independence, split_quantifier

INDEPENDENCE_OPS = ("perp", "independent", "pairwise_independent", "iid")
MATRIX_PROPERTY_OPS = ("symmetric", "invertible", "orthogonal", "diagonal", "idempotent", "full_rank")
MATRIX_ORDER_OPS = ("succ", "succeq", "prec", "preceq")


@dataclass(frozen=True)
class Assumption:
    """An assumption with its quantifier separated. An assumption that fits no subclass has exactly this type."""

    source: Expr
    """The entire assumption, as in `Context.assumptions`."""
    statement: Expr
    quantifier: tuple[Expr, ...]
    """The conditions under which `statement` holds, such as `i = 1, ..., n`. Empty if it is unconditional."""

    @property
    def op_name(self) -> str:
        """The operator of `statement`, or the empty string if it is a leaf."""
        return self.statement.name if isinstance(self.statement, Op) else ""


@dataclass(frozen=True)
class Equation(Assumption):
    """An equation `left = right` or `left := right`. `Context.definitions` has the equations that define `left`."""

    left: Expr
    right: Expr


@dataclass(frozen=True)
class DensityEquation(Equation):
    """`p(x | parents) = N(x | m, v)`: the distribution of `variable` under `measure`, stated by its density."""

    measure: Expr
    variable: Expr
    distribution: Expr
    parents: tuple[Expr, ...]


@dataclass(frozen=True)
class BoundAssumption(Assumption):
    """An inequality or a `≠` between `left` and `right`."""

    left: Expr
    right: Expr


@dataclass(frozen=True)
class Membership(Assumption):
    """`member ∈ domain`, which also declares shapes, as in `x ∈ R^n`."""

    member: Expr
    domain: Expr


@dataclass(frozen=True)
class DistributedAs(Assumption):
    """`variable | parents ~ distribution`. `distribution` is a named distribution, a density or a measure symbol."""

    variable: Expr
    distribution: Expr
    parents: tuple[Expr, ...]


@dataclass(frozen=True)
class Independence(Assumption):
    """Independence given the conjunction `conditions`: between two `sides` for `perp`, else within the only side."""

    sides: tuple[Expr, ...]
    conditions: Expr

    @property
    def is_conditional(self) -> bool:
        return self.conditions != EMPTY_CONJUNCTION


@dataclass(frozen=True)
class DisjointEvents(Assumption):
    """`events` are disjoint. If `op_name` is "partition", their union is `universe`."""

    events: tuple[Expr, ...]
    universe: Expr


@dataclass(frozen=True)
class MatrixProperty(Assumption):
    """`matrix` has the property `op_name`, one of `MATRIX_PROPERTY_OPS`."""

    matrix: Expr


@dataclass(frozen=True)
class MatrixOrder(Assumption):
    """`left ≻ right` or another of `MATRIX_ORDER_OPS`: the difference is symmetric and (semi)definite."""

    left: Expr
    right: Expr


@dataclass(frozen=True)
class TraitDeclaration(Assumption):
    """A declaration that `subject` has the trait `op_name`: "convex", "concave", "constant" or "random"."""

    subject: Expr


def classify_assumption(source: Expr) -> Assumption:
    """Return the single statement `source` as the most specific subclass of `Assumption` that describes it."""
    common_fields = (source, *split_quantifier(source))
    match statement := common_fields[1]:
        case Op(
            "eq",
            (
                Op("prob", (measure, Op(_, (variable,)), parents)) as left,
                Op("pdf", (point, distribution_expr)) as right,
            ),
        ):
            if point == variable:
                return DensityEquation(*common_fields, left, right, measure, variable, distribution_expr, parents.args)
            return Equation(*common_fields, left, right)
        case Op("eq" | "define", (left, right)):
            return Equation(*common_fields, left, right)
        case Op(op_name, (left, right)) if op_name in INEQUALITY_OPS or op_name == "ne":
            return BoundAssumption(*common_fields, left, right)
        case Op("in", (member, domain)):
            return Membership(*common_fields, member, domain)
        case Op("sim", (variable, distribution, parents)):
            return DistributedAs(*common_fields, variable, distribution, parents.args)
        case Op(op_name, _) if op_name in INDEPENDENCE_OPS:
            return Independence(*common_fields, as_independence(statement).sides, as_independence(statement).conditions)
        case Op("partition" | "disjoint", (events, universe)):
            return DisjointEvents(*common_fields, events.args, universe)
        case Op(op_name, (matrix,)) if op_name in MATRIX_PROPERTY_OPS:
            return MatrixProperty(*common_fields, matrix)
        case Op(op_name, (left, right)) if op_name in MATRIX_ORDER_OPS:
            return MatrixOrder(*common_fields, left, right)
        case Op("convex" | "concave" | "constant" | "random", (subject,)):
            return TraitDeclaration(*common_fields, subject)
    return Assumption(*common_fields)
