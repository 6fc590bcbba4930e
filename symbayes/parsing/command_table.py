"""Every spelling that the parser accepts. The printer uses the first spelling of each row."""


def _invert_spelling_table(spelling_table: dict[str, str]) -> dict[str, str]:
    return {spelling: value for value, spellings in spelling_table.items() for spelling in spellings.split()}


GREEK_LETTERS = dict(
    zip(
        r"""\alpha \beta \gamma \delta \epsilon \varepsilon \zeta \eta \theta \vartheta \iota \kappa \lambda \mu \nu \xi
        \pi \varpi \rho \varrho \sigma \varsigma \tau \upsilon \phi \varphi \chi \psi \omega \Gamma \Delta \Theta
        \Lambda \Xi \Pi \Sigma \Upsilon \Phi \Psi \Omega \ell""".split(),
        "αβγδεϵζηθϑικλμνξπϖρϱσςτυφϕχψωΓΔΘΛΞΠΣΥΦΨΩℓ",
        strict=True,
    )
)

FONT_SPELLINGS = {
    "bold": r"\mathbf \boldsymbol \bm \pmb \bold \mathbfit \symbf \vb",
    "cal": r"\mathcal \mathscr",
    "bb": r"\mathbb \mathds \mathbbm \Bbb",
    "frak": r"\mathfrak",
    "": r"\mathit \mathnormal",
}
FONT_BY_COMMAND = _invert_spelling_table(FONT_SPELLINGS)
FONT_BY_SWITCH = {r"\bf": "bold", r"\boldmath": "bold", r"\cal": "cal", r"\it": "", r"\mit": ""}

ACCENT_SPELLINGS = {
    "hat": r"\hat \widehat",
    "tilde": r"\tilde \widetilde",
    "bar": r"\bar \overline",
    "vec": r"\vec \overrightarrow",
    "dot": r"\dot",
    "ddot": r"\ddot",
    "check": r"\check",
    "overleftarrow": r"\overleftarrow",
    "underline": r"\underline",
}
ACCENT_BY_COMMAND = _invert_spelling_table(ACCENT_SPELLINGS)
COMBINING_ACCENTS = {
    "\u0302": "hat",
    "\u0303": "tilde",
    "\u0304": "bar",
    "\u0305": "bar",
    "\u20d7": "vec",
    "\u0307": "dot",
}

TEXT_COMMANDS = frozenset(
    r"""\text \textrm \textit \textbf \textsf \texttt \textnormal \textup \textsl \textmd \textsc \emph \mbox \hbox
    \intertext \shortintertext""".split()
)
UPRIGHT_COMMANDS = frozenset(r"\mathrm \operatorname \operatorname* \mathsf \mathtt \mathup".split())
UPRIGHT_SWITCHES = frozenset(r"\rm \sf \tt \sc".split())

RELATION_SPELLINGS = {
    "eq": "=",
    "ne": r"\ne \neq ≠ !=",
    "lt": r"< \lt",
    "le": r"\le \leq \leqslant \leqq ≤ ≦ ⩽ <=",
    "gt": r"> \gt",
    "ge": r"\ge \geq \geqslant \geqq ≥ ≧ ⩾ >=",
    "approx": r"\approx \simeq \cong \approxeq \fallingdotseq ≈ ≃ ≒",
    "propto": r"\propto \varpropto ∝",
    "define": r":= =: \eqqcolon \coloneqq \coloneq \equiv \triangleq \doteq \defeq ≡ ≔ ≜",
    "assign": r"\leftarrow \gets \longleftarrow ←",
    "tends": r"\to \rightarrow \longrightarrow \mapsto \rightsquigarrow →",
    "much_less": r"\ll \lesssim ≪",
    "much_greater": r"\gg \gtrsim ≫",
    "in": r"\in ∈",
    "not_in": r"\notin ∉",
    "subset": r"\subset ⊂",
    "subseteq": r"\subseteq ⊆",
    "supset": r"\supset ⊃",
    "supseteq": r"\supseteq ⊇",
    "succ": r"\succ ≻",
    "succeq": r"\succeq \succcurlyeq ⪰",
    "prec": r"\prec ≺",
    "preceq": r"\preceq \preccurlyeq ⪯",
    "sim": r"\sim ∼ \thicksim \backsim",
    "perp": r"\perp \bot \indep \independent \ci \Perp ⊥ ⟂ ⫫",
}
ARROW_SPELLINGS = {
    "implies": r"\implies \Rightarrow \Longrightarrow \therefore ⇒ ⟹ ∴",
    "iff": r"\iff \leftrightarrow \Leftrightarrow \Longleftrightarrow \longleftrightarrow ⇔ ⟺",
}

