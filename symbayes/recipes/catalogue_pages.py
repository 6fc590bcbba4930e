"""The whole catalogue as static pages."""

import os
from html import escape
from pathlib import Path
from typing import Any

from symbayes.problems import catalogue
from symbayes.publish import pages
from symbayes.publish.options import settled
from symbayes.publish.outline import Introduced, sheet_of
from symbayes.publish.typist import Typist
from symbayes.recipes import files

_STYLE = """
nav, footer { font: 0.9rem system-ui, sans-serif; color: var(--quiet); }
footer { margin-top: 2.5rem; }
footer code { font-family: ui-monospace, monospace; }
dt { margin-top: 1.25rem; font-weight: bold; }
dd { margin: 0; color: var(--quiet); }
"""


def gallery(folder: str | os.PathLike[str], **options: Any) -> Path:
    """Writes a page for each entry and an index, whose path it returns. Nothing is written unless all are derived."""
    settings = settled("html", {"highlight": True, **options})
    made, listed = {}, []
    for name, entry in catalogue().items():
        derivation = entry.derive()
        about = Typist(settings, derivation.context).text(entry.about)
        content = (
            '<nav><a href="index.html">All derivations</a></nav>\n'
            + pages.body(sheet_of(Introduced(derivation, entry.about), settings), settings)
            + f"\n<footer>Derive it yourself: <code>symbayes show {escape(name)}</code></footer>"
        )
        made[f"{name}.html"] = pages.page(entry.title, content, _STYLE, settings.offline)
        link = f'<a href="{escape(name)}.html">{pages.text(Typist(settings).text(entry.title), settings)}</a>'
        listed.append(f"<dt>{link}</dt>\n<dd>{pages.text(about, settings)}</dd>\n")
    index = f"<h1>Derivations</h1>\n<p>Every step was checked by symbayes.</p>\n<dl>\n{''.join(listed)}</dl>"
    made["index.html"] = pages.page("Derivations", index, _STYLE, settings.offline)
    with files.trying_to("write", Path(folder)):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for name, page in made.items():
        files.write(Path(folder, name), page.encode())
    return Path(folder, "index.html")
