"""The kernel accepts valid steps and rejects similar invalid ones."""

from dataclasses import replace

import pytest

from symbayes.coercion import parse, parse_with_assumptions
from symbayes.expr import Sym
from symbayes.proof import BodyBinding, Derivation, InvalidStepError, Rule, Step, StepKind, get_rule
from symbayes.proof.kernel import inferences

PARTITION_ASSUMPTION = r"B_1, \dots, B_N \text{ partition } S"


def start_derivation(start, *other_formulas, given=()):
    formulas, context, _ = parse_with_assumptions(start, *other_formulas, given=given)
    return Derivation.from_expr(formulas[0], context, *formulas[1:])


def apply_named_rule(name, start, given=(), backward=False):
    return start_derivation(start, given=given).try_apply_rule(get_rule(name), is_backward=backward)


REWRITE_CASES = [
    ("sum-factor", r"\sum_{k=1}^n 2 x_k c", [], r"2 c \sum_{k=1}^n x_k"),
    ("sum-factor", r"\sum_{k=1}^n x_k y_k", [], None),
    ("sum-factor", r"\sum_{k=1}^n x_j y_k", [], r"x_j \sum_{k=1}^n y_k"),
    ("sum-factor", r"\sum_{k=1}^n a y_k", ["a = x_k^2"], None),
    ("sum-factor", r"\sum_{k=1}^n \mathbf{A} \mathbf{x}_k", [], r"\mathbf{A} \sum_{k=1}^n \mathbf{x}_k"),
    ("sum-factor", r"\sum_{k=1}^n \mathbf{A}_k \mathbf{x}", [], None),
    ("sum-swap", r"\sum_{i=1}^n \sum_{j=1}^m a_{ij}", [], r"\sum_{j=1}^m \sum_{i=1}^n a_{ij}"),
    ("sum-swap", r"\sum_{i=1}^n \sum_{j=1}^i a_{ij}", [], None),
    ("sum-delta", r"\sum_{k=1}^n \delta_{kj} x_k", [r"1 \le j \le n", r"j \in \mathbb{N}"], "x_j"),
    ("sum-delta", r"\sum_{k=2}^n \delta_{kj} x_k", [r"1 \le j \le n", r"j \in \mathbb{N}"], None),
    ("sum-constant", r"\sum_{k=1}^n c", [], "n c"),
    ("sum-constant", r"\sum_{k=1}^n k", [], None),
    ("log-product", r"\log(2 x)", [], r"\log 2 + \log x"),
    ("log-product", r"\log(x y)", ["x < 0"], None),
    ("expect-factor", r"E[a X]", [], "a E[X]"),
    ("expect-factor", r"E[Y X]", [], None),
    ("expect-factor", r"E[Y X \mid Y]", [], r"Y E[X \mid Y]"),
    ("expect-factor", r"E[E[Y \mid X] Z]", [], None),
    ("expect-factor", r"E_{q(z)}[\log p(x) f(z)]", [], None),
    ("expect-constant", r"E_{q(z)}[\log p(x)]", [], r"\log p(x)"),
    ("expect-constant", r"E_{q(z)}[\log p(x, z)]", [], None),
    ("expect-constant", r"E[\bar{X}]", [r"\bar{X} = \frac{1}{n} \sum_{i=1}^n X_i"], None),
    ("expect-independent", "E[X Y]", [r"X \perp Y"], "E[X] E[Y]"),
    ("expect-independent", "E[X Y]", [], None),
    ("expect-independent", r"E[X Y \mid Z]", [r"X \perp Y"], None),
    ("independent-product", r"p(x, y \mid z)", [r"x \perp y \mid z"], r"p(x \mid z) p(y \mid z)"),
    ("independent-product", r"p(x, y \mid z)", [r"x \perp y"], None),
    ("independent-product", "q(x, y)", [r"x \perp y"], None),
    ("tower", r"E[E[X \mid Y]]", [], "E[X]"),
    ("tower", r"E[E[X \mid A]] P(A)", [], None),
    ("tower", r"E[E[X \mid Y] \mid Z]", [], None),
    ("complement-of", "P(A)", [], "1 - P(A^c)"),
    ("complement-of", "p(x)", [], None),
    ("marginal-partition", "P(A)", [PARTITION_ASSUMPTION], r"\sum_{k=1}^N P(A \cap B_k)"),
    ("marginal-partition", "P(A)", [PARTITION_ASSUMPTION.replace(" S", " C")], None),
    ("marginal-partition", "P(A)", [r"B_1, \dots, B_N \text{ independent}"], None),
    ("marginal-2-parts", "P(A)", [r"B, C \text{ partition } S"], r"P(A \cap B) + P(A \cap C)"),
    ("marginal-2-parts", "P(A)", [r"B, C \text{ partition } U"], r"P(A \cap B) + P(A \cap C)"),
    ("marginal-2-parts", "P(A)", [r"B, C, D \text{ partition } S"], None),
    ("sum-geometric", r"\sum_{k=0}^{\infty} r^k", [], None),
    ("sum-constant", r"\sum_{k=1}^{n - 3} c", [], None),
    ("normalised", r"\sum_x p(x \mid y)", [], "1"),
    ("normalised", r"\sum_y p(x \mid y)", [], None),
    ("normalised", r"\sum_{x=1}^{3} p(x)", [], None),
]


