"""Extract declarations from English prose, such as `let A be symmetric`, `constants a and b` and `with mean m`."""

import re
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

from symbayes.analysis import iter_statements
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
)
from symbayes.expr.views import as_call, as_density, as_indexed
from symbayes.linter.scope.facts import is_index_variable
from symbayes.linter.scope.prose_distributions import (
    FORMULA_LIST_PATTERN,
    NORMAL_KEYWORD_PATTERN,
    FormulaLookup,
    get_referenced_formulas,
    parse_distribution_statements,
    parse_moment_definition,
    quantify_statement,
)
from symbayes.linter.sentences import PLACEHOLDER_PATTERN


class Declaration(NamedTuple):
    """The statements that one clause of prose makes about `subjects`."""

    subjects: tuple[Expr, ...]
    statements: tuple[Expr, ...]
    has_informal_constraint: bool
    """Whether the prose constrains the subjects in a way that was not parsed, as in `where Z is the normaliser`."""
    negates_assumptions: bool
    """Whether the prose negates a property or calls the subjects arbitrary, so that no implicit assumption may be
    added.
    """


_VERB_PATTERN = re.compile(
    r"(?:, (?:with|where|for) ⟦\d+⟧,| of (?:the |an? )?(?:[a-z]+ ){0,2}[a-z]+(?= (?:is|are) ))?"
    r" (?:(?:to )?be|is|are|denotes?|represents?|stands for|forms?)\b(?: then\b)? ?|: "
    r"|,? (?=an? |the |for the |with |ha(?:s|ve|ving) |follow|partition|(?:that|which) (?:sum|add)|sum(?:ming)? to)"
    r"|,? (?=(?:drawn |sampled )?(?:iid |independently )?from ⟦|independent and )"
    r"| (?=of (?:variance|precision|mean) ⟦|(?:orthogonal|diagonal|symmetric|invertible|independent)\b(?! [a-z]+s\b))"
)
_CLAUSE_END_PATTERN = re.compile(
    rf"[;:.]|,? (?:and )?(?:let|then|where|whose|so|such that|we|suppose|assume|if|while|but|it|that is|ie)\b"
    rf"|(?:,|,? and) (?:that |the \w+ )?{FORMULA_LIST_PATTERN} (?:be|is|are|has|have|an?|the|denotes?)\b"
    r"|,? and an? |, (?:and )?the "
    r"|,? and ⟦\d+⟧ (?:orthogonal|diagonal|symmetric|invertible|independent|uniform|standard|normal|gaussian)\b"
    r"|,? and the \w+ ⟦\d+⟧ (?:is|are)\b"
)
_QUANTIFIED_SUBJECT_PATTERN = re.compile(r"(?<=\bfor )⟦\d+⟧,? the ")
_NOUN_PHRASE_PATTERN = re.compile(r"(?:(?:[a-z-]+|⟦\d+⟧(?:-dimensional)?) ){0,6}\Z")
_NOUN_PHRASE_BOUNDARY_PATTERN = re.compile(
    r".*\b(?:an?|the|of|for|in|on|to|by|with|and|or|that|is|are|be|let|if|as|from|given|any|all|two|three|some|where) "
)
_PREPOSITION_PATTERN = re.compile(
    r"\b(?:of|for|in|on|to|by|with|that|which|between|from|at|given|when|ha(?:s|ve|ving))\b"
)
_INFORMAL_CONSTRAINT_PATTERN = re.compile(
    r"\b(?:means?|averages?|medians?|modes?|sums?|totals?|products?|ratios?|differences?|normali[sz]\w+|optim\w+|"
    r"m(?:ini|axi)m\w+|solutions?|roots?|estimat\w+|eigen\w+|singular|unit|ortho\w+|one-hot|indicators?|1-of-\w*|"
    r"probabilit(?:y|ies)|proportions?|fractions?|counts?|frequenc\w+|number of|inverse|adj\w+|residuals?|gradient|"
    r"derivatives?|jacobian|hessian|projection|stationary|cent(?:er|r)ed|standardi[sz]ed|basis|mixing|"
    r"responsibilit\w+|precision|(?:co)?variances?|density|densities|cdf|pdf|distributions?(?! (?:with|of))|triangular|"
    r"satisf\w+|odd|even|linear|affine|monoton\w+|increasing|decreasing|markov|stochastic|permutation|rotation|"
    r"poisson|bernoulli|binomial|uniform\w*|exponential\w*|gaussian|normal(?:ly)?)\b"
)


def _make_relation_builder(relation_op: str, bound: Expr) -> Callable[[Expr], Expr]:
    return lambda subject: Op(relation_op, (subject, bound))


def _make_property_builder(property_name: str) -> Callable[[Expr], Expr]:
    return lambda subject: Op(property_name, (subject,))


