"""Select documents, and split each into formulas, prose and comments as its renderer does.

There is one module per file format. `spans` pairs the delimiters inside a block, and `site` finds the macros.
"""

from symbayes.linter.extraction.context import Preamble
from symbayes.linter.extraction.formats import FORMAT_BY_SUFFIX, extract_segments
from symbayes.linter.extraction.segments import Segment
from symbayes.linter.extraction.site import MacroConfig
from symbayes.linter.extraction.source import Excerpt, Source, decode_source, load_source

__all__ = [
    "FORMAT_BY_SUFFIX",
    "Excerpt",
    "MacroConfig",
    "Preamble",
    "Segment",
    "Source",
    "decode_source",
    "extract_segments",
    "load_source",
]
