"""Build the document for a derivation."""

from collections.abc import Iterator, Sequence

from symbayes.expr import Expr, get_base_symbol, get_symbols
from symbayes.expr.views import as_binary
from symbayes.parsing import is_statement
from symbayes.proof import Derivation, Step
from symbayes.rendering.block_builder import BlockBuilder
from symbayes.rendering.boxes import measure_math
from symbayes.rendering.document import EMPTY_MATH, Block, Collapsible, Display, Document, Paragraph, Row, Text
from symbayes.rendering.exportable import get_user_assumptions
from symbayes.rendering.options import RenderOptions

_IMPLICATION_OPS = ("iff", "implies")
_TESTED_LABEL = "tested, not proved"
_MAX_REPEATED_START_EMS = 5.0
"""A start expression of at most this width is repeated before each step."""


def build_derivation_blocks(derivation: Derivation, options: RenderOptions) -> Document:
    builder = _DerivationBuilder(options, derivation.context)
    steps = derivation.steps
    blocks = list(builder.build_formula_list("Given", get_user_assumptions(derivation), uses_that_clause=True))
    chain = builder.build_chain(derivation.start, steps, options.numbered, derivation.names)
    if blocks and isinstance(blocks[-1], Display) and isinstance(chain[0], Display):
        blocks.append(Paragraph(("Start from" if is_statement(derivation.start) else "Then",)))
    blocks += chain
    blocks += builder.build_formula_list("This assumes", derivation.conditions, uses_that_clause=True)
    blocks += [Paragraph(builder.build_text(note)) for note in derivation.notes]
    blocks += [block for lemma in _collect_lemmas(steps) for block in builder.build_lemma(lemma)]
    return tuple(blocks)


def _collect_lemmas(steps: Sequence[Step]) -> list[Step]:
    """Return the distinct lemmas of `steps` and of their substeps."""
    lemmas = [lemma for step in steps for lemma in (*step.lemmas, *_collect_lemmas(step.substeps))]
    return list({(lemma.before, lemma.expr): lemma for lemma in lemmas}.values())


class _DerivationBuilder(BlockBuilder):
    def build_chain(
        self, start: Expr, steps: Sequence[Step], is_numbered: bool = False, definitions: Sequence[Expr] = ()
    ) -> list[Block]:
        if not steps:
            return [self.build_display(start)]
        rows = [self._build_row(step, step_number * is_numbered) for step_number, step in enumerate(steps, 1)]
        if steps[0].relation not in _IMPLICATION_OPS:
            rows[0] = rows[0]._replace(left=self.build_math(start))
        build_layout = self._build_prose_layout if self.options.reasons == "prose" else self._build_column_layout
        return list(build_layout(start, steps, Display(tuple(rows), is_numbered=is_numbered), definitions))

    def _build_column_layout(
        self, start: Expr, steps: Sequence[Step], chain: Display, definitions: Sequence[Expr]
    ) -> Iterator[Block]:
        start_rows = (
            [Row(EMPTY_MATH, EMPTY_MATH, self.build_math(start))] if steps[0].relation in _IMPLICATION_OPS else []
        )
        yield chain._replace(rows=(*start_rows, *chain.rows))
        if definitions:
            are_narrow = all(map(self.is_narrow, definitions))
            yield from (
                [self.build_sentence("where", definitions)]
                if are_narrow
                else self.build_formula_list("where", definitions)
            )
        for step_number, step in enumerate(steps, 1):
            yield from self._build_collapsible_blocks(step, f"Step {step_number} in detail")

    def _build_prose_layout(
        self, start: Expr, steps: Sequence[Step], chain: Display, definitions: Sequence[Expr]
    ) -> Iterator[Block]:
        if steps[0].relation in _IMPLICATION_OPS:
            yield self.build_display(start)
        start_math = chain.rows[0].left
        should_repeat_start = (
            steps[0].relation not in _IMPLICATION_OPS and measure_math(start_math.tex) <= _MAX_REPEATED_START_EMS
        )
        for step, row in zip(steps, chain.rows, strict=True):
            if row.note:
                yield Paragraph(_append_colon(row.note), "reason")
            yield chain._replace(rows=(row._replace(left=start_math if should_repeat_start else row.left, note=()),))
            # After an inequality, `start = next line` would be false.
            should_repeat_start = should_repeat_start and step.relation == "eq"
            # The definitions are inline, so that the next display still continues this display.
            if new_definitions := [
                definition
                for definition in definitions
                if _is_definition_used(definition, step.expr) and self.is_narrow(definition)
            ]:
                yield self.build_sentence("where", new_definitions)
                definitions = [definition for definition in definitions if definition not in new_definitions]
            yield from self._build_collapsible_blocks(step, "In detail")
        yield from self.build_formula_list("Here", definitions)

    def build_lemma(self, lemma_step: Step) -> list[Block]:
        if not lemma_step.substeps:
            return self.build_chain(lemma_step.before, [lemma_step])
        return [
            Paragraph(_append_colon(self.build_text(lemma_step.reason))),
            *self.build_chain(lemma_step.before, lemma_step.substeps),
        ]

    def _build_row(self, step: Step, step_number: int) -> Row:
        sign, math, note = (
            self.build_relation_sign(step.relation),
            self.build_math(step.expr, step.path),
            self._build_note(step, step_number),
        )
        return (
            Row(sign, EMPTY_MATH, math, note)
            if step.relation in _IMPLICATION_OPS
            else Row(EMPTY_MATH, sign, math, note)
        )

    def _build_note(self, step: Step, step_number: int) -> Text:
        """Return the label and reason of `step`. A tested step is marked as such even if reasons are omitted."""
        reason = step.reason if self.options.reasons != "none" else ""
        label = self.format_step_label(step_number) if step_number else ""
        return self.build_text(" ".join(filter(None, (label, reason, f"({_TESTED_LABEL})" * step.tested))))

    def _build_collapsible_blocks(self, step: Step, summary: str) -> list[Collapsible]:
        if not step.substeps or self.options.format != "html":
            return []
        return [Collapsible(summary, tuple(self.build_chain(step.before, step.substeps)))]


def _is_definition_used(definition: Expr, expr: Expr) -> bool:
    """Return whether `expr` uses the symbol of `definition`.

    A bold matrix is defined by its entries, which are not bold.
    """
    defined_symbol = get_base_symbol(as_binary(definition).left)
    return any(defined_symbol in (symbol, symbol.unbolded) for symbol in get_symbols(expr))


def _append_colon(text: Text) -> Text:
    has_final_punctuation = (
        isinstance(text[-1], str) and text[-1].endswith((".", ":", "!", "?", "。")) if text else True
    )
    return text if has_final_punctuation else (*text, ":")
