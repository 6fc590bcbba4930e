import signal
import subprocess
import sys

import pytest

from symbayes.expr import SymbayesError
from symbayes.linter import check, check_bytes
from symbayes.linter.interrupts import block_interrupts


def check_text(text):
    return check_bytes("post.md", text.encode()).links


def get_diagnostics(text):
    return [(result.status, result.code) for result in check_text(text) if result.has_diagnostic]


# Each post has one position, written «correct|incorrect», at which an error is injected.
POSTS_WITH_ERRORS = [
    ("SB101", r"$$ (a + b)^2 - (a - b)^2 = a^2 + 2ab + b^2 - a^2 «+|-» 2ab - b^2 = 4ab $$"),
    ("SB101", r"Let $u = x^2 + 1$. Then $$ \frac{d}{dx} \log u = \frac{«2|3» x}{x^2 + 1} $$"),
    ("SB101", r"$$ \frac{d}{dx} \log u = \frac{«2|3» x}{x^2 + 1} $$ where $u = x^2 + 1$."),
    ("SB101", r"Let $X$ have mean $\mu$ and variance $\sigma^2$. Then $$ E[X^2] = \sigma^2 «+|-» \mu^2 $$"),
    ("SB101", r"Let $X \sim \mathrm{Poisson}(\lambda)$. Then $$ P(X = k) = e^{«-|»\lambda} \frac{\lambda^k}{k!} $$"),
    ("SB101", r"로그를 취하면 $$ \log \frac{a e^x}{b} = \log a + x «-|+» \log b $$ 가 된다."),
    ("SB101", r"$$ z = (a + b)(a - b) $$ and so $$ = a^2 «-|+» b^2 $$"),
    ("SB101", r"Let $A$ be an $n \times n$ matrix. Then $$ (A x)^T y + c = x^T A«^T|» y + c $$"),
    ("SB101", r"$$ e^x \cdot (1 + x^2 + x^4) «\ge|\le» e^x + x^2 e^x $$"),
    ("SB101", r"For random variables $U$ and $V$, $$ Var[U] - E[Var[U | V]] = «Var|E»[E[U | V]] $$"),
    ("SB101", r"Let $Q \in \mathbb{R}^{n \times k}$ with $Q^T Q = I$. Then $$ x^T S Q^T Q S x = x^T S«^2|» x $$"),
    ("SB101", r"The number $K$ of false rejections is then $\mathrm{Bin}(n, q)$: $$ 1 - P(K = n) = 1 - «q|(1-q)»^n $$"),
    ("SB101", r"Let $q(z) = \mathcal{N}(m, s^2)$. Then $$ \int z^2 q(z) dz = s^2 «+|-» m^2 $$"),
    ("SB101", r"Take $x_1, \ldots, x_n$ drawn from $\mathcal{N}(m, s^2)$. Then $$ E[x_1^2] = s^2 «+|-» m^2 $$"),
    (
        "SB101",
        r"Let $X \sim \mathrm{Exp}(r)$ and $Y = X^2$. For $y > 0$ the density of $Y$ is"
        r" $$ f_Y(y) = \frac{«r|1»}{2 \sqrt{y}} e^{-r \sqrt{y}} $$",
    ),
    ("SB103", r"$$ s_t = g s_{t-1} + r_t $$ Unrolled, $$ s_t = \sum_{k=1}^t g^{«t - k|k»} r_k $$"),
    ("SB103", r"Let $r > 0$ and $$ G(x) = e^{-r x} $$ Then $G(h) = 1/2$ gives $$ h = \frac{\ln 2}{r«|^2»} $$"),
    ("SB102", r"$$ L(w) = (w - a)^2 + \lambda w^2 $$ Expanding, $$ L(w) = (1 + \lambda) w^2 «-|+» 2 a w + a^2 $$"),
    ("SB103", r"$$ p = 1 - e^{-\lambda x} \\ e^{-\lambda x} = 1 - p \\ x = «-|»\frac{\ln(1 - p)}{\lambda} $$"),
    (
        "SB104",
        "**Theorem:** $$ F(a) = a \\log a «-|+» 2 a + b $$\n\n**Proof:** We end at $$ F(a) = a \\log a - 2 a + b $$",
    ),
    ("SB105", r"Let $A \in \mathbb{R}^{n \times d}$ and $x \in \mathbb{R}^{«d|n»}$. Define $$ y = A x $$"),
    ("SB105", r"Let $B$ be $n \times k$ and $S$ be $n \times n$. Define $$ z = B«^T|» S^{-1} r $$"),
    ("SB101", r"$$ Var[U] = E[(U - E[U])^2] = E[U^2] - «2 E[U]^2 + E[U]^2|5 E[U] + 3» = E[U^2] - E[U]^2 $$"),
    ("SB106", r"The loss is $$ L = \sum_{«n|i»=1}^N (y_n - t_n)^2 $$"),
    ("SB106", r"Let $\mathbf{x} = (x_1, \ldots, x_n)^T$ and $$ V = \sum_{i=1}^{n«-1|»} |x_{i+1} - x_i| $$"),
    ("SB106", r"$$ \sum_{i=1}^{n} (x_i - x_{i-1}) c = c \sum_{i=1}^{n} x_i - c \sum_{i=«0|1»}^{n-1} x_i $$"),
    ("SB106", r"$$ T = \sum_{a} \sum_{«b|a»} g(a, b) $$"),
    ("SB106", r"$$ r_k = \frac{w_k g(x, m_k)}{\sum_{j=1}^K w_«j|k» g(x, m_j)} $$"),
    ("SB101", r"$$ f(x) = \frac{1}{x} \rightarrow \frac{df}{dx} = «-|»\frac{1}{x^2} $$"),
    ("SB101", r"Let $u$ be a unit vector. Then $$ (2 u)^T (c u) + c = «3|2» c $$"),
    ("SB101", r"We drop constant terms. $$ \ln p(w \mid t) = \ln p(t \mid w) «+|-» \ln p(w) + \mathrm{const} $$"),
    ("SB101", r"Let $U$ and $V$ be independent. Then $$ Cov[U, 2 V] = 2 E[U V] «-|+» 2 E[U] E[V] $$"),
    ("SB101", r"$$ \int_0^2 (a + b) db = \left[ a b + \frac{b^2}{2} \right]_{b=0}^{b=2} = 2 «a|b» + 2 $$"),
    ("SB103", r"The value obeys $v = r + g v$, and so $$ v = \frac{r}{1 «-|+» g} $$"),
    ("SB101", r"Let $\sigma(a) = \tanh a$. Then $$ \sigma(-a) + \sigma(a) + a = «|1 +» a $$"),
    ("SB101", r"Let $\sigma(a) = \frac{1}{1 + e^{-2a}}$. Then $$ \sigma'(0) = \frac{1}{«2|4»} $$"),
    ("SB101", r"Let $\Gamma(u) = u^2$. Then $$ \Gamma(2 u) = «4|2» \Gamma(u) $$"),
    (
        "SB101",
        r"Let $V$ be an $n \times n$ positive definite matrix, with $V = L L^T$ and $W = L^{-1}$."
        r" Then $$ C = \sigma^2 W V W«^T|» = \sigma^2 I_n $$",
    ),
    ("SB106", r"$$ \ln \prod_k (a_k^2 + 1) + c = c + \sum_k \ln (a_k a_«k|j» + 1) $$"),
    ("SB101", r"Let $v$ be a unit vector and $H = v v^T$. Then $$ H H + 2 H = «3|2» H $$"),
    # Distributions and moments in prose.
    ("SB101", r"Let $N$ be Poisson with rate $r$. Then $$ E[N^2] = r^2 «+|-» r $$"),
    ("SB101", r"Let $T$ have an exponential distribution with rate $r$. Then $$ E[T^2] = \frac{«2|1»}{r^2} $$"),
    ("SB101", r"Let $U$ be uniform on $[0, c]$. Then $$ E[U^2] = \frac{c^2}{«3|2»} $$"),
    ("SB101", r"Take zero-mean Gaussian noise $u$ of precision $b$. Then $$ E[u^2 + 1] = 1 + «1/|»b $$"),
    ("SB101", r"Let $m$ be the mean of $X$. Then $$ E[(X - m)^2] = E[X^2] «-|+» m^2 $$"),
    ("SB101", r"If $\ln Y \sim N(m, s^2)$, we get $$ E[Y^2] = e^{2 m + «2|» s^2} $$"),
    ("SB101", r"Let $X \sim \mathrm{Bern}(q)$. Then $$ \mathrm{Var}[3 X + 1] = 9 q «(1 - q)|» $$"),
    # Notational assumptions.
    ("SB101", r"$$ \sum_{i=1}^n (x_i - \bar{x})^2 = \sum_{i=1}^n x_i^2 «-|+» n \bar{x}^2 $$"),
    ("SB101", r"$$ \frac{d}{dx} \log \Phi(a x) = «a|2 a» \frac{\phi(a x)}{\Phi(a x)} $$"),
    ("SB101", r"Let $g(x, y) = x y^3 + y$. Then $$ \frac{\partial g}{\partial y} = 3 «x|y» y^2 + 1 $$"),
    # An error that is detected only under another interpretation.
    ("SB101", r"$$ \prod_{i=1}^n e^{a x_i} \cdot e^{b} = e^{a \sum_{i=1}^n x_i «+|-» b} $$"),
    # Misplaced parentheses, missing factors and swapped variables.
    ("SB101", r"Let $V(r) = c r^d$. Then $$ V(1) - V(1 - s) = c - c «(1 - s)^d|(1 - s^d)» $$"),
    ("SB101", r"Let $F(x) = 1 - e^{-2 x}$. Then $$ F^{-1}(u) = «-|»\frac{\log(1 - u)}{2} $$"),
    ("SB101", r"$$ \sum_{x \in D} (g(x) - \log z) = \sum_{x \in D} g(x) - «\lvert D \rvert|» \log z $$"),
    ("SB101", r"Let $m$ be the average. $$ (a + m)(b + m) - m^2 = a b + m («a|b» + b) $$"),
    # No single edit fixes the error.
    ("SB101", r"Let $X \sim N(0, 1)$ and $Y = X^4 + c$. Then $$ \mathrm{Var}[Y] = «96|105» $$"),
    ("SB101", r"Let $q = 0.3$ and $$ R = 1 - q^3 $$ So $R = «0.973|0.937»$."),
    # Under a default assumption.
    ("SB101", r"Let $X_1, \ldots, X_n$ have variance $v$. Then $$ \mathrm{Var}[\sum_{i=1}^n 3 X_i] = «9|8» n v $$"),
    # Solutions of earlier problems.
    ("SB103", r"Let $T \sim \mathrm{Exp}(r)$, with rate $r$. Then $$ \mathrm{median}(T) = «r^{-1}|r» \ln 2 $$"),
    ("SB103", r"The loss $$ L(c) = (c - a)^2 + 3 (c - b)^2 $$ is least at $$ \hat{c} = \frac{a + 3 b}{«4|2»} $$"),
    ("SB103", r"We maximise $$ n \log b - b S + 7 $$ and get $$ \frac{1}{\hat{b}} = \frac{S}{«|2» n} $$"),
    ("SB102", r"Let $u_t = a u_{t-1} + c$. Twice over, $$ u_t = a^2 u_{t-2} + «a|2 a» c + c $$"),
    ("SB103", r"Let $u_t = a u_{t-1} + c$. It settles at $$ u^* = \frac{c}{1 «-|+» a} $$"),
    ("SB103", r"Let $X \sim \mathrm{Exp}(r)$. Then $$ \mathrm{median}(X) = \frac{\ln «2|3»}{r} $$"),
    ("SB103", r"Let $f(x) = c x^2$ for $0 < x < 2$. It integrates to one, so $c = \frac{«3|4»}{8}$."),
]


