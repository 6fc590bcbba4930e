"""The Sphinx extension: `extensions = ["symbayes.plugins.sphinx"]` adds a directive and, with MyST, a fence."""

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.errors import SphinxError
from sphinx.util.docutils import SphinxDirective
from sphinx.util.typing import ExtensionMetadata

from symbayes.expr import SymbayesError
from symbayes.plugins.elements import OutputElement, build_elements
from symbayes.recipes import parse_recipe


class RecipeError(SphinxError):  # type: ignore[misc]
    category = "symbayes"


class RecipeDirective(SphinxDirective):  # type: ignore[misc]
    has_content = True

    def run(self) -> list[nodes.Node]:
        try:
            blocks = build_elements(parse_recipe("\n".join(self.content)), self.config.symbayes_options)
        except SymbayesError as error:
            raise RecipeError(f"{self.get_location()}: {error}") from error
        return [
            _build_node(block[0]) if block[0].kind == "display" else nodes.paragraph("", "", *map(_build_node, block))
            for block in blocks
        ]


def _build_node(element: OutputElement) -> nodes.Node:
    if element.kind == "display":
        return nodes.math_block("", rf"\[{element.text}\]", number=None, label=None, **{"no-wrap": True})
    if element.kind == "words":
        return nodes.strong("", element.text) if element.is_bold else nodes.Text(element.text)
    return (nodes.math if element.kind == "math" else nodes.literal)("", element.text)


def _register_myst_fence(_: Sphinx, config: Config) -> None:
    if "myst_fence_as_directive" in config:
        config.myst_fence_as_directive = {*config.myst_fence_as_directive, "symbayes"}


def setup(app: Sphinx) -> ExtensionMetadata:
    app.add_directive("symbayes", RecipeDirective)
    app.add_config_value("symbayes_options", {}, "env")
    app.connect("config-inited", _register_myst_fence)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
