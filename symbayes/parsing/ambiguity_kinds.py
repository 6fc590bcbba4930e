"""Every kind of ambiguous notation, with the descriptions of its two interpretations."""

from enum import Enum, unique


@unique
class AmbiguityKind(Enum):
    """A notation with a primary and a secondary interpretation. Which one is the default depends on the formula.

    The descriptions are templates for messages, with the fields `$subject` and `$label` of an `Ambiguity`. Code must
    compare kinds, never descriptions.
    """

    def __init__(self, primary_template: str, secondary_template: str) -> None:
        self.primary_template, self.secondary_template = primary_template, secondary_template

    # Numerals.
    SCIENTIFIC_NOTATION = "2e-3 as 0.002", "2e-3 as 2 times e, minus 3"
    DECIMAL_COMMA = "the comma of 0,5 as a decimal point", "the comma of 0,5 as separating two values"
    MIXED_NUMBER = "an integer before a fraction as a mixed number", "an integer before a fraction as a factor"
    INFORMATION_UNIT = "$subject as a unit", "$subject as a variable"

    # Signs and brackets.
    MOD_SCOPE = "a + b mod n as (a + b) mod n", "a + b mod n as a + (b mod n)"
    MOD_AS_CONGRUENCE = "mod as a congruence of both sides", "mod as the remainder of its operand"
    WEDGE_AS_EXTREMUM = "∧ and ∨ as minimum and maximum", "∧ and ∨ as logical connectives"
    X_AS_TIMES = "the x of 3 x 4 as a multiplication sign", "the x of 3 x 4 as a variable"
    DIVISOR_SCOPE = "a/bc as a/(bc)", "a/bc as (a/b)c"
    NOT_EQUAL = "x!=y as an inequality", "x!=y as a factorial"
    INVISIBLE_BRACES = "invisible braces around a sum as brackets", "invisible braces around a sum as not grouping it"
    INTEGER_PART = "square or curly brackets around one term as grouping", "as an integer or a fractional part"
    EVALUATION_BAR_SCOPE = "a bar as evaluating the whole sum", "a bar as evaluating only the last term"

    # Scripts and primes.
    TWO_DIGIT_INDEX = "the subscript 12 as two indices", "the subscript 12 as twelve"
    SCALED_INDEX = "the subscript 2n as a product", "the subscript 2n as two indices"
    UPPER_INDEX = "x^{(i)} as an index", "x^{(i)} as a power"
    FUNCTION_INDEX = "f^n(x) as an indexed function", "f^n(x) as a power of f(x)"
    PRIME_AS_TRANSPOSE = "a prime as a transpose", "a primed letter as a separate variable"
    POSITIVE_PART = "^+ as the positive part", "^+ as the pseudo-inverse"
    TRANSPOSED_POWER = "A^{2T} as the transpose of a power", "A^{2T} as a power with the exponent 2T"
    SUPERSCRIPT_H = "^H as the transpose of a real array", "^H as a power"
    SUPERSCRIPT_LOWERCASE_T = "^t as a transpose", "^t as a power"
    SUPERSCRIPT_T = "^T as a transpose", "^T as a power"

    # Functions and constants.
    FUNCTION_APPLICATION = "$label(…) as a function", "$label(…) as a product"
    NAMED_CONSTANT = "$subject as the constant", "$subject as a variable"
    CONVENTIONAL_FUNCTION = "$subject as $label", "$subject as an arbitrary function"
    SPECIAL_FUNCTION = "$subject as $label", "$subject as another function"
    ORDER_OF_GROWTH = "$label(n) as an order of growth", "$label(n) as a function"
    FUNCTION_ITERATION = "f^2(x) as f(f(x))", "f^2(x) as a square"
    FUNCTION_POWER = "f^n(x) as a power", "as f applied n times"
    DERIVATIVE_ORDER = "f^{(2)} as a derivative", "f^{(2)} as an indexed function"
    LG_BASE = "lg as the logarithm to base 2", "lg as the logarithm to base 10"
    FUNCTION_SCOPE = "$subject ab as $subject(ab)", "$subject ab as ($subject a)b"
    FUNCTION_SLASH = "$subject a/b as $subject(a/b)", "$subject a/b as ($subject a)/b"
    FUNCTION_BRACKET = "$subject (a + b) c as $subject((a + b) c)", "$subject (a + b) c as ($subject(a + b)) c"
    LOG_POWER = "log(a)^b as log(a^b)", "log(a)^b as (log a)^b"

    # Binders and derivatives.
    GREEK_BINDER = "$subject as a big operator", "$subject as a variable"
    INDEX_PAIRS = "a sum over i < j as ranging over both i and j", "a sum over i < j as ranging over i only"
    INNER_SUM_SCOPE = (
        "a factor without the index as outside a function of a sum",
        "a factor without the index as inside a function of a sum",
    )
    ARGMAX_SCOPE = "a constant term as inside an arg max or arg min", "a constant term as outside an arg max or arg min"
    BINDER_TERMS = (
        "a later term with the bound variable as inside its operator",
        "a later term with the bound variable as outside its operator",
    )
    NESTED_BINDER = "a second big operator as outside $label", "a second big operator as inside $label"
    BINDER_LAST_FACTOR = (
        "a last factor without the index as outside $subject",
        "a last factor without the index as inside $subject",
    )
    DERIVATIVE_SCOPE = (
        "a derivative as applying to the whole product after it",
        "a derivative as applying to the first factor only",
    )
    DERIVATIVE_END = (
        "a derivative as ending at a multiplication sign",
        "a derivative as extending past a multiplication sign",
    )
    NABLA_AS_LAPLACIAN = "∇² as the Laplacian", "∇² as the Hessian"

    # Arrays and sets.
    STACKED_PAIR = "two stacked numbers as a binomial coefficient", "two stacked numbers as a vector"
    SPACED_ROW = "spaced items in brackets as a row", "spaced items in brackets as a product"
    IDENTITY_MATRIX = "I as the identity", "I as a number"
    BOLD_ENTRY = "a bold A_ij as an entry", "a bold A_ij as a block"
    TRANSPOSE_ENTRY = "A^T_ij as an entry of A^T", "A^T_ij as an entry or a block of A, with the superscript on it"
    MATRIX_NORM = "the norm of a matrix as the spectral norm", "the norm of a matrix as the Frobenius norm"
    VECTOR_PRODUCT = "a sign between vectors as a matrix product", "as a dot or a cross product"
    ROW_VECTORS = "$label as a row, which is shown as a transposed column", "$label as a column"
    POSITIVE_REALS = "ℝ₊ as excluding 0", "ℝ₊ as including 0"

    # Probability.
    E_AS_EXPECTATION = "E as expectation", "E as an ordinary symbol"
    V_AS_VARIANCE = "V as variance", "V as a function"
    H_AS_ENTROPY = "$subject as entropy", "$subject as a function"
    INDICATOR_CALL = "I(A) as an indicator", "I(A) as a function"
    INDICATOR_SUBSCRIPT = "I_A as an indicator", "I_A as a variable"
    MEASURE_Q = "Q as a distribution", "Q as a function"
    SUBSCRIPTED_DENSITY = "${subject}_X as the distribution of X", "${subject}_X as a function"
    PRIMED_DENSITY = "p' as a derivative", "p' as another distribution"
    RESTRICTED_EXPECTATION = "E[X; A] as the mean of X times the indicator of A", "E[X; A] as a conditional mean"
    EXPECTATION_POWER = "E(a + b)^2 as E[(a + b)^2]", "E(a + b)^2 as E[a + b]^2"
    EXPECTATION_SCOPE = "E X/Y as E[X/Y]", "E X/Y as E[X]/Y"
    JUXTAPOSED_VARIABLES = "XY as both X and Y", "XY as a product"
    PLUS_AS_UNION = "A + B as a union", "A + B as a sum"
    ACCENTED_EVENT = "$label as a variable", "as a complement"
    EVENT_ARITHMETIC = "arithmetic inside a probability as a number", "as an event"
    SHARED_EVENT_BOUND = "X, Y > 0 as bounding both", "X, Y > 0 as bounding only the second"

    # Distributions.
    BETA_FUNCTION = "Beta(a, b) as the function", "Beta(a, b) as a distribution"
    PARAMETER_KEYWORD = "$label as the usual parameter in its position", "as another parameter"
    NORMAL_PARAMETER = (
        "the last parameter of a normal distribution as the variance",
        "the last parameter of a normal distribution as the standard deviation",
    )
    RATE_PARAMETER = (
        "the last parameter of the $subject distribution as a rate",
        "the last parameter of the $subject distribution as a scale",
    )
    GEOMETRIC_SUPPORT = (
        "the geometric distribution as counting trials from 1",
        "the geometric distribution as counting failures from 0",
    )

    # Statements.
    ARROW_AS_IMPLICATION = "an arrow between relations as an implication", "an arrow between relations as a limit"
    SPACED_RANGE = "a relation after a space as a range", "a relation after a space as continuing the chain"
    TRAILING_REMARK = "the words after the formula as a comment", "as a restriction"
    TRAILING_STATEMENT = "a statement after the claim as its condition", "a statement after the claim as a second claim"
    MATRIX_INEQUALITY = "A > 0 as positive definite", "A > 0 as an elementwise inequality"
    PAIRED_VALUES = "a, b = 1, 2 as one value for each", "a, b = 1, 2 as either value for each"
    SHARED_BOUNDS = "0 < a, b < 1 as bounding both on both sides", "0 < a, b < 1 as one bound for each"
    PERP_AS_ORTHOGONALITY = "⊥ between vectors as orthogonal", "⊥ between vectors as independent"
