"""Print arithmetic, arrays and the operators of calculus."""

import re
from collections.abc import Sequence

from symbayes.analysis import is_anonymous_size
from symbayes.analysis.conventions import FUNCTION_BASE_NAMES
from symbayes.expr import (
    BINDER_OPS,
    UNSPECIFIED_DOMAIN,
    Expr,
    Num,
    Op,
    Sym,
    add,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    get_operands,
    get_rational,
    get_symbols,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import (
    as_binary,
    as_binder,
    as_derivative,
    as_power,
    get_operand,
)
from symbayes.parsing import command_table as table
from symbayes.printing.printer import (
    ATOM_PRECEDENCE,
    HIGHLIGHT_OP,
    POWER_PRECEDENCE,
    PREFIX_PRECEDENCE,
    PRODUCT_PRECEDENCE,
    SUM_PRECEDENCE,
    TALL_COMMAND_PATTERN,
    LatexFragment,
    Printer,
    add_delimiters,
    format_script,
    get_first_spelling,
)

BIG_OPERATOR_SIGNS = {name: sign.replace("argm", r"arg\m") for sign, name in reversed(table.BIG_OPERATORS.items())}
_SUPREMUM_SIGNS = {"max_over": r"\sup", "min_over": r"\inf"}
_FUNCTION_LETTERS = {"sigmoid": "σ", "digamma": "ψ"}
_TRIGONOMETRIC_FUNCTIONS = ("sin", "cos", "tan", "sec", "sinh", "cosh", "tanh")
PREFIX_FUNCTIONS = (*table.FUNCTION_SPELLINGS, "log_base")


def print_indexed_variable(printer: Printer, expr: Op) -> LatexFragment:
    family, *indices = expr.args
    return (
        LatexFragment(printer.print_identifier(family, indices), ATOM_PRECEDENCE)
        if isinstance(family, Sym)
        else print_entry(printer, expr)
    )


def print_entry(printer: Printer, expr: Op) -> LatexFragment:
    base, *indices = expr.args
    return LatexFragment(
        f"{add_delimiters(printer(base))}_{format_script(printer.print_indices(indices))}", POWER_PRECEDENCE
    )


def print_sum(printer: Printer, expr: Op) -> LatexFragment:
    parts: list[str] = []
    for index, term in enumerate(expr.args, 1):
        text = printer(term, SUM_PRECEDENCE + (not _is_signed_term(term)))
        if index < len(expr.args) and _would_capture_later_terms(term, expr.args[index:]):
            text = f"-{add_delimiters(printer(get_operand(term)))}" if is_op(term, "neg") else add_delimiters(text)
        parts.append(
            text
            if not parts
            else f"{text[0]} {text[1:]}"
            if text[0] == "-"
            else text
            if _is_signed_term(term) and text.startswith((r"\pm", r"\mp"))
            else f"+ {text}"
        )
    return LatexFragment(" ".join(parts), SUM_PRECEDENCE)


def print_signed_term(printer: Printer, expr: Op) -> LatexFragment:
    operand = get_operand(expr)
    if expr.name == "neg" and is_op(operand, "pm"):
        return LatexFragment(rf"\mp {printer(get_operand(operand), PRODUCT_PRECEDENCE)}", SUM_PRECEDENCE)
    return LatexFragment(
        ("-" if expr.name == "neg" else r"\pm ") + printer(operand, PRODUCT_PRECEDENCE), SUM_PRECEDENCE
    )


def print_product(printer: Printer, expr: Op) -> LatexFragment:
    text, last_index = "", len(expr.args) - 1
    for index, factor in enumerate(expr.args):
        factor_text, precedence = printer.print_fragment(factor)
        if precedence == PREFIX_PRECEDENCE and index < last_index and is_op(factor, *PREFIX_FUNCTIONS):
            factor_text = print_prefix_function(printer, factor, force_brackets=True).text
        elif precedence <= PRODUCT_PRECEDENCE or (precedence == PREFIX_PRECEDENCE and index < last_index):
            factor_text = add_delimiters(factor_text)
        if index:
            text += get_multiplication_sign(printer, expr, expr.args[index - 1], text, factor_text)
        text += factor_text
    return LatexFragment(text, PRODUCT_PRECEDENCE)


def get_multiplication_sign(printer: Printer, product: Op, left: Expr, preceding_text: str, factor_text: str) -> str:
    """Return the separator between the factor `left` and `factor_text`.

    The separator is a space, unless `product` has an explicit sign or juxtaposition would be parsed differently.
    """
    is_numeric = factor_text[0].isdigit() or (
        get_rational(left) is not None and re.match(r"\\frac\{\d+\}\{\d+\}", factor_text)
    )
    # Without a sign, the word would be parsed as a unit.
    is_numeric = is_numeric or (isinstance(left, Num) and factor_text.startswith(r"\text"))
    starts_with_bracket = factor_text.startswith(("(", r"\left(", "["))
    is_argument = starts_with_bracket and (
        is_function_like(printer, left) or (is_variable(left) and re.match(r"\(\\?\w+\)", factor_text))
    )
    if product.spelling in ("cdot", "times") or is_numeric or is_argument:
        return r" \times " if product.spelling == "times" else r" \cdot "
    return " "


def is_function_like(printer: Printer, left: Expr) -> bool:
    if is_op(left, "pow") and get_base_symbol(as_power(left).base) in (Sym("f"), Sym("g"), Sym("F"), Sym("G")):
        left = as_power(left).base
    symbol = get_base_symbol(left)
    if not is_variable(left) or symbol is None or symbol.is_bold:
        return False
    if any(is_op(node, "call") and get_base_symbol(node) == symbol for node in walk(printer.root)):
        return True
    has_function_name = (
        symbol.base_name in FUNCTION_BASE_NAMES
        or (left is symbol and symbol.base_name in "pqPQEVHIΓΦσ")
        or symbol.font == "text"
    )
    return has_function_name and not any(
        left in node.args for node in walk(printer.root) if is_op(node, "add", "neg", "transpose")
    )


def print_fraction(printer: Printer, expr: Op) -> LatexFragment:
    dividend, divisor = expr.args
    if (
        expr.spelling == "chain rule"
        and isinstance(dividend, Op)
        and is_op(divisor, "deriv")
        and dividend.name == "deriv"
    ):
        return print_derivative(
            printer, dividend.with_args((as_derivative(dividend).body, as_derivative(divisor).body))
        )
    if expr.spelling == "slash" and printer.is_in_script:
        numerator = printer(
            dividend,
            POWER_PRECEDENCE
            if printer.print_fragment(dividend).precedence == PREFIX_PRECEDENCE
            else PRODUCT_PRECEDENCE,
        )
        return LatexFragment(f"{numerator}/{printer(divisor, POWER_PRECEDENCE)}", PRODUCT_PRECEDENCE)
    return LatexFragment(rf"\frac{{{printer(dividend)}}}{{{printer(divisor)}}}", POWER_PRECEDENCE)


def print_power(printer: Printer, expr: Op) -> LatexFragment:
    base, exponent = expr.args
    script = printer.print_script(exponent)
    if isinstance(base, Op) and base.name in _TRIGONOMETRIC_FUNCTIONS and isinstance(exponent, Num):
        return LatexFragment(rf"\{base.name}^{script}{add_delimiters(printer(get_operand(base)))}", POWER_PRECEDENCE)
    if (
        (is_variable(base) or is_op(base, "pi")) and isinstance(exponent, Sym) and exponent.font == "text"
    ):  # Without brackets, the exponent would be parsed as a mark.
        return LatexFragment(f"{add_delimiters(printer(base))}^{script}", POWER_PRECEDENCE)
    return printer.print_superscript(base, script)


def print_transpose(printer: Printer, expr: Op) -> LatexFragment:
    operand, sign = get_operand(expr), printer.style.transpose
    if (
        expr.spelling == "inverse"
        and is_op(operand, "pow")
        and get_rational(as_power(operand).exponent) == -1
        and "prime" not in sign
    ):
        return printer.print_superscript(as_power(operand).base, f"{{-{sign}}}")
    return printer.print_superscript(operand, sign if re.fullmatch(r"\\?[a-z]+|T", sign) else f"{{{sign}}}")


def print_prefix_function(printer: Printer, expr: Expr, force_brackets: bool = False) -> LatexFragment:
    """Print a function such as `log x`, without brackets around a simple operand unless `force_brackets` is set."""
    assert isinstance(expr, Op)
    operand = expr.args[0]
    if expr.name == "det" and expr.spelling == "bars":
        return LatexFragment(add_delimiters(printer(operand), r"\lvert", r"\rvert"), ATOM_PRECEDENCE)
    if expr.name == "exp" and operand != Num(2):
        is_small = not expr.spelling and not TALL_COMMAND_PATTERN.search(printer(operand)) and not is_op(operand, "add")
        if expr.spelling == "e" or is_small:
            return LatexFragment(f"e^{printer.print_script(operand)}", POWER_PRECEDENCE)
    if (
        expr.spelling == "letter"
        and expr.name in _FUNCTION_LETTERS
        and Sym(_FUNCTION_LETTERS[expr.name]) not in walk(printer.root)
    ):
        return LatexFragment(
            printer(Sym(_FUNCTION_LETTERS[expr.name])) + add_delimiters(printer(operand)), ATOM_PRECEDENCE
        )
    sign = r"\ln" if expr.spelling == "ln" else get_first_spelling(table.FUNCTION_SPELLINGS.get(expr.name, r"\log"))
    sign = sign if sign[0] == "\\" else rf"\operatorname{{{sign}}}"
    sign += f"_{printer.print_script(expr.args[1])}" if expr.name == "log_base" else ""
    is_simple = (
        is_variable(operand)
        or isinstance(operand, Num)
        or is_op(
            operand, "expect", "prob", "call", "pdf", "div", "abs", "det", "sum", "prod", "integral", "pi", "gamma"
        )
    )
    if is_simple and not force_brackets and expr.name not in ("exp", "gcd") and "operatorname" not in sign:
        return LatexFragment(f"{sign} {printer(operand)}", PREFIX_PRECEDENCE)
    return LatexFragment(
        sign + add_delimiters(printer.print_list(expr.args if expr.name in table.LIST_FUNCTION_ARITIES else [operand])),
        POWER_PRECEDENCE,
    )


def print_call(printer: Printer, expr: Op) -> LatexFragment:
    function, *arguments = expr.args
    return LatexFragment(printer(function) + add_delimiters(printer.print_list(arguments)), ATOM_PRECEDENCE)


def print_binder_scripts(
    printer: Printer, variable: Expr, domain: Expr, conditions: Sequence[Expr], has_upper_bound: bool
) -> str:
    was_in_script, printer.is_in_script = printer.is_in_script, True
    lower, upper = printer.print_list(variable.args) if is_op(variable, "tuple") else printer(variable), ""
    if domain != UNSPECIFIED_DOMAIN and is_op(variable, "tuple"):
        lower = add_delimiters(lower)
    if has_upper_bound and is_op(domain, "range"):
        lower_bound, upper_bound = domain.args
        lower, upper = f"{lower}={printer(lower_bound)}", f"^{printer.print_script(upper_bound)}"
    elif domain != UNSPECIFIED_DOMAIN:
        lower += rf" \in {printer(domain)}"
    for condition in conditions:
        parts = condition.args if is_op(condition, "and") else (condition,)
        is_implied = (
            domain == UNSPECIFIED_DOMAIN
            and len(parts) == 1
            and parts[0].args[:1] == (variable,)
            and get_rational(as_binary(parts[0]).right) is not None
        )
        separator = ", " if upper else r" \,:\, "
        lower = (
            printer(condition)
            if is_implied and not is_op(condition, "eq")
            else lower + separator + printer.print_list(parts)
        )
    printer.is_in_script = was_in_script
    return f"_{format_script(lower)}{upper}"


def print_big_operator(printer: Printer, expr: Op) -> LatexFragment:
    variable, body, domain, *conditions = expr.args
    sign = BIG_OPERATOR_SIGNS[expr.name]
    limits = print_binder_scripts(
        printer, variable, domain, conditions, has_upper_bound="m" not in sign[1:2] and "arg" not in sign
    )
    text = printer(body, PRODUCT_PRECEDENCE)
    if (
        expr.name in ("prod", *_SUPREMUM_SIGNS)
        and printer.print_fragment(body).precedence == PRODUCT_PRECEDENCE
        and not _is_used_in_last_operand(body, variable)
    ):
        text = add_delimiters(text)
    return LatexFragment(
        f"{_SUPREMUM_SIGNS[expr.name] if expr.spelling == 'sup' else sign}{limits} {text}", PREFIX_PRECEDENCE
    )


def _is_used_in_last_operand(body: Expr, variable: Expr) -> bool:
    """Return whether the last operand of `body` uses `variable`. Otherwise that operand is parsed as outside the
    binder.
    """
    base_names = {symbol.base_name for symbol in map(get_base_symbol, get_operands(variable, "tuple")) if symbol}
    if any(is_op(node, *BINDER_OPS) and as_binder(node).variable == variable for node in walk(body.args[-1])):
        return False
    return not base_names or any(symbol.base_name in base_names for symbol in get_free_symbols(body.args[-1]))


def _would_capture_later_terms(term: Expr, later_terms: Sequence[Expr]) -> bool:
    """Return whether `term` ends with an extremum or a limit whose body would extend over `later_terms`."""
    while isinstance(term, Op) and term.args:
        if term.name in ("argmax", "argmin"):
            return True
        if term.name in ("limit", *_SUPREMUM_SIGNS):
            base_names = {symbol.base_name for symbol in get_symbols(as_binder(term).variable)}
            # The parser looks ahead in the tokens, where only a subscript shows that a letter is bound again.
            collect_symbols = (
                get_symbols if contains_op(add(*later_terms), "at", "between", "integral") else get_free_symbols
            )
            if any(
                symbol.base_name in base_names for later_term in later_terms for symbol in collect_symbols(later_term)
            ):
                return True
        if term.name not in (*BINDER_OPS, "mul", "neg", "pm", "deriv", HIGHLIGHT_OP):
            return False
        term = term.args[1 if term.name in BINDER_OPS else 0 if term.name == "deriv" else -1]
    return False


def print_order_term(printer: Printer, expr: Op) -> LatexFragment:
    sign = printer(expr.args[1]) if expr.args[1:] else "O" if expr.name == "big_o" else "o"
    return LatexFragment(sign + add_delimiters(printer(expr.args[0])), ATOM_PRECEDENCE)


def print_integral(printer: Printer, expr: Op) -> LatexFragment:
    variable, body, domain = expr.args
    limits = "" if domain == UNSPECIFIED_DOMAIN else f"_{printer.print_script(domain)}"
    if is_op(domain, "interval"):
        lower, upper = domain.args
        limits = f"_{printer.print_script(lower)}^{printer.print_script(upper)}"
    return LatexFragment(
        rf"\int{limits} {printer(body, PRODUCT_PRECEDENCE)} \, d{printer(variable)}", PREFIX_PRECEDENCE
    )


def print_derivative(printer: Printer, expr: Op) -> LatexFragment:
    body, variable = expr.args
    symbol = get_base_symbol(variable)
    operand = printer.print_fragment(body)
    # Brackets around a product make the scope of the operator unambiguous.
    text = (
        operand.text
        if operand.precedence >= PREFIX_PRECEDENCE and not operand.text.startswith(("(", r"\left("))
        else add_delimiters(operand.text)
    )
    if expr.name == "hessian" or expr.spelling == "nabla" or (not expr.spelling and symbol and symbol.is_bold):
        return LatexFragment(
            rf"\nabla{'^2' * (expr.name == 'hessian')}_{printer.print_script(variable)} {text}", PREFIX_PRECEDENCE
        )
    sign = "d" if expr.spelling == "d" else r"\partial "
    order, innermost_body = 1, body
    while (
        is_op(innermost_body, "deriv")
        and as_derivative(innermost_body).variable == variable
        and not (symbol and symbol.is_bold)
    ):
        order, innermost_body = order + 1, as_derivative(innermost_body).body
    power = f"^{format_script(str(order))}" * (order > 1)
    denominator = sign + (printer(variable) if order == 1 else printer.print_superscript(variable, power[1:]).text)
    numerator = sign.strip() + power
    if is_variable(innermost_body) or (is_op(innermost_body, "call") and len(printer(innermost_body)) < 30):
        return LatexFragment(rf"\frac{{{numerator} {printer(innermost_body)}}}{{{denominator}}}", POWER_PRECEDENCE)
    return LatexFragment(
        rf"\frac{{{numerator}}}{{{denominator}}} {text if order == 1 else printer(innermost_body, POWER_PRECEDENCE)}",
        PREFIX_PRECEDENCE,
    )


def print_constant_array(printer: Printer, expr: Op) -> LatexFragment:
    sign_by_op = {
        "identity": "I" if expr.spelling == "plain" else r"\mathbf{I}",
        "ones": r"\mathbf{1}",
        "zeros": r"\mathbf{0}",
    }
    sizes = (size for size in expr.args if not any(map(is_anonymous_size, walk(size))))
    return LatexFragment(
        sign_by_op[expr.name] + "".join(f"_{printer.print_script(size)}" for size in sizes), ATOM_PRECEDENCE
    )


def print_norm(printer: Printer, expr: Op) -> LatexFragment:
    order = "".join(f"_{printer.print_script(order)}" for order in expr.args[1:])
    return LatexFragment(add_delimiters(printer(expr.args[0]), r"\lVert", r"\rVert") + order, ATOM_PRECEDENCE)


def print_matrix(printer: Printer, expr: Op) -> LatexFragment:
    kind = "pmatrix" if expr.spelling == "round" else "bmatrix"
    rows = r" \\ ".join(" & ".join(map(printer, row.args)) for row in expr.args)
    return LatexFragment(rf"\begin{{{kind}}} {rows} \end{{{kind}}}", ATOM_PRECEDENCE)


def print_highlight(printer: Printer, expr: Op) -> LatexFragment:
    operand = get_operand(expr)
    text, precedence = printer.print_fragment(operand)
    if is_op(operand, "neg") and text[0] == "-":
        return LatexFragment("-" + printer.style.highlight % text[1:], precedence)
    return LatexFragment(printer.style.highlight % text, precedence)


def print_evaluation_bounds(printer: Printer, expr: Op) -> LatexFragment:
    variable, body, domain = expr.args
    lower, upper = domain.args
    return LatexFragment(
        rf"\left[ {printer(body)} \right]_{{{printer(variable)} = {printer(lower)}}}^{printer.print_script(upper)}",
        POWER_PRECEDENCE,
    )


def _is_signed_term(term: Expr) -> bool:
    return is_op(get_operand(term) if is_op(term, HIGHLIGHT_OP) else term, "neg", "pm")


def print_absolute_value(printer: Printer, expr: Op) -> LatexFragment:
    operand_text = printer(get_operand(expr))
    # Doubled bars would be a norm.
    return LatexFragment(
        add_delimiters(
            add_delimiters(operand_text)
            if is_op(get_operand(expr), "abs") or r"\rvert_" in operand_text
            else operand_text,
            r"\lvert",
            r"\rvert",
        ),
        ATOM_PRECEDENCE,
    )


def print_hadamard_product(printer: Printer, expr: Op) -> LatexFragment:
    left, right = expr.args
    return LatexFragment(
        rf"{printer(left, PRODUCT_PRECEDENCE if is_op(left, 'hadamard') else POWER_PRECEDENCE)}"
        rf" \odot {printer(right, POWER_PRECEDENCE)}",
        PRODUCT_PRECEDENCE,
    )


def print_kronecker_delta(printer: Printer, expr: Op) -> LatexFragment:
    return LatexFragment(rf"\delta_{format_script(printer.print_indices(expr.args))}", ATOM_PRECEDENCE)
