"""Build the document for a verdict."""

from collections.abc import Iterator

from symbayes.expr import Expr, Op, is_op
from symbayes.model_finder import Counterexample
from symbayes.rendering.block_builder import BlockBuilder
from symbayes.rendering.document import Block, Display, Document, Paragraph, ParagraphRole, Table
from symbayes.rendering.options import RenderOptions
from symbayes.verification import Status, Verdict

_LABEL_BY_STATUS: dict[Status, tuple[str, ParagraphRole]] = {
    Status.PROVED: ("Proved", "good"),
    Status.TESTED: ("Tested, not proved", "good"),
    Status.REFUTED: ("Refuted", "bad"),
    Status.UNKNOWN: ("Unknown", "open"),
}


def build_verdict_blocks(verdict: Verdict, options: RenderOptions) -> Document:
    builder = BlockBuilder(options, verdict.context)
    label, role = _LABEL_BY_STATUS[verdict.status]
    rows = builder.build_rows(verdict.claim)
    reasons = [verdict.reason] if verdict.reason else []
    if verdict.wrong_link and is_op(verdict.claim, "chain", "all"):
        unit = "relation" if is_op(verdict.claim, "chain") else "statement"
        reasons.insert(0, f"{unit} {verdict.wrong_link} is false")
        if 1 < len(rows) >= verdict.wrong_link and options.reasons == "column":
            rows[verdict.wrong_link - 1] = rows[verdict.wrong_link - 1]._replace(note=("← false",))
    status = f"{label}: {'; '.join(reasons)}." if reasons else f"{label}."
    blocks: list[Block] = [
        Paragraph(builder.build_text(status), role),
        *builder.build_formula_list("Given", verdict.context.assumptions, uses_that_clause=True),
    ]
    blocks += [Paragraph(("The claim is",))] * isinstance(blocks[-1], Display)
    blocks.append(Display(tuple(rows), is_false=not verdict))
    if verdict.counterexample:
        blocks += iter_counterexample_blocks(verdict.counterexample, builder)
    for index, fix in enumerate(verdict.fix_exprs):
        blocks += Paragraph(("or as" if index else "It holds as",)), builder.build_display(fix)
    subject = "As written, it" if verdict.fix_exprs else "It"
    blocks += builder.build_formula_list(f"{subject} holds if", verdict.missing_assumptions, "or")
    blocks += [Paragraph(builder.build_text(f"Read {interpretation}.")) for interpretation in verdict.readings]
    return tuple(blocks)


def iter_counterexample_blocks(
    counterexample: Counterexample, builder: BlockBuilder, label: str = "Counterexample:"
) -> Iterator[Block]:
    """Yield the values and tables of `counterexample`, then the values of both sides, so that it can be checked by
    hand.
    """
    if counterexample.values:
        yield from builder.build_formula_list(label, [Op("eq", pair) for pair in counterexample.values])
    elif counterexample.tables:
        yield Paragraph((label,))
    for header, rows in counterexample.tables:
        header_cells, *cells = (tuple((builder.build_math(cell),) for cell in row) for row in (header, *rows))
        yield Table(header_cells, tuple(cells))
    if counterexample.left is not None and counterexample.right is not None:
        yield from _iter_side_value_blocks(counterexample.left, counterexample.right, counterexample.note, builder)
    if counterexample.second_point:
        yield from iter_counterexample_blocks(counterexample.second_point, builder, "At another point:")


def _iter_side_value_blocks(left: Expr, right: Expr, note: str, builder: BlockBuilder) -> Iterator[Block]:
    remark = (" (", *builder.build_text(note), ")") if note else ()
    if builder.can_inline(left) and builder.can_inline(right):
        yield Paragraph(
            (
                "The left side is ",
                builder.build_math(left),
                " and the right side is ",
                builder.build_math(right),
                *remark,
                ".",
            )
        )
    else:
        yield from (Paragraph(("The left side", *remark, " is")), builder.build_display(left))
        yield from (Paragraph(("and the right side is",)), builder.build_display(right))
