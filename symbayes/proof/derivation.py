"""`Derivation`: an immutable chain of checked steps. Each method that extends it returns a new instance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from symbayes import printing, prover
from symbayes.analysis import Context
from symbayes.expr import (
    Expr,
    Op,
    Position,
    Sym,
    count_nodes,
    get_base_symbol,
    get_bound_variables,
    get_subterm,
    is_op,
    make_fresh_symbol,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.expr.views import as_binder
from symbayes.proof.budget import consume_budget
from symbayes.proof.kernel import inferences
from symbayes.proof.kernel.errors import InvalidStepError, suppress_invalid_step
from symbayes.proof.kernel.inferences import Step
from symbayes.proof.kernel.instantiation import instantiate_pattern
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.monotonicity import compose_relations
from symbayes.proof.kernel.positions import Subterm, get_enclosing_variables, iter_subterms, replace_and_flatten_subterm
from symbayes.proof.kernel.rule import Bindings, ComputedRule, Rule, StepKind
from symbayes.proof.matching import Match, iter_matches
from symbayes.proof.spelling import apply_source_notation

_SHORT_CONDITION_NODE_COUNT, _MAX_COMPARED_CONDITIONS = 8, 16


@dataclass(frozen=True, repr=False)
class Derivation:
    r"""A chain of checked `steps` from the expression `start`. It is returned by `derive`, `minimize` and `begin`.

    `title` and `notes` are text for the reader. `names` are the definitions that the derivation introduced. `assumed`
    are assumptions that were added because the problem has no answer without them; they are among the `conditions`.
    `answer` is the result if that is not the last expression, such as the optimizer that the last equation states.

    >>> derivation = sb.derive(r"P(B \mid A)", in_terms_of=[r"P(A \mid B)", "P(B)", "P(A)"])
    >>> [step.reason for step in derivation.steps]
    ['Definition of conditional probability', 'Product rule']
    """

    start: Expr
    scope: LocalContext
    steps: tuple[Step, ...] = ()
    title: str = ""
    notes: tuple[str, ...] = ()
    names: tuple[Expr, ...] = ()
    answer: Expr | None = None
    assumed: tuple[Expr, ...] = ()

    @classmethod
    def from_expr(cls, start: Expr, context: Context, *other_formulas: Expr) -> Derivation:
        """Return a derivation of `start` with no steps. The problem's `other_formulas` determine
        shapes and notation.
        """
        return cls(start, LocalContext(context, start, *other_formulas))

    @property
    def context(self) -> Context:
        return self.scope.context

    @property
    def current_expr(self) -> Expr:
        return self.steps[-1].expr if self.steps else self.start

    @property
    def result(self) -> Expr:
        """The `answer` if there is one, and otherwise the last expression."""
        return self.context.restore_origins(self.current_expr if self.answer is None else self.answer)

    @property
    def relation(self) -> str:
        """The relation between the first expression and the last."""
        return reduce(compose_relations, (step.relation for step in self.steps), "eq")

    @property
    def claim(self) -> Expr:
        """The statement that the derivation proves."""
        return Op(self.relation, (self.start, self.current_expr))

    @cached_property
    def conditions(self) -> tuple[Expr, ...]:
        """The definedness conditions of the steps that follow neither from the assumptions nor from each other."""
        conditions_by_key: dict[Expr, Expr] = {}
        for condition in (condition for step in self.steps for condition in step.conditions):
            conditions_by_key.setdefault(self.scope.get_canonical_key(self.scope.strip_primes(condition)), condition)
        conditions = list(conditions_by_key.values())
        # Of two equivalent conditions, keep the quantified or the shorter one.
        candidates = sorted(
            conditions,
            key=lambda condition: is_op(condition, "for") or count_nodes(condition) < _SHORT_CONDITION_NODE_COUNT,
        )
        for condition in candidates if len(conditions) <= _MAX_COMPARED_CONDITIONS else ():
            other_conditions = [other_condition for other_condition in conditions if other_condition is not condition]
            if other_conditions and prover.entails_condition(
                self.context.with_assumptions(*other_conditions), condition
            ):
                conditions = other_conditions
        return (*self.assumed, *conditions)

    @property
    def tested(self) -> bool:
        """Whether some step was only tested in models, and not proved."""
        return any(step.tested for step in self.steps)

    def append_step(self, step: Step) -> Derivation:
        """Append `step`. Raise `InvalidStepError` unless it starts at `current_expr`."""
        inferences.check_assumptions(self.scope, [step])
        if not self.scope.are_ac_equal(step.before, self.current_expr):
            raise InvalidStepError(
                "the derivation ends at {}, but the step begins at {}", self.current_expr, step.before
            )
        if step.relation != "eq":
            compose_relations(self.relation, step.relation)
        return replace(self, steps=(*self.steps, step))

    def truncate_steps(self, step_count: int) -> Derivation:
        """Return the derivation with only the first `step_count` steps, counted as in a slice."""
        return replace(self, steps=self.steps[:step_count])

    def splice_steps(self, start_index: int, stop_index: int, steps: Iterable[Step] = ()) -> Derivation:
        """Replace `steps[start_index:stop_index]` with the argument `steps`, which must connect to both
        adjacent steps.
        """
        return reduce(Derivation.append_step, (*steps, *self.steps[stop_index:]), self.truncate_steps(start_index))

    def with_steps(self, steps: Iterable[Step]) -> Derivation:
        return self.splice_steps(0, len(self.steps), steps)

    def add_note(self, note: str) -> Derivation:
        return replace(self, notes=(*self.notes, note))

    def get_subterms(self, *op_names: str) -> list[Subterm]:
        """Return the rewritable subterms of `current_expr` whose operator is in `op_names`, or all if `op_names` is
        empty.
        """
        return [subterm for subterm in self._subterms if not op_names or is_op(subterm[1], *op_names)]

    @cached_property
    def op_names(self) -> set[str]:
        """The operator names that occur in `current_expr`."""
        return {node.name for node in walk(self.current_expr) if isinstance(node, Op)}

    @cached_property
    def _subterms(self) -> list[Subterm]:
        subterms = list(iter_subterms(self.current_expr, self.scope))
        consume_budget(len(subterms))
        return subterms

    def _get_located_subterm(self, position: Position) -> Subterm:
        return position, get_subterm(self.current_expr, position), self.scope.enter_subterm(self.current_expr, position)

    def iter_matches(
        self,
        rule: Rule,
        position: Position | None = None,
        is_backward: bool = False,
        initial_bindings: Bindings | None = None,
    ) -> Iterator[Match]:
        """Yield the matches of `rule` in `current_expr`: at `position` if it is set, else anywhere, outermost first."""
        expr, source_pattern = self.current_expr, rule.pattern.sides[is_backward]
        if not rule.pattern.required_ops[is_backward] <= self.op_names:
            return iter(())
        if position is not None:
            subterms = [self._get_located_subterm(position)]
        elif isinstance(source_pattern, Op) and source_pattern.name not in ("call", "index"):
            subterms = self.get_subterms(source_pattern.name)
        else:
            subterms = self.get_subterms()
        return (
            match for subterm in subterms for match in iter_matches(rule, expr, *subterm, is_backward, initial_bindings)
        )

    def apply_match(self, match: Match) -> Derivation:
        inner_scope = self.scope.enter_subterm(match.frame, match.position)
        step = inferences.apply_rule(
            inner_scope, match.original_subterm, match.replacement, match.rule, match.bindings, match.is_backward
        )
        return self.append_step(
            inferences.apply_congruence(self.scope, self.current_expr, match.result, match.frame, match.position, step)
        )

    def try_apply_rule(
        self,
        rule: Rule | ComputedRule,
        position: Position | None = None,
        is_backward: bool = False,
        initial_bindings: Bindings | None = None,
    ) -> Derivation | None:
        """Apply `rule` at its first match, or return `None`. `initial_bindings` fixes some of its pattern variables."""
        if isinstance(rule, Rule):
            match = next(self.iter_matches(rule, position, is_backward, initial_bindings), None)
            return match and self.apply_match(match)
        for subterm_position, subterm, inner_scope in (
            self._subterms if position is None else [self._get_located_subterm(position)]
        ):
            if (replacement := rule.compute(subterm, inner_scope)) is not None:
                with suppress_invalid_step():  # The result may need a condition that is false.
                    return self.apply_step(
                        inferences.apply_computed_rule(
                            inner_scope, subterm, apply_source_notation(replacement, inner_scope), rule
                        ),
                        subterm_position,
                    )
        return None

    def apply_rule(
        self,
        rule: Rule,
        bindings: Bindings,
        position: Position = (),
        is_backward: bool = False,
        replacement: Expr | None = None,
        lemmas: Sequence[Derivation] = (),
    ) -> Derivation:
        """Apply `rule` at `position` with complete `bindings`. `replacement` may reorder the result."""
        inner_scope = self.scope.enter_subterm(self.current_expr, position)
        if replacement is None:
            replacement = apply_source_notation(
                instantiate_pattern(rule.pattern.sides[not is_backward], bindings, inner_scope), inner_scope
            )
        lemma_steps = [
            inferences.apply_transitivity(inner_scope, lemma.steps, lemma.title or lemma.steps[-1].reason)
            for lemma in lemmas
        ]
        return self.apply_step(
            inferences.apply_rule(
                inner_scope,
                get_subterm(self.current_expr, position),
                replacement,
                rule,
                bindings,
                is_backward,
                lemma_steps,
            ),
            position,
        )

    def apply_algebra(
        self,
        replacement: Expr,
        reason: str = "Simplify",
        position: Position = (),
        relation: str = "",
        reverse_reason: str = "",
    ) -> Derivation:
        """Replace the subterm at `position` with `replacement`. The prover must show `relation` between the two."""
        _, original_subterm, inner_scope = self._get_located_subterm(position)
        return self.apply_step(
            inferences.apply_algebra(inner_scope, original_subterm, replacement, reason, relation, reverse_reason),
            position,
        )

    def apply_assumption(
        self, replacement: Expr, reason: str, position: Position = (), relation: str = "eq"
    ) -> Derivation:
        """Replace the subterm at `position` with `replacement`, by a relation that the assumptions entail."""
        _, original_subterm, inner_scope = self._get_located_subterm(position)
        return self.apply_step(
            inferences.apply_assumption(inner_scope, original_subterm, replacement, reason, relation), position
        )

    def apply_definition(self, replacement: Expr, reason: str, position: Position = ()) -> Derivation:
        """Replace the subterm at `position` with `replacement`, by unfolding or folding definitions."""
        _, original_subterm, inner_scope = self._get_located_subterm(position)
        return self.apply_step(
            inferences.apply_definition(inner_scope, original_subterm, replacement, reason), position
        )

    def admit_tested_step(self, replacement: Expr, reason: str, relation: str = "") -> Derivation:
        """Append an unproved step that the caller has tested in models. It is marked `tested`."""
        return self.append_step(
            inferences.admit_tested_step(self.scope, self.current_expr, replacement, reason, relation)
        )

    def apply_step(self, step: Step, position: Position = (), frame: Expr | None = None) -> Derivation:
        """Append `step`, which rewrites the subterm at `position` of `frame`: `current_expr` or a regrouping of it."""
        frame = self.current_expr if frame is None else frame
        expr = replace_and_flatten_subterm(frame, position, step.expr)
        return self.append_step(
            inferences.apply_congruence(self.scope, self.current_expr, expr, frame, position, step)
            if position
            else step
        )

    def focus_subterm(self, position: Position) -> Derivation:
        """Return a new derivation that starts at the subterm at `position`. `lift_steps` applies its
        steps to `self`.
        """
        return Derivation(
            get_subterm(self.current_expr, position), self.scope.enter_subterm(self.current_expr, position)
        )

    def lift_steps(self, subderivation: Derivation, position: Position) -> Derivation:
        """Append the steps of `subderivation`, which rewrite the subterm at `position`."""
        return reduce(
            lambda derivation, step: derivation.apply_step(step, position, self.current_expr), subderivation.steps, self
        )

    def get_steps_since(self, earlier_derivation: Derivation) -> tuple[Step, ...]:
        """Return the steps that were appended after `earlier_derivation`."""
        return self.steps[len(earlier_derivation.steps) :]

    def group_steps(
        self,
        earlier_derivation: Derivation,
        reason: str,
        rule: str = "",
        keeps_substeps: bool = True,
        reverse_reason: str = "",
    ) -> Derivation:
        """Merge the steps after `earlier_derivation` into one. With `keeps_substeps`, the merged steps become its
        substeps.
        """
        if not (new_steps := self.get_steps_since(earlier_derivation)):
            return self
        return self.truncate_steps(len(earlier_derivation.steps)).append_step(
            inferences.apply_transitivity(self.scope, new_steps, reason, rule, keeps_substeps, reverse_reason)
        )

    def annotate_last_step(self, kind: StepKind | None = None, quoted_claim: Expr | None = None) -> Derivation:
        """Set the `kind` and the `quoted_claim` of the last step."""
        return replace(self, steps=(*self.steps[:-1], inferences.annotate_step(self.steps[-1], kind, quoted_claim)))

    def reorder_result(self, expr: Expr) -> Derivation:
        """Replace `current_expr` with the AC-equal `expr`, without adding a step."""
        step = self.steps[-1]
        return self.truncate_steps(-1).append_step(
            inferences.apply_congruence(self.scope, step.before, expr, expr, (), step)
        )

    def add_assumptions(self, *assumptions: Expr) -> Derivation:
        return replace(self, scope=self.scope.add_assumptions(*assumptions), assumed=(*self.assumed, *assumptions))

    def define_variable(self, variable: Expr, body: Expr) -> Derivation:
        """Add the definition `variable := body` to the assumptions. Raise `InvalidStepError` if `variable` is already
        used.
        """
        definition = Op("define", (variable, body))
        scope = self.scope.add_assumptions(definition)
        if (
            get_base_symbol(variable) in self.scope.get_used_symbols(self.start, self.current_expr, body)
            or scope.context.find_definition(variable) is None
        ):
            raise InvalidStepError("cannot define {}: it must be a variable that the problem does not use", variable)
        return replace(self, scope=scope, names=(*self.names, definition))

    def unfold_definition(self, position: Position) -> Derivation | None:
        """Replace the defined variable at `position` with its body, or return `None` if the variable
        has no definition.
        """
        occurrence = get_subterm(self.current_expr, position)
        if (
            body := self.scope.enter_subterm(self.current_expr, position).context.unfold_definition(occurrence)
        ) is None:
            return None
        enclosing_variables = get_enclosing_variables(self.current_expr, position)

        def rename_shadowing_binder(node: Expr) -> Expr:
            if not isinstance(node, Op) or not get_bound_variables(node):
                return node
            if (variable := as_binder(node).variable) not in enclosing_variables:
                return node
            assert isinstance(variable, Sym)
            used_nodes = {*walk(self.current_expr), *walk(body), *self.scope.nodes}
            renaming: dict[Expr, Expr] = {variable: make_fresh_symbol(variable, used_nodes, "jklmi")}
            return node.with_args(tuple(substitute(arg, renaming) for arg in node.args))

        return self.apply_definition(
            remove_redundancy(rewrite_bottom_up(body, rename_shadowing_binder)),
            f"Definition of ${printing.format_latex(get_base_symbol(occurrence) or occurrence)}$",
            position,
        )

    def replay(self) -> None:
        """Recheck every step in the kernel, and that each starts where the previous one ends."""
        self.with_steps(map(inferences.replay_step, self.steps))

    def __str__(self) -> str:
        from symbayes.rendering import export

        return str(export(self, "text"))

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        from symbayes.rendering import render_notebook_markdown

        return render_notebook_markdown(self)
