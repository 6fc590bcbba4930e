"""Extract distributions and moments from English prose, such as `normal with mean m and precision b`."""

import re
from collections.abc import Callable, Sequence

from symbayes.analysis import is_probabilistic
from symbayes.expr import DISTRIBUTION_OPS, EMPTY_CONJUNCTION, ONE, ZERO, Expr, Op, is_op
from symbayes.expr.views import as_binary, as_binder
from symbayes.linter.sentences import PLACEHOLDER_PATTERN

FormulaLookup = Callable[[int], Expr | None]
"""A function that returns the expression of the formula with a given index, or `None` if the formula was not parsed."""

FORMULA_LIST_PATTERN = r"⟦\d+⟧(?:(?:,? and |, ?)⟦\d+⟧(?! (?:is|has|denotes?)\b))*"
NORMAL_KEYWORD_PATTERN = re.compile(r"(?<!log-)(?<!matrix-)\b(?:normal(?:ly)?|gaussian)\b(?!-)")
_PATTERN_BY_MOMENT = {
    "expect": r"(?:means?|expectations?|expected values?)(?: vector)?",
    "var": r"(?:variances?|covariance matrix|variance-covariance matrix|covariance)",
    "std": r"standard deviations?",
    "precision": r"precisions?(?: matrix)?",
}
_PATTERNS_BY_DISTRIBUTION = {
    "bernoulli": (r"bernoulli", r"(?:success )?probabilit(?:y|ies)"),
    "binomial": (r"(?<!negative )binomial", r"size", r"(?:success )?probability"),
    "poisson": (r"poisson(?! process)", r"rates?|means?|intensity"),
    "exponential": (r"exponential(?:ly)?(?! famil)", r"rates?"),
    "gamma_law": (r"(?<!inverse )(?<!-)gamma", r"shape", r"rate"),
    "beta_law": (r"beta(?!-)", r"shape", r"second shape"),
    "log_normal": (r"log-?normal", r"log-mean", r"log-variance"),
    "chi_squared": (r"chi-squared?", r"degrees of freedom"),
}
"""The patterns for the name of each distribution and for each parameter. Parameters may also follow "parameters"."""


def get_referenced_formulas(text: str, get_formula: FormulaLookup) -> list[Expr]:
    """Return the parsed formulas whose placeholders occur in `text`."""
    return [expr for index in re.findall(PLACEHOLDER_PATTERN, text) if (expr := get_formula(int(index))) is not None]


def quantify_statement(subject: Expr, build_statement: Callable[[Expr], Expr]) -> Expr:
    """Apply `build_statement` to `subject`, or to each element if `subject` is a sequence `x_1, ..., x_n`."""
    if is_op(subject, "seq"):
        return Op(
            "for",
            (
                build_statement(as_binder(subject).body),
                Op("in", (as_binder(subject).variable, as_binder(subject).domain)),
            ),
        )
    return build_statement(subject)


def parse_distribution_statements(
    subjects: tuple[Expr, ...], phrase: str, trailing_phrase: str, get_formula: FormulaLookup
) -> list[Expr]:
    """Return statements about `subjects` from `drawn from N(0, 1)`, a named distribution with
    parameters, or moments.
    """
    if any(is_op(subject, "call") for subject in subjects):
        return []
    text, subject_count = f"{phrase} {trailing_phrase}", len(subjects)
    explicit_distributions = [
        expr for expr in get_referenced_formulas(trailing_phrase, get_formula) if is_op(expr, *DISTRIBUTION_OPS)
    ][:1] * subject_count
    if distributions := explicit_distributions or _parse_named_distributions(text, subject_count, get_formula):
        return list(map(_make_distribution_statement, subjects, distributions, strict=False))
    moments = {
        moment: _parse_parameter_values(keyword, text, subject_count, get_formula)
        for moment, keyword in _PATTERN_BY_MOMENT.items()
    }
    means = moments["expect"]
    variances = moments["var"] or [item**2 for item in moments["std"]] or [item**-1 for item in moments["precision"]]
    if "standard normal" in text and not re.search(r"cdf|density|function|quantile", text):
        means, variances = [ZERO] * subject_count, [ONE] * subject_count
    pair = re.search(rf"and covariance {PLACEHOLDER_PATTERN}", trailing_phrase) if subject_count == 2 else None
    covariance = get_formula(int(pair[1])) if pair else None
    if NORMAL_KEYWORD_PATTERN.search(text) and means and variances:
        if covariance is not None:
            covariance_matrix = _make_matrix((variances[0], covariance), (covariance, variances[1]))
            return [
                _make_distribution_statement(
                    _make_matrix(*zip(subjects)), Op("normal", (_make_matrix(*zip(means)), covariance_matrix))
                )
            ]
        if "jointly" not in text:
            return [
                _make_distribution_statement(item, Op("normal", (*pair,)))
                for item, *pair in zip(subjects, means, variances, strict=True)
            ]
    moment_equations = [
        _make_moment_equation(subject, moment, value)
        for moment, values in (("expect", means), ("var", variances))
        for subject, value in zip(subjects, values, strict=False)
    ]
    return (
        moment_equations
        if covariance is None
        else [*moment_equations, Op("cov", (*subjects, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)).equals(covariance)]
    )


