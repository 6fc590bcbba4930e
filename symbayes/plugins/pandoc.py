"""The JSON filter for pandoc and Quarto: `pandoc --filter symbayes-pandoc`."""

import json
import re
import sys
from typing import Any

from symbayes.expr import SymbayesError
from symbayes.linter.extraction.fences import get_fence_language, get_fence_title
from symbayes.plugins.elements import OutputElement, build_elements
from symbayes.recipes import parse_recipe

# pandoc's own Markdown reads a fence with one of these info strings as a paragraph of inline code.
_UNPARSED_FENCE_PATTERN = re.compile(r"""(\{\s*symbayes\b[^{}]*\}|symbayes\s+title=(?:"[^"]*"|'[^']*'|\S+))\s+(\S.*)""")
_LITERAL_TAG_PATTERN = re.compile(r"(?i)<(/?)(?:pre|code|textarea|template)[\s>]")


def main() -> int:
    try:
        document = json.loads(b"" if sys.stdin.isatty() else sys.stdin.buffer.read())
        _RecipeExpander().expand_recipes(document)
    except json.JSONDecodeError, UnicodeDecodeError:
        print("symbayes: this filter is run by pandoc: pandoc --filter symbayes-pandoc post.md", file=sys.stderr)
        return 2
    except SymbayesError as error:
        print(f"symbayes: {error}", file=sys.stderr)
        return 2
    json.dump(document, sys.stdout)
    return 0


class _RecipeExpander:
    """Replace the recipes of a document in place, except those in HTML code elements."""

    def __init__(self) -> None:
        self._literal_depth = 0

    def expand_recipes(self, node: Any) -> None:
        match node:
            case {"t": "RawBlock" | "RawInline", "c": ["html", html]}:
                if not html.startswith("<!--"):
                    depth_change = sum(-1 if tag[1] else 1 for tag in _LITERAL_TAG_PATTERN.finditer(html))
                    self._literal_depth = max(0, self._literal_depth + depth_change)
            case {"t": "CodeBlock", "c": [[identifier, [first_class, *classes], attributes], recipe]}:
                if get_fence_language(first_class) == "symbayes" and not self._literal_depth:
                    node.update(_run_recipe(recipe, dict(attributes).get("title"), identifier, classes))
            case {"t": "Para" | "Plain", "c": [{"t": "Code", "c": [_, code]}]}:
                if (fence := _UNPARSED_FENCE_PATTERN.fullmatch(code)) and not self._literal_depth:
                    node.update(_run_recipe(fence[2], get_fence_title(fence[1]), "", []))
            case dict() | list():
                for child in node.values() if isinstance(node, dict) else node:
                    self.expand_recipes(child)


def _run_recipe(recipe: str, title: str | None, identifier: str, classes: list[str]) -> dict[str, Any]:
    try:
        blocks = build_elements(parse_recipe(recipe).with_default_title(title), {})
    except SymbayesError as error:
        raise SymbayesError(f"in the recipe `{recipe}`: {error}") from error
    paragraphs = [{"t": "Para", "c": list(map(_build_inline_node, block))} for block in blocks]
    return {"t": "Div", "c": [[identifier, ["symbayes", *classes], []], paragraphs]}


def _build_inline_node(element: OutputElement) -> dict[str, Any]:
    if element.kind == "code":
        return {"t": "Code", "c": [["", [], []], element.text]}
    if element.kind != "words":
        return {"t": "Math", "c": [{"t": "DisplayMath" if element.kind == "display" else "InlineMath"}, element.text]}
    word_nodes = [
        {"t": "Space"} if word == " " else {"t": "Str", "c": word} for word in re.findall(r" |[^ ]+", element.text)
    ]
    return {"t": "Strong", "c": word_nodes} if element.is_bold else {"t": "Span", "c": [["", [], []], word_nodes]}


if __name__ == "__main__":
    raise SystemExit(main())
