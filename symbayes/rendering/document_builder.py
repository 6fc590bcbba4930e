"""Build the format-neutral document for an exportable object."""

from typing import Any, NamedTuple

from symbayes.coercion import parse
from symbayes.expr import SymbayesError
from symbayes.rendering.block_builder import BlockBuilder
from symbayes.rendering.document import Display, Document, Heading, Paragraph, Table
from symbayes.rendering.exportable import get_export_kind, resolve_exportable_object
from symbayes.rendering.options import RenderOptions
lazy from symbayes.probability.classification import COLUMN_HEADERS
lazy from symbayes.rendering.derivation_blocks import build_derivation_blocks
lazy from symbayes.rendering.verdict_blocks import build_verdict_blocks


class DescribedDerivation(NamedTuple):
    """A derivation with a `description` to print under its title."""

    derivation: Any
    description: str


def build_document(obj: Any, options: RenderOptions) -> Document:
    """Return the blocks for `obj`, after a heading if it has a title. Raise `SymbayesError` for an empty list."""
    obj = resolve_exportable_object(obj)
    if isinstance(obj, DescribedDerivation):
        document = build_document(obj.derivation, options)
        description = Paragraph(BlockBuilder(options, obj.derivation.context).build_text(obj.description), "about")
        insert_index = int(isinstance(document[0], Heading))
        return (*document[:insert_index], description, *document[insert_index:])
    default_title = obj.title if get_export_kind(obj) == "derivation" else ""
    title = BlockBuilder(options).build_text(default_title if options.title is None else options.title)
    return (Heading(title),) * bool(title) + _build_body(obj, options)


def _build_body(obj: Any, options: RenderOptions) -> Document:
    match get_export_kind(obj):
        case "list":
            if not obj:
                raise SymbayesError("cannot export an empty list")
            item_options = options._replace(title=None) if options.title else options
            return tuple(block for item in obj for block in build_document(item, item_options))
        case "derivation":
            return build_derivation_blocks(obj, options)
        case "verdict":
            return build_verdict_blocks(obj, options)
        case "classification":
            return _build_classification_blocks(obj, BlockBuilder(options))
    builder = BlockBuilder(options)
    rows = builder.build_rows(parse(obj))
    if options.numbered:
        rows = [
            row._replace(note=builder.build_text(builder.format_step_label(row_number)))
            for row_number, row in enumerate(rows, 1)
        ]
    return (Display(tuple(rows), is_numbered=options.numbered),)


def _build_classification_blocks(classification: Any, builder: BlockBuilder) -> Document:
    rows = zip(classification.classes, classification.format_rows(builder.build_math), strict=True)
    table = Table(
        tuple((heading,) for heading in ("class", *COLUMN_HEADERS)),
        tuple((builder.build_text(str(label)), *((cell,) for cell in cells)) for label, cells in rows),
    )
    lines = classification.format_summary(lambda value: f"${builder.build_math(value).tex}$")
    return table, *(Paragraph(builder.build_text(f"{line[0].upper()}{line[1:]}.")) for line in lines)
