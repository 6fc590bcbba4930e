"""The macros that are active at each point of a document."""

from symbayes.parsing import MacroTable


class MacroScopes:
    """A stack of copy-on-write macro tables, one per TeX group that has a definition."""

    def __init__(self) -> None:
        self._macro_tables = [MacroTable()]
        self._is_shared = False

    def get_snapshot(self) -> MacroTable:
        """Return the active macros. Later definitions do not change the result."""
        self._is_shared = True
        return self._macro_tables[-1]

    def define_macro(self, definition: str, *, is_global: bool) -> None:
        """Add the LaTeX `definition` to the innermost scope, or to every scope if `is_global`."""
        for index in range(0 if is_global else len(self._macro_tables) - 1, len(self._macro_tables)):
            if self._is_shared or index < len(self._macro_tables) - 1:
                self._macro_tables[index] = self._macro_tables[index].copy()
            self._macro_tables[index].load_definitions(definition)
        self._is_shared = False

    def push_scope(self) -> None:
        self._macro_tables.append(self.get_snapshot())

    def pop_scope(self) -> None:
        if len(self._macro_tables) > 1:
            self._macro_tables.pop()
        self._is_shared = True
