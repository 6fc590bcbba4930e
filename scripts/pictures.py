"""Regenerate the README's images: `python scripts/pictures.py`. The script needs the `images` extra and rich."""

import re
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.text import Text

import symbayes as sb
from symbayes.linter import check_bytes
from symbayes.rendering.reporters import render_report

SAMPLE_POST = r"""# The variance of a sum

$$
\begin{aligned}
\mathrm{Var}[X + Y] &= E[(X + Y)^2] - E[X + Y]^2 \\
&= \mathrm{Var}[X] + \mathrm{Var}[Y] + \mathrm{Cov}[X, Y]
\end{aligned}
$$
"""

docs_directory = Path(__file__).parent.parent / "docs"
derivation = sb.catalogue()["bayes-partition"].derive()
(docs_directory / "derivation.svg").write_text(
    sb.export(derivation, "svg", reasons="column", highlight=True), encoding="utf-8"
)

console = Console(record=True, width=100, file=StringIO())
console.print(Text.from_ansi(render_report(check_bytes("post.md", SAMPLE_POST.encode()), "text", color=True).rstrip()))
console_svg = console.export_svg(title="symbayes check post.md")
(docs_directory / "diagnostic.svg").write_text(re.sub(r"@font-face \{[^}]*\}", "", console_svg), encoding="utf-8")
