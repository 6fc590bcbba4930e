"""Convert the macro tables of MathJax, KaTeX and MyST to definitions."""

import re
from collections.abc import Mapping

from symbayes.linter.extraction.definitions import UNSUPPORTED_BODY, Definition, DefinitionParser


def convert_macro_table(table: Mapping[object, object]) -> list[Definition]:
    """Return a definition for each valid entry of `table`."""
    return [definition for name, value in table.items() if (definition := convert_macro_entry(str(name), value))]


def convert_macro_entry(name: str, value: object) -> Definition | None:
    """Return the definition of the macro `name`, or `None` if `name` or `value` is invalid.

    `value` is a body, MathJax's `[body, argument count, default of the first argument]`, or MyST's `{macro: body}`.
    """
    name = name.lstrip("\\") or name[:1]
    value = value.get("macro") if isinstance(value, dict) else value
    items: list[object] = value if isinstance(value, list) else [value]
    body, argument_count, default, *_ = *items, None, None, None
    if not isinstance(body, str) or not re.fullmatch(r"[A-Za-z]+|\W", name):
        return None
    if DefinitionParser(f"{{{body}}}").find_group(0) != (0, len(body) + 2):
        return None
    if default is not None and not isinstance(default, str):  # MathJax's template of delimited parameters.
        return Definition("macro", name, UNSUPPORTED_BODY)
    if argument_count is None:
        argument_count = max(re.findall(r"(?<![\\#])#([1-9])(?![0-9A-Fa-f]{5})", body), default="0")
    return (
        Definition("macro", name, body, int(str(argument_count)), default)
        if re.fullmatch("[0-9]", str(argument_count))
        else None
    )
