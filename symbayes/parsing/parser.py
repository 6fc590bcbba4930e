"""The recursive-descent grammar of expressions: sets, sums, products, powers and atoms, by increasing precedence."""

import re
from collections.abc import Callable, Sequence

from symbayes.analysis.conventions import FUNCTION_BASE_NAMES, REAL_BASE_NAMES
from symbayes.expr import (
    INEQUALITY_OPS,
    TWO,
    Expr,
    Num,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    make_conjunction,
)
from symbayes.expr.views import as_binary, get_operand
from symbayes.parsing import arithmetic, arrays, calculus, derivatives, functions, identifiers
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.atoms import ATOM_PARSERS, parse_numeral
from symbayes.parsing.brackets import EVALUATION_BAR_TOKEN, MID_TOKEN
from symbayes.parsing.command_table import CONSTANT_WORDS, INFORMATION_UNITS, MULTIPLICATION_SIGNS, RELATION_SIGNS
from symbayes.parsing.cursor import TokenCursor
from symbayes.parsing.ellipsis import ELLIPSIS_NODE, expand_slice, fold_ellipses
from symbayes.parsing.events import POSITIVE_TEST_EVENT, RANDOM_VARIABLES, resolve_probability_item, to_event, to_set
from symbayes.parsing.layout import BREAK_TOKEN, OPERAND_TERMINATORS, SEPARATOR_TOKENS, find_property, is_prose
from symbayes.parsing.tokens import WORD_TOKEN, Token, get_phrase, is_numeral, make_token

_SET_OP_BY_SIGN = {r"\setminus": "difference", r"\triangle": "symmetric_difference"}
_PRODUCT_OP_BY_SIGN = {r"\odot": "hadamard", r"\circ": "hadamard", r"\otimes": "kronecker", r"\bmod": "mod"}


