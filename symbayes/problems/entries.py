"""The catalogue: one TOML file for each problem, which is derived on every request."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from symbayes.expr import SymbayesError
from symbayes.proof import Derivation
lazy from symbayes import problems

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
CATALOGUE_DIRECTORY = next(
    directory
    for root in (_PACKAGE_DIRECTORY, _PACKAGE_DIRECTORY.parent)
    if (directory := root / "derivations").is_dir()
)
"""The directory of the TOML files: inside the package when it is installed, and next to the package in a checkout."""


@dataclass(frozen=True)
class CatalogueEntry:
    """A catalogue entry. `problem` holds `start` and the keywords of `derive`; for an optimization, its key `minimize`
    or `maximize` names the variable.
    """

    name: str
    title: str
    about: str
    problem: Mapping[str, Any]

    def derive(self, **presentation: Any) -> Derivation:
        """Derive the problem. `presentation` may contain `detail`, `names` and `reasons`."""
        keywords = {**self.problem, **presentation}
        goal = next((goal for goal in ("minimize", "maximize") if goal in keywords), "derive")
        if goal != "derive":
            keywords["wrt"] = keywords.pop(goal)
        derivation: Derivation = getattr(problems, goal)(keywords.pop("start"), **keywords)
        return replace(derivation, title=self.title)


@cache
def catalogue() -> Mapping[str, CatalogueEntry]:
    """Return a mapping from name to catalogue entry.

    An entry has a `title`, a description `about` and its `problem`. Its `derive` method returns the `Derivation`, and
    accepts the keywords `names`, `detail` and `reasons`.

    >>> sb.catalogue()["bayes"].title
    "Bayes' rule"
    """
    files = {
        path.stem: tomllib.loads(path.read_text(encoding="utf-8"))
        for path in sorted(CATALOGUE_DIRECTORY.glob("*.toml"))
    }
    return {
        name: CatalogueEntry(name, entry_fields.pop("title"), " ".join(entry_fields.pop("about").split()), entry_fields)
        for name, entry_fields in sorted(files.items())
    }


def get_entry(name: str) -> CatalogueEntry:
    """Return the catalogue entry `name`. Raise `SymbayesError`, with similar names, if there is none."""
    if name in catalogue():
        return catalogue()[name]
    suggestions = get_close_matches(name.lower(), catalogue()) + [
        candidate for candidate in catalogue() if name.lower() in candidate
    ]
    hint = f"; did you mean {', '.join(dict.fromkeys(suggestions[:5]))}?" if suggestions else ""
    raise SymbayesError(f"the catalogue has no entry {name!r}{hint}")