def expand_variants(post):
    before, _, remaining_text = post.partition("«")
    alternatives, _, after = remaining_text.partition("»")
    return [before + text + after for text in alternatives.split("|")]


@pytest.mark.parametrize(("code", "post"), POSTS_WITH_ERRORS)
def test_check_reports_error_and_accepts_corrected_post(code, post):
    correct_post, incorrect_post = expand_variants(post)
    assert get_diagnostics(correct_post) in ([], [("conditional", "SB201")] * ("have variance" in post))
    assert get_diagnostics(incorrect_post) == [("refuted", code)]


POSTS_WITHOUT_DIAGNOSTICS = [
    r"Let $v$ be an eigenvector of length one. Put $H = v v^T$. Then $$ H H = H $$",
    r"At the centre $$ k = \sqrt{2} \\ s (1 + a k - k^2) = s (1 - 2) $$",
    r"Matching coefficients, $$ U + V = 4, \qquad 2 U + V = 6 $$",
    r"At the start you should see $$ \log(1 + e^{-t}) = \log 2 $$",
    r"Let $X \sim N(m, s^2)$. Without loss of generality the spread is one. $$ E[(X - m)^2] + 2 m = 1 + 2 m $$",
    r"Let $u$ be standard normal and $v$ uniform on $[0, 3]$. Then $$ E[u^2] + E[u^4] = 4 $$",
    r"Let $B$ be the event of success. Then $$ p(z \mid B) = \frac{q(z) P(B \mid z)}{P(B)} $$",
    r"Take $c = 1/k$. Then $$ a_L = c k a_{L-1} = (c k)^L a_0 $$",
    "Let $t_i \\in \\{-1, 1\\}$.\n\n# Margin\n\n$$ t_s^2 (a u + c) = t_s \\\\ c = t_s - a u $$",
    r"We need $$ \frac{2 - r}{r^2} = \frac{1}{r}, $$ that is, $$ 2 - r = r $$",
    r"Call the root $g$. Then $$ g^3 = g (g + 1) = g^2 + g = 2 g + 1 $$",
    "Let $v = 1 - u$.\n\n# Spread\n\n$$ s = 1 - (u - v)^2 = 4 u v $$",
    r"If the kernel is symmetric, then $$ \frac{w(b) q(a \mid b)}{w(a) q(b \mid a)} = \frac{w(b)}{w(a)} $$",
    r"Take $$ \pi(x) = e^{-x} $$ A move has the ratio $$ \frac{\pi(3)}{\pi(1)} = e^{-2} $$",
    r"The mixing weight comes out as $$ \pi = 0.25 $$",
    r"Residuals total nothing. Hence $$ D = \sum_i (y_i \ln y_i - (y_i - m_i)) m = m \sum_i y_i \ln y_i $$",
    r"For $t > 1$ we condition: $$ q(\mathbf{z}_{t-1} \mid \mathbf{z}_t, \mathbf{z}_0)"
    r" \propto q(\mathbf{z}_t \mid \mathbf{z}_{t-1}) q(\mathbf{z}_{t-1} \mid \mathbf{z}_0) $$",
    r"We condition on $c$: $$ q(b \mid a, c) \propto q(a \mid b) q(b \mid c) $$",
    r"Both costs are equal: $$ t e^{-t} = \frac{t^3 e^{-t}}{9} $$ So $$ t = 3 $$",
    r"Terms free of $w$ go. We drop such constants. $$ \ln p(w \mid t) = \ln p(t \mid w) + \ln p(w) $$",
    r"Take an eigenvector $v$. Its form is $$ v^T M v = k v^T v $$",
    r"Rescale by $$ T^2 = \frac{n}{n - 1} R $$ and so $$ E[T^2] = \sigma^2 $$",
    r"$$ y = X \beta + \epsilon $$",
    r"$$ a = 1, \quad b = 2 $$",
    r"Setting the derivative to zero, $$ 2 x - 4 y + 6 = 0 $$",
    r"$$ x + 2 y - z = 1 \\ x - 2 y - z = 1 $$",
    r"$$ w \leftarrow w - \eta (w - t) $$",
    r"$$ s = \frac{1}{N} \sum_{n=1}^N x_n^2 $$ The other estimate is $$ s = \frac{1}{N - 1} \sum_{n=1}^N x_n^2 $$",
    "$$ f(x) = (x + a)^2 + b $$\n\n# Another function\n\n$$ f(x) = x^2 - 2 a x + a^2 + b $$",
    r"It is tempting, but wrong, to write $$ (a + b)^2 + c = a^2 - 2ab + b^2 + c $$",
    r"$$ p(a, b, c, d) = p(a) p(b \mid a) p(c \mid b) p(d \mid c) $$",
    r"By Jensen's inequality, $$ f(t x + (1 - t) y) \le t f(x) + (1 - t) f(y) $$",
    r"$$ \sum_{i=1}^n (x_i - \bar{x})^2 = \sum_{i=1}^n x_i^2 - n \bar{x}^2 $$ where $\bar{x}$ is the sample mean.",
    r"$$ \int x^2 \, dx = \frac{x^3}{3} $$",
    r"$$ e^x \approx 1 + x $$",
    r"$$ u = r^2, \quad du = 2 r \, dr $$",
    r"$$ V(k) = (1 - k)^2 a + k^2 b $$ is least at $$ (1 - k) a = k b $$",
    r"For two identical sensors, $a$ and $b$: $$ \frac{a_1 a_2}{a_1 + a_2} = \frac{a_1}{2} $$",
    r"中心化されていれば $$ \sum_{i=1}^n (x_i - m)^2 = \sum_{i=1}^n x_i^2 $$",
    r"$$ E = 2 $$ The next game has $$ E = \frac{3}{4} E + \frac{3}{2} = 6 $$",
    r"$$ 2.31 = 1.52^2 = 2.30 $$",
    r"One model is $y \sim N(a x + b, s^2)$, and a second is $y \sim N(a x - b, s^2)$.",
    r"$$ t = \sum_{i=1}^n (x_i - c)^2 + d $$ The count is large ($> 10^6$).",
    r"$$ L = \sum_{i=1}^N l_i + c = \sum_{i=1}^{S_1} l_i + \sum_{i=S_1+1}^N l_i + c $$",
    r"$$ \frac{d}{dx_k} (x_i b_{ij} x_j) = b_{ki} x_i + x_i b_{ik} $$",
    r"$$ z = \frac{1}{T^2} \sum_{t=1}^T \mathrm{Var}[g(x^t)] = \frac{1}{T} \mathrm{Var}[g(x)] $$",
    r"Let $\mathbf{y} = \mathbf{B} \mathbf{x}$. Then $$ H[\mathbf{y}] = H[\mathbf{x}] + \ln |\det \mathbf{B}| $$",
    r"Let $v_t = b v_{t-1} + g_t$, from rest. Then $$ v_2 = b g_1 + g_2 + 0 \cdot b $$",
    r"$$ r = \frac{u_{tk} v_{tk}}{\sum_k u_{tk} v_{tk}} $$",
    r"$$ \delta_{ij} \delta_{jk} = \delta_{ik} $$",
    r"$$ g(m) = -(m - a)^2 - m^2 + C = -2 m^2 + 2 a m + C $$",
    r"We solve $$ H d + g = 0 $$ With damping, $$ d = -(H + \lambda)^{-1} g $$",
    r"Let $m_t = b m_{t-1} + g_t$. In full, $$ m_t = b_1 m_{t-1} + g_t $$",
    r"$$ s = \frac{N_k + a}{\sum_{j=1}^K (N_j + a)} = \frac{N_k + a}{N + K a} $$",
    r"Let $R^2 = 1 - u / v$. Then $$ R_{\text{adj}}^2 = 1 - \frac{u / (n - 2)}{v / (n - 1)} $$",
    r"$$ P(Z < a) = 1 - P(Z < a) $$",
    r"Each entry of $a$ and the weight $b$ have mean zero and unit variance. So $$ 2 E[a^2] E[b^2] + 1 = 3 $$",
]


