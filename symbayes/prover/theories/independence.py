"""Random variables as atoms, and conditional independence between them."""

from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, cast

from symbayes.analysis import find_listed_entries
from symbayes.analysis.assumptions import INDEPENDENCE_OPS, Independence
from symbayes.analysis.symbols import iter_quantities
from symbayes.expr import (
    MOMENT_OPS,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    get_symbols,
    is_op,
    is_variable,
    make_conjunction,
)
from symbayes.expr.views import as_binary, as_binder, as_independence, as_indexed, as_probability, get_operand
from symbayes.prover.normal_form import Atom, NormalForm
from symbayes.prover.scopes import Scope, get_symbol_and_role
from symbayes.prover.theories.graphoids import ElementaryStatement, IndependenceStatement, compute_closure, is_implied
from symbayes.prover.theories.signs import Fact
lazy from symbayes.prover.engine import Prover

RANDOM_ROLE = "random"
"""The role of a symbol inside a mean. Outside a mean, the symbol denotes the outcome of the variable."""
MAX_MUTUAL_GROUP_SIZE = 4
"""A group of more mutually independent variables than this limit is not combined with the other statements."""

INDEPENDENCE_KINDS = ("pairwise_independent", "independent", "iid")

RandomAtoms = frozenset[Atom]


class IndependentGroup(NamedTuple):
    """Random variables that are independent conditionally on `conditions`."""

    members: tuple[Atom, ...]
    families: tuple[tuple[NormalForm, NormalForm | None], ...]
    """Each family with the range of its index, if that is specified."""
    conditions: RandomAtoms
    kind: str


