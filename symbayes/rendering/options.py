"""The tables of formats and options. The command line imports them at startup, so this module must import quickly."""

from typing import Any, NamedTuple

from symbayes.expr import SymbayesError

PHONE_WIDTH_EMS = 17.5
"""The width in ems that fits a 375 px screen, at the size that KaTeX and MathJax use for 16 px text."""


class FormatSpec(NamedTuple):
    renderer_name: str
    default_reasons: str
    width: float
    """The default line width, in ems, or in characters for the `text` format."""
    width_with_reason_column: float
    suffix: str
    description: str


FORMATS = {
    "text": FormatSpec("terminal.render_terminal", "column", 100, 100, ".txt", "Unicode for a terminal"),
    "markdown": FormatSpec(
        "markdown.render_markdown", "prose", PHONE_WIDTH_EMS, 42, ".md", "Markdown that every blog engine leaves intact"
    ),
    "github": FormatSpec(
        "markdown.render_github", "prose", PHONE_WIDTH_EMS, 42, "", "Markdown with math fences, for GitHub and Qiita"
    ),
    "latex": FormatSpec("latex_format.render_fragment", "column", 34, 34, "", "an amsmath fragment"),
    "tex": FormatSpec("latex_format.render_article", "column", 46, 46, ".tex", "a complete LaTeX document"),
    "beamer": FormatSpec("beamer.render_beamer", "column", 39, 39, "", "slides that reveal a step at a time"),
    "html": FormatSpec("html_format.render_html", "prose", PHONE_WIDTH_EMS, 42, ".html", "a MathJax page"),
    "svg": FormatSpec("images.render_svg", "prose", 26, 46, ".svg", "a vector image"),
    "png": FormatSpec("images.render_png", "prose", 26, 46, ".png", "a raster image"),
    "json": FormatSpec("", "column", 0, 0, ".json", "data for other programs"),
}


class RenderOptions(NamedTuple):
    """The options that `OPTION_SPECS` describes. `resolve_options` sets the defaults that depend on the format."""

    format: str
    title: str | None = None
    reasons: str = ""
    numbered: bool = False
    highlight: str = ""
    width: float = 0
    inline: str = "dollar"
    fragment: bool = False
    offline: bool = False
    color: bool = False
    probability: str = ""
    brackets: str = ""
    transpose: str = ""
    expectation: str = ""


class OptionSpec(NamedTuple):
    value_type: type
    description: str
    choices: tuple[str, ...] = ()


NOTATION_CHOICES = {
    "probability": {"P": "P", "Pr": r"\Pr", "blackboard": r"\mathbb{P}"},
    "brackets": {"round": "()", "square": "[]"},
    "transpose": {"top": r"\top", "T": "T", "upright": r"\mathrm{T}", "intercal": r"\intercal"},
    "expectation": {"blackboard": r"\mathbb{E}", "E": "E", "upright": r"\mathrm{E}"},
}
OPTION_SPECS = {
    "title": OptionSpec(str, "the title; an empty string omits it"),
    "reasons": OptionSpec(
        str, "where to print the reasons: between the steps, in a column, or not at all", ("prose", "column", "none")
    ),
    "numbered": OptionSpec(bool, "number the steps"),
    "highlight": OptionSpec(str, "colour the subexpression that each step changed", ("blue", "red", "magenta")),
    "width": OptionSpec(float, "the maximum line width in ems (characters, for text)"),
    "inline": OptionSpec(
        str, r"Markdown's inline math: $x$, \\(x\\), $$x$$ or plain", ("dollar", "parens", "kramdown", "unicode")
    ),
    "fragment": OptionSpec(bool, "html or beamer without the surrounding document"),
    "offline": OptionSpec(bool, "html with the formulas rendered as SVG, so that it needs no network access"),
    "color": OptionSpec(bool, "text with terminal colours"),
    "probability": OptionSpec(str, "the symbol of a probability", tuple(NOTATION_CHOICES["probability"])),
    "brackets": OptionSpec(str, "the brackets of a probability", tuple(NOTATION_CHOICES["brackets"])),
    "transpose": OptionSpec(str, "the transpose sign", tuple(NOTATION_CHOICES["transpose"])),
    "expectation": OptionSpec(str, "the symbol of an expectation", tuple(NOTATION_CHOICES["expectation"])),
}


def resolve_options(format: str, overrides: dict[str, Any]) -> RenderOptions:
    """Return `overrides` with the defaults of `format`.

    Raise `SymbayesError` for an unknown format or an invalid option.
    """
    if format not in FORMATS:
        raise SymbayesError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if isinstance(overrides.get("highlight"), bool):
        overrides = {**overrides, "highlight": "blue" if overrides["highlight"] else None}
    overrides = {name: value for name, value in overrides.items() if value is not None}
    for name, value in overrides.items():
        _validate_option(name, value)
    options = RenderOptions(format, **overrides)
    spec = FORMATS[format]
    reasons = options.reasons or spec.default_reasons
    width = options.width or (spec.width_with_reason_column if reasons == "column" else spec.width)
    return options._replace(reasons=reasons, width=width, color=options.color and format == "text")


def _validate_option(name: str, value: object) -> None:
    if name not in OPTION_SPECS:
        raise SymbayesError(f"unknown option {name!r}: choose from {', '.join(OPTION_SPECS)}")
    value_type, _, choices = OPTION_SPECS[name]
    if choices and value not in choices:
        raise SymbayesError(f"{name} cannot be {value!r}: choose from {', '.join(choices)}")
    if value_type is float:
        if not isinstance(value, int | float) or not 8 <= value <= 10_000:
            raise SymbayesError(f"{name} must be a number from 8 to 10,000, not {value!r}")
    elif not isinstance(value, value_type):
        raise SymbayesError(f"{name} must be a {value_type.__name__}, not {value!r}")
