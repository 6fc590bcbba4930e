"""The grammar of entire formulas: chains, lists of statements, trailing conditions and properties in words."""

from collections.abc import Callable, Sequence
from itertools import combinations

from symbayes.analysis import iter_statements
from symbayes.analysis.conventions import INDEX_BASE_NAMES, MEASURE_BASE_NAMES
from symbayes.expr import (
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    INEQUALITY_OPS,
    INTERVAL_OPS,
    RELATION_OPS,
    STATEMENT_OPS,
    ZERO,
    Expr,
    Op,
    ParseError,
    Sym,
    get_base_symbol,
    get_free_variables,
    get_rational,
    get_symbols,
    is_op,
    is_variable,
    make_conjunction,
    serialize,
    walk,
)
from symbayes.expr.views import as_binary, as_distributed, as_power
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.arithmetic import apply_modulus
from symbayes.parsing.arrays import build_listed_set
from symbayes.parsing.brackets import MID_TOKEN
from symbayes.parsing.command_table import ARROW_SIGNS, RELATION_SIGNS
from symbayes.parsing.events import SET_OPERATORS, resolve_probability_item, to_event, to_set
from symbayes.parsing.layout import (
    BREAK_TOKEN,
    OPERAND_TERMINATORS,
    SEPARATOR_TOKENS,
    find_property,
    is_condition_word,
    is_prose,
)
from symbayes.parsing.parser import Parser
from symbayes.parsing.tokens import MODULUS_TOKEN, WORD_TOKEN, Token, get_phrase, make_token

_VARIABLE_TERMINATORS = frozenset((",", "", BREAK_TOKEN, ":", *ARROW_SIGNS))