@pytest.mark.parametrize("post", POSTS_WITHOUT_DIAGNOSTICS)
def test_check_reports_no_diagnostic_for_non_identity(post):
    assert check_text(post)
    assert get_diagnostics(post) == []


@pytest.mark.parametrize(
    ("claim", "assumption", "stating_prose", "negating_prose"),
    [
        (r"E[XY] = E[X] E[Y]", r"\operatorname{Cov}", "Let $X$ and $Y$ be independent.", "$X$ and $Y$ are dependent."),
        (r"\sqrt{4 a^2} = 2 a", r"a \ge 0", "Take a positive number $a$.", "Let $a$ be arbitrary."),
        (
            r"x^T \Sigma y + y^T \Sigma x = 2 x^T \Sigma y",
            r"\Sigma = \Sigma",
            r"Let $\Sigma$ be a covariance matrix.",
            r"Here $\Sigma$ is not symmetric.",
        ),
    ],
)
def test_check_warns_of_implicit_assumption_and_refutes_negated_one(claim, assumption, stating_prose, negating_prose):
    (implicit_result,) = check_text(f"$$ {claim} $$")
    assert implicit_result.status == "conditional"
    assert assumption in implicit_result.holds_if[0]
    (stated_result,) = check_text(f"{stating_prose}\n\nThen $$ {claim} $$")
    assert stated_result.status in ("proved", "tested")
    assert stated_result.relies_on == (1,)
    assert get_diagnostics(f"{negating_prose}\n\nThen $$ {claim} $$") == [("refuted", "SB101")]


