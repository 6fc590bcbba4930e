"""Regular expressions that classify a relation by the prose around it."""

import re

from symbayes.linter.scope.document_reader import RelationOccurrence

_INEXACT_MARKER = re.compile(
    r"\b(?:wrong(?:ly)?|incorrect(?:ly)?|mistaken?|false(?! (?:pos|neg|disc|rej|alarm))|typo|erroneous|"
    r"tempting|naively|fallacy|not (?:true|hold|the case|imply|follow|mean|equal|always|necessarily|have)|"
    r"should (?:read|be)|contradiction|whether(?= ⟦)|mod(?:ulo)?|"
    r"approximately|roughly|neglect\w*|ignor\w+|first order|leading order|that accuracy)\b|n't",
    re.I,
)
_APPROXIMATION_MARKER = re.compile(r"\bapproximation\b(?!\W+(?:\w+ ){4})", re.I)
_DROPPED_CONSTANT_MARKER = re.compile(
    r"\b(?:drop|discard|omit|ignor|neglect|absorb|keep\w* only|up to|thr[oe]w\w* (?:away|out)|(?:leav\w+|left) out)\w* "
    r"(?:\S+ ){0,3}(?:constant|term)",
    re.I,
)
_ALTERNATIVE_MARKER = re.compile(
    r"\b(?:instead|alternative\w*|variant|modif\w+|replac\w+|another|other|different|new|now|unbiased|biased|"
    r"correct\w+|add(?:ing)?|generali[sz]\w+|redefin\w+|or|case|example|if|when|conventions?|sometimes|some)\b",
    re.I,
)
_VARIANT_MARKER = re.compile(
    r"\b(?:instead|alternative\w*|variant|modif\w+|unbiased|correct\w+|conventions?|sometimes)\b", re.I
)
_JUSTIFICATION_MARKER = re.compile(
    r"(?:^|, )(?:for|since|because|as|under|given|with|in|at)\b"
    r"(?! (?:nats|bits|turn|fact|general|other words|particular|a result|before|usual),)[^⟦⟧,]*,",
    re.I,
)
_CONDITION_MARKER = re.compile(r"(?:^|, )(?:if|when|provided|assuming) (?!we |you |one )[^⟦⟧,]*(?:,| then)", re.I)
_SPECIAL_CASE_MARKER = re.compile(
    r"\b(?:same|common|both|standardi[sz]ed|permutation|without loss|(?:is|are|be) (?:one|zero|unity|equal))\b"
    r"(?!(?: [a-z]+){0,2} ⟦| sides| to ⟦| way| steps?| argument| reason)",
    re.I,
)
_CONSEQUENCE_MARKER = re.compile(r"(?:thus|hence|therefore|so|consequently),? ⟦", re.I)
_CANCELLATION_MARKER = re.compile(r"\b(?:vanish|cancel|drops? out)", re.I)


def is_marked_inexact(occurrence: RelationOccurrence) -> bool:
    return bool(
        _INEXACT_MARKER.search(occurrence.sentence.text) or _APPROXIMATION_MARKER.search(occurrence.leading_text)
    )


def has_dropped_constant_marker(occurrence: RelationOccurrence) -> bool:
    return bool(_DROPPED_CONSTANT_MARKER.search(f"{occurrence.sentence.previous_text} {occurrence.sentence.text}"))


def has_alternative_marker(occurrence: RelationOccurrence) -> bool:
    return bool(_ALTERNATIVE_MARKER.search(occurrence.leading_text))


def has_variant_marker(occurrence: RelationOccurrence) -> bool:
    return bool(_VARIANT_MARKER.search(occurrence.leading_text))


def has_condition_marker(occurrence: RelationOccurrence) -> bool:
    """Whether a condition in words alone leads up to it."""
    return bool(_CONDITION_MARKER.match(occurrence.sentence.text))


def has_special_case_marker(occurrence: RelationOccurrence) -> bool:
    """Whether words with no formula to go by say that some things are equal, or have a particular value."""
    return bool(_SPECIAL_CASE_MARKER.search(f"{occurrence.sentence.previous_text} {occurrence.leading_text}"))


def has_prose_justification(occurrence: RelationOccurrence) -> bool:
    """Whether its sentence or the one before may do so, in words that were not understood."""
    text, before = occurrence.sentence.text, occurrence.sentence.previous_text
    if has_condition_marker(occurrence) or (
        "⟦" not in before and (_CONSEQUENCE_MARKER.match(text) or _CANCELLATION_MARKER.search(before))
    ):
        return True
    is_english = all(letter.isascii() for letter in before[-40:] + text if letter.isalpha())
    return not is_english or bool(
        _JUSTIFICATION_MARKER.match(text) or _JUSTIFICATION_MARKER.search(occurrence.leading_text)
    )
