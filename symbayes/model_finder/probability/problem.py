"""The probabilistic part of one problem, and the reasons why a search result for it may be unreliable."""

from collections.abc import Iterator, Sequence
from itertools import chain

from symbayes.analysis import Context, ShapeInference, SymbolTable
from symbayes.analysis.assumptions import Assumption
from symbayes.expr import ZERO, Expr, contains_op, is_op, make_op
from symbayes.expr.views import split_quantifier
from symbayes.model_finder.errors import UndecidedError, UndefinedError
from symbayes.model_finder.probability.analysis.assumptions import AssumptionGroups
from symbayes.model_finder.probability.analysis.implicit_densities import iter_implicit_densities
from symbayes.model_finder.probability.analysis.preprocessing import (
    assume_smooth_distributions,
    find_unnormalized_measures,
    rewrite_bernoulli_variables,
    rewrite_squared_statistic,
    rewrite_to_standard_form,
)
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.probability.analysis.spuriousness import (
    iter_fixed_parameter_reasons,
    iter_incompleteness_reasons,
    iter_pointwise_reasons,
    iter_spuriousness_reasons,
)
from symbayes.model_finder.probability.analysis.table_limitations import iter_table_limitations
from symbayes.model_finder.probability.construction.sampled_space import sample_probability_space, suspend_evaluation
from symbayes.model_finder.probability.grounding.factorization import Factorization
from symbayes.model_finder.protocols import EvaluationOptions, ProbabilitySpace
from symbayes.model_finder.semantics.model import Model
lazy from symbayes.model_finder.probability.targeted.search import TARGETED_PROFILES, iter_targeted_models

MAX_SAMPLING_FAILURES = 25
"""The search stops if this many models fail before any space has been sampled."""