@pytest.mark.parametrize(("name", "start", "given", "expected"), REWRITE_CASES)
def test_rule_matches_only_valid_instances(name, start, given, expected):
    derivation = apply_named_rule(name, start, given)
    assert (derivation is None) == (expected is None)
    assert derivation is None or derivation.scope.are_ac_equal(derivation.current_expr, parse(expected, given))


def test_rewrite_renames_binder_to_avoid_capture():
    derivation = apply_named_rule("sum-factor", r"x_k \sum_{k=1}^n y_k", backward=True)
    assert derivation.scope.are_ac_equal(derivation.current_expr, parse(r"\sum_{j=1}^n x_k y_j"))


def test_kernel_rejects_invalid_step():
    start, rule = start_derivation(r"\log(x y)"), get_rule("log-product")
    bindings = rule.make_bindings(a=Sym("x"), b=Sym("y"))
    assert start.apply_rule(rule, bindings, replacement=parse(r"\log y + \log x")).current_expr == parse(
        r"\log y + \log x"
    )
    with pytest.raises(InvalidStepError, match="does not rewrite"):
        start.apply_rule(rule, bindings, replacement=parse(r"\log x \log y"))
    with pytest.raises(InvalidStepError, match="prover cannot show"):
        start_derivation("(a + b)^2").apply_algebra(parse("a^2 + b^2"))


def test_apply_rule_rejects_captured_index():
    start, rule, k = start_derivation(r"\sum_{k=1}^n x_k y_k"), get_rule("sum-factor"), Sym("k")
    bindings = rule.make_bindings(i=k, S=start.start.args[2], c=parse("x_k"), a=BodyBinding((k,), parse("y_k")))
    with pytest.raises(InvalidStepError, match="may not depend on k"):
        start.apply_rule(rule, bindings)


def test_apply_rule_rejects_nested_binders_with_same_variable():
    start, rule, k = start_derivation(r"(\sum_{k=1}^n x_k)(\sum_{k=1}^n y_k)"), get_rule("sum-product"), Sym("k")
    domain = start.start.args[0].args[2]
    bindings = rule.make_bindings(
        i=k, j=k, S=domain, T=domain, a=BodyBinding((k,), parse("x_k")), b=BodyBinding((k,), parse("y_k"))
    )
    with pytest.raises(InvalidStepError):
        start.apply_rule(rule, bindings)
    derivation = start.try_apply_rule(rule)
    assert derivation.scope.are_ac_equal(derivation.current_expr, parse(r"\sum_{i=1}^n \sum_{j=1}^n x_i y_j"))


def test_apply_rule_rejects_unmet_side_condition():
    rule = get_rule("independent-product")
    bindings = rule.make_bindings(p=Sym("P"), a=Sym("A"), b=Sym("B"))
    assert start_derivation(r"P(A \cap B)", given=[r"A \perp B"]).apply_rule(rule, bindings).current_expr == parse(
        "P(A) P(B)"
    )
    with pytest.raises(InvalidStepError, match="which the assumptions do not entail"):
        start_derivation(r"P(A \cap B)").apply_rule(rule, bindings)