def test_check_suggests_that_weights_sum_to_one():
    (result,) = check_text(r"$$ \sum_{k=1}^K p_k (x_k + c) = \sum_{k=1}^K p_k x_k + c $$")
    assert (result.status, result.holds_if) == ("conditional", (r"\sum_{k=1}^K p_k = 1",))


def test_check_suggests_partition_instead_of_stated_independence():
    post = r"Let $B_1, \ldots, B_N$ be independent. Then $$ P(A) = \sum_{k=1}^N P(A \mid B_k) P(B_k) $$"
    (result,) = check_text(post)
    assert result.status == "conditional"
    assert "partition" in result.holds_if[0]
    assert "independent" in result.reason


def test_check_limits_hypothetical_value_to_its_sentence():
    claim = r"$$ (x + c)^2 = x^2 $$"
    assert check_text(rf"Let $c = 0$. Then {claim}")[-1].status == "proved"
    assert check_text(rf"If $c = 0$ nothing moves. Then {claim}")[-1].status != "proved"


def test_check_does_not_substitute_value_into_events():
    post = r"Let $H \in \{0, 1\}$. Here $H = 0$ is health. $$ P(D) = P(D, H = 0) «+|-» P(D, H = 1) $$"
    assert [check_text(variant)[-1].status in ("proved", "tested") for variant in expand_variants(post)] == [
        True,
        False,
    ]


