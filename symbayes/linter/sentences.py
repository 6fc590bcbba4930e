"""Split a document into sentences in which each formula is a numbered placeholder: `let ⟦3⟧ be symmetric`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from symbayes.linter.extraction import Excerpt, Segment
from symbayes.linter.macro_scopes import MacroScopes
from symbayes.parsing import MacroTable

PLACEHOLDER_PATTERN = r"⟦(\d+)⟧"
BlockKind = Literal["", "theorem", "proof"]

_DIRECTIVE_PATTERN = re.compile(r"\s*symbayes:\s*(ignore-file|ignore|given)(?![\w-])\s*+(.*\S|)\s*\Z", re.S)
_MARKUP_PATTERN = re.compile(
    r"\]\([^()\s]*\)|<[^<>\n]{1,200}>|\\(?:label|ref|eqref|cite\w*|vspace|hspace)\{[^{}]*\}|\{[%{]<?[^{}]*[%}]\}"
    r"|\\(?:begin|end)(?=\{)|\\[A-Za-z]+|[*_{}\[\]]"
)
_ABBREVIATIONS = "i.e. e.g. i.i.d. w.r.t. s.t. r.v. p.d.f. p.m.f. c.d.f. eq. eqs. cf. resp. vs.".split()
# These two patterns start with a literal or a character class, which `re` scans for several times faster.
_ABBREVIATION_PATTERN = re.compile(
    r"\.(?i:{})".format(
        "|".join(rf"(?<=\b{head}\.){re.escape(tail)}" for head, tail in (word.split(".", 1) for word in _ABBREVIATIONS))
    )
)
_SENTENCE_END_PATTERN = re.compile(
    r"[.?!。．？！\n](?:(?<=[.?!])(?=\s)|(?<![.?!\n])|(?<=[^\x00-\x7f]\.)(?<!⟧\.)"
    r"|(?<=\n)(?:\s*\n|(?=[ \t]*(?:[-+•]|\d+[.)]) )))"
)
# The cost per relation grows with its sentence, so text without a sentence end is split between words or formulas.
_MAX_SENTENCE_LENGTH = 1200
_SENTENCE_CHUNK_PATTERN = re.compile(rf"(?:⟦\d+⟧|.){{1,{_MAX_SENTENCE_LENGTH}}}(?:⟦\d+⟧|[^\s⟦]){{0,40}}")
_PROSE_TRANSLATION_TABLE = str.maketrans("\xa0~", "  ", "⟦⟧§¶")
_SENTENCE_CONTINUATION_PATTERN = re.compile(r"\s*[a-z,;(]")
_THEOREM_START_PATTERN = re.compile(r"\W*(?:prf:)?(?:theorem|lemma|proposition|corollary|claim|定理|정리)\b", re.I)
_PROOF_START_PATTERN = re.compile(r"\W*(?:prf:)?(?:proof|solution|証明|证明|증명)", re.I)
_SECTION_START_PATTERN = re.compile(r"\W*(?:prf:)?(?:example|exercise|problem)\b", re.I)


@dataclass(eq=False)
class Formula:
    excerpt: Excerpt
    is_display: bool
    macros: MacroTable
    is_ignored: bool = False
    is_assumption: bool = False
    """Whether the formula comes from a `symbayes: given` comment."""


@dataclass(eq=False)
class Sentence:
    text: str
    index: int
    section_index: int
    block_kind: BlockKind
    formulas: dict[int, Formula] = field(default_factory=dict)
    previous_text: str = ""
    """The text of the previous sentence."""

    def get_text_before(self, formula_index: int) -> str:
        return self.text.partition(f"⟦{formula_index}⟧")[0]


def iter_sentences(segments: Iterable[Segment]) -> Iterator[Sentence]:
    """Yield the sentences of `segments`, with their formulas, section index and block kind."""
    text, formulas = _build_placeholder_text(segments)
    text = _ABBREVIATION_PATTERN.sub(lambda match: match[0].replace(".", ""), _MARKUP_PATTERN.sub(_strip_markup, text))
    section_index, previous_text = 0, ""
    block_kind: BlockKind = ""
    for index, sentence_text in enumerate(_split_sentences(text)):
        if _PROOF_START_PATTERN.match(sentence_text):
            block_kind = "proof"
        elif _THEOREM_START_PATTERN.match(sentence_text):
            section_index, block_kind = (
                section_index + (block_kind == "proof" or sentence_text.startswith("§")),
                "theorem",
            )
        elif sentence_text.startswith("§") or _SECTION_START_PATTERN.match(sentence_text):
            section_index, block_kind = section_index + 1, ""
        sentence_formulas = (
            {int(match): formulas[int(match)] for match in re.findall(PLACEHOLDER_PATTERN, sentence_text)}
            if "⟦" in sentence_text
            else {}
        )
        yield Sentence(sentence_text, index, section_index, block_kind, sentence_formulas, previous_text)
        previous_text = sentence_text or previous_text


def _strip_markup(match: re.Match[str]) -> str:
    """Return only the formula placeholders in the markup `match`, since an apparent tag may be `a < ⟦1⟧ > b`."""
    return " ".join(f"⟦{index}⟧" for index in re.findall(PLACEHOLDER_PATTERN, match[0])) if "⟦" in match[0] else ""


def _build_placeholder_text(segments: Iterable[Segment]) -> tuple[str, list[Formula]]:
    parts: list[str] = []
    formulas: list[Formula] = []
    scopes = MacroScopes()
    is_next_ignored = is_file_ignored = False
    for kind, excerpt in segments:
        directive = _DIRECTIVE_PATTERN.match(excerpt.text) if kind == "comment" else None
        if kind == "prose":
            parts.append(excerpt.text.translate(_PROSE_TRANSLATION_TABLE))
        elif kind == "heading":
            parts.append("\n\n§ ")
        elif kind in ("macros", "global_macros"):
            scopes.define_macro(excerpt.text, is_global=kind == "global_macros")
        elif kind == "scope_start":
            scopes.push_scope()
        elif kind == "scope_end":
            scopes.pop_scope()
        elif directive and directive[1] == "given":
            parts.append(f" ⟦{len(formulas)}⟧ ")
            assumption = excerpt.slice(*directive.span(2)) if directive[2] else Excerpt(" ", excerpt.offsets[-1:])
            formulas.append(Formula(assumption, False, scopes.get_snapshot().copy(), is_assumption=True))
        elif directive:
            is_next_ignored, is_file_ignored = (
                directive[1] == "ignore",
                is_file_ignored or directive[1] == "ignore-file",
            )
        elif kind != "comment":
            period = "." * bool(re.search(r"\.\s*(?:\\(?:end|label|tag)\{[^{}]*\}\s*|\\\\\s*)*\Z", excerpt.text[-200:]))
            parts.append(f"¶⟦{len(formulas)}⟧{period}¶" if kind == "display" else f"⟦{len(formulas)}⟧")
            formulas.append(Formula(excerpt, kind == "display", scopes.get_snapshot(), is_next_ignored))
            is_next_ignored = False
    return ("", []) if is_file_ignored else ("".join(parts), formulas)


def _split_sentences(text: str) -> Iterator[str]:
    """Yield the sentences of `text`.

    A display joins the preceding sentence, which continues if the next word is in lower case.
    """
    parts = re.split(r"¶(⟦\d+⟧\.?)¶\s*", text)
    for index in range(1, len(parts), 2):
        parts[index - 1] = parts[index - 1].rstrip()
        parts[index] = f" {parts[index]}" + (" " if _SENTENCE_CONTINUATION_PATTERN.match(parts[index + 1]) else "\n\n")
    text = "".join(parts)
    start = 0
    for end in (*(match.end() for match in _SENTENCE_END_PATTERN.finditer(text)), len(text)):
        sentence_text = " ".join(text[start:end].split())
        if len(sentence_text) > _MAX_SENTENCE_LENGTH:
            yield from _SENTENCE_CHUNK_PATTERN.findall(sentence_text)
        elif sentence_text:
            yield sentence_text
        start = end
