"""One row per distribution. Formulas hold on the support, and are empty if undefined or without a closed form."""

from typing import NamedTuple


class DistributionSpec(NamedTuple):
    """The formulas of a distribution, as LaTeX in its parameters, the point `x`, the MGF's argument `t` and the length
    `K`.
    """

    title: str
    parameters: tuple[str, ...]
    requirements: tuple[str, ...]
    support: str
    """An interval (its integers, for a discrete distribution), or conditions on `x` for a multivariate distribution."""
    density: str
    cdf: str = ""
    survival_function: str = ""
    """P(X > x), where one minus the CDF would lose digits or be a longer formula."""
    mean: str = ""
    variance: str = ""
    mode: str = ""
    """One of the modes."""
    mgf: str = ""
    entropy: str = ""
    moment: str = ""
    """E[X^x] for an integer x; for a discrete distribution, the expectation of `binom(X, x)`."""
    scale: str = ""
    """In a location-scale family, the factor by which distances from the mode are multiplied."""
    is_symmetric: bool = False
    """Whether the distribution is symmetric about its mode."""
    is_discrete: bool = False
    is_multivariate: bool = False
    conditions: tuple[tuple[str, str], ...] = ()
    """The columns that need a further condition, each with that condition."""

    @property
    def has_heavy_tails(self) -> bool:
        """Whether some moments of the distribution may not exist."""
        return not self.mean or "mean" in dict(self.conditions)

    @property
    def has_vector_parameter(self) -> bool:
        """Whether the last parameter is a vector of `K` weights."""
        return any(text.endswith(r"\mathbb{R}^K") for text in self.requirements)


_PROBABILITY_REQUIREMENT = r"0 \le p \le 1"
_SIMPLEX_REQUIREMENTS = (r"\mathbf{p} \in \mathbb{R}^K", r"p_k \ge 0", r"\sum_{k=1}^K p_k = 1")
_NONNEGATIVE_SUPPORT = r"[0, \infty)"
# Each branch is used only where its argument is bounded away from 1, so that no digits are lost. `#` is x or -x.
_STUDENT_CDF_TEMPLATE = (
    r"\begin{cases} \frac{1}{2} \operatorname{betainc}(\nu/2, 1/2, \frac{\nu}{\nu + x^2}) & # < -1 \\"
    r" 1 - \frac{1}{2} \operatorname{betainc}(\nu/2, 1/2, \frac{\nu}{\nu + x^2}) & # > 1 \\"
    r" \frac{1}{2} + \frac{\operatorname{sgn}(#)}{2} \operatorname{betainc}(1/2, \nu/2, \frac{x^2}{\nu + x^2})"
    r" & \text{otherwise} \end{cases}"
)

