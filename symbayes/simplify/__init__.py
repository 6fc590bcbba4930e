"""The simplifier, which optimizes for readability. It is untrusted: trusted code uses it only through `checked`.

`simplify_expr` is the entry point, and `cost` has the cost function. The other modules are rewrites that tactics
present as steps: `expansion` preserves the order of operands, `normalization` handles arrays and sums, and
`closed_forms` ranks the forms of a scalar result. The last two are built on `Monomial`.
"""

from symbayes.simplify.api import simplify_expr
from symbayes.simplify.checked import find_closed_form
from symbayes.simplify.rearrangement import combine_fractions, expand_expr, factor_expr

__all__ = ["combine_fractions", "expand_expr", "factor_expr", "find_closed_form", "simplify_expr"]
