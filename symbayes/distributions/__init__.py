"""The table of named distributions."""

from symbayes.distributions.distribution import DistributionFormulas, find_distribution
from symbayes.distributions.table import DISTRIBUTION_SPECS, DistributionSpec

__all__ = ["DISTRIBUTION_SPECS", "DistributionFormulas", "DistributionSpec", "find_distribution"]