DISTRIBUTION_SPECS: dict[str, DistributionSpec] = {
    "bernoulli": DistributionSpec(
        "Bernoulli",
        parameters=("p",),
        requirements=(_PROBABILITY_REQUIREMENT,),
        support="[0, 1]",
        density=r"p^x (1 - p)^{1 - x}",
        cdf=r"(1 - p)^{1 - x}",
        moment=r"\binom{1}{x} p^x",
        mean="p",
        variance="p (1 - p)",
        mode=r"\min(\lfloor 2 p \rfloor, 1)",
        mgf="1 - p + p e^t",
        entropy=r"-p \log p - (1 - p) \log(1 - p)",
        is_discrete=True,
    ),
    "binomial": DistributionSpec(
        "binomial",
        parameters=("n", "p"),
        requirements=(r"n \in \mathbb{N}", _PROBABILITY_REQUIREMENT),
        support="[0, n]",
        density=r"\binom{n}{x} p^x (1 - p)^{n - x}",
        cdf=r"\operatorname{betainc}(n - x, x + 1, 1 - p)",
        survival_function=r"\operatorname{betainc}(x + 1, n - x, p)",
        moment=r"\binom{n}{x} p^x",
        mean="n p",
        variance="n p (1 - p)",
        mode=r"\min(\lfloor (n + 1) p \rfloor, n)",
        mgf="(1 - p + p e^t)^n",
        is_discrete=True,
    ),
    "poisson": DistributionSpec(
        "Poisson",
        parameters=(r"\lambda",),
        requirements=(r"\lambda > 0",),
        support=_NONNEGATIVE_SUPPORT,
        density=r"\frac{\lambda^x e^{-\lambda}}{x!}",
        cdf=r"\operatorname{gammaincc}(x + 1, \lambda)",
        survival_function=r"\operatorname{gammainc}(x + 1, \lambda)",
        moment=r"\frac{\lambda^x}{x!}",
        mean=r"\lambda",
        variance=r"\lambda",
        mode=r"\lfloor \lambda \rfloor",
        mgf=r"e^{\lambda (e^t - 1)}",
        is_discrete=True,
    ),
    "geometric": DistributionSpec(
        "geometric",
        parameters=("p",),
        requirements=(r"0 < p \le 1",),
        support=r"[1, \infty)",
        density="(1 - p)^{x - 1} p",
        cdf="1 - (1 - p)^x",
        survival_function="(1 - p)^x",
        moment=r"\left(\frac{1 - p}{p}\right)^x + \min(x, 1) \left(\frac{1 - p}{p}\right)^{\max(x - 1, 0)}",
        mean=r"\frac{1}{p}",
        variance=r"\frac{1 - p}{p^2}",
        mode="1",
        mgf=r"\frac{p e^t}{1 - (1 - p) e^t}",
        entropy=r"\frac{-(1 - p) \log(1 - p) - p \log p}{p}",
        is_discrete=True,
        conditions=(("mgf", "(1 - p) e^t < 1"),),
    ),
    "geometric_failures": DistributionSpec(
        "geometric",
        parameters=("p",),
        requirements=(r"0 < p \le 1",),
        support=_NONNEGATIVE_SUPPORT,
        density="(1 - p)^x p",
        cdf="1 - (1 - p)^{x + 1}",
        survival_function="(1 - p)^{x + 1}",
        moment=r"\left(\frac{1 - p}{p}\right)^x",
        mean=r"\frac{1 - p}{p}",
        variance=r"\frac{1 - p}{p^2}",
        mode="0",
        mgf=r"\frac{p}{1 - (1 - p) e^t}",
        entropy=r"\frac{-(1 - p) \log(1 - p) - p \log p}{p}",
        is_discrete=True,
        conditions=(("mgf", "(1 - p) e^t < 1"),),
    ),
    "negative_binomial": DistributionSpec(
        "negative binomial",
        parameters=("r", "p"),
        requirements=("r > 0", r"0 < p \le 1"),
        support=_NONNEGATIVE_SUPPORT,
        density=r"\binom{x + r - 1}{x} p^r (1 - p)^x",
        cdf=r"\operatorname{betainc}(r, x + 1, p)",
        survival_function=r"\operatorname{betainc}(x + 1, r, 1 - p)",
        moment=r"\binom{x + r - 1}{x} \left(\frac{1 - p}{p}\right)^x",
        mean=r"\frac{r (1 - p)}{p}",
        variance=r"\frac{r (1 - p)}{p^2}",
        mode=r"\max(\lfloor \frac{(r - 1) (1 - p)}{p} \rfloor, 0)",
        mgf=r"\left(\frac{p}{1 - (1 - p) e^t}\right)^r",
        is_discrete=True,
        conditions=(("mgf", "(1 - p) e^t < 1"),),
    ),
    "negative_binomial_trials": DistributionSpec(
        "negative binomial",
        parameters=("r", "p"),
        requirements=(r"r \in \mathbb{N}", r"r \ge 1", r"0 < p \le 1"),
        support=r"[r, \infty)",
        density=r"\binom{x - 1}{r - 1} p^r (1 - p)^{x - r}",
        cdf=r"\operatorname{betainc}(r, x - r + 1, p)",
        survival_function=r"\operatorname{betainc}(x - r + 1, r, 1 - p)",
        moment=r"\sum_{j=0}^{x} \binom{r}{x - j} \binom{j + r - 1}{j} \left(\frac{1 - p}{p}\right)^j",
        mean=r"\frac{r}{p}",
        variance=r"\frac{r (1 - p)}{p^2}",
        mode=r"r + \lfloor \frac{(r - 1) (1 - p)}{p} \rfloor",
        mgf=r"\left(\frac{p e^t}{1 - (1 - p) e^t}\right)^r",
        is_discrete=True,
        conditions=(("mgf", "(1 - p) e^t < 1"),),
    ),
    "hypergeometric": DistributionSpec(
        "hypergeometric",
        parameters=("N", "m", "n"),
        requirements=(
            r"N \in \mathbb{N}",
            r"m \in \mathbb{N}",
            r"n \in \mathbb{N}",
            r"N \ge 2",
            r"m \le N",
            r"n \le N",
        ),
        support=r"[\max(0, n + m - N), \min(m, n)]",
        density=r"\frac{\binom{m}{x} \binom{N - m}{n - x}}{\binom{N}{n}}",
        cdf=r"\sum_{j=\max(0, n + m - N)}^{x} \frac{\binom{m}{j} \binom{N - m}{n - j}}{\binom{N}{n}}",
        survival_function=r"\sum_{j=x + 1}^{\min(m, n)} \frac{\binom{m}{j} \binom{N - m}{n - j}}{\binom{N}{n}}",
        mean=r"\frac{n m}{N}",
        variance=r"\frac{n m (N - m) (N - n)}{N^2 (N - 1)}",
        mode=r"\lfloor \frac{(n + 1) (m + 1)}{N + 2} \rfloor",
        is_discrete=True,
    ),
    "discrete_uniform": DistributionSpec(
        "discrete uniform",
        parameters=("a", "b"),
        requirements=(r"a \in \mathbb{Z}", r"b \in \mathbb{Z}", r"a \le b"),
        support="[a, b]",
        density=r"\frac{1}{b - a + 1}",
        cdf=r"\frac{x - a + 1}{b - a + 1}",
        mean=r"\frac{a + b}{2}",
        variance=r"\frac{(b - a + 1)^2 - 1}{12}",
        mode="a",
        mgf=r"\frac{e^{a t} - e^{(b + 1) t}}{(b - a + 1) (1 - e^t)}",
        entropy=r"\log(b - a + 1)",
        is_discrete=True,
        conditions=(("mgf", r"t \ne 0"),),
    ),
    "categorical": DistributionSpec(
        "categorical",
        parameters=(r"\mathbf{p}",),
        requirements=_SIMPLEX_REQUIREMENTS,
        support="[1, K]",
        density="p_x",
        cdf=r"\sum_{k=1}^{x} p_k",
        survival_function=r"\sum_{k=x + 1}^K p_k",
        mean=r"\sum_{k=1}^K k p_k",
        variance=r"\sum_{k=1}^K k^2 p_k - \left(\sum_{k=1}^K k p_k\right)^2",
        mode=r"\arg\max_{k \in \{1, \dots, K\}} p_k",
        mgf=r"\sum_{k=1}^K p_k e^{t k}",
        entropy=r"-\sum_{k=1}^K p_k \log p_k",
        is_discrete=True,
    ),
    "multinomial": DistributionSpec(
        "multinomial",
        parameters=("n", r"\mathbf{p}"),
        requirements=(r"n \in \mathbb{N}", *_SIMPLEX_REQUIREMENTS),
        support=r"x_k \in \mathbb{N}; \sum_{k=1}^K x_k = n",
        density=r"n! \prod_{k=1}^K \frac{p_k^{x_k}}{x_k!}",
        mean=r"n \mathbf{p}",
        variance=r"n (\operatorname{diag}(\mathbf{p}) - \mathbf{p} \mathbf{p}^\top)",
        mgf=r"\left(\sum_{k=1}^K p_k e^{t_k}\right)^n",
        entropy=r"-\log(n!) - n \sum_{k=1}^K p_k \log p_k"
        r" + \sum_{k=1}^K \sum_{j=0}^n \binom{n}{j} p_k^j (1 - p_k)^{n - j} \log(j!)",
        is_discrete=True,
        is_multivariate=True,
    ),
    "uniform": DistributionSpec(
        "uniform",
        parameters=("a", "b"),
        requirements=("a < b",),
        support="[a, b]",
        density=r"\frac{1}{b - a}",
        cdf=r"\frac{x - a}{b - a}",
        moment=r"\frac{1}{x + 1} \sum_{j=0}^{x} a^j b^{x - j}",
        mean=r"\frac{a + b}{2}",
        variance=r"\frac{(b - a)^2}{12}",
        mode=r"\frac{a + b}{2}",
        mgf=r"\frac{e^{t b} - e^{t a}}{t (b - a)}",
        entropy=r"\log(b - a)",
        scale="b - a",
        is_symmetric=True,
        conditions=(("mgf", r"t \ne 0"),),
    ),
    "normal": DistributionSpec(
        "normal",
        parameters=(r"\mu", "v"),
        requirements=("v > 0",),
        support=r"(-\infty, \infty)",
        density=r"\frac{1}{\sqrt{2 \pi v}} \exp\left(-\frac{(x - \mu)^2}{2 v}\right)",
        cdf=r"\Phi\left(\frac{x - \mu}{\sqrt{v}}\right)",
        survival_function=r"\Phi\left(\frac{\mu - x}{\sqrt{v}}\right)",
        moment=r"\sum_{j=0}^{\lfloor x/2 \rfloor} \frac{x!}{j! (x - 2 j)! 2^j} \mu^{x - 2 j} v^j",
        mean=r"\mu",
        variance="v",
        mode=r"\mu",
        mgf=r"\exp\left(\mu t + \frac{v t^2}{2}\right)",
        entropy=r"\frac{1}{2} \log(2 \pi e v)",
        scale=r"\sqrt{v}",
        is_symmetric=True,
    ),
    "multivariate_normal": DistributionSpec(
        "multivariate normal",
        parameters=(r"\mathbf{m}", r"\mathbf{S}"),
        requirements=(r"\mathbf{S} \succ 0",),
        support="",
        density=r"\frac{1}{\sqrt{\det(2 \pi \mathbf{S})}}"
        r" \exp\left(-\frac{1}{2} (\mathbf{x} - \mathbf{m})^\top \mathbf{S}^{-1} (\mathbf{x} - \mathbf{m})\right)",
        mean=r"\mathbf{m}",
        variance=r"\mathbf{S}",
        mode=r"\mathbf{m}",
        mgf=r"\exp\left(\mathbf{t}^\top \mathbf{m} + \frac{1}{2} \mathbf{t}^\top \mathbf{S} \mathbf{t}\right)",
        entropy=r"\frac{1}{2} \log \det(2 \pi e \mathbf{S})",
        is_multivariate=True,
    ),
    "chi_squared": DistributionSpec(
        "chi-squared",
        parameters=("k",),
        requirements=("k > 0",),
        support=r"(0, \infty)",
        density=r"\frac{x^{k/2 - 1} e^{-x/2}}{2^{k/2} \Gamma(k/2)}",
        cdf=r"\operatorname{gammainc}(k/2, x/2)",
        survival_function=r"\operatorname{gammaincc}(k/2, x/2)",
        moment=r"\prod_{j=0}^{x - 1} (k + 2 j)",
        mean="k",
        variance="2 k",
        mode=r"\max(k - 2, 0)",
        mgf="(1 - 2 t)^{-k/2}",
        entropy=r"\frac{k}{2} + \log(2 \Gamma(k/2)) + \left(1 - \frac{k}{2}\right) \psi(k/2)",
        conditions=(("mgf", r"t < \frac{1}{2}"),),
    ),
    "exponential": DistributionSpec(
        "exponential",
        parameters=(r"\lambda",),
        requirements=(r"\lambda > 0",),
        support=r"[0, \infty)",
        density=r"\lambda e^{-\lambda x}",
        cdf=r"1 - e^{-\lambda x}",
        survival_function=r"e^{-\lambda x}",
        moment=r"\frac{x!}{\lambda^x}",
        mean=r"\frac{1}{\lambda}",
        variance=r"\frac{1}{\lambda^2}",
        mode="0",
        mgf=r"\frac{\lambda}{\lambda - t}",
        entropy=r"1 - \log \lambda",
        scale=r"\frac{1}{\lambda}",
        conditions=(("mgf", r"t < \lambda"),),
    ),
    "gamma_law": DistributionSpec(
        "gamma",
        parameters=("a", "b"),
        requirements=("a > 0", "b > 0"),
        support=r"(0, \infty)",
        density=r"\frac{b^a}{\Gamma(a)} x^{a - 1} e^{-b x}",
        cdf=r"\operatorname{gammainc}(a, b x)",
        survival_function=r"\operatorname{gammaincc}(a, b x)",
        moment=r"\prod_{j=0}^{x - 1} \frac{a + j}{b}",
        mean=r"\frac{a}{b}",
        variance=r"\frac{a}{b^2}",
        mode=r"\max(\frac{a - 1}{b}, 0)",
        mgf=r"\left(\frac{b}{b - t}\right)^a",
        entropy=r"a - \log b + \log \Gamma(a) + (1 - a) \psi(a)",
        conditions=(("mgf", "t < b"),),
    ),
    "inverse_gamma": DistributionSpec(
        "inverse gamma",
        parameters=("a", "b"),
        requirements=("a > 0", "b > 0"),
        support=r"(0, \infty)",
        density=r"\frac{b^a}{\Gamma(a)} x^{-a - 1} e^{-b/x}",
        cdf=r"\operatorname{gammaincc}(a, b/x)",
        survival_function=r"\operatorname{gammainc}(a, b/x)",
        moment=r"\prod_{j=1}^{x} \frac{b}{a - j}",
        mean=r"\frac{b}{a - 1}",
        variance=r"\frac{b^2}{(a - 1)^2 (a - 2)}",
        mode=r"\frac{b}{a + 1}",
        entropy=r"a + \log b + \log \Gamma(a) - (1 + a) \psi(a)",
        conditions=(("mean", "a > 1"), ("variance", "a > 2"), ("moment", "a > x")),
    ),
    "beta_law": DistributionSpec(
        "beta",
        parameters=("a", "b"),
        requirements=("a > 0", "b > 0"),
        support="(0, 1)",
        density=r"\frac{x^{a - 1} (1 - x)^{b - 1}}{\operatorname{B}(a, b)}",
        cdf=r"\operatorname{betainc}(a, b, x)",
        survival_function=r"\operatorname{betainc}(b, a, 1 - x)",
        moment=r"\prod_{j=0}^{x - 1} \frac{a + j}{a + b + j}",
        mean=r"\frac{a}{a + b}",
        variance=r"\frac{a b}{(a + b)^2 (a + b + 1)}",
        mode=r"\frac{a - 1}{a + b - 2}",
        entropy=r"\log \operatorname{B}(a, b) - (a - 1) \psi(a) - (b - 1) \psi(b) + (a + b - 2) \psi(a + b)",
        conditions=(("mode", r"a \ge 1; b \ge 1; a + b > 2"),),
    ),
    "dirichlet": DistributionSpec(
        "Dirichlet",
        parameters=(r"\mathbf{a}",),
        requirements=(r"\mathbf{a} \in \mathbb{R}^K", "a_k > 0"),
        support=r"x_k > 0; \sum_{k=1}^K x_k = 1",
        density=r"\Gamma\left(\sum_{k=1}^K a_k\right) \prod_{k=1}^K \frac{x_k^{a_k - 1}}{\Gamma(a_k)}",
        mean=r"\frac{\mathbf{a}}{\sum_{k=1}^K a_k}",
        variance=r"\frac{\left(\sum_{k=1}^K a_k\right) \operatorname{diag}(\mathbf{a}) - \mathbf{a} \mathbf{a}^\top}"
        r"{\left(\sum_{k=1}^K a_k\right)^2 \left(1 + \sum_{k=1}^K a_k\right)}",
        mode=r"\frac{\mathbf{a} - \mathbf{1}}{\sum_{k=1}^K (a_k - 1)}",
        entropy=r"\sum_{k=1}^K \left(\log \Gamma(a_k) - (a_k - 1) \left(\psi(a_k) - \psi\left(\sum_{j=1}^K a_j\right)"
        r"\right)\right) - \log \Gamma\left(\sum_{k=1}^K a_k\right)",
        is_multivariate=True,
        conditions=(("mode", "a_k > 1"),),
    ),
    "student_t": DistributionSpec(
        "Student's t",
        parameters=(r"\nu",),
        requirements=(r"\nu > 0",),
        support=r"(-\infty, \infty)",
        density=r"\frac{\Gamma(\frac{\nu + 1}{2})}{\sqrt{\nu \pi} \Gamma(\frac{\nu}{2})}"
        r" \left(1 + \frac{x^2}{\nu}\right)^{-\frac{\nu + 1}{2}}",
        cdf=_STUDENT_CDF_TEMPLATE.replace("#", "x"),
        survival_function=_STUDENT_CDF_TEMPLATE.replace("#", "-x"),
        moment=r"\frac{1 + (-1)^x}{2} \prod_{j=1}^{\lfloor x/2 \rfloor} \frac{(2 j - 1) \nu}{\nu - 2 j}",
        mean="0",
        variance=r"\frac{\nu}{\nu - 2}",
        mode="0",
        entropy=r"\frac{\nu + 1}{2} \left(\psi(\frac{\nu + 1}{2}) - \psi(\frac{\nu}{2})\right)"
        r" + \log\left(\sqrt{\nu} \operatorname{B}(\frac{\nu}{2}, \frac{1}{2})\right)",
        is_symmetric=True,
        conditions=(("mean", r"\nu > 1"), ("variance", r"\nu > 2"), ("moment", r"\nu > x")),
    ),
    "laplace": DistributionSpec(
        "Laplace",
        parameters=(r"\mu", "b"),
        requirements=("b > 0",),
        support=r"(-\infty, \infty)",
        density=r"\frac{1}{2 b} \exp\left(-\frac{|x - \mu|}{b}\right)",
        cdf=r"\begin{cases} \frac{1}{2} e^{(x - \mu)/b} & x < \mu \\"
        r" 1 - \frac{1}{2} e^{(\mu - x)/b} & x \ge \mu \end{cases}",
        survival_function=r"\begin{cases} 1 - \frac{1}{2} e^{(x - \mu)/b} & x < \mu \\"
        r" \frac{1}{2} e^{(\mu - x)/b} & x \ge \mu \end{cases}",
        moment=r"\sum_{j=0}^{\lfloor x/2 \rfloor} \frac{x!}{(x - 2 j)!} \mu^{x - 2 j} b^{2 j}",
        mean=r"\mu",
        variance="2 b^2",
        mode=r"\mu",
        mgf=r"\frac{e^{\mu t}}{1 - b^2 t^2}",
        entropy=r"1 + \log(2 b)",
        scale="b",
        is_symmetric=True,
        conditions=(("mgf", "b^2 t^2 < 1"),),
    ),
    "cauchy": DistributionSpec(
        "Cauchy",
        parameters=("m", "s"),
        requirements=("s > 0",),
        support=r"(-\infty, \infty)",
        density=r"\frac{s}{\pi \cdot (s^2 + (x - m)^2)}",
        cdf=r"\frac{1}{2} + \frac{1}{\pi} \arctan\left(\frac{x - m}{s}\right)",
        survival_function=r"\frac{1}{2} - \frac{1}{\pi} \arctan\left(\frac{x - m}{s}\right)",
        mode="m",
        entropy=r"\log(4 \pi s)",
        scale="s",
        is_symmetric=True,
    ),
    "log_normal": DistributionSpec(
        "log-normal",
        parameters=(r"\mu", "v"),
        requirements=("v > 0",),
        support=r"(0, \infty)",
        density=r"\frac{1}{x \sqrt{2 \pi v}} \exp\left(-\frac{(\log x - \mu)^2}{2 v}\right)",
        cdf=r"\Phi\left(\frac{\log x - \mu}{\sqrt{v}}\right)",
        survival_function=r"\Phi\left(\frac{\mu - \log x}{\sqrt{v}}\right)",
        moment=r"e^{x \mu + x^2 v/2}",
        mean=r"e^{\mu + v/2}",
        variance=r"(e^v - 1) e^{2 \mu + v}",
        mode=r"e^{\mu - v}",
        entropy=r"\mu + \frac{1}{2} \log(2 \pi e v)",
    ),
}