class StatementParser(Parser):
    """The parser of entire formulas."""

    is_assumption = False
    allows_recovery = False
    """Whether an operand that fails to parse becomes an `unread` node, so that the rest of the formula is kept."""

    def parse_formula(self) -> Expr:
        self.accept_token(*ARROW_SIGNS)
        left, relations = self.parse_statement_list(), []
        while self.peek_token() in ARROW_SIGNS:
            arrow = self.consume_token()
            right = self.parse_statement_list()
            relations.append(Op(ARROW_SIGNS[arrow], (left, right), offset=arrow.offset))
            left = right
        if self.peek_token():
            raise self.make_unexpected_token_error()
        return _combine_parts(
            "all", [*self.implied_statements, _combine_parts("chain", relations) if relations else left]
        )

    def parse_statement_list(self) -> Expr:
        """Parse a list of statements, each with the conditions that follow it."""
        entries: list[tuple[Expr, list[Expr]]] = []
        is_condition, leading_conditions, quantified_variables = False, list[Expr](), list[Sym]()
        while self.peek_token() and self.peek_token() not in ARROW_SIGNS:
            word = self.peek_token()
            if word in SEPARATOR_TOKENS or get_phrase(word) == "and":
                self.position += 1
                is_condition = is_condition and (word != BREAK_TOKEN or self.tokens[self.position - 2] == ",")
            elif is_condition_word(word) and self.peek_token(1):
                self.position += 1
                is_condition = True
                if variables := self.parse_quantified_variables():
                    quantified_variables += variables
                elif not entries:
                    leading_conditions += iter_statements(self.parse_clause())
                    is_condition = False
                    self.accept_token(":")
                elif self.is_assumption and get_phrase(word) in ("where", "with"):
                    is_condition = False
            else:
                is_conjunct = bool(entries) and self.is_after_and_keyword() and not entries[-1][1] and self.is_claim
                is_bracketed = self.is_trailing_condition()
                clause = self.parse_disjunction()
                if (
                    leading_conditions
                    and not entries
                    and _find_bounded_variables(clause)
                    and self.peek_token(1)
                    and self.accept_token(",", ":")
                ):
                    leading_conditions += iter_statements(clause)
                    continue
                if entries and (
                    is_condition or (not is_conjunct and self.is_restriction(clause, entries[-1][0], is_bracketed))
                ):
                    entries[-1][1].extend(iter_statements(clause))
                else:
                    entries.append((clause, list(leading_conditions)))
                next_token = self.peek_token()
                if not (self.is_at_operand_end() or is_condition_word(next_token) or get_phrase(next_token) == "and"):
                    raise self.make_unexpected_token_error()
        if not entries:
            raise self.make_unexpected_token_error()
        clauses = [(self.generalize_clause(clause, quantified_variables), limits) for clause, limits in entries]
        return _combine_parts("all", [Op("for", (clause, *limits)) if limits else clause for clause, limits in clauses])

    def is_after_and_keyword(self) -> bool:
        return get_phrase(self.tokens[self.position - 1 - (self.tokens[self.position - 1] == BREAK_TOKEN)]) == "and"

    def is_at_operand_end(self) -> bool:
        return not self.peek_token() or self.peek_token() in OPERAND_TERMINATORS or self.is_trailing_condition()

    def parse_quantified_variables(self) -> list[Sym]:
        """Parse the `i, j` of "for all i, j". If a relation follows them, return an empty list without advancing."""
        start = position = self.position
        while (
            position < self.end and self.tokens[position].symbol and self.tokens[position + 1] in _VARIABLE_TERMINATORS
        ):
            position += 1 if self.tokens[position + 1] in ARROW_SIGNS else 2
        if not (position > self.end or self.tokens[position - 1] != "," or self.tokens[position] == r"\forall"):
            return []
        self.position = min(position, self.end)
        return [token.symbol for token in self.tokens[start : self.position] if token.symbol]

    def generalize_clause(self, clause: Expr, variables: Sequence[Sym]) -> Expr:
        """Return `f(x) = 0` as a definition, not a value at one point, if `x` is among the quantified `variables`."""
        is_assumed = self.is_assumption or (self.is_claim and self.peek_token() == r"\implies")
        match clause:
            case Op("eq", (Op("call", (_, *arguments)), body)) if is_assumed and set(arguments) & set(variables):
                return Op("define", (as_binary(clause).left, body), offset=clause.offset)
        return clause

    def parse_disjunction(self) -> Expr:
        """Parse a clause, or several that "or" joins, where "and" binds more tightly."""
        start = self.peek_token()
        alternatives = [self.parse_conjunction(is_alternative=False)]
        while get_phrase(self.peek_token()) == "or" and self.consume_token():
            alternative, previous_alternative = self.parse_conjunction(is_alternative=True), alternatives[-1]
            if is_op(previous_alternative, "eq") and not is_op(
                alternative, "and", *STATEMENT_OPS
            ):  # As in `x = 1 or 2`.
                alternative = as_binary(previous_alternative).left.equals(alternative)
            alternatives.append(alternative)
        if len(alternatives) > 1 and not all(is_op(item, "and", "not", *STATEMENT_OPS) for item in alternatives):
            raise self.make_error('"or" must join statements, or events inside a probability', start)
        return Op("or", tuple(alternatives), "word") if len(alternatives) > 1 else alternatives[0]

    def parse_conjunction(self, *, is_alternative: bool) -> Expr:
        """Parse a clause. Further clauses after "and" are included only within a disjunction."""
        clauses = [self.parse_parenthesized_statement() or self.parse_clause()]
        if get_phrase(self.peek_token()) == "and" and (is_alternative or self.is_before_or_keyword()):
            while get_phrase(self.peek_token()) == "and" and self.consume_token():
                clauses.append(self.parse_parenthesized_statement() or self.parse_clause())
        if not (is_alternative or get_phrase(self.peek_token()) == "or"):
            return clauses[0]
        return _combine_parts("and", [part for clause in clauses for part in iter_statements(clause)])

    def is_before_or_keyword(self) -> bool:
        remaining_tokens = (self.tokens[position] for position in self.iter_top_level_positions())
        terminators = (
            token
            for token in remaining_tokens
            if token in SEPARATOR_TOKENS
            or token in ARROW_SIGNS
            or is_condition_word(token)
            or get_phrase(token) == "or"
        )
        return get_phrase(next(terminators, self.tokens[-1])) == "or"

    def parse_parenthesized_statement(self) -> Expr | None:
        """Parse a statement in brackets, such as a trailing `(i = 1, ..., n)`, or return `None`."""
        if self.is_trailing_condition():
            return self.parse_bracket_content(self.parse_statement_list)
        token_after_closer = self.tokens[self.closers.get(self.position, self.end) + 1]
        is_operand = self.peek_token() == "(" and (
            token_after_closer in ARROW_SIGNS or get_phrase(token_after_closer) in ("and", "or")
        )
        return (
            self.parse_bracket_content(self.parse_statement_list)
            if is_operand and self.has_top_level_token(self.position, *RELATION_SIGNS)
            else None
        )

    def is_restriction(self, clause: Expr, statement: Expr, is_bracketed: bool) -> bool:
        """Return whether `clause`, after a comma, restricts the values for which `statement` holds."""
        subjects = _find_bounded_variables(clause)
        if self.is_claim and not subjects and is_op(statement, "chain", *RELATION_OPS):
            return self.is_hypothesis(clause, statement, is_bracketed)
        if not subjects or (_find_bounded_variables(statement) and not (self.is_claim and is_bracketed)):
            return False
        if not self.is_assumption:
            return any(subject in walk(statement) for subject in subjects)
        applications = (node for node in walk(statement) if is_op(node, "index", "call", "prob"))
        return any(
            subject in walk(argument)
            for application in applications
            for argument in application.args[1:]
            for subject in subjects
        )

    def is_hypothesis(self, clause: Expr, statement: Expr, is_bracketed: bool) -> bool:
        """Return whether `clause`, which follows the claim `statement` and is not a range, is a hypothesis of it."""
        if set(get_symbols(clause)).isdisjoint(get_symbols(statement)):
            return False
        default = is_bracketed or not any(is_op(part, *RELATION_OPS, "for") for part in iter_statements(clause))
        return self.select_interpretation(AmbiguityKind.TRAILING_STATEMENT, default, retry=not default)

    def parse_operand(self) -> Expr:
        if not self.allows_recovery:
            return self.parse_expression()
        start, bound_variable_count = self.position, len(self.bound_variables)
        try:
            result = self.parse_expression()
            next_token = self.peek_token()
            if not (
                self.is_at_operand_end() or is_prose(next_token) or next_token in (MID_TOKEN, r"\forall", MODULUS_TOKEN)
            ):
                raise self.make_unexpected_token_error()
        except ParseError as error:
            del self.bound_variables[bound_variable_count:]
            self.position = next(
                (index for index in self.iter_top_level_positions(start) if self.tokens[index] in OPERAND_TERMINATORS),
                self.end,
            )
            return Op("unread", (), error.message, error.position)
        return result

    def parse_subjects(self) -> tuple[Expr, ...]:
        """Parse operands that share a predicate, as in `a, b > 0` or `X and Y are independent`."""
        start, subjects = self.peek_token(), [self.parse_operand()]
        while self.peek_token() == "," or get_phrase(self.peek_token()) == "and":
            self.position += 1 + (self.peek_token() == "," and get_phrase(self.peek_token(1)) == "and")
            subjects.append(self.parse_operand())
        if self.peek_token() in RELATION_SIGNS and isinstance(last_subject := subjects[-1], Sym):
            # In `x_i, i = 1, ..., n` and `f(x), x > 0`, the predicate does not apply to the first item.
            subjects = [
                item for item in subjects if not (is_op(item, "index", "call") and last_subject in item.args[1:])
            ]
        return self.fold_items("seq", subjects, start)

    def parse_clause(self) -> Expr:
        """Parse a statement with an optional label, such as `H_0:`, of a hypothesis, a model or a distribution."""
        first_token, colon_position = self.peek_token(), self.find_scripts_end(self.position + 1)
        colon_position += self.tokens[colon_position].isdigit()
        if (
            first_token == WORD_TOKEN
            and first_token.symbol
            and first_token.symbol.base_name.endswith(":")
            and not is_prose(first_token)
        ):
            self.position += 1
        elif (
            first_token.symbol
            and self.tokens[colon_position] == ":"
            and (first_token in ("H", "P", "Q", WORD_TOKEN) or r"\sim" in self.tokens[colon_position:])
        ):
            measure = (
                self.parse_span(self.position, colon_position, self.parse_term)
                if first_token in MEASURE_BASE_NAMES
                else None
            )
            self.position = colon_position + 1
            result = self.parse_statement()
            if measure and is_op(result, *DISTRIBUTION_OPS):
                return Op("define", (measure, result), offset=self.tokens[colon_position].offset)
            if (
                measure
                and isinstance(result, Op)
                and result.name == "sim"
                and as_distributed(result).conditions == EMPTY_CONJUNCTION
            ):
                return Op("define", (measure, as_distributed(result).distribution), offset=result.offset)
            return result
        return self.parse_statement()

    def parse_statement(self) -> Expr:
        start = self.position
        if (
            self.peek_token() == "("
            and self.has_top_level_token(start, MID_TOKEN)
            and self.tokens[self.get_closer_position() + 1] == r"\sim"
        ):
            return self.parse_distribution_statement(
                *self.parse_bracket_content(lambda: (self.parse_items(), self.parse_conditions()))
            )
        is_continuation = self.peek_token() in RELATION_SIGNS and self.allows_recovery
        subjects = (
            (Op("unread", (), "the left side of this relation is in an earlier formula", self.peek_token().offset),)
            if is_continuation
            else self.parse_subjects()
        )
        if self.peek_token() == WORD_TOKEN and (name := find_property(self.peek_token())):
            return self.parse_property(name, subjects)
        if self.peek_token() == r"\perp":
            return self.parse_independence(subjects)
        if self.peek_token() in (MID_TOKEN, r"\sim"):
            return self.parse_distribution_statement(subjects, self.parse_conditions())
        if self.peek_token() not in RELATION_SIGNS:
            if len(subjects) > 1 or is_op(subjects[0], "seq"):
                return Op("tuple", subjects)
            return _resolve_complement(subjects[0])
        sign = self.consume_token()
        right = self.parse_operand()
        has_multiple_subjects = len(subjects) > 1 or is_op(subjects[0], "seq")
        is_list = sign in ("=", r"\ne") and (
            has_multiple_subjects or is_variable(subjects[0]) or get_rational(right) is not None
        )
        if is_list := is_list and self.is_at_value_list():
            values = self.parse_values(right, self.tokens[start])
            if sign == "=" and self.is_pairwise_assignment(subjects, values):
                return Op("all", tuple(_build_relation(sign, *pair) for pair in zip(subjects, values, strict=True)))
            sign, right = make_token(r"\in" if sign == "=" else r"\notin", sign.offset), build_listed_set(values)
        if has_multiple_subjects or is_list:
            return _combine_parts(
                "all",
                [
                    _build_subject_statement(subject, lambda item: _build_relation(sign, item, right))
                    for subject in subjects
                ],
            )
        relations = [self.resolve_definiteness(_build_relation(sign, subjects[0], right))]
        while self.peek_token() in RELATION_SIGNS:
            if self.peek_token() == r"\sim":
                return Op(
                    "all",
                    (
                        _combine_parts("chain", relations),
                        self.parse_distribution_statement(subjects[:1], EMPTY_CONJUNCTION),
                    ),
                )
            if self.peek_token() == r"\perp":
                raise self.make_unexpected_token_error()
            sign, left, right = self.consume_token(), right, self.parse_operand()
            relations.append(_build_relation(sign, left, right))
        relations = apply_modulus(self, relations)
        chain_operands = [as_binary(relations[0]).left, *(as_binary(relation).right for relation in relations)]
        if (
            len(relations) > 1
            and all(relation.name == "tends" for relation in relations)
            and all(map(_is_capital, chain_operands))
        ):
            return _build_markov_chain(chain_operands)
        return (
            self.parse_shared_bounds(relations[0]) or _combine_parts("chain", relations)
            if len(relations) == 1
            else _combine_parts("chain", relations)
        )

    def resolve_definiteness(self, relation: Op) -> Op:
        """Return `relation`, or the Loewner order if that is the selected interpretation of a bold `A > 0`."""
        left, right = relation.args
        is_matrix = isinstance(left, Sym) and left.is_bold and left.is_capital
        if (
            relation.name in ("gt", "ge")
            and is_matrix
            and (right == ZERO or is_op(right, "zeros"))
            and self.select_interpretation(AmbiguityKind.MATRIX_INEQUALITY, False, retry=True)
        ):
            return Op("succ" if relation.name == "gt" else "succeq", relation.args, offset=relation.offset)
        return relation

    def is_pairwise_assignment(self, subjects: tuple[Expr, ...], values: tuple[Expr, ...]) -> bool:
        """Return whether `subjects` are assigned `values` pairwise, as in `a, b = 1, 2` but not in `i, j = 1, 2`."""
        if len(subjects) != len(values) or any(is_op(item, "seq") for item in (*subjects, *values)):
            return False
        default = not any(serialize(subject) in INDEX_BASE_NAMES for subject in subjects)
        return self.select_interpretation(AmbiguityKind.PAIRED_VALUES, default, retry=True)

    def parse_shared_bounds(self, relation: Op) -> Expr | None:
        """Parse the rest of `0 < a, b < 1` after `relation` as bounds on both variables, or return `None`."""
        lower, first_variable = relation.args
        is_lower = relation.name in ("lt", "le") and get_rational(lower) is not None and isinstance(first_variable, Sym)
        if not (
            is_lower and self.peek_token() == "," and self.peek_token(1).symbol and self.peek_token(2) in ("<", r"\le")
        ):
            return None
        if self.peek_token(1).symbol == first_variable or not self.select_interpretation(
            AmbiguityKind.SHARED_BOUNDS, True, retry=True
        ):
            return None
        self.position += 1
        second_variable, sign, upper = self.parse_operand(), self.consume_token(), self.parse_operand()
        pairs = [
            (relation.with_args((lower, item)), _build_relation(sign, item, upper))
            for item in (first_variable, second_variable)
        ]
        return Op("all", tuple(Op("chain", pair) for pair in pairs))

    def parse_independence_side(self) -> Op:
        """Parse the items after an independence sign or its bar, up to the next statement."""
        items = self.parse_values(self.parse_expression(), self.peek_token())
        return _build_independence_side(self, items)

    def parse_independence(self, subjects: tuple[Expr, ...]) -> Expr:
        sign, sides = self.consume_token(), [_build_independence_side(self, subjects), self.parse_independence_side()]
        while self.accept_token(r"\perp"):
            sides.append(self.parse_independence_side())
        conditions = EMPTY_CONJUNCTION
        if self.accept_token(MID_TOKEN) or (get_phrase(self.peek_token()) == "given" and self.consume_token()):
            conditions = make_conjunction(*self.parse_values(self.parse_event(), sign))
        if len(sides) > 2:
            return Op("independent", (make_conjunction(*sides), conditions), offset=sign.offset)
        pair = (*sides[0].args, *sides[1].args)
        is_vector_pair = len(pair) == 2 and all(
            isinstance(operand, Sym) and operand.is_bold and not operand.is_capital for operand in pair
        )
        if (
            is_vector_pair
            and conditions == EMPTY_CONJUNCTION
            and self.select_interpretation(AmbiguityKind.PERP_AS_ORTHOGONALITY, False, retry=True)
        ):
            return Op("eq", (Op("inner", pair), ZERO), offset=sign.offset)
        return Op("perp", (*sides, conditions), offset=sign.offset)

    def parse_distribution_statement(self, subjects: tuple[Expr, ...], conditions: Op) -> Expr:
        sign = self.peek_token()
        if not self.accept_token(r"\sim"):
            raise self.make_unexpected_token_error()
        joint_property = find_property(self.consume_token()) if find_property(self.peek_token()) else None
        distribution = self.parse_operand()
        has_trailing_property = self.peek_token() in (",", BREAK_TOKEN) and find_property(self.peek_token(1)) in (
            "iid",
            "independent",
        )
        self.position += has_trailing_property
        joint_property = (
            find_property(self.consume_token())
            if find_property(self.peek_token()) in ("iid", "independent")
            else joint_property
        )
        return self.build_distribution_statements(subjects, distribution, conditions, joint_property, sign.offset)

    def build_distribution_statements(
        self, subjects: tuple[Expr, ...], distribution: Expr, conditions: Op, joint_property: str | None, offset: int
    ) -> Expr:
        distribution_statements = [
            _build_subject_statement(subject, lambda item: Op("sim", (item, distribution, conditions), offset=offset))
            for subject in subjects
        ]
        return _combine_parts(
            "all",
            [*distribution_statements, Op(joint_property, (make_conjunction(*subjects), conditions))]
            if joint_property
            else distribution_statements,
        )

    def parse_property(self, name: str, subjects: tuple[Expr, ...]) -> Expr:
        word = self.consume_token()
        is_event_property = name in ("disjoint", "partition", "independent", "pairwise_independent")
        events = Op(
            "and",
            tuple(resolve_probability_item(self, subject) for subject in subjects) if is_event_property else subjects,
        )
        if name == "partition":
            return Op(name, (events, self.parse_operand() if self.is_at_factor() else Sym("Ω")))
        if (
            name in ("independent", "iid")
            and (self.accept_token(r"\sim") or self.is_at_factor())
            and "given" not in get_phrase(word)
        ):
            if get_phrase(word).endswith(" of"):
                return Op("perp", (events, self.parse_independence_side(), self.parse_conditions()))
            return self.build_distribution_statements(
                subjects, self.parse_operand(), EMPTY_CONJUNCTION, name, word.offset
            )
        if name in ("independent", "pairwise_independent", "iid", "disjoint"):
            is_conditional = get_phrase(word).endswith("given") or (
                get_phrase(self.peek_token()) == "given" and self.consume_token()
            )
            return Op(name, (events, self.parse_event_list() if is_conditional else self.parse_conditions()))
        if name == "uncorrelated":
            if any(is_op(subject, "seq") for subject in subjects) or len(subjects) < 2:
                raise self.make_error('"uncorrelated" needs at least two variables, listed without an ellipsis', word)
            return _combine_parts(
                "all",
                [
                    Op("cov", (*pair, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)).equals(0)
                    for pair in combinations(subjects, 2)
                ],
            )
        if name == "all":  # This property restates a default assumption.
            return Op("all")
        extra_arguments = (ZERO,) if name in RELATION_OPS else ()
        return _combine_parts(
            "all",
            [
                _build_subject_statement(subject, lambda item: Op(name, (item, *extra_arguments)))
                for subject in subjects
            ],
        )


