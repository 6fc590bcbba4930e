"""The conventional meanings of base names in texts on probability and machine learning.

Every heuristic that uses a symbol's base name reads one of these tables. A heuristic never overrides an assumption or a
declaration.
"""


def _make_base_name_set(base_names: str) -> frozenset[str]:
    # Return a set, since the `in` of a string would also accept a substring such as "ab".
    return frozenset(base_names)


# Indices and sizes.
INDEX_BASE_NAMES = _make_base_name_set("ijklmnt")
"""Base names that are indices in a subscript. Any other base name there may be a label, as the `x` of `mu_x` is."""
LOOP_INDEX_BASE_NAMES = _make_base_name_set("ijk")
"""Indices that are never sizes."""
INTEGER_BASE_NAMES = _make_base_name_set("ijklmn")
CLASS_INDEX_BASE_NAMES = INTEGER_BASE_NAMES | _make_base_name_set("c")
SIZE_BASE_NAMES = _make_base_name_set("nNmMdDkKp")
"""Possible dimensions of an array."""
COUNT_BASE_NAMES = tuple("NnMmKTDd")
"""Possible upper bounds of a sum that is written without limits, the most likely first."""
SAMPLE_SIZE_BASE_NAMES = _make_base_name_set("Nnm")
SUMMATION_INDEX_BASE_NAMES = _make_base_name_set("ijkn")
ITERATION_BASE_NAMES = _make_base_name_set("tτlℓis")
"""Base names that number an iteration or a layer in a superscript such as `t - 1`."""
ITERATION_OR_EXPONENT_BASE_NAMES = _make_base_name_set("kmj")
"""Base names for which a superscript such as `k + 1` numbers an iteration, but `k - 1` is an exponent."""
SUBSCRIPT_VARIABLE_CAPITALS = _make_base_name_set("MNKDXYZ")
"""Capitals that list sizes or variables in a subscript. Other capitals form a label, such as ML."""

# Scalars.
REAL_BASE_NAMES = _make_base_name_set("abcxyz")
"""Base names that rarely denote integers, so that `x != y` is not parsed as a factorial."""
NUMERIC_CAPITALS = _make_base_name_set("KMNSTUVWXYZ")
RATE_BASE_NAMES = _make_base_name_set("γρλαr")
"""Discount factors and ratios, whose superscript T is a power and not a transpose."""
COMPLEMENTABLE_BASE_NAMES = _make_base_name_set("pqπθαβγλμϕφρRytF")
"""Quantities that often lie in [0, 1], so that `1 - p` is a plausible correction of `p`."""
PARAMETER_BASE_NAMES = _make_base_name_set("θμσβλφwΘ")
"""Parameters of a distribution."""
HYPERPARAMETER_BASE_NAMES = _make_base_name_set("σταn")
"""Base names that are rarely the variable of a proportionality."""

# Shapes.
SCALAR_BASE_NAMES = _make_base_name_set("αγδεηκλνρστcNnk")
MATRIX_BASE_NAMES = _make_base_name_set("ΣΦΛΨ")
COVARIANCE_BASE_NAMES = _make_base_name_set("ΣΛ")
TRANSPOSED_CAPITALS = _make_base_name_set("ABCDHMPQUVWXYZ")
"""Capitals that often denote matrices, so that a prime on one may be a transpose."""

# Probability.
MEASURE_BASE_NAMES = _make_base_name_set("pqPQ")
SAMPLE_SPACE_BASE_NAMES = _make_base_name_set("SΩU")
RANDOM_BASE_NAMES = _make_base_name_set("xyzεϵ")
POSSIBLY_RANDOM_BASE_NAMES = RANDOM_BASE_NAMES | _make_base_name_set("uvwtηξ")
CONSTANT_BASE_NAMES = _make_base_name_set("abckμσλαβρΣΛΦΩ")
LATIN_RANDOM_CAPITALS = _make_base_name_set("UVWXYZ")
RANDOM_CAPITALS = LATIN_RANDOM_CAPITALS | _make_base_name_set("Θ")
"""Capitals that denote a random variable more often than an event."""
DENSITY_SUBSCRIPT_CAPITALS = RANDOM_CAPITALS | _make_base_name_set("T")
"""Capitals that name the random variable in the subscript of a density, as in `f_X(x)`."""
NEVER_EVENT_CAPITALS = _make_base_name_set("XYZ")
PARTITION_BASE_NAMES = _make_base_name_set("ABCH")
"""Base names that denote the events of a partition when they have one index."""
DISTRIBUTION_FUNCTION_BASE_NAMES = _make_base_name_set("fFSMG")
"""A density, a CDF, a survival function, and the moment and probability generating functions."""
CHARACTERISTIC_FUNCTION_BASE_NAMES = _make_base_name_set("φϕ")
ENTROPY_BASE_NAMES = _make_base_name_set("Hh")
DATASET_BASE_NAMES = _make_base_name_set("D")
MOMENT_BASE_NAMES = _make_base_name_set("μσρ")
"""Base names that denote the moments of the random variable in their subscript."""
EVENT_CAPITALS = _make_base_name_set("ABE")
"""Capitals that denote events, and not sizes, in the subscript of `I`."""
INDICATOR_SUBSCRIPT_CAPITALS = _make_base_name_set("ABCEFSXYZ")
"""Capitals that denote sets, and not sizes, in the subscript of a bold 1."""
PROPOSITION_BASE_NAMES = _make_base_name_set("pqr")

# Functions.
GENERIC_FUNCTION_BASE_NAMES = _make_base_name_set("fgh")
ARGUMENT_BASE_NAMES = _make_base_name_set("xyzθ")
"""Base names that are usually the only argument of an ordinary function."""
DETERMINISTIC_ARGUMENT_BASE_NAMES = _make_base_name_set("stuxθ")
"""Base names that, as arguments of `H` or `h`, indicate an ordinary function and not a joint entropy."""
SPECTRAL_BASE_NAMES = _make_base_name_set("λσκρ")
"""Base names that, applied to a matrix, denote an eigenvalue, a singular value or a function of those values."""
NORMAL_DENSITY_BASE_NAMES = _make_base_name_set("φϕ")
FUNCTION_BASE_NAMES = _make_base_name_set("fghFGLJℓφϕψ")
APPLIED_BASE_NAMES = _make_base_name_set("fgFGΓΦ")
"""Base names that denote functions even where the parenthesized expression could be a factor."""
INVERTIBLE_FUNCTION_BASE_NAMES = _make_base_name_set("fghφϕΦFG")
"""Base names for which `f^{-1}(x)` is an inverse function and not a reciprocal times a factor."""
FUNCTIONAL_CAPITALS = _make_base_name_set("FGJL")
"""Functionals, which may take their argument in square brackets."""
POINT_BASE_NAMES = _make_base_name_set("abcmμ")
"""Arguments that denote one fixed point: a bound of an interval, a root, a median, a mean."""

# Base names for the symbols that a derivation introduces, in order of preference.
DESIGN_MATRIX_BASE_NAMES = "ΦXBZ"
GRAM_MATRIX_BASE_NAMES = "AGQBC"
TARGET_VECTOR_BASE_NAMES = "TbcUV"
"""Base names for the right side of the normal equations."""
ENTRY_INDEX_BASE_NAMES = "ijklmr"
CATEGORY_COUNT_BASE_NAMES = "KMD"
COUNT_VECTOR_BASE_NAMES = "cmhr"
"""Base names for the vector of observation counts per category."""