def test_step_keeps_only_unentailed_conditions():
    assert apply_named_rule("conditional", r"P(A \mid B)").conditions == (parse("P(B) > 0"),)
    assert apply_named_rule("conditional", r"P(A \mid B)", ["P(B) = 0.5"]).conditions == ()
    assert start_derivation("x").apply_algebra(parse(r"\frac{x y}{y}")).conditions == (parse(r"y \ne 0"),)


@pytest.mark.parametrize(
    ("start", "given", "relation"),
    [
        (r"\log E[X]", [], "ge"),
        (r"1 - \log E[X]", [], "le"),
        (r"c \log E[X]", ["c > 0"], "ge"),
        (r"c \log E[X]", ["c < 0"], "le"),
        (r"c \log E[X]", [], None),
        (r"(\log E[X])^2", [], None),
        (r"\sin \log E[X]", [], None),
        (r"e^{-\log E[X]}", [], "le"),
    ],
)
def test_congruence_requires_monotone_context_for_inequality(start, given, relation):
    if relation:
        assert apply_named_rule("jensen-log", start, given).relation == relation
    else:
        with pytest.raises(InvalidStepError, match="monotone"):
            apply_named_rule("jensen-log", start, given)


def test_transitivity_rejects_opposite_inequalities():
    lower = apply_named_rule("jensen-log", r"\log E[X]")
    with pytest.raises(InvalidStepError, match="cannot be chained"):
        lower.try_apply_rule(get_rule("jensen-log"), is_backward=True)


@pytest.mark.parametrize(
    ("start", "given", "position", "replacement", "is_accepted"),
    [
        (r"\sqrt{x^2} + 1", "x > 0", (0,), "x", True),
        (r"\int_{-1}^{1} \sqrt{x^2} \, dx", "x > 0", (1,), "x", False),
        (r"\int_0^b \sqrt{x^2} \, dx", "b > 0", (1,), "x", True),
        (r"\int_0^b \sqrt{x^2} \, dx", "b < 5", (1,), "x", False),
        (r"\frac{d}{dx} \sqrt{x^2}", "x > 0", (0,), "x", True),
        (r"\frac{d}{dr} p(x \mid r)", r"p(x \mid r) = r e^{-r x}", (0,), "r e^{-r x}", True),
        (r"\frac{d}{dx} (x + y)", "x + y = 1", (0,), "1", False),
    ],
)
def test_local_context_drops_assumptions_about_bound_variable(start, given, position, replacement, is_accepted):
    derivation = start_derivation(start, given=[given])
    if is_accepted:
        assert derivation.apply_assumption(parse(replacement), "Given", position).steps
    else:
        with pytest.raises(InvalidStepError):
            derivation.apply_assumption(parse(replacement), "Given", position)


@pytest.mark.parametrize(
    ("left", "right", "is_same"),
    [
        ("a b + c", "c + b a", True),
        (r"\frac{a b}{c}", r"\frac{1}{c} b a", True),
        ("a - b", "b - a", False),
        (r"\frac{a}{b}", r"\frac{b}{a}", False),
        (r"\mathbf{A} \mathbf{B}", r"\mathbf{B} \mathbf{A}", False),
        (r"\mathbf{x}^\top \mathbf{y} \mathbf{A}", r"\mathbf{A} (\mathbf{x}^\top \mathbf{y})", True),
        (r"\mathbf{x}^\top \mathbf{y}", r"\mathbf{y} \mathbf{x}^\top", False),
        (r"\sum_{i=1}^n x_i", r"\sum_{j=1}^n x_j", True),
        (r"\sum_x x p(x)", r"\sum_y y p(y)", False),
        (r"\sum_x x p(x)", r"\sum_{x'} x' p(x')", True),
        (r"P(A \mid B, C)", r"P(A \mid C \cap B)", True),
        (r"P(A \mid B)", r"P(B \mid A)", False),
    ],
)
def test_ac_equality_ignores_only_order_and_bound_names(left, right, is_same):
    derivation = start_derivation(left, right)
    assert derivation.scope.are_ac_equal(*derivation.scope.formulas) == is_same