class ProbabilisticProblem:
    """Analyses the random variables and assumptions of a problem, and samples a probability space for each model."""

    def __init__(
        self,
        context: Context,
        formulas: tuple[Expr, ...],
        shapes: ShapeInference,
        options: EvaluationOptions,
        extra_assumptions: Sequence[Expr] = (),
    ) -> None:
        """`extra_assumptions` select distributions for abstract variables."""
        self._arguments = (context, formulas, shapes, options)
        symbol_table = SymbolTable(shapes, options.random_symbols)
        ordinary_rewrites = {
            assumption: root
            for assumption in context.assumptions
            if (root := rewrite_squared_statistic(symbol_table, assumption))
        }
        probabilistic_rewrites = {
            assumption: replacement
            for assumption in context.assumptions
            if (replacement := rewrite_to_standard_form(assumption))
        }
        probabilistic_rewrites |= rewrite_bernoulli_variables(context, formulas)
        unnormalized_measures = find_unnormalized_measures(context)
        ordinary_rewrites |= {
            definition.assumption: make_op("gt", definition.constant, ZERO)
            for definition in unnormalized_measures.values()
        }
        assumed_distributions = [*assume_smooth_distributions(symbol_table), *extra_assumptions]
        densities = list(iter_implicit_densities(symbol_table))
        added_assumptions = [
            *assumed_distributions,
            *(density.assumption for density in densities if density.assumption),
        ]
        if ordinary_rewrites or probabilistic_rewrites or added_assumptions:
            context = Context(
                [
                    *(
                        (ordinary_rewrites | probabilistic_rewrites).get(assumption, assumption)
                        for assumption in context.assumptions
                    ),
                    *added_assumptions,
                ]
            )
            symbol_table = SymbolTable(ShapeInference(context, *formulas), options.random_symbols)
        self.rv_table = RandomVariableTable(symbol_table, assumed_distributions, unnormalized_measures)
        self.assumption_groups = AssumptionGroups(self.rv_table, context)
        self.assumptions: Sequence[Expr] = [
            *self.assumption_groups.handled_assumptions,
            *ordinary_rewrites,
            *probabilistic_rewrites,
        ]
        # A rewritten assumption must be satisfied either by the space or as an ordinary assumption.
        unhandled_assumptions = (
            assumption
            for assumption in Context(probabilistic_rewrites.values()).assumptions
            if assumption not in self.assumption_groups.handled_assumptions
        )
        self.implied_assumptions: Sequence[Expr] = [
            *ordinary_rewrites.values(),
            *unhandled_assumptions,
            *dict.fromkeys(self.assumption_groups.implied_constraints),
        ]
        self._index_symbols = [
            symbol for symbol in self.rv_table.index_symbols if symbol in self.rv_table.symbol_table.claim_symbols
        ]
        self.support_sets: Sequence[Expr] = list(self.rv_table.value_sets)
        unenforced_reasons = map(_describe_unenforced_assumption, self.assumption_groups.unenforced_assumptions)
        fixed_parameter_reasons = list(
            iter_fixed_parameter_reasons(
                self.rv_table, [assumption.statement for assumption in self.assumption_groups.equations]
            )
        )
        self.interpretations: Sequence[str] = [
            f"{density.function} as the distribution of its variable"
            for density in densities
            if density.assumption in self.assumption_groups.handled_assumptions
        ]
        unused_densities = (
            density for density in densities if density.assumption not in self.assumption_groups.handled_assumptions
        )
        unused_reasons = (
            f"it is not stated whether {density.function} describes a distribution" for density in unused_densities
        )
        pointwise_reasons = iter_pointwise_reasons(
            self.rv_table, [*self.assumption_groups.equations, *self.assumption_groups.checks]
        )
        self.spuriousness_reason = next(
            chain(
                unenforced_reasons,
                fixed_parameter_reasons,
                unused_reasons,
                pointwise_reasons,
                iter_spuriousness_reasons(self.rv_table),
            ),
            "",
        )
        self.incompleteness_reason = next(
            chain(
                fixed_parameter_reasons,
                iter_incompleteness_reasons(self.rv_table),
                iter_table_limitations(self.rv_table),
            ),
            "",
        )
        range_bounds = (bound for node in self.rv_table.nodes if is_op(node, "range") for bound in node.args)
        self._is_ragged = any(contains_op(bound, "index") for bound in range_bounds)
        """Whether some size is indexed, as `n_i` is, in which case models cannot share a grounding."""
        self._failure_count = 0
        self._factorizations: dict[tuple[str, ...], Factorization] = {}

    def iter_edge_cases(self, model: Model) -> Iterator[Model]:
        """Yield models of the assumptions with degenerate distributions, starting from the generic `model`."""
        return iter_targeted_models(
            model,
            self.rv_table,
            lambda extra_assumptions: ProbabilisticProblem(*self._arguments, extra_assumptions)._get_factorization,
        )

    def build_space(self, model: Model) -> ProbabilitySpace:
        if build_space := TARGETED_PROFILES.get(model.profile.value_kind):
            return build_space(model, self._get_factorization)
        try:
            space = sample_probability_space(model, self._get_factorization)
        except UndefinedError as error:
            self._failure_count += 1
            if self._failure_count == MAX_SAMPLING_FAILURES:
                raise UndecidedError(f"no model of the assumptions was found: {error}") from None
            raise
        self._failure_count = MAX_SAMPLING_FAILURES
        return space

    def _get_factorization(self, model: Model) -> Factorization:
        with suspend_evaluation(model, None):
            sizes = tuple(
                [str(model.evaluate_expr(size)) for size in (*model.analysis.domains.sizes, *self._index_symbols)]
            )
            sizes += (model.seed,) * self._is_ragged
            if sizes not in self._factorizations:
                self._factorizations[sizes] = factorization = Factorization(model, self.assumption_groups)
                model.budget.consume_cost(60 * len(factorization.grounding.keys) + 150 * len(factorization.steps))
                if factorization.omitted_assumptions:
                    self.spuriousness_reason = self.spuriousness_reason or _describe_unenforced_assumption(
                        factorization.omitted_assumptions[0]
                    )
        return self._factorizations[sizes]


def _describe_unenforced_assumption(assumption: Assumption) -> str:
    return f"the assumption {split_quantifier(assumption.source)[0]} cannot be modelled"