_INDIVIDUAL_PROPERTY_RULES: tuple[tuple[str, Callable[[Expr], Expr]], ...] = (
    (r"positive[- ]semi-?\s?definite|non-?negative[- ]definite", _make_relation_builder("succeq", ZERO)),
    (r"positive[- ]definite|(?<!cross-)(?:covariance|precision) matri(?:x|ces)", _make_relation_builder("succ", ZERO)),
    (
        r"(?<!anti-)(?<!skew-)\bsymmetric(?! (?:about|around|distribution|function))",
        _make_property_builder("symmetric"),
    ),
    (r"(?:invertible|non-?singular)(?! (?:function|map|transform))", _make_property_builder("invertible")),
    (r"ortho(?:gonal|normal)(?=(?: ⟦\d+⟧)? matri)", _make_property_builder("orthogonal")),
    (r"(?<!block )(?<!block-)(?<!the )\bdiagonal(?! (?:entr|element))", _make_property_builder("diagonal")),
    (r"\bunit(?:[- ](?:length|norm))? vectors?$", lambda subject: Op("norm", (subject,)).equals(ONE)),
    (r"idempotent", _make_property_builder("idempotent")),
    (r"convex(?! (?:set|comb|hull))", _make_property_builder("convex")),
    (r"concave", _make_property_builder("concave")),
    (r"integers?\b", _make_relation_builder("in", Op("integers"))),
    (r"non-?negative", _make_relation_builder("ge", ZERO)),
    (r"positive|standard deviations?$|\bvariances?$|^rate$", _make_relation_builder("gt", ZERO)),
    (r"non-?zero", _make_relation_builder("ne", ZERO)),
    (r"binary(?: (?:random )?(?:variable|label|target)s?)?$", _make_relation_builder("in", Op("set", (ZERO, ONE)))),
    (
        r"(?<!zing )(?<!sing )(?<!tion )\b(?:constants?|fixed|deterministic|non-?random)\b",
        _make_property_builder("constant"),
    ),
    (r"\brandom(?=(?: ⟦\d+⟧)? (?:variable|vector|matri))", _make_property_builder("random")),
)
_JOINT_PROPERTY_RULES = (
    (r"\biid\b|independent(?:ly)?,? (?:and )?identically|random sample", "iid"),
    (r"pairwise independent", "pairwise_independent"),
    (r"(?<!linearly )\bindependent(?:ly)?\b(?! variables?$)", "independent"),
    (r"partition|exclusive and (?:collectively )?exhaustive", "partition"),
    (r"disjoint|mutually exclusive", "disjoint"),
)
_DISTRIBUTION_NOUN_PATTERN = re.compile(
    rf"{NORMAL_KEYWORD_PATTERN.pattern}|poisson|bernoulli|binomial|uniform\w*|exponential\w*|distribution|zero-mean"
)
_FUNCTION_NOUN_PATTERN = re.compile(r"\b(?:functions?|densit(?:y|ies)|maps?|mappings?|transformations?)\b")
_NEGATION_PATTERN = re.compile(r"\b(?:not|never|no longer)\b|n't")
_NEGATED_PROPERTY_PATTERN = re.compile(
    r"\b(?:arbitrary|dependent(?! variable)|correlated|asymmetric|non-?symmetric)\b"
    r"|(?:not|n't) (?:\w+ ){0,2}(?:independent|symmetric|positive|disjoint|exclusive|uncorrelated)\b"
    r"(?! (?:for|if|when)\b)"
)


_DENSITY_MENTION_PATTERN = re.compile(r"\b(?:prior|posterior|distribution|density)\b(?: [a-z]+){0,4} ⟦\d+⟧")
_GLOBAL_NEGATION_PATTERN = re.compile(
    r"\b(?:no|without(?: any)?) (?:[a-z]+ ){0,2}(?:independence|markov|symmetry)\b|\barbitrary joint\b"
    r"|\bassum\w+ nothing\b|\bnothing (?:about \w+ )?(?:is|has been) assumed\b"
    r"|\b(?:two|they) (?:are not independent|may be correlated)\b"
)