FUNCTION_SPELLINGS = {
    **{name: f"\\{name}" for name in "exp sin cos tan cot sec sinh cosh tanh det".split()},
    **{f"arc{name}": rf"\arc{name} a{name}" for name in ("sin", "cos", "tan")},
    "csc": r"\csc cosec",
    "gcd": r"\gcd",
    "lcm": "lcm",
    "log": r"\log \ln",
    "trace": "tr Tr trace Trace",
    "artanh": "artanh arctanh atanh",
    "sign": "sign sgn",
    "rank": "rank rk",
    "sigmoid": "sigmoid expit logistic Sigmoid invlogit",
    "relu": "ReLU relu",
    "softmax": "softmax Softmax",
    "diag": "diag Diag",
    **{name: name for name in "erf erfc logit softplus vec digamma trigamma gammainc gammaincc betainc".split()},
}
DERIVED_FUNCTION_SPELLINGS = {
    "arsinh": "arsinh arcsinh asinh",
    "arcosh": "arcosh arccosh acosh",
    "lgamma": "lgamma gammaln",
    **{name: name for name in "sech csch coth log2 log10 log1p cbrt abs floor ceil pow gamma".split()},
}
"""The functions that `derived_functions.py` expresses by other operators."""
CALL_ONLY_WORDS = frozenset("asin acos atan abs floor ceil pow gamma lcm gcd".split())
"""The words that name a function in plain text only if a bracket follows."""
LIST_FUNCTION_ARITIES = {"diag": 0, "gcd": 0, "lcm": 0, "gammainc": 2, "gammaincc": 2, "betainc": 3, "pow": 2}
"""The arity of each function that takes an argument list, or 0 if the function is variadic."""
PROBABILISTIC_SPELLINGS = {
    "prob": r"\Pr Prob prob \P",
    "expect": r"\E \EE 𝔼",
    "var": r"Var var VAR \V 𝕍",
    "std": "SD sd Std std",
    "cov": "Cov cov COV",
    "corr": "Corr corr Cor cor",
    "kl": "KL DKL",
}
DISTRIBUTION_SPELLINGS = {
    "bernoulli": "Bern Bernoulli Ber",
    "binomial": "Bin Binomial Binom",
    "poisson": "Poisson Poi Pois Poiss Poss Po",
    "geometric": "Geom Geometric Geo",
    "geometric_failures": "GeomFailures",
    "negative_binomial": "NB NegBin NegativeBinomial",
    "negative_binomial_trials": "NBTrials Pascal",
    "hypergeometric": "Hypergeometric HypGeom HG",
    "discrete_uniform": "DiscreteUniform DU",
    "categorical": "Cat Categorical",
    "multinomial": "Mult Multinomial Multi",
    "uniform": "Uniform Unif Uni",
    "normal": "Normal Gaussian Norm MVN",
    "chi_squared": "ChiSquared",
    "exponential": "Exp Exponential Expo Expon",
    "gamma_law": "Gamma Gam Ga",
    "inverse_gamma": "InvGamma IG",
    "beta_law": "Beta Bet Be",
    "dirichlet": "Dir Dirichlet",
    "student_t": "StudentT Student St",
    "laplace": "Laplace Lap",
    "cauchy": "Cauchy",
    "log_normal": "LogNormal Lognormal LN",
}
DISTRIBUTION_BY_WORD = _invert_spelling_table(DISTRIBUTION_SPELLINGS)
OPAQUE_DISTRIBUTIONS = frozenset("MN NG NIG NIW IW Wishart InvWishart Weibull Pareto Gumbel".split())
"""The distributions without formulas, which are recognized so that they are not parsed as arbitrary functions."""
DISTRIBUTION_BY_LETTER = {
    "N": "normal",
    "U": "uniform",
    "B": "binomial",
    "Γ": "gamma_law",
    "t": "student_t",
    "χ": "chi_squared",
}
"""The distribution that each letter names after a tilde."""

