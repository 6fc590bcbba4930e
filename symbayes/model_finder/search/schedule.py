"""The sampling profiles in which a claim is evaluated, and the number of models required."""

from collections.abc import Sequence

from symbayes.expr import MOMENT_OPS, Expr, is_op, walk
from symbayes.expr.views import as_moment
from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis
from symbayes.model_finder.search.relations import Relation
from symbayes.model_finder.semantics.functions import STEP_OPS
from symbayes.model_finder.semantics.model import SamplingProfile

_BASE_PROFILES: tuple[SamplingProfile, ...] = (
    SamplingProfile(),
    SamplingProfile(value_kind="positive", index_position="last"),
    SamplingProfile(value_kind="negative", index_position="first"),
    SamplingProfile((1, 2, 3), "simple"),
    SamplingProfile((3, 4, 5)),
    SamplingProfile(value_kind="edge"),
    SamplingProfile(value_kind="huge"),
    SamplingProfile(value_kind="tiny"),
    SamplingProfile((3,)),
    SamplingProfile((1, 2)),
    SamplingProfile((2, 3), "simple"),
)
_LONG_SUM_PROFILES = (
    SamplingProfile((6, 7, 9)),
    SamplingProfile((12, 17, 26), "positive"),
    SamplingProfile((6, 8, 11), "simple"),
)
"""The profiles with large sizes. They are too costly for matrices and joint distributions, but some claims fail only
for long sums.
"""
_SCALED_PROFILES = (SamplingProfile(value_kind="small"), SamplingProfile(value_kind="large"))
"""The profiles that scale all values together, which falsifies an inequality with an incorrect exponent."""
_LARGE_MATRIX_PROFILES = (SamplingProfile((5, 6, 7), "positive"),)
_SPARSE_PROFILES = (SamplingProfile((2,), "edge"), SamplingProfile((2,), "edge"), SamplingProfile((3,), "edge"))
"""The profiles of small sparse matrices. Generic matrices have full rank, and so seldom falsify a claim about ranks."""
MODELS_PER_ROUND = len(_BASE_PROFILES)
_MODELS_PER_FAST_ROUND = 5


class SamplingSchedule:
    def __init__(self, analysis: ProblemAnalysis, relations: Sequence[Relation], *, is_fast: bool) -> None:
        is_inequality = any(relation.op not in ("eq", "approx", "propto", "const") for relation in relations)
        self.is_irregular = (
            is_inequality
            or analysis.has_op(*STEP_OPS)
            or any(_may_merge_values(analysis, node) for node in analysis.nodes)
        )
        """Whether the claim may hold in one region and fail in another, unlike an identity between smooth sides."""
        has_cases = analysis.domains.indices or analysis.domains.integer_minima or analysis.has_op("sqrt", "root")
        round_count = 3 if self.is_irregular else 2 if has_cases else 1
        self.profiles = _select_profiles(analysis, self.is_irregular)
        if analysis.has_op("rank") and not is_fast:
            self.profiles, round_count = (*self.profiles, *_SPARSE_PROFILES * 4), 3 * round_count
        self.target_model_count = (
            _MODELS_PER_FAST_ROUND if is_fast else min(len(self.profiles), MODELS_PER_ROUND + 2)
        ) * round_count
        self.max_rejection_count = (18 if is_fast else 50) if analysis.probabilistic else 60 if is_fast else 300
        """The limit on consecutive rejected models. It is lower with probability spaces, which are costly to build."""


def _select_profiles(analysis: ProblemAnalysis, is_irregular: bool) -> tuple[SamplingProfile, ...]:
    scaled_profiles = _SCALED_PROFILES if is_irregular else ()
    if analysis.probabilistic:
        return _BASE_PROFILES + scaled_profiles
    if not analysis.domains.sizes:
        return (
            *(profile for profile in _BASE_PROFILES if profile.sizes == SamplingProfile().sizes),
            _BASE_PROFILES[-1],
            SamplingProfile(),
            *scaled_profiles,
        )
    large_profiles = _LARGE_MATRIX_PROFILES if 2 in analysis.shapes.ranks.values() else _LONG_SUM_PROFILES
    return (
        _BASE_PROFILES
        + scaled_profiles
        + (large_profiles if is_irregular else () if analysis.shapes.has_arrays else large_profiles[:1])
    )


def _may_merge_values(analysis: ProblemAnalysis, node: Expr) -> bool:
    """Return whether `node` observes an uninterpreted function of a random variable.

    A generic function is injective on a table, so it preserves an entropy that other functions reduce.
    """
    observed = as_moment(node).conditions if is_op(node, *MOMENT_OPS) else node
    return is_op(node, "entropy", "mutual", "prob", "perp", *MOMENT_OPS) and any(
        map(analysis.is_uninterpreted_call, walk(observed))
    )
