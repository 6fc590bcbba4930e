"""Build the displays and sentences that derivations and verdicts share."""

import re
from collections.abc import Sequence

from symbayes.expr import RELATION_OPS, Expr, Op, get_operands, is_op
from symbayes.expr.views import as_binary
from symbayes.parsing.command_table import PROPERTY_SPELLINGS
from symbayes.printing import format_unicode
from symbayes.rendering.boxes import measure_math
from symbayes.rendering.document import EMPTY_MATH, Display, Document, Math, Paragraph, Row
from symbayes.rendering.inline_builder import InlineBuilder

_TALL_COMMAND_PATTERN = re.compile(r"\\(sum|prod|int|begin|big)")
_MAX_INLINE_EMS = 24.0


class BlockBuilder(InlineBuilder):
    def build_rows(self, formula: Expr) -> list[Row]:
        """Return one row per relation of a chain, or a single row for any other `formula`."""
        relations = formula.args if is_op(formula, "chain") else (formula,)
        if not all(is_op(relation, *RELATION_OPS) for relation in relations):
            return [Row(EMPTY_MATH, EMPTY_MATH, self.build_math(formula))]
        return [
            Row(
                EMPTY_MATH if index else self.build_math(as_binary(relation).left),
                self.build_relation_sign(relation.name),
                self.build_math(as_binary(relation).right),
            )
            for index, relation in enumerate(relations)
            if isinstance(relation, Op)
        ]

    def build_display(self, formula: Expr) -> Display:
        return Display(tuple(self.build_rows(formula)))

    def format_step_label(self, step_number: int) -> str:
        r"""Return the label for `step_number`, or "" in TeX formats, which number rows themselves.

        On the web a `\tag` overlaps a wide formula, so the label becomes part of the note.
        """
        return "" if self.options.format in ("latex", "tex", "beamer") else f"({step_number})"

    def build_formula_list(
        self, prefix: str, formulas: Sequence[Expr], conjunction: str = "and", *, uses_that_clause: bool = False
    ) -> Document:
        """Return a sentence that lists `formulas` after `prefix`.

        Large formulas are displayed, since inline math cannot wrap.
        """
        formulas = _join_adjacent_bounds(formulas)
        inline_formulas = [formula for formula in formulas if self.can_inline(formula)]
        displayed_rows = [self.build_rows(formula) for formula in formulas if formula not in inline_formulas]
        if not displayed_rows:
            return (
                (self.build_sentence(prefix, formulas, conjunction, uses_that_clause=uses_that_clause),)
                if formulas
                else ()
            )
        leading_spans = (
            *self.build_sentence(prefix, inline_formulas, "", uses_that_clause=uses_that_clause).text[:-1],
            *[f" {conjunction}"] * bool(inline_formulas),
        )
        separator = (
            Math(",", ",") if conjunction == "and" else Math(rf"\quad \text{{{conjunction}}}", f"  {conjunction}")
        )
        for rows in displayed_rows[:-1]:
            right = rows[-1].right
            rows[-1] = rows[-1]._replace(right=Math(right.tex + separator.tex, right.text + separator.text))
        return Paragraph(leading_spans), Display(tuple(row for rows in displayed_rows for row in rows), is_chain=False)

    def build_sentence(
        self, prefix: str, formulas: Sequence[Expr], conjunction: str = "and", *, uses_that_clause: bool = False
    ) -> Paragraph:
        """Return `prefix` and the inline `formulas` as a sentence.

        A property is written as a clause with a verb. If `uses_that_clause`, "that" then follows `prefix`.
        """
        has_verbs = any(
            is_op(formula, *PROPERTY_SPELLINGS) and not is_op(formula, *RELATION_OPS) for formula in formulas
        )
        spans: list[str | Math] = [prefix + " that" * (has_verbs and uses_that_clause)]
        for index, math in enumerate(map(self._build_clause, formulas)):
            separator = (
                " " if index == 0 else f" {conjunction} " if conjunction and index == len(formulas) - 1 else ", "
            )
            spans += separator, math
        return Paragraph((*spans, "."))

    def _build_clause(self, formula: Expr) -> Math:
        tex = self.build_math(formula).tex.replace(r"\quad \text{", r"\text{ ")
        if is_op(formula, *PROPERTY_SPELLINGS) and not is_op(formula, "partition"):
            subjects = get_operands(formula.args[0], "and")
            verb = "are" if len(subjects) > 1 or is_op(subjects[0], "seq") else "is"
            tex = tex.replace(r"\text{ ", rf"\text{{ {verb} ", 1)
        return Math(tex, format_unicode(tex))

    def can_inline(self, formula: Expr) -> bool:
        is_tall = self.options.format != "text" and _TALL_COMMAND_PATTERN.search(self.build_math(formula).tex)
        return not is_tall and self.is_narrow(formula)

    def is_narrow(self, formula: Expr) -> bool:
        return measure_math(self.build_math(formula).tex) <= min(0.9 * self.options.width, _MAX_INLINE_EMS)


def _join_adjacent_bounds(formulas: Sequence[Expr]) -> list[Expr]:
    """Join adjacent inequalities into a chain, since a context stores `0 < p < 1` as two assumptions."""
    joined_formulas: list[Expr] = []
    for formula in formulas:
        pair = (*joined_formulas[-1:], formula)
        if (
            len(pair) == 2
            and all(is_op(relation, "lt", "le") for relation in pair)
            and as_binary(pair[0]).right == as_binary(formula).left
        ):
            joined_formulas[-1] = Op("chain", pair)
        else:
            joined_formulas.append(formula)
    return joined_formulas