SIGN_SPELLINGS = {
    "-": "- − –",
    r"\pm": r"\pm ±",
    r"\mp": r"\mp ∓",
    r"\cdot": r"\cdot \cdotp \centerdot \bullet · ⋅ ∙",
    r"\times": r"\times ×",
    "*": r"* \ast \star ∗",
    "/": r"/ \div ÷",
    r"\odot": r"\odot ⊙",
    r"\otimes": r"\otimes ⊗",
    r"\cap": r"\cap \land \wedge \& ∩ ∧",
    r"\cup": r"\cup \lor \vee ∪ ∨",
    r"\setminus": r"\setminus \backslash \smallsetminus ∖",
    r"\triangle": r"\triangle \bigtriangleup △",
    r"\neg": r"\neg \lnot ¬",
    r"\dots": r"\dots \ldots \cdots \dotsc \dotsb \dotsm \dotsi \dotso \hdots ... … ⋯",
    r"\vdots": r"\vdots \ddots ⋮ ⋱",
    r"\sum": r"\sum ∑",
    r"\prod": r"\prod ∏",
    r"\int": r"\int \intop ∫",
    r"\bigcup": r"\bigcup \bigvee ⋃",
    r"\bigcap": r"\bigcap \bigwedge ⋂",
    r"\partial": r"\partial ∂",
    r"\nabla": r"\nabla ∇",
    r"\infty": r"\infty \infin ∞",
    r"\emptyset": r"\emptyset \varnothing \empty ∅",
    r"\forall": r"\forall ∀",
    r"\top": r"\top \intercal \T \transpose ⊤",
    r"\dagger": r"\dagger †",
    "'": r"' \prime ′ ’",
    r"\%": r"\% %",
    ":": r": \colon",
    r"\bmod": r"\bmod \mod",
    r"\frac": r"\frac \dfrac \tfrac \cfrac \nicefrac \sfrac",
    r"\binom": r"\binom \dbinom \tbinom",
    r"\sqrt": r"\sqrt √",
    "[": r"[ \lbrack",
    "]": r"] \rbrack",
    r"\{": r"\{ \lbrace",
    r"\}": r"\} \rbrace",
    r"\langle": r"\langle ⟨",
    r"\rangle": r"\rangle ⟩",
    r"\lfloor": r"\lfloor ⌊",
    r"\rfloor": r"\rfloor ⌋",
    r"\lceil": r"\lceil ⌈",
    r"\rceil": r"\rceil ⌉",
    "|": r"| \vert │",
    r"\mid": r"\mid ∣",
    r"\|": r"\| \Vert \parallel ‖ ∥",
    r"\\": r"\\ \cr \newline",
    r"\quad": r"\quad \qquad",
    r"\circ": r"\circ ∘",
    r"\sup": r"\sup",
    r"\inf": r"\inf",
}

_NAMED_OPERATOR_SPELLINGS = (
    FUNCTION_SPELLINGS
    | DERIVED_FUNCTION_SPELLINGS
    | PROBABILISTIC_SPELLINGS
    | {name: name for name in "max min argmax argmin lim".split()}
)
OPERATOR_WORDS = {
    spelling.lstrip("\\"): f"\\{name}" for spelling, name in _invert_spelling_table(_NAMED_OPERATOR_SPELLINGS).items()
} | {
    "ln": r"\ln",
    "lg": r"\lg",
    "sqrt": r"\sqrt",
}
"""Words that name an operator, in plain text, in an upright font or as a command."""

CANONICAL_SPELLINGS = (
    {f"\\{word}": command for word, command in OPERATOR_WORDS.items() if word not in ("vec", "gamma")}
    | {
        spelling: spellings.split()[0]
        for spellings in (RELATION_SPELLINGS | ARROW_SPELLINGS).values()
        for spelling in spellings.split()
    }
    | _invert_spelling_table(SIGN_SPELLINGS)
)
"""The canonical token for each spelling."""
RELATION_SIGNS = {spellings.split()[0]: name for name, spellings in RELATION_SPELLINGS.items()}
SIGN_BY_OPERATOR = {name: spellings.split()[0] for name, spellings in (RELATION_SPELLINGS | ARROW_SPELLINGS).items()}
"""The LaTeX sign of each relation and arrow."""
ARROW_SIGNS = {spellings.split()[0]: name for name, spellings in ARROW_SPELLINGS.items()}
FUNCTION_COMMANDS = {f"\\{name}": name for name in FUNCTION_SPELLINGS | DERIVED_FUNCTION_SPELLINGS} | {
    r"\ln": "log",
    r"\lg": "log2",
}