def test_check_does_not_confirm_solution_of_identity():
    post = r"$$ \int_0^1 c x^2 \, dx = \frac{c}{3} $$ and so $$ c = \frac{5}{7} $$"
    assert [result.status for result in check_text(post)] == ["proved", "given"]


def test_check_refutes_factorization_only_if_independence_is_negated():
    claim = r"$$ p(a, b, c) = p(a) p(b \mid a) p(c \mid b) $$"
    assert get_diagnostics(f"Take three variables $a, b, c$. Then {claim}") == []
    assert get_diagnostics(f"Take $a, b, c$, with no independence at all. Then {claim}") == [("refuted", "SB101")]


def test_check_leaves_derivative_with_unstated_dependence_unknown():
    post = r"Let $y = e^a$. Then $$ \frac{\partial y}{\partial w} + c = 3 \frac{\partial y}{\partial w} + c $$"
    assert check_text(post)[-1].status == "unknown"


def test_check_does_not_confirm_equation_of_zero_derivatives():
    (result,) = check_text(r"$$ \frac{d}{dt} \sum_{i=1}^n a_i b_i = \frac{d}{dt} \sum_{i=1}^n a_i $$")
    assert result.status not in ("proved", "tested")


def test_check_does_not_assume_formula_for_defined_quantity():
    claim = r"$$ \nabla_{\mathbf{w}} L = \sum_{n=1}^N (y_n - t_n) $$"
    loss = r"Let $y_n = \mathbf{w}^T \mathbf{x}_n$ and $L = \frac{1}{2} \sum_{n=1}^N (y_n - t_n)^2$. "
    assert check_text(claim)[-1].status == "given"
    assert check_text(loss + claim)[-1].status in ("unknown", "refuted")


