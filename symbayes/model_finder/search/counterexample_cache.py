"""Reject mutations of a false claim quickly. Models are reused, so only the changed subterms are evaluated."""

from collections.abc import Iterator
from contextlib import suppress

from flint import arb

from symbayes.expr import Expr, LimitError, ShapeError
from symbayes.expr.precision import set_working_precision
from symbayes.model_finder.errors import NoValueError, UndecidedError, UndefinedError
from symbayes.model_finder.sampling.solving import solve_model
from symbayes.model_finder.search.derivative_layout import convert_transposed_layout
from symbayes.model_finder.search.model_search import ModelSearch
from symbayes.model_finder.search.proportionality import list_proportionality_variables
from symbayes.model_finder.search.relation_evaluator import RelationEvaluator
from symbayes.model_finder.search.relations import Relation, list_relations
from symbayes.model_finder.semantics.model import Model, SamplingProfile
from symbayes.model_finder.semantics.scalars import DEFAULT_PRECISION_BITS

_BUDGET_PER_CANDIDATE = 20_000
_MUTATION_TOLERANCE = arb(2) ** -20
"""The relative tolerance for a mutation. It can be large, since an incorrect mutation is seldom nearly correct."""
_EXTRA_PROFILES = (SamplingProfile((3,), "positive"), SamplingProfile((3,), "negative"), SamplingProfile((3,))) * 2
"""The profiles of additional models. A mutation that swaps two factors needs equal sizes, and a mutation under a
logarithm needs other signs.
"""


class CounterexampleCache:
    def __init__(self, search: ModelSearch, counterexample: Model) -> None:
        self._analysis, self._seed, self._variables = search.analysis, search.seed, search.variables
        self._remaining_budget: float = max(search.analysis.initial_budget, 100_000)
        self._models = [_copy_model(model) for model in dict.fromkeys((counterexample, *search.models[:2]))]
        self._extra_profiles = enumerate(_EXTRA_PROFILES)
        self._max_model_count = len(self._models) + 2
        self._evaluators: dict[tuple[Model, tuple[Expr, ...]], RelationEvaluator] = {}

    def is_falsified(self, candidate: Expr) -> bool:
        """Return whether `candidate` is false in a cached model or undefined in all, or the budget is exhausted."""
        if self._remaining_budget <= 0:
            return True
        analysis = self._analysis
        relations = list_relations(
            convert_transposed_layout(candidate, analysis.context)
            if analysis.options.has_transposed_gradients
            else candidate
        )
        variables = tuple(self._variables)
        if not variables and any(relation.is_up_to_constant for relation in relations):
            choices = list_proportionality_variables(candidate)
            variables = choices[0] if len(choices) == 1 else ()
        analysis.budget.remaining_cost = _BUDGET_PER_CANDIDATE
        try:
            with set_working_precision(DEFAULT_PRECISION_BITS):
                return any(self._is_relation_falsified(relation, variables) for relation in relations)
        except LimitError, RecursionError:
            return False
        finally:
            self._remaining_budget -= _BUDGET_PER_CANDIDATE - analysis.budget.remaining_cost

    def _is_relation_falsified(self, relation: Relation, variables: tuple[Expr, ...]) -> bool:
        pass_count = 0
        for model in self._iter_models():
            evaluator = self._evaluators.setdefault((model, variables), RelationEvaluator(model, variables))
            try:
                if evaluator.find_failure(relation):
                    return True
            except UndefinedError, UndecidedError, ShapeError:
                continue
            except NoValueError:
                pass
            pass_count += 1
            if pass_count == 3:
                break
        return not pass_count

    def _iter_models(self) -> Iterator[Model]:
        """Yield the cached models, and then create extra ones on demand."""
        yield from self._models[:]
        while (
            len(self._models) < self._max_model_count
            and (indexed_profile := next(self._extra_profiles, None)) is not None
        ):
            model = Model(self._analysis, f"{self._seed}spare{indexed_profile[0]}", indexed_profile[1])
            with suppress(NoValueError):
                solve_model(model)
                self._models.append(_copy_model(model))
                yield self._models[-1]


def _copy_model(model: Model) -> Model:
    """Return a copy of `model`, so that values sampled for a mutation do not appear in the counterexample."""
    model_copy = model.with_values(model.values)
    model_copy.tolerance = _MUTATION_TOLERANCE
    return model_copy
