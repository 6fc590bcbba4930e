"""The `[tool.symbayes]` table of `pyproject.toml`."""

import os
from pathlib import Path
from typing import NamedTuple
lazy import tomllib

from symbayes.expr import SymbayesError
from symbayes.linter.extraction.definitions import Definition
from symbayes.linter.extraction.source import read_optional_text
lazy from symbayes.linter.extraction.macro_tables import convert_macro_entry

_SETTING_KEYS = ("macros", "macro-files")


class ProjectSettings(NamedTuple):
    macros: tuple[Definition, ...] = ()
    macro_files: tuple[Path, ...] = ()


def load_settings(path: Path) -> ProjectSettings:
    """Return the settings in the file `path`, if any. Raise `SymbayesError` for an unknown key or an invalid value."""
    text = read_optional_text(path)
    if "symbayes" not in text:
        return ProjectSettings()
    try:
        tools = tomllib.loads(text).get("tool", {})
    except (ValueError, RecursionError) as error:
        raise SymbayesError(f"{path} is not valid TOML: {error}") from error
    table = tools.get("symbayes", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise SymbayesError(f"{path}: tool.symbayes must be a table, not {table!r}")
    for key in table:
        if key not in _SETTING_KEYS:
            raise SymbayesError(
                f"{path}: unknown key {key!r} in [tool.symbayes]; the keys are {', '.join(_SETTING_KEYS)}"
            )
    return ProjectSettings(
        _parse_macros(path, table.get("macros", {})), _parse_macro_files(path, table.get("macro-files", []))
    )


def _parse_macros(path: Path, table: object) -> tuple[Definition, ...]:
    if not isinstance(table, dict):
        raise SymbayesError(rf"{path}: tool.symbayes.macros must map names to LaTeX, as in E = '\mathbb{{E}}'")
    definitions = []
    for name, value in table.items():
        definition = convert_macro_entry(name, value)
        if definition is None:
            raise SymbayesError(
                f"{path}: tool.symbayes.macros has the invalid entry {name} = {value!r}; "
                "a name consists of letters, and a value is LaTeX with balanced braces"
            )
        definitions.append(definition)
    return tuple(definitions)


def _parse_macro_files(path: Path, names: object) -> tuple[Path, ...]:
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise SymbayesError(f"{path}: tool.symbayes.macro-files must be a list of paths, not {names!r}")
    for name in names:
        if not os.path.isfile(path.parent / name):
            raise SymbayesError(f"{path}: tool.symbayes.macro-files lists {name!r}, which is not a file")
    return tuple(path.parent / name for name in names)