def parse_moment_definition(subject: Expr, text: str, get_formula: FormulaLookup) -> list[Expr]:
    """Parse `m is the mean of X`, where `subject` is `m`, to the same equation as `X has mean m`."""
    for moment in ("expect", "var", "std"):
        match = re.match(
            rf"(?:the )?{_PATTERN_BY_MOMENT[moment]} of (?:the [a-z ]{{3,20}})?{PLACEHOLDER_PATTERN}\W*$", text
        )
        if (
            match
            and (variable := get_formula(int(match[1]))) is not None
            and not is_op(variable, "seq", "tuple", *DISTRIBUTION_OPS)
        ):
            return [
                _make_moment_equation(variable, "var", subject**2)
                if moment == "std"
                else _make_moment_equation(variable, moment, subject)
            ]
    return []


def _make_distribution_statement(subject: Expr, distribution: Expr) -> Expr:
    return quantify_statement(subject, lambda item: Op("sim", (item, distribution, EMPTY_CONJUNCTION)))


def _make_moment_equation(subject: Expr, moment: str, value: Expr) -> Expr:
    return quantify_statement(
        subject, lambda item: Op(moment, (item, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)).equals(value)
    )


def _parse_named_distributions(text: str, subject_count: int, get_formula: FormulaLookup) -> list[Expr]:
    """Return the distribution that `text` names for each of `subject_count` subjects, or an empty list."""
    uniform_match = re.search(
        rf"\buniform(?:ly)? (?:[a-z]+ ){{0,2}}(?:on|over) (?:the interval )?{PLACEHOLDER_PATTERN}", text
    )
    if (
        uniform_match
        and (interval := get_formula(int(uniform_match[1]))) is not None
        and is_op(interval, "interval", "open_interval", "tuple")
    ):
        return [Op("uniform", interval.args)] * subject_count if len(interval.args) == 2 else []
    for distribution, (name_pattern, *parameter_keywords) in _PATTERNS_BY_DISTRIBUTION.items():
        if not re.search(rf"\b{name_pattern}\b", text):
            continue
        columns = [_parse_parameter_values(keyword, text, subject_count, get_formula) for keyword in parameter_keywords]
        if all(columns):
            return [Op(distribution, parameters) for parameters in zip(*columns, strict=True)]
        parameter_values = _parse_parameter_list("parameters?", text, get_formula)
        return (
            [Op(distribution, tuple(parameter_values))] * subject_count
            if len(parameter_values) == len(parameter_keywords)
            else []
        )
    return []


def _make_matrix(*rows: Sequence[Expr]) -> Expr:
    return Op("matrix", tuple(Op("row", tuple(row)) for row in rows))


def _parse_parameter_list(keyword: str, text: str, get_formula: FormulaLookup) -> list[Expr]:
    prefix_pattern = (
        r"(?:with|has|have|having|of|and|,) (?:(?:an?|the|finite|common|same|shared|(?:un)?known|positive|definite) )*"
    )
    match = re.search(
        rf"{prefix_pattern}(?:(?:{keyword})(?: parameters?)? ({FORMULA_LIST_PATTERN})|(⟦\d+⟧) (?={keyword})(?=degree))",
        text,
    )
    formulas = get_referenced_formulas(match[1] or match[2], get_formula) if match else []
    values = [as_binary(expr).left if is_op(expr, "gt", "ge", "lt", "eq", "in") else expr for expr in formulas]
    return [] if any(map(is_probabilistic, values)) else values


def _parse_parameter_values(keyword: str, text: str, subject_count: int, get_formula: FormulaLookup) -> list[Expr]:
    """Return the value that `text` gives the parameter `keyword` for each of `subject_count` subjects, or an empty
    list.
    """
    if not re.search(keyword, text):  # The patterns below are slow to compile.
        return []
    value_by_word = {"zero": ZERO, "0": ZERO, "unit": ONE, "one": ONE, "1": ONE}
    word_pattern = "|".join(value_by_word)
    if match := re.search(rf"\b({word_pattern})[- ](?:{keyword})|(?:{keyword}) ({word_pattern})\b(?![.,]\d)", text):
        return [value_by_word[match[1] or match[2]]] * subject_count
    values = _parse_parameter_list(keyword, text, get_formula)
    return (
        values[:subject_count] if len(values) >= subject_count else values * subject_count if len(values) == 1 else []
    )
