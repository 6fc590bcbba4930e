"""How MathJax treats each HTML element, and where the elements that are embedded in Markdown end."""

import re
from functools import cached_property

CODE_TAGS = frozenset("pre code textarea xmp d-code".split())
SKIPPED_TAGS = CODE_TAGS | frozenset(
    "script noscript style template title math annotation annotation-xml select option iframe mjx-container".split()
)
MATH_TAGS = frozenset(("d-math", "mathjax"))
IGNORE_CLASSES = frozenset(("mathjax_ignore", "tex2jax_ignore", "katex-html", "MathJax_Preview"))
PROCESS_CLASSES = frozenset(("mathjax_process", "tex2jax_process", "math", "arithmatex", "output_area"))
"""The CSS classes that MathJax processes by default, and those that Sphinx and MkDocs configure."""
BLOCK_TAGS = frozenset(
    """address article aside blockquote body caption center dd details div dl dt figcaption figure footer h1 h2 h3 h4 h5
    h6 header hr li main nav ol p pre section summary table tbody td th thead tr ul""".split()
)

# CommonMark's grammar of a tag, extended with JSX attribute values.
_ATTRIBUTE_PATTERN = (
    r"""\s+[A-Za-z_:@][\w.:-]*+(?:\s*=\s*(?:"[^"]*"|'[^']*'|\{(?:[^{}]|\{[^{}]*\})*+\}|[^\s"'=<>`$]+))?+"""
)
TAG_PATTERN = re.compile(rf"<(/?)([A-Za-z][A-Za-z0-9.-]*+)((?:{_ATTRIBUTE_PATTERN})*+)\s*(/?)>")


def is_opaque_element(tag: re.Match[str]) -> bool:
    """Return whether `tag`, a match of `TAG_PATTERN`, starts an element whose content is not Markdown."""
    name = tag[2].lower()
    has_ignore_class = not IGNORE_CLASSES.isdisjoint(re.findall(r"[\w-]+", tag[3]))
    return not tag[1] and not tag[4] and (name in SKIPPED_TAGS or name in MATH_TAGS or has_ignore_class)


class TagMatcher:
    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _element_ends(self) -> dict[int, int]:
        """The end offset of each element by its start offset, computed in one pass."""
        ends: dict[int, int] = {}
        starts: dict[str, list[int]] = {}
        for tag in TAG_PATTERN.finditer(self._text):
            open_starts = starts.setdefault(tag[2].lower(), [])
            if tag[1] and open_starts:
                ends[open_starts.pop()] = tag.end()
            elif not tag[1] and not tag[4]:
                open_starts.append(tag.start())
        return ends

    def find_element_end(self, start: int, limit: int) -> int | None:
        """Return the end of the opaque element at `start`, else of the tag at `start`, or `None` if there is no tag."""
        tag = TAG_PATTERN.match(self._text, start, limit)
        if not tag:
            return None
        element_end = self._element_ends.get(start, tag.end()) if is_opaque_element(tag) else tag.end()
        return element_end if element_end <= limit else tag.end()