@pytest.mark.parametrize(("formula", "is_conventional"), [(r"\ln(1 + e^z)", True), ("z^2", False)])
def test_check_uses_document_definition_of_named_function(formula, is_conventional):
    post = f"Let $softplus(z) = {formula}$. Then $$ softplus(z) - softplus(-z) = z $$"
    result = check_text(post.replace("softplus", r"\mathrm{softplus}"))[-1]
    assert (result.status in ("proved", "tested")) == is_conventional


@pytest.mark.parametrize(("factor", "is_confirmed"), [("q(b)", True), ("p(b)", False)])
def test_check_applies_independence_to_single_measure(factor, is_confirmed):
    (result,) = check_text(f"Let $a$ and $b$ be independent. Then $$ q(a, b) = q(a) {factor} $$")
    assert (result.status in ("proved", "tested")) == is_confirmed


def test_check_takes_proportionality_variable_from_chain_start():
    post = r"$$ p(t \mid y) \propto t^y e^{-t} e^{-b t} \propto t^y e^{-(b «+|-» 1) t} $$"
    assert [check_text(variant)[-1].status for variant in expand_variants(post)] == ["tested", "refuted"]


def test_check_does_not_confirm_repeated_assumption():
    assert [result.status for result in check_text(r"$$ f(x) = x + a $$ As we said, $$ f(x) = x + a $$")] == [
        "given",
        "given",
    ]