def _is_capital(expr: Expr) -> bool:
    return is_variable(expr) and (symbol := get_base_symbol(expr)) is not None and symbol.is_capital


def _build_markov_chain(chain_operands: list[Expr]) -> Expr:
    r"""Return the independence statements of `X \to Y \to Z`: each variable depends only on its predecessor."""
    sides = (
        (
            make_conjunction(*chain_operands[: index - 1]),
            make_conjunction(chain_operands[index]),
            make_conjunction(chain_operands[index - 1]),
        )
        for index in range(2, len(chain_operands))
    )
    return _combine_parts("all", [Op("perp", args) for args in sides])


def _build_independence_side(parser: Parser, items: tuple[Expr, ...]) -> Op:
    r"""Return `items` as one side of an independence. `(X, Y)` lists two variables, but `A \cap B` is one event."""
    flattened_items = (
        part for item in items for part in (item.args if is_op(item, "tuple", "set") and item.args else (item,))
    )
    return Op("and", tuple(resolve_probability_item(parser, item) for item in flattened_items))


def _resolve_complement(expr: Expr) -> Expr:
    if not is_op(expr, "pow"):
        return expr
    base, exponent = expr.args
    return (
        to_event(expr)
        if is_op(base, *SET_OPERATORS) or (is_op(base, "pow") and as_power(base).exponent == exponent)
        else expr
    )


