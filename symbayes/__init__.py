"""Derive, verify and publish the mathematics of probability and machine learning.

Each public name is imported on first use, so a command pays only for what it needs.
"""

lazy from symbayes.coercion import parse as parse
lazy from symbayes.coercion import to_sympy as to_sympy
lazy from symbayes.expr import Expr as Expr
lazy from symbayes.expr import LimitError as LimitError
lazy from symbayes.expr import ParseError as ParseError
lazy from symbayes.expr import ShapeError as ShapeError
lazy from symbayes.expr import SymbayesError as SymbayesError
lazy from symbayes.linter import check as check
lazy from symbayes.numeric import lambdify as lambdify
lazy from symbayes.printing import NotationStyle as NotationStyle
lazy from symbayes.probability import Answer as Answer
lazy from symbayes.probability import BayesClassifier as BayesClassifier
lazy from symbayes.probability import Bernoulli as Bernoulli
lazy from symbayes.probability import Beta as Beta
lazy from symbayes.probability import Binomial as Binomial
lazy from symbayes.probability import Categorical as Categorical
lazy from symbayes.probability import Cauchy as Cauchy
lazy from symbayes.probability import ChiSquared as ChiSquared
lazy from symbayes.probability import Classification as Classification
lazy from symbayes.probability import Coin as Coin
lazy from symbayes.probability import Continuous as Continuous
lazy from symbayes.probability import Cov as Cov
lazy from symbayes.probability import Die as Die
lazy from symbayes.probability import Dirichlet as Dirichlet
lazy from symbayes.probability import Discrete as Discrete
lazy from symbayes.probability import DiscreteUniform as DiscreteUniform
lazy from symbayes.probability import Distribution as Distribution
lazy from symbayes.probability import E as E
lazy from symbayes.probability import Experiment as Experiment
lazy from symbayes.probability import Exponential as Exponential
lazy from symbayes.probability import Gamma as Gamma
lazy from symbayes.probability import Geometric as Geometric
lazy from symbayes.probability import Hypergeometric as Hypergeometric
lazy from symbayes.probability import InverseGamma as InverseGamma
lazy from symbayes.probability import Laplace as Laplace
lazy from symbayes.probability import LogNormal as LogNormal
lazy from symbayes.probability import Multinomial as Multinomial
lazy from symbayes.probability import MultivariateNormal as MultivariateNormal
lazy from symbayes.probability import NegativeBinomial as NegativeBinomial
lazy from symbayes.probability import Normal as Normal
lazy from symbayes.probability import P as P
lazy from symbayes.probability import Poisson as Poisson
lazy from symbayes.probability import PolynomialFit as PolynomialFit
lazy from symbayes.probability import Posterior as Posterior
lazy from symbayes.probability import Product as Product
lazy from symbayes.probability import StudentT as StudentT
lazy from symbayes.probability import Sum as Sum
lazy from symbayes.probability import Uniform as Uniform
lazy from symbayes.probability import Urn as Urn
lazy from symbayes.probability import Var as Var
lazy from symbayes.probability import family as family
lazy from symbayes.probability import has_shape as has_shape
lazy from symbayes.probability import independent as independent
lazy from symbayes.probability import p as p
lazy from symbayes.probability import partition as partition
lazy from symbayes.probability import plot_fits as plot_fits
lazy from symbayes.probability import symbol as symbol
lazy from symbayes.probability import symbols as symbols
lazy from symbayes.probability import union as union
lazy from symbayes.probability import vector as vector
lazy from symbayes.problems import FalseTargetError as FalseTargetError
lazy from symbayes.problems import NoDerivationError as NoDerivationError
lazy from symbayes.problems import catalogue as catalogue
lazy from symbayes.problems import derive as derive
lazy from symbayes.problems import maximize as maximize
lazy from symbayes.problems import minimize as minimize
lazy from symbayes.problems.calculation import begin as begin
lazy from symbayes.proof import Derivation as Derivation
lazy from symbayes.proof import Rule as Rule
lazy from symbayes.proof import Step as Step
lazy from symbayes.recipes.catalogue_pages import gallery as gallery
lazy from symbayes.recipes.embedding import embed as embed
lazy from symbayes.rendering import export as export
lazy from symbayes.rendering import latex as latex
lazy from symbayes.verification import Status as Status
lazy from symbayes.verification import Verdict as Verdict
lazy from symbayes.verification import verify as verify

__version__ = "0.1.0"
__all__ = [name for name in dir() if not name.startswith("_")]