def test_check_continues_after_unread_operand():
    statuses = [
        result.status for result in check_text(r"$$ \frobnicate = x + x = 2 x $$ $$ \frac{1 = 2 $$ $1 + 1 = 2$")
    ]
    assert statuses[:2] == ["unread", "proved"]
    assert statuses[-1] == "proved"


INCORRECT_POST = "Now\n$$\n(a + b)^2 = a^2 - 2ab + b^2\n$$\n"


def test_check_applies_ignore_and_given_comments():
    ignore = "<!-- symbayes: ignore -->\n"
    assert [result.status for result in check_text(ignore + INCORRECT_POST + "# Next\n" + INCORRECT_POST)] == [
        "unknown",
        "refuted",
    ]
    assert check_text(INCORRECT_POST + "<!-- symbayes: ignore-file -->") == ()
    assert [result.status for result in check_text("<!-- symbayes: given a > 0 -->\n$$ \\sqrt{a^2} = a $$")] == [
        "proved"
    ]


@pytest.mark.parametrize(
    ("post", "message"),
    [
        ("<!-- symbayes: ignore --> $1 + 1 = 2$", "has no diagnostic"),
        ("<!-- symbayes: given a > --> $a$", "not used"),
        ("P(Head) = 1/2 in plain text", "no LaTeX"),
    ],
)
def test_check_reports_notes(post, message):
    (note,) = check_bytes("post.md", post.encode()).notes
    assert message in note.message


@pytest.mark.parametrize(
    "data",
    [
        INCORRECT_POST.encode("utf-8-sig"),
        INCORRECT_POST.encode("utf-16"),
        INCORRECT_POST.replace("\n", "\r\n").encode(),
        INCORRECT_POST.replace(" ", "\xa0").encode(),
    ],
)
def test_check_result_is_independent_of_encoding(tmp_path, data):
    path = tmp_path / "mes équations.md"
    path.write_bytes(data)
    assert [(result.status, result.line, result.column) for result in check(path)] == [("refuted", 3, 11)]
    assert path.read_bytes() == data


def test_report_repr_shows_counts_and_locations(tmp_path):
    report = check_bytes("post.md", f"$1 + 1 = 2$ {INCORRECT_POST}".encode())
    assert repr(report) == "<Report on 1 file: 1 proved, 1 refuted>"
    assert repr(report.errors) == "[<post.md:3:11 refuted SB101: (a + b)^2 = a^2 - 2 a b + b^2>]"
    assert repr(check(tmp_path / "missing.md")) == "<Report on 0 files: no relations, 1 failed file>"


def test_check_rejects_zero_jobs(tmp_path):
    with pytest.raises(SymbayesError, match="at least 1"):
        check(tmp_path, jobs=0)


def test_check_raises_when_worker_terminates(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.md").write_text(INCORRECT_POST)
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import multiprocessing, symbayes\nmultiprocessing.set_start_method('spawn', force=True)\n"
        "symbayes.check(['a.md', 'b.md'], jobs=2)"
    )
    process = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "SymbayesError: a worker process terminated unexpectedly" in process.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_block_interrupts_defers_sigint():
    reached = []

    def raise_blocked_interrupt():
        with block_interrupts():
            signal.raise_signal(signal.SIGINT)
            reached.append(True)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            raise_blocked_interrupt()
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert reached


def test_check_continues_after_invalid_file(tmp_path):
    for name, text in {"a.md": INCORRECT_POST, "b.ipynb": "{", "c.md": "$1 + 1 = 2$"}.items():
        (tmp_path / name).write_text(text)
    progress_calls = []
    report = check([tmp_path, tmp_path / "missing.md"], jobs=2, progress=lambda *counts: progress_calls.append(counts))
    assert [result.status for result in report] == ["refuted", "proved"]
    assert len(report.failures) == 2
    assert progress_calls[-1] == (4, 4)
    assert report == check([tmp_path, tmp_path / "missing.md"])
    assert not report
    assert check(tmp_path / "c.md")
