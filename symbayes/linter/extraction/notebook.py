"""Extract segments from the cells of a Jupyter notebook, with offsets into its JSON."""

import json
import json.decoder
import json.scanner
import re
from collections.abc import Iterator
from typing import Any

from symbayes.expr import SymbayesError
from symbayes.linter.extraction.context import ExtractionContext
from symbayes.linter.extraction.front_matter import remove_front_matter
from symbayes.linter.extraction.markdown import extract_markdown
from symbayes.linter.extraction.segments import Segment
from symbayes.linter.extraction.source import Excerpt, join_excerpts
lazy from symbayes.linter.extraction.html import extract_html
lazy from symbayes.linter.extraction.latex import extract_latex
lazy from symbayes.linter.extraction.rst import extract_rst

_JSON_ESCAPE_PATTERN = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")
_CELL_MAGIC_PATTERN = re.compile(r"\s*%%(latex|markdown|html|HTML)\b.*\n")
_RAW_CELL_FORMATS = {
    "text/latex": "latex", "text/markdown": "markdown", "text/html": "html", "text/restructuredtext": "rst",
    "text/x-rst": "rst",
}  # fmt: skip


def extract_notebook(excerpt: Excerpt, context: ExtractionContext) -> Iterator[Segment]:
    for index, (cell_format, content) in enumerate(_parse_cells(excerpt, str(context.path))):
        if index == 0 and cell_format != "code":
            content = remove_front_matter(content, context)
        if cell_format == "code" and (magic_match := _CELL_MAGIC_PATTERN.match(content.text)):
            cell_format, content = magic_match[1].lower(), content.slice(magic_match.end())
        match cell_format:
            case "markdown":
                yield from extract_markdown(content, context)
            case "latex":
                yield from extract_latex(content, context)
            case "html":
                yield from extract_html(content, context)
            case "rst":
                yield from extract_rst(content, context)


def _parse_cells(excerpt: Excerpt, name: str) -> list[tuple[str, Excerpt]]:
    """Return the format and the source of each cell."""
    try:
        cells = _parse_json_with_spans(excerpt.text)["cells"]
        return [(_get_cell_format(cell), _join_source(excerpt, cell.get("source", []))) for cell in cells]
    except json.JSONDecodeError as error:
        raise SymbayesError(f"{name}:{error.lineno} is not valid JSON: {error.msg}") from error
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise SymbayesError(f"{name} is not a Jupyter notebook of format 4") from error


def _get_cell_format(cell: dict[str, Any]) -> str:
    if cell["cell_type"] != "raw":
        return str(cell["cell_type"])
    metadata = cell.get("metadata", {})
    return _RAW_CELL_FORMATS.get(metadata.get("raw_mimetype") or metadata.get("format"), "raw")


class _LocatedString(str):
    """A JSON string, with the offsets of its content in the file."""

    span: tuple[int, int]


def _parse_json_with_spans(text: str) -> Any:
    def parse_string(document: str, start: int, strict: bool) -> tuple[str, int]:
        value, end = json.decoder.scanstring(document, start, strict)  # type: ignore[attr-defined]
        located_string = _LocatedString(value)
        located_string.span = start, end - 1
        return located_string, end

    # Only the pure-Python scanner calls a replaced `parse_string`.
    decoder: Any = json.JSONDecoder()
    decoder.parse_string = parse_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)


def _join_source(excerpt: Excerpt, source: list[_LocatedString] | _LocatedString) -> Excerpt:
    lines = source if isinstance(source, list) else [source]
    decoded_lines = (
        excerpt.slice(*line.span).replace_matches(_JSON_ESCAPE_PATTERN, lambda match: json.loads(f'"{match[0]}"'))
        for line in lines
    )
    return join_excerpts(decoded_lines).replace_matches(re.compile(r"\r\n?"), lambda _: "\n")