def iter_declarations(sentence: str, get_formula: FormulaLookup) -> Iterator[Declaration]:
    """Yield the declarations in `sentence`, whose formula placeholders `get_formula` resolves."""
    text = sentence.lower()
    if _GLOBAL_NEGATION_PATTERN.search(text):
        yield Declaration(tuple(get_referenced_formulas(text, get_formula)), (), False, True)
    for density in get_referenced_formulas(" ".join(_DENSITY_MENTION_PATTERN.findall(text)), get_formula):
        if is_op(density, "pdf") and is_variable(as_density(density).point):
            yield Declaration((), (Op("sim", (*density.args, EMPTY_CONJUNCTION)),), False, False)
    if (first_formula := re.search(PLACEHOLDER_PATTERN, text)) and " of it" in text:
        text = re.sub(r"independent of it\b", f"independent of {first_formula[0]}", text)
    for match in re.finditer(FORMULA_LIST_PATTERN, text):
        noun_phrase = _NOUN_PHRASE_PATTERN.search(text[max(0, match.start() - 90) : match.start()])
        leading_phrase = _NOUN_PHRASE_BOUNDARY_PATTERN.sub("", noun_phrase[0]).strip() if noun_phrase else ""
        verb = _VERB_PATTERN.match(text, match.end())
        # In "the mean of X is positive", X is not the subject of the predicate.
        is_object = re.search(r"\b(?:of|on|between|to|in|by|at) (?:the |an? )?\Z", text[: match.start()][-20:])
        # In "for x > 0 the density is", x is not the subject either.
        is_object = is_object or _QUANTIFIED_SUBJECT_PATTERN.match(text, match.start())
        clause_end = _CLAUSE_END_PATTERN.search(text, verb.end()) if verb else None
        trailing_phrase = (
            text[verb.end() : clause_end.start() if clause_end else None] if verb and not is_object else ""
        )
        trailing_phrase = trailing_phrase.removeprefix("for ")
        if not leading_phrase and not trailing_phrase:
            continue
        is_singular = (
            leading_phrase
            and not trailing_phrase
            and not leading_phrase.endswith(("s", "independent", "al", "ic", "ble", "ive"))
        )
        subjects = tuple(
            subject
            for expr in get_referenced_formulas(match[0], get_formula)[: 1 if is_singular else None]
            for subject in _get_subjects(expr)
        )
        if len(subjects) == 1 and (
            possessive_match := re.match(rf" of (?:the [a-z ]{{3,20}})?{PLACEHOLDER_PATTERN}", text[match.end() :])
        ):
            trailing_phrase = trailing_phrase or leading_phrase + possessive_match[0]
        if subjects:
            yield _build_declaration(subjects, leading_phrase, trailing_phrase, get_formula)


def _get_subjects(expr: Expr) -> tuple[Expr, ...]:
    """Return the variables that `expr` introduces: itself, the items of a tuple, or the left side of a relation."""
    head_expr = next(iter_statements(expr), expr)
    head_expr = head_expr.args[0] if is_op(head_expr, "eq", "define", "sim", "in", "gt", "ge") else head_expr
    items = head_expr.args if is_op(head_expr, "tuple") else (head_expr,)
    return items if all(is_variable(item) or is_op(item, "seq", "call") for item in items) else ()


def _build_declaration(
    subjects: tuple[Expr, ...], leading_phrase: str, trailing_phrase: str, get_formula: FormulaLookup
) -> Declaration:
    preposition = _PREPOSITION_PATTERN.search(trailing_phrase)
    predicate = trailing_phrase[: preposition.start() if preposition else None].strip(" ,")
    phrases = [leading_phrase, re.sub(r"(?<=[a-z]),? and ⟦\d+⟧$", "", predicate)]
    negates_assumptions = bool(
        _NEGATED_PROPERTY_PATTERN.search(
            f"{leading_phrase} {trailing_phrase}" if _NEGATION_PATTERN.search(phrases[1]) else " ".join(phrases)
        )
    )
    if _NEGATION_PATTERN.search(phrases[1]):
        return Declaration(subjects, (), False, negates_assumptions)
    declared_statements = (
        _parse_shapes(subjects, trailing_phrase[4:], get_formula)
        if re.fullmatch(r"has ⟦\d+⟧ [a-z]+,?", trailing_phrase)
        else []
    )
    for phrase in phrases:
        declared_statements += _parse_shapes(subjects, phrase, get_formula)
        declared_statements += _parse_joint_properties(subjects, phrase, trailing_phrase, get_formula)
        if (
            all(getattr(get_base_symbol(subject), "is_capital", False) for subject in subjects)
            and phrase == "orthogonal"
        ):
            phrase += " matrix"
        for pattern, build_statement in _INDIVIDUAL_PROPERTY_RULES:
            phrase, match_count = re.subn(pattern, "", phrase)
            declared_statements += [_apply_property(subject, build_statement) for subject in subjects if match_count]
    if is_op(subjects[0], "call"):
        declared_statements = [statement for statement in declared_statements if not is_op(statement, "constant")]
    elif _FUNCTION_NOUN_PATTERN.search(" ".join(phrases)):
        declared_statements = [statement for statement in declared_statements if is_op(statement, "convex", "concave")]
    distribution_statements = parse_distribution_statements(subjects, " ".join(phrases), trailing_phrase, get_formula)
    if len(subjects) == 1:
        declared_statements += parse_moment_definition(subjects[0], trailing_phrase, get_formula)
        declared_statements += (
            _build_normalization(subjects[0])
            if re.search(r"\b(?:sum|add)\w* (?:up )?to (?:one|1)\b", trailing_phrase)
            else []
        )
    has_informal_constraint = bool(
        _INFORMAL_CONSTRAINT_PATTERN.search(
            _DISTRIBUTION_NOUN_PATTERN.sub("", " ".join(phrases))
            if distribution_statements
            else f"{leading_phrase} {trailing_phrase}"
        )
    )
    return Declaration(
        subjects, (*declared_statements, *distribution_statements), has_informal_constraint, negates_assumptions
    )