def _combine_parts(name: str, parts: Sequence[Expr]) -> Expr:
    return parts[0] if len(parts) == 1 else Op(name, tuple(parts))


def _build_subject_statement(subject: Expr, build_statement: Callable[[Expr], Expr]) -> Expr:
    """Apply `build_statement` to `subject`, or to each element if it is a sequence `x_1, ..., x_n`."""
    if not is_op(subject, "seq"):
        return build_statement(subject)
    variable, element, limits = subject.args
    return Op("for", (build_statement(element), Op("in", (variable, limits))))


def _build_relation(sign: Token, left: Expr, right: Expr) -> Op:
    name = RELATION_SIGNS[sign]
    sides = (_resolve_complement(left), _resolve_complement(right))
    if "set" in name or any(is_op(side, "set", *SET_OPERATORS, *INTERVAL_OPS) for side in sides):
        left, right = (sides[0], to_set(sides[1])) if name in ("in", "not_in") else map(to_set, sides)
    elif name in ("eq", "define") and is_variable(left) and is_op(right, "tuple"):
        symbol = get_base_symbol(left)
        if symbol and not symbol.is_capital:
            right = right.T  # A vector is a column even if it is listed as a row.
    return Op(name, (left, right), offset=sign.offset)


def _find_bounded_variables(clause: Expr) -> list[Expr]:
    """Return the variables that `clause` bounds, or an empty list if it states anything but their ranges."""
    variables: list[Expr] = []
    for part in iter_statements(clause):
        if is_op(part, "in", "not_in") and isinstance(as_binary(part).left, Sym):
            variables.append(as_binary(part).left)
        elif is_op(part, *INEQUALITY_OPS, "ne") and any(
            isinstance(side, Sym) or is_op(side, "abs") for side in part.args
        ):
            if any(len(list(walk(side))) > 4 for side in part.args):
                return []
            variables += get_free_variables(part)
        else:
            return []
    return variables