MULTIPLICATION_SIGNS = {r"\cdot": "cdot", r"\times": "times", "*": "cdot"}
"""The style of a product that is written with each sign."""
BIG_OPERATORS = {
    r"\sum": "sum",
    r"\prod": "prod",
    r"\bigcup": "union_over",
    r"\bigcap": "intersection_over",
    r"\max": "max_over",
    r"\min": "min_over",
    r"\sup": "max_over",
    r"\inf": "min_over",
    r"\argmax": "argmax",
    r"\argmin": "argmin",
}
NUMBER_SET_BY_LETTER = {"R": "reals", "N": "naturals", "Z": "integers"}
MATRIX_ENVIRONMENTS = frozenset("matrix pmatrix bmatrix Bmatrix vmatrix Vmatrix smallmatrix array tabular".split())
CASES_ENVIRONMENTS = frozenset(("cases", "dcases", "rcases"))

IGNORED_COMMANDS = frozenset(
    r"""\displaystyle \textstyle \scriptstyle \scriptscriptstyle \limits \nolimits \displaylimits \nonumber \notag
    \allowbreak \strut \small \large \Large \LARGE \huge \Huge \normalsize \footnotesize \scriptsize \tiny \hline
    \mathstrut \qedhere \! \negthinspace \negmedspace \/ \- \relax \protect \centering \blacksquare \square \Box \qed
    \hfill \xspace \noindent \nobreak \smallskip \medskip \bigskip \allowdisplaybreaks \mathop \mathrel \mathbin
    \mathord \mathopen \mathclose \ensuremath \smash \substack""".split()
)
"""Formatting commands, and commands whose argument is lexed as an ordinary group."""
DECORATION_COMMANDS = frozenset(
    r"\boxed \fbox \cancel \bcancel \xcancel \mathclap \mathllap \mathrlap \lefteqn \shoveleft \shoveright".split()
)
"""Commands that do not change the layout of their argument, and so do not group it."""
STYLED_DECORATION_COMMANDS = frozenset(
    r"\textcolor \mathcolor \colorbox \cancelto \style \href \class \cssId \htmlClass".split()
)
"""The decoration commands whose first argument is a color or another attribute."""
DROP_OPTION_COMMANDS = frozenset(r"\displaybreak \pagebreak \nopagebreak \linebreak \bbox".split())
SPACE_COMMANDS = frozenset(
    [*r"\, \: \; \> ~ \thinspace \medspace \thickspace \enspace \enskip \space".split(), "\\ ", "\\\n"]
)
SIZE_COMMANDS = frozenset(f"\\{size}{side}" for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r", "m"))
DROP_ARGUMENT_COMMANDS = frozenset(
    r"""\label \tag \tag* \color \require \mspace \phantom \vphantom \hphantom \vspace \eqref \ref \cref \footnote
    \noalign \shortvdotswithin \vdotswithin""".split()
)

PROPERTY_SPELLINGS = {
    "independent": "independent|mutually independent|jointly independent|conditionally independent|indep|ind",
    "pairwise_independent": "pairwise independent",
    "iid": "iid|independent identically distributed",
    "disjoint": "disjoint|pairwise disjoint|mutually exclusive|mutually disjoint|exclusive",
    "partition": "partition|partitions|mutually exclusive exhaustive",
    "uncorrelated": "uncorrelated",
    "symmetric": "symmetric",
    "invertible": "invertible|nonsingular|non singular",
    "orthogonal": "orthogonal|orthonormal",
    "diagonal": "diagonal",
    "idempotent": "idempotent",
    "full_rank": "full rank|full column rank",
    "succ": "positive definite|symmetric positive definite|spd",
    "succeq": "positive semidefinite|positive semi definite|symmetric positive semidefinite|psd",
    "gt": "positive",
    "ge": "nonnegative|non negative",
    "lt": "negative",
    "ne": "nonzero|non zero",
    "all": "arbitrary|distribution|distributions|probability distributions|densities|events|real|real numbers|scalars",
    "convex": "convex",
    "concave": "concave",
    "constant": "constant|constants|fixed|deterministic",
    "random": "random|random variable|random variables|random vector",
}
PROPERTY_BY_PHRASE = {phrase: name for name, phrases in PROPERTY_SPELLINGS.items() for phrase in phrases.split("|")}
STOP_WORDS = frozenset("is are be a an of form forms has have the and matrix".split())
"""Words that are ignored in a phrase such as "form a partition of"."""
CONDITION_WORDS = frozenset(
    "for|for all|for every|for each|for any|if|when|whenever|where|with|given|as|"
    "st|subject to|such that|provided".split("|")
)
SIGN_BY_WORD = {
    "mod": r"\bmod",
    "modulo": r"\bmod",
    "not": r"\neg",
    "NOT": r"\neg",
    "implies": r"\implies",
    "only if": r"\implies",
    "iff": r"\iff",
    "if and only if": r"\iff",
}
"""The sign to which each word is equivalent."""
UNICODE_REPLACEMENTS = {"∆": r"\Delta", "ℯ": "e", "°": r"^\circ", "∛": r"\sqrt[3]", "∜": r"\sqrt[4]"}
"""Replacements for characters whose Unicode normal form loses their meaning."""
CONFUSION_MATRIX_ACRONYMS = frozenset("TP FP TN FN TPR FPR TNR FNR".split())
"""The counts and rates of a confusion matrix. If two of these acronyms occur, none is parsed as a product."""
TRANSLATED_WORDS = _invert_spelling_table(
    {
        "and": "but 且 和 及 および かつ と 그리고 및 und et",
        "or": "或 または 또는 oder ou",
        "where": "其中 ただし ここで 단 여기서 wobei où donde",
        "if": "如果 若 当 もし 만약 falls wenn",
        "otherwise": "其他 否则 その他 それ以外 그외 sonst sinon",
    }
)
"""The English equivalents of connectives in other languages."""
VARIABLE_ACRONYMS = frozenset(
    "MSE RSS SSE SSR SST TSS ESS EPE MAE MLE MAP AIC BIC NLL LL LR SE MI CV Val Dom Vol Err Acc".split()
)
OTHERWISE_WORDS = frozenset(("otherwise", "else", "elsewhere", "ow", "o w", "other case", "other cases"))
PROBABILITY_WORDS = frozenset(("with probability", "with prob", "wp"))
INFORMATION_UNITS = _invert_spelling_table({"bits": "bit bits", "nats": "nat nats"})
CONSTANT_WORDS = frozenset(("const", "constant", "cst"))
LABEL_WORDS = frozenset(
    "new old max min obs opt out in reg true post pred test avg tot eff lin mle map ols ML LS".split()
)

BUILT_IN_MACRO_SOURCE = r"""
\def\norm#1{\lVert #1\rVert} \def\abs#1{\lvert #1\rvert} \def\R{\mathbb{R}} \def\RR{\mathbb{R}} \def\Z{\mathbb{Z}}
\def\N{\mathcal{N}} \def\diff{\mathrm{d}} \def\dd{\mathrm{d}} \def\d{\mathrm{d}} \def\iint{\int\int}
\def\iiint{\int\int\int} \def\given{\mid} \def\eps{\epsilon} \def\varGamma{\Gamma}
\def\varSigma{\Sigma} \def\varPhi{\Phi} \def\varTheta{\Theta} \def\varLambda{\Lambda} \def\varOmega{\Omega}
\def\idotsint{\int} \newcommand{\xrightarrow}[2][]{\to} \def\qty{} \def\mat{\mathbf} \def\vect{\mathbf}
\def\floor#1{\lfloor #1\rfloor} \def\ceil#1{\lceil #1\rceil} \def\set#1{\{#1\}} \def\Reals{\mathbb{R}}
\def\reals{\mathbb{R}} \def\varPsi{\Psi} \def\varDelta{\Delta} \def\varPi{\Pi} \def\varkappa{\kappa}
"""
"""The TeX definitions of macros that are so commonly defined, or loaded from a package, that a formula may use them
without a definition.
"""