class IndependenceTheory:
    """Identifies the random variables, and decides their conditional independence."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.shapes, self.budget = prover.context, prover.shapes, prover.budget
        self.rules, self.ring, self.signs, self.sums = prover.rules, prover.ring, prover.signs, prover.sums
        self.matrices, self.normalizer = prover.matrices, prover.normalizer
        self._assumed_facts: list[Fact] | None = None
        self._canonical_symbols: dict[Sym, Sym] = {}

    def register_rules(self) -> None:
        self.rules.axiom_rules.append(self._find_outcome_axioms)
        self.rules.post_assertion_hooks.append(self._save_assumed_facts)

    @cached_property
    def _random_symbols(self) -> set[tuple[Sym, bool]]:
        """The symbols that are random under a mean, each with whether it is random as a family."""
        subjects = [*self.prover.symbol_table.random_families, *self.prover.symbol_table.events]
        for equation in (
            constraint
            for constraint in self.context.constraints
            if is_op(constraint, "eq") and not find_listed_entries(constraint)
        ):
            variables = list(iter_quantities(self.context.expand_definitions(equation)))
            # If one variable of an equation is random, the others cannot be assumed constant.
            if any(map(self.prover.symbol_table.is_random, variables)):
                subjects += [
                    self.prover.symbol_table.get_owner_family(variable)
                    for variable in variables
                    if variable not in self.shapes.sizes
                ]
        return {(symbol, index_count > 0) for symbol, index_count in subjects}

    def is_random_variable(self, variable: Expr) -> bool:
        """Return whether `variable` is random, or is an event."""
        return self.prover.symbol_table.is_random(variable) or self.prover.symbol_table.is_event(variable)

    def get_canonical_symbol(self, symbol: Sym) -> Sym:
        """Return the random variable of which `symbol` is a value: `x` and `x'` are values of `X`, unless they share an
        argument list.
        """
        if symbol not in self._canonical_symbols:
            random_symbols = {random_symbol for random_symbol, _ in self.prover.symbol_table.random_families}
            unprimed_symbol, capital_symbol = (
                Sym(*symbol.key[:4], symbol.mark.rstrip("'")),
                symbol.with_base_name(symbol.base_name.upper()),
            )
            is_canonical = symbol in random_symbols and (
                symbol == unprimed_symbol or symbol.is_capital or symbol in self._symbols_used_as_variables
            )
            alternatives = (
                [] if is_canonical else [unprimed_symbol, *[capital_symbol] * (capital_symbol in random_symbols)]
            )
            usable_symbols = (
                candidate
                for candidate in alternatives
                if candidate != symbol
                and not any({symbol, candidate} <= argument_symbols for argument_symbols in self._argument_lists)
            )
            self._canonical_symbols[symbol] = next(map(self.get_canonical_symbol, usable_symbols), symbol)
        return self._canonical_symbols[symbol]

    @cached_property
    def _argument_lists(self) -> list[set[Sym | None]]:
        side_lists = (
            node.args[node.name == "prob" :] for node in self.prover.nodes if node.name in ("prob", *INDEPENDENCE_OPS)
        )
        return [
            {get_base_symbol(get_generic_member(item)) for side in sides for item in side.args} for sides in side_lists
        ]

    @cached_property
    def _symbols_used_as_variables(self) -> set[Sym]:
        formulas = (*self.context.assumptions, *(node for node in self.prover.nodes if node.name in MOMENT_OPS))
        return {symbol for formula in formulas for symbol in get_symbols(formula)}

    @cached_property
    def probability_arguments(self) -> list[Expr]:
        """The variables on either side of a conditioning bar."""
        sides = (side for node in self.prover.nodes if node.name == "prob" for side in as_probability(node).sides)
        return [item for side in sides for item in map(get_generic_member, side.args) if is_variable(item)]

    def randomize_outcomes(
        self, form: NormalForm, variables: Collection[Expr] = (), is_exhaustive: bool = False
    ) -> NormalForm:
        """Replace outcomes in `form` by random variables: the outcomes of `variables` and, unless `is_exhaustive`, of
        all random symbols.
        """
        values = {}
        selected_symbols = {(get_base_symbol(variable), bool(variable.args)) for variable in variables} | (
            set() if is_exhaustive else self._random_symbols
        )
        for atom in form.free_variables:
            symbol, role = get_symbol_and_role(atom)
            if symbol and role in ("", "family") and (symbol, bool(role)) in selected_symbols:
                values[atom] = self.normalizer.make_symbol(
                    self.get_canonical_symbol(symbol), f"{RANDOM_ROLE} {role}".strip(), atom.shape
                ).form
                if atom in self.matrices.symmetric_matrices:
                    self.matrices.symmetric_matrices.update(
                        dict.fromkeys(values[atom].iter_atoms(), self.matrices.symmetric_matrices[atom])
                    )
        return self.ring.substitute_atoms(form, values)

    def _convert_to_outcomes(self, form: NormalForm) -> NormalForm:
        """Replace the random variables in `form` by their outcomes, which is the inverse of `randomize_outcomes`."""
        pairs = ((atom, *get_symbol_and_role(atom)) for atom in form.free_variables if self.is_random(atom))
        return self.ring.substitute_atoms(
            form,
            {
                atom: self.normalizer.make_symbol(symbol, role[len(RANDOM_ROLE) + 1 :], atom.shape).form
                for atom, symbol, role in pairs
                if symbol
            },
        )

    def is_random(self, atom: Atom) -> bool:
        """Return whether `atom` depends on a random variable, rather than on its outcome."""
        return any(get_symbol_and_role(variable)[1].startswith(RANDOM_ROLE) for variable in atom.free_variables)

    def _save_assumed_facts(self) -> None:
        self._assumed_facts = self.signs.facts[:]

    def _find_outcome_axioms(self, atom: Atom) -> list[Fact] | None:
        """Return the assumed facts about the outcome of the random variable `atom`, restated for `atom`, or `None`. The
        temporary facts of a case split are excluded.
        """
        if not self.is_random_leaf(atom) or (outcome := self._convert_to_outcomes(atom.form).atom) is None:
            return None
        if self.randomize_outcomes(outcome.form) != atom.form:
            return []
        with self.signs.assume_temporary_facts(base_facts=self._assumed_facts):
            facts = self.signs.get_facts(outcome)
        return [Fact(self.randomize_outcomes(fact.form), fact.signs) for fact in facts]

    def get_random_variable(self, variable: Expr, scope: Scope | None = None) -> NormalForm:
        """Return the random variable that `variable` denotes, or of which `variable` is a value."""
        symbol, shape = (
            self.get_canonical_symbol(cast(Sym, get_base_symbol(variable))),
            self.normalizer.get_shape(variable),
        )
        if not variable.args:
            return self.normalizer.make_symbol(symbol, RANDOM_ROLE, shape).form
        indices = (self.normalizer.normalize_expr(index, scope) for index in as_indexed(variable).indices)
        return self.ring.apply_operator(
            "index", [self.normalizer.make_symbol(symbol, f"{RANDOM_ROLE} family").form, *indices], shape=shape
        )

    def collect_random_leaves(self, atoms: Iterable[Atom]) -> RandomAtoms:
        """Return the random variables of which `atoms` are functions. Under a binder, a family represents all its
        members.
        """
        leaves: set[Atom] = set()
        for atom in filter(self.is_random, atoms):
            if atom.kind == "name" or (atom.kind == "index" and self.is_random_leaf(atom)):
                leaves.add(atom)
            elif atom.is_binder:
                leaves.update(filter(self.is_random, atom.free_variables))
            else:
                leaves |= self.collect_random_leaves(inner_atom for arg in atom.args for inner_atom in arg.iter_atoms())
        return frozenset(leaves)

    def is_random_leaf(self, atom: Atom) -> bool:
        """Return whether `atom` is one random variable: a symbol, or a member of a family at nonrandom indices."""
        indices = (inner_atom for arg in atom.args[1:] for inner_atom in arg.iter_atoms())
        return atom.kind in ("name", "index") and self.is_random(atom) and not any(map(self.is_random, indices))

    def get_item_atom(self, item: Expr) -> Atom:
        """Return the random variable `item`, or an opaque atom if `item` is compound."""
        if is_variable(item) and (atom := self.get_random_variable(item).atom):
            return atom
        return self.ring.make_atom("compound", self.normalizer.normalize_expr(item))

    def is_conditioned_on_event(self, statement: Expr) -> bool:
        """Return whether the independence `statement` holds only conditionally on an event."""
        return any(
            not is_variable(get_generic_member(item)) or self.prover.symbol_table.is_event(item)
            for item in as_independence(statement).conditions.args
        )

    @cached_property
    def groups(self) -> list[IndependentGroup]:
        """The assumed groups of mutually or pairwise independent variables."""
        result = []
        for assumption in self.context.select_assumptions(Independence):
            if self.is_conditioned_on_event(assumption.statement):
                continue
            match assumption.op_name, assumption.sides, assumption.quantifier:
                case kind, (items,), ():
                    result.append(self._build_group(kind, items.args, assumption.conditions))
                case "perp", (Op(_, (left,)), Op(_, (right,))), (Op("ne", pair),):
                    indices = (*as_indexed(left).indices, *as_indexed(right).indices)
                    if get_base_symbol(left) == get_base_symbol(right) and indices in (pair, pair[::-1]):
                        result.append(self._build_group("pairwise_independent", (left,), assumption.conditions))
        return result

    def _build_group(self, kind: str, items: tuple[Expr, ...], conditions: Expr) -> IndependentGroup:
        members: list[Atom] = []
        families: list[tuple[NormalForm, NormalForm | None]] = []
        for item in items:
            match item:
                case Op("seq", (index, Op("index", (_, subscript)) as member, indices)) if subscript == index:
                    families.append((self.get_item_atom(member).args[0], self.normalizer.normalize_expr(indices)))
                case Op("index", (_, Sym())) if len(items) == 1:
                    families.append((self.get_item_atom(item).args[0], None))
                case _:
                    members.append(self.get_item_atom(item))
        return IndependentGroup(
            tuple(members), tuple(families), frozenset(map(self.get_item_atom, conditions.args)), kind
        )

    def is_in_group(self, leaf: Atom, group: IndependentGroup) -> bool:
        return leaf in group.members or any(
            leaf.kind == "index"
            and len(leaf.args) == 2
            and leaf.args[0] == family
            and self.sums.is_member(leaf.args[1], domain)
            for family, domain in group.families
        )

    def are_distinct(self, left: Atom, right: Atom) -> bool:
        """Return whether the random leaves `left` and `right` are provably different variables."""
        if left.kind != "index" or right.kind != "index" or left.args[0] != right.args[0]:
            return left != right
        return any(
            self.signs.is_nonzero(left_index - right_index)
            for left_index, right_index in zip(left.args[1:], right.args[1:], strict=False)
        )

    @cached_property
    def _independence_closure(self) -> set[ElementaryStatement]:
        statements: list[IndependenceStatement] = []
        for assumption in self.context.get_assumptions_by_op("perp"):
            if not self.is_conditioned_on_event(assumption):
                left, right, conditions = (frozenset(map(self.get_item_atom, side.args)) for side in assumption.args)
                statements.append((left, right, conditions))
        for members, _, conditions, kind in self.groups if statements else ():
            if kind == "pairwise_independent":
                statements += [(frozenset([a]), frozenset([b]), conditions) for a, b in combinations(members, 2)]
            elif len(members) <= MAX_MUTUAL_GROUP_SIZE:
                statements += [(frozenset([member]), frozenset(members) - {member}, conditions) for member in members]
        return compute_closure(statements, self.budget.consume_cost)

    def are_independent(self, left: RandomAtoms, right: RandomAtoms, conditions: RandomAtoms) -> bool:
        left, right = left - conditions, right - conditions
        if not left or not right:
            return True
        for group in self.groups:
            involved_leaves = (*left, *right, *(conditions - group.conditions))
            is_applicable = group.conditions <= conditions and (
                len(involved_leaves) == 2 or group.kind != "pairwise_independent"
            )
            are_members = is_applicable and all(self.is_in_group(leaf, group) for leaf in involved_leaves)
            if are_members and all(
                self.are_distinct(left_leaf, right_leaf) for left_leaf in left for right_leaf in right
            ):
                return True
        return is_implied((left, right, conditions), self._independence_closure)

    def entails_independence(self, left: Expr, right: Expr, conditions: Expr) -> bool:
        """Return whether `left` and `right` are independent given `conditions`: lists of variables, their functions, or
        events.
        """
        sides = [[_strip_complements(item) for item in side.args] for side in (left, right)]
        for assumption in map(as_independence, self.context.get_assumptions_by_op("perp")):
            assumed_sides = [{_strip_complements(item) for item in side.args} for side in assumption.sides]
            if set(assumption.conditions.args) == set(conditions.args) and any(
                set(sides[0]) <= left_side and set(sides[1]) <= right_side
                for left_side, right_side in (assumed_sides, assumed_sides[::-1])
            ):
                return True

        def collect_leaves(exprs: Iterable[Expr]) -> RandomAtoms:
            return self.collect_random_leaves(
                atom
                for expr in exprs
                for atom in self.randomize_outcomes(
                    self.normalizer.normalize_expr(expr), self.probability_arguments
                ).iter_atoms()
            )

        fixed_variables = [self._find_fixed_variable(item) for item in conditions.args]
        fixed_atoms = frozenset(self.get_item_atom(variable) for variable in fixed_variables if variable is not None)
        partial_conditions = collect_leaves(
            item for item, variable in zip(conditions.args, fixed_variables, strict=True) if variable is None
        )
        if None in fixed_variables and not partial_conditions:
            return False
        # A condition on a function of some variables can be dropped if those variables can be added to one of the
        # sides.
        return any(
            self.are_independent(left_side | partial_conditions, right_side, fixed_atoms)
            or self.are_independent(left_side, right_side | partial_conditions, fixed_atoms)
            for left_side, right_side in (
                [frozenset(map(self.get_item_atom, side)) for side in sides],
                map(collect_leaves, sides),
            )
            if left_side and right_side
        )

    def entails_mutual_independence(self, kind: str, items: Expr, conditions: Expr) -> bool:
        """Return whether `items`, variables or functions of them, or one sequence, have the independence `kind` given
        `conditions`.
        """
        if not any(is_op(item, "seq") for item in items.args):
            pairs = combinations(items.args, 2)
            splits = (
                [(make_conjunction(left_item), make_conjunction(right_item)) for left_item, right_item in pairs]
                if kind == "pairwise_independent"
                else [
                    (make_conjunction(*items.args[:item_index]), make_conjunction(item))
                    for item_index, item in enumerate(items.args)
                    if item_index
                ]
            )
            return (
                kind != "iid" and bool(splits) and all(self.entails_independence(*pair, conditions) for pair in splits)
            )
        if len(items.args) > 1 or not all(map(is_variable, conditions.args)):
            return False
        [sequence] = items.args
        inner_scope, [index] = self.normalizer.enter_binder(cast(Op, sequence), self.normalizer.root_scope)
        item = self.randomize_outcomes(
            self.normalizer.normalize_expr(as_binder(sequence).body, inner_scope), self.probability_arguments
        )
        condition_atoms = frozenset(map(self.get_item_atom, conditions.args))
        members = self.collect_random_leaves(item.iter_atoms()) - condition_atoms
        if len(members) != 1 or (member := next(iter(members))).args[1:] != (index.form,):
            return False
        if (
            kind == "iid"
            and index
            in self.ring.renormalize_form(item, {member: self.ring.make_atom("anything").form}.get).free_variables
        ):
            return False
        sufficient_kinds = INDEPENDENCE_KINDS[INDEPENDENCE_KINDS.index(kind) :]
        return any(
            group.kind in sufficient_kinds and group.conditions == condition_atoms and self.is_in_group(member, group)
            for group in self.groups
        )

    def _find_fixed_variable(self, condition: Expr) -> Expr | None:
        """Return the variable or event whose value `condition` fixes, or `None`."""
        if is_op(condition, "eq") and not any(
            map(self.is_random_variable, get_free_variables(as_binary(condition).right))
        ):
            condition = as_binary(condition).left
        return variable if is_variable(variable := _strip_complements(condition)) else None


def get_generic_member(item: Expr) -> Expr:
    return as_binder(item).body if is_op(item, "seq") else item


def _strip_complements(item: Expr) -> Expr:
    return _strip_complements(get_operand(item)) if is_op(item, "not") else item
