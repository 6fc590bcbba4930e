"""The exceptions that symbayes raises for invalid or unsupported input."""


class SymbayesError(Exception):
    """The base class of the errors that symbayes raises for invalid or unsupported input.

    >>> try:
    ...     sb.Binomial(4, 1.5)
    ... except sb.SymbayesError as error:
    ...     print(str(error).partition(":")[0])
    invalid p = 1.5
    """


class LimitError(SymbayesError):
    """An input or a computation exceeds a documented limit. Limits count operations, not time.

    >>> try:
    ...     sb.Experiment(range(2000))
    ... except sb.LimitError:
    ...     print("too many outcomes")
    too many outcomes
    """


class ShapeError(SymbayesError):
    r"""The shapes in a formula are incompatible for all sizes, or an array that is passed has the wrong shape.

    >>> try:
    ...     sb.lambdify("A", r"\det \mathbf{A}")([[1, 2, 3]])
    ... except sb.ShapeError:
    ...     print("not square")
    not square
    """


class AmbiguousShapeError(ShapeError):
    """A scalar is combined with an array, but the shape of a non-bold symbol was inferred, or `1 - y` may broadcast."""


class ParseError(SymbayesError):
    r"""The LaTeX `source` cannot be parsed. `message` gives the cause, and `position` is its offset in `source`.

    >>> try:
    ...     sb.parse(r"x + \frobnicate")
    ... except sb.ParseError as error:
    ...     print(error.position)
    4
    """

    def __init__(self, message: str, source: str, position: int) -> None:
        super().__init__(message, source, position)
        self.message, self.source, self.position = message, source, position

    def __str__(self) -> str:
        margin = 50
        line_start = self.source.rfind("\n", 0, self.position) + 1
        source_prefix = self.source[max(line_start, self.position - margin) : self.position].expandtabs(1)
        source_suffix = self.source[self.position : self.position + margin].partition("\n")[0]
        return (
            f"{self.message} (at character {self.position + 1})\n "
            f" {source_prefix}{source_suffix}\n  {' ' * len(source_prefix)}^"
        )
