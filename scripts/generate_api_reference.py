"""Write docs/api.md from the docstrings of the names in `symbayes.__all__`.

Usage: python scripts/generate_api_reference.py
"""

import inspect
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path

import symbayes

OUTPUT_PATH = Path(__file__).parent.parent / "docs" / "api.md"
INTRODUCTION_MARKDOWN = """\
<!-- Generated from docstrings by scripts/generate_api_reference.py. Edit those, and run the script. -->
# API reference

Wherever a parameter is a formula, it may be a LaTeX string, a number, an `Expr` or a SymPy expression.
The examples assume:

```pycon
>>> import symbayes as sb
```"""
NAMES_BY_SECTION = {
    "Verifying": "verify Verdict Status check",
    "Deriving": "derive minimize maximize begin catalogue Derivation Step Rule",
    "Formulas": "parse Expr to_sympy lambdify",
    "Building formulas": "symbol symbols vector family P p E Var Cov Sum Product union has_shape partition independent",
    "Publishing": "export latex embed gallery NotationStyle",
    "Answers and experiments": "Answer Experiment Coin Die Urn",
    "Distributions": """Distribution Posterior Bernoulli Binomial Poisson Geometric NegativeBinomial Hypergeometric
        DiscreteUniform Categorical Multinomial Discrete Uniform Normal MultivariateNormal ChiSquared Exponential Gamma
        InverseGamma Beta Dirichlet StudentT Laplace Cauchy LogNormal Continuous""",
    "Classifiers and fits": "BayesClassifier Classification PolynomialFit plot_fits",
    "Errors": "SymbayesError ParseError ShapeError LimitError FalseTargetError NoDerivationError",
}
MEMBERS_BY_CLASS = {
    "Verdict": "wrong_link counterexample fixes holds_if",
    "Derivation": "result relation conditions tested replay",
    "Step": "path",
    "Expr": "equals T",
    "Answer": "result fraction derivation",
    "Experiment": "probability marginal mean variance sd independent total count equals among where plot_tree",
    "Distribution": """probability density pmf pdf log_density cdf tail quantile mean variance sd median mode entropy
        mgf sample update support is_discrete plot plot_density plot_cdf""",
    "Posterior": "derivation plot_update",
    "BayesClassifier": "from_counts fit classify posteriors predict",
    "Classification": "decision best is_tie derivation plot plot_tree",
    "PolynomialFit": "predict error objective rms derivation plot",
}
"""The supported methods and properties. The other members of these classes are internal."""
RESULT_CLASSES = "Verdict Status Derivation Step Expr Answer Distribution Posterior Classification".split()
"""The classes that users receive and do not construct. Like the errors, they are listed without a signature."""


def format_signature(function: object) -> str:
    """Return the parameter list of `function`, without `self` and without annotations.

    A variadic parameter called `positional` exists only to reject ambiguous arguments, so it is omitted.
    """
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function, annotation_format=Format.STRING).parameters.values()
        if parameter.name not in ("self", "positional")
    ]
    return str(inspect.Signature(parameters))


def split_docstring(obj: object) -> tuple[list[str], list[str]]:
    """Return the paragraphs and the examples of the docstring of `obj`."""
    blocks = (inspect.getdoc(obj) or "").split("\n\n")
    examples = [block for block in blocks if block.startswith(">>>")]
    return [" ".join(block.split()) for block in blocks if block and block not in examples], examples


def iter_entry_blocks(name: str) -> Iterator[str]:
    """Yield the Markdown blocks for the export `name`. Raise `ValueError` if its documentation is incomplete."""
    obj = getattr(symbayes, name)
    paragraphs, examples = split_docstring(obj)
    if not (obj.__doc__ and paragraphs and examples):
        raise ValueError(f"the docstring of {name} needs a description and an example")
    yield f"### `{name}`"
    if not inspect.isclass(obj):
        yield f"`{name}{format_signature(obj)}`"
    elif name not in RESULT_CLASSES and not issubclass(obj, Exception):
        yield f"`{name}{format_signature(obj.__init__ if inspect.isfunction(obj.__init__) else obj)}`"
    yield from paragraphs
    yield from (f"```pycon\n{example}\n```" for example in examples)
    if name in MEMBERS_BY_CLASS:
        yield "\n".join(format_member(obj, member_name) for member_name in MEMBERS_BY_CLASS[name].split())


def format_member(cls: type, name: str) -> str:
    """Return the list item for the method or property `name` of `cls`."""
    member = getattr(cls, name)
    if not member.__doc__:
        raise ValueError(f"{cls.__name__}.{name} needs a docstring")
    signature = format_signature(member) if callable(member) else ""
    return f"- `{name}{signature}`: {' '.join(split_docstring(member)[0])}"


def build_reference() -> str:
    """Return the text of the page. Raise `ValueError` unless `NAMES_BY_SECTION` lists exactly the exports."""
    names_by_section = {section: names.split() for section, names in NAMES_BY_SECTION.items()}
    if mismatched_names := {name for names in names_by_section.values() for name in names} ^ set(symbayes.__all__):
        raise ValueError(f"NAMES_BY_SECTION and symbayes.__all__ differ in {sorted(mismatched_names)}")
    blocks = [INTRODUCTION_MARKDOWN]
    blocks.append(" · ".join(f"[{section}](#{section.lower().replace(' ', '-')})" for section in names_by_section))
    for section, names in names_by_section.items():
        blocks += [f"## {section}", *(block for name in names for block in iter_entry_blocks(name))]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(build_reference(), encoding="utf-8")