class Parser(TokenCursor):
    """The parser of expressions. `StatementParser` extends it to entire formulas."""

    def parse_relation(self) -> Expr:
        """Parse an expression, or a chain of relations between expressions."""
        left = self.parse_expression()
        relations: list[Op] = []
        while self.peek_token() in RELATION_SIGNS and self.peek_token() not in (r"\sim", r"\perp"):
            sign = self.consume_token()
            right = self.parse_expression()
            relations.append(Op(RELATION_SIGNS[sign], (left, right), offset=sign.offset))
            left = right
        relations = arithmetic.apply_modulus(self, relations)
        return Op("chain", tuple(relations)) if len(relations) > 1 else relations[0] if relations else left

    def parse_items(self, parse: Callable[[], Expr] | None = None) -> tuple[Expr, ...]:
        """Parse a comma-separated list with `parse`, by default as expressions. An ellipsis becomes a `seq`."""
        start, items = self.peek_token(), [(parse or self.parse_expression)()]
        while self.accept_token(","):
            items.append((parse or self.parse_expression)())
        return self.fold_items("seq", [expand_slice(item) for item in items], start)

    def is_at_value_list(self) -> bool:
        """Return whether the cursor is at a comma that is followed by another value, not by another statement."""
        if self.peek_token() != "," or self.peek_token(1) in ("", BREAK_TOKEN) or is_prose(self.peek_token(1)):
            return False
        remaining_tokens = (self.tokens[index] for index in self.iter_top_level_positions(self.position + 1))
        return (
            next((token for token in remaining_tokens if token in OPERAND_TERMINATORS or is_prose(token)), "")
            not in RELATION_SIGNS
        )

    def parse_values(self, first_value: Expr, start: Token) -> tuple[Expr, ...]:
        values = [first_value]
        while self.is_at_value_list():
            self.position += 1
            values.append(self.parse_expression())
        return self.fold_items("seq", values, start)

    def parse_enumeration(self, statement: Expr, start: Token) -> Expr:
        """Return `statement` as a membership if it is `k = 1` and `, ..., n` follows, and otherwise unchanged."""
        if not (isinstance(statement, Op) and statement.name == "eq" and self.is_at_value_list()):
            return statement
        subject, first_value = statement.args
        return Op(
            "in", (subject, arrays.build_listed_set(self.parse_values(first_value, start))), offset=statement.offset
        )

    def fold_items(self, binder: str, parts: list[Expr], start: Token) -> tuple[Expr, ...]:
        """Return `parts` with each ellipsis folded into a `binder`. Raise `ParseError` if no general term fits."""
        if ELLIPSIS_NODE not in parts and Op("neg", (ELLIPSIS_NODE,)) not in parts:
            return tuple(parts)
        if result := fold_ellipses(binder, parts, self.bound_variables):
            return result
        ellipsis_token = next(
            (token for token in self.tokens if token.offset >= start.offset and token in (r"\dots", r"\vdots")), start
        )
        raise self.make_error(
            r"no general term matches the terms around this ellipsis: write more terms, or use \sum or \prod",
            ellipsis_token,
        )

    def parse_expression(self) -> Expr:
        left = self.parse_intersection()
        while self.peek_token() in _SET_OP_BY_SIGN or self.peek_token() == r"\cup":
            if self.peek_token() == r"\cup":
                left = self.parse_set_operation(left, r"\cup", "or", "union_over", self.parse_intersection)
            else:
                left = Op(_SET_OP_BY_SIGN[self.consume_token()], (to_set(left), to_set(self.parse_intersection())))
        return left

    def parse_intersection(self) -> Expr:
        left = self.parse_sum()
        return (
            self.parse_set_operation(left, r"\cap", "and", "intersection_over", self.parse_sum)
            if self.peek_token() == r"\cap"
            else left
        )

    def parse_set_operation(
        self, first_operand: Expr, sign: str, op_name: str, binder: str, parse: Callable[[], Expr]
    ) -> Expr:
        start, parts = self.tokens[0], [to_set(first_operand)]
        while self.accept_token(sign):
            parts.append(to_set(parse()))
        items = self.fold_items(binder, parts, start)
        return Op(op_name, items, "cap") if len(items) > 1 else items[0]

    def parse_sum(self) -> Expr:
        start = self.peek_token()
        terms = arithmetic.append_summand(self, [])
        while self.peek_token() in ("+", "-", r"\pm", r"\mp"):
            is_grouped = self.peek_token(1) == "{"
            terms = arithmetic.append_summand(self, terms)
            terms = terms if is_grouped else self.extend_evaluation_bar(terms)
        if len(terms) == 1:
            return terms[0]
        items = self.fold_items("sum", terms, start)
        return Op("add", items) if len(items) > 1 else items[0]

    def extend_evaluation_bar(self, terms: list[Expr]) -> list[Expr]:
        """Return `terms` with a final evaluation bar extended over all of them, as in `x^2 + x |_0^1`."""
        is_negated = is_op(terms[-1], "neg")
        bar = get_operand(terms[-1]) if is_negated else terms[-1]
        if not (isinstance(bar, Op) and bar.spelling == "bar" and bar.name in ("at", "between")):
            return terms
        variable, body, domain = bar.args
        is_in_all_terms = all(variable in get_free_variables(term) for term in terms[:-1])
        if not is_in_all_terms or not self.select_interpretation(AmbiguityKind.EVALUATION_BAR_SCOPE, True):
            return terms
        return [bar.with_args((variable, Op("add", (*terms[:-1], -body if is_negated else body)), domain))]

    def parse_signed_operand(self, parse: Callable[[], Expr]) -> Expr:
        signs = []
        while self.peek_token() in ("+", "-", r"\pm", r"\mp"):
            signs.append(self.consume_token())
        if len(signs) > 3:
            raise self.make_error("more than 3 consecutive signs are not supported", signs[3])
        value = parse()
        for sign in reversed(signs):
            value = Op("pm", (value,)) if sign in (r"\pm", r"\mp") else value
            value = Op("neg", (value,)) if sign in ("-", r"\mp") else value
        return value

    def parse_term(self, should_stop: Callable[[Sequence[Expr]], bool] | None = None) -> Expr:
        """Parse a product. Stop early if `should_stop`, called with the factors parsed so far, returns true."""
        start, factors, style = self.peek_token(), [self.parse_factor()], ""
        for _ in range(self.end):
            next_token = self.peek_token()
            if should_stop and should_stop(factors):
                break
            if next_token in MULTIPLICATION_SIGNS:
                self.position += 1
                style = style or MULTIPLICATION_SIGNS[next_token]
                factors.append(self.parse_signed_operand(self.parse_factor))
            elif next_token == WORD_TOKEN and (unit_factors := self.resolve_unit(factors[-1])) is not None:
                self.position += 1
                factors += unit_factors
            elif self.is_at_factor():
                if is_numeral(next_token) and isinstance(factors[-1], Num):
                    raise self.make_error("an operator is missing between these two numerals")
                if (
                    next_token == "x"
                    and isinstance(factors[-1], Num)
                    and is_numeral(self.peek_token(1))
                    and self.is_x_multiplication_sign()
                ):
                    self.position += 1
                if isinstance(factors[-1], Sym) and self.is_at_digit_index():
                    factors[-1] = factors[-1][parse_numeral(self)]
                else:
                    factors.append(self.parse_factor())
            elif next_token == "/":
                self.position += 1
                factors = self.parse_divisor(factors, style, start)
            elif next_token in _PRODUCT_OP_BY_SIGN:
                if (
                    next_token == r"\circ"
                    and isinstance(last_factor := factors[-1], Sym)
                    and self.is_function(last_factor)
                ):
                    raise self.make_error(r"function composition with \circ is not supported: write f(g(x))")
                self.position += 1
                factors = [
                    Op(
                        _PRODUCT_OP_BY_SIGN[next_token],
                        (self.build_product(factors, style, start), self.parse_juxtaposition()),
                    )
                ]
            elif next_token == EVALUATION_BAR_TOKEN:
                self.position += 1
                factors = [calculus.parse_evaluation(self, self.build_product(factors, style, start))]
            else:
                break
        return self.build_product(factors, style, start)

    def is_function(self, symbol: Sym) -> bool:
        return symbol.base_name in FUNCTION_BASE_NAMES or self.has_usage("called", symbol)

    def is_x_multiplication_sign(self) -> bool:
        """Return whether the `x` at the cursor, between two numerals, denotes a multiplication sign."""
        is_spaced = self.source[self.peek_token().offset - 1 : self.peek_token().offset + 2] == " x " and (
            self.peek_token(2) != "^" or self.peek_token(1) == "10"
        )
        return is_spaced and self.select_interpretation(AmbiguityKind.X_AS_TIMES, True, retry=True)

    def is_at_digit_index(self) -> bool:
        """Return whether the cursor is at the digit of `x1`, which is an index unless it has an exponent."""
        digit, letter = self.peek_token(), self.peek_token(-1)
        is_joined = len(letter) == len(digit) == 1 and letter.isalpha() and letter.offset + 1 == digit.offset
        return (
            is_joined
            and digit.isdigit()
            and self.peek_token(1) not in ("^", "_", "!", "(", r"\{")
            and not self.peek_token(1).symbol
        )

    def resolve_unit(self, amount: Expr) -> list[Expr] | None:
        """Return the factors that replace the word at the cursor if it is a unit, as in `1.75 bits`, or `None`."""
        word, unit_name = self.peek_token(), INFORMATION_UNITS.get(get_phrase(self.peek_token()))
        if self.peek_token(1) not in ("", ",", BREAK_TOKEN, *RELATION_SIGNS):
            return None
        if unit_name == "bits" and any(
            token == r"\ln" or INFORMATION_UNITS.get(get_phrase(token)) == "nats" for token in self.tokens
        ):
            return [Op("log", (TWO,), "ln")]
        if unit_name:
            return (
                []
                if self.select_interpretation(
                    AmbiguityKind.INFORMATION_UNIT, True, subject=unit_name, is_uncertain=False
                )
                else None
            )
        is_identifier = word.symbol and (not word.symbol.base_name.islower() or self.has_usage("stated", word.symbol))
        if isinstance(amount, Num) and not (is_identifier or is_prose(word) or get_phrase(word) in CONSTANT_WORDS):
            raise self.make_error(
                r"units are not supported: omit the unit, or write \cdot before it if it is a variable"
            )
        return None

    def build_product(self, factors: list[Expr], style: str, start: Token) -> Expr:
        if len(factors) == 1:
            return factors[0]
        items = self.fold_items("prod", factors, start)
        if style == "times" and all(is_op(item, "reals", "interval", "set", "range") for item in items):
            return Op("product_set", (items[0], self.build_product(list(items[1:]), style, start)))
        return Op("mul", items, style) if len(items) > 1 else items[0]

    def parse_divisor(self, factors: list[Expr], style: str, start: Token) -> list[Expr]:
        """Parse the divisor after a slash, and return `factors` divided by it.

        `a / 2b` divides by `2b`, whereas `1/2 x` and `a/b (c + d)` continue the product.
        """
        leading_factors = factors[:-1] if style else []
        numerator = self.build_product(factors[len(leading_factors) :], style, start)
        divisor_start, divisors = self.position, [self.parse_signed_operand(self.parse_factor)]
        if self.is_at_factor() and not self.peek_token().is_spaced:
            is_adjacent = (
                not self.source[self.peek_token().offset - 1].isspace()
                or self.tokens[self.position - 1].symbol is not None
            )
            default = (
                self.peek_token().symbol is not None
                and (is_adjacent or not isinstance(numerator, Num))
                and self.tokens[divisor_start] != "("
            )
            if self.peek_token() == "(" and not isinstance(divisors[0], Num):  # As in `1/k(k + 1)` and `n!/k!(n - k)!`.
                default = (
                    divisors[0] == self.peek_token(1).symbol and not self.source[self.peek_token().offset - 1].isspace()
                )
            default = default or (is_op(divisors[0], "factorial") and self.is_before_factorial())
            if self.select_interpretation(AmbiguityKind.DIVISOR_SCOPE, default, retry=True):
                divisors.append(self.parse_factor())
                while self.is_at_factor() and self.peek_token().symbol and not self.peek_token().is_spaced:
                    divisors.append(self.parse_factor())
        return [*leading_factors, Op("div", (numerator, self.build_product(divisors, "", start)), "slash")]

    def is_before_factorial(self) -> bool:
        return self.tokens[self.find_scripts_end(self.closers.get(self.position, self.position) + 1)] == "!"

    def parse_juxtaposition(self) -> Expr:
        """Parse a product of factors with no sign between them."""
        start, factors = self.peek_token(), [self.parse_signed_operand(self.parse_factor)]
        while self.is_at_factor():
            factors.append(self.parse_factor())
        return self.build_product(factors, "", start)

    def is_at_factor(self) -> bool:
        next_token = self.peek_token()
        if next_token.symbol is not None:
            return next_token != WORD_TOKEN or not is_prose(next_token)
        if next_token == "(" and not self.nesting_depth and self.is_trailing_condition():
            return False
        return next_token in ATOM_PARSERS or next_token[:1].isdigit() or (next_token[:1] == "." and len(next_token) > 1)

    def is_trailing_condition(self) -> bool:
        """Return whether the bracket at the cursor contains a condition that ends a statement, as in
        `y = x (x > 0)`.
        """
        closer = self.closers.get(self.position)
        if (
            self.peek_token() != "("
            or closer is None
            or not (closer + 1 == self.end or self.tokens[closer + 1] in SEPARATOR_TOKENS)
        ):
            return False
        inner_tokens = (self.tokens[position] for position in self.iter_top_level_positions(self.position + 1, closer))
        return any(token in RELATION_SIGNS or (token == WORD_TOKEN and find_property(token)) for token in inner_tokens)

    def parse_factor(self) -> Expr:
        return self.parse_postfix_operators(self.parse_atom())

    def parse_postfix_operators(self, base: Expr) -> Expr:
        for _ in range(20):
            next_token = self.peek_token()
            if next_token == "^":
                self.position += 1
                base = identifiers.parse_superscript(self, base)
            elif next_token == "_":
                self.position += 1
                base = arrays.parse_entry(self, base)
            elif next_token == "'":
                base = identifiers.parse_prime(self, base)
            elif next_token == "!":
                self.position += 1
                if (
                    self.peek_token() == "="
                    and self.peek_token().offset == next_token.offset + 1
                    and self.is_not_equal_sign(base)
                ):
                    self.tokens[self.position] = make_token(r"\ne", next_token.offset)
                    return base
                base = Op("double_factorial" if self.accept_token("!") else "factorial", (base,))
                if self.peek_token() == "!":
                    raise self.make_error("a factorial with more than two exclamation marks is not supported")
            elif next_token == r"\%":
                self.position += 1
                base = Op("percent", (base,))
            else:
                return base
        raise self.make_error("too many consecutive superscripts, subscripts or other postfix operators")

    def is_not_equal_sign(self, left: Expr) -> bool:
        """Return whether the `!=` that follows `left` without a space is the programming operator, not a factorial."""
        default = isinstance(left, Sym) and left.base_name in REAL_BASE_NAMES and not re.search("!(?!=)", self.source)
        return self.select_interpretation(AmbiguityKind.NOT_EQUAL, default, retry=True)

    def parse_atom(self) -> Expr:
        next_token = self.peek_token()
        if next_token.symbol is not None:
            if next_token == WORD_TOKEN and get_phrase(next_token) in CONSTANT_WORDS:
                self.position += 1
                return Op("const")
            return (
                derivatives.parse_slash_derivative(self) if next_token == "d" else None
            ) or functions.parse_identifier_atom(self)
        if handler := ATOM_PARSERS.get(next_token):
            return handler(self)
        if self.is_at_factor():
            return parse_numeral(self)
        raise self.make_unexpected_token_error()

    def parse_conditions(self) -> Op:
        """Parse a conditioning bar and its conditions. Return the empty conjunction if there is no bar."""
        has_bar = self.accept_token(MID_TOKEN, ";", ":") or (
            get_phrase(self.peek_token()) == "given" and self.consume_token()
        )
        return self.parse_event_list() if has_bar else Op("and")

    def parse_event_list(self) -> Op:
        items = self.parse_items(self.parse_event)
        if (
            len(items) == 2
            and _is_random_variable(items[0])
            and is_op(items[1], *INEQUALITY_OPS)
            and _is_random_variable(as_binary(items[1]).left)
            and isinstance(bound := items[1], Op)
            and self.select_interpretation(AmbiguityKind.SHARED_EVENT_BOUND, True, retry=True)
        ):
            items = (bound.with_args((items[0], as_binary(bound).right)), bound)
        return make_conjunction(
            *items, spelling=items[0].spelling if len(items) == 1 and isinstance(items[0], Op) else ""
        )

    def parse_event(self) -> Expr:
        """Parse an item of a probability, in which "and" and "or" may be words."""
        return self.parse_connective("or", lambda: self.parse_connective("and", self.parse_simple_event))

    def parse_connective(self, word: str, parse: Callable[[], Expr]) -> Expr:
        parts = [parse()]
        while get_phrase(self.peek_token()) == word and self.consume_token():
            parts.append(parse())
        return Op(word, tuple(parts), "cap") if len(parts) > 1 else parts[0]

    def parse_simple_event(self) -> Expr:
        start = self.peek_token()
        if start in ("+", "-") and self.peek_token(1) in ("", MID_TOKEN, ","):  # The result of a diagnostic test.
            self.position += 1
            return POSITIVE_TEST_EVENT if start == "+" else ~POSITIVE_TEST_EVENT
        if self.accept_token(r"\sim", "!"):
            return Op("not", (to_event(self.parse_factor()),), "neg")
        if start == "σ" and self.peek_token(-1) == MID_TOKEN and self.is_in_moment and self.peek_token(1) == "(":
            self.position += 1
            return make_conjunction(
                *self.parse_bracket_content(self.parse_items)
            )  # The σ-algebra that these variables generate.
        result = self.parse_relation()
        if is_op(result, "mul") and any(isinstance(part, Sym) and part.font == "text" for part in result.args):
            raise self.make_error("an event cannot be described by a phrase: name it with a letter or one word", start)
        return resolve_probability_item(self, result, prefers_list=self.is_in_probability)


def _is_random_variable(expr: Expr) -> bool:
    return is_variable(expr) and get_base_symbol(expr) in RANDOM_VARIABLES
