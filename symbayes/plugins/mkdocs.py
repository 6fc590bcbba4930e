"""The MkDocs plug-in: `plugins: [symbayes]`."""

import re
from typing import Any

from mkdocs.config import config_options
from mkdocs.exceptions import PluginError
from mkdocs.plugins import BasePlugin
from mkdocs.structure.pages import Page

from symbayes.expr import SymbayesError
from symbayes.linter.extraction import Source
from symbayes.linter.extraction.fences import get_fence_title
from symbayes.linter.extraction.markdown import iter_recipe_fences
from symbayes.linter.extraction.markdown_blocks import MarkdownBlock
from symbayes.recipes import parse_recipe
from symbayes.rendering.options import OPTION_SPECS


class Plugin(BasePlugin):  # type: ignore[misc]
    config_scheme = tuple((name, config_options.Optional(config_options.Type(object))) for name in OPTION_SPECS)

    def on_page_markdown(self, markdown: str, /, *, page: Page, **_: Any) -> str:
        if "symbayes" not in markdown:
            return markdown
        source = Source(page.file.src_uri, markdown)
        text = source.text
        try:
            for fence in reversed(list(iter_recipe_fences(source.excerpt))):
                start = fence.opening_line.offsets[0]
                # Python-Markdown continues a list item at four spaces, whatever its marker.
                margin = re.sub(r"[^>\s]+[ \t]*", "    ", text[text.rfind("\n", 0, start) + 1 : start])
                lines = (margin + line for line in self._run_recipe(fence).split("\n"))
                text = text[:start] + "\n".join(("", *(line.rstrip() for line in lines))) + text[fence.end_offset :]
        except SymbayesError as error:
            raise PluginError(f"{source.path}: {error}") from error
        return text

    def _run_recipe(self, fence: MarkdownBlock) -> str:
        try:
            recipe = parse_recipe(fence.content.text).with_default_title(get_fence_title(fence.opening_line.text))
            return recipe.render_fragment(("markdown", "html"), self.config)
        except SymbayesError as error:
            raise SymbayesError(f"in the recipe `{fence.content.text.strip()}`: {error}") from error