def _apply_property(subject: Expr, build_statement: Callable[[Expr], Expr]) -> Expr:
    statement = quantify_statement(subject, build_statement)
    return (
        build_statement(as_call(subject).function)
        if is_op(subject, "call") and is_op(statement, "convex", "concave")
        else statement
    )


def _build_normalization(subject: Expr) -> list[Expr]:
    match subject:
        case Op("seq"):
            return [Op("sum", subject.args).equals(1)]
        case Op("index", (_, index)) if is_index_variable(index):
            return [Op("sum", (index, subject, UNSPECIFIED_DOMAIN)).equals(1)]
    return []


def _parse_shapes(subjects: tuple[Expr, ...], phrase: str, get_formula: FormulaLookup) -> list[Expr]:
    if (formula_match := re.fullmatch(PLACEHOLDER_PATTERN, phrase)) and getattr(
        get_formula(int(formula_match[1])), "spelling", ""
    ) == "times":
        phrase += " matrix"
    phrase = re.sub(r"(⟦\d+⟧) (?:dimensions|components|entries)$", r"\1-dimensional vector", phrase)
    match = re.search(PLACEHOLDER_PATTERN + r"([- ]dimensional)?(?: [a-z-]+){0,3} (vector|matri)", phrase)
    expr = get_formula(int(match[1])) if match else None
    if not match or expr is None:
        return []
    sizes = get_operands(expr, "mul")
    if len(sizes) != (1 if match[2] and match[3] == "vector" else 2) or sizes[0] == ONE:
        return []
    space = Op("reals", sizes[:1] if sizes[-1] == ONE else sizes)
    return [
        quantify_statement(subject, _make_relation_builder("in", space))
        for subject in subjects
        if not is_op(subject, "call")
    ]


def _parse_joint_properties(
    subjects: tuple[Expr, ...], phrase: str, trailing_phrase: str, get_formula: FormulaLookup
) -> list[Expr]:
    def parse_variables_after_keyword(pattern: str) -> Op:
        match = re.search(rf"\b(?:{pattern}) (?:[a-z]+ ){{0,5}}({FORMULA_LIST_PATTERN})", trailing_phrase)
        return (
            make_conjunction(
                *(
                    variable
                    for expr in get_referenced_formulas(match[1], get_formula)
                    for variable in _get_subjects(expr)
                )
            )
            if match
            else EMPTY_CONJUNCTION
        )

    items, conditions = (
        make_conjunction(*subjects),
        parse_variables_after_keyword("given|conditional on|conditioned on|once"),
    )
    if conditions == EMPTY_CONJUNCTION and re.search(
        r"independent.* (?:given|conditional on|conditioned on|once) ", trailing_phrase
    ):
        return []
    if any(is_op(subject, "call") for subject in subjects) or (
        "conditionally" in phrase and conditions == EMPTY_CONJUNCTION
    ):
        return []
    if (
        phrase.endswith("independent")
        and (independent_variables := parse_variables_after_keyword("independent of")).args
    ):
        return [Op("perp", (items, independent_variables, conditions))]
    is_family = is_op(subjects[0], "index") and all(map(is_index_variable, as_indexed(subjects[0]).indices))
    if (
        len(subjects) == 1
        and not is_op(subjects[0], "seq")
        and not (is_family and "independent of" not in trailing_phrase)
    ):
        is_noise = re.search(r"independent .*\b(?:noise|error|shock)$", phrase) and isinstance(subjects[0], Sym)
        return [Op("independent", (items, EMPTY_CONJUNCTION))] if is_noise else []
    if "uncorrelated" in phrase and len(subjects) > 1 and not any(is_op(subject, "seq") for subject in subjects):
        return [
            Op("cov", (*pair, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)).equals(0) for pair in combinations(subjects, 2)
        ]
    property_name = next(
        (property_name for pattern, property_name in _JOINT_PROPERTY_RULES if re.search(pattern, phrase)), None
    )
    if property_name == "partition":
        return [Op(property_name, (items, Sym("Ω")))]
    return [Op(property_name, (items, conditions))] if property_name else []
