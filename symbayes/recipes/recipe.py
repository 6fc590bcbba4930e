"""A parsed command, and its execution."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from symbayes.expr import SymbayesError
from symbayes.rendering import export
lazy import symbayes.problems as problems
lazy from symbayes.coercion import parse
lazy from symbayes.verification import verify


class Recipe(NamedTuple):
    """A parsed command. `subjects` is its one formula or, for `show`, the names of catalogue entries."""

    command: str
    subjects: Sequence[str]
    options: Mapping[str, Any]
    format: str | None = None
    given: Sequence[str] = ()
    to: str | None = None
    in_terms_of: Sequence[str] = ()
    minimize: Sequence[str] = ()
    maximize: Sequence[str] = ()
    detail: Literal["brief", "normal", "full"] = "normal"

    def compute_result(self) -> Any:
        """Return the formula, derivation or verdict, or a list of derivations if `show` has several subjects."""
        if self.command == "typeset":
            return parse(self.subjects[0], given=self.given)
        if self.command == "verify":
            return verify(self.subjects[0], given=self.given)
        if self.command == "show":
            derivations = [problems.get_entry(name).derive(detail=self.detail) for name in self.subjects]
            return derivations if len(derivations) > 1 else derivations[0]
        start = self.subjects[0]
        if self.minimize or self.maximize:
            optimize = problems.minimize if self.minimize else problems.maximize
            return optimize(start, wrt=self.minimize or self.maximize, given=self.given, detail=self.detail)
        return problems.derive(
            start, to=self.to, in_terms_of=self.in_terms_of or None, given=self.given, detail=self.detail
        )

    def with_default_title(self, title: str | None) -> Recipe:
        """Return a copy whose title is `title`, unless that is `None` or the recipe sets its own."""
        return self if title is None else self._replace(options={"title": title, **self.options})

    def render_fragment(self, formats: Sequence[str], defaults: Mapping[str, Any]) -> str:
        """Render the result for a document that supports `formats`, the first of which is the default."""
        defaults = dict(defaults)
        default_format = defaults.pop("format", None)
        format = self.format or (default_format if default_format in formats else formats[0])
        if format not in formats:
            raise SymbayesError(
                f"this file type does not support the format {format}: choose from {', '.join(formats)}"
            )
        return export(self.compute_publishable_result(), format, **{**defaults, **self.options, "fragment": True})

    def compute_publishable_result(self) -> Any:
        """Return the result of the recipe.

        Raise `SymbayesError` for an `unknown` verdict; a refuted verdict is published with its counterexample.
        """
        result = self.compute_result()
        if self.command == "verify" and result.status == "unknown":
            raise SymbayesError(f"the claim was not decided: {result.reason}")
        return result