@pytest.mark.parametrize(
    ("body", "variable", "given", "is_dependent"),
    [
        ("x_0", "x", [], False),
        ("w_j", r"\mathbf{w}", [], True),
        ("w_j", "w_i", [], True),
        ("w_1", "w_2", [], False),
        ("y", "x", ["y = x^2"], True),
        ("p(x)", "r", [], False),
        ("p(x)", "r", [r"x \sim \mathrm{Poisson}(r)"], True),
        (r"p_\theta(x)", r"\theta", [], True),
    ],
)
def test_dependence_follows_entries_definitions_and_distributions(body, variable, given, is_dependent):
    scope = start_derivation(body, variable, given=given).scope
    assert scope.varies_with(*scope.formulas) == is_dependent


def test_congruence_in_statement_yields_equivalence():
    derivation = apply_named_rule("log-exp", r"\log e^{x} = 2")
    assert (derivation.relation, derivation.current_expr) == ("iff", parse("x = 2"))


def test_implication_rule_rejects_backward_application():
    rule = Rule("square", r"a = b \implies a^2 = b^2", "Square both sides")
    assert start_derivation("x = 2").try_apply_rule(rule).relation == "implies"
    with pytest.raises(InvalidStepError, match="cannot be reversed"):
        start_derivation("x^2 = 2^2").try_apply_rule(rule, is_backward=True)


def test_step_constructor_requires_kernel_token():
    step = apply_named_rule("conditional", r"P(A \mid B)").steps[0]
    with pytest.raises(InvalidStepError):
        Step(step.before, "eq", Sym("x"), "Trust me", "", object(), step.scope, step.recheck)
    with pytest.raises(TypeError, match="kernel_token"):
        replace(step, expr=Sym("x"))


def test_replay_detects_modified_step():
    derivation = apply_named_rule("conditional", r"P(A \mid B)")
    derivation.replay()
    object.__setattr__(derivation.steps[0], "expr", parse("P(A)"))
    with pytest.raises(InvalidStepError):
        derivation.replay()


def test_append_step_rejects_step_with_other_assumptions():
    step = apply_named_rule("independent-product", r"P(A \cap B)", [r"A \perp B"]).steps[0]
    with pytest.raises(InvalidStepError, match="not in scope"):
        start_derivation(r"P(A \cap B)").append_step(step)


def test_group_steps_preserves_conditions_and_tested_flag():
    start = start_derivation(r"P(A \mid B)")
    extended = start.try_apply_rule(get_rule("conditional")).admit_tested_step(
        parse(r"\frac{P(B \cap A)}{P(B)}"), "Seen to hold"
    )
    (step,) = extended.group_steps(start, "Both").steps
    assert (len(step.substeps), step.conditions, step.tested) == (2, (parse("P(B) > 0"),), True)
    assert [substep.before for substep in inferences.apply_symmetry(step).substeps] == [
        extended.current_expr,
        extended.steps[0].expr,
    ]


def test_define_name_rejects_used_name():
    start = start_derivation("(a + b)^2")
    assert start.define_variable(Sym("s"), parse("a + b")).apply_definition(
        parse("s^2"), "Name the sum"
    ).current_expr == parse("s^2")
    with pytest.raises(InvalidStepError, match="cannot define"):
        start.define_variable(Sym("a"), parse("b"))


def test_step_path_locates_changed_subterm():
    assert apply_named_rule("log-exp", r"y + 2 \log e^{x + 1}").steps[0].path == (1, 1)


def test_step_kind_survives_congruence_symmetry_and_new_reason():
    [step] = apply_named_rule("conditional", r"2 P(A \mid B)").steps
    reworded = inferences.replace_reasons(inferences.apply_symmetry(step), lambda _: "Other text")
    assert reworded.kind is StepKind.DEFINITION
    assert apply_named_rule("bayes", r"P(A \mid B)").steps[0].kind is None
